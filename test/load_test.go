package test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"database/sql"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

const createLoaded = "CREATE TABLE t (k INT, s VARCHAR(8) NOT NULL DEFAULT 'd', v INT) PRIMARY KEY (k)"

// streamLoad sends a text to test.t.
func streamLoad(t testing.TB, server, text string, headers ...string) rig.Reply {
	t.Helper()
	reply, err := rig.Call(http.MethodPut, server+"/api/test/t/_stream_load", strings.NewReader(text), headers...)
	check(t, err)
	return reply
}

// step makes one call on a transaction for test.t, and returns its status.
func step(t testing.TB, server, verb, label, text string) string {
	t.Helper()
	method := map[bool]string{true: http.MethodPut, false: http.MethodPost}[verb == "load"]
	reply, err := rig.Call(method, server+"/api/transaction/"+verb, strings.NewReader(text), "label", label, "db", "test", "table", "t")
	check(t, err)
	return reply.Status
}

func labelState(t testing.TB, server, label string) string {
	t.Helper()
	reply, err := rig.Call(http.MethodGet, server+"/api/test/get_load_state?label="+label, nil)
	check(t, err)
	return reply.State
}

// lines returns rows for test.t with the keys [from, to).
func lines(from, to int) string {
	var text strings.Builder
	for k := from; k < to; k++ {
		fmt.Fprintf(&text, "%d\tx\t%d\n", k, k%10)
	}
	return text.String()
}

func compress(t *testing.T, open func(io.Writer) io.WriteCloser, text string) string {
	var packed bytes.Buffer
	writer := open(&packed)
	_, err := io.WriteString(writer, text)
	check(t, err)
	check(t, writer.Close())
	return packed.String()
}

// eachWay runs a test on a server that holds small loads in memory, and on one that streams them all.
func eachWay(t *testing.T, test func(*testing.T, *server, *sql.DB)) {
	t.Parallel()
	for name, option := range map[string]func(*node.Config){"held": func(*node.Config) {}, "streamed": func(c *node.Config) { c.Budget.Store.RecordBytes = 200 }} {
		t.Run(name, func(t *testing.T) {
			s := start(t, option)
			test(t, s, connect(t, s.Address()))
		})
	}
}

func TestStreamLoadHeaders(t *testing.T) {
	gzipped := compress(t, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }, "1\tz\t1\n")
	const before = "1 a 10] [2 b 20"
	// Each case has a body, the table after it or a part of the failure, and headers.
	cases := [][]string{
		{"1\tc\t\\N\r\n\n3\t\t30", "1 c NULL] [2 b 20] [3  30"},
		{"", before},
		{"\ufeffk,s,v\n1,\"x,\"\"\n\",5\n", "1 x,\"\n 5] [2 b 20", "column_separator", ",", "enclose", `"`, "skip_header", "1"},
		{"1\x01 p \x017\x022\x01q\\\x01\x018", "1 p 7] [2 q\x01 8", "column_separator", `\x01`, "row_delimiter", `\x02`, "trim_space", "true", "escape", `\`},
		{"1\tfirst\t1\n1\tlast\t2\n", "1 last 2] [2 b 20"},
		{"5\t1\n6\t3\n7\t4\n", "1 d 10] [2 b 20] [3 d 12", "columns", "x, k, v = x * 2", "where", "k < 4"},
		{"1\tab\n", "1 BA 2] [2 b 20", "columns", "k, x, s = upper(reverse(x)), v = array_length(split(x, 'b'))"},
		{"1\t\\N\t\\N\t1\n3\tc\t3\t0\n", "2 b 20] [3 c 3", "columns", "k, s, v, __op"},
		{"2\tx\t0\n", "1 a 10", "columns", "k, s, v, __op = 'delete'"},
		{`{"k": 1, "__op": 1} {"k": 1, "v": 4} {"k": 2, "__op": 1}`, "1 d 4", "format", "json"},
		{"1\t11\n3\t33\n", "1 a 11] [2 b 20] [3 d 33", "columns", "k, v", "partial_update", "true"},
		{"1\told\t9\n2\tnew\t25\n2\tolder\t21\n", "1 a 10] [2 new 25", "merge_condition", "v"},
		{`[{"K": 1, "s": "\u00e9", "v": "7", "other": {}}, {"k": 3}]`, "1 é 7] [2 b 20] [3 d NULL", "format", "json", "strip_outer_array", "true"},
		{`{"rows": [{"id": 1, "in": {"n": [4]}}]}`, "1 d 4] [2 b 20", "format", "json", "json_root", "$.rows", "jsonpaths", `["$.id", "$.in.n[0]"]`, "columns", "k, v"},
		{
			`{"payload": {"op": "u", "before": {"k": 1}, "after": {"k": 1, "s": "u", "v": 0}}}` + "\n" + `{"op": "d", "before": {"k": 2}, "after": null}` + "\nnull",
			"1 u 0", "format", "json", "envelope", "debezium",
		},
		{gzipped, "1 z 1] [2 b 20", "compression", "gzip"},
		{compress(t, func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) }, "1\tz\t2\n"), "1 z 2] [2 b 20", "compression", "lz4_frame"},
		{compress(t, func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z }, "1\tz\t3\n"), "1 z 3] [2 b 20", "Content-Encoding", "zstd"},
		{"1\tc\tx\n3\tc\t3\n", "1 a 10] [2 b 20] [3 c 3", "max_filter_ratio", "0.5"},
		{"1\tc\tx\n", "1 c NULL] [2 b 20", "strict_mode", "false"},

		{"3\tc\t3\n4\tc\tx\n", "!line 2"},
		{"3\tc\t3\n4\tfar too long\t1\n", "!column s"},
		{"3\tc\t3\n\\N\tc\t1\n", "!Column 'k'"},
		{"3\tc\t3\t4\n", "!4 fields"},
		{"3\t\xff\t3\n", "!UTF-8"},
		{"3,\"c,3\n", "!never closed", "column_separator", ",", "enclose", `"`},
		{`[{"k": 3}, {"k": 4}`, "!cut short", "format", "json"},
		{`{"k": 3, "v": 1.5}`, "!column v", "format", "json"},
		{`{"k": 3, "v": 1-2}`, "!line 1", "format", "json"},
		{gzipped[:len(gzipped)-4], "!decompress", "compression", "gzip"},
		{"3\tc\t3\n", "!orc", "format", "orc"},
		{"3\tc\t3\n", "!max_filter_ratio", "max_filter_ratio", "2"},
		{"3\tc\t3\n", "!absent", "columns", "k, s, v = absent"},
		{"3\tc\n", "!cannot read a table", "columns", "k, s, v = (SELECT max(v) FROM test.t)"},
	}
	eachWay(t, func(t *testing.T, s *server, db *sql.DB) {
		check(t, rig.Exec(db, createLoaded))
		for _, c := range cases {
			check(t, rig.Exec(db, "INSERT OVERWRITE t VALUES (1, 'a', 10), (2, 'b', 20)"))
			reply, want := streamLoad(t, s.URL, c[0], c[2:]...), c[1]
			cause, fails := strings.CutPrefix(want, "!")
			if fails {
				want = before
			}
			if got := ask(t, db, "SELECT * FROM t ORDER BY k"); got != want || fails != (reply.Status == "Fail") || fails && !strings.Contains(reply.Message, cause) {
				t.Errorf("%q: %+v, and the table has %q", c, reply, got)
			}
		}
	})
}

func TestALoadFollowsItsTablesRules(t *testing.T) {
	eachWay(t, func(t *testing.T, s *server, db *sql.DB) {
		// Each case has a table, a body, what to select, the answer, and headers.
		for _, c := range [][]string{
			{"(k INT, s BIGINT SUM, b BITMAP BITMAP_UNION) AGGREGATE KEY (k)", "1\t2\n1\t5\n", "k, s, bitmap_count(b)", "1 7 2", "columns", "k, s, b = to_bitmap(s)"},
			{"(k BIGINT NOT NULL AUTO_INCREMENT, x INT, a ARRAY<INT>, y INT AS x + 1) PRIMARY KEY (k)", `{"x": 5, "a": [3]}`, "*", "1 5 [3] 6", "format", "json"},
			{
				"(k INT) PARTITION BY RANGE (k) (PARTITION p VALUES LESS THAN (5), PARTITION q VALUES LESS THAN (9))", "1\n6\n10\n", "*", "1",
				"partitions", "p", "max_filter_ratio", "0.7",
			},
			{"(at DATETIME, n INT)", "0\n", "at", "1970-01-01 08:00:00", "columns", "n, at = from_unixtime(n)", "timezone", "Asia/Shanghai"},
		} {
			check(t, rig.Exec(db, "DROP TABLE IF EXISTS t", "CREATE TABLE t "+c[0]))
			equal(t, streamLoad(t, s.URL, c[1], c[4:]...).Message, "OK")
			equal(t, ask(t, db, "SELECT "+c[2]+" FROM t"), c[3])
		}
	})
}

func TestALoadIsAllOrNothingAndNamesWhatItRejects(t *testing.T) {
	eachWay(t, func(t *testing.T, s *server, db *sql.DB) {
		check(t, rig.Exec(db, createLoaded, "CREATE MATERIALIZED VIEW c AS SELECT s, count(*) n FROM t GROUP BY s", "CREATE USER u IDENTIFIED BY 'p'"))
		text := lines(0, 150_000) + "-1\tx\tseven\n" + lines(150_000, 200_000) + "-2\tx\n"
		reply := streamLoad(t, s.URL, text, "label", "l")
		equal(t, fmt.Sprint(reply.Status, reply.NumberTotalRows, reply.NumberLoadedRows, reply.NumberFilteredRows), "Fail200002 0 2")
		equal(t, ask(t, db, "SELECT count(*) FROM t")+labelState(t, s.URL, "l"), "0ABORTED")
		log := s.request("GET", strings.TrimPrefix(reply.ErrorURL, s.URL), rig.Password, "")
		for _, part := range []string{"line 150001", "column v", "seven", "line 200002", "2 fields"} {
			contains(t, log, part)
		}
		contains(t, s.request("GET", strings.TrimPrefix(reply.ErrorURL, s.URL), "", "", as("u", "p")...), "no such error log")

		reply = streamLoad(t, s.URL, text, "label", "l", "max_filter_ratio", "0.001", "where", "v < 5")
		equal(t, fmt.Sprint(reply.Status, reply.NumberLoadedRows, reply.NumberFilteredRows, reply.NumberUnselectedRows), "Success100000 2 100000")
		equal(t, ask(t, db, "SELECT n FROM c")+labelState(t, s.URL, "l"), "100000VISIBLE")
	})
}

func TestACutConnectionLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	s := start(t)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, createLoaded))
	for i, framing := range []string{"Content-Length: 99999999\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\nffffff\r\n"} {
		connection, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
		check(t, err)
		_, err = fmt.Fprintf(connection, "PUT /api/test/t/_stream_load HTTP/1.1\r\nHost: x\r\nAuthorization: %s\r\nlabel: cut%d\r\n%s%s", as("root", rig.Password)[1], i, framing, lines(0, 200_000))
		check(t, err)
		label := fmt.Sprint("cut", i)
		eventually(t, "the load began", func() bool { return labelState(t, s.URL, label) == "PREPARE" })
		equal(t, streamLoad(t, s.URL, lines(0, 1), "label", label).ExistingJobStatus, "RUNNING")
		check(t, connection.Close())
		eventually(t, "the load ended", func() bool { return labelState(t, s.URL, label) == "ABORTED" })
	}
	equal(t, ask(t, db, "SELECT count(*) FROM t"), "0")
	equal(t, len(contents(t, filepath.Join(s.config.DataDir, "loads"))), 0)
	equal(t, streamLoad(t, s.URL, lines(0, 1), "label", "cut0").Status, "Success")
}

// Three clients send the same labels in turn, and the server is killed while they do.
func TestALabelLoadsOnceAcrossClientsAndKills(t *testing.T) {
	t.Parallel()
	rounds, dir := 8, t.TempDir()
	if testing.Short() {
		rounds = 2
	}
	size := func(label int64) int { return map[bool]int{true: 60_000, false: 10}[label%4 == 3] }
	var loaded atomic.Int64
	for round := 0; ; round++ {
		process := serve(t, dir, "--memory-limit=256MiB")
		db := connect(t, process.SQLAddress)
		check(t, rig.Exec(db, "CREATE TABLE IF NOT EXISTS t (k INT, s STRING, v INT)"))
		send := func(label int64) (rig.Reply, error) {
			return rig.Call(http.MethodPut, process.URL+"/api/test/t/_stream_load", strings.NewReader(strings.Repeat(fmt.Sprint(label, "\tx\t1\n"), size(label))), "label", fmt.Sprint("l", label))
		}
		if round == rounds {
			var rows int
			for label := range loaded.Load() + 1 {
				reply, err := send(label)
				if check(t, err); label < loaded.Load() {
					equal(t, reply.ExistingJobStatus, "FINISHED")
				}
				rows += size(label)
			}
			equal(t, ask(t, db, "SELECT count(*), count(DISTINCT k) FROM t"), fmt.Sprint(rows, loaded.Load()+1))
			return
		}
		var clients sync.WaitGroup
		for range 3 {
			clients.Go(func() {
				for err := error(nil); err == nil; {
					var reply rig.Reply
					label := loaded.Load()
					if reply, err = send(label); reply.Status == "Success" || reply.ExistingJobStatus == "FINISHED" {
						loaded.CompareAndSwap(label, label+1)
					}
				}
			})
		}
		goal := loaded.Load() + 9
		eventually(t, "some labels were loaded", func() bool { return loaded.Load() >= goal })
		process.Kill()
		clients.Wait()
	}
}

func TestAPreparedLoadSurvivesAKill(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	process := serve(t, dir)
	check(t, rig.Exec(connect(t, process.SQLAddress), "CREATE TABLE t (k INT, s STRING, v INT)"))
	// A script is of calls, each a verb, a label and the status that it gets.
	run := func(script string) {
		t.Helper()
		for call := range strings.SplitSeq(script, ",") {
			words := strings.Fields(call)
			equal(t, call+step(t, process.URL, words[0], words[1], lines(0, 100)), call+words[2])
		}
	}
	run(`begin a OK, begin a LABEL_ALREADY_EXISTS, load a OK, load a OK, prepare a OK, prepare a OK, load a FAILED,
		begin open OK, load open OK, begin back OK, load back OK, prepare back OK, begin bad OK, load bad OK, commit absent TXN_NOT_EXISTS`)
	equal(t, step(t, process.URL, "load", "bad", "no row"), "FAILED")
	run("commit bad TXN_NOT_EXISTS")
	equal(t, ask(t, connect(t, process.SQLAddress), "SELECT count(*) FROM t"), "0")

	process.Kill()
	process = serve(t, dir)
	equal(t, labelState(t, process.URL, "a"), "PREPARED")
	run("commit open TXN_NOT_EXISTS, begin a LABEL_ALREADY_EXISTS, commit a OK, commit a OK, rollback a FAILED, rollback back OK, commit back TXN_NOT_EXISTS")

	process.Kill()
	process = serve(t, dir)
	run("commit a OK, commit back TXN_NOT_EXISTS, begin a LABEL_ALREADY_EXISTS, begin open OK, load open OK, commit open OK")
	equal(t, ask(t, connect(t, process.SQLAddress), "SELECT count(*) FROM t"), "300")
	equal(t, len(contents(t, filepath.Join(dir, "loads"))), 0)
}

func TestADamagedPreparedLoadIsRefused(t *testing.T) {
	t.Parallel()
	s := start(t)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, createLoaded))
	for _, verb := range []string{"begin", "load", "prepare"} {
		equal(t, step(t, s.URL, verb, "a", lines(0, 9)), "OK")
	}
	spools, _ := filepath.Glob(filepath.Join(s.config.DataDir, "loads", "*"))
	check(t, os.WriteFile(spools[0], []byte(lines(1, 10)), 0o600))
	s.Restart()
	db = connect(t, s.Address())
	equal(t, step(t, s.URL, "commit", "a", "")+ask(t, db, "SELECT count(*) FROM t"), "FAILED0")
}

func TestALoadNeedsThePrivilegesForWhatItDoes(t *testing.T) {
	t.Parallel()
	s := start(t)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, createLoaded, "INSERT INTO t VALUES (1, 'a', 1)", "CREATE USER u IDENTIFIED BY 'p'"))
	send := func(text string) string {
		return s.request("PUT", "/api/test/t/_stream_load", "", text, append(as("u", "p"), "format", "json")...)
	}
	contains(t, send(`{"k": 2}`), "403 ")
	equal(t, code(rig.Exec(s.login("u", "p"), "LOAD DATA LOCAL INFILE 'f' INTO TABLE test.t")), 1227)
	check(t, rig.Exec(db, "GRANT INSERT ON test.t TO u"))
	contains(t, send(`{"k": 2}`), `"Success"`)
	contains(t, send(`{"k": 1, "__op": 1}`), "DELETE")
	equal(t, step(t, s.URL, "begin", "theirs", ""), "OK")
	contains(t, s.request("POST", "/api/transaction/commit", "", "", append(as("u", "p"), "db", "test", "label", "theirs")...), "TXN_NOT_EXISTS")
	equal(t, ask(t, db, "SELECT sum(k) FROM t"), "3")
}

func TestAParquetBodyAndARedirect(t *testing.T) {
	t.Parallel()
	s := start(t, func(config *node.Config) { config.RedirectLoads = true })
	db := connect(t, s.Address())
	check(t, rig.Exec(db, createLoaded))
	s.parquet("f", "SELECT 2 AS v, 1 AS k")
	equal(t, streamLoad(t, s.URL, contents(t, s.ImportDir())[filepath.Join(s.ImportDir(), "f")], "format", "parquet").Status, "Success")
	equal(t, ask(t, db, "SELECT * FROM t"), "1 d 2")
	s.web.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	contains(t, s.request("PUT", "/api/test/t/_stream_load", rig.Password, ""), "307")
}

func TestLoadDataLocal(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *server, db *sql.DB) {
		connection := session(t, db, createLoaded)
		loadData := func(text, rest string) error {
			mysql.RegisterReaderHandler(t.Name(), func() io.Reader { return strings.NewReader(text) })
			return rig.Exec(connection, fmt.Sprintf("LOAD DATA LOCAL INFILE 'Reader::%s' %s", t.Name(), rest))
		}
		check(t, loadData("1\ta\\tb\t\\N\n", "INTO TABLE t"))
		check(t, loadData("k;x\r\n2;\"4\"\r\n", `INTO TABLE t FIELDS TERMINATED BY ';' OPTIONALLY ENCLOSED BY '"' LINES TERMINATED BY '\r\n' IGNORE 1 LINES (k, @x) SET v = @x + 1`))
		check(t, rig.Exec(connection, "BEGIN"))
		check(t, loadData("5\te\t5\n", "INTO TABLE t"))
		equal(t, ask(t, connection, "SELECT count(*) FROM t"), "3")
		check(t, rig.Exec(connection, "ROLLBACK"))
		contains(t, fmt.Sprint(loadData("3\tc\t3\n4\td\tfour\n", "INTO TABLE t")), "(HY000): a row was rejected at line 2")
		equal(t, ask(t, db, "SELECT * FROM t ORDER BY k"), "1 a\tb NULL] [2 d 5")
	})
}

// pausing is an empty text that waits for something.
type pausing func() error

func (p pausing) Read([]byte) (int, error) { return 0, cmp.Or(p(), io.EOF) }

func TestALargeBodyLoadsOnceHoweverItArrives(t *testing.T) {
	t.Parallel()
	s := start(t)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, s STRING, v INT)"))
	head := strings.Repeat("1\t"+strings.Repeat("x", 1000)+"\t1\n", 20_000)
	send := func(between pausing) error {
		return rig.Load(s.URL, "test/t", io.MultiReader(strings.NewReader(head), between, strings.NewReader(lines(0, 5))))
	}
	check(t, send(func() error { return nil }))
	contains(t, fmt.Sprint(send(func() error { return io.ErrClosedPipe })), "closed pipe")
	// A load that has begun lets go of the executor while its sender is silent.
	givenUp := func() string {
		rows, err := rig.Fetch(db, "SELECT * FROM information_schema.query_log")
		return fmt.Sprint(strings.Count(fmt.Sprint(rows), "arrives slowly"), err)
	}
	before := givenUp()
	check(t, send(func() error {
		for start := time.Now(); givenUp() == before; time.Sleep(20 * time.Millisecond) {
			if time.Since(start) > time.Minute {
				return os.ErrDeadlineExceeded
			}
		}
		return nil
	}))
	equal(t, ask(t, db, "SELECT count(*) FROM t"), "40010")
	eventually(t, "no text is left", func() bool { left, _ := os.ReadDir(filepath.Join(s.config.DataDir, "loads")); return len(left) == 0 })
}

// The row store's files are written from copies of the rows while those come in order, and from the segment if they stop doing so.
func TestKeysAndScansAgreeAfterALoadInAnyOrder(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t, small).Address())
	const count = 10_000
	check(t, rig.Exec(db, "CREATE TABLE source AS SELECT n FROM "+numbers(count)+" ORDER BY n",
		"CREATE TABLE t (k INT, chance DOUBLE, text STRING, list ARRAY<STRING>, nothing INT) PRIMARY KEY (k)"))
	for _, c := range []struct {
		key  string
		rows int
	}{{"n", count}, {"n + 5000", count + 5000}, {"least(n, 9000) + 15000", count + 14001}, {"if(n = 9500, -1, n)", count + 14002}} {
		check(t, rig.Exec(db, "INSERT INTO t SELECT "+c.key+", rand(), uuid(), if(n % 3 = 0, NULL, [uuid(), NULL]), NULL FROM source"))
		equal(t, ask(t, db, "SELECT count(*), count(DISTINCT k) FROM t"), fmt.Sprint(c.rows, c.rows))
		for _, k := range []int{0, 1, 2047, 2048, 4999, 5000, 9499, 9999, 14999, 24000} {
			equal(t, ask(t, db, fmt.Sprint("SELECT * FROM t WHERE k = ", k)), ask(t, db, fmt.Sprint("SELECT * FROM t WHERE k + 0 = ", k)))
		}
	}
}
