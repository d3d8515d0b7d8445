package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"strconv"
	"time"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/cluster/exchange"
	"github.com/freshetdb/freshet/internal/cluster/fragment"
	"github.com/freshetdb/freshet/internal/cluster/split"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/replica"
	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// openPeers lets the server call other processes, if it has a token.
func (s *Server) openPeers(config Config) error {
	secret, err := cluster.NewSecret(config.ClusterToken)
	trust, untrusted := trustConfig(config)
	if err = cmp.Or(err, untrusted); secret == nil || err != nil {
		return err
	}
	s.peers = cluster.NewPeers(secret, "", trust)
	s.onClose(s.peers.Close)
	return nil
}

// openCluster lets the server have nodes, if it has a token.
func (s *Server) openCluster(config Config) {
	if s.peers != nil {
		s.Service.Warehouses = &split.Warehouses{
			Registry: &cluster.Registry{Peers: s.peers, Secure: config.TLSCert != "", Logger: config.Logger}, Lake: s.Service.Lake, LeaseOf: s.Service.Replica.Watch,
			Exchange: &exchange.Exchange{Peers: s.peers, MemoryBytes: config.Budget.HeapBytes / 8, Disk: s.Service.Store.Space},
		}
		s.Service.Lake.Gapless = s.peers.HasRing
	}
}

// relay returns the server's way to the cache nodes; nil if it can have none.
func (s *Server) relay() blob.Relay {
	if s.peers == nil {
		return nil
	}
	return s.peers.Relay
}

// listenToNodes serves the rows and the files that only the server has, and other servers. own has its other addresses.
func (s *Server) listenToNodes(config Config, secure *tls.Config, host string, own *replica.Server) error {
	all := s.Service.Warehouses
	if all == nil {
		return nil
	}
	listener, address, err := s.bind(config.Host, config.RPCPort, "--rpc-port")
	if err != nil {
		return err
	}
	s.config.RPCPort, own.Address = address.Port, net.JoinHostPort(host, strconv.Itoa(address.Port))
	all.Reply = cluster.Reply{Host: config.Advertise, RPCPort: address.Port, S3Port: s.config.S3Port}
	handlers := map[string]cluster.Handler{exchange.ReadKind: all.Exchange.Handle, cluster.FetchKind: cluster.FetchHandler(all.Peers.Lent)}
	var talker cluster.Talker
	if shared := s.Service.Replica; shared != nil {
		worker := &fragment.Worker{Engine: s.Service.Store.Engine, Exchange: all.Exchange, Hot: s.scanPart}
		handlers[fragment.RunKind], handlers[replica.PrefetchKind], handlers[session.KillKind] = worker.Handle, shared.Prefetch, s.Service.HandleKill
		s.peers.Self, talker = own.Peer, s.Service.Mirror
	}
	s.serveFlight(listener, all.Peers, secure, handlers, talker)
	s.background(all.Watch)
	return nil
}

func (s *Server) scanPart(ctx context.Context, inputs *engine.Inputs, part txn.Part) (string, error) {
	if s.Service.Store.Progress().Commit < part.At.Commit {
		const patience = 2 * time.Second
		waiting, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		_ = s.Service.Replica.Sync(waiting, true) // a store that is still behind refuses
	}
	return s.Service.Store.ScanPart(ctx, inputs, part)
}

func (c *closers) serveFlight(listener net.Listener, peers *cluster.Peers, secure *tls.Config, handlers map[string]cluster.Handler, talker cluster.Talker) {
	server := cluster.NewServer(peers.Secret, secure, handlers, talker)
	go func() { _ = server.Serve(listener) }() // it ends with the listener
	c.onClose(server.Stop)
}
