package split

import (
	"slices"

	"github.com/freshetdb/freshet/internal/cluster/exchange"
	"github.com/freshetdb/freshet/internal/sql/plan"
)

// where says who computes the rows of a piece.
type where uint8

const (
	// onOne is a piece of which one node computes all. If it is stored, then so may each.
	onOne where = iota
	// onAll is one of which each node computes a share.
	onAll
	// onServer is one that has come to the server for good.
	onServer
)

// piece is a plan that is yet to run, and how its rows will lie.
type piece struct {
	node  plan.Node
	where where
	// hot is set if the server has a share too. near is set if the piece can run wherever its rows are stored, as a hot one always can.
	hot, near bool
	// hashed has lists of keys, by each of which the rows are divided among the nodes.
	hashed [][]plan.Expr
	// anchor, if set, is the table by whose shares the rows lie.
	anchor *table
	// inOrder is set if the order of the rows counts.
	inOrder bool
	// stored is set if the node only reads a stage.
	stored *input
	rows   float64
}

// division says to which part each row goes: by the hash of some keys, or by the ranges of one. Without keys that is any.
// With ranges there is one more part than there are nodes, for the keys that several have.
type division struct {
	keys   []plan.Expr
	ranges *exchange.Ranges
}

// then returns the piece with an operator that keeps each row where it is.
func (c piece) then(node plan.Node) piece {
	c.node, c.stored = node, nil
	return c
}

// anew returns the piece with an operator that needs its rows to lie as they do.
func (c piece) anew(node plan.Node) piece {
	return piece{node: node, where: c.where, hashed: c.hashed, rows: c.rows}
}

// only leaves out the columns that nothing needs.
func (c piece) only(need columns) piece {
	if kept := slices.DeleteFunc(slices.Clone(c.node.Columns()), func(column *plan.Column) bool { return !need[column] }); len(kept) < len(c.node.Columns()) {
		c.node = plan.Pick(c.node, kept)
	}
	return c
}

func placeOf(list []plan.Expr, e plan.Expr) int {
	return slices.IndexFunc(list, func(other plan.Expr) bool { return plan.Same(other, e) })
}

// hashedOn returns, for each way in which the piece is divided by some of the keys, their places.
func (c piece) hashedOn(keys []plan.Expr) (ways [][]int) {
	for _, by := range c.hashed {
		places := make([]int, len(by))
		for i, key := range by {
			places[i] = placeOf(keys, key)
		}
		if !slices.Contains(places, -1) {
			ways = append(ways, places)
		}
	}
	return ways
}

// renamed returns how the piece is divided, in the columns that some expressions are computed into.
func (c piece) renamed(exprs []plan.Expr, output []*plan.Column) (hashed [][]plan.Expr) {
	for _, places := range c.hashedOn(exprs) {
		keys := make([]plan.Expr, len(places))
		for i, at := range places {
			keys[i] = output[at]
		}
		hashed = append(hashed, keys)
	}
	return hashed
}

// bytes guesses the size of the rows, unless they are stored.
func (c piece) bytes() float64 {
	if c.stored != nil && c.stored.stage.bytes > 0 {
		return float64(c.stored.stage.bytes)
	}
	const valueBytes = 12
	return c.rows * valueBytes * float64(len(c.node.Columns()))
}

// spread returns a piece of which each node computes a share. With one node that is all of it.
func (p *planner) spread(c piece) piece {
	if c.where = onAll; len(p.nodes) == 1 && !c.hot {
		c.where = onOne
	}
	return c
}

// fewRows are not worth dividing.
const fewRows = 20_000

func (p *planner) isFew(c piece) bool { return c.rows <= float64(min(fewRows, p.BroadcastRows)) }

// store starts a stage of a piece, unless it has one that will do, and returns a piece that reads it. It does not wait for the stage.
func (p *planner) store(c piece, by division) piece {
	if c.stored == nil || by.keys != nil && (c.stored.stage.ranges != by.ranges || !slices.EqualFunc(c.stored.stage.keys, by.keys, plan.Same)) {
		s := p.start(c, by, false)
		c.stored = &input{stage: s, output: s.columns}
	}
	if c.stored.stage.inOrder {
		return p.view(c.stored, everything)
	}
	return p.view(c.stored, ownPart)
}

// view returns a piece that reads a stage.
func (p *planner) view(stored *input, takes portion) piece {
	stored = &input{stored.stage, stored.output, takes}
	c := piece{node: stored, stored: stored, rows: stored.stage.rows, inOrder: stored.stage.inOrder}
	if takes == everything {
		return c
	} else if stored.stage.keys != nil && stored.stage.ranges == nil {
		c.hashed = [][]plan.Expr{stored.stage.keys}
	}
	return p.spread(c)
}

// measure is store, and waits to know the size. It leaves few rows to one node.
func (p *planner) measure(c piece, by division) piece {
	c = p.store(c, by)
	if c.rows = c.stored.stage.wait(); p.isFew(c) {
		return p.view(c.stored, everything)
	}
	return c
}

// copy returns a piece of which each node can have all.
func (p *planner) copy(c piece) piece { return p.view(p.measure(c, division{}).stored, everything) }

// one has one node compute all of a piece. why, if given, names what cannot be split.
func (p *planner) one(c piece, why string) piece {
	if why != "" && c.where != onServer && !slices.Contains(p.unsplit, why) {
		p.unsplit = append(p.unsplit, why)
	}
	if c.where != onAll {
		return c
	}
	return p.copy(c)
}

// together brings the rows that have equal keys to one node.
func (p *planner) together(c piece, keys []plan.Expr) piece {
	if c.where != onAll || c.hashedOn(keys) != nil {
		return c
	}
	return p.measure(c, division{keys: keys})
}

// offload deals the server's share of a piece out to the nodes.
func (p *planner) offload(c piece) piece { return p.offloadBy(c, c, division{}) }

// offloadBy is offload with a division. The server computes hot, which has no more than the rows of the piece that count.
func (p *planner) offloadBy(c, hot piece, by division) piece {
	if !c.hot {
		return c
	}
	s := p.start(hot, by, true)
	dealt := p.view(&input{stage: s, output: s.columns}, ownPart)
	if !hasFiles(c.node) {
		return dealt
	}
	return p.spread(piece{node: &plan.SetOperation{Kind: plan.UnionAll, Inputs: []plan.Node{c.node, dealt.node}, Output: s.columns}, rows: c.rows})
}
