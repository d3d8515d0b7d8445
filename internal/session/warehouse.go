package session

import (
	"slices"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/cluster/split"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// Beside a cube, a table of up to dimensionRows is read on the server.
const dimensionRows = 1 << 20

// Members lists the nodes that have joined.
func (s *Service) Members() []cluster.Member {
	if s.Warehouses == nil {
		return nil
	}
	return s.Warehouses.Members()
}

// Hear takes the beat of a node at a host. proof is what that has shown of the cluster's token.
func (s *Service) Hear(proof, host string, read func(*cluster.Beat) error) (cluster.Reply, error) {
	var beat cluster.Beat
	if err := s.CheckNode(proof); err != nil {
		// It counts as a failed login, which has a limit.
		if refusal := s.Admit(Client{Host: host, Way: "cluster token", Stateless: true}, nil); fault.Is(refusal, fault.TooManyFailures) {
			err = refusal
		}
		return cluster.Reply{}, err
	} else if err := read(&beat); err != nil {
		return cluster.Reply{}, err
	}
	reply, err := s.Warehouses.Hear(beat, host)
	_, unknown := s.Store.Catalog().Warehouse(beat.Warehouse)
	if reply.Known, reply.Follows = beat.Warehouse == "" || unknown == nil, !s.Replica.Leads(); s.Replica != nil {
		for _, server := range append(s.Replica.Others(), s.Replica.Own()) {
			reply.Servers = append(reply.Servers, server.URL)
		}
	}
	return reply, err
}

// CheckNode fails unless a proof is that of the cluster's token.
func (s *Service) CheckNode(proof string) error {
	var secret *cluster.Secret
	if s.Warehouses != nil {
		secret = s.Warehouses.Peers.Secret
	}
	return secret.Check(proof)
}

// warehouse finds one that the user may use.
func (s *Session) warehouse(name string) (*catalog.Warehouse, error) {
	if object := (auth.Object{Kind: auth.Warehouse, Name: name}); name != catalog.DefaultWarehouse && !s.rights.Allows(auth.Usage, object) {
		return nil, auth.Denied(auth.Usage, object)
	}
	return s.latest.Warehouse(name)
}

// isWork reports whether a read is for a warehouse. That of a few keys is not, nor that of a small table beside a cube.
func (r *run) isWork(read plan.Read) bool {
	table, extents := read.Scan.Table, query.ReadOf(read.Scan, read.Conditions).Extents
	if table.Keyed() && !slices.ContainsFunc(table.Key, func(ordinal int) bool { return extents[ordinal].Values == nil }) {
		return false
	}
	return len(r.entry.Cubes) == 0 || r.transaction.Snapshot().Table(table.ID).Visible.Len() > dimensionRows
}

// helpers returns the other followers, if a plan scans enough hot rows to share with them.
func (r *run) helpers(root plan.Node) (peers []cluster.Peer) {
	if r.service.Replica == nil || r.settings.splitRows == 0 || !plan.Reads(root, func(table *catalog.Table) bool {
		return r.transaction.Snapshot().Table(table.ID).Hot().Len() >= r.settings.splitRows
	}) {
		return nil
	}
	for _, other := range r.service.Replica.Others() {
		if !other.Leads {
			peers = append(peers, other.Peer)
		}
	}
	return peers
}

func (r *run) mayOffload() bool {
	return r.user != nil && (r.settings.warehouse != catalog.DefaultWarehouse || r.service.Warehouses != nil || r.latest.Warehouses != nil)
}

// offload has the session's warehouse do what it can of a plan whose paths are chosen, or only plan that if dry. The result is nil if the plan is none of its business.
func (r *run) offload(root plan.Node, dry bool) (*split.Result, error) {
	if !r.mayOffload() || !split.Suits(root, r.isWork) {
		return nil, nil
	}
	name, all, helpers := r.settings.warehouse, r.service.Warehouses, r.helpers(root)
	switch found, err := r.warehouse(name); {
	case err != nil:
		return nil, err
	case found.Suspended:
		return nil, fault.New(fault.Busy, "the warehouse %s is suspended; RESUME it, or SET WAREHOUSE to another", name)
	case name == catalog.DefaultWarehouse && helpers == nil && (all == nil || !all.Serves(name)):
		return nil, nil
	case all == nil:
		return nil, fault.New(fault.Busy, "the warehouse %s has no compute node, as the server was started without FRESHET_CLUSTER_TOKEN", name)
	}
	request := split.Request{
		Runner: r.runner(), Root: root, Warehouse: name, Optional: name == catalog.DefaultWarehouse, Dry: dry,
		BroadcastRows: r.settings.broadcastRows, Pushdown: r.settings.pushdown, MemoryBytes: r.settings.memoryBytes, Helpers: helpers, SplitRows: r.settings.splitRows,
	}
	if r.group != nil {
		request.MemoryBytes = least(request.MemoryBytes, r.group.Limits.MemoryBytes)
	}
	result, err := all.Run(r.ctx, request)
	if err != nil {
		return nil, err
	}
	if r.cleanUps = append(r.cleanUps, result.Close); result.OnNodes() && !dry {
		r.entry.Warehouse = name
	}
	return result, nil
}

// route chooses the paths of a plan, and returns what its warehouse leaves of it.
func (r *run) route(root plan.Node) (plan.Node, error) {
	root, err := r.choosePaths(root)
	if err != nil {
		return nil, err
	}
	result, err := r.offload(root, false)
	if result == nil || result.Root == nil {
		return root, err
	}
	return result.Root, nil
}

// offloadWrite returns an INSERT ... SELECT or a CTAS whose query has run on the warehouse, once for all the ways in which its rows may be written.
func (r *run) offloadWrite(w *plan.Write) (_ *plan.Write, large bool, _ error) {
	switch r.statement.tree.(type) {
	case *syntax.Insert, *syntax.CreateTable:
	default:
		return w, false, nil
	}
	if !r.mayOffload() || !split.Suits(w.Source, r.isWork) {
		return w, false, nil
	}
	root, err := r.choosePaths(w.Source)
	if err != nil {
		return nil, false, err
	}
	result, err := r.offload(root, false)
	if result == nil || result.Root == nil {
		return w, false, err
	}
	// What is left may read cubes, and its paths will be chosen again.
	if r.rewrite != nil {
		r.cleanUps, r.rewrite = append(r.cleanUps, r.rewrite.Release), nil
	}
	w = new(*w)
	w.Source = result.Root
	return w, result.Bytes > r.service.Store.Limits.RecordBytes, nil
}
