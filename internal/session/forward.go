package session

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/replica"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/types"
)

// A follower's session has a mirror on the leader, which runs its writes and holds its transactions. This file has the follower's side.

// order is a statement for the mirror, or else it cancels the last. A message without one is a piece of a client's file, or if empty its end.
type order struct {
	Cancel bool `json:",omitzero"`
	// Describe asks only for the columns.
	Describe bool `json:",omitzero"`
	// Leader is the instance that it is meant for.
	Leader, Host, Receipt string           `json:",omitzero"`
	Connection            uint32           `json:",omitzero"`
	Delegated, HasFiles   bool             `json:",omitzero"`
	Text                  []byte           `json:",omitzero"`
	Mode                  syntax.Mode      `json:",omitzero"`
	Parameters            []types.Constant `json:",omitzero"`
	State                 carried          `json:",omitzero"`
}

// answer asks for a client's file, or is what Execute has returned. One with Columns is followed by bodies of rows, and then by one more answer.
type answer struct {
	File             *string      `json:",omitzero"`
	Failure          *fault.Error `json:",omitzero"`
	Columns          []Column     `json:",omitzero"`
	Affected, Number int64        `json:",omitzero"`
	Load             *Load        `json:",omitzero"`
	State            carried      `json:",omitzero"`
	// Stopped is set if the leader's store takes no more commits.
	InTransaction, HasWrites, Stopped bool `json:",omitzero"`
}

// mirrored is a session's line to its mirror.
type mirrored struct {
	line   *cluster.Line
	term   *replica.Term
	hangUp context.CancelFunc
	agreed settings
	// These are as the mirror last said.
	inTransaction, hasWrites bool
}

func (m *mirrored) drop() {
	if m.line != nil {
		m.hangUp()
	}
	*m = mirrored{}
}

var errTransactionLost = fault.New(fault.Deposed, "the leader was lost, and the transaction was rolled back; try restarting transaction")

// isLeaders reports whether a follower passes a statement on.
func (r *run) isLeaders() bool {
	local := r.Session.transaction != nil || r.Session.settings.readOnly || r.Session.settings.nextReadOnly
	switch tree := r.statement.tree.(type) {
	case *syntax.Transaction:
		return tree.Verb == "BEGIN" && !tree.ReadOnly && !r.Session.settings.readOnly && !r.Session.settings.nextReadOnly || tree.Verb == "SAVEPOINT" && !local && !r.Autocommit()
	case *syntax.Query:
		// Only the leader can tell whether the transaction that it may begin will write.
		return !local && !r.Autocommit()
	case *syntax.Show:
		return tree.Topic == "ROUTINE LOAD" || tree.Topic == "ALL ROUTINE LOAD"
	case *syntax.Set:
		return auditKind(tree) != ""
	case *syntax.RefreshTable:
		return true
	case *syntax.Explain, *syntax.Use, *syntax.Kill, *syntax.SetRole, *syntax.ExecuteAs, *syntax.CacheSelect, *syntax.Export, *syntax.Inert:
		return false
	}
	// A transaction that is here only reads, and refuses the rest.
	return !local
}

// dispatch runs the statement where it belongs.
func (r *run) dispatch() (result *Result, err error) {
	own := r.service.Replica
	if own == nil {
		return r.executeFresh()
	}
	if r.mirror.inTransaction {
		result, _, err = r.forward(r.mirror.term)
		return result, err
	} else if !own.Leads() && r.user != nil && r.isLeaders() {
		if control, is := r.statement.tree.(*syntax.Transaction); is && control.Verb == "BEGIN" {
			r.rollback()
		}
		refusal := own.WithLeader(r.ctx, func(term *replica.Term) (done bool) {
			if r.forwarded = false; term == nil {
				return true
			}
			result, done, err = r.forward(term)
			return done
		})
		if refusal != nil || r.forwarded {
			return result, cmp.Or(refusal, err)
		}
	}
	// A commit checks what it overwrites, so a write of given rows need not wait for those that are under way.
	insert, _ := r.statement.tree.(*syntax.Insert)
	blind := r.statement.input != nil || insert != nil && isValues(insert.Source)
	if err := own.Sync(r.ctx, !blind && r.Session.transaction == nil); err != nil {
		return nil, err
	}
	return r.executeFresh()
}

func isValues(query *syntax.Query) bool {
	_, is := query.Body.(*syntax.Values)
	return is
}

// forward reports whether the statement is done with. If not it has changed nothing, and may be sent again.
func (r *run) forward(term *replica.Term) (_ *Result, done bool, _ error) {
	m, receipt := &r.mirror, r.service.Replica.Expect()
	defer receipt.Close()
	began, hadWrites := m.inTransaction, m.hasWrites
	r.forwarded = true
	if r.sendOrder(term, order{Receipt: receipt.Key}) != nil {
		m.drop()
		return r.lost(began)
	}
	line, cancelled := m.line, make(chan struct{})
	stop := context.AfterFunc(r.ctx, func() {
		_ = line.Send(order{Cancel: true}, nil) // its answer will fail too
		close(cancelled)
	})
	// A cancellation must not come after the next statement.
	r.cleanUps = append(r.cleanUps, func() {
		if !stop() {
			<-cancelled
		}
	})
	got, repeatable, err := r.awaitAnswer()
	if err == nil && (got.Failure == nil || got.Failure.Class != fault.Deposed && !got.Stopped) {
		return r.answered(got)
	}
	m.drop()
	commits, repeatable := r.mayCommit(began, hadWrites), repeatable && !r.hasOutsideEffects()
	if commits && (err != nil || got.Failure.Class != fault.Deposed) {
		switch value, err := receipt.Settle(r.ctx, term); {
		case err != nil, r.hasOutsideEffects():
			return nil, true, replica.ErrUnknown
		case value != "":
			return r.settled(value)
		}
	}
	if !repeatable && !began {
		return nil, true, commitlog.ErrDeposed
	}
	return r.lost(began)
}

func (r *run) sendOrder(term *replica.Term, o order) (err error) {
	m := &r.mirror
	if m.term != term {
		m.drop()
		var ctx context.Context
		ctx, m.hangUp = context.WithCancel(term)
		if m.line, err = r.service.Replica.Peers.Dial(ctx, term.Peer); err != nil {
			m.hangUp()
			return err
		}
		m.term = term
	}
	o.Leader, o.Host, o.Connection, o.Delegated, o.HasFiles = term.Instance, r.activity.Host, r.ID(), r.Delegated, r.LocalFile != nil
	o.Text, o.Mode, o.Parameters, o.State = []byte(r.statement.text), r.statement.mode, r.parameters, r.pack(&m.agreed)
	return m.line.Send(o, nil)
}

// describeInMirror is Describe in the definitions that the mirror's transaction has.
func (r *run) describeInMirror() ([]Column, error) {
	var got answer
	err := r.sendOrder(r.mirror.term, order{Describe: true})
	if err == nil {
		_, _, err = r.mirror.line.Receive(&got)
	}
	if err != nil || got.Failure != nil && got.Failure.Class == fault.Deposed {
		r.mirror.drop()
		return nil, errTransactionLost
	} else if got.Failure != nil {
		return nil, got.Failure
	}
	return got.Columns, nil
}

// awaitAnswer also reports whether the statement could be sent again, which it cannot once it has taken a client's file.
func (r *run) awaitAnswer() (got *answer, repeatable bool, err error) {
	for repeatable = true; ; repeatable = false {
		got = &answer{}
		if _, _, err := r.mirror.line.Receive(got); err != nil || got.File == nil {
			return got, repeatable, err
		}
		if err := r.LocalFile(*got.File, r.sendFile); err != nil {
			r.cancel(err)
		} else if err := r.mirror.line.Send(nil, nil); err != nil {
			return got, false, err
		}
	}
}

func (r *run) sendFile(text io.Reader) error {
	const pieceBytes = 256 << 10
	for {
		piece, err := io.ReadAll(io.LimitReader(text, pieceBytes))
		if len(piece) == 0 || err != nil {
			return err
		} else if err := r.mirror.line.Send(nil, piece); err != nil {
			return err
		}
	}
}

func (r *run) answered(got *answer) (*Result, bool, error) {
	m := &r.mirror
	r.unpack(&got.State, &m.agreed)
	if m.inTransaction, m.hasWrites = got.InTransaction, got.HasWrites; got.Failure != nil && r.ctx.Err() != nil && got.Failure.Class == fault.Cancelled {
		return nil, true, context.Cause(r.ctx)
	} else if got.Failure != nil {
		return nil, true, got.Failure
	}
	result := &Result{Columns: got.Columns, Affected: got.Affected, Number: got.Number, Load: got.Load}
	if result.Columns != nil {
		result.rows, result.run = &mirroredRows{run: r, layout: layoutOf(result.Columns)}, r
	}
	return result, true, nil
}

// lost is the outcome of a statement that is known not to have committed.
func (r *run) lost(inTransaction bool) (*Result, bool, error) {
	if control, is := r.statement.tree.(*syntax.Transaction); inTransaction && is && control.Verb == "ROLLBACK" {
		return &Result{}, true, nil
	}
	return nil, inTransaction, errTransactionLost
}

// mayCommit reports whether the statement may have made a commit.
func (r *run) mayCommit(inTransaction, hadWrites bool) bool {
	switch tree := r.statement.tree.(type) {
	case *syntax.Query, *syntax.Show, *syntax.RefreshTable:
		return false
	case *syntax.Transaction:
		return tree.Verb == "COMMIT" && hadWrites
	case *syntax.Set:
		return hadWrites
	case *syntax.Insert:
		return tree.Verb == "OVERWRITE" || !inTransaction && r.Autocommit()
	}
	return auditKind(r.statement.tree) != "" || r.hasOutsideEffects() || !inTransaction && r.Autocommit()
}

// hasOutsideEffects reports whether a receipt cannot stand in for the statement's answer.
func (r *run) hasOutsideEffects() bool {
	switch r.statement.tree.(type) {
	case *syntax.AccessKey, *syntax.SubmitTask, *syntax.Export:
		return true
	}
	return false
}

// receiptFor returns what commits with a mirror's statement.
func (s *Session) receiptFor(affected, number int64) []commitlog.Mark {
	if s.receipt == "" {
		return nil
	}
	return []commitlog.Mark{{Key: s.receipt, Value: fmt.Sprint(affected, number)}}
}

// settled is the outcome of a statement whose receipt is in the log.
func (r *run) settled(value string) (*Result, bool, error) {
	if _, sets := r.statement.tree.(*syntax.Set); sets {
		r.forwarded = false
		result, err := r.executeFresh()
		return result, true, err
	}
	result := &Result{}
	_, err := fmt.Sscan(value, &result.Affected, &result.Number)
	r.Session.warnings, r.affected, r.lastNumber = nil, result.Affected, cmp.Or(result.Number, r.lastNumber)
	return result, true, err
}
