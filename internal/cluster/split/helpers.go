package split

import (
	"slices"

	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/cluster/exchange"
	"github.com/freshetdb/freshet/internal/cluster/fragment"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
)

// isShared reports whether the helpers take parts of a scan.
func (p *planner) isShared(n *plan.Scan) bool {
	rows := p.Transaction.Snapshot().Table(n.Table.ID).Hot().Len()
	return p.Helpers != nil && p.meter == nil && rows >= p.SplitRows && rows > int64(len(p.Helpers)) && !p.Transaction.Wrote(n.Table.ID)
}

// startHelpers gives each its part of the server's share.
func (p *planner) startHelpers(s *stage, root plan.Node) error {
	if !plan.Any(root, func(t *table) bool { return t.parts != nil }) {
		return nil
	}
	template, leaves, err := fragment.Spell(root, true)
	for i := 0; i < len(p.Helpers) && err == nil; i++ {
		job := fragment.Task{Template: template, Leaves: make([]fragment.Leaf, len(leaves)), Output: s.shape, MemoryBytes: p.MemoryBytes}
		for at, leaf := range leaves {
			if n, ok := leaf.(*input); ok {
				job.Leaves[at].Input = n.of(exchange.AllParts)
			} else if t := leaf.(*table); t.parts != nil {
				job.Leaves[at].Hot = &t.parts[1+i]
			} else {
				job.Leaves[at] = t.none()
			}
		}
		p.send(s, cluster.Node{Peer: p.Helpers[i], Lease: p.LeaseOf(p.ctx, p.Helpers[i])}, job)
	}
	return err
}

// shareScans is finish without compute nodes. Each server has all the rows, so only what leaves few of a table's is worth sending.
func (p *planner) shareScans() plan.Node {
	root := plan.Rewrite(p.Root, func(node plan.Node) plan.Node {
		if !p.shrinks(node) || len(p.outer(node)) > 0 {
			return nil
		}
		return plan.Pick(p.gather(p.place(node, nil, setOf(node.Columns()))).node, node.Columns())
	})
	if p.stages == nil {
		return nil
	}
	return root
}

// shrinks reports whether an operator is an aggregate that can be halved, over a shared scan whose key it does not group by.
func (p *planner) shrinks(node plan.Node) bool {
	n, ok := node.(*plan.Aggregate)
	if !ok || slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return m.Distinct }) {
		return false
	} else if _, ok := function.HalvesOf(n, func(plan.Expr) bool { return false }); !ok {
		return false
	}
	for groups := n.Groups; ; node = inputsOf(node)[0] {
		if exprs := exprsOf(node); slices.ContainsFunc(exprs, hasSubquery) || !p.canSend(exprs...) {
			return false
		}
		switch below := inputsOf(node)[0].(type) {
		case *plan.Filter:
		case *plan.Project:
			groups = slices.Clone(groups)
			for i, group := range groups {
				groups[i] = plan.Replace(group, below.Output, below.Exprs)
			}
		case *plan.Scan:
			key := slices.Index(below.Ordinals, append(slices.Clip(below.Table.Key), plan.RowID)[0])
			return p.isShared(below) && (key < 0 || !below.Table.Keyed() || placeOf(groups, below.Output[key]) < 0)
		default:
			return false
		}
	}
}
