package httpapi

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/client"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/session"
)

const (
	// lookupsAtOnce is how many entries of a listing are described at once.
	lookupsAtOnce = 32
	// maxMetadataBytes is S3's limit.
	maxMetadataBytes = 2 << 10
	// slowestBytes is how much of a file a client must take in a second.
	slowestBytes = 64 << 10
)

// fileRequest is one about a path, whose first name is a mount's.
type fileRequest struct {
	*http.Request
	w       http.ResponseWriter
	visitor *session.Session
	mount   string
	key     string
}

// fileRoutes returns those that a file system needs.
func (a *API) fileRoutes() map[string]handler {
	routes := map[string]handler{}
	for pattern, answer := range map[string]func(fileRequest) (any, error){
		"GET /api/fs/entry": statFile, "GET /api/fs/entries": listEntries, "GET /api/fs/content": readFile, "PUT /api/fs/content": writeFile,
		"PATCH /api/fs/entry": amendFile, "DELETE /api/fs/entry": removeFile, "POST /api/fs/folder": makeFolder, "POST /api/fs/rename": renameFile,
	} {
		routes[pattern] = func(w http.ResponseWriter, r *http.Request, by caller) error {
			request := fileRequest{Request: r, w: w, visitor: a.service.Visitor(by.user, by.host)}
			request.mount, request.key = splitPath(request.argument("path"))
			body, err := answer(request)
			if err == nil && body != nil {
				writeJSON(w, http.StatusOK, body)
			}
			return err
		}
	}
	return routes
}

func splitPath(path string) (mount, key string) {
	mount, key, _ = strings.Cut(strings.Trim(path, "/"), "/")
	return mount, key
}

func (r fileRequest) argument(name string) string { return r.URL.Query().Get(name) }

func (r fileRequest) number(name string, usual int64) (int64, error) {
	number, err := strconv.ParseInt(cmp.Or(r.argument(name), strconv.FormatInt(usual, 10)), 10, 64)
	if err != nil || number < 0 {
		return 0, fault.New(fault.Invalid, "%s must be a whole number that is not negative", name)
	}
	return number, nil
}

// writable returns the tree in which the path may be changed, and the attributes that the request has for it.
func (r fileRequest) writable() (tree mount.Tree, attributes blob.Attributes, err error) {
	if r.key == "" {
		return tree, nil, fault.New(fault.AccessDenied, "the top folders are the mounts; change them with `freshet fs`")
	}
	attributes, size := blob.Attributes{}, 0
	for name, values := range r.Header {
		if name := strings.ToLower(name); strings.HasPrefix(name, blob.MetadataPrefix) {
			attributes[name], size = values[0], size+len(name)-len(blob.MetadataPrefix)+len(values[0])
		}
	}
	if size > maxMetadataBytes {
		return tree, nil, fault.New(fault.Limit, "the metadata of a file may have up to %d bytes", maxMetadataBytes)
	}
	tree, err = r.visitor.Tree(r.mount, auth.Write)
	return tree, attributes, err
}

func entryOf(name string, object blob.Object) client.Entry {
	entry := client.Entry{Name: strings.TrimSuffix(name, "/"), Folder: object.Folder, Modified: object.Modified.UTC(), Metadata: map[string]string{}}
	if !object.Folder {
		entry.Bytes, entry.ETag = object.Size, object.ETag()
	}
	for name, value := range object.Attributes {
		if name, found := strings.CutPrefix(name, blob.MetadataPrefix); found {
			entry.Metadata[name] = value
		}
	}
	return entry
}

func statFile(r fileRequest) (any, error) {
	if r.argument("write") == "true" {
		_, _, err := r.writable()
		return struct{}{}, err
	} else if r.mount == "" {
		return client.Entry{Folder: true}, nil
	}
	tree, err := r.visitor.Tree(r.mount, auth.Read)
	if err != nil {
		return nil, err
	}
	object, err := tree.Stat(r.Context(), r.key)
	return entryOf(r.key[strings.LastIndex(r.key, "/")+1:], object), err
}

func listEntries(r fileRequest) (any, error) {
	listed := client.Entries{Entries: []client.Entry{}}
	if r.mount == "" {
		mounts, err := r.visitor.Mounts()
		for _, m := range mounts {
			listed.Entries = append(listed.Entries, client.Entry{Name: m.Name, Folder: true})
		}
		return listed, err
	}
	limit, invalid := r.number("limit", mount.MaxPage)
	tree, err := r.visitor.Tree(r.mount, auth.Read)
	if err = cmp.Or(err, invalid); err != nil {
		return nil, err
	}
	page, err := tree.Entries(r.Context(), r.key, r.argument("after"), int(min(limit, mount.MaxPage)))
	for _, object := range page.Objects {
		// S3 has keys that no file can have.
		if entry := entryOf(object.Key, object); entry.Name != "" && entry.Name != "." && entry.Name != ".." && !blob.IsScratch(entry.Name) {
			listed.Entries = append(listed.Entries, entry)
		}
		if page.More {
			listed.Next = object.Key
		}
	}
	if err == nil && r.argument("metadata") == "true" {
		err = describeEntries(r.Context(), tree, r.key, listed.Entries)
	}
	return listed, err
}

func describeEntries(ctx context.Context, tree mount.Tree, folder string, entries []client.Entry) error {
	var looking errgroup.Group
	looking.SetLimit(lookupsAtOnce)
	for i, entry := range entries {
		looking.Go(func() error {
			object, err := tree.Stat(ctx, strings.TrimPrefix(folder+"/", "/")+entry.Name)
			if fault.Is(err, fault.UnknownFile) {
				return nil
			}
			entries[i] = entryOf(entry.Name, object)
			return err
		})
	}
	return looking.Wait()
}

func errReplaced(key string) error {
	return fault.New(fault.Conflict, "%s is no longer the version that was asked for", key)
}

func readFile(r fileRequest) (any, error) {
	offset, badOffset := r.number("offset", 0)
	length, badLength := r.number("length", 1<<62)
	tree, err := r.visitor.Tree(r.mount, auth.Read)
	if err = cmp.Or(err, badOffset, badLength); err != nil {
		return nil, err
	}
	var span cache.Span
	reader, err := tree.Read(r.Context(), r.key, func(object blob.Object) (cache.Span, error) {
		if cmp.Or(r.argument("etag"), object.ETag()) != object.ETag() {
			return span, errReplaced(r.key)
		}
		span.Offset = min(offset, object.Size)
		span.Length = min(length, object.Size-span.Offset)
		return span, nil
	})
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	setContentType(r.w, "application/octet-stream")
	r.w.Header().Set("Content-Length", strconv.FormatInt(span.Length, 10))
	control := http.NewResponseController(r.w)
	_ = control.SetWriteDeadline(time.Now().Add(stallTimeout + time.Duration(span.Length/slowestBytes)*time.Second))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	_, _ = reader.WriteTo(r.w) // a body that is short of its length ends the connection
	return nil, nil
}

// steady reads a body for as long as it keeps coming.
type steady struct{ fileRequest }

func (s steady) Read(into []byte) (int, error) {
	_ = http.NewResponseController(s.w).SetReadDeadline(time.Now().Add(stallTimeout))
	return s.Body.Read(into)
}

func writeFile(r fileRequest) (any, error) {
	tree, attributes, err := r.writable()
	if err != nil {
		return nil, err
	}
	spool := tree.NewSpool()
	defer spool.Close()
	if _, err := io.CopyBuffer(spool, steady{r}, make([]byte, min(uint64(r.ContentLength)/2+1, 256<<10))); fault.Is(err, fault.Internal) {
		return nil, fault.New(fault.Invalid, "the content was cut short: %v", err)
	} else if err != nil {
		return nil, err
	}
	_ = http.NewResponseController(r.w).SetReadDeadline(time.Time{}) // its end would end the request
	var condition mount.Condition
	if over := r.argument("over"); r.URL.Query().Has("over") {
		condition = func(current *blob.Object) error {
			if current != nil && over == "" {
				return fault.New(fault.FileExists, "%s exists", r.key)
			} else if over != "" && (current == nil || current.ETag() != over) {
				return errReplaced(r.key)
			}
			return nil
		}
	}
	made, err := tree.Write(r.Context(), r.key, spool, attributes, condition)
	return entryOf("", made), err
}

func amendFile(r fileRequest) (any, error) {
	tree, attributes, err := r.writable()
	if err == nil {
		err = tree.Amend(r.Context(), r.key, attributes)
	}
	return struct{}{}, err
}

func makeFolder(r fileRequest) (any, error) {
	tree, attributes, err := r.writable()
	if err == nil {
		err = tree.MakeFolder(r.Context(), r.key, attributes)
	}
	return struct{}{}, err
}

func removeFile(r fileRequest) (any, error) {
	tree, _, err := r.writable()
	if err == nil {
		err = tree.Unlink(r.Context(), r.key, r.argument("folder") == "true")
	}
	return struct{}{}, err
}

func renameFile(r fileRequest) (any, error) {
	tree, _, err := r.writable()
	if other, to := splitPath(r.argument("to")); err == nil && other != r.mount {
		err = fault.New(fault.Unsupported, "a rename cannot leave its mount; copy it")
	} else if err == nil {
		// One that is half done in S3 is worth finishing.
		err = tree.Rename(context.WithoutCancel(r.Context()), r.key, to, r.argument("replace") == "true")
	}
	return struct{}{}, err
}
