package test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

// No square leaves 3 when divided by 7, which the planner does not know.
const endless = "SELECT count(*) FROM generate_series(1, 1000000000000) s (n) WHERE n % 7 * (n % 7) % 7 = 3"

// shows reports whether the process list has a statement in a state.
func shows(t *testing.T, db *sql.DB, statement, state string) bool {
	return ask(t, db, "SELECT count(*) FROM information_schema.processlist WHERE info = ? AND state = ?", statement, state) == "1"
}

// launch runs a statement in the background, and returns once it is in a state.
func launch(t *testing.T, db *sql.DB, client rig.Client, statement, state string) (outcome chan error) {
	outcome = make(chan error, 1)
	go func() { outcome <- rig.Exec(client, statement) }()
	eventually(t, statement+" is "+state, func() bool { return shows(t, db, statement, state) })
	return outcome
}

func TestAGroupQueuesInOrderAndThenRefuses(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t).Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, v INT) PRIMARY KEY (k)",
		"CREATE RESOURCE GROUP g TO (user = 'root') WITH ('concurrency_limit' = '1', 'queue_limit' = '3')"))
	hog, leaver := session(t, db), session(t, db)
	hogID, leaverID := ask(t, hog, "SELECT connection_id()"), ask(t, leaver, "SELECT connection_id()")
	running := launch(t, db, hog, endless, "running")
	first := launch(t, db, db, "INSERT INTO t SELECT n, 1 FROM generate_series(1, 2) s (n)", "queued")
	left := launch(t, db, leaver, "SELECT count(*) FROM t", "queued")
	second := launch(t, db, db, "INSERT INTO t SELECT n, 2 FROM generate_series(1, 2) s (n)", "queued")
	contains(t, ask(t, db, "SHOW RESOURCE GROUP g"), " 1 3 (id=1")
	refusal := rig.Exec(db, "SELECT * FROM t")
	equal(t, code(refusal), 1226)
	contains(t, refusal.Error(), "queue of 3 is full")
	check(t, rig.Exec(db, "INSERT INTO t VALUES (3, 3)", "UPDATE t SET v = 4 WHERE k = 3", "KILL QUERY "+leaverID))
	equal(t, code(<-left), 1317)

	check(t, rig.Exec(db, "ALTER RESOURCE GROUP g WITH ('queue_timeout' = '1')"))
	contains(t, fmt.Sprint(rig.Exec(db, "SELECT * FROM t")), "waited 1s in the queue")
	check(t, rig.Exec(db, "KILL QUERY "+hogID))
	equal(t, code(<-running), 1317)
	check(t, errors.Join(<-first, <-second))
	equal(t, ask(t, db, "SELECT sum(v) FROM t"), "8")
	equal(t, ask(t, db, "SELECT count(*) FROM information_schema.query_log WHERE queued_us > 1000000 AND resource_group = 'g'"), "3")
	contains(t, ask(t, db, "SHOW RESOURCE GROUP g"), " 0 0 (id=1")
}

func TestAStatementEndsWhenItsClientLeaves(t *testing.T) {
	t.Parallel()
	s := start(t)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (n BIGINT)"))
	overMySQL := func(ctx context.Context, statement string) { _, _ = db.ExecContext(ctx, statement) }
	overHTTP := func(ctx context.Context, statement string) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("http://%s/api/query", s.HTTPAddress), strings.NewReader(fmt.Sprintf(`{"sql": %q}`, statement)))
		request.SetBasicAuth("root", rig.Password)
		if response, err := http.DefaultClient.Do(request); err == nil {
			response.Body.Close()
		}
	}
	for _, send := range []func(context.Context, string){overMySQL, overHTTP} {
		for _, statement := range []string{endless, "INSERT INTO test.t " + endless, "SELECT sleep(1000)"} {
			ctx, leave := context.WithCancel(t.Context())
			go send(ctx, statement)
			eventually(t, "it runs", func() bool { return shows(t, db, statement, "running") })
			leave()
			eventually(t, "it has ended", func() bool { return !shows(t, db, statement, "running") })
		}
	}
	equal(t, ask(t, db, "SELECT count(*) FROM t"), "0")
}

func TestAnIdleTransactionLetsGoOfItsFiles(t *testing.T) {
	t.Parallel()
	s := start(t, small)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT) PRIMARY KEY (k)", "INSERT INTO t SELECT n FROM "+numbers(1000)))
	begin := []string{"SET idle_transaction_timeout = 1", "BEGIN", "INSERT INTO t SELECT n + 1000 FROM " + numbers(1000)}
	committer, quitter := session(t, db, begin...), session(t, db, begin...)
	check(t, rig.Exec(db, "DROP TABLE t FORCE"))
	eventually(t, "the files went", func() bool {
		paths, _ := filepath.Glob(filepath.Join(s.config.DataDir, "columns", "*"))
		return len(paths) == 0
	})
	err := rig.Exec(committer, "COMMIT")
	equal(t, code(err), 1213)
	contains(t, err.Error(), "idle_transaction_timeout")
	check(t, errors.Join(rig.Exec(committer, "SELECT 1"), rig.Exec(quitter, "ROLLBACK")))
}

func TestAFloodOfQuickStatementsLeavesTheOthersInTheLog(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t, func(c *node.Config) { c.Budget.QueryLogBytes = 256 << 10 }).Address())
	check(t, rig.Exec(db, "SELECT sum(n) FROM generate_series(1, 9) s (n)"))
	for range 1000 {
		check(t, rig.Exec(db, "SELECT 1"))
	}
	equal(t, ask(t, db, "SELECT count(*) < 500, count_if(statement LIKE 'SELECT sum%') FROM information_schema.query_log"), "1 1")
}

// Two doctors are on call, and each leaves if the other stays. Without FOR UPDATE both could.
func TestForUpdatePreventsWriteSkew(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t).Address())
	check(t, rig.Exec(db, "CREATE TABLE wards (k INT) PRIMARY KEY (k)", "INSERT INTO wards VALUES (1)",
		"CREATE TABLE doctors (k INT, present INT) PRIMARY KEY (k)", "INSERT INTO doctors SELECT n, 1 FROM "+numbers(4)))
	doctor := func(k int) func(int) error {
		connection := session(t, db)
		return func(int) error {
			err := rig.Exec(connection, "BEGIN", "SELECT * FROM wards WHERE k = 1 FOR UPDATE",
				fmt.Sprintf("UPDATE doctors SET present = if((SELECT sum(present) FROM doctors WHERE k >= 0) > 1, 0, 1) WHERE k = %d", k), "COMMIT")
			if code(err) == 1213 {
				return nil
			}
			return err
		}
	}
	repeat(t, 200, func() error { return expect(db, "SELECT max(present) FROM doctors", "1") }, doctor(0), doctor(1), doctor(2), doctor(3))
}

// Whatever a definition does to a table meanwhile, a transaction is in it wholly, or has failed.
func TestDefinitionsRaceTransactionsSafely(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t, small).Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, v INT) PRIMARY KEY (k)", "CREATE TABLE u (v INT)"))
	var commits atomic.Int64
	writer := func(first int) func(int) error {
		connection := session(t, db)
		return func(n int) error {
			err := rig.Exec(connection, "BEGIN", fmt.Sprintf("INSERT INTO t (k, v) VALUES (%d, 1)", first+n), "INSERT INTO u VALUES (1)", "COMMIT")
			if err == nil {
				commits.Add(1)
			} else if code(err) != 1213 {
				return err
			}
			return nil
		}
	}
	repeat(t, 300, func() error {
		return rig.Exec(db, "ALTER TABLE t ADD COLUMN w INT", "ALTER TABLE t MODIFY COLUMN v BIGINT", "CREATE MATERIALIZED VIEW c AS SELECT sum(v) FROM t",
			"ALTER TABLE t DROP COLUMN w", "ALTER TABLE t MODIFY COLUMN v INT", "DROP MATERIALIZED VIEW c")
	}, writer(0), writer(1000), writer(2000))
	equal(t, ask(t, db, "SELECT sum(v), (SELECT sum(v) FROM u) FROM t"), fmt.Sprint(commits.Load(), commits.Load()))
}
