package txn

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/disk"
)

const (
	// minMerge is the fewest segments that are worth copying into one.
	minMerge = 4
	// A table is compacted whole once one version in globalShare is dead. Before that, a segment is once one in localShare is.
	globalShare, localShare = 4, 2
	// Finding those segments reads the history and every id. It waits for new dead versions in proportion to both.
	historyPerLook, storedPerLook = 4, 64
	// deadBytes of wide rows are worth a compaction, however few they are.
	deadBytes = 16 << 20
)

// Arranger sorts a table expression of row ids and all of a table's columns as the table is best stored.
type Arranger func(ctx context.Context, inputs *engine.Inputs, schema *catalog.Table, source string) (string, error)

func (s *Store) wakeCompactor() {
	select {
	case s.loaded <- struct{}{}:
	default:
	}
}

// compactRegularly keeps each table's history within its retention, its dead versions few, and its segments
// few: every load or new column adds one, and every scan pays for each.
func (s *Store) compactRegularly(ctx context.Context) {
	ticker := time.NewTicker(s.Limits.CompactionInterval)
	defer ticker.Stop()
	for due := false; ; {
		for _, table := range s.current.Load().tables {
			tasks := []func(context.Context, *Snapshot, *Table) error{s.forget, s.compact, s.sweepKeys, s.purgeKeys, s.merge}
			if !s.Leads() {
				tasks = tasks[2:4]
			} else if !due {
				tasks = tasks[len(tasks)-1:]
			}
			if !table.compacting.TryLock() {
				continue
			}
			for _, task := range tasks {
				err := s.withLatest(table, func(snapshot *Snapshot, latest *Table) error { return task(ctx, snapshot, latest) })
				if err != nil && ctx.Err() == nil && !errors.Is(err, catalog.ErrChanged) {
					s.Logger.Warn("compaction failed and will be tried again", "table", table.Schema.Name, "cause", err)
				}
			}
			table.compacting.Unlock()
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			due = s.Health() == nil
		case <-s.loaded:
			due = false
		}
	}
}

func (s *Store) withLatest(table *Table, work func(*Snapshot, *Table) error) error {
	snapshot := s.Snapshot()
	defer snapshot.Release()
	latest := snapshot.Table(table.Schema.ID)
	if latest == nil {
		return catalog.ErrChanged
	}
	return work(snapshot, latest)
}

func (s *Store) submitUpkeep(ctx context.Context, table *Table, upkeep *commitlog.Upkeep) error {
	write := commitlog.Write{Table: table.Schema.ID, Upkeep: upkeep}
	marks, err := s.send(ctx, upkeep.Segment, upkeep.Files)
	if err != nil {
		return err
	}
	return s.submit(&request{record: commitlog.Record{Writes: []commitlog.Write{write}, Marks: marks}, rules: []int{table.Schema.Rules}})
}

// compact drops dead versions, if there are enough.
func (s *Store) compact(ctx context.Context, snapshot *Snapshot, table *Table) error {
	dead := min(table.Past.Dead, table.stored)
	remembered, fresh := table.stored-dead-table.hot.Len(), dead-table.deadAtLook
	global := dead*globalShare >= table.stored || table.urgent
	if dead == 0 || !table.urgent && dead < s.Limits.DeadRows && table.hotBytes()/table.stored*dead < deadBytes ||
		!global && (fresh*historyPerLook < remembered || fresh*storedPerLook < table.stored) {
		return nil
	}
	_, removed, err := snapshot.since(ctx, table, table.Past.Horizon)
	if err != nil {
		return err
	}
	kept, chosen := table.hot.Edit(), table.segments
	if kept.AddSet(removed.Minus(table.cold.ids)); !global {
		if chosen, table.deadAtLook, err = s.mostlyDead(ctx, table, kept.Set()); err != nil || len(chosen) == 0 {
			return err
		}
	}
	if chosen[0] == table.segments[0] {
		if err := s.submitUpkeep(ctx, table, &commitlog.Upkeep{Roll: true}); err != nil {
			return err
		}
	}
	return s.withLatest(table, func(_ *Snapshot, rolled *Table) error {
		// Rows may have come before the roll.
		kept.AddRange(table.endID, rolled.endID)
		if global {
			table.deadAtLook = 0
		}
		some := *rolled
		some.Past.Dead = table.Past.Dead
		return s.rewrite(ctx, &some, chosen, new(kept.Set()), global)
	})
}

// sweepKeys removes the marks of deleted keys from the row store, once there are many that every open snapshot has seen.
func (s *Store) sweepKeys(ctx context.Context, _ *Snapshot, latest *Table) error {
	oldest := s.oldest()
	if !oldest.tryRetain() {
		return nil
	}
	defer oldest.Release()
	table := oldest.Table(latest.Schema.ID)
	if table == nil || table.Past.Deleted-table.swept < max(s.Limits.DeadRows, table.Visible.Len()/globalShare) {
		return nil
	}
	table.swept = table.Past.Deleted
	return s.rows.Sweep(ctx, oldest.rows, table.Schema.ID, &s.applying)
}

// mostlyDead returns the segments for a local compaction, and counts the dead versions in the others.
func (s *Store) mostlyDead(ctx context.Context, table *Table, kept rowid.Set) (chosen []*columns.Segment, left int64, err error) {
	var inputs engine.Inputs
	defer inputs.Release()
	// Later commits may be adding to the first segment.
	ids := kept.Edit()
	for _, segment := range table.segments {
		all, err := table.count(ctx, segment)
		if err != nil {
			return nil, 0, err
		}
		if all == 0 {
			continue
		}
		ids.AddRange(table.endID, table.lastID.Load()+1)
		alive, err := s.Engine.Count(ctx, segment.Table()+where(&inputs, ids.Set()))
		if err != nil {
			return nil, 0, err
		}
		if dead := max(all-alive, 0); dead*localShare >= all {
			chosen = append(chosen, segment)
		} else {
			left += dead
		}
	}
	return chosen, left, nil
}

func (t *Table) count(ctx context.Context, segment *columns.Segment) (int64, error) {
	if err := segment.CatchUp(t.Commit); err != nil {
		return 0, err
	}
	return segment.Count(ctx)
}

// merge copies a table's smaller segments into one, dead versions and all. The first takes row changes, so it is left alone.
func (s *Store) merge(ctx context.Context, _ *Snapshot, table *Table) error {
	chosen, err := chooseMerge(ctx, table.segments[1:])
	if len(chosen) == 0 {
		return err
	}
	return s.rewrite(ctx, table, chosen, nil, false)
}

// rewrite copies segments that take no more rows into one, and swaps it in. If kept is given, it copies only those versions.
func (s *Store) rewrite(ctx context.Context, table *Table, chosen []*columns.Segment, kept *rowid.Set, global bool) error {
	upkeep, bytes := &commitlog.Upkeep{Global: global}, int64(0)
	for _, segment := range chosen {
		count, err := table.count(ctx, segment)
		if err != nil {
			return err
		}
		upkeep.Replaces, upkeep.Dropped = append(upkeep.Replaces, segment.Name()), upkeep.Dropped+count
		bytes += segment.Bytes()
	}
	// A copy that cannot finish would only take the room of writes, again and again.
	if free, reserve := s.Room(); free-reserve < bytes-bytes/max(upkeep.Dropped, 1)*min(table.Past.Dead, upkeep.Dropped) {
		return disk.Full(free, reserve+bytes)
	}
	some, copied := *table, s.newSegment(table)
	some.segments = chosen
	count, err := s.copyRows(ctx, &some, copied, kept, global)
	if upkeep.Dropped -= count; err == nil && count > 0 {
		upkeep.Segment, err = copied.Name(), s.makeDurable(copied)
	}
	if global {
		upkeep.Died = upkeep.Dropped - table.Past.Dead // what the estimate was off by
	}
	if err == nil {
		err = s.submitUpkeep(ctx, table, upkeep)
	}
	if count == 0 || err != nil && !fault.Is(err, fault.Unavailable) {
		return errors.Join(err, copied.Remove())
	}
	return err
}

func (s *Store) copyRows(ctx context.Context, from *Table, to *columns.Segment, kept *rowid.Set, sorted bool) (int64, error) {
	var inputs engine.Inputs
	defer inputs.Release()
	filter := ""
	if kept != nil {
		filter = where(&inputs, *kept)
	}
	sources, err := from.hotSources(from.Schema, filter)
	source := Whole(from.Schema).Union(&inputs, sources)
	if inputs.Tables = append(inputs.Tables, from); err == nil && sorted {
		source, err = s.Arrange(ctx, &inputs, from.Schema, source)
	}
	if err == nil {
		err = s.WhileRoom(ctx, func(ctx context.Context) error { return to.Insert(ctx, "FROM "+source) })
	}
	if err != nil {
		return 0, err
	}
	return to.Count(ctx)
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
