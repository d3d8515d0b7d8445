package split

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/freshetdb/freshet/internal/cluster/exchange"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// A table that was filled in the order of an id has each range of it on one node. The rows that are to meet its own can then be sent there, and its own stay.

const (
	// That is looked into for up to maxRangedUnits, and is so if all but one part in overlapShare of the values are on one node.
	maxRangedUnits, overlapShare = 8192, 8
	// No node may have more than unevenness times its share.
	unevenness = 2
)

// origin is the place of a column among those of a table.
type origin struct {
	table *table
	place int
}

// rangesOf returns which node has the rows of a piece, by a key; nil unless that follows from the key.
func (p *planner) rangesOf(c piece, key plan.Expr) *exchange.Ranges {
	column, _ := key.(*plan.Column)
	from, t := p.origins[column], key.Type()
	if c.anchor == nil || from.table != c.anchor || c.where != onAll || p.caches != nil || len(p.nodes) == 1 || !t.IsInteger() || t.Kind == types.LargeInt {
		return nil
	}
	if _, known := p.ranges[from]; !known {
		p.ranges[from] = p.findRanges(from.table, from.place)
	}
	return p.ranges[from]
}

func (p *planner) findRanges(t *table, place int) *exchange.Ranges {
	if len(t.units) > maxRangedUnits || len(t.units) < len(p.nodes) {
		return nil
	}
	bounds, err := t.bounds(place)
	if p.check(err); bounds == nil {
		return nil
	}
	// An edge is where the values of a node's unit start, or have ended.
	type edge struct {
		at         int64
		node, step int
	}
	var edges []edge
	for node, share := range t.divided(p.nodes) {
		rows := int64(0)
		for _, unit := range share {
			least, most := bounds[unit][0], bounds[unit][1]
			if rows += t.units[unit].Rows; !least.Valid || !most.Valid || most.Int() == math.MaxInt64 {
				return nil
			}
			edges = append(edges, edge{least.Int(), node, 1}, edge{most.Int() + 1, node, -1})
		}
		if rows*int64(len(p.nodes)) > unevenness*rowsOf(t.units) {
			return nil
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Compare(a.at, b.at) })
	found, open, common := &exchange.Ranges{Parts: []int{0}}, map[int]int{}, len(p.nodes)
	var covered, overlapping float64
	for i, e := range edges[:len(edges)-1] {
		if open[e.node] += e.step; open[e.node] == 0 {
			delete(open, e.node)
		}
		if length := float64(edges[i+1].at) - float64(e.at); edges[i+1].at > e.at && len(open) > 0 {
			part := common
			if covered += length; len(open) > 1 {
				overlapping += length
			} else {
				part = slices.Collect(maps.Keys(open))[0]
			}
			found.Add(e.at, part)
		}
	}
	if overlapping*overlapShare > covered {
		return nil
	}
	return found
}

// beside returns the divisions, of a side and of another that is to go to its rows, by which its rows lie; none if there is none.
func (p *planner) beside(stays, comes *side) (own, other division) {
	for i, key := range stays.keys {
		if ranges := p.rangesOf(stays.piece, key); ranges != nil {
			return division{stays.keys[i : i+1], ranges}, division{comes.keys[i : i+1], ranges}
		}
	}
	return own, other
}
