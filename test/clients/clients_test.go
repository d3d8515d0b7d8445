//go:build clients

// Package clients drives real clients, with their default settings. The script beside it installs them.
package clients

import (
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

const tools = "../../.tools/clients/"

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "freshet-clients-")
	if err == nil {
		defer os.RemoveAll(dir)
		binary, err = rig.Build(dir)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

const everyColumn = "id b t s i g l f d m c v day at bytes j a p st bits seen"

var schema = []string{
	`CREATE TABLE every (id INT, b BOOLEAN, t TINYINT, s SMALLINT, i INT, g BIGINT, l LARGEINT, f FLOAT, d DOUBLE, m DECIMAL(38,10), c CHAR(3), v STRING,
		day DATE, at DATETIME, bytes VARBINARY, j JSON, a ARRAY<STRING>, p MAP<INT, DATE>, st STRUCT<x DOUBLE, y ARRAY<INT>>, bits BITMAP, seen HLL)
		PRIMARY KEY (id) PARTITION BY RANGE (id) (START ("0") END ("4") EVERY (2)) DISTRIBUTED BY HASH (id) PROPERTIES ("replication_num" = "1")`,
	`INSERT INTO every VALUES (1, true, -128, 32767, -2147483648, 9223372036854775807, -170141183460469231731687303715884105728, 0.1, 0.30000000000000004,
		-1234567890123456789012345678.0123456789, 'abc', 'é€😀 ''q'' "d" \\ \0 \n ; -- %s ?', '2026-02-28', '2026-02-28 23:59:59.000001', x'00ff275c22',
		'{"a": [1, "é\\"\\n"]}', ['a"b\\', NULL, 'null', 'x, ]'], map{1: '2026-01-01', 2: NULL}, row(1e-7, [1]), bitmap_from_string('1,18446744073709551615'), hll_hash('a'))`,
	"INSERT INTO every (id) VALUES (2)",
	"CREATE TABLE copied LIKE every",
	"CREATE TABLE people (id BIGINT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(9) NOT NULL, born DATE, paid DECIMAL(9,2), loud VARCHAR(9) AS upper(name), KEY by_name (name))",
	"INSERT INTO people (id, name) VALUES (41, 'first')",
	"CREATE VIEW named AS SELECT name /* all */ FROM people",
}

type server struct {
	t                      *testing.T
	host, port, url, s3URL string
	db                     *sql.DB
}

func start(t *testing.T, flags ...string) *server {
	t.Parallel()
	return startAlone(t, flags...)
}

func startAlone(t *testing.T, flags ...string) *server {
	process, err := rig.Serve(binary, t.TempDir(), append(flags, "--memory-limit=4GiB")...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Kill)
	s := &server{t: t, url: process.URL, s3URL: process.S3URL, db: rig.Connect(process.SQLAddress, "test")}
	s.host, s.port, _ = net.SplitHostPort(process.SQLAddress)
	t.Cleanup(func() { s.db.Close() })
	s.mariadb("mariadb", "", "-e", "CREATE DATABASE test")
	if err := rig.Exec(s.db, schema...); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *server) run(input, program string, args ...string) string {
	s.t.Helper()
	var messages strings.Builder
	command := exec.CommandContext(s.t.Context(), program, args...)
	command.Stdin, command.Stderr, command.Env = strings.NewReader(input), &messages, append(os.Environ(), "LANG=C.UTF-8", "TZ=UTC")
	output, err := command.Output()
	// One driver logs the cancellation that its test asks for.
	if err != nil || strings.Contains(strings.Replace(messages.String(), "Error: 1317-", "", 1), "Error") {
		s.t.Fatalf("%s: %v\n%s%s", program, err, output, &messages)
	}
	return string(output)
}

func (s *server) mariadb(program, input string, args ...string) string {
	s.t.Helper()
	return s.run(input, program, append([]string{"--no-defaults", "-h", s.host, "-P", s.port, "-uroot", "-p" + rig.Password}, args...)...)
}

func (s *server) expect(output string, lines ...string) {
	s.t.Helper()
	for _, line := range lines {
		if !strings.Contains(output, line+"\n") {
			s.t.Errorf("%q is not in:\n%s", line, output)
		}
	}
}

func (s *server) ask(query string) string {
	s.t.Helper()
	rows, err := rig.Fetch(s.db, query)
	if err != nil || len(rows) == 0 {
		s.t.Fatalf("%s: %d rows, %v", query, len(rows), err)
	}
	return fmt.Sprintf("%q", rows)
}

func (s *server) expectSame(table, other string) {
	s.t.Helper()
	const all = "SELECT SQL_NO_CACHE * FROM %s ORDER BY 1"
	if got, want := s.ask(fmt.Sprintf(all, other)), s.ask(fmt.Sprintf(all, table)); got != want {
		s.t.Errorf("%s has\n%s\nand not\n%s", other, got, want)
	}
}

func TestTheCommandLine(t *testing.T) {
	s := start(t)
	output := s.mariadb("mariadb", "use test\nstatus\nshow tables;\ndesc people;\nINSERT INTO copied (id, v, a) VALUES (3, 'é', [1]);\nSELECT v, a, bits FROM copied;\n", "-vv")
	s.expect(output, "Current database:\ttest", "Threads: 2", "named", "name\tvarchar(9)\tNO\tfalse\tNULL\t", "é\t[\"1\"]\tNULL")
	if !strings.Contains(output, "'status':'VISIBLE'") {
		t.Errorf("an INSERT is not reported as StarRocks reports it:\n%s", output)
	}
	s.expect(s.mariadb(tools+"mysql/bin/mysql", "", "test", "-e", "SELECT name FROM people"), "first")
	s.expect(s.mariadb("mariadb", "", "test", "-e", "SELECT * FROM every"), strings.ReplaceAll(everyColumn, " ", "\t"), "2"+strings.Repeat("\tNULL", 20))
}

func TestADumpRestoresEverything(t *testing.T) {
	s := start(t)
	s.mariadb("mariadb", "CREATE MATERIALIZED VIEW total AS SELECT sum(paid) FROM people; CREATE VIEW above AS SELECT * FROM named", "test")
	for i, options := range [][]string{{}, {"--single-transaction", "--routines", "--events"}} {
		restored := fmt.Sprint("restored", i)
		s.mariadb("mariadb", "CREATE DATABASE "+restored)
		s.mariadb("mariadb", s.mariadb("mariadb-dump", "", append(options, "test")...), restored)
		for _, name := range []string{"every", "people", "named", "above", "total"} {
			s.expectSame(name, restored+"."+name)
			if got, want := s.ask("SHOW CREATE TABLE "+restored+"."+name), s.ask("SHOW CREATE TABLE "+name); got != want {
				t.Errorf("restored as\n%s\nand not\n%s", got, want)
			}
		}
	}
}

var browsed = []string{"catalogs: information_schema test", "tables: copied every people", "views: named", "columns: " + everyColumn, "key: id"}

func TestJDBC(t *testing.T) {
	for name, driver := range map[string]struct{ jar, url string }{
		"Connector/J":                    {"connector-j.jar", "jdbc:mysql://%s:%s/test"},
		"Connector/J, server statements": {"connector-j.jar", "jdbc:mysql://%s:%s/test?useServerPrepStmts=true"},
		"MariaDB 2":                      {"mariadb-2.jar", "jdbc:mariadb://%s:%s/test"},
		"MariaDB 3":                      {"mariadb-3.jar", "jdbc:mariadb://%s:%s/test"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			output := s.run("", "java", "-cp", tools+driver.jar, "Browse.java", fmt.Sprintf(driver.url, s.host, s.port), rig.Password)
			s.expect(output, append(browsed, "types: -5 12 91 3 12", "indexes: PRIMARY by_name", "references: ", "routines: ", "number: 42", "cancelled")...)
			s.expectSame("every", "copied")
		})
	}
}

func TestSQLAlchemy(t *testing.T) {
	s := start(t)
	output := s.run("", tools+"python/bin/python", "browse.py", fmt.Sprintf("mysql+pymysql://root:%s@%s:%s/test", rig.Password, s.host, s.port))
	s.expect(output, append(browsed, "types: BIGINT VARCHAR(9) DATE DECIMAL(9, 2) VARCHAR(9)", "indexes: by_name", "missing: False", "notes: 1 half")...)
	s.expectSame("every", "copied")
}

func TestEachClientLogsInWithSHA2OverTLS(t *testing.T) {
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	if _, err := rig.Certify(certFile, keyFile); err != nil {
		t.Fatal(err)
	}
	for name, run := range map[string]func(s *server) string{
		"mariadb": func(s *server) string {
			return s.mariadb("mariadb", "", "--ssl-ca", certFile, "--ssl-verify-server-cert", "--default-auth=caching_sha2_password", "-e", "SELECT 'key: id'")
		},
		"mysql": func(s *server) string {
			return s.mariadb(tools+"mysql/bin/mysql", "", "--ssl-ca", certFile, "--ssl-mode=VERIFY_IDENTITY", "-e", "SELECT 'key: id'")
		},
		"Connector/J": func(s *server) string {
			return s.run("", "java", "-cp", tools+"connector-j.jar", "Browse.java", "jdbc:mysql://"+s.host+":"+s.port+"/test?sslMode=REQUIRED", rig.Password)
		},
		"MariaDB 3": func(s *server) string {
			return s.run("", "java", "-cp", tools+"mariadb-3.jar", "Browse.java", "jdbc:mariadb://"+s.host+":"+s.port+"/test?sslMode=verify-ca&serverSslCert="+certFile, rig.Password)
		},
		"PyMySQL": func(s *server) string {
			return s.run("", tools+"python/bin/python", "browse.py", fmt.Sprintf("mysql+pymysql://root:%s@%s:%s/test?ssl_ca=%s", rig.Password, s.host, s.port, certFile))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, "--tls-cert", certFile, "--tls-key", keyFile)
			if err := rig.Exec(s.db, "ALTER USER root IDENTIFIED WITH caching_sha2_password BY '"+rig.Password+"'"); err != nil {
				t.Fatal(err)
			}
			s.expect(run(s), "key: id")
			s.ask("SELECT * FROM information_schema.audit_log WHERE detail = 'caching_sha2_password over TLS' AND error_code = 0")
		})
	}
}

func TestTheGoDriver(t *testing.T) {
	s := start(t)
	rows, err := s.db.Query("SELECT SQL_NO_CACHE * FROM every WHERE id > ?", 0)
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	values, targets := make([]any, len(strings.Fields(everyColumn))), []any{}
	for i := range values {
		targets = append(targets, &values[i])
	}
	for rows.Next() {
		if err = rows.Scan(targets...); err == nil {
			_, err = s.db.Exec("INSERT INTO copied VALUES (?"+strings.Repeat(", ?", len(values)-1)+")", values...)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	s.expectSame("every", "copied")
}

func TestSysbench(t *testing.T) {
	s := start(t)
	sysbench := func(args ...string) string {
		return s.run("", "sysbench", append([]string{
			"--mysql-host=" + s.host, "--mysql-port=" + s.port, "--mysql-user=root", "--mysql-password=" + rig.Password, "--mysql-db=test",
			"--table-size=5000", "--threads=2", "--events=200", "--time=0",
		}, args...)...)
	}
	sysbench("oltp_read_write", "prepare")
	for _, mode := range []string{"auto", "disable"} {
		s.expect(sysbench("--db-ps-mode="+mode, "oltp_read_write", "run"), "total number of events:              200")
	}
	sysbench("oltp_insert", "run")
	s.expect(s.ask("SELECT count(*), max(id) FROM sbtest1")+"\n", `[["5200" "5200"]]`)
	sysbench("oltp_read_write", "cleanup")
}
