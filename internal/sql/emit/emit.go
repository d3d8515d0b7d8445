// Package emit spells a plan as the executor's SQL. No name that a user chose
// appears in it, and every value is a literal of an exact type.
package emit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// maxBytes bounds the SQL of one expression, in which a long literal or a subquery may be repeated.
const maxBytes = 64 << 20

// Sources connects generated SQL to what lies outside the plan.
type Sources interface {
	// Leaf returns a table expression whose first columns are those of a node that has no inputs.
	Leaf(node plan.Node) (string, error)
	// Call returns an expression that calls back to Go.
	Call(compute func(types.Row) (types.Value, error), parameters []types.Type, call *plan.Call, args []string) (string, error)
	// Sortable returns a table expression of a query's rows that a sort can take; "" if it can take them as they come.
	Sortable(query func() string) string
	// Literal spells a value.
	Literal(t types.Type, v types.Value) string
}

// Query spells a plan as a SELECT that has the plan's columns.
func Query(root plan.Node, sources Sources) (string, error) {
	e := emitter{sources: sources, names: map[*plan.Column]string{}, common: map[*plan.CommonTable]string{}}
	sql := e.query(root)
	if e.definitions != nil {
		sql = "WITH " + strings.Join(e.definitions, ", ") + " " + sql
	}
	return sql, e.err
}

// emitter keeps the first error and goes on, so its methods return only text.
type emitter struct {
	sources Sources
	// names is the SQL for each column where it is now in scope.
	names map[*plan.Column]string
	// common names the common tables, each of which is defined after those that it uses.
	common      map[*plan.CommonTable]string
	definitions []string
	serial      int
	// limited is the sort, if any, of which the innermost LIMIT wants only the first rows.
	limited plan.Node
	err     error
}

// stage is the last clause of a SELECT that is in use. A node joins the block
// of its input only if its own clause is applied later.
type stage uint8

const (
	stageFrom stage = iota
	stageWhere
	stageGroup
	stageSelect
	stageOrder
	stageLimit
)

// block is a SELECT in the making.
type block struct {
	stage                            stage
	from, where, group, order, limit string
}

func (e *emitter) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

func (e *emitter) fresh(prefix string) string {
	e.serial++
	return prefix + strconv.Itoa(e.serial)
}

func (e *emitter) query(node plan.Node) string { return e.selection(e.block(node), node.Columns()) }

func (e *emitter) selection(b block, columns []*plan.Column) string {
	items := make([]string, len(columns))
	for i, column := range columns {
		items[i] = e.expr(column)
	}
	if len(items) == 0 {
		items = []string{"1"}
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM " + b.from + b.where + b.group + b.order + b.limit
}

// table starts a block over a table expression, giving its columns new names.
func (e *emitter) table(sql string, columns []*plan.Column) block {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = e.fresh("v")
		e.names[column] = names[i]
	}
	from := sql + " AS " + e.fresh("t")
	if len(names) > 0 {
		from += "(" + strings.Join(names, ", ") + ")"
	}
	return block{from: from}
}

// input returns a block for a node that has reached at most the given stage.
func (e *emitter) input(node plan.Node, most stage) block {
	b := e.block(node)
	if b.stage > most {
		return e.table("("+e.selection(b, node.Columns())+")", node.Columns())
	}
	return b
}

func (e *emitter) block(node plan.Node) block {
	switch n := node.(type) {
	case *plan.Filter:
		b := e.input(n.Input, stageFrom)
		b.stage, b.where = stageWhere, " WHERE "+e.expr(n.Predicate)
		return b
	case *plan.Project:
		return e.project(n)
	case *plan.Ordered:
		b := e.input(n.Input, stageWhere)
		b.stage, e.names[n.Number] = stageSelect, "row_number() OVER ()"
		return b
	case *plan.Unnest:
		return e.unnest(n)
	case *plan.Shared:
		return e.shared(n)
	case *plan.Series:
		return e.table(fmt.Sprintf("(SELECT CAST(n AS %s) FROM generate_series(%d, %d, %d) AS series(n))",
			n.Output.Of.Physical(), n.First, n.Last, n.Step), n.Columns())
	case *plan.Window:
		return e.window(n)
	case *plan.Join:
		return e.join(n)
	case *plan.Aggregate:
		return e.aggregate(n)
	case *plan.Sort:
		return e.sort(n)
	case *plan.Limit:
		e.limited = n.Input
		if picked, ok := n.Input.(*plan.Project); ok {
			e.limited = picked.Input
		}
		b := e.input(n.Input, stageOrder)
		b.stage, b.limit = stageLimit, fmt.Sprintf(" LIMIT %d OFFSET %d", n.Count, n.Offset)
		return b
	case *plan.SetOperation:
		return e.setOperation(n)
	case *plan.Values:
		rows := make([]string, len(n.Rows))
		for i, row := range n.Rows {
			rows[i] = "(" + strings.Join(e.exprs(row), ", ") + ")"
		}
		return e.table("(VALUES "+strings.Join(rows, ", ")+")", n.Output)
	}
	sql, err := e.sources.Leaf(node)
	e.fail(err)
	return e.table(sql, node.Columns())
}

func (e *emitter) project(n *plan.Project) block {
	most := stageLimit
	for _, expr := range n.Exprs {
		if _, renames := expr.(*plan.Column); !renames {
			most = stageWhere
		}
	}
	b := e.input(n.Input, most)
	for i, sql := range e.exprs(n.Exprs) {
		e.names[n.Output[i]] = sql
	}
	if most == stageWhere {
		b.stage = stageSelect
	}
	// Each use of the column must see one value, so its SQL cannot be repeated.
	if slices.ContainsFunc(n.Exprs, plan.IsVolatile) {
		return e.table("("+e.selection(b, n.Output)+")", n.Output)
	}
	return b
}

func (e *emitter) unnest(n *plan.Unnest) block {
	b := e.input(n.Input, stageWhere)
	array := e.expr(n.Array)
	if n.Outer {
		array = fmt.Sprintf("CASE WHEN len(%[1]s) > 0 THEN %[1]s ELSE [NULL] END", array)
	}
	e.names[n.Element] = "unnest(" + array + ")"
	return e.table("("+e.selection(b, n.Columns())+")", n.Columns())
}

func (e *emitter) shared(n *plan.Shared) block {
	if e.common[n.Table] == "" {
		sql := e.query(n.Input)
		e.common[n.Table] = e.fresh("w")
		e.definitions = append(e.definitions, e.common[n.Table]+" AS ("+sql+")")
	}
	return e.table(e.common[n.Table], n.Columns())
}

var joinKeywords = [...]string{
	plan.InnerJoin: " JOIN ", plan.LeftJoin: " LEFT JOIN ", plan.RightJoin: " RIGHT JOIN ", plan.FullJoin: " FULL JOIN ",
	plan.SemiJoin: " SEMI JOIN ", plan.AntiJoin: " ANTI JOIN ",
}

func (e *emitter) join(n *plan.Join) block {
	left, right := e.input(n.Left, stageFrom).from, e.input(n.Right, stageFrom).from
	switch {
	case n.On != nil:
		return block{from: "(" + left + joinKeywords[n.Kind] + right + " ON " + e.expr(n.On) + ")"}
	case n.Kind == plan.InnerJoin:
		return block{from: "(" + left + " CROSS JOIN " + right + ")"}
	}
	return block{from: "(" + left + joinKeywords[n.Kind] + right + " ON true)"}
}

func (e *emitter) sort(n *plan.Sort) block {
	limited := e.limited == plan.Node(n)
	b := e.input(n.Input, stageGroup)
	if !limited {
		b = e.sortable(b, n.Input)
	}
	b.stage, b.order = stageOrder, orderBy(n.Keys, e.expr)
	return b
}

func (e *emitter) sortable(b block, node plan.Node) block {
	if sql := e.sources.Sortable(func() string { return e.selection(b, node.Columns()) }); sql != "" {
		return e.table(sql, node.Columns())
	}
	return b
}

func orderBy(keys []plan.SortKey, spell func(plan.Expr) string) string {
	if len(keys) == 0 {
		return ""
	}
	items := make([]string, len(keys))
	for i, key := range keys {
		if items[i] = spell(key.Expr); key.Descending {
			items[i] += " DESC"
		}
		if key.NullsFirst {
			items[i] += " NULLS FIRST"
		} else {
			items[i] += " NULLS LAST"
		}
	}
	return " ORDER BY " + strings.Join(items, ", ")
}

var setKeywords = [...]string{plan.UnionAll: " UNION ALL ", plan.Union: " UNION ", plan.Intersect: " INTERSECT ", plan.Except: " EXCEPT "}

func (e *emitter) setOperation(n *plan.SetOperation) block {
	inputs := make([]string, len(n.Inputs))
	for i, input := range n.Inputs {
		inputs[i] = "(" + e.query(input) + ")"
	}
	return e.table("("+strings.Join(inputs, setKeywords[n.Kind])+")", n.Output)
}

func (e *emitter) checkSize(args []string) bool {
	size := 0
	for _, arg := range args {
		size += len(arg)
	}
	if size > maxBytes {
		e.fail(fault.New(fault.Limit, "an expression is too large"))
	}
	return e.err == nil
}
