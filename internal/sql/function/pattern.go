package function

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// lastCompiled keeps what it made of the last text, as a pattern or a path seldom changes from row to row.
type lastCompiled[T any] struct {
	compile func(text string) (T, error)
	last    atomic.Pointer[compiledText[T]]
}

type compiledText[T any] struct {
	text  string
	value T
	err   error
}

func (c *lastCompiled[T]) get(text string) (T, error) {
	last := c.last.Load()
	if last == nil || last.text != text {
		last = &compiledText[T]{text: strings.Clone(text)}
		last.value, last.err = c.compile(last.text)
		c.last.Store(last)
	}
	return last.value, last.err
}

// matching gives the Go form of a function whose second argument is a pattern.
func matching(expression func(pattern string) string, compute func(*regexp.Regexp, types.Row) types.Value) compiler {
	return func(call *plan.Call, args []plan.Evaluator) plan.Evaluator {
		patterns := &lastCompiled[*regexp.Regexp]{compile: func(pattern string) (*regexp.Regexp, error) { return regexp.Compile(expression(pattern)) }}
		return variadic(func(_ *plan.Call, v types.Row) (types.Value, error) {
			matcher, err := patterns.get(v[1].Str)
			if err != nil {
				return types.Value{}, fault.New(fault.Invalid, "%.200v", err)
			}
			return compute(matcher, v), nil
		})(call, args)
	}
}

var like, notLike = newLike("LIKE", true), newLike("NOT LIKE", false)

// newLike defines LIKE or NOT LIKE. The executor is much slower at NOT (a LIKE b).
func newLike(operator string, wanted bool) *plan.Function {
	return &plan.Function{
		Name: strings.ToLower(operator),
		SQL: func(call *plan.Call, args []string, inGo func() string) string {
			switch pattern, constant := call.Args[1].(*plan.Literal); {
			case !constant:
				return template("(%s "+operator+` %s ESCAPE '\')`)(call, args, inGo)
			case strings.Contains(pattern.Value.Str, `\`):
				return inGo()
			}
			// With an ESCAPE clause the executor would not turn the pattern into a prefix or substring test.
			return infix(operator)(call, args, inGo)
		},
		Native: matching(likeExpression, func(matcher *regexp.Regexp, v types.Row) types.Value {
			return types.NewBool(matcher.MatchString(v[0].Str) == wanted)
		}),
	}
}

var likeParts = regexp.MustCompile(`(?s)\\.|.`)

func likeExpression(pattern string) string {
	return `(?s)^` + likeParts.ReplaceAllStringFunc(pattern, func(part string) string {
		switch {
		case part == "%":
			return ".*"
		case part == "_":
			return "."
		case len(part) > 1 && part[0] == '\\':
			part = part[1:]
		}
		return regexp.QuoteMeta(part)
	}) + `$`
}

// escapedByBackslash restates a pattern of LIKE that has an escape character of its own.
func escapedByBackslash(v types.Row) (types.Value, error) {
	escape := v[1].Str
	if utf8.RuneCountInString(escape) != 1 {
		return types.Value{}, fault.New(fault.Invalid, "ESCAPE takes one character")
	}
	if escape == `\` {
		return v[0], nil
	}
	return types.NewString(strings.NewReplacer(escape+escape, `\`+escape, escape+`\`, `\\`, escape, `\`, `\`, `\\`).Replace(v[0].Str)), nil
}

func dotMatchesAll(pattern string) string { return "(?s)" + pattern }

var regexpMatch = &plan.Function{
	Name: "regexp",
	SQL:  template("regexp_matches(%s, %s, 's')"),
	Native: matching(dotMatchesAll, func(matcher *regexp.Regexp, v types.Row) types.Value {
		return types.NewBool(matcher.MatchString(v[0].Str))
	}),
}

var regexpExtract = &plan.Function{
	Name: "regexp_extract",
	SQL: whenConstant(2, func(v types.Row) string {
		matcher, err := regexp.Compile(v[0].Str)
		return only(err == nil && v[1].Int() >= 0 && v[1].Int() <= int64(min(matcher.NumSubexp(), 9)), "regexp_extract(%s, %s, %s, 's')")
	}),
	Native: matching(dotMatchesAll, func(matcher *regexp.Regexp, v types.Row) types.Value {
		if groups, n := matcher.FindStringSubmatch(v[0].Str), v[2].Int(); n >= 0 && n < int64(len(groups)) {
			return types.NewString(groups[n])
		}
		return types.NewString("")
	}),
}

var regexpSubstring = &plan.Function{
	Name: "regexp_substr",
	Native: matching(dotMatchesAll, func(matcher *regexp.Regexp, v types.Row) types.Value {
		return types.Value{Str: matcher.FindString(v[0].Str), Valid: matcher.MatchString(v[0].Str)}
	}),
}

// replacementSyntax restates \1 as Go spells it.
var replacementSyntax = strings.NewReplacer("$", "$$", `\\`, `\`, `\0`, "${0}", `\1`, "${1}", `\2`, "${2}", `\3`, "${3}", `\4`, "${4}",
	`\5`, "${5}", `\6`, "${6}", `\7`, "${7}", `\8`, "${8}", `\9`, "${9}")

// mayBeEmpty reports whether a pattern can match no characters. It errs towards yes.
func mayBeEmpty(pattern *syntax.Regexp) bool {
	switch pattern.Op {
	case syntax.OpLiteral, syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return false
	case syntax.OpPlus, syntax.OpCapture, syntax.OpAlternate:
		return slices.ContainsFunc(pattern.Sub, mayBeEmpty)
	case syntax.OpConcat:
		return !slices.ContainsFunc(pattern.Sub, func(part *syntax.Regexp) bool { return !mayBeEmpty(part) })
	}
	return true
}

var regexpReplace = &plan.Function{
	Name: "regexp_replace",
	// The two libraries differ over empty matches, and only Go bounds the result.
	SQL: whenConstant(2, func(v types.Row) string {
		pattern, err := syntax.Parse(v[0].Str, syntax.Perl)
		return only(err == nil && !mayBeEmpty(pattern) && len(v[1].Str) <= 1 && v[1].Str != `\`, "regexp_replace(%s, %s, %s, 'gs')")
	}),
	Native: matching(dotMatchesAll, func(matcher *regexp.Regexp, v types.Row) types.Value {
		replacement, size := replacementSyntax.Replace(v[2].Str), len(v[0].Str)
		if worst := (size + 1) * len(replacement); worst > types.MaxVarcharBytes &&
			len(matcher.FindAllStringIndex(v[0].Str, -1))*len(replacement) > types.MaxVarcharBytes {
			return types.Value{}
		}
		return types.NewString(matcher.ReplaceAllString(v[0].Str, replacement))
	}),
}
