package metastore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
)

const (
	// levelSeparator is between the levels of a namespace in a URL. A database's name has points there.
	levelSeparator = "\x1f"
	// A listing may take as long as so many calls.
	listingPatience = 4
)

// REST is an Iceberg REST catalog.
type REST struct {
	URL, Warehouse string
	// Token is used as it is. Credential, which is a secret or id:secret, is exchanged for one at TokenURL.
	Token, Credential, Scope, TokenURL string
	// Vended asks for credentials with each table.
	Vended   bool
	Patience time.Duration

	web http.Client
	// base is the URL of the routes once the catalog has told it, and granted the token that it has given.
	base, granted atomic.Pointer[string]
}

// Open checks the settings. It makes no request.
func (r *REST) Open() error {
	r.URL = strings.TrimSuffix(r.URL, "/")
	r.TokenURL = cmp.Or(r.TokenURL, r.URL+"/v1/oauth/tokens")
	for _, text := range []string{r.URL, r.TokenURL} {
		if address, err := url.Parse(text); err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" || address.User != nil {
			return fault.New(fault.Invalid, "iceberg.catalog.uri must be like https://host/iceberg, without credentials")
		}
	}
	r.web = http.Client{
		Transport: http.DefaultTransport.(*http.Transport).Clone(), Timeout: r.Patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return nil
}

// Close ends the idle connections.
func (r *REST) Close() { r.web.CloseIdleConnections() }

// send returns the status of a request, whose answer it decodes.
func (r *REST) send(request *http.Request, answer any) (status int, err error) {
	var body []byte
	response, err := r.web.Do(request)
	if err == nil {
		defer response.Body.Close()
		status = response.StatusCode
		body, err = io.ReadAll(io.LimitReader(response.Body, maxMessageBytes))
	}
	var refusal struct {
		Error       json.RawMessage
		Description string `json:"error_description"`
	}
	var detail struct{ Message string }
	switch title := "the catalog at " + r.URL; {
	case errors.Is(request.Context().Err(), context.Canceled):
		return 0, request.Context().Err()
	case errors.Is(err, context.DeadlineExceeded):
		return 0, fault.New(fault.Timeout, "%s did not answer within %v", title, r.Patience)
	case err != nil:
		return 0, fault.New(fault.Remote, "%s failed: %.500v", title, cmp.Or(errors.Unwrap(err), err))
	case status != http.StatusOK:
		_, _ = json.Unmarshal(body, &refusal), json.Unmarshal(refusal.Error, &detail) // the status may be all that it says
		return status, fault.New(fault.Remote, "%s answered %d: %.500s", title, status, cmp.Or(detail.Message, refusal.Description, http.StatusText(status)))
	case json.Unmarshal(body, answer) != nil:
		return status, fault.New(fault.Remote, "%s gave an answer that is cut short, or is not the protocol's", title)
	}
	return status, nil
}

func (r *REST) logIn(ctx context.Context) (*string, error) {
	form := url.Values{"grant_type": {"client_credentials"}, "client_secret": {r.Credential}, "scope": {cmp.Or(r.Scope, "catalog")}}
	if id, secret, found := strings.Cut(r.Credential, ":"); found {
		form["client_id"], form["client_secret"] = []string{id}, []string{secret}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.TokenURL, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	var answer struct {
		Token string `json:"access_token"`
	}
	if _, err := r.send(request, &answer); err != nil {
		return nil, err
	}
	r.granted.Store(&answer.Token)
	return &answer.Token, nil
}

// fetch logs in again if a token that was granted earlier is refused.
func (r *REST) fetch(ctx context.Context, address string, answer any) (status int, err error) {
	const expired = 419
	for token := r.granted.Load(); ; token = nil {
		fresh := token == nil
		if r.Credential == "" {
			token = &r.Token
		} else if fresh {
			if token, err = r.logIn(ctx); err != nil {
				return 0, err
			}
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return 0, err
		}
		if *token != "" {
			request.Header.Set("Authorization", "Bearer "+*token)
		}
		if r.Vended {
			request.Header.Set("X-Iceberg-Access-Delegation", "vended-credentials")
		}
		if status, err := r.send(request, answer); fresh || status != http.StatusUnauthorized && status != expired {
			return status, err
		}
	}
}

func (r *REST) get(ctx context.Context, route string, answer any) error {
	if r.base.Load() == nil {
		var config struct{ Defaults, Overrides struct{ Prefix string } }
		address := r.URL + "/v1/config"
		if r.Warehouse != "" {
			address += "?warehouse=" + url.QueryEscape(r.Warehouse)
		}
		if _, err := r.fetch(ctx, address, &config); err != nil {
			return err
		}
		r.base.Store(new(strings.TrimSuffix(r.URL+"/v1/"+cmp.Or(config.Overrides.Prefix, config.Defaults.Prefix), "/")))
	}
	status, err := r.fetch(ctx, *r.base.Load()+route, answer)
	if status == http.StatusNotFound {
		return ErrNotFound
	}
	return err
}

type page struct {
	Namespaces  [][]string
	Identifiers []struct{ Name string }
	Next        string `json:"next-page-token"`
}

func (r *REST) list(ctx context.Context, route string) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, listingPatience*r.Patience)
	defer cancel()
	for seen, token := map[string]bool{}, ""; !seen[token]; {
		var p page
		if err := r.get(ctx, route+"?pageToken="+url.QueryEscape(token), &p); err != nil {
			return nil, err
		}
		for _, levels := range p.Namespaces {
			names = append(names, strings.Join(levels, "."))
		}
		for _, table := range p.Identifiers {
			names = append(names, table.Name)
		}
		if seen[token], token = true, p.Next; token == "" {
			return names, nil
		}
	}
	return nil, fault.New(fault.Remote, "the catalog at %s goes on with a listing, but its next page is not a new one", r.URL)
}

func namespaceRoute(database string) string {
	return "/namespaces/" + url.PathEscape(strings.ReplaceAll(database, ".", levelSeparator))
}

// Databases lists the namespaces of the top level.
func (r *REST) Databases(ctx context.Context) ([]string, error) { return r.list(ctx, "/namespaces") }

// Tables lists those of a namespace.
func (r *REST) Tables(ctx context.Context, database string) ([]string, error) {
	return r.list(ctx, namespaceRoute(database)+"/tables")
}

// Loaded is a table as the catalog gives it.
type Loaded struct {
	Location    string `json:"metadata-location"`
	Metadata    json.RawMessage
	Config      map[string]string
	Credentials []struct{ Config map[string]string } `json:"storage-credentials"`
}

// Table loads one.
func (r *REST) Table(ctx context.Context, database, name string) (*Loaded, error) {
	if name == "." || name == ".." {
		return nil, ErrNotFound
	}
	loaded := &Loaded{}
	return loaded, r.get(ctx, namespaceRoute(database)+"/tables/"+url.PathEscape(name), loaded)
}
