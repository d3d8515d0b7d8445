package lake

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// A file of under one part in smallShare of FileBytes is small. It is merged with rows that are at least half as many as its own.
const smallShare = 16

// publication takes a table, as of one snapshot, to its next state in the lake.
//
// It writes files under new names, and then commits one record that names them. Until then nothing refers
// to them, so a failure at any step leaves only files for the next sweep.
type publication struct {
	*Lake
	mapping
	*backlog
	table      *txn.Table
	partitions *bind.Partitions
	volume     *volume
	folder     string
	now        time.Time

	// mutex guards the rest while partitions are written.
	mutex sync.Mutex
	next  *catalog.Lake
	// removed has the files that leave the snapshot, and retired their keys.
	removed []*catalog.LakeFile
	retired []string
	former  catalog.Former
}

// Tier moves a table's partitions between the tiers, and publishes what has changed. It returns when that is done.
func (l *Lake) Tier(ctx context.Context, order plan.Tiering) error {
	t := l.tier(order.Table)
	err := t.withTurn(ctx, func() error {
		if order.Moves && !order.Cold {
			if err := l.prepare(ctx, t, order, (*publication).warm); err != nil {
				return err
			}
		}
		return l.prepare(ctx, t, order, (*publication).publish)
	})
	if err == nil && order.Cold {
		if err := l.Store.Reclaim(ctx, order.Table); err != nil {
			l.Store.Logger.Warn("the hot copies of cold rows stay for now", "cause", err)
		}
	}
	return err
}

// prepare runs a step on a publication of the latest snapshot, in whose next state the partitions have been placed.
func (l *Lake) prepare(ctx context.Context, t *tier, order plan.Tiering, step func(*publication, context.Context) error) (err error) {
	defer fault.Recover(&err)
	home, err := l.home.take()
	if err != nil {
		return err
	}
	snapshot := l.Store.Snapshot()
	defer snapshot.Release()
	table := snapshot.Table(order.Table)
	if table == nil {
		return catalog.ErrChanged
	}
	p := &publication{
		Lake: l, backlog: &t.backlog, table: table, volume: l.volume(table.Schema.Volume()), now: time.Now(), next: table.Lake.Clone(),
		folder: fmt.Sprint(home, "/", order.Table, "/"),
	}
	if p.partitions, err = bind.PartitionsIn(table.Schema, snapshot.Catalog); err != nil {
		return err
	}
	if err := p.follow(ctx, p); err != nil {
		return err
	}
	p.place(order)
	p.next.Moment, p.next.Version, p.next.Address = snapshot.Moment, table.Schema.Version, p.volume.url
	return step(p, ctx)
}

// place decides which partitions are cold: those that were told to be, and those that are old enough and were told nothing.
func (p *publication) place(order plan.Tiering) {
	keys := p.partitions.Declared()
	if keys == nil {
		keys = slices.Collect(maps.Keys(p.byPartition))
		for _, file := range p.next.Files {
			keys = append(keys, file.Partition)
		}
	}
	was, told := p.next.Placed, map[string]bool{}
	for _, key := range order.Partitions {
		told[key] = true
	}
	p.next.Placed, p.next.Whole = map[string]bool{}, p.next.Whole || order.Whole || p.table.Schema.Properties[catalog.SyncInterval] != ""
	for _, key := range keys {
		if cold, placed := was[key]; order.Moves && (order.Partitions == nil || told[key]) {
			p.next.Placed[key] = order.Cold
		} else if cooldown := p.partitions.Cooldown(key); placed || !cooldown.IsZero() && cooldown.Before(p.now) {
			p.next.Placed[key] = cold || !placed
		}
	}
}

// idsIn returns the ids of a file's rows.
func (p *publication) idsIn(ctx context.Context, file *catalog.LakeFile) (rowid.Set, error) {
	var ids rowid.Builder
	if file.EndID-file.FirstID == file.Rows {
		ids.AddRange(file.FirstID, file.EndID)
		return ids.Set(), nil
	}
	var inputs engine.Inputs
	defer inputs.Release()
	read := txn.Read{Schema: p.table.Schema, Ordinals: []int{plan.RowID}, Once: true}
	sources, err := p.Sources(ctx, &inputs, read, []*catalog.LakeFile{file})
	if err == nil {
		err = p.Store.Engine.Each(ctx, "SELECT "+read.Selection()+" FROM "+sources[0], []types.Type{bigint}, func(row types.Row) error {
			ids.Add(row[0].Int())
			return nil
		})
	}
	return ids.Set(), err
}

// warm brings back the files of the partitions that are to be hot. It leaves all else to a publish.
func (p *publication) warm(ctx context.Context) error {
	var all rowid.Builder
	next := p.table.Lake.Clone()
	for i, file := range next.Files {
		if cold, placed := p.next.Placed[file.Partition]; file.Cold && placed && !cold {
			ids, err := p.idsIn(ctx, file)
			if err != nil {
				return err
			}
			all.AddSet(ids)
			next.Files[i] = new(*file)
			next.Files[i].Cold = false
		}
	}
	if next.Cold = next.Cold.Minus(all.Set()); all.Set().Len() == 0 {
		return nil
	}
	return p.Store.Warm(ctx, p.table, all.Set(), next)
}

func (p *publication) publish(ctx context.Context) (err error) {
	if p.mapping, err = mappingOf(p.table.Schema); err != nil {
		return err
	}
	if err := p.recognize(ctx, p.volume); err != nil {
		return err
	}
	old, files := p.table.Lake.Clone(), map[string][]*catalog.LakeFile{}
	for key := range p.byPartition {
		files[key] = nil
	}
	for _, file := range old.Files {
		files[file.Partition] = append(files[file.Partition], file)
	}
	hidden := old.Published.Minus(p.table.Visible)
	writing, writeCtx := errgroup.WithContext(ctx)
	writing.SetLimit(p.Store.Engine.Threads())
	p.next.Files = nil
	for key := range files {
		writing.Go(func() error { return p.publishPartition(writeCtx, key, files[key], hidden) })
	}
	if err = writing.Wait(); err == nil {
		err = p.commit(ctx, old)
	}
	p.littered.Store(true)
	return err
}

func (p *publication) commit(ctx context.Context, old *catalog.Lake) error {
	slices.SortFunc(p.next.Files, func(a, b *catalog.LakeFile) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.FirstID, b.FirstID))
	})
	if p.former.Until = p.table.Commit; p.former.IDs.Len() > 0 {
		p.next.Former = append(p.next.Former, p.former)
	}
	p.next.Former = slices.DeleteFunc(p.next.Former, func(former catalog.Former) bool {
		forgotten := former.Until <= p.table.Past.Horizon.Commit
		if forgotten {
			p.next.Cold = p.next.Cold.Minus(former.IDs)
		}
		return forgotten
	})
	if !p.next.Whole && len(p.next.Placed) == 0 && p.table.Lake == nil {
		return nil
	}
	changed := !Published(p.table) || old.Version != p.next.Version || old.Address != p.next.Address || p.removed != nil || slices.ContainsFunc(p.next.Files, func(file *catalog.LakeFile) bool { return file.Sequence == 0 })
	if !changed && slices.Equal(old.Files, p.next.Files) && maps.Equal(old.Placed, p.next.Placed) && old.Whole == p.next.Whole && !isUntidy(p.table, p.now) {
		return nil
	}
	if err := p.writeMetadata(ctx, changed); err != nil {
		return err
	}
	return p.Store.Publish(ctx, p.table, p.next)
}

// isUntidy reports whether a table has files in the lake whose time is up.
func isUntidy(table *txn.Table, now time.Time) bool {
	lake := table.Lake
	return len(lake.Retired) > 0 && hasExpired(table.Schema, lake.Retired[0].Time, now) || len(lake.Former) > 0 && lake.Former[0].Until <= table.Past.Horizon.Commit
}

// isOutdated reports whether a file lacks a column that is not NULL in its rows, which Iceberg has no way to say.
// So is one that has a column's name for another, since some engines match their filters by name.
func isOutdated(file *catalog.LakeFile, schema *catalog.Table) bool {
	places := placesIn(file, schema)
	for ordinal, column := range schema.Columns {
		if place, name := places[ordinal], nameSum(column); place == 0 && column.Missing != nil || (place == 0 || file.Names[place-1] != name) && slices.Contains(file.Names, name) {
			return true
		}
	}
	return false
}

// publishPartition writes a partition's new rows, with those of its files that are outdated, small or have hidden rows.
func (p *publication) publishPartition(ctx context.Context, key string, files []*catalog.LakeFile, hidden rowid.Set) (err error) {
	defer fault.Recover(&err)
	// A partition that was dropped has no place, and its files have no rows to write.
	cold := p.next.Placed[key]
	shown := cold || p.next.Whole
	var rows rowid.Set
	if shown {
		rows = p.byPartition[key]
	}
	slices.SortFunc(files, func(a, b *catalog.LakeFile) int { return cmp.Compare(a.Rows, b.Rows) })
	for _, file := range files {
		goes := !shown || isOutdated(file, p.table.Schema) || file.Size < p.Limits.FileBytes/smallShare && file.Rows <= 2*rows.Len()
		var ids rowid.Set
		if goes || cold && !file.Cold || hidden.Overlaps(file.FirstID, file.EndID) {
			if ids, err = p.idsIn(ctx, file); err != nil {
				return err
			}
		}
		if visible := ids.Intersect(p.table.Visible); !goes && visible.Len() == ids.Len() {
			p.keep(file, cold || file.Cold, ids)
		} else if p.remove(file, ids); shown || file.Cold {
			rows, cold = rows.Union(visible), cold || file.Cold && visible.Len() > 0
		}
	}
	if rows.Len() == 0 {
		return nil
	}
	written, err := p.write(ctx, rows)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, file := range written {
		file.Partition, file.Cold, p.next.Files = key, cold, append(p.next.Files, file)
	}
	if p.next.Published = p.next.Published.Union(rows); cold {
		p.next.Cold = p.next.Cold.Union(rows)
	}
	return err
}

// keep leaves a file in the next state. One that goes cold needs its ids.
func (p *publication) keep(file *catalog.LakeFile, cold bool, ids rowid.Set) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if cold != file.Cold {
		file = new(*file)
		file.Cold, p.next.Cold = true, p.next.Cold.Union(ids)
	}
	p.next.Files = append(p.next.Files, file)
}

// remove takes a file out of the next state. A cold one stays for the history of its hidden rows.
func (p *publication) remove(file *catalog.LakeFile, ids rowid.Set) {
	hidden := ids.Minus(p.table.Visible)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	published := p.next.Published.Edit()
	published.RemoveSet(ids)
	p.next.Published, p.removed, p.retired = published.Set(), append(p.removed, file), append(p.retired, file.Key)
	if file.Cold && hidden.Len() > 0 {
		p.former.Files, p.former.IDs = append(p.former.Files, file), p.former.IDs.Union(hidden)
	}
}
