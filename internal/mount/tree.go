package mount

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/fault"
)

const (
	// Lifetime is the property that says for how many seconds what a store has said of a mount's keys may be used.
	Lifetime = "metadata_cache_ttl_sec"
	// MaxPage is the most keys in one listing.
	MaxPage     = 1000
	maxKeyBytes = 1024
)

// Tree is a mount as S3 clients and file systems see it. Its keys start at its root, and are taken as they are.
// It sees its own writes at once, and those of others within its life.
type Tree struct {
	Place
	life time.Duration
}

// Root returns the tree at a mount's URL.
func (s *Stores) Root(url string, properties map[string]string) (t Tree, err error) {
	usual := "30"
	if store, key := Split(url); store == "file://" {
		t.Place, err = s.local(key, true)
		usual = "1"
	} else {
		t.Place, err = s.Locate(url, Access{Properties: properties})
	}
	seconds, invalid := strconv.ParseUint(cmp.Or(properties[Lifetime], usual), 10, 31)
	if t.life = time.Duration(seconds) * time.Second; invalid != nil {
		return t, fault.New(fault.Invalid, "%s must be a whole number of seconds", Lifetime)
	}
	return t, err
}

// Over returns the tree of a store that is already linked, whose files never change. url names it in the cache.
func (s *Stores) Over(link *blob.Link, url string) Tree {
	return Tree{Place{stores: s, link: link, prefix: "own " + url + "/"}, time.Minute}
}

// top starts the store's key of all that is in the tree.
func (t Tree) top() string { return strings.TrimPrefix(t.Key+"/", "/") }

// separators has all that a store may take for the end of a name.
const separators = `/\`

func climbs(key string) bool {
	names := strings.FieldsFunc(key, func(r rune) bool { return strings.ContainsRune(separators, r) })
	return slices.Contains(names, "..") || slices.Contains(names, ".")
}

// inStore returns the store's key for one of the tree's.
func (t Tree) inStore(key string) (string, error) {
	switch {
	case strings.Trim(key, separators) == "" || climbs(key):
		return "", fault.New(fault.Invalid, "the key %.200q must have a name, and none that is . or ..", key)
	case len(key) > maxKeyBytes:
		return "", fault.New(fault.TooLong, "a key may have up to %d bytes", maxKeyBytes)
	case blob.IsScratch(key):
		return "", fault.New(fault.AccessDenied, "names that start with .freshet- are kept for what is being written")
	}
	return strings.Clone(t.top() + key), nil
}

func (t Tree) look(ctx context.Context, key string) (object blob.Object, err error) {
	err = t.link.Use(ctx, func(store blob.Store, root string) (err error) {
		object, err = store.Look(ctx, strings.TrimPrefix(root+"/", "/")+key)
		return err
	})
	object.Key = key
	return object, err
}

// Look finds what has a key: an object, or a Folder in a store that has real ones.
func (t Tree) Look(ctx context.Context, key string) (File, error) {
	key, err := t.inStore(key)
	if err != nil {
		return File{}, err
	}
	page, err := t.stores.recall(ctx, question{store: t.prefix, key: key}, t.life, func(ctx context.Context) (blob.Page, error) {
		object, err := t.look(ctx, key)
		return blob.Page{Objects: []blob.Object{object}}, err
	})
	if err != nil {
		return File{}, err
	}
	return t.Version(page.Objects[0]), nil
}

// Page lists keys.
func (t Tree) Page(ctx context.Context, query blob.Query) (blob.Page, error) {
	// A store that has real folders under its keys might follow such a prefix.
	if query.Limit = min(query.Limit, MaxPage); query.Limit <= 0 || climbs(query.Prefix[:strings.LastIndexAny(query.Prefix, separators)+1]) {
		return blob.Page{}, nil
	}
	top := t.top()
	query.Prefix, query.After, query.Delimiter = strings.Clone(top+query.Prefix), strings.Clone(top+query.After), strings.Clone(query.Delimiter)
	page, err := t.stores.recall(ctx, question{store: t.prefix, Query: query}, t.life, func(ctx context.Context) (page blob.Page, err error) {
		err = t.link.Use(ctx, func(store blob.Store, _ string) (err error) {
			page, err = store.Page(ctx, query)
			return err
		})
		return page, err
	})
	objects := make([]blob.Object, 0, len(page.Objects))
	for _, object := range page.Objects {
		if key, inside := strings.CutPrefix(object.Key, top); inside {
			object.Key = key
			objects = append(objects, object)
		}
	}
	return blob.Page{Objects: objects, More: page.More}, err
}

// Read finds an object, and reads the span of it that choose picks. choose is asked again if the object has just changed.
func (t Tree) Read(ctx context.Context, key string, choose func(blob.Object) (cache.Span, error)) (_ *cache.Reader, err error) {
	const attempts = 5
	for range attempts {
		file, failed := t.Look(ctx, key)
		if file.Folder {
			failed = fault.New(fault.UnknownFile, "%s is a folder", key)
		}
		var span cache.Span
		if failed == nil {
			span, failed = choose(file.Object.Object)
		}
		if failed != nil {
			return nil, failed
		}
		reader := file.Read(ctx, span)
		if err = reader.Start(); err == nil {
			return reader, nil
		}
		if _ = reader.Close(); !fault.Is(err, fault.Stale) {
			break
		}
		t.stores.memory.forget(t.prefix, file.Key, false)
	}
	return nil, err
}
