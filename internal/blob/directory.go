package blob

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
)

// Directory is a store in a local directory. Nothing outside it can be reached,
// by ".." or by a link.
type Directory struct {
	// given is the directory's absolute path, and resolved the same without links.
	given, resolved string
	excluded        string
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

// Exclude puts one tree, which need not exist yet, out of reach.
func (d *Directory) Exclude(dir string) { d.excluded = dir }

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
		if inside, ok := strings.CutPrefix(key, strings.TrimSuffix(root, "/")+"/"); ok {
			return inside, nil
		}
	}
	if !fs.ValidPath(key) {
		return "", outside(name)
	}
	return key, nil
}

// Glob implements Store. A pattern that is the name of a file matches just that file.
func (d *Directory) Glob(ctx context.Context, pattern string) ([]Object, error) {
	if !fs.ValidPath(pattern) {
		return nil, outside(pattern)
	}
	keys, err := d.match(ctx, pattern)
	if err != nil {
		return nil, err
	}
	var objects []Object
	for _, key := range keys {
		if info, err := os.Stat(filepath.Join(d.resolved, key)); err == nil && info.Mode().IsRegular() {
			objects = append(objects, Object{key, info.Size()})
		}
	}
	return objects, nil
}

// match follows a pattern one name at a time, and looks into nothing that is out of reach, so that no error tells what is there.
func (d *Directory) match(ctx context.Context, pattern string) (keys []string, err error) {
	tree, prefix := os.DirFS(d.resolved), ""
	for name := range strings.SplitSeq(pattern, "/") {
		prefix = path.Join(prefix, name)
		if _, err := fs.Stat(tree, prefix); err == nil {
			keys = []string{prefix}
		} else if keys, err = fs.Glob(tree, prefix); err != nil {
			return nil, fault.New(fault.Invalid, "%q is not a valid pattern", pattern)
		}
		for _, key := range keys {
			if _, err := d.Local(ctx, Object{Key: key}); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
	}
	return keys, nil
}

// Local implements Store.
func (d *Directory) Local(_ context.Context, object Object) (string, error) {
	local, err := filepath.EvalSymlinks(filepath.Join(d.resolved, object.Key))
	if err != nil {
		return "", err
	}
	excluded, _ := filepath.EvalSymlinks(d.excluded)
	if !within(d.resolved, local) || d.excluded != "" && within(excluded, local) {
		return "", outside(object.Key)
	}
	return local, nil
}
