package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/types"
)

const defaultAheadBytes = 1 << 20

// Stream is a running query. It computes only a little ahead of its reader.
type Stream struct {
	connection *connection
	statement  *duckdb.PreparedStatement
	result     *duckdb.Result
	schema     []types.Type
	finished   bool
}

// ErrAssumption means that a query was not run because an assumption of its inputs no longer held.
var ErrAssumption = errors.New("the data changed while the query was planned")

// Query is a SELECT.
type Query struct {
	SQL string
	// Schema has the types whose physical forms the columns have.
	Schema []types.Type
	// Inputs is needed only if it is optimistic.
	Inputs *Inputs
	// AheadBytes, if set, is how much to compute ahead of the reader.
	AheadBytes int64
	// Resting has it wait for its first rows as ExecLong does.
	Resting bool
}

// Start starts a query.
func (e *Engine) Start(ctx context.Context, query Query) (*Stream, error) {
	c, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	s := &Stream{connection: c, statement: new(duckdb.PreparedStatement), result: new(duckdb.Result), schema: query.Schema}
	if e.work(func() { err = s.start(query) }); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// start plans and runs the query in one transaction. The planner drops filters
// that the statistics make redundant, which is right only for the rows it saw.
func (s *Stream) start(query Query) error {
	c, sql, aheadBytes := s.connection, query.SQL, cmp.Or(query.AheadBytes, defaultAheadBytes)
	if c.aheadBytes != aheadBytes {
		if err := c.exec(fmt.Sprintf("SET streaming_buffer_size = '%dB'", aheadBytes)); err != nil {
			return err
		}
		c.aheadBytes = aheadBytes
	}
	if err := c.exec("BEGIN"); err != nil {
		return err
	}
	if duckdb.Prepare(c.raw, sql, s.statement) == duckdb.StateError {
		return c.failure(duckdb.PrepareError(*s.statement))
	}
	// Planning has looked up each table, and so fixed the transaction's view of its file.
	if !query.Inputs.held() {
		return ErrAssumption
	}
	if query.Resting {
		if err := c.resting(duckdb.PendingPreparedStreaming, *s.statement, s.result); err != nil {
			return err
		}
	} else if duckdb.ExecutePreparedStreaming(*s.statement, s.result) == duckdb.StateError {
		return c.failure(duckdb.ResultError(s.result))
	}
	for i, t := range s.schema {
		if !matches(duckdb.ColumnLogicalType(s.result, duckdb.IdxT(i)), t) {
			return fault.New(fault.Internal, "column %d of the result is not the %s that was planned", i+1, t)
		}
	}
	return nil
}

// Next returns the next chunk of rows, which the caller must close; nil at the end.
func (s *Stream) Next() (*Chunk, error) {
	if s.finished {
		return nil, nil
	}
	var raw duckdb.DataChunk
	if s.connection.engine.work(func() { raw = duckdb.FetchChunk(*s.result) }); raw.Ptr != nil {
		return &Chunk{raw: raw, rows: int(duckdb.DataChunkGetSize(raw)), vectors: openVectors(raw, 0, s.schema)}, nil
	}
	if message := duckdb.ResultError(s.result); message != "" {
		return nil, s.connection.failure(message)
	}
	// An interrupted stream must not pass for a finished one.
	err := s.connection.ctx.Err()
	s.finished = err == nil
	return nil, err
}

// Take returns the next chunks, until they hold the given size; none at the end or on an error.
func (s *Stream) Take(bytes int64) ([]*Chunk, error) {
	var chunks []*Chunk
	for bytes > 0 {
		chunk, err := s.Next()
		if err != nil {
			CloseAll(chunks)
			return nil, err
		}
		if chunk == nil {
			break
		}
		chunks, bytes = append(chunks, chunk), bytes-chunk.Bytes()
	}
	return chunks, nil
}

// CloseAll closes chunks.
func CloseAll(chunks []*Chunk) {
	for _, chunk := range chunks {
		chunk.Close()
	}
}

// Close ends the query, finished or not.
func (s *Stream) Close() {
	duckdb.DestroyResult(s.result)
	duckdb.DestroyPrepare(s.statement)
	// This fails only on a cancelled connection, which is not used again.
	_ = s.connection.exec("ROLLBACK")
	s.connection.release()
}

// Each runs a query and passes each row to visit. The row and its strings are
// valid only during the call.
func (e *Engine) Each(ctx context.Context, sql string, schema []types.Type, visit func(types.Row) error) error {
	stream, err := e.Start(ctx, Query{SQL: sql, Schema: schema})
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		chunk, err := stream.Next()
		if chunk == nil {
			return err
		}
		err = chunk.Each(visit)
		chunk.Close()
		if err != nil {
			return err
		}
	}
}

// Count returns the number of rows in a table.
func (e *Engine) Count(ctx context.Context, table string) (int64, error) {
	return e.Number(ctx, "SELECT count(*) FROM "+table)
}

// Number runs a statement that gives one BIGINT, as COPY does.
func (e *Engine) Number(ctx context.Context, sql string) (count int64, err error) {
	err = e.Each(ctx, sql, []types.Type{bigint}, func(row types.Row) error {
		count = row[0].Int()
		return nil
	})
	return count, err
}

// Chunk is some rows of a result. It may outlive its stream and move between goroutines.
type Chunk struct {
	raw     duckdb.DataChunk
	rows    int
	vectors []vector
}

// Len returns the number of rows.
func (c *Chunk) Len() int { return c.rows }

// Bytes returns about the size of the rows.
func (c *Chunk) Bytes() (bytes int64) {
	for i := range c.vectors {
		bytes += c.vectors[i].size(c.rows)
	}
	return bytes
}

// Read decodes rows, from the given one on, into dst, which is new or holds other
// rows of the result. Their strings are valid until the chunk is closed.
func (c *Chunk) Read(first int, dst []types.Row) {
	for column := range c.vectors {
		c.vectors[column].read(first, dst, column)
	}
}

// blockRows is how many rows Each decodes at once: enough to go column by column, and few enough to stay in cache.
const blockRows = 32

// Each passes each row to visit, for the time of the call.
func (c *Chunk) Each(visit func(types.Row) error) error {
	block := types.NewRows(min(c.rows, blockRows), len(c.vectors))
	for first := 0; first < c.rows; first += blockRows {
		block = block[:min(c.rows-first, blockRows)]
		c.Read(first, block)
		for _, row := range block {
			if err := visit(row); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close frees the rows.
func (c *Chunk) Close() {
	raw := c.raw
	c.raw = duckdb.DataChunk{}
	duckdb.DestroyDataChunk(&raw)
}
