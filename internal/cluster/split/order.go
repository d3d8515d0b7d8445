package split

import (
	"math"
	"slices"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// A filtered relation is measured at once if the largest one of its join has smallFactor times its rows.
const smallFactor = 8

// graph is some relations under inner joins, while they are being joined.
type graph struct {
	*planner
	pieces []piece
	// pending has the conditions that no piece has all the columns of. classes has the expressions that they make equal.
	pending []plan.Expr
	classes [][]plan.Expr
	// sizes has the least domain in each class.
	sizes []float64
	need  columns
	// proven has the classes of just the equalities that have been tested.
	proven [][]plan.Expr
}

// innerJoins chooses the order: each time the two pieces that have the fewest rows together, by their real sizes as far as those are known.
func (p *planner) innerJoins(n *plan.Join, tests []plan.Expr, need columns) (piece, []plan.Expr) {
	relations, conditions := p.flatten(n)
	g := &graph{planner: p}
	var up []plan.Expr
	g.pending, up = sift(p.factored(slices.Concat(conditions, tests)), p.canMove)
	g.need = need.and(p.used(up...))
	own := make([][]plan.Expr, len(relations))
	for i, relation := range relations {
		its := setOf(relation.Columns())
		own[i], g.pending = sift(g.pending, func(test plan.Expr) bool { return p.used(test).within(its) })
	}
	for i, relation := range relations {
		own[i] = append(own[i], p.implied(g.pending, setOf(relation.Columns()))...)
		g.pieces = append(g.pieces, p.place(relation, own[i], g.needed()))
	}
	g.classify()
	g.measureSmall()
	for len(g.pieces) > 1 {
		g.joinNext()
	}
	return g.pieces[0], up
}

func (p *planner) flatten(node plan.Node) (relations []plan.Node, conditions []plan.Expr) {
	n, ok := node.(*plan.Join)
	if !ok || n.Kind != plan.InnerJoin {
		return []plan.Node{node}, nil
	}
	relations, conditions = p.flatten(n.Left)
	more, others := p.flatten(n.Right)
	if n.On != nil {
		others = append(others, plan.Conjuncts(n.On)...)
	}
	return append(relations, more...), append(conditions, others...)
}

// branchesOf returns the conjuncts of each branch of an OR; nil for another test.
func branchesOf(test plan.Expr) (branches [][]plan.Expr) {
	call, ok := test.(*plan.Call)
	for i := 0; ok && call.Function.Name == plan.Or && i < len(call.Args); i++ {
		if nested := branchesOf(call.Args[i]); nested != nil {
			branches = append(branches, nested...)
		} else {
			branches = append(branches, plan.Conjuncts(call.Args[i]))
		}
	}
	return branches
}

// factored adds the equalities that each branch of an OR has.
func (p *planner) factored(tests []plan.Expr) []plan.Expr {
	for _, test := range tests {
		branches := branchesOf(test)
		for i := 0; branches != nil && i < len(branches[0]); i++ {
			common := branches[0][i]
			lacks := func(branch []plan.Expr) bool {
				return !slices.ContainsFunc(branch, func(other plan.Expr) bool { return plan.Alike(common, other) })
			}
			if _, _, joins := p.equality(common); joins && !slices.ContainsFunc(branches, lacks) {
				tests = append(slices.Clip(tests), common)
			}
		}
	}
	return tests
}

// implied returns what some ORs ask of one relation in each of their branches.
func (p *planner) implied(tests []plan.Expr, own columns) (found []plan.Expr) {
	for _, test := range tests {
		var asked []plan.Expr
		branches := branchesOf(test)
		for _, branch := range branches {
			if its, _ := sift(branch, func(e plan.Expr) bool { return !hasSubquery(e) && p.used(e).within(own) }); its != nil {
				asked = append(asked, function.And(its...))
			}
		}
		if asked != nil && len(asked) == len(branches) {
			found = append(found, function.Or(asked...))
		}
	}
	return found
}

func (g *graph) needed() columns { return g.need.and(g.used(g.pending...)) }

// equate returns some classes with two expressions in one.
func equate(classes [][]plan.Expr, a, b plan.Expr) (next [][]plan.Expr) {
	joined := []plan.Expr{a, b}
	for _, class := range classes {
		if placeOf(class, a) >= 0 || placeOf(class, b) >= 0 {
			joined = append(joined, class...)
		} else {
			next = append(next, class)
		}
	}
	return append(next, joined)
}

func areEqual(classes [][]plan.Expr, a, b plan.Expr) bool {
	return slices.ContainsFunc(classes, func(class []plan.Expr) bool { return placeOf(class, a) >= 0 && placeOf(class, b) >= 0 })
}

// withoutRepeats leaves out the equalities that follow from some classes and the tests before them, and returns the classes that all make.
func (g *graph) withoutRepeats(tests []plan.Expr, classes [][]plan.Expr) ([]plan.Expr, [][]plan.Expr) {
	tests, _ = sift(tests, func(test plan.Expr) bool {
		a, b, ok := g.equality(test)
		if ok && areEqual(classes, a, b) {
			return false
		} else if ok {
			classes = equate(classes, a, b)
		}
		return true
	})
	return tests, classes
}

func (g *graph) classify() {
	for _, test := range g.pending {
		if a, b, ok := g.equality(test); ok {
			g.classes = equate(g.classes, a, b)
		}
	}
	for _, class := range g.classes {
		least := math.MaxFloat64
		for _, member := range class {
			least = min(least, g.domainOf(member, least))
		}
		g.sizes = append(g.sizes, least)
	}
}

// measureSmall runs the small relations side by side, since the order rests on what their filters leave.
func (g *graph) measureSmall() {
	base := func(c piece) (rows float64) {
		for _, column := range c.node.Columns() {
			rows = max(rows, g.domain[column])
		}
		return max(rows, c.rows)
	}
	largest := 0.0
	for _, c := range g.pieces {
		largest = max(largest, base(c))
	}
	for i, c := range g.pieces {
		if c.where == onAll && c.rows < base(c) && base(c)*smallFactor <= largest {
			g.pieces[i] = g.store(c, division{keys: g.likelyKey(c)})
		}
	}
	for i, c := range g.pieces {
		if c.stored != nil {
			g.pieces[i] = g.measure(c, division{})
		}
	}
}

// likelyKey returns the piece's member of the class that has most values; nil if it has none.
func (g *graph) likelyKey(c piece) (keys []plan.Expr) {
	most := 0.0
	for i, member := range g.membersIn(c) {
		if member != nil && g.sizes[i] > most {
			keys, most = []plan.Expr{member}, g.sizes[i]
		}
	}
	return keys
}

// membersIn returns, for each class, one that a piece has the columns of, or nil.
func (g *graph) membersIn(c piece) []plan.Expr {
	its, members := setOf(c.node.Columns()), make([]plan.Expr, len(g.classes))
	for i, class := range g.classes {
		if at := slices.IndexFunc(class, func(e plan.Expr) bool { return g.used(e).within(its) }); at >= 0 {
			members[i] = class[at]
		}
	}
	return members
}

// fenced returns joins as a subquery that computes something; see engine.Options.
func fenced(node plan.Node) plan.Node {
	fence := &plan.Literal{Of: types.Of(types.Boolean)}
	return plan.Pick(&plan.Project{Input: node, Output: append(slices.Clip(node.Columns()), plan.NewColumn(fence)), Exprs: append(plan.Exprs(node.Columns()), fence)}, node.Columns())
}

// between returns two pieces as sides, with a pair of keys for each class that both have a member of, and guesses the rows of their join.
func (g *graph) between(left, right piece, has [2][]plan.Expr) (a, b *side, rows float64) {
	a, b = &side{piece: left, copyable: true}, &side{piece: right, copyable: true}
	all, own, others := 1.0, 1.0, 1.0
	for i := range g.classes {
		if x, y := has[0][i], has[1][i]; x != nil && y != nil {
			a.keys, b.keys = append(a.keys, x), append(b.keys, y)
			all, own, others = all*g.sizes[i], max(own, g.domainOf(x, left.rows)), max(others, g.domainOf(y, right.rows))
		}
	}
	return a, b, left.rows * right.rows / max(min(all, own, others), 1)
}

func (g *graph) joinNext() {
	members := make([][]plan.Expr, len(g.pieces))
	for i, c := range g.pieces {
		members[i] = g.membersIn(c)
	}
	var best struct {
		a, b *side
		i, j int
		rows float64
	}
	for j := range g.pieces {
		for i := range j {
			a, b, rows := g.between(g.pieces[i], g.pieces[j], [2][]plan.Expr{members[i], members[j]})
			if best.a == nil || a.keys != nil && best.a.keys == nil || (a.keys == nil) == (best.a.keys == nil) && rows < best.rows {
				best.a, best.b, best.i, best.j, best.rows = a, b, i, j, rows
			}
		}
	}
	small, other, at := best.a, best.b, best.i
	if g.isLighter(other, small) {
		small, other, at = other, small, best.j
	}
	if small.stored == nil && max(small.where, other.where) == onAll && !areAligned(small, other) {
		g.size(small, other)
		g.pieces[at] = small.piece
		return
	}
	joined := g.join(plan.InnerJoin, best.a.piece, best.b.piece, g.conditions(best.a, best.b))
	joined = joined.only(g.needed())
	joined.rows = best.rows
	// The executor knows nothing of the values in other fragments' rows, and so would choose worse orders.
	if len(g.stages) > 0 {
		joined = joined.then(fenced(joined.node))
	}
	g.pieces[best.i], g.pieces = joined, slices.Delete(g.pieces, best.j, best.j+1)
}

// conditions takes those of the join of two sides from the pending ones, and adds the equalities that only follow from others.
func (g *graph) conditions(a, b *side) (on []plan.Expr) {
	both := setOf(slices.Concat(a.node.Columns(), b.node.Columns()))
	on, g.pending = sift(g.pending, func(test plan.Expr) bool { return g.used(test).within(both) })
	for i, key := range a.keys {
		on = append(on, function.Equal(key, b.keys[i]))
	}
	on, g.proven = g.withoutRepeats(on, g.proven)
	g.pending, _ = g.withoutRepeats(g.pending, g.proven)
	return on
}
