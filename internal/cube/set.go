// Package cube keeps materialized aggregates exact under every write, and
// answers queries from them.
package cube

import (
	"cmp"
	"context"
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

// Set is the materialized views of one store. Its cubes are derived data: nothing of them is
// stored, and they are built again from their tables at each start.
type Set struct {
	tables *txn.Store
	engine *engine.Engine
	logger *slog.Logger
	// usedBytes is how much of cubeBytes the cubes have. maxQueued is for each of them.
	cubeBytes int64
	usedBytes atomic.Int64
	maxQueued int
	partsMade atomic.Int64

	// members is replaced whole, under mutex, so that readers need no lock.
	members atomic.Pointer[[]*member]
	mutex   sync.Mutex
}

// member is a cube, or else a view that is refreshed, which has a result if queries may be rewritten to read that.
type member struct {
	stored *catalog.Cube
	cube   *cube
	result *result
	hits   *atomic.Int64
}

func (m *member) reads(table *catalog.Table) bool {
	return slices.Contains(m.stored.Tables, table.FullName())
}

// Open starts to build and maintain the store's cubes, which together keep at most about cubeBytes in Go's memory.
func Open(store *txn.Store, cubeBytes int64) *Set {
	const changeBytes = 512
	s := &Set{tables: store, engine: store.Engine, logger: store.Logger, cubeBytes: cubeBytes, maxQueued: int(min(cubeBytes/8/changeBytes, maxQueued))}
	s.members.Store(&[]*member{})
	store.Subscribe(func(delta txn.Delta) {
		for _, m := range *s.members.Load() {
			if m.cube != nil && slices.ContainsFunc(m.cube.links, func(l *link) bool { return l.Table.ID == delta.Table.Schema.ID }) {
				m.cube.enqueue(delta)
			}
		}
	})
	s.follow(nil)
	return s
}

// Close stops the maintenance. No query may be running.
func (s *Set) Close() {
	for _, m := range *s.members.Load() {
		if m.cube != nil {
			m.cube.drop()
		}
	}
}

func definedAt(stored *catalog.Cube, snapshot *txn.Snapshot) (*definition, error) {
	return define(&stored.View, snapshot.Catalog, func(table *catalog.Table) int64 { return snapshot.Table(table.ID).Visible.Len() })
}

// Define checks that a change to the catalog leaves every cube's definition good, and has commit make it.
// A cube that its first step creates is built first, while writes go on. One whose table it replaces is built again.
func (s *Set) Define(ctx context.Context, change *catalog.Change, commit func() error) error {
	var created *cube
	wanted := change.Steps[0].CreateCube
	if wanted != nil && wanted.Result == nil {
		var err error
		if created, err = s.prebuild(ctx, wanted); err != nil {
			return fmt.Errorf("materialized view %s: %w", wanted.Name, err)
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	err := s.check(change)
	if err == nil {
		err = commit()
	}
	switch {
	case err == nil && created != nil:
		s.follow(&member{stored: wanted, cube: created})
	case err == nil:
		s.follow(nil)
	case created != nil:
		created.drop()
	}
	return err
}

func (s *Set) prebuild(ctx context.Context, wanted *catalog.Cube) (*cube, error) {
	snapshot := s.tables.Snapshot()
	defer snapshot.Release()
	d, err := definedAt(wanted, snapshot)
	if err != nil {
		return nil, err
	}
	c := s.newCube(d)
	defer context.AfterFunc(ctx, c.stop)()
	if c.advance(snapshot); c.failure != nil || ctx.Err() != nil {
		defer c.drop()
		return nil, cmp.Or(ctx.Err(), c.failure)
	}
	return c, nil
}

func (s *Set) check(change *catalog.Change) error {
	snapshot := s.tables.Snapshot()
	defer snapshot.Release()
	next, err := snapshot.Catalog.Apply(change, 0)
	if err != nil {
		return fault.New(fault.Conflict, "%v", err)
	}
	for _, stored := range next.Cubes() {
		if stored.Result != nil {
			continue
		}
		if err := Maintainable(&stored.View, next); err != nil {
			return fault.New(fault.Invalid, "that would break the materialized view %s; drop the view first: %v", stored.Name, err)
		}
	}
	return nil
}

// Follow takes up a change to the catalog that another server has made.
func (s *Set) Follow() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.follow(nil)
}

// follow makes the members those of the latest catalog. created, if set, has a cube that is built already.
func (s *Set) follow(created *member) {
	snapshot := s.tables.Snapshot()
	defer snapshot.Release()
	old := *s.members.Load()
	var members []*member
	kept := map[*cube]bool{}
	for _, stored := range snapshot.Catalog.Cubes() {
		m := &member{stored: stored, hits: new(atomic.Int64)}
		members = append(members, m)
		if at := slices.IndexFunc(old, func(was *member) bool { return was.stored.ID == stored.ID }); at >= 0 {
			m.cube, m.hits = old[at].cube, old[at].hits
		} else if created != nil && created.stored.Database == stored.Database && created.stored.Name == stored.Name {
			m.cube = created.cube
		}
		if stored.Result != nil {
			m.result = resultOf(&stored.View, snapshot.Catalog)
			continue
		}
		d, err := definedAt(stored, snapshot)
		if err != nil {
			s.logger.Error("a materialized view is not maintained", "view", stored.Name, "cause", err)
			m.cube = nil
		} else if m.cube == nil || !m.cube.fits(d) {
			m.cube = s.newCube(d)
		}
		kept[m.cube] = true
	}
	slices.SortFunc(members, func(a, b *member) int { return cmp.Compare(a.stored.ID, b.stored.ID) })
	s.members.Store(&members)
	for _, m := range members {
		if m.cube != nil && !slices.ContainsFunc(old, func(was *member) bool { return was.cube == m.cube }) {
			m.cube.working.Go(m.cube.maintain)
		}
	}
	if created != nil {
		old = append(slices.Clip(old), created)
	}
	for _, m := range old {
		if m.cube != nil && !kept[m.cube] {
			m.cube.drop()
		}
	}
}

// Status is how a materialized view is doing.
type Status struct {
	// Cells and Bytes are a cube's size, of which the bytes count only what is in memory. Changes are not folded yet.
	Cells, Bytes, Changes int64
	// Hits counts the queries that have read the view since the server started.
	Hits int64
	// FoldTime is what its folds have taken since it was made.
	FoldTime time.Duration
	// Problem is why a cube cannot be read now.
	Problem error
}

// Status returns that of a view.
func (s *Set) Status(id catalog.ID) (status Status) {
	members := *s.members.Load()
	at := slices.IndexFunc(members, func(m *member) bool { return m.stored.ID == id })
	if at < 0 {
		return Status{Problem: errDropped}
	}
	c := members[at].cube
	if status.Hits = members[at].hits.Load(); c == nil {
		return status
	}
	c.queueMutex.Lock()
	status.Changes = int64(c.queued - len(c.queue))
	c.queueMutex.Unlock()
	now := c.published.Load()
	for i, v := range now.cuboids {
		if status.Cells, status.Bytes = status.Cells+v.size(), status.Bytes+v.bytes; i == 0 {
			status.Changes += int64(len(v.tail.cells))
		}
	}
	status.Problem, status.FoldTime = now.failure, time.Duration(c.foldTime.Load())
	return status
}
