package query

import (
	"slices"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/rows"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// maxKeys is the most keys for which the row store is asked instead of a scan.
const maxKeys = 1024

// lookup is a scan as the row store can serve it.
type lookup struct {
	transaction *txn.Transaction
	scan        *plan.Scan
	conjuncts   []plan.Expr
	// named has the values of the first key columns, of which there are count combinations. next is the extent of the one after.
	named [][]types.Value
	count int
	next  plan.Extent
}

// newLookup returns nil unless a node is a scan of a keyed table, perhaps under a filter.
func (r Runner) newLookup(node plan.Node) *lookup {
	filter, filtered := node.(*plan.Filter)
	if filtered {
		node = filter.Input
	}
	scan, ok := node.(*plan.Scan)
	if !ok || !r.Transaction.CanGet(scan.Table) {
		return nil
	}
	l := &lookup{transaction: r.Transaction, scan: scan, count: 1}
	if filtered {
		l.conjuncts = plan.Conjuncts(filter.Predicate)
	}
	for _, ordinal := range scan.Table.Key {
		at := slices.Index(scan.Ordinals, ordinal)
		if at < 0 {
			break
		}
		extent := plan.ExtentOf(scan.Output[at], l.conjuncts...)
		if extent.Values == nil || l.count*len(extent.Values) > maxKeys {
			l.next.First, l.next.Last = extent.First, extent.Last
			break
		}
		l.named, l.count = append(l.named, extent.Values), l.count*len(extent.Values)
	}
	return l
}

// follows reports whether the rows come in an order, forwards or backwards. Its keys are outputs of a projection of the scan.
func (l *lookup) follows(order []plan.SortKey, project *plan.Project) bool {
	table := l.scan.Table
	rest := table.Key[len(l.named):]
	for _, key := range order {
		column, _ := plan.Replace(key.Expr, project.Output, project.Exprs).(*plan.Column)
		at := slices.Index(l.scan.Output, column)
		if at < 0 || l.count != 1 {
			return false
		}
		switch ordinal := l.scan.Ordinals[at]; {
		case len(rest) == 0, slices.Contains(table.Key[:len(l.named)], ordinal) && key.Descending == order[0].Descending:
		case ordinal != rest[0], key.Descending != order[0].Descending, key.NullsFirst == key.Descending && !table.Columns[ordinal].NotNull:
			return false
		default:
			rest = rest[1:]
		}
	}
	return true
}

// run returns the rows; nil if there are too many, or some may be cold. enough, if given, sees each and may end the search.
func (l *lookup) run(reverse bool, enough func(types.Row) bool) (*plan.Rows, error) {
	table := l.scan.Table
	stored := l.transaction.Snapshot().Table(table.ID)
	layout := stored.Layout
	if stored.Schema != table {
		layout = table.Layout()
	}
	found, row := &plan.Rows{Output: l.scan.Output}, make(types.Row, len(table.Columns))
	add := func(image commitlog.Image) bool {
		layout.Unpack(image.Row, row)
		output := make(types.Row, len(l.scan.Ordinals))
		for i, ordinal := range l.scan.Ordinals {
			if output[i] = types.NewInt(image.ID); ordinal != plan.RowID {
				output[i] = row[ordinal]
			}
		}
		found.Rows = append(found.Rows, output)
		return enough == nil || !enough(output)
	}
	if len(l.named) < len(table.Key) {
		if found.Origin = "key range of " + table.Name; stored.ColdFiles() != nil && stored.MayBeCold(ReadOf(l.scan, l.conjuncts)) {
			return nil, nil
		}
		if whole, err := l.walk(reverse, add); err != nil || !whole {
			return nil, err
		}
		return found, nil
	}
	found.Origin = "key lookup in " + table.Name
	for combination := range l.count {
		l.choose(combination, func(i int, value types.Value) { row[table.Key[i]] = value })
		image, err := l.transaction.Get(table, row)
		if err != nil || image.ID == 0 && stored.KeyMayBeCold(table, row) {
			return nil, err
		}
		if image.Row != "" {
			add(image)
		}
	}
	return found, nil
}

// choose passes set the value of each named key column in one of the combinations, which are in order.
func (l *lookup) choose(combination int, set func(i int, value types.Value)) {
	for i, values := range slices.Backward(l.named) {
		set(i, values[combination%len(values)])
		combination /= len(values)
	}
}

// walk visits the range of each combination, and reports false if they have too many keys.
func (l *lookup) walk(reverse bool, visit func(commitlog.Image) bool) (bool, error) {
	prefix, budget := make(types.Row, len(l.named)), maxKeys
	bounded := func(bound types.Value) types.Row {
		if bound.Valid {
			return append(prefix, bound)
		}
		return prefix
	}
	for combination := range l.count {
		l.choose(combination, func(i int, value types.Value) { prefix[i] = value })
		span := rows.SpanOf(l.scan.Table, bounded(l.next.First), bounded(l.next.Last))
		whole, err := l.transaction.Range(l.scan.Table, span, reverse, budget, func(image commitlog.Image) bool { budget--; return visit(image) })
		if err != nil || !whole {
			return false, err
		}
	}
	return true, nil
}
