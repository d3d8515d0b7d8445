package node

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// stepBytes is how much a peer must take within requestTimeout.
const stepBytes = 4 << 20

// watchedListener is for a server that has no timeouts, and no way to end its connections, of its own.
type watchedListener struct {
	net.Listener
	mutex sync.Mutex
	open  map[*watchedConn]bool
	// serving counts a connection until its server has closed it.
	serving sync.WaitGroup
}

func (l *watchedListener) Accept() (net.Conn, error) {
	connection, err := l.Listener.Accept()
	// The server would take a lack of descriptors for the end.
	for ; err != nil && !errors.Is(err, net.ErrClosed); connection, err = l.Listener.Accept() {
		time.Sleep(100 * time.Millisecond)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if err != nil {
		return nil, err
	} else if l.open == nil {
		return nil, cmp.Or(connection.Close(), net.ErrClosed)
	}
	c := &watchedConn{Conn: connection, listener: l}
	l.open[c] = true
	l.serving.Add(1)
	return c, nil
}

// end cuts every connection, and waits for their handlers.
func (l *watchedListener) end() {
	_ = l.Close()
	l.mutex.Lock()
	for c := range l.open {
		_ = c.Conn.Close()
	}
	l.open = nil
	l.mutex.Unlock()
	l.serving.Wait()
}

// watchedConn gives up on a peer that is silent for requestTimeout.
type watchedConn struct {
	net.Conn
	listener *watchedListener
	// timed is set while the server has a deadline of its own.
	timed, closed atomic.Bool
}

func (c *watchedConn) SetReadDeadline(deadline time.Time) error {
	c.timed.Store(!deadline.IsZero())
	return c.Conn.SetReadDeadline(deadline)
}

func (c *watchedConn) Read(into []byte) (int, error) {
	if !c.timed.Load() {
		_ = c.Conn.SetReadDeadline(time.Now().Add(requestTimeout))
	}
	return c.Conn.Read(into)
}

func (c *watchedConn) Write(data []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(requestTimeout))
	return c.Conn.Write(data)
}

// ReadFrom keeps a part of a file in the one form that the system can send without a copy.
func (c *watchedConn) ReadFrom(from io.Reader) (sent int64, err error) {
	part, limited := from.(*io.LimitedReader)
	if !limited {
		part = &io.LimitedReader{R: from, N: 1 << 62}
	}
	for step := int64(1); part.N > 0 && step > 0 && err == nil; part.N -= step {
		_ = c.SetWriteDeadline(time.Now().Add(requestTimeout))
		step, err = io.Copy(c.Conn, io.LimitReader(part.R, min(part.N, stepBytes)))
		sent += step
	}
	return sent, err
}

func (c *watchedConn) Close() error {
	if !c.closed.Swap(true) {
		c.listener.mutex.Lock()
		delete(c.listener.open, c)
		c.listener.mutex.Unlock()
		c.listener.serving.Done()
	}
	return c.Conn.Close()
}
