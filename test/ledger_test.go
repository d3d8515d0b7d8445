package test

import (
	"database/sql"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

// ledger is one writer's record of what it has been promised. Each writer owns
// some keys of a keyed table and some rows of a table without keys.
type ledger struct {
	writer int
	// loadRows is the size of a write that is too large for a record.
	loadRows int
	random   *rand.Rand
	// sure is what was acknowledged. unsure, if set, is what the one unanswered transaction would make of it.
	sure, unsure *books
	serial       int
}

type books struct {
	keyed map[int]int
	// plain counts the rows of each value.
	plain map[int]int
}

// Without history, compaction is at work at any crash.
const noHistory = ` PROPERTIES ("history_retention" = "0 SECOND")`

var ledgerTables = []string{
	"CREATE TABLE keyed (w INT, k INT, v INT, pad VARCHAR(40)) PRIMARY KEY (w, k)" + noHistory,
	"CREATE TABLE plain (w INT, v INT) DUPLICATE KEY (w)" + noHistory,
	"CREATE MATERIALIZED VIEW totals AS SELECT w, count(*), sum(v) FROM keyed GROUP BY w",
}

func newLedgers(count, loadRows int, seed uint64) []*ledger {
	ledgers := make([]*ledger, count)
	for i := range ledgers {
		ledgers[i] = &ledger{writer: i, loadRows: loadRows, random: rand.New(rand.NewPCG(seed, uint64(i))), sure: &books{map[int]int{}, map[int]int{}}}
	}
	return ledgers
}

// statement returns a random write, and makes it in the books. Only the first writer loads.
func (l *ledger) statement(b *books) string {
	l.serial++
	w, v, k := l.writer, l.serial, l.random.IntN(2*l.loadRows)
	span := 1 + l.random.IntN(8)
	if w == 0 && l.random.IntN(3) == 0 {
		span = l.loadRows
	}
	inSpan := fmt.Sprintf(" WHERE w = %d AND k >= %d AND k < %d", w, k, k+span)
	switch l.random.IntN(9) {
	case 0, 1:
		for i := range span {
			b.keyed[k+i] = v
		}
		return fmt.Sprintf("INSERT INTO keyed SELECT %d, %d + n, %d, 'a string of more than twelve bytes' FROM %s", w, k, v, numbers(span))
	case 2:
		for i := k; i < k+span; i++ {
			if _, present := b.keyed[i]; present {
				b.keyed[i]++
			}
		}
		return "UPDATE keyed SET v = v + 1" + inSpan
	case 3:
		maps.DeleteFunc(b.keyed, func(key, _ int) bool { return key >= k && key < k+span })
		return "DELETE FROM keyed" + inSpan
	case 4:
		b.plain[v] += span
		return fmt.Sprintf("INSERT INTO plain SELECT %d, %d FROM %s", w, v, numbers(span))
	case 5:
		maps.DeleteFunc(b.plain, func(value, _ int) bool { return value%3 == v%3 })
		return fmt.Sprintf("DELETE FROM plain WHERE w = %d AND v %% 3 = %d", w, v%3)
	}
	b.keyed[k], b.keyed[k+1] = v, v
	return fmt.Sprintf("INSERT INTO keyed VALUES (%d, %d, %d, NULL), (%[1]d, %[2]d + 1, %[3]d, '')", w, k, v)
}

// write commits transactions until crashed, which must turn true before the crash. It returns how many were acknowledged.
func (l *ledger) write(connection *sql.Conn, crashed func() bool) (acknowledged int, err error) {
	for ; !crashed(); acknowledged++ {
		l.unsure = &books{maps.Clone(l.sure.keyed), maps.Clone(l.sure.plain)}
		statements := []string{l.statement(l.unsure)}
		if l.random.IntN(4) == 0 {
			statements = []string{"BEGIN", statements[0], l.statement(l.unsure), l.statement(l.unsure), "COMMIT"}
		}
		if err := rig.Exec(connection, statements...); crashed() {
			break
		} else if err != nil {
			return acknowledged, err
		}
		l.sure, l.unsure = l.unsure, nil
	}
	return acknowledged, nil
}

// audit checks, after a crash, that every acknowledged transaction is there, and
// the unanswered one wholly or not at all: in the columns, the rows and the cube.
func (l *ledger) audit(t *testing.T, db *sql.DB) {
	t.Helper()
	pairs := func(query string, args ...any) map[int]int {
		rows, err := db.Query(fmt.Sprintf(query, args...))
		check(t, err)
		defer rows.Close()
		found := map[int]int{}
		for rows.Next() {
			var key, value int
			check(t, rows.Scan(&key, &value))
			if _, twice := found[key]; twice {
				t.Fatalf("writer %d has key %d twice", l.writer, key)
			}
			found[key] = value
		}
		check(t, rows.Err())
		return found
	}
	found := &books{pairs("SELECT k, v FROM keyed WHERE w = %d", l.writer), pairs("SELECT v, count(*) FROM plain WHERE w = %d GROUP BY v", l.writer)}
	matches := func(b *books) bool {
		return b != nil && maps.Equal(b.keyed, found.keyed) && maps.Equal(b.plain, found.plain)
	}
	if !matches(l.sure) && !matches(l.unsure) {
		t.Fatalf("writer %d finds %.2000s\nbut was promised %.2000s\nor %.2000s", l.writer, fmt.Sprint(found), fmt.Sprint(l.sure), fmt.Sprint(l.unsure))
	}
	l.sure, l.unsure = found, nil

	step := 3*l.loadRows/1000 + 1
	sampled, total := map[int]int{}, 0
	for key, value := range found.keyed {
		if total += value; key%step == 0 {
			sampled[key] = value
		}
	}
	equal(t, pairs("SELECT k, v FROM keyed WHERE w = %d AND k IN (%s)", l.writer, sequence(0, 1000, step)), sampled)
	equal(t, pairs("SELECT count(*), ifnull(sum(v), 0) FROM keyed WHERE w = %d", l.writer), map[int]int{len(found.keyed): total})
}
