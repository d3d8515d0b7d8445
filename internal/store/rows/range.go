package rows

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/types"
)

// Span is the keys in [First, End).
type Span struct{ First, End []byte }

// Contains reports whether a key is in the span.
func (s Span) Contains(key string) bool { return key >= string(s.First) && key < string(s.End) }

// SpanOf returns the keys from those that start with some values to those that start with others, both included.
func SpanOf(table *catalog.Table, first, last []types.Value) Span {
	prefix := func(values []types.Value) []byte {
		key := binary.AppendUvarint(nil, uint64(table.ID))
		for i := range values {
			key = appendKeyValue(key, &table.Columns[table.Key[i]], &values[i])
		}
		return key
	}
	// A table's id does not end in 0xff.
	end := prefix(last)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return Span{prefix(first), end}
}

// Range passes visit each key of a span with its image, until it returns false. The key is valid during the call.
func (v View) Range(span Span, reverse bool, visit func(key []byte, image commitlog.Image) bool) error {
	return v.each(span, reverse, func(key, value []byte) bool { return visit(key, imageOf(value)) })
}

func (v View) each(span Span, reverse bool, visit func(key, value []byte) bool) error {
	if bytes.Compare(span.First, span.End) >= 0 {
		return nil
	}
	it, err := v.snapshot.NewIter(&pebble.IterOptions{LowerBound: span.First, UpperBound: span.End})
	if err != nil {
		return err
	}
	start, step := it.First, it.Next
	if reverse {
		start, step = it.Last, it.Prev
	}
	for more := start(); more; more = step() {
		var value []byte
		if value, err = it.ValueAndErr(); err != nil || !visit(it.Key(), value) {
			break
		}
	}
	return readFailure(errors.Join(err, it.Close()))
}

// sweepKeys is how many marks are removed while writers wait.
const sweepKeys = 128

// Sweep removes the marks of deleted keys that a view has of a table, and the store still has. writers keeps other changes out.
func (s *Store) Sweep(ctx context.Context, seen View, table catalog.ID, writers sync.Locker) error {
	var marks [][2][]byte
	var err error
	flush := func() bool {
		writers.Lock()
		defer writers.Unlock()
		err, marks = s.remove(marks), marks[:0]
		return err == nil
	}
	readErr := seen.each(SpanOf(&catalog.Table{ID: table}, nil, nil), false, func(key, value []byte) bool {
		if _, size := binary.Uvarint(value); size == len(value) {
			marks = append(marks, [2][]byte{slices.Clone(key), slices.Clone(value)})
		}
		return ctx.Err() == nil && (len(marks) < sweepKeys || flush())
	})
	if err == nil {
		flush()
	}
	return errors.Join(err, readErr)
}

// remove deletes the keys that still have the given values.
func (s *Store) remove(entries [][2][]byte) error {
	batch := s.db.NewBatch()
	it, err := s.db.NewIter(nil)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if it.SeekGE(entry[0]) && bytes.Equal(it.Key(), entry[0]) && bytes.Equal(it.Value(), entry[1]) {
			_ = batch.Delete(entry[0], nil) // only an indexed batch can fail
		}
	}
	return errors.Join(it.Close(), batch.Commit(pebble.NoSync), batch.Close())
}
