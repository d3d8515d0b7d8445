package replica

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/wait"
)

const (
	// A lease that has been seen unchanged for leaseTime may be taken. Its holder counts on it for leaseMargin less, from before it asked to renew it.
	// Each uses only its own clock.
	beatInterval, leaseTime, leaseMargin = 250 * time.Millisecond, 4 * time.Second, 250 * time.Millisecond
	// A follower that no statement asks reads the log every followInterval.
	followInterval = 50 * time.Millisecond
	retryPause     = 20 * time.Millisecond
)

// The roles, in their order. A server that is rising has the lease and all of the log, and takes no statement's writes yet.
const (
	following = iota
	rising
	leading
)

// Term is the time of one leader.
type Term struct {
	Server
	// Context ends once the next has begun.
	context.Context
	end context.CancelFunc
}

// view is never modified.
type view struct {
	lease commitlog.Lease
	// since is when the lease was first seen as it is, with no failure in between, and seen when it was last.
	since, seen time.Time
	servers     []Server
	// term is nil while no leader is known to serve.
	term *Term
}

type standing struct {
	role atomic.Int32
	// led is closed once the server is leading.
	led chan struct{}
	// renewed is from before the last renewal.
	renewed atomic.Pointer[time.Time]
	beating sync.Mutex

	// turn is held to follow the log. begun counts the reads of it, and done is the last that has succeeded.
	turn  chan struct{}
	begun atomic.Uint64
	done  uint64
}

// Leads reports whether the server takes writes.
func (r *Replica) Leads() bool { return r == nil || r.role.Load() == leading }

// AwaitLead waits for that, and reports whether it has come before ctx has ended.
func (r *Replica) AwaitLead(ctx context.Context) bool {
	if r != nil {
		select {
		case <-r.led:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (r *Replica) beatRegularly() {
	for failing := false; wait.For(r.Life, beatInterval); {
		err := r.beat()
		if err != nil && !failing && r.Life.Err() == nil {
			r.Logger.Warn("the server is out of touch with PostgreSQL", "cause", err)
		}
		failing = err != nil
	}
}

var errGivenUp = fault.New(fault.Deposed, "the other servers have given this one up; connect again")

func (r *Replica) beat() error {
	r.beating.Lock()
	defer r.beating.Unlock()
	ctx, cancel := context.WithTimeout(r.Life, commitlog.CallTime)
	defer cancel()
	own, store, last := r.Own(), r.store.Load(), r.view.Load()
	if store != nil {
		if own.Progress = store.Progress(); store.Health() != nil {
			r.end(store.Health())
		}
	}
	next, err := r.look(ctx, own)
	if errors.Is(err, commitlog.ErrDeposed) || errors.Is(err, errGivenUp) || fault.Is(err, fault.Corrupt) {
		r.end(err)
	}
	if err != nil {
		next = new(*last)
		next.since, next.seen = time.Time{}, time.Time{}
	} else if next.lease == last.lease && !last.seen.IsZero() {
		next.since = last.since
	}
	if next.term = last.term; next.term != nil && next.lease.Epoch != last.lease.Epoch {
		next.term.end()
		next.term = nil
	}
	if at := slices.IndexFunc(next.servers, func(s Server) bool { return s.Leads && s.Address != "" }); next.term == nil && at >= 0 {
		next.term = &Term{Server: next.servers[at]}
		next.term.Context, next.term.end = context.WithCancel(r.Life)
	}
	r.view.Store(next)
	return err
}

func (r *Replica) look(ctx context.Context, own Server) (_ *view, err error) {
	if asked := time.Now(); r.Epoch() != 0 {
		if err := r.Renew(ctx); err != nil {
			return nil, err
		}
		r.renewed.Store(&asked)
	}
	next := &view{}
	if next.servers, err = r.report(ctx, own, cmp.Or(r.Absence, defaultAbsence)); err != nil {
		return nil, err
	}
	lease, head, err := r.Look(ctx)
	switch next.lease, next.since, next.seen = lease, time.Now(), time.Now(); {
	case err != nil:
		return nil, err
	case head < own.Commit:
		return nil, lostTail(head, own.Commit)
	case !slices.ContainsFunc(next.servers, func(s Server) bool { return s.Instance == own.Instance }):
		return nil, errGivenUp
	}
	for i := range next.servers {
		next.servers[i].Leads = next.servers[i].Instance == lease.Leader
	}
	if store := r.store.Load(); store != nil {
		latest, err := r.checkpoint(ctx)
		if err == nil && store.Progress().Checkpointed < latest.Commit && own.Commit >= latest.Commit {
			store.WantCheckpoint()
		}
	}
	return next, nil
}

func lostTail(head, own uint64) error {
	return fault.New(fault.Corrupt, "the log in PostgreSQL ends at commit %d, but this server has commit %d; PostgreSQL has lost commits", head, own)
}

// contend follows the log, and takes the lease if that is free. A server that cannot follow leaves it to others.
func (r *Replica) contend(hooks Hooks) {
	seen := r.view.Load()
	if r.catchUp(r.Life) != nil || seen.seen.IsZero() || seen.lease.Leader != "" && seen.seen.Sub(seen.since) < leaseTime {
		return
	}
	ctx, cancel := context.WithTimeout(r.Life, commitlog.CallTime)
	defer cancel()
	if taken, _ := r.Take(ctx, seen.lease, r.Own().Instance); !taken { // one whose answer is lost runs out
		return
	}
	r.turn <- struct{}{}
	err := r.store.Load().Follow()
	if err == nil {
		r.store.Load().Lead()
		r.role.Store(rising)
	}
	if <-r.turn; err == nil {
		err = cmp.Or(r.beat(), hooks.Lead())
	}
	if err != nil {
		r.end(err)
		return
	}
	r.role.Store(leading)
	close(r.led)
	r.Logger.Info("the server leads", "epoch", r.Epoch())
}

// catchUp returns once the store has what a read of the log found that began after the call did. Those who wait share one.
func (r *Replica) catchUp(ctx context.Context) error {
	wanted := r.begun.Load() + 1
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if r.done >= wanted {
		return nil
	} else if r.role.Load() != following {
		return errNoLease
	}
	number := r.begun.Add(1)
	err := r.store.Load().Follow()
	if err == nil {
		r.done = number
	}
	return err
}

var errNoLease = fault.New(fault.Remote, "the PostgreSQL of --metadata has not renewed the leader's lease")

// holdsLease asks both clocks, as the monotonic one stands still while a machine is suspended.
func (r *Replica) holdsLease() bool {
	renewed, now := r.renewed.Load(), time.Now()
	return renewed != nil && max(now.Sub(*renewed), now.Round(0).Sub(renewed.Round(0))) < leaseTime-leaseMargin
}

// Sync returns once the store has each commit that was acknowledged, on any server, before the call. With settled it also has each that was read.
func (r *Replica) Sync(ctx context.Context, settled bool) error {
	if r == nil {
		return nil
	}
	return r.persist(ctx, func() error {
		switch {
		case r.role.Load() == following:
			return r.catchUp(ctx)
		case !r.holdsLease():
			return errNoLease
		case settled:
			return r.store.Load().Settle(ctx)
		}
		return nil
	})
}

// persist tries again for commitlog.Patience.
func (r *Replica) persist(ctx context.Context, try func() error) error {
	for start := time.Now(); ; wait.For(ctx, retryPause) {
		if err := cmp.Or(context.Cause(r.Life), context.Cause(ctx)); err != nil {
			return err
		} else if err = try(); err == nil || time.Since(start) > commitlog.Patience {
			return err
		}
	}
}

// Health returns why the server should get no clients now; nil if it should.
func (r *Replica) Health() error {
	if r != nil && time.Since(r.view.Load().seen) > leaseTime {
		return fault.New(fault.Unavailable, "the server is out of touch with PostgreSQL")
	}
	return nil
}

var errNoLeader = fault.New(fault.Deposed, "no server leads, and nothing was written; try restarting transaction")

// WithLeader calls try with the current term until that reports that it is done, for commitlog.Patience. The term is nil once this server leads.
func (r *Replica) WithLeader(ctx context.Context, try func(*Term) (done bool)) error {
	return r.persist(ctx, func() error {
		term := r.view.Load().term
		switch {
		case r.Leads():
			term = nil
		case term == nil || term.Instance == r.Own().Instance:
			return errNoLeader
		case term.Protocol != r.Own().Protocol:
			return fault.New(fault.Deposed, "the leader runs another release, and nothing was written; connect to that")
		}
		if try(term) {
			return nil
		}
		return errNoLeader
	})
}

// CheckLead waits for a server that is about to lead, and fails if another does.
func (r *Replica) CheckLead(ctx context.Context) error {
	if r.Leads() {
		return nil
	} else if err := r.WithLeader(ctx, func(*Term) bool { return true }); err != nil || r.Leads() {
		return err
	}
	return commitlog.ErrDeposed
}
