package txn

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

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
	imagesDir      = "images"
	// ClusterName is in one whose log is shared.
	ClusterName = "CLUSTER"
)

var formats = []disk.Format{checkpointFormat, commitlog.Format, rows.Format, columns.Format}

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
	if s.Shared != nil {
		err = s.Shared.Furnish()
	} else if _, err = s.FS.Stat(s.path(ClusterName)); err == nil {
		err = fault.New(fault.Invalid, "its commit log is in PostgreSQL; give --metadata and --lake")
	} else {
		err = nil
	}
	if err == nil {
		if err = checkFormats(s.FS, s.Dir); errors.Is(err, fs.ErrNotExist) {
			return s.layOut()
		}
	}
	return err
}

// CheckpointIn returns the commit of a data directory's last one. It fails with fs.ErrNotExist if the directory is none.
func CheckpointIn(dir string) (uint64, error) {
	if err := checkFormats(vfs.Default, dir); err != nil {
		return 0, err
	}
	saved, err := readCheckpoint(vfs.Default, dir)
	if err != nil {
		return 0, err
	}
	return saved.Commit, nil
}

// Versions returns those of the formats that this build writes.
func Versions() map[string]uint32 {
	versions := map[string]uint32{}
	for _, format := range formats {
		versions[format.Name] = format.Version
	}
	return versions
}

func checkFormats(in vfs.FS, dir string) error {
	versions := map[string]uint32{}
	content, err := disk.ReadFile(in, filepath.Join(dir, formatName))
	if errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := errors.Join(err, json.Unmarshal(content, &versions)); err != nil {
		return fault.New(fault.Corrupt, "cannot read %s: %v", formatName, err)
	}
	return CheckVersions(versions)
}

// CheckVersions refuses those that this build cannot read.
func CheckVersions(versions map[string]uint32) error {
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
	if err := makeFolders(s.FS, s.Dir); err != nil {
		return err
	}
	content, _ := json.MarshalIndent(Versions(), "", "  ")
	return disk.WriteFile(s.FS, s.path(formatName), append(content, '\n'))
}

func makeFolders(in vfs.FS, dir string) error {
	for _, name := range []string{logDir, rowsDir, stagedDir, columnsDir} {
		if err := disk.MakeDir(in, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
