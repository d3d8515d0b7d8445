package blob

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
)

// maxObjects bounds what a pattern may match.
const maxObjects = 1_000_000

// Glob lists, in order, the objects whose keys match a pattern of *, ? and []. A key matches just its object, and a folder's what is in that.
// A wildcard passes over names that start with a point or an underscore. It lists only the folders that it must.
func Glob(ctx context.Context, t Store, pattern string) (found []Object, err error) {
	if pattern == "" || pattern == "." {
		pattern = "*"
	}
	switch object, err := t.Stat(ctx, pattern); {
	case err == nil && !object.Folder:
		return []Object{object}, nil
	case err != nil && !errors.Is(err, fs.ErrNotExist) && !hasWildcard(pattern):
		return nil, failure("find", pattern, err)
	case !hasWildcard(pattern):
		pattern += "/*"
	}
	found = []Object{{Folder: true}}
	names := strings.Split(pattern, "/")
	for i, name := range names {
		if _, err := path.Match(name, ""); err != nil {
			return nil, fault.New(fault.Invalid, "%q is not a valid pattern", pattern)
		}
		var next []Object
		for _, parent := range found {
			if !parent.Folder {
				continue
			}
			children, err := matching(ctx, t, parent.Key, name, i == len(names)-1)
			if next = append(next, children...); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, failure("list", path.Join(parent.Key, name), err)
			}
			if len(next) > maxObjects {
				return nil, fault.New(fault.Limit, "%s matches more than %d files", pattern, maxObjects)
			}
		}
		found = next
	}
	slices.SortFunc(found, func(a, b Object) int { return cmp.Compare(a.Key, b.Key) })
	return slices.DeleteFunc(found, func(object Object) bool { return object.Folder }), nil
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

func matching(ctx context.Context, t Store, folder, name string, last bool) ([]Object, error) {
	switch key := path.Join(folder, name); {
	case !hasWildcard(name) && !last:
		return []Object{{Key: key, Folder: true}}, nil
	case !hasWildcard(name):
		object, err := t.Stat(ctx, key)
		if err != nil {
			return nil, err
		}
		return []Object{object}, nil
	}
	children, err := t.List(ctx, folder)
	children = slices.DeleteFunc(children, func(child Object) bool {
		base := path.Base(child.Key)
		matches, _ := path.Match(name, base)
		return !matches && base != name || IsHidden(base) && name[0] != base[0]
	})
	for _, child := range children {
		err = cmp.Or(err, child.refusal)
	}
	return children, cmp.Or(ctx.Err(), err)
}

// IsHidden reports whether a name is one that the programs of a lake pass over.
func IsHidden(name string) bool { return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") }

// maxDepth bounds how deep Walk goes, since links can make a circle.
const maxDepth = 32

// Walk lists, in order, the objects under a folder, or the object of a key. It fails with fault.UnknownFile if a store that has folders lacks it.
func Walk(ctx context.Context, store Store, key string) (found []Object, err error) {
	if b, flat := store.(*bucket); flat {
		found, err = b.list(ctx, key, nil)
	} else {
		err = walk(ctx, store, key, 0, &found)
	}
	slices.SortFunc(found, func(a, b Object) int { return cmp.Compare(a.Key, b.Key) })
	return orItself(ctx, store, key, found, err)
}

// Children is Walk for one level, with its folders and in any order.
func Children(ctx context.Context, store Store, key string) ([]Object, error) {
	found, err := store.List(ctx, key)
	return orItself(ctx, store, key, found, err)
}

func orItself(ctx context.Context, store Store, key string, found []Object, err error) ([]Object, error) {
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.New(fault.UnknownFile, "%s does not exist", cmp.Or(key, "the folder"))
	}
	if err == nil && len(found) == 0 && key != "" {
		if object, err := store.Stat(ctx, key); err == nil && !object.Folder {
			return []Object{object}, nil
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, failure("find", key, err)
		}
	}
	return found, failure("list", "/"+key, err)
}

func walk(ctx context.Context, store Store, folder string, depth int, found *[]Object) error {
	if len(*found) > maxObjects || depth > maxDepth {
		return fault.New(fault.Limit, "there are more than %d files, or %d levels of folders, at %s", maxObjects, maxDepth, folder)
	}
	children, err := store.List(ctx, folder)
	for i := 0; i < len(children) && err == nil; i++ {
		if child := children[i]; !child.Folder {
			*found, err = append(*found, child), child.refusal
		} else if err = walk(ctx, store, child.Key, depth+1, found); errors.Is(err, fs.ErrNotExist) {
			err = nil // it has just been deleted
		}
	}
	return cmp.Or(ctx.Err(), err)
}
