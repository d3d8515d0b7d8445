package session

import (
	"context"
	"encoding/binary"
	"io"
	"strings"

	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/commitlog"
)

// mirror is the leader's side of a follower's session.
type mirror struct {
	*Session
	line   *cluster.Line
	agreed settings
	// pieces are those of a client's file.
	pieces chan []byte
}

// task is an order, with a context that the follower can end.
type task struct {
	order
	ctx    context.Context
	cancel context.CancelFunc
}

func taskOf(ctx context.Context, given order) task {
	t := task{order: given}
	t.ctx, t.cancel = context.WithCancel(ctx)
	return t
}

// Mirror is the cluster.Talker that runs a follower's statements.
func (s *Service) Mirror(ctx context.Context, line *cluster.Line) error {
	m := &mirror{Session: &Session{service: s, settings: defaultSettings}, line: line, pieces: make(chan []byte)}
	defer m.Close()
	tasks := make(chan task)
	go m.listen(ctx, tasks)
	for next := range tasks {
		if err := m.run(next); err != nil {
			return err
		}
	}
	return nil
}

func (m *mirror) listen(ctx context.Context, tasks chan<- task) {
	defer close(tasks)
	current := taskOf(ctx, order{})
	defer func() { current.cancel() }()
	for {
		var next order
		switch headed, piece, err := m.line.Receive(&next); {
		case err != nil:
			return
		case next.Cancel:
			current.cancel()
		case headed:
			current.cancel()
			current = taskOf(ctx, next)
			select {
			case tasks <- current:
			case <-ctx.Done():
			}
		default:
			select {
			case m.pieces <- piece:
			case <-current.ctx.Done():
			}
		}
	}
}

func (m *mirror) run(t task) error {
	if own := m.service.Replica; t.Leader != own.Own().Instance || own.CheckLead(t.ctx) != nil {
		return m.line.Send(answer{Failure: sendable(commitlog.ErrDeposed)}, nil)
	}
	m.busy.Lock()
	first := m.user == nil
	m.unpack(&t.State, &m.agreed)
	if m.Delegated, m.receipt, m.LocalFile = t.Delegated, t.Receipt, nil; t.HasFiles {
		m.LocalFile = func(name string, take func(io.Reader) error) error { return m.localFile(t.ctx, name, take) }
	}
	if first {
		m.activity.ID, m.activity.Host = t.Connection, t.Host
		m.service.sessions.Store(m.ID(), m.Session)
	}
	m.busy.Unlock()
	statement, err := parse(string(t.Text), t.Mode)
	result := &Result{}
	if err == nil && t.Describe {
		result.Columns, err = m.Describe(t.ctx, statement)
	} else if err == nil {
		result, err = m.Execute(t.ctx, statement, t.Parameters)
	}
	said := answer{Failure: sendable(err), State: m.pack(&m.agreed), InTransaction: m.InTransaction()}
	if err == nil {
		defer result.Close()
		said.Columns, said.Affected, said.Number, said.Load = result.Columns, result.Affected, result.Number, result.Load
	}
	for i := range said.Columns {
		said.Columns[i].Name = strings.ToValidUTF8(said.Columns[i].Name, "?")
	}
	said.HasWrites, said.Stopped = m.HasUncommittedWrites(), m.service.Store.Health() != nil
	if err := m.line.Send(said, nil); err != nil || said.Columns == nil || t.Describe {
		return err
	}
	return m.sendRows(result)
}

func (m *mirror) sendRows(result *Result) error {
	layout := layoutOf(result.Columns)
	for {
		rows, err := result.Next()
		if len(rows) == 0 || err != nil {
			result.Close()
			return m.line.Send(answer{Failure: sendable(err)}, nil)
		}
		var body []byte
		for _, row := range rows {
			at := len(body)
			body = layout.Append(append(body, 0, 0, 0, 0), row)
			binary.LittleEndian.PutUint32(body[at:], uint32(len(body)-at-4))
		}
		if err := m.line.Send(nil, body); err != nil {
			return err
		}
	}
}

func (m *mirror) localFile(ctx context.Context, name string, take func(io.Reader) error) error {
	if err := m.line.Send(answer{File: &name}, nil); err != nil {
		return err
	}
	reader, writer := io.Pipe()
	taken := make(chan error)
	go func() {
		err := take(reader)
		_ = reader.Close() // the rest is dropped
		taken <- err
	}()
	for {
		select {
		case piece := <-m.pieces:
			if len(piece) > 0 {
				_, _ = writer.Write(piece) // take has the cause
				continue
			}
			_ = writer.Close()
		case <-ctx.Done():
			_ = writer.CloseWithError(fault.New(fault.Cancelled, "the client's file was cut short"))
		}
		return <-taken
	}
}
