package mysql

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/packet"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

const (
	bufferBytes = 16 << 10
	// keptBufferBytes is the largest buffer that a connection holds on to between commands.
	keptBufferBytes = 1 << 20
	// farewellTimeout is how long a client has, at shutdown, to take the answer to its last statement.
	farewellTimeout = 2 * time.Second
	// stallTimeout is how long a client may leave a result unread while it holds a snapshot.
	stallTimeout = 10 * time.Minute
)

// connection is one client.
type connection struct {
	// wire is over socket, perhaps with TLS between.
	wire    *packet.Conn
	socket  net.Conn
	service *session.Service
	session *session.Session
	logger  *slog.Logger
	// in holds the current command. out holds a packet in the making, after room for its header.
	in, out []byte
	// working is set while a command runs.
	working atomic.Bool
	// broken is the first failure to write. Nothing is sent after it.
	broken error
	// severalStatements is set if the client may send several at once, and moreResults while some of those are yet to be answered.
	severalStatements, moreResults bool

	statements    map[uint32]*prepared
	lastStatement uint32
	// heldBytes is the size of the prepared statements and of the parameters sent ahead for them.
	heldBytes int
}

func newConnection(socket net.Conn, service *session.Service, logger *slog.Logger) *connection {
	return &connection{wire: newWire(socket), socket: socket, service: service, session: service.Open(), logger: logger, statements: map[uint32]*prepared{}}
}

// newWire does not read ahead yet, which would take the start of a TLS handshake.
func newWire(socket net.Conn) *packet.Conn {
	wire := packet.NewTLSConn(socket)
	wire.EnableWriteBuffering(4 * bufferBytes)
	wire.MaxAllowedPacket = maxHandshakeBytes
	return wire
}

func (c *connection) refuse() {
	c.writeError(session.ErrTooManyConnections)
	c.close()
}

func (c *connection) close() {
	c.session.Close()
	_ = c.wire.Flush()
	_ = c.wire.Close()
}

func (c *connection) serve(ctx context.Context, secure *tls.Config, watcher *departures) {
	defer c.close()
	// Each statement's context joins its parent's list, which all connections should not share.
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	defer context.AfterFunc(ctx, func() {
		_ = c.socket.SetReadDeadline(time.Now())
		_ = c.socket.SetWriteDeadline(time.Now().Add(farewellTimeout))
	})()
	if !c.handshake(ctx, secure, disconnect) {
		return
	}
	watcher.connections.Store(c, disconnect)
	defer watcher.connections.Delete(c)
	c.wire.MaxAllowedPacket = c.service.MaxStatementBytes
	for c.broken == nil && ctx.Err() == nil {
		if c.broken = c.wire.Flush(); cap(c.in) > keptBufferBytes || cap(c.out) > keptBufferBytes {
			c.in, c.out = nil, nil
		}
		c.wire.ResetSequence()
		var err error
		if c.in, err = c.wire.ReadPacketReuseMem(c.in[:0]); errors.Is(err, packet.ErrPacketTooLarge) {
			c.writeCode(mysql.ER_NET_PACKET_TOO_LARGE, "Got a packet bigger than 'max_allowed_packet' bytes")
		}
		if err != nil || len(c.in) == 0 || c.in[0] == mysql.COM_QUIT {
			return
		}
		c.working.Store(true)
		if err := c.command(ctx, c.in[0], c.in[1:]); err != nil {
			c.writeError(err)
		}
		c.working.Store(false)
	}
}

// command answers one command, except with an error, which it returns.
func (c *connection) command(ctx context.Context, code byte, body []byte) (err error) {
	defer fault.Recover(&err)
	switch code {
	case mysql.COM_QUERY:
		return c.query(ctx, string(body))
	case mysql.COM_FIELD_LIST:
		return c.listFields(ctx, (&reader{data: body}).terminated())
	case mysql.COM_STATISTICS:
		c.send(fmt.Appendf(c.start(), "Uptime: %.0f  Threads: %d", time.Since(c.service.Started).Seconds(), len(c.service.Processes())))
		return nil
	case mysql.COM_SET_OPTION:
		c.severalStatements = (&reader{data: body}).number(2) == mysql.MYSQL_OPTION_MULTI_STATEMENTS_ON
		c.writeEOF()
		return nil
	case mysql.COM_STMT_PREPARE:
		return c.prepare(ctx, string(body))
	case mysql.COM_STMT_EXECUTE:
		return c.execute(ctx, &reader{data: body})
	case mysql.COM_STMT_SEND_LONG_DATA:
		c.takeLongData(&reader{data: body})
		return nil
	case mysql.COM_STMT_CLOSE:
		c.closeStatement((&reader{data: body}).uint32())
		return nil
	case mysql.COM_STMT_RESET:
		err = c.resetStatement(&reader{data: body})
	case mysql.COM_INIT_DB:
		err = c.session.Use(string(body))
	case mysql.COM_RESET_CONNECTION:
		c.session.Reset()
		clear(c.statements)
		c.heldBytes = 0
	case mysql.COM_PING:
	default:
		return mysql.NewError(mysql.ER_UNKNOWN_COM_ERROR, "this command of the MySQL protocol is not supported")
	}
	if err == nil {
		c.writeOK(&session.Result{})
	}
	return err
}

// query runs statements until one fails.
func (c *connection) query(ctx context.Context, text string) error {
	statements := []string{text}
	if c.severalStatements && strings.Contains(strings.TrimRight(text, "; \t\r\n"), ";") {
		if whole, rest := syntax.Split(text); rest != "" {
			statements = append(whole, rest)
		} else if whole != nil {
			statements = whole
		}
	}
	defer func() { c.moreResults = false }()
	for i, statement := range statements {
		result, err := c.session.Query(ctx, statement)
		if c.moreResults = i < len(statements)-1; err == nil {
			err = c.writeResult(result, appendTextRow)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
