package bind

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// ordinals resolves a list of distinct columns.
func ordinals(table *catalog.Table, names []syntax.Name) []int {
	var list []int
	for _, name := range names {
		ordinal := ordinalOf(name, table, strings.Join(name.Parts, "."))
		if slices.Contains(list, ordinal) {
			fail(name, fault.DuplicateColumn, "Column '%s' is named twice", table.Columns[ordinal].Name)
		}
		list = append(list, ordinal)
	}
	return list
}

func ordinalOf(at syntax.Node, table *catalog.Table, name string) int {
	ordinal := table.Ordinal(name)
	if ordinal < 0 {
		fail(at, fault.UnknownColumn, "Unknown column '%s'", name)
	}
	return ordinal
}

func outputOf(columns []catalog.Column) []*plan.Column {
	block, output := make([]plan.Column, len(columns)), make([]*plan.Column, len(columns))
	for i := range columns {
		block[i] = plan.Column{Name: columns[i].Name, Of: columns[i].Type}
		output[i] = &block[i]
	}
	return output
}

func assign(at syntax.Node, e plan.Expr, column *catalog.Column) plan.Expr {
	assigned, err := function.Assign(e, column)
	check(at, err)
	return assigned
}

// assignment binds the value of a column, where nil is DEFAULT.
func (b *binder) assignment(at syntax.Node, e syntax.Expr, column *catalog.Column, s *scope) plan.Expr {
	switch {
	case e != nil:
		return assign(e, b.expr(e, s), column)
	case column.DefaultExpression != "":
		return assign(at, b.kept(at, column.DefaultExpression, &scope{}), column)
	case column.Default != nil:
		return assign(at, function.String(*column.Default), column)
	}
	return assign(at, &plan.Literal{}, column)
}

// assignments returns a row after SET. Its other columns stay, unless they say ON UPDATE.
func (b *binder) assignments(table *catalog.Table, row []plan.Expr, set []syntax.Assignment, own []field, s *scope) []plan.Expr {
	row, named := slices.Clone(row), make([]bool, len(row))
	for _, assignment := range set {
		target := find(own, &assignment.Name)
		if target == nil {
			fail(assignment.Name, fault.UnknownColumn, "Unknown column '%s'", strings.Join(assignment.Name.Parts, "."))
		}
		column := &table.Columns[target.index]
		if named[target.index] {
			fail(assignment.Name, fault.DuplicateColumn, "Column '%s' is named twice", column.Name)
		}
		if named[target.index] = true; table.Keyed() && slices.Contains(table.Key, target.index) {
			if !b.keepsValue(assignment.Value, target, s) {
				fail(assignment.Name, fault.Invalid, "the key column %s cannot be updated", column.Name)
			}
			continue
		}
		if column.Generated != "" {
			fail(assignment.Name, fault.Invalid, "the generated column %s cannot be updated", column.Name)
		}
		if row[target.index] = b.assignment(assignment.Name, assignment.Value, column, s); column.AutoIncrement {
			row[target.index] = b.numbered(assignment.Name, table, row[target.index], column)
		}
	}
	for i := range table.Columns {
		if column := &table.Columns[i]; column.OnUpdate != "" && !named[i] {
			row[i] = assign(set[0].Name, b.kept(set[0].Name, column.OnUpdate, &scope{}), column)
		}
	}
	return row
}

// keepsValue reports whether an assignment is of a key column to itself, which ORMs send.
func (b *binder) keepsValue(value syntax.Expr, target *field, s *scope) bool {
	if value == nil {
		return false
	}
	e := b.expr(value, s)
	return e == target.expr() || b.given != nil && e == b.given.fields[target.index].expr()
}

// numbered gives a value of an AUTO_INCREMENT column, which is the table's next number in place of NULL.
func (b *binder) numbered(at syntax.Node, table *catalog.Table, e plan.Expr, column *catalog.Column) plan.Expr {
	session, widest := b.Session, types.Of(types.LargeInt)
	return assign(at, function.InGo("auto_increment", true, widest, func(v types.Row) (types.Value, error) {
		return session.Number(table, v[0])
	}, function.Coerce(e, widest)), column)
}

// completed returns a row with its generated columns computed, which fails unless it belongs to one of the chosen partitions.
func (b *binder) completed(at syntax.Node, table *catalog.Table, row []plan.Expr, chosen syntax.Partitions) []plan.Expr {
	row = slices.Clone(row)
	for i := range table.Columns {
		if column := &table.Columns[i]; column.Generated != "" {
			columns := outputOf(table.Columns)
			row[i] = assign(at, plan.Replace(fixed(at, column.Generated, plainFields(table, plan.Exprs(columns))), columns, row), column)
		}
	}
	if chosen.Given() && !chosen.Temporary || table.Partitioning != nil && table.Partitioning.Kind != "" {
		row[0] = b.placed(partitioned(at, table, rowFields(table, row)), chosen, row[0])
	}
	return row
}

// plainFields returns the fields that a generated column may read.
func plainFields(table *catalog.Table, row []plan.Expr) []field {
	return slices.DeleteFunc(rowFields(table, row), func(f field) bool {
		return table.Columns[f.index].Generated != "" || table.Columns[f.index].AutoIncrement
	})
}

// projected computes a table's columns from a relation that has as many, unless they are the same.
func projected(input plan.Node, table *catalog.Table, row []plan.Expr) plan.Node {
	if slices.EqualFunc(input.Columns(), row, func(column *plan.Column, e plan.Expr) bool { return e == column }) {
		return input
	}
	return &plan.Project{Input: input, Output: outputOf(table.Columns), Exprs: row}
}
