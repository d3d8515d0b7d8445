// Package httpapi serves the HTTP API.
package httpapi

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/session"
)

//go:embed openapi.json
var description []byte

// API is the handler of every route.
type API struct {
	// Routes has the pattern of each.
	Routes []string
	// Redirects has a load answered with 307 first.
	Redirects bool
	// ToLeader takes the requests that a follower passes on.
	ToLeader http.RoundTripper

	mux      *http.ServeMux
	origins  http.CrossOriginProtection
	service  *session.Service
	logger   *slog.Logger
	sessions sessions
}

// handler answers a request, except with an error, which it returns.
type handler func(w http.ResponseWriter, r *http.Request, by caller) error

const (
	healthRoute, describeRoute = "GET /api/health", "GET /api/openapi.json"
	queryRoute, tokenRoute     = "POST /api/query", "POST /api/tokens"
	openRoute, closeRoute      = "POST /api/sessions", "DELETE /api/sessions/{id}"
)

// New returns the API. It must be closed once no request is running.
func New(service *session.Service, logger *slog.Logger) *API {
	a := &API{mux: http.NewServeMux(), service: service, logger: logger, sessions: sessions{open: map[string]*keptSession{}}}
	routes := map[string]handler{
		healthRoute:        a.health,
		describeRoute:      describeAPI,
		queryRoute:         a.query,
		openRoute:          a.openSession,
		closeRoute:         a.closeSession,
		tokenRoute:         a.issueToken,
		"POST /api/backup": a.backUp,
		beatRoute:          a.beat,

		"PUT /api/{db}/{table}/_stream_load": a.loading(loadWords, a.streamLoad),
		"POST /api/transaction/begin":        a.loading(transactionWords, a.begin),
		"PUT /api/transaction/load":          a.loading(transactionWords, a.onTransaction(a.addPart)),
		"POST /api/transaction/prepare":      a.loading(transactionWords, a.onTransaction(a.prepare)),
		"POST /api/transaction/commit":       a.loading(transactionWords, a.onTransaction(a.commit)),
		"POST /api/transaction/rollback":     a.loading(transactionWords, a.onTransaction(a.rollback)),
		"GET /api/{db}/get_load_state":       a.loadState,
		"GET /api/_load_error_log":           a.errorLog,
	}
	maps.Copy(routes, a.icebergRoutes())
	maps.Copy(routes, a.cacheRoutes())
	maps.Copy(routes, a.fileRoutes())
	for pattern, handle := range routes {
		a.Routes = append(a.Routes, pattern)
		a.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { a.answer(w, r, handle) })
	}
	return a
}

func (a *API) answer(w http.ResponseWriter, r *http.Request, handle handler) {
	if err := a.serve(w, r, handle); err != nil && isIceberg(r) {
		a.writeIcebergError(w, err)
	} else if err != nil {
		a.writeError(w, err)
	}
}

// ServeHTTP implements http.Handler.
func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r = unserve(r)
	if refuse, pattern := a.mux.Handler(r); pattern == "" && isIceberg(r) {
		a.answer(w, r, refuseIceberg)
	} else if pattern == "" {
		refuse.ServeHTTP(restated{w}, r)
	} else {
		a.mux.ServeHTTP(w, r)
	}
}

// restated gives the router's own refusals the shape of every other error.
type restated struct{ http.ResponseWriter }

func (r restated) WriteHeader(status int) {
	writeJSON(r.ResponseWriter, status, errorBody{problem{Code: fault.Invalid.Code(), Message: http.StatusText(status) + "; /api/openapi.json lists the routes"}})
}

func (restated) Write(text []byte) (int, error) { return len(text), nil }

type surplus struct{}

// Surplus returns the context of a connection whose requests are refused, since there are too many.
func Surplus(ctx context.Context) context.Context { return context.WithValue(ctx, surplus{}, true) }

func (a *API) serve(w http.ResponseWriter, r *http.Request, handle handler) (err error) {
	if r.Context().Value(surplus{}) != nil {
		w.Header().Set("Connection", "close")
		return session.ErrTooManyConnections
	}
	// A browser that remembers the password would otherwise run any other site's SQL.
	if err := a.origins.Check(r); err != nil {
		return fault.New(fault.AccessDenied, "%v", err)
	}
	own := a.service.Replica
	if !own.Leads() && isLeaders(r) && r.Header.Get(cluster.ProofHeader) == "" {
		return a.pass(w, r)
	} else if isLeaders(r) {
		err = own.CheckLead(r.Context())
	}
	if r.Pattern != healthRoute && r.Pattern != beatRoute {
		if err = cmp.Or(err, own.Sync(r.Context(), false)); err != nil {
			return err
		}
	}
	var by caller
	if r.Pattern != healthRoute && r.Pattern != oauthRoute && r.Pattern != beatRoute {
		if by, err = a.authenticate(r); err != nil {
			return err
		}
	}
	w.Header().Set("Cache-Control", "no-store")
	return handle(w, r, by)
}

// Close ends the sessions that clients left open.
func (a *API) Close() { a.sessions.closeAll() }

func describeAPI(w http.ResponseWriter, _ *http.Request, _ caller) error {
	setContentType(w, "application/json")
	_, _ = w.Write(description) // the client has left
	return nil
}

func (a *API) health(w http.ResponseWriter, _ *http.Request, _ caller) error {
	if a.service.Store.Health() != nil {
		return fault.New(fault.Unavailable, "the server takes no writes; see its log")
	} else if err := a.service.Replica.Health(); err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, map[string]string{"status": "OK"})
	return nil
}

// readJSON decodes a request's body, of which example shows the form. An empty one sets nothing.
func (a *API) readJSON(w http.ResponseWriter, r *http.Request, example string, into any) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(a.service.MaxStatementBytes)))
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		return fault.New(fault.TooLarge, "the body is larger than max_allowed_packet, which is %d bytes", a.service.MaxStatementBytes)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fault.New(fault.Timeout, "the body took too long to arrive")
	case err != nil:
		return fault.New(fault.Invalid, "the body cannot be read: %v", err)
	case !utf8.Valid(body):
		// The decoder would replace bad bytes, and the statement then store the replacements.
		return fault.New(fault.BadValue, "the body is not valid UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(into); err == nil && decoder.More() {
		err = errors.New("more follows it")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return fault.New(fault.Invalid, "the body must be like %s: %v", example, err)
	}
	return nil
}

func setContentType(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	setContentType(w, "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has left
}
