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

// tree is what a store gives a pattern to walk. Both methods fail with fs.ErrNotExist, or else give nothing, for what is not there.
type tree interface {
	stat(ctx context.Context, key string) (Object, error)
	list(ctx context.Context, folder string) ([]Object, error)
}

// glob follows a pattern one name at a time, and so lists only the folders that it must.
func glob(ctx context.Context, t tree, pattern string) (found []Object, err error) {
	if pattern == "" || pattern == "." {
		pattern = "*"
	}
	switch object, err := t.stat(ctx, pattern); {
	case err == nil && !object.folder:
		return []Object{object}, nil
	case err != nil && !errors.Is(err, fs.ErrNotExist) && !hasWildcard(pattern):
		return nil, failure("find", pattern, err)
	case !hasWildcard(pattern):
		pattern += "/*"
	}
	found = []Object{{folder: true}}
	names := strings.Split(pattern, "/")
	for i, name := range names {
		if _, err := path.Match(name, ""); err != nil {
			return nil, fault.New(fault.Invalid, "%q is not a valid pattern", pattern)
		}
		var next []Object
		for _, parent := range found {
			if !parent.folder {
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
	return slices.DeleteFunc(found, func(object Object) bool { return object.folder }), nil
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

func matching(ctx context.Context, t tree, folder, name string, last bool) ([]Object, error) {
	switch key := path.Join(folder, name); {
	case !hasWildcard(name) && !last:
		return []Object{{Key: key, folder: true}}, nil
	case !hasWildcard(name):
		object, err := t.stat(ctx, key)
		if err != nil {
			return nil, err
		}
		return []Object{object}, nil
	}
	children, err := t.list(ctx, folder)
	var found []Object
	for i := 0; i < len(children) && err == nil; i++ {
		child, base := children[i], path.Base(children[i].Key)
		if matches, _ := path.Match(name, base); !matches && base != name || (base[0] == '.' || base[0] == '_') && name[0] != base[0] {
			continue
		}
		if child.vague {
			child, err = t.stat(ctx, child.Key)
		}
		if err == nil {
			found = append(found, child)
		} else if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	return found, cmp.Or(ctx.Err(), err)
}
