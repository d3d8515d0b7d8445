package blob

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/freshetdb/freshet/internal/fault"
)

// Directory is a store in a local directory. Nothing outside it can be reached,
// by ".." or by a link.
type Directory struct {
	*hierarchy
	// given is the directory's absolute path, and resolved the same without links.
	given, resolved string
	excluded        []string
	inner           bool
}

// OpenDirectory returns the store in an existing directory.
func OpenDirectory(dir string) (*Directory, error) {
	given, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	resolved, err := filepath.EvalSymlinks(given)
	return (&Directory{given: given, resolved: resolved}).opened(), err
}

func (d *Directory) opened() *Directory {
	d.hierarchy = &hierarchy{files: d}
	return d
}

// Path returns the directory's path, without links.
func (d *Directory) Path() string { return d.resolved }

// Exclude puts a tree, which need not exist yet, out of reach.
func (d *Directory) Exclude(dir string) { d.excluded = append(d.excluded, dir) }

func within(dir, path string) bool {
	inside, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(inside)
}

func (d *Directory) outside(name string) error {
	if d.inner {
		return fault.New(fault.AccessDenied, "%s is outside the mount", name)
	}
	return fault.New(fault.AccessDenied, "%s is outside the directory that --import-dir allows", name)
}

// Key returns the key of a path that is absolute, or relative to the directory.
func (d *Directory) Key(name string) (string, error) {
	key := path.Clean(name)
	for _, root := range []string{d.given, d.resolved} {
		if inside, ok := strings.CutPrefix(key+"/", strings.TrimSuffix(root, "/")+"/"); ok {
			return strings.TrimSuffix(inside, "/"), nil
		}
	}
	if !fs.ValidPath(key) {
		return "", d.outside(name)
	}
	return key, nil
}

// Local returns the path of a key, without links. The key need not exist, but what there is of it must be within reach.
func (d *Directory) Local(key string) (string, error) {
	if key = cmp.Or(key, "."); !fs.ValidPath(key) {
		return "", d.outside(key)
	}
	local, err := filepath.EvalSymlinks(filepath.Join(d.resolved, key))
	if err != nil && key != "." {
		local, err = d.Local(path.Dir(key))
		local = filepath.Join(local, path.Base(key))
		// A link that leads nowhere yet may lead anywhere later.
		if info, _ := os.Lstat(local); err == nil && info != nil && info.Mode()&fs.ModeSymlink != 0 {
			return "", d.outside(key)
		}
	}
	holds := func(tree string) bool {
		resolved, _ := filepath.EvalSymlinks(tree)
		return within(cmp.Or(resolved, tree), local)
	}
	if err == nil && (!within(d.resolved, local) || slices.ContainsFunc(d.excluded, holds)) {
		return "", d.outside(key)
	}
	return local, err
}

// Stat implements Store.
func (d *Directory) Stat(_ context.Context, key string) (Object, error) {
	local, err := d.Local(key)
	if err != nil {
		return Object{}, err
	}
	info, err := os.Stat(local)
	// Reading a pipe or a device might never end.
	if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return Object{}, fs.ErrNotExist
	}
	return objectOf(key, info), nil
}

func (d *Directory) entries(ctx context.Context, folder string) (objects []Object, err error) {
	local, err := d.Local(folder)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(local)
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	for _, entry := range entries {
		key := path.Join(folder, entry.Name())
		if entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				objects = append(objects, objectOf(key, info))
			}
		} else if object, err := d.Stat(ctx, key); err == nil {
			objects = append(objects, object)
		} else if !errors.Is(err, fs.ErrNotExist) && !d.inner {
			objects = append(objects, Object{Key: key, refusal: err})
		}
	}
	return objects, err
}

// Read implements Store.
func (d *Directory) Read(_ context.Context, object Object, offset, length int64) (io.ReadCloser, string, error) {
	root, inside, err := d.rooted(object.Key)
	if err != nil {
		return nil, "", err
	}
	defer root.Close()
	file, err := root.Open(inside)
	if err != nil {
		return nil, "", readFailure(object.Key, err)
	}
	return section(file, object, offset, length, file.Stat)
}

// Inside returns the store of one of the directory's folders, to which the links that lead out of it do not belong.
func (d *Directory) Inside(key string) (*Directory, error) {
	local, err := d.Local(key)
	return (&Directory{given: local, resolved: local, excluded: d.excluded, inner: true}).opened(), err
}

// rooted returns a key's place under a root, which no link that is made meanwhile can lead out of.
func (d *Directory) rooted(key string) (root *os.Root, inside string, err error) {
	local, err := d.Local(key)
	if err == nil {
		inside, _ = filepath.Rel(d.resolved, local) // it is within
		root, err = os.OpenRoot(d.resolved)
	}
	return root, inside, failure("reach", key, err)
}

// entry is rooted for a key that may be a link, and then stands for that itself.
func (d *Directory) entry(key string) (root *os.Root, inside string, err error) {
	if _, err := d.Local(key); err != nil {
		return nil, "", err
	}
	root, inside, err = d.rooted(path.Dir(key))
	return root, path.Join(inside, path.Base(key)), err
}

// change changes the folder that a key is in, and syncs it.
func (d *Directory) change(key string, step func(root *os.Root, inside string, folder fs.FileInfo) error) error {
	root, inside, err := d.entry(key)
	if err != nil {
		return err
	}
	defer root.Close()
	folder, err := root.Open(path.Dir(inside))
	if err != nil {
		return err
	}
	defer folder.Close()
	info, err := folder.Stat()
	if err == nil {
		err = step(root, inside, info)
	}
	if err == nil && !IsScratch(path.Base(key)) {
		err = folder.Sync()
	}
	return err
}

// create opens a mount's file to those who may read its folder, whatever the server's umask.
func (d *Directory) create(_ context.Context, key string, replaced Object, content io.Reader) error {
	return d.change(key, func(root *os.Root, inside string, folder fs.FileInfo) error {
		file, err := root.Create(inside)
		if err != nil {
			return err
		}
		if d.inner {
			_ = file.Chmod(cmp.Or(replaced.mode.Perm(), folder.Mode()&0o664) | 0o200) // not every file system has modes
		}
		_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, make([]byte, copyBytes))
		return errors.Join(err, file.Close())
	})
}

func (d *Directory) makeFolder(key string) error {
	return d.change(key, func(root *os.Root, inside string, folder fs.FileInfo) error {
		err := root.Mkdir(inside, 0o777)
		if err == nil && d.inner {
			_ = root.Chmod(inside, folder.Mode()&(0o775|fs.ModeSetgid)) // not every file system has modes
		}
		return err
	})
}

func (d *Directory) sync(key string) error {
	root, inside, err := d.rooted(key)
	if err != nil {
		return err
	}
	defer root.Close()
	file, err := root.Open(inside)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// rename syncs a new file only now, with its note.
func (d *Directory) rename(from, to string) error {
	if err := d.sync(from); err != nil {
		return err
	}
	return d.change(from, func(_ *os.Root, source string, _ fs.FileInfo) error {
		return d.change(to, func(root *os.Root, target string, _ fs.FileInfo) error { return root.Rename(source, target) })
	})
}

func (d *Directory) remove(key string) error {
	return d.change(key, func(root *os.Root, inside string, _ fs.FileInfo) error { return root.Remove(inside) })
}

// note takes the key on trust, as it has just been found.
func (d *Directory) note(object Object) ([]byte, error) {
	local := filepath.Join(d.resolved, object.Key)
	size, _ := unix.Getxattr(local, noteName, nil)
	if size <= 0 {
		return nil, nil
	}
	content := make([]byte, size)
	size, _ = unix.Getxattr(local, noteName, content)
	return content[:max(size, 0)], nil
}

func (d *Directory) setNote(object Object, content []byte) error {
	local, err := d.Local(object.Key)
	if err == nil {
		err = unix.Setxattr(local, noteName, content, 0)
	}
	if errors.Is(err, syscall.E2BIG) || errors.Is(err, syscall.ENOSPC) {
		return fault.New(fault.Limit, "the file system has no room for %d bytes of metadata and tags on one file", len(content))
	} else if err == nil && !IsScratch(path.Base(object.Key)) {
		err = d.sync(object.Key)
	}
	return err
}

// Close implements Store.
func (*Directory) Close() {}
