package query

import (
	"slices"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// maxLookups is the most keys for which the row store is asked instead of a scan.
const maxLookups = 1024

// ShortCuts replaces the scans that the store can answer without the column
// store: those that name their keys, and those that are only counted.
func (r Runner) ShortCuts(root plan.Node) (plan.Node, error) {
	if r.General {
		return root, nil
	}
	var err error
	root = plan.Rewrite(root, func(node plan.Node) plan.Node {
		switch n := node.(type) {
		case *plan.Aggregate:
			return r.counted(n)
		case *plan.Filter:
			if scan, ok := n.Input.(*plan.Scan); ok && err == nil && r.Transaction.CanGet(scan.Table) {
				if keys, ok := namedKeys(scan, n.Predicate); ok {
					found := &plan.Filter{Predicate: n.Predicate}
					found.Input, err = r.lookUp(scan, keys)
					return found
				}
			}
		}
		return nil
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

// namedKeys returns, for each key column, the values that a predicate allows it.
func namedKeys(scan *plan.Scan, predicate plan.Expr) ([][]types.Value, bool) {
	conjuncts := plan.Conjuncts(predicate)
	keys := make([][]types.Value, len(scan.Table.Key))
	count := 1
	for i, ordinal := range scan.Table.Key {
		at := slices.Index(scan.Ordinals, ordinal)
		for c := 0; at >= 0 && c < len(conjuncts) && keys[i] == nil; c++ {
			keys[i] = allowedValues(conjuncts[c], scan.Output[at])
		}
		if count *= len(keys[i]); keys[i] == nil || count > maxLookups {
			return nil, false
		}
	}
	return keys, true
}

// allowedValues returns the distinct values of column = literal or column IN (literals); nil for anything else.
func allowedValues(conjunct plan.Expr, column *plan.Column) []types.Value {
	call, ok := conjunct.(*plan.Call)
	if !ok || call.Function.Name != plan.Equal && call.Function.Name != plan.InList {
		return nil
	}
	others := call.Args[1:]
	if call.Function.Name == plan.Equal && call.Args[1] == column {
		others = call.Args[:1]
	} else if call.Args[0] != column {
		return nil
	}
	values := make([]types.Value, 0, len(others))
	for _, other := range others {
		literal, ok := other.(*plan.Literal)
		if !ok {
			return nil
		}
		if literal.Value.Valid {
			values = append(values, literal.Value)
		}
	}
	slices.SortFunc(values, func(a, b types.Value) int { return types.Compare(column.Of, a, b) })
	return slices.Compact(values)
}

func (r Runner) lookUp(scan *plan.Scan, keys [][]types.Value) (plan.Node, error) {
	table := scan.Table
	stored := r.Transaction.Snapshot().Table(table.ID)
	layout := stored.Layout
	if stored.Schema != table {
		layout = table.Layout()
	}
	found := &plan.Rows{Output: scan.Output, Origin: "key lookup in " + table.Name}
	row := make(types.Row, len(table.Columns))
	count := 1
	for _, values := range keys {
		count *= len(values)
	}
	for combination := range count {
		for i, values := range slices.Backward(keys) {
			row[table.Key[i]], combination = values[combination%len(values)], combination/len(values)
		}
		image, err := r.Transaction.Get(table, row)
		if err != nil {
			return found, err
		}
		if image.Row == "" {
			continue
		}
		layout.Unpack(image.Row, row)
		output := make(types.Row, len(scan.Ordinals))
		for i, ordinal := range scan.Ordinals {
			if output[i] = types.NewInt(image.ID); ordinal != plan.RowID {
				output[i] = row[ordinal]
			}
		}
		found.Rows = append(found.Rows, output)
	}
	return found, nil
}
