package test

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

// diskBytes returns the room that the files in a tree take.
func diskBytes(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
			}
		}
		return nil // files come and go
	})
	return bytes
}

// withLake starts a server whose tables go to a bucket.
func withLake(t *testing.T, options ...func(*node.Config)) (*server, *bucket, *sql.DB) {
	t.Parallel()
	b := startBucket(t)
	s := start(t, options...)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, b.asDefault()...))
	return s, b, db
}

// withEmptyCache restarts a server, and waits for its sweep of the lake to end.
func (s *server) withEmptyCache(b *bucket) *sql.DB {
	check(s.t, s.Close())
	check(s.t, os.RemoveAll(filepath.Join(s.config.DataDir, "cache")))
	s.open()
	b.awaitQuiet()
	return connect(s.t, s.Address())
}

// described returns what the Iceberg catalog says of a table.
func (s *server) described(table string) string {
	return s.request("GET", "/iceberg/v1/namespaces/test/tables/"+table, rig.Password, "")
}

func (b *bucket) awaitQuiet() {
	for seen := int64(-1); seen != b.requests.Load(); time.Sleep(time.Second) {
		seen = b.requests.Load()
	}
}

// moves returns random statements that take the ledgers' tables between the tiers.
func moves(random *rand.Rand) string {
	return "ALTER TABLE " + pick(random, []string{"keyed", "plain"}) + pick(random, []string{
		" MOVE PARTITION (*) TO COLD", " MOVE PARTITION (p0) TO COLD", " MOVE PARTITION (p1, p2) TO COLD", " MOVE PARTITION (p0, p1) TO HOT", " PUBLISH",
	})
}

func tieredLedgerTables() []string {
	tables := slices.Clone(ledgerTables)
	for i, table := range tables {
		tables[i] = strings.Replace(table, " PROPERTIES (", ` PARTITION BY (w) PROPERTIES ("lake_snapshot_retention" = "0 SECOND", `, 1)
	}
	return tables
}

func TestMovesUnderWritesLoseAndDoubleNothing(t *testing.T) {
	_, _, db := withLake(t, small, smallFiles)
	check(t, rig.Exec(db, tieredLedgerTables()...))
	ledgers, random := newLedgers(3, 100, 1), rand.New(rand.NewPCG(1, 2))
	for range effort(2, 5, 12) {
		var moved atomic.Bool
		var writers errgroup.Group
		for _, l := range ledgers {
			connection := session(t, db)
			writers.Go(func() error { _, err := l.write(connection, moved.Load); return err })
		}
		for range 6 {
			check(t, rig.Exec(db, moves(random)))
		}
		moved.Store(true)
		check(t, writers.Wait())
		for _, l := range ledgers {
			l.audit(t, db)
		}
	}
}

// Each request of a move fails in turn, before it takes effect and after. Then the server is killed at each.
func TestAMoveSurvivesAFailureAtEachStep(t *testing.T) {
	t.Parallel()
	b, dir := startBucket(t), t.TempDir()
	process := serve(t, dir)
	db := connect(t, process.SQLAddress)
	check(t, rig.Exec(db, append(b.asDefault(), `CREATE TABLE t (p INT, k INT, v INT) PRIMARY KEY (p, k) PARTITION BY (p)
		PROPERTIES ("history_retention" = "0 SECOND", "lake_snapshot_retention" = "0 SECOND")`, "INSERT INTO t SELECT n % 2, n, 0 FROM "+numbers(100))...))
	sum := 0
	for _, kills := range []bool{false, true} {
		for _, tier := range []string{"COLD", "HOT"} {
			for step, reached := int64(1), true; reached; step += map[bool]int64{false: 1, true: 5}[testing.Short()] {
				sum += 2
				check(t, rig.Exec(db, "ALTER TABLE t MOVE PARTITION (p0) TO COLD", "UPDATE t SET v = v + 1 WHERE k IN (0, 1)"))
				var steps atomic.Int64
				victim := process
				b.fault.Store(new(func() bool {
					now := steps.Add(1)
					if kills && now == step {
						victim.Kill()
					}
					return now >= step
				}))
				err := rig.Exec(db, "ALTER TABLE t MOVE PARTITION (*) TO "+tier)
				if b.fault.Store(nil); kills {
					process.Kill()
					process = serve(t, dir)
					db = connect(t, process.SQLAddress)
				} else if err != nil {
					contains(t, err.Error(), "the lake failed, in the storage volume v")
				}
				reached = err != nil
				equal(t, ask(t, db, "SELECT count(k), count(DISTINCT k), sum(v) FROM t"), fmt.Sprint(100, 100, sum))
				equal(t, ask(t, db, "SELECT v FROM t WHERE p = 0 AND k = 0"), fmt.Sprint(sum/2))
				check(t, rig.Exec(db, "ALTER TABLE t MOVE PARTITION (p1) TO HOT"))
			}
		}
	}
	check(t, rig.Exec(db, "ALTER TABLE t MOVE PARTITION (*) TO COLD"))
	eventually(t, "only two data files, two manifests and the metadata were left", func() bool { return len(b.keys("")) == 5 })
}

const (
	wideRows = 200_000
	wideSum  = "SELECT count(*), sum(a), max(s) FROM wide"
)

func createWide(t *testing.T, db *sql.DB) (want string) {
	var definitions, values []string
	for name := range strings.FieldsSeq("a b c d e f g h") {
		definitions, values = append(definitions, name+" BIGINT"), append(values, fmt.Sprintf("murmur_hash3_32(concat('%s', n))", name))
	}
	check(t, rig.Exec(db, "CREATE TABLE wide (p INT, k INT, "+strings.Join(definitions, ", ")+", s STRING) PRIMARY KEY (p, k) PARTITION BY (p)",
		fmt.Sprintf("INSERT INTO wide SELECT n DIV 50000, n, %s, concat(md5(n), md5(-n), md5(n + 0.5), md5(n + 0.25), md5(n + 0.75)) FROM TABLE(generate_series(0, %d)) g (n)", strings.Join(values, ", "), wideRows-1)))
	return ask(t, db, wideSum)
}

func TestAColdTableFreesTheHotTierAndFetchesLittle(t *testing.T) {
	s, b, db := withLake(t, func(config *node.Config) { config.Budget.Lake.CopyRows = 1 << 40 })
	want, sum := createWide(t, db), ask(t, db, "SELECT sum(c) FROM wide")
	hot := func() int64 {
		return diskBytes(filepath.Join(s.config.DataDir, "columns")) + diskBytes(filepath.Join(s.config.DataDir, "rows"))
	}
	before := hot()
	check(t, rig.Exec(db, "ALTER TABLE wide MOVE PARTITION (*) TO COLD"))
	eventually(t, "the hot tier shrank", func() bool { return hot() < before/50 })

	db = s.withEmptyCache(b)
	b.sent.Store(0)
	equal(t, ask(t, db, "SELECT sum(c) FROM wide"), sum)
	peer, err := rig.OpenPeer("")
	check(t, err)
	defer peer.Close()
	dir := t.TempDir()
	for _, key := range b.keys(".parquet") {
		check(t, os.WriteFile(filepath.Join(dir, filepath.Base(key)), b.objects[key], 0o600))
	}
	equal(t, ask(t, peer, fmt.Sprintf("SELECT %d < 1.1 * sum(total_compressed_size) FROM parquet_metadata('%s/*') WHERE path_in_schema = 'c'", b.sent.Load(), dir)), "true")
	equal(t, ask(t, peer, fmt.Sprintf("SELECT bool_and(k > before) FROM (SELECT k, lag(k) OVER (PARTITION BY p ORDER BY file_row_number) AS before FROM read_parquet('%s/*'))", dir)), "true")

	// One key needs one row group of one file.
	b.requests.Store(0)
	equal(t, ask(t, db, "SELECT length(s) FROM wide WHERE p = 2 AND k = 100001"), "160")
	if got := b.requests.Load(); got < 1 || got > 2 {
		t.Errorf("a key took %d requests", got)
	}
	equal(t, ask(t, db, wideSum), want)
	s.Restart()
	b.awaitQuiet()
	b.requests.Store(0)
	equal(t, ask(t, connect(t, s.Address()), wideSum), want)
	equal(t, b.requests.Load(), 0)
}

func TestATableTenTimesTheCacheIsReadWithinIt(t *testing.T) {
	s, b, db := withLake(t, func(config *node.Config) { config.CacheBytes = node.MinCacheBytes })
	createWide(t, db)
	queries := []string{wideSum, "SELECT sum(murmur_hash3_32(concat_ws(',', k, a, b, c, d, e, f, g, h, s))) FROM wide", "SELECT count(*) FROM wide x JOIN wide y USING (s)", "SELECT length(s) FROM wide LIMIT 1"}
	var want []string
	for _, query := range queries {
		want = append(want, ask(t, db, query))
	}
	check(t, rig.Exec(db, "ALTER TABLE wide MOVE PARTITION (*) TO COLD"))
	stored := 0
	for _, key := range b.keys(".parquet") {
		stored += len(b.objects[key])
	}
	if stored < 10*node.MinCacheBytes {
		t.Fatalf("the table has only %d bytes", stored)
	}
	var readers errgroup.Group
	var left atomic.Int64
	left.Store(int64(len(queries)))
	for i, query := range queries {
		readers.Go(func() error {
			defer left.Add(-1)
			if rows, err := rig.Fetch(db, query); err != nil || fmt.Sprint(rows) != "[["+want[i]+"]]" {
				return fmt.Errorf("%s gave %v: %w", query, rows, err)
			}
			return nil
		})
	}
	for ; left.Load() > 0; time.Sleep(time.Millisecond) {
		// A walk is no snapshot, so it may count an entry and the one that took its place.
		dir := filepath.Join(s.config.DataDir, "cache")
		if used := min(diskBytes(dir), diskBytes(dir), diskBytes(dir)); used > node.MinCacheBytes {
			t.Errorf("the cache has %d bytes", used)
		}
	}
	check(t, readers.Wait())
	check(t, rig.Exec(db, "ALTER TABLE wide MOVE PARTITION (*) TO HOT"))
	equal(t, ask(t, db, queries[1]), want[1])
}

func TestWhatIsInDemandIsCopied(t *testing.T) {
	s, b, db := withLake(t)
	want := createWide(t, db)
	check(t, rig.Exec(db, "ALTER TABLE wide MOVE PARTITION (*) TO COLD", "DELETE FROM wide WHERE k = 7", "INSERT INTO wide SELECT * FROM wide FOR VERSION AS OF "+ask(t, db, "SELECT current_snapshot()")+" WHERE k = 7"))
	// A query that reads the copy finds nothing else in the cache.
	readsCopy := func() bool {
		before := ask(t, db, "SHOW STATUS LIKE 'Cache_bytes_f%'")
		equal(t, ask(t, db, wideSum), want)
		return before == ask(t, db, "SHOW STATUS LIKE 'Cache_bytes_f%'")
	}
	eventually(t, "a copy was read", readsCopy)
	s.Restart()
	db = connect(t, s.Address())
	equal(t, readsCopy(), true)

	// The copy still has the rows of a file that is rewritten.
	check(t, rig.Exec(db, "UPDATE wide SET b = 0 WHERE k = 60000", "ALTER TABLE wide PUBLISH"))
	equal(t, readsCopy(), false)

	check(t, s.Close())
	paths, _ := filepath.Glob(filepath.Join(s.config.DataDir, "cache", "*[A-Z0-9]"))
	for _, path := range paths {
		content, err := os.ReadFile(path)
		check(t, err)
		for at := len(content) - 1; at >= 0; at -= 1000 {
			content[at] ^= 1
		}
		check(t, os.WriteFile(path, content, 0o600))
	}
	s.open()
	db = connect(t, s.Address())
	equal(t, readsCopy(), false)

	for _, key := range b.keys(".parquet") {
		b.objects[key][len(b.objects[key])/2] ^= 1
	}
	_, err := rig.Fetch(s.withEmptyCache(b), "SELECT * FROM wide ORDER BY s LIMIT 1")
	contains(t, fmt.Sprint(err), "is damaged in its store")
}

func TestWithTheLakeDownHotWorkGoesOn(t *testing.T) {
	s, b, db := withLake(t)
	const total = "SELECT sum(v) FROM t"
	check(t, rig.Exec(db, "CREATE TABLE t (day DATE, k INT, v INT) PRIMARY KEY (day, k) PARTITION BY date_trunc('year', day)",
		"INSERT INTO t VALUES ('2020-01-01', 1, 1), ('2020-05-01', 2, 2), ('2026-01-01', 3, 4)", "CREATE MATERIALIZED VIEW totals AS SELECT sum(v) FROM t",
		"ALTER TABLE t MOVE PARTITION (p2020) TO COLD"))
	// Nothing has read the file, so the cube was not built again.
	b.fault.Store(new(func() bool { return true }))
	equal(t, ask(t, db, total), "7")
	goesOn := func(rows int) {
		check(t, rig.Exec(db, "INSERT INTO t VALUES ('2026-02-01', 4, 8)", fmt.Sprint("INSERT INTO t SELECT '2027-01-01', n, 0 FROM ", numbers(rows)), "UPDATE t SET v = 16 WHERE day > '2021-01-01' AND k = 3 AND v > 0"))
		equal(t, ask(t, db, "SELECT sum(v + 0) FROM t WHERE day >= '2026-01-01'"), "24")
		for _, cold := range []string{"SELECT max(v) FROM t", "INSERT INTO t VALUES ('2020-01-01', 1, 0)", "ALTER TABLE t MOVE PARTITION (*) TO COLD", "ALTER TABLE t MOVE PARTITION (*) TO HOT"} {
			contains(t, fmt.Sprint(rig.Exec(db, cold)), "the lake failed, in the storage volume v: cannot")
		}
	}
	goesOn(10)
	equal(t, ask(t, db, total), "27")
	s.Restart()
	db = connect(t, s.Address())
	goesOn(200_000)
	contains(t, ask(t, db, "SELECT group_concat(partitions) FROM information_schema.query_log"), "test.t.p2020")
	b.fault.Store(nil)
	equal(t, ask(t, db, total), "27")
}

func TestPartitionsGoColdByAgeAndTablesSync(t *testing.T) {
	s, _, db := withLake(t)
	const shown = "SHOW PARTITIONS FROM t WHERE StorageMedium = 'COLD'"
	check(t, rig.Exec(db, `CREATE TABLE t (at DATETIME, v INT) DUPLICATE KEY (at) PARTITION BY date_trunc('day', at) PROPERTIES ("storage_cooldown_ttl" = "2 days")`,
		"INSERT INTO t VALUES ('2020-01-01', 1), (now() - INTERVAL 4 DAY, 2), (now() - INTERVAL 1 DAY, 3)", "ALTER TABLE t COMMENT 'look again'"))
	cold := func() int { return strings.Count(ask(t, db, shown), "COLD") }
	eventually(t, "two partitions went cold", func() bool { return cold() == 2 })
	contains(t, ask(t, db, shown), "COLD 2020-01-04 00:00:00")
	described := func() string { return s.described("t") }
	contains(t, described(), `"freshet.partitions":"p20200101,p20`)

	check(t, rig.Exec(db, "ALTER TABLE t MOVE PARTITION (p20200101) TO HOT", `ALTER TABLE t SET ("lake_sync_interval" = "1 SECOND")`, "INSERT INTO t VALUES (now(), 4)"))
	eventually(t, "all rows were published", func() bool { return strings.Contains(described(), `"total-records":"4"`) })
	contains(t, described(), `"freshet.partitions":"*"`)
	equal(t, cold(), 1)

	// A table that is written anew keeps its tiers.
	check(t, rig.Exec(db, "ALTER TABLE t MODIFY COLUMN v BIGINT"))
	eventually(t, "the new table was published", func() bool { return strings.Contains(described(), `"type":"long"`) })
	contains(t, ask(t, db, "EXPLAIN SELECT sum(v) FROM t"), "cold files of t: 1 of 1")
}

func TestUpkeepDeletesOnlyWhatNothingNeeds(t *testing.T) {
	_, b, db := withLake(t, eager)
	other := connect(t, start(t).Address())
	check(t, rig.Exec(other, b.asDefault()...))
	for _, each := range []*sql.DB{other, db} {
		check(t, rig.Exec(each, "CREATE TABLE t (k INT, v INT) PRIMARY KEY (k)", "INSERT INTO t VALUES (0, 0)", "ALTER TABLE t MOVE PARTITION (*) TO COLD"))
	}
	files := func() int { return len(b.keys(".parquet")) - 1 }
	settlesAt := func(want int) {
		t.Helper()
		eventually(t, fmt.Sprint(want, " files were left"), func() bool { return files() == want })
		b.awaitQuiet()
		equal(t, files(), want)
	}
	reader, before := session(t, db, "BEGIN"), ask(t, db, "SELECT current_snapshot()")
	check(t, rig.Exec(db, "UPDATE t SET v = 1 WHERE k = 0", "ALTER TABLE t PUBLISH"))
	settlesAt(2) // for Iceberg's readers
	check(t, rig.Exec(db, `ALTER TABLE t SET ("lake_snapshot_retention" = "0 SECOND")`))
	settlesAt(2) // for time travel
	equal(t, ask(t, db, "SELECT v FROM t FOR VERSION AS OF "+before), "0")
	check(t, rig.Exec(db, `ALTER TABLE t SET ("history_retention" = "0 SECOND")`))
	settlesAt(2) // for the transaction
	equal(t, ask(t, reader, "SELECT v FROM t"), "0")
	check(t, rig.Exec(reader, "COMMIT"))
	settlesAt(1)

	for k := range 40 {
		check(t, rig.Exec(db, fmt.Sprintf("INSERT INTO t VALUES (%d, 1)", k+1), "ALTER TABLE t PUBLISH"))
	}
	eventually(t, "small files were merged", func() bool { return files() <= 4 })
	check(t, rig.Exec(db, "DROP TABLE t"))
	b.awaitQuiet()
	check(t, rig.Exec(db, "RECOVER TABLE t"))
	equal(t, ask(t, db, "SELECT sum(v) FROM t"), "41")
	check(t, rig.Exec(db, "DROP TABLE t FORCE"))
	settlesAt(0)
	equal(t, len(b.keys("")), 4)
	equal(t, ask(t, other, "SELECT v FROM t"), "0")
}

func TestACopyOfADataDirectoryLeavesTheOriginalsFilesAlone(t *testing.T) {
	s, b, db := withLake(t, eager)
	const create = ` (k INT) PROPERTIES ("history_retention" = "0 SECOND", "lake_snapshot_retention" = "0 SECOND")`
	check(t, rig.Exec(db, "CREATE TABLE t"+create, "INSERT INTO t VALUES (1)", "ALTER TABLE t MOVE PARTITION (*) TO COLD"))
	check(t, s.Close())
	twin := t.TempDir()
	check(t, os.CopyFS(twin, os.DirFS(s.config.DataDir)))
	s.open()
	check(t, rig.Exec(connect(t, s.Address()), "CREATE TABLE later"+create, "INSERT INTO later VALUES (2)", "ALTER TABLE later MOVE PARTITION (*) TO COLD"))

	copied := connect(t, start(t, eager, func(config *node.Config) { config.DataDir = twin }).Address())
	check(t, rig.Exec(copied, "INSERT INTO t VALUES (3)", "ALTER TABLE t PUBLISH"))
	equal(t, ask(t, copied, "SELECT sum(k) FROM t"), "4")
	check(t, rig.Exec(copied, "DROP TABLE t FORCE"))
	eventually(t, "the copy's own file went", func() bool { return len(b.keys(".parquet")) <= 2 })
	equal(t, ask(t, s.withEmptyCache(b), "SELECT t.k, later.k FROM t, later"), "1 2")
}

func TestALakeMovesWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	first, second := t.TempDir(), t.TempDir()
	s := start(t, func(config *node.Config) { config.Lake = first })
	check(t, rig.Exec(connect(t, s.Address()), "CREATE TABLE t AS SELECT 1 k", "CREATE TABLE u AS SELECT 2 k", "ALTER TABLE t MOVE PARTITION (*) TO COLD"))
	s.config.Lake = second
	s.Restart()
	db := connect(t, s.Address())
	contains(t, fmt.Sprint(rig.Exec(db, "ALTER TABLE u MOVE PARTITION (*) TO COLD")), "lacks the files that were published at file://"+first)
	check(t, errors.Join(os.CopyFS(second, os.DirFS(first)), os.RemoveAll(first)))
	check(t, rig.Exec(db, "ALTER TABLE u MOVE PARTITION (*) TO COLD"))
	equal(t, ask(t, db, "SELECT t.k, u.k FROM t, u"), "1 2")
	eventually(t, "Iceberg had the new address", func() bool { return strings.Contains(s.described("t"), `"manifest-list":"file://`+second) })
}

func TestStorageVolumesKeepTheirSecrets(t *testing.T) {
	s, b, db := withLake(t)
	check(t, rig.Exec(db, "CREATE TABLE t (k INT)", b.volume("w"), "CREATE USER u IDENTIFIED BY 'p'", "GRANT CREATE TABLE ON DATABASE test TO u"))
	u := s.login("u", "p")
	const onW = `CREATE TABLE test.x (k INT) PROPERTIES ("storage_volume" = "w")`
	contains(t, fmt.Sprint(rig.Exec(u, onW)), "you need USAGE on STORAGE VOLUME w")
	equal(t, ask(t, u, "SHOW STORAGE VOLUMES"), "[]")
	check(t, rig.Exec(db, "GRANT USAGE ON STORAGE VOLUME w TO u"))
	check(t, rig.Exec(u, onW))
	contains(t, ask(t, db, "SHOW CREATE TABLE t"), `"storage_volume" = "v"`)
	contains(t, fmt.Sprint(rig.Exec(db, "DROP STORAGE VOLUME w")), "a table uses it")
	check(t, rig.Exec(db, "ALTER STORAGE VOLUME w COMMENT = 'spare'"))
	contains(t, ask(t, u, "DESC STORAGE VOLUME w"), "w S3 false s3://b/lake")
	check(t, rig.Exec(db, "DROP TABLE x FORCE", "DROP STORAGE VOLUME w"))
	s.Restart()
	db = connect(t, s.Address())
	checkpoint, err := os.ReadFile(filepath.Join(s.config.DataDir, "CHECKPOINT"))
	check(t, err)
	if all := string(checkpoint) + ask(t, db, "DESC STORAGE VOLUME v") + ask(t, db, "SELECT * FROM information_schema.query_log"); strings.Contains(all, "hush") {
		t.Error(all)
	}
	b.fault.Store(new(func() bool { return true }))
	contains(t, fmt.Sprint(rig.Exec(db, b.volume("x"))), "the bucket is down")
}

func TestTheLakeIsOutOfTheReachOfFiles(t *testing.T) {
	t.Parallel()
	s := start(t, func(config *node.Config) { config.Lake = filepath.Join(config.ImportDir, "lake") })
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t AS SELECT 1 k", "ALTER TABLE t PUBLISH"))
	contains(t, fmt.Sprint(rig.Exec(db, `SELECT * FROM FILES("path" = "lake/*/*/*.parquet")`)), "outside")
}

// Each column rises with n, so each file and row group has a narrow range of it.
func TestPruningChangesNoAnswer(t *testing.T) {
	_, _, db := withLake(t, smallFiles, func(config *node.Config) { config.Budget.Lake.CopyRows = 1 << 40 })
	const rows = 20_000
	values := map[string]string{
		"b BOOLEAN": "n > 9000", "t TINYINT": "n DIV 100 - 100", "g BIGINT": "nullif(n - 5000, 7)", "l LARGEINT": "n - 5000", "f DOUBLE": "n / 7e0",
		"e DECIMAL(6,2)": "(n - 9000) / 100", "m DECIMAL(15,3)": "(n - 9000) / 8", "w DECIMAL(30,5)": "(n - 9000) * 10000000000000000.5", "s STRING": "n",
		"v STRING": "concat(repeat('é', 15), 'x', lpad(n, 5, '0'), '😀')", "day DATE": "date_add('1969-06-01', n DIV 50)", "at DATETIME": "'1969-12-31' + INTERVAL n MINUTE",
	}
	definitions := slices.Sorted(maps.Keys(values))
	var names, items []string
	for _, definition := range definitions {
		names, items = append(names, strings.Fields(definition)[0]), append(items, values[definition])
	}
	check(t, rig.Exec(db, "CREATE TABLE hot (n INT, "+strings.Join(definitions, ", ")+") DUPLICATE KEY (n)", "CREATE TABLE cold LIKE hot",
		fmt.Sprintf("INSERT INTO hot SELECT n, %s FROM %s", strings.Join(items, ", "), numbers(rows)), "INSERT INTO cold SELECT * FROM hot", "ALTER TABLE cold MOVE PARTITION (*) TO COLD"))
	random, pruned := rand.New(rand.NewPCG(1, 3)), 0
	for range map[bool]int{false: 500, true: 200}[testing.Short()] {
		name := pick(random, names)
		constant := func() string {
			value := ask(t, db, fmt.Sprintf("SELECT %s FROM hot WHERE n = %d", name, random.IntN(11)*2048+random.IntN(3)-1))
			if _, err := strconv.ParseFloat(value, 64); err == nil {
				return pick(random, []string{value, "'" + value + "'", value + " + 0.0005", value + " * 1e0", "floor(" + value + ")", value + " * 1000"})
			}
			return pick(random, []string{"'" + value + "'", "NULL", "left('" + value + "', 17)", "CAST('" + value + "' AS DATETIME) + INTERVAL 1 HOUR", "CAST('" + value + "' AS DATE)"})
		}
		condition := pick(random, []string{
			name + pick(random, []string{" = ", " < ", " <= ", " > ", " >= ", " <=> ", " <> "}) + constant(), constant() + " < " + name,
			name + " BETWEEN " + constant() + " AND " + constant(), name + pick(random, []string{" IN (", " NOT IN ("}) + constant() + ", " + constant() + ")",
		})
		query := fmt.Sprintf(pick(random, []string{
			"SELECT count(*), sum(n) FROM $ WHERE %s", "SELECT count(*) FROM $ LEFT JOIN (SELECT 1) x ON %s", "SELECT count(n) FROM (SELECT 1) x LEFT JOIN $ ON %s",
			"SELECT count(*) FROM (SELECT * FROM $ ORDER BY n LIMIT 9000) x WHERE %s", "SELECT sum(r) FROM (SELECT *, rank() OVER (ORDER BY n) r FROM $) x WHERE %s",
		}), condition)
		found := func() string { return ask(t, db, "SHOW STATUS LIKE 'Cache_bytes_f%'") }
		want, wantErr := rig.Fetch(db, strings.Replace(query, "$", "hot", 1))
		before := found()
		got, err := rig.Fetch(db, strings.Replace(query, "$", "cold", 1))
		if equal(t, fmt.Sprint(query, got, code(err)), fmt.Sprint(query, want, code(wantErr))); err == nil && found() == before {
			pruned++
		}
	}
	if pruned == 0 {
		t.Error("no query passed over every file")
	}
}
