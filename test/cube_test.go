package test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

var (
	cubeMeasures = []string{
		"count(*)", "count(m)", "sum(m)", "avg(m)", "sum(i)", "avg(i)", "sum(m * (1 - m) * i)", "sum(d)", "avg(d)",
		"sum(if(i > 0, m, NULL))", "min(m)", "max(m)", "count(DISTINCT i)",
	}
	cubeGroups  = []string{"a", "s", "day", "month(day)", "a % 3", "concat(s, a)", "a > 4", "label"}
	cubeFilters = []string{
		"true", "a < 5", "s = 'x'", "s IS NULL", "day BETWEEN '2026-01-20' AND '2026-02-10' AND a <> 2", "a = 1 OR s LIKE 'y%'", "a IN (3, 99)",
	}
)

const factsAndKinds = "facts LEFT JOIN kinds ON a = kind"

// randomWrite changes the facts or their kinds. Its doubles are quarters, which a scan sums exactly too.
func randomWrite(random *rand.Rand) string {
	orNull := func(value string) string { return pick(random, []string{value, value, value, "NULL"}) }
	row := func(id string) string {
		return fmt.Sprintf("%s, %s, %s, %s, %d, %s, %s", id, orNull(fmt.Sprint(random.IntN(8))), orNull(pick(random, []string{"'x'", "'y'", "''"})),
			orNull(fmt.Sprintf("date('2026-01-01' + INTERVAL (%s %% 60) DAY)", id)), random.IntN(9)-4,
			orNull(fmt.Sprintf("%.2f", random.Float64()*200-100)), orNull(fmt.Sprint(float64(random.IntN(99)-50)/4)))
	}
	id := random.IntN(400)
	switch random.IntN(13) {
	case 12:
		return fmt.Sprintf("INSERT INTO kinds VALUES (%d, %d)", id%8, id%3)
	case 0:
		return fmt.Sprintf("INSERT INTO facts SELECT %s FROM %s", row(fmt.Sprint("(n + ", id, ")")), numbers(1+random.IntN(300)))
	case 1:
		return fmt.Sprintf("UPDATE facts SET a = (a + 1) %% 8, m = -m WHERE id %% 7 = %d", random.IntN(7))
	case 2:
		return fmt.Sprintf("DELETE FROM facts WHERE id BETWEEN %d AND %d", id, id+random.IntN(200))
	case 3, 4:
		return fmt.Sprintf("DELETE FROM facts WHERE id = %d", id)
	case 5, 6:
		return fmt.Sprintf("UPDATE facts SET i = i + 1, s = 'y' WHERE id = %d", id)
	}
	return "INSERT INTO facts VALUES (" + row(fmt.Sprint(id)) + ")"
}

func randomAggregate(random *rand.Rand) string {
	var items, positions []string
	for range random.IntN(3) {
		items, positions = append(items, pick(random, cubeGroups)), append(positions, fmt.Sprint(len(items)+1))
	}
	items = append(items, pick(random, cubeMeasures), pick(random, cubeMeasures))
	query := "SELECT " + strings.Join(items, ", ") + " FROM " + factsAndKinds + " WHERE " + pick(random, cubeFilters)
	if len(positions) > 0 {
		query += fmt.Sprintf(" GROUP BY %s ORDER BY %[1]s", strings.Join(positions, ", "))
	}
	return query
}

// This has enough cells for postings, and enough changes for folds, overhauls and leaps of many records.
func TestALargeCubeEqualsItsTable(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t).Address())
	off, random := session(t, db, "SET enable_materialized_view_rewrite = false"), rand.New(rand.NewPCG(2, 2))
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, a INT, b INT, v INT) PRIMARY KEY (k)", "INSERT INTO t SELECT n, n % 97, n % 499, n FROM "+numbers(400_000),
		"CREATE MATERIALIZED VIEW c AS SELECT a, b, sum(v), max(v) FROM t GROUP BY ROLLUP (a, b)"))
	for round := range 12 {
		check(t, rig.Exec(db, fmt.Sprintf([]string{
			"UPDATE t SET b = b + 1000, v = -v WHERE k %% 997 = %d", "DELETE FROM t WHERE a = 3 AND v > 300000 - 40000 * %d",
			"UPDATE t SET a = a + 1, b = b + 500 WHERE k %% 10 = %d %% 10", "UPDATE t SET v = v + 1 WHERE k %% 3 = %d %% 3",
		}[round%4], round)))
		for _, query := range []string{
			"SELECT sum(v), max(v), count(*) FROM t WHERE a = 3", "SELECT a, sum(v), max(v) FROM t WHERE b IN (7, 507, 1007) GROUP BY a ORDER BY a",
			fmt.Sprintf("SELECT count(DISTINCT b), sum(v) FROM t WHERE a = %d AND b > 200", random.IntN(99)),
			"SELECT sum(s * a), sum(m) FROM (SELECT a, sum(v) AS s, max(v) AS m FROM t GROUP BY a, b) cells",
		} {
			equal(t, ask(t, db, query), ask(t, off, query))
		}
	}
	equal(t, ask(t, db, "SELECT hits FROM information_schema.materialized_views"), "48")
}

func TestCubesEqualScansUnderConcurrentWrites(t *testing.T) {
	for _, c := range []struct {
		name, key string
		limits    func(*node.Config)
	}{
		{"in memory", "PRIMARY KEY (id)", func(*node.Config) {}},
		{"spilling", "PRIMARY KEY (id)", small},
		{"without keys", "DUPLICATE KEY (id)", small},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			db := connect(t, start(t, c.limits).Address())
			check(t, rig.Exec(db, "CREATE TABLE facts (id INT, a INT, s VARCHAR(3), day DATE, i INT NOT NULL, m DECIMAL(9,2), d DOUBLE) "+c.key,
				"CREATE TABLE kinds (kind INT, label INT) PRIMARY KEY (kind)"))
			var writers errgroup.Group
			done := make(chan struct{})
			for seed := range uint64(2) {
				writers.Go(func() error {
					for random := rand.New(rand.NewPCG(seed, 1)); ; {
						select {
						case <-done:
							return nil
						default:
						}
						if err := rig.Exec(db, randomWrite(random)); err != nil {
							return err
						}
					}
				})
			}
			defer func() { close(done); check(t, writers.Wait()) }()
			check(t, rig.Exec(db, "CREATE MATERIALIZED VIEW c AS SELECT a, s, day, label, "+strings.Join(cubeMeasures, ", ")+" FROM "+factsAndKinds+" GROUP BY a, s, day, label"))
			const rounds = 80
			random, reader, used := rand.New(rand.NewPCG(9, 9)), session(t, db), 0
			for range rounds {
				query := randomAggregate(random)
				check(t, rig.Exec(reader, "SET enable_materialized_view_rewrite = true", "BEGIN"))
				fromCube := ask(t, reader, query)
				if strings.Contains(ask(t, reader, "EXPLAIN "+query), "cube c") {
					used++
				}
				check(t, rig.Exec(reader, "SET enable_materialized_view_rewrite = false"))
				if scanned := ask(t, reader, query); scanned != fromCube {
					t.Fatalf("%s\ncube: %s\nscan: %s", query, fromCube, scanned)
				}
				check(t, rig.Exec(reader, "COMMIT"))
			}
			if used < rounds/2 {
				t.Fatalf("the cube answered only %d of %d queries", used, rounds)
			}
		})
	}
}
