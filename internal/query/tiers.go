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

// mergers has the primitives whose partial results can be merged, and what merges each.
var mergers = map[plan.Primitive]plan.Primitive{plan.Count: plan.Sum, plan.Sum: plan.Sum, plan.Min: plan.Min, plan.Max: plan.Max}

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
		var partials []plan.Node
		for _, tier := range tiers {
			partials = append(partials, plan.Rewrite(n, func(node plan.Node) plan.Node {
				if node != scan {
					return nil
				}
				return &Relation{Output: scan.Columns(), Source: func(context.Context, *engine.Inputs) (string, error) { return tier, nil }}
			}))
		}
		return merged(n, partials)
	}), err
}

// isWorthSplitting reports whether an aggregate can be merged from parts, and has so few groups, by their types, that this costs little.
func isWorthSplitting(n *plan.Aggregate) bool {
	return n.Sets == nil && len(n.Output) > 0 && !slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return m.Distinct || mergers[m.Primitive] == "" }) &&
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

// merged returns an aggregate's rows from those that it gives for parts of its input.
func merged(n *plan.Aggregate, partials []plan.Node) plan.Node {
	if len(partials) == 1 {
		return partials[0]
	}
	union := &plan.SetOperation{Kind: plan.UnionAll, Inputs: partials}
	total := &plan.Aggregate{Input: union}
	result := &plan.Project{Input: total, Output: n.Output}
	for i, column := range n.Output {
		part, whole := &plan.Column{Of: column.Of}, &plan.Column{Of: column.Of}
		if i < len(n.Groups) {
			total.Groups = append(total.Groups, part)
		} else {
			primitive := n.Measures[i-len(n.Groups)].Primitive
			if total.Measures = append(total.Measures, plan.Measure{Primitive: mergers[primitive], Arg: part}); primitive == plan.Count {
				whole.Of = types.Of(types.LargeInt)
			}
		}
		union.Output, total.Output = append(union.Output, part), append(total.Output, whole)
		result.Exprs = append(result.Exprs, function.Coerce(whole, column.Of))
	}
	return result
}
