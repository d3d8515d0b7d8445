package test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/test/rig"
)

func TestPasswordsAndPlugins(t *testing.T) {
	t.Parallel()
	s := start(t)
	check(t, rig.Exec(s.login("root", rig.Password), "CREATE USER both1 IDENTIFIED BY 'pä:ss'", "CREATE USER sha2 IDENTIFIED WITH caching_sha2_password BY 'pä:ss'",
		"CREATE USER native IDENTIFIED WITH mysql_native_password BY 'pä:ss'", "CREATE USER open IDENTIFIED WITH caching_sha2_password BY ''",
		"CREATE USER moved IDENTIFIED BY PASSWORD '"+wire.EncodePasswordHex(wire.NativePasswordHash([]byte("pä:ss")))+"'",
		"CREATE USER near@'127.0.0.0/8' IDENTIFIED BY 'pä:ss'", "CREATE USER here@localhost IDENTIFIED BY 'pä:ss'", "CREATE USER far@'10.%' IDENTIFIED BY 'pä:ss'"))
	logsIn := func(user, password string, want uint16) {
		t.Helper()
		for _, run := range ways {
			if answer, got := run(s, user, password, "SELECT 1"); got != want {
				t.Errorf("%s with %q: %s", user, password, answer)
			}
		}
	}
	for _, user := range []string{"both1", "sha2", "native", "moved", "near", "here"} {
		logsIn(user, "pä:ss", 0)
		logsIn(user, "other", 1045)
		logsIn(user, "", 1045)
	}
	logsIn("far", "pä:ss", 1045)
	logsIn("open", "", 0)
	logsIn("open", "other", 1045)
	logsIn("public", "", 1045)
	check(t, rig.Exec(s.login("sha2", "pä:ss"), "SET PASSWORD = PASSWORD('new')"))
	check(t, rig.Exec(s.login("moved", "pä:ss"), "ALTER USER USER() IDENTIFIED BY 'new'"))
	s.Restart()
	for _, user := range []string{"sha2", "moved"} {
		logsIn(user, "new", 0)
		logsIn(user, "pä:ss", 1045)
	}
}

func TestLoginsAndConnectionsAreLimited(t *testing.T) {
	t.Parallel()
	s := start(t, func(config *node.Config) { config.MaxFailedLogins, config.MaxConnections = 3, 3 })
	root := session(t, s.login("root", rig.Password), "CREATE USER u IDENTIFIED BY 'p'", `CREATE USER one IDENTIFIED BY 'p' PROPERTIES ("max_user_connections" = "1")`)
	token := s.token("u", "p", "")
	for range 3 {
		contains(t, s.request("POST", "/api/tokens", "", "", as("u", "guess")...), "401 ")
	}
	contains(t, s.request("POST", "/api/tokens", "", "", as("u", "p")...), "429 ")
	contains(t, s.request("POST", "/api/query", "", `{"sql": "SELECT 1"}`, token...), "200 ")
	equal(t, code(s.login("u", "p").Ping()), 1129)

	eventually(t, "another user logged in", func() bool { return s.login("one", "p").Ping() == nil })
	eventually(t, "its second connection was refused", func() bool { return code(s.login("one", "p").Ping()) == 1226 })
	eventually(t, "the connections ran out", func() bool { return code(s.login("root", rig.Password).Ping()) == 1040 })
	equal(t, ask(t, root, "SELECT @@max_connections"), "3")

	s.web.CloseIdleConnections()
	for range 3 {
		idle, err := net.Dial("tcp", s.HTTPAddress.String())
		check(t, err)
		defer idle.Close()
	}
	eventually(t, "HTTP refused a connection", func() bool {
		defer s.web.CloseIdleConnections()
		return strings.HasPrefix(s.request("GET", "/api/health", "", ""), `503 {"error":{"code":1040`)
	})
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	trust, err := rig.Certify(certFile, keyFile)
	check(t, err)
	contains(t, refusedServe(t, t.TempDir(), "--require-tls"), "needs --tls-cert")
	contains(t, refusedServe(t, t.TempDir(), "--tls-cert", keyFile, "--tls-key", keyFile), "--tls-cert and --tls-key: ")
	for _, required := range []bool{false, true} {
		process := serve(t, t.TempDir(), "--tls-cert", certFile, "--tls-key", keyFile, fmt.Sprint("--require-tls=", required), "--max-allowed-packet=1MiB")
		secure := rig.ConnectAs("root", rig.Password, process.SQLAddress, "", trust)
		defer secure.Close()
		equal(t, ask(t, secure, "SELECT length(?), @@max_allowed_packet", strings.Repeat("x", 500_000)), "500000 1048576")
		contains(t, ask(t, secure, "SELECT detail FROM information_schema.audit_log"), "over TLS")
		plain := rig.Connect(process.SQLAddress, "")
		defer plain.Close()
		equal(t, code(plain.Ping()), map[bool]uint16{true: 3159}[required])

		shell := func(args ...string) string {
			output, _ := command(t, "", []string{"FRESHET_PASSWORD=" + rig.Password}, append([]string{"sql", "--format=csv", "-e", "SELECT 7 AS n"}, args...)...)
			return output
		}
		equal(t, shell("--server", process.URL, "--tls-ca", certFile), "\"n\"\n7\n")
		contains(t, shell("--server", process.URL), "certificate")
		contains(t, shell("--server", strings.Replace(process.URL, "https", "http", 1)), "400")

		// A renewed certificate is served without a restart.
		trust, err = rig.Certify(certFile, keyFile)
		check(t, err)
		equal(t, shell("--server", process.URL, "--tls-ca", certFile), "\"n\"\n7\n")
	}
}

func TestRootCanBeReset(t *testing.T) {
	t.Parallel()
	s := start(t)
	check(t, rig.Exec(connect(t, s.Address()), "CREATE TABLE t (k INT)", "INSERT INTO t VALUES (1)", "SET PASSWORD = 'forgotten'"))
	reset := func(dir string, environment ...string) string {
		output, _ := command(t, "", environment, "reset-root", "--data", dir)
		return output
	}
	contains(t, reset(s.config.DataDir), "another server is already using")
	contains(t, reset(t.TempDir()), "is not a data directory")
	check(t, s.Close())
	contains(t, reset(s.config.DataDir), "root-password")
	generated, err := os.ReadFile(node.PasswordFile(s.config.DataDir))
	check(t, err)
	s.open()
	equal(t, code(s.login("root", "forgotten").Ping()), 1045)
	equal(t, ask(t, s.login("root", strings.TrimSpace(string(generated))), "SELECT k FROM test.t"), "1")
	check(t, s.Close())
	equal(t, reset(s.config.DataDir, "FRESHET_ROOT_PASSWORD=chosen"), "")
	s.open()
	equal(t, ask(t, s.login("root", "chosen"), "SELECT count(*) FROM information_schema.audit_log WHERE detail = 'freshet reset-root'"), "2")
	_, err = os.Stat(node.PasswordFile(s.config.DataDir))
	equal(t, errors.Is(err, fs.ErrNotExist), true)
}

func TestTheAuditTrailSurvivesAKill(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	process := serve(t, dir)
	root := rig.Connect(process.SQLAddress, "")
	defer root.Close()
	check(t, rig.Exec(root, "CREATE DATABASE d", "CREATE TABLE d.t (k INT)", "INSERT INTO d.t VALUES (1)", "CREATE USER u IDENTIFIED BY 'p'", "GRANT INSERT ON d.t TO u"))
	for _, password := range []string{"guess", "p"} {
		user := rig.ConnectAs("u", password, process.SQLAddress, "", nil)
		defer user.Close()
		_ = rig.Exec(user, "SELECT * FROM d.t") // the trail has the errors
	}
	check(t, rig.Exec(root, "SET GLOBAL query_timeout = 9"))
	process.Kill()
	root = rig.Connect(serve(t, dir).SQLAddress, "")
	defer root.Close()
	equal(t, strings.Split(ask(t, root, "SELECT event, user, error_code, detail FROM information_schema.audit_log"), "] ["), []string{
		"LOGIN root 0 mysql_native_password", "DDL root 0 CREATE DATABASE d", "DDL root 0 CREATE TABLE d.t (k INT)",
		"GRANT root 0 CREATE USER u IDENTIFIED BY '***'", "GRANT root 0 GRANT INSERT ON d.t TO u",
		"LOGIN u 1045 mysql_native_password", "LOGIN u 0 mysql_native_password", "DENIED u 1227 SELECT * FROM d.t",
		"ADMIN root 0 SET GLOBAL query_timeout = 9", "LOGIN root 0 mysql_native_password",
	})
}

func TestSecretsAreNeverShownOrStored(t *testing.T) {
	t.Parallel()
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	defer logFile.Close()
	s := start(t, func(config *node.Config) {
		config.Logger, config.SecretKey = slog.New(slog.NewTextHandler(logFile, &slog.HandlerOptions{Level: slog.LevelDebug})), "hush-key"
	})
	root := connect(t, s.Address())
	hash := wire.EncodePasswordHex(wire.NativePasswordHash([]byte("hush")))
	for statement, want := range map[string]uint16{
		"CREATE USER a IDENTIFIED BY 'hush'": 0, "CREATE USER b IDENTIFIED BY PASSWORD '" + hash + "'": 0,
		"CREATE USER c /*!80000 IDENTIFIED WITH caching_sha2_password BY \"hush\" */": 0, "SET PASSWORD FOR nobody = PASSWORD('hush')": 1396,
		"ALTER USER root IDENTIFIED BY 'hush' 'hush'": 1064, `CREATE TABLE t (k INT) PROPERTIES ("password" = "hush")`: 1235,
		`SELECT * FROM FILES("path" = "oss://b/k", "aws.s3.secret_key" = "hush")`: 1235, `SELECT * FROM FILES("path" = "https://u:hush@127.0.0.1/k")`: 1064,
		`CREATE VIEW v AS SELECT * FROM FILES("path" = "oss://b/k", "aws.s3.secret_key" = "hush")`: 1064,
	} {
		if err := rig.Exec(root, statement); code(err) != want || !syntax.MayHoldSecret(statement) {
			t.Errorf("%s: %v", statement, err)
		}
	}
	key := strings.Fields(ask(t, root, "CREATE ACCESS KEY FOR a"))
	token := s.token("a", "hush", "")
	const who = `{"sql": "SELECT current_user()"}`
	contains(t, s.request("POST", "/api/query", "", who, as(key[0], key[1])...), "a@%")
	contains(t, s.request("POST", "/api/query", "", who, as(key[0], "hush")...), "401 ")
	contains(t, s.request("POST", "/api/tokens", "", "", as(key[0], key[1])...), "403 ")

	// A statement shows itself in the process list.
	shown := ask(t, root, `SELECT * FROM information_schema.processlist WHERE EXISTS (WITH unused AS (SELECT * FROM FILES("token" = "hush")) SELECT 1)`)
	contains(t, shown, `"token" = '***'`)
	for _, listing := range []string{"SELECT * FROM information_schema.query_log", "SELECT * FROM information_schema.audit_log", "SHOW ALL AUTHENTICATION", "SHOW ACCESS KEYS FOR a"} {
		shown += ask(t, root, listing)
	}
	stored := contents(t, s.config.DataDir)
	s.config.SecretKey = "another"
	s.Restart()
	contains(t, s.request("POST", "/api/query", "", who, as(key[0], key[1])...), "401 ")
	contains(t, s.request("POST", "/api/query", "", who, token...), "401 ")
	s.config.SecretKey = "hush-key"
	s.Restart()
	contains(t, s.request("POST", "/api/query", "", who, token...), "a@%")
	check(t, rig.Exec(s.login("a", "hush"), "DROP ACCESS KEY "+key[0]))
	contains(t, s.request("POST", "/api/query", "", who, as(key[0], key[1])...), "401 ")

	logged := contents(t, filepath.Dir(logFile.Name()))
	contains(t, logged[logFile.Name()], "another FRESHET_SECRET_KEY")
	for _, texts := range []map[string]string{{"a listing": shown}, stored, contents(t, s.config.DataDir), logged} {
		for where, text := range texts {
			for _, secret := range []string{"hush", hash, key[1], base64.StdEncoding.EncodeToString([]byte(key[1]))[:40], strings.TrimPrefix(token[1], "Bearer "), rig.Password} {
				if strings.Contains(text, secret) {
					t.Errorf("%s has %s", where, secret)
				}
			}
		}
	}
}
