// Package warm decides what the cache loads ahead and keeps: by request, by pins, by the hot-table policy and by change events.
package warm

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/mount"
)

const upkeepInterval = time.Second / 2

// Options configure a Keeper.
type Options struct {
	*external.Catalogs
	// Percent returns how much of the cache the policy may fill.
	Percent func() int64
	// Interval is the time between the policy's decisions, and Now its clock.
	Interval time.Duration
	Now      func() time.Time
}

// Keeper looks after one cache.
type Keeper struct {
	Options
	Visits Visits
	jobs   jobs
	// imported has the ids of the latest queries that were counted from a log.
	imported *lru.Cache[string, struct{}]
	// wake has the policy decide early.
	wake chan struct{}
	// deciding is held by a pass of the policy, and pinning while the pins are looked up.
	deciding, pinning sync.Mutex

	mutex sync.Mutex
	// pinned has the names of entries and of folders, and chosen those that the policy keeps of each table. All are replaced, never changed.
	pinned    pinned
	chosen    map[Table]map[string]bool
	decisions map[Table]map[string]Decision
}

// Open reads the visits of earlier runs. It makes no request.
func Open(options Options) (*Keeper, error) {
	k := &Keeper{Options: options, wake: make(chan struct{}, 1)}
	k.imported, _ = lru.New[string, struct{}](maxImported) // the size is valid
	k.Visits.now = options.Now
	k.jobs.ctx, k.jobs.stop = context.WithCancel(context.Background())
	return k, k.restoreVisits()
}

// Close ends the jobs.
func (k *Keeper) Close() {
	k.jobs.stop()
	k.jobs.running.Wait()
	k.saveVisits()
}

func (k *Keeper) logger() *slog.Logger { return k.Store.Logger }

// Upkeep applies the policy, follows the change events and makes copies, until ctx ends.
func (k *Keeper) Upkeep(ctx context.Context) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	jobs.Go(func() { k.followAll(ctx) })
	jobs.Go(func() {
		for pause(ctx, max(k.Catalogs.Upkeep(ctx), upkeepInterval), nil) {
		}
	})
	for more := true; more; more = pause(ctx, k.Interval, k.wake) {
		k.Decide(ctx)
		k.saveVisits()
	}
}

// pause reports whether ctx goes on.
func pause(ctx context.Context, duration time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}

func (k *Keeper) decideSoon() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// keep tells the cache what is pinned or chosen, once change has updated that.
func (k *Keeper) keep(change func()) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	change()
	pins, chosen := k.pinned, map[string]bool{}
	for _, names := range k.chosen {
		for name := range names {
			chosen[name] = true
		}
	}
	k.Cache.Keep(func(name string) bool { return chosen[name] || pins.has(name) })
}

// Root returns the place of a mount.
func (k *Keeper) Root(defined *catalog.Connection) (mount.Place, error) {
	properties, err := defined.Unseal(k.Vault, auth.Mount)
	if err != nil {
		return mount.Place{}, err
	}
	return k.Stores.Root(defined.Location, properties)
}

// Changed follows a change to a mount or a catalog that has committed. It evicts what the cache has of one that is gone.
func (k *Keeper) Changed(ctx context.Context, change *catalog.Connected) {
	if change.Old == nil || change.Kind == auth.Volume {
		return
	}
	pins := k.findPins(ctx)
	if k.decideSoon(); change.New != nil {
		return
	}
	if root, err := k.Root(change.Old); change.Kind == auth.Mount && err == nil {
		root.Free(pins.has)
	} else if one, err := k.Of(change.Old); change.Kind == auth.Catalog && err == nil {
		k.Visits.forget(change.Name)
		for _, table := range one.Known() {
			table.DropCopy()
			for _, files := range table.Listed() {
				k.evict(slices.DeleteFunc(files, func(file mount.File) bool { return pins.has(file.Name) }))
			}
		}
	}
}

func (k *Keeper) evict(files []mount.File) {
	for _, file := range files {
		k.Cache.Remove(file.Name)
	}
}
