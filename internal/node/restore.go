package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/backup"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/replica"
	"github.com/freshetdb/freshet/internal/store/archive"
	"github.com/freshetdb/freshet/internal/store/disk"
)

// restoringName is in a directory until its restore is whole.
const restoringName = "RESTORING"

// OpenBackups returns those at a path or a URL, and what closes them.
func OpenBackups(given string) (archive.Archive, func(), error) {
	url, err := lakeURL(given, "")
	if err != nil || given == "" {
		return archive.Archive{}, nil, errors.New("backups must be at a path, s3://bucket/prefix or hdfs://host:port/path, without credentials")
	}
	var c closers
	opened := c.openArchive(url, "the backup at "+url+" failed")
	return opened, func() { _ = c.Close() }, nil // nothing in it can fail
}

// Restore makes a new data directory of the last backup that is not after a moment, and returns that backup's. Its cold files go to its own folder of config.Lake.
func Restore(ctx context.Context, config Config, from archive.Archive, until catalog.Moment) (at catalog.Moment, err error) {
	manifest, err := backup.Choose(ctx, from, until)
	if err != nil {
		return at, err
	}
	dir, flag := config.DataDir, filepath.Join(config.DataDir, restoringName)
	if err := emptyForRestore(dir); err != nil {
		return at, err
	} else if err := cmp.Or(disk.WriteFile(vfs.Default, flag, nil), replica.Unpack(ctx, from, manifest, dir)); err != nil {
		return at, err
	}
	s, cold := newServer(config), map[string]archive.File{}
	for _, file := range manifest.Lake {
		cold[file.Path] = file
	}
	if err = s.openStorage(ctx, config); err == nil {
		err = s.Service.Lake.Adopt(ctx, func(key, dir string) error {
			if file, found := cold[key]; found {
				return from.Fetch(ctx, file, dir)
			}
			return fmt.Errorf("the backup lacks the cold file %s", key)
		})
	}
	if err = errors.Join(err, s.Close()); err != nil {
		return at, err
	}
	return manifest.Moment, cmp.Or(os.Remove(flag), disk.SyncDir(vfs.Default, dir))
}

// emptyForRestore deletes only what a restore has left.
func emptyForRestore(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return disk.MakeDir(vfs.Default, dir)
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == "lost+found" })
	if len(entries) > 0 && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == restoringName }) {
		return fmt.Errorf("%s is not empty; a restore needs a new --data", dir)
	}
	for _, entry := range entries {
		if err == nil && entry.Name() != restoringName {
			err = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
	return err
}
