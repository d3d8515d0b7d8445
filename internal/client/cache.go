package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"
)

// Mount is a tree of a store under a name.
type Mount struct {
	Name     string            `json:"name,omitempty"`
	URL      string            `json:"url"`
	ReadOnly bool              `json:"readOnly"`
	Options  map[string]string `json:"options"`
}

// Mount creates one.
func (c Client) Mount(ctx context.Context, m Mount) error {
	return c.exchange(ctx, http.MethodPut, "/api/mounts/"+url.PathEscape(m.Name), m, new(any))
}

// Unmount drops one.
func (c Client) Unmount(ctx context.Context, name string) error {
	return c.decode(ctx, http.MethodDelete, "/api/mounts/"+url.PathEscape(name), new(any))
}

// Mounts lists them.
func (c Client) Mounts(ctx context.Context) ([]Mount, error) {
	var answer struct{ Mounts []Mount }
	err := c.decode(ctx, http.MethodGet, "/api/mounts", &answer)
	return answer.Mounts, err
}

// File is a file or a folder in a mount.
type File struct {
	Name               string
	Folder, Pinned     bool
	Bytes, CachedBytes int64
	Modified           time.Time
}

// Files lists what is in a path.
func (c Client) Files(ctx context.Context, path string) ([]File, error) {
	var answer struct{ Files []File }
	err := c.decode(ctx, http.MethodGet, "/api/files?path="+url.QueryEscape(path), &answer)
	return answer.Files, err
}

// Target is a path, or a table and perhaps some of its partitions.
type Target struct {
	Path       string   `json:"path,omitempty"`
	Table      string   `json:"table,omitempty"`
	Partitions []string `json:"partitions,omitempty"`
}

// Status is how much of a target the cache has.
type Status struct{ TotalBytes, CachedBytes, PinnedBytes, TotalFiles, CachedFiles int64 }

// Status asks for that.
func (c Client) Status(ctx context.Context, t Target) (status Status, err error) {
	err = c.decode(ctx, http.MethodGet, "/api/cache/status?"+url.Values{"path": {t.Path}, "table": {t.Table}, "partition": t.Partitions}.Encode(), &status)
	return status, err
}

// Run has the cache load, free, pin or unpin a target, and tells how far it is while that lasts. If ctx ends, so does the job.
func (c Client) Run(ctx context.Context, action string, t Target, progress func(Status)) (Status, error) {
	const longestPause = time.Second / 4
	var job struct {
		ID, State, Message string
		Status
	}
	err := c.exchange(ctx, http.MethodPost, "/api/cache/"+action, t, &job)
	for pause := time.Millisecond; err == nil && job.State == "RUNNING"; pause = min(2*pause, longestPause) {
		progress(job.Status)
		method := http.MethodGet
		select {
		case <-ctx.Done():
			method = http.MethodDelete
		case <-time.After(pause):
		}
		err = c.decode(context.WithoutCancel(ctx), method, "/api/cache/jobs/"+job.ID, &job)
	}
	if err == nil && job.State == "CANCELLED" {
		err = errors.New("the job was cancelled")
	} else if err == nil && job.Message != "" {
		err = errors.New(job.Message)
	}
	return job.Status, err
}

// ImportLog has the hot-table policy count the queries in a log of Trino's. Each of catalogs is like theirs:ours.
func (c Client) ImportLog(ctx context.Context, log io.Reader, catalogs []string) (queries, counted int, err error) {
	var answer struct{ Queries, Counted int }
	body, err := c.send(ctx, http.MethodPost, "/api/cache/hot-tables?"+url.Values{"catalog": catalogs}.Encode(), map[string]string{"Content-Type": JSON}, log)
	if err == nil {
		err = decodeAll(body, &answer)
	}
	return answer.Queries, answer.Counted, err
}
