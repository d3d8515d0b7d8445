package cache

import (
	"context"
	"sync/atomic"
)

// Visit is one use of the cache, such as a statement, however often that asks for an entry.
type Visit struct {
	// Ahead is set if it loads what others are to read.
	Ahead bool
	// first is set if it is known to read what none has read before.
	first bool
	// Found and Fetched count bytes, and Waited the nanoseconds of the fetches.
	Found, Fetched, Waited atomic.Int64
}

type visitKey struct{}

// WithVisit returns a context whose requests are of one visit. Without that, each is one by itself.
func WithVisit(ctx context.Context, visit *Visit) context.Context {
	return context.WithValue(ctx, visitKey{}, visit)
}

// VisitOf returns a context's visit, or a new one.
func VisitOf(ctx context.Context) *Visit {
	if visit, ok := ctx.Value(visitKey{}).(*Visit); ok {
		return visit
	}
	return &Visit{}
}

func (c *Cache) count(visit *Visit, found, fetched int64) {
	visit.Found.Add(found)
	if visit.Fetched.Add(fetched); visit.Ahead {
		c.Loads.Add(fetched)
	} else {
		c.Hits.Add(found)
		c.Misses.Add(fetched)
	}
}

// CountPassing counts bytes that a reader takes from their store, past the cache.
func (c *Cache) CountPassing(ctx context.Context, bytes int64) { c.count(VisitOf(ctx), 0, bytes) }
