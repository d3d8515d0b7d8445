package txn

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/types"
)

// stage is the files of a load.
//
// New rows go into a segment of their own, under ids that no snapshot shows.
// For a keyed table, settle then reads them in key order: that finds the rows
// they replace, and writes the row store's files. seal makes all of it durable.
// Only then does the load take the table's write turn, to reconcile itself with
// what committed meanwhile and to log a record that names the files.
type stage struct {
	segment *columns.Segment
	stored  int64
	// files are for the row store. They are current while they hold just the added rows.
	files   [][]string
	current bool
}

func (s *Store) newSegment(table *Table) *columns.Segment {
	return s.columns.Create("L"+rand.Text(), table.Schema)
}

// Source spells a query, with inputs that stay valid while it runs.
type Source func(ctx context.Context, inputs *engine.Inputs) (string, error)

var idOnly = []types.Type{types.Of(types.BigInt)}

// Load adds any number of rows, and returns how many. The query gives the id of
// the row that each one replaces, or 0, and then its columns.
func (w *Writer) Load(ctx context.Context, source Source) (int64, error) {
	if err := w.Spill(ctx); err != nil {
		return 0, err
	}
	return w.load(ctx, source, true)
}

// LoadDistinct is Load, and reports whether no two of the rows have the same key.
func (w *Writer) LoadDistinct(ctx context.Context, source Source) (count int64, distinct bool, err error) {
	if err := w.Spill(ctx); err != nil {
		return 0, false, err
	}
	before := w.added
	if count, err = w.load(ctx, source, true); err == nil {
		err = w.settle(ctx)
	}
	return count, w.added.Minus(before).Len() == count, err
}

// load stages rows. If they may well be in key order, it tries to write the row store's files meanwhile.
func (w *Writer) load(ctx context.Context, source Source, hopeful bool) (int64, error) {
	var inputs engine.Inputs
	defer inputs.Release()
	query, err := source(ctx, &inputs)
	if err != nil {
		return 0, err
	}
	var mutex sync.Mutex
	var added, replaced rowid.Builder
	numberer := engine.Numberer{Take: func(old []int64) int64 {
		end := w.table.lastID.Add(int64(len(old))) + 1
		mutex.Lock()
		defer mutex.Unlock()
		added.AddRange(end-int64(len(old)), end)
		for _, id := range old {
			if id > 0 {
				replaced.Add(id)
			}
		}
		return end - int64(len(old))
	}}
	var early *earlyPass
	if hopeful && w.table.Schema.Keyed() && w.added.Len() == 0 {
		early = w.startEarlyPass(ctx)
		numberer.Tap = early.tap
	}
	if w.stage.segment == nil {
		w.stage.segment = w.store.newSegment(w.table)
	}
	list := strings.Join(columns.Names(w.table.Schema, nil), ", ")
	query = fmt.Sprintf("SELECT %s, %s FROM (%s) AS source(replaced, %[2]s)", inputs.Number(numberer, "replaced", list), list, query)
	err = w.store.WhileRoom(ctx, func(ctx context.Context) error { return w.stage.segment.Insert(ctx, query) })
	passed := early != nil && early.end(err == nil)
	if err != nil {
		return 0, err
	}
	w.hide(replaced.Set())
	w.added, w.settled = w.added.Union(added.Set()), false
	w.stage.stored += added.Set().Len()
	if passed && w.added.Len() > 0 {
		err = w.adopt(ctx, early.keyPass)
	}
	return added.Set().Len(), err
}

// Remove deletes any number of rows, and returns how many. The query gives their ids.
func (w *Writer) Remove(ctx context.Context, source Source) (int64, error) {
	if err := w.Spill(ctx); err != nil {
		return 0, err
	}
	ids, err := w.collect(ctx, source)
	if err == nil {
		w.hide(ids)
		w.deleted = true
	}
	return ids.Len(), err
}

func (w *Writer) collect(ctx context.Context, source Source) (rowid.Set, error) {
	var inputs engine.Inputs
	defer inputs.Release()
	var ids rowid.Builder
	query, err := source(ctx, &inputs)
	if err == nil {
		err = w.store.Engine.Each(ctx, query, idOnly, func(row types.Row) error {
			ids.Add(row[0].Int())
			return nil
		})
	}
	return ids.Set(), err
}

// hide takes rows out of the transaction's view, be they staged or in the snapshot.
func (w *Writer) hide(ids rowid.Set) {
	w.added, w.removed, w.stage.current = w.added.Minus(ids), w.removed.Union(ids.Intersect(w.table.Visible)), false
}

// Spill moves the writes that are held in memory to a staged load.
func (w *Writer) Spill(ctx context.Context) error {
	images, replaced := w.net()
	if len(images) > 0 {
		_, err := w.load(ctx, func(_ context.Context, inputs *engine.Inputs) (string, error) {
			return "SELECT * FROM " + columns.Relation(inputs, w.table.Schema, images), nil
		}, false)
		if err != nil {
			return err
		}
	}
	if len(replaced) > 0 {
		var ids rowid.Builder
		for _, id := range replaced {
			ids.Add(id)
		}
		w.hide(ids.Set())
	}
	w.deleted = w.deleted || slices.ContainsFunc(w.operations, func(op operation) bool { return op.After.Row == "" })
	w.operations, w.bytes, w.latest, w.indexed = nil, 0, nil, 0
	return nil
}

// stagedRows returns the added rows as a FROM clause.
func (w *Writer) stagedRows(inputs *engine.Inputs) string {
	if w.added.Len() == w.stage.stored {
		return w.stage.segment.Table()
	}
	return w.stage.segment.Table() + where(inputs, w.added)
}

// settle stages every operation, and then leaves one row for each key.
func (w *Writer) settle(ctx context.Context) error {
	if err := w.Spill(ctx); err != nil || w.settled || !w.table.Schema.Keyed() {
		return err
	}
	return w.writeRowFiles(ctx)
}

// seal makes the load's files complete and durable, also for other servers.
func (w *Writer) seal(ctx context.Context) error {
	err := w.settle(ctx)
	if err == nil && w.table.Schema.Keyed() && !w.stage.current {
		err = w.writeRowFiles(ctx)
	}
	if err == nil && w.table.Schema.Keyed() && w.deleted {
		err = w.writeTombstones(ctx)
	}
	segment := ""
	if err == nil && w.added.Len() > 0 {
		segment, err = w.stage.segment.Name(), w.store.makeDurable(w.stage.segment)
	}
	if err != nil {
		return err
	}
	marks, err := w.store.send(ctx, segment, slices.Concat(w.stage.files...))
	w.marks = slices.Concat(w.marks, marks)
	return cmp.Or(err, w.store.rows.SyncStaged())
}

// makeDurable checkpoints a new segment, which writes the rows that the executor still has in memory.
func (s *Store) makeDurable(segment *columns.Segment) error {
	if err := s.CheckRoom(); err != nil {
		return err
	}
	return segment.Checkpoint(0)
}

// reconcile returns the load as it applies to the latest snapshot. The caller has the table's turn.
func (w *Writer) reconcile(ctx context.Context, blind bool) (*commitlog.Load, error) {
	latest := w.store.Snapshot()
	defer latest.Release()
	now := latest.Table(w.table.Schema.ID)
	if now == nil || now.Schema.Rules != w.table.Schema.Rules {
		return nil, catalog.ErrChanged
	}
	clashing, err := w.clashing(ctx, now)
	if err != nil {
		return nil, err
	}
	if !blind && (clashing.Len() > 0 || w.removed.Minus(now.Visible).Len() > 0) {
		return nil, conflictOn(now.Schema)
	}
	load := &commitlog.Load{Added: w.added, Removed: w.removed.Union(clashing), Files: w.stage.files}
	if w.added.Len() > 0 {
		load.Segment, load.Stored, load.EndID = w.stage.segment.Name(), w.stage.stored, now.lastID.Load()+1
	} else {
		w.discardSegment()
	}
	return load, nil
}

// clashing returns the rows that committed after the snapshot under keys that the load adds.
func (w *Writer) clashing(ctx context.Context, now *Table) (rowid.Set, error) {
	newer := now.Visible.Minus(w.table.Visible)
	if !now.Schema.Keyed() || newer.Len() == 0 || w.added.Len() == 0 {
		return rowid.Set{}, nil
	}
	return w.sameKeys(ctx, func(ctx context.Context, inputs *engine.Inputs) (string, error) {
		return now.Scan(ctx, inputs, keysOf(w.table.Schema), newer)
	})
}

// sameKeys returns the ids of those rows of a table expression whose keys the load adds.
func (w *Writer) sameKeys(ctx context.Context, rows Source) (rowid.Set, error) {
	return w.collect(ctx, func(ctx context.Context, inputs *engine.Inputs) (string, error) {
		var same []string
		for _, name := range columns.Names(w.table.Schema, w.table.Schema.Key) {
			same = append(same, fmt.Sprintf("other.%[1]s IS NOT DISTINCT FROM staged.%[1]s", name))
		}
		source, err := rows(ctx, inputs)
		return fmt.Sprintf("SELECT %s FROM %s AS other SEMI JOIN (FROM %s) AS staged ON %s",
			columns.IDColumn, source, w.stagedRows(inputs), strings.Join(same, " AND ")), err
	})
}

func (w *Writer) discard() {
	w.discardSegment()
	w.discardRowFiles()
}

func (w *Writer) discardSegment() {
	if w.stage.segment != nil {
		w.removeFiles(retired{segments: []*columns.Segment{w.stage.segment}})
		w.stage.segment, w.stage.stored = nil, 0
	}
}

func (w *Writer) discardRowFiles() {
	w.removeFiles(retired{staged: slices.Concat(w.stage.files...)})
	w.stage.files, w.stage.current = nil, false
}

func (w *Writer) removeFiles(files retired) {
	if err := w.store.remove(files); err != nil {
		w.store.Logger.Warn("the files of an abandoned load stay until the next start", "cause", err)
	}
}
