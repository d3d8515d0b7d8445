package split

import (
	"context"
	"slices"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/cluster/exchange"
	"github.com/freshetdb/freshet/internal/cluster/fragment"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// table is a leaf of whose rows the server has some, and files the others.
type table struct {
	plan.Node
	// hot is nil if the server has none.
	hot plan.Node
	// parts, if set, has the hot rows cut for the server and each of its helpers, and own reads the first.
	parts []txn.Part
	own   plan.Node
	units []scan.Unit
	// leaf returns the share of the units at some places. shares has those places for each node.
	leaf   func(units []int) (fragment.Leaf, error)
	shares [][]int
	// bounds returns the least and the highest value in each unit of the column at a place; nil if those are not known.
	bounds func(place int) ([][2]types.Value, error)
}

func (t *table) String() string { return plan.Describe(t.Node)[0] }

func (t *table) here() plan.Node {
	if t.hot == nil {
		return &plan.Rows{Output: t.Columns()}
	}
	return t.hot
}

func (t *table) bytes() (bytes int64) {
	for _, unit := range t.units {
		bytes += unit.Bytes
	}
	return bytes
}

func (t *table) divided(nodes []cluster.Node) [][]int {
	if t.shares == nil {
		t.shares = cluster.Divide(t.units, nodes)
	}
	return t.shares
}

// share returns that of one of some nodes. A cache node has the files that it owns.
func (t *table) share(nodes []cluster.Node, place int, onCache bool) (fragment.Leaf, error) {
	var units []int
	if onCache {
		for i, unit := range t.units {
			if cluster.Owner(unit.File, nodes) == place {
				units = append(units, i)
			}
		}
	} else {
		units = t.divided(nodes)[place]
	}
	if units == nil {
		return t.none(), nil
	}
	return t.leaf(units)
}

func (t *table) none() fragment.Leaf {
	return fragment.Leaf{Input: &exchange.Input{Types: append(plan.Types(t.Columns()), types.Of(types.Boolean))}}
}

func hasFiles(node plan.Node) bool {
	return plan.Any(node, func(t *table) bool { return t.units != nil })
}

// local returns a piece that only the server can start.
func (p *planner) local(node plan.Node) piece {
	const unknownRows = 1000
	rows := float64(unknownRows)
	plan.EachScan(node, func(n *plan.Scan) {
		rows = max(rows, float64(p.Transaction.Snapshot().Table(n.Table.ID).Visible.Len()))
	})
	plan.Any(node, func(n *plan.Files) bool { rows = max(rows, float64(n.Bytes)/64); return false })
	return p.read(&table{Node: node, hot: node}, rows, rows)
}

// read returns the piece of a leaf that has so many rows, of a table that has so many in all.
func (p *planner) read(t *table, rows, all float64) piece {
	for i, column := range t.Columns() {
		p.domain[column], p.origins[column] = all, origin{t, i}
	}
	c := piece{node: t, hot: t.hot != nil, near: true, anchor: t, rows: rows}
	// Any node may as well read all of a small table, so that it takes no stage to join it with others.
	if !c.hot && len(t.units) == 1 && p.isFew(c) {
		t.shares = slices.Repeat([][]int{{0}}, len(p.nodes))
		return piece{node: t, rows: rows}
	}
	return p.spread(c)
}

func narrowed(n *plan.Scan, need columns) *plan.Scan {
	narrow := &plan.Scan{Table: n.Table}
	for i, column := range n.Output {
		if need[column] {
			narrow.Output, narrow.Ordinals = append(narrow.Output, column), append(narrow.Ordinals, n.Ordinals[i])
		}
	}
	return narrow
}

func rowsOf(units []scan.Unit) (rows int64) {
	for _, unit := range units {
		rows += unit.Rows
	}
	return rows
}

// scan may leave out rows that fail the tests, and does not apply them.
func (p *planner) scan(n *plan.Scan, tests []plan.Expr, need columns) piece {
	n = narrowed(n, need)
	if p.Transaction.Wrote(n.Table.ID) {
		return p.local(n)
	}
	stored, read := p.Transaction.Snapshot().Table(n.Table.ID), query.ReadOf(n, tests)
	t := &table{Node: n}
	if stored.ColdFiles() != nil && !p.alone {
		spread := p.Lake.Spread(stored, read)
		t.bounds = func(place int) ([][2]types.Value, error) { return spread.Bounds(p.ctx, n.Ordinals[place]) }
		t.units, t.leaf = spread.Units, func(units []int) (fragment.Leaf, error) {
			store, err := p.Peers.Lend(p.ctx, spread.Link)
			return fragment.Leaf{Cold: spread.Share(units, store)}, err
		}
	}
	if rowsOf(t.units) > stored.Hot().Len() {
		p.learnBounds(n, read.Prune(stored.ColdFiles()))
	}
	if p.meter != nil {
		p.meter(int(rowsOf(t.units)))
	}
	relation := func(read txn.Read) plan.Node {
		return &query.Relation{Output: n.Output, Source: func(ctx context.Context, inputs *engine.Inputs) (string, error) {
			return p.Transaction.Scan(ctx, inputs, read)
		}}
	}
	if read.Hot = !p.alone; stored.Hot().Len() > 0 || t.units == nil {
		t.hot = relation(read)
	}
	if p.isShared(n) {
		t.parts = p.Transaction.Snapshot().Parts(read, 1+len(p.Helpers))
		read.IDs = t.parts[0].IDs
		t.own = relation(read)
	}
	return p.read(t, float64(stored.Hot().Len()+rowsOf(t.units)), float64(stored.Visible.Len()))
}

// external is scan for a table of an external catalog.
func (p *planner) external(n *plan.External, tests []plan.Expr, need columns) piece {
	narrow := &plan.External{ExternalTable: n.ExternalTable, Scan: narrowed(n.Scan, need), Local: n.Local}
	var root plan.Node = narrow
	if tests = slices.DeleteFunc(slices.Clone(tests), hasSubquery); len(tests) > 0 {
		root = &plan.Filter{Input: narrow, Predicate: function.And(tests...)}
	}
	t := &table{Node: narrow}
	p.check(query.EachExternal(root, func(_ *plan.External, want query.Want) error {
		want.Rows = p.enough[n]
		spread, err := n.Source.(*external.Reading).Spread(p.ctx, want, p.meter)
		if err != nil {
			return err
		}
		t.bounds = func(place int) ([][2]types.Value, error) { return spread.Bounds(p.ctx, narrow.Scan.Ordinals[place]) }
		t.units, t.leaf = spread.Units, func(units []int) (fragment.Leaf, error) {
			share, err := spread.Share(units, func(link *blob.Link) (blob.Address, error) { return p.Peers.Lend(p.ctx, link) })
			return fragment.Leaf{External: share}, err
		}
		return nil
	}))
	return p.read(t, float64(rowsOf(t.units)), float64(rowsOf(t.units)))
}
