package lake

import (
	"bytes"
	"context"
	"io"
	"os"
	"path"
	"strings"
	"sync/atomic"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
)

// volume is one definition of a storage volume.
type volume struct {
	blob.Link
	// served is the same for the S3 API.
	served    blob.Link
	name, url string
	// defined is nil for the built-in one. Without a location, as after a restore, it stands for that.
	defined *catalog.Connection
	// recognized is set once it is known to be where its tables were published.
	recognized atomic.Bool
}

func (l *Lake) volume(name string) *volume {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	defined, old := l.Store.Catalog().Volumes[name], l.volumes[name]
	if old != nil && (old.defined == defined || defined == nil) {
		return old
	} else if old != nil {
		old.close()
	}
	v := &volume{Title: "the lake failed, in the storage volume " + name, Relay: l.Relay, name: name, defined: defined, url: l.URL}
	properties := func(ctx context.Context) (lent map[string]string, err error) {
		err = v.Use(ctx, func(store blob.Store, _ string) (err error) {
			lent, err = blob.Lend(ctx, store)
			return err
		})
		return lent, err
	}
	switch {
	case defined != nil && defined.Location != "":
		properties = func(context.Context) (map[string]string, error) { return defined.Unseal(l.Vault, auth.Volume) }
		v.url, v.Open = defined.Location, func() (blob.Store, string, error) {
			unsealed, err := properties(l.ctx)
			if err != nil {
				return nil, "", err
			}
			return blob.OpenRemote(l.ctx, defined.Location, unsealed, "")
		}
	case defined == nil && name != catalog.BuiltInVolume:
		v.Open = func() (blob.Store, string, error) { return nil, "", fault.New(fault.Invalid, "it was dropped") }
	default:
		v.Open = func() (blob.Store, string, error) { return blob.OpenOwn(l.ctx, l.URL) }
	}
	v.Address = func(ctx context.Context) (blob.Address, error) {
		found, err := properties(ctx)
		return blob.AddressOf(v.url, found, "own"), err
	}
	v.served.Title, v.served.Open, l.volumes[name] = v.Title, v.openServed, v
	return v
}

func (v *volume) close() {
	v.Close()
	v.served.Close()
}

// recognize refuses a volume that has none of what was published in it, so that a wrong address never splits a table between two stores.
func (l *Lake) recognize(ctx context.Context, v *volume) (err error) {
	if v.recognized.Load() {
		return nil
	}
	tables, _ := l.tables()
	for _, table := range tables {
		if !Published(table) || table.Schema.Volume() != v.name {
			continue
		}
		err = v.Use(ctx, func(store blob.Store, root string) error {
			found, err := blob.Glob(ctx, store, path.Join(root, table.Lake.Metadata.Key))
			if err == nil && len(found) == 0 {
				return fault.New(fault.Invalid, "%s lacks the files that were published at %s; go back to that address, or copy them", v.url, table.Lake.Address)
			}
			return err
		})
		if !fault.Is(err, fault.Invalid) {
			break
		}
	}
	v.recognized.Store(err == nil)
	return err
}

// urlOf returns a key's address for other engines.
func (v *volume) urlOf(key string) string { return strings.TrimSuffix(v.url, "/") + "/" + key }

// fetch writes some bytes of an object to a place in a file.
func fetch(ctx context.Context, from cache.Source, object catalog.LakeObject, offset, length int64, into io.WriterAt, at int64) error {
	_, err := from.Fetch(ctx, blob.Object{Key: object.Key, Size: object.Size}, offset, length, into, at)
	return err
}

// put stores an object, and reads its tail back.
func (l *Lake) put(ctx context.Context, v *volume, key string, content io.ReaderAt, size, tail int64) (catalog.LakeObject, error) {
	piece, err := cache.PieceOf(content, size-tail, tail)
	object := catalog.LakeObject{Key: key, Size: size, Tail: tail, Sum: piece.Sum}
	if err == nil {
		err = v.Use(ctx, func(store blob.Store, root string) error {
			return store.Put(ctx, path.Join(root, key), io.NewSectionReader(content, 0, size))
		})
	}
	if err == nil && tail > 0 {
		_, err = l.tail(ctx, v, object)
	}
	return object, err
}

func (l *Lake) putBytes(ctx context.Context, v *volume, key string, content []byte, tail int) (catalog.LakeObject, error) {
	return l.put(ctx, v, key, bytes.NewReader(content), int64(len(content)), int64(tail))
}

// tail returns an object's tail, through the cache.
func (r *Reader) tail(ctx context.Context, from cache.Source, object catalog.LakeObject) ([]byte, error) {
	lease, err := r.Cache.Get(ctx, cache.Request{
		Name: object.Key, Pieces: []cache.Piece{{Length: object.Tail, Sum: object.Sum}}, Use: cache.Brief,
		Fetch: func(ctx context.Context, _ []cache.Piece, file io.WriterAt) error {
			return fetch(ctx, from, object, object.Size-object.Tail, object.Tail, file, 0)
		},
	})
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	return os.ReadFile(lease.Path)
}
