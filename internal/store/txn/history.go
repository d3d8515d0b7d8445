package txn

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/store/commitlog"
)

// Past is how much of a table's history is kept, and what became of the rest.
//
// The history is the steps by which the visible set changed. The table as it was at some
// moment is the visible set with the later steps undone, since the column store has the rows.
type Past struct {
	// Named is when the table took its name. The steps up to Horizon are forgotten.
	Named   catalog.Moment `json:"named"`
	Horizon catalog.Moment `json:"horizon,omitzero"`
	// Dead estimates the versions in segments that are cold, or that no moment from Horizon on shows.
	Dead int64 `json:"dead,omitempty"`
	// Deleted counts the keys that were ever marked as deleted in the row store, or a few more.
	Deleted int64 `json:"deleted,omitempty"`
	// Evicted counts the versions that ever went cold, and Purged what that was when cold rows last left the row store.
	Evicted int64 `json:"evicted,omitempty"`
	Purged  int64 `json:"purged,omitempty"`
	// Compacted is the time of the last compaction.
	Compacted int64 `json:"compacted,omitempty"`
	// Local and Global count the compactions.
	Local  int64 `json:"local,omitempty"`
	Global int64 `json:"global,omitempty"`
}

// Oldest returns the first moment at which the table can be read.
func (p Past) Oldest() catalog.Moment {
	if p.Named.Before(p.Horizon) {
		return p.Horizon
	}
	return p.Named
}

// steps is an entry of a history in the making. A step is a moment, its ranges of ids, and a zero.
type steps []byte

func (s *steps) begin(at catalog.Moment) {
	*s = binary.AppendUvarint(binary.AppendUvarint(*s, at.Commit), uint64(at.Time))
}

const (
	shown  = 0
	hidden = 1
)

func (s *steps) note(change uint64, first, end int64) {
	*s = binary.AppendUvarint(binary.AppendUvarint(*s, uint64(end-first)<<1|change), uint64(first))
}

func (s *steps) noteSet(change uint64, ids rowid.Set) {
	for first, end := range ids.Ranges() {
		s.note(change, first, end)
	}
}

func (s *steps) end() { *s = append(*s, 0) }

func (s *steps) number() uint64 {
	n, size := binary.Uvarint(*s)
	*s = (*s)[max(size, 1):]
	return n
}

// each passes visit the ranges of the steps that choose accepts.
func (s steps) each(choose func(catalog.Moment) bool, visit func(change uint64, first, end int64)) {
	for len(s) > 0 {
		chosen := choose(catalog.Moment{Commit: s.number(), Time: int64(s.number())})
		for tag := s.number(); tag != 0; tag = s.number() {
			if first := int64(s.number()); chosen {
				visit(tag&1, first, first+int64(tag>>1))
			}
		}
	}
}

// since returns the ids that were shown and hidden after a moment, which is not before the horizon.
// It reads from the present backwards, so its cost follows the changes and not the history.
func (s *Snapshot) since(ctx context.Context, table *Table, at catalog.Moment) (added, removed rowid.Set, err error) {
	var changed [2]rowid.Builder
	reached := false
	err = s.rows.History(table.Schema.ID, table.Past.Horizon.Commit, false, func(entry []byte) bool {
		steps(entry).each(func(step catalog.Moment) bool {
			reached = reached || !at.Before(step)
			return at.Before(step)
		}, func(change uint64, first, end int64) { changed[change].AddRange(first, end) })
		return !reached && ctx.Err() == nil
	})
	return changed[shown].Set(), changed[hidden].Set(), errors.Join(err, ctx.Err())
}

// Rows is some versions of a table's rows.
type Rows struct {
	Table *Table
	IDs   rowid.Set
}

// RowsAt returns a table's committed rows at a moment. They may be in a table that it has since replaced.
func (t *Transaction) RowsAt(ctx context.Context, schema *catalog.Table, at catalog.Moment) (Rows, error) {
	table := t.snapshot.Table(schema.ID)
	for at.Before(table.Past.Named) {
		previous := t.snapshot.Table(table.Schema.Previous)
		if previous == nil || !schema.CanRead(previous.Schema) {
			break
		}
		table = previous
	}
	switch oldest := table.Past.Oldest(); {
	case at.Before(oldest):
		return Rows{}, fault.New(fault.Invalid, "the history of '%s' does not reach back to %v; it starts at %v, of %v",
			schema.Name, at, oldest, catalog.AtTime(time.UnixMicro(oldest.Time)))
	case !at.Timed() && at.Commit > t.snapshot.Commit, at.Timed() && !t.Began.IsZero() && at.Time > t.Began.UnixMicro():
		return Rows{}, fault.New(fault.Invalid, "%v is later than the snapshot that this statement reads, version %d", at, t.snapshot.Commit)
	}
	visible, err := t.snapshot.visibleAt(ctx, table, at)
	return Rows{table, visible}, err
}

func (s *Snapshot) visibleAt(ctx context.Context, table *Table, at catalog.Moment) (rowid.Set, error) {
	added, removed, err := s.since(ctx, table, at)
	visible := table.Visible.Edit()
	visible.AddSet(removed)
	visible.RemoveSet(added)
	return visible.Set(), err
}

// Minus returns the versions that other lacks.
func (r Rows) Minus(other Rows) Rows {
	if other.Table != nil && other.Table.shared == r.Table.shared {
		r.IDs = r.IDs.Minus(other.IDs)
	}
	return r
}

// forget moves a table's horizon past the steps that have outlived its retention, and that no other server's snapshot is before.
func (s *Store) forget(ctx context.Context, snapshot *Snapshot, table *Table) error {
	retention, err := table.Schema.History()
	horizon := table.Past.Horizon
	if err != nil || table.Commit <= horizon.Commit {
		return err
	}
	var died rowid.Builder
	oldest := s.othersOldest()
	expiry, upkeep, reached := catalog.AtTime(time.Now().Add(-retention)), &commitlog.Upkeep{}, false
	err = snapshot.rows.History(table.Schema.ID, horizon.Commit, true, func(entry []byte) bool {
		steps(entry).each(func(step catalog.Moment) bool {
			if reached = expiry.Before(step) || step.Commit > oldest; reached || !horizon.Before(step) {
				return false
			}
			upkeep.Horizon = step
			return true
		}, func(change uint64, first, end int64) {
			if change == hidden {
				died.AddRange(first, end)
			}
		})
		return !reached && ctx.Err() == nil
	})
	if err != nil || upkeep.Horizon.Commit == 0 {
		return err
	}
	upkeep.Died = died.Set().Minus(table.cold.ids).Len()
	return s.submitUpkeep(ctx, table, upkeep)
}
