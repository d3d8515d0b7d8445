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
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/commitlog"
)

const (
	// Cold keys leave the row store once they are one in purgeShare of the hot ones, since that reads them all.
	purgeShare = 16
	// reclaimPatience is how long Reclaim waits for older snapshots to end.
	reclaimPatience = 2 * time.Second
)

// Publish gives a table another state in the lake, whose files are durable. No version may leave its cold ids that some commit
// still shows. The hot copies of those that join them count as dead. The caller keeps other changes to that state out.
func (s *Store) Publish(ctx context.Context, table *Table, lake *catalog.Lake) error {
	return s.withLatest(table, func(_ *Snapshot, latest *Table) error {
		return s.submitUpkeep(ctx, latest, &commitlog.Upkeep{Lake: lake, Died: lake.Cold.Minus(table.cold.ids).Len()})
	})
}

// Warm copies some versions from the lake to the hot tier, and gives the table a state in which they are not cold.
func (s *Store) Warm(ctx context.Context, table *Table, ids rowid.Set, lake *catalog.Lake) error {
	table.compacting.Lock()
	defer table.compacting.Unlock()
	return s.withLatest(table, func(snapshot *Snapshot, latest *Table) (err error) {
		w := &Writer{store: s, snapshot: snapshot, table: latest, stage: stage{segment: s.newSegment(latest)}}
		upkeep := &commitlog.Upkeep{Lake: lake}
		defer func() {
			if upkeep.Segment == "" || err != nil && !fault.Is(err, fault.Unavailable) {
				w.discardSegment()
			}
			if err != nil && !fault.Is(err, fault.Unavailable) {
				w.discardRowFiles()
			}
		}()
		if err := cmp.Or(w.copyFromLake(ctx, ids, upkeep), w.keyCold(ctx, ids)); err != nil {
			return err
		}
		// Writers need not wait for that.
		if _, err := s.send(ctx, upkeep.Segment, slices.Concat(w.stage.files...)); err != nil {
			return err
		}
		table.turn.Lock()
		defer table.turn.Unlock()
		return s.withLatest(table, func(_ *Snapshot, now *Table) error {
			// The files would bring back the rows that have changed meanwhile.
			if gone := latest.Visible.Minus(now.Visible); gone.Intersect(ids).Len() > 0 {
				if err := w.keyCold(ctx, ids.Minus(gone)); err != nil {
					return err
				}
			}
			upkeep.Files = slices.Concat(w.stage.files...)
			return s.submitUpkeep(ctx, now, upkeep)
		})
	})
}

// copyFromLake stages the versions of which the segments have no copy left.
func (w *Writer) copyFromLake(ctx context.Context, ids rowid.Set, upkeep *commitlog.Upkeep) error {
	left, err := w.collect(ctx, func(_ context.Context, inputs *engine.Inputs) (string, error) {
		sources, err := w.table.hotSources(w.table.Schema, where(inputs, ids))
		return "FROM " + Read{Schema: w.table.Schema, Ordinals: []int{plan.RowID}}.Union(inputs, sources), err
	})
	missing := ids.Minus(left)
	if upkeep.Died = -left.Len(); err != nil || missing.Len() == 0 {
		return err
	}
	var inputs engine.Inputs
	defer inputs.Release()
	source, err := w.table.Scan(ctx, &inputs, Whole(w.table.Schema), missing)
	if err == nil {
		err = w.store.WhileRoom(ctx, func(ctx context.Context) error { return w.stage.segment.Insert(ctx, "FROM "+source) })
	}
	if err != nil {
		return err
	}
	upkeep.Segment, upkeep.Dropped = w.stage.segment.Name(), -missing.Len()
	return w.store.makeDurable(w.stage.segment)
}

// keyCold writes the visible ones of some versions for the row store.
func (w *Writer) keyCold(ctx context.Context, ids rowid.Set) error {
	if w.discardRowFiles(); !w.table.Schema.Keyed() {
		return nil
	}
	p := &keyPass{writer: w}
	err := p.run(ctx, "", func(ctx context.Context, inputs *engine.Inputs) (string, error) {
		source, err := w.table.Scan(ctx, inputs, Whole(w.table.Schema), ids.Intersect(w.table.Visible))
		return "FROM " + source, err
	})
	w.stage.files = [][]string{p.files}
	return cmp.Or(err, w.store.rows.SyncStaged())
}

// purgeKeys removes cold rows from the row store. It waits until every open snapshot has them cold, as the
// sequencer would otherwise take a key that came after an older one for a key that never was.
func (s *Store) purgeKeys(ctx context.Context, _ *Snapshot, latest *Table) error {
	oldest := s.oldest()
	if !oldest.tryRetain() {
		return nil
	}
	defer oldest.Release()
	table := oldest.Table(latest.Schema.ID)
	if table == nil || !table.Schema.Keyed() {
		return nil
	}
	if table.Past.Purged > table.purged.Load() {
		// Another server has purged its own.
		return s.purge(ctx, table)
	} else if table.Past.Purged > table.shrunk {
		// No view of the row store needs those rows any more.
		table.shrunk = table.Past.Purged
		return s.rows.Shrink(ctx, table.Schema.ID)
	}
	if due := table.Past.Evicted - latest.Past.Purged; !s.Leads() || due <= 0 || due*purgeShare < latest.hot.Len() && !latest.urgent {
		return nil
	}
	if err := s.purge(ctx, table); err != nil {
		return err
	}
	return s.submitUpkeep(ctx, latest, &commitlog.Upkeep{Purged: table.Past.Evicted})
}

func (s *Store) purge(ctx context.Context, table *Table) error {
	err := s.rows.Purge(ctx, table.Schema.ID, &s.applying, func() func(id int64) bool {
		now := cmp.Or(s.current.Load().Table(table.Schema.ID), table)
		return func(id int64) bool { return table.cold.ids.Contains(id) && now.cold.ids.Contains(id) }
	})
	if err == nil {
		table.purged.Store(table.Past.Evicted)
	}
	return err
}

// Reclaim frees now what the hot tier has of a table's cold rows. What an open snapshot holds on to is left to compaction.
func (s *Store) Reclaim(ctx context.Context, id catalog.ID) error {
	table := s.current.Load().Table(id)
	if table == nil {
		return nil
	}
	table.compacting.Lock()
	defer table.compacting.Unlock()
	table.urgent = true
	defer func() { table.urgent = false }()
	for _, task := range []func(context.Context, *Snapshot, *Table) error{s.compact, s.purgeKeys, s.purgeKeys} {
		if err := s.withLatest(table, func(snapshot *Snapshot, latest *Table) error { return task(ctx, snapshot, latest) }); err != nil {
			return err
		}
		for start, commit := time.Now(), s.current.Load().Commit; s.oldest().Commit < commit; time.Sleep(memoryPause) {
			if time.Since(start) > min(reclaimPatience, s.Limits.CompactionInterval) {
				return nil
			}
		}
	}
	return errors.Join(s.Checkpoint(), s.removeRetired())
}

// Lakes returns each state in the lake that an open snapshot has, with its table.
func (s *Store) Lakes() map[*catalog.Lake]*catalog.Table {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	lakes := map[*catalog.Lake]*catalog.Table{}
	for snapshot := range s.pinned {
		for _, table := range snapshot.tables {
			if table.Lake != nil {
				lakes[table.Lake] = table.Schema
			}
		}
	}
	return lakes
}

// InLake returns the tables that have a state there, those in the bin too.
func (s *Snapshot) InLake() []*Table {
	return slices.DeleteFunc(slices.Clone(s.tables), func(t *Table) bool { return t.Lake == nil })
}
