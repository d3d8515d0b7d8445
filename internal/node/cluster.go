package node

import (
	"cmp"
	"crypto/tls"
	"net"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/cluster/exchange"
	"github.com/freshetdb/freshet/internal/cluster/split"
)

// openCluster lets the server have nodes, if it has a token.
func (s *Server) openCluster(config Config) error {
	secret, err := cluster.NewSecret(config.ClusterToken)
	trust, untrusted := trustConfig(config)
	if err = cmp.Or(err, untrusted); secret == nil || err != nil {
		return err
	}
	peers := cluster.NewPeers(secret, "", trust)
	s.onClose(peers.Close)
	s.Service.Warehouses = &split.Warehouses{
		Registry: &cluster.Registry{Peers: peers, Secure: trust != nil, Logger: config.Logger},
		Exchange: &exchange.Exchange{Peers: peers, MemoryBytes: config.Budget.HeapBytes / 8, Disk: s.Service.Store.Space},
	}
	return nil
}

// relay returns the server's way to the cache nodes; nil if it can have none.
func (s *Server) relay() blob.Relay {
	if s.Service.Warehouses == nil {
		return nil
	}
	return s.Service.Warehouses.Peers.Relay
}

// listenToNodes serves the rows and the files that only the server has.
func (s *Server) listenToNodes(config Config, secure *tls.Config, s3Port int) error {
	all := s.Service.Warehouses
	if all == nil {
		return nil
	}
	listener, address, err := s.bind(config.Host, config.RPCPort, "--rpc-port")
	if err != nil {
		return err
	}
	all.Lake, all.Reply = s.Service.Lake, cluster.Reply{Host: config.Advertise, RPCPort: address.Port, S3Port: s3Port}
	s.Service.Lake.Gapless = all.Peers.HasRing
	s.serveFlight(listener, all.Peers, secure, map[string]cluster.Handler{exchange.ReadKind: all.Exchange.Handle, cluster.FetchKind: cluster.FetchHandler(all.Peers.Lent)})
	s.background(all.Watch)
	return nil
}

func (c *closers) serveFlight(listener net.Listener, peers *cluster.Peers, secure *tls.Config, handlers map[string]cluster.Handler) {
	server := cluster.NewServer(peers.Secret, secure, handlers)
	go func() { _ = server.Serve(listener) }() // it ends with the listener
	c.onClose(server.Stop)
}
