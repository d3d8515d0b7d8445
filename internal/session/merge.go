package session

import (
	"slices"
	"strings"
	"sync"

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
	key := make(types.Row, len(m.Table.Key))
	for i, ordinal := range m.Table.Key {
		key[i] = given[ordinal]
	}
	if err := m.meet(key); err != nil || m.taken == nil {
		return nil, err
	}
	m.affected++
	return m.taken(slices.Concat(stored, given))
}

// meet counts, warns of or fails on a key that is taken.
func (m *merger) meet(key types.Row) error {
	if m.Merge.Twice {
		m.affected++
	}
	if m.Merge.Taken != nil || m.Merge.Ignore && len(m.run.warnings) == maxWarnings {
		return nil
	}
	texts := make([]string, len(key))
	for i, ordinal := range m.Table.Key {
		texts[i] = types.Text(m.Table.Columns[ordinal].Type, key[i])
	}
	err := fault.New(fault.DuplicateKey, "Duplicate entry '%.200s' for key '%s.PRIMARY'", strings.Join(texts, "-"), m.Table.Name)
	if !m.Merge.Ignore {
		return err
	}
	m.run.Warn(err)
	return nil
}

// mergeSorted merges any number of rows one by one. The executor brings the rows of each key together, in order, with the stored one.
func (r *run) mergeSorted(w *plan.Write, writer *txn.Writer) (int64, error) {
	// Staging changes the ids of the transaction's own rows, so it comes before the scan.
	if err := writer.Spill(r.ctx); err != nil {
		return 0, err
	}
	ordered := numbered(w.Source)
	joined, id := withStored(w, ordered)
	deletes := plan.Expr(&plan.Literal{Of: types.Of(types.Boolean)})
	if w.Merge.Deletes != nil {
		deletes = w.Merge.Deletes
	}
	values := append(plan.Exprs(slices.Concat(w.Merge.Given, []*plan.Column{id}, w.Merge.Stored)), deletes)
	source, err := r.choosePaths(sortedBy(joined, values, append(keyOf(w), ordered.Number)))
	if err != nil {
		return 0, err
	}
	m, width := r.newMerger(w), len(w.Table.Columns)
	// first is the joined row that the key's rows began with.
	var key, first, current types.Row
	changed := false
	store := func() (err error) {
		switch {
		case !changed:
		case current != nil:
			err = writer.Put(current)
		case first[width].Valid:
			writer.Replace(first[width].Int(), first[width+1:2*width+1], nil)
		}
		if err != nil || !writer.Full() {
			return err
		}
		return writer.Spill(r.ctx)
	}
	err = r.runner().Each(r.ctx, source, func(row types.Row) error {
		row = types.CloneRow(row)
		given, storedID, stored, rowKey := row[:width], row[width], row[width+1:2*width+1], row[2*width+2:len(row)-1]
		if !slices.Equal(rowKey, key) {
			if err := store(); err != nil {
				return err
			}
			if key, first, current, changed = rowKey, row, nil, false; storedID.Valid {
				current = stored
			}
		}
		if row[2*width+1].True() {
			current, changed, m.affected = nil, true, m.affected+1
			return nil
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

// withStored joins each of a source's rows with the stored one that has its key. It also returns that row's id.
func withStored(w *plan.Write, source plan.Node) (plan.Node, *plan.Column) {
	id := &plan.Column{Of: types.Of(types.BigInt)}
	stored := &plan.Scan{Table: w.Table, Output: append([]*plan.Column{id}, w.Merge.Stored...)}
	for i := range stored.Output {
		stored.Ordinals = append(stored.Ordinals, plan.RowID+i)
	}
	var same []plan.Expr
	for _, ordinal := range w.Table.Key {
		equal, _ := function.Call("<=>", w.Merge.Given[ordinal], w.Merge.Stored[ordinal])
		same = append(same, equal)
	}
	return &plan.Join{Kind: plan.LeftJoin, Left: source, Right: stored, On: function.And(same...)}, id
}

func keyOf(w *plan.Write) (key []plan.Expr) {
	for _, ordinal := range w.Table.Key {
		key = append(key, w.Merge.Given[ordinal])
	}
	return key
}

// mergeDistinct merges any number of rows all at once, on the executor. That is right only if no two have the same key.
func (r *run) mergeDistinct(w *plan.Write, writer *txn.Writer) (int64, error) {
	source, id := withStored(w, w.Source)
	m, isFresh, exprs := &merger{Write: w, run: r}, function.IsNull(id), []plan.Expr{noRow}
	if w.Merge.Taken == nil || w.Merge.Twice {
		var mutex sync.Mutex
		stays := function.InGo("taken", true, types.Of(types.Boolean), func(key types.Row) (types.Value, error) {
			mutex.Lock()
			defer mutex.Unlock()
			return types.NewBool(w.Merge.Twice), m.meet(key)
		}, keyOf(w)...)
		source = &plan.Filter{Input: source, Predicate: function.If(isFresh, isFresh, stays)}
	}
	for i, value := range w.Merge.Fresh {
		if w.Merge.Taken != nil && value != w.Merge.Taken[i] {
			value = function.If(isFresh, value, w.Merge.Taken[i])
		}
		exprs = append(exprs, value)
	}
	count, distinct, err := writer.LoadDistinct(r.ctx, r.spelling(source, exprs))
	// A value that does not fit may be one that an earlier row of its key would have changed.
	if err == nil && !distinct || fault.Is(w.Table.RowError(err), fault.RejectedRow) || fault.Is(err, fault.OutOfRange) {
		return 0, errAnotherWay
	}
	return count + m.affected, err
}
