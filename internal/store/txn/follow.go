package txn

import (
	"context"
	"errors"
	"math"
	"path"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/commitlog"
)

// Shared is what the stores of several servers have in common. Each follows the log until it is told to Lead.
type Shared interface {
	Log
	// Furnish makes the directory, which is locked, one that the log goes on from.
	Furnish() error
	// Send puts some of the directory's files within the others' reach, once each, and returns the marks that are to commit with them.
	Send(ctx context.Context, paths []string) ([]commitlog.Mark, error)
	// Receive gets the files that a record was sent with, as far as the directory lacks them.
	Receive(record *commitlog.Record) error
	// Followed is told of each record that Follow has applied.
	Followed(record *commitlog.Record)
	// Oldest returns the commit of the oldest snapshot that another server was last heard to have.
	Oldest() uint64
	// Await waits until no other server has a snapshot before a commit. It fails unless this one still leads.
	Await(ctx context.Context, commit uint64) error
}

// Leads reports whether the store takes commits.
func (s *Store) Leads() bool { return s.leads.Load() }

// Follow applies what the log has gained. No two calls may overlap, and none may come after Lead.
func (s *Store) Follow() error {
	if err := s.Health(); err != nil {
		return err
	}
	err := s.replay(s.current.Load().Commit, 0, s.Shared.Followed)
	if errors.Is(err, errUnapplied) || fault.Is(err, fault.Corrupt) {
		return s.fail(err)
	}
	return err
}

// Lead has the store take commits. It must have all that are in the log.
func (s *Store) Lead() {
	for _, table := range s.current.Load().tables {
		table.lastID.Store(table.endID)
	}
	s.leads.Store(true)
	s.wakeCompactor()
}

// Rest has the store take no more commits.
func (s *Store) Rest() {
	s.leads.Store(false)
	_ = s.Mark() // its refusal comes after those that were under way
}

// Settle waits for the commits that are on their way to a shared log, since a reader on another server may see them before this store does.
func (s *Store) Settle(ctx context.Context) error {
	if applied := s.appending.Load(); applied != nil {
		select {
		case <-*applied:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return s.Health()
}

// Progress is how far a store has come.
type Progress struct {
	// Commit is its last, Oldest that of its oldest open snapshot, and Checkpointed that after which it would read the log at a start.
	Commit, Oldest, Checkpointed uint64
}

// Progress returns the store's.
func (s *Store) Progress() Progress {
	return Progress{s.current.Load().Commit, s.oldest().Commit, s.checkpointed.Load()}
}

// AwaitOthers waits until what no snapshot of this store needs now, no other server needs either.
func (s *Store) AwaitOthers(ctx context.Context) error {
	if s.Shared == nil {
		return nil
	}
	return s.Shared.Await(ctx, s.current.Load().Commit)
}

func (s *Store) othersOldest() uint64 {
	if s.Shared == nil {
		return math.MaxUint64
	}
	return s.Shared.Oldest()
}

// send returns the marks for a segment, if it has a name, and for some files of the row store.
func (s *Store) send(ctx context.Context, segment string, staged []string) ([]commitlog.Mark, error) {
	if s.Shared == nil || segment == "" && staged == nil {
		return nil, nil
	}
	return s.Shared.Send(ctx, pathsOf(segment, staged))
}

func pathsOf(segment string, staged []string) (paths []string) {
	if segment != "" {
		paths = append(paths, segmentPath(segment))
	}
	for _, name := range staged {
		paths = append(paths, path.Join(stagedDir, name))
	}
	return paths
}

func segmentPath(name string) string { return path.Join(columnsDir, columns.FileOf(name)) }
