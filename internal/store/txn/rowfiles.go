package txn

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/rows"
	"github.com/freshetdb/freshet/internal/types"
)

// maxRunBytes keeps the row store's files small enough to be compacted one at a time.
const maxRunBytes = 16 << 20

// errUnsorted ends a pass over rows that were hoped to be in key order.
var errUnsorted = errors.New("the rows are not in key order")

// writeRowFiles writes the added rows for the row store, and hides the rows that they replace.
func (w *Writer) writeRowFiles(ctx context.Context) error {
	if w.discardRowFiles(); w.added.Len() == 0 {
		w.settled, w.stage.current = true, true
		return nil
	}
	p := w.passOverAdded()
	// Among rows of one key the last to be staged comes first, and wins.
	err := p.run(ctx, ", rowid DESC", func(_ context.Context, inputs *engine.Inputs) (string, error) {
		return "FROM " + w.stagedRows(inputs), nil
	})
	if err != nil {
		return err
	}
	return w.adopt(ctx, p)
}

func (w *Writer) passOverAdded() *keyPass {
	return &keyPass{writer: w, replaces: w.table.Visible.Len() > 0}
}

// adopt takes the outcome of a pass over all the added rows.
func (w *Writer) adopt(ctx context.Context, p *keyPass) error {
	w.discardRowFiles()
	w.stage.files = [][]string{p.files}
	cold, err := w.replacedInLake(ctx)
	if err == nil {
		w.hide(p.superseded.Set().Union(cold))
		w.settled, w.stage.current = true, true
	}
	return err
}

// earlyPass takes rows on their way into the segment, whose compression leaves a core idle. Whatever it fails on is left to a later pass.
type earlyPass struct {
	*keyPass
	tap  *engine.Tap
	done chan error
}

func (w *Writer) startEarlyPass(ctx context.Context) *earlyPass {
	p := &earlyPass{keyPass: w.passOverAdded(), done: make(chan error, 1)}
	p.tap = engine.NewTap(p.schema(), p.runBytes())
	go func() { p.done <- p.encodeAll(ctx, p.tap.Next, p.tap.Stop) }()
	return p
}

// end reports whether the pass has written all the rows.
func (p *earlyPass) end(inserted bool) bool {
	if !inserted {
		p.tap.Stop()
	}
	p.tap.End()
	return <-p.done == nil
}

// writeTombstones marks the removed rows as deleted. The added rows then overwrite the marks of their keys.
func (w *Writer) writeTombstones(ctx context.Context) error {
	if w.removed.Len() == 0 {
		return nil
	}
	p := &keyPass{writer: w, tombstones: true}
	err := p.run(ctx, "", func(ctx context.Context, inputs *engine.Inputs) (string, error) {
		source, err := w.table.Scan(ctx, inputs, keysOf(w.table.Schema), w.removed)
		return "SELECT * FROM " + source, err
	})
	if err == nil {
		w.stage.files = slices.Insert(w.stage.files, 0, p.files)
	}
	return err
}

// keyPass turns a query's rows into files for the row store. Its workers
// take turns to cut a run off the result, and each encodes its run into a file.
type keyPass struct {
	writer *Writer
	// tombstones is set if the query gives, after each id, only the key columns.
	tombstones bool
	// replaces is set if the keys are to be looked up in the snapshot.
	replaces bool
	sorted   bool
	// closing waits for the disk while the workers go on.
	closing *errgroup.Group

	mutex      sync.Mutex
	files      []string
	superseded rowid.Builder
}

// run first tries the rows as they come, since loads are often in key order, and sorts them if they are not.
func (p *keyPass) run(ctx context.Context, tiebreak string, source Source) error {
	var inputs engine.Inputs
	defer inputs.Release()
	query, err := source(ctx, &inputs)
	if err != nil {
		return err
	}
	attempt := func(ctx context.Context) error { return p.attempt(ctx, query) }
	if err = p.writer.store.WhileRoom(ctx, attempt); errors.Is(err, errUnsorted) {
		p.sorted = true
		schema := p.writer.table.Schema
		if inputs.Outgrow(p.writer.store.Engine) {
			query = "FROM " + engine.Gathered(query)
		}
		query += " ORDER BY " + strings.Join(columns.Names(schema, schema.Key), " NULLS FIRST, ") + " NULLS FIRST" + tiebreak
		err = p.writer.store.WhileRoom(ctx, attempt)
	}
	return err
}

func (p *keyPass) schema() []types.Type {
	table := p.writer.table
	if !p.tombstones {
		return slices.Concat(idOnly, table.Layout.Columns)
	}
	schema := slices.Clone(idOnly)
	for _, ordinal := range table.Schema.Key {
		schema = append(schema, table.Layout.Columns[ordinal])
	}
	return schema
}

func (p *keyPass) runBytes() int64 {
	store := p.writer.store
	return min(store.Limits.RecordBytes/int64(store.Engine.Threads()), maxRunBytes)
}

func (p *keyPass) attempt(ctx context.Context, query string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// The executor must be well ahead, since a reader that waits for it spins.
	stream, err := p.writer.store.Engine.Start(ctx, engine.Query{SQL: query, Schema: p.schema(), AheadBytes: 3 * p.runBytes()})
	if err != nil {
		return err
	}
	defer stream.Close()
	return p.encodeAll(ctx, func() ([]*engine.Chunk, error) { return stream.Take(p.runBytes()) }, stop)
}

// encodeAll writes the runs that take gives. After a failure it calls stop, which must make take fail.
func (p *keyPass) encodeAll(ctx context.Context, take func() ([]*engine.Chunk, error), stop func()) (err error) {
	workers, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, stop)
	count := p.writer.store.Engine.Threads()
	p.closing = new(errgroup.Group)
	p.closing.SetLimit(2 * count)
	runs := &runs{take: take, pass: p}
	for range count {
		workers.Go(func() error {
			for {
				run, previous, err := runs.next()
				if len(run) == 0 {
					return err
				}
				err = p.encode(run, previous)
				if engine.CloseAll(run); err != nil {
					return err
				}
			}
		})
	}
	if err = cmp.Or(workers.Wait(), p.closing.Wait()); err != nil {
		p.writer.removeFiles(retired{staged: p.files})
		p.files, p.superseded = nil, rowid.Builder{}
	}
	return err
}

// runs hands out the runs of a result.
type runs struct {
	mutex   sync.Mutex
	take    func() ([]*engine.Chunk, error)
	pass    *keyPass
	lastKey []byte
	failure error
}

// next returns a run and the key before its first; no run at the end.
func (r *runs) next() (run []*engine.Chunk, previous []byte, err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.failure == nil {
		run, r.failure = r.take()
	}
	if len(run) > 0 {
		chunk, last := run[len(run)-1], types.NewRows(1, len(r.pass.schema()))
		chunk.Read(chunk.Len()-1, last)
		previous, r.lastKey = r.lastKey, r.pass.keyer()(nil, last[0])
	}
	return run, previous, r.failure
}

// keyer returns a function that appends the key of a row of the query.
func (p *keyPass) keyer() func(dst []byte, result types.Row) []byte {
	schema := p.writer.table.Schema
	if !p.tombstones {
		return func(dst []byte, result types.Row) []byte { return rows.AppendKey(dst, schema, result[1:]) }
	}
	row := make(types.Row, len(schema.Columns))
	return func(dst []byte, result types.Row) []byte {
		for i, ordinal := range schema.Key {
			row[ordinal] = result[1+i]
		}
		return rows.AppendKey(dst, schema, row)
	}
}

// encode writes one run, whose keys follow previous.
func (p *keyPass) encode(run []*engine.Chunk, previous []byte) (err error) {
	w := p.writer
	file, err := w.store.rows.Stage(w.table.stored == 0)
	if err != nil {
		return err
	}
	var superseded rowid.Builder
	defer func() {
		p.closing.Go(file.Close)
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.files = append(p.files, file.Name)
		p.superseded.AddSet(superseded.Set())
	}()
	cursor, err := w.snapshot.rows.Cursor(w.table.Schema.ID)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cursor.Close()) }()

	var key []byte
	appendKey := p.keyer()
	put := func(result types.Row) error {
		id, row := result[0].Int(), result[1:]
		if key = appendKey(key[:0], result); bytes.Compare(key, previous) <= 0 {
			if !p.sorted {
				return errUnsorted
			}
			superseded.Add(id)
			return nil
		}
		if err := p.noteReplaced(cursor, key, &superseded); err != nil {
			return err
		}
		if key, previous = previous, key; p.tombstones {
			row = nil
		}
		return file.Put(previous, id, w.table.Layout, row)
	}
	for _, chunk := range run {
		if err := chunk.Each(put); err != nil {
			return err
		}
	}
	return nil
}

func (p *keyPass) noteReplaced(cursor *rows.Cursor, key []byte, superseded *rowid.Builder) error {
	if !p.replaces {
		return nil
	}
	id, err := cursor.Find(key)
	if id != 0 {
		superseded.Add(id)
	}
	return err
}
