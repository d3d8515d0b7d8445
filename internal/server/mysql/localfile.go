package mysql

import (
	"cmp"
	"io"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/freshetdb/freshet/internal/fault"
)

// localFile asks the client for a file, and passes its text to take.
func (c *connection) localFile(name string, take func(io.Reader) error) error {
	c.send(append(c.start(mysql.LocalInFile_HEADER), name...))
	file := &clientFile{connection: c}
	err := take(file)
	// The client listens only once it has sent all.
	_, drained := io.Copy(io.Discard, file)
	return cmp.Or(err, drained)
}

// clientFile is packets, up to an empty one.
type clientFile struct {
	*connection
	packet, unread []byte
	ended          bool
}

func (f *clientFile) Read(into []byte) (int, error) {
	if len(f.unread) == 0 && !f.ended && f.broken == nil {
		stalled := time.AfterFunc(stallTimeout, func() { _ = f.socket.Close() })
		f.packet, f.broken = f.wire.ReadPacketReuseMem(f.packet[:0])
		stalled.Stop()
		f.unread, f.ended = f.packet, len(f.packet) == 0
	}
	switch n := copy(into, f.unread); {
	case f.broken != nil:
		return 0, fault.New(fault.Cancelled, "the client's file was cut short")
	case f.ended:
		return 0, io.EOF
	default:
		f.unread = f.unread[n:]
		return n, nil
	}
}
