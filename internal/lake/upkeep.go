package lake

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
)

const (
	upkeepInterval = time.Second / 2
	// defaultSync is how often changes to cold partitions are published, unless a table has its own interval.
	defaultSync = "10 MINUTE"
	// Partitions are looked at for their age every ageInterval, or as often as the cooldown is long.
	ageInterval = time.Minute
	// After a failure a job rests for retryPause. A sweep takes at most one part in sweepShare of the time.
	retryPause, sweepShare = 5 * time.Second, 20
)

// Upkeep publishes what is due, moves old partitions, copies what is in demand and deletes what nothing needs, until ctx ends.
func (l *Lake) Upkeep(ctx context.Context) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	looked, known := map[catalog.ID]look{}, map[*catalog.Lake]*catalog.Table{}
	for _, job := range []func() time.Duration{
		func() time.Duration { return l.publishDue(ctx, looked) },
		func() time.Duration { return l.copyAll(ctx) },
		func() time.Duration { return l.sweepIfDue(ctx, &known) },
	} {
		jobs.Go(func() {
			for ctx.Err() == nil {
				select {
				case <-ctx.Done():
				case <-time.After(max(job(), upkeepInterval)):
				}
			}
		})
	}
}

// rest logs a failure, and returns how long to wait after it.
func (l *Lake) rest(ctx context.Context, what string, err error) time.Duration {
	if err == nil || ctx.Err() != nil || errors.Is(err, catalog.ErrChanged) {
		return 0
	}
	l.Store.Logger.Warn(what+" failed, and will be tried again", "cause", err)
	return retryPause
}

// tables returns the tables of the latest snapshot that are in the lake or are to be, without holding it.
func (l *Lake) tables() (tables []*txn.Table, named map[catalog.ID]bool) {
	snapshot := l.Store.Snapshot()
	defer snapshot.Release()
	named = map[catalog.ID]bool{}
	for _, schema := range snapshot.Catalog.Tables() {
		named[schema.ID] = schema.Properties[catalog.Cooldown] != "" || schema.Properties[catalog.SyncInterval] != "" || snapshot.Table(schema.ID).Lake != nil
		if named[schema.ID] {
			tables = append(tables, snapshot.Table(schema.ID))
		}
	}
	return tables, named
}

// look is when upkeep last published a table or looked at the age of its partitions, and what it was like then.
type look struct {
	published, aged, rest time.Time
	commit                uint64
	version               int
}

func (l *Lake) publishDue(ctx context.Context, looked map[catalog.ID]look) time.Duration {
	if !l.Store.Leads() {
		return 0
	}
	tables, named := l.tables()
	maps.DeleteFunc(looked, func(id catalog.ID, _ look) bool { return !named[id] })
	for _, table := range tables {
		id, now := table.Schema.ID, time.Now()
		last := looked[id]
		if now.Before(last.rest) {
			continue
		}
		due, err := l.isDue(ctx, table, &last)
		if due && err == nil {
			if err = l.Tier(ctx, plan.Tiering{Table: id}); err == nil {
				last.published, last.commit, last.version = now, table.Commit, table.Schema.Version+1
			}
		}
		if last.rest = now.Add(l.rest(ctx, "publishing "+table.Schema.Name, err)); err != nil {
			last.aged = time.Time{}
		}
		looked[id] = last
	}
	return 0
}

func (l *Lake) isDue(ctx context.Context, table *txn.Table, last *look) (due bool, err error) {
	schema, lake, now := table.Schema, table.Lake, time.Now()
	interval, _ := schema.Period(catalog.SyncInterval, defaultSync) // they were checked when they were set
	cooldown, _ := schema.Period(catalog.Cooldown, "")
	switch synced := schema.Properties[catalog.SyncInterval] != ""; {
	case !Published(table):
		due = lake != nil || synced
	case lake.Version != schema.Version || lake.Address != l.volume(schema.Volume()).url || isUntidy(table, now):
		due = true
	case synced || slices.Contains(slices.Collect(maps.Values(lake.Placed)), true):
		due = table.Commit > max(lake.Commit, last.commit) && interval.After(time.UnixMicro(max(lake.Time, last.published.UnixMicro()))).Before(now)
	}
	if due || !cooldown.Set || now.Before(cooldown.After(last.aged)) && now.Before(last.aged.Add(ageInterval)) && last.version == schema.Version+1 {
		return due, nil
	}
	last.aged, last.version = now, schema.Version+1
	t := l.tier(schema.ID)
	err = t.withTurn(ctx, func() error {
		return l.prepare(ctx, t, plan.Tiering{Table: schema.ID}, func(p *publication, _ context.Context) error {
			due = !maps.Equal(p.next.Placed, p.table.Lake.Clone().Placed)
			return nil
		})
	})
	return due, err
}

func (l *Lake) copyAll(ctx context.Context) (rest time.Duration) {
	if l.Cache.GiveWay() != nil {
		return 0
	}
	tables, _ := l.tables()
	for _, table := range tables {
		snapshot := l.Store.Snapshot()
		if table = snapshot.Table(table.Schema.ID); table != nil && l.IsInDemand(copyID(table.Schema.ID)) {
			rest = max(rest, l.rest(ctx, "copying "+table.Schema.Name+" into the cache", l.CopyInDemand(ctx, l.copyable(l.volume(table.Schema.Volume()), table.Schema, whole(table.ColdFiles())))))
		}
		snapshot.Release()
	}
	return rest
}

// sweepIfDue sweeps once a state in the lake has gone with its last snapshot, and after each publication.
func (l *Lake) sweepIfDue(ctx context.Context, known *map[*catalog.Lake]*catalog.Table) time.Duration {
	lakes, start := l.Store.Lakes(), time.Now()
	for lake := range *known {
		if lakes[lake] == nil {
			l.littered.Store(true)
		}
	}
	if *known = lakes; !l.Store.Leads() || !l.littered.Swap(false) {
		return 0
	}
	var errs []error
	for _, name := range append(slices.Collect(maps.Keys(l.Store.Catalog().Volumes)), catalog.BuiltInVolume) {
		if home := l.home.taken(); home != "" {
			errs = append(errs, l.sweep(ctx, l.volume(name), home))
		}
	}
	if errors.Join(errs...) != nil {
		l.littered.Store(true)
	}
	return max(sweepShare*time.Since(start), l.rest(ctx, "removing files from the lake", errors.Join(errs...)))
}

// sweep deletes the files in the server's own folder of a volume that no open snapshot needs, on any server.
func (l *Lake) sweep(ctx context.Context, v *volume, home string) error {
	byTable := map[catalog.ID][]string{}
	err := v.Use(ctx, func(store blob.Store, root string) error {
		clear(byTable)
		// A name with a point is that of a write which was cut short.
		for _, names := range []string{"*", ".*"} {
			objects, err := blob.Glob(ctx, store, path.Join(root, home, "*", names))
			if err != nil {
				return err
			}
			for _, object := range objects {
				key, inside := strings.CutPrefix("/"+object.Key, path.Join("/", root, home)+"/")
				if id, err := strconv.ParseUint(path.Dir(key), 10, 64); err == nil && inside {
					byTable[catalog.ID(id)] = append(byTable[catalog.ID(id)], path.Join(home, key))
				}
			}
		}
		return nil
	})
	var useless []string
	for id, keys := range byTable {
		if err == nil {
			keys, err = l.unneeded(ctx, id, keys)
			useless = append(useless, keys...)
		}
	}
	if err == nil && len(useless) > 0 {
		err = l.Store.AwaitOthers(ctx)
	}
	for i := 0; i < len(useless) && err == nil; i++ {
		err = v.Use(ctx, func(store blob.Store, root string) error { return store.Delete(ctx, path.Join(root, useless[i])) })
		for _, name := range l.Cache.Names(useless[i]) {
			l.Cache.Remove(name)
		}
	}
	return err
}

func (l *Lake) unneeded(ctx context.Context, id catalog.ID, listed []string) ([]string, error) {
	needed, t := map[string]bool{}, l.tier(id)
	// With the turn, whatever wrote the listed files has committed them or never will. That is unknown once the store has failed.
	err := t.withTurn(ctx, func() error {
		for lake, schema := range l.Store.Lakes() {
			if schema.ID == id {
				for _, key := range lake.Keys() {
					needed[key] = true
				}
			}
		}
		return l.Store.Health()
	})
	if len(needed) == 0 {
		l.Forget(copyID(id))
	}
	return slices.DeleteFunc(listed, func(key string) bool { return needed[key] }), err
}
