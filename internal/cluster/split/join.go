package split

import (
	"cmp"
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
	// A side is thinned if that leaves at most thinPart of it.
	thinPart = 0.5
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

func (s *side) by(places []int) division {
	if places == nil {
		return division{}
	}
	return division{keys: scan.Pick(s.keys, places)}
}

// isLighter reports whether it is better to move one side than another. One whose rows can be met where they are counts for more.
func (p *planner) isLighter(s, other *side) bool {
	weight := func(s, other *side) float64 {
		if own, _ := p.beside(s, other); own.keys != nil {
			return copyCost * s.rows
		}
		return s.rows
	}
	return weight(s, other) < weight(other, s)
}

// size finds out how many rows a side has, unless that is known. They are divided as they are likely to be needed.
func (p *planner) size(s, other *side) {
	_, by := p.beside(other, s)
	if s.stored != nil {
		by = division{}
	} else if by.keys == nil || !s.copyable && !other.copyable {
		by = s.by(dividing(other, s))
	}
	s.piece = p.measure(s.piece, by)
}

// meet moves rows until each node has both sides of every match, and no row that counts is on two. Neither side is hot after that.
func (p *planner) meet(a, b *side) {
	if a.where == onServer || b.where == onServer {
		a.piece, b.piece = p.gather(a.piece), p.gather(b.piece)
		return
	}
	small, large := a, b
	if p.isLighter(b, a) || a.pinned {
		small, large = b, a
	}
	if areAligned(a, b) {
		return
	}
	if p.size(small, large); p.isLighter(large, small) && !large.pinned && !areAligned(a, b) {
		small, large = large, small
		p.size(small, large)
	}
	if areAligned(a, b) {
		return
	}
	if p.meetInPlace(small, large) {
		return
	}
	copies, thinned := small.copyable && p.copyPays(small, large), p.thinned(large, small, everything)
	if !copies {
		large.piece = thinned
		if !p.shuffle(small, large) {
			return
		}
		small, large, thinned = large, small, small.piece
	}
	small.piece, large.piece = p.copy(small.piece), p.offloadBy(large.piece, thinned, division{})
}

// meetInPlace sends the rows of a small side to the nodes that have their keys in a large one, if that is known.
func (p *planner) meetInPlace(small, large *side) bool {
	own, other := p.beside(large, small)
	if again := small.stored.stage.ranges != other.ranges; p.isFew(small.piece) || again && small.copyable && p.isFew(piece{rows: small.rows / copyCost}) {
		return false
	}
	if own.keys == nil || !small.copyable && (!large.copyable || p.matching(large, small) > thinPart) {
		return false
	}
	small.piece, small.pinned, large.pinned = p.store(small.piece, other), true, true
	if thinned := p.thinned(large, small, ownRanges); small.copyable {
		small.piece, large.piece = p.view(small.stored, ownRanges), p.offloadBy(large.piece, thinned, own)
	} else {
		large.piece = p.view(p.store(thinned, own).stored, ownRanges)
	}
	return true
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

// thinned returns a large side without the rows whose keys a small one, which is stored, lacks; if that pays before they are sent.
func (p *planner) thinned(large, small *side, takes portion) piece {
	part, builds := p.matching(large, small), float64(len(p.nodes))
	if takes == ownRanges {
		builds = 1
	}
	if large.keys == nil || !large.optional || large.stored != nil || part > thinPart || !p.fits(small.piece) && (builds > 1 || large.hot) || !large.hot && copyCost*small.rows*builds > large.rows {
		return large.piece
	}
	keys, tests := &input{small.stored.stage, plan.NewProject(nil, plan.Exprs(small.stored.output)...).Output, takes}, []plan.Expr(nil)
	for i, key := range small.keys {
		tests = append(tests, function.Equal(large.keys[i], plan.Replace(key, small.stored.output, plan.Exprs(keys.output))))
	}
	c := large.then(&plan.Join{Kind: plan.SemiJoin, Left: large.node, Right: keys, On: function.And(tests...)})
	c.rows *= part
	return c
}

// shuffle divides two sides by their keys, unless it finds that the large one is better copied, and reports that.
func (p *planner) shuffle(small, large *side) (copies bool) {
	way := dividing(large, small)
	stays := large.hashedOn(large.by(way).keys) != nil && large.stored == nil
	if !stays && !large.pinned {
		large.piece = p.measure(large.piece, large.by(way))
	}
	switch {
	case !stays && large.copyable && (way == nil || p.isFew(large.piece)):
		return true
	case way == nil || !stays && p.isFew(large.piece) && p.isFew(small.piece):
		why := map[bool]string{true: "a full join without an equality"}[way == nil]
		small.piece, large.piece = p.one(small.piece, why), p.one(large.piece, why)
		return false
	case !stays && !large.pinned:
		large.piece = p.view(large.stored, ownPart)
	}
	small.piece = p.view(p.store(small.piece, small.by(way)).stored, ownPart)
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
	if joined.anchor = cmp.Or(a.anchor, b.anchor); kind == plan.InnerJoin {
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
