package txn

import (
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/store/commitlog"
)

// lock is a range of rows that a commit had read FOR UPDATE and left as they were.
type lock struct {
	commit     uint64
	first, end int64
}

// Lock makes a row of the snapshot conflict as if the transaction had changed it. Nobody waits.
// The executor's threads may call it while a statement runs.
func (t *Transaction) Lock(table catalog.ID, row int64) {
	t.locking.Lock()
	defer t.locking.Unlock()
	if t.snapshot.Table(table).Visible.Contains(row) {
		if t.locked[table] == nil {
			if t.locked == nil {
				t.locked = map[catalog.ID]*rowid.Builder{}
			}
			t.locked[table] = &rowid.Builder{}
		}
		t.locked[table].Add(row)
	}
}

// handOverLocks gives each table's writer the locks on the rows that it does not change anyway.
func (t *Transaction) handOverLocks() {
	for table, ids := range t.locked {
		w := t.writer(table)
		_, replaced := w.net()
		for _, id := range replaced {
			ids.Remove(id)
		}
		w.locked, t.Blind = ids.Set().Minus(w.removed), false
	}
}

// remember adds a commit's locks to a table, and forgets those that no open snapshot is older than.
func (d *draft) remember(table *Table, locked rowid.Set) {
	oldest := d.store.oldest().Commit
	for len(table.locks) > 0 && table.locks[0].commit <= oldest {
		table.locks = table.locks[1:]
	}
	if len(table.locks) == 0 {
		table.locks = nil
	}
	for first, end := range locked.Ranges() {
		table.locks = append(table.locks, lock{d.next.Commit, first, end})
	}
}

// clashesWithLocks reports whether a write touches a row that was locked after its snapshot, or locks one that was changed.
func (g *group) clashesWithLocks(write *commitlog.Write, table *Table, snapshot uint64) bool {
	var theirs rowid.Builder
	for i := len(table.locks) - 1; i >= 0 && table.locks[i].commit > snapshot; i-- {
		theirs.AddRange(table.locks[i].first, table.locks[i].end)
	}
	for i := 0; i < len(g.records) && (g.locking || write.Locked.Len() > 0); i++ {
		for _, earlier := range g.records[i].Writes {
			if earlier.Table == write.Table {
				if theirs.AddSet(earlier.Locked); touches(&earlier, write.Locked) {
					return true
				}
			}
		}
	}
	return touches(write, theirs.Set()) || write.Locked.Len() > 0 && write.Locked.Minus(table.Visible).Len() > 0
}

func touches(write *commitlog.Write, ids rowid.Set) bool {
	return ids.Len() > 0 && (write.Locked.Intersect(ids).Len() > 0 || write.Load != nil && ids.Intersect(write.Load.Removed).Len() > 0 ||
		slices.ContainsFunc(write.Changes, func(change commitlog.Change) bool { return ids.Contains(change.Before.ID) }))
}
