//go:build clients

package test

import (
	"bytes"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// gate passes connections on to an address on loopback, as a network that can fail.
type gate struct {
	net.Listener
	// While cut is set, all that is sent waits. While deaf is set, the next answer ends its connection in place of arriving.
	cut, deaf atomic.Bool
	// last, if set, is in the last request that passes before the gate is cut.
	last atomic.Pointer[string]
}

func startGate(t *testing.T, to string) *gate {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	g := &gate{Listener: listener}
	t.Cleanup(func() { g.cut.Store(false); listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			go g.pass(near, far, false)
			go g.pass(far, near, true)
		}
	}()
	return g
}

func (g *gate) pass(from, to net.Conn, answers bool) {
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		for g.cut.Load() {
			time.Sleep(10 * time.Millisecond)
		}
		if last := g.last.Load(); last != nil && bytes.Contains(buffer[:n], []byte(*last)) {
			g.cut.Store(true)
		}
		if answers && n > 0 && g.deaf.Swap(false) {
			return
		} else if _, unsent := to.Write(buffer[:n]); err != nil || unsent != nil {
			return
		}
	}
}
