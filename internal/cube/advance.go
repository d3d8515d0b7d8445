package cube

import (
	"errors"
	"slices"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	// A queue of more changes is dropped. A leap is then no slower.
	maxQueued = 1 << 18
	// maxTail is the most changes that wait for a fold while a leap brings more.
	maxTail = 1 << 14
	// A cube is built again once one row in overhaulShare of a table has changed, unless it has under overhaulRows facts.
	overhaulShare, overhaulRows = 4, 1 << 15
)

// enqueue takes a change to one of the cube's tables.
func (c *cube) enqueue(delta txn.Delta) {
	c.queueMutex.Lock()
	defer c.queueMutex.Unlock()
	if c.queued += len(delta.Changes) + 1; c.queued > c.set.maxQueued {
		c.queue, c.queued = nil, 0
		return
	}
	c.queue = append(c.queue, delta)
}

// dequeue takes the deltas that a snapshot has.
func (c *cube) dequeue(snapshot *txn.Snapshot) []txn.Delta {
	c.queueMutex.Lock()
	defer c.queueMutex.Unlock()
	n := 0
	for ; n < len(c.queue) && c.queue[n].Table.Commit <= snapshot.Commit; n++ {
		c.queued -= len(c.queue[n].Changes) + 1
	}
	taken := c.queue[:n]
	c.queue = slices.Clone(c.queue[n:])
	return taken
}

// follow moves the cube to a snapshot through its queue, and reports false if that takes a leap.
func (c *cube) follow(snapshot *txn.Snapshot) bool {
	if c.held != nil && c.held.Commit >= snapshot.Commit {
		return true
	}
	deltas := c.dequeue(snapshot)
	if c.held == nil {
		return false
	}
	deltas = slices.DeleteFunc(deltas, func(delta txn.Delta) bool { return delta.Table.Commit <= c.held.Commit })
	if !c.suffice(deltas, snapshot) {
		return false
	}
	version := versionOf(c.tablesIn(c.held))
	for _, delta := range deltas {
		if c.joiner != nil && delta.Table.Schema.ID == c.links[0].Table.ID {
			if err := c.joiner.relay(delta.Changes, c.take); err != nil {
				c.fail(err)
				return true
			}
		}
		version = max(version, delta.Table.Commit)
		c.mark(version)
	}
	c.hold(snapshot)
	c.publish()
	return true
}

// suffice reports whether deltas lead from the held snapshot to another, and change nothing that the cube reads but facts.
func (c *cube) suffice(deltas []txn.Delta, snapshot *txn.Snapshot) bool {
	var before, after types.Row
	for i, l := range c.links {
		reached := c.held.Table(l.Table.ID).Commit
		for _, delta := range deltas {
			if delta.Table.Schema.ID != l.Table.ID {
				continue
			}
			if delta.Since != reached {
				return false
			}
			if reached = delta.Table.Commit; i == 0 && c.joiner != nil {
				continue
			}
			if before == nil {
				before, after = make(types.Row, len(c.base)), make(types.Row, len(c.base))
			}
			if slices.ContainsFunc(delta.Changes, func(change commitlog.Change) bool { return l.changed(&change, before, after) != 0 }) {
				return false
			}
		}
		if reached != snapshot.Table(l.Table.ID).Commit {
			return false
		}
	}
	return true
}

func (c *cube) take(record types.Row, retract bool) {
	for _, each := range c.cuboids {
		each.take(record, retract)
	}
}

// overhaul reports whether building a cube costs less than moving it between two states of its tables.
func overhaul(then, now []*txn.Table) bool {
	if then == nil {
		return true
	}
	for i, table := range now {
		if was := then[i]; now[0].Visible.Len() >= overhaulRows && was.Commit != table.Commit {
			// Ids are given out in turn, so this costs nothing, and errs towards more.
			came := table.EndID() - was.EndID()
			if went := was.Visible.Len() + came - table.Visible.Len(); (came+went)*overhaulShare > table.Visible.Len()+2*overhaulShare {
				return true
			}
		}
	}
	return false
}

// advance moves the cube to a snapshot on the executor.
func (c *cube) advance(snapshot *txn.Snapshot) {
	err := func() (err error) {
		defer fault.Recover(&err)
		if c.held == nil || overhaul(c.tablesIn(c.held), c.tablesIn(snapshot)) {
			return c.build(snapshot)
		}
		return c.leap(snapshot)
	}()
	if err != nil {
		c.fail(err)
	}
}

func (c *cube) build(snapshot *txn.Snapshot) error {
	if c.failure == nil {
		c.replace(nil, nil, nil)
	}
	c.joiner = newJoiner(c.definition)
	for i := range c.links[1:] {
		if err := c.learn(i+1, c.links[i+1].versions(c.links[i+1].all(snapshot), 1)); err != nil {
			return err
		}
	}
	var built []*cuboid
	taken := c.joiner.bytes()
	for _, g := range slices.Backward(c.grains) {
		next, err := c.set.build(c.ctx, c.definition, g, snapshot, func(bytes int64) bool { return c.reserve(taken + bytes) }, built)
		if err != nil {
			c.cuboids = built // for the failure to release
			return err
		}
		built, taken = append(built, next), taken+next.bytes()
	}
	c.replace(built, snapshot, nil)
	return nil
}

// learn gives a link's directory some signed rows. The cube does without a joiner that would take too much memory.
func (c *cube) learn(link int, rows plan.Node) error {
	j, l := c.joiner, c.links[link]
	if j == nil {
		return nil
	}
	err := query.Runner{Engine: c.set.engine}.Each(c.ctx, rows, func(row types.Row) error {
		if j.directories[link-1].bytes > c.set.cubeBytes/8 {
			return errNoRoom
		}
		copy(j.row[l.first:], row)
		return j.directories[link-1].change(j.row, row[len(l.Output)].Int() < 0)
	})
	if errors.Is(err, errNoRoom) {
		c.joiner, err = nil, nil
	}
	return err
}

// changesOf returns a way to read a link's signed changes. Few are read at once, since the executor orders joins well only if it knows how few.
func (c *cube) changesOf(l *link, went, came txn.Rows) (func() plan.Node, error) {
	stored := func() plan.Node { return l.relation(l.versions(went, -1), l.versions(came, 1)) }
	if went.IDs.Len()+came.IDs.Len() > maxRowsInGo {
		return stored, nil
	}
	var rows []types.Row
	err := query.Runner{Engine: c.set.engine}.Each(c.ctx, stored(), func(row types.Row) error {
		rows = append(rows, types.CloneRow(row))
		return nil
	})
	return func() plan.Node { return &plan.Rows{Output: append(slices.Clip(l.Output), l.sign), Rows: rows} }, err
}

// leap reads the changes since the held snapshot from the column store: those of the joins are F(then) * dD + dF * D(now).
func (c *cube) leap(snapshot *txn.Snapshot) error {
	for i, l := range slices.Backward(c.links) {
		before, after := l.all(c.held), l.all(snapshot)
		if before.Table.Commit == after.Table.Commit {
			continue
		}
		changes, err := c.changesOf(l, before.Minus(after), after.Minus(before))
		if err != nil {
			return err
		}
		err = query.Runner{Engine: c.set.engine}.Each(c.ctx, c.changesBy(i, c.held, snapshot, changes), func(row types.Row) error {
			if c.take(row[1:], row[0].Int() < 0); len(c.cuboids[0].tail.cells) > maxTail {
				return c.foldAll(nil)
			}
			return nil
		})
		if err == nil && i > 0 {
			err = c.learn(i, changes())
		}
		if err != nil {
			return err
		}
	}
	c.mark(versionOf(c.tablesIn(snapshot)))
	c.hold(snapshot)
	c.publish()
	return nil
}
