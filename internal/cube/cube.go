package cube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/store/txn"
)

var (
	errTooOld  = errors.New("it has been folded past this snapshot")
	errBehind  = errors.New("so much has changed that the tables are cheaper to read; it is being built")
	errDropped = errors.New("it was dropped")
)

// waitRows is the most facts for which a query waits while a cube is built, where a scan would be quicker.
const waitRows = 1 << 20

// cube is a materialized aggregate that can be read at any recent commit.
//
// Its cuboids are at the snapshot that it holds. A mark says how much of their tails belongs to an earlier one.
// Whoever needs a later snapshot takes the turn and moves the cube there: through the queue of changes if that
// is whole and has only facts, and otherwise by a leap. Either way each change is evaluated once.
//
// Readers use the published state, under the read lock of folding. The holder of the turn appends without
// that lock, and takes it only to change or replace what a published state has.
type cube struct {
	*definition
	set *Set

	// queueMutex is all that the sequencer ever waits for.
	queueMutex sync.Mutex
	queue      []txn.Delta
	queued     int

	turn chan struct{}
	// held is nil until the cube is built. It keeps the rows that the cube may have to retract.
	held    *txn.Snapshot
	cuboids []*cuboid
	marks   []mark
	// joiner is nil if every change needs the executor.
	joiner *joiner
	// failure is why the cube cannot be read, until it has been built again.
	failure error
	// reserved is its share of the set's memory.
	reserved int64

	folding   sync.RWMutex
	published atomic.Pointer[state]
	// foldTime is how long readers have been kept out, in all.
	foldTime atomic.Int64

	// ctx ends when the cube is dropped. No query's end may cut its maintenance short.
	ctx     context.Context
	stop    context.CancelFunc
	working sync.WaitGroup
}

// mark has the length of each cuboid's tail at a version, which is the last commit that changed any of the tables.
type mark struct {
	version uint64
	ends    []int
}

// state is a cube as its readers see it.
type state struct {
	failure error
	// tables are those of the links at the last mark; nil before the cube is built.
	tables  []*txn.Table
	marks   []mark
	cuboids []view
}

// view is a cuboid as its readers see it. Of the cuboid itself they may use only what never changes.
type view struct {
	of    *cuboid
	cells cells
	tail  tail
	parts []*part
	bytes int64
}

func (v *view) size() int64 {
	size := int64(v.cells.count)
	for _, p := range v.parts {
		size += p.cells
	}
	return size
}

func (s *Set) newCube(d *definition) *cube {
	c := &cube{definition: d, set: s, turn: make(chan struct{}, 1)}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.publish()
	return c
}

func (c *cube) publish() {
	next, bytes := &state{failure: c.failure, marks: c.marks}, c.joiner.bytes()
	for _, each := range c.cuboids {
		next.cuboids = append(next.cuboids, view{each, each.copied(), each.tail.slice(0, len(each.tail.cells)), each.parts, each.bytes()})
		bytes += each.bytes()
	}
	if c.held != nil {
		next.tables = c.tablesIn(c.held)
	}
	c.reserve(bytes)
	c.published.Store(next)
}

// reserve sets the cube's share of the set's memory, and reports whether the others still have room to grow.
func (c *cube) reserve(bytes int64) bool {
	used := c.set.usedBytes.Add(bytes - c.reserved)
	c.reserved = bytes
	return used <= c.set.cubeBytes-c.set.cubeBytes/16
}

// tablesIn returns the tables of the links; nil if a snapshot lacks one.
func (d *definition) tablesIn(snapshot *txn.Snapshot) []*txn.Table {
	tables := make([]*txn.Table, len(d.links))
	for i, l := range d.links {
		if tables[i] = snapshot.Table(l.Table.ID); tables[i] == nil {
			return nil
		}
	}
	return tables
}

func versionOf(tables []*txn.Table) (version uint64) {
	for _, table := range tables {
		version = max(version, table.Commit)
	}
	return version
}

// reach brings the cube at least as far as a snapshot, or says why a query should do without it.
func (c *cube) reach(ctx context.Context, snapshot *txn.Snapshot) error {
	now, tables := c.published.Load(), c.tablesIn(snapshot)
	switch {
	case tables == nil:
		return errTooOld
	case now.failure != nil || now.tables != nil && versionOf(now.tables) >= versionOf(tables):
		return now.failure
	case tables[0].Visible.Len() > waitRows && overhaul(now.tables, tables):
		return errBehind
	}
	return c.withTurn(ctx, snapshot, func() bool { return c.failure != nil || c.follow(snapshot) }, func() { c.advance(snapshot) })
}

// withTurn runs quick and, unless that is enough, slow. A query that ends meanwhile leaves slow to finish by itself.
func (c *cube) withTurn(ctx context.Context, snapshot *txn.Snapshot, quick func() bool, slow func()) error {
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if quick() {
		<-c.turn
		return nil
	}
	done := make(chan struct{})
	snapshot.Retain()
	go func() {
		slow()
		snapshot.Release()
		<-c.turn
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// read passes visit the cuboids at a snapshot that the cube has reached. They are valid during the call.
func (c *cube) read(snapshot *txn.Snapshot, visit func([]view) error) error {
	c.folding.RLock()
	defer c.folding.RUnlock()
	now := c.published.Load()
	at, found := slices.BinarySearchFunc(now.marks, versionOf(c.tablesIn(snapshot)), func(m mark, version uint64) int { return cmp.Compare(m.version, version) })
	if !found {
		return cmp.Or(now.failure, errTooOld)
	}
	views := slices.Clone(now.cuboids)
	for i := range views {
		views[i].tail = views[i].tail.slice(0, now.marks[at].ends[i])
	}
	return visit(views)
}

// exclusively changes what readers see.
func (c *cube) exclusively(change func()) {
	c.folding.Lock()
	defer c.folding.Unlock()
	start := time.Now()
	change()
	c.publish()
	c.foldTime.Add(int64(time.Since(start)))
}

// mark notes that the tails are now those of a version.
func (c *cube) mark(version uint64) {
	next := mark{version, make([]int, len(c.cuboids))}
	for i, each := range c.cuboids {
		next.ends[i] = len(each.tail.cells)
	}
	// No snapshot can have had that version yet, as the deltas of one commit come together.
	if last := len(c.marks) - 1; last >= 0 && c.marks[last].version == version {
		c.marks = slices.Clip(c.marks[:last])
	}
	c.marks = append(c.marks, next)
}

func (c *cube) hold(snapshot *txn.Snapshot) {
	if snapshot != nil {
		snapshot.Retain()
	}
	if c.held != nil {
		c.held.Release()
	}
	c.held = snapshot
}

// replace gives the cube other cuboids, which are at a snapshot, or else a failure.
func (c *cube) replace(cuboids []*cuboid, snapshot *txn.Snapshot, failure error) {
	old := c.cuboids
	c.exclusively(func() {
		c.cuboids, c.marks, c.failure = cuboids, nil, failure
		if c.hold(snapshot); snapshot != nil {
			c.mark(versionOf(c.tablesIn(snapshot)))
		} else {
			c.joiner = nil
		}
	})
	for _, each := range old {
		releaseAll(each.parts)
	}
}

func (c *cube) fail(cause error) { c.replace(nil, nil, fmt.Errorf("it cannot be computed: %w", cause)) }

func (c *cube) drop() {
	c.stop()
	c.working.Wait()
	c.turn <- struct{}{}
	c.replace(nil, nil, errDropped)
	<-c.turn
}
