package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
	"uuid"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// A load has loadTimeout unless it asks for another time, of up to longestLoad. Its body may have maxBodyBytes.
const (
	loadTimeout  = 600 * time.Second
	longestLoad  = 3 * 24 * time.Hour
	maxBodyBytes = 10 << 30
)

// loadReply is the answer to a call of Stream Load, which has the status 200 also if the load fails.
type loadReply struct {
	TxnID                  int64 `json:"TxnId"`
	Label, Status, Message string
	ExistingJobStatus      string `json:",omitempty"`

	NumberTotalRows, NumberLoadedRows, NumberFilteredRows, NumberUnselectedRows, LoadBytes                    int64
	LoadTimeMs, BeginTxnTimeMs, StreamLoadPlanTimeMs, ReadDataTimeMs, WriteDataTimeMs, CommitAndPublishTimeMs int64

	ErrorURL string `json:",omitempty"`
}

// words are a protocol's Status for success, for failure and for a label that is taken.
type words struct{ good, bad, taken string }

var (
	loadWords        = words{"Success", "Fail", "Label Already Exists"}
	transactionWords = words{"OK", "FAILED", "LABEL_ALREADY_EXISTS"}
)

// loadCall is one such call.
type loadCall struct {
	loadReply
	*session.Session
	w  http.ResponseWriter
	r  *http.Request
	by caller
}

const redirected = "redirected"

func (a *API) loading(say words, handle func(*loadCall) error) handler {
	return func(w http.ResponseWriter, r *http.Request, by caller) error {
		if a.Redirects && r.Method == http.MethodPut && !r.URL.Query().Has(redirected) {
			w.Header().Set("Location", baseURL(r)+r.URL.EscapedPath()+"?"+redirected)
			w.WriteHeader(http.StatusTemporaryRedirect)
			return nil
		}
		s, done, err := a.sessionFor(by, "")
		if err != nil {
			return err
		}
		defer done()
		c, start := &loadCall{Session: s, w: w, r: r, by: by, TxnID: -1, Label: r.Header.Get("label"), Message: "OK"}, time.Now()
		status := http.StatusOK
		switch err := handle(c); {
		case err == nil:
			c.Status = say.good
		case fault.Is(err, fault.LabelTaken):
			c.Status, c.Message, c.TxnID, c.ExistingJobStatus = say.taken, err.Error(), -1, cmp.Or(c.ExistingJobStatus, "FINISHED")
		default:
			refused, cause := a.describe(err)
			if c.Status, c.Message = cmp.Or(c.Status, say.bad), cause.Message; refused == http.StatusForbidden {
				status = refused
			}
		}
		c.LoadTimeMs = time.Since(start).Milliseconds()
		// A client that sends all before it listens would otherwise meet a closed connection, and no answer.
		if r.Header.Get("Expect") == "" && status == http.StatusOK {
			_, _ = io.CopyN(io.Discard, r.Body, maxBodyBytes)
		}
		writeJSON(w, status, &c.loadReply)
		return nil
	}
}

func baseURL(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// duration reads a header of seconds.
func (c *loadCall) duration(name string, initial time.Duration) (time.Duration, error) {
	text := c.r.Header.Get(name)
	if text == "" {
		return initial, nil
	}
	count, err := strconv.ParseUint(text, 10, 31)
	if err != nil || count == 0 || seconds(float64(count)) > longestLoad {
		return 0, fault.New(fault.Invalid, "%s must be from 1 to %.0f seconds", name, longestLoad.Seconds())
	}
	return seconds(float64(count)), nil
}

// options returns the headers that say how to load, by their names in lower case.
func (c *loadCall) options() (map[string]string, error) {
	options, probe := map[string]string{}, syntax.NewLoad(syntax.Name{})
	for name, values := range c.r.Header {
		name = strings.ToLower(name)
		if known, err := probe.Option(name, values[0]); err != nil {
			return nil, err
		} else if known {
			options[name] = values[0]
		}
	}
	return options, nil
}

// claim begins a transaction under the call's label.
func (a *API) claim(c *loadCall, table catalog.Name) (*load.Transaction, error) {
	if err := c.MayLoad(table); err != nil {
		return nil, err
	}
	label, err := c.LabelOf(table.Database, c.Label)
	timeout, timeoutErr := c.duration("timeout", loadTimeout)
	idle, idleErr := c.duration("idle_transaction_timeout", 0)
	if err := cmp.Or(err, timeoutErr, idleErr); err != nil {
		return nil, err
	}
	t := &load.Transaction{Label: label, Owner: c.by.user.ID, Table: table, Deadline: time.Now().Add(timeout), Idle: idle}
	state, err := a.service.Loads.Begin(t)
	if c.TxnID = t.ID; state == load.Open {
		c.ExistingJobStatus = "RUNNING"
	}
	return t, err
}

// text returns the call's body, decompressed, and gives a transaction the call's options.
func (c *loadCall) text(t *load.Transaction) (io.Reader, error) {
	options, err := c.options()
	if err != nil {
		return nil, err
	}
	if t.Options != nil && !maps.Equal(options, t.Options) {
		return nil, fault.New(fault.Invalid, "each part of a transaction must come with the same options")
	}
	if t.Options = options; c.r.ContentLength > maxBodyBytes {
		return nil, errLargeBody
	}
	_ = http.NewResponseController(c.w).SetReadDeadline(t.Deadline)
	return format.Decompress(body{http.MaxBytesReader(c.w, c.r.Body, maxBodyBytes)}, cmp.Or(c.r.Header.Get("compression"), c.r.Header.Get("Content-Encoding")))
}

// receive adds the call's body to a transaction, as a file.
func (a *API) receive(c *loadCall, t *load.Transaction) error {
	start := time.Now()
	text, err := c.text(t)
	if err != nil {
		return err
	}
	part, err := a.service.Loads.Receive(text, true)
	if c.ReadDataTimeMs = time.Since(start).Milliseconds(); err == nil {
		t.Parts = append(t.Parts, part)
	}
	return err
}

// loadBody loads the call's body alone. Only Parquet must be whole first.
func (a *API) loadBody(c *loadCall, t *load.Transaction) error {
	start := time.Now()
	run := func(text load.Spool) error {
		c.ReadDataTimeMs = time.Since(start).Milliseconds()
		return c.run(t, &session.Input{Spools: []load.Spool{text}, Marks: t.Marks()})
	}
	if strings.EqualFold(c.r.Header.Get("format"), string(format.Parquet)) {
		if err := a.receive(c, t); err != nil {
			return err
		}
		return run(t.Parts[0])
	}
	text, err := c.text(t)
	if err != nil {
		return err
	}
	return a.service.Loads.Stream(text, run)
}

var errLargeBody = fault.New(fault.TooLarge, "the body of a load may have at most 10 GiB")

// body explains why a request's body ends early.
type body struct{ io.Reader }

func (b body) Read(into []byte) (int, error) {
	n, err := b.Reader.Read(into)
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case err == nil || err == io.EOF:
		return n, err
	case tooLarge:
		return n, errLargeBody
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, errLoadTimeout
	}
	return n, fault.New(fault.Cancelled, "the body was cut short")
}

var errLoadTimeout = fault.New(fault.Timeout, "the load ran past its timeout")

// run loads some of a transaction's parts, and puts the counts in the reply.
func (c *loadCall) run(t *load.Transaction, input *session.Input) error {
	statement := syntax.NewLoad(syntax.Name{Parts: []string{t.Table.Database, t.Table.Name}})
	for name, value := range t.Options {
		_, _ = statement.Option(name, value) // they were checked as they came
	}
	ctx, cancel := context.WithDeadlineCause(c.r.Context(), t.Deadline, errLoadTimeout)
	defer cancel()
	start := time.Now()
	err := c.Load(ctx, "STREAM LOAD "+t.Table.Database+"."+t.Table.Name+" WITH LABEL "+t.Name, statement, input)
	report := &input.Report
	c.NumberTotalRows, c.NumberFilteredRows, c.NumberUnselectedRows, c.LoadBytes = report.Total, report.Rejected, report.Unselected, input.Source.Bytes
	if c.WriteDataTimeMs = time.Since(start).Milliseconds(); err == nil {
		c.NumberLoadedRows, c.LoadBytes = report.Loaded(), max(c.LoadBytes, report.Bytes)
	}
	if report.Rejected > 0 {
		t.Report = *report
		if err != nil || !input.DryRun {
			c.ErrorURL = fmt.Sprint(baseURL(c.r), "/api/_load_error_log?file=", t.ID)
		}
	}
	return err
}

func (a *API) streamLoad(c *loadCall) error {
	if c.Label == "" {
		c.Label = uuid.NewV7().String() // in the order of time, which is cheapest to store
	}
	t, err := a.claim(c, catalog.Name{Database: c.r.PathValue("db"), Name: c.r.PathValue("table")})
	if err != nil {
		return err
	}
	err = a.loadBody(c, t)
	a.service.Loads.End(t, err != nil)
	return err
}

func (a *API) loadState(w http.ResponseWriter, r *http.Request, by caller) error {
	s, done, err := a.sessionFor(by, "")
	if err != nil {
		return err
	}
	defer done()
	label, err := s.LabelOf(r.PathValue("db"), r.URL.Query().Get("label"))
	if err != nil {
		return err
	}
	state, err := a.service.Loads.State(label)
	if err == nil {
		writeJSON(w, http.StatusOK, map[string]string{"state": state, "status": "OK", "msg": "Success"})
	}
	return err
}

func (a *API) errorLog(w http.ResponseWriter, r *http.Request, by caller) error {
	s, done, err := a.sessionFor(by, "")
	if err != nil {
		return err
	}
	defer done()
	id, _ := strconv.ParseInt(r.URL.Query().Get("file"), 10, 64)
	outcome, found := a.service.Loads.Outcome(func(o *load.Outcome) bool { return o.ID == id })
	if !found || !s.Oversees(outcome.Owner) {
		return fault.New(fault.UnknownFile, "there is no such error log; the latest thousand are kept until the server stops")
	}
	setContentType(w, "text/plain; charset=utf-8")
	for _, rejection := range outcome.Report.Rejections {
		_, _ = fmt.Fprintf(w, "Error: %v. Row: %s\n", rejection, strings.ReplaceAll(rejection.Text, "\n", `\n`)) // the client has left
	}
	return nil
}
