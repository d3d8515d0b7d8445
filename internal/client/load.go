package client

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"path"
	"sync/atomic"
)

// Loaded is the answer to a Stream Load.
type Loaded struct {
	Status, Message, ExistingJobStatus, ErrorURL string
	NumberLoadedRows, NumberFilteredRows         int64
	// Rejections is the content of its error log.
	Rejections string `json:"-"`
}

// source remembers why a body could not be read, which says more than the request's failure.
type source struct {
	io.Reader
	failure atomic.Pointer[error]
}

func (s *source) Read(into []byte) (int, error) {
	n, err := s.Reader.Read(into)
	if err != nil && err != io.EOF {
		s.failure.Store(&err)
	}
	return n, err
}

// Load sends a Stream Load. Its Status says whether that succeeded.
func (c Client) Load(ctx context.Context, database, table string, headers map[string]string, text io.Reader) (loaded Loaded, err error) {
	from := &source{Reader: text}
	body, err := c.send(ctx, http.MethodPut, "/api/"+url.PathEscape(database)+"/"+url.PathEscape(table)+"/_stream_load?redirected", headers, from)
	if err != nil {
		return loaded, *cmp.Or(from.failure.Load(), &err)
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&loaded); err != nil || loaded.ErrorURL == "" {
		return loaded, err
	}
	// The load's outcome stands, whether or not its log can be had.
	if log, err := c.send(ctx, http.MethodGet, "/api/"+path.Base(loaded.ErrorURL), nil, nil); err == nil {
		defer log.Close()
		content, _ := io.ReadAll(log)
		loaded.Rejections = string(content)
	}
	return loaded, nil
}
