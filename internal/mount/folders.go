package mount

import (
	"context"
	"io"
	"path"
	"strings"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/fault"
)

// The methods in this file treat a tree as a file system does: a folder exists by itself, and its key has no slash at the end.

// Stat finds a file or a folder. In S3, where one key can be both, it is the file.
func (t Tree) Stat(ctx context.Context, key string) (blob.Object, error) {
	if key == "" {
		return blob.Object{Folder: true}, nil
	}
	file, err := t.Look(ctx, key)
	if !fault.Is(err, fault.UnknownFile) {
		return file.Object.Object, err
	}
	page, failed := t.Page(ctx, blob.Query{Prefix: key + "/", Limit: 1})
	if failed != nil {
		return blob.Object{}, failed
	} else if len(page.Objects) == 0 {
		return blob.Object{}, err
	}
	folder := blob.Object{Key: t.top() + key, Folder: true, Modified: page.Objects[0].Modified}
	if page.Objects[0].Key == key+"/" {
		marker, _ := t.Look(ctx, key+"/") // without its attributes it is still a folder
		folder.Attributes = marker.Attributes
	}
	return folder, nil
}

// Entries lists what is in a folder after one name, which has a slash at its end if it is a folder's. The keys are such names.
func (t Tree) Entries(ctx context.Context, folder, after string, limit int) (blob.Page, error) {
	prefix := strings.TrimPrefix(folder+"/", "/")
	page, err := t.Page(ctx, blob.Query{Prefix: prefix, Delimiter: "/", After: prefix + after, Limit: limit})
	for i := range page.Objects {
		page.Objects[i].Key = strings.TrimPrefix(page.Objects[i].Key, prefix)
	}
	return page, err
}

func (t Tree) mark(ctx context.Context, key string, attributes blob.Attributes) error {
	return t.change(ctx, []string{key + "/"}, func(keys []string) error {
		return t.use(ctx, func(store blob.Store) error {
			return store.Write(ctx, keys[0], blob.Draft{Content: io.NewSectionReader(strings.NewReader(""), 0, 0), Attributes: attributes})
		})
	})
}

// MakeFolder fails with fault.FileExists if the key is taken.
func (t Tree) MakeFolder(ctx context.Context, key string, attributes blob.Attributes) error {
	if _, err := t.Stat(ctx, key); err == nil {
		return fault.New(fault.FileExists, "%s exists", key)
	} else if !fault.Is(err, fault.UnknownFile) {
		return err
	}
	return t.mark(ctx, key, attributes)
}

// Amend puts some attributes over those of a file or a folder.
func (t Tree) Amend(ctx context.Context, key string, attributes blob.Attributes) error {
	found, err := t.Stat(ctx, key)
	if err == nil && found.Folder {
		return t.mark(ctx, key, found.Attributes.With(attributes))
	} else if err == nil {
		err = t.Annotate(ctx, key, attributes)
	}
	return err
}

// keepFolder follows the removal of a key, with which its folder may have gone in S3.
func (t Tree) keepFolder(ctx context.Context, key string) error {
	folder := path.Dir(key)
	if folder == "." {
		return nil
	}
	if _, err := t.Stat(ctx, folder); !fault.Is(err, fault.UnknownFile) {
		return err
	}
	return t.mark(ctx, folder, nil)
}

// Unlink removes a file, or a folder that is empty.
func (t Tree) Unlink(ctx context.Context, key string, folder bool) error {
	target := key
	if folder {
		page, err := t.Entries(ctx, key, "", 1)
		if target += "/"; err != nil {
			return err
		} else if len(page.Objects) > 0 {
			return fault.New(fault.NotEmpty, "the folder %s is not empty", key)
		}
	}
	if err := t.remove(ctx, path.Dir(key), target, nil); err != nil {
		return err
	}
	return t.keepFolder(ctx, key)
}

// Rename moves a file or a folder, over a file or an empty folder only if it may replace that.
func (t Tree) Rename(ctx context.Context, from, to string, replace bool) error {
	if IsWithin(to, from) {
		return fault.New(fault.Invalid, "%s cannot be moved into itself", from)
	}
	err := t.change(ctx, []string{from, to}, func(keys []string) error {
		for _, key := range keys {
			t.stores.memory.forget(t.prefix, key, false)
		}
		source, err := t.Stat(ctx, from)
		if err != nil {
			return err
		}
		switch target, err := t.Stat(ctx, to); {
		case fault.Is(err, fault.UnknownFile):
		case err != nil:
			return err
		case !replace || target.Folder != source.Folder:
			return fault.New(fault.FileExists, "%s exists", to)
		case target.Folder:
			if err := t.Unlink(ctx, to, true); err != nil {
				return err
			}
		}
		err = t.use(ctx, func(store blob.Store) error { return store.Rename(ctx, source, keys[1]) })
		for _, key := range keys {
			t.stores.memory.forget(t.prefix, key, source.Folder)
			t.stores.Cache.Remove(t.prefix + key)
		}
		return err
	})
	if err != nil {
		return err
	}
	return t.keepFolder(ctx, from)
}
