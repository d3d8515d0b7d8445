package blob

import (
	"cmp"
	"context"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
)

// Timeout is the property that says for how many seconds a remote server may be silent.
const Timeout = "timeout_sec"

// Patience returns the Timeout of some properties.
func Patience(properties map[string]string) (time.Duration, error) {
	seconds, err := strconv.ParseFloat(cmp.Or(properties[Timeout], "30"), 64)
	if err != nil || !(seconds >= 0.1 && seconds <= 3600) {
		return 0, fault.New(fault.Invalid, "%s must be from 0.1 to 3600", Timeout)
	}
	return time.Duration(seconds * float64(time.Second)), nil
}

// timePerByte is the slowest pace at which a peer counts as answering.
const timePerByte = time.Second / 4096

// patientConn gives up on a peer that is silent for too long while it is waited for, or that only trickles.
type patientConn struct {
	net.Conn
	patience time.Duration

	mutex sync.Mutex
	// late is how far the peer has fallen behind since it was last asked for something.
	late  time.Duration
	asked time.Time
}

func (c *patientConn) Read(into []byte) (int, error) {
	c.mutex.Lock()
	start := time.Now()
	_ = c.SetReadDeadline(start.Add(c.patience - c.late))
	c.mutex.Unlock()
	n, err := c.Conn.Read(into)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.late = max(c.late+min(time.Since(start), time.Since(c.asked))-time.Duration(n)*timePerByte, 0)
	return n, err
}

func (c *patientConn) Write(data []byte) (int, error) {
	c.mutex.Lock()
	c.late, c.asked = 0, time.Now()
	_ = c.SetDeadline(c.asked.Add(c.patience)) // an answer may be waited for already
	c.mutex.Unlock()
	return c.Conn.Write(data)
}

func dialer(patience time.Duration) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		connection, err := (&net.Dialer{Timeout: patience / 3}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &patientConn{Conn: connection, patience: patience}, nil
	}
}

// isSilence reports whether a peer took too long. The client of HDFS keeps only the words of such an error.
func isSilence(err error) bool { return strings.Contains(err.Error(), os.ErrDeadlineExceeded.Error()) }
