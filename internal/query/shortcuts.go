package query

import (
	"slices"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// ShortCuts replaces what the store can answer without the column store: scans
// of a few keys or of a short range of them, and those that are only counted.
func (r Runner) ShortCuts(root plan.Node) (plan.Node, error) {
	if r.General {
		return root, nil
	}
	var err error
	root = plan.Rewrite(root, func(node plan.Node) (replaced plan.Node) {
		if err != nil {
			return node
		}
		switch n := node.(type) {
		case *plan.Aggregate:
			return r.counted(n)
		case *plan.Limit:
			replaced, err = r.firstRows(n)
		case *plan.Filter:
			replaced, err = r.fewRows(n)
		}
		return replaced
	})
	return root, err
}

func (r Runner) counted(n *plan.Aggregate) plan.Node {
	scan, ok := n.Input.(*plan.Scan)
	if !ok || len(n.Groups) > 0 || len(n.Measures) != 1 || n.Measures[0].Arg != nil || n.Sets != nil || r.Transaction.Wrote(scan.Table.ID) {
		return nil
	}
	count := r.Transaction.Snapshot().Table(scan.Table.ID).Visible.Len()
	return &plan.Rows{Output: n.Output, Rows: []types.Row{{types.NewInt(count)}}, Origin: "row count of " + scan.Table.Name}
}

// fewRows returns nil unless a filter leaves few enough keys of a table to read them from the row store.
func (r Runner) fewRows(filter *plan.Filter) (plan.Node, error) {
	l := r.newLookup(filter)
	if l == nil || len(l.named) == 0 && !l.next.Bounded() {
		return nil, nil
	}
	found, err := l.run(false, nil)
	if found == nil {
		return nil, err
	}
	return &plan.Filter{Input: found, Predicate: filter.Predicate}, err
}

// firstRows returns nil unless a limit takes a few of a table's rows in the order of its key, and the row store soon has them.
func (r Runner) firstRows(limit *plan.Limit) (plan.Node, error) {
	node := limit.Input
	if picked, ok := node.(*plan.Project); ok {
		node = picked.Input
	}
	sorted, ok := node.(*plan.Sort)
	if !ok || limit.Offset+limit.Count > maxKeys {
		return nil, nil
	}
	project, ok := sorted.Input.(*plan.Project)
	if !ok {
		return nil, nil
	}
	l := r.newLookup(project.Input)
	if l == nil || !l.follows(sorted.Keys, project) {
		return nil, nil
	}
	keeps, wanted := function.CompileAll(l.conjuncts, l.scan.Output), limit.Offset+limit.Count
	if keeps == nil || slices.ContainsFunc(l.conjuncts, plan.IsVolatile) {
		return nil, nil
	}
	found, err := l.run(sorted.Keys[0].Descending, func(row types.Row) bool {
		// A row that fails here fails again in the filter.
		if !slices.ContainsFunc(keeps, func(keep plan.Evaluator) bool { holds, err := keep(row); return err != nil || !holds.True() }) {
			wanted--
		}
		return wanted <= 0
	})
	if found == nil {
		return nil, err
	}
	return plan.Rewrite(limit, func(node plan.Node) plan.Node {
		if node == l.scan {
			return found
		}
		return nil
	}), err
}
