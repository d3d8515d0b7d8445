// Package cube keeps materialized aggregates exact under every write, and
// answers queries from them.
package cube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/store/txn"
)

const foldInterval = 100 * time.Millisecond

var errDropped = errors.New("it was dropped")

// Set is the cubes of one store. They are derived data: nothing of them is
// stored, and they are built again from their tables at each start.
type Set struct {
	tables    *txn.Store
	engine    *engine.Engine
	logger    *slog.Logger
	cubeBytes int64
	partsMade atomic.Int64

	// members is replaced whole, under mutex, so that readers need no lock.
	members atomic.Pointer[[]member]
	mutex   sync.Mutex

	stop    context.CancelFunc
	folding sync.WaitGroup
}

type member struct {
	*cube
	stored *catalog.Cube
}

// Open builds the store's cubes and starts to maintain them. A cube keeps at most cubeBytes in Go's memory.
func Open(ctx context.Context, store *txn.Store, cubeBytes int64) (*Set, error) {
	s := &Set{tables: store, engine: store.Engine, logger: store.Logger, cubeBytes: cubeBytes}
	snapshot := store.Snapshot()
	defer snapshot.Release()
	var members []member
	for _, stored := range snapshot.Catalog.Cubes() {
		c, err := s.build(ctx, stored, snapshot)
		if c == nil || ctx.Err() != nil {
			return nil, fmt.Errorf("materialized view %s: %w", stored.Name, err)
		}
		members = append(members, member{c, stored})
	}
	s.members.Store(&members)
	store.Subscribe(func(delta txn.Delta) {
		for _, m := range *s.members.Load() {
			if m.table.ID == delta.Table.Schema.ID {
				m.enqueue(delta)
			}
		}
	})
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stop = stop
	s.folding.Go(func() { s.foldRegularly(background) })
	return s, nil
}

// Close stops the background fold.
func (s *Set) Close() {
	s.stop()
	s.folding.Wait()
}

// build returns a cube if its definition is good, even when its rows are not.
func (s *Set) build(ctx context.Context, stored *catalog.Cube, snapshot *txn.Snapshot) (*cube, error) {
	d, err := define(stored, snapshot.Catalog)
	if err != nil {
		return nil, err
	}
	c := s.newCube(stored.Name, d)
	return c, c.advance(ctx, snapshot.Table(d.table.ID))
}

// Create builds a cube and then commits its definition. Writes go on meanwhile.
func (s *Set) Create(ctx context.Context, change *catalog.Change) error {
	wanted := change.CreateCube
	snapshot := s.tables.Snapshot()
	defer snapshot.Release()
	if _, err := snapshot.Catalog.Apply(change, 0); err != nil {
		return err
	}
	c, err := s.build(ctx, wanted, snapshot)
	if err != nil {
		return fmt.Errorf("materialized view %s: %w", wanted.Name, err)
	}
	return s.define(change, c)
}

// Define commits a change to the catalog that creates no cube, and lets go of the cubes that it drops.
func (s *Set) Define(change *catalog.Change) error { return s.define(change, nil) }

func (s *Set) define(change *catalog.Change, created *cube) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	err := s.tables.Define(change)
	snapshot := s.tables.Snapshot()
	defer snapshot.Release()
	members := slices.Clone(*s.members.Load())
	if err == nil && created != nil {
		members = append(members, member{created, snapshot.Catalog.Cube(change.CreateCube.Database, change.CreateCube.Name)})
	} else if created != nil {
		created.drop()
	}
	members = slices.DeleteFunc(members, func(m member) bool {
		dropped := snapshot.Catalog.Cube(m.stored.Database, m.stored.Name) != m.stored
		if dropped {
			m.drop()
		}
		return dropped
	})
	s.members.Store(&members)
	return err
}

func (c *cube) drop() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.fail(errDropped)
}

func (s *Set) foldRegularly(ctx context.Context) {
	ticker := time.NewTicker(foldInterval)
	defer ticker.Stop()
	for settled := uint64(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		snapshot := s.tables.Snapshot()
		for _, m := range *s.members.Load() {
			if table := snapshot.Table(m.table.ID); table != nil {
				m.maintain(ctx, table, settled)
			}
		}
		settled = snapshot.Commit
		snapshot.Release()
	}
}
