package httpapi

import (
	"cmp"
	"net/http"

	"github.com/freshetdb/freshet/internal/fault"
)

type errorBody struct {
	Error problem `json:"error"`
}

type problem struct {
	// Code is the one that a MySQL client would get.
	Code    uint16 `json:"code"`
	Message string `json:"message"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
}

// statuses has the classes that are not a bad request.
var statuses = map[fault.Class]int{
	fault.Internal:           http.StatusInternalServerError,
	fault.Corrupt:            http.StatusInternalServerError,
	fault.Unauthenticated:    http.StatusUnauthorized,
	fault.AccessDenied:       http.StatusForbidden,
	fault.Timeout:            http.StatusGatewayTimeout,
	fault.Remote:             http.StatusBadGateway,
	fault.Stale:              http.StatusBadGateway,
	fault.FileExists:         http.StatusConflict,
	fault.NotEmpty:           http.StatusConflict,
	fault.Conflict:           http.StatusConflict,
	fault.TooLarge:           http.StatusRequestEntityTooLarge,
	fault.OutOfMemory:        http.StatusServiceUnavailable,
	fault.Lost:               http.StatusServiceUnavailable,
	fault.Deposed:            http.StatusServiceUnavailable,
	fault.Unavailable:        http.StatusServiceUnavailable,
	fault.Cancelled:          http.StatusServiceUnavailable,
	fault.TooManyConnections: http.StatusServiceUnavailable,
	fault.DiskFull:           http.StatusInsufficientStorage,
	fault.Busy:               http.StatusTooManyRequests,
	fault.TooManyFailures:    http.StatusTooManyRequests,
}

func (a *API) describe(err error) (int, problem) {
	failure := fault.From(err)
	status := cmp.Or(statuses[failure.Class], http.StatusBadRequest)
	if status == http.StatusInternalServerError {
		a.logger.Error("a request failed", "cause", err)
	}
	return status, problem{failure.Class.Code(), failure.Error(), failure.Line, failure.Column}
}

func (a *API) writeError(w http.ResponseWriter, err error) {
	status, description := a.describe(err)
	if status == http.StatusUnauthorized {
		w.Header()["Www-Authenticate"] = []string{`Basic realm="Freshet", charset="UTF-8"`, `Bearer realm="Freshet"`}
	}
	writeJSON(w, status, errorBody{description})
}
