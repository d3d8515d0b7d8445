package mount

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/fault"
)

// Place is a key in a store, where there may be a folder or a file.
type Place struct {
	stores *Stores
	link   *blob.Link
	// prefix starts the names of the store's entries in the cache. It ends with the URL of its root.
	prefix string
	Key    string
}

// Name returns that of the place's entry in the cache. The names of what is under it are within that.
func (p Place) Name() string { return strings.TrimSuffix(p.prefix+p.Key, "/") }

// URL returns the place's address, cleaned.
func (p Place) URL() string { return URLOf(p.Name()) }

// URLOf returns the address of an entry in the cache.
func URLOf(name string) string {
	_, url, _ := strings.Cut(name, " ")
	return url
}

// Child returns a place under this one.
func (p Place) Child(path string) (Place, error) {
	if path = strings.Trim(path, "/"); path != "" && (!fs.ValidPath(path) || path == ".") {
		return p, fault.New(fault.Invalid, "the path %.200q must be UTF-8, and have no name that is empty, . or ..", path)
	}
	p.Key = strings.Trim(p.Key+"/"+path, "/")
	return p, nil
}

// Sibling returns another place in the same store.
func (p Place) Sibling(key string) Place {
	p.Key = key
	return p
}

// File returns the file that is at the place, of a size that is known and contents that never change.
func (p Place) File(size int64) File { return p.Version(blob.Object{Key: p.Key, Size: size}) }

// Fixed is File for one whose size the cache or else the store must tell.
func (p Place) Fixed(ctx context.Context) (File, error) {
	if size := p.stores.Cache.SizeOf(p.Name()); size > 0 {
		return p.File(size), nil
	}
	files, err := p.files(ctx, func(store blob.Store) ([]blob.Object, error) {
		object, err := blob.Find(ctx, store, p.Key)
		return []blob.Object{object}, err
	})
	if err != nil {
		return File{}, err
	}
	return files[0], nil
}

// Version returns one of a file in the place's store.
func (p Place) Version(object blob.Object) File {
	return File{cache.Object{Name: p.prefix + object.Key, Object: object, Source: p.link}, p.stores.Cache, p.link}
}

func (p Place) files(ctx context.Context, list func(blob.Store) ([]blob.Object, error)) (files []File, err error) {
	err = p.link.Use(ctx, func(store blob.Store, _ string) error {
		objects, err := list(store)
		files = make([]File, len(objects))
		for i, object := range objects {
			files[i] = p.Version(object)
		}
		return err
	})
	return files, err
}

// Link returns that of the place's store.
func (p Place) Link() *blob.Link { return p.link }

// Fetch implements cache.Source for the place's store, through the cache. It tells no version.
func (p Place) Fetch(ctx context.Context, object blob.Object, offset, length int64, into io.WriterAt, at int64) (string, error) {
	const pieceBytes = 256 << 10
	reader := p.Version(object).Read(ctx, cache.Span{Offset: offset, Length: length})
	defer reader.Close()
	pieces := bufio.NewWriterSize(io.NewOffsetWriter(into, at), int(min(length, pieceBytes)))
	if _, err := reader.WriteTo(pieces); err != nil {
		return "", err
	}
	return "", pieces.Flush()
}

// Walk lists the files under the place, or the one that is there.
func (p Place) Walk(ctx context.Context) ([]File, error) {
	return p.files(ctx, func(store blob.Store) ([]blob.Object, error) { return blob.Walk(ctx, store, p.Key) })
}

// List gives the files and the folders in the place, in order, or the file that is there.
func (p Place) List(ctx context.Context) ([]File, error) {
	files, err := p.files(ctx, func(store blob.Store) ([]blob.Object, error) { return blob.Children(ctx, store, p.Key) })
	slices.SortFunc(files, func(a, b File) int { return cmp.Compare(a.Key, b.Key) })
	return files, err
}

// Free evicts what the cache has of the place, except the entries whose names are spared.
func (p Place) Free(spared func(name string) bool) {
	p.stores.memory.forget(p.prefix, p.Key, false)
	for _, name := range p.stores.Cache.Names(p.Name()) {
		if IsWithin(name, p.Name()) && !spared(name) {
			p.stores.memory.forget(p.prefix, strings.TrimPrefix(name, p.prefix), false)
			p.stores.Cache.Remove(name)
		}
	}
}

// File is one version of a file, or else a folder.
type File struct {
	cache.Object
	cache *cache.Cache
	link  *blob.Link
}

// Whole returns the span of all of the file.
func (f File) Whole() cache.Span { return cache.Span{Length: f.Size} }

// Hold makes a local file that has some spans of this one.
func (f File) Hold(ctx context.Context, use cache.Use, spans ...cache.Span) (*cache.Lease, error) {
	return f.cache.Hold(ctx, f.Object, use, spans...)
}

// Lacking returns how many bytes that would fetch.
func (f File) Lacking(spans ...cache.Span) int64 { return f.cache.Lacking(f.Object, spans...) }

// Cached returns how many of the file's bytes are in the cache.
func (f File) Cached() int64 { return f.Size - f.Lacking(f.Whole()) }

// Load puts all of the file into the cache.
func (f File) Load(ctx context.Context) error {
	lease, err := f.Hold(ctx, cache.Brief, f.Whole())
	if err == nil {
		lease.Release()
	}
	return err
}

// Prefetch is Load if the cache has room to spare. A failure comes again to the reader.
func (f File) Prefetch(ctx context.Context) {
	if lease, err := f.Hold(ctx, cache.Held, f.Whole()); err == nil {
		lease.Release()
	}
}

// ReadSpan returns some of the file's bytes. If the cache lacks them, they go into it only if they are to be kept and it has room to spare.
func (f File) ReadSpan(ctx context.Context, span cache.Span, keep bool) ([]byte, error) {
	content := make(cache.Buffer, span.Length)
	if span.Length == 0 {
		return content, nil
	}
	lease, err := (*cache.Lease)(nil), cache.ErrCrowded
	if keep || f.Lacking(span) == 0 {
		lease, err = f.Hold(ctx, cache.Held, span)
	}
	if errors.Is(err, cache.ErrCrowded) {
		f.cache.CountPassing(ctx, span.Length)
		_, err = f.link.Fetch(ctx, f.Object.Object, span.Offset, span.Length, content, 0)
		return content, err
	} else if err != nil {
		return nil, err
	}
	defer lease.Release()
	local, err := os.Open(lease.Path)
	if err != nil {
		return nil, err
	}
	defer local.Close()
	_, err = local.ReadAt(content, span.Offset)
	return content, err
}

// Read returns a reader of a span, which must be closed.
func (f File) Read(ctx context.Context, span cache.Span) *cache.Reader {
	return f.cache.Read(ctx, f.Object, span)
}

// Link returns that of the file's store.
func (f File) Link() *blob.Link { return f.link }

// Open reads all of the file: through the cache if that has room to spare for it, and else past it.
func (f File) Open(ctx context.Context) (content io.ReadCloser, err error) {
	if f.Size == 0 {
		return io.NopCloser(strings.NewReader("")), nil
	}
	lease, err := f.Hold(ctx, cache.Held, f.Whole())
	if errors.Is(err, cache.ErrCrowded) {
		reader := f.Read(ctx, f.Whole())
		return struct {
			io.Reader
			io.Closer
		}{io.NewSectionReader(reader, 0, f.Size), reader}, nil
	} else if err != nil {
		return nil, err
	}
	local, err := os.Open(lease.Path)
	if err != nil {
		lease.Release()
		return nil, err
	}
	return leased{local, lease}, nil
}

type leased struct {
	*os.File
	lease *cache.Lease
}

func (l leased) Close() error {
	defer l.lease.Release()
	return l.File.Close()
}
