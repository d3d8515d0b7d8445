package test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

// command runs freshet to its end, and returns all that it printed.
func command(t *testing.T, input string, environment []string, args ...string) (string, error) {
	run := exec.CommandContext(t.Context(), binary(t), args...)
	run.Env, run.Stdin = append(os.Environ(), environment...), strings.NewReader(input)
	output, err := run.CombinedOutput()
	return string(output), err
}

func refusedServe(t *testing.T, dir string, flags ...string) string {
	t.Helper()
	output, err := command(t, "", nil, append([]string{"serve", "--data", dir, "--sql-port=0", "--http-port=0", "--s3-port=0"}, flags...)...)
	if err == nil {
		t.Fatalf("the server was not refused: %s", output)
	}
	return output
}

// contents returns every file below a directory.
func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(path)
			files[path] = string(content)
		}
		return err
	}))
	return files
}

func TestServeOwnsItsDirectoryAndStopsCleanly(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := serve(t, dir)
	db := connect(t, first.SQLAddress)
	check(t, rig.Exec(db, "CREATE TABLE t (v INT)", "INSERT INTO t SELECT n FROM "+numbers(1000)))
	contains(t, refusedServe(t, dir), "another server is already using this data directory")
	contains(t, refusedServe(t, t.TempDir(), "--memory-limit=1MB"), "at least 256 MiB")

	// Neither an open transaction nor a result that nobody reads holds up the shutdown.
	session(t, db, "BEGIN", "DELETE FROM t WHERE true")
	unread, err := db.Query("SELECT a.v FROM t a, t b, t c")
	check(t, err)
	defer unread.Close()
	check(t, first.Stop())
	for unread.Next() {
		continue
	}
	if unread.Err() == nil {
		t.Fatal("a result that was cut short passed for a whole one")
	}
	for path, content := range contents(t, dir) {
		if strings.Contains(content, rig.Password) {
			t.Errorf("%s holds the password", path)
		}
	}
	equal(t, ask(t, connect(t, serve(t, dir).SQLAddress), "SELECT sum(v) FROM t"), "499500")
}

func TestNewerAndDamagedFilesAreRefusedUntouched(t *testing.T) {
	t.Parallel()
	s := start(t)
	check(t, rig.Exec(connect(t, s.Address()), "CREATE TABLE t (k INT) PRIMARY KEY (k)", "INSERT INTO t VALUES (1)"))
	check(t, s.Close())
	dir := s.config.DataDir
	for _, c := range []struct{ pattern, old, changed, message string }{
		{"FORMAT", `"row store": 1`, `"row store": 2`, "the row store has format version 2"},
		{"FORMAT", `"column store": 1`, `"column store": 2`, "the column store has format version 2"},
		{"FORMAT", `{`, `{"novelty": 1,`, "the novelty has format version 1"},
		{"CHECKPOINT", "checkpoint\n\x01", "checkpoint\n\x02", "the checkpoint has format version 2"},
		{"CHECKPOINT", `"commit":4`, `"commit":3`, "the checkpoint is damaged"},
		{"log/*", "log\n\x01", "log\n\x02", "the commit log has format version 2"},
	} {
		paths, _ := filepath.Glob(filepath.Join(dir, c.pattern))
		original, err := os.ReadFile(paths[0])
		check(t, err)
		check(t, os.WriteFile(paths[0], bytes.Replace(original, []byte(c.old), []byte(c.changed), 1), 0o600))
		before := contents(t, dir)
		contains(t, refusedServe(t, dir), c.message)
		equal(t, contents(t, dir), before)
		check(t, os.WriteFile(paths[0], original, 0o600))
	}
	s.open()
	equal(t, ask(t, connect(t, s.Address()), "SELECT k FROM t"), "1")
}

func TestTheShellFindsAGeneratedPassword(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	environment := []string{"FRESHET_DATA=" + dir, "FRESHET_SQL_PORT=0", "FRESHET_HTTP_PORT=0"}
	server := exec.Command(binary(t), "serve")
	server.Env = append(os.Environ(), environment...)
	process, err := rig.Start(server)
	check(t, err)
	defer process.Kill()
	info, err := os.Stat(filepath.Join(dir, "root-password"))
	check(t, err)
	equal(t, info.Mode(), 0o600)
	equal(t, code(rig.Connect(process.SQLAddress, "").Ping()), 1045)

	environment = append(environment, "FRESHET_SERVER="+process.URL)
	sql := func(input string, args ...string) string {
		t.Helper()
		output, err := command(t, input, environment, append([]string{"sql"}, args...)...)
		if err != nil {
			return output + "failed"
		}
		return output
	}
	equal(t, sql("\ufeffCREATE DATABASE d; USE d;\r\n-- a comment;\r\nCREATE TABLE t (v DECIMAL(4,2), s STRING);\nBEGIN;\n"+
		"INSERT INTO t VALUES (9, '');\nROLLBACK; INSERT INTO t\nVALUES (-1.5, '=a;\"\x1b'), (NULL, NULL)"), "")
	const query = "SELECT * FROM t ORDER BY v DESC"
	equal(t, sql("", "-D", "d", "-e", query), `+-------+----------+
| v     | s        |
+-------+----------+
| -1.50 | =a;"\x1b |
|  NULL | NULL     |
+-------+----------+
`)
	equal(t, sql(query, "-D", "d", "--format=csv"), "\"v\",\"s\"\n-1.50,\"'=a;\"\"\x1b\"\n,\n")
	equal(t, sql(query, "-D", "d", "--format=json"),
		`{"columns":["v","s"],"types":["decimal(4,2)","varchar(65533)"],"rows":[["-1.50","=a;\"\u001b"],[null,null]]}`+"\n")
	equal(t, sql("SELECT nope; DROP DATABASE d"), "freshet: Unknown column 'nope' (line 1, column 8)\nfailed")
	equal(t, sql("BEGIN; DELETE FROM d.t WHERE true"), "freshet: the input ended inside a transaction, which was rolled back\nfailed")
	equal(t, sql("SELECT count(*) AS n FROM d.t", "--format=csv"), "\"n\"\n2\n")
	contains(t, sql("SELECT 1", "--data", t.TempDir()), "set FRESHET_PASSWORD")
}

func TestDemoRunsAndCleansUp(t *testing.T) {
	t.Parallel()
	temporary := t.TempDir()
	output, err := command(t, "", []string{"TMPDIR=" + temporary}, "demo", "--duration=2s", "--sql-port=0", "--http-port=0", "--s3-port=0")
	check(t, err)
	contains(t, output, "| Europe")
	contains(t, output, "From the cube")
	equal(t, contents(t, temporary), map[string]string{})
}

// The table, its load, its cube, its update and the result are each larger than the limit.
func TestMemoryStaysWithinTheLimit(t *testing.T) {
	const limit = 384 << 20
	rows := 4_000_000
	if testing.Short() {
		rows /= 20
	}
	imports := t.TempDir()
	peer, err := rig.OpenPeer("")
	check(t, err)
	defer peer.Close()
	check(t, rig.Exec(peer, fmt.Sprintf("COPY (SELECT i * 7919 %% %d AS k, 1 AS v, sha256(i::VARCHAR) || md5(i::VARCHAR) AS s FROM range(%[1]d) t(i)) TO '%s'",
		rows, filepath.Join(imports, "big.parquet"))))
	process := serve(t, t.TempDir(), fmt.Sprint("--memory-limit=", limit), "--import-dir", imports)
	db := connect(t, process.SQLAddress)
	check(t, rig.Exec(db, "CREATE TABLE t (k BIGINT, v INT, s STRING) PRIMARY KEY (k)", `INSERT INTO t SELECT * FROM FILES("path" = "big.parquet")`,
		"CREATE MATERIALIZED VIEW c AS SELECT k, sum(v) FROM t GROUP BY k", "UPDATE t SET v = v + 1 WHERE true"))
	equal(t, ask(t, db, "SELECT sum(v) FROM t"), fmt.Sprint(2*rows))
	result, err := db.Query("SELECT * FROM t")
	check(t, err)
	defer result.Close()
	count := 0
	for ; result.Next(); count++ {
		continue
	}
	check(t, result.Err())
	equal(t, count, rows)
	// These sort a small segment and then a large one, in less memory than that needs.
	check(t, rig.Exec(db, "ALTER TABLE t ADD COLUMN w INT", "DROP MATERIALIZED VIEW c", "INSERT INTO t (k, v) VALUES (0, 2)"))
	equal(t, ask(t, db, "SELECT max(r) FROM (SELECT rank() OVER (ORDER BY s) r FROM t) x"), fmt.Sprint(rows))
	check(t, rig.Exec(db, "ALTER TABLE t MOVE PARTITION (*) TO COLD"))
	equal(t, ask(t, db, "SELECT count(k), sum(v) FROM t"), fmt.Sprint(rows, 2*rows))
	check(t, rig.Exec(db, "DELETE FROM t WHERE k > 0"))
	equal(t, ask(t, db, "SELECT count(*), sum(v) FROM t"), "1 2")
	peak, err := process.PeakBytes()
	check(t, err)
	if t.Logf("the peak was %d MiB", peak>>20); peak > limit {
		t.Fatalf("the server used %d MiB", peak>>20)
	}
}
