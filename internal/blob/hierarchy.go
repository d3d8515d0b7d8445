package blob

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
)

// fileSystem is what a directory and HDFS each do in their own way. Each change is durable when it returns.
type fileSystem interface {
	Stat(ctx context.Context, key string) (Object, error)
	Read(ctx context.Context, object Object, offset, length int64) (io.ReadCloser, string, error)
	// entries is List with what is scratch.
	entries(ctx context.Context, folder string) ([]Object, error)
	// create makes a file with the permissions of the one that it is to replace, if that has a key.
	create(ctx context.Context, key string, replaced Object, content io.Reader) error
	makeFolder(key string) error
	rename(from, to string) error
	remove(key string) error
	// note returns an object's extended attribute; nothing if it has none.
	note(object Object) ([]byte, error)
	setNote(object Object, content []byte) error
}

// noteName is that of the extended attribute.
const noteName = "user.freshet"

// note is what it holds. That of a file counts only while the file has its Stamp.
type note struct {
	Stamp      string     `json:"stamp,omitempty"`
	Attributes Attributes `json:"attributes"`
}

// implied is the attribute of a folder that was made for a key under it, and goes with the last of those.
const implied = "implied"

// hierarchy is the Tree of a store that has real folders.
type hierarchy struct {
	files fileSystem
	listings
}

func stampOf(object Object) string {
	if object.Folder {
		return ""
	}
	return fmt.Sprintf("%x-%x", object.Modified.UnixNano(), object.Size)
}

func (h *hierarchy) describe(object *Object) error {
	var found note
	content, err := h.files.note(*object)
	if json.Unmarshal(content, &found) == nil && found.Stamp == stampOf(*object) {
		object.Attributes = found.Attributes
	}
	return err
}

func canBeNamed(key string) bool {
	return fs.ValidPath(strings.TrimSuffix(key, "/")) && !strings.ContainsRune(key, 0)
}

// checkKey refuses one that no file can have.
func checkKey(key string) error {
	if !canBeNamed(key) {
		return fault.New(fault.Invalid, "in a directory or in HDFS, a key must be UTF-8 and have no name that is empty, which %.200q has", key)
	}
	return nil
}

// Look implements Tree.
func (h *hierarchy) Look(ctx context.Context, key string) (Object, error) {
	name, marker := strings.CutSuffix(key, "/")
	if key != "" && !canBeNamed(key) {
		return Object{}, refusal("find", key, fs.ErrNotExist)
	}
	object, err := h.files.Stat(ctx, name)
	if err == nil && marker && !object.Folder {
		err = fs.ErrNotExist
	} else if err == nil {
		err = h.describe(&object)
	}
	if marker {
		object = markerOf(object)
	}
	return object, refusal("find", key, err)
}

func markerOf(folder Object) Object {
	const emptyMD5 = "d41d8cd98f00b204e9800998ecf8427e"
	return Object{Key: folder.Key + "/", Modified: folder.Modified, Attributes: folder.Attributes.With(Attributes{ETag: emptyMD5, implied: ""})}
}

// Put implements Store.
func (h *hierarchy) Put(ctx context.Context, key string, content *io.SectionReader) error {
	return failure("write", key, fault.OfDisk(h.write(ctx, key, content, nil)))
}

// Write implements Tree.
func (h *hierarchy) Write(ctx context.Context, key string, draft Draft) error {
	name, marker := strings.CutSuffix(key, "/")
	err := checkKey(key)
	switch {
	case err != nil:
	case !marker:
		err = h.write(ctx, key, draft.Content, draft.Attributes.With(nil))
	case draft.Content.Size() > 0:
		err = fault.New(fault.Invalid, "in a directory or in HDFS, a key that ends with a slash is a folder, and can have no content")
	default:
		if err = h.ensure(ctx, name, true); err == nil {
			err = h.Annotate(ctx, Object{Key: key}, draft.Attributes)
		}
	}
	return refusal("write", key, err)
}

// ensure makes a folder and those above it.
func (h *hierarchy) ensure(ctx context.Context, key string, mark bool) error {
	if key == "." {
		key = ""
	}
	found, err := h.files.Stat(ctx, key)
	if err == nil && !found.Folder {
		return syscall.ENOTDIR
	} else if !errors.Is(err, fs.ErrNotExist) || key == "" {
		return err
	}
	if err := h.ensure(ctx, path.Dir(key), mark); err != nil {
		return err
	}
	defer h.changed(key)
	if err = h.files.makeFolder(key); errors.Is(err, fs.ErrExist) {
		return nil // another writer has made it
	} else if err == nil && mark {
		err = h.annotate(Object{Key: key, Folder: true}, Attributes{implied: "true"})
	}
	return err
}

// write leaves no note on a file, or on its folders, without attributes.
func (h *hierarchy) write(ctx context.Context, key string, content io.Reader, attributes Attributes) error {
	const attempts = 10
	replaced, err := h.files.Stat(ctx, key)
	if replaced.Folder {
		return syscall.EISDIR
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	scratch, counted := Object{Key: scratchBeside(key)}, &io.LimitedReader{R: content, N: 1 << 62}
	// A folder goes with its last key, perhaps just as it is to take this one.
	for range attempts {
		if err = h.ensure(ctx, path.Dir(key), attributes != nil); err == nil {
			err = h.files.create(ctx, scratch.Key, replaced, counted)
		}
		if !errors.Is(err, fs.ErrNotExist) || counted.N < 1<<62 {
			break
		}
	}
	if err == nil && attributes != nil {
		if scratch, err = h.files.Stat(ctx, scratch.Key); err == nil {
			err = h.annotate(scratch, attributes)
		}
	}
	defer h.changed(key)
	if err == nil {
		err = h.files.rename(scratch.Key, key)
	}
	if err != nil && scratch.Key != "" {
		_ = h.files.remove(scratch.Key) // the first failure says more
	}
	return err
}

func (h *hierarchy) annotate(object Object, attributes Attributes) error {
	content, _ := json.Marshal(note{stampOf(object), attributes}) // strings cannot fail
	err := h.files.setNote(object, content)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil // such a file system keeps only the bytes
	}
	return err
}

// Annotate implements Tree.
func (h *hierarchy) Annotate(_ context.Context, object Object, attributes Attributes) error {
	if name, marker := strings.CutSuffix(object.Key, "/"); marker {
		object = Object{Key: name, Folder: true}
	}
	defer h.changed(object.Key)
	return refusal("change", object.Key, h.annotate(object, attributes.With(Attributes{implied: ""})))
}

// Remove implements Tree.
func (h *hierarchy) Remove(ctx context.Context, root, key string) error {
	name, marker := strings.CutSuffix(key, "/")
	found, err := h.Look(ctx, name)
	if err != nil || found.Folder != marker {
		return cmp.Or(err, refusal("delete", key, fs.ErrNotExist))
	}
	if err = h.removeEntry(ctx, found); errors.Is(err, syscall.ENOTEMPTY) && found.Attributes[ETag] != "" && len(root) < len(name) {
		// Without its marker, the folder lasts as long as its keys.
		return refusal("delete", key, h.annotate(found, Attributes{implied: "true"}))
	}
	for folder := path.Dir(name); err == nil && len(folder) > len(root) && folder != "."; folder = path.Dir(folder) {
		if found, _ := h.Look(ctx, folder); found.Attributes[implied] == "" || h.files.remove(folder) != nil {
			break
		}
		h.changed(folder)
	}
	return refusal("delete", key, err)
}

// removeEntry also empties a folder of what writers that were killed have left.
func (h *hierarchy) removeEntry(ctx context.Context, object Object) error {
	const abandoned = time.Hour
	defer h.changed(object.Key)
	err := h.files.remove(object.Key)
	if !errors.Is(err, syscall.ENOTEMPTY) {
		return err
	}
	inside, _ := h.files.entries(ctx, object.Key)
	for _, left := range inside {
		if !IsScratch(left.Key) || time.Since(left.Modified) < abandoned || h.files.remove(left.Key) != nil {
			return err
		}
	}
	return h.files.remove(object.Key)
}

// Rename implements Tree.
func (h *hierarchy) Rename(ctx context.Context, from Object, to string) error {
	defer h.changed(from.Key)
	defer h.changed(to)
	err := checkKey(to)
	if err == nil {
		err = h.files.rename(from.Key, to)
	}
	return refusal("rename", from.Key, cmp.Or(err, ctx.Err()))
}

// Delete implements Store.
func (h *hierarchy) Delete(_ context.Context, key string) error {
	if err := h.files.remove(key); !errors.Is(err, fs.ErrNotExist) {
		return failure("delete", key, err)
	}
	return nil
}
