package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/test/rig"
)

// Every table that the SQL test files declare is printed, made again from that text, and printed alike.
func TestShowCreateTableRoundTrips(t *testing.T) {
	t.Parallel()
	db := session(t, connect(t, start(t).Address()))
	paths, _ := filepath.Glob("sql/*.test")
	tables := 0
	for _, path := range paths {
		content, err := os.ReadFile(path)
		check(t, err)
		for _, match := range regexp.MustCompile(`(?m)^> (CREATE TABLE (\w+) \(.*(?:\n  .*)*)`).FindAllStringSubmatch(string(content), -1) {
			if rig.Exec(db, match[1]) != nil {
				continue
			}
			show, drop := "SHOW CREATE TABLE "+match[2], "DROP TABLE "+match[2]+" FORCE"
			printed, err := rig.Fetch(db, show)
			check(t, err)
			described := ask(t, db, "SHOW FULL COLUMNS FROM "+match[2])
			check(t, rig.Exec(db, drop, printed[0][1]))
			equal(t, ask(t, db, show), match[2]+" "+printed[0][1])
			equal(t, ask(t, db, "SHOW FULL COLUMNS FROM "+match[2]), described)
			check(t, rig.Exec(db, drop))
			tables++
		}
	}
	if tables < 30 {
		t.Fatalf("only %d tables were tried", tables)
	}
}

func TestWritesGoOnWhileTheSchemaChanges(t *testing.T) {
	t.Parallel()
	s := start(t, small)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, n INT) PRIMARY KEY (k) PARTITION BY RANGE (k) (PARTITION kept VALUES LESS THAN ('1000'))",
		"INSERT INTO t SELECT n, 0 FROM "+numbers(100), "CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM t"))
	var added atomic.Int64
	var done atomic.Bool
	var writers errgroup.Group
	for _, chosen := range []string{"k = 1", "k = 2", "k < 50"} {
		writers.Go(func() error {
			for !done.Load() {
				result, err := db.Exec("UPDATE t SET n = n + 1 WHERE " + chosen)
				if err != nil {
					return err
				}
				count, _ := result.RowsAffected()
				added.Add(count)
			}
			return nil
		})
	}
	for round := range 8 {
		for _, change := range []string{
			"ADD COLUMN c INT DEFAULT '7' FIRST", "ADD PARTITION more VALUES LESS THAN MAXVALUE", "MODIFY n " + []string{"BIGINT", "INT"}[round%2], "DROP PARTITION more",
		} {
			check(t, rig.Exec(db, "ALTER TABLE t "+change))
			equal(t, ask(t, db, "SELECT count(*), sum(c) FROM t"), "100 700")
		}
		check(t, rig.Exec(db, "INSERT OVERWRITE t SELECT * FROM t", "ALTER TABLE t DROP COLUMN c"))
	}
	done.Store(true)
	check(t, writers.Wait())
	s.Restart()
	equal(t, ask(t, connect(t, s.Address()), "SELECT sum(n), sum(n + 0 * k) FROM t"), fmt.Sprint(added.Load(), added.Load()))
}

func TestAddingAndDroppingColumnsLeavesTheFilesAlone(t *testing.T) {
	t.Parallel()
	s := start(t, small)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, v INT) PRIMARY KEY (k)", "INSERT INTO t SELECT n, n FROM "+numbers(10_000)))
	files := func() []string {
		paths, _ := filepath.Glob(filepath.Join(s.config.DataDir, "columns", "L*"))
		return paths
	}
	before := files()
	check(t, rig.Exec(db, "ALTER TABLE t ADD COLUMN w STRING DEFAULT 'new', DROP COLUMN v"))
	equal(t, len(before), 1)
	equal(t, files(), before)
	// The merge of segments brings old ones up to date.
	for i := range 6 {
		check(t, rig.Exec(db, fmt.Sprintf("ALTER TABLE t ADD COLUMN c%d INT DEFAULT '%[1]d'", i), fmt.Sprintf("INSERT INTO t (k) VALUES (-1 - %d)", i)))
	}
	check(t, rig.Exec(db, "INSERT INTO t (k, w) SELECT n, 'later' FROM "+numbers(1000)))
	eventually(t, "the segments were merged", func() bool {
		paths, _ := filepath.Glob(filepath.Join(s.config.DataDir, "columns", "T*"))
		// Each addition made a file. A merge takes four segments or more, of which one has no file.
		return len(paths) <= 3
	})
	s.Restart()
	equal(t, ask(t, connect(t, s.Address()), "SELECT count(*), count_if(w = 'new'), sum(c0), sum(c5) FROM t"), "10006 9006 0 50030")
}

func TestRetentionDropsOldPartitions(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t).Address())
	const daily = `PARTITION BY RANGE (d) (START (curdate() - INTERVAL 9 DAY) END (curdate() + INTERVAL 3 DAY) EVERY (INTERVAL 1 DAY))`
	const recent = `"partition_retention_condition" = "d >= curdate() - INTERVAL 3 DAY"`
	// Each table has a row for each day from nine days ago to the day after tomorrow. Midnight may take one more.
	for i, c := range []struct {
		partitioning, properties string
		kept                     int
	}{
		{daily, `"partition_live_number" = "2"`, 4},
		{daily, recent, 6},
		{daily, `"dynamic_partition.time_unit" = "DAY", "dynamic_partition.start" = "-5", "dynamic_partition.end" = "7"`, 8},
		{"PARTITION BY date_trunc('day', d)", `"partition_live_number" = "2"`, 4},
		{"PARTITION BY date_trunc('day', d)", recent, 6},
		{"PARTITION BY (n)", `"partition_retention_condition" = "n % 2 = 0"`, 6},
		{"PARTITION BY LIST (n) (PARTITION a VALUES IN (0, 1, 2, 3), PARTITION b VALUES IN (4, 5, 6, 7, 8, 9, 10, 11))", `"partition_retention_condition" = "n > 10"`, 8},
	} {
		name := fmt.Sprint("t", i)
		check(t, rig.Exec(db, fmt.Sprintf("CREATE TABLE %s (d DATE, n INT) %s", name, c.partitioning),
			fmt.Sprintf("INSERT INTO %s SELECT date(curdate() + INTERVAL n - 9 DAY), n FROM %s", name, numbers(12)),
			fmt.Sprintf("ALTER TABLE %s SET (%s)", name, c.properties)))
		defer func() {
			eventually(t, c.properties+" was applied", func() bool { return ask(t, db, "SELECT count(*) FROM "+name) != "12" })
			equal(t, ask(t, db, fmt.Sprintf("SELECT count(*) = %d - (max(d) < curdate() + INTERVAL 2 DAY AND max(n) = 11 AND %d < 5) FROM %s", c.kept, i, name)), "1")
		}()
	}
	check(t, rig.Exec(db, "INSERT INTO t2 PARTITION (p"+strings.ReplaceAll(ask(t, db, "SELECT date(curdate() + INTERVAL 6 DAY)"), "-", "")+") SELECT curdate(), 0 WHERE false"))
}

func TestAScanSkipsOtherPartitions(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t).Address())
	for i, partitioning := range []string{"date_trunc('month', at)", `RANGE (at) (START ("2026-01-01") END ("2027-01-01") EVERY (INTERVAL 1 MONTH))`} {
		name := fmt.Sprint("t", i)
		check(t, rig.Exec(db, fmt.Sprintf("CREATE TABLE %s (at DATETIME, n INT) PARTITION BY %s", name, partitioning),
			fmt.Sprintf("INSERT INTO %s SELECT '2026-01-01' + INTERVAL n %% 365 DAY, n FROM TABLE(generate_series(1, 1400000)) s (n)", name)))
		for _, chosen := range []string{"PARTITION (p202606)", "WHERE at BETWEEN '2026-06-10' AND '2026-06-20'", "WHERE date(at) = '2026-06-10'", "WHERE date_trunc('month', at) = '2026-06-01'"} {
			profile := ask(t, db, fmt.Sprintf("EXPLAIN ANALYZE SELECT sum(n) FROM %s %s", name, chosen))
			if !regexp.MustCompile(`, [123] of 1\d blocks read`).MatchString(profile) {
				t.Errorf("%s, %s: %s", partitioning, chosen, profile)
			}
		}
	}
}
