// Package fuse shows a server's mounts as a file system.
//
// An inode stands for one version of a file, so the kernel may keep its pages for as long as it likes, and no reader
// sees two versions. The kernel looks a file's name up at each use, and so an open finds what was last closed.
package fuse

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/client"
	"github.com/freshetdb/freshet/internal/fault"
)

const (
	// trusted is how long the kernel keeps attributes, and the names of folders.
	trusted = time.Second
	// requestBytes is the most that the kernel reads or writes at once. With its header it must fit a pipe.
	requestBytes = 512 << 10
)

// Options configure a file system.
type Options struct {
	Files *client.Files
	// Cache has what was read, and takes what is being written.
	Cache      *cache.Cache
	AllowOther bool
	Logger     *slog.Logger
}

// system is what all nodes share.
type system struct {
	Options
	// ctx is that of every call to the server. The kernel's own ends with any signal to the caller.
	ctx   context.Context
	owner fuse.Owner
	// changes counts those that were made here, or noticed, after which no listing is to be believed.
	changes atomic.Int64
	// moving is held to take the turns of several drafts.
	moving sync.Mutex

	// mutex guards these, and what the nodes and the drafts say that it does. It is never held across a call.
	mutex  sync.Mutex
	drafts map[*draft]bool
	// rewriting has the path that each thread is opening to write; see file.Open.
	rewriting map[uint32]string
}

// Serve mounts the file system, calls ready, and serves it until it is unmounted or ctx ends.
func Serve(ctx context.Context, dir string, options Options, ready func()) error {
	if _, err := options.Files.Stat(ctx, "/"); err != nil {
		return err
	}
	if err := prepare(dir); err != nil {
		return err
	}
	calls, stop := context.WithCancel(context.Background())
	defer stop()
	s := &system{Options: options, ctx: calls, owner: *fuse.CurrentOwner(), drafts: map[*draft]bool{}, rewriting: map[uint32]string{}}
	server, err := fs.Mount(dir, &folder{system: s, entry: client.Entry{Folder: true}}, &fs.Options{
		FsName: "freshet", Name: "freshet", AllowOther: options.AllowOther, DirectMount: true, MaxWrite: requestBytes, MaxBackground: 64,
		DisableXAttrs: true, DisableReadDirPlus: true, ExplicitDataCacheControl: true, ExtraCapabilities: fuse.CAP_ATOMIC_O_TRUNC,
		AttrTimeout: new(trusted), NullPermissions: true,
		// isHeld tells files apart by their numbers alone.
		FirstAutomaticIno: 1<<62 | rand.Uint64()>>3,
	})
	if err != nil {
		return fmt.Errorf("mount %s, which takes /dev/fuse, and root or fusermount3: %w", dir, err)
	}
	ready()
	unmounted := make(chan struct{})
	go func() {
		server.Wait()
		close(unmounted)
	}()
	select {
	case <-unmounted:
	case <-ctx.Done():
		if server.Unmount() != nil {
			return detach(dir)
		}
	}
	return nil
}

// prepare makes the directory, and frees it of the mount of a process that has died.
func prepare(dir string) error {
	var space syscall.Statfs_t
	err := syscall.Statfs(dir, &space)
	for ; errors.Is(err, syscall.ENOTCONN); err = syscall.Statfs(dir, &space) {
		if err := detach(dir); err != nil {
			return fmt.Errorf("%s has a mount that is dead, and cannot be removed: %w", dir, err)
		}
	}
	return os.MkdirAll(dir, 0o777)
}

func detach(dir string) error {
	const lazily = 2
	if syscall.Unmount(dir, lazily) == nil {
		return nil
	}
	absolute, _ := filepath.Abs(dir) // so that it is not taken for a flag
	if output, err := exec.Command("fusermount3", "-u", "-z", absolute).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

var errnos = map[fault.Class]syscall.Errno{
	fault.UnknownFile: syscall.ENOENT, fault.UnknownDatabase: syscall.ENOENT, fault.FileExists: syscall.EEXIST, fault.NotEmpty: syscall.ENOTEMPTY,
	fault.AccessDenied: syscall.EACCES, fault.Unauthenticated: syscall.EACCES, fault.TooManyFailures: syscall.EACCES, fault.ReadOnly: syscall.EROFS,
	fault.TooLong: syscall.ENAMETOOLONG, fault.Syntax: syscall.EINVAL, fault.Unsupported: syscall.ENOTSUP, fault.DiskFull: syscall.ENOSPC,
	fault.Conflict: syscall.ESTALE, fault.Timeout: syscall.ETIMEDOUT,
}

// errno logs the cause of a failure whose number does not tell it.
func (s *system) errno(err error) syscall.Errno {
	if err == nil {
		return 0
	}
	errno := errnos[fault.From(fault.OfDisk(err)).Class]
	if errno == 0 {
		errno = syscall.EIO
	}
	if errno != syscall.ENOENT && errno != syscall.EEXIST && errno != syscall.ENOTEMPTY && errno != syscall.ESTALE {
		s.Logger.Warn("a call has failed", "errno", errno, "cause", err)
	}
	return errno
}

// changed is errno for a call that may have changed something.
func (s *system) changed(err error) syscall.Errno {
	s.changes.Add(1)
	return s.errno(err)
}

// pathOf returns a node's path, or nothing if it has lost its name.
func pathOf(node *fs.Inode) (path string, named bool) {
	for !node.IsRoot() {
		name, parent := node.Parent()
		if parent == nil {
			return "", false
		}
		node, path = parent, "/"+name+path
	}
	return path, true
}

func threadOf(ctx context.Context) uint32 {
	caller, _ := fuse.FromContext(ctx)
	return caller.Pid
}
