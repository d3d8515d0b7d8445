// Package commitlog keeps the ordered, durable list of commit records.
package commitlog

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/store/disk"
)

// Format is that of the log's files and of the records in them.
var Format = disk.Format{Name: "commit log", Version: 1}

// ErrUnknown marks an Append whose records may or may not be in the log.
var ErrUnknown = errors.New("the commit log failed")

const (
	suffix = ".log"
	// Zeros are written ahead of the records. A sync then has no file size to
	// record, which makes it faster, and a full disk shows before a record is torn.
	minGrowthBytes = 16 << 10
	maxGrowthBytes = 1 << 20
)

var zeros [maxGrowthBytes]byte

// Local is a log in a directory. Each file is named after its first commit and
// holds frames, one for each Append. A frame is synced before the next is
// written, so only a file's last frame can be torn. No file is appended to after
// a restart.
type Local struct {
	fs        vfs.FS
	dir       string
	fileBytes int64

	mutex  sync.Mutex
	firsts []uint64 // the files, in order
	file   vfs.File // the last of them, if it takes appends
	salt   uint32
	// The file has frames up to end, then zeros up to size.
	end, size int64
	frame     []byte
}

// Open opens the log in a directory, changing nothing. A file takes frames until it has fileBytes.
func Open(fs vfs.FS, dir string, fileBytes int64) (*Local, error) {
	names, err := fs.List(dir)
	if err != nil {
		return nil, err
	}
	l := &Local{fs: fs, dir: dir, fileBytes: fileBytes}
	for _, name := range names {
		if first, err := strconv.ParseUint(strings.TrimSuffix(name, suffix), 10, 64); err == nil {
			l.firsts = append(l.firsts, first)
		}
	}
	slices.Sort(l.firsts)
	for _, first := range l.firsts {
		if err := l.settle(first); err != nil {
			return nil, fmt.Errorf("%s: %w", l.path(first), err)
		}
	}
	return l, nil
}

// settle checks a file's version and syncs it. A killed process may have left a
// frame that is readable but not durable, and recovery is about to rely on it.
func (l *Local) settle(first uint64) error {
	file, err := l.fs.OpenReadWrite(l.path(first), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	header := make([]byte, len(Format.Seal(make([]byte, 4))))
	n, _ := file.ReadAt(header, 0)
	_, _, err = Format.Unseal(header[:n])
	return errors.Join(err, file.Sync(), file.Close())
}

func (l *Local) path(first uint64) string {
	return l.fs.PathJoin(l.dir, fmt.Sprintf("%020d%s", first, suffix))
}

// Read passes each record after the given commit to visit, in order. While others append, visit must end it before the last.
func (l *Local) Read(after uint64, visit func(record []byte) error) error {
	l.mutex.Lock()
	next, firsts := after+1, slices.Clone(l.firsts)
	l.mutex.Unlock()
	for i, first := range firsts {
		if i+1 < len(firsts) && firsts[i+1] <= next {
			continue
		}
		if first > next {
			return lacks(next, first-1)
		}
		data, err := disk.ReadFile(l.fs, l.path(first))
		if err == nil {
			commit := first
			err = readFrames(data, func(record []byte) error {
				if commit++; commit <= next {
					return nil
				}
				next++
				return visit(record)
			})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", l.path(first), err)
		}
	}
	return nil
}

// Append adds records, the first of which is the given commit, and returns once
// they are durable. After an error other than ErrUnknown the log is as it was.
func (l *Local) Append(first uint64, records [][]byte) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.file == nil || l.end >= l.fileBytes {
		if err := l.startFile(first); err != nil {
			return fmt.Errorf("start a commit log file: %w", err)
		}
	}
	frame := appendFrame(l.frame[:0], l.salt, records)
	if cap(frame) <= maxGrowthBytes {
		l.frame = frame
	}
	for l.end+int64(len(frame)) > l.size {
		growth := min(max(l.size, minGrowthBytes), maxGrowthBytes)
		if _, err := l.file.WriteAt(zeros[:growth], l.size); err != nil {
			return fmt.Errorf("make room in the commit log: %w", err)
		}
		l.size += growth
	}
	_, err := l.file.WriteAt(frame, l.end)
	if err == nil {
		err = l.file.SyncData()
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	l.end += int64(len(frame))
	return nil
}

func (l *Local) startFile(first uint64) error {
	if err := l.closeFile(); err != nil {
		return err
	}
	// The salt keeps bytes that a user stored from passing for a frame.
	salt := make([]byte, 4)
	_, _ = rand.Read(salt)
	header := Format.Seal(salt)
	if err := disk.WriteFile(l.fs, l.path(first), header); err != nil {
		return err
	}
	file, err := l.fs.OpenReadWrite(l.path(first), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	l.file, l.salt, l.end, l.size = file, binary.LittleEndian.Uint32(salt), int64(len(header)), int64(len(header))
	if !slices.Contains(l.firsts, first) {
		l.firsts = append(l.firsts, first)
	}
	return nil
}

func (l *Local) closeFile() error {
	file := l.file
	if l.file = nil; file == nil {
		return nil
	}
	return file.Close()
}

// Trim lets go of files that hold nothing after the given commit.
func (l *Local) Trim(through uint64) error {
	for {
		l.mutex.Lock()
		if len(l.firsts) < 2 || l.firsts[1] > through+1 {
			l.mutex.Unlock()
			return nil
		}
		first := l.firsts[0]
		l.firsts = l.firsts[1:]
		l.mutex.Unlock()
		if err := l.fs.Remove(l.path(first)); err != nil {
			return err
		}
	}
}

// Close closes the log.
func (l *Local) Close() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.closeFile()
}
