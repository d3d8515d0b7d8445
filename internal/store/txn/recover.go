package txn

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/disk"
	"github.com/freshetdb/freshet/internal/store/rows"
)

// The entries of a data directory.
const (
	lockName       = "LOCK"
	formatName     = "FORMAT"
	checkpointName = "CHECKPOINT"
	logDir         = "log"
	rowsDir        = "rows"
	stagedDir      = "staged"
	columnsDir     = "columns"
)

// replayBatch is how many records recovery applies at once.
const replayBatch = 1024

var formats = []disk.Format{checkpointFormat, commitlog.Format, rows.Format, columns.Format}

// recover reads and checks every version before it changes anything.
func (s *Store) recover() error {
	if err := s.claimDirectory(); err != nil {
		return err
	}
	saved, err := s.readCheckpoint()
	if err != nil {
		return err
	}
	const logShare = 8 // how many times the log between two checkpoints fits in the reserve
	_, reserve := s.Room()
	s.Limits.CheckpointBytes = min(s.Limits.CheckpointBytes, reserve/logShare)
	log, err := commitlog.Open(s.FS, s.path(logDir), s.Limits.CheckpointBytes/4)
	if err != nil {
		return err
	}
	if s.log, s.checkpointed = log, saved.Commit; s.Claimed != nil {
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
	if err := s.replay(); err != nil {
		return err
	}
	for _, table := range s.current.Load().tables {
		table.shrunk = table.Past.Purged
		table.lastID.Store(table.endID)
		table.lastNumber.Store(table.number)
	}
	return s.sweep()
}

func (s *Store) columnFileCheckpointed(path string) error {
	if s.Checkpointed != nil {
		return s.Checkpointed(path)
	}
	return disk.SyncDir(vfs.Default, s.path(columnsDir))
}

// claimDirectory locks the directory and checks its formats, or lays out a new one.
func (s *Store) claimDirectory() (err error) {
	if err := disk.MakeDir(s.FS, s.Dir); err != nil {
		return err
	}
	if s.lock, err = s.FS.Lock(s.path(lockName)); err != nil {
		if _, unopened := errors.AsType[*fs.PathError](err); unopened && !errors.Is(err, syscall.EAGAIN) {
			return err
		}
		return fault.New(fault.Unavailable, "another server is already using this data directory (its lock is held)")
	}
	versions := map[string]uint32{}
	content, err := disk.ReadFile(s.FS, s.path(formatName))
	if errors.Is(err, fs.ErrNotExist) {
		return s.layOut()
	}
	if err := errors.Join(err, json.Unmarshal(content, &versions)); err != nil {
		return fault.New(fault.Corrupt, "cannot read %s: %v", formatName, err)
	}
	for name, version := range versions {
		known := disk.Format{Name: name}
		if at := slices.IndexFunc(formats, func(f disk.Format) bool { return f.Name == name }); at >= 0 {
			known = formats[at]
		}
		if err := known.Check(version); err != nil {
			return err
		}
	}
	return nil
}

// layOut writes the FORMAT file last, so that a directory that has one is complete.
func (s *Store) layOut() error {
	if names, _ := s.FS.List(s.path(logDir)); len(names) > 0 {
		return fault.New(fault.Corrupt, "the directory has a commit log but no %s file", formatName)
	}
	for _, dir := range []string{logDir, rowsDir, stagedDir, columnsDir} {
		if err := disk.MakeDir(s.FS, s.path(dir)); err != nil {
			return err
		}
	}
	versions := map[string]uint32{}
	for _, format := range formats {
		versions[format.Name] = format.Version
	}
	content, _ := json.MarshalIndent(versions, "", "  ")
	return disk.WriteFile(s.FS, s.path(formatName), append(content, '\n'))
}

func (s *Store) readCheckpoint() (*checkpoint, error) {
	saved := &checkpoint{Catalog: &catalog.Catalog{}}
	data, err := disk.ReadFile(s.FS, s.path(checkpointName))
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

func (s *Store) replay() error {
	rowsApplied, err := s.rows.Applied()
	if err != nil {
		return err
	}
	if rowsApplied < s.checkpointed {
		return fault.New(fault.Corrupt, "the row store is at commit %d, before the checkpoint at %d", rowsApplied, s.checkpointed)
	}
	var batch []*commitlog.Record
	var batchBytes int
	flush := func() error {
		if len(batch) == 0 {
			return nil
		}
		records := batch
		batch, batchBytes = nil, 0
		return errors.Join(s.apply(records, rowsApplied), s.drainIfBehind())
	}
	err = s.log.Read(s.checkpointed, func(data []byte) error {
		record, err := commitlog.Decode(data)
		if err != nil {
			return err
		}
		if record.Alone() {
			err = flush()
		}
		s.loggedBytes.Add(int64(len(data)))
		batch, batchBytes = append(batch, record), batchBytes+len(data)
		if err == nil && (record.Alone() || len(batch) >= replayBatch || batchBytes >= groupBytes) {
			err = flush()
		}
		return err
	})
	if err == nil {
		err = flush()
	}
	if last := s.current.Load().Commit; err == nil && last < rowsApplied {
		return fault.New(fault.Corrupt, "the commit log ends at commit %d, but commit %d was acknowledged", last, rowsApplied)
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
	return cmp.Or(err, fault.New(fault.Corrupt, "the commit log ends before commit %d", through))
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
	return errors.Join(err, s.remove(retired{staged: staged}), s.columns.Sweep())
}
