package cube

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
)

// shape is an aggregate in a normal form, whatever its spelling. Its inner sources are joined in no order, the left
// ones then in theirs, and the filter applies last. Its expressions are directly over the columns of the scans.
type shape struct {
	sources        []*source
	filter, groups []plan.Expr
	measures       []plan.Measure
	sets           [][]int
}

// everySet lists the grouping sets, of which a plain GROUP BY has one.
func (s *shape) everySet() [][]int {
	if s.sets == nil {
		return [][]int{upTo(len(s.groups))}
	}
	return s.sets
}

// source is one use of a table.
type source struct {
	*plan.Scan
	// left is set if it is the right side of a left join, which has the conditions on.
	left bool
	on   []plan.Expr
}

var errShape = errors.New("the query does not aggregate just tables under inner and left joins")

// flattener inlines the columns of the nodes that it has passed.
type flattener struct {
	shape
	values map[*plan.Column]plan.Expr
	err    error
}

func flatten(aggregate *plan.Aggregate) (*shape, error) {
	f := &flattener{values: map[*plan.Column]plan.Expr{}, sets: aggregate.Sets}
	if f.pass(aggregate.Input, &f.filter); f.err != nil {
		return nil, f.err
	}
	f.groups = f.exprs(aggregate.Groups)
	for _, measure := range aggregate.Measures {
		args := f.exprs(measure.Args())
		// Inlining may make two groups the same, so grouping() takes their places.
		for i := 0; i < len(args) && measure.Primitive == plan.Grouping; i++ {
			args[i] = function.Integer(int64(slices.IndexFunc(aggregate.Groups, func(group plan.Expr) bool { return plan.Same(group, measure.Args()[i]) })))
		}
		if args != nil {
			measure.Arg, measure.More = args[0], args[1:]
		}
		f.measures = append(f.measures, measure)
	}
	return &f.shape, f.err
}

// pass adds the conditions that it meets to a list.
func (f *flattener) pass(node plan.Node, conditions *[]plan.Expr) {
	switch n := node.(type) {
	case *plan.Scan:
		for _, column := range n.Output {
			f.values[column] = column
		}
		if f.sources = append(f.sources, &source{Scan: n}); slices.Contains(n.Ordinals, plan.RowID) {
			f.err = errors.New("the query locks its rows")
		}
	case *plan.Past:
		f.err = errPast
	case *plan.Shared:
		f.pass(n.Input, conditions)
	case *plan.Filter:
		f.pass(n.Input, conditions)
		f.require(n.Predicate, conditions)
	case *plan.Project:
		f.pass(n.Input, conditions)
		for i, e := range f.exprs(n.Exprs) {
			// What is computed on the right of a left join is NULL without a match, which inlining would lose.
			if _, plain := e.(*plan.Column); !plain && conditions != &f.filter {
				f.err = errShape
			}
			f.values[n.Output[i]] = e
		}
	case *plan.Join:
		f.join(n, conditions)
	default:
		f.err = errShape
	}
}

func (f *flattener) join(n *plan.Join, conditions *[]plan.Expr) {
	kept, other := n.Left, n.Right
	if n.Kind == plan.RightJoin {
		kept, other = other, kept
	}
	switch f.pass(kept, conditions); {
	case conditions != &f.filter || n.Kind > plan.RightJoin:
		f.err = errShape
	case n.Kind == plan.InnerJoin:
		f.pass(other, conditions)
		f.require(n.On, conditions)
	default:
		var on []plan.Expr
		if f.pass(other, &on); f.err == nil {
			f.require(n.On, &on)
			joined := f.sources[len(f.sources)-1]
			joined.left, joined.on = true, on
		}
	}
}

func (f *flattener) require(predicate plan.Expr, conditions *[]plan.Expr) {
	if predicate != nil {
		for _, condition := range plan.Conjuncts(f.expr(predicate)) {
			if literal, constant := condition.(*plan.Literal); !constant || !literal.Value.True() {
				*conditions = append(*conditions, condition)
			}
		}
	}
}

func (f *flattener) exprs(list []plan.Expr) (inlined []plan.Expr) {
	for _, e := range list {
		inlined = append(inlined, f.expr(e))
	}
	return inlined
}

func (f *flattener) expr(e plan.Expr) plan.Expr {
	inlined := substituted(e, f.values)
	switch {
	case f.err != nil:
	case plan.Size(inlined) > plan.MaxSize:
		f.err = errors.New("an expression is too large")
	case plan.IsVolatile(inlined) || plan.Contains(inlined, f.correlated):
		f.err = fmt.Errorf("%s is not deterministic, or has a subquery that depends on the row", plan.Text(inlined))
	}
	return inlined
}

func (f *flattener) correlated(e plan.Expr) (found bool) {
	subquery, ok := e.(*plan.Subquery)
	if !ok {
		return false
	}
	var node func(plan.Node) plan.Node
	var expr func(plan.Expr) plan.Expr
	node = func(n plan.Node) plan.Node { return plan.MapNode(n, node, expr) }
	expr = func(part plan.Expr) plan.Expr {
		column, _ := part.(*plan.Column)
		found = found || f.values[column] != nil || plan.IsVolatile(part)
		return plan.MapExpr(part, node, expr)
	}
	node(subquery.Query)
	return found
}

func substituted(e plan.Expr, values map[*plan.Column]plan.Expr) plan.Expr {
	return plan.Substitute(e, func(part plan.Expr) plan.Expr {
		column, _ := part.(*plan.Column)
		return values[column]
	})
}

// equated returns the sides of an equality.
func equated(condition plan.Expr) (a, b plan.Expr, ok bool) {
	if call, isCall := condition.(*plan.Call); isCall && call.Function.Name == plan.Equal {
		return call.Args[0], call.Args[1], true
	}
	return nil, nil, false
}

// twins returns the columns of a condition that makes them interchangeable.
func twins(condition plan.Expr) (a, b *plan.Column, ok bool) {
	x, y, _ := equated(condition)
	a, _ = x.(*plan.Column)
	b, _ = y.(*plan.Column)
	return a, b, a != nil && b != nil && a.Of.Bare() == b.Of.Bare() && a.Of.IsScalar() && !a.Of.IsFloat()
}

// classesOf maps each column that conditions equate with others to the one of them that comes first in an order.
func classesOf(conditions []plan.Expr, order []*plan.Column) map[*plan.Column]plan.Expr {
	first := map[*plan.Column]plan.Expr{}
	for _, condition := range conditions {
		a, b, ok := twins(condition)
		if !ok || !slices.Contains(order, a) || !slices.Contains(order, b) {
			continue
		}
		kept, joined := cmp.Or(first[a], plan.Expr(a)), cmp.Or(first[b], plan.Expr(b))
		if slices.Index(order, kept.(*plan.Column)) > slices.Index(order, joined.(*plan.Column)) {
			kept, joined = joined, kept
		}
		first[a], first[b] = kept, kept
		for column, value := range first {
			if value == joined {
				first[column] = kept
			}
		}
	}
	return first
}

func indexOf(list []plan.Expr, e plan.Expr) int {
	return slices.IndexFunc(list, func(item plan.Expr) bool { return plan.Alike(item, e) })
}

// place returns where an expression is in a list, to which it is added if need be.
func place(list *[]plan.Expr, e plan.Expr) int {
	if indexOf(*list, e) < 0 {
		*list = append(*list, e)
	}
	return indexOf(*list, e)
}

// uses reports whether an expression has a column that satisfies match.
func uses(e plan.Expr, match func(*plan.Column) bool) bool {
	return plan.Contains(e, func(part plan.Expr) bool {
		column, ok := part.(*plan.Column)
		return ok && match(column)
	})
}

func (s *source) has(column *plan.Column) bool { return slices.Contains(s.Output, column) }

func mentions(e plan.Expr, column *plan.Column) bool {
	return plan.Contains(e, func(part plan.Expr) bool { return part == column })
}
