package txn

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/rows"
	"github.com/freshetdb/freshet/internal/types"
)

// Snapshot is the whole store at one commit. It never changes, so its holder
// needs no locks, and the versions and files that it names stay until it is released.
type Snapshot struct {
	catalog.Moment
	Catalog *catalog.Catalog

	store      *Store
	tables     []*Table // by id
	rows       rows.View
	references atomic.Int64
}

// Table is one table at one commit.
type Table struct {
	Schema *catalog.Table
	Layout *types.Layout
	// Commit is the last commit that changed the table.
	Commit uint64
	// Visible holds the ids of the table's rows.
	Visible rowid.Set
	Past    Past

	// segments hold the versions of the rows. Row changes go to the first.
	segments []*columns.Segment
	// stored counts those versions, whose ids are all below endID.
	stored, endID int64
	// number is the highest that AUTO_INCREMENT had reached at the last commit.
	number int64
	// locks are in the order of their commits.
	locks []lock
	*shared
}

// shared is what all states of a table have in common.
type shared struct {
	// lastID is the last row id that was handed out, perhaps to a load that never commits.
	lastID atomic.Int64
	// lastNumber is the same for AUTO_INCREMENT.
	lastNumber atomic.Int64
	// turn is held shared by each commit, and exclusively by a writer that must meet no conflict.
	turn sync.RWMutex
	// deadAtLook is the compactor's own: how many dead versions it last chose to leave.
	deadAtLook int64
	// swept is its own too: Past.Deleted when it last removed the marks of deleted keys.
	swept int64
}

// Number returns the table's next AUTO_INCREMENT number, and false if there are no more.
func (t *Table) Number() (int64, bool) {
	for {
		last := t.lastNumber.Load()
		if next := max(last+1, t.Schema.FirstNumber); last == math.MaxInt64 || t.lastNumber.CompareAndSwap(last, next) {
			return next, last < math.MaxInt64
		}
	}
}

// NoteNumber keeps AUTO_INCREMENT above a number that a row was given.
func (t *Table) NoteNumber(n int64) {
	for last := t.lastNumber.Load(); last < n && !t.lastNumber.CompareAndSwap(last, n); {
		last = t.lastNumber.Load()
	}
}

// NextNumber returns what Number would give now.
func (t *Table) NextNumber() int64 { return max(t.lastNumber.Load()+1, t.Schema.FirstNumber) }

// EndID is above the id of every row that the table has had.
func (t *Table) EndID() int64 { return t.endID }

// Versions counts the stored versions of the table's rows, and the segments that hold them.
func (t *Table) Versions() (rows int64, segments int) { return t.stored, len(t.segments) }

// Bytes returns the size of the table's column files.
func (t *Table) Bytes() (bytes int64) {
	for _, segment := range t.segments {
		bytes += segment.Bytes()
	}
	return bytes
}

// Snapshot returns the latest snapshot, which has every acknowledged commit.
func (s *Store) Snapshot() *Snapshot {
	for {
		// The store holds a reference until it has published a newer snapshot.
		if snapshot := s.current.Load(); snapshot.tryRetain() {
			return snapshot
		}
	}
}

// Catalog returns that of the latest snapshot. It is the same value until a definition changes.
func (s *Store) Catalog() *catalog.Catalog { return s.current.Load().Catalog }

func (s *Snapshot) tryRetain() bool {
	n := s.references.Load()
	return n > 0 && s.references.CompareAndSwap(n, n+1)
}

// Retain returns the snapshot, which the caller holds, for one more holder to release.
func (s *Snapshot) Retain() *Snapshot {
	s.references.Add(1)
	return s
}

// oldest returns the oldest snapshot that is open, without holding it.
func (s *Store) oldest() (oldest *Snapshot) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for snapshot := range s.pinned {
		if oldest == nil || snapshot.Commit < oldest.Commit {
			oldest = snapshot
		}
	}
	return oldest
}

// publish makes a snapshot the latest. The row store must be exactly at its commit.
func (s *Store) publish(snapshot *Snapshot) {
	snapshot.store, snapshot.rows = s, s.rows.View()
	snapshot.references.Store(1)
	s.mutex.Lock()
	s.pinned[snapshot] = struct{}{}
	s.mutex.Unlock()
	if previous := s.current.Swap(snapshot); previous != nil {
		previous.Release()
	}
}

// Release ends the holder's use of the snapshot.
func (s *Snapshot) Release() {
	if s.references.Add(-1) == 0 {
		s.rows.Close()
		s.store.mutex.Lock()
		delete(s.store.pinned, s)
		s.store.mutex.Unlock()
	}
}

func (s *Snapshot) find(id catalog.ID) (int, bool) {
	return slices.BinarySearchFunc(s.tables, id, func(t *Table, id catalog.ID) int { return cmp.Compare(t.Schema.ID, id) })
}

// Table returns a table; nil if it does not exist in the snapshot.
func (s *Snapshot) Table(id catalog.ID) *Table {
	if at, ok := s.find(id); ok {
		return s.tables[at]
	}
	return nil
}

// TableIn returns the table whose stored rows some of the executor's text names; nil if it names none.
func (s *Snapshot) TableIn(text string) *Table {
	for _, table := range s.tables {
		if slices.ContainsFunc(table.segments, func(segment *columns.Segment) bool { return segment.NamedIn(text) }) {
			return table
		}
	}
	return nil
}

// selection names the columns of the given ordinals, where a negative one is the row id.
func selection(schema *catalog.Table, ordinals []int) string {
	if len(ordinals) == 0 {
		return "1"
	}
	return strings.Join(columns.Names(schema, ordinals), ", ")
}

// Scan returns a table expression of some columns of the row versions with the
// given ids, which need not be visible any more. The ordinals are those of any
// version of the table's schema. A snapshot must pin the table.
func (t *Table) Scan(inputs *engine.Inputs, schema *catalog.Table, ordinals []int, ids rowid.Set) (string, error) {
	if ids.Identity() == t.Visible.Identity() {
		return t.scan(inputs, schema, selection(schema, ordinals), t.visibleFilter(inputs), nil)
	}
	var parts []string
	for _, run := range runsOf(ids) {
		filter := fmt.Sprintf("%[1]s AND %[2]s >= %[3]d AND %[2]s < %[4]d", where(inputs, ids), columns.IDColumn, run[0], run[1])
		part, err := t.scan(inputs, schema, selection(schema, ordinals), filter, nil)
		if parts = append(parts, part); err != nil {
			return "", err
		}
	}
	return "(" + strings.Join(parts, " UNION ALL ") + ")", nil
}

// fetchRows is how many ids a scan tests in the time that it takes to fetch one run of them, for which the executor reads only their blocks.
const fetchRows = 400_000

// runsOf returns the ranges [first, end) that cost least to read for some ids: one around each that is far from the others, or one for all.
func runsOf(ids rowid.Set) (runs [][2]int64) {
	for first, end := range ids.Ranges() {
		if last := len(runs) - 1; last >= 0 && first-runs[last][1] < fetchRows {
			runs[last][1] = end
		} else {
			runs = append(runs, [2]int64{first, end})
		}
	}
	if runs == nil {
		return [][2]int64{{}}
	}
	return runs
}

// ByKey reports whether Scan fetches the versions by their ids, and so leaves most of the table unread.
func (r Rows) ByKey() bool {
	var cost int64
	for _, run := range runsOf(r.IDs) {
		cost += run[1] - run[0]
	}
	return 2*cost <= r.Table.stored
}

// visibleFilter selects the table's rows. Any
// filter makes the planner guess that few rows pass, so it is left out where it can be.
func (t *Table) visibleFilter(inputs *engine.Inputs) string {
	switch {
	case t.stored != t.Visible.Len() || inputs.Meter != nil:
		return where(inputs, t.Visible)
	case inputs.Assume(func() bool { return t.segments[0].Within(t.Commit) }):
		return ""
	}
	return fmt.Sprintf(" WHERE %s < %d", columns.IDColumn, t.endID)
}

func where(inputs *engine.Inputs, ids rowid.Set) string {
	return " WHERE " + inputs.Member(ids, columns.IDColumn)
}

// scan selects from the table's segments through a filter, and from further sources as they are.
func (t *Table) scan(inputs *engine.Inputs, schema *catalog.Table, selected, filter string, sources []string) (string, error) {
	if t.stored > 0 {
		for _, segment := range t.segments {
			if err := segment.CatchUp(t.Commit); err != nil {
				return "", err
			}
			if source := segment.Source(schema); source != "" {
				sources = append(sources, source+filter)
			}
		}
	}
	if len(sources) == 0 {
		sources = []string{columns.Relation(inputs, schema, nil)}
	}
	prefix := "SELECT " + selected + " FROM "
	return "(" + prefix + strings.Join(sources, " UNION ALL "+prefix) + ")", nil
}
