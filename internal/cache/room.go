package cache

import (
	"container/list"
	"context"
	"maps"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/freshetdb/freshet/internal/fault"
)

// patience is how long a reader waits for others to make room.
const patience = 30 * time.Second

func most(bytes int64) int64 { return bytes / 4 * 3 }

// Keepable returns how much may be kept.
func (c *Cache) Keepable() int64 { return c.capacity / 8 * 7 }

// Keep says which entries, present and future, are not to be evicted, as far as they fit. keeps must not use the cache.
func (c *Cache) Keep(keeps func(name string) bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.keeps = keeps
	var wanted []*entry
	for _, e := range c.entries {
		if keep := keeps(e.name); !keep && e.queue == &c.kept {
			e.move(&c.probation)
		} else if keep && e.queue != &c.kept {
			wanted = append(wanted, e)
		}
	}
	for _, e := range wanted {
		if c.kept.bytes+e.bytes <= c.Keepable() {
			e.move(&c.kept)
		}
	}
}

// Room returns the capacity that is not kept, and how much of that a new reader can hold without evicting what is in use.
func (c *Cache) Room() (room, spare int64) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.room(), c.spare()
}

func (c *Cache) room() int64 { return c.capacity - c.kept.bytes }

func (c *Cache) leased() int64 { return c.probation.leased + c.protected.leased }

func (c *Cache) spare() int64 {
	return min(most(c.room())-c.leased(), c.room()-min(c.protected.bytes, most(c.room()))-c.probation.leased)
}

// makeRoom evicts until so many more bytes fit, or nothing more can go.
func (c *Cache) makeRoom(bytes int64) {
	next := [2]*list.Element{c.probation.Front(), c.protected.Front()}
	for c.used()+bytes > c.capacity && next != [2]*list.Element{} {
		from := 0
		if next[0] == nil || next[1] != nil && c.protected.bytes > most(c.room()) {
			from = 1
		}
		victim := next[from].Value.(*entry)
		if next[from] = next[from].Next(); victim.leases > 0 {
			continue
		}
		if from == 0 {
			c.noteDeparture(victim)
		}
		c.evict(victim)
	}
}

func (c *Cache) noteDeparture(e *entry) {
	const fewDepartures = 1024
	c.turnover += e.bytes
	if c.departed[e.name] = (departure{c.turnover, e.visit}); len(c.departed) > 8*len(c.entries)+fewDepartures {
		maps.DeleteFunc(c.departed, func(_ string, left departure) bool {
			return c.turnover-left.turnover >= c.capacity || len(c.departed) > 4*len(c.entries)+fewDepartures/2
		})
	}
}

// GiveWay evicts while the disk is too full, since writes come first. What is kept goes last.
func (c *Cache) GiveWay() error {
	for c.CheckRoom != nil {
		err := c.CheckRoom()
		if err == nil {
			break
		}
		c.mutex.Lock()
		for c.used() == c.kept.bytes+c.leased() && c.kept.Len() > 0 {
			c.kept.Front().Value.(*entry).move(&c.probation)
		}
		idle := c.used() - c.kept.bytes - c.leased()
		c.makeRoom(c.capacity - c.used() + idle - most(idle))
		if c.mutex.Unlock(); idle == 0 {
			return err
		}
	}
	return nil
}

// admits reports whether an entry may grow. A brief lease has the last quarter of the room to itself.
func (c *Cache) admits(e *entry, bytes int64, use Use) bool {
	if e.queue == &c.kept && c.kept.bytes+bytes > c.Keepable() {
		e.move(&c.probation)
	}
	switch {
	case bytes <= 0:
		return true
	case use == Brief || e.queue == &c.kept:
		return c.leased()+bytes <= c.room()
	case e.queue == &c.probation:
		return bytes <= c.spare()
	}
	return c.leased()+bytes <= most(c.room())
}

// grow counts more bytes, or fewer, for the entry. A brief lease may wait for room.
func (l *Lease) grow(ctx context.Context, bytes int64, use Use) error {
	c := l.cache
	if err := c.GiveWay(); err != nil && bytes > 0 {
		return err
	}
	for deadline := time.After(patience); ; {
		c.mutex.Lock()
		released, fits := c.released, c.admits(l.entry, bytes, use)
		hopeless := l.bytes+bytes > c.room()
		if fits {
			c.makeRoom(bytes)
			l.resize(bytes)
		}
		if c.mutex.Unlock(); fits {
			return nil
		} else if use != Brief {
			return ErrCrowded
		}
		tooSmall := fault.New(fault.Limit, "the cache has no room for %s more; raise --cache-size, which is %s", humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(c.capacity)))
		if hopeless {
			return tooSmall
		}
		select {
		case <-released:
		case <-deadline:
			return tooSmall
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
