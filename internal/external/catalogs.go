// Package external reads the Iceberg and Hive tables that others keep.
package external

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// Options configure Catalogs.
type Options struct {
	*scan.Scanner
	Store  *txn.Store
	Stores *mount.Stores
	Vault  *auth.Vault
	// Footers is how many are kept in memory.
	Footers int
}

// Catalogs has what is known of each external catalog.
type Catalogs struct {
	Options
	footers *footers
	// ctx ends the loads, which outlive the statements that start them.
	ctx     context.Context
	stop    context.CancelFunc
	loading sync.WaitGroup

	mutex sync.Mutex
	open  map[string]*Catalog
}

// Open makes no request.
func Open(options Options) *Catalogs {
	c := &Catalogs{Options: options, footers: newFooters(options.Footers), open: map[string]*Catalog{}}
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c
}

// Close ends the connections. No statement may be running.
func (c *Catalogs) Close() {
	c.stop()
	c.loading.Wait()
	for _, one := range c.open {
		one.close()
	}
}

// Named returns the catalog that has a name now.
func (c *Catalogs) Named(name string) (*Catalog, error) {
	defined, err := c.Store.Catalog().Connection(auth.Catalog, name)
	if err != nil {
		return nil, err
	}
	return c.Of(defined)
}

// Of returns the catalog of a definition.
func (c *Catalogs) Of(defined *catalog.Connection) (*Catalog, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	old := c.open[defined.Name]
	// Each change of the properties seals them anew.
	if old != nil && slices.Equal(old.sealed, defined.Sealed) {
		return old, nil
	}
	properties, err := defined.Unseal(c.Vault, auth.Catalog)
	if err != nil {
		return nil, err
	}
	next, err := c.connect(defined.Name, properties)
	if err != nil {
		return nil, err
	}
	next.access.Local = defined.Local
	if next.sealed, c.open[defined.Name] = defined.Sealed, next; old != nil {
		old.close()
	}
	return next, nil
}

// Check fails unless some properties are those of a catalog that answers.
func (c *Catalogs) Check(ctx context.Context, name string, properties map[string]string) error {
	tried, err := c.connect(name, properties)
	if err != nil {
		return err
	}
	defer tried.close()
	_, err = tried.Databases(ctx)
	return err
}

// Upkeep copies the tables that are in demand and forgets the catalogs that were dropped. It returns how long to rest.
func (c *Catalogs) Upkeep(ctx context.Context) (rest time.Duration) {
	const afterFailure = 5 * time.Second
	c.mutex.Lock()
	open := slices.Collect(maps.Values(c.open))
	maps.DeleteFunc(c.open, func(name string, one *Catalog) bool {
		dropped := c.Store.Catalog().External[name] == nil
		if dropped {
			one.close()
		}
		return dropped
	})
	c.mutex.Unlock()
	for _, one := range open {
		for _, s := range one.slots.Values() {
			table := s.latest()
			if table == nil || !c.IsInDemand(s.id) {
				continue
			}
			if err := c.CopyInDemand(ctx, table.copyable()); fault.Is(err, fault.Stale) {
				table.Expire()
			} else if err != nil && ctx.Err() == nil {
				c.Logger.Warn("a table was not copied into the cache", "table", table.String(), "cause", err)
				rest = afterFailure
			}
		}
	}
	return rest
}
