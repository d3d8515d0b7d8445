package engine

import (
	"fmt"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/freshetdb/freshet/internal/types"
)

// Batch is rows in the executor's form, which any goroutine can make ahead of the query that takes them.
type Batch struct{ Chunk }

// NewBatch returns an empty batch, which must be closed unless a Feed gives it away.
func NewBatch(schema []types.Type) *Batch {
	logical := make([]duckdb.LogicalType, len(schema))
	for i, t := range schema {
		logical[i] = logicalType(t)
		defer duckdb.DestroyLogicalType(&logical[i])
	}
	raw := duckdb.CreateDataChunk(logical)
	must(raw.Ptr != nil)
	return &Batch{Chunk{raw: raw, vectors: openVectors(raw, 0, schema)}}
}

// Append copies as many of some rows as there is room for, and returns the others. It panics if memory runs out.
func (b *Batch) Append(rows []types.Row) (rest []types.Row) {
	count := min(len(rows), vectorRows-b.rows)
	for column := range b.vectors {
		b.vectors[column].writeAll(b.rows, rows[:count], column)
	}
	b.rows += count
	return rows[count:]
}

// Feed is one pass over a relation that is made while it is read.
type Feed interface {
	// Next returns more rows; nil at the end.
	Next() (*Batch, error)
	Close()
}

// Feed returns a table of about so many rows, in order, with columns c0, c1 and so on. open is called for each scan of it.
func (in *Inputs) Feed(schema []types.Type, rows int, open func() Feed) string {
	return in.feed(&relation{schema: schema, rows: rows, open: func() pass { return fed{open()} }})
}

func (in *Inputs) feed(source *relation) string {
	in.fed = append(in.fed, source)
	return fmt.Sprintf("%s(%d)", relationFunction, in.lend(source))
}

// pass is one scan of a relation.
type pass interface {
	// fill gives a chunk more rows; none at the end.
	fill(duckdb.DataChunk) error
	Close()
}

// pass returns that of one scan, whose state is 0 at first.
func (r *relation) pass(state *int64) pass {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if *state == 0 {
		r.passes = append(r.passes, r.open())
		*state = int64(len(r.passes))
	}
	return r.passes[*state-1]
}

type fed struct{ Feed }

// fill has the chunk share the memory of the next batch.
func (f fed) fill(into duckdb.DataChunk) error {
	batch, err := f.Next()
	if batch == nil {
		duckdb.DataChunkSetSize(into, 0)
		return err
	}
	defer batch.Close()
	duckdb.DataChunkSetSize(batch.raw, duckdb.IdxT(batch.rows))
	for i := range batch.vectors {
		duckdb.VectorReferenceVector(duckdb.DataChunkGetVector(into, duckdb.IdxT(i)), batch.vectors[i].raw)
	}
	duckdb.DataChunkSetSize(into, duckdb.IdxT(batch.rows))
	return nil
}
