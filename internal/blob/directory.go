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

	"github.com/freshetdb/freshet/internal/fault"
)

// Directory is a store in a local directory. Nothing outside it can be reached,
// by ".." or by a link.
type Directory struct {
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
	return &Directory{given: given, resolved: resolved}, err
}

// Path returns the directory's path, without links.
func (d *Directory) Path() string { return d.resolved }

// Exclude puts a tree, which need not exist yet, out of reach.
func (d *Directory) Exclude(dir string) { d.excluded = append(d.excluded, dir) }

func within(dir, path string) bool {
	inside, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(inside)
}

func outside(name string) error {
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
		return "", outside(name)
	}
	return key, nil
}

// Local returns the path of a key, without links. The key need not exist, but what there is of it must be within reach.
func (d *Directory) Local(key string) (string, error) {
	if key = cmp.Or(key, "."); !fs.ValidPath(key) {
		return "", outside(key)
	}
	local, err := filepath.EvalSymlinks(filepath.Join(d.resolved, key))
	if err != nil && key != "." {
		local, err = d.Local(path.Dir(key))
		local = filepath.Join(local, path.Base(key))
		// A link that leads nowhere yet may lead anywhere later.
		if info, _ := os.Lstat(local); err == nil && info != nil && info.Mode()&fs.ModeSymlink != 0 {
			return "", outside(key)
		}
	}
	holds := func(tree string) bool {
		resolved, _ := filepath.EvalSymlinks(tree)
		return within(cmp.Or(resolved, tree), local)
	}
	if err == nil && (!within(d.resolved, local) || slices.ContainsFunc(d.excluded, holds)) {
		return "", outside(key)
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

// List implements Store.
func (d *Directory) List(ctx context.Context, folder string) (objects []Object, err error) {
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
	return &Directory{given: local, resolved: local, excluded: d.excluded, inner: true}, err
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

// Put implements Store.
func (d *Directory) Put(_ context.Context, key string, content *io.SectionReader) error {
	root, inside, err := d.rooted(key)
	if err != nil {
		return err
	}
	defer root.Close()
	hidden := hiddenName(inside)
	var file *os.File
	if err = root.MkdirAll(path.Dir(inside), 0o777); err == nil {
		file, err = root.Create(hidden)
	}
	if err == nil {
		_, err = io.Copy(file, content)
		if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
			err = root.Rename(hidden, inside)
		} else {
			_ = root.Remove(hidden) // the first failure says more
		}
	}
	// Any of its folders may be new.
	for err == nil && inside != "." {
		inside = path.Dir(inside)
		if file, err = root.Open(inside); err == nil {
			err = errors.Join(file.Sync(), file.Close())
		}
	}
	return failure("write", key, fault.OfDisk(err))
}

// Delete implements Store.
func (d *Directory) Delete(_ context.Context, key string) error {
	root, inside, err := d.rooted(key)
	if err != nil {
		return err
	}
	defer root.Close()
	return removal(key, root.Remove(inside))
}

// Close implements Store.
func (*Directory) Close() {}
