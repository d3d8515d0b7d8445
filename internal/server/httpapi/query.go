package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/types"
)

// stallTimeout is how long a client may leave a result unread while it holds a snapshot.
const stallTimeout = 10 * time.Minute

type queryRequest struct {
	SQL      string `json:"sql"`
	Database string `json:"database"`
	Session  string `json:"session"`
}

func (a *API) readQuery(w http.ResponseWriter, r *http.Request) (request queryRequest, err error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(a.service.MaxStatementBytes)))
	if err != nil {
		return request, err
	}
	// The decoder would replace bad bytes, and the statement then store the replacements.
	if !utf8.Valid(body) {
		return request, fault.New(fault.BadValue, "the body is not valid UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&request); err == nil && request.SQL == "" {
		err = errors.New("sql is missing")
	}
	if err != nil {
		return request, fault.New(fault.Invalid, `the body must be like {"sql": "SELECT 1"}: %v`, err)
	}
	return request, nil
}

func (a *API) query(w http.ResponseWriter, r *http.Request, user string) error {
	request, err := a.readQuery(w, r)
	if err != nil {
		return err
	}
	var format encoder = &jsonEncoder{}
	if accept := r.Header.Get("Accept"); strings.Contains(accept, "text/csv") {
		format = &csvEncoder{}
	} else if strings.Contains(accept, "arrow") {
		return fault.New(fault.Unsupported, "Arrow results are not supported; accept application/json or text/csv")
	}
	s, done, err := a.sessionFor(r, user, request.Session)
	if err != nil {
		return err
	}
	defer done()
	statement, err := s.Parse(request.SQL)
	if err != nil {
		return err
	}
	if request.Session == "" && statement.ControlsTransaction() {
		return fault.New(fault.Invalid, "a transaction needs a session; open one with POST /api/sessions")
	}
	if request.Database != "" {
		if err := s.Use(request.Database); err != nil {
			return err
		}
	}
	result, err := s.Execute(r.Context(), statement, nil)
	if err != nil {
		return err
	}
	defer result.Close()
	return a.stream(w, result, format)
}

func (a *API) sessionFor(r *http.Request, user, id string) (*session.Session, func(), error) {
	if id != "" {
		return a.sessions.borrow(id, user)
	}
	s := a.newSession(r, user)
	return s, s.Close, nil
}

// encoder appends a result in one format.
type encoder interface {
	contentType() string
	begin(dst []byte, columns []session.Column) []byte
	row(dst []byte, row types.Row) []byte
	// end closes the result. It returns false if the format cannot carry the failure.
	end(dst []byte, affected int64, failure *problem) ([]byte, bool)
}

func (a *API) stream(w http.ResponseWriter, result *session.Result, format encoder) error {
	rows, err := result.Next()
	if err != nil {
		return err
	}
	setContentType(w, format.contentType())
	out := format.begin(nil, result.Columns)
	send := func() {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stallTimeout))
		if _, err := w.Write(out); err != nil {
			panic(http.ErrAbortHandler)
		}
		out = out[:0]
	}
	for ; len(rows) > 0; rows, err = result.Next() {
		for _, row := range rows {
			out = format.row(out, row)
		}
		send()
	}
	var failure *problem
	if err != nil {
		_, description := a.describe(err)
		failure = &description
	}
	out, ok := format.end(out, result.Affected, failure)
	if !ok {
		panic(http.ErrAbortHandler) // a cut connection cannot pass for a whole result
	}
	send()
	return nil
}
