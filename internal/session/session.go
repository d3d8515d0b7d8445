// Package session runs one user's statements.
package session

import (
	"context"
	"sync/atomic"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cube"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// Service is what all sessions share.
type Service struct {
	Store *txn.Store
	Cubes *cube.Set
	// Imports is the one local tree that FILES() may read; nil for none.
	Imports *blob.Directory
	// MaxStatementBytes is the most that a protocol may accept for a statement with its parameters.
	MaxStatementBytes int

	lastID atomic.Uint32
}

// Verifier returns what is stored of a user's password; nil if there is no such user.
func (s *Service) Verifier(user string) auth.Verifier {
	snapshot := s.Store.Snapshot()
	defer snapshot.Release()
	if found := snapshot.Catalog.Users[user]; found != nil {
		return found.Verifier
	}
	return nil
}

// Session is one connection's state. One goroutine uses it at a time, and
// closes each result before the next statement.
type Session struct {
	service    *Service
	id         uint32
	user, host string
	database   string
	settings   settings
	// transaction is the one that spans statements, if one is open.
	transaction *txn.Transaction
}

// Open starts a session. It must not run statements until LogIn.
func (s *Service) Open() *Session {
	return &Session{service: s, id: s.lastID.Add(1), settings: defaultSettings}
}

// LogIn names the user, who has been authenticated.
func (s *Session) LogIn(user, host string) { s.user, s.host = user, host }

// ID returns the session's number.
func (s *Session) ID() uint32 { return s.id }

// InTransaction reports whether a transaction is open between statements.
func (s *Session) InTransaction() bool { return s.transaction != nil }

// HasUncommittedWrites reports whether a rollback now would undo anything.
func (s *Session) HasUncommittedWrites() bool {
	return s.transaction != nil && s.transaction.HasWrites()
}

// Autocommit reports whether a statement outside BEGIN commits by itself.
func (s *Session) Autocommit() bool { return s.settings.autocommit }

// Use selects a database.
func (s *Session) Use(database string) error {
	snapshot := s.service.Store.Snapshot()
	defer snapshot.Release()
	_, err := snapshot.Catalog.Database(database)
	if err == nil {
		s.database = database
	}
	return err
}

// Reset rolls back, and returns the variables to their defaults. A session ends with it.
func (s *Session) Reset() {
	s.rollback()
	s.settings = defaultSettings
}

// Statement is a parsed statement, to be run any number of times.
type Statement struct {
	// Parameters counts its question marks.
	Parameters int

	text  string
	tree  syntax.Statement
	hints *syntax.Set
}

// Parse parses a statement.
func Parse(text string) (*Statement, error) {
	parsed, err := syntax.Parse(text)
	if err != nil {
		return nil, fault.Locate(err, text)
	}
	return &Statement{parsed.Parameters, text, parsed.Statement, parsed.Hints}, nil
}

// ControlsTransaction reports whether the statement is BEGIN, COMMIT or ROLLBACK.
func (s *Statement) ControlsTransaction() bool {
	_, controls := s.tree.(*syntax.Transaction)
	return controls
}

// Describe returns the columns that a statement gives while its parameters are unknown.
func (s *Session) Describe(ctx context.Context, statement *Statement) (_ []Column, err error) {
	defer fault.Recover(&err)
	switch statement.tree.(type) {
	case *syntax.Query, *syntax.Show, *syntax.Describe:
	case *syntax.Explain:
		return columnsOf(explained(nil)), nil
	default:
		return nil, nil
	}
	r := &run{Session: s, settings: s.settings, ctx: ctx, statement: statement, transaction: s.service.Store.Begin()}
	defer r.transaction.Rollback()
	bound, err := r.bind()
	if err != nil {
		return nil, fault.Locate(err, statement.text)
	}
	return columnsOf(bound.(*plan.Query)), nil
}

// Query parses and runs a statement that has no parameters.
func (s *Session) Query(ctx context.Context, text string) (*Result, error) {
	statement, err := Parse(text)
	if err != nil {
		return nil, err
	}
	return s.Execute(ctx, statement, nil)
}

// Execute runs a statement. If it fails, it has changed nothing.
func (s *Session) Execute(ctx context.Context, statement *Statement, parameters []types.Constant) (*Result, error) {
	if len(parameters) != statement.Parameters {
		return nil, fault.New(fault.Invalid, "the statement has %d parameters, but %d are given", statement.Parameters, len(parameters))
	}
	r := &run{Session: s, settings: s.settings, ctx: ctx, statement: statement, parameters: parameters}
	result, err := r.execute()
	if err != nil {
		return nil, fault.Locate(err, statement.text)
	}
	return result, nil
}

func (s *Session) rollback() {
	if s.transaction != nil {
		s.transaction.Rollback()
		s.transaction = nil
	}
}

func (s *Session) commit(ctx context.Context) error {
	transaction := s.transaction
	if s.transaction = nil; transaction == nil {
		return nil
	}
	return transaction.Commit(ctx)
}
