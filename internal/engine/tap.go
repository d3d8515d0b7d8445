package engine

import (
	"sync"
	"sync/atomic"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/types"
)

// Tap gives copies of the rows that a statement numbers, while it runs. The statement waits for its reader.
type Tap struct {
	// schema has the id first.
	schema   []types.Type
	runBytes int64
	runs     chan []*Chunk
	stopped  chan struct{}
	stop     func()
	// whole is set at an end up to which no row was missed.
	whole atomic.Bool

	mutex sync.Mutex
	run   []*Chunk
	bytes int64
}

var errTapStopped = fault.New(fault.Internal, "not all rows could be copied")

// NewTap returns a tap whose runs have about so many bytes.
func NewTap(schema []types.Type, runBytes int64) *Tap {
	t := &Tap{schema: schema, runBytes: runBytes, runs: make(chan []*Chunk), stopped: make(chan struct{})}
	t.stop = sync.OnceFunc(func() { close(t.stopped) })
	return t
}

// Next returns a run, whose chunks the caller must close; none at the end.
func (t *Tap) Next() ([]*Chunk, error) {
	select {
	case run := <-t.runs:
		return run, nil
	case <-t.stopped:
		if t.whole.Load() {
			return nil, nil
		}
		return nil, errTapStopped
	}
}

// Stop lets the statement go on without its reader, or the reader without the statement.
func (t *Tap) Stop() { t.stop() }

// End follows the statement, and hands over its last rows unless the tap was stopped.
func (t *Tap) End() {
	t.whole.Store(t.send())
	t.stop()
}

func (t *Tap) isStopped() bool {
	select {
	case <-t.stopped:
		return true
	default:
		return false
	}
}

func (t *Tap) send() bool {
	run := t.run
	if t.run, t.bytes = nil, 0; run == nil || t.isStopped() {
		CloseAll(run)
		return !t.isStopped()
	}
	select {
	case t.runs <- run:
		return true
	case <-t.stopped:
		CloseAll(run)
		return false
	}
}

// take copies some rows, which are the given vectors.
func (t *Tap) take(rows int, vectorAt func(column int) duckdb.Vector) {
	if t.isStopped() {
		return
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	guarded(func(string) { t.stop() }, func() error {
		batch := NewBatch(t.schema)
		t.run = append(t.run, &batch.Chunk)
		for i := range batch.vectors {
			if !matches(duckdb.VectorGetColumnType(vectorAt(i)), t.schema[i]) {
				return errTapStopped
			}
			batch.vectors[i].copyFrom(vectorAt(i), rows)
		}
		batch.rows, batch.vectors = rows, openVectors(batch.raw, 0, t.schema)
		if t.bytes += batch.Bytes(); t.bytes >= t.runBytes {
			t.send()
		}
		return nil
	})
}
