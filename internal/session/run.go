package session

import (
	"context"
	"strings"

	"github.com/freshetdb/freshet/internal/cube"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// run is one statement while it runs.
type run struct {
	*Session
	// settings are the session's, after the statement's hints.
	settings   settings
	ctx        context.Context
	statement  *Statement
	parameters []types.Constant
	// transaction is the session's, or else the statement's own; nil once that has ended.
	transaction *txn.Transaction
	rewrite     *cube.Rewrite
}

func (r *run) alone() bool { return r.transaction != r.Session.transaction }

// end releases what the statement holds.
func (r *run) end() {
	r.releaseCubes()
	if r.transaction != nil && r.alone() {
		r.transaction.Rollback()
	}
	r.transaction = nil
}

func (r *run) releaseCubes() {
	if r.rewrite != nil {
		r.rewrite.Release()
		r.rewrite = nil
	}
}

func (r *run) bind() (plan.Statement, error) {
	environment := bind.Environment{Catalog: r.transaction.Snapshot().Catalog, Database: r.database, Parameters: r.parameters, Session: r}
	if r.statement.hints != nil {
		hints, err := bind.Statement(r.statement.hints, environment)
		if err == nil {
			r.settings, err = r.assigned(r.Session.settings, hints.(*plan.Set))
		}
		if err != nil {
			return nil, err
		}
	}
	return bind.Statement(r.statement.tree, environment)
}

func (r *run) runner() query.Runner {
	return query.Runner{Engine: r.service.Store.Engine, Transaction: r.transaction, General: !r.settings.shortCircuit}
}

func (r *run) execute() (result *Result, err error) {
	defer func() {
		if result == nil || result.rows == nil {
			r.end()
		}
	}()
	defer fault.Recover(&err)
	if r.transaction = r.Session.transaction; r.transaction == nil {
		r.transaction = r.service.Store.Begin()
	}
	bound, err := r.bind()
	if err != nil {
		return nil, err
	}
	switch statement := bound.(type) {
	case *plan.Query:
		r.joinTransaction(statement.Root)
		return r.query(statement)
	case *plan.Explain:
		return r.explain(statement.Statement)
	case *plan.Insert, *plan.Update, *plan.Delete:
		r.joinTransaction(nil)
		affected, err := r.write(bound)
		return &Result{Affected: affected}, err
	case *plan.Set:
		return &Result{}, r.set(statement)
	}
	r.end()
	return &Result{}, r.control(r.ctx, bound)
}

// joinTransaction keeps the statement's transaction open when autocommit is off, unless it is a query of no table.
func (r *run) joinTransaction(query plan.Node) {
	if !r.Autocommit() && (query == nil || plan.Any(query, func(*plan.Scan) bool { return true })) {
		r.Session.transaction = r.transaction
	}
}

// control runs the statements that read no table.
func (s *Session) control(ctx context.Context, bound plan.Statement) error {
	if use, ok := bound.(*plan.Use); ok {
		return s.Use(use.Database)
	}
	if bound == plan.Commit {
		return s.commit(ctx)
	}
	// MySQL commits here unasked, and a later ROLLBACK then answers OK with the writes in place.
	if bound != plan.Rollback && s.HasUncommittedWrites() {
		return fault.New(fault.Invalid, "COMMIT or ROLLBACK the open transaction before BEGIN, CREATE or DROP")
	}
	wasOpen := s.transaction != nil
	s.rollback()
	var err error
	if define, ok := bound.(*plan.Define); ok {
		err = s.define(ctx, define)
	}
	if bound == plan.Begin || wasOpen && bound != plan.Rollback {
		s.transaction = s.service.Store.Begin()
	}
	return err
}

func (s *Session) define(ctx context.Context, define *plan.Define) (err error) {
	if define.Change.CreateCube != nil {
		err = s.service.Cubes.Create(ctx, define.Change)
	} else {
		err = s.service.Cubes.Define(define.Change)
	}
	if define.Excuses(err) {
		return nil
	}
	if err == nil && define.Change.DropDatabase == s.database {
		s.database = ""
	}
	return err
}

// choosePaths replaces what a key lookup or a cube can answer.
func (r *run) choosePaths(root plan.Node) (plan.Node, error) {
	runner := r.runner()
	if _, constant := root.(*plan.Rows); constant {
		return root, nil
	}
	if r.releaseCubes(); r.settings.rewrite {
		r.rewrite = r.service.Cubes.Rewrite(r.ctx, r.transaction, root, runner.General)
		root = r.rewrite.Root
	}
	return runner.ShortCuts(root)
}

func (r *run) query(q *plan.Query) (*Result, error) {
	root, err := r.choosePaths(q.Root)
	if err != nil {
		return nil, err
	}
	rows, err := r.runner().Run(r.ctx, root)
	if err != nil {
		return nil, err
	}
	return &Result{Columns: columnsOf(q), rows: rows, run: r}, nil
}

func explained(lines []string) *plan.Query {
	rows := make([]types.Row, len(lines))
	for i, line := range lines {
		rows[i] = types.Row{types.NewString(line)}
	}
	return bind.TextResult([]string{"Explain String"}, rows)
}

func (r *run) explain(statement plan.Statement) (*Result, error) {
	var root plan.Node
	heading := "select"
	if q, ok := statement.(*plan.Query); ok {
		root = q.Root
	} else {
		w := writeOf(statement)
		root, heading = w.source, w.verb+" "+w.table.Database+"."+w.table.Name
	}
	root, err := r.choosePaths(root)
	if err != nil {
		return nil, err
	}
	if r.runner().InGo(root) {
		heading += ", short-circuited"
	}
	lines := []string{heading}
	for _, line := range plan.Describe(root) {
		lines = append(lines, "  "+line)
	}
	if r.rewrite != nil {
		lines = append(lines, r.rewrite.Skipped()...)
	}
	return r.query(explained(lines))
}

// Files implements bind.Session.
func (r *run) Files(pattern string) (*plan.Files, error) {
	name := strings.TrimPrefix(pattern, "file://")
	if scheme, _, remote := strings.Cut(name, "://"); remote {
		return nil, fault.New(fault.Unsupported, "the scheme %s:// is not supported; FILES() reads local files", scheme)
	}
	imports := r.service.Imports
	if imports == nil {
		return nil, fault.New(fault.AccessDenied, "FILES() cannot read local files unless the server is started with --import-dir")
	}
	key, err := imports.Key(name)
	if err != nil {
		return nil, err
	}
	return r.runner().Files(r.ctx, imports, key)
}
