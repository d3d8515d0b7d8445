package test

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/getkin/kin-openapi/openapi3"

	"github.com/freshetdb/freshet/test/rig"
)

// request returns a response's status and body, with a space between. Headers are names and values in turn.
func (s *server) request(method, path, password, body string, headers ...string) string {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, strings.NewReader(body))
	check(s.t, err)
	if password != "" {
		request.SetBasicAuth("root", password)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.web.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return "cut off"
	}
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", string(content)))
}

// as returns the header of a user's password; none without a user.
func as(user, password string) []string {
	if user == "" {
		return nil
	}
	return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))}
}

// token returns the header of a new token.
func (s *server) token(user, password, body string) []string {
	var issued struct{ Token string }
	check(s.t, json.Unmarshal([]byte(strings.TrimPrefix(s.request("POST", "/api/tokens", "", body, as(user, password)...), "201 ")), &issued))
	return []string{"Authorization", "Bearer " + issued.Token}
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
	equal(t, post(`{"sql": "SELECT nope"}`), `400 {"error":{"code":1054,"message":"Unknown column 'nope' (line 1, column 8)","line":1,"column":8}}`)
	contains(t, post(`SELECT 1`), "400 ")
	contains(t, post("{\"sql\": \"SELECT '\xff'\"}"), "not valid UTF-8")
	contains(t, post(`{"sql": "SELECT '`+strings.Repeat("x", 33<<20)+`'"}`), "413 ")

	contains(t, post(`{"sql": "SELECT ?, ?, ?, ?, ?, ?", "parameters": [12345678901234567890.25, "'; --", null, true, -1e3, {"a": [1]}]}`),
		`"rows":[["12345678901234567890.25","'; --",null,1,-1000,"{\"a\": [1]}"]]`)
	contains(t, post(`{"sql": "SELECT ?"}`), "has 1 parameters, but 0")
	contains(t, post(`{"sql": "SELECT ?", "parameters": [1e999]}`), "parameter 1")
	contains(t, post(`{"sql": "SELECT sleep(60)", "timeout": 0.01}`), `504 {"error":{"code":3024`)
	contains(t, post(`{"sql": "INSERT INTO test.t (k) SELECT sleep(60)", "timeout": 0.01}`), `504 {"error":{"code":3024`)
	contains(t, s.request("GET", "/api/query", rig.Password, ""), `405 {"error":{"code":`)
	contains(t, s.request("GET", "/api/nothing", rig.Password, ""), `404 {"error":{"code":`)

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
	contains(t, body[len(body)-120:], `[2]],"error":{"code":1264,"message":"a computed value is out of`)
	equal(t, s.request("POST", "/api/query", rig.Password, `{"sql": "`+query+`", "database": "test"}`, "Accept", "text/csv"), "cut off")
}

func TestTokens(t *testing.T) {
	t.Parallel()
	s := start(t)
	root := s.login("root", rig.Password)
	check(t, rig.Exec(root, "CREATE USER u IDENTIFIED BY 'p'"))
	status := func(header []string) string {
		return s.request("POST", "/api/query", "", `{"sql": "SELECT 1"}`, header...)[:3]
	}
	token, brief := s.token("u", "p", ""), s.token("u", "p", `{"expiresIn": 0.05}`)
	eventually(t, "a token expired", func() bool { return status(brief) == "401" })
	equal(t, status(token), "200")
	contains(t, s.request("POST", "/api/tokens", "", "", token...), "403 ")
	contains(t, s.request("POST", "/api/query", "", `{"sql": "CREATE ACCESS KEY"}`, token...), "403 ")
	contains(t, s.request("POST", "/api/tokens", rig.Password, `{"expiresIn": 1e9}`), "400 ")
	claim, _, _ := strings.Cut(s.token("root", rig.Password, "")[1], ".")
	equal(t, status([]string{token[0], claim + path.Ext(token[1])}), "401")
	check(t, rig.Exec(root, "ALTER USER u IDENTIFIED BY 'q'"))
	equal(t, status(token), "401")
	check(t, rig.Exec(root, "DROP USER u", "CREATE USER u IDENTIFIED BY 'p'"))
	equal(t, status(token), "401")
}

func TestEachRouteIsDescribedAndGuarded(t *testing.T) {
	t.Parallel()
	s := start(t)
	check(t, rig.Exec(s.guard("zq"), "CREATE USER u IDENTIFIED BY 'p'", "GRANT SELECT, INSERT, DELETE ON zq.zqm TO zq", "ALTER TABLE zq.zqm PUBLISH",
		"CREATE MOUNT zqf LOCATION '"+s.ImportDir()+"'", "GRANT READ ON MOUNT zqf TO zq"))
	description, err := openapi3.NewLoader().LoadFromData([]byte(strings.TrimPrefix(s.request("GET", "/api/openapi.json", rig.Password, ""), "200 ")))
	check(t, err)
	check(t, description.Validate(t.Context()))
	var opened struct{ ID string }
	check(t, json.Unmarshal([]byte(strings.TrimPrefix(s.request("POST", "/api/sessions", "", "", as("zq", "zq")...), "201 ")), &opened))
	// The statuses are for nobody, for a user without privileges, and for the owner.
	calls := map[string]struct{ body, statuses string }{
		"GET /api/health":           {"", "200 200 200"},
		"GET /api/openapi.json":     {"", "401 200 200"},
		"POST /api/query":           {`{"sql": "SELECT ?, zqv FROM zq.zqt", "parameters": [null], "timeout": 60, "database": "zq", "session": ""}`, "401 403 200"},
		"POST /api/sessions":        {"", "401 201 201"},
		"DELETE /api/sessions/{id}": {"", "401 400 200"},
		"POST /api/tokens":          {`{"expiresIn": 5}`, "401 201 201"},
		"POST /api/backup":          {"{}", "401 403 403"},
		"POST /api/cluster/beat":    {"", "403 403 403"},

		"PUT /api/{db}/{table}/_stream_load": {"", "401 403 200"},
		"GET /api/{db}/get_load_state":       {"", "401 403 200"},
		"GET /api/_load_error_log":           {"", "401 400 400"},
		"POST /api/transaction/begin":        {"", "401 403 200"},
		"PUT /api/transaction/load":          {"", "401 403 200"},
		"POST /api/transaction/prepare":      {"", "401 403 200"},
		"POST /api/transaction/commit":       {"", "401 403 200"},
		"POST /api/transaction/rollback":     {"", "401 403 200"},

		"GET /api/mounts":             {"", "401 200 200"},
		"PUT /api/mounts/{name}":      {`{"url": "file:///", "readOnly": true, "options": {}}`, "401 403 403"},
		"DELETE /api/mounts/{name}":   {"", "401 403 403"},
		"GET /api/files":              {"", "401 403 200"},
		"GET /api/cache/status":       {"", "401 403 200"},
		"POST /api/cache/load":        {`{"path": "/zqf"}`, "401 403 202"},
		"POST /api/cache/free":        {`{"path": "/zqf"}`, "401 403 403"},
		"POST /api/cache/pin":         {`{"path": "/zqf"}`, "401 403 403"},
		"POST /api/cache/unpin":       {`{"table": "c.d.t", "partitions": ["p=1"]}`, "401 403 403"},
		"GET /api/cache/jobs/{id}":    {"", "401 400 400"},
		"DELETE /api/cache/jobs/{id}": {"", "401 400 400"},
		"GET /api/cache/hot-tables":   {"", "401 200 200"},
		"POST /api/cache/hot-tables":  {"", "401 403 403"},

		"GET /api/fs/entry":    {"", "401 403 200"},
		"GET /api/fs/entries":  {"", "401 403 200"},
		"GET /api/fs/content":  {"", "401 403 400"},
		"PUT /api/fs/content":  {"", "401 403 403"},
		"PATCH /api/fs/entry":  {"", "401 403 403"},
		"DELETE /api/fs/entry": {"", "401 403 403"},
		"POST /api/fs/folder":  {"", "401 403 403"},
		"POST /api/fs/rename":  {"", "401 403 403"},

		"POST /iceberg/v1/oauth/tokens":                         {"", "400 400 400"},
		"GET /iceberg/v1/config":                                {"", "401 200 200"},
		"GET /iceberg/v1/namespaces":                            {"", "401 200 200"},
		"GET /iceberg/v1/namespaces/{namespace}":                {"", "401 404 200"},
		"GET /iceberg/v1/namespaces/{namespace}/tables":         {"", "401 404 200"},
		"GET /iceberg/v1/namespaces/{namespace}/tables/{table}": {"", "401 404 200"},
	}
	paths := strings.NewReplacer("{id}", opened.ID, "{db}", "zq", "{namespace}", "zq", "{table}", "zqm", "_state", "_state?label=l",
		"{name}", "zqf", "/files", "/files?path=/zqf", "/status", "/status?path=/zqf",
		"/entries", "/entries?path=/zqf", "/entry", "/entry?path=/zqf/d", "/content", "/content?path=/zqf/d", "/folder", "/folder?path=/zqf/d", "/rename", "/rename?path=/zqf/d&to=/zqf/e")
	check(t, os.Mkdir(s.ImportDir()+"/d", 0o700))
	conforms := func(content openapi3.Content, text string) {
		var value any
		check(t, json.Unmarshal([]byte(text), &value))
		check(t, content.Get("application/json").Schema.Value.VisitJSON(value))
	}
	var described []string
	for pattern, item := range description.Paths.Map() {
		for method, operation := range item.Operations() {
			described = append(described, method+" "+pattern)
			call, statuses := calls[method+" "+pattern], []string{}
			if call.body != "" {
				conforms(operation.RequestBody.Value.Content, call.body)
			}
			for _, caller := range [][]string{nil, as("u", "p"), as("zq", "zq")} {
				status, body, _ := strings.Cut(s.request(method, paths.Replace(pattern), "", call.body, append(caller, "db", "zq", "table", "zqm", "label", "l")...), " ")
				conforms(cmp.Or(operation.Responses.Value(status), operation.Responses.Default()).Value.Content, body)
				statuses = append(statuses, status)
			}
			equal(t, method+" "+pattern+": "+strings.Join(statuses, " "), method+" "+pattern+": "+call.statuses)
		}
	}
	equal(t, slices.Sorted(slices.Values(described)), slices.Sorted(slices.Values(s.API.Routes)))
}

func TestArrowResults(t *testing.T) {
	t.Parallel()
	s := start(t)
	read := func(query string) (last string, rows int64) {
		request, err := http.NewRequestWithContext(t.Context(), "POST", s.URL+"/api/query", strings.NewReader(fmt.Sprintf(`{"sql": %q}`, query)))
		check(t, err)
		request.SetBasicAuth("root", rig.Password)
		request.Header.Set("Accept", "application/vnd.apache.arrow.stream")
		response, err := s.web.Do(request)
		check(t, err)
		defer response.Body.Close()
		reader, err := ipc.NewReader(response.Body)
		check(t, err)
		for reader.Next() {
			batch := reader.RecordBatch()
			rows, last = rows+batch.NumRows(), fmt.Sprint(batch.NewSlice(batch.NumRows()-1, batch.NumRows()).Columns())
		}
		check(t, reader.Err())
		return last, rows
	}
	for query, want := range map[string]string{
		"true, NULL, -1, 300, 70000, 5000000000, CAST(0.5 AS FLOAT), 1e-3, 'é', x'00'":          `[[true] [(null)] [-1] [300] [70000] [5000000000] [0.5] [0.001] ["é"] ["\x00"]]`,
		"-1.25, -170141183460469231731687303715884105727, DATE '1970-01-03', parse_json('[1]')": `[[-1.25] [-170141183460469231731687303715884105727] [1970-01-03] ["[1]"]]`,
		"CAST('1970-01-01 00:00:01.5' AS DATETIME), [[1, NULL], NULL], map{'a': 1, 'b': NULL}":  `[[1500000] [[[1 (null)] (null)]] [{["a" "b"] [1 (null)]}]]`,
		"named_struct('a', 1, 'b', ['x']), CAST(NULL AS STRUCT<a INT>)":                         `[{[1] [["x"]]} {[(null)]}]`,
	} {
		last, _ := read("SELECT " + query)
		equal(t, last, want)
	}
	last, rows := read("SELECT n FROM " + numbers(100_000) + " ORDER BY n")
	equal(t, fmt.Sprint(last, rows), "[[99999]]100000")
	_, rows = read("SELECT 1 LIMIT 0")
	equal(t, rows, 0)
}
