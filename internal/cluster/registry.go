package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
)

const (
	// A node renews its lease every beatInterval. One that has lost it is listed for lingerTime more.
	beatInterval, leaseTime, lingerTime = 500 * time.Millisecond, 3 * time.Second, time.Minute
	maxMembers                          = 4096
)

// Protocol is the same in processes that can work together. Its number changes with what they send each other, and with the meaning of a function.
func Protocol() string { return "1, " + engine.Version() }

// Beat is what a node says of itself.
type Beat struct {
	Peer
	Protocol string
	// Warehouse is empty for a node of the shared cache.
	Warehouse        string
	Secure           bool
	HTTPPort, S3Port int
	Cores            int
	Started          time.Time

	MemoryBytes, CacheBytes, CachedBytes int64
	// Fragments counts those that it has started, and Running those that have not ended.
	Fragments, Running int64
	// A node that is Draining gets no new queries, and one that is Gone is forgotten.
	Draining, Gone bool
}

// Reply is the server's answer to a Beat.
type Reply struct {
	// Host is empty where that of the HTTP address will do.
	Host            string
	RPCPort, S3Port int
	Ring            []Peer
	// Queries counts those that still need the node.
	Queries int
	// Servers has the HTTP addresses of all, where there are several. Follows is set unless the one that answers leads.
	Servers []string
	Follows bool
	// Known is false while the node's warehouse does not exist.
	Known bool
}

// Node is a member while it holds one lease.
type Node struct {
	Peer
	ID          int64
	MemoryBytes int64
	// Lease ends, with a fault.Lost, when the node is given up.
	Lease context.Context
}

// While returns a context that also ends with the lease.
func (n Node) While(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(n.Lease, func() { cancel(context.Cause(n.Lease)) })
	return ctx, func() { stop(); cancel(nil) }
}

// Member is a node as the server knows it.
type Member struct {
	Beat
	ID      int64
	Heard   time.Time
	Queries int

	lease context.Context
	end   context.CancelCauseFunc
	// silence is counted in ticks, so that a server which stood still gives up nobody.
	silence time.Duration
	// doubted is set from a failed call to the next beat.
	doubted bool
}

// Alive reports whether the node holds its lease.
func (m *Member) Alive() bool { return m.lease.Err() == nil }

func (m *Member) node() Node { return Node{m.Peer, m.ID, m.MemoryBytes, m.lease} }

func (m *Member) lose(why string) { m.end(fault.New(fault.Lost, "%s %s", m.Peer, why)) }

// Registry has the nodes that have joined a server. It is not stored: after a restart they join again.
type Registry struct {
	Peers *Peers
	// Reply has the server's addresses, and Secure says whether it serves TLS.
	Reply  Reply
	Secure bool
	Logger *slog.Logger

	mutex   sync.Mutex
	members []*Member
	lastID  int64
}

// Hear takes a beat that has come from a host.
func (r *Registry) Hear(beat Beat, host string) (Reply, error) {
	if rest, found := strings.CutPrefix(beat.Address, ":"); found {
		beat.Address = net.JoinHostPort(host, rest)
	}
	switch _, _, err := net.SplitHostPort(beat.Address); {
	case beat.Protocol != Protocol():
		return Reply{}, fault.New(fault.Unsupported, "the node speaks protocol %.40q and the server %q; run the same release on both", beat.Protocol, Protocol())
	case beat.Secure != r.Secure:
		return Reply{}, fault.New(fault.Invalid, "either the server and its nodes all have --tls-cert, or none has")
	case err != nil || beat.Name == "" || beat.Instance == "":
		return Reply{}, fault.New(fault.Invalid, "a node needs a name, an instance and an address")
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.members = slices.DeleteFunc(r.members, func(m *Member) bool {
		replaced := m.Instance != beat.Instance && (m.Address == beat.Address || m.Name == beat.Name && !m.Alive())
		if replaced || m.Instance == beat.Instance && beat.Gone {
			m.lose("has left")
			return true
		}
		return false
	})
	reply := r.Reply
	if !beat.Gone {
		m, err := r.renew(beat)
		if err != nil {
			return reply, err
		}
		reply.Queries = m.Queries
	}
	for _, node := range r.publishRing() {
		reply.Ring = append(reply.Ring, node.Peer)
	}
	return reply, nil
}

func (r *Registry) renew(beat Beat) (*Member, error) {
	at := slices.IndexFunc(r.members, func(m *Member) bool { return m.Instance == beat.Instance })
	if at < 0 && len(r.members) >= maxMembers {
		return nil, fault.New(fault.Busy, "the server has %d nodes already", maxMembers)
	} else if at < 0 {
		r.lastID++
		at, r.members = len(r.members), append(r.members, &Member{ID: r.lastID})
	}
	m := r.members[at]
	if m.lease == nil || !m.Alive() {
		m.lease, m.end = context.WithCancelCause(context.Background())
		r.Logger.Info("a node has joined", "address", beat.Address, "warehouse", beat.Warehouse)
	}
	m.Beat, m.Heard, m.silence, m.doubted = beat, time.Now(), 0, false
	return m, nil
}

func (r *Registry) publishRing() (ring []Node) {
	for _, m := range r.serving("") {
		ring = append(ring, m.node())
	}
	r.Peers.ring.Store(&ring)
	return ring
}

// Watch ends the leases that are not renewed, until ctx ends.
func (r *Registry) Watch(ctx context.Context) {
	const tick = beatInterval / 2
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		r.mutex.Lock()
		for _, m := range r.members {
			if m.silence += tick; m.silence > leaseTime && m.Alive() {
				m.lose("has lost its lease")
				r.Logger.Warn("a node has lost its lease", "address", m.Address, "warehouse", m.Warehouse)
			}
		}
		r.members = slices.DeleteFunc(r.members, func(m *Member) bool { return m.silence > leaseTime+lingerTime })
		r.publishRing()
		r.mutex.Unlock()
	}
}

// Members lists them in the order in which they came.
func (r *Registry) Members() (list []Member) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, m := range r.members {
		list = append(list, *m)
	}
	return list
}

func (r *Registry) serving(warehouse string) (found []*Member) {
	for _, m := range r.members {
		if m.Warehouse == warehouse && m.Alive() && !m.Draining && !m.doubted {
			found = append(found, m)
		}
	}
	return found
}

// Serves reports whether a warehouse has a node that takes queries.
func (r *Registry) Serves(warehouse string) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.serving(warehouse) != nil
}

// Claim returns the nodes of a warehouse that take queries, or for "" those of the cache. One that drains waits for release.
func (r *Registry) Claim(warehouse string) (nodes []Node, release func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	claimed := r.serving(warehouse)
	for _, m := range claimed {
		m.Queries++
		nodes = append(nodes, m.node())
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes, func() {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		for _, m := range claimed {
			m.Queries--
		}
	}
}

// Doubt keeps queries from a node until its next beat.
func (r *Registry) Doubt(node Node) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, m := range r.members {
		m.doubted = m.doubted || m.ID == node.ID
	}
}
