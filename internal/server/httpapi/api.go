// Package httpapi serves the HTTP API.
package httpapi

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/session"
)

// API is the handler of every route.
type API struct {
	http.Handler
	service  *session.Service
	logger   *slog.Logger
	sessions sessions
}

// New returns the API. It must be closed once no request is running.
func New(service *session.Service, logger *slog.Logger) *API {
	a := &API{service: service, logger: logger, sessions: sessions{open: map[string]*keptSession{}}}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /api/health", a.health)
	routes.Handle("POST /api/query", a.authenticated(a.query))
	routes.Handle("POST /api/sessions", a.authenticated(a.openSession))
	routes.Handle("DELETE /api/sessions/{id}", a.authenticated(a.closeSession))
	// A browser that remembers the password would otherwise run any other site's SQL.
	a.Handler = http.NewCrossOriginProtection().Handler(routes)
	return a
}

// Close ends the sessions that clients left open.
func (a *API) Close() { a.sessions.closeAll() }

func (a *API) health(w http.ResponseWriter, _ *http.Request) {
	if a.service.Store.Health() != nil {
		a.writeError(w, fault.New(fault.Unavailable, "the server takes no writes; see its log"))
		return
	}
	writeJSON(w, http.StatusOK, map[string]string{"status": "OK"})
}

// authenticated passes a request on with its user, and writes the error that the handler returns.
func (a *API) authenticated(handle func(w http.ResponseWriter, r *http.Request, user string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		if !a.service.Verifier(user).Accepts(password) {
			w.Header().Set("WWW-Authenticate", `Basic realm="Freshet", charset="UTF-8"`)
			writeJSON(w, http.StatusUnauthorized, errorBody{problem{Message: "wrong or missing user name or password"}})
		} else if err := handle(w, r, user); err != nil {
			a.writeError(w, err)
		}
	}
}

func (a *API) newSession(r *http.Request, user string) *session.Session {
	s := a.service.Open()
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	s.LogIn(user, host, nil)
	return s
}

type errorBody struct {
	Error problem `json:"error"`
}

type problem struct {
	Message string `json:"message"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
}

// statuses has the classes that are not a bad request.
var statuses = map[fault.Class]int{
	fault.Internal:     http.StatusInternalServerError,
	fault.Corrupt:      http.StatusInternalServerError,
	fault.AccessDenied: http.StatusForbidden,
	fault.Conflict:     http.StatusConflict,
	fault.OutOfMemory:  http.StatusServiceUnavailable,
	fault.Unavailable:  http.StatusServiceUnavailable,
	fault.DiskFull:     http.StatusInsufficientStorage,
	fault.Busy:         http.StatusTooManyRequests,
	fault.Cancelled:    http.StatusServiceUnavailable,
}

func (a *API) describe(err error) (int, problem) {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return http.StatusRequestEntityTooLarge, problem{Message: err.Error()}
	}
	failure := fault.From(err)
	status, ok := statuses[failure.Class]
	if !ok {
		status = http.StatusBadRequest
	} else if status == http.StatusInternalServerError {
		a.logger.Error("a request failed", "cause", err)
	}
	return status, problem{failure.Error(), failure.Line, failure.Column}
}

func (a *API) writeError(w http.ResponseWriter, err error) {
	status, description := a.describe(err)
	writeJSON(w, status, errorBody{description})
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
