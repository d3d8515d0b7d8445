package lake

import (
	"context"
	"slices"

	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// backlog is a table's rows that no file has. A row never changes its partition, so each is read only once to find that.
type backlog struct {
	all         rowid.Set
	byPartition map[string]rowid.Set
}

// follow brings the backlog to the publication's snapshot.
func (b *backlog) follow(ctx context.Context, p *publication) error {
	now := p.table.Visible.Minus(p.next.Published)
	fresh, gone := now.Minus(b.all), b.all.Minus(now)
	found, err := p.divide(ctx, fresh)
	if err != nil {
		return err
	}
	for key, ids := range b.byPartition {
		if gone.Len() > 0 {
			ids = ids.Minus(gone)
		}
		if ids.Len() > 0 {
			found[key] = ids.Union(found[key])
		}
	}
	b.all, b.byPartition = now, found
	return nil
}

// divide returns some rows by the keys of their partitions.
func (p *publication) divide(ctx context.Context, ids rowid.Set) (map[string]rowid.Set, error) {
	found := map[string]rowid.Set{}
	if ids.Len() == 0 {
		return found, nil
	}
	if p.table.Schema.Partitioning == nil {
		return map[string]rowid.Set{"": ids}, nil
	}
	scan, keys := p.partitions.Scan, p.partitions.Keys
	rows := query.Versions(scan, txn.Rows{Table: p.table, IDs: ids})
	builders := map[string]*rowid.Builder{}
	var last types.Row
	var into *rowid.Builder
	id := scan.Output[slices.Index(scan.Ordinals, plan.RowID)]
	err := query.Runner{Engine: p.Store.Engine}.Each(ctx, plan.NewProject(rows, append([]plan.Expr{id}, keys...)...), func(row types.Row) error {
		if !slices.Equal(row[1:], last) {
			last = types.CloneRow(row[1:])
			key := p.partitions.KeyOf(last)
			if builders[key] == nil {
				builders[key] = &rowid.Builder{}
			}
			into = builders[key]
		}
		into.Add(row[0].Int())
		return nil
	})
	for key, builder := range builders {
		found[key] = builder.Set()
	}
	return found, err
}
