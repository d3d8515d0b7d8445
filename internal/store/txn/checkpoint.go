package txn

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/disk"
)

var checkpointFormat = disk.Format{Name: "checkpoint", Version: 1}

// checkpoint is a snapshot as it is stored. The row store and the column files
// are at its commit or later, and the log has every commit after it.
type checkpoint struct {
	catalog.Moment
	Catalog *catalog.Catalog           `json:"catalog"`
	Tables  map[catalog.ID]storedTable `json:"tables"`
}

type storedTable struct {
	Commit   uint64          `json:"commit"`
	Visible  rowid.Set       `json:"visible"`
	Segments []storedSegment `json:"segments"`
	Stored   int64           `json:"stored"`
	EndID    int64           `json:"endId"`
	Number   int64           `json:"number,omitempty"`
	Past     Past            `json:"past"`
	Lake     *catalog.Lake   `json:"lake,omitempty"`
	// Unpurged is how far the row store is behind Past.Purged.
	Unpurged int64 `json:"unpurged,omitempty"`
}

type storedSegment struct {
	Name string `json:"name"`
	// Empty is set if whatever is in the segment's file is in the log too.
	Empty bool `json:"empty,omitempty"`
	// Marker is the least that the file's marker can be.
	Marker uint64 `json:"marker,omitempty"`
}

// Checkpoint makes the stores durable up to the latest commit, and trims its own log to that.
func (s *Store) Checkpoint() error {
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	snapshot := s.Snapshot()
	defer snapshot.Release()
	return s.checkpoint(snapshot)
}

func (s *Store) checkpoint(snapshot *Snapshot) error {
	logged := s.loggedBytes.Load()
	if snapshot.Commit == s.checkpointed.Load() {
		return nil
	}
	// The executor gives up on all its files if it cannot finish a checkpoint.
	if free, reserve := s.Room(); free < reserve/2 {
		return disk.Full(free, reserve)
	}
	saved := checkpoint{Moment: snapshot.Moment, Catalog: snapshot.Catalog, Tables: map[catalog.ID]storedTable{}}
	for _, table := range snapshot.tables {
		stored := storedTable{Commit: table.Commit, Visible: table.Visible, Stored: table.stored, EndID: table.endID, Number: table.number, Past: table.Past, Lake: table.Lake}
		stored.Unpurged = max(table.Past.Purged-table.purged.Load(), 0)
		for _, segment := range table.segments {
			if err := segment.Checkpoint(snapshot.Commit); err != nil {
				return err
			}
			stored.Segments = append(stored.Segments, storedSegment{segment.Name(), !segment.Durable(), segment.Marker()})
		}
		saved.Tables[table.Schema.ID] = stored
	}
	content, err := json.Marshal(saved)
	if err := errors.Join(err, s.rows.Flush()); err != nil {
		return err
	}
	if err := disk.WriteFile(s.FS, s.path(checkpointName), checkpointFormat.Seal(content)); err != nil {
		return err
	}
	s.checkpointed.Store(snapshot.Commit)
	// A commit that came meanwhile may have been counted.
	if s.loggedBytes.Add(-logged); s.current.Load().Commit > snapshot.Commit {
		s.loggedBytes.Add(1)
	}
	if s.Shared != nil {
		return nil
	}
	return s.log.Trim(snapshot.Commit)
}

// WantCheckpoint brings on the checkpoint that lets retired files and the log go.
func (s *Store) WantCheckpoint() { s.loggedBytes.Add(s.Limits.CheckpointBytes) }

// retired is files that the store has no use for from a commit on. They stay
// until recovery starts after that commit and no older snapshot is open.
type retired struct {
	commit   uint64
	segments []*columns.Segment
	staged   []string
}

func (s *Store) retire(files retired) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.retired = append(s.retired, files)
}

func (s *Store) removeRetired() error {
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	oldest := min(s.checkpointed.Load(), s.oldest().Commit)
	s.mutex.Lock()
	var due []retired
	s.retired = slices.DeleteFunc(s.retired, func(files retired) bool {
		if files.commit > oldest && (files.staged == nil || files.commit > s.checkpointed.Load()) {
			return false
		}
		due = append(due, files)
		return true
	})
	s.mutex.Unlock()
	var errs []error
	for _, files := range due {
		errs = append(errs, s.remove(files))
	}
	return errors.Join(errs...)
}

func (s *Store) remove(files retired) error {
	var errs []error
	for _, segment := range files.segments {
		errs = append(errs, segment.Remove())
	}
	for _, name := range files.staged {
		errs = append(errs, s.rows.RemoveStaged(name))
	}
	return errors.Join(errs...)
}
