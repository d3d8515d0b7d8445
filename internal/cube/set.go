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
	"github.com/freshetdb/freshet/internal/fault"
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

// Open starts to build and maintain the store's cubes; a query waits for one that it needs. A cube keeps at most cubeBytes in Go's memory.
func Open(ctx context.Context, store *txn.Store, cubeBytes int64) (*Set, error) {
	s := &Set{tables: store, engine: store.Engine, logger: store.Logger, cubeBytes: cubeBytes}
	snapshot := store.Snapshot()
	defer snapshot.Release()
	var members []member
	for _, stored := range snapshot.Catalog.Cubes() {
		d, err := define(stored, snapshot.Catalog)
		if err != nil {
			return nil, fmt.Errorf("materialized view %s: %w", stored.Name, err)
		}
		members = append(members, member{s.newCube(stored.Name, d), stored})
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
	for _, m := range *s.members.Load() {
		m.drop()
	}
}

// build returns a cube if its definition is good, even when its rows are not.
func (s *Set) build(ctx context.Context, stored *catalog.Cube, snapshot *txn.Snapshot) (*cube, error) {
	d, err := define(stored, snapshot.Catalog)
	if err != nil {
		return nil, err
	}
	c := s.newCube(stored.Name, d)
	return c, c.advance(ctx, snapshot)
}

// Define checks that a change to the catalog leaves every cube's definition good, and has commit make it.
// A cube that its first step creates is built first, while writes go on. One whose table it replaces is built again.
func (s *Set) Define(ctx context.Context, change *catalog.Change, commit func() error) error {
	created, err := s.prebuild(ctx, change.Steps[0].CreateCube)
	if err != nil {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err = s.check(change); err == nil {
		err = commit()
	}
	if err == nil {
		s.follow(ctx, created)
	} else if created.cube != nil {
		created.drop()
	}
	return err
}

func (s *Set) prebuild(ctx context.Context, wanted *catalog.Cube) (member, error) {
	if wanted == nil {
		return member{}, nil
	}
	snapshot := s.tables.Snapshot()
	defer snapshot.Release()
	c, err := s.build(ctx, wanted, snapshot)
	if err != nil {
		return member{}, fmt.Errorf("materialized view %s: %w", wanted.Name, err)
	}
	return member{c, wanted}, nil
}

func (s *Set) check(change *catalog.Change) error {
	snapshot := s.tables.Snapshot()
	defer snapshot.Release()
	next, err := snapshot.Catalog.Apply(change, 0)
	if err != nil {
		return fault.New(fault.Conflict, "%v", err)
	}
	for _, stored := range next.Cubes() {
		if _, err := define(stored, next); err != nil {
			return fault.New(fault.Invalid, "that would break the materialized view %s; drop the view first: %v", stored.Name, err)
		}
	}
	return nil
}

// follow makes the members those of the latest catalog.
func (s *Set) follow(ctx context.Context, created member) {
	snapshot := s.tables.Snapshot()
	defer snapshot.Release()
	old := slices.Clone(*s.members.Load())
	if created.cube != nil {
		old = append(old, member{created.cube, snapshot.Catalog.Cube(created.stored.Database, created.stored.Name)})
	}
	var members []member
	for _, m := range old {
		if snapshot.Catalog.Cube(m.stored.Database, m.stored.Name) != m.stored {
			m.drop()
			continue
		}
		if d, err := define(m.stored, snapshot.Catalog); err == nil && !d.sameInput(m.definition) {
			m.drop()
			// A cube that fails here steps aside, and is tried again.
			m.cube, _ = s.build(context.WithoutCancel(ctx), m.stored, snapshot)
		}
		members = append(members, m)
	}
	s.members.Store(&members)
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
			if snapshot.Table(m.table.ID) != nil {
				m.maintain(ctx, snapshot, settled)
			}
		}
		settled = snapshot.Commit
		snapshot.Release()
	}
}
