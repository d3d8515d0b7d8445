package bind

import (
	"cmp"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// field is a column that a name can reach.
type field struct {
	// external is the table's catalog, unless that is the built-in one.
	external string
	table    catalog.Name
	name     string
	// value returns the field's expression. A scan lists a column from its first use.
	value func(index int) plan.Expr
	index int
	// merged fields were joined by USING. Only a qualified name reaches them.
	merged bool
	// stored is the table whose column this is, unless an outer join may make it NULL.
	stored *catalog.Table
}

func (f *field) expr() plan.Expr { return f.value(f.index) }

func (f *field) within(qualifier []string) bool {
	switch len(qualifier) {
	case 0:
		return !f.merged
	case 1:
		// Case matters in a table's name, but not in an alias.
		return qualifier[0] == f.table.Name || f.table.Database == "" && strings.EqualFold(qualifier[0], f.table.Name)
	case 3:
		return qualifier[0] == cmp.Or(f.external, catalog.BuiltIn) && f.within(qualifier[1:])
	}
	return len(qualifier) == 2 && qualifier[0] == f.table.Database && qualifier[1] == f.table.Name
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
	// lambda is set if the fields are the parameters of one.
	lambda bool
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

// lookUp returns what a name means; nil if nothing.
func (s *scope) lookUp(name *syntax.Name) plan.Expr {
	if s.alias != nil && len(name.Parts) == 1 {
		if item := s.alias(name); item != nil {
			return item
		}
	}
	if s.lambda && find(s.fields, name) == nil {
		return s.outer.lookUp(name)
	}
	for ; s != nil; s = s.outer {
		if found := find(s.fields, name); found != nil {
			return found.expr()
		}
	}
	return nil
}

// resolve takes as many of a name's parts as it can for a column, and the rest as the fields of a struct.
func (s *scope) resolve(name *syntax.Name) plan.Expr {
	if e := s.lookUp(name); e != nil {
		return e
	}
	for length := min(len(name.Parts)-1, 4); length > 0; length-- {
		if e := s.lookUp(&syntax.Name{At: name.At, Parts: name.Parts[:length]}); e != nil && e.Type().Kind == types.Struct {
			for _, part := range name.Parts[length:] {
				e = resolve(name, ".", e, function.String(part))
			}
			return e
		}
	}
	fail(name, fault.UnknownColumn, "Unknown column '%s'", strings.Join(name.Parts, "."))
	return nil
}

// fieldsOver returns fields that stand for expressions.
func fieldsOver(table catalog.Name, names []string, exprs []plan.Expr) []field {
	value := func(i int) plan.Expr { return exprs[i] }
	fields := make([]field, len(exprs))
	for i := range fields {
		fields[i] = field{table: table, name: names[i], value: value, index: i}
	}
	return fields
}

// fieldsOf returns the fields of a query's result.
func fieldsOf(query *plan.Query, table catalog.Name) []field {
	return fieldsOver(table, query.Names, plan.Exprs(query.Root.Columns()))
}

// rowFields returns the fields of a table's row that has the given values.
func rowFields(table *catalog.Table, row []plan.Expr) []field {
	return fieldsOver(table.FullName(), table.Names(allOrdinals(table)), row)
}

func allOrdinals(table *catalog.Table) []int {
	all := make([]int, len(table.Columns))
	for i := range all {
		all[i] = i
	}
	return all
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
		fields[i] = field{table: name, name: table.Columns[i].Name, value: value, index: i, stored: table}
	}
	return scan, fields
}
