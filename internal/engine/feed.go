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
	source := &relation{schema: schema, rows: rows, open: open}
	in.fed = append(in.fed, source)
	return fmt.Sprintf("%s(%d)", relationFunction, in.lend(source))
}

// feed returns that of one scan, whose state is 0 at first.
func (r *relation) feed(state *int64) Feed {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if *state == 0 {
		r.feeds = append(r.feeds, r.open())
		*state = int64(len(r.feeds))
	}
	return r.feeds[*state-1]
}

// take has a chunk share the memory of a feed's next batch.
func take(feed Feed, into duckdb.DataChunk) error {
	batch, err := feed.Next()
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
