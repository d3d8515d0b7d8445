package bind

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// field is a column that a name can reach.
type field struct {
	table catalog.Name
	name  string
	// value returns the field's expression. A scan lists a column from its first use.
	value func(index int) plan.Expr
	index int
	// merged fields were joined by USING. Only a qualified name reaches them.
	merged bool
}

func (f *field) expr() plan.Expr { return f.value(f.index) }

func (f *field) within(qualifier []string) bool {
	switch len(qualifier) {
	case 0:
		return !f.merged
	case 1:
		return qualifier[0] == f.table.Name
	}
	qualifier = withoutCatalog(syntax.Name{Parts: qualifier}, 2)
	return qualifier[0] == f.table.Database && qualifier[1] == f.table.Name
}

// scope is what names mean in one part of a query.
type scope struct {
	outer  *scope
	fields []field
	// table is a common table expression that this scope adds.
	table *syntax.Derived
	// grouping collects aggregates; nil where they are not allowed.
	grouping *grouping
	// windows collects window functions; nil where they are not allowed.
	windows *windowing
	// alias resolves a bare name to an item of the select list, or to nil.
	alias func(name *syntax.Name) plan.Expr
}

// find returns the one field that a name means; nil if there is none.
func find(fields []field, name *syntax.Name) *field {
	last := len(name.Parts) - 1
	var found *field
	for i := range fields {
		if f := &fields[i]; strings.EqualFold(f.name, name.Parts[last]) && f.within(name.Parts[:last]) {
			if found != nil {
				fail(name, fault.AmbiguousColumn, "Column '%s' is ambiguous", strings.Join(name.Parts, "."))
			}
			found = f
		}
	}
	return found
}

func (s *scope) resolve(name *syntax.Name) plan.Expr {
	if s.alias != nil && len(name.Parts) == 1 {
		if item := s.alias(name); item != nil {
			return item
		}
	}
	for ; s != nil; s = s.outer {
		if found := find(s.fields, name); found != nil {
			return found.expr()
		}
	}
	fail(name, fault.UnknownColumn, "Unknown column '%s'", strings.Join(name.Parts, "."))
	return nil
}

// fieldsOf returns the fields of a query's result.
func fieldsOf(query *plan.Query, table catalog.Name) []field {
	columns := query.Root.Columns()
	value := func(i int) plan.Expr { return columns[i] }
	fields := make([]field, len(columns))
	for i := range fields {
		fields[i] = field{table: table, name: query.Names[i], value: value, index: i}
	}
	return fields
}

// scanOf returns a scan of a table and its fields.
func scanOf(table *catalog.Table, alias string) (*plan.Scan, []field) {
	scan := &plan.Scan{Table: table}
	name := catalog.Name{Database: table.Database, Name: table.Name}
	if alias != "" {
		name = catalog.Name{Name: alias}
	}
	value := func(ordinal int) plan.Expr {
		if at := slices.Index(scan.Ordinals, ordinal); at >= 0 {
			return scan.Output[at]
		}
		column := &plan.Column{Name: table.Columns[ordinal].Name, Of: table.Columns[ordinal].Type}
		scan.Output, scan.Ordinals = append(scan.Output, column), append(scan.Ordinals, ordinal)
		return column
	}
	fields := make([]field, len(table.Columns))
	for i := range fields {
		fields[i] = field{table: name, name: table.Columns[i].Name, value: value, index: i}
	}
	return scan, fields
}
