// Package s3 serves the mounts as the buckets of an S3 API. versitygw parses the requests and checks their signatures.
package s3

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net"

	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3api"
	"github.com/versity/versitygw/s3api/middlewares"

	"github.com/freshetdb/freshet/internal/session"
)

// region is the one that the API names. It takes a signature for any.
const region = "us-east-1"

// gateway is the back end of versitygw, and its list of users.
type gateway struct {
	backend.BackendUnsupported
	service *session.Service
	logger  *slog.Logger
	// ctx ends with the server. A request's own is used again once the handler returns, as are its strings.
	ctx context.Context
}

// Serve answers until the listener is closed, which it may give as a failure. ctx ends the requests' work.
func Serve(ctx context.Context, listener net.Listener, service *session.Service, logger *slog.Logger) error {
	g := &gateway{service: service, logger: logger, ctx: ctx}
	// The library binds an address itself, and takes a certificate only in a form that it does not export.
	swap := func(bound net.Listener) net.Listener {
		_ = bound.Close()
		return listener
	}
	server, err := s3api.New(g, middlewares.RootUserConfig{Access: rand.Text(), Secret: rand.Text()}, region, &accounts{gateway: g}, witness{g}, nil, nil, nil,
		s3api.WithQuiet(), s3api.WithKeepAlive(), s3api.WithAllowAnyRegion(), s3api.WithDisableACL(), s3api.WithWrapListener(swap),
		s3api.WithConcurrencyLimiter(service.MaxConnections, service.MaxConnections), s3api.WithMiddleware("/", g.screen))
	if err == nil {
		err = server.ServeMultiPort([]string{"127.0.0.1:0"})
	}
	return err
}
