package txn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/rows"
	"github.com/freshetdb/freshet/internal/types"
)

// errUnsorted ends a pass over rows that were hoped to be in key order.
var errUnsorted = errors.New("the rows are not in key order")

// writeRowFiles writes the added rows for the row store, and hides the rows that they replace.
func (w *Writer) writeRowFiles(ctx context.Context) error {
	w.discardRowFiles()
	if w.added.Len() > 0 {
		p := &keyPass{writer: w, replaces: w.table.Visible.Len() > 0}
		// Among rows of one key the last to be staged comes first, and wins.
		err := p.run(ctx, ", rowid DESC", func(inputs *engine.Inputs) (string, error) {
			return fmt.Sprintf("SELECT %s, %s FROM %s", columns.IDColumn, columns.List(len(w.table.types)), w.stagedRows(inputs)), nil
		})
		if err != nil {
			return err
		}
		w.stage.files = [][]string{p.files}
		w.hide(p.superseded.Set())
	}
	w.settled, w.stage.current = true, true
	return nil
}

// writeTombstones marks the removed rows as deleted. The added rows then overwrite the marks of their keys.
func (w *Writer) writeTombstones(ctx context.Context) error {
	if w.removed.Len() == 0 {
		return nil
	}
	p := &keyPass{writer: w, tombstones: true}
	err := p.run(ctx, "", func(inputs *engine.Inputs) (string, error) {
		source, err := w.table.Scan(inputs, append([]int{-1}, w.table.Schema.Key...), w.removed)
		return "SELECT * FROM " + source, err
	})
	if err == nil {
		w.stage.files = slices.Insert(w.stage.files, 0, p.files)
	}
	return err
}

// keyPass turns a query's rows into files for the row store. One goroutine cuts
// the result into runs, and the others each encode a run into a file.
type keyPass struct {
	writer *Writer
	// tombstones is set if the query gives, after each id, only the key columns.
	tombstones bool
	// replaces is set if the keys are to be looked up in the snapshot.
	replaces bool
	sorted   bool

	mutex      sync.Mutex
	files      []string
	superseded rowid.Builder
}

// run first tries the rows as they come, since loads are often in key order, and sorts them if they are not.
func (p *keyPass) run(ctx context.Context, tiebreak string, source Source) error {
	var inputs engine.Inputs
	defer inputs.Release()
	query, err := source(&inputs)
	if err != nil {
		return err
	}
	if err = p.attempt(ctx, query); errors.Is(err, errUnsorted) {
		p.sorted = true
		err = p.attempt(ctx, query+" ORDER BY "+selection(p.writer.table.Schema.Key)+tiebreak)
	}
	return err
}

func (p *keyPass) schema() []types.Type {
	table := p.writer.table
	if !p.tombstones {
		return slices.Concat(idOnly, table.types)
	}
	schema := slices.Clone(idOnly)
	for _, ordinal := range table.Schema.Key {
		schema = append(schema, table.types[ordinal])
	}
	return schema
}

func (p *keyPass) attempt(ctx context.Context, query string) error {
	workers, failed := errgroup.WithContext(ctx)
	workers.SetLimit(runtime.NumCPU())
	err := p.cut(failed, query, workers)
	if failure := workers.Wait(); failure != nil {
		err = failure
	}
	if err != nil {
		p.writer.removeFiles(retired{staged: p.files})
		p.files, p.superseded = nil, rowid.Builder{}
	}
	return err
}

func (p *keyPass) cut(ctx context.Context, query string, workers *errgroup.Group) error {
	store := p.writer.store
	stream, err := store.Engine.Query(ctx, query, p.schema())
	if err != nil {
		return err
	}
	defer stream.Close()
	runBytes := 2 * store.Limits.RecordBytes / int64(runtime.NumCPU()+1)
	reader := p.newReader()
	var lastKey []byte
	for {
		run, err := stream.Take(runBytes)
		if len(run) == 0 {
			return err
		}
		previous, last := lastKey, run[len(run)-1]
		lastKey = reader.read(last, last.Len()-1, nil)
		workers.Go(func() error {
			defer engine.CloseAll(run)
			return p.encode(run, previous)
		})
	}
}

// rowReader reads a row of the pass: its id, its values, and its key.
type rowReader struct {
	pass *keyPass
	// result is a row of the query, and row the same values as the table orders them.
	result, row types.Row
}

func (p *keyPass) newReader() *rowReader {
	r := &rowReader{pass: p, result: make(types.Row, len(p.schema()))}
	if r.row = r.result[1:]; p.tombstones {
		r.row = make(types.Row, len(p.writer.table.types))
	}
	return r
}

func (r *rowReader) read(chunk *engine.Chunk, i int, key []byte) []byte {
	chunk.Read(i, r.result)
	schema := r.pass.writer.table.Schema
	if r.pass.tombstones {
		for i, ordinal := range schema.Key {
			r.row[ordinal] = r.result[1+i]
		}
	}
	return rows.AppendKey(key[:0], schema, r.row)
}

// encode writes one run, whose keys follow previous.
func (p *keyPass) encode(run []*engine.Chunk, previous []byte) (err error) {
	w := p.writer
	file, err := w.store.rows.Stage()
	if err != nil {
		return err
	}
	var superseded rowid.Builder
	defer func() {
		err = errors.Join(err, file.Close())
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

	reader := p.newReader()
	stored := reader.row
	if p.tombstones {
		stored = nil
	}
	var key []byte
	for _, chunk := range run {
		for i := range chunk.Len() {
			key = reader.read(chunk, i, key)
			id := reader.result[0].Int()
			if bytes.Compare(key, previous) <= 0 {
				if !p.sorted {
					return errUnsorted
				}
				superseded.Add(id)
				continue
			}
			if err := p.noteReplaced(cursor, key, &superseded); err != nil {
				return err
			}
			if err := file.Put(key, id, w.table.types, stored); err != nil {
				return err
			}
			key, previous = previous, key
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
