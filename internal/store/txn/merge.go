package txn

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/commitlog"
)

// minMerge is the fewest segments that are worth copying into one.
const minMerge = 4

func (s *Store) wakeMerger() {
	select {
	case s.loaded <- struct{}{}:
	default:
	}
}

// mergeAfterLoads keeps each table's segments few: every load or new column adds one, and every scan pays for each.
func (s *Store) mergeAfterLoads(ctx context.Context) {
	for {
		snapshot := s.Snapshot()
		for _, table := range snapshot.tables {
			if err := s.merge(ctx, table); err != nil && ctx.Err() == nil && !errors.Is(err, catalog.ErrChanged) {
				s.Logger.Warn("segments stay apart until the next load", "table", table.Schema.Name, "cause", err)
			}
		}
		snapshot.Release()
		select {
		case <-ctx.Done():
			return
		case <-s.loaded:
		}
	}
}

// merge copies a table's smaller segments into one and swaps it in. The first
// segment takes row changes, so it is left alone. Hidden rows are copied too:
// a cube may still have to retract them.
func (s *Store) merge(ctx context.Context, table *Table) error {
	chosen, err := chooseMerge(ctx, table.segments[1:])
	if len(chosen) == 0 {
		return err
	}
	merged := s.newSegment(table)
	merge := &commitlog.Merge{Segment: merged.Name()}
	for _, segment := range chosen {
		merge.Replaces = append(merge.Replaces, segment.Name())
	}
	var inputs engine.Inputs
	defer inputs.Release()
	some := *table
	some.segments = chosen
	source, err := some.scan(&inputs, table.Schema, columns.List(table.Schema), "", nil)
	if err == nil {
		err = merged.Insert(ctx, "FROM "+source)
	}
	if err == nil {
		err = merged.Checkpoint(0)
	}
	if err == nil {
		err = s.submit(&request{record: commitlog.Record{Writes: []commitlog.Write{{Table: table.Schema.ID, Merge: merge}}}, rules: []int{table.Schema.Rules}})
	}
	if err != nil && !fault.Is(err, fault.Unavailable) {
		return errors.Join(err, merged.Remove())
	}
	return err
}

// chooseMerge returns the most segments, from the smallest up, of which none has
// more rows than the others together. A merge thus at least doubles the segment
// of each row that it copies, and what stays apart grows geometrically.
func chooseMerge(ctx context.Context, segments []*columns.Segment) (chosen []*columns.Segment, err error) {
	if len(segments) < minMerge {
		return nil, nil
	}
	rows := map[*columns.Segment]int64{}
	for _, segment := range segments {
		if rows[segment], err = segment.Count(ctx); err != nil {
			return nil, err
		}
	}
	bySize := slices.SortedFunc(slices.Values(segments), func(a, b *columns.Segment) int { return cmp.Compare(rows[a], rows[b]) })
	var smaller int64
	for i, segment := range bySize {
		if i+1 >= minMerge && rows[segment] <= smaller {
			chosen = bySize[:i+1]
		}
		smaller += rows[segment]
	}
	return chosen, nil
}
