package blob

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// A folder of largeFolder entries is remembered, so that its pages together take linear time.
	largeFolder, maxListings = 1000, 16
	// A first page may use one for listingShare times as long as it took to make, and none for longer than listingLife.
	listingShare, listingLife = 50, 20 * time.Second
	maxChanges                = 1 << 14
	// maxKeyBytes is S3's limit. It also ends a circle of links.
	maxKeyBytes = 1024
)

// listings remembers large folders, and the keys that were written since.
type listings struct {
	mutex   sync.Mutex
	folders map[string]listing
	// changes has the latest of all that there were, which total counts.
	changes []string
	total   int
}

// listing has a folder's entries in the order of their keys, those of folders with a slash. It has seen so many changes.
type listing struct {
	objects []Object
	made    time.Time
	took    time.Duration
	seen    int
}

func (l *listings) changed(key string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.changes, l.total = append(l.changes, key), l.total+1; len(l.changes) > 2*maxChanges {
		l.changes = slices.Clone(l.changes[maxChanges:])
	}
	for folder, old := range l.folders {
		if strings.HasPrefix(folder, key+"/") || time.Since(old.made) > listingLife {
			delete(l.folders, folder)
		}
	}
}

// recall returns a listing, which has no objects if none can be used, and the keys in it that are to be looked at again.
func (l *listings) recall(folder string, resumed bool) (_ listing, changed map[string]bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	old, changed := l.folders[folder], map[string]bool{}
	if age := time.Since(old.made); age > listingLife || !resumed && age > listingShare*old.took || l.total-old.seen > len(l.changes) {
		return listing{made: time.Now(), seen: l.total}, nil
	}
	for _, key := range l.changes[len(l.changes)-(l.total-old.seen):] {
		if name, inside := strings.CutPrefix(key, folder); inside && !strings.Contains(name, "/") && !IsScratch(name) {
			changed[key] = true
		}
	}
	old.seen = l.total
	return old, changed
}

func (l *listings) remember(folder string, made listing) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.folders == nil {
		l.folders = map[string]listing{}
	}
	oldest := folder
	l.folders[folder] = made
	for name, other := range l.folders {
		if other.made.Before(l.folders[oldest].made) {
			oldest = name
		}
	}
	if len(l.folders) > maxListings {
		delete(l.folders, oldest)
	}
}

// List implements Store.
func (h *hierarchy) List(ctx context.Context, folder string) ([]Object, error) {
	objects, err := h.files.entries(ctx, folder)
	return slices.DeleteFunc(objects, func(object Object) bool { return IsScratch(path.Base(object.Key)) }), err
}

func byKey(a, b Object) int { return cmp.Compare(a.Key, b.Key) }

// sorted lists a folder, whose key is empty or ends with a slash.
func (h *hierarchy) sorted(ctx context.Context, folder string, resumed bool) (_ []Object, err error) {
	known, changed := h.recall(folder, resumed)
	var found []Object
	if known.objects == nil {
		found, err = h.List(ctx, strings.TrimSuffix(folder, "/"))
		known.took = time.Since(known.made)
	}
	for key := range changed {
		if object, failed := h.files.Stat(ctx, key); failed == nil {
			found = append(found, object)
		} else if !errors.Is(failed, fs.ErrNotExist) {
			return nil, failed
		}
	}
	for i := range found {
		if found[i].Folder {
			found[i].Key += "/"
		}
	}
	if len(changed) > 0 || known.objects == nil {
		slices.SortFunc(found, byKey)
		known.objects = merged(known.objects, changed, found)
	}
	if len(known.objects) >= largeFolder && err == nil {
		h.remember(folder, known)
	}
	return known.objects, err
}

// merged returns the old objects that have not changed, and the new ones, in order.
func merged(old []Object, changed map[string]bool, fresh []Object) []Object {
	all := make([]Object, 0, len(old)+len(fresh))
	for _, object := range old {
		for len(fresh) > 0 && fresh[0].Key < object.Key {
			all, fresh = append(all, fresh[0]), fresh[1:]
		}
		if !changed[strings.TrimSuffix(object.Key, "/")] {
			all = append(all, object)
		}
	}
	return append(all, fresh...)
}

// pager fills one page.
type pager struct {
	*hierarchy
	Query
	page Page
}

// Page implements Tree.
func (h *hierarchy) Page(ctx context.Context, query Query) (Page, error) {
	p, folder := &pager{hierarchy: h, Query: query}, query.Prefix[:strings.LastIndex(query.Prefix, "/")+1]
	if folder != "" && (!canBeNamed(folder) || IsScratch(folder)) {
		return Page{}, nil
	}
	err := p.visit(ctx, folder)
	for i := 0; i < len(p.page.Objects) && err == nil; i++ {
		if object := &p.page.Objects[i]; !object.Folder && object.Attributes == nil {
			err = h.describe(object)
		}
	}
	return p.page, refusal("list", "/"+folder, err)
}

func (p *pager) visit(ctx context.Context, folder string) error {
	objects, err := p.sorted(ctx, folder, p.After > folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	if folder > p.After && strings.HasPrefix(folder, p.Prefix) {
		// A folder is a key of its own if it was put as one, or if nothing else would tell of it.
		if self, _ := p.Look(ctx, folder[:len(folder)-1]); self.Folder && (len(objects) == 0 || self.Attributes[ETag] != "") && !p.page.add(p.Query, markerOf(self)) {
			return nil
		}
	}
	first, _ := slices.BinarySearchFunc(objects, Object{Key: max(p.Prefix, p.After)}, byKey)
	if first > 0 && objects[first-1].Folder && strings.HasPrefix(p.After, objects[first-1].Key) {
		first--
	}
	for _, object := range objects[first:] {
		rest, matches := strings.CutPrefix(object.Key, p.Prefix)
		switch at := strings.Index(rest, p.Delimiter); {
		case !matches && object.Key < p.Prefix, len(object.Key) > maxKeyBytes:
		case !matches || p.page.More || err != nil:
			return err
		case at >= 0 && p.Delimiter != "":
			p.page.add(p.Query, Object{Key: p.Prefix + rest[:at] + p.Delimiter, Folder: true})
		case object.Folder:
			err = p.visit(ctx, object.Key)
		default:
			p.page.add(p.Query, object)
		}
	}
	return err
}
