package mysql

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/session"
)

const (
	handshakeTimeout  = 10 * time.Second
	maxHandshakeBytes = 64 << 10
	challengeBytes    = 20
	// secureTransportRequired is MySQL's error number.
	secureTransportRequired = 3159

	capabilities = mysql.CLIENT_LONG_PASSWORD | mysql.CLIENT_FOUND_ROWS | mysql.CLIENT_LONG_FLAG | mysql.CLIENT_CONNECT_WITH_DB |
		mysql.CLIENT_PROTOCOL_41 | mysql.CLIENT_TRANSACTIONS | mysql.CLIENT_SECURE_CONNECTION | mysql.CLIENT_MULTI_RESULTS |
		mysql.CLIENT_MULTI_STATEMENTS | mysql.CLIENT_LOCAL_FILES |
		mysql.CLIENT_PLUGIN_AUTH | mysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA
)

// login is a client's answer to the greeting.
type login struct {
	user, database, plugin string
	reply                  []byte
	flags                  uint32
}

// handshake greets and authenticates the client, and reports whether it may go on.
func (c *connection) handshake(ctx context.Context, secure *tls.Config, disconnect func()) bool {
	timeout := time.AfterFunc(handshakeTimeout, func() { _ = c.socket.Close() })
	defer timeout.Stop()
	challenge := []byte(rand.Text()[:challengeBytes])
	c.greet(challenge, secure != nil)
	answer, err := c.wire.ReadPacket()
	encrypted := err == nil && secure != nil && (&reader{data: answer}).uint32()&mysql.CLIENT_SSL != 0
	if encrypted {
		sequence := c.wire.Sequence
		c.wire = newWire(tls.Server(c.socket, secure))
		c.wire.Sequence = sequence
		answer, err = c.wire.ReadPacket()
	}
	if err != nil {
		return false
	}
	c.wire.EnableReadBuffering(bufferBytes)
	client, ok := parseLogin(answer)
	switch {
	case !ok:
		c.writeCode(mysql.ER_HANDSHAKE_ERROR, "Bad handshake")
		return false
	case c.service.RequireTLS && !encrypted:
		c.writeCode(secureTransportRequired, "this server takes only connections with TLS")
		return false
	}
	if err = c.authenticate(ctx, client, challenge, encrypted, disconnect); err == nil && client.database != "" {
		err = c.session.Use(client.database)
	}
	if err != nil {
		c.writeError(err)
		return false
	}
	if client.flags&mysql.CLIENT_LOCAL_FILES != 0 {
		c.session.LocalFile = c.localFile
	}
	c.severalStatements = client.flags&mysql.CLIENT_MULTI_STATEMENTS != 0
	c.writeOK(&session.Result{})
	return true
}

func (c *connection) authenticate(ctx context.Context, client login, challenge []byte, encrypted bool, disconnect func()) (err error) {
	host, _, _ := net.SplitHostPort(c.socket.RemoteAddr().String())
	if err := c.service.Replica.Sync(ctx, false); err != nil {
		return err
	}
	plugin := cmp.Or(c.service.Accounts().Match(client.user, host), &auth.Account{}).Verifier.Plugin(client.plugin)
	// The greeting's challenge is for the native plugin, and a client of any other waits for its own.
	if client.plugin != "" && (client.plugin != plugin || plugin != auth.NativePlugin) {
		request := append(c.start(mysql.EOF_HEADER), plugin+"\x00"...)
		c.send(append(append(request, challenge...), 0))
		if client.reply, err = c.wire.ReadPacket(); err != nil {
			return mysql.NewError(mysql.ER_HANDSHAKE_ERROR, "Bad handshake")
		}
	}
	user := c.service.Accounts().Match(client.user, host)
	if !cmp.Or(user, &auth.Account{}).Verifier.AcceptsReply(plugin, challenge, client.reply) {
		user = nil
	}
	way := plugin
	if encrypted {
		way += " over TLS"
	}
	if err := c.service.Admit(session.Client{Name: client.user, Host: host, Way: way}, user); err != nil {
		return err
	}
	if err = c.session.LogIn(user, host, disconnect); err == nil && plugin == auth.SHA2Plugin && len(client.reply) > 1 {
		c.send(c.start(mysql.MORE_DATE_HEADER, mysql.CACHE_SHA2_FAST_AUTH))
	}
	return err
}

func (c *connection) greet(challenge []byte, secure bool) {
	offered := capabilities
	if secure {
		offered |= mysql.CLIENT_SSL
	}
	out := append(c.start(mysql.ClassicProtocolVersion), session.Version+"\x00"...)
	out = binary.LittleEndian.AppendUint32(out, c.session.ID())
	out = append(append(out, challenge[:8]...), 0)
	out = append(binary.LittleEndian.AppendUint16(out, uint16(offered)), textCollation)
	out = binary.LittleEndian.AppendUint16(out, c.status())
	out = binary.LittleEndian.AppendUint16(out, uint16(offered>>16))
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
