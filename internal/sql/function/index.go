package function

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
)

// entry is a function under one of its names.
type entry struct {
	least, most int
	// zoned functions get the session's time zone before the arguments that their signature lists.
	zoned    bool
	resolve  resolver
	compose  composer
	tabulate tabular
	// finish is set for a function that takes a lambda.
	finish func(first, results plan.Expr) (plan.Expr, error)
}

// listing is a row of the table of functions.
//
// A signature is names with bars between them, then the parameters in parentheses.
// Those from a "[" on may be left out, and "..." stands for any more. A name that
// has a space, or does not start with a letter, is the parser's spelling of some
// syntax, and stays out of the reference. So does a listing without a meaning.
type listing struct {
	signature, meaning string
	definition         any
}

// zoned marks a resolver that needs the session's time zone.
type zoned resolver

type family struct {
	title    string
	listings []listing
}

var scalars, aggregates, analytics, tables map[string]entry

// The table's functions call each other by name, so a plain initializer would be a cycle.
func init() {
	scalars, aggregates, analytics, tables = index(scalarFamilies()...), index(aggregateFamily()), index(windowFamily()), index(tableFamily())
}

func (l listing) parts() (names []string, parameters string) {
	at := strings.LastIndexByte(l.signature, '(')
	return strings.Split(l.signature[:at], " | "), l.signature[at:]
}

func index(families ...family) map[string]entry {
	entries := map[string]entry{}
	for _, f := range families {
		for _, l := range f.listings {
			names, parameters := l.parts()
			count := func(list string) int {
				return len(strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune("()[], .", r) }))
			}
			required, _, _ := strings.Cut(parameters, "[")
			e := entry{least: count(required), most: count(parameters)}
			if strings.Contains(parameters, "...") {
				e.most = math.MaxInt - 1
			}
			switch definition := l.definition.(type) {
			case composer:
				e.compose = definition
			case tabular:
				e.tabulate = definition
			case higher:
				e.resolve, e.finish = definition.plain, definition.finish
			case zoned:
				e.resolve, e.zoned, e.least, e.most = resolver(definition), true, e.least+1, e.most+1
			default:
				e.resolve = definition.(resolver)
			}
			for _, name := range names {
				entries[name] = e
			}
		}
	}
	return entries
}

func lookUp(entries map[string]entry, name string, args int) (entry, error) {
	found, ok := entries[name]
	if !ok {
		return found, fault.New(fault.UnknownFunction, "the function %s is not supported", name)
	}
	if found.finish != nil && found.resolve == nil {
		return found, fault.New(fault.Invalid, "%s needs a lambda", name)
	}
	if args < found.least || args > found.most {
		return found, fault.New(fault.Invalid, "%s does not take that many arguments", name)
	}
	return found, nil
}

// Reference returns the table of functions in Markdown.
func Reference() string {
	var page strings.Builder
	for _, f := range append(scalarFamilies(), aggregateFamily(), windowFamily(), tableFamily()) {
		if f.title != "" {
			fmt.Fprintf(&page, "\n## %s\n\n| Function | Result |\n|---|---|\n", f.title)
		}
		for _, l := range f.listings {
			names, parameters := l.parts()
			names = slices.DeleteFunc(names, func(name string) bool { return name[0] < 'a' || name[0] > 'z' || strings.Contains(name, " ") })
			if l.meaning != "" {
				fmt.Fprintf(&page, "| `%s%s` | %s |\n", strings.Join(names, "`, `"), parameters, l.meaning)
			}
		}
	}
	return page.String()
}
