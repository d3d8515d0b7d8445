package cube

import (
	"context"
	"errors"
	"slices"

	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

var errNoRoom = errors.New("the cubes have used up their memory")

// build makes a cuboid from a finer one or from the tables, in a part if it does not fit in memory.
func (s *Set) build(ctx context.Context, d *definition, g grain, snapshot *txn.Snapshot, fits func(bytes int64) bool, finer []*cuboid) (*cuboid, error) {
	for _, other := range slices.Backward(finer) {
		if other.covers(g) && fits(other.bytes()) {
			return other.rolledUp(g)
		}
	}
	c := s.newCuboid(d, g, true)
	sums := summed(d.rowsAt(snapshot), chosen(d.dimensions, g.dimensions), c.terms)
	err := query.Runner{Engine: s.engine}.Each(ctx, sums, func(row types.Row) error {
		if row[len(g.dimensions)].Valid {
			cell := c.locate(row, c.every)
			for i, sums := range c.sums {
				sums[cell] = row[len(c.codes)+i].Num
			}
			c.vacant--
		}
		if !fits(c.bytes()) {
			return errNoRoom
		}
		return nil
	})
	if errors.Is(err, errNoRoom) {
		c = s.newCuboid(d, g, false)
		fits(0)
		stored, err := s.store(ctx, sums)
		c.parts = []*part{stored}
		return c, err
	}
	for i := 0; i < len(c.extremes) && err == nil; i++ {
		var found map[uint32]*ranking
		found, err = c.refill(ctx, snapshot, i, nil)
		c.install(i, found)
	}
	return c, err
}

func (c *cuboid) install(extreme int, found map[uint32]*ranking) {
	for cell, r := range found {
		c.rankings[extreme][cell] = *r
	}
}

// rolledUp returns the cells, without the vacant ones, at a grain that has no other dimensions. The tail must be empty.
func (c *cuboid) rolledUp(g grain) (*cuboid, error) {
	fresh, group := c.set.newCuboid(c.definition, g, len(c.extremes) > 0), make(types.Row, len(c.codes))
	places := make([]int, len(g.dimensions))
	for i, dimension := range g.dimensions {
		places[i] = slices.Index(c.grain.dimensions, dimension)
	}
	var overflow int64
	for cell := range c.count {
		if c.empty(cell) {
			continue
		}
		c.readGroup(cell, group)
		at := fresh.locate(group, places)
		for i, sums := range fresh.sums {
			overflow |= sums[at].Accumulate(&c.sums[i][cell])
		}
		for i, rankings := range fresh.rankings {
			rankings[at].merge(&c.rankings[i][cell], c.orders[i])
		}
	}
	if fresh.parts, fresh.vacant = c.parts, 0; overflow < 0 {
		return nil, function.ErrOverflow
	}
	return fresh, nil
}

// covers reports whether rolledUp can make all of another grain.
func (c *cuboid) covers(g grain) bool {
	return c.parts == nil && (g.distinct || !c.grain.distinct) &&
		!slices.ContainsFunc(g.dimensions, func(dimension int) bool { return !slices.Contains(c.grain.dimensions, dimension) })
}

// spilled returns a copy whose cells are in a part, and the parts that this replaces. The tail must be empty.
// Each part is over twice the size of the next, so they stay few and a cell is rewritten only a logarithmic number of times.
func (c *cuboid) spilled(ctx context.Context) (fresh *cuboid, replaced []*part, err error) {
	inputs, kept, count := []plan.Node{c.node(c.columns(), "")}, len(c.parts), int64(c.count)
	for ; kept > 0 && c.parts[kept-1].cells <= 2*count; kept-- {
		inputs, count = append(inputs, c.parts[kept-1].node(c.columns(), "")), count+c.parts[kept-1].cells
	}
	stored, err := c.set.store(ctx, merged(union(c.columns(), inputs...), len(c.codes)))
	fresh = c.set.newCuboid(c.definition, c.grain, false)
	fresh.parts = append(slices.Clone(c.parts[:kept]), stored)
	return fresh, c.parts[kept:], err
}
