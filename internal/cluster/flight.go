package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/freshetdb/freshet/internal/fault"
)

const (
	// A sender waits while its reader is streamWindow behind.
	streamWindow, connectionWindow = 1 << 20, 16 << 20
	bufferBytes                    = 256 << 10
	maxConnections                 = 4096
	// A connection whose other end has been silent for twice pingInterval is closed, and what it has started ends.
	pingInterval = 15 * time.Second
	proofHeader  = "authorization"
)

// Peer is a process of the cluster. The zero value is a server that is alone.
type Peer struct {
	// Name stays with a node's data directory, and so with a copy of that. Instance is new at each start.
	Name, Instance, Address string
}

func (p Peer) String() string {
	if p == (Peer{}) {
		return "the server"
	}
	return "the node at " + p.Address
}

// Peers calls the other processes. Each call is a DoGet of Arrow Flight, whose ticket is a kind and a sealed request.
type Peers struct {
	Secret *Secret
	// Self is this process. It is the zero value on a server that is alone, and need not have an address on a node.
	Self     Peer
	IsServer bool

	transport   credentials.TransportCredentials
	connections *lru.Cache[string, *grpc.ClientConn]
	// server is its address, on a node.
	server atomic.Pointer[string]
	ring   atomic.Pointer[[]Node]
	// lent has each *blob.Link to the server's own disk that nodes were told of.
	lent sync.Map
}

// NewPeers makes no request. secure is nil unless the others serve TLS.
func NewPeers(secret *Secret, self string, secure *tls.Config) *Peers {
	p := &Peers{Secret: secret, Self: Peer{Instance: self}, IsServer: self == "", transport: insecure.NewCredentials()}
	if secure != nil {
		p.transport = credentials.NewTLS(secure)
	}
	p.connections, _ = lru.NewWithEvict(maxConnections, func(_ string, connection *grpc.ClientConn) { _ = connection.Close() }) // the size is valid
	p.server.Store(new(""))
	p.ring.Store(new([]Node))
	return p
}

// Close ends the connections.
func (p *Peers) Close() { p.connections.Purge() }

func (p *Peers) connect(address string) (*grpc.ClientConn, error) {
	if known, found := p.connections.Get(address); found {
		return known, nil
	}
	fresh, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(p.transport), grpc.WithNoProxy(), grpc.WithIdleTimeout(time.Minute),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 2, MaxDelay: 200 * time.Millisecond}, MinConnectTimeout: leaseTime}),
		grpc.WithStaticStreamWindowSize(streamWindow), grpc.WithStaticConnWindowSize(connectionWindow), grpc.WithReadBufferSize(bufferBytes), grpc.WithWriteBufferSize(bufferBytes),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval, Timeout: pingInterval}), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	if known, found, _ := p.connections.PeekOrAdd(address, fresh); found {
		return known, fresh.Close()
	}
	return fresh, nil
}

func (p *Peers) proving(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, proofHeader, "Bearer "+p.Secret.Proof)
}

// Call passes take each message of an answer. It fails with fault.Lost if the peer cannot be reached, and with the context's cause if that ends.
func (p *Peers) Call(ctx context.Context, to Peer, kind string, request any, take func(*flight.FlightData) error) error {
	sealed, err := p.Secret.Seal(kind, request)
	if err != nil {
		return err
	}
	address := to.Address
	if to == (Peer{}) {
		address = *p.server.Load()
	}
	connection, err := p.connect(address)
	if err != nil {
		return err
	}
	call, cancel := context.WithCancel(p.proving(ctx))
	defer cancel()
	stream, err := flight.NewFlightServiceClient(connection).DoGet(call, &flight.Ticket{Ticket: append([]byte(kind+" "), sealed...)})
	for err == nil {
		var message *flight.FlightData
		if message, err = stream.Recv(); err == nil {
			if refusal := take(message); refusal != nil {
				return refusal
			}
		}
	}
	said := status.Convert(err)
	if errors.Is(err, io.EOF) {
		return nil
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if failure, tagged := fault.Untag(said.Message()); tagged && said.Code() == codes.Aborted {
		return failure
	}
	return Unreachable{fault.New(fault.Lost, "%s was lost: %.200s", to, said.Message())}
}

// Unreachable is the loss of the very peer that was called, and not one that it reports.
type Unreachable struct{ error }

func (u Unreachable) Unwrap() error { return u.error }

// Send gives a caller the next message of its answer. It waits while that is behind.
type Send = func(*flight.FlightData) error

// Handler answers the calls of a kind. read decodes the request.
type Handler func(ctx context.Context, read func(request any) error, send Send) error

type service struct {
	flight.BaseFlightServer
	secret   *Secret
	handlers map[string]Handler
	talker   Talker
}

// NewServer returns one that answers those who have the token. secure and talker may be nil.
func NewServer(secret *Secret, secure *tls.Config, handlers map[string]Handler, talker Talker) *grpc.Server {
	// The proof comes before the request is read, as that may be of any size.
	admit := func(ctx context.Context) error {
		if err := secret.Check(strings.TrimPrefix(strings.Join(metadata.ValueFromIncomingContext(ctx, proofHeader), ""), "Bearer ")); err != nil {
			return status.Error(codes.Unauthenticated, err.Error())
		}
		return nil
	}
	options := []grpc.ServerOption{
		grpc.InTapHandle(func(ctx context.Context, _ *tap.Info) (context.Context, error) { return ctx, admit(ctx) }),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow), grpc.WriteBufferSize(bufferBytes), grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval, Timeout: pingInterval}), grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingInterval / 2}),
		grpc.ConnectionTimeout(pingInterval), grpc.WaitForHandlers(true),
	}
	if secure != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(secure)))
	}
	server := grpc.NewServer(options...)
	flight.RegisterFlightServiceServer(server, &service{secret: secret, handlers: handlers, talker: talker})
	return server
}

func (s *service) DoGet(ticket *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	err := s.answer(ticket.Ticket, stream)
	if err == nil {
		return nil
	} else if stream.Context().Err() != nil {
		return status.Error(codes.Unavailable, "it is stopping")
	}
	failure := fault.From(err)
	return status.Error(codes.Aborted, fault.Tag(failure.Class)+failure.Message)
}

func (s *service) answer(ticket []byte, stream flight.FlightService_DoGetServer) (err error) {
	defer fault.Recover(&err)
	kind, sealed, _ := bytes.Cut(ticket, []byte(" "))
	handler := s.handlers[string(kind)]
	if handler == nil {
		return fault.New(fault.Lost, "the process at this address takes no %.20q", kind)
	}
	return handler(stream.Context(), func(request any) error { return s.secret.Open(string(kind), sealed, request) }, stream.Send)
}
