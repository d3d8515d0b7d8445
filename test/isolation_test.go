package test

import (
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/test/rig"
)

// trial is a workload that clients run at once, in rounds that end in a kill.
type trial interface {
	setUp() []string
	// transact runs one transaction. It returns errors other than a lost conflict.
	transact(connection *sql.Conn, random *rand.Rand) error
	// verdict returns what went wrong, once all is over.
	verdict(db *sql.DB) error
}

// errAnomaly marks a wrong answer, as opposed to a connection that a kill has broken.
var errAnomaly = errors.New("anomaly")

// runTrial moves the tables between the tiers meanwhile, if the seed is 2.
func runTrial(t *testing.T, program string, seed uint64, work trial) error {
	const clients = 6
	rounds := effort(1, 2, 4)
	dir := t.TempDir()
	for round := 0; ; round++ {
		process, err := rig.Serve(program, dir)
		check(t, err)
		t.Cleanup(process.Kill)
		db := connect(t, process.SQLAddress)
		if round == 0 {
			check(t, rig.Exec(db, work.setUp()...))
		}
		if round == rounds {
			return work.verdict(db)
		}
		var killed atomic.Bool
		var done atomic.Int64
		var running errgroup.Group
		for client := range clients {
			connection, random := session(t, db), rand.New(rand.NewPCG(seed, uint64(round*clients+client)))
			running.Go(func() (err error) {
				for ; err == nil; done.Add(1) {
					err = work.transact(connection, random)
				}
				if done.Add(1 << 20); killed.Load() && !errors.Is(err, errAnomaly) {
					return nil
				}
				return err
			})
		}
		running.Go(func() error {
			for err := error(nil); seed == 2 && !killed.Load(); {
				if err != nil {
					return err
				}
				err = rig.Exec(db, "ALTER TABLE keyed MOVE PARTITION (*) TO COLD", "ALTER TABLE plain MOVE PARTITION (*) TO COLD", "ALTER TABLE keyed MOVE PARTITION (*) TO HOT")
			}
			return nil
		})
		eventually(t, "the clients did some work", func() bool { return done.Load() > 400 })
		used := ask(t, db, "SELECT count(*) > 0 FROM information_schema.query_log WHERE cubes <> ''")
		killed.Store(true)
		process.Kill()
		if err := running.Wait(); err != nil {
			return err
		}
		equal(t, used, "1")
	}
}

// Keys are spread over a table with a primary key and one without.
const trialKeys = 12

func tableOf(key int) string { return []string{"keyed", "plain"}[key%2] }

func trialTables(value int) (statements []string) {
	for i, model := range []string{"PRIMARY KEY (k)", "DUPLICATE KEY (k)"} {
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s (k INT, v BIGINT, trail STRING) %s %s", tableOf(i), model, noHistory),
			fmt.Sprintf("INSERT INTO %s SELECT n, %d, '' FROM %s WHERE n %% 2 = %d", tableOf(i), value, numbers(trialKeys), i),
			fmt.Sprintf("CREATE MATERIALIZED VIEW %s_sums AS SELECT k, sum(v) FROM %[1]s GROUP BY k", tableOf(i)))
	}
	return statements
}

// readKey reads a value by its key, in a range, by a scan or from a cube.
func readKey(client rig.Client, key int, random *rand.Rand) (int, error) {
	query := pick(random, []string{
		"SELECT v FROM %s WHERE k = %d", "SELECT v FROM %s WHERE k BETWEEN %[2]d AND %[2]d + 1",
		"SELECT v FROM %s WHERE abs(k) = %d", "SELECT sum(v) FROM %s WHERE k = %d GROUP BY k",
	})
	rows, err := rig.Fetch(client, fmt.Sprintf(query, tableOf(key), key))
	if err != nil {
		return 0, err
	}
	if len(rows) != 1 {
		return 0, fmt.Errorf("%w: key %d has %d rows", errAnomaly, key, len(rows))
	}
	return strconv.Atoi(rows[0][0])
}

// registers records random reads and writes. Each write also adds its value to the row's trail, which gives their order.
type registers struct {
	clock   atomic.Int64
	mutex   sync.Mutex
	history []*observed
}

func (*registers) setUp() []string { return trialTables(0) }

func (r *registers) transact(connection *sql.Conn, random *rand.Rand) (err error) {
	t, steps := &observed{began: r.clock.Add(1)}, 1+random.IntN(4)
	defer func() {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		t.ended, r.history = r.clock.Add(1), append(r.history, t)
	}()
	if steps > 1 {
		err = rig.Exec(connection, "BEGIN")
	} else {
		t.outcome = unanswered
	}
	for len(t.steps) < steps && err == nil {
		step := access{random.IntN(2) == 0, random.IntN(trialKeys), int(r.clock.Add(1))}
		if step.write {
			err = rig.Exec(connection, fmt.Sprintf("UPDATE %s SET v = %d, trail = concat(trail, ' %[2]d') WHERE k = %d", tableOf(step.key), step.value, step.key))
		} else if step.value, err = readKey(connection, step.key, random); err != nil {
			break
		}
		t.steps = append(t.steps, step)
	}
	if steps > 1 && err == nil {
		if random.IntN(10) == 0 {
			return rig.Exec(connection, "ROLLBACK")
		}
		if t.outcome, err = unanswered, rig.Exec(connection, "COMMIT"); code(err) == 1213 {
			t.outcome = aborted
			return nil
		}
	}
	if err == nil {
		t.outcome = committed
	}
	return err
}

func (r *registers) verdict(db *sql.DB) error {
	rows, err := rig.Fetch(db, "SELECT k, trail FROM keyed UNION ALL SELECT k, trail FROM plain")
	if err != nil {
		return err
	}
	orders := map[int][]int{}
	for _, row := range rows {
		key, _ := strconv.Atoi(row[0])
		for text := range strings.FieldsSeq(row[1]) {
			value, _ := strconv.Atoi(text)
			orders[key] = append(orders[key], value)
		}
	}
	if err := findAnomaly(r.history, orders); err != nil || len(rows) != trialKeys {
		return fmt.Errorf("%w, among %d rows: %w", errAnomaly, len(rows), err)
	}
	return nil
}

// bank moves money between accounts, with the sums worked out by the client, and audits the total in every way.
type bank struct{}

const opening = 100

func (bank) setUp() []string { return trialTables(opening) }

func (b bank) transact(connection *sql.Conn, random *rand.Rand) error {
	if random.IntN(4) == 0 {
		return b.audit(connection)
	}
	err, amount := rig.Exec(connection, "BEGIN"), random.IntN(50)
	for _, change := range []int{-amount, amount} {
		account, balance := random.IntN(trialKeys), 0
		if err == nil {
			balance, err = readKey(connection, account, random)
		}
		if err == nil {
			err = rig.Exec(connection, fmt.Sprintf("UPDATE %s SET v = %d WHERE k = %d", tableOf(account), balance+change, account))
		}
	}
	if err == nil {
		if err = rig.Exec(connection, "COMMIT"); code(err) == 1213 {
			return nil
		}
	}
	return err
}

func (bank) audit(client rig.Client) error {
	var sums []string
	for _, query := range []string{"sum(v) FROM %s", "sum(v + 0) FROM %s WHERE k >= 0", "sum(v + 0) FROM %s WHERE abs(k) >= 0", "sum(v + 0) FROM %s WHERE k IN (" + sequence(0, trialKeys, 1) + ")"} {
		sums = append(sums, fmt.Sprintf("(SELECT "+query+") + (SELECT "+query+")", "keyed", "plain"))
	}
	rows, err := rig.Fetch(client, "SELECT "+strings.Join(sums, ", "))
	if err == nil && slices.ContainsFunc(rows[0], func(total string) bool { return total != strconv.Itoa(trialKeys*opening) }) {
		return fmt.Errorf("%w: the totals are %v", errAnomaly, rows[0])
	}
	return err
}

func (b bank) verdict(db *sql.DB) error { return b.audit(db) }

func TestSnapshotIsolationHoldsAcrossKills(t *testing.T) {
	for seed := range uint64(3) {
		check(t, runTrial(t, binary(t), seed, &registers{}))
		check(t, runTrial(t, binary(t), seed, bank{}))
	}
}

// The server is built once more, with a sequencer in which the last committer wins.
func TestTheTrialsCatchABrokenConflictCheck(t *testing.T) {
	dir := t.TempDir()
	original, err := filepath.Abs("../internal/store/txn/sequencer.go")
	check(t, err)
	source, err := os.ReadFile(original)
	check(t, err)
	const guard = "if !r.blind {"
	equal(t, strings.Count(string(source), guard), 1)
	broken, overlay := filepath.Join(dir, "sequencer.go"), filepath.Join(dir, "overlay.json")
	check(t, os.WriteFile(broken, []byte(strings.Replace(string(source), guard, `if !r.blind && change.Key == "" {`, 1)), 0o600))
	check(t, os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, original, broken), 0o600))
	program, err := rig.Build(dir, "-overlay", overlay)
	check(t, err)
	for _, work := range []trial{&registers{}, bank{}} {
		if err := runTrial(t, program, 1, work); !errors.Is(err, errAnomaly) {
			t.Errorf("%T found %v", work, err)
		}
	}
}
