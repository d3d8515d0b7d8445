package lake

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// Reading returns the content of one of a table's files, which is read from the store itself.
func (l *Lake) Reading(ctx context.Context, table *txn.Table, key string, size int64) io.ReaderAt {
	return remoteFile{ctx, &l.volume(table.Schema.Volume()).Link, blob.Object{Key: key, Size: size}}
}

type remoteFile struct {
	ctx  context.Context
	link *blob.Link
	blob.Object
}

func (f remoteFile) ReadAt(into []byte, offset int64) (n int, err error) {
	err = f.link.Use(f.ctx, func(store blob.Store, root string) error {
		content, _, err := store.Read(f.ctx, blob.Object{Key: path.Join(root, f.Key), Size: f.Size}, offset, int64(len(into)))
		if err != nil {
			return err
		}
		defer content.Close()
		n, err = io.ReadFull(content, into)
		return err
	})
	return n, err
}

// CopyTo copies the files that the built-in volume's tables need to another URL, under the same keys.
func (l *Lake) CopyTo(ctx context.Context, url string) error {
	snapshot := l.Store.Snapshot()
	defer snapshot.Release()
	from, to := l.volume(catalog.BuiltInVolume), &blob.Link{Title: "the new lake failed", Open: func() (blob.Store, string, error) { return blob.OpenOwn(ctx, url) }}
	defer to.Close()
	for _, table := range snapshot.InLake() {
		if l.volume(table.Schema.Volume()).url != from.url {
			continue
		}
		for _, key := range slices.DeleteFunc(table.Lake.Keys(), func(key string) bool { return key == "" }) {
			if err := l.copyFile(ctx, from, key, to, url != from.url); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyFile only makes sure that the file is there, unless it moves.
func (l *Lake) copyFile(ctx context.Context, from *volume, key string, to *blob.Link, moves bool) error {
	var object blob.Object
	err := from.Use(ctx, func(store blob.Store, root string) (err error) {
		object, err = blob.Find(ctx, store, path.Join(root, key))
		return err
	})
	if err != nil {
		return fmt.Errorf("%w; give the lake that the installation has had as --old-lake", err)
	} else if !moves {
		return nil
	}
	local, err := os.CreateTemp(l.Dir, "")
	if err != nil {
		return err
	}
	defer os.Remove(local.Name())
	defer local.Close()
	if _, err := from.Fetch(ctx, blob.Object{Key: key, Size: object.Size}, 0, object.Size, local, 0); err != nil {
		return err
	}
	return to.Use(ctx, func(store blob.Store, root string) error {
		return blob.PutFile(ctx, store, path.Join(root, key), local.Name())
	})
}

// Adopt cuts a restored store loose from the lake of its original. Each volume comes to stand for the built-in one, and each table gets its own files there.
// fetch writes the file of a key under that path in a directory.
func (l *Lake) Adopt(ctx context.Context, fetch func(key, dir string) error) error {
	for name, old := range l.Store.Catalog().Volumes {
		next := &catalog.Connection{Name: name, Type: old.Type, Comment: "restored into the built-in volume; it was at " + old.Location}
		if err := l.Store.Define(&catalog.Change{Connect: &catalog.Connected{Kind: auth.Volume, Name: name, Old: old, New: next}}); err != nil {
			return err
		}
	}
	snapshot := l.Store.Snapshot()
	defer snapshot.Release()
	for _, table := range snapshot.InLake() {
		var err error
		next := table.Lake.Clone()
		next.Metadata, next.Manifests, next.Retired = catalog.LakeObject{}, nil, nil
		next.Files, err = l.adoptFiles(ctx, table, next.Files, fetch)
		for i := 0; i < len(next.Former) && err == nil; i++ {
			next.Former[i].Files, err = l.adoptFiles(ctx, table, next.Former[i].Files, fetch)
		}
		if err == nil {
			err = l.Store.Publish(ctx, table, next)
		}
		if err != nil {
			return err
		}
	}
	tables, _ := l.tables()
	for _, table := range tables {
		if err := l.Tier(ctx, plan.Tiering{Table: table.Schema.ID}); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lake) adoptFiles(ctx context.Context, table *txn.Table, files []*catalog.LakeFile, fetch func(key, dir string) error) (own []*catalog.LakeFile, err error) {
	home, err := l.home.take()
	for i := 0; i < len(files) && err == nil; i++ {
		file, local := new(*files[i]), filepath.Join(l.Dir, files[i].Key)
		file.Key, file.Sequence, own = fmt.Sprint(home, "/", table.Schema.ID, "/", rand.Text(), ".parquet"), 0, append(own, file)
		if err = fetch(files[i].Key, l.Dir); err == nil {
			err = l.volume(table.Schema.Volume()).Use(ctx, func(store blob.Store, root string) error {
				return blob.PutFile(ctx, store, path.Join(root, file.Key), local)
			})
			_ = os.Remove(local) // the next start does
		}
	}
	return own, err
}
