package test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

func randomRange(random *rand.Rand) string {
	var conditions []string
	for i, values := range [][]string{{"-1", "0", "1", "2", "127", "NULL"}, {"''", "'a'", "'ab'", "'b'", "'a\\0'"}, {"-2147483648", "0", "1", "2", "3", "2147483647", "1.5"}} {
		for range random.IntN(3) {
			column, value := string("abc"[i]), pick(random, values)
			conditions = append(conditions, pick(random, []string{
				column + " = " + value, column + " = " + value, value + " < " + column, column + pick(random, []string{" < ", " <= ", " > ", " >= "}) + value,
				fmt.Sprintf("%s IN (%s, %s)", column, value, pick(random, values)),
			}))
		}
	}
	return strings.Join(append(conditions, pick(random, []string{"true", "v % 2 = 0"})), " AND ")
}

func TestKeyRangesEqualScans(t *testing.T) {
	for seed, model := range []string{"PRIMARY KEY", "UNIQUE KEY"} {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 3))
			c := session(t, connect(t, start(t, eager).Address()), "CREATE TABLE t (a TINYINT, b VARCHAR(9), c INT, v INT) "+model+" (a, b, c)")
			firsts, ranged := []string{"-1", "0", "1", "127", "NULL"}[:4+seed], 0
			for n := range 500 {
				if n%10 == 0 {
					check(t, rig.Exec(c, "COMMIT", "BEGIN"))
				}
				for range 3 {
					check(t, rig.Exec(c, fmt.Sprintf("INSERT INTO t VALUES (%s, %s, %s, %d)", pick(random, firsts),
						pick(random, []string{"''", "'a'", "'ab'", "'a\\0'"}), pick(random, []string{"-2147483648", "0", "1", "2", "2147483647"}), n)))
				}
				check(t, rig.Exec(c, fmt.Sprintf("DELETE FROM t WHERE v %% 7 = %d AND %s", n%7, randomRange(random))))
				query := fmt.Sprintf(pick(random, []string{
					"* FROM t WHERE %s ORDER BY v, a, b, c", "v FROM t WHERE %s ORDER BY a, b, c LIMIT 1, 3", "* FROM t WHERE %s ORDER BY a DESC, b DESC, c DESC LIMIT 2",
					"b, c FROM t WHERE %s ORDER BY b DESC, c DESC LIMIT 2", "a, b FROM t WHERE %s ORDER BY a, b DESC LIMIT 4", "a FROM t WHERE %s ORDER BY a NULLS LAST LIMIT 2",
					"count(*), sum(v), min(b), max(a), count(a) FROM t WHERE %s", "a, b, avg(v) FROM t WHERE %s GROUP BY a, b ORDER BY a, b",
				}), randomRange(random))
				if got, want := ask(t, c, "SELECT "+query), ask(t, c, "SELECT /*+ SET_VAR(enable_short_circuit = false) */ "+query); got != want {
					t.Fatalf("%s gave %s, want %s", query, got, want)
				}
				ranged += strings.Count(ask(t, c, "EXPLAIN SELECT "+query), "key range")
			}
			if ranged < 200 {
				t.Fatalf("only %d queries read a range", ranged)
			}
		})
	}
}

// A queue's old keys would otherwise stand before its first row for ever.
func TestTheMarksOfDeletedKeysAreSwept(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t, eager).Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT) PRIMARY KEY (k)", "INSERT INTO t SELECT n FROM "+numbers(5000)))
	old := session(t, db, "BEGIN", "INSERT INTO t VALUES (-1)")
	check(t, rig.Exec(db, "DELETE FROM t WHERE k < 4990", "INSERT INTO t VALUES (-1)", "DELETE FROM t WHERE k = -1"))
	const first = "SELECT k FROM t ORDER BY k LIMIT 1"
	contains(t, ask(t, db, "EXPLAIN "+first), "scan")
	newer := session(t, db, "BEGIN", "INSERT INTO t VALUES (7)")
	equal(t, code(rig.Exec(old, "COMMIT")), 1213)
	eventually(t, "the marks went", func() bool {
		check(t, rig.Exec(db, "INSERT INTO t VALUES (9999)"))
		return strings.Contains(ask(t, db, "EXPLAIN "+first), "key range")
	})
	check(t, rig.Exec(newer, "COMMIT"))
	equal(t, ask(t, db, first), "7")
}
