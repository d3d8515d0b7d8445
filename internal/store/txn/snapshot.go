package txn

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/freshetdb/freshet/internal/catalog"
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
	// Lake is nil until the table is published. cold follows from it, and hot is Visible without the cold ids.
	Lake *catalog.Lake
	cold coldTier
	hot  rowid.Set

	// segments hold the hot versions of the rows, and until a compaction copies of cold ones. Row changes go to the first.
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
	// purged is Past.Evicted when cold rows last left this store's row store.
	purged atomic.Int64
	// turn is held shared by each commit, and exclusively by a writer that must meet no conflict.
	turn  sync.RWMutex
	store *Store

	// compacting is held by whoever moves the horizon or swaps segments. It guards what follows.
	compacting sync.Mutex
	// deadAtLook is how many dead versions the last compaction chose to leave. urgent is set if none may stay.
	deadAtLook int64
	urgent     bool
	// swept is Past.Deleted when the marks of deleted keys were last removed, and shrunk Past.Purged when the row store last shrank.
	swept, shrunk int64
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

// Bytes returns the size of the table's column files, and of its cold ones.
func (t *Table) Bytes() int64 {
	bytes := t.hotBytes()
	for _, file := range t.cold.files {
		bytes += file.Size
	}
	return bytes
}

func (t *Table) hotBytes() (bytes int64) {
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
