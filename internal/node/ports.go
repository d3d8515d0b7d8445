package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/replica"
	"github.com/freshetdb/freshet/internal/server/httpapi"
	"github.com/freshetdb/freshet/internal/server/mysql"
	"github.com/freshetdb/freshet/internal/server/s3"
)

const (
	headerTimeout = 10 * time.Second
	// requestTimeout is for the headers and the body together.
	requestTimeout  = time.Minute
	maxHeaderBytes  = 64 << 10
	keepAlive       = 2 * time.Minute
	farewellTimeout = 2 * time.Second
)

func (c *closers) bind(host string, port int, flag string) (net.Listener, *net.TCPAddr, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return nil, nil, fmt.Errorf("%w; choose another address with --listen or %s", err, flag)
	}
	c.onClose(func() { _ = listener.Close() }) // its server may have closed it already
	return listener, listener.Addr().(*net.TCPAddr), nil
}

func (s *Server) listen(config Config, secure *tls.Config) (err error) {
	var sqlListener, httpListener net.Listener
	if sqlListener, s.SQLAddress, err = s.bind(config.Host, config.SQLPort, "--sql-port"); err != nil {
		return err
	}
	if httpListener, s.HTTPAddress, err = s.bind(config.Host, config.HTTPPort, "--http-port"); err != nil {
		return err
	}
	if s.URL = "http://" + s.HTTPAddress.String(); secure != nil {
		s.URL, httpListener = "https://"+s.HTTPAddress.String(), tls.NewListener(httpListener, secure)
	}
	s3Listener, own, err := s.bindRest(config, secure)
	if err == nil {
		err = s.takePart(own)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.API = httpapi.New(s.Service, config.Logger)
	if s.API.Redirects = config.RedirectLoads; s.Service.Replica != nil {
		s.passOn(config, secure, s3Listener)
	}
	var serving sync.WaitGroup
	web := s.webServer(ctx, config.Logger, &serving)
	serving.Go(func() { mysql.Serve(ctx, sqlListener, secure, s.Service, config.Logger) })
	serving.Go(func() { s.Service.Upkeep(ctx) })
	if config.ProcessBytes > 0 {
		serving.Go(func() { watchMemory(ctx, s.Service.Shed, config.Logger, config.ProcessBytes) })
	}
	serving.Go(func() { _ = web.Serve(httpListener) })
	serving.Go(func() {
		var listener net.Listener = s3Listener
		if secure != nil {
			listener = tls.NewListener(listener, secure)
		}
		if err := s3.Serve(ctx, listener, s.Service, config.Logger); ctx.Err() == nil {
			config.Logger.Error("the S3 API has stopped", "cause", err)
		}
	})
	s.onClose(func() {
		cancel()
		shutDown(web)
		s3Listener.end()
		serving.Wait()
		s.API.Close()
	})
	return nil
}

// shutDown lets the requests that are running end, for a while.
func shutDown(web *http.Server) {
	farewell, done := context.WithTimeout(context.Background(), farewellTimeout)
	defer done()
	if web.Shutdown(farewell) != nil {
		_ = web.Close()
	}
}

// bindRest binds the ports of the S3 API and for nodes, and returns the addresses by which others reach the server.
func (s *Server) bindRest(config Config, secure *tls.Config) (_ *watchedListener, own replica.Server, _ error) {
	listener, address, err := s.bind(config.Host, config.S3Port, "--s3-port")
	if err != nil {
		return nil, own, err
	}
	host := cmp.Or(config.Advertise, address.IP.String())
	if address.IP.IsUnspecified() && config.Advertise == "" {
		host, err = os.Hostname()
	}
	if own = (replica.Server{Number: 1, Protocol: cluster.Protocol(), Started: s.Service.Started}); s.Service.Replica != nil {
		own = s.Service.Replica.Own()
	}
	urlOf := func(port int) string {
		return map[bool]string{false: "http://", true: "https://"}[secure != nil] + net.JoinHostPort(host, strconv.Itoa(port))
	}
	own.URL, own.S3URL, own.SQLPort = urlOf(s.HTTPAddress.Port), urlOf(address.Port), s.SQLAddress.Port
	s.config.SQLPort, s.config.HTTPPort, s.config.S3Port = s.SQLAddress.Port, s.HTTPAddress.Port, address.Port
	s.Service.Keeper.Endpoint, s.S3URL = own.S3URL, own.S3URL
	err = cmp.Or(err, s.listenToNodes(config, secure, host, &own))
	return &watchedListener{Listener: listener, open: map[*watchedConn]bool{}}, own, err
}

// passOn has a follower send the leader what is for that. The S3 API is for the leader, except for the bytes of a read.
func (s *Server) passOn(config Config, secure *tls.Config, s3Listener *watchedListener) {
	trust, _ := trustConfig(config) // openPeers has read it
	own, base := s.Service.Replica, s.webTransport(trust)
	s.API.ToLeader = replica.Transport{Replica: own, Base: base, URL: func(leader replica.Server) string { return leader.URL }}
	diverted := &divertedListener{Listener: s3Listener.Listener, connections: make(chan net.Conn), closed: make(chan struct{})}
	s3Listener.divert = func(connection net.Conn) bool { return !own.Leads() && diverted.offer(connection) }
	var listener net.Listener = diverted
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	s.serveFront(listener, &s3.Front{
		Secret: s.peers.Secret, Stores: s.Service.Keeper.Stores, IsServer: true, Server: func() *url.URL { return &url.URL{} },
		Transport: replica.Transport{Replica: own, Base: base, URL: func(leader replica.Server) string { return leader.S3URL }},
	}, config.Logger)
}

// webTransport returns one for calls to servers.
func (c *closers) webTransport(trust *tls.Config) *http.Transport {
	transport := &http.Transport{TLSClientConfig: trust, DisableCompression: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: requestTimeout / 2, ExpectContinueTimeout: time.Second}
	c.onClose(transport.CloseIdleConnections)
	return transport
}

// serveFront serves a handler that uses no store.
func (c *closers) serveFront(listener net.Listener, handler http.Handler, logger *slog.Logger) {
	var open atomic.Int64
	web := &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: keepAlive, MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		ConnState: func(connection net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				open.Add(-1)
			} else if state == http.StateNew && open.Add(1) > DefaultConnections {
				_ = connection.Close()
			}
		},
	}
	go func() { _ = web.Serve(listener) }() // it ends with the listener
	c.onClose(func() { shutDown(web) })
}

// webServer counts its connections in serving. Closing it does not wait for its handlers, and the store must.
func (s *Server) webServer(ctx context.Context, logger *slog.Logger, serving *sync.WaitGroup) *http.Server {
	var open atomic.Int64
	return &http.Server{
		Handler: s.API, ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, IdleTimeout: keepAlive, MaxHeaderBytes: maxHeaderBytes,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, connection net.Conn) context.Context {
			most := int64(s.Service.MaxConnections)
			if serving.Add(1); open.Add(1) <= most {
				return ctx
			}
			// Telling a client why takes a connection too.
			if open.Load() > 2*most {
				_ = connection.Close()
			}
			return httpapi.Surplus(ctx)
		},
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				open.Add(-1)
				serving.Done()
			}
		},
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
}
