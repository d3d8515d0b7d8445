// Package cache keeps pieces of remote objects in local files, within a size and across restarts.
package cache

import (
	"container/list"
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/freshetdb/freshet/internal/fault"
)

// ErrCrowded means that too much of the cache is in use for more to be held at once.
var ErrCrowded = errors.New("the cache is crowded")

// patience is how long a reader waits for others to make room.
const patience = 30 * time.Second

// Cache is a directory of entries. Each is a sparse file under a name that says which version of an object it has.
//
// An entry is on probation until it is found again with nothing missing. Those are evicted first while the
// others take under three quarters, so a large scan cannot push out what is in use.
type Cache struct {
	dir      string
	capacity int64
	// CheckRoom, if set, fails while the disk is too full for more.
	CheckRoom func() error
	// Hits and Misses count the bytes that were found, and those that were fetched.
	Hits, Misses atomic.Int64

	mutex   sync.Mutex
	entries map[string]*entry
	// Each queue has the least recently used entry in front.
	probation, protected list.List
	// Of the bytes that are used, some are in protected entries and some in leased ones.
	used, protectedBytes, leasedBytes int64
	// released is closed, and replaced, when a lease ends.
	released chan struct{}
}

// Capacity returns the most that the cache holds.
func (c *Cache) Capacity() int64 { return c.capacity }

// Used returns how much it holds now.
func (c *Cache) Used() int64 {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.used
}

// Names lists the entries whose names have a prefix.
func (c *Cache) Names(prefix string) (names []string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for name := range c.entries {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	return names
}

// Lease keeps an entry's file in place.
type Lease struct {
	cache *Cache
	*entry
}

func (c *Cache) lease(name string) *Lease {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	e := c.entries[name]
	if e == nil {
		e = c.add(name, c.newPath())
	}
	if e.leases++; e.leases == 1 {
		c.leasedBytes += e.bytes
	}
	return &Lease{c, e}
}

func (c *Cache) add(name, path string) *entry {
	e := &entry{name: name, Path: path, turn: make(chan struct{}, 1), queue: &c.probation, pieces: map[Piece]bool{}}
	c.entries[name], e.place = e, c.probation.PushBack(e)
	return e
}

// touch notes a use of the entry, which found all that it wanted if hit is set.
func (l *Lease) touch(hit bool) {
	c := l.cache
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if hit && l.queue == &c.probation {
		c.probation.Remove(l.place)
		l.queue, l.place, c.protectedBytes = &c.protected, c.protected.PushBack(l.entry), c.protectedBytes+l.bytes
	}
	l.queue.MoveToBack(l.place)
}

// OnEviction has a function called before the entry's file is deleted. It must not use the cache.
func (l *Lease) OnEviction(step func()) {
	l.cache.mutex.Lock()
	defer l.cache.mutex.Unlock()
	l.evicting = step
}

// Release ends the lease.
func (l *Lease) Release() {
	c := l.cache
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if l.leases--; l.leases > 0 {
		return
	}
	c.leasedBytes -= l.bytes
	if close(c.released); l.unwanted || len(l.pieces) == 0 {
		c.evict(l.entry)
	}
	c.released = make(chan struct{})
}

// Remove evicts an entry as soon as it has no lease.
func (c *Cache) Remove(name string) {
	l := c.lease(name)
	c.mutex.Lock()
	l.unwanted = true
	c.mutex.Unlock()
	l.Release()
}

func (c *Cache) evict(e *entry) {
	if e.evicting != nil {
		e.evicting()
	}
	// What stays is deleted, or counted again, by the next start.
	_, _ = os.Remove(e.Path+indexSuffix), os.Remove(e.Path)
	c.resize(e, -e.bytes)
	e.queue.Remove(e.place)
	delete(c.entries, e.name)
}

func (c *Cache) resize(e *entry, by int64) {
	if e.bytes, c.used = e.bytes+by, c.used+by; e.leases > 0 {
		c.leasedBytes += by
	}
	if e.queue == &c.protected {
		c.protectedBytes += by
	}
}

// makeRoom evicts until so many more bytes fit, which the leases must allow.
func (c *Cache) makeRoom(bytes int64) {
	next := [2]*list.Element{c.probation.Front(), c.protected.Front()}
	for c.used+bytes > c.capacity {
		from := 0
		if next[0] == nil || next[1] != nil && c.protectedBytes > c.capacity/4*3 {
			from = 1
		}
		victim := next[from].Value.(*entry)
		if next[from] = next[from].Next(); victim.leases == 0 {
			c.evict(victim)
		}
	}
}

// GiveWay evicts while the disk is too full, since writes come first.
func (c *Cache) GiveWay() error {
	for c.CheckRoom != nil {
		err := c.CheckRoom()
		if err == nil {
			break
		}
		c.mutex.Lock()
		idle := c.used - c.leasedBytes
		c.makeRoom(c.capacity - c.leasedBytes - idle/4*3)
		if c.mutex.Unlock(); idle == 0 {
			return err
		}
	}
	return nil
}

// grow counts more bytes, or fewer, for the entry. A brief lease may wait for room, and has the last quarter to itself.
func (l *Lease) grow(ctx context.Context, bytes int64, brief bool) error {
	c := l.cache
	if err := c.GiveWay(); err != nil && bytes > 0 {
		return err
	}
	for deadline := time.After(patience); ; {
		c.mutex.Lock()
		released, fits := c.released, bytes <= 0 || c.leasedBytes+bytes <= c.capacity/4*3 || brief && c.leasedBytes+bytes <= c.capacity
		if fits {
			c.makeRoom(bytes)
			c.resize(l.entry, bytes)
		}
		c.mutex.Unlock()
		tooSmall := fault.New(fault.Limit, "the cache has no room for %s more; raise --cache-size, which is %s", humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(c.capacity)))
		switch {
		case fits:
			return nil
		case !brief:
			return ErrCrowded
		case bytes > c.capacity:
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
