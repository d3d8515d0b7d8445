package fuse

import (
	"context"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/freshetdb/freshet/internal/client"
	"github.com/freshetdb/freshet/internal/fault"
)

const (
	pageEntries = 1000
	// Whoever looks at one entry of a listing gets so many described, within listingLife of that.
	aheadEntries, listingLife = 256, time.Minute
)

// folder is a folder's node. The system's mutex guards its fields.
type folder struct {
	fs.Inode
	*system
	entry   client.Entry
	listing *listing
}

// listing lets a program that goes through a folder have its entries without a call for each.
type listing struct {
	// keys are the names in the server's order, those of folders with a slash. So many have been asked for.
	keys  []string
	asked int
	// ahead has the last that were, at a time and a count of changes.
	ahead   map[string]client.Entry
	at      time.Time
	changes int64
}

func (f *folder) child(name string) string {
	folder, named := pathOf(&f.Inode)
	if !named {
		return "/\x00/" + name // no mount has that name
	}
	return folder + "/" + name
}

func (f *folder) Statfs(_ context.Context, out *fuse.StatfsOut) syscall.Errno {
	const plenty = 1 << 38
	*out = fuse.StatfsOut{Blocks: plenty, Bfree: plenty, Bavail: plenty, Files: plenty, Ffree: plenty, Bsize: 4096, Frsize: 4096, NameLen: 255}
	return 0
}

func (f *folder) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.describe(f.entry, &out.Attr)
	return 0
}

func (f *folder) Setattr(ctx context.Context, _ fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	// A copy into the top of a mount sets its time, which it does not have.
	if self := strings.TrimSuffix(f.child(""), "/"); strings.Count(self, "/") > 1 {
		if errno := f.amend(self, &f.entry, in); errno != 0 {
			return errno
		}
	}
	return f.Getattr(ctx, nil, out)
}

// amend stores the attributes of what is at a path, and gives them to its entry.
func (s *system) amend(path string, entry *client.Entry, in *fuse.SetAttrIn) syscall.Errno {
	s.mutex.Lock()
	changes := s.changesTo(*entry, in)
	if s.mutex.Unlock(); len(changes) == 0 {
		return 0
	}
	if errno := s.changed(s.Files.Amend(s.ctx, path, changes)); errno != 0 {
		return errno
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	*entry = amended(*entry, changes)
	return 0
}

func (f *folder) Readdir(context.Context) (fs.DirStream, syscall.Errno) {
	var entries []fuse.DirEntry
	self, made, seen := f.child(""), &listing{}, map[string]bool{}
	add := func(name string, mode uint32) {
		if !seen[name] {
			seen[name], entries = true, append(entries, fuse.DirEntry{Name: name, Mode: mode})
		}
	}
	add(".", fuse.S_IFDIR)
	add("..", fuse.S_IFDIR)
	for _, name := range f.namesOfDrafts(self) {
		add(name, fuse.S_IFREG)
	}
	for page := (client.Entries{}); made.keys == nil || page.Next != ""; {
		var err error
		if page, err = f.Files.List(f.ctx, self, page.Next, pageEntries, false); err != nil {
			return nil, f.errno(err)
		}
		made.keys = slices.Grow(made.keys, len(page.Entries)+1)
		for _, entry := range page.Entries {
			if made.keys = append(made.keys, entry.Name); entry.Folder {
				made.keys[len(made.keys)-1] += "/"
				add(entry.Name, fuse.S_IFDIR)
			} else {
				add(entry.Name, fuse.S_IFREG)
			}
		}
	}
	f.remember(made)
	return fs.NewListDirStream(entries), 0
}

func (f *folder) remember(made *listing) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.listing = made
	time.AfterFunc(listingLife, func() {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		*made = listing{}
	})
}

// listed returns an entry from a listing that is no older than what the kernel would trust.
func (f *folder) listed(name string) (entry client.Entry, found bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	l := f.listing
	if l == nil || f.IsRoot() {
		return entry, false
	}
	if at, isFile := slices.BinarySearch(l.keys, name); isFile && at >= l.asked {
		after, changes, start := "", f.changes.Load(), time.Now()
		if l.asked = at + aheadEntries; at > 0 {
			after = l.keys[at-1]
		}
		f.mutex.Unlock()
		page, _ := f.Files.List(f.ctx, f.child(""), after, aheadEntries, true) // a failure comes again to the lookup
		f.mutex.Lock()
		l.ahead, l.at, l.changes = map[string]client.Entry{}, start, changes
		for _, entry := range page.Entries {
			l.ahead[entry.Name] = entry
		}
	}
	entry, found = l.ahead[name]
	return entry, found && time.Since(l.at) < trusted && l.changes == f.changes.Load()
}

func (f *folder) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	path := f.child(name)
	if d := f.visibleDraft(path); d != nil {
		d.node.attributes(&out.Attr)
		return &d.node.Inode, 0
	}
	entry, listed := f.listed(name)
	if !listed {
		var err error
		// The server does not say which mounts there are to one who may not read them.
		if entry, err = f.Files.Stat(f.ctx, path); f.IsRoot() && fault.Is(err, fault.AccessDenied) {
			return nil, syscall.ENOENT
		} else if err != nil {
			return nil, f.errno(err)
		}
	}
	var old fs.InodeEmbedder
	if child := f.GetChild(name); child != nil {
		old = child.Operations()
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.describe(entry, &out.Attr); entry.Folder {
		return f.folderNode(ctx, old, entry, out), 0
	}
	node, _ := old.(*file)
	if blank := f.rewriting[threadOf(ctx)] == path; blank || node == nil || node.blank || node.taken || node.draft != nil || node.entry.ETag != entry.ETag {
		node = &file{system: f.system, blank: blank}
	}
	node.entry, node.path, node.listed = entry, path, node.listed || listed
	return f.NewInode(ctx, node, fs.StableAttr{Mode: fuse.S_IFREG}), 0
}

func (f *folder) folderNode(ctx context.Context, old fs.InodeEmbedder, entry client.Entry, out *fuse.EntryOut) *fs.Inode {
	node, same := old.(*folder)
	if out.SetEntryTimeout(trusted); !same {
		node = &folder{system: f.system}
	}
	node.entry = entry
	return f.NewInode(ctx, node, fs.StableAttr{Mode: fuse.S_IFDIR})
}

func (f *folder) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	entry := f.created(client.Entry{Folder: true}, mode)
	if errno := f.changed(f.Files.MakeFolder(f.ctx, f.child(name), entry.Metadata)); errno != 0 {
		return nil, errno
	}
	f.describe(entry, &out.Attr)
	return f.folderNode(ctx, nil, entry, out), 0
}

func (f *folder) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	node := &file{system: f.system, entry: f.created(client.Entry{}, mode), path: f.child(name)}
	d, err := f.newDraft(node, node.path)
	if err != nil {
		return nil, nil, 0, f.errno(err)
	}
	if d.dirty, d.visible = true, true; flags&syscall.O_EXCL != 0 {
		d.over = new("")
	}
	f.describe(node.entry, &out.Attr)
	inode := f.NewInode(ctx, node, fs.StableAttr{Mode: fuse.S_IFREG})
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return inode, d.open(ctx, true), 0, 0
}

func (f *folder) Unlink(_ context.Context, name string) syscall.Errno {
	path := f.child(name)
	drafts, release := f.takeDrafts(path)
	defer release()
	err := f.Files.Remove(f.ctx, path, false)
	if err == nil || fault.Is(err, fault.UnknownFile) && drafts != nil {
		err = nil
		f.moveDrafts(drafts, path, "")
	}
	return f.changed(err)
}

func (f *folder) Rmdir(_ context.Context, name string) syscall.Errno {
	if f.namesOfDrafts(f.child(name)+"/") != nil {
		return syscall.ENOTEMPTY
	}
	return f.changed(f.Files.Remove(f.ctx, f.child(name), true))
}

func (f *folder) Rename(_ context.Context, name string, parent fs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	const noReplace = 1
	if flags&^noReplace != 0 {
		return syscall.EINVAL
	}
	from, to := f.child(name), parent.(*folder).child(newName)
	if f.namesOfDrafts(to+"/") != nil {
		return syscall.ENOTEMPTY
	}
	drafts, release := f.takeDrafts(from, to)
	defer release()
	err := f.Files.Rename(f.ctx, from, to, flags == 0)
	// A file that is still to be stored only changes where it will be.
	if fault.Is(err, fault.UnknownFile) && slices.ContainsFunc(drafts, func(d *draft) bool { return d.path == from }) && path.Dir(to) != "/" {
		err = nil
	}
	if fault.Is(err, fault.Unsupported) {
		return syscall.EXDEV // at which `mv` copies
	} else if err == nil {
		f.moveDrafts(drafts, to, "")
		f.moveDrafts(drafts, from, to)
	}
	return f.changed(err)
}

// No store has links or special files. EPERM is how a file system says so.

func (*folder) Symlink(context.Context, string, string, *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return nil, syscall.EPERM
}

func (*folder) Link(context.Context, fs.InodeEmbedder, string, *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return nil, syscall.EPERM
}

func (*folder) Mknod(context.Context, string, uint32, uint32, *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return nil, syscall.EPERM
}

// Fsync has nothing to do, since each change to a folder is stored when it returns.
func (*folder) Fsync(context.Context, fs.FileHandle, uint32) syscall.Errno { return 0 }
