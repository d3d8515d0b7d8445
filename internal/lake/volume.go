package lake

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
)

// volume is one definition of a storage volume. Its store is opened at the first need, and again after a failure.
type volume struct {
	name string
	// defined is nil for the built-in one.
	defined *catalog.Volume
	url     string
	open    func() (store blob.Store, root string, err error)
	// recognized is set once it is known to be where its tables were published.
	recognized atomic.Bool

	mutex sync.Mutex
	store blob.Store
	root  string
}

func sealedFor(name string) string { return "the storage volume " + name }

// Seal gives a volume its secret properties.
func Seal(vault *auth.Vault, v *catalog.Volume, secrets map[string]string) {
	content, _ := json.Marshal(secrets) // strings cannot fail
	v.Sealed = vault.Seal(string(content), sealedFor(v.Name))
}

// Unseal returns all of a volume's properties.
func Unseal(vault *auth.Vault, v *catalog.Volume) (map[string]string, error) {
	properties := map[string]string{}
	if maps.Copy(properties, v.Properties); v.Sealed == nil {
		return properties, nil
	}
	secrets, err := vault.Open(v.Sealed, sealedFor(v.Name))
	if err != nil {
		return properties, fault.New(fault.Invalid, "%v; ALTER the volume to give it again", err)
	}
	return properties, json.Unmarshal([]byte(secrets), &properties)
}

func (l *Lake) volume(name string) *volume {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	defined, old := l.Store.Catalog().Volumes[name], l.volumes[name]
	if old != nil && (old.defined == defined || defined == nil) {
		return old
	} else if old != nil {
		old.drop(nil)
	}
	v := &volume{name: name, defined: defined, url: l.URL}
	switch {
	case defined != nil:
		v.url, v.open = defined.Location, func() (blob.Store, string, error) {
			properties, err := Unseal(l.Vault, defined)
			if err != nil {
				return nil, "", err
			}
			return blob.OpenRemote(l.ctx, defined.Location, properties, "")
		}
	case name != catalog.BuiltInVolume:
		v.open = func() (blob.Store, string, error) { return nil, "", fault.New(fault.Invalid, "it was dropped") }
	default:
		v.open = func() (blob.Store, string, error) { return blob.OpenOwn(l.ctx, l.URL) }
	}
	l.volumes[name] = v
	return v
}

// drop closes the store, if it is the given one or none is given.
func (v *volume) drop(failed blob.Store) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.store != nil && (failed == nil || v.store == failed) {
		v.store.Close()
		v.store = nil
	}
}

func (v *volume) current() (store blob.Store, root string, err error) {
	v.mutex.Lock()
	store, root = v.store, v.root
	if v.mutex.Unlock(); store != nil {
		return store, root, nil
	}
	// Those who wait for a store that is down must not wait in turn.
	if store, root, err = v.open(); err != nil {
		return nil, "", err
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.store != nil {
		store.Close()
	} else {
		v.store, v.root = store, root
	}
	return v.store, v.root, nil
}

// use runs work that may be repeated. It tries a second store, as the connections of one that was kept may have ended.
func (v *volume) use(ctx context.Context, work func(store blob.Store, root string) error) (err error) {
	for range 2 {
		store, root, unopened := v.current()
		if err = unopened; err != nil {
			break
		}
		if err = work(store, root); !fault.Is(err, fault.Remote) || ctx.Err() != nil {
			break
		}
		v.drop(store)
	}
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	failure := fault.From(err)
	return fault.New(failure.Class, "the lake failed, in the storage volume %s: %s", v.name, failure.Message)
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
		err = v.use(ctx, func(store blob.Store, root string) error {
			found, err := store.Glob(ctx, path.Join(root, table.Lake.Metadata.Key))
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
func (v *volume) fetch(ctx context.Context, key string, offset, length int64, into io.WriterAt, at int64) error {
	return v.use(ctx, func(store blob.Store, root string) error {
		content, err := store.Read(ctx, path.Join(root, key), offset, length)
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = io.CopyBuffer(io.NewOffsetWriter(into, at), content, make([]byte, min(length+1, 256<<10)))
		return err
	})
}

// put stores an object, and reads its tail back.
func (l *Lake) put(ctx context.Context, v *volume, key string, content io.ReaderAt, size, tail int64) (catalog.LakeObject, error) {
	piece, err := cache.PieceOf(content, size-tail, tail)
	object := catalog.LakeObject{Key: key, Size: size, Tail: tail, Sum: piece.Sum}
	if err == nil {
		err = v.use(ctx, func(store blob.Store, root string) error {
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
func (l *Lake) tail(ctx context.Context, v *volume, object catalog.LakeObject) ([]byte, error) {
	lease, err := l.Cache.Get(ctx, cache.Request{
		Name: object.Key, Pieces: []cache.Piece{{Length: object.Tail, Sum: object.Sum}}, Use: cache.Brief,
		Fetch: func(ctx context.Context, _ []cache.Piece, file io.WriterAt) error {
			return v.fetch(ctx, object.Key, object.Size-object.Tail, object.Tail, file, 0)
		},
	})
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	return os.ReadFile(lease.Path)
}
