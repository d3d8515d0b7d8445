package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/lake"
	"github.com/freshetdb/freshet/internal/session"
)

const (
	// icebergPath is also the scope of the tokens that are good only there.
	icebergPath = "/iceberg"
	// servedPath is that of the same catalog for engines that read the files through the S3 API.
	servedPath = icebergPath + "/s3"
	oauthRoute = "POST /iceberg/v1/oauth/tokens"
	// maxFormBytes bounds a request for a token.
	maxFormBytes = 16 << 10
)

// icebergRoutes returns those of the REST catalog.
func (a *API) icebergRoutes() map[string]handler {
	return map[string]handler{
		oauthRoute:                                              a.grantToken,
		"GET /iceberg/v1/config":                                icebergConfig,
		"GET /iceberg/v1/namespaces":                            a.browsing(listNamespaces),
		"GET /iceberg/v1/namespaces/{namespace}":                a.browsing(loadNamespace),
		"GET /iceberg/v1/namespaces/{namespace}/tables":         a.browsing(listTables),
		"GET /iceberg/v1/namespaces/{namespace}/tables/{table}": a.browsing(a.loadTable),
	}
}

type served struct{}

// unserve gives a request under servedPath the route that it has under icebergPath, and a mark.
func unserve(r *http.Request) *http.Request {
	if strings.HasPrefix(r.URL.Path, servedPath+"/") {
		r = r.Clone(context.WithValue(r.Context(), served{}, true))
		r.URL.Path, r.URL.RawPath = strings.Replace(r.URL.Path, servedPath, icebergPath, 1), strings.Replace(r.URL.RawPath, servedPath, icebergPath, 1)
	}
	return r
}

// icebergError is a failure in the catalog's own shape.
type icebergError struct {
	Message string `json:"message"`
	Type    string `json:"type"`
	Code    int    `json:"code"`
}

func (e *icebergError) Error() string { return e.Message }

var icebergTypes = map[int]string{
	http.StatusBadRequest: "BadRequestException", http.StatusUnauthorized: "NotAuthorizedException", http.StatusForbidden: "ForbiddenException",
}

func isIceberg(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, icebergPath+"/") }

func (a *API) writeIcebergError(w http.ResponseWriter, err error) {
	failure, own := err.(*icebergError) //nolint:errorlint // it is never wrapped
	if !own {
		status, description := a.describe(err)
		if failure = (&icebergError{description.Message, icebergTypes[status], status}); failure.Type == "" {
			failure.Type = "ServiceFailureException"
		}
	}
	writeJSON(w, failure.Code, map[string]any{"error": failure})
}

// refuseIceberg answers what has no route.
func refuseIceberg(_ http.ResponseWriter, r *http.Request, _ caller) error {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return &icebergError{"this catalog has only namespaces and tables", "NoSuchViewException", http.StatusNotFound}
	}
	return fault.New(fault.AccessDenied, "this catalog is read-only; write through SQL")
}

// grantToken gives a token for a password, or for such a token that is still good. It authenticates by itself.
func (a *API) grantToken(w http.ResponseWriter, r *http.Request, _ caller) error {
	refuse := func(status int, code, description string) error {
		writeJSON(w, status, map[string]string{"error": code, "error_description": description})
		return nil
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	presented := r.Clone(r.Context())
	switch _, _, basic := r.BasicAuth(); r.PostFormValue("grant_type") {
	case "client_credentials":
		if name, password := r.PostFormValue("client_id"), r.PostFormValue("client_secret"); !basic {
			presented.SetBasicAuth(name, password)
		}
	case "urn:ietf:params:oauth:grant-type:token-exchange":
		if !basic {
			presented.Header.Set("Authorization", "Bearer "+r.PostFormValue("subject_token"))
		}
	default:
		return refuse(http.StatusBadRequest, "unsupported_grant_type", "the grant_type must be client_credentials, or a token exchange")
	}
	by, err := a.authenticate(presented)
	if err == nil && by.way != byPassword && by.way != byIcebergToken {
		err = fault.New(fault.Unauthenticated, "a token is given only for a password, or for one that was given here")
	}
	if err != nil {
		status, description := a.describe(err)
		return refuse(status, "invalid_client", description.Message)
	}
	writeJSON(w, http.StatusOK, map[string]any{
		"access_token": a.service.Vault.Token(by.user, time.Now().Add(tokenLife), icebergPath), "token_type": "bearer",
		"expires_in": int(tokenLife.Seconds()), "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
	})
	return nil
}

func icebergConfig(w http.ResponseWriter, _ *http.Request, _ caller) error {
	endpoints := []string{"GET /v1/{prefix}/namespaces", "GET /v1/{prefix}/namespaces/{namespace}/tables"}
	for _, path := range []string{"/v1/{prefix}/namespaces/{namespace}", "/v1/{prefix}/namespaces/{namespace}/tables/{table}"} {
		endpoints = append(endpoints, "GET "+path, "HEAD "+path)
	}
	writeJSON(w, http.StatusOK, map[string]any{"defaults": struct{}{}, "overrides": struct{}{}, "endpoints": endpoints})
	return nil
}

// browsing answers for a user who may enter the namespace, if the request has one.
func (a *API) browsing(answer func(*session.Session, *http.Request, []string) (any, error)) handler {
	return func(w http.ResponseWriter, r *http.Request, by caller) error {
		s, done, err := a.sessionFor(by, "")
		if err != nil {
			return err
		}
		defer done()
		namespaces, err := s.Namespaces()
		if err != nil {
			return err
		}
		if name := r.PathValue("namespace") + r.URL.Query().Get("parent"); name != "" && !slices.Contains(namespaces, name) && r.PathValue("table") == "" {
			return &icebergError{"there is no database " + name + " in which you have a privilege", "NoSuchNamespaceException", http.StatusNotFound}
		}
		body, err := answer(s, r, namespaces)
		if err == nil && r.Method == http.MethodHead {
			w.WriteHeader(http.StatusNoContent)
		} else if err == nil {
			writeJSON(w, http.StatusOK, body)
		}
		return err
	}
}

func listNamespaces(_ *session.Session, r *http.Request, names []string) (any, error) {
	namespaces := [][]string{}
	for i := 0; i < len(names) && r.URL.Query().Get("parent") == ""; i++ {
		namespaces = append(namespaces, names[i:i+1])
	}
	return map[string]any{"namespaces": namespaces}, nil
}

func loadNamespace(_ *session.Session, r *http.Request, _ []string) (any, error) {
	return map[string]any{"namespace": []string{r.PathValue("namespace")}, "properties": struct{}{}}, nil
}

func listTables(s *session.Session, r *http.Request, _ []string) (any, error) {
	names, err := s.PublishedTables(r.PathValue("namespace"))
	identifiers := []any{}
	for _, name := range names {
		identifiers = append(identifiers, map[string]any{"namespace": []string{r.PathValue("namespace")}, "name": name})
	}
	return map[string]any{"identifiers": identifiers}, err
}

func (a *API) loadTable(s *session.Session, r *http.Request, _ []string) (any, error) {
	name := catalog.Name{Database: r.PathValue("namespace"), Name: r.PathValue("table")}
	url, metadata, err := s.PublishedTable(r.Context(), name)
	if err == nil && metadata == nil {
		err = &icebergError{"there is no published table " + name.Database + "." + name.Name + " on which you have SELECT", "NoSuchTableException", http.StatusNotFound}
	}
	config := map[string]string{}
	if err == nil && r.Context().Value(served{}) != nil {
		url, config = lake.ServedURL(url), map[string]string{"s3.endpoint": a.service.Keeper.Endpoint, "s3.path-style-access": "true"}
		metadata, err = lake.ServedMetadata(metadata)
	}
	return map[string]any{"metadata-location": url, "metadata": json.RawMessage(metadata), "config": config}, err
}
