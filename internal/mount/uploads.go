package mount

import (
	"cmp"
	"context"
	"strings"

	"github.com/freshetdb/freshet/internal/blob"
)

func (t Tree) withUploads(ctx context.Context, key string, work func(uploads blob.Uploads, key string) error) error {
	key, err := t.inStore(key)
	if err != nil {
		return err
	}
	return t.use(ctx, func(store blob.Store) error { return work(store.Uploads(t.Key), key) })
}

// Begin starts an upload in parts.
func (t Tree) Begin(ctx context.Context, key string, attributes blob.Attributes) (id string, err error) {
	err = t.withUploads(ctx, key, func(uploads blob.Uploads, key string) (err error) {
		id, err = uploads.Begin(ctx, key, attributes)
		return err
	})
	return id, err
}

// Upload finds one, perhaps with its parts.
func (t Tree) Upload(ctx context.Context, key, id string, withParts bool) (upload blob.Upload, err error) {
	err = t.withUploads(ctx, key, func(uploads blob.Uploads, key string) (err error) {
		upload, err = uploads.Find(ctx, key, id, withParts)
		return err
	})
	return upload, err
}

// Uploads lists those whose keys have a prefix.
func (t Tree) Uploads(ctx context.Context, prefix string) (all []blob.Upload, err error) {
	err = t.use(ctx, func(store blob.Store) (err error) {
		all, err = store.Uploads(t.Key).List(ctx, t.top()+prefix)
		return err
	})
	for i := range all {
		all[i].Key = strings.TrimPrefix(all[i].Key, t.top())
	}
	return all, err
}

// AddPart returns once a part is in the store.
func (t Tree) AddPart(ctx context.Context, key, id string, number int32, content *Spool, attributes blob.Attributes) (etag string, err error) {
	err = t.withUploads(ctx, key, func(uploads blob.Uploads, key string) (err error) {
		etag, err = uploads.Add(ctx, key, id, number, content.draft(attributes, nil))
		return err
	})
	return etag, err
}

// Complete makes the object of an upload, of the parts that choose leaves it and with the attributes that it returns.
func (t Tree) Complete(ctx context.Context, key, id string, condition Condition, choose func(*blob.Upload) (blob.Attributes, error)) (blob.Object, error) {
	var refusal error
	made, err := t.replace(ctx, key, condition, func(store blob.Store, key string, over *string) error {
		uploads := store.Uploads(t.Key)
		upload, err := uploads.Find(ctx, key, id, true)
		if err != nil {
			return err
		}
		draft := blob.Draft{Over: over}
		if draft.Attributes, refusal = choose(&upload); refusal != nil {
			return refusal
		}
		return uploads.Complete(ctx, upload, draft)
	})
	return made, cmp.Or(refusal, err)
}

// Parts returns those in which an object that Look has found was written; none if that is not known.
func (t Tree) Parts(ctx context.Context, object blob.Object) ([]blob.Object, error) {
	if !strings.Contains(object.ETag(), "-") {
		return nil, nil
	}
	page, err := t.stores.recall(ctx, question{store: t.prefix, key: object.Key, After: object.Version}, t.life, func(ctx context.Context) (page blob.Page, err error) {
		err = t.use(ctx, func(store blob.Store) (err error) {
			page.Objects, err = store.Parts(ctx, object)
			return err
		})
		return page, err
	})
	left := object.Size
	for _, part := range page.Objects {
		left -= part.Size
	}
	if left != 0 {
		return nil, err
	}
	return page.Objects, err
}

// Abort deletes an upload's parts.
func (t Tree) Abort(ctx context.Context, key, id string) error {
	return t.withUploads(ctx, key, func(uploads blob.Uploads, key string) error { return uploads.Abort(ctx, key, id) })
}
