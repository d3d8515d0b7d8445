package node

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// stepBytes is how much a peer must take within requestTimeout.
	stepBytes = 4 << 20
	// bufferBytes is the size of the server's buffer, which cannot be set. A write of that much is the start of a longer answer.
	bufferBytes = 4 << 10
)

// watchedListener is for a server that has no timeouts, and no way to end its connections, of its own.
type watchedListener struct {
	net.Listener
	mutex sync.Mutex
	open  map[*watchedConn]bool
	// serving counts a connection until its server has closed it.
	serving sync.WaitGroup
	// divert, if set, is offered each connection first.
	divert func(net.Conn) bool
}

// divertedListener accepts what it is offered.
type divertedListener struct {
	net.Listener
	connections chan net.Conn
	closed      chan struct{}
}

func (l *divertedListener) offer(connection net.Conn) bool {
	select {
	case l.connections <- connection:
		return true
	case <-l.closed:
		return false
	}
}

func (l *divertedListener) Accept() (net.Conn, error) {
	select {
	case connection := <-l.connections:
		return connection, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *divertedListener) Close() error {
	close(l.closed)
	return nil
}

func (l *watchedListener) Accept() (net.Conn, error) {
	connection, err := l.Listener.Accept()
	// The server would take a lack of descriptors for the end.
	for ; err != nil && !errors.Is(err, net.ErrClosed) || err == nil && l.divert != nil && l.divert(connection); connection, err = l.Listener.Accept() {
		if err != nil {
			time.Sleep(100 * time.Millisecond)
		}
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
	// held is such a start, which goes out with whatever the server does next. Only the connection's handler uses it.
	held []byte
}

func (c *watchedConn) SetReadDeadline(deadline time.Time) error {
	c.timed.Store(!deadline.IsZero())
	return c.Conn.SetReadDeadline(deadline)
}

func (c *watchedConn) Read(into []byte) (int, error) {
	if err := c.send(nil); err != nil {
		return 0, err
	}
	if !c.timed.Load() {
		_ = c.Conn.SetReadDeadline(time.Now().Add(requestTimeout))
	}
	n, err := c.Conn.Read(into)
	// The server would answer a timeout, which a client could take for the answer to its next request.
	if !c.timed.Load() && errors.Is(err, os.ErrDeadlineExceeded) {
		_ = c.Conn.Close()
		return n, io.EOF
	}
	return n, err
}

func (c *watchedConn) Write(data []byte) (int, error) {
	if len(data) == bufferBytes && len(c.held) == 0 {
		c.held = append(c.held, data...)
	} else if err := c.send(data); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (c *watchedConn) send(data []byte) error {
	if len(c.held)+len(data) == 0 {
		return nil
	}
	_ = c.SetWriteDeadline(time.Now().Add(requestTimeout))
	_, err := (&net.Buffers{c.held, data}).WriteTo(c.Conn)
	c.held = c.held[:0]
	return err
}

// ReadFrom keeps a part of a file in the one form that the system can send without a copy.
func (c *watchedConn) ReadFrom(from io.Reader) (sent int64, err error) {
	part, limited := from.(*io.LimitedReader)
	if !limited {
		part = &io.LimitedReader{R: from, N: 1 << 62}
	}
	err = c.send(nil)
	for step := int64(1); part.N > 0 && step > 0 && err == nil; part.N -= step {
		_ = c.SetWriteDeadline(time.Now().Add(requestTimeout))
		step, err = io.Copy(c.Conn, io.LimitReader(part.R, min(part.N, stepBytes)))
		sent += step
	}
	return sent, err
}

func (c *watchedConn) Close() error {
	if !c.closed.Swap(true) {
		_ = c.send(nil) // nobody is left to hear of it
		c.listener.mutex.Lock()
		delete(c.listener.open, c)
		c.listener.mutex.Unlock()
		c.listener.serving.Done()
	}
	return c.Conn.Close()
}
