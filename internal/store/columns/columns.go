// Package columns is the column store: segments that rows are appended to and
// that nothing is updated or deleted in. Which rows count is for a snapshot to say.
package columns

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/store/disk"
)

// Format is that of the tables in a segment's file.
var Format = disk.Format{Name: "column store", Version: 1}

const suffix = ".columns"

// FileOf returns the name of a segment's file.
func FileOf(segment string) string { return segment + suffix }

// Store is a directory of segments, one file each.
type Store struct {
	engine       *engine.Engine
	dir          string
	checkpointed func(path string) error
	replay       Replayer
	// backlogBytes is the size of the rows that wait, in all segments.
	backlogBytes atomic.Int64

	mutex    sync.Mutex
	segments map[string]*Segment
}

// Open returns the store in dir. checkpointed is called, while nothing changes
// the file, after each checkpoint of a segment. It must make the file's name durable.
func Open(executor *engine.Engine, dir string, checkpointed func(path string) error, replay Replayer) (*Store, error) {
	return &Store{engine: executor, dir: dir, checkpointed: checkpointed, replay: replay, segments: map[string]*Segment{}}, os.MkdirAll(dir, 0o700)
}

// Create returns a new, empty segment. Its file is made when it is first needed.
// A name is made of letters and digits.
func (s *Store) Create(name string, schema *catalog.Table) *Segment {
	segment := &Segment{store: s, name: name, schema: schema, present: map[string]bool{}}
	for _, column := range Names(schema, nil) {
		segment.present[column] = true
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.segments[name] = segment
	return segment
}

// Attach returns a segment whose file has been checkpointed.
func (s *Store) Attach(name string, schema *catalog.Table) (*Segment, error) {
	s.mutex.Lock()
	segment := s.segments[name]
	s.mutex.Unlock()
	if segment != nil {
		return segment, nil
	}
	segment = s.Create(name, schema)
	if err := segment.open(); err != nil {
		return nil, fmt.Errorf("open %s: %w", segment.path(), err)
	}
	return segment, nil
}

// BacklogBytes returns the size of the committed rows that no segment has taken in yet.
func (s *Store) BacklogBytes() int64 { return s.backlogBytes.Load() }

// Drain has every segment take in the rows that wait for it.
func (s *Store) Drain() error {
	s.mutex.Lock()
	var waiting []*Segment
	for _, segment := range s.segments {
		if segment.waitingSince() != 0 {
			waiting = append(waiting, segment)
		}
	}
	s.mutex.Unlock()
	var errs []error
	for _, segment := range waiting {
		errs = append(errs, segment.CatchUp(segment.waitingSince()))
	}
	return errors.Join(errs...)
}

// Sweep deletes the files that belong to no segment: those of loads that never committed.
func (s *Store) Sweep() error {
	entries, err := os.ReadDir(s.dir)
	errs := []error{err}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, entry := range entries {
		if name, _, ours := strings.Cut(entry.Name(), suffix); ours && s.segments[name] == nil {
			errs = append(errs, os.Remove(filepath.Join(s.dir, entry.Name())))
		}
	}
	return errors.Join(errs...)
}

// exec runs SQL to its end, so that its outcome is known.
func (s *Store) exec(format string, args ...any) error {
	return s.engine.Exec(context.Background(), fmt.Sprintf(format, args...))
}
