package test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

func randomChange(random *rand.Rand, serial int) string {
	k, span := random.IntN(300), pick(random, []int{1, 1, 5, 200})
	within := fmt.Sprintf(" WHERE k BETWEEN %d AND %d", k, k+span)
	return pick(random, []string{
		fmt.Sprintf("INSERT INTO t SELECT %d + n %% 150, %d FROM %s", k, serial, numbers(span)), "UPDATE t SET v = v + 1" + within, "DELETE FROM t" + within,
	})
}

// While history expires and is compacted, each version is either what the table then held, or refused.
func TestThePastIsExactOrRefused(t *testing.T) {
	for seed, model := range []string{"PRIMARY KEY (k)", "DUPLICATE KEY (k) PARTITION BY (k)", "UNIQUE KEY (k) ORDER BY (k)"} {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			s, random := start(t, small), rand.New(rand.NewPCG(uint64(seed), 1))
			db := connect(t, s.Address())
			check(t, rig.Exec(db, "CREATE TABLE t (k INT, v INT) "+model+` PROPERTIES ("history_retention" = "1 SECOND")`,
				"CREATE MATERIALIZED VIEW totals AS SELECT count(*), sum(v) FROM t"))
			const digest = "SELECT count(*), ifnull(sum(v * 1000 + k), 0) FROM t"
			type state struct{ version, digest string }
			var states []state
			answered, refused := 0, 0
			for serial := 0; answered < 100 || refused < 5 || serial < 200; serial++ {
				check(t, rig.Exec(db, randomChange(random, serial)))
				states = append(states, state{ask(t, db, "SELECT current_snapshot()"), ask(t, db, digest)})
				if serial%70 == 69 {
					s.Restart()
					db = connect(t, s.Address())
				}
				equal(t, ask(t, db, "SELECT count(*), sum(v) FROM t"), ask(t, db, "SELECT count(k), sum(v + 0 * k) FROM t"))
				then, now := pick(random, states[pick(random, []int{0, max(serial-10, 0)}):]), states[serial]
				rows, err := rig.Fetch(db, fmt.Sprintf(`SELECT *, (SELECT ifnull(sum(sign * (v * 1000 + k)), 0) FROM (SELECT 1 AS sign, k, v FROM t FOR VERSION AS OF %[2]s
					UNION ALL SELECT _sign, k, v FROM CHANGES('t', %[2]s, %[3]s)) moved) FROM (%[1]s FOR VERSION AS OF %[2]s) past`, digest, then.version, now.version))
				if err != nil {
					contains(t, err.Error(), "does not reach back")
					refused++
					continue
				}
				equal(t, strings.Join(rows[0], " "), then.digest+" "+strings.Fields(now.digest)[1])
				answered++
			}
		})
	}
}

func compaction(t *testing.T, client rig.Client, condition string) bool {
	rows, err := rig.Fetch(client, "SHOW COMPACTIONS WHERE "+condition)
	check(t, err)
	return len(rows) == 1
}

func TestCompactionDropsDeadVersionsUnderAnOpenSnapshot(t *testing.T) {
	t.Parallel()
	s := start(t, small)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, v INT) PRIMARY KEY (k) ORDER BY (v)", "INSERT INTO t SELECT n, n FROM "+numbers(10_000)))
	old, version := session(t, db, "BEGIN"), ask(t, db, "SELECT current_snapshot()")
	check(t, rig.Exec(db, "UPDATE t SET v = -v WHERE k < 5000"))
	equal(t, ask(t, db, "SELECT sum(v) FROM t FOR VERSION AS OF ?", version), "49995000")
	equal(t, compaction(t, db, "Versions = 15000 AND DeadVersions = 0"), true)

	check(t, rig.Exec(db, `ALTER TABLE t SET ("history_retention" = "0 SECOND")`))
	eventually(t, "the table was compacted", func() bool { return compaction(t, db, "Versions = 10000 AND DeadVersions = 0 AND `Global` = 1") })
	equal(t, ask(t, db, "SELECT v FROM t LIMIT 1"), "-4999")
	_, err := rig.Fetch(db, "SELECT * FROM t FOR VERSION AS OF "+version)
	contains(t, fmt.Sprint(err), "does not reach back")

	// The versions of one hot row go without a copy of the rest.
	for range 300 {
		check(t, rig.Exec(db, "UPDATE t SET v = v + 1 WHERE k = 0"))
	}
	eventually(t, "the hot row was compacted", func() bool { return compaction(t, db, "Versions < 10160 AND `Local` > 0 AND `Global` = 1") })
	check(t, s.Service.Store.Checkpoint())
	equal(t, ask(t, old, "SELECT sum(v), count(k) FROM t"), "49995000 10000")
	check(t, rig.Exec(old, "COMMIT"))
	equal(t, ask(t, db, "SELECT sum(v), count(k) FROM t"), "25000300 10000")

	check(t, rig.Exec(db, "DELETE FROM t WHERE k >= 0"))
	eventually(t, "an emptied table's files went", func() bool {
		paths, _ := filepath.Glob(filepath.Join(s.config.DataDir, "columns", "*"))
		return len(paths) == 0
	})
}
