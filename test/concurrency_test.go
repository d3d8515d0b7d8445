package test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

// repeat runs each job so many times, all jobs at once, and one more job for as long as they take.
func repeat(t *testing.T, times int, meanwhile func() error, jobs ...func(n int) error) {
	var workers, watcher errgroup.Group
	var finished atomic.Bool
	for _, job := range jobs {
		workers.Go(func() (err error) {
			for n := 0; n < times && err == nil; n++ {
				err = job(n)
			}
			return err
		})
	}
	watcher.Go(func() (err error) {
		for err == nil && !finished.Load() {
			err = meanwhile()
		}
		return err
	})
	err := workers.Wait()
	finished.Store(true)
	check(t, watcher.Wait())
	check(t, err)
}

func expect(client rig.Client, query, want string) error {
	rows, err := rig.Fetch(client, query)
	if err == nil && fmt.Sprint(rows) != "[["+want+"]]" {
		return fmt.Errorf("%s gave %v, want %s", query, rows, want)
	}
	return err
}

func TestAutocommitNeitherLosesAnUpdateNorFails(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t, small).Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, v INT) PRIMARY KEY (k)", "INSERT INTO t SELECT n, 0 FROM "+numbers(100)))
	run := func(statement string) func(int) error { return func(int) error { return rig.Exec(db, statement) } }
	const times = 25
	point := run("UPDATE t SET v = v + 1 WHERE k = 1")
	repeat(t, times, func() error { return expect(db, "SELECT count(*), count(DISTINCT k) FROM t", "100 100") },
		point, point, point, point, run("UPDATE t SET v = v + 1 WHERE true"), run("INSERT INTO t SELECT k, v + 1 FROM t WHERE k < 2"))
	equal(t, ask(t, db, "SELECT v FROM t WHERE k IN (0, 1, 2) ORDER BY k"), fmt.Sprintf("%d] [%d] [%d", 2*times, 6*times, times))
}

// A table that hides no rows is scanned without a filter, which is right only while no later rows have reached it.
func TestScansOfAGrowingTableStopAtTheirSnapshot(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t, func(c *node.Config) { c.Budget.Store.BacklogBytes = 1 }).Address())
	check(t, rig.Exec(db, "CREATE TABLE t (v INT)", "INSERT INTO t VALUES (1)"))
	insert := func(int) error { return rig.Exec(db, "INSERT INTO t VALUES (1)") }
	scan := func(int) error { return expect(db, "SELECT sum(v) - (SELECT count(*) FROM t) FROM t", "0") }
	repeat(t, 400, func() error { return insert(0) }, scan, insert)
}

func TestLoadsAndUpsertsOfTheSameKeysLeaveOneRowEach(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t, small).Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, v INT) PRIMARY KEY (k)", "CREATE MATERIALIZED VIEW c AS SELECT count(*), sum(v) FROM t"))
	const keys = 300
	random := rand.New(rand.NewPCG(5, 5))
	load := func(n int) error {
		return rig.Exec(db, fmt.Sprintf("INSERT INTO t SELECT (n * 7 + %d) %% %d, %[1]d FROM %[3]s", n, keys, numbers(200)))
	}
	repeat(t, 20, func() error {
		return rig.Exec(db, fmt.Sprintf("INSERT INTO t VALUES (%d, -1)", random.IntN(keys)), fmt.Sprint("DELETE FROM t WHERE k = ", random.IntN(keys)))
	}, load, load, func(int) error { return expect(db, "SELECT count(*) - count(DISTINCT k) FROM t", "0") })
	scanned := ask(t, db, "SELECT count(*), sum(v) FROM t WHERE k >= 0")
	equal(t, ask(t, db, "SELECT count(*), sum(v) FROM t"), scanned)
	equal(t, ask(t, db, "SELECT count(*), sum(v) FROM t WHERE k IN ("+sequence(0, keys, 1)+")"), scanned)
}

// sequence lists count numbers, with commas.
func sequence(first, count, step int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprint(first + i*step)
	}
	return strings.Join(items, ", ")
}

// A scan meets the rows that are being appended, though it does not show them.
func TestScansOfNestedValuesUnderAppends(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t).Address())
	for round := range 5 {
		check(t, rig.Exec(db, "DROP TABLE IF EXISTS t FORCE", "CREATE TABLE t (k INT, a ARRAY<STRING>, m MAP<INT, INT>, s STRING) PRIMARY KEY (k)"))
		scan := func() error {
			return expect(db, "SELECT count(*) FROM t WHERE a <> [s, 'b', s] OR m[k] <> k OR s <> md5(k)", "0")
		}
		repeat(t, 60, scan, func(int) error { return scan() }, func(n int) error {
			return cmp.Or(rig.Exec(db, fmt.Sprintf("INSERT INTO t SELECT n, [md5(n), 'b', md5(n)], map{n: n}, md5(n) FROM TABLE(generate_series(%d, %[1]d + %d)) g (n)", 100*n, 20+round)), scan())
		})
	}
}
