package bind

import (
	"slices"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// grouping collects the groups and measures of one SELECT.
type grouping struct {
	input    plan.Node
	groups   []plan.Expr
	measures []plan.Measure
	// keys and results hold the groups and the measures.
	keys, results []*plan.Column
	sets          [][]int
	// loose is syntax.Select's. It may add measures to built, the node so far.
	loose bool
	built *plan.Aggregate
}

func (g *grouping) active() bool { return len(g.groups)+len(g.measures)+len(g.sets) > 0 }

func (g *grouping) groupOf(e plan.Expr) int {
	return slices.IndexFunc(g.groups, func(group plan.Expr) bool { return plan.Same(group, e) })
}

// addGroup returns the place of a group expression.
func (g *grouping) addGroup(at syntax.Node, e plan.Expr) int {
	if plan.Contains(e, func(part plan.Expr) bool { return isAmong(part, g.results) }) {
		fail(at, fault.NotGrouped, "GROUP BY cannot hold an aggregate")
	}
	if g.groupOf(e) < 0 {
		g.groups, g.keys = append(g.groups, function.Groupable(e)), append(g.keys, plan.NewColumn(e))
	}
	return g.groupOf(e)
}

// addSets takes grouping sets as places in a GROUP BY clause, whose items have the given places among the groups.
func (g *grouping) addSets(sets [][]int, places []int) {
	for _, set := range sets {
		var members []int
		for _, item := range set {
			members = append(members, places[item])
		}
		slices.Sort(members)
		g.sets = append(g.sets, slices.Compact(members))
	}
}

func (g *grouping) addMeasure(measure plan.Measure) plan.Expr {
	for i, other := range g.measures {
		if other.Same(measure) {
			return g.results[i]
		}
	}
	result := &plan.Column{Name: string(measure.Primitive), Of: function.MeasureType(measure)}
	g.measures, g.results = append(g.measures, measure), append(g.results, result)
	return result
}

func (g *grouping) node(at syntax.Node) plan.Node {
	for _, measure := range g.measures {
		if measure.Primitive == plan.Grouping && slices.ContainsFunc(measure.Args(), func(arg plan.Expr) bool { return g.groupOf(arg) < 0 }) {
			fail(at, fault.NotGrouped, "the arguments of grouping() must be in GROUP BY")
		}
	}
	g.built = &plan.Aggregate{Input: g.input, Groups: g.groups, Measures: g.measures, Output: slices.Concat(g.keys, g.results), Sets: g.sets}
	return g.built
}

func isAmong(e plan.Expr, columns []*plan.Column) bool {
	column, ok := e.(*plan.Column)
	return ok && slices.Contains(columns, column)
}

// lift restates an expression over the input as one over the groups, inside its subqueries too.
func (g *grouping) lift(at syntax.Node, root plan.Expr) plan.Expr {
	if !g.active() {
		return root
	}
	inputs := g.input.Columns()
	var node func(plan.Node) plan.Node
	var expr func(plan.Expr) plan.Expr
	node = func(n plan.Node) plan.Node { return plan.MapNode(n, node, expr) }
	expr = func(e plan.Expr) plan.Expr {
		if _, constant := e.(*plan.Literal); constant {
			return e
		}
		if group := g.groupOf(e); group >= 0 {
			return g.keys[group]
		}
		if isAmong(e, inputs) && g.loose {
			value := g.addMeasure(plan.Measure{Primitive: "any_value", Arg: e})
			g.built.Measures, g.built.Output = g.measures, slices.Concat(g.keys, g.results)
			return value
		}
		if isAmong(e, inputs) {
			fail(at, fault.NotGrouped, "Column '%s' must be in GROUP BY or inside an aggregate", e.(*plan.Column).Name)
		}
		return plan.MapExpr(e, node, expr)
	}
	return expr(root)
}

// use binds what is inside the parentheses of an aggregate or a window function.
func (b *binder) use(e *syntax.Call, s *scope) function.Use {
	use := function.Use{Name: e.Name, Distinct: e.Distinct, Args: b.exprs(e.Args, s)}
	// A number in ORDER BY names an argument.
	args := &selectList{exprs: use.Args, names: make([]string, len(use.Args))}
	for _, order := range e.OrderBy {
		use.Order = append(use.Order, sortKey(order, b.key(order.Expr, args, s)))
	}
	if e.Separator != nil {
		use.Separator = b.expr(e.Separator, s)
	}
	return use
}

func sortKey(order syntax.Order, e plan.Expr) plan.SortKey {
	return plan.SortKey{Expr: function.Orderable(e), Descending: order.Descending, NullsFirst: order.NullsFirst}
}

func (b *binder) aggregate(e *syntax.Call, s *scope) plan.Expr {
	// An aggregate inside a lambda is of the query around it.
	for s.lambda {
		s = s.outer
	}
	g := s.grouping
	if g == nil {
		fail(e, fault.NotGrouped, "the aggregate %s is not allowed here", e.Name)
	}
	use := b.use(e, &scope{outer: s.outer, fields: s.fields})
	for _, arg := range use.Args {
		isColumn := func(part plan.Expr) bool { _, ok := part.(*plan.Column); return ok }
		if s.outer != nil && plan.Contains(arg, isColumn) && !plan.Contains(arg, func(part plan.Expr) bool { return isAmong(part, g.input.Columns()) }) {
			fail(e, fault.Unsupported, "an aggregate over only an outer query's columns is not supported")
		}
	}
	result, err := function.Aggregate(use, g.addMeasure)
	check(e, err)
	return result
}
