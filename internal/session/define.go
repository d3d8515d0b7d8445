package session

import (
	"cmp"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/plan"
)

// defineAttempts is how often a definition is bound again after others have changed what it rests on.
const defineAttempts = 10

// outsideTransaction runs a statement that changes the catalog. An open transaction, which has no writes, goes on after it.
func (r *run) outsideTransaction() (result *Result, err error) {
	if err := r.checkWritable(); err != nil {
		return nil, err
	}
	if r.HasUncommittedWrites() {
		return nil, errOpenWrites
	}
	if r.InTransaction() {
		r.rollback()
		defer func() { r.begin(r.service.Store.Begin(), false) }()
	}
	for range defineAttempts {
		result, err = r.defineOnce()
		if r.end(); !fault.Is(err, fault.Conflict) {
			break
		}
	}
	return result, r.concealed(err)
}

// concealed takes from an error the name of a materialized view that stands in the statement's way, unless the user may know of it.
func (r *run) concealed(err error) error {
	if !fault.Is(err, fault.Invalid) {
		return err
	}
	for _, cube := range r.latest.Cubes() {
		if strings.Contains(err.Error(), "the materialized view "+cube.Name) && !r.access(r.latest).Sees(cube.FullName()) {
			return fault.New(fault.Invalid, "that would break a materialized view on which you have no privilege")
		}
	}
	return err
}

func (r *run) defineOnce() (result *Result, err error) {
	defer r.end()
	r.transaction = r.service.Store.Begin()
	bound, err := r.bind()
	if err != nil {
		return nil, err
	}
	define := bound.(*plan.Define)
	for _, write := range define.Writes {
		// It must not wait in a queue once it keeps other writers out.
		if err := cmp.Or(r.admitWrite(write), r.enter()); err != nil {
			return nil, err
		}
	}
	if err := r.classify("INSERT"); err != nil {
		return nil, err
	}
	if define.Tiering != nil {
		if err := r.enter(); err != nil {
			return nil, err
		}
		r.end()
		return &Result{}, r.service.Lake.Tier(r.ctx, *define.Tiering)
	}
	defer func() { r.purgeStages(define.Stages, err != nil) }()
	for _, entry := range define.Stages {
		if err := r.service.Store.Stage(entry); err != nil {
			return nil, err
		}
	}
	if r.end(); define.Alone != nil {
		r.transaction = r.service.Store.BeginAlone(define.Alone.ID)
	} else {
		r.transaction = r.service.Store.Begin()
	}
	if result = (&Result{}); define.Read != nil {
		*define.Read = r.transaction.Snapshot().Commit
	}
	for _, write := range define.Writes {
		if !r.isCurrent(write) {
			return nil, catalog.ErrChanged
		}
		if err := r.checkLabel(write); err != nil {
			return nil, err
		}
		affected, _, err := r.attempt(write)
		if err != nil {
			return nil, write.Table.RowError(err)
		}
		if write.Label != "" {
			r.transaction.Mark(write.Table.ID, r.marks()...)
		}
		if write == define.Counted {
			result.Affected = affected
		}
	}
	if r.statement.alongside != nil {
		define.Then(*r.statement.alongside())
	}
	r.transaction.Receipt = r.receiptFor(result.Affected, 0)
	if err := r.commitDefinition(&define.Change); err != nil || define.Answer == nil {
		return result, err
	}
	return &Result{Columns: columnsOf(define.Answer), rows: query.Held(define.Answer.Root.(*plan.Rows).Rows), run: r}, nil
}

// isCurrent reports whether a write, which was bound in an earlier snapshot, fits the tables as they are now.
func (r *run) isCurrent(write *plan.Write) bool {
	snapshot := r.transaction.Snapshot()
	stale := func(table *catalog.Table) bool {
		now := snapshot.Table(table.ID)
		return now == nil || now.Schema.Version != table.Version
	}
	return !stale(write.Table) && !plan.Reads(write.Source, stale)
}

func (r *run) commitDefinition(change *catalog.Change) error {
	transaction := r.transaction
	if r.transaction = nil; len(change.Steps) > 0 {
		transaction.Definition = change
		transaction.Guard = func(commit func() error) error { return r.service.Cubes.Define(r.ctx, change, commit) }
	}
	err := transaction.Commit(r.ctx)
	if err != nil || len(change.Steps) == 0 {
		return err
	}
	if step := change.Steps[0]; step.DropDatabase != "" && step.DropDatabase == r.database && r.external == "" {
		r.database = ""
	}
	r.service.afterDefinition(r.ctx, change.Steps[0], r.ID())
	return nil
}

// purgeStages deletes the hidden tables that a statement has no more use for.
func (r *run) purgeStages(stages []*catalog.Binned, failed bool) {
	r.end()
	for _, entry := range stages {
		if entry.ID != 0 && (failed || entry.Purpose == catalog.Scratch) {
			r.service.purge(entry.ID)
		}
	}
}

// purge deletes an entry of the bin, if it is still there.
func (s *Service) purge(id catalog.ID) {
	if err := s.Store.Define(&catalog.Change{Purge: id}); err != nil && !fault.Is(err, fault.Conflict) {
		s.Store.Logger.Warn("a hidden table stays for now", "cause", err)
	}
}
