package txn

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/disk"
	"github.com/freshetdb/freshet/internal/store/rows"
)

// replayBatch is how many records recovery applies at once.
const replayBatch = 1024

// recover reads and checks every version before it changes anything.
func (s *Store) recover() error {
	if err := s.claimDirectory(); err != nil {
		return err
	}
	saved, err := readCheckpoint(s.FS, s.Dir)
	if err != nil {
		return err
	}
	const logShare = 8 // how many times the log between two checkpoints fits in the reserve
	_, reserve := s.Room()
	s.Limits.CheckpointBytes = min(s.Limits.CheckpointBytes, reserve/logShare)
	if s.log = s.Shared; s.Shared == nil {
		log, err := commitlog.Open(s.FS, s.path(logDir), s.Limits.CheckpointBytes/4)
		if err != nil {
			return err
		}
		s.log = log
	}
	if s.checkpointed.Store(saved.Commit); s.Claimed != nil {
		if err := s.Claimed(); err != nil {
			return err
		}
	}
	if s.columns, err = columns.Open(s.Engine, s.path(columnsDir), s.columnFileCheckpointed, s.replayRows); err != nil {
		return err
	}
	snapshot, err := s.restore(saved)
	if err != nil {
		return err
	}
	if s.rows, err = rows.Open(s.FS, s.path(rowsDir), s.path(stagedDir), s.Limits.CacheBytes, s.Logger); err != nil {
		return err
	}
	s.publish(snapshot)
	if err := s.replayAll(); err != nil {
		return err
	}
	return s.sweep()
}

func (s *Store) columnFileCheckpointed(path string) error {
	if s.Checkpointed != nil {
		return s.Checkpointed(path)
	}
	return disk.SyncDir(vfs.Default, s.path(columnsDir))
}

func readCheckpoint(in vfs.FS, dir string) (*checkpoint, error) {
	saved := &checkpoint{Catalog: &catalog.Catalog{}}
	data, err := disk.ReadFile(in, filepath.Join(dir, checkpointName))
	if errors.Is(err, fs.ErrNotExist) {
		return saved, nil
	}
	if err == nil {
		data, _, err = checkpointFormat.Unseal(data)
	}
	if err != nil {
		return nil, err
	}
	return saved, json.Unmarshal(data, saved)
}

func (s *Store) restore(saved *checkpoint) (*Snapshot, error) {
	snapshot := &Snapshot{Moment: saved.Moment, Catalog: saved.Catalog}
	for _, schema := range saved.Catalog.Stored() {
		stored := saved.Tables[schema.ID]
		table := &Table{
			Schema: schema, Layout: schema.Layout(), Commit: stored.Commit, Visible: stored.Visible, Past: stored.Past,
			stored: stored.Stored, endID: stored.EndID, number: stored.Number, shared: &shared{store: s},
		}
		table.setLake(stored.Lake)
		table.shrunk = stored.Past.Purged - stored.Unpurged
		table.purged.Store(table.shrunk)
		table.NoteNumber(table.number)
		for _, file := range stored.Segments {
			if file.Empty {
				table.segments = append(table.segments, s.columns.Create(file.Name, schema))
				continue
			}
			segment, err := s.columns.Attach(file.Name, schema)
			if err != nil {
				return nil, err
			}
			if segment.Marker() < file.Marker {
				return nil, fault.New(fault.Corrupt, "a column file of table '%s' is older than the checkpoint", schema.Name)
			}
			table.segments = append(table.segments, segment)
		}
		snapshot.tables = append(snapshot.tables, table)
	}
	slices.SortFunc(snapshot.tables, func(a, b *Table) int { return cmp.Compare(a.Schema.ID, b.Schema.ID) })
	return snapshot, nil
}

func (s *Store) replayAll() error {
	rowsApplied, err := s.rows.Applied()
	if err != nil {
		return err
	}
	if rowsApplied < s.checkpointed.Load() {
		return fault.New(fault.Corrupt, "the row store is at commit %d, before the checkpoint at %d", rowsApplied, s.checkpointed.Load())
	}
	err = s.replay(s.checkpointed.Load(), rowsApplied, func(*commitlog.Record) {})
	if last := s.current.Load().Commit; err == nil && last < rowsApplied {
		return fault.New(fault.Corrupt, "the commit log ends at commit %d, but commit %d was acknowledged", last, rowsApplied)
	}
	return err
}

// errUnapplied marks a failure after which memory may not agree with the log.
var errUnapplied = errors.New("a commit could not be applied")

// replay applies the log after a commit, and then tells applied of each record. The row store has the commits up to rowsApplied.
func (s *Store) replay(after, rowsApplied uint64, applied func(*commitlog.Record)) error {
	var batch []*commitlog.Record
	var batchBytes int
	flush := func() error {
		if len(batch) == 0 {
			return nil
		}
		records := batch
		s.loggedBytes.Add(int64(batchBytes))
		if batch, batchBytes = nil, 0; s.Shared != nil {
			if err := s.Shared.Receive(records[0]); err != nil {
				return err
			}
		}
		if err := s.apply(records, rowsApplied); err != nil {
			return fmt.Errorf("%w: %w", errUnapplied, err)
		}
		for _, record := range records {
			applied(record)
		}
		return s.drainIfBehind()
	}
	err := s.log.Read(after, func(data []byte) error {
		record, err := commitlog.Decode(data)
		if err != nil {
			return err
		}
		if record.Alone() {
			err = flush()
		}
		batch, batchBytes = append(batch, record), batchBytes+len(data)
		if err == nil && (record.Alone() || len(batch) >= replayBatch || batchBytes >= groupBytes) {
			err = flush()
		}
		return err
	})
	if err == nil {
		err = flush()
	}
	return err
}

// replayRows is a columns.Replayer.
func (s *Store) replayRows(table catalog.ID, after, through uint64, visit func([]commitlog.Image) error) error {
	var images []commitlog.Image
	if after >= through {
		return nil
	}
	bytes := 0
	err := s.log.Read(after, func(data []byte) error {
		record, err := commitlog.Decode(data)
		if err != nil {
			return err
		}
		for _, write := range record.Writes {
			for _, change := range write.Changes {
				if write.Table == table && change.After.Row != "" {
					images, bytes = append(images, change.After), bytes+len(change.After.Row)
				}
			}
		}
		if bytes >= groupBytes || record.Commit == through {
			err, images, bytes = visit(images), nil, 0
		}
		if err == nil && record.Commit == through {
			return io.EOF
		}
		return err
	})
	if errors.Is(err, io.EOF) {
		return nil
	}
	return cmp.Or(err, endsBefore(through))
}

func endsBefore(commit uint64) error {
	return fault.New(fault.Corrupt, "the commit log ends before commit %d", commit)
}

func (s *Store) drainIfBehind() error {
	if s.columns.BacklogBytes() > s.Limits.BacklogBytes {
		return s.columns.Drain()
	}
	return nil
}

// sweep deletes the files of loads that did not commit.
func (s *Store) sweep() error {
	staged, err := s.rows.Staged()
	for _, files := range s.retired {
		staged = slices.DeleteFunc(staged, func(name string) bool { return slices.Contains(files.staged, name) })
	}
	return errors.Join(err, s.remove(retired{staged: staged}), s.columns.Sweep(), s.FS.RemoveAll(s.path(imagesDir)))
}
