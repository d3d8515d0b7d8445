package split

import (
	"slices"

	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
)

const (
	// A copy takes at most one part in copyShare of a node's memory.
	copyShare = 16
	// A row in one more hash table costs as much as shuffling copyCost rows.
	copyCost = 3
)

// side is one of two pieces whose rows meet where their keys are equal.
type side struct {
	piece
	keys []plan.Expr
	// A row of an optional side counts only with a match. Such a side may be thinned, and copied if its own rows are not what the join counts.
	optional, copyable bool
	// pinned is set once other rows have been divided to fit these.
	pinned bool
}

// keysOf returns the operands of the tests that equate something of one set of columns with something of another.
func (p *planner) keysOf(tests []plan.Expr, left, right columns) (leftKeys, rightKeys []plan.Expr) {
	for _, test := range tests {
		a, b, ok := p.equality(test)
		if ok && p.used(a).within(right) {
			a, b = b, a
		}
		if ok && p.used(a).within(left) && p.used(b).within(right) {
			leftKeys, rightKeys = append(leftKeys, a), append(rightKeys, b)
		}
	}
	return leftKeys, rightKeys
}

// equality returns the operands of one, if they have one physical type and so one hash.
func (p *planner) equality(test plan.Expr) (a, b plan.Expr, ok bool) {
	call, ok := test.(*plan.Call)
	if !ok || call.Function.Name != plan.Equal {
		return nil, nil, false
	}
	a, b = call.Args[0], call.Args[1]
	return a, b, p.isKey(a) && p.isKey(b) && a.Type().Physical() == b.Type().Physical()
}

func areAligned(a, b *side) bool {
	return a.where == onOne && b.where == onOne || slices.ContainsFunc(a.hashedOn(a.keys), func(way []int) bool {
		return slices.ContainsFunc(b.hashedOn(b.keys), func(other []int) bool { return slices.Equal(way, other) })
	})
}

// dividing returns the places of the keys by which to divide two sides: those by which the first is already, or else the second, or else all.
func dividing(a, b *side) (places []int) {
	if ways := slices.Concat(a.hashedOn(a.keys), b.hashedOn(b.keys)); ways != nil {
		return ways[0]
	}
	for i := range a.keys {
		places = append(places, i)
	}
	return places
}

func (s *side) keysAt(places []int) []plan.Expr {
	if places == nil {
		return nil
	}
	return scan.Pick(s.keys, places)
}

// size finds out how many rows a side has, unless that is known.
func (p *planner) size(s, other *side) {
	if s.stored != nil {
		s.piece = p.measure(s.piece, nil)
	} else {
		s.piece = p.measure(s.piece, s.keysAt(dividing(other, s)))
	}
}

// meet moves rows until each node has both sides of every match, and no row that counts is on two. Neither side is hot after that.
func (p *planner) meet(a, b *side) {
	if a.where == onServer || b.where == onServer {
		a.piece, b.piece = p.gather(a.piece), p.gather(b.piece)
		return
	}
	small, large := a, b
	if b.rows < a.rows || a.pinned {
		small, large = b, a
	}
	if areAligned(a, b) {
		return
	}
	if p.size(small, large); small.rows > large.rows && !large.pinned && !areAligned(a, b) {
		small, large = large, small
		p.size(small, large)
	}
	if areAligned(a, b) {
		return
	}
	copies := small.copyable && p.copyPays(small, large)
	if large.optional && (large.hot || !copies) {
		p.thin(large, small)
	}
	if !copies {
		copies = p.shuffle(&small, &large)
	}
	if copies {
		small.piece, large.piece = p.copy(small.piece), p.offload(large.piece)
	}
}

func (p *planner) fits(c piece) bool {
	return c.rows <= float64(p.BroadcastRows) && c.bytes() <= float64(p.nodes[p.lead].MemoryBytes/copyShare)
}

func (p *planner) copyPays(small, large *side) bool {
	stays := large.hashedOn(large.keys) != nil
	switch {
	case small.keys == nil || large.pinned && !stays || len(p.nodes) == 1:
		return true
	case stays:
		return p.isFew(small.piece)
	}
	return p.fits(small.piece) && (large.where == onOne || p.isFew(small.piece) || copyCost*small.rows*float64(len(p.nodes)-1) <= large.rows)
}

// matching guesses which part of a side's rows have a key that another has.
func (p *planner) matching(s, other *side) float64 {
	all, own, others := 1.0, 1.0, 1.0
	for i := range s.keys {
		x, y := p.domainOf(s.keys[i], s.rows), p.domainOf(other.keys[i], other.rows)
		all, own, others = all*min(x, y), max(own, x), max(others, y)
	}
	return other.rows / min(all, own, others)
}

// thin leaves out the rows of a large side whose keys a small one, which is stored, lacks. That pays before they are sent.
func (p *planner) thin(large, small *side) {
	part := p.matching(large, small)
	if large.keys == nil || large.stored != nil || part > 0.5 || !p.fits(small.piece) || !large.hot && copyCost*small.rows*float64(len(p.nodes)) > large.rows {
		return
	}
	keys, tests := &input{small.stored.stage, plan.NewProject(nil, plan.Exprs(small.stored.output)...).Output, true}, []plan.Expr(nil)
	for i, key := range small.keys {
		tests = append(tests, function.Equal(large.keys[i], plan.Replace(key, small.stored.output, plan.Exprs(keys.output))))
	}
	large.piece = large.then(&plan.Join{Kind: plan.SemiJoin, Left: large.node, Right: keys, On: function.And(tests...)})
	large.rows *= part
}

// shuffle divides two sides by their keys. If it finds that the large one is better copied, it swaps them and reports that.
func (p *planner) shuffle(smallSide, largeSide **side) (copies bool) {
	small, large := *smallSide, *largeSide
	way := dividing(large, small)
	stays := large.hashedOn(large.keysAt(way)) != nil && large.stored == nil
	if !stays && !large.pinned {
		large.piece = p.measure(large.piece, large.keysAt(way))
	}
	switch {
	case !stays && large.copyable && (way == nil || p.isFew(large.piece)):
		*smallSide, *largeSide = large, small
		return true
	case way == nil || !stays && p.isFew(large.piece) && p.isFew(small.piece):
		why := map[bool]string{true: "a full join without an equality"}[way == nil]
		small.piece, large.piece = p.one(small.piece, why), p.one(large.piece, why)
		return false
	case !stays && !large.pinned:
		large.piece = p.view(large.stored, false)
	}
	small.piece = p.view(p.store(small.piece, small.keysAt(way)).stored, false)
	small.pinned, large.pinned = true, true
	return false
}

// join returns the piece of one that is not a right join.
func (p *planner) join(kind plan.JoinKind, left, right piece, on []plan.Expr) piece {
	a := &side{piece: left, optional: kind == plan.InnerJoin || kind == plan.SemiJoin, copyable: kind == plan.InnerJoin}
	b := &side{piece: right, optional: kind != plan.FullJoin, copyable: kind != plan.FullJoin}
	if a.keys, b.keys = p.keysOf(on, setOf(left.node.Columns()), setOf(right.node.Columns())); !p.canSend(on...) {
		a.piece = p.gather(left)
	}
	rows := func() float64 {
		matches := a.rows * p.matching(a, b)
		switch kind {
		case plan.InnerJoin:
			return matches
		case plan.SemiJoin:
			return min(matches, a.rows)
		case plan.AntiJoin:
			return a.rows
		}
		return max(matches, a.rows)
	}
	p.meet(a, b)
	n := &plan.Join{Kind: kind, Left: a.node, Right: b.node}
	joined := piece{node: n, where: max(a.where, b.where), rows: min(rows(), max(left.rows, 1)*max(right.rows, 1))}
	if on != nil {
		if n.On = function.And(on...); joined.where != onServer {
			n.On = p.supply(nil, n.On)
		}
	}
	if kind == plan.InnerJoin {
		joined.hashed = slices.Concat(a.hashed, b.hashed)
	} else if kind != plan.FullJoin {
		joined.hashed = a.hashed
	}
	return joined
}

func (p *planner) outerJoin(n *plan.Join, tests []plan.Expr, need columns) (piece, []plan.Expr) {
	kind, left, right := n.Kind, n.Left, n.Right
	if kind == plan.RightJoin {
		kind, left, right = plan.LeftJoin, right, left
	}
	var on []plan.Expr
	if n.On != nil {
		on = p.factored(plan.Conjuncts(n.On))
	}
	of := func(input plan.Node) func(plan.Expr) bool {
		own := setOf(input.Columns())
		return func(test plan.Expr) bool { return kind != plan.FullJoin && p.canMove(test) && p.used(test).within(own) }
	}
	leftTests, up := sift(tests, of(left))
	rightTests, on := sift(on, of(right))
	need = need.and(p.used(up...), p.used(on...))
	return p.join(kind, p.place(left, leftTests, need), p.place(right, rightTests, need), on), up
}
