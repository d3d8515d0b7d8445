package cube

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/freshetdb/freshet/internal/store/txn"
)

const (
	// maxCellsInMemory is about where the executor rolls up faster than Go does.
	maxCellsInMemory = 1 << 18
	// A fold is due when the cells have grown by minFoldCells and by one part in foldFraction.
	minFoldCells = 512
	foldFraction = 8
	// maxMarks bounds the marks of a cube whose filter drops most changes.
	maxMarks      = 1 << 14
	retryInterval = 10 * time.Second
)

// maintain brings the cube to a snapshot, and folds it up to where it
// stood at the given earlier commit. Queries that have just taken their
// snapshots thus still find their marks. One goroutine calls this.
func (c *cube) maintain(ctx context.Context, snapshot *txn.Snapshot, settled uint64) {
	c.mutex.Lock()
	if c.failure != nil {
		due := time.Now().After(c.retryAt)
		c.mutex.Unlock()
		if c.dequeue(snapshot.Commit); due {
			c.rebuild(ctx, snapshot)
		}
		return
	}
	err := c.advance(ctx, snapshot)
	last := len(c.marks) - 1
	for last >= 0 && c.marks[last].commit > settled {
		last--
	}
	if err != nil || last < 0 || !c.foldDue(last) {
		c.mutex.Unlock()
		return
	}
	upTo := c.marks[last]
	old := c.pin(upTo.cells)
	c.mutex.Unlock()
	defer old.release()

	list, stored, replaced, err := c.fold(ctx, old)

	c.mutex.Lock()
	defer c.mutex.Unlock()
	if err != nil && ctx.Err() == nil && c.failure == nil {
		c.fail(err)
	}
	if err == nil {
		c.install(upTo, list, stored, old.parts[len(old.parts)-replaced:])
	}
}

func (c *cube) foldDue(last int) bool {
	grown := c.marks[last].cells - c.folded
	return grown >= max(minFoldCells, c.folded/foldFraction) || c.marks[last].cells > c.maxCells || last > maxMarks ||
		newestToMerge(c.parts, 0) > 1
}

// newestToMerge returns how many of the newest parts to merge with so many new
// cells. Each part is then over twice the size of the next, so parts stay few
// and a cell is rewritten only a logarithmic number of times.
func newestToMerge(parts []*part, cells int64) (count int) {
	for _, p := range slices.Backward(parts) {
		if cells > 0 && p.cells > 2*cells {
			break
		}
		cells, count = cells+p.cells, count+1
	}
	return count
}

// fold adds up a version's cells. If they are still too many they become a
// stored part, which then also replaces some of the newest parts.
func (c *cube) fold(ctx context.Context, old version) (list *cellList, stored *part, replaced int, err error) {
	var all rollUp
	for i := range c.dimensions {
		all.groups = append(all.groups, derived{dimension: i})
	}
	for i := range c.terms {
		all.terms = append(all.terms, i)
	}
	sums, err := all.run(old.cells)
	if err != nil {
		return nil, nil, 0, err
	}
	list = newCellList(c.definition)
	if sums.len() <= c.maxCells && newestToMerge(old.parts, 0) <= 1 {
		list.addFrom(sums, 0)
		return list, nil, 0, nil
	}
	if replaced = newestToMerge(old.parts, 0); replaced <= 1 {
		replaced = newestToMerge(old.parts, int64(sums.len()))
	}
	stored, err = c.set.store(ctx, c.merged(c.relations(version{old.parts[len(old.parts)-replaced:], sums})))
	return list, stored, replaced, err
}

// install replaces the cells up to a mark, and some parts, by what a fold made of them.
func (c *cube) install(upTo mark, list *cellList, stored *part, replaced []*part) {
	if c.failure != nil {
		stored.release()
		return
	}
	c.folded = list.len()
	list.addFrom(c.list.cells, upTo.cells)
	c.list = list
	c.marks = slices.DeleteFunc(c.marks, func(m mark) bool { return m.commit < upTo.commit })
	for i := range c.marks {
		c.marks[i].cells += c.folded - upTo.cells
	}
	c.dropParts(replaced)
	if stored != nil {
		c.parts = append(c.parts, stored)
	}
}

func (c *cube) dropParts(parts []*part) {
	for _, p := range slices.Clone(parts) {
		c.parts = slices.DeleteFunc(c.parts, func(other *part) bool { return other == p })
		p.release()
	}
}

// rebuild tries a failed cube again from nothing, as the row that it failed on may be gone.
func (c *cube) rebuild(ctx context.Context, snapshot *txn.Snapshot) {
	start := time.Now()
	fresh := c.set.newCube(c.name, c.definition)
	err := fresh.advance(ctx, snapshot)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if errors.Is(c.failure, errDropped) {
		fresh.drop()
		return
	}
	if err != nil {
		// However large the table, trying takes a small share of the machine.
		c.retryAt = time.Now().Add(max(retryInterval, 20*time.Since(start)))
		return
	}
	c.hold(fresh.held)
	c.position, c.parts, c.list, c.marks, c.folded, c.failure = fresh.position, fresh.parts, fresh.list, fresh.marks, fresh.folded, nil
}
