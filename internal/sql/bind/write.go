package bind

import (
	"slices"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// wholeRows returns a scan of each row's id and all of its columns.
func wholeRows(table *catalog.Table, alias string) (*plan.Scan, []field) {
	scan, fields := scanOf(table, alias)
	scan.Output = append([]*plan.Column{{Name: "row id", Of: types.Of(types.BigInt)}}, outputOf(table.Columns)...)
	scan.Ordinals = append([]int{plan.RowID}, allOrdinals(table)...)
	return scan, fields
}

// update binds UPDATE or DELETE.
func (b *binder) update(s *syntax.Update) plan.Statement {
	needed := auth.Update
	if s.Set == nil {
		needed = auth.Delete
	}
	table := b.target(&s.Table, needed)
	scan, own := wholeRows(table, s.Table.Alias)
	in := &scope{outer: within(s.With, nil), fields: b.readable(s, table, own)}
	rows := plan.Node(scan)
	if s.From != nil {
		others, fields := b.from(s.From, in.outer)
		rows, in.fields = &plan.Join{Left: scan, Right: others}, slices.Concat(in.fields, fields)
	}
	var conditions []plan.Expr
	if s.Table.Partitions.Given() && !s.Table.Partitions.Temporary {
		conditions = append(conditions, b.inPartitions(partitioned(s.Table, table, own), s.Table.Partitions))
	}
	if s.Where != nil {
		conditions = append(conditions, b.condition(s.Where, in))
	} else if !table.MySQL {
		fail(s, fault.Invalid, "UPDATE and DELETE need a WHERE clause; write WHERE true for every row")
	}
	if conditions != nil {
		rows = &plan.Filter{Input: rows, Predicate: function.And(conditions...)}
	}
	write := &plan.Write{Table: table, Source: rows, Chooses: true, Produces: s.Set != nil}
	exprs, output := plan.Exprs(scan.Output), scan.Output
	if write.Produces {
		if table.Model == catalog.AggregateKey {
			fail(s, fault.Unsupported, "UPDATE of an aggregate table is not supported")
		}
		row := b.completed(s, table, b.assignments(table, exprs[1:], s.Set, own, in), syntax.Partitions{})
		exprs, output = slices.Concat(exprs, row), slices.Concat(output, outputOf(table.Columns))
	}
	if s.From != nil {
		rows = onePer(rows, scan.Output[0])
	}
	if write.Produces || s.From != nil {
		write.Source = &plan.Project{Input: rows, Output: output, Exprs: exprs}
	}
	return write
}

// onePer keeps one row for each value of a column.
func onePer(rows plan.Node, column *plan.Column) plan.Node {
	number := &plan.Column{Name: "row_number", Of: types.Of(types.BigInt)}
	measure := plan.WindowMeasure{Primitive: "row_number", Partition: []plan.Expr{column}}
	numbered := &plan.Window{Input: rows, Measures: []plan.WindowMeasure{measure}, Output: []*plan.Column{number}}
	return &plan.Filter{Input: numbered, Predicate: function.Equal(number, function.Integer(1))}
}

// chooser is a condition on the fields of a table's rows. A nil one chooses all.
type chooser func(fields []field) plan.Expr

func (choose chooser) rows(scan *plan.Scan, fields []field) plan.Node {
	if choose == nil {
		return scan
	}
	return &plan.Filter{Input: scan, Predicate: choose(fields)}
}

// deletion removes some of a table's rows.
func deletion(table *catalog.Table, choose chooser) *plan.Write {
	return &plan.Write{Table: table, Source: choose.rows(wholeRows(table, "")), Chooses: true}
}

// copying adds the rows of one table to another whose columns have the same ids. verb is REPLACE or rejecting.
func (b *binder) copying(at syntax.Node, verb string, from, to *catalog.Table, choose chooser) *plan.Write {
	scan, fields := scanOf(from, "")
	source := choose.rows(scan, fields)
	row := make([]plan.Expr, len(to.Columns))
	for i, column := range to.Columns {
		loose := column
		loose.NotNull = column.NotNull && !column.AutoIncrement && column.Generated == ""
		switch ordinal := from.OrdinalOf(column.ID); {
		case ordinal >= 0:
			row[i] = assign(at, fields[ordinal].expr(), &loose)
		case column.Missing != nil:
			row[i] = &plan.Literal{Of: column.Type, Value: column.MissingValue()}
		default:
			row[i] = b.assignment(at, nil, &loose, nil)
		}
		if column.AutoIncrement {
			row[i] = b.numbered(at, to, row[i], &to.Columns[i])
		}
	}
	in := &insertion{Insert: &syntax.Insert{At: syntax.At(at.Offset()), Verb: verb}, table: to}
	return b.stored(in, &plan.Project{Input: source, Output: outputOf(to.Columns), Exprs: row})
}
