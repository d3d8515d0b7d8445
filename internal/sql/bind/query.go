package bind

import (
	"slices"
	"strconv"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// maxQueries bounds the queries in a statement, counting a common table expression at each use.
const maxQueries = 10_000

func (b *binder) query(q *syntax.Query, outer *scope) *plan.Query {
	b.relations++
	if b.depth++; b.depth > syntax.MaxDepth || b.relations > maxQueries {
		fail(q, fault.Limit, "the statement expands to more than %d queries or %d levels", maxQueries, syntax.MaxDepth)
	}
	outer = within(q.With, outer)
	defer func() { b.depth-- }()
	var result *plan.Query
	if block, ok := q.Body.(*syntax.Select); ok {
		result = b.limited(b.selectBlock(block, q.OrderBy, outer), q)
	} else {
		result = b.arranged(b.body(q.Body, outer), q, outer)
	}
	if q.ForUpdate {
		b.needSession(q, "FOR UPDATE")
		result.Root = b.locking(q, result.Root)
	}
	return result
}

// arranged applies a query's ORDER BY and LIMIT to a result.
func (b *binder) arranged(result *plan.Query, q *syntax.Query, outer *scope) *plan.Query {
	if len(q.OrderBy) > 0 {
		list := &selectList{}
		s := &scope{outer: outer, fields: fieldsOf(result, catalog.Name{})}
		list.addStar(syntax.Item{}, s.fields)
		result = list.finish(result.Root, false, q.OrderBy, b.sortItems(q.OrderBy, list, s, false))
	}
	return b.limited(result, q)
}

func (b *binder) limited(result *plan.Query, q *syntax.Query) *plan.Query {
	if q.Limit != nil {
		result.Root = &plan.Limit{Input: result.Root, Offset: b.count(q.Skip), Count: b.count(q.Limit)}
	}
	return result
}

// within returns the scope that common table expressions add to another.
func within(with []*syntax.Derived, outer *scope) *scope {
	for i, table := range with {
		if slices.ContainsFunc(with[:i], func(other *syntax.Derived) bool { return other.Alias == table.Alias }) {
			fail(table, fault.Invalid, "Not unique table/alias: '%s'", table.Alias)
		}
		outer = &scope{outer: outer, table: table}
	}
	return outer
}

// maxCount is more rows than any relation has.
const maxCount = 1 << 60

// count returns a number such as that of LIMIT; 0 if it is absent, or a parameter without a value yet.
func (b *binder) count(e syntax.Expr) int64 {
	if parameter, ok := e.(*syntax.Parameter); e == nil || ok && b.Session != nil && parameter.Index >= len(b.Parameters) {
		return 0
	}
	constant, _ := b.constant(e)
	n, err := types.Convert(constant.Value, constant.Type, types.Of(types.LargeInt))
	if err != nil || !n.Valid || n.Num.Hi < 0 || constant.Type.Scale > 0 {
		fail(e, fault.Invalid, "this must be a constant whole number that is not negative")
	}
	if n.Num.Cmp(types.Int128Of(maxCount)) > 0 {
		return maxCount
	}
	return n.Int()
}

func (b *binder) body(body syntax.Body, outer *scope) *plan.Query {
	switch body := body.(type) {
	case *syntax.Select:
		return b.selectBlock(body, nil, outer)
	case *syntax.SetOperation:
		return b.setOperation(body, outer)
	case *syntax.Values:
		return b.values(body, outer)
	}
	return b.query(body.(*syntax.Query), outer)
}

var setKinds = map[string]plan.SetKind{"UNION ALL": plan.UnionAll, "UNION": plan.Union, "INTERSECT": plan.Intersect, "EXCEPT": plan.Except}

func (b *binder) setOperation(operation *syntax.SetOperation, outer *scope) *plan.Query {
	node := &plan.SetOperation{Kind: setKinds[operation.Operator]}
	var names []string
	var rows [][]plan.Expr
	for _, input := range operation.Inputs {
		bound := b.body(input, outer)
		if names == nil {
			names = bound.Names
		} else if len(bound.Names) != len(names) {
			fail(input, fault.ColumnCount, "the inputs of %s have %d and %d columns", operation.Operator, len(names), len(bound.Names))
		}
		node.Inputs, rows = append(node.Inputs, bound.Root), append(rows, plan.Exprs(bound.Root.Columns()))
	}
	node.Output = unifyColumns(rows, names)
	for i, input := range node.Inputs {
		node.Inputs[i] = plan.NewProject(input, rows[i]...)
	}
	return &plan.Query{Root: node, Names: names}
}

func (b *binder) values(values *syntax.Values, outer *scope) *plan.Query {
	node := &plan.Values{}
	for i, row := range values.Rows {
		checkWidth(values, i, max(len(values.Rows[0]), 1))
		if slices.Contains(row, nil) {
			fail(values, fault.Invalid, "DEFAULT is allowed only in INSERT ... VALUES")
		}
		node.Rows = append(node.Rows, b.exprs(row, &scope{outer: outer}))
	}
	names := make([]string, len(values.Rows[0]))
	for i := range names {
		names[i] = "column_" + strconv.Itoa(i)
	}
	node.Output = unifyColumns(node.Rows, names)
	return &plan.Query{Root: node, Names: names}
}

func checkWidth(values *syntax.Values, index, width int) {
	if row := values.Rows[index]; len(row) != width {
		at := syntax.Node(values)
		if len(row) > 0 && row[0] != nil {
			at = row[0]
		}
		fail(at, fault.ColumnCount, "row %d has %d values, but %d are needed", index+1, len(row), width)
	}
}

// unifyColumns converts each column of rows to one type, and returns columns of those types.
func unifyColumns(rows [][]plan.Expr, names []string) []*plan.Column {
	columns := make([]*plan.Column, len(names))
	for i, name := range names {
		columns[i] = &plan.Column{Name: name}
		for _, row := range rows {
			columns[i].Of = function.Common(columns[i].Of, row[i].Type())
		}
		columns[i].Of = columns[i].Of.Bare()
		for _, row := range rows {
			row[i] = function.Coerce(row[i], columns[i].Of)
		}
	}
	return columns
}

// renamed gives a query's columns other names, if there are any.
func renamed(at syntax.Node, query *plan.Query, names []string) *plan.Query {
	if names == nil {
		return query
	}
	if len(names) != len(query.Names) {
		fail(at, fault.ColumnCount, "%d names are given for %d columns", len(names), len(query.Names))
	}
	return &plan.Query{Root: query.Root, Names: names}
}
