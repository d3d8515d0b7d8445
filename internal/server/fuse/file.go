package fuse

import (
	"context"
	"errors"
	"io"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/client"
	"github.com/freshetdb/freshet/internal/fault"
)

const (
	// maxRewriting bounds the threads that are remembered, since one may never open its file again.
	maxRewriting = 4096
	// spliceBytes is the least that is worth handing over without a copy.
	spliceBytes = 32 << 10
)

// file is the node of one version of a file, or of a draft. The system's mutex guards its fields.
type file struct {
	fs.Inode
	*system
	entry client.Entry
	// path is the one that it was last found at.
	path string
	// blank is set until the first open of a node that was made for a writer, and taken from that until its draft ends. No lookup finds either again.
	blank, taken bool
	// listed is set if a listing has vouched for it.
	listed bool
	draft  *draft
}

// now returns the node's entry, and its path if it still has one, or else its last.
func (f *file) now() (client.Entry, string) {
	path, named := pathOf(&f.Inode)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if named {
		f.path = path
	}
	return f.entry, f.path
}

func (f *file) attributes(out *fuse.Attr) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.describe(f.entry, out)
}

func (f *file) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	f.attributes(&out.Attr)
	return 0
}

// Open answers ESTALE to have the kernel look the name up once more. That is how a writer gets an inode of its own,
// so that those who read the old version never see it cut short.
func (f *file) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	entry, path := f.now()
	writes, thread := flags&syscall.O_ACCMODE != syscall.O_RDONLY || flags&syscall.O_TRUNC != 0, threadOf(ctx)
	f.mutex.Lock()
	blank, listed := f.blank, f.listed
	if f.blank, f.taken = false, f.taken || blank && writes; f.rewriting[thread] == path {
		delete(f.rewriting, thread)
	} else if len(f.rewriting) > maxRewriting {
		clear(f.rewriting)
	}
	if f.draft != nil {
		h := f.draft.open(ctx, writes)
		f.mutex.Unlock()
		return h.opened(flags)
	} else if f.taken && !blank {
		f.mutex.Unlock()
		return nil, 0, syscall.ESTALE
	} else if writes && !blank {
		f.rewriting[thread] = path
		f.changes.Add(1)
		f.mutex.Unlock()
		return nil, 0, syscall.ESTALE
	}
	if f.mutex.Unlock(); writes {
		return f.rewrite(ctx, path, flags)
	}
	if listed {
		if current, err := f.Files.Stat(f.ctx, path); err != nil && !fault.Is(err, fault.UnknownFile) {
			return nil, 0, f.errno(err)
		} else if current.ETag != entry.ETag {
			f.changes.Add(1)
			return nil, 0, syscall.ESTALE
		}
	}
	return f.read(entry, path), fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_NOFLUSH, 0
}

func (f *file) rewrite(ctx context.Context, path string, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	d, err := f.newDraft(f, path)
	if err != nil {
		return nil, 0, f.errno(err)
	}
	f.mutex.Lock()
	// What builds on a version must not undo a later one.
	if d.base = f.entry; flags&syscall.O_TRUNC == 0 {
		d.over = new(f.entry.ETag)
	}
	h := d.open(ctx, true)
	f.mutex.Unlock()
	return h.opened(flags)
}

func (f *file) Setattr(ctx context.Context, handle fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) (errno syscall.Errno) {
	_, path := f.now()
	size, resized := in.GetSize()
	h, open := handle.(*writing)
	switch {
	case resized && open:
		errno = f.errno(h.truncate(int64(size)))
	case resized:
		errno = f.truncate(ctx, path, int64(size))
	}
	if errno == 0 && (open || !resized) {
		errno = f.setAttributes(path, in)
	}
	f.attributes(&out.Attr)
	return errno
}

// truncate is for a file that is not open to write. It makes a version that has a node of its own.
func (f *file) truncate(ctx context.Context, path string, size int64) syscall.Errno {
	f.mutex.Lock()
	next, open := f, f.Open
	if f.draft == nil {
		next = &file{system: f.system, entry: f.entry}
		open = func(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
			return next.rewrite(ctx, path, flags)
		}
	}
	f.mutex.Unlock()
	opened, _, errno := open(ctx, syscall.O_WRONLY)
	if errno != 0 {
		return errno
	}
	h := opened.(*writing)
	defer h.release()
	if err := h.truncate(size); err != nil || next == f {
		return f.errno(err)
	}
	return h.store(true)
}

func (f *file) setAttributes(path string, in *fuse.SetAttrIn) syscall.Errno {
	f.mutex.Lock()
	if f.draft != nil {
		path = f.draft.path
	}
	f.mutex.Unlock()
	drafts, release := f.takeDrafts(path)
	defer release()
	f.mutex.Lock()
	stored := path != ""
	for _, d := range drafts {
		if stored = stored && !d.dirty; d.dirty || d.node != f {
			d.node.entry = amended(d.node.entry, f.changesTo(d.node.entry, in))
		}
	}
	if f.mutex.Unlock(); !stored {
		return 0
	}
	return f.amend(path, &f.entry, in)
}

// Fetch implements cache.Source. It follows a file that is renamed while it is open.
func (f *file) Fetch(ctx context.Context, object blob.Object, offset, length int64, into io.WriterAt, at int64) (string, error) {
	_, path := f.now()
	err := f.Files.Read(ctx, path, object.Version, offset, length, into, at)
	if fault.Is(err, fault.UnknownFile) {
		err = fault.New(fault.Conflict, "%s was deleted while it was open", path)
	}
	return object.Version, err
}

// reading is a handle of a stored version. It needs no reader for as long as the kernel has the pages.
type reading struct {
	*system
	open   func() *cache.Reader
	once   sync.Once
	reader *cache.Reader
}

func (f *file) read(entry client.Entry, path string) *reading {
	return &reading{system: f.system, open: func() *cache.Reader {
		object := cache.Object{Name: path + " " + entry.ETag, Key: path, Size: entry.Bytes, Version: entry.ETag, Source: f}
		return f.Cache.Read(f.ctx, object, cache.Span{Length: entry.Bytes})
	}}
}

func (r *reading) Read(_ context.Context, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	r.once.Do(func() { r.reader = r.open() })
	if size := min(int64(len(into)), r.reader.Size-offset); r.reader.Local != nil && size >= spliceBytes {
		return fuse.ReadResultFd(r.reader.Local.Fd(), offset, int(size)), 0
	}
	return r.result(r.reader, into, offset)
}

func (s *system) result(from io.ReaderAt, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	n, err := from.ReadAt(into, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, s.errno(err)
	}
	return fuse.ReadResultData(into[:n]), 0
}

func (*reading) Fsync(context.Context, uint32) syscall.Errno { return 0 }

func (*reading) Flush(context.Context) syscall.Errno { return 0 }

func (r *reading) Release(context.Context) syscall.Errno {
	if r.once.Do(func() {}); r.reader != nil {
		_ = r.reader.Close() // it was only read
	}
	return 0
}
