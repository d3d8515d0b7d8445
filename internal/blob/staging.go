package blob

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
)

// staging keeps each upload in a folder of its own, with a file for each part. The folder's record has the key, and the attributes in its note.
type staging struct {
	*hierarchy
	folder string
}

const recordName = "upload"

// Uploads implements Tree.
func (h *hierarchy) Uploads(root string) Uploads {
	return staging{h, path.Join(root, scratchPrefix+"uploads")}
}

func (s staging) Begin(ctx context.Context, key string, attributes Attributes) (string, error) {
	id := rand.Text()
	return id, refusal("write", key, cmp.Or(checkKey(key), s.write(ctx, path.Join(s.folder, id, recordName), strings.NewReader(key), attributes.With(nil))))
}

func (s staging) open(ctx context.Context, id string) (Upload, error) {
	if id == "" || strings.ContainsAny(id, "/.") {
		return Upload{}, refusal("find", "the upload", fs.ErrNotExist)
	}
	record, err := s.Look(ctx, path.Join(s.folder, id, recordName))
	if err != nil {
		return Upload{}, err
	}
	key, err := io.ReadAll(&joined{ctx: ctx, files: s.files, left: []Part{{Object: record}}})
	return Upload{Key: string(key), ID: id, Begun: record.Modified, Attributes: record.Attributes}, err
}

func (s staging) Find(ctx context.Context, key, id string, withParts bool) (Upload, error) {
	upload, err := s.open(ctx, id)
	if err == nil && upload.Key != key {
		err = fs.ErrNotExist
	}
	var files []Object
	if err == nil && withParts {
		files, err = s.hierarchy.List(ctx, path.Join(s.folder, id))
	}
	slices.SortFunc(files, byKey)
	for _, file := range files {
		if number, other := strconv.ParseInt(path.Base(file.Key), 10, 32); other == nil {
			err = cmp.Or(err, s.describe(&file))
			upload.Parts = append(upload.Parts, Part{int32(number), file})
		}
	}
	return upload, refusal("find the upload of", key, err)
}

func (s staging) List(ctx context.Context, prefix string) (uploads []Upload, _ error) {
	folders, err := s.hierarchy.List(ctx, s.folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, folder := range folders {
		if upload, failed := s.open(ctx, path.Base(folder.Key)); failed == nil && strings.HasPrefix(upload.Key, prefix) {
			uploads = append(uploads, upload)
		} else if !fault.Is(failed, fault.UnknownFile) && !fault.Is(failed, fault.Stale) {
			err = cmp.Or(err, failed)
		}
	}
	return uploads, refusal("list", "the uploads", err)
}

func (s staging) Add(ctx context.Context, key, id string, number int32, draft Draft) (string, error) {
	name := path.Join(s.folder, id, fmt.Sprintf("%05d", number))
	if err := s.write(ctx, name, draft.Content, draft.Attributes); err != nil {
		return "", refusal("write a part of", key, err)
	}
	if _, err := s.Find(ctx, key, id, false); err != nil {
		// It may have been aborted meanwhile.
		if fault.Is(err, fault.UnknownFile) {
			_ = s.Remove(ctx, path.Dir(s.folder), name)
		}
		return "", err
	}
	part, err := s.Look(ctx, name)
	return part.ETag(), err
}

func (s staging) Complete(ctx context.Context, upload Upload, draft Draft) error {
	content := &joined{ctx: ctx, files: s.files, left: upload.Parts}
	defer content.Close()
	if err := s.write(ctx, upload.Key, content, draft.Attributes.With(layoutOf(upload.Parts))); err != nil {
		return refusal("write", upload.Key, err)
	}
	_ = s.Abort(ctx, upload.Key, upload.ID) // the object is whole, and what stays is listed as an upload
	return nil
}

func (s staging) Abort(ctx context.Context, key, id string) error {
	upload, err := s.Find(ctx, key, id, true)
	for _, part := range upload.Parts {
		err = cmp.Or(err, s.Delete(ctx, part.Key))
	}
	if err != nil {
		return err
	}
	return s.Remove(ctx, path.Dir(s.folder), path.Join(s.folder, id, recordName))
}

// layout is the attribute that has an object's parts, as runs of those that are alike.
const layout = "parts"

type run struct {
	Count    int        `json:"count"`
	Size     int64      `json:"size"`
	Checksum Attributes `json:"checksum,omitempty"`
}

// layoutOf leaves out the checksums, and then everything, if a note has too little room.
func layoutOf(parts []Part) Attributes {
	const room = 1 << 10
	for _, summed := range []bool{true, false} {
		var runs []run
		for _, part := range parts {
			next := run{Count: 1, Size: part.Size}
			if summed {
				next.Checksum = part.Attributes.With(Attributes{ETag: ""})
			}
			if last := len(runs) - 1; last >= 0 && runs[last].Size == next.Size && maps.Equal(runs[last].Checksum, next.Checksum) {
				runs[last].Count++
			} else {
				runs = append(runs, next)
			}
		}
		if spelled, _ := json.Marshal(runs); len(spelled) <= room { // strings and numbers cannot fail
			return Attributes{layout: string(spelled)}
		}
	}
	return nil
}

// Parts implements Tree.
func (h *hierarchy) Parts(_ context.Context, object Object) (parts []Object, _ error) {
	var runs []run
	_ = json.Unmarshal([]byte(object.Attributes[layout]), &runs) // it may have none
	for _, r := range runs {
		for i := 0; i < r.Count && len(parts) < MaxParts; i++ {
			parts = append(parts, Object{Size: r.Size, Attributes: r.Checksum})
		}
	}
	return parts, nil
}

// joined reads some parts, each at the version that was listed.
type joined struct {
	ctx     context.Context
	files   fileSystem
	left    []Part
	current io.ReadCloser
}

func (j *joined) Read(into []byte) (n int, err error) {
	for n == 0 && err == nil {
		switch {
		case j.current != nil:
			if n, err = j.current.Read(into); err == io.EOF { //nolint:errorlint // it is never wrapped
				err = j.Close()
			}
		case len(j.left) == 0:
			return 0, io.EOF
		default:
			j.current, _, err = j.files.Read(j.ctx, j.left[0].Object, 0, j.left[0].Size)
			j.left = j.left[1:]
		}
	}
	return n, cmp.Or(j.ctx.Err(), err)
}

func (j *joined) Close() (err error) {
	if j.current != nil {
		err, j.current = j.current.Close(), nil
	}
	return err
}
