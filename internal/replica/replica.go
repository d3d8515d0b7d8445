// Package replica makes a server one of several that share a commit log in PostgreSQL and an archive in the lake.
//
// A server starts as a follower, and may come to lead. It never goes back: one that has lost the lease, or its place in the log, ends and is started anew.
package replica

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/archive"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/wait"
)

const (
	// MaxServers is the highest number that one can have.
	MaxServers = 255
	// A server that is silent for defaultAbsence holds nothing back any more.
	defaultAbsence = 2 * time.Minute
)

// Server is what one says of itself.
type Server struct {
	cluster.Peer
	Number   uint32
	Protocol string
	// URL and S3URL are those of its HTTP and S3 APIs. They, and its Address, are empty until it serves.
	URL, S3URL string
	SQLPort    int
	Started    time.Time
	txn.Progress

	Heard        time.Time `json:"-"`
	Alive, Leads bool      `json:"-"`
}

// Options configure a Replica.
type Options struct {
	Database
	// Archive is the cluster's folder in the lake, and Dir the data directory, whose Name stays from start to start.
	Archive   archive.Archive
	Dir, Name string
	Peers     *cluster.Peers
	Logger    *slog.Logger
	// Absence, if set, replaces defaultAbsence.
	Absence time.Duration
}

// Replica is one start of one server. It implements txn.Shared. A nil one is that of a server with its own log, which always leads.
type Replica struct {
	Options
	// Life ends, with the cause, when the server must start anew or is closed.
	Life    context.Context
	end     context.CancelCauseFunc
	jobs    sync.WaitGroup
	leaving sync.Once

	// store is set by Serve. defined hears of each record that is not just rows.
	store   atomic.Pointer[txn.Store]
	defined func(*commitlog.Record)
	// own is what the server says of itself, and view what it last heard of all.
	own  atomic.Pointer[Server]
	view atomic.Pointer[view]
	standing
	files
	// awaited has a channel for each receipt that a statement waits for.
	awaited sync.Map
}

// Join registers a server, which holds back the log and the lake from then on.
func Join(ctx context.Context, options Options) (*Replica, error) {
	r := &Replica{Options: options}
	own := &Server{Name: options.Name, Protocol: cluster.Protocol(), Started: time.Now()}
	if err := r.register(ctx, own); err != nil {
		return nil, err
	}
	r.own.Store(own)
	r.view.Store(&view{})
	r.turn, r.led = make(chan struct{}, 1), make(chan struct{})
	r.Life, r.end = context.WithCancelCause(context.Background())
	if err := r.beat(); err != nil {
		r.Leave()
		return nil, err
	}
	r.jobs.Go(r.beatRegularly)
	return r, nil
}

// Own returns the server itself.
func (r *Replica) Own() Server { return *r.own.Load() }

// Hooks are how the rest of a server takes part.
type Hooks struct {
	// Defined hears of each record from another server that changes the catalog or has a notice, before any statement sees it.
	Defined func(*commitlog.Record)
	// Lead prepares the server for writes. Its store takes commits already.
	Lead func() error
}

// Serve has the store follow the log, and lead once the lease is free. If it is free now, the server leads when this returns. own has its addresses.
func (r *Replica) Serve(store *txn.Store, own Server, hooks Hooks) error {
	r.defined = hooks.Defined
	r.store.Store(store)
	r.own.Store(&own)
	if err := r.beat(); err != nil {
		return err
	}
	r.contend(hooks)
	r.jobs.Go(func() {
		for r.role.Load() == following && wait.For(r.Life, followInterval) {
			r.contend(hooks)
		}
		r.keepArchive(r.Life)
	})
	return context.Cause(r.Life)
}

var errStopping = fault.New(fault.Deposed, "the server is stopping; connect again")

// Leave gives back the lease and the server's number, at its first call. No statement may be running.
func (r *Replica) Leave() { r.leaving.Do(r.leave) }

func (r *Replica) leave() {
	r.end(errStopping)
	r.jobs.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	// Both run out by themselves.
	if r.Epoch() != 0 {
		_ = r.GiveBack(ctx)
	}
	_, _ = r.Pool.Exec(ctx, "DELETE FROM freshet_servers WHERE instance = $1", r.Own().Instance)
}

// Servers lists them by their numbers.
func (r *Replica) Servers() []Server { return r.view.Load().servers }

// Others lists those that serve, but for this one.
func (r *Replica) Others() []Server {
	if r == nil {
		return nil
	}
	own := r.Own()
	return slices.DeleteFunc(slices.Clone(r.Servers()), func(s Server) bool {
		return s.Instance == own.Instance || !s.Alive || s.Address == "" || s.Protocol != own.Protocol
	})
}

// Watch ends a context once another server is no longer among the Others.
func (r *Replica) Watch(ctx context.Context, other cluster.Peer) context.Context {
	watched, end := context.WithCancelCause(context.Background())
	go func() {
		for present := true; present && wait.For(ctx, beatInterval); {
			present = slices.ContainsFunc(r.Others(), func(s Server) bool { return s.Peer == other })
		}
		end(fault.New(fault.Lost, "the server at %s was lost", other.Address))
	}()
	return watched
}

func (r *Replica) least(servers []Server, of func(txn.Progress) uint64) uint64 {
	least := uint64(math.MaxUint64)
	for _, s := range servers {
		if s.Instance != r.Own().Instance {
			least = min(least, of(s.Progress))
		}
	}
	return least
}

func oldest(p txn.Progress) uint64 { return p.Oldest }

// Oldest implements txn.Shared.
func (r *Replica) Oldest() uint64 { return r.least(r.Servers(), oldest) }

// Await implements txn.Shared.
func (r *Replica) Await(ctx context.Context, commit uint64) error {
	return r.await(ctx, commit, oldest)
}

// await waits until a figure of each other server has reached a commit, and then makes sure of the lease.
func (r *Replica) await(ctx context.Context, commit uint64, figure func(txn.Progress) uint64) error {
	for ; ctx.Err() == nil; wait.For(ctx, beatInterval/2) {
		if r.least(r.Servers(), figure) < commit {
			continue
		}
		asking, cancel := context.WithTimeout(ctx, commitlog.CallTime)
		servers, err := r.servers(asking)
		err = cmp.Or(err, r.Renew(asking))
		if cancel(); err != nil || r.least(servers, figure) >= commit {
			return err
		}
	}
	return ctx.Err()
}
