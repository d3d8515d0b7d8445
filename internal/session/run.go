package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/freshetdb/freshet/internal/audit"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/cube"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
	"github.com/freshetdb/freshet/internal/workload"
)

// run is one statement while it runs.
type run struct {
	*Session
	// settings are the session's, after the statement's hints.
	settings   settings
	ctx        context.Context
	cancel     context.CancelCauseFunc
	deadline   *time.Timer
	statement  *Statement
	parameters []types.Constant
	// transaction is the session's, or else the statement's own; nil once that has ended.
	transaction *txn.Transaction
	rewrite     *cube.Rewrite
	warnings    []*fault.Error
	numbers     numbers
	// hidden is set for EXPLAIN, and reports the views that its user may not know of.
	hidden func(catalog.Name) bool
	// marks, if set, gives what commits with the statement's rows. cleanUps run at its end.
	marks    func() []commitlog.Mark
	cleanUps []func()
	// forwarded is set if the leader runs it.
	forwarded bool
	// describing is set while a system table is made.
	describing bool
	admission
	outside
	// entry is for the query log, as are failure and whether one of the statement's tables is partitioned.
	entry       workload.Entry
	failure     error
	partitioned bool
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

// finish is the statement's last step.
func (r *run) finish() {
	if r.end(); r.deadline != nil {
		r.deadline.Stop()
	}
	r.leaveGroup()
	r.cleanUp()
	r.log()
	r.activity.set(r.database, "", nil)
	r.cancel(nil)
	r.busy.Unlock()
}

func (r *run) cleanUp() {
	for _, step := range r.cleanUps {
		step()
	}
}

// explainEnd replaces the error of a cancelled statement by the reason, if the session knows one.
func (r *run) explainEnd(err error) error {
	if fault.Is(err, fault.Cancelled) && r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	return err
}

func (r *run) releaseCubes() {
	if r.rewrite != nil {
		r.rewrite.Release()
		r.rewrite = nil
	}
}

func (r *run) environment() bind.Environment {
	in := r.transaction.Snapshot().Catalog
	return bind.Environment{Catalog: in, Access: r.access(in), Delegated: r.Delegated || r.via != nil, External: r.external, Database: r.database, Parameters: r.parameters, Session: r}
}

func (r *run) bind() (plan.Statement, error) {
	if err := r.authorize(); err != nil {
		return nil, err
	}
	if r.warnings = nil; r.statement.hints != nil {
		hints, err := bind.Statement(r.statement.hints, r.environment())
		if err == nil {
			set, isSet := hints.(*plan.Set)
			if !isSet {
				return nil, fault.New(fault.Unsupported, "SET_VAR cannot change the catalog")
			}
			r.settings, _, err = r.assigned(r.Session.settings, set)
		}
		if err != nil {
			return nil, err
		}
	}
	if load, ok := r.statement.tree.(*syntax.Load); ok && load.Zone != "" {
		if err := setZone(&r.settings, "", load.Zone); err != nil {
			return nil, err
		}
	}
	return bind.Statement(r.statement.tree, r.environment())
}

func (r *run) bindWrite() (*plan.Write, error) {
	bound, err := r.bind()
	w, _ := bound.(*plan.Write)
	return w, err
}

func (r *run) runner() query.Runner {
	return query.Runner{Engine: r.service.Store.Engine, Transaction: r.transaction, General: !r.settings.shortCircuit, Starting: r}
}

func (r *run) execute() (_ *Result, err error) {
	defer fault.Recover(&err)
	if err := cmp.Or(r.checkExpiry(r.statement), r.authorize()); err != nil {
		return nil, err
	}
	switch tree := r.statement.tree.(type) {
	case *syntax.Transaction:
		return &Result{}, r.control(r.ctx, tree)
	case *syntax.RefreshView:
		return r.outsideTransaction()
	case *syntax.Insert:
		if tree.Verb == "OVERWRITE" {
			return r.outsideTransaction()
		}
	}
	switch auditKind(r.statement.tree) {
	case audit.Definition:
		return r.outsideTransaction()
	case audit.Grant:
		r.service.granting.Lock()
		defer r.service.granting.Unlock()
		return r.outsideTransaction()
	}
	if r.transaction = r.Session.transaction; r.transaction == nil {
		r.transaction = r.service.Store.Begin()
	}
	bound, err := r.bind()
	if err != nil {
		return nil, err
	}
	switch statement := bound.(type) {
	case *plan.Query:
		if _, listing := r.statement.tree.(*syntax.Show); !listing {
			if err := r.admitQuery(statement); err != nil {
				return nil, err
			}
		}
		r.joinTransaction(r.entry.Tables != nil)
		return r.query(statement)
	case *plan.Explain:
		return r.explain(statement)
	case *plan.Write:
		r.joinTransaction(true)
		if err := cmp.Or(r.checkWritable(), r.admitWrite(statement)); err != nil {
			return nil, err
		}
		return r.write(statement, r.bindWrite)
	case *plan.Load:
		r.joinTransaction(true)
		return r.loadText(statement)
	case *plan.Export:
		return r.export(statement)
	case *plan.Kill:
		return &Result{}, r.service.killAnywhere(r.ctx, statement, r.rights)
	case *plan.SetRoles:
		r.setRoles(statement.Roles)
		return &Result{}, nil
	case *plan.Become:
		return &Result{}, r.become(statement.User)
	case *plan.Use:
		return &Result{}, r.use(r.ctx, statement.External, statement.Database)
	case *plan.Refresh:
		return &Result{}, r.refreshTable(statement)
	case *plan.Warm:
		return r.warm(statement)
	}
	return &Result{}, r.set(bound.(*plan.Set))
}

// joinTransaction keeps the statement's transaction open when autocommit is off, if it uses a table.
func (r *run) joinTransaction(usesTable bool) {
	if !r.Autocommit() && r.alone() && usesTable {
		r.begin(r.transaction, false)
	}
}

func (r *run) admitWrite(w *plan.Write) error {
	r.noteTable(w.Table)
	r.noteTables(w.Source)
	return r.classify("INSERT")
}

// admitQuery also applies sql_select_limit and the session's timeout.
func (r *run) admitQuery(q *plan.Query) error {
	tree, isSelect := r.statement.tree.(*syntax.Query)
	if isSelect && tree.Limit == nil && r.settings.selectLimit < noLimit {
		q.Root = &plan.Limit{Input: q.Root, Count: r.settings.selectLimit}
	}
	if timeout := time.Duration(least(r.settings.timeoutSeconds*1000, r.settings.timeoutMilliseconds)) * time.Millisecond; timeout > 0 {
		r.deadline = time.AfterFunc(timeout, func() { r.cancel(fault.New(fault.Timeout, "the query ran past its timeout of %v", timeout)) })
	}
	r.noteTables(q.Root)
	return r.classify("SELECT")
}

// choosePaths replaces what a key lookup or a cube can answer.
func (r *run) choosePaths(root plan.Node) (plan.Node, error) {
	runner := r.runner()
	if _, constant := root.(*plan.Rows); constant {
		return root, nil
	}
	if r.releaseCubes(); r.settings.rewrite {
		r.rewrite = r.service.Cubes.Rewrite(r.ctx, r.transaction, root, runner.General, r.hidden)
		if root, r.entry.Cubes = r.rewrite.Root, r.rewrite.Cubes; r.group != nil {
			r.rewrite.Count()
		}
	}
	r.noteReads(root)
	return runner.ShortCuts(root)
}

func (r *run) query(q *plan.Query) (*Result, error) {
	root, err := r.route(q.Root)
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

// explain describes a statement. To analyze a write it computes the rows, and stores none.
func (r *run) explain(statement *plan.Explain) (*Result, error) {
	var root plan.Node
	heading, offloaded := "select", true
	switch s := statement.Statement.(type) {
	case *plan.Query:
		if statement.Analyze {
			if err := r.admitQuery(s); err != nil {
				return nil, err
			}
		}
		root = s.Root
	case *plan.Write:
		offloaded = !s.Chooses
		root, heading = s.Source, fmt.Sprintf("%s %s.%s", verbOf(s), s.Table.Database, s.Table.Name)
	default:
		return nil, fault.New(fault.Unsupported, "EXPLAIN of INSERT OVERWRITE or INTO FILES() is not supported; explain its query")
	}
	access := r.environment().Access
	r.hidden = func(name catalog.Name) bool { return !access.Sees(name) }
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
		lines = append(lines, r.rewrite.Explain()...)
	}
	changes, err := r.runner().DescribeChanges(r.ctx, root)
	external, unlisted := query.DescribeExternal(r.ctx, root)
	if lines, err = slices.Concat(lines, changes, r.runner().DescribeCold(root), external), cmp.Or(err, unlisted); err != nil {
		return nil, err
	}
	if offloaded {
		result, err := r.offload(root, !statement.Analyze)
		if err != nil {
			return nil, err
		} else if result != nil {
			lines, root = append(lines, result.Explain()...), cmp.Or(result.Root, root)
		}
	}
	if statement.Analyze {
		profile, err := r.runner().Profile(r.ctx, root)
		if err != nil {
			return nil, err
		}
		lines = append(lines, profile...)
	}
	return r.query(explained(lines))
}
