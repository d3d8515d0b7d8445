package bind

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// loading is a load while it is bound.
type loading struct {
	*binder
	*plan.Load
	s *syntax.Load
	// scope has the fields of a record. given marks the columns that get a value from it.
	scope *scope
	given []bool
}

var anyText = types.Of(types.Varchar)

func (b *binder) load(s *syntax.Load) plan.Statement {
	table := b.target(&s.Table, auth.Insert)
	check(s, s.Format.Check())
	if s.Verb == "REPLACE" && table.MySQL && table.Keyed() {
		b.needOn(s, auth.Delete, table.FullName())
	}
	if (s.Partial || s.MergeCondition != "" || s.Format.Debezium) && table.Model != catalog.PrimaryKey {
		fail(s, fault.Invalid, "partial_update, merge_condition and envelope need a table with a primary key")
	}
	if s.Partial && s.Fields == nil {
		fail(s, fault.Invalid, "partial_update needs columns, to say which are updated")
	}
	l := &loading{binder: b, s: s, scope: &scope{}, given: make([]bool, len(table.Columns)+1), Load: &plan.Load{
		Table: table, Working: append(outputOf(table.Columns), &plan.Column{Name: plan.Operation, Of: anyText}),
	}}
	if l.Undeletable = fault.New(fault.Invalid, "only a table with a primary key takes deletes"); table.Model == catalog.PrimaryKey {
		l.Undeletable = b.refusal(auth.Delete, table.FullName())
	}
	l.bindFields()
	l.bindMapping()
	l.bindChecks()
	l.Write = func(source plan.Node, deletes bool) (write *plan.Write, err error) {
		err = try(func() { write = l.write(source, deletes) })
		return write, err
	}
	return l.Load
}

// placeOf returns the place of a column or of the operation; -1 for any other name.
func (l *loading) placeOf(name string) int {
	if strings.EqualFold(name, plan.Operation) {
		return len(l.Table.Columns)
	}
	return l.Table.Ordinal(name)
}

func (l *loading) isAssigned(name string) bool {
	return slices.ContainsFunc(l.s.Set, func(a syntax.Assignment) bool { return strings.EqualFold(a.Name.Parts[0], name) })
}

func (l *loading) fieldNames() (names []string) {
	for _, name := range l.s.Fields {
		names = append(names, name.Parts[0])
	}
	for i := 0; l.s.Fields == nil && i < len(l.Table.Columns); i++ {
		if column := &l.Table.Columns[i]; column.Generated == "" {
			names = append(names, column.Name)
		}
	}
	byKey := l.s.Format.Kind == format.JSON && l.s.Format.Paths == nil
	if byKey && l.Table.Model == catalog.PrimaryKey && !slices.Contains(names, plan.Operation) {
		return append(names, plan.Operation)
	}
	return names
}

func (l *loading) bindFields() {
	var names []string
	var values []plan.Expr
	for _, name := range l.fieldNames() {
		field := plan.LoadField{Name: name, Place: l.placeOf(name), Column: &catalog.Column{Name: name, Type: anyText}}
		switch {
		case field.Place < 0 || l.isAssigned(name):
			field.Place, l.Working = len(l.Working), append(l.Working, &plan.Column{Name: name, Of: anyText})
		case l.given[field.Place]:
			fail(l.s, fault.DuplicateColumn, "Column '%s' is named twice", name)
		case field.Place < len(l.Table.Columns):
			if field.Column = l.loose(field.Place); field.Column.Default != nil || field.Column.DefaultExpression != "" {
				field.Absent = l.assignment(l.s, nil, field.Column, nil)
			}
			fallthrough
		default:
			l.given[field.Place] = true
		}
		l.Fields, names, values = append(l.Fields, field), append(names, name), append(values, l.Working[field.Place])
	}
	l.scope.fields, l.variables = fieldsOver(catalog.Name{}, names, values), l.scope
}

// loose returns a column that takes NULL. Whether a row may have that depends on its operation.
func (l *loading) loose(ordinal int) *catalog.Column {
	column := l.Table.Columns[ordinal]
	column.NotNull = false
	return &column
}

func (l *loading) bindMapping() {
	width := len(l.Table.Columns)
	// A name means a field or else, once it has been assigned, a column.
	l.scope.outer = &scope{}
	for _, assignment := range l.s.Set {
		name := assignment.Name.Parts[0]
		step := plan.Step{Place: l.placeOf(name)}
		switch {
		case step.Place == width && assignment.Value != nil:
			step.Value = function.Cast(l.expr(assignment.Value, l.scope), anyText)
		case step.Place < 0 || step.Place == width:
			fail(assignment.Name, fault.UnknownColumn, "Unknown column '%s'", name)
		case l.given[step.Place] || l.Table.Columns[step.Place].Generated != "":
			fail(assignment.Name, fault.DuplicateColumn, "the column %s is generated, or is given twice", name)
		default:
			step.Value = l.assignment(assignment.Name, assignment.Value, l.loose(step.Place), l.scope)
		}
		l.Mapping, l.given[step.Place] = append(l.Mapping, step), true
		l.scope.outer.fields = append(l.scope.outer.fields, fieldsOver(catalog.Name{}, []string{name}, []plan.Expr{l.Working[step.Place]})...)
	}
	if !slices.Contains(l.given[:width], true) {
		fail(l.s, fault.UnknownColumn, "none of the fields is a column of %s", l.Table.Name)
	}
	for i := range width {
		if column := &l.Table.Columns[i]; !l.given[i] && (column.Default != nil || column.DefaultExpression != "") {
			l.Mapping = append(l.Mapping, plan.Step{Place: i, Value: l.assignment(l.s, nil, l.loose(i), nil)})
		}
	}
	if l.s.Where != nil {
		in := &scope{fields: rowFields(l.Table, plan.Exprs(l.Working[:width])), outer: l.scope}
		l.Mapping = append(l.Mapping, plan.Step{Place: plan.Selects, Value: l.condition(l.s.Where, in)})
	}
}

// keeps reports whether a stored row keeps its value in a column.
func (l *loading) keeps(ordinal int) bool {
	return l.s.Partial && !l.given[ordinal] && l.Table.Columns[ordinal].Generated == "" && !slices.Contains(l.Table.Key, ordinal)
}

func (l *loading) bindChecks() {
	row := plan.Exprs(l.Working[:len(l.Table.Columns)])
	for i := range l.Table.Columns {
		switch column := &l.Table.Columns[i]; {
		case column.AutoIncrement:
			l.Checks = append(l.Checks, plan.Step{Place: i, Value: l.numberedRow(l.s, l.Table, l.Table, row[i], column)})
		case !column.NotNull || column.Generated != "" || l.keeps(i):
		case !l.given[i] && column.Default == nil && column.DefaultExpression == "":
			fail(l.s, fault.NullValue, "the column %s cannot be NULL, and the load gives it no value", column.Name)
		default:
			l.Required = append(l.Required, i)
		}
	}
	// The other values of a partial row are known only once it meets the stored one.
	if l.s.Partial {
		return
	}
	for i, value := range l.completed(l.s, l.Table, row, l.s.Table.Partitions) {
		if value != row[i] {
			l.Checks = append(l.Checks, plan.Step{Place: i, Value: value})
		}
	}
}

func (l *loading) write(source plan.Node, deletes bool) *plan.Write {
	table, s := l.Table, l.s
	in := &insertion{Insert: &syntax.Insert{At: s.At, Verb: s.Verb, Table: s.Table}, table: table}
	for i := range table.Columns {
		if l.keeps(i) {
			in.kept = append(in.kept, i)
		}
	}
	if table.Model == catalog.AggregateKey {
		in.Verb = "INSERT"
		return l.stored(in, source)
	}
	given := source.Columns()[:len(table.Columns)]
	write := &plan.Write{Table: table, Source: source, Produces: true, Merge: l.merge(in, given)}
	if write.Merge == nil && (deletes || s.MergeCondition != "" || s.Partial) {
		whole := l.completed(s, table, plan.Exprs(given), s.Table.Partitions)
		write.Merge = &plan.Merge{Stored: outputOf(table.Columns), Given: given, Fresh: whole, Taken: slices.Clone(whole)}
	}
	merge := write.Merge
	if merge == nil {
		// A stream's own order is mostly that of time, which is as good as any unless a sort key asks for another.
		if write.Partition, write.Order = orderOf(s, table, given); table.SortKey == nil {
			write.Order = nil
		}
		return write
	}
	if deletes {
		merge.Deletes = source.Columns()[len(given)]
	}
	if s.MergeCondition != "" {
		at := ordinalOf(s, table, s.MergeCondition)
		if !l.given[at] || slices.Contains(table.Key, at) {
			fail(s, fault.Invalid, "the merge_condition must be a column that is loaded, and not in the key")
		}
		applies := function.Or(function.IsNull(merge.Stored[at]), resolve(s, ">=", given[at], merge.Stored[at]))
		for i, value := range merge.Taken {
			merge.Taken[i] = assign(s, function.If(applies, value, merge.Stored[i]), &table.Columns[i])
		}
	}
	return write
}
