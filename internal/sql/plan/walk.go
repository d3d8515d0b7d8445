package plan

import "slices"

// MapNode returns node with each of its inputs passed through input and each of
// its own expressions through expr. Nothing is copied where nothing changes.
func MapNode(node Node, input func(Node) Node, expr func(Expr) Expr) Node {
	m := mapper{input: input, expr: expr}
	switch n := node.(type) {
	case *Values:
		next := *n
		next.Rows = mapList(&m, n.Rows, m.exprs)
		return pick(&m, node, next)
	case *Filter:
		return pick(&m, node, Filter{m.node(n.Input), m.optional(n.Predicate)})
	case *Project:
		return pick(&m, node, Project{m.node(n.Input), n.Output, m.exprs(n.Exprs)})
	case *Join:
		return pick(&m, node, Join{n.Kind, m.node(n.Left), m.node(n.Right), m.optional(n.On)})
	case *Aggregate:
		return pick(&m, node, Aggregate{m.node(n.Input), m.exprs(n.Groups), mapList(&m, n.Measures, m.measure), n.Output, n.Sets})
	case *Window:
		return pick(&m, node, Window{m.node(n.Input), mapList(&m, n.Measures, m.windowMeasure), n.Output})
	case *Shared:
		return pick(&m, node, Shared{m.node(n.Input), n.Table})
	case *Ordered:
		return pick(&m, node, Ordered{m.node(n.Input), n.Number})
	case *Unnest:
		return pick(&m, node, Unnest{m.node(n.Input), m.optional(n.Array), n.Element, n.Outer})
	case *Sort:
		return pick(&m, node, Sort{m.node(n.Input), n.Keys})
	case *Limit:
		return pick(&m, node, Limit{m.node(n.Input), n.Offset, n.Count})
	case *SetOperation:
		return pick(&m, node, SetOperation{n.Kind, mapList(&m, n.Inputs, m.node), n.Output})
	}
	return node
}

// MapExpr is MapNode for an expression: its arguments, and a subquery's plan.
func MapExpr(e Expr, input func(Node) Node, expr func(Expr) Expr) Expr {
	m := mapper{input: input, expr: expr}
	switch e := e.(type) {
	case *Call:
		if args := m.exprs(e.Args); m.changes > 0 {
			return NewCall(e.Function, e.Of, args...)
		}
	case *Lambda:
		if body := m.optional(e.Body); m.changes > 0 {
			return &Lambda{e.Element, body}
		}
	case *Subquery:
		if operand, query := m.optional(e.Operand), m.node(e.Query); m.changes > 0 {
			return &Subquery{e.Kind, operand, query}
		}
	}
	return e
}

// Rewrite offers each node of a plan, those of subqueries too, to replace, from
// the root down. Where replace returns nil the walk goes on below; otherwise its
// result, which must have the same columns, stands for the node.
func Rewrite(root Node, replace func(Node) Node) Node {
	var input func(Node) Node
	var expr func(Expr) Expr
	input = func(node Node) Node {
		if replaced := replace(node); replaced != nil {
			return replaced
		}
		return MapNode(node, input, expr)
	}
	expr = func(e Expr) Expr { return MapExpr(e, input, expr) }
	return input(root)
}

// Any reports whether a plan has a node of type N, in a subquery too, that satisfies match.
func Any[N Node](root Node, match func(N) bool) (found bool) {
	Rewrite(root, func(node Node) Node {
		if n, ok := node.(N); found || ok && match(n) {
			found = true
			return node
		}
		return nil
	})
	return found
}

// Substitute is Rewrite for an expression. It does not enter subqueries' plans.
func Substitute(root Expr, replace func(Expr) Expr) Expr {
	var expr func(Expr) Expr
	expr = func(e Expr) Expr {
		if replaced := replace(e); replaced != nil {
			return replaced
		}
		return MapExpr(e, func(n Node) Node { return n }, expr)
	}
	return expr(root)
}

// Replace puts values in the place of columns.
func Replace(root Expr, columns []*Column, values []Expr) Expr {
	return Substitute(root, func(part Expr) Expr {
		if column, ok := part.(*Column); ok && slices.Contains(columns, column) {
			return values[slices.Index(columns, column)]
		}
		return nil
	})
}

// Contains reports whether e or an expression in it, outside subqueries' plans, satisfies match.
func Contains(e Expr, match func(Expr) bool) bool {
	if match(e) {
		return true
	}
	switch e := e.(type) {
	case *Call:
		return slices.ContainsFunc(e.Args, func(arg Expr) bool { return Contains(arg, match) })
	case *Lambda:
		return Contains(e.Body, match)
	case *Subquery:
		return e.Operand != nil && Contains(e.Operand, match)
	}
	return false
}

// Same reports whether two expressions are spelled alike, and so have the same value.
func Same(a, b Expr) bool {
	if a == b {
		return true
	}
	switch a := a.(type) {
	case *Literal:
		b, ok := b.(*Literal)
		return ok && *a == *b
	case *Call:
		b, ok := b.(*Call)
		return ok && a.Function.Name == b.Function.Name && !a.Function.Volatile && a.Of == b.Of &&
			slices.EqualFunc(a.Args, b.Args, Same)
	case *Lambda:
		b, ok := b.(*Lambda)
		return ok && Same(a.Body, Replace(b.Body, []*Column{b.Element}, []Expr{a.Element}))
	}
	return false
}

// symmetric has the functions whose arguments may come in any order.
var symmetric = map[string]bool{And: true, Or: true, Equal: true, "<>": true, "<=>": true, "+": true, "*": true}

// Alike is Same, but for the order of operands where that makes no difference.
func Alike(a, b Expr) bool {
	x, isCall := a.(*Call)
	y, both := b.(*Call)
	if !isCall || !both || a == b {
		return Same(a, b)
	}
	if x.Of != y.Of || x.Function.Volatile || len(x.Args) != len(y.Args) || x.size != y.size {
		return false
	}
	switch name := x.Function.Name; {
	case name != y.Function.Name:
		return mirrored[name] == y.Function.Name && Alike(x.Args[0], y.Args[1]) && Alike(x.Args[1], y.Args[0])
	case symmetric[name]:
		return permuted(x.Args, y.Args)
	case name == InList:
		return Alike(x.Args[0], y.Args[0]) && permuted(x.Args[1:], y.Args[1:])
	}
	return slices.EqualFunc(x.Args, y.Args, Alike)
}

// permuted reports whether two lists of one length have alike items. Long ones must have them in order.
func permuted(a, b []Expr) bool {
	if len(a) > 64 {
		return slices.EqualFunc(a, b, Alike)
	}
	var taken uint64
	return !slices.ContainsFunc(a, func(item Expr) bool {
		for i, other := range b {
			if taken&(1<<i) == 0 && Alike(item, other) {
				taken |= 1 << i
				return false
			}
		}
		return true
	})
}

// Same reports whether two measures are spelled alike.
func (m Measure) Same(other Measure) bool {
	return m.Primitive == other.Primitive && m.Distinct == other.Distinct && m.IgnoreNulls == other.IgnoreNulls &&
		slices.EqualFunc(m.Args(), other.Args(), Same) && slices.EqualFunc(m.Order, other.Order, SortKey.same)
}

// Same reports whether two window measures are spelled alike.
func (w WindowMeasure) Same(other WindowMeasure) bool {
	return w.Measure.Same(other.Measure) && w.Frame == other.Frame &&
		slices.EqualFunc(w.Partition, other.Partition, Same) && slices.EqualFunc(w.Sort, other.Sort, SortKey.same)
}

func (k SortKey) same(other SortKey) bool {
	return Same(k.Expr, other.Expr) && k.Descending == other.Descending && k.NullsFirst == other.NullsFirst
}

// IsVolatile reports whether an expression may give another value each time.
func IsVolatile(e Expr) bool {
	return Contains(e, func(part Expr) bool {
		call, ok := part.(*Call)
		return ok && call.Function.Volatile
	})
}

// Conjuncts splits a predicate at its top-level ANDs.
func Conjuncts(predicate Expr) []Expr {
	call, ok := predicate.(*Call)
	if !ok || call.Function.Name != And {
		return []Expr{predicate}
	}
	var list []Expr
	for _, arg := range call.Args {
		list = append(list, Conjuncts(arg)...)
	}
	return list
}

// mapper applies the two callbacks and counts the results that differ.
type mapper struct {
	input   func(Node) Node
	expr    func(Expr) Expr
	changes int
}

func (m *mapper) node(node Node) Node {
	next := m.input(node)
	if next != node {
		m.changes++
	}
	return next
}

func (m *mapper) optional(e Expr) Expr {
	if e == nil {
		return nil
	}
	next := m.expr(e)
	if next != e {
		m.changes++
	}
	return next
}

func (m *mapper) exprs(list []Expr) []Expr { return mapList(m, list, m.optional) }

func (m *mapper) measure(measure Measure) Measure {
	measure.Arg, measure.More, measure.Order = m.optional(measure.Arg), m.exprs(measure.More), mapList(m, measure.Order, m.key)
	return measure
}

func (m *mapper) windowMeasure(w WindowMeasure) WindowMeasure {
	return WindowMeasure{m.measure(w.Measure), m.exprs(w.Partition), mapList(m, w.Sort, m.key), w.Frame}
}

func (m *mapper) key(key SortKey) SortKey {
	key.Expr = m.optional(key.Expr)
	return key
}

func mapList[T any](m *mapper, list []T, each func(T) T) []T {
	result, copied := list, false
	for i, item := range list {
		before := m.changes
		if next := each(item); m.changes != before {
			if !copied {
				result, copied = slices.Clone(list), true
			}
			result[i] = next
		}
	}
	return result
}

func pick[T any, P interface {
	*T
	Node
}](m *mapper, old Node, next T) Node {
	if m.changes == 0 {
		return old
	}
	return P(new(next))
}
