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
		text := strings.Join(name.Parts, ".")
		ordinal := table.Ordinal(text)
		if ordinal < 0 {
			fail(name, fault.UnknownColumn, "Unknown column '%s'", text)
		}
		if slices.Contains(list, ordinal) {
			fail(name, fault.DuplicateColumn, "Column '%s' is named twice", text)
		}
		list = append(list, ordinal)
	}
	return list
}

func (b *binder) defaultOf(column *catalog.Column) types.Constant {
	switch {
	case column.DefaultNow:
		return b.clock(types.Of(types.Datetime), b.Session.Zone(), 0)
	case column.Default != nil:
		return types.Constant{Type: types.Of(types.Varchar), Value: types.NewString(*column.Default)}
	}
	return types.Constant{}
}

func assign(at syntax.Node, e plan.Expr, column *catalog.Column) plan.Expr {
	assigned, err := function.Assign(e, column)
	check(at, err)
	return assigned
}

// assignment binds the value of a column, where nil is DEFAULT.
func (b *binder) assignment(at syntax.Node, e syntax.Expr, column *catalog.Column, s *scope) plan.Expr {
	if e == nil {
		return assign(at, literal(b.defaultOf(column)), column)
	}
	return assign(e, b.expr(e, s), column)
}

func (b *binder) insert(s *syntax.Insert) plan.Statement {
	insert := &plan.Insert{Table: b.table(s.Table)}
	columns := insert.Table.Columns
	// targets[i] is the column that the source's i-th value goes to. The others take template's values.
	targets := ordinals(insert.Table, s.Columns)
	template := make(types.Row, len(columns))
	if s.Columns == nil {
		targets = make([]int, len(columns))
	}
	for i := range columns {
		if s.Columns == nil {
			targets[i] = i
		} else if !slices.Contains(targets, i) {
			column := columns[i]
			if insert.Table.Keyed() && !slices.Contains(insert.Table.Key, i) {
				insert.Keep, column.NotNull = append(insert.Keep, i), false
			}
			template[i] = b.assignment(s, nil, &column, nil).(*plan.Literal).Value
		}
	}
	if values, ok := s.Source.Body.(*syntax.Values); ok && s.Source.OrderBy == nil && s.Source.Limit == nil && s.Source.With == nil {
		insert.Source = b.insertValues(values, columns, targets, template)
		return insert
	}
	source := b.query(s.Source, nil).Root
	given := source.Columns()
	if len(given) != len(targets) {
		fail(s.Source, fault.ColumnCount, "the query gives %d columns, but %d are needed", len(given), len(targets))
	}
	exprs := literals(columns, template)
	for i, target := range targets {
		exprs[target] = assign(s.Source, given[i], &columns[target])
	}
	insert.Source = &plan.Project{Input: source, Output: outputOf(columns), Exprs: exprs}
	return insert
}

func outputOf(columns []catalog.Column) []*plan.Column {
	block, output := make([]plan.Column, len(columns)), make([]*plan.Column, len(columns))
	for i := range columns {
		block[i] = plan.Column{Name: columns[i].Name, Of: columns[i].Type}
		output[i] = &block[i]
	}
	return output
}

func literals(columns []catalog.Column, row types.Row) []plan.Expr {
	exprs := make([]plan.Expr, len(row))
	for i, value := range row {
		exprs[i] = &plan.Literal{Of: columns[i].Type, Value: value}
	}
	return exprs
}

// insertValues gives plain rows, unless some value is known only once the statement runs.
func (b *binder) insertValues(values *syntax.Values, columns []catalog.Column, targets []int, template types.Row) plan.Node {
	rows := types.NewRows(len(values.Rows), len(columns))
	deferred := map[[2]int]plan.Expr{}
	for r, row := range rows {
		checkWidth(values, r, len(targets))
		copy(row, template)
		for i, e := range values.Rows[r] {
			target := targets[i]
			if constant, ok := b.constant(e); ok {
				var err error
				row[target], err = function.Store(constant.Value, constant.Type, &columns[target])
				check(e, err)
				continue
			}
			bound := b.assignment(values, e, &columns[target], &scope{})
			if known, ok := bound.(*plan.Literal); ok {
				row[target] = known.Value
			} else {
				deferred[[2]int{r, target}] = bound
			}
		}
	}
	if len(deferred) == 0 {
		return &plan.Rows{Output: outputOf(columns), Rows: rows}
	}
	node := &plan.Values{Output: outputOf(columns)}
	for _, row := range rows {
		node.Rows = append(node.Rows, literals(columns, row))
	}
	for place, e := range deferred {
		node.Rows[place[0]][place[1]] = e
	}
	return node
}

// chosenRows returns the rows that a statement changes: each one's id and all of its columns.
func (b *binder) chosenRows(target syntax.TableName, where syntax.Expr) (*catalog.Table, *plan.Filter, *scope) {
	table := b.table(target.Name)
	scan, fields := scanOf(table, target.Alias)
	scan.Output = append([]*plan.Column{{Name: "row id", Of: types.Of(types.BigInt)}}, outputOf(table.Columns)...)
	scan.Ordinals = make([]int, len(scan.Output))
	for i := range scan.Ordinals {
		scan.Ordinals[i] = plan.RowID + i
	}
	s := &scope{fields: fields}
	return table, &plan.Filter{Input: scan, Predicate: b.condition(where, s)}, s
}

func (b *binder) delete(s *syntax.Delete) plan.Statement {
	table, rows, _ := b.chosenRows(s.Table, s.Where)
	return &plan.Delete{Table: table, Source: rows}
}

func (b *binder) update(s *syntax.Update) plan.Statement {
	table, rows, in := b.chosenRows(s.Table, s.Where)
	old := rows.Columns()
	exprs := plan.Exprs(slices.Concat(old, old[1:]))
	changed := make([]bool, len(table.Columns))
	for _, assignment := range s.Set {
		in.resolve(&assignment.Name)
		ordinal := find(in.fields, &assignment.Name).index
		column := &table.Columns[ordinal]
		if table.Keyed() && slices.Contains(table.Key, ordinal) {
			fail(assignment.Name, fault.Invalid, "the primary key column %s cannot be updated", column.Name)
		}
		if changed[ordinal] {
			fail(assignment.Name, fault.DuplicateColumn, "Column '%s' is named twice", column.Name)
		}
		changed[ordinal] = true
		exprs[len(old)+ordinal] = b.assignment(assignment.Name, assignment.Value, column, in)
	}
	output := slices.Concat(old, outputOf(table.Columns))
	return &plan.Update{Table: table, Source: &plan.Project{Input: rows, Output: output, Exprs: exprs}}
}
