package cube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

var errTooOld = errors.New("it has been folded past this snapshot")

// cube is a materialized aggregate that can be read at any recent commit.
//
// Its value is the sum of its stored parts and of a prefix of its cells in
// memory. Each changed row appends a cell: positive for an after image, negative
// for a before image. A mark says which prefix belongs to which commit. Whoever
// needs a later commit first appends the changes that wait in the queue, so each
// is evaluated once. The fold adds up the cells behind an old mark.
//
// The queue is only a short cut. Where it has a gap, after a load or when it
// overflowed, the changes are the difference of two sets of visible rows.
type cube struct {
	*definition
	set  *Set
	name string
	// keeps and cell are the Go forms of the filter and of a row's cell; cell is nil if there are none.
	keeps, cell []plan.Evaluator
	maxCells    int

	// queueMutex is all that the sequencer ever waits for.
	queueMutex sync.Mutex
	queue      []txn.Delta
	queued     int

	mutex sync.Mutex
	// position is the state of the table that all the cells add up to; nil before the first build.
	position *txn.Table
	// held is a snapshot that is no later. It keeps the files of the rows that the cube has yet to retract.
	held  *txn.Snapshot
	parts []*part
	list  *cellList
	marks []mark
	// folded is how many cells the last fold left.
	folded int
	// failure is why the cube cannot be read, until a rebuild succeeds.
	failure error
	retryAt time.Time
}

type mark struct {
	commit uint64
	cells  int
}

// version is a cube at one commit. It must be released.
type version struct {
	parts []*part
	cells cells
}

func (s *Set) newCube(name string, d *definition) *cube {
	c := &cube{definition: d, set: s, name: name, list: newCellList(d)}
	if c.keeps = function.CompileAll(d.filter, d.base); c.keeps != nil {
		c.cell = function.CompileAll(slices.Concat(d.dimensions, d.terms), d.base)
	}
	// A dimension's share allows for a distinct value in every cell.
	cellBytes := 16*len(d.terms) + 64*len(d.dimensions)
	c.maxCells = int(min(s.cubeBytes/int64(cellBytes), maxCellsInMemory))
	return c
}

func (c *cube) enqueue(delta txn.Delta) {
	c.queueMutex.Lock()
	defer c.queueMutex.Unlock()
	if c.queued += len(delta.Changes); c.cell == nil || c.queued > c.maxCells {
		c.queue, c.queued = nil, 0
		return
	}
	c.queue = append(c.queue, delta)
}

// dequeue takes the deltas up to a commit.
func (c *cube) dequeue(commit uint64) []txn.Delta {
	c.queueMutex.Lock()
	defer c.queueMutex.Unlock()
	n := 0
	for ; n < len(c.queue) && c.queue[n].Table.Commit <= commit; n++ {
		c.queued -= len(c.queue[n].Changes)
	}
	taken := c.queue[:n]
	c.queue = slices.Clone(c.queue[n:])
	return taken
}

// at returns the cube at a snapshot.
func (c *cube) at(ctx context.Context, snapshot *txn.Snapshot) (version, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	table := snapshot.Table(c.table.ID)
	if err := c.advance(ctx, snapshot); err != nil {
		return version{}, err
	}
	at, found := slices.BinarySearchFunc(c.marks, table.Commit, func(m mark, commit uint64) int { return cmp.Compare(m.commit, commit) })
	if !found {
		return version{}, errTooOld
	}
	return c.pin(c.marks[at].cells), nil
}

func (c *cube) pin(cellCount int) version {
	for _, p := range c.parts {
		p.references.Add(1)
	}
	return version{slices.Clone(c.parts), c.list.prefix(cellCount)}
}

func (v version) release() {
	for _, p := range v.parts {
		p.release()
	}
}

// size estimates the cost of reading the cube.
func (c *cube) size() int64 {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	size := int64(c.list.len())
	for _, p := range c.parts {
		size += p.cells
	}
	return size
}

// advance brings the cube at least as far as a snapshot.
func (c *cube) advance(ctx context.Context, snapshot *txn.Snapshot) error {
	table := snapshot.Table(c.table.ID)
	if c.failure != nil {
		return c.failure
	}
	var err error
	for _, delta := range c.dequeue(table.Commit) {
		if err == nil && c.position != nil && delta.Since == c.position.Commit {
			err = c.apply(delta)
		}
	}
	if err == nil && (c.position == nil || c.position.Commit < table.Commit) {
		if err = c.leap(ctx, table); err != nil && ctx.Err() != nil {
			return err
		}
	}
	if err != nil {
		c.fail(err)
	} else if c.held == nil || c.held.Commit < snapshot.Commit {
		c.hold(snapshot.Retain())
	}
	return c.failure
}

func (c *cube) hold(snapshot *txn.Snapshot) {
	if c.held != nil {
		c.held.Release()
	}
	c.held = snapshot
}

func (c *cube) fail(cause error) {
	c.failure, c.retryAt = fmt.Errorf("it cannot be computed: %w", cause), time.Now().Add(retryInterval)
	c.hold(nil)
	c.dropParts(c.parts)
	c.list, c.marks = newCellList(c.definition), nil
}

func (c *cube) apply(delta txn.Delta) error {
	row, cell := make(types.Row, len(c.base)), make(types.Row, len(c.cell))
	add := func(image types.Packed, retract bool) (err error) {
		if image == "" {
			return nil
		}
		c.layout.Unpack(image, row)
		for _, keeps := range c.keeps {
			if holds, err := keeps(row); err != nil || !holds.True() {
				return err
			}
		}
		for i, compute := range c.cell {
			if cell[i], err = compute(row); err != nil {
				return err
			}
		}
		c.list.add(cell, retract)
		return nil
	}
	for i := range delta.Changes {
		if err := errors.Join(add(delta.Changes[i].Before.Row, true), add(delta.Changes[i].After.Row, false)); err != nil {
			return err
		}
	}
	c.position, c.marks = delta.Table, append(c.marks, mark{delta.Table.Commit, c.list.len()})
	return nil
}

// leap reads the changes up to a state of the table from the column store. If it fails, nothing has changed.
func (c *cube) leap(ctx context.Context, table *txn.Table) error {
	var before rowid.Set
	if c.position != nil {
		before = c.position.Visible
	}
	changes := []plan.Node{c.cellsOf(c.rowsOf(table, table.Visible.Minus(before)))}
	if removed := before.Minus(table.Visible); removed.Len() > 0 {
		changes = append(changes, c.negated(c.cellsOf(c.rowsOf(c.position, removed))))
	}
	p, err := c.set.store(ctx, c.union(changes))
	if err != nil {
		return err
	}
	if p.cells > int64(c.maxCells) {
		c.parts, c.marks = append(c.parts, p), nil
	} else {
		defer p.release()
		small := newCellList(c.definition)
		err = query.Runner{Engine: c.set.engine}.Each(ctx, c.relation(p.source), func(row types.Row) error {
			small.add(row, false)
			return nil
		})
		if err != nil {
			return err
		}
		if c.list.addFrom(small.cells, 0); c.position == nil {
			c.folded = c.list.len()
		}
	}
	c.position, c.marks = table, append(c.marks, mark{table.Commit, c.list.len()})
	return nil
}

// rowsOf returns some row versions of the table, with the base columns.
func (c *cube) rowsOf(table *txn.Table, ids rowid.Set) plan.Node {
	ordinals := make([]int, len(c.base))
	for i := range ordinals {
		ordinals[i] = i
	}
	return &query.Relation{Output: c.base, Source: func(inputs *engine.Inputs) (string, error) {
		return table.Scan(inputs, c.table, ordinals, ids)
	}}
}

// relation returns cells as a leaf of a plan.
func (c *cube) relation(source txn.Source) *query.Relation {
	return &query.Relation{Output: c.newColumns(), Origin: "cube " + c.name, Source: source}
}

// relations returns all the cells of a version.
func (c *cube) relations(v version) plan.Node {
	inMemory := c.relation(nil)
	inMemory.Source = v.cells.source(inMemory.Output)
	inputs := []plan.Node{inMemory}
	for _, p := range v.parts {
		inputs = append(inputs, c.relation(p.source))
	}
	return c.union(inputs)
}
