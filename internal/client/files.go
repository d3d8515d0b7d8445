package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
)

// Entry is a file or a folder.
type Entry struct {
	Name     string    `json:"name"`
	Folder   bool      `json:"folder"`
	Bytes    int64     `json:"bytes"`
	Modified time.Time `json:"modified,omitzero"`
	ETag     string    `json:"etag,omitempty"`
	// Metadata is what S3 calls the user's. It is never modified.
	Metadata map[string]string `json:"metadata,omitempty"`
}

// Entries are some of a folder's. The rest come after Next, if that is set.
type Entries struct {
	Entries []Entry `json:"entries"`
	Next    string  `json:"next,omitempty"`
}

// Files calls the server for a file system. A call waits for a server that is down, and ends within Patience and a second for each MiB.
type Files struct {
	Client
	Patience time.Duration
}

// Waiting returns a client whose calls may be concurrent.
func (c Client) Waiting(patience time.Duration) *Files {
	const connections = 64
	transport, own := c.web.Transport.(*http.Transport)
	if !own {
		transport = http.DefaultTransport.(*http.Transport)
	}
	transport = transport.Clone()
	c.web.Transport, transport.MaxIdleConnsPerHost, transport.DisableCompression = transport, connections, true
	return &Files{c, patience}
}

type fileCall struct {
	method, route string
	arguments     url.Values
	metadata      map[string]string
	content       *io.SectionReader
	// bytes is how many go either way, and take gets the answer.
	bytes int64
	take  func(io.Reader) error
}

func into(answer any) func(io.Reader) error {
	return func(body io.Reader) error { return json.NewDecoder(body).Decode(answer) }
}

func (f *Files) do(ctx context.Context, path string, call fileCall) (err error) {
	const retryPause = 100 * time.Millisecond
	if call.arguments == nil {
		call.arguments = url.Values{}
	}
	call.arguments.Set("path", path)
	limit := f.Patience + time.Duration(call.bytes>>20)*time.Second
	timed, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for start := time.Now(); ; time.Sleep(retryPause) {
		err = f.try(timed, call)
		dial, failed := errors.AsType[*net.OpError](err)
		repeatable := call.method == http.MethodGet || call.method == http.MethodPut || call.method == http.MethodPatch || failed && dial.Op == "dial"
		switch lost := fault.Is(err, fault.Internal) && !errors.As(err, new(*Refusal)) || fault.Is(err, fault.Cancelled) || fault.Is(err, fault.Unavailable); {
		case !lost || ctx.Err() != nil:
			return err
		case timed.Err() != nil || time.Since(start) > f.Patience:
			return fault.New(fault.Timeout, "the server did not answer within %v: %v", limit, cmp.Or(errors.Unwrap(err), err))
		case !repeatable:
			return err
		}
	}
}

func (f *Files) try(ctx context.Context, call fileCall) error {
	headers := map[string]string{}
	for name, value := range call.metadata {
		headers["X-Amz-Meta-"+name] = value
	}
	var content io.Reader
	if call.content != nil {
		content = io.NewSectionReader(call.content, 0, call.content.Size())
	}
	body, err := f.send(ctx, call.method, "/api/fs/"+call.route+"?"+call.arguments.Encode(), headers, content)
	if err != nil {
		return err
	}
	defer body.Close()
	if call.take != nil {
		err = call.take(body)
	}
	_, _ = io.CopyN(io.Discard, body, 1<<10) // so that the connection is used again
	return err
}

// Stat finds what is at a path.
func (f *Files) Stat(ctx context.Context, path string) (entry Entry, err error) {
	err = f.do(ctx, path, fileCall{method: http.MethodGet, route: "entry", take: into(&entry)})
	return entry, err
}

// CheckWrite fails unless the user may write at a path.
func (f *Files) CheckWrite(ctx context.Context, path string) error {
	return f.do(ctx, path, fileCall{method: http.MethodGet, route: "entry", arguments: url.Values{"write": {"true"}}})
}

// List gives up to so many entries of a folder. Without described, they may lack their metadata.
func (f *Files) List(ctx context.Context, path, after string, limit int, described bool) (listed Entries, err error) {
	arguments := url.Values{"after": {after}, "limit": {strconv.Itoa(limit)}, "metadata": {strconv.FormatBool(described)}}
	err = f.do(ctx, path, fileCall{method: http.MethodGet, route: "entries", arguments: arguments, take: into(&listed)})
	return listed, err
}

// Read writes some bytes of one version of a file to a place in another.
func (f *Files) Read(ctx context.Context, path, etag string, offset, length int64, to io.WriterAt, at int64) error {
	arguments := url.Values{"etag": {etag}, "offset": {strconv.FormatInt(offset, 10)}, "length": {strconv.FormatInt(length, 10)}}
	return f.do(ctx, path, fileCall{method: http.MethodGet, route: "content", arguments: arguments, bytes: length, take: func(body io.Reader) error {
		blocks := bufio.NewWriterSize(io.NewOffsetWriter(to, at), int(min(length, 256<<10)))
		read, err := blocks.ReadFrom(io.LimitReader(body, length))
		if err = cmp.Or(err, blocks.Flush()); err == nil && read < length {
			return fault.New(fault.Conflict, "%s is shorter than it was", path)
		}
		return fault.OfDisk(err)
	}})
}

// Write stores a file. over, if set, is the ETag of what alone it may replace; "" for nothing.
func (f *Files) Write(ctx context.Context, path string, content *io.SectionReader, metadata map[string]string, over *string) (made Entry, err error) {
	call := fileCall{method: http.MethodPut, route: "content", content: content, bytes: content.Size(), metadata: metadata, take: into(&made)}
	if over != nil {
		call.arguments = url.Values{"over": {*over}}
	}
	err = f.do(ctx, path, call)
	return made, err
}

// Amend puts metadata over that of a file or a folder.
func (f *Files) Amend(ctx context.Context, path string, metadata map[string]string) error {
	return f.do(ctx, path, fileCall{method: http.MethodPatch, route: "entry", metadata: metadata})
}

// MakeFolder makes a new one.
func (f *Files) MakeFolder(ctx context.Context, path string, metadata map[string]string) error {
	return f.do(ctx, path, fileCall{method: http.MethodPost, route: "folder", metadata: metadata})
}

// Remove removes a file, or an empty folder.
func (f *Files) Remove(ctx context.Context, path string, folder bool) error {
	return f.do(ctx, path, fileCall{method: http.MethodDelete, route: "entry", arguments: url.Values{"folder": {strconv.FormatBool(folder)}}})
}

// Rename moves a file or a folder within its mount.
func (f *Files) Rename(ctx context.Context, path, to string, replace bool) error {
	return f.do(ctx, path, fileCall{method: http.MethodPost, route: "rename", arguments: url.Values{"to": {to}, "replace": {strconv.FormatBool(replace)}}})
}
