package mysql

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/freshetdb/freshet/internal/session"
)

const (
	handshakeTimeout  = 10 * time.Second
	maxHandshakeBytes = 64 << 10
	challengeBytes    = 20

	capabilities = mysql.CLIENT_LONG_PASSWORD | mysql.CLIENT_FOUND_ROWS | mysql.CLIENT_LONG_FLAG | mysql.CLIENT_CONNECT_WITH_DB |
		mysql.CLIENT_PROTOCOL_41 | mysql.CLIENT_TRANSACTIONS | mysql.CLIENT_SECURE_CONNECTION | mysql.CLIENT_MULTI_RESULTS |
		mysql.CLIENT_MULTI_STATEMENTS |
		mysql.CLIENT_PLUGIN_AUTH | mysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA
)

// login is a client's answer to the greeting.
type login struct {
	user, database, plugin string
	reply                  []byte
	flags                  uint32
}

// handshake greets and authenticates the client, and reports whether it may go on.
func (c *connection) handshake(disconnect func()) bool {
	c.wire.MaxAllowedPacket = maxHandshakeBytes
	timeout := time.AfterFunc(handshakeTimeout, func() { _ = c.wire.Conn.Close() })
	defer timeout.Stop()
	challenge := []byte(rand.Text()[:challengeBytes])
	c.greet(challenge)
	answer, err := c.wire.ReadPacket()
	if err != nil {
		return false
	}
	client, ok := parseLogin(answer)
	if !ok {
		c.writeCode(mysql.ER_HANDSHAKE_ERROR, "Bad handshake")
		return false
	}
	if client.plugin != "" && client.plugin != mysql.AUTH_NATIVE_PASSWORD {
		request := append(c.start(mysql.EOF_HEADER), mysql.AUTH_NATIVE_PASSWORD+"\x00"...)
		c.send(append(append(request, challenge...), 0))
		if client.reply, err = c.wire.ReadPacket(); err != nil {
			return false
		}
	}
	host, _, _ := net.SplitHostPort(c.wire.RemoteAddr().String())
	if !c.service.Verifier(client.user).AcceptsReply(challenge, client.reply) {
		c.writeCode(mysql.ER_ACCESS_DENIED_ERROR, fmt.Sprintf("Access denied for user '%s'@'%s'", client.user, host))
		return false
	}
	c.session.LogIn(client.user, host, disconnect)
	c.severalStatements = client.flags&mysql.CLIENT_MULTI_STATEMENTS != 0
	if client.database != "" {
		if err := c.session.Use(client.database); err != nil {
			c.writeError(err)
			return false
		}
	}
	c.writeOK(&session.Result{})
	return true
}

func (c *connection) greet(challenge []byte) {
	out := append(c.start(mysql.ClassicProtocolVersion), session.Version+"\x00"...)
	out = binary.LittleEndian.AppendUint32(out, c.session.ID())
	out = append(append(out, challenge[:8]...), 0)
	out = append(binary.LittleEndian.AppendUint16(out, uint16(capabilities&0xffff)), textCollation)
	out = binary.LittleEndian.AppendUint16(out, c.status())
	out = binary.LittleEndian.AppendUint16(out, uint16(capabilities>>16))
	out = append(append(out, challengeBytes+1), make([]byte, 10)...)
	out = append(append(out, challenge[8:]...), 0)
	c.send(append(out, mysql.AUTH_NATIVE_PASSWORD+"\x00"...))
}

func parseLogin(data []byte) (client login, ok bool) {
	r := &reader{data: data}
	flags := r.uint32() & capabilities
	r.take(4 + 1 + 23) // the largest packet, a collation and padding
	client.user, client.flags = r.terminated(), flags
	if flags&mysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA != 0 {
		client.reply = r.counted()
	} else {
		client.reply = r.take(int(r.number(1)))
	}
	if flags&mysql.CLIENT_CONNECT_WITH_DB != 0 {
		client.database = r.terminated()
	}
	if flags&mysql.CLIENT_PLUGIN_AUTH != 0 {
		client.plugin = r.terminated()
	}
	return client, !r.short && flags&mysql.CLIENT_PROTOCOL_41 != 0
}
