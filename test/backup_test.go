package test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/test/rig"
)

// keepsakes make one of each thing that must outlast a machine, and keepsakeQuery reads them.
var keepsakes = []string{
	`CREATE TABLE sales (day INT, k INT, v INT, pad VARCHAR(32)) PRIMARY KEY (day, k) PARTITION BY RANGE (day) (START ("0") END ("4") EVERY (1))`,
	"INSERT INTO sales SELECT n % 4, n, n, md5(n) FROM generate_series(1, 200000) s (n)", "ALTER TABLE sales MOVE PARTITION (p0, p1) TO COLD",
	"UPDATE sales SET v = 0 WHERE k IN (4, 5, 6)", "CREATE MATERIALIZED VIEW by_day AS SELECT day, sum(v) FROM sales GROUP BY day",
	"CREATE USER ann IDENTIFIED BY 'ann'", "GRANT SELECT ON test.sales TO ann", "CREATE VIEW few AS SELECT v FROM sales WHERE day = 3 AND k = 7",
}

const keepsakeQuery = "SELECT count(*), sum(v), max(pad), (SELECT v FROM few), (SELECT sum(v) FROM sales WHERE day = 1) FROM sales"

var backedUp = regexp.MustCompile(`commit (\d+),.*: (.*), for which (.*) were added`)

// backUpUnderWrites takes two backups of a server that has the keepsakes, and returns a server that restore has made of the first.
func backUpUnderWrites(t *testing.T, db *sql.DB, backUp func() string, restore func(flags ...string) *rig.Process) *rig.Process {
	check(t, rig.Exec(db, "CREATE TABLE keyed (k INT, v INT) PRIMARY KEY (k)", "CREATE TABLE plain (k INT, v INT)"))
	var stop atomic.Bool
	var writing errgroup.Group
	// The second writer's transactions are loads.
	for _, rows := range []int{1, 40_000} {
		connection := session(t, db)
		writing.Go(func() (err error) {
			for round := 0; err == nil && !stop.Load(); round++ {
				source := fmt.Sprintf(" SELECT n, %d FROM generate_series(%d, %d) s (n)", round, rows, 2*rows-1)
				err = rig.Exec(connection, "BEGIN", "INSERT INTO keyed"+source, "INSERT INTO plain"+source+" LIMIT 1", "COMMIT")
			}
			return err
		})
	}
	awaitAnswer(t, db, "SELECT count(DISTINCT k) FROM plain", "[2]")
	first := backedUp.FindStringSubmatch(backUp())
	stop.Store(true)
	check(t, writing.Wait())
	const state = "SELECT (SELECT concat(count(*), ' ', sum(v)) FROM keyed%[1]s), (SELECT concat(count(*), ' ', sum(v)) FROM plain%[1]s), (SELECT v FROM keyed%[1]s WHERE k = 50000)"
	then, kept := ask(t, db, fmt.Sprintf(state, " FOR VERSION AS OF "+first[1])), ask(t, db, keepsakeQuery)
	backUp()
	check(t, rig.Exec(db, "UPDATE sales SET v = 1 WHERE day = 3 AND k = 7"))
	last := backedUp.FindStringSubmatch(backUp())
	all, _ := humanize.ParseBytes(last[2])
	if added, _ := humanize.ParseBytes(last[3]); added*4 > all {
		t.Errorf("a backup after one update was not incremental: %s", last[0])
	}

	restored := restore("--to-commit", first[1])
	copied := connect(t, restored.SQLAddress)
	equal(t, ask(t, copied, fmt.Sprintf(state, "")), then)
	equal(t, ask(t, copied, keepsakeQuery), kept)
	user := rig.ConnectAs("ann", "ann", restored.SQLAddress, "", nil)
	defer user.Close()
	equal(t, ask(t, user, "SELECT v FROM test.sales WHERE day = 0 AND k = 8"), "8")
	check(t, rig.Exec(copied, "INSERT INTO sales VALUES (0, 0, 1, '')", "ALTER TABLE sales MOVE PARTITION (*) TO COLD", "ALTER TABLE sales MOVE PARTITION (p0) TO HOT"))
	equal(t, ask(t, copied, "SELECT count(*) FROM sales WHERE pad >= ''"), "200001")
	return restored
}

func TestABackupRestoresApartFromItsOriginal(t *testing.T) {
	s, b, db := withLake(t, small)
	check(t, rig.Exec(db, keepsakes...))
	backups, dir := t.TempDir(), filepath.Join(t.TempDir(), "new")
	try := func(args ...string) string {
		said, _ := command(t, "", []string{"FRESHET_PASSWORD=" + rig.Password, "FRESHET_SERVER=" + s.URL}, args...)
		return said
	}
	contains(t, try("restore", backups, "--data", dir), "there is no backup")
	said, _ := command(t, "", []string{"FRESHET_PASSWORD=ann"}, "backup", backups, "--server", s.URL, "--user=ann")
	contains(t, said, "needs the role root")
	restored := backUpUnderWrites(t, db, func() string { return try("backup", backups) }, func(flags ...string) *rig.Process {
		check(t, s.Close())
		b.requests.Store(0)
		contains(t, try("restore", backups, "--data", s.config.DataDir), "is not empty")
		contains(t, try("restore", backups, "--data", dir, "--to-time", "2001-01-01 00:00:00"), "no backup is as old as")

		// A damaged chunk is named, and what it leaves of the directory does not start.
		chunks := filepath.Join(backups, "chunks")
		check(t, os.Rename(chunks, chunks+".away"))
		contains(t, try("restore", backups, "--data", dir), "is damaged or missing")
		contains(t, refusedServe(t, dir), "was cut short")
		check(t, os.Rename(chunks+".away", chunks))
		contains(t, try(append([]string{"restore", backups, "--data", dir}, flags...)...), "Restored commit "+flags[1])
		return serve(t, dir)
	})
	check(t, rig.Exec(connect(t, restored.SQLAddress), "DROP MATERIALIZED VIEW by_day", "DROP TABLE sales FORCE"))
	eventually(t, "it swept its own lake", func() bool {
		left, _ := filepath.Glob(filepath.Join(dir, "lake/*/*/*"))
		return len(left) == 0
	})
	equal(t, b.requests.Load(), 0)
	s.open()
	equal(t, strings.HasPrefix(ask(t, connect(t, s.Address()), keepsakeQuery), "200000 "), true)
}
