package test

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

func TestTheIcebergCatalogFollowsGrants(t *testing.T) {
	t.Parallel()
	s := start(t)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE DATABASE closed", "CREATE TABLE a AS SELECT 1 k", "CREATE TABLE b LIKE a", "CREATE TABLE unpublished LIKE a", "ALTER TABLE a PUBLISH",
		"ALTER TABLE b PUBLISH", "CREATE USER u IDENTIFIED BY 'p'", "GRANT SELECT ON a TO u", "GRANT SELECT ON unpublished TO u", "GRANT INSERT ON b TO u"))
	grant := func(form url.Values) (header []string, answer string) {
		answer = s.request("POST", "/iceberg/v1/oauth/tokens", "", form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
		var granted struct {
			Token string `json:"access_token"`
		}
		check(t, json.Unmarshal([]byte(answer[len("200 "):]), &granted))
		return []string{"Authorization", "Bearer " + granted.Token}, answer
	}
	exchange := func(header []string) ([]string, string) {
		return grant(url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:token-exchange"}, "subject_token": {strings.TrimPrefix(header[1], "Bearer ")}})
	}
	_, refusal := grant(url.Values{"grant_type": {"client_credentials"}, "client_id": {"u"}, "client_secret": {"wrong"}})
	contains(t, refusal, `401 {"error":"invalid_client"`)
	first, _ := grant(url.Values{"grant_type": {"client_credentials"}, "client_id": {"u"}, "client_secret": {"p"}})
	token, _ := exchange(first)
	get := func(path string) string { return s.request("GET", "/iceberg/v1/namespaces"+path, "", "", token...) }
	equal(t, get(""), `200 {"namespaces":[["test"]]}`)
	equal(t, get("/test/tables"), `200 {"identifiers":[{"name":"a","namespace":["test"]}]}`)
	contains(t, get("/test/tables/a"), `"format-version":2`)
	equal(t, s.request("HEAD", "/iceberg/v1/namespaces/test/tables/a", "", "", token...), "204")
	equal(t, get("/test/tables/b"), strings.Replace(get("/test/tables/absent"), "absent", "b", 1))
	equal(t, get("/closed"), strings.Replace(get("/absent"), "absent", "closed", 1))
	contains(t, s.request("DELETE", "/iceberg/v1/namespaces/test/tables/a", rig.Password, ""), `403 {"error":{"message":"this catalog is read-only`)

	// Its tokens open nothing else, and no other can be made to last by an exchange.
	contains(t, s.request("POST", "/api/query", "", `{"sql": "SELECT 1"}`, token...), "401 ")
	_, refusal = exchange(s.token("u", "p", ""))
	contains(t, refusal, "401 ")
	check(t, rig.Exec(db, "REVOKE SELECT ON a FROM u"))
	contains(t, get("/test/tables/a"), "404 ")
	check(t, rig.Exec(db, "ALTER USER u IDENTIFIED BY 'q'"))
	contains(t, get(""), `"type":"NotAuthorizedException","code":401`)
}
