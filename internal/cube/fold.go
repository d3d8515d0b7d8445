package cube

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/txn"
)

const (
	foldInterval = 100 * time.Millisecond
	// A fold is due once there are more changes, or marks, than this. Until then, older snapshots can read the cube.
	maxChanges = 512
	// A cube that failed is tried again no sooner than this, and for at most one part in retryShare of the time.
	retryInterval, retryShare = time.Second, 20
	// leapShare is the same for keeping up through the executor, up to a pause of a second. Queries leap whenever they need to.
	leapShare = 4
)

// maintain keeps the cube near the latest snapshot and its tails short, until it is dropped. No other cube waits for it.
func (c *cube) maintain() {
	var settled, failed uint64
	for pause := time.Duration(0); ; {
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(pause):
		}
		c.turn <- struct{}{}
		start, snapshot := time.Now(), c.set.tables.Snapshot()
		// A table is missing for a moment before the cube is dropped with it.
		if tables := c.tablesIn(snapshot); tables != nil {
			if !c.follow(snapshot) && (c.failure == nil || versionOf(tables) != failed || !isOfData(c.failure)) {
				c.advance(snapshot)
			}
			if err := c.tidy(settled); err != nil {
				c.fail(err)
			}
			settled, failed = versionOf(tables), versionOf(tables)
		}
		snapshot.Release()
		if pause = min(max(foldInterval, leapShare*time.Since(start)), time.Second); c.failure != nil {
			pause = max(retryInterval, retryShare*time.Since(start))
		}
		<-c.turn
	}
}

// isOfData reports whether a failure would come again over the same rows.
func isOfData(failure error) bool {
	return fault.Is(failure, fault.OutOfRange) || fault.Is(failure, fault.BadValue)
}

// tidy folds up to a version, which the queries that have just taken their snapshots are past.
func (c *cube) tidy(settled uint64) error {
	if c.held == nil {
		return nil
	}
	if slices.ContainsFunc(c.cuboids, func(each *cuboid) bool { return c.wasteful(each) || c.crowded(each) }) {
		return c.foldAll(c.held)
	}
	last := len(c.marks) - 1
	for last > 0 && c.marks[last].version > settled {
		last--
	}
	if changes := c.marks[last].ends[0]; changes <= maxChanges && last <= maxChanges {
		return nil
	} else if changes < maxTail && !c.isIdle() {
		return nil
	}
	var err error
	c.exclusively(func() {
		marks, folded := slices.Clone(c.marks[last:]), c.marks[last].ends
		for i, each := range c.cuboids {
			err = cmp.Or(err, each.fold(folded[i]))
		}
		for m := range marks {
			marks[m].ends = slices.Clone(marks[m].ends)
			for i := range folded {
				marks[m].ends[i] -= folded[i]
			}
		}
		if c.marks = marks; err != nil {
			c.marks = nil
		}
	})
	return err
}

// isIdle waits a little for a moment without readers. New ones would wait behind a fold that waits for a slow one.
func (c *cube) isIdle() bool {
	for range 20 {
		if c.folding.TryLock() {
			c.folding.Unlock() //nolint:staticcheck // it only looks
			return true
		}
		time.Sleep(50 * time.Microsecond)
	}
	return false
}

func (c *cube) wasteful(each *cuboid) bool {
	return each.vacant-len(each.tail.cells) > max(maxChanges, each.count/2)
}

// crowded reports whether a cuboid should leave memory. One that is tiny beside the budget would free nothing.
func (c *cube) crowded(each *cuboid) bool {
	return c.set.usedBytes.Load() > c.set.cubeBytes && each.count > 0 && each.bytes() > c.set.cubeBytes/64
}

// foldAll empties the tails, and makes the cuboids no larger than they need be. They are at the given snapshot, or between two.
func (c *cube) foldAll(at *txn.Snapshot) (err error) {
	c.exclusively(func() {
		for _, each := range c.cuboids {
			err = cmp.Or(err, each.fold(len(each.tail.cells)))
		}
		if c.marks = nil; at != nil && err == nil {
			c.mark(versionOf(c.tablesIn(at)))
		}
	})
	for i := 0; i < len(c.cuboids) && err == nil; i++ {
		next, replaced := c.cuboids[i], []*part(nil)
		if c.wasteful(next) {
			next, err = next.rolledUp(next.grain)
		} else if c.crowded(next) {
			next, replaced, err = next.spilled(c.ctx)
		}
		if err == nil && next != c.cuboids[i] {
			c.exclusively(func() { c.cuboids[i] = next })
			releaseAll(replaced)
		}
	}
	return err
}

// refill reads again the rankings that have run low, after a query has found one empty.
func (c *cube) refill(ctx context.Context, snapshot *txn.Snapshot) error {
	return c.withTurn(ctx, snapshot, func() bool { return c.held == nil }, func() {
		err := c.foldAll(c.held)
		for _, each := range c.cuboids {
			for i := 0; i < len(each.extremes) && err == nil; i++ {
				var low []uint32
				for cell := range each.rankings[i] {
					if each.rankings[i][cell].low() {
						low = append(low, uint32(cell))
					}
				}
				if low != nil {
					var found map[uint32]*ranking
					if found, err = each.refill(c.ctx, c.held, i, low); err == nil {
						c.exclusively(func() { each.install(i, found) })
					}
				}
			}
		}
		if err != nil {
			c.fail(err)
		}
	})
}
