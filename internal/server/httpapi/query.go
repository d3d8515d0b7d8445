package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/types"
)

// stallTimeout is how long a client may leave a result unread while it holds a snapshot.
const stallTimeout = 10 * time.Minute

// longestTimeout is a year, in seconds.
const longestTimeout = 365 * 24 * 60 * 60

type queryRequest struct {
	SQL, Database, Session string
	Parameters             []json.RawMessage
	Timeout                float64
}

func (a *API) readQuery(w http.ResponseWriter, r *http.Request) (request queryRequest, parameters []types.Constant, err error) {
	const example = `{"sql": "SELECT ?", "parameters": [1]}`
	switch err = a.readJSON(w, r, example, &request); {
	case err != nil:
	case request.SQL == "":
		err = fault.New(fault.Invalid, "the body must be like %s: sql is missing", example)
	case request.Timeout < 0 || request.Timeout > longestTimeout:
		err = fault.New(fault.Invalid, "the timeout must be from 0 to %d seconds", longestTimeout)
	}
	parameters = make([]types.Constant, len(request.Parameters))
	for i := 0; i < len(parameters) && err == nil; i++ {
		if parameters[i], err = parameterOf(request.Parameters[i]); err != nil {
			err = fault.New(fault.BadValue, "parameter %d: %v", i+1, err)
		}
	}
	return request, parameters, err
}

// parameterOf takes a number as SQL takes its digits, and so without rounding. An array or an object is its text.
func parameterOf(raw json.RawMessage) (types.Constant, error) {
	switch text := string(raw); raw[0] {
	case 'n':
		return types.Constant{}, nil
	case 't', 'f':
		return types.Constant{Type: types.Of(types.Boolean), Value: types.NewBool(raw[0] == 't')}, nil
	case '[', '{':
		return types.TextConstant(text), nil
	case '"':
		err := json.Unmarshal(raw, &text)
		return types.TextConstant(text), err
	default:
		return types.ParseNumber(text)
	}
}

func encoderFor(accept string) encoder {
	switch {
	case strings.Contains(accept, "text/csv"):
		return &csvEncoder{}
	case strings.Contains(accept, arrowStream):
		return &arrowEncoder{}
	}
	return &jsonEncoder{}
}

func (a *API) query(w http.ResponseWriter, r *http.Request, by caller) error {
	request, parameters, err := a.readQuery(w, r)
	if err != nil {
		return err
	}
	s, done, err := a.sessionFor(by, request.Session)
	if err != nil {
		return err
	}
	defer done()
	s.Delegated = by.way != byPassword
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
	ctx := r.Context()
	if timeout := seconds(request.Timeout); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fault.New(fault.Timeout, "the statement ran past its timeout of %v", timeout))
		defer cancel()
	}
	result, err := s.Execute(ctx, statement, parameters)
	if err != nil {
		return err
	}
	defer result.Close()
	return a.stream(w, result, encoderFor(r.Header.Get("Accept")))
}

func (a *API) sessionFor(by caller, id string) (*session.Session, func(), error) {
	if id != "" {
		return a.sessions.borrow(id, by.user.ID)
	}
	s := a.service.Open()
	return s, s.Close, s.LogIn(by.user, by.host, nil)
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
