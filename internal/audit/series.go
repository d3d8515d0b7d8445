package audit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/store/disk"
)

const suffix = ".jsonl"

// series is numbered files, of which the last is appended to.
type series struct {
	prefix    string
	fileBytes int64
	durable   bool

	mutex sync.Mutex
	// file is nil until the first line, and after a failure.
	file  *os.File
	bytes int64
}

func (s *series) paths() (paths []string) {
	dir := filepath.Dir(s.prefix)
	entries, _ := os.ReadDir(dir) // one that cannot be listed cannot be written either
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); strings.HasPrefix(path, s.prefix) && strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (s *series) add(line []byte) (err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.file == nil {
		err = s.open()
	}
	if err == nil {
		_, err = s.file.Write(line)
	}
	if err == nil && s.durable {
		err = s.file.Sync()
	}
	if s.bytes += int64(len(line)); err != nil || s.bytes >= s.fileBytes {
		return errors.Join(err, s.close())
	}
	return nil
}

// open goes on with the last file, unless that is full or ends in part of a line.
func (s *series) open() (err error) {
	paths, number := s.paths(), 1
	if s.bytes = 0; paths != nil {
		last := paths[len(paths)-1]
		number, _ = strconv.Atoi(strings.TrimSuffix(last[len(s.prefix):], suffix))
		content, err := os.ReadFile(last)
		if s.bytes = int64(len(content)); err != nil || s.bytes >= s.fileBytes || s.bytes > 0 && content[s.bytes-1] != '\n' {
			number, s.bytes, paths = number+1, 0, append(paths, "")
		}
	}
	for _, path := range paths[:max(len(paths)-keptFiles, 0)] {
		_ = os.Remove(path) // the next file tries again
	}
	if s.file, err = os.OpenFile(fmt.Sprintf("%s%08d%s", s.prefix, number, suffix), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return err
	}
	return disk.SyncDir(vfs.Default, filepath.Dir(s.prefix))
}

func (s *series) close() error {
	file := s.file
	if s.file = nil; file == nil {
		return nil
	}
	return file.Close()
}
