package txn

import (
	"context"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
)

// Part is some of a table's hot rows at a commit, for another server to scan.
type Part struct {
	Table    catalog.ID
	At       catalog.Moment
	Ordinals []int
	IDs      [2]int64
	Form     form
}

// form is the same in two states of a table just if they have the same columns, and the same versions are cold.
type form struct {
	Version       int
	Evicted, Cold int64
}

func (t *Table) form() form { return form{t.Schema.Version, t.Past.Evicted, t.cold.ids.Len()} }

// Parts cuts the hot rows that a read wants into so many, of about one size. There must be at least as many rows.
func (s *Snapshot) Parts(read Read, count int) []Part {
	table := s.Table(read.Schema.ID)
	parts, passed, next := make([]Part, count), int64(0), 1
	for i := range parts {
		parts[i] = Part{read.Schema.ID, s.Moment, read.Ordinals, [2]int64{0, table.endID}, table.form()}
	}
	for first, end := range table.hot.Ranges() {
		for ; next < count && table.hot.Len()*int64(next)/int64(count) < passed+end-first; next++ {
			edge := first + table.hot.Len()*int64(next)/int64(count) - passed
			parts[next-1].IDs[1], parts[next].IDs[0] = edge, edge
		}
		if passed += end - first; next == count {
			break
		}
	}
	return parts
}

// ScanPart returns a table expression of a part, which is valid as long as the inputs. It fails with fault.Lost if the store cannot give just those rows.
func (s *Store) ScanPart(ctx context.Context, inputs *engine.Inputs, part Part) (string, error) {
	snapshot := s.Snapshot()
	inputs.Defer(snapshot.Release)
	table := snapshot.Table(part.Table)
	if table == nil || snapshot.Commit < part.At.Commit || table.Past.Horizon.Commit > part.At.Commit || table.form() != part.Form {
		return "", fault.New(fault.Lost, "another server has the table in another state")
	}
	read, filter := Read{Schema: table.Schema, Ordinals: part.Ordinals, Hot: true, IDs: part.IDs}, ""
	if table.Commit > part.At.Commit {
		ids, err := snapshot.visibleAt(ctx, table, part.At)
		if filter = where(inputs, ids.Minus(table.cold.ids)); err != nil {
			return "", err
		}
	} else if table.stored != table.hot.Len() {
		filter = where(inputs, table.hot)
	}
	sources, err := table.sources(ctx, inputs, read, table.hot, nil, filter)
	return read.Union(inputs, sources), err
}
