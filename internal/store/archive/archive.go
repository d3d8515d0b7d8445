// Package archive keeps files in a store as compressed chunks, so that a later copy adds only those that have changed.
package archive

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/klauspost/compress/snappy"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/disk"
)

// Format is that of a Manifest and of the chunks that it names.
var Format = disk.Format{Name: "archive", Version: 1}

const (
	// ChunkBytes is the size of all but a file's last, before compression.
	ChunkBytes = 2 << 20
	// Chunks is the folder that has them.
	Chunks = "chunks"
	atOnce = 4
)

// File lists the chunks of one. The name of each ends with the sum of its content.
type File struct {
	Path   string   `json:"path"`
	Size   int64    `json:"size"`
	Chunks []string `json:"chunks"`
}

// Manifest is a data directory at one commit.
type Manifest struct {
	catalog.Moment
	Files []File `json:"files"`
	// Lake has the files of the cold tier, by their keys.
	Lake []File `json:"lake,omitempty"`
}

// Seal returns the stored form.
func (m *Manifest) Seal() []byte {
	content, _ := json.Marshal(m) // strings and numbers cannot fail
	return Format.Seal(content)
}

// Unseal reads that.
func Unseal(sealed []byte) (*Manifest, error) {
	content, _, err := Format.Unseal(sealed)
	if err != nil {
		return nil, err
	}
	m := &Manifest{}
	return m, json.Unmarshal(content, m)
}

const sumDigits = 32

func sumOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:sumDigits/2])
}

// SumIn returns the sum in a chunk's name.
func SumIn(name string) string { return name[max(len(name)-sumDigits, 0):] }

// Cutter cuts files into chunks.
type Cutter struct {
	// Known has, by their sums, the names of those that are stored already. Prefix starts the names of new ones.
	Known  map[string]string
	Prefix string
	// Put stores one. It is called concurrently.
	Put func(ctx context.Context, key string, content []byte) error
}

// Know adds to the known chunks.
func (c *Cutter) Know(names ...string) {
	if c.Known == nil {
		c.Known = map[string]string{}
	}
	for _, name := range names {
		c.Known[SumIn(name)] = name
	}
}

// Cut stores the first bytes of a file, under a path.
func (c *Cutter) Cut(ctx context.Context, name string, size int64, from io.ReaderAt) (File, error) {
	file := File{name, size, make([]string, (size+ChunkBytes-1)/ChunkBytes)}
	err := file.each(ctx, func(ctx context.Context, i int, at int64) error {
		content := make([]byte, min(size-at, ChunkBytes))
		if n, err := from.ReadAt(content, at); n < len(content) {
			return err
		}
		sum := sumOf(content)
		if file.Chunks[i] = c.Known[sum]; file.Chunks[i] != "" {
			return nil
		}
		file.Chunks[i] = c.Prefix + sum
		return c.Put(ctx, path.Join(Chunks, file.Chunks[i]), snappy.Encode(nil, content))
	})
	return file, err
}

// CutLocal is Cut for a path in a directory.
func (c *Cutter) CutLocal(ctx context.Context, dir, name string) (File, error) {
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return File{}, err
	}
	return c.Cut(ctx, name, info.Size(), file)
}

func (f File) each(ctx context.Context, work func(ctx context.Context, chunk int, at int64) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < len(f.Chunks) && working.Err() == nil; i++ {
		group.Go(func() error { return work(working, i, int64(i)*ChunkBytes) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// Archive is a folder of a store.
type Archive struct{ *blob.Link }

// At returns that of a URL, which is reached with the credentials of the environment until ctx ends. title starts its failures.
func At(ctx context.Context, url, title string) Archive {
	return Archive{&blob.Link{Title: title, Open: func() (blob.Store, string, error) { return blob.OpenOwn(ctx, url) }}}
}

// Put stores an object.
func (a Archive) Put(ctx context.Context, key string, content []byte) error {
	return a.Use(ctx, func(store blob.Store, root string) error {
		return store.Put(ctx, path.Join(root, key), io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
	})
}

// Get returns an object; nil if it is not there.
func (a Archive) Get(ctx context.Context, key string) (content []byte, err error) {
	err = a.Use(ctx, func(store blob.Store, root string) error {
		object, err := store.Stat(ctx, path.Join(root, key))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		body, err := blob.Open(ctx, store, object)
		if err != nil {
			return err
		}
		defer body.Close()
		content = make([]byte, object.Size)
		_, err = io.ReadFull(body, content)
		return err
	})
	return content, err
}

// List returns the names in a folder, in order.
func (a Archive) List(ctx context.Context, folder string) (names []string, err error) {
	err = a.Use(ctx, func(store blob.Store, root string) error {
		objects, err := blob.Glob(ctx, store, path.Join(root, folder, "*"))
		names = nil
		for _, object := range objects {
			names = append(names, path.Base(object.Key))
		}
		return err
	})
	return names, err
}

// Delete removes an object.
func (a Archive) Delete(ctx context.Context, key string) error {
	return a.Use(ctx, func(store blob.Store, root string) error { return store.Delete(ctx, path.Join(root, key)) })
}

// Fetch writes a file under its path in a directory. It is there whole and durably, or not at all.
func (a Archive) Fetch(ctx context.Context, file File, dir string) error {
	if !filepath.IsLocal(file.Path) {
		return fault.New(fault.Corrupt, "%s: it has the path %q", a.Title, file.Path)
	}
	target := filepath.Join(dir, file.Path)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, draftPrefix)
	if err != nil {
		return fault.OfDisk(err)
	}
	defer os.Remove(draft.Name())
	err = file.each(ctx, func(ctx context.Context, i int, at int64) error {
		content, err := a.chunk(ctx, file, i)
		if err == nil {
			_, err = draft.WriteAt(content, at)
		}
		return err
	})
	if err = cmp.Or(err, draft.Sync(), draft.Close()); err == nil {
		err = cmp.Or(os.Rename(draft.Name(), target), disk.SyncDir(vfs.Default, filepath.Dir(target)))
	}
	return fault.OfDisk(err)
}

const draftPrefix = ".fetched-"

// IsDraft reports whether a name is that of a file which Fetch has not finished.
func IsDraft(name string) bool { return strings.HasPrefix(name, draftPrefix) }

func (a Archive) chunk(ctx context.Context, file File, i int) ([]byte, error) {
	stored, err := a.Get(ctx, path.Join(Chunks, file.Chunks[i]))
	if err != nil {
		return nil, err
	}
	if size, err := snappy.DecodedLen(stored); err == nil && size <= ChunkBytes {
		if content, err := snappy.Decode(nil, stored); err == nil && sumOf(content) == SumIn(file.Chunks[i]) {
			return content, nil
		}
	}
	return nil, fault.New(fault.Corrupt, "%s: %s/%s, a part of %s, is damaged or missing", a.Title, Chunks, file.Chunks[i], file.Path)
}
