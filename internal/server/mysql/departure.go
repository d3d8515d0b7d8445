package mysql

import (
	"context"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	departureInterval = 100 * time.Millisecond
	// peerClosed is Linux's POLLRDHUP. Other systems report POLLHUP instead.
	peerClosed = 0x2000
)

// departures ends the connections whose clients have left while a command runs. Nothing reads a
// socket meanwhile, and one watcher for all costs a quick statement less than one of its own would.
type departures struct {
	// connections maps each *connection to the function that ends it.
	connections sync.Map
}

func (d *departures) watch(ctx context.Context) {
	ticker := time.NewTicker(departureInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for key, disconnect := range d.connections.Range {
			if c := key.(*connection); c.working.Load() && hasLeft(c.socket) {
				disconnect.(context.CancelFunc)()
			}
		}
	}
}

func hasLeft(socket net.Conn) (left bool) {
	if system, ok := socket.(syscall.Conn); ok {
		if raw, err := system.SyscallConn(); err == nil {
			_ = raw.Control(func(descriptor uintptr) {
				ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(descriptor), Events: peerClosed}}, 0)
				left = ready > 0
			})
		}
	}
	return left
}
