package test

import (
	"strings"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

func TestTasksRunOnTheirWarehouse(t *testing.T) {
	t.Parallel()
	s := start(t, clustered)
	db := connect(t, s.Address())
	s.joinAll(1)
	outcome := func(name string) (last string) {
		eventually(t, name+" ended", func() bool {
			last = ask(t, db, "SELECT state, error_message FROM information_schema.task_runs WHERE task_name = ? LIMIT 1", name)
			return !strings.HasPrefix(last, "PENDING") && !strings.HasPrefix(last, "RUNNING")
		})
		return last
	}
	check(t, rig.Exec(db, "CREATE WAREHOUSE w", "CREATE TABLE t (k INT)", "INSERT INTO t VALUES (1), (2)", "CREATE TABLE log (total BIGINT NOT NULL)",
		"CREATE USER etl IDENTIFIED BY 'p'", "GRANT ALL ON test.* TO etl", "GRANT CREATE TABLE ON DATABASE test TO etl", "GRANT USAGE ON WAREHOUSE w TO etl",
		`ALTER USER etl SET PROPERTIES ("session.warehouse" = "w")`))
	etl := rig.ConnectAs("etl", "p", s.Address(), "test", nil)
	defer etl.Close()
	equal(t, ask(t, etl, "SUBMIT TASK once AS CREATE TABLE made AS SELECT sum(k) total FROM t"), "once SUBMITTED")
	equal(t, outcome("once"), "SUCCESS NULL")
	equal(t, ask(t, db, "SELECT total FROM made"), "3")
	eventually(t, "it was logged", func() bool {
		return ask(t, db, "SELECT l.user, l.warehouse FROM information_schema.task_runs JOIN information_schema.query_log l USING (query_id)") == "etl w"
	})
	check(t, rig.Exec(etl, "SUBMIT TASK bad AS INSERT INTO log SELECT max(k) FROM t WHERE k > 9"))
	contains(t, outcome("bad"), "FAILED Column 'total' cannot be null")

	check(t, rig.Exec(etl, "SUBMIT TASK often SCHEDULE EVERY (INTERVAL 1 SECOND) AS INSERT INTO log SELECT sum(k) FROM t"))
	eventually(t, "it ran twice", func() bool { return ask(t, db, "SELECT count(*) > 1 FROM log") == "1" })
	check(t, rig.Exec(db, "REVOKE USAGE ON WAREHOUSE w FROM etl"))
	eventually(t, "it lost its right", func() bool { return strings.Contains(outcome("often"), "you need USAGE on WAREHOUSE w") })
	equal(t, ask(t, db, "SELECT count(*) FROM log"), ask(t, db, "SELECT count(*) FROM information_schema.task_runs WHERE task_name = 'often' AND state = 'SUCCESS'"))

	check(t, rig.Exec(db, "SUBMIT TASK slow AS INSERT INTO log SELECT sleep(600)"))
	eventually(t, "it started", func() bool { return strings.Contains(ask(t, db, "SHOW PROCESSLIST"), "sleep(600)") })
	contains(t, answerTo(etl, "DROP TASK slow"), "does not exist")
	check(t, rig.Exec(db, "DROP TASK slow"))
	eventually(t, "it was cancelled", func() bool { return !strings.Contains(ask(t, db, "SHOW PROCESSLIST"), "sleep(600)") })
}

func TestATaskOutlivesAKill(t *testing.T) {
	t.Parallel()
	k := startKillable(t)
	db := connect(t, k.Address())
	runs := func(name, state string) string {
		return ask(t, db, "SELECT count(*) FROM information_schema.task_runs WHERE task_name = ? AND state = ?", name, state)
	}
	check(t, rig.Exec(db, "CREATE TABLE log (n INT)", "SUBMIT TASK slow AS INSERT INTO log SELECT sleep(600)", "SUBMIT TASK often SCHEDULE EVERY (INTERVAL 1 SECOND) AS INSERT INTO log VALUES (1)"))
	eventually(t, "both ran", func() bool { return runs("slow", "RUNNING") == "1" && runs("often", "SUCCESS") != "0" })
	k.Restart()
	db = connect(t, k.Address())
	before := runs("often", "SUCCESS")
	eventually(t, "one failed and the other went on", func() bool { return runs("slow", "FAILED") == "1" && runs("often", "SUCCESS") != before })
	equal(t, ask(t, db, "SELECT (SELECT count(*) FROM log) = count(*) FROM information_schema.task_runs WHERE state = 'SUCCESS'"), "1")
}
