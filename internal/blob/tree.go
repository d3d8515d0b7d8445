package blob

import (
	"context"
	"crypto/md5"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"syscall"
	"time"

	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/freshetdb/freshet/internal/fault"
)

// Tree is a store as S3 clients and file systems use it. A key that ends with a slash is that of a folder's marker.
// Its methods fail with fault.UnknownFile for what is not there.
type Tree interface {
	// Look finds an object with its Attributes. A store that has real folders also finds those, by a key without the slash.
	Look(ctx context.Context, key string) (Object, error)
	// Parts returns the sizes, and perhaps the checksums, of the parts in which an object was written; none if that is not known.
	Parts(ctx context.Context, object Object) ([]Object, error)
	// Page lists keys in order.
	Page(ctx context.Context, query Query) (Page, error)
	// Write stores an object, which appears whole or not at all.
	Write(ctx context.Context, key string, draft Draft) error
	// Annotate replaces the attributes of an object that Look has found.
	Annotate(ctx context.Context, object Object, attributes Attributes) error
	// Remove deletes an object or an empty folder, and the folders under root that existed only for it.
	Remove(ctx context.Context, root, key string) error
	// Rename moves an object or a folder. It fails with fault.Unsupported where only a copy can do that.
	Rename(ctx context.Context, from Object, to string) error
	// Uploads returns those to the keys under a folder.
	Uploads(root string) Uploads
}

// Uploads are objects that are written in parts. The parts are in the store, so they outlast the server.
type Uploads interface {
	Begin(ctx context.Context, key string, attributes Attributes) (id string, err error)
	// Find returns an upload, and perhaps its parts in order.
	Find(ctx context.Context, key, id string, withParts bool) (Upload, error)
	List(ctx context.Context, prefix string) ([]Upload, error)
	Add(ctx context.Context, key, id string, number int32, draft Draft) (etag string, err error)
	// Complete makes the object of the upload's Parts. The draft has no content.
	Complete(ctx context.Context, upload Upload, draft Draft) error
	Abort(ctx context.Context, key, id string) error
}

// Upload is one that has not ended.
type Upload struct {
	Key, ID    string
	Begun      time.Time
	Attributes Attributes
	Parts      []Part
}

// Part is one of an upload's.
type Part struct {
	Number int32
	Object
}

// Draft is what is to be written.
type Draft struct {
	Content    *io.SectionReader
	Attributes Attributes
	// Over, if set, is the ETag of what alone may be replaced; "" for nothing. Only S3 can hold others' writes to it.
	Over *string
}

// Query asks for up to Limit keys that have a Prefix and come After one. Keys that are the same up to a Delimiter after the prefix count as one.
type Query struct {
	Prefix, Delimiter, After string
	Limit                    int
}

// Page answers a Query. What stands for several keys is a Folder, whose key ends with the delimiter.
type Page struct {
	Objects []Object
	More    bool
}

// add reports whether the page can take more.
func (p *Page) add(query Query, object Object) bool {
	if count := len(p.Objects); object.Key <= query.After || count > 0 && object.Key == p.Objects[count-1].Key {
		return true
	}
	if p.More = len(p.Objects) == query.Limit; !p.More {
		p.Objects = append(p.Objects, object)
	}
	return !p.More
}

// ETag returns the object's, without quotes. It is an MD5 only if that was stored, and else has the form of a multipart one.
func (o Object) ETag() string {
	if stored := o.Attributes[ETag]; stored != "" {
		return stored
	}
	return fmt.Sprintf("%x-1", md5.Sum([]byte(o.Version)))
}

// scratchPrefix starts the names of what is not yet whole. No wildcard matches them, and no listing has them.
const scratchPrefix = ".freshet-"

// IsScratch reports whether a key has such a name in it.
func IsScratch(key string) bool { return strings.Contains("/"+key, "/"+scratchPrefix) }

func scratchBeside(key string) string { return path.Join(path.Dir(key), scratchPrefix+rand.Text()) }

// refusals are the failures that are the fault of a request, and not of the store.
var refusals = []struct {
	cause  error
	class  fault.Class
	reason string
}{
	{syscall.ENOTEMPTY, fault.NotEmpty, "the folder is not empty"},
	{fs.ErrNotExist, fault.UnknownFile, "it does not exist"},
	{fs.ErrPermission, fault.AccessDenied, "the store does not permit it"},
	{syscall.EROFS, fault.ReadOnly, "the store is read-only"},
	{fs.ErrExist, fault.FileExists, "a file or a folder is in the way"},
	{syscall.ENOTDIR, fault.FileExists, "a file is in the place of a folder"},
	{syscall.EISDIR, fault.FileExists, "a folder has that name"},
	{syscall.ENAMETOOLONG, fault.TooLong, "a name in it is too long for the store"},
	{syscall.EXDEV, fault.Unsupported, "that takes a copy"},
}

var refusedStatuses = map[int]fault.Class{
	http.StatusBadRequest: fault.Invalid, http.StatusForbidden: fault.AccessDenied, http.StatusNotFound: fault.UnknownFile,
	http.StatusConflict: fault.Conflict, http.StatusPreconditionFailed: fault.Conflict,
}

// refusal is failure for the methods of a Tree.
func refusal(verb, key string, err error) error {
	if !fault.Is(err, fault.Internal) {
		return err
	}
	for _, known := range refusals {
		if errors.Is(err, known.cause) {
			return fault.New(known.class, "cannot %s %s: %s", verb, key, known.reason)
		}
	}
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && refusedStatuses[response.HTTPStatusCode()] != fault.Internal {
		return fault.New(refusedStatuses[response.HTTPStatusCode()], "cannot %s %s: %.500s", verb, key, plain(err))
	}
	return failure(verb, key, fault.OfDisk(plain(err)))
}
