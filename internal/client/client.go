// Package client calls a server's HTTP API.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/freshetdb/freshet/internal/fault"
)

// The forms in which a result can come.
const (
	JSON = "application/json"
	CSV  = "text/csv"
)

// Client is one user of a server, or of several with commas between their addresses.
type Client struct {
	Server, User, Password string

	web http.Client
}

// Trust has the client accept only the certificates that those in a PEM file have signed.
func (c *Client) Trust(path string) error {
	certificates, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	if c.web.Transport = transport; !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(certificates) {
		return fmt.Errorf("%s has no certificate in PEM form", path)
	}
	return nil
}

// Refusal is the server's own answer to a request that has failed. It wraps an error of the class that its code has.
type Refusal struct{ cause error }

func (r *Refusal) Error() string { return r.cause.Error() }

func (r *Refusal) Unwrap() error { return r.cause }

type problem struct {
	Code    uint16 `json:"code"`
	Message string `json:"message"`
}

func (c Client) call(ctx context.Context, method, path, accept string, body any) (io.ReadCloser, error) {
	content, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return c.send(ctx, method, path, map[string]string{"Content-Type": JSON, "Accept": accept}, bytes.NewReader(content))
}

func (c Client) send(ctx context.Context, method, path string, headers map[string]string, body io.Reader) (io.ReadCloser, error) {
	// A failure to connect would close it.
	if _, closes := body.(io.Closer); closes && len(c.Servers()) > 1 {
		body = io.NopCloser(body)
	}
	response, err := c.do(func(server string) (*http.Request, error) {
		request, err := http.NewRequestWithContext(ctx, method, server+path, body)
		if err != nil {
			return nil, err
		}
		if sized, known := body.(*io.SectionReader); known && sized.Size() > 0 {
			request.ContentLength = sized.Size()
		}
		request.SetBasicAuth(c.User, c.Password)
		for name, value := range headers {
			request.Header.Set(name, value)
		}
		return request, nil
	})
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("the statement was cancelled: %w", ctx.Err())
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach the server: %w", err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	// A load that is refused answers in its own form.
	var failure struct {
		Error   problem
		Message string
	}
	if json.NewDecoder(response.Body).Decode(&failure) != nil {
		return nil, fmt.Errorf("the server answered %s", response.Status)
	}
	if response.StatusCode == http.StatusUnauthorized {
		failure.Error.Message += "; set FRESHET_PASSWORD, or --data to the server's directory"
	}
	return nil, &Refusal{fault.New(fault.ClassOf(failure.Error.Code), "%s", failure.Error.Message+failure.Message)}
}

func (c Client) decode(ctx context.Context, method, path string, answer any) error {
	return c.exchange(ctx, method, path, nil, answer)
}

func (c Client) exchange(ctx context.Context, method, path string, request, answer any) error {
	body, err := c.call(ctx, method, path, JSON, request)
	if err != nil {
		return err
	}
	return decodeAll(body, answer)
}

func decodeAll(body io.ReadCloser, answer any) error {
	defer body.Close()
	return json.NewDecoder(body).Decode(answer)
}

// Query runs one statement outside any session, and returns its result in JSON.
func (c Client) Query(ctx context.Context, sql string) (io.ReadCloser, error) {
	return c.call(ctx, http.MethodPost, "/api/query", JSON, map[string]string{"sql": sql})
}

// Session runs statements that share a database, variables and a transaction.
type Session struct {
	client Client
	id     string
}

// Open starts a session.
func (c Client) Open(ctx context.Context) (*Session, error) {
	var opened struct{ ID string }
	err := c.decode(ctx, http.MethodPost, "/api/sessions", &opened)
	return &Session{c, opened.ID}, err
}

// Close ends the session, and reports whether that rolled back any writes.
func (s *Session) Close(ctx context.Context) (rolledBack bool, err error) {
	var closed struct{ RolledBack bool }
	err = s.client.decode(ctx, http.MethodDelete, "/api/sessions/"+s.id, &closed)
	return closed.RolledBack, err
}

// Stream runs a statement and returns its result as the server writes it.
func (s *Session) Stream(ctx context.Context, sql, form string) (io.ReadCloser, error) {
	return s.client.call(ctx, http.MethodPost, "/api/query", form, map[string]string{"sql": sql, "session": s.id})
}

// Summary is a result without its rows.
type Summary struct {
	Columns, Types []string
	Affected       int64
}

// Decode reads a result in JSON, passing each row to visit as it arrives. A value is a string, a json.Number or nil.
func Decode(body io.Reader, visit func(summary *Summary, row []any) error) (*Summary, error) {
	decoder := json.NewDecoder(body)
	decoder.UseNumber()
	summary, failure := &Summary{}, problem{}
	members := map[json.Token]any{"columns": &summary.Columns, "types": &summary.Types, "affected": &summary.Affected, "error": &failure}
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		var name json.Token
		switch name, err = decoder.Token(); {
		case name == "rows":
			err = decodeRows(decoder, func(row []any) error { return visit(summary, row) })
		case members[name] != nil:
			err = decoder.Decode(members[name])
		case err == nil:
			err = decoder.Decode(new(json.RawMessage))
		}
	}
	if err == nil {
		_, err = decoder.Token()
	}
	if failure.Message != "" {
		return nil, errors.New(failure.Message)
	}
	return summary, err
}

func decodeRows(decoder *json.Decoder, visit func(row []any) error) error {
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		var row []any
		if err = decoder.Decode(&row); err == nil {
			err = visit(row)
		}
	}
	if err == nil {
		_, err = decoder.Token()
	}
	return err
}
