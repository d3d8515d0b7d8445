package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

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
	s3Listener, err := s.bindS3(config, secure != nil)
	if err == nil {
		err = s.listenToNodes(config, secure, s3Listener.Addr().(*net.TCPAddr).Port)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.API = httpapi.New(s.Service, config.Logger)
	s.API.Redirects = config.RedirectLoads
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

func (s *Server) bindS3(config Config, secure bool) (*watchedListener, error) {
	listener, address, err := s.bind(config.Host, config.S3Port, "--s3-port")
	if err != nil {
		return nil, err
	}
	host := cmp.Or(config.Advertise, address.IP.String())
	if address.IP.IsUnspecified() && config.Advertise == "" {
		host, err = os.Hostname()
	}
	s.Service.Keeper.Endpoint = map[bool]string{false: "http://", true: "https://"}[secure] + net.JoinHostPort(host, strconv.Itoa(address.Port))
	s.S3URL = s.Service.Keeper.Endpoint
	return &watchedListener{Listener: listener, open: map[*watchedConn]bool{}}, err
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
