// Package session runs one user's statements.
package session

import (
	"cmp"
	"context"
	"io"
	"strings"
	"sync"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// maxWarnings bounds the warnings that are kept of one statement.
const maxWarnings = 64

// Session is one connection's state. One goroutine uses it at a time, and
// closes each result before the next statement.
type Session struct {
	// Delegated is set while its statements come with a token or an access key.
	Delegated bool
	// LocalFile, if the client allows that, passes take the text of one of its files.
	LocalFile func(name string, take func(io.Reader) error) error

	service  *Service
	activity activity
	// database is in the catalog external, unless that is empty.
	external, database string
	settings           settings

	// user is nil for the server's own work. via has the rights of who logged in, after EXECUTE AS. roles is nil for the user's default ones.
	user  *auth.Account
	via   *auth.Rights
	roles *auth.Selection
	// rights are the user's in latest.
	rights *auth.Rights
	latest *catalog.Catalog

	// transaction is the one that spans statements, if one is open.
	transaction *txn.Transaction
	savepoints  []savepoint
	// readOnly is set if the transaction is, and locked if LOCK TABLES began it.
	readOnly, locked bool

	// busy is held while the session uses its transaction. Whoever else holds it may roll that back and set expired.
	busy    sync.Mutex
	expired bool

	// mirror is used on a follower. receipt is set in the mirror, and is the key of a mark that commits with its statement.
	mirror  mirrored
	receipt string

	// These are of the last statement, or of the last that made a number.
	warnings             []*fault.Error
	statements           int64
	affected, lastNumber int64
}

// Open starts a session. It must not run statements until LogIn, and must be closed.
func (s *Service) Open() *Session {
	session := &Session{service: s}
	session.activity.ID = s.newID()
	session.Reset()
	return session
}

// Close rolls back and ends the session.
func (s *Session) Close() {
	s.busy.Lock()
	defer s.busy.Unlock()
	s.rollback()
	s.mirror.drop()
	s.service.sessions.CompareAndDelete(s.ID(), s)
}

// ID returns the session's number.
func (s *Session) ID() uint32 { return s.activity.ID }

// Autocommit reports whether a statement outside BEGIN commits by itself.
func (s *Session) Autocommit() bool { return s.settings.autocommit }

// Warnings counts the last statement's warnings.
func (s *Session) Warnings() int { return len(s.warnings) }

// Use selects a database, which may follow the name of its catalog and a dot.
func (s *Session) Use(database string) error {
	if err := cmp.Or(s.service.Replica.Sync(context.Background(), false), s.authorize()); err != nil {
		return err
	}
	in, name, qualified := strings.Cut(database, ".")
	switch {
	case database == "":
		return catalog.ErrNoDatabase
	case qualified && s.latest.Databases[database] == nil && in == catalog.BuiltIn:
		return s.use(context.Background(), "", name)
	case qualified && s.latest.Databases[database] == nil && s.latest.External[in] != nil && s.rights.Knows(in, ""):
		return s.use(context.Background(), in, name)
	}
	return s.use(context.Background(), s.external, database)
}

// use selects a catalog, and one of its databases unless that is empty.
func (s *Session) use(ctx context.Context, external, database string) (err error) {
	if catalog.IsSystem(database) {
		database = catalog.InformationSchema
	}
	if external != "" {
		err = s.enterExternal(ctx, external, database)
	} else if database != "" && database != catalog.InformationSchema {
		err = s.access(s.latest).Enter(database)
	}
	if err == nil && (database != "" || external != s.external) {
		s.external, s.database = external, database
		s.activity.set(database, "", nil)
	}
	return err
}

// Reset rolls back, and returns the variables and roles to their defaults.
func (s *Session) Reset() {
	s.busy.Lock()
	defer s.busy.Unlock()
	s.rollback()
	s.mirror.drop()
	s.setRoles(nil)
	s.settings, s.warnings, s.lastNumber = globalSettings(s.service.Store.Catalog()), nil, 0
	s.takeDefaults()
}

// takeDefaults applies the user's own.
func (s *Session) takeDefaults() {
	if s.user != nil {
		s.settings.warehouse = cmp.Or(s.user.Warehouse, s.settings.warehouse)
	}
}

// Statement is a parsed statement, to be run any number of times.
type Statement struct {
	// Parameters counts its question marks.
	Parameters int

	text, redacted string
	tree           syntax.Statement
	hints          *syntax.Set
	mode           syntax.Mode
	// input is set for a load that does not come by SQL.
	input *Input
	// alongside, if set, gives what is to commit with its rows.
	alongside func() *catalog.Change
}

// Parse parses a statement.
func Parse(text string) (*Statement, error) { return parse(text, 0) }

// Parse parses a statement in the session's sql_mode.
func (s *Session) Parse(text string) (*Statement, error) { return parse(text, s.settings.mode) }

func parse(text string, mode syntax.Mode) (*Statement, error) {
	parsed, err := syntax.Parse(text, mode)
	if err != nil {
		return nil, fault.Locate(err, text)
	}
	return &Statement{parsed.Parameters, text, parsed.Redacted, parsed.Statement, parsed.Hints, mode, nil, nil}, nil
}

// ControlsTransaction reports whether the statement starts, marks or ends a transaction.
func (s *Statement) ControlsTransaction() bool {
	_, controls := s.tree.(*syntax.Transaction)
	return controls
}

// Describe returns the columns that a statement gives while its parameters are unknown.
func (s *Session) Describe(ctx context.Context, statement *Statement) (_ []Column, err error) {
	defer fault.Recover(&err)
	switch statement.tree.(type) {
	case *syntax.Query, *syntax.Show:
	case *syntax.Explain:
		return columnsOf(explained(nil)), nil
	default:
		return nil, nil
	}
	if err := s.service.Replica.Sync(ctx, false); err != nil {
		return nil, err
	}
	s.busy.Lock()
	defer s.busy.Unlock()
	r := &run{Session: s, settings: s.settings, ctx: ctx, statement: statement, transaction: s.transaction}
	if s.mirror.inTransaction {
		return r.describeInMirror()
	} else if r.transaction == nil || s.expired {
		r.transaction = s.service.Store.Begin()
	}
	defer r.cleanUp()
	defer r.end()
	bound, err := r.bind()
	if r.audit(err); err != nil {
		return nil, fault.Locate(err, statement.text)
	}
	return columnsOf(bound.(*plan.Query)), nil
}

// Query parses and runs a statement that has no parameters.
func (s *Session) Query(ctx context.Context, text string) (*Result, error) {
	statement, err := s.Parse(text)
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
	s.busy.Lock() // until finish
	r := &run{Session: s, settings: s.settings, statement: statement, parameters: parameters, entry: s.entryOf(s.statements + 1)}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	r.entry.Started = s.activity.set(s.database, statement.redacted, r.cancel)
	result, err := r.dispatch()
	// The mirror has counted it, logged it and audited it.
	if r.forwarded {
		if s.statements = r.entry.Number; err != nil || result.rows == nil {
			r.finish()
		}
		return result, err
	}
	if show, ok := statement.tree.(*syntax.Show); !ok || show.Topic != "WARNINGS" {
		s.warnings = r.warnings
	}
	if s.statements, s.affected = s.statements+1, -1; err != nil {
		err = fault.Locate(r.explainEnd(err), statement.text)
		r.failure = err
	} else {
		r.entry.Rows = result.Affected
	}
	if r.audit(err); result == nil || result.rows == nil {
		r.finish()
	}
	if err != nil {
		return nil, err
	}
	if result.Columns == nil {
		s.affected = result.Affected
	}
	return result, nil
}
