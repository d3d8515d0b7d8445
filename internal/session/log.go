package session

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
	"github.com/freshetdb/freshet/internal/workload"
)

const (
	queryLogName = "QUERIES"
	// A statement is quick if it succeeds within quickTime, and without the executor.
	quickTime = 10 * time.Millisecond
	// The conditions of a longer statement are not kept, since they hold on to its text.
	maxConditionedBytes = 16 << 10
)

// noteTable adds a table to those of the statement.
func (r *run) noteTable(table *catalog.Table) {
	if r.partitioned = r.partitioned || table.Partitioning != nil; !slices.Contains(r.entry.Tables, table.FullName()) {
		r.entry.Tables = append(r.entry.Tables, table.FullName())
	}
}

func (r *run) noteTables(root plan.Node) {
	plan.EachScan(root, func(scan *plan.Scan) { r.noteTable(scan.Table) })
}

// noteReads keeps what tells the partitions that a plan reads, once cubes have taken their part of it.
func (r *run) noteReads(root plan.Node) {
	if r.entry.Reads = nil; !r.partitioned {
		return
	}
	for _, read := range plan.ReadsOf(root) {
		if len(r.statement.text) > maxConditionedBytes {
			read.Conditions = nil
		}
		if table := read.Scan.Table; table.Partitioning != nil {
			r.entry.Reads = append(r.entry.Reads, workload.Read{Read: read, EndID: r.transaction.Snapshot().Table(table.ID).EndID()})
		}
	}
}

// log adds the statement to the query log, if it has a group or has failed.
func (r *run) log() {
	e := &r.entry
	if r.current != nil {
		r.noteVisits()
	}
	if r.user == nil || r.forwarded || r.group == nil && r.failure == nil {
		return
	}
	e.User, e.Account, e.Host, e.Database = r.user.Name, r.user.ID, r.activity.Host, r.database
	e.Took, e.Statement = time.Since(e.Started), shown(r.statement.redacted, shownBytes)
	if r.group != nil {
		e.Group = r.group.Name
	}
	if r.failure != nil {
		e.Code, e.Error = fault.From(r.failure).Class.Code(), shown(r.statement.discreet(r.failure).Error(), shownBytes)
	}
	r.service.Log.Add(e, !r.entered && r.failure == nil && e.Took < quickTime)
}

// RestoreLog reads the query log of earlier runs. A damaged one is set aside.
func (s *Service) RestoreLog() error {
	err := s.Log.Restore(s.Store.FS, filepath.Join(s.Store.Dir, queryLogName))
	if fault.Is(err, fault.Corrupt) {
		s.Store.Logger.Warn("the query log starts afresh", "cause", err)
		return nil
	}
	return err
}

// SaveLog writes the query log to the data directory.
func (s *Service) SaveLog() {
	if err := s.Log.Save(s.Store.FS, filepath.Join(s.Store.Dir, queryLogName), s.namer(context.Background())); err != nil {
		s.Store.Logger.Warn("the query log was not saved", "cause", err)
	}
}

// namer returns a way to name partitions for the query log. It scans a table at most once for its automatic ones.
func (s *Service) namer(ctx context.Context) workload.Namer {
	found := map[catalog.ID][]types.Row{}
	return func(reads []workload.Read) (_ string, err error) {
		var all []string
		for _, read := range reads {
			table := read.Scan.Table
			if _, known := found[table.ID]; !known && table.Partitioning.Kind == "" {
				if found[table.ID], err = s.automaticPartitions(ctx, table); err != nil {
					return "", err
				}
			}
			var keys []types.Row
			for _, row := range found[table.ID] {
				if last := len(row) - 1; row[last].Int() < read.EndID {
					keys = append(keys, row[:last])
				}
			}
			names, err := bind.PartitionsOf(read.Read, keys)
			if err != nil {
				return "", err
			}
			for _, name := range names {
				all = append(all, table.Database+"."+table.Name+"."+name)
			}
		}
		return workload.ListOf(slices.Compact(slices.Sorted(slices.Values(all)))), nil
	}
}

// automaticPartitions takes the cold ones from their files, so that it never reads the lake.
func (s *Service) automaticPartitions(ctx context.Context, table *catalog.Table) (keys []types.Row, err error) {
	snapshot := s.Store.Snapshot()
	defer snapshot.Release()
	stored := snapshot.Table(table.ID)
	if stored == nil {
		return nil, nil
	}
	root, keys, err := bind.AutomaticPartitions(table, stored.ColdFiles())
	if err != nil {
		return nil, err
	}
	root = plan.Rewrite(root, func(node plan.Node) plan.Node {
		if scan, ok := node.(*plan.Scan); ok {
			return query.Versions(scan, txn.Rows{Table: stored, IDs: stored.Hot()})
		}
		return nil
	})
	err = query.Runner{Engine: s.Store.Engine}.Each(ctx, root, func(row types.Row) error {
		keys = append(keys, types.CloneRow(row))
		return nil
	})
	return keys, err
}
