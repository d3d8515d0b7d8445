package scan

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/engine"
)

const (
	// A copy is made once files have been read for as many values as that would have, if the table has been left
	// alone for copyPause. Otherwise it waits for busyFactor times as many, which is about what making it costs.
	copyPause, busyFactor = time.Second, 12
	// It has the columns that were read for at least one in columnShare of its rows, and takes up to one part in copyShare of the cache's room.
	columnShare, copyShare = 8, 3
	// copyBytes is the size of a copy without rows.
	copyBytes = 2 << 20
)

// demand is what queries have read of a table's files since its copy was made.
type demand struct {
	mutex sync.Mutex
	// files counts the rows by key, and columns by name. weighed is set once those have been looked at while the table was left alone.
	files, columns map[string]int64
	last           time.Time
	weighed        bool

	// loading is held to attach the copy, of which there may be none. It guards these.
	loading sync.Mutex
	copy    *native
	looked  bool
}

func (s *Scanner) demand(table string) *demand {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.demands == nil {
		s.demands = map[string]*demand{}
	}
	if s.demands[table] == nil {
		s.demands[table] = &demand{}
	}
	return s.demands[table]
}

// Note counts a query's read of some columns, and of so many rows of each of some files.
func (s *Scanner) Note(table string, columns []string, files []File) {
	d := s.demand(table)
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.last, d.weighed = time.Now(), false; d.files == nil {
		d.files, d.columns = map[string]int64{}, map[string]int64{}
	}
	rows := int64(0)
	for _, file := range files {
		d.files[file.Key], rows = d.files[file.Key]+file.Rows, rows+file.Rows
	}
	for _, name := range columns {
		d.columns[name] += rows
	}
}

// IsInDemand reports whether a table may be due for a copy.
func (s *Scanner) IsInDemand(table string) bool {
	d := s.demand(table)
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.files != nil && !d.weighed
}

// choose returns the files and the columns of a table's next copy, if one is due. Those in most demand come first.
func (s *Scanner) choose(table *Table, old *native) (files, columns []int) {
	d := s.demand(table.ID)
	d.mutex.Lock()
	defer d.mutex.Unlock()
	var rows, values int64
	share := make([]int64, len(table.Files))
	for i, file := range table.Files {
		if share[i] = d.files[file.Key]/max(file.Rows, 1) + int64(min(old.Files[file.Key], 1))*busyFactor; share[i] >= 2 {
			files, rows = append(files, i), rows+file.Rows
		}
	}
	for i, column := range table.Columns {
		if values += d.columns[column.Name]; d.columns[column.Name]*columnShare >= rows || slices.Contains(old.Columns, column.Name) {
			columns = append(columns, i)
		}
	}
	if d.weighed = time.Since(d.last) >= copyPause; !d.weighed {
		values /= busyFactor
	}
	if rows < s.CopyRows || len(columns) == 0 || values < rows*int64(len(columns)) {
		return nil, nil
	}
	slices.SortStableFunc(files, func(a, b int) int { return cmp.Compare(share[b], share[a]) })
	d.files, d.columns = nil, nil
	return files, columns
}

// CopyInDemand makes a table's next copy, if one is due and the cache has room for it.
func (s *Scanner) CopyInDemand(ctx context.Context, table *Table) error {
	var held engine.Inputs
	old := cmp.Or(s.leaseCopy(ctx, &held, table.ID), &native{})
	held.Release()
	files, columns := s.choose(table, old)
	if files == nil {
		return nil
	}
	ctx = cache.WithVisit(ctx, &cache.Visit{Ahead: true})
	sizes, err := table.Sizes(ctx, files, columns)
	if err != nil {
		return err
	}
	room, _ := s.Cache.Room()
	count, bytes := 0, int64(copyBytes)
	for ; count < len(files) && bytes+sizes[count] <= room/copyShare; count++ {
		bytes += sizes[count]
	}
	files = slices.Sorted(slices.Values(files[:count]))
	if count == 0 || !slices.ContainsFunc(columns, func(at int) bool { return !slices.Contains(old.Columns, table.Columns[at].Name) }) &&
		!slices.ContainsFunc(files, func(at int) bool { return old.Files[table.Files[at].Key] == 0 }) {
		return nil
	}
	if err := s.build(ctx, table, files, columns, bytes); !errors.Is(err, cache.ErrCrowded) {
		return err
	}
	return nil
}

// Pick returns the items at some places.
func Pick[T any](items []T, places []int) []T {
	picked := make([]T, len(places))
	for i, at := range places {
		picked[i] = items[at]
	}
	return picked
}

// MaxRemembered is how many units of a table a node knows of before it starts anew. Nothing tells it of those that are deleted.
const MaxRemembered = 1 << 17
