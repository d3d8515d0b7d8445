package fuse

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/freshetdb/freshet/internal/client"
)

// draft is a file that is being written. It is in a local file until its writer closes it, and then replaces the stored one whole.
type draft struct {
	*system
	node    *file
	content *os.File
	// turn is held for the content, and to store it. filled is set once it has that of the base.
	turn   sync.Mutex
	filled bool
	base   client.Entry
	over   *string
	// spoiled is the failure of a write, or of the store at a close.
	spoiled error

	// These change only under both the turn and the system's mutex. A draft without a path has been deleted.
	// One that is visible is what its name stands for here; the others leave that to the stored version.
	path           string
	dirty, visible bool
	// The system's mutex guards handles.
	handles int
}

func (s *system) newDraft(node *file, path string) (*draft, error) {
	if err := s.Files.CheckWrite(s.ctx, path); err != nil {
		return nil, err
	}
	content, err := s.Cache.Scratch()
	return &draft{system: s, node: node, content: content, path: path}, err
}

// writing is a handle of a draft.
type writing struct {
	*draft
	writes bool
	opener uint32
}

// open needs the system's mutex.
func (d *draft) open(ctx context.Context, writes bool) *writing {
	d.handles, d.drafts[d], d.node.draft = d.handles+1, true, d
	return &writing{d, writes, threadOf(ctx)}
}

func (w *writing) opened(flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	if flags&syscall.O_TRUNC != 0 {
		if errno := w.errno(w.truncate(0)); errno != 0 {
			w.release()
			return nil, 0, errno
		}
	}
	return w, 0, 0
}

func (s *system) visibleDraft(path string) *draft {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for d := range s.drafts {
		if d.visible && d.path == path {
			return d
		}
	}
	return nil
}

// namesOfDrafts lists the visible ones in a folder, whose path ends with a slash.
func (s *system) namesOfDrafts(folder string) (names []string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for d := range s.drafts {
		if inside, name := path.Split(d.path); d.visible && inside == folder {
			names = append(names, name)
		}
	}
	return names
}

func (d *draft) isWithin(path string) bool {
	return path != "" && strings.HasPrefix(d.path+"/", path+"/")
}

// takeDrafts takes the turns of the drafts at or under some paths.
func (s *system) takeDrafts(paths ...string) (taken []*draft, release func()) {
	s.mutex.Lock()
	for d := range s.drafts {
		if d.isWithin(paths[0]) || d.isWithin(paths[len(paths)-1]) {
			taken = append(taken, d)
		}
	}
	if s.mutex.Unlock(); len(taken) > 1 {
		s.moving.Lock()
		defer s.moving.Unlock()
	}
	for _, d := range taken {
		d.turn.Lock()
	}
	return taken, func() {
		for _, d := range taken {
			d.turn.Unlock()
		}
	}
}

// moveDrafts moves those of some that are at or under one path to another, or deletes them for none.
func (s *system) moveDrafts(drafts []*draft, from, to string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, d := range drafts {
		if d.isWithin(from) && to == "" {
			d.path = ""
		} else if d.isWithin(from) {
			// It was to be new only under its first name.
			if d.path = to + d.path[len(from):]; d.over != nil && *d.over == "" && d.path == to {
				d.over = nil
			}
		}
	}
}

// fill fetches so much of the base, unless the content is there. It needs the turn.
func (d *draft) fill(bytes int64) (err error) {
	if bytes = min(bytes, d.base.Bytes); !d.filled && bytes > 0 {
		err = d.Files.Read(d.ctx, d.path, d.base.ETag, 0, bytes, d.content, 0)
	}
	d.filled = err == nil
	return err
}

// edit changes the content, after which size says how long it is.
func (d *draft) edit(kept int64, change func() error, size func(old int64) int64) error {
	d.turn.Lock()
	defer d.turn.Unlock()
	err := d.fill(kept)
	if err == nil {
		err = change()
	}
	if err != nil {
		return err
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	entry := &d.node.entry
	if d.dirty, entry.Bytes, entry.Modified = true, size(entry.Bytes), time.Now(); entry.Metadata[timeName] != "" {
		*entry = amended(*entry, nil)
		delete(entry.Metadata, timeName)
	}
	return nil
}

func (d *draft) truncate(size int64) error {
	return d.edit(size, func() error { return d.content.Truncate(size) }, func(int64) int64 { return size })
}

func (w *writing) Write(_ context.Context, data []byte, offset int64) (uint32, syscall.Errno) {
	err := w.edit(1<<62, func() error {
		_, err := w.content.WriteAt(data, offset)
		return err
	}, func(old int64) int64 { return max(old, offset+int64(len(data))) })
	if err != nil {
		// What lacks a part must not replace what is stored.
		w.turn.Lock()
		defer w.turn.Unlock()
		w.spoiled = err
	}
	return uint32(len(data)), w.errno(err)
}

func (w *writing) Read(_ context.Context, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	w.turn.Lock()
	defer w.turn.Unlock()
	if err := w.fill(1 << 62); err != nil {
		return nil, w.errno(err)
	}
	return w.result(w.content, into, offset)
}

// store puts the content into the store if it has changed. If that is final, a failure is not tried again.
func (d *draft) store(final bool) syscall.Errno {
	d.turn.Lock()
	defer d.turn.Unlock()
	d.mutex.Lock()
	entry, err := d.node.entry, d.spoiled
	d.mutex.Unlock()
	if d.dirty && d.path != "" && err == nil {
		entry, err = d.Files.Write(d.ctx, d.path, io.NewSectionReader(d.content, 0, entry.Bytes), entry.Metadata, d.over)
		d.changes.Add(1)
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err == nil && d.dirty {
		if d.node.entry = entry; d.over != nil {
			d.over = &entry.ETag
		}
	} else if err != nil {
		d.node.entry.ETag = "" // its pages are of no version
	}
	// A child that closes its copy first must not be the only one to hear of it.
	if final {
		d.spoiled = err
	}
	d.dirty, d.visible = d.dirty && err != nil && !final, d.visible && !final
	return d.errno(err)
}

func (w *writing) Fsync(context.Context, uint32) syscall.Errno { return w.store(false) }

// Flush comes with the close of each copy of a descriptor. A shell closes one before the first write, and a child another in the middle.
func (w *writing) Flush(ctx context.Context) syscall.Errno {
	number := w.node.StableAttr().Ino
	if closer := threadOf(ctx); !w.writes || isHeld(closer, number) || closer != w.opener && isHeld(w.opener, number) {
		return 0
	}
	return w.store(true)
}

var writableFlags = regexp.MustCompile(`\nflags:\t\d*[12]\n`)

// isHeld reports whether a process is known to have a descriptor by which it may write to an inode.
func isHeld(thread uint32, inode uint64) bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", thread))
	for _, descriptor := range descriptors {
		if info, _ := os.ReadFile(descriptor); strings.Contains(string(info), fmt.Sprintf("\nino:\t%d\n", inode)) && writableFlags.Match(info) {
			return true
		}
	}
	return false
}

func (w *writing) Release(context.Context) syscall.Errno {
	w.release()
	return 0
}

// release stores what was written through a mapping since the close. Nobody hears of a failure but the log.
func (w *writing) release() {
	w.mutex.Lock()
	last := w.handles == 1
	if w.mutex.Unlock(); last {
		_ = w.store(true)
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.handles--; w.handles == 0 {
		delete(w.drafts, w.draft)
		w.node.draft, w.node.taken = nil, false
		_ = w.content.Close() // it has no name
	}
}
