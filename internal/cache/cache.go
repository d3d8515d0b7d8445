// Package cache keeps pieces of remote objects in local files, within a size and across restarts.
package cache

import (
	"container/list"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
)

// ErrCrowded means that too much of the cache is in use for more to be held at once.
var ErrCrowded = errors.New("the cache is crowded")

// Cache is a directory of entries. Each is a sparse file of one version of an object.
//
// Kept entries are never evicted, and take up to seven eighths of the capacity. The rest is the room of all others.
// Such an entry is on probation until a second Visit finds it. Those on probation are evicted first while the
// protected ones take under three quarters of the room, so a large scan cannot push out what is in use.
type Cache struct {
	dir      string
	capacity int64
	// CheckRoom, if set, fails while the disk is too full for more.
	CheckRoom func() error
	// Hits and Misses count the bytes that readers found, and those that they waited for. Loads counts those that were fetched ahead.
	Hits, Misses, Loads atomic.Int64

	mutex                      sync.Mutex
	entries                    map[string]*entry
	probation, protected, kept queue
	keeps                      func(name string) bool
	// departed has the entries that were lately evicted on probation, and turnover counts the bytes of all that were.
	departed map[string]departure
	turnover int64
	// released is closed, and replaced, when a lease ends.
	released chan struct{}
	// passing has a token for each chunk that a Reader has in memory.
	passing chan struct{}
}

// queue has the least recently used entry in front. Of its bytes, some are in leased entries.
type queue struct {
	list.List
	bytes, leased int64
}

// departure lets an entry that comes back soon skip its probation, which may be too short for what is now in use.
type departure struct {
	turnover int64
	visit    *Visit
}

// Capacity returns the most that the cache holds.
func (c *Cache) Capacity() int64 { return c.capacity }

// Used returns how much it holds now.
func (c *Cache) Used() int64 {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.used()
}

func (c *Cache) used() int64 { return c.probation.bytes + c.protected.bytes + c.kept.bytes }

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

// BytesOf returns the room of the entries whose names match, and of the protected ones among those. match must not use the cache.
func (c *Cache) BytesOf(match func(name string) bool) (bytes, protected int64) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for name, e := range c.entries {
		if !match(name) {
			continue
		}
		if bytes += e.bytes; e.queue == &c.protected {
			protected += e.bytes
		}
	}
	return bytes, protected
}

// Lease keeps an entry's file in place.
type Lease struct {
	cache *Cache
	*entry
}

// lease finds the entry of a name, or makes it. One of another version gives way.
func (c *Cache) lease(name, version string, size int64) *Lease {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	e := c.entries[name]
	if e != nil && !e.isOf(version, size) {
		c.discard(e)
		e = nil
	}
	if e == nil {
		e = c.add(name, c.newPath())
		e.version, e.size = version, size
	}
	if e.leases++; e.leases == 1 {
		e.queue.leased += e.bytes
	}
	return &Lease{c, e}
}

func (c *Cache) add(name, path string) *entry {
	e := &entry{name: name, Path: path, queue: &c.probation, pieces: map[Span]*piece{}}
	if c.keeps != nil && c.keeps(name) {
		e.queue = &c.kept
	} else if left, found := c.departed[name]; found && c.turnover-left.turnover < c.capacity {
		e.visit = left.visit
	}
	delete(c.departed, name)
	c.entries[name], e.place = e, e.queue.PushBack(e)
	return e
}

// move puts an entry at the back of a queue.
func (e *entry) move(to *queue) {
	if to == e.queue {
		to.MoveToBack(e.place)
		return
	}
	bytes := e.bytes
	e.resize(-bytes)
	e.queue.Remove(e.place)
	e.queue, e.place = to, to.PushBack(e)
	e.resize(bytes)
}

func (e *entry) resize(by int64) {
	if e.bytes, e.queue.bytes = e.bytes+by, e.queue.bytes+by; e.leases > 0 {
		e.queue.leased += by
	}
}

// touch notes a use of the entry.
func (l *Lease) touch(visit *Visit) {
	c := l.cache
	c.mutex.Lock()
	defer c.mutex.Unlock()
	to := l.queue
	if to == &c.probation && (visit.Ahead || l.visit != nil && l.visit != visit && !visit.first) {
		to = &c.protected
	}
	l.move(to)
	l.visit = visit
}

// IsKept reports whether the entry stays without the lease too.
func (l *Lease) IsKept() bool {
	l.cache.mutex.Lock()
	defer l.cache.mutex.Unlock()
	return l.queue == &l.cache.kept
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
	l.queue.leased -= l.bytes
	if close(c.released); c.entries[l.name] != l.entry || !l.saved {
		c.evict(l.entry)
	}
	c.released = make(chan struct{})
}

// Remove evicts an entry as soon as it has no lease.
func (c *Cache) Remove(name string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if e := c.entries[name]; e != nil {
		c.discard(e)
	}
}

func (c *Cache) discard(e *entry) {
	if delete(c.entries, e.name); e.leases == 0 {
		c.evict(e)
	}
}

func (c *Cache) evict(e *entry) {
	if e.evicting != nil {
		e.evicting()
	}
	// What stays is deleted, or counted again, by the next start.
	_, _ = os.Remove(e.Path+indexSuffix), os.Remove(e.Path)
	e.resize(-e.bytes)
	if e.queue.Remove(e.place); c.entries[e.name] == e {
		delete(c.entries, e.name)
	}
}
