package txn

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/store/commitlog"
)

// Image is a data directory as a crash at one commit would have left it, made of links to the store's files while that goes on. It must be closed.
type Image struct {
	// Snapshot is at that commit, and Checkpoint at the one after which the image needs its log.
	*Snapshot
	Checkpoint catalog.Moment
	Dir        string
	// changing has the files that the store's next checkpoint would write to, and resume lets that start.
	changing []string
	resume   func()
}

// Capture makes an image. With withLog it has its own log. more, if set, names other files of the directory to add; no commit is applied meanwhile.
func (s *Store) Capture(withLog bool, more func(*Snapshot) ([]string, error)) (_ *Image, err error) {
	s.checkpointing.Lock()
	image, first := &Image{resume: sync.OnceFunc(s.checkpointing.Unlock)}, s.Snapshot()
	defer first.Release()
	defer func() {
		if err != nil {
			image.Close()
		}
	}()
	if err := cmp.Or(s.checkpoint(first), os.MkdirAll(s.path(imagesDir), 0o700)); err != nil {
		return nil, err
	}
	if image.Dir, err = os.MkdirTemp(s.path(imagesDir), ""); err != nil {
		return nil, err
	}
	if err := s.rows.Link(filepath.Join(image.Dir, rowsDir)); err != nil {
		return nil, err
	}
	paths := []string{formatName}
	if image.Checkpoint = first.Moment; first.Commit > 0 {
		paths = append(paths, checkpointName)
	}
	for _, table := range first.tables {
		for i, segment := range table.segments {
			name := segmentPath(segment.Name())
			if segment.Durable() && i == 0 {
				image.changing = append(image.changing, name)
			} else if segment.Durable() {
				paths = append(paths, name)
			}
		}
	}
	if err := cmp.Or(s.link(image, slices.Concat(paths, image.changing)), s.end(image, more)); err != nil || !withLog {
		return image, err
	}
	return image, s.copyLog(image)
}

// end gives an image a commit that none of its files is past.
func (s *Store) end(image *Image, more func(*Snapshot) ([]string, error)) error {
	s.applying.Lock()
	defer s.applying.Unlock()
	if image.Snapshot = s.Snapshot(); more == nil {
		return nil
	}
	paths, err := more(image.Snapshot)
	return cmp.Or(err, s.link(image, paths))
}

func (s *Store) link(image *Image, paths []string) error {
	for _, name := range paths {
		target := filepath.Join(image.Dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(target), 0o700), vfs.LinkOrCopy(vfs.Default, s.path(name), target)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) copyLog(image *Image) error {
	dir := filepath.Join(image.Dir, logDir)
	if err := os.MkdirAll(dir, 0o700); err != nil || image.Commit == image.Checkpoint.Commit {
		return err
	}
	log, err := commitlog.Open(vfs.Default, dir, math.MaxInt64)
	if err != nil {
		return err
	}
	defer log.Close()
	var records [][]byte
	bytes := 0
	err = s.log.Read(image.Checkpoint.Commit, func(data []byte) error {
		record, err := commitlog.Decode(data)
		if err != nil {
			return err
		}
		err = s.linkFilesOf(image, record)
		if records, bytes = append(records, data), bytes+len(data); err == nil && (bytes >= groupBytes || record.Commit == image.Commit) {
			err, records, bytes = log.Append(record.Commit+1-uint64(len(records)), records), nil, 0
		}
		if err == nil && record.Commit == image.Commit {
			return io.EOF
		}
		return err
	})
	if errors.Is(err, io.EOF) {
		return nil
	}
	return cmp.Or(err, endsBefore(image.Commit))
}

func (s *Store) linkFilesOf(image *Image, record *commitlog.Record) error {
	var paths []string
	for _, write := range record.Writes {
		segment, staged := write.Files()
		if segment != "" {
			image.changing = append(image.changing, segmentPath(segment))
		}
		paths = append(paths, pathsOf(segment, staged)...)
	}
	return s.link(image, paths)
}

// Each passes visit the path of each file in Dir. The store makes no checkpoint until that has seen those which one would change.
func (i *Image) Each(visit func(path string) error) error {
	for _, name := range i.changing {
		if err := visit(name); err != nil {
			return err
		}
	}
	i.resume()
	return fs.WalkDir(os.DirFS(i.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || slices.Contains(i.changing, name) {
			return err
		}
		return visit(name)
	})
}

// Close removes the image. The next start removes one that stays.
func (i *Image) Close() {
	if i.resume(); i.Snapshot != nil {
		i.Release()
	}
	_ = os.RemoveAll(i.Dir)
}

// Unpack has fetch write the files of an image into a directory, in an order in which it is no data directory until it is whole.
func Unpack(dir string, paths []string, fetch func(index int) error) error {
	for _, name := range []string{formatName, checkpointName, logDir, rowsDir, stagedDir, columnsDir} {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	if err := makeFolders(vfs.Default, dir); err != nil {
		return err
	}
	last := slices.Index(paths, formatName)
	for i := range paths {
		if i == last {
			continue
		} else if err := fetch(i); err != nil {
			return err
		}
	}
	if last < 0 {
		return nil
	}
	return fetch(last)
}
