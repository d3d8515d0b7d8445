package txn

import (
	"fmt"
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/rows"
)

// draft is the next snapshot while durable records are applied to it. Commits
// and recovery both go through here, and nothing else changes a table.
type draft struct {
	store *Store
	next  *Snapshot
	edits []*edit
	// batch is nil while the records are ones that the row store already has.
	batch *rows.Batch
}

// edit is a table that the draft has changed.
type edit struct {
	Delta
	visible rowid.Builder
	// hot is of use only if the table has cold rows.
	hot    rowid.Builder
	loaded bool
	steps  steps
}

// apply applies consecutive records and publishes the result. One that is
// more than row changes comes alone. The row store has the commits up to rowsApplied.
func (s *Store) apply(records []*commitlog.Record, rowsApplied uint64) error {
	s.applying.Lock()
	defer s.applying.Unlock()
	previous := s.current.Load()
	d := draft{store: s, next: &Snapshot{Catalog: previous.Catalog, tables: slices.Clone(previous.tables)}}
	for _, record := range records {
		if d.batch == nil && record.Commit > rowsApplied {
			d.batch = s.rows.Batch()
		}
		if err := d.record(record); err != nil {
			return err
		}
	}
	if d.batch != nil {
		for _, e := range d.edits {
			if id := e.Table.Schema.ID; len(e.steps) > 0 && d.next.Table(id) != nil {
				d.batch.Remember(id, e.Table.Commit, e.steps)
			}
		}
		if err := d.batch.Apply(d.next.Commit); err != nil {
			return err
		}
	}
	subscriber := s.subscriber.Load()
	for _, e := range d.edits {
		if e.Table.Visible, e.Table.hot = e.visible.Set(), e.hot.Set(); e.Table.cold.ids.Len() == 0 {
			e.Table.hot = e.Table.Visible
		}
		if subscriber != nil && !e.loaded {
			(*subscriber)(e.Delta)
		}
	}
	s.publish(d.next)
	return nil
}

func (d *draft) record(record *commitlog.Record) error {
	d.next.Moment = catalog.Moment{Commit: record.Commit, Time: record.Time}
	for _, write := range record.Writes {
		if err := d.write(write); err != nil {
			return err
		}
	}
	for i := 0; i < len(record.Marks) && d.batch != nil; i++ {
		d.batch.Mark(record.Marks[i])
	}
	if record.Definition != nil {
		return d.define(record.Definition)
	}
	return nil
}

func (d *draft) write(write commitlog.Write) (err error) {
	if write.Upkeep != nil {
		return d.upkeep(write.Table, write.Upkeep)
	}
	e := d.edit(write)
	if write.Locked.Len() > 0 || e.Table.locks != nil {
		d.remember(e.Table, write.Locked)
	}
	if e.steps.begin(d.next.Moment); write.Load != nil {
		err = d.load(e, write.Load)
	} else {
		d.change(e, write.Changes)
	}
	if e.steps.end(); d.batch == nil {
		e.steps = e.steps[:0]
	}
	return err
}

func (d *draft) edit(write commitlog.Write) *edit {
	at, _ := d.next.find(write.Table)
	table := d.next.tables[at]
	index := slices.IndexFunc(d.edits, func(e *edit) bool { return e.Table == table })
	if index < 0 {
		index, d.next.tables[at] = len(d.edits), new(*table)
		d.edits = append(d.edits, &edit{Table: d.next.tables[at], Since: table.Commit, visible: table.Visible.Edit(), hot: table.hot.Edit()})
	}
	d.next.tables[at].Commit, d.next.tables[at].number = d.next.Commit, max(table.number, write.Number)
	table.NoteNumber(write.Number)
	return d.edits[index]
}

func (d *draft) change(e *edit, changes []commitlog.Change) {
	table := e.Table
	for i := range changes {
		change := &changes[i]
		if change.Before.Row != "" {
			e.visible.Remove(change.Before.ID)
			e.steps.note(hidden, change.Before.ID, change.Before.ID+1)
		}
		if change.After.Row != "" {
			e.visible.Add(change.After.ID)
			e.steps.note(shown, change.After.ID, change.After.ID+1)
			table.stored, table.endID = table.stored+1, max(table.endID, change.After.ID+1)
		}
		if table.cold.ids.Len() > 0 {
			e.changeHot(change)
		}
		if change.Key != "" && d.batch != nil {
			d.batch.Put(change)
		}
		if change.Key != "" && change.After.Row == "" {
			table.Past.Deleted++
		}
	}
	table.segments[0].Enqueue(d.next.Commit, changes)
	if e.Changes == nil {
		e.Changes = slices.Clip(changes)
	} else {
		e.Changes = append(e.Changes, changes...)
	}
}

func (e *edit) changeHot(change *commitlog.Change) {
	if change.Before.Row != "" {
		e.hot.Remove(change.Before.ID)
	}
	if change.After.Row != "" {
		e.hot.Add(change.After.ID)
	}
}

func (d *draft) load(e *edit, load *commitlog.Load) error {
	table := e.Table
	if load.Segment != "" {
		segment, err := d.store.columns.Attach(load.Segment, table.Schema)
		if err != nil {
			return err
		}
		// A table's first load takes its row changes too, so that it stays one segment.
		if table.stored == 0 && segment.Holds(table.Schema) {
			d.retireSegments(table)
			table.segments = nil
		}
		table.segments = append(slices.Clip(table.segments), segment)
	}
	for _, files := range load.Files {
		if err := d.ingest(files); err != nil {
			return err
		}
	}
	table.stored, table.endID, e.loaded = table.stored+load.Stored, max(table.endID, load.EndID), true
	if len(load.Files) > 1 || load.Segment == "" {
		table.Past.Deleted += load.Removed.Len()
	}
	table.Past.Dead += load.Stored - load.Added.Len()
	// A blind load may name rows that went while it ran.
	e.steps.noteSet(hidden, load.Removed.Intersect(e.visible.Set()))
	e.steps.noteSet(shown, load.Added)
	e.visible.RemoveSet(load.Removed)
	if e.visible.AddSet(load.Added); table.cold.ids.Len() > 0 {
		e.hot.RemoveSet(load.Removed)
		e.hot.AddSet(load.Added)
	}
	d.store.WantCheckpoint()
	return nil
}

func (d *draft) ingest(files []string) error {
	d.store.retire(retired{commit: d.next.Commit, staged: files})
	if d.batch == nil {
		return nil
	}
	return d.store.rows.Ingest(files)
}

// upkeep changes no row, so the table's Commit stays.
func (d *draft) upkeep(id catalog.ID, upkeep *commitlog.Upkeep) error {
	at, _ := d.next.find(id)
	table := new(*d.next.tables[at])
	table.Past.Dead += upkeep.Died
	switch d.next.tables[at] = table; {
	case upkeep.Lake != nil:
		return d.publish(table, upkeep)
	case upkeep.Purged > 0:
		table.Past.Purged = upkeep.Purged
	case upkeep.Roll:
		d.roll(table)
	case upkeep.Replaces != nil:
		return d.swap(table, upkeep)
	default:
		if d.batch != nil {
			d.batch.Forget(id, table.Past.Horizon.Commit, upkeep.Horizon.Commit)
		}
		table.Past.Horizon = upkeep.Horizon
	}
	return nil
}

func (d *draft) publish(table *Table, upkeep *commitlog.Upkeep) error {
	table.Past.Dead, table.Past.Evicted = max(table.Past.Dead, 0), table.Past.Evicted+max(upkeep.Died, 0)
	if table.setLake(upkeep.Lake); upkeep.Files != nil {
		if err := d.ingest(upkeep.Files); err != nil {
			return err
		}
	}
	if upkeep.Segment == "" {
		return nil
	}
	table.stored -= upkeep.Dropped
	return d.swap(table, upkeep)
}

func (d *draft) swap(table *Table, upkeep *commitlog.Upkeep) error {
	old := retired{commit: d.next.Commit}
	table.segments = slices.DeleteFunc(slices.Clone(table.segments), func(segment *columns.Segment) bool {
		replaced := slices.Contains(upkeep.Replaces, segment.Name())
		if replaced {
			old.segments = append(old.segments, segment)
		}
		return replaced
	})
	if upkeep.Segment != "" {
		copied, err := d.store.columns.Attach(upkeep.Segment, table.Schema)
		if err != nil {
			return err
		}
		table.segments = append(table.segments, copied)
	}
	if past := &table.Past; upkeep.Dropped > 0 {
		table.stored, past.Dead = table.stored-upkeep.Dropped, max(past.Dead-upkeep.Dropped, 0)
		if past.Compacted = d.next.Time; upkeep.Global {
			past.Global++
		} else {
			past.Local++
		}
	}
	d.store.retire(old)
	d.store.WantCheckpoint()
	return nil
}

func (d *draft) retireSegments(table *Table) {
	d.store.retire(retired{commit: d.next.Commit, segments: table.segments})
}

func (d *draft) define(change *catalog.Change) (err error) {
	next, previous := d.next, d.next.Catalog
	if next.Catalog, err = next.Catalog.Apply(change, catalog.ID(next.Commit)); err != nil {
		return err
	}
	defined := map[catalog.ID]bool{}
	for _, schema := range next.Catalog.Stored() {
		defined[schema.ID] = true
		at, found := next.find(schema.ID)
		if !found {
			next.tables = slices.Insert(next.tables, at, &Table{Commit: next.Commit, Past: Past{Named: next.Moment}, shared: &shared{store: d.store}})
		}
		if table := next.tables[at]; table.Schema != schema {
			if !slices.ContainsFunc(d.edits, func(e *edit) bool { return e.Table == table }) {
				next.tables[at] = new(*table)
			}
			d.adopt(next.tables[at], schema)
			d.inherit(next.tables[at])
			// How a statement filled a scratch table is no part of the history of the name that it takes.
			if previous.InBin(catalog.Scratch, func(entry *catalog.Binned) bool { return entry.ID == schema.ID }) != nil {
				next.tables[at].Past.Named = next.Moment
			}
		}
	}
	next.tables = slices.DeleteFunc(next.tables, func(table *Table) bool {
		if defined[table.Schema.ID] {
			return false
		}
		if d.retireSegments(table); d.batch != nil {
			d.batch.DropTable(table.Schema.ID)
		}
		if table.Visible.Len() > 0 {
			d.store.WantCheckpoint()
		}
		return true
	})
	return nil
}

// inherit has a table that takes another's place keep its partitions in the same tiers.
func (d *draft) inherit(table *Table) {
	if previous := d.next.Table(table.Schema.Previous); table.Lake == nil && previous != nil && previous.Lake != nil {
		table.Lake = &catalog.Lake{Placed: previous.Lake.Placed, Whole: previous.Lake.Whole}
	}
}

// adopt gives a table a schema. Nothing stored is touched: if there are new columns, row changes go to a new segment.
func (d *draft) adopt(table *Table, schema *catalog.Table) {
	table.Schema, table.Layout = schema, schema.Layout()
	if len(table.segments) > 0 && table.segments[0].Holds(schema) {
		return
	}
	if table.stored == 0 {
		d.retireSegments(table)
		table.segments = nil
	}
	d.roll(table)
}

// roll gives a table a new segment for its row changes.
func (d *draft) roll(table *Table) {
	first := d.store.columns.Create(fmt.Sprintf("T%dc%d", table.Schema.ID, d.next.Commit), table.Schema)
	table.segments = append([]*columns.Segment{first}, table.segments...)
}
