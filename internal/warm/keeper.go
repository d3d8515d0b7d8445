// Package warm decides what the cache loads ahead and keeps: by request, by pins, by the hot-table policy and by change events.
package warm

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/store/disk"
	"github.com/freshetdb/freshet/internal/wait"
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
	// Endpoint is the URL of the S3 API, for other engines. It is set before Upkeep.
	Endpoint string
	Visits   Visits
	jobs     jobs
	// roots has the latest root of each mount's name.
	roots sync.Map
	// imported has the ids of the latest queries that were counted from a log.
	imported *lru.Cache[string, struct{}]
	// wake has the policy decide early.
	wake chan struct{}
	// deciding is held by a pass of the policy, and pinning while the pins are looked up.
	deciding, pinning sync.Mutex
	// tagging guards tags, and retag has them looked at early.
	tagging sync.Mutex
	tags    map[tagged]tag
	retag   chan struct{}

	mutex sync.Mutex
	// pinned has the names of entries and of folders, and chosen those that the policy keeps of each table. All are replaced, never changed.
	pinned    pinned
	chosen    map[Table]map[string]bool
	decisions map[Table]map[string]Decision
}

// Open reads the visits of earlier runs. It makes no request.
func Open(options Options) (*Keeper, error) {
	k := &Keeper{Options: options, wake: make(chan struct{}, 1), retag: make(chan struct{}, 1)}
	k.imported, _ = lru.New[string, struct{}](maxImported) // the size is valid
	k.Visits.now = options.Now
	k.jobs.ctx, k.jobs.stop = context.WithCancel(context.Background())
	return k, errors.Join(k.restoreVisits(), k.restoreTags())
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
		for wait.For(ctx, max(k.Catalogs.Upkeep(ctx), upkeepInterval)) {
		}
	})
	jobs.Go(func() {
		for wait.ForOr(ctx, k.Interval, k.retag) {
			k.Tag(ctx)
		}
	})
	for more := true; more; more = wait.ForOr(ctx, k.Interval, k.wake) {
		k.Decide(ctx)
		signal(k.retag)
		k.saveVisits()
	}
}

func (k *Keeper) decideSoon() { signal(k.wake) }

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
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

// root is the tree of one definition of a mount.
type root struct {
	defined *catalog.Connection
	tree    mount.Tree
}

// save replaces one of the keeper's files.
func (k *Keeper) save(name string, format disk.Format, value any) error {
	content, _ := json.Marshal(value) // strings and numbers cannot fail
	return disk.WriteFile(k.Store.FS, filepath.Join(k.Store.Dir, name), format.Seal(content))
}

// restore reads one, unless it is missing or damaged.
func (k *Keeper) restore(name string, format disk.Format, value any) error {
	content, err := disk.ReadFile(k.Store.FS, filepath.Join(k.Store.Dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		content, _, err = format.Unseal(content)
	}
	if fault.Is(err, fault.Corrupt) {
		k.logger().Warn("a file of the cache's policy starts afresh", "file", name, "cause", err)
		return nil
	} else if err != nil {
		return err
	}
	return json.Unmarshal(content, value)
}

// Root returns the tree of a mount.
func (k *Keeper) Root(defined *catalog.Connection) (tree mount.Tree, err error) {
	if known, found := k.roots.Load(defined.Name); found && known.(root).defined == defined {
		return known.(root).tree, nil
	}
	properties, err := defined.Unseal(k.Vault, auth.Mount)
	if err == nil {
		tree, err = k.Stores.Root(defined.Location, properties)
	}
	if err == nil {
		k.roots.Store(defined.Name, root{defined, tree})
	}
	return tree, err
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
		k.roots.Delete(change.Name)
	} else if one, err := k.Of(change.Old); change.Kind == auth.Catalog && err == nil {
		k.Visits.forget(change.Name)
		k.tagCatalog(ctx, change.Old, false)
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
