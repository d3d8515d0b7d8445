package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
)

// BeatPath is where a server's HTTP API takes a Beat.
const BeatPath = "/api/cluster/beat"

// Agent keeps a node's lease. One goroutine calls its methods, except Joined and S3.
type Agent struct {
	Peers *Peers
	// Servers are HTTP addresses, which are tried in turn.
	Servers []*url.URL
	Web     *http.Client
	Beat    func() Beat
	Logger  *slog.Logger

	joined atomic.Bool
	s3     atomic.Pointer[url.URL]
	// known are the servers that the last answer named. Each gives a lease of its own.
	known []*url.URL
	// leases has what ends each of the ring's. complaint is what was logged last.
	leases    map[Peer]context.CancelCauseFunc
	complaint string
}

// refusal is an answer that asking again will not change.
type refusal struct{ error }

// Joined reports whether a server has taken the last beat, and the node is not leaving.
func (a *Agent) Joined() bool { return a.joined.Load() }

// S3 returns the address of the server's S3 API, once the node has joined.
func (a *Agent) S3() *url.URL { return a.s3.Load() }

// Run renews the lease until ctx ends, and calls ready after the first time. It waits for a server that is down, and fails if one refuses the node before that.
func (a *Agent) Run(ctx context.Context, ready func()) error {
	for first := true; ; {
		start, pause := time.Now(), beatInterval
		switch _, err := a.send(ctx, a.Beat()); {
		case first && errors.As(err, new(refusal)):
			return err
		case first && err == nil:
			first = false
			ready()
		case err != nil:
			pause /= 4
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause - time.Since(start)):
		}
	}
}

// Leave waits until no query needs the node, or ctx ends, and gives up the lease.
func (a *Agent) Leave(ctx context.Context) {
	for {
		beat := a.Beat()
		beat.Draining = true
		if reply, err := a.send(ctx, beat); err != nil || reply.Queries == 0 {
			beat.Gone = true
			_, _ = a.send(context.WithoutCancel(ctx), beat) // the lease would run out
			return
		}
		time.Sleep(beatInterval / 10)
	}
}

func (a *Agent) send(ctx context.Context, beat Beat) (reply Reply, err error) {
	reply, server, err := a.postAll(ctx, beat)
	if err == nil && a.known == nil && reply.Servers != nil {
		a.learn(reply.Servers)
		reply, server, err = a.postAll(ctx, beat)
	}
	a.learn(reply.Servers)
	if a.joined.Store(err == nil && !beat.Draining); err != nil {
		if a.Servers = append(a.Servers[1:], a.Servers[0]); ctx.Err() == nil && !errors.As(err, new(refusal)) {
			a.complain("the node is waiting for its server", "cause", err)
		}
		return reply, err
	}
	if !reply.Known {
		a.complain("the node gets no queries until CREATE WAREHOUSE", "warehouse", beat.Warehouse)
	} else {
		a.complaint = ""
	}
	host := cmp.Or(reply.Host, server.Hostname())
	a.Peers.server.Store(new(net.JoinHostPort(host, strconv.Itoa(reply.RPCPort))))
	a.s3.Store(&url.URL{Scheme: server.Scheme, Host: net.JoinHostPort(host, strconv.Itoa(reply.S3Port))})
	// A node that always counts itself passes a fetch on only to one with a better claim, so none comes back.
	if beat.Warehouse == "" && !slices.ContainsFunc(reply.Ring, func(p Peer) bool { return p.Instance == beat.Instance }) {
		reply.Ring = append(reply.Ring, beat.Peer)
	}
	a.follow(reply.Ring)
	return reply, nil
}

func (a *Agent) learn(servers []string) {
	a.known = nil
	for _, address := range servers {
		if parsed, err := url.Parse(address); err == nil {
			a.known = append(a.known, parsed)
		}
	}
}

// postAll returns the leader's reply, or else any, with the queries of all.
func (a *Agent) postAll(ctx context.Context, beat Beat) (best Reply, from *url.URL, failure error) {
	servers := a.known
	if servers == nil {
		servers = a.Servers[:1]
	}
	replies, errs := make([]Reply, len(servers)), make([]error, len(servers))
	var posting sync.WaitGroup
	for i, server := range servers {
		posting.Go(func() { replies[i], errs[i] = a.post(ctx, server, beat) })
	}
	posting.Wait()
	queries := 0
	for i, reply := range replies {
		if queries += reply.Queries; errs[i] == nil && (from == nil || !reply.Follows) {
			best, from = reply, servers[i]
		}
	}
	if best.Queries = queries; from == nil {
		failure = errs[0]
	}
	return best, from, failure
}

func (a *Agent) complain(message string, details ...any) {
	if a.complaint != message {
		a.complaint = message
		a.Logger.Warn(message, details...)
	}
}

func (a *Agent) post(ctx context.Context, server *url.URL, beat Beat) (reply Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTime/2)
	defer cancel()
	body, _ := json.Marshal(beat) // strings and numbers cannot fail
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.JoinPath(BeatPath).String(), bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + a.Peers.Secret.Proof}, "Content-Type": {"application/json"}}
	response, err := a.Web.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return reply, err
	} else if response.StatusCode == http.StatusOK {
		return reply, json.Unmarshal(body, &reply)
	}
	var said struct{ Error struct{ Message string } }
	_ = json.Unmarshal(body, &said) // the status will do
	if err = fmt.Errorf("%s refused the node: %s", server, cmp.Or(said.Error.Message, response.Status)); response.StatusCode < http.StatusTooManyRequests {
		err = refusal{err}
	}
	return reply, err
}

// follow ends the fetches from those that have left the ring.
func (a *Agent) follow(peers []Peer) {
	old, ring, leases := *a.Peers.ring.Load(), []Node(nil), map[Peer]context.CancelCauseFunc{}
	for _, node := range old {
		if end := a.leases[node.Peer]; slices.Contains(peers, node.Peer) {
			ring, leases[node.Peer] = append(ring, node), end
		} else {
			end(fault.New(fault.Lost, "%s has left the ring", node.Peer))
		}
	}
	for _, peer := range peers {
		if leases[peer] == nil {
			node := Node{Peer: peer}
			node.Lease, leases[peer] = context.WithCancelCause(context.Background())
			ring = append(ring, node)
		}
	}
	a.leases = leases
	a.Peers.ring.Store(&ring)
}
