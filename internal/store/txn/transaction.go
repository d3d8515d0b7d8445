package txn

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/rows"
	"github.com/freshetdb/freshet/internal/types"
)

// Transaction is a snapshot plus private writes. One goroutine uses it at a time.
type Transaction struct {
	store    *Store
	snapshot *Snapshot
	writers  []*Writer
	// turn is the table whose write turn the transaction has held from its start.
	turn *shared
	// locked has the rows that were read FOR UPDATE.
	locking sync.Mutex
	locked  map[catalog.ID]*rowid.Builder
	// Blind may be set if what the transaction writes does not depend on the rows
	// that it overwrites. It then cannot lose a conflict.
	Blind bool
	// Began is set for a transaction that outlasts a statement. It cannot read history later than that.
	Began time.Time
	// Committed is the number of the transaction's commit, once it has made one.
	Committed uint64
	// Receipt commits with the transaction, if anything does.
	Receipt []commitlog.Mark
	// Definition, if set, changes the catalog in the same commit. Guard then makes that commit, once the writes are ready.
	Definition *catalog.Change
	Guard      func(commit func() error) error
}

// Begin starts a transaction at the latest snapshot.
func (s *Store) Begin() *Transaction { return &Transaction{store: s, snapshot: s.Snapshot()} }

// BeginAlone starts a transaction that keeps every other writer out of a table until
// it ends. Any other table that it writes must be one that nobody else can.
func (s *Store) BeginAlone(id catalog.ID) *Transaction {
	table := s.current.Load().Table(id)
	if table == nil {
		return s.Begin()
	}
	table.turn.Lock()
	return &Transaction{store: s, snapshot: s.Snapshot(), turn: table.shared}
}

// Snapshot returns the snapshot that the transaction reads, valid until it ends.
func (t *Transaction) Snapshot() *Snapshot { return t.snapshot }

// written returns the writer of a table that the transaction has changed; otherwise nil.
func (t *Transaction) written(id catalog.ID) *Writer {
	for _, w := range t.writers {
		if w.table.Schema.ID == id && !w.empty() {
			return w
		}
	}
	return nil
}

// Wrote reports whether the transaction has changed a table.
func (t *Transaction) Wrote(id catalog.ID) bool { return t.written(id) != nil }

// HasWrites reports whether the transaction has changed anything.
func (t *Transaction) HasWrites() bool {
	return slices.ContainsFunc(t.writers, func(w *Writer) bool { return !w.empty() })
}

func (t *Transaction) writer(id catalog.ID) *Writer {
	at, found := slices.BinarySearchFunc(t.writers, id, func(w *Writer, id catalog.ID) int { return cmp.Compare(w.table.Schema.ID, id) })
	if !found {
		t.writers = slices.Insert(t.writers, at, &Writer{store: t.store, snapshot: t.snapshot, table: t.snapshot.Table(id)})
	}
	return t.writers[at]
}

// Write runs one statement's writes to a table. If they fail, none of them remains.
func (t *Transaction) Write(ctx context.Context, id catalog.ID, statement func(*Writer) error) (err error) {
	w := t.writer(id)
	w.ctx, w.coldLookups = ctx, 0
	before, hadSegment := w.pending, w.stage.segment != nil
	defer func() {
		if err != nil {
			w.restore(before)
		}
		// Its rows would otherwise be stored, hidden, with those of the next statement.
		if err != nil && !hadSegment {
			w.discard()
		}
	}()
	defer fault.Recover(&err)
	return statement(w)
}

// Savepoint is a transaction's writes at one moment.
type Savepoint map[*Writer]pending

// Save returns a savepoint.
func (t *Transaction) Save() Savepoint {
	saved := Savepoint{}
	for _, w := range t.writers {
		saved[w] = w.pending
	}
	return saved
}

// RollbackTo drops the writes since a savepoint. Later savepoints are of no use after that.
func (t *Transaction) RollbackTo(saved Savepoint) {
	for _, w := range t.writers {
		w.restore(saved[w])
	}
}

// CanGet reports whether Get works on a table: it is keyed, and the transaction has staged no load for it.
func (t *Transaction) CanGet(table *catalog.Table) bool {
	w := t.written(table.ID)
	return table.Keyed() && (w == nil || !w.Staged())
}

// Get returns the image of the row that has the key columns of the given one. It has no id if the row may be cold.
func (t *Transaction) Get(table *catalog.Table, row types.Row) (commitlog.Image, error) {
	if w := t.written(table.ID); w != nil {
		return w.get(rows.Key(table, row))
	}
	return t.snapshot.get(table.ID, rows.Key(table, row))
}

// Range passes visit the rows whose keys are in a span, in the order of the keys or its reverse, until it returns false.
// It reports false if it gave up, having met more than limit keys. CanGet must hold.
func (t *Transaction) Range(table *catalog.Table, span rows.Span, reverse bool, limit int, visit func(commitlog.Image) bool) (bool, error) {
	var own []string
	w, stopped := t.written(table.ID), false
	if w != nil {
		own = w.keysIn(span)
	}
	if reverse {
		slices.Reverse(own)
	}
	pass := func(image commitlog.Image) bool {
		limit--
		stopped = stopped || limit < 0 || image.Row != "" && !visit(image)
		return !stopped
	}
	err := t.snapshot.rows.Range(span, reverse, func(key []byte, image commitlog.Image) bool {
		for len(own) > 0 && (own[0] == string(key) || own[0] < string(key) != reverse) {
			replaces := own[0] == string(key)
			pass(w.private(own[0]))
			if own = own[1:]; replaces {
				return !stopped
			}
		}
		return pass(image)
	})
	for _, key := range own {
		pass(w.private(key))
	}
	return limit >= 0, err
}

// Scan returns a table expression of a table as the transaction sees it.
func (t *Transaction) Scan(ctx context.Context, inputs *engine.Inputs, read Read) (string, error) {
	sources, err := t.sources(ctx, inputs, read)
	return read.Union(inputs, sources), err
}

// maxTiers bounds how often a query is spelled for the parts of one table.
const maxTiers = 8

// Tiers is Scan, as one or more table expressions that have the rows between them.
func (t *Transaction) Tiers(ctx context.Context, inputs *engine.Inputs, read Read) (tiers []string, err error) {
	sources, err := t.sources(ctx, inputs, read)
	if len(sources) == 0 {
		return []string{read.Union(inputs, nil)}, err
	}
	for some := range slices.Chunk(sources, (len(sources)+maxTiers-1)/maxTiers) {
		tiers = append(tiers, read.Union(inputs, some))
	}
	return tiers, err
}

func (t *Transaction) sources(ctx context.Context, inputs *engine.Inputs, read Read) ([]string, error) {
	schema := read.Schema
	table, w := t.snapshot.Table(schema.ID), t.written(schema.ID)
	if w == nil {
		return table.sourcesOf(ctx, inputs, read, table.Visible)
	}
	visible := table.Visible.Edit()
	var own []string
	if w.Staged() {
		if err := w.settle(ctx); err != nil {
			return nil, err
		}
		visible.RemoveSet(w.removed)
		if w.added.Len() > 0 {
			own = []string{w.stagedRows(inputs)}
		}
	} else {
		images, replaced := w.net()
		for _, id := range replaced {
			visible.Remove(id)
		}
		own = []string{columns.Relation(inputs, schema, images)}
	}
	ids := visible.Set()
	return table.sources(ctx, inputs, read, ids, own, where(inputs, ids.Minus(table.cold.ids)))
}

// Rollback ends the transaction and drops its writes.
func (t *Transaction) Rollback() { t.end(false) }

func (t *Transaction) end(keepFiles bool) {
	if t.turn != nil {
		t.turn.turn.Unlock()
	}
	for _, w := range t.writers {
		if !keepFiles || !w.Staged() {
			w.discard()
		}
	}
	t.snapshot.Release()
}

// Commit ends the transaction and returns once its writes are durable and visible.
// It fails with a Conflict if another transaction has changed one of its rows.
func (t *Transaction) Commit(ctx context.Context) (err error) {
	// Files that an unknown outcome leaves behind are for recovery to keep or sweep.
	defer func() { t.end(err == nil || fault.Is(err, fault.Unavailable)) }()
	t.handOverLocks()
	var writers []*Writer
	for _, w := range t.writers {
		if w.Staged() {
			if err := w.seal(ctx); err != nil {
				return err
			}
		}
		if !w.empty() || w.locked.Len() > 0 || len(w.marks) > 0 {
			writers = append(writers, w)
		}
	}
	if len(writers) == 0 && t.Definition == nil {
		return nil
	}
	if err := t.store.waitForColumns(ctx); err != nil {
		return err
	}
	if t.Definition != nil {
		return t.Guard(func() error { return t.submit(ctx, writers) })
	}
	return t.submit(ctx, writers)
}

// submit takes the tables' turns in the order of their ids, so that commits cannot deadlock.
func (t *Transaction) submit(ctx context.Context, writers []*Writer) error {
	r := &request{snapshot: t.snapshot.Commit, blind: t.Blind, record: commitlog.Record{Definition: t.Definition, Marks: t.Receipt}}
	for _, w := range writers {
		switch turn := &w.table.turn; {
		case w.table.shared == t.turn, t.turn != nil && w.empty():
		case w.Staged():
			turn.Lock()
			defer turn.Unlock()
		default:
			turn.RLock()
			defer turn.RUnlock()
		}
		write := commitlog.Write{Table: w.table.Schema.ID, Changes: w.changes(), Locked: w.locked}
		if w.Staged() {
			var err error
			if write.Load, err = w.reconcile(ctx, t.Blind); err != nil {
				return err
			}
		}
		r.record.Marks = append(r.record.Marks, w.marks...)
		r.record.Writes, r.rules = append(r.record.Writes, write), append(r.rules, w.table.Schema.Rules)
	}
	if r.record.Alone() {
		defer t.store.wakeCompactor()
	}
	err := t.store.submit(r)
	t.Committed = r.record.Commit
	return err
}

// waitForColumns slows a writer down while the column store is far behind. A query may have all the executor's memory for a while.
func (s *Store) waitForColumns(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := s.drainIfBehind(); !fault.Is(err, fault.OutOfMemory) {
			return err
		}
		time.Sleep(memoryPause)
	}
	return ctx.Err()
}
