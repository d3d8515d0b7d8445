package httpapi

import (
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/warm"
)

// maxLogBytes bounds a query log that is imported.
const maxLogBytes = 1 << 30

// cacheRoutes returns those of the mounts and the cache.
func (a *API) cacheRoutes() map[string]handler {
	routes := map[string]handler{
		"GET /api/mounts":             a.inSession(listMounts),
		"PUT /api/mounts/{name}":      a.inSession(a.putMount),
		"DELETE /api/mounts/{name}":   a.inSession(deleteMount),
		"GET /api/files":              a.inSession(a.listFiles),
		"GET /api/cache/status":       a.inSession(cacheStatus),
		"GET /api/cache/jobs/{id}":    a.inSession(followJob),
		"DELETE /api/cache/jobs/{id}": a.inSession(followJob),
		"GET /api/cache/hot-tables":   a.inSession(listVisits),
		"POST /api/cache/hot-tables":  a.inSession(importVisits),
	}
	for _, action := range []warm.Action{warm.Load, warm.Free, warm.Pin, warm.Unpin} {
		routes["POST /api/cache/"+string(action)] = a.inSession(func(s *session.Session, w http.ResponseWriter, r *http.Request) (any, error) {
			return a.startJob(action, s, w, r)
		})
	}
	return routes
}

// accepted is an answer about work that goes on.
type accepted struct{ warm.Progress }

func (a *API) inSession(answer func(*session.Session, http.ResponseWriter, *http.Request) (any, error)) handler {
	return func(w http.ResponseWriter, r *http.Request, by caller) error {
		s, done, err := a.sessionFor(by, "")
		if err != nil {
			return err
		}
		defer done()
		body, err := answer(s, w, r)
		if _, goesOn := body.(accepted); err == nil && goesOn {
			writeJSON(w, http.StatusAccepted, body)
		} else if err == nil {
			writeJSON(w, http.StatusOK, body)
		}
		return err
	}
}

type mountBody struct {
	Name     string            `json:"name,omitempty"`
	URL      string            `json:"url"`
	ReadOnly bool              `json:"readOnly"`
	Options  map[string]string `json:"options"`
}

func mountOf(c *catalog.Connection) mountBody {
	if c.Properties == nil {
		return mountBody{c.Name, c.Location, c.ReadOnly, map[string]string{}}
	}
	return mountBody{c.Name, c.Location, c.ReadOnly, c.Properties}
}

func listMounts(s *session.Session, _ http.ResponseWriter, _ *http.Request) (any, error) {
	all, err := s.Mounts()
	mounts := []mountBody{}
	for _, c := range all {
		mounts = append(mounts, mountOf(c))
	}
	return map[string]any{"mounts": mounts}, err
}

// define runs a statement for a request, whose sender has not seen its text.
func define(s *session.Session, r *http.Request, statement string) (any, error) {
	if _, err := s.Query(r.Context(), statement); err != nil {
		return nil, fault.New(fault.From(err).Class, "%s", fault.From(err).Message)
	}
	return map[string]string{"name": r.PathValue("name")}, nil
}

func (a *API) putMount(s *session.Session, w http.ResponseWriter, r *http.Request) (any, error) {
	var body mountBody
	if err := a.readJSON(w, r, `{"url": "s3://bucket/prefix", "readOnly": false, "options": {}}`, &body); err != nil {
		return nil, err
	}
	return define(s, r, syntax.PrintMount(&catalog.Connection{Name: r.PathValue("name"), Location: body.URL, ReadOnly: body.ReadOnly, Properties: body.Options}))
}

func deleteMount(s *session.Session, _ http.ResponseWriter, r *http.Request) (any, error) {
	return define(s, r, "DROP MOUNT "+syntax.QuoteName(r.PathValue("name")))
}

func selectionOf(s *session.Session, r *http.Request) (*warm.Selection, error) {
	asked := r.URL.Query()
	return s.Select(session.Target{Path: asked.Get("path"), Table: asked.Get("table"), Partitions: asked["partition"]})
}

func (a *API) listFiles(s *session.Session, _ http.ResponseWriter, r *http.Request) (any, error) {
	type item struct {
		Name        string    `json:"name"`
		Folder      bool      `json:"folder"`
		Bytes       int64     `json:"bytes"`
		CachedBytes int64     `json:"cachedBytes"`
		Pinned      bool      `json:"pinned"`
		Modified    time.Time `json:"modified,omitzero"`
	}
	selection, err := s.Select(session.Target{Path: r.URL.Query().Get("path")})
	if err != nil {
		return nil, err
	}
	files, err := selection.List(r.Context())
	items := []item{}
	for _, file := range files {
		next := item{Name: path.Base(file.Key), Folder: file.Folder, Modified: file.Modified.UTC(), Pinned: a.service.Keeper.IsPinned(file.Name)}
		if !file.Folder {
			next.Bytes, next.CachedBytes = file.Size, file.Cached()
		}
		items = append(items, next)
	}
	return map[string]any{"files": items}, err
}

func cacheStatus(s *session.Session, _ http.ResponseWriter, r *http.Request) (any, error) {
	selection, err := selectionOf(s, r)
	if err != nil {
		return nil, err
	}
	return selection.Status(r.Context())
}

func (a *API) startJob(action warm.Action, s *session.Session, w http.ResponseWriter, r *http.Request) (any, error) {
	var target session.Target
	if err := a.readJSON(w, r, `{"path": "/mount/prefix"} or {"table": "catalog.db.t", "partitions": ["day=2026-01-31"]}`, &target); err != nil {
		return nil, err
	}
	job, err := s.StartJob(action, target)
	if err != nil {
		return nil, err
	}
	if r.URL.Query().Get("wait") == "true" {
		return await(r, job)
	}
	progress, _ := job.Progress() // it has the message
	return accepted{progress}, nil
}

func await(r *http.Request, job *warm.Job) (any, error) {
	select {
	case <-job.Done:
		return job.Progress()
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

func followJob(s *session.Session, _ http.ResponseWriter, r *http.Request) (any, error) {
	job, err := s.Job(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	if r.Method == http.MethodDelete {
		job.Cancel()
		_, _ = await(r, job) // its state tells
	}
	progress, _ := job.Progress() // it has the message
	return progress, nil
}

func listVisits(s *session.Session, _ http.ResponseWriter, _ *http.Request) (any, error) {
	type item struct {
		Table     string `json:"table"`
		Partition string `json:"partition"`
		Day       string `json:"day"`
		Visits    uint32 `json:"visits"`
	}
	counts, err := s.Visits()
	items := []item{}
	for _, c := range counts {
		items = append(items, item{c.String(), c.Partition, c.Day, c.Visits})
	}
	return map[string]any{"visits": items}, err
}

func importVisits(s *session.Session, w http.ResponseWriter, r *http.Request) (any, error) {
	renamed := map[string]string{}
	for _, pair := range r.URL.Query()["catalog"] {
		theirs, ours, found := strings.Cut(pair, ":")
		if renamed[theirs] = ours; !found {
			return nil, fault.New(fault.Invalid, "catalog must be like hive:lake, which gives Trino's name and then Freshet's")
		}
	}
	return s.ImportTrinoLog(r.Context(), http.MaxBytesReader(w, r.Body, maxLogBytes), renamed)
}
