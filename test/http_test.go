package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

// request returns a response's status and body, with a space between. Headers are names and values in turn.
func (s *server) request(method, path, password, body string, headers ...string) string {
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.HTTPAddress.String()+path, strings.NewReader(body))
	check(s.t, err)
	if password != "" {
		request.SetBasicAuth("root", password)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return "cut off"
	}
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", string(content)))
}

func TestHTTP(t *testing.T) {
	t.Parallel()
	s := start(t)
	post := func(body string, headers ...string) string {
		return s.request("POST", "/api/query", rig.Password, body, headers...)
	}
	equal(t, s.request("GET", "/api/health", "", ""), `200 {"status":"OK"}`)
	contains(t, s.request("POST", "/api/query", "", `{"sql": "SELECT 1"}`), "401 ")
	contains(t, s.request("POST", "/api/query", "wrong", `{"sql": "SELECT 1"}`), "401 ")
	contains(t, post(`{"sql": "SELECT 1"}`, "Sec-Fetch-Site", "cross-site"), "403 ")

	post(`{"sql": "CREATE DATABASE test"}`)
	post(`{"sql": "CREATE TABLE test.t (k BIGINT, m DECIMAL(20,2), s STRING, day DATE)"}`)
	equal(t, post(`{"sql": "INSERT INTO t VALUES (1, 0.1, '<b>', '2026-01-02')", "database": "test"}`), `200 {"columns":[],"types":[],"rows":[],"affected":1}`)
	equal(t, post(`{"sql": "SELECT k, m, s, day, NULL AS n FROM test.t"}`), `200 {"columns":["k","m","s","day","n"],`+
		`"types":["bigint","decimal(20,2)","varchar(65533)","date","null"],"rows":[[1,"0.10","\u003cb\u003e","2026-01-02",null]]}`)
	equal(t, post(`{"sql": "SELECT nope"}`), `400 {"error":{"message":"Unknown column 'nope' (line 1, column 8)","line":1,"column":8}}`)
	contains(t, post(`SELECT 1`), "400 ")
	contains(t, post("{\"sql\": \"SELECT '\xff'\"}"), "not valid UTF-8")
	contains(t, post(`{"sql": "SELECT '`+strings.Repeat("x", 33<<20)+`'"}`), "413 ")

	// A transaction needs a session, and ends with it.
	contains(t, post(`{"sql": "ROLLBACK"}`), "needs a session")
	var opened struct{ ID string }
	check(t, json.Unmarshal([]byte(strings.TrimPrefix(s.request("POST", "/api/sessions", rig.Password, ""), "201 ")), &opened))
	inSession := func(sql string) string { return post(fmt.Sprintf(`{"sql": %q, "session": %q}`, sql, opened.ID)) }
	inSession("BEGIN")
	contains(t, inSession("DELETE FROM test.t WHERE true"), `"affected":1`)
	equal(t, s.request("DELETE", "/api/sessions/"+opened.ID, rig.Password, ""), `200 {"rolledBack":true}`)
	contains(t, inSession("COMMIT"), "the session has ended")
	contains(t, post(`{"sql": "SELECT count(*) FROM test.t"}`), `"rows":[[1]]`)
}

func TestAnErrorAfterManyRowsIsNotLost(t *testing.T) {
	t.Parallel()
	s := start(t)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (v BIGINT)", "INSERT INTO t SELECT 1 FROM "+numbers(1_000_000), "INSERT INTO t VALUES (9223372036854775807)"))
	const query = "SELECT v + 1 FROM t"
	_, err := rig.Fetch(db, query)
	equal(t, code(err), 1264)
	body := s.request("POST", "/api/query", rig.Password, `{"sql": "`+query+`", "database": "test"}`)
	contains(t, body[len(body)-100:], `[2]],"error":{"message":"a computed value is out of`)
	equal(t, s.request("POST", "/api/query", rig.Password, `{"sql": "`+query+`", "database": "test"}`, "Accept", "text/csv"), "cut off")
}
