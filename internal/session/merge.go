package session

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// merger carries out a plan.Merge.
type merger struct {
	*plan.Write
	run          *run
	fresh, taken func(types.Row) (types.Row, error)
	affected     int64
}

func (r *run) newMerger(w *plan.Write) *merger {
	if w.Merge == nil {
		return nil
	}
	m := &merger{Write: w, run: r, fresh: r.rowFunction(w.Merge.Fresh, w.Merge.Given)}
	if w.Merge.Taken != nil {
		m.taken = r.rowFunction(w.Merge.Taken, slices.Concat(w.Merge.Stored, w.Merge.Given))
	}
	return m
}

// rowFunction computes expressions over one row at a time, on the executor if it must.
func (r *run) rowFunction(exprs []plan.Expr, columns []*plan.Column) func(types.Row) (types.Row, error) {
	if slices.Equal(exprs, plan.Exprs(columns)) {
		return func(row types.Row) (types.Row, error) { return row, nil }
	}
	compiled := function.CompileAll(exprs, columns)
	return func(row types.Row) (result types.Row, err error) {
		if compiled != nil {
			return function.EvaluateAll(compiled, row)
		}
		err = r.runner().Each(r.ctx, plan.NewProject(&plan.Rows{Output: columns, Rows: []types.Row{row}}, exprs...), func(computed types.Row) error {
			result = types.CloneRow(computed)
			return nil
		})
		return result, err
	}
}

// merge returns the row to store, given the stored one or nil. It returns nil to leave that as it is.
func (m *merger) merge(stored, given types.Row) (types.Row, error) {
	if stored == nil {
		m.affected++
		return m.fresh(given)
	}
	if m.taken != nil {
		if m.affected++; m.Merge.Twice {
			m.affected++
		}
		return m.taken(slices.Concat(stored, given))
	}
	key := make([]string, len(m.Table.Key))
	for i, ordinal := range m.Table.Key {
		key[i] = types.Text(m.Table.Columns[ordinal].Type, given[ordinal])
	}
	err := fault.New(fault.DuplicateKey, "Duplicate entry '%.200s' for key '%s.PRIMARY'", strings.Join(key, "-"), m.Table.Name)
	if !m.Merge.Ignore {
		return nil, err
	}
	m.run.Warn(err)
	return nil, nil
}

// mergeSorted merges any number of rows. The executor brings the rows of each key together, in order, with the stored one.
func (r *run) mergeSorted(w *plan.Write, writer *txn.Writer) (int64, error) {
	// Staging changes the ids of the transaction's own rows, so it comes before the scan.
	if err := writer.Spill(r.ctx); err != nil {
		return 0, err
	}
	source, err := r.choosePaths(withStored(w))
	if err != nil {
		return 0, err
	}
	m, width := r.newMerger(w), len(w.Table.Columns)
	var key, current types.Row
	changed := false
	store := func() error {
		if !changed {
			return nil
		}
		if err := writer.Put(current); err != nil || !writer.Full() {
			return err
		}
		return writer.Spill(r.ctx)
	}
	err = r.runner().Each(r.ctx, source, func(row types.Row) error {
		row = types.CloneRow(row)
		given, storedID, stored, rowKey := row[:width], row[width], row[width+1:2*width+1], row[2*width+1:len(row)-1]
		if !slices.Equal(rowKey, key) {
			if err := store(); err != nil {
				return err
			}
			if key, current, changed = rowKey, nil, false; storedID.Valid {
				current = stored
			}
		}
		merged, err := m.merge(current, given)
		if merged != nil {
			current, changed = merged, true
		}
		return err
	})
	if err == nil {
		err = store()
	}
	return m.affected, err
}

// withStored gives each of a source's rows, then the id and columns of the row that has its key, then that key and its place in the source.
func withStored(w *plan.Write) plan.Node {
	given, source := w.Source.Columns(), numbered(w.Source)
	stored := &plan.Scan{Table: w.Table, Output: []*plan.Column{{Of: types.Of(types.BigInt)}}, Ordinals: []int{plan.RowID}}
	for ordinal, column := range given {
		stored.Output, stored.Ordinals = append(stored.Output, plan.NewColumn(column)), append(stored.Ordinals, ordinal)
	}
	var same, keys []plan.Expr
	for _, ordinal := range w.Table.Key {
		equal, _ := function.Call("<=>", given[ordinal], stored.Output[1+ordinal])
		same, keys = append(same, equal), append(keys, given[ordinal])
	}
	joined := &plan.Join{Kind: plan.LeftJoin, Left: source, Right: stored, On: function.And(same...)}
	return sortedBy(joined, plan.Exprs(slices.Concat(given, stored.Output)), append(keys, source.Number))
}
