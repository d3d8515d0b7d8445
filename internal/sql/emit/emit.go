// Package emit spells a plan as the executor's SQL. No name that a user chose
// appears in it, and every value is a literal of an exact type.
package emit

import (
	"fmt"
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
	Call(compute func(types.Row) (types.Value, error), parameters []types.Type, result types.Type, args []string) string
}

// Query spells a plan as a SELECT that has the plan's columns.
func Query(root plan.Node, sources Sources) (string, error) {
	e := emitter{sources: sources, names: map[*plan.Column]string{}}
	sql := e.query(root)
	return sql, e.err
}

// emitter keeps the first error and goes on, so its methods return only text.
type emitter struct {
	sources Sources
	// names is the SQL for each column where it is now in scope.
	names  map[*plan.Column]string
	serial int
	err    error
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
	case *plan.Join:
		return e.join(n)
	case *plan.Aggregate:
		return e.aggregate(n)
	case *plan.Sort:
		return e.sort(n)
	case *plan.Limit:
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
	return b
}

var joinKeywords = [...]string{plan.InnerJoin: " JOIN ", plan.LeftJoin: " LEFT JOIN ", plan.RightJoin: " RIGHT JOIN ", plan.FullJoin: " FULL JOIN "}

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

// aggregate computes the groups and arguments in a block of their own. GROUP BY
// then sees only names, and an argument from an outer query stays in this one.
func (e *emitter) aggregate(n *plan.Aggregate) block {
	operands := &plan.Project{Input: n.Input}
	operand := func(expr plan.Expr) *plan.Column {
		column := &plan.Column{Of: expr.Type()}
		operands.Output, operands.Exprs = append(operands.Output, column), append(operands.Exprs, expr)
		return column
	}
	for _, group := range n.Groups {
		operand(group)
	}
	args := make([]*plan.Column, len(n.Measures))
	for i, measure := range n.Measures {
		if measure.Arg != nil {
			args[i] = operand(measure.Arg)
		}
	}
	b := e.table("("+e.query(operands)+")", operands.Output)
	b.stage = stageGroup
	groups := make([]string, len(n.Groups))
	for i := range groups {
		groups[i] = e.names[operands.Output[i]]
		e.names[n.Output[i]] = groups[i]
	}
	if len(groups) > 0 {
		b.group = " GROUP BY " + strings.Join(groups, ", ")
	} else {
		b.group = " GROUP BY ()"
	}
	for i, measure := range n.Measures {
		arg := "*"
		if measure.Arg != nil {
			arg = e.names[args[i]]
		}
		if measure.Distinct {
			arg = "DISTINCT " + arg
		}
		e.names[n.Output[len(groups)+i]] = string(measure.Primitive) + "(" + arg + ")"
	}
	return b
}

func (e *emitter) sort(n *plan.Sort) block {
	b := e.input(n.Input, stageGroup)
	keys := make([]string, len(n.Keys))
	for i, key := range n.Keys {
		keys[i] = e.expr(key.Column)
		if key.Descending {
			keys[i] += " DESC"
		}
		if key.NullsFirst {
			keys[i] += " NULLS FIRST"
		} else {
			keys[i] += " NULLS LAST"
		}
	}
	b.stage, b.order = stageOrder, " ORDER BY "+strings.Join(keys, ", ")
	return b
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
