package auth

import (
	"hash/maphash"
	"sync/atomic"
	"time"
)

const (
	// failureWindow is the time in which a client's failures are all forgiven, one after the other.
	failureWindow = time.Minute
	// An address may fail addressShare times as often as one name from it.
	addressShare = 10
)

// Throttle counts failed logins by name and address, and by address alone, so that a stranger cannot lock a user out.
// It has a fixed size and no lock: clients share a counter if their hashes collide.
type Throttle struct {
	// Failures is how many a name may have from one address within a minute; 0 for any number.
	Failures int

	// Each counter is the time, in nanoseconds since 1970, at which its failures will all be forgiven.
	counters [1 << 16]atomic.Int64
}

var throttleSeed = maphash.MakeSeed()

// each passes visit a client's two counters, each with the time that one failure adds.
func (t *Throttle) each(name, address string, visit func(counter *atomic.Int64, cost time.Duration)) {
	if t.Failures == 0 {
		return
	}
	cost := failureWindow / time.Duration(t.Failures)
	visit(&t.counters[uint16(maphash.Comparable(throttleSeed, [2]string{name, address}))], cost)
	visit(&t.counters[uint16(maphash.String(throttleSeed, address))], cost/addressShare)
}

// Wait returns how long a client must wait before it may try again.
func (t *Throttle) Wait(name, address string) (wait time.Duration) {
	now := time.Now().UnixNano()
	t.each(name, address, func(counter *atomic.Int64, cost time.Duration) {
		wait = max(wait, time.Duration(counter.Load()-now)+cost-failureWindow)
	})
	return wait
}

// Fail notes a failure.
func (t *Throttle) Fail(name, address string) {
	now := time.Now().UnixNano()
	t.each(name, address, func(counter *atomic.Int64, cost time.Duration) {
		if forgiven := counter.Load(); forgiven < now {
			counter.CompareAndSwap(forgiven, now)
		}
		counter.Add(int64(cost))
	})
}
