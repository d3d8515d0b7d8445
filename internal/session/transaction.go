package session

import (
	"context"
	"slices"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// maxSavepoints bounds those of one transaction.
const maxSavepoints = 4096

type savepoint struct {
	name string
	txn.Savepoint
}

// MySQL commits here unasked, and a later ROLLBACK then answers OK with the writes in place.
var errOpenWrites = fault.New(fault.Invalid, "COMMIT or ROLLBACK the open transaction before BEGIN, LOCK TABLES or a change to a definition")

// InTransaction reports whether a transaction is open between statements.
func (s *Session) InTransaction() bool { return s.transaction != nil || s.mirror.inTransaction }

// HasUncommittedWrites reports whether a rollback now would undo anything.
func (s *Session) HasUncommittedWrites() bool {
	return s.transaction != nil && s.transaction.HasWrites() || s.mirror.hasWrites
}

// begin makes a transaction the session's.
func (s *Session) begin(transaction *txn.Transaction, readOnly bool) {
	s.transaction, s.readOnly = transaction, readOnly || s.settings.readOnly || s.settings.nextReadOnly
	s.settings.nextReadOnly, transaction.Began = false, time.Now()
}

// leave returns the session's transaction, which it then no longer has.
func (s *Session) leave() *txn.Transaction {
	transaction := s.transaction
	if s.expired {
		transaction = nil
	}
	s.transaction, s.savepoints, s.readOnly, s.locked, s.expired = nil, nil, false, false, false
	return transaction
}

// expireIdle rolls back the transactions that have been idle for too long, since each keeps old versions and files.
func (s *Service) expireIdle() {
	for _, value := range s.sessions.Range {
		if session := value.(*Session); session.busy.TryLock() {
			session.expireIfIdle()
			session.busy.Unlock()
		}
	}
}

func (s *Session) expireIfIdle() {
	s.activity.mutex.Lock()
	idle := time.Since(s.activity.Since)
	s.activity.mutex.Unlock()
	if limit := time.Duration(s.settings.idleSeconds) * time.Second; s.transaction != nil && !s.expired && limit > 0 && idle > limit {
		s.transaction.Rollback()
		s.expired = true
	}
}

// checkExpiry fails the first statement after a transaction has expired, unless that would end it the same way.
func (s *Session) checkExpiry(statement *Statement) error {
	if !s.expired {
		return nil
	}
	s.leave()
	if control, ok := statement.tree.(*syntax.Transaction); ok && control.Verb == "ROLLBACK" {
		return nil
	}
	return fault.New(fault.Conflict, "the transaction was rolled back after %d idle seconds (idle_transaction_timeout); try restarting transaction", s.settings.idleSeconds)
}

func (s *Session) rollback() {
	if transaction := s.leave(); transaction != nil {
		transaction.Rollback()
	}
}

func (s *Session) commit(ctx context.Context) error {
	if transaction := s.leave(); transaction != nil {
		transaction.Receipt = s.receiptFor(0, 0)
		return transaction.Commit(ctx)
	}
	return nil
}

func (s *Session) checkWritable() error {
	if s.readOnly || s.transaction == nil && (s.settings.readOnly || s.settings.nextReadOnly) {
		return fault.New(fault.ReadOnly, "Cannot execute statement in a READ ONLY transaction, or under LOCK TABLES ... READ")
	}
	return nil
}

func (s *Session) control(ctx context.Context, statement *syntax.Transaction) error {
	switch statement.Verb {
	case "COMMIT":
		return s.commit(ctx)
	case "ROLLBACK":
		s.rollback()
	case "UNLOCK":
		if s.locked {
			s.rollback()
		}
	case "BEGIN", "LOCK":
		// No lock keeps a writer out. Under READ the tables stay as they are all the same, in a snapshot.
		if statement.Verb == "LOCK" && !statement.ReadOnly {
			if s.locked {
				s.rollback()
			}
			return nil
		}
		if s.HasUncommittedWrites() {
			return errOpenWrites
		}
		s.rollback()
		s.begin(s.service.Store.Begin(), statement.ReadOnly)
		s.locked = statement.Verb == "LOCK"
	default:
		return s.mark(statement)
	}
	return nil
}

func (s *Session) mark(statement *syntax.Transaction) error {
	at := slices.IndexFunc(s.savepoints, func(point savepoint) bool { return point.name == statement.Savepoint })
	if s.transaction == nil && !s.Autocommit() {
		s.begin(s.service.Store.Begin(), false)
	}
	switch {
	case statement.Verb == "SAVEPOINT" && s.transaction == nil:
	case statement.Verb == "SAVEPOINT":
		if at >= 0 {
			s.savepoints = slices.Delete(s.savepoints, at, at+1)
		}
		if len(s.savepoints) >= maxSavepoints {
			return fault.New(fault.Limit, "a transaction may have at most %d savepoints", maxSavepoints)
		}
		s.savepoints = append(s.savepoints, savepoint{statement.Savepoint, s.transaction.Save()})
	case at < 0:
		return fault.New(fault.UnknownSavepoint, "SAVEPOINT %s does not exist", statement.Savepoint)
	case statement.Verb == "RELEASE":
		s.savepoints = s.savepoints[:at]
	default:
		s.transaction.RollbackTo(s.savepoints[at].Savepoint)
		s.savepoints = s.savepoints[:at+1]
	}
	return nil
}
