package cluster

import (
	"context"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/freshetdb/freshet/internal/fault"
)

const lineKind = "line"

// Line is a DoExchange of Arrow Flight between two servers. Each message has a sealed head, a body or both.
type Line struct {
	secret *Secret
	stream interface {
		Send(*flight.FlightData) error
		Recv() (*flight.FlightData, error)
	}
	sending sync.Mutex
}

// Talker answers a line until that ends.
type Talker func(context.Context, *Line) error

// Dial opens a line, which lasts until ctx ends.
func (p *Peers) Dial(ctx context.Context, to Peer) (*Line, error) {
	connection, err := p.connect(to.Address)
	if err != nil {
		return nil, err
	}
	stream, err := flight.NewFlightServiceClient(connection).DoExchange(p.proving(ctx))
	return &Line{secret: p.Secret, stream: stream}, err
}

// Send may be called by several goroutines. The body must not change afterwards.
func (l *Line) Send(head any, body []byte) (err error) {
	message := &flight.FlightData{DataBody: body}
	if head != nil {
		if message.AppMetadata, err = l.secret.Seal(lineKind, head); err != nil {
			return err
		}
	}
	l.sending.Lock()
	defer l.sending.Unlock()
	return l.stream.Send(message)
}

// Receive reports whether the next message has a head, which it then decodes, and returns its body.
func (l *Line) Receive(head any) (headed bool, body []byte, err error) {
	message, err := l.stream.Recv()
	if headed = len(message.GetAppMetadata()) > 0; headed {
		err = l.secret.Open(lineKind, message.AppMetadata, head)
	}
	return headed, message.GetDataBody(), err
}

func (s *service) DoExchange(stream flight.FlightService_DoExchangeServer) (err error) {
	defer fault.Recover(&err)
	if s.talker == nil {
		return fault.New(fault.Lost, "the process at this address is no server")
	}
	return s.talker(stream.Context(), &Line{secret: s.secret, stream: stream})
}
