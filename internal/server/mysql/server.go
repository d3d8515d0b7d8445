// Package mysql serves sessions over the MySQL protocol.
package mysql

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/session"
)

const acceptPause = 100 * time.Millisecond

// Serve accepts clients until ctx ends, which also cancels their statements. It
// returns once every connection has closed. With secure, clients may ask for TLS.
func Serve(ctx context.Context, listener net.Listener, secure *tls.Config, service *session.Service, logger *slog.Logger) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var connections sync.WaitGroup
	defer connections.Wait()
	var watcher departures
	connections.Go(func() { watcher.watch(ctx) })
	slots := make(chan struct{}, service.MaxConnections)
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			logger.Warn("cannot accept a SQL connection", "cause", err)
			time.Sleep(acceptPause)
			continue
		}
		select {
		case slots <- struct{}{}:
			connections.Go(func() {
				newConnection(socket, service, logger).serve(ctx, secure, &watcher)
				<-slots
			})
		default:
			newConnection(socket, service, logger).refuse()
		}
	}
}
