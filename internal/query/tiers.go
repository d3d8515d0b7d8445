package query

import (
	"context"
	"slices"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// A string of up to codeLength bytes is taken for a code, of which there are few.
const codeLength = 32

// byTier aggregates each source of a table with remote rows on its own. Over their union the executor
// would lose the bounds that let it group without hashing and multiply without checks.
func (s *sources) byTier(root plan.Node) (_ plan.Node, err error) {
	return plan.Rewrite(root, func(node plan.Node) plan.Node {
		n, ok := node.(*plan.Aggregate)
		if !ok || err != nil || !isWorthSplitting(n) {
			return nil
		}
		var tiers []string
		scan := soleScan(n)
		if external, ok := scan.(*plan.External); ok {
			tiers = s.external[external]
		} else if own, ok := scan.(*plan.Scan); ok && s.Transaction.Snapshot().Table(own.Table.ID).ColdFiles() != nil {
			tiers, err = s.Transaction.Tiers(s.ctx, s.Inputs, s.readOf(own))
		}
		if err != nil || tiers == nil {
			return nil
		}
		halves, mergeable := function.HalvesOf(n, func(plan.Expr) bool { return false })
		if len(tiers) == 1 || !mergeable {
			return over(n, scan, Union(tiers))
		}
		union := &plan.SetOperation{Kind: plan.UnionAll, Output: halves.First.Output}
		for _, tier := range tiers {
			union.Inputs = append(union.Inputs, over(halves.First, scan, tier))
		}
		halves.Second.Input = union
		return &plan.Project{Input: halves.Second, Output: n.Output, Exprs: halves.Finish}
	}), err
}

// over returns a plan with a table expression in the place of a scan.
func over(root, scan plan.Node, source string) plan.Node {
	return plan.Rewrite(root, func(node plan.Node) plan.Node {
		if node != scan {
			return nil
		}
		return &Relation{Output: scan.Columns(), Source: func(context.Context, *engine.Inputs) (string, error) { return source, nil }}
	})
}

// isWorthSplitting reports whether an aggregate has so few groups, by their types, that merging it from parts costs little.
func isWorthSplitting(n *plan.Aggregate) bool {
	return n.Sets == nil && len(n.Output) > 0 && !slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return m.Distinct }) &&
		!slices.ContainsFunc(n.Groups, func(group plan.Expr) bool {
			t := group.Type()
			return t.Kind > types.SmallInt && t.Kind != types.Date && (!t.IsString() || t.Length == 0 || t.Length > codeLength)
		})
}

// soleScan returns the scan under some filters and projections, if those and the node itself use nothing else.
func soleScan(node plan.Node) plan.Node {
	var input plan.Node
	switch n := node.(type) {
	case *plan.Scan, *plan.External:
		return n
	case *plan.Aggregate:
		input = n.Input
	case *plan.Filter:
		input = n.Input
	case *plan.Project:
		input = n.Input
	default:
		return nil
	}
	if _, nested := input.(*plan.Aggregate); nested {
		return nil
	}
	scan, columns := soleScan(input), input.Columns()
	plan.MapNode(node, func(input plan.Node) plan.Node { return input }, func(e plan.Expr) plan.Expr {
		if plan.Contains(e, func(part plan.Expr) bool {
			column, isColumn := part.(*plan.Column)
			_, isSubquery := part.(*plan.Subquery)
			return isSubquery || isColumn && !slices.Contains(columns, column)
		}) {
			scan = nil
		}
		return e
	})
	return scan
}
