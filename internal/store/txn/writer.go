package txn

import (
	"context"
	"slices"

	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/rows"
	"github.com/freshetdb/freshet/internal/types"
)

// operationBytes is the memory that an operation takes beyond its key and rows.
const operationBytes = 128

// operation is a change that is private to a transaction. The row that
// operation i writes has the id -(i+1) until it commits.
type operation struct {
	// Before is the row in the snapshot, even if the transaction has changed it already.
	commitlog.Change
	// supersedes is the id of the private row that this one replaces; 0 if none.
	supersedes int64
	superseded bool
}

// Writer holds a transaction's writes to one table: operations in memory while
// they are few, and otherwise a staged load.
type Writer struct {
	store    *Store
	snapshot *Snapshot
	table    *Table
	prober   rows.Prober
	pending
	// latest finds the last operation on a key. It is built when it is first needed.
	latest  map[string]int
	indexed int
	stage   stage
	// locked is set at the commit.
	locked rowid.Set
	// ctx is that of the statement, which has looked up so many keys in the lake.
	ctx         context.Context
	coldLookups int
}

// pending is the part of a Writer that a failed statement restores.
type pending struct {
	operations []operation
	bytes      int64
	marks      []commitlog.Mark
	// added are the staged rows that count, and removed the snapshot's rows that do not.
	added, removed rowid.Set
	// deleted is set once a staged load may remove a key without replacing it.
	deleted bool
	// settled is set while added has no key twice, and removed has every row that it replaces.
	settled bool
}

func (w *Writer) empty() bool { return len(w.operations) == 0 && !w.Staged() }

// Staged reports whether the writes have become a load.
func (w *Writer) Staged() bool { return w.added.Len() > 0 || w.removed.Len() > 0 }

func (w *Writer) restore(earlier pending) {
	w.pending, w.latest, w.indexed, w.stage.current = earlier, nil, 0, false
	for i := range w.operations {
		w.operations[i].superseded = false
	}
	for _, op := range w.operations {
		if op.supersedes != 0 {
			w.operation(op.supersedes).superseded = true
		}
	}
}

func (w *Writer) operation(id int64) *operation { return &w.operations[-id-1] }

// get returns the image under a key, with a private id if the transaction wrote it.
func (w *Writer) get(key string) (commitlog.Image, error) {
	if image := w.private(key); image.ID != 0 {
		return image, nil
	}
	return w.prober.Get(w.snapshot.rows, key)
}

// find is get for the key of a row, which may be cold.
func (w *Writer) find(row types.Row) (key string, image commitlog.Image, err error) {
	key = rows.Key(w.table.Schema, row)
	if image, err = w.get(key); err == nil && image.ID == 0 && w.table.KeyMayBeCold(w.table.Schema, row) {
		image, err = w.getCold(row)
	}
	return key, image, err
}

// keysIn lists, in order, the keys of a span that the transaction has written.
func (w *Writer) keysIn(span rows.Span) (keys []string) {
	for i := range w.operations {
		if op := &w.operations[i]; span.Contains(op.Key) {
			keys = append(keys, op.Key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// private returns the image that the transaction wrote under a key; the zero one if it wrote none.
func (w *Writer) private(key string) commitlog.Image {
	for ; w.indexed < len(w.operations); w.indexed++ {
		if w.latest == nil {
			w.latest = map[string]int{}
		}
		w.latest[w.operations[w.indexed].Key] = w.indexed + 1
	}
	if id := -int64(w.latest[key]); id != 0 {
		return commitlog.Image{ID: id, Row: w.operation(id).After.Row}
	}
	return commitlog.Image{}
}

// Full reports whether the operations have outgrown memory, or ask the lake too often. The
// statement should then be undone, and run again through Load or Remove.
func (w *Writer) Full() bool {
	return w.bytes > w.store.Limits.RecordBytes || w.coldLookups >= maxColdLookups
}

// Put inserts a row, replacing the one that has its key.
func (w *Writer) Put(row types.Row) (err error) {
	var key string
	var before commitlog.Image
	if w.table.Schema.Keyed() {
		if key, before, err = w.find(row); err != nil {
			return err
		}
	}
	w.add(key, before, w.table.Layout.Pack(row))
	return nil
}

// Merge stores what merge makes of the row that has the given one's key, which is nil if there
// is none. If merge gives nil nothing changes. The writes must not be staged.
func (w *Writer) Merge(row types.Row, merge func(stored types.Row) (types.Row, error)) error {
	key, before, err := w.find(row)
	if err != nil {
		return err
	}
	var stored types.Row
	if before.Row != "" {
		stored = make(types.Row, len(row))
		w.table.Layout.Unpack(before.Row, stored)
	}
	if row, err = merge(stored); err == nil && row != nil {
		w.add(key, before, w.table.Layout.Pack(row))
	}
	return err
}

// Delete deletes the row that has the given one's key, if there is one. The writes must not be staged.
func (w *Writer) Delete(row types.Row) error {
	key, before, err := w.find(row)
	if err == nil && before.Row != "" {
		w.add(key, before, "")
	}
	return err
}

// Replace replaces a row that Scan or Get gave, by one with the same key. A nil row deletes it.
func (w *Writer) Replace(id int64, old, row types.Row) {
	var key string
	if w.table.Schema.Keyed() {
		key = rows.Key(w.table.Schema, old)
	}
	var after types.Packed
	if row != nil {
		after = w.table.Layout.Pack(row)
	}
	w.add(key, commitlog.Image{ID: id, Row: w.table.Layout.Pack(old)}, after)
}

func (w *Writer) add(key string, before commitlog.Image, after types.Packed) {
	op := operation{Key: key, Before: before, After: commitlog.Image{Row: after}}
	if before.ID < 0 {
		earlier := w.operation(before.ID)
		op.Before, op.supersedes, earlier.superseded = earlier.Before, before.ID, true
	}
	w.operations = append(w.operations, op)
	w.bytes += int64(len(key)+len(op.Before.Row)+len(after)) + operationBytes
}

// net returns the private rows, and the ids of the rows that the operations replace or delete.
func (w *Writer) net() (images []commitlog.Image, replaced []int64) {
	for i, op := range w.operations {
		if !op.superseded && op.After.Row != "" {
			images = append(images, commitlog.Image{ID: -int64(i + 1), Row: op.After.Row})
		}
		if !op.superseded && op.Before.Row != "" {
			replaced = append(replaced, op.Before.ID)
		}
	}
	return images, replaced
}

// changes returns the operations' net effect.
func (w *Writer) changes() []commitlog.Change {
	changes := make([]commitlog.Change, 0, len(w.operations))
	for _, op := range w.operations {
		if !op.superseded && (op.Before.Row != "" || op.After.Row != "") {
			changes = append(changes, op.Change)
		}
	}
	return changes
}
