package rows

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/freshetdb/freshet/internal/catalog"
)

const (
	// purgeKeys is how many keys are looked at while writers wait.
	purgeKeys = 4096
	// A run of at least rangeKeys is deleted as a range. Ranges slow down each read of the memory table, which takes those of rangesPerFlush turns.
	rangeKeys, rangesPerFlush = 64, 256
)

// Purge removes some of a table's rows, and leaves no marks. While writers keeps other changes out, it asks choose for a test of their ids.
func (s *Store) Purge(ctx context.Context, table catalog.ID, writers sync.Locker, choose func() func(id int64) bool) (err error) {
	span := SpanOf(&catalog.Table{ID: table}, nil, nil)
	for turn := 1; span.First != nil && err == nil; turn++ {
		writers.Lock()
		span.First, err = s.purge(span, choose())
		if writers.Unlock(); err == nil && (turn%rangesPerFlush == 0 || span.First == nil) {
			err = s.Flush()
		}
		err = errors.Join(err, ctx.Err())
	}
	return err
}

// purge takes one turn, and returns the key at which the next starts; nil at the end.
func (s *Store) purge(span Span, chosen func(id int64) bool) (next []byte, err error) {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: span.First, UpperBound: span.End})
	if err != nil {
		return nil, err
	}
	// Only an indexed batch can fail. run has the first keys of a run, and last its last.
	batch, run, last := s.db.NewBatch(), [][]byte(nil), []byte(nil)
	endRun := func() {
		if len(run) == rangeKeys {
			_, run = batch.DeleteRange(run[0], append(last, 0), nil), nil
		}
		for _, key := range run {
			_ = batch.Delete(key, nil)
		}
		run = run[:0]
	}
	it.First()
	for seen := 0; it.Valid() && seen < purgeKeys; seen++ {
		if id, size := binary.Uvarint(it.Value()); size == len(it.Value()) || !chosen(int64(id)) {
			endRun()
		} else if last = append(last[:0], it.Key()...); len(run) < rangeKeys {
			run = append(run, slices.Clone(last))
		}
		it.Next()
	}
	if endRun(); it.Valid() {
		next = slices.Clone(it.Key())
	}
	return next, readFailure(errors.Join(it.Close(), batch.Commit(pebble.NoSync), batch.Close()))
}

// Shrink gives back the room of a table's removed rows.
func (s *Store) Shrink(ctx context.Context, table catalog.ID) error {
	span := SpanOf(&catalog.Table{ID: table}, nil, nil)
	return s.db.Compact(ctx, span.First, span.End, false)
}
