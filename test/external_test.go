package test

import (
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	hms "github.com/beltran/gohive/hive_metastore"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

// What is known of a table with these properties stays until something says that it has changed.
const forever = `, "metastore_cache_ttl_sec" = "86400"`

// withHive returns a server whose catalog lake is a metastore's. The policy decides only when it is asked to.
func withHive(t *testing.T, properties string, options ...func(*node.Config)) (*server, *hive, *sql.DB) {
	t.Parallel()
	h, s := startHive(t), start(t, append(options, func(c *node.Config) { c.PolicyInterval = time.Hour })...)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, h.catalog("lake", properties)))
	return s, h, db
}

func cacheOf(bytes int64) func(*node.Config) { return func(c *node.Config) { c.CacheBytes = bytes } }

// answerTo returns a statement's rows, or its error.
func answerTo(client rig.Client, statement string) string {
	rows, err := rig.Fetch(client, statement)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(rows)
}

func TestExternalNamesAndStatements(t *testing.T) {
	s, h, db := withHive(t, "")
	h.create("t", textTable, "id int; s string; u uniontype<int,string>", "day date")
	h.write("t", "day=2026-01-01", "a", []byte("\ufeff1\x01one\r\n2\x01\\N\nx\n"))
	h.write("t", "day=2026-01-01", "_tmp/b", []byte("9\n"))
	h.write("t", "day=__HIVE_DEFAULT_PARTITION__", "union/c", []byte("3\x01it's"))
	h.create("hudi", [2]string{"org.apache.hudi.hadoop.HoodieParquetInputFormat", parquetTable[1]}, "id int", "")
	h.create("acid", parquetTable, "id int", "").Parameters["transactional"] = "true"
	h.create("odd", parquetTable, "id int; id2 int", "p int")
	h.write("odd", "p=1", "f", []byte("ORC and more ORC\x01"))
	h.write("odd", "p=2", "f", parquetOf(t, "SELECT 1.5 AS ID, 2 AS Id2", ""))
	h.create("local", textTable, "c char(5)", "").Sd.Location = "file:" + s.ImportDir()
	check(t, os.WriteFile(s.ImportDir()+"/f", []byte("ab   "), 0o600))
	c := session(t, db, "CREATE TABLE t (id INT PRIMARY KEY, own STRING)", "INSERT INTO t VALUES (1, 'ours')")
	for _, step := range [][2]string{
		{"SELECT id, s, day FROM lake.d.t ORDER BY id", "[[NULL NULL 2026-01-01] [1 one 2026-01-01] [2 NULL 2026-01-01] [3 it's NULL]]"},
		{"SELECT own, lake.d.t.s FROM t JOIN lake.d.t ON test.t.id = lake.d.t.id", "[[ours one]]"},
		{"SELECT * FROM lake.d.t", "the type of the column u is not supported"},
		{"SELECT * FROM lake.d.hudi", "the format HOODIEPARQUET is not supported"},
		{"SELECT * FROM lake.d.acid", "transactional"},
		{"SELECT * FROM lake.d.odd WHERE p = 1", "s3://b/odd/p=1/f is not a Parquet file that Freshet can read: it is in the format ORC"},
		{"SELECT * FROM lake.d.odd WHERE p = 2", "its field ID is not of a type that int can hold"},
		{"SELECT id2 FROM lake.D.Odd WHERE p = 2", "[[2]]"},
		{"SELECT c = 'ab' FROM lake.d.local", "[[1]]"},
		{"SELECT * FROM lake.d.none", "Table 'lake.d.none' doesn't exist"},
		{"SELECT * FROM none.d.t", "Unknown catalog 'none'"},
		{"SELECT id FROM lake.d.t FOR VERSION AS OF 1", "only on an Iceberg table"},
		{"SELECT id FROM lake.d.t FOR UPDATE", "cannot lock"},
		{"EXPLAIN SELECT id FROM lake.d.t WHERE day IS NULL", "[lake.d.t: 1 of 2 partitions, 1 of 1 listed files]"},
		{"INSERT INTO t SELECT id + 10, s FROM lake.d.t WHERE id > 1", "[]"},
		{"CREATE TABLE copied AS SELECT id, s, day FROM lake.d.t", "[]"},
		{"SELECT (SELECT count(*) FROM t), count(*) FROM copied", "[[3 4]]"},
		{"CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM lake.d.t", "an external table is not supported in a materialized view"},
		{"CREATE MATERIALIZED VIEW m REFRESH ASYNC AS SELECT count(*) FROM lake.d.t", "needs REFRESH ASYNC EVERY"},
		{"CREATE MATERIALIZED VIEW m REFRESH MANUAL AS SELECT count(*) n FROM lake.d.t", "[]"},
		{"SELECT * FROM m", "[[4]]"},
		{"SELECT TABLES, PARTITIONS FROM information_schema.query_log WHERE STATEMENT LIKE 'SELECT id2%'", "[[lake.d.odd lake.d.odd.p=2]]"},
		{"SHOW CATALOGS", "[lake Hive NULL]"},
		{"SHOW DATABASES FROM lake", "[[d] [information_schema]]"},
		{"SHOW TABLES FROM lake.none", "Unknown database 'lake.none'"},
		{"SHOW PARTITIONS FROM lake.d.t", "[day=2026-01-01 1 17 17 NULL]"},
		{"SELECT count(*) FROM lake.information_schema.columns", "[[10]]"},
		{"CACHE SELECT id FROM lake.d.t WHERE day > '2025-01-01' PROPERTIES ('verbose' = 'true')", "[[127.0.0.1 17 B 0 B "},
		{"CACHE SELECT count(*) FROM lake.d.t", "no grouping"},

		{"SET CATALOG lake", "[]"},
		{"SELECT catalog(), @@catalog, database()", "[[lake lake NULL]]"},
		{"USE d", "[]"},
		{"SHOW FULL TABLES LIKE 't'", "[[t BASE TABLE]]"},
		{"DESC t", "[day date YES"},
		{"SHOW CREATE TABLE t", "PARTITION BY (day)"},
		{"CREATE VIEW default_catalog.test.v AS SELECT max(id) m FROM t", "[]"},
		{"DROP TABLE test.t", "the catalog lake is external"},
		{"DELETE FROM t", "the catalog lake is external"},
		{"DROP DATABASE test", "the catalog lake is external"},
		{"SHOW PROCESSLIST", "root"},
		{"USE default_catalog.test", "[]"},
		{"SELECT m, (SELECT max(id) FROM t) FROM v", "[[3 13]]"},

		{`CREATE EXTERNAL CATALOG x PROPERTIES ("type" = "hudi")`, "is not supported"},
		{h.catalog("x", `, "typo" = "1"`), `the property "typo" is not supported`},
		{h.catalog("x", `, "aws.s3.use_instance_profile" = "true"`), "would lend you the server's credentials"},
		{"CREATE USER u IDENTIFIED BY 'p'", "[]"},
		{"GRANT SELECT ON lake.d.t TO u", "[]"},
		{"SHOW GRANTS FOR u", "lake GRANT SELECT ON TABLE `lake`.`d`.`t` TO"},
		{"GRANT INSERT ON lake.d.t TO u", "cannot be granted"},
		{"GRANT SELECT ON CATALOG default_catalog TO u", "cannot be granted"},
	} {
		if got := answerTo(c, step[0]); !strings.Contains(got, step[1]) {
			t.Errorf("%s gave %s, without %s", step[0], got, step[1])
		}
	}
	check(t, rig.Exec(c, "GRANT CREATE EXTERNAL CATALOG, URL ON SYSTEM TO u", "GRANT SELECT ON ALL CATALOGS TO u"))
	check(t, rig.Exec(s.login("u", "p"), h.catalog("own", "")))
	contains(t, answerTo(s.login("u", "p"), "SELECT * FROM own.d.local"), "defined with FILE")
	s.Restart()
	db = rig.Connect(s.Address(), "lake.d")
	defer db.Close()
	equal(t, ask(t, db, "SELECT count(*) FROM t WHERE id > ?", 1), "2")
	if text := ask(t, db, "SHOW CREATE CATALOG lake"); strings.Contains(text, "hush") || !strings.Contains(text, h.address) {
		t.Error(text)
	}
	check(t, rig.Exec(db, "DROP CATALOG lake"))
	left, _ := s.Service.Keeper.Cache.BytesOf(func(name string) bool { return strings.Contains(name, "/b/t/") })
	equal(t, left, 0)
	equal(t, len(h.keys("")), 5)
}

// fromREST makes the catalog rest of a server's own published tables.
func (s *server) fromREST(address string, b *bucket, more string) string {
	return fmt.Sprintf(`CREATE EXTERNAL CATALOG rest PROPERTIES ("type" = "iceberg", "iceberg.catalog.type" = "rest", "iceberg.catalog.uri" = "%s/iceberg",
		"iceberg.catalog.security" = "oauth2", "iceberg.catalog.oauth2.credential" = "root:%s", %s %s)`, address, rig.Password, b.properties(), more)
}

func TestExternalScansAgreeWithOurOwn(t *testing.T) {
	for name, option := range map[string]func(*node.Config){"held": cacheOf(1 << 30), "streamed": cacheOf(node.MinCacheBytes), "copied": func(c *node.Config) { c.Budget.Lake.CopyRows = 1 }, "on nodes": func(c *node.Config) { c.ClusterToken, c.CacheBytes = rig.Token, node.MinCacheBytes }} {
		t.Run(name, func(t *testing.T) {
			s, h, db := withHive(t, "", option)
			const columns = "n, CAST(n * 0.25 AS DECIMAL(20, 2)) AS m, md5(CAST(n AS VARCHAR)) AS s, CAST(n % 5 AS VARCHAR) AS few, n % 1000 AS k"
			h.create("t", parquetTable, "n bigint; m decimal(20,2); s string; few string; k bigint", "p int")
			for p, rows := range []string{"0, 150000", "150000, 153000", "153000, 160000"} {
				content := parquetOf(t, "SELECT "+columns+" FROM range("+rows+") r (n)", ", ROW_GROUP_SIZE 10000")
				h.write("t", fmt.Sprint("p=", p), "f", content)
			}
			check(t, rig.Exec(db, append(h.asDefault(), "CREATE TABLE t AS SELECT * FROM lake.d.t", "ALTER TABLE t PUBLISH", s.fromREST(s.URL, h.bucket, ""))...))
			equal(t, ask(t, db, "SELECT count(*), sum(n), max(s) = max(md5(n)), sum(p) FROM t"), "160000 12799920000 1 17000")
			if name == "on nodes" {
				s.scale(2, "--cache-size=4MiB")
			}
			random := rand.New(rand.NewPCG(1, 2))
			agree := func() {
				n := random.IntN(161000)
				conditions := []string{"n = $", "n BETWEEN $ AND $ + 25000", "m < $ / 4", "s = md5($)", "k = $ % 1000 AND few <> '9'", "n IN (3, $)", "p = $ % 3", "p <> 1 OR n < $", "few = '7'"}
				query := "SELECT " + []string{"count(*)", "few, sum(m), max(s)", "sum(p), sum(k)"}[n%3] + " FROM @ WHERE " + conditions[random.IntN(len(conditions))]
				if query = strings.ReplaceAll(query, "$", fmt.Sprint(n)); n%3 == 1 {
					query += " GROUP BY few ORDER BY few"
				}
				for _, table := range []string{"lake.d.t", "rest.test.t"} {
					equal(t, query+ask(t, db, strings.Replace(query, "@", table, 1)), query+ask(t, db, strings.Replace(query, "@", "t", 1)))
				}
			}
			for range 15 {
				agree()
			}
			if name == "copied" {
				awaitAnswer(t, db, "EXPLAIN ANALYZE SELECT sum(n), sum(m), max(s), max(few), sum(k), sum(p) FROM lake.d.t", "scan a copy in the cache")
			}
			for range 15 {
				agree()
			}
			equal(t, ask(t, db, "SELECT count(*) FROM (SELECT s FROM lake.d.t LIMIT 5, 151000) some"), "151000")
			if used := s.Service.Keeper.Cache.Used(); used > s.Service.Keeper.Cache.Capacity() {
				t.Errorf("the cache has %d bytes", used)
			}
		})
	}
}

func TestOnlyWhatAQueryNeedsIsFetched(t *testing.T) {
	_, h, db := withHive(t, forever)
	h.create("t", parquetTable, "n bigint; s string", "p int")
	content := parquetOf(t, "SELECT n, md5(n::VARCHAR) s FROM range(200000) r (n)", ", ROW_GROUP_SIZE 20000")
	for p := range 4 {
		h.write("t", fmt.Sprint("p=", p), "f", content)
	}
	for _, query := range []string{"SELECT * FROM lake.d.t LIMIT 3", "SELECT s FROM lake.d.t WHERE p = 1 AND n = 150000", "SELECT count(*) FROM lake.d.t"} {
		h.sent.Store(0)
		if ask(t, db, query); h.sent.Load() > int64(len(content)/3) {
			t.Errorf("%s fetched %d bytes, and a file has %d", query, h.sent.Load(), len(content))
		}
		h.requests.Store(0)
		ask(t, db, query)
		equal(t, h.requests.Load(), 0)
	}
}

func TestAReadNeverMixesTwoVersions(t *testing.T) {
	_, h, db := withHive(t, forever)
	h.create("t", parquetTable, "a bigint; b bigint; c bigint", "")
	var versions [][]byte
	for v := range 2 {
		versions = append(versions, parquetOf(t, fmt.Sprintf("SELECT 2 * n + %d a, a b, a c FROM range(60000) r (n)", v), ", COMPRESSION uncompressed"))
	}
	equal(t, len(versions[0]), len(versions[1]))
	h.write("t", "", "f", versions[0])
	equal(t, ask(t, db, "SELECT min(a) FROM lake.d.t"), "0")
	h.write("t", "", "f", versions[1])
	equal(t, ask(t, db, "SELECT min(a), min(b) FROM lake.d.t"), "1 1")

	// Now the file changes every few reads, of a store that honours no condition.
	var reads atomic.Int64
	h.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Del("If-Match"); r.Header.Get("Range") != "" {
			h.put("t/f", versions[reads.Add(1)/7%2])
		}
		return false
	}))
	var readers sync.WaitGroup
	var answers atomic.Int64
	for range 3 {
		readers.Go(func() {
			for i := range 10 {
				_ = rig.Exec(db, "REFRESH EXTERNAL TABLE lake.d.t")
				h.put("t/f", versions[i%2])
				if got := answerTo(db, "SELECT count(*) FROM lake.d.t x JOIN lake.d.t y ON x.a = y.c"); got == "[[60000]]" {
					answers.Add(1)
				} else if !strings.Contains(got, "was changed while it was being read") {
					t.Error(got)
				}
			}
		})
	}
	if readers.Wait(); answers.Load() == 0 {
		t.Error("no query was answered")
	}
}

func TestChangesShowWithinTheBound(t *testing.T) {
	_, h, db := withHive(t, `, "metastore_cache_ttl_sec" = "1"`)
	h.create("t", textTable, "n int", "p int")
	h.write("t", "p=1", "f", []byte("1"))
	const query = "SELECT sum(n) FROM lake.d.t"
	equal(t, ask(t, db, query), "1")
	h.write("t", "p=1", "f", []byte("2"))
	h.write("t", "p=2", "f", []byte("10"))
	for changed, got := time.Now(), ""; got != "12"; {
		late := time.Since(changed) > time.Second
		if got = ask(t, db, query); got != "12" && late {
			t.Fatal(got)
		}
	}
}

func TestEventsInvalidateAndReload(t *testing.T) {
	kafka := startBrokers(t, nil)
	topic := fmt.Sprintf(`, "kafka_broker_list" = %q, "kafka_topic" = "events"`, kafka.ListenAddrs()[0])
	s, h, db := withHive(t, forever+topic)
	h.create("t", textTable, "n int", "p int")
	h.write("t", "p=1", "f", []byte("1"))
	h.put("other/a b", []byte("old"))
	check(t, rig.Exec(db, "CREATE MOUNT files LOCATION 's3://b/other' PROPERTIES ("+h.properties()+topic+")"))
	contains(t, s.request("POST", "/api/cache/load?wait=true", rig.Password, `{"path": "/files"}`), `"cachedBytes":3`)
	const query = "SELECT sum(n) FROM lake.d.t"
	// A consumer starts at the end of the topic, some time after its definition.
	until := func(event, status, part string) {
		t.Helper()
		eventually(t, event+" was followed", func() bool {
			check(t, kafka.produce(0, "not an event", event))
			return strings.Contains(s.request("GET", "/api/cache/status?"+status, rig.Password, ""), part)
		})
	}
	h.put("other/a b", []byte("newer"))
	until(`{"Records": [{"s3": {"bucket": {"name": "b"}, "object": {"key": "other%2Fa+b"}}}]}`, "path=/files", `"totalBytes":5,"cachedBytes":5`)
	for i, event := range []string{`{"database": "d", "table": "t"}`, `{"eventType": "ALTER_PARTITION", "db": "D", "table": "T"}`, `{"path": "s3a://b/t/p=1/f"}`} {
		ask(t, db, query)
		value := strings.Repeat("2", i+2)
		h.write("t", "p=1", "f", []byte(value))
		until(event, "table=lake.d.t", fmt.Sprintf(`"totalBytes":%d,"cachedBytes":%[1]d`, i+2))
		fetched := s.Service.Keeper.Cache.Misses.Load()
		equal(t, ask(t, db, query), value)
		equal(t, s.Service.Keeper.Cache.Misses.Load(), fetched)
	}
}

func TestAFailingSourceGivesAnErrorAndNoPartOfTheAnswer(t *testing.T) {
	const impatient = `, "metastore_cache_ttl_sec" = "0", "timeout_sec" = "2"`
	s, h, db := withHive(t, impatient)
	h.create("t", textTable, "n int", "p int")
	for i := range 3 * pageKeys {
		h.write("t", fmt.Sprint("p=", i%2), fmt.Sprint("f", i), []byte("1\n1\n"))
	}
	expect := func(statement, part string) { t.Helper(); contains(t, answerTo(db, statement), part) }
	const query = "SELECT sum(n) FROM lake.d.t"
	store := func(when string, answer func(http.ResponseWriter, *http.Request)) {
		h.intercept.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
			if strings.Contains(r.URL.String(), when) {
				answer(w, r)
			}
			return strings.Contains(r.URL.String(), when)
		}))
	}
	store("continuation-token", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	expect(query, "s3://b: cannot list /t/p=")
	store("continuation-token", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>")
	})
	expect(query, "its next page is not a new one")
	store("f7?", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	expect(query, "the store did not answer within timeout_sec")
	store("continuation-token", func(w http.ResponseWriter, r *http.Request) {
		for drops := time.Tick(100 * time.Millisecond); r.Context().Err() == nil; <-drops {
			fmt.Fprint(w, " ")
			_ = http.NewResponseController(w).Flush()
		}
	})
	expect(query, "the store did not answer within timeout_sec")
	store("f7?", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotFound) })
	expect(query, "cannot read t/p=1/f7: it does not exist")
	store("f7?", func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Etag"], w.Header()["Content-Length"] = []string{tagOf([]byte("1\n1\n"))}, []string{"4"}
		fmt.Fprint(w, "1\n")
	})
	expect(query, "unexpected EOF")
	h.intercept.Store(nil)

	h.before.Store(new(func(names []string) ([]string, error) { return names[1:], nil }))
	expect(query, "its partition p=0 does not exist")
	h.before.Store(new(func([]string) ([]string, error) { return nil, &hms.MetaException{Message: "too many partitions"} }))
	expect(query, "too many partitions")
	h.before.Store(new(func([]string) ([]string, error) { <-t.Context().Done(); return nil, errors.New("late") }))
	expect(query, "the metastore "+h.address+" did not answer within 2s")
	h.before.Store(nil)
	expect(query, "[[30]]")
	closed, err := rig.FreeAddress()
	check(t, err)
	expect(strings.Replace(h.catalog("down", ""), h.address, closed, 1), "connection refused")

	check(t, rig.Exec(db, append(h.asDefault(), "CREATE TABLE a (n INT)", "INSERT INTO a VALUES (5)", "ALTER TABLE a PUBLISH")...))
	var mode atomic.Value
	own, _ := url.Parse(s.URL)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token := r.URL.Query().Get("pageToken"); {
		case mode.Load() == "silent":
			<-r.Context().Done()
		case mode.Load() == "cut" && strings.HasSuffix(r.URL.Path, "/a"):
			fmt.Fprint(w, `{"metadata": {`)
		case strings.HasSuffix(r.URL.Path, "/tables") && (token == "" || mode.Load() == "circling"):
			fmt.Fprint(w, `{"identifiers": [{"name": "first"}], "next-page-token": "next"}`)
		default:
			httputil.NewSingleHostReverseProxy(own).ServeHTTP(w, r)
		}
	}))
	defer proxy.Close()
	expect(strings.Replace(s.fromREST(proxy.URL, h.bucket, ""), rig.Password, "wrong", 1), "answered 40")
	check(t, rig.Exec(db, s.fromREST(proxy.URL, h.bucket, impatient)))
	expect("SHOW TABLES FROM rest.test", "[[a] [first]]")
	expect("SELECT * FROM rest.test.a", "[[5]]")
	mode.Store("circling")
	expect("SHOW TABLES FROM rest.test", "its next page is not a new one")
	mode.Store("cut")
	expect("SELECT * FROM rest.test.a", "cut short")
	mode.Store("silent")
	expect("SELECT * FROM rest.test.a", "did not answer within 2s")

	mute, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer mute.Close()
	expect(fmt.Sprintf(`CREATE MOUNT mute LOCATION 'hdfs://%s/' PROPERTIES ("timeout_sec" = "0.5")`, mute.Addr()), "did not answer within timeout_sec")
}

func TestVendedCredentialsReachTheStore(t *testing.T) {
	s, b, db := withLake(t)
	check(t, rig.Exec(db, "CREATE TABLE a (n INT)", "INSERT INTO a VALUES (5)", "ALTER TABLE a PUBLISH"))
	table := strings.TrimPrefix(s.request("GET", "/iceberg/v1/namespaces/test/tables/a", rig.Password, ""), "200 ")
	catalog := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer given" || r.URL.Path != "/v1/config" && !strings.HasPrefix(r.URL.Path, "/v1/w/") {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprintf(w, `%s, "overrides": {"prefix": "w"}, "config": {"s3.endpoint": %q, "s3.access-key-id": "lent", "s3.secret-access-key": "s"}}`, strings.TrimSuffix(table, "}"), b.url)
	}))
	defer catalog.Close()
	var lent atomic.Int64
	b.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		lent.Add(int64(strings.Count(r.Header.Get("Authorization"), "Credential=lent/")))
		return false
	}))
	check(t, rig.Exec(db, `CREATE EXTERNAL CATALOG c PROPERTIES ("type" = "iceberg", "iceberg.catalog.type" = "rest", "iceberg.catalog.oauth2.token" = "given", "iceberg.catalog.uri" = '`+catalog.URL+"')"))
	if got := ask(t, db, "SELECT * FROM c.test.a"); got != "5" || lent.Load() == 0 {
		t.Fatal(got, lent.Load())
	}
}
