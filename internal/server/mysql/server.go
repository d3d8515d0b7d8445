// Package mysql serves sessions over the MySQL protocol.
package mysql

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/session"
)

const (
	maxConnections = 4096
	acceptPause    = 100 * time.Millisecond
)

// Serve accepts clients until ctx ends, which also cancels their statements. It
// returns once every connection has closed.
func Serve(ctx context.Context, listener net.Listener, service *session.Service, logger *slog.Logger) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var connections sync.WaitGroup
	defer connections.Wait()
	var watcher departures
	connections.Go(func() { watcher.watch(ctx) })
	slots := make(chan struct{}, maxConnections)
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
				newConnection(socket, service, logger).serve(ctx, &watcher)
				<-slots
			})
		default:
			newConnection(socket, service, logger).refuse()
		}
	}
}
