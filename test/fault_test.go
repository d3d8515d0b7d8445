package test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

// faultyDisk is the real disk, with as much free space as a test says, and a log whose syncs may fail.
type faultyDisk struct {
	vfs.FS
	free      atomic.Int64
	syncFails atomic.Bool
}

func (d *faultyDisk) configure(config *node.Config) {
	d.free.Store(1 << 40)
	d.FS, config.FS = errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		switch {
		case !strings.HasSuffix(op.Path, ".log"):
		case d.free.Load() == 0 && op.Kind == errorfs.OpFileWriteAt:
			return syscall.ENOSPC
		case d.syncFails.Load() && op.Kind == errorfs.OpFileSyncData:
			return syscall.EIO
		}
		return nil
	})), d
}

func (d *faultyDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: uint64(d.free.Load()), TotalBytes: 1 << 40}, nil
}

func TestANearlyFullDiskRefusesWritesUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	disk := &faultyDisk{}
	s := start(t, small, disk.configure)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k BIGINT) PRIMARY KEY (k)", "CREATE TABLE spare (k INT)", "INSERT INTO t VALUES (-1)"))
	open := session(t, db, "BEGIN", "INSERT INTO t VALUES (-2)")
	load := launch(t, db, db, "INSERT INTO t SELECT n FROM generate_series(1, 1000000000000) s (n) WHERE n < 100000 OR n % 1000 = 0", "running")
	disk.free.Store(900 << 20)
	for _, err := range []error{<-load, rig.Exec(open, "COMMIT"), rig.Exec(db, "INSERT INTO t VALUES (1)"), rig.Exec(db, "INSERT INTO t SELECT n FROM "+numbers(1000))} {
		equal(t, code(err), 1021)
		contains(t, err.Error(), "the disk is nearly full: it has 900 MiB free")
	}
	check(t, rig.Exec(db, "DROP TABLE spare FORCE"))
	equal(t, ask(t, db, "SELECT sum(k) FROM t"), "-1")
	disk.free.Store(1 << 20)
	s.Restart()
	db = connect(t, s.Address())
	disk.free.Store(2 << 30)
	check(t, rig.Exec(db, "INSERT INTO t SELECT n FROM "+numbers(1000)))
	equal(t, ask(t, db, "SELECT count(k) FROM t"), "1001")
}

func TestAFailedSyncLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	disk := &faultyDisk{}
	s := start(t, small, disk.configure)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, ledgerTables...))
	ledgers := newLedgers(3, 100, 1)
	for range 3 {
		var writers errgroup.Group
		var asked atomic.Int64
		for _, l := range ledgers {
			connection := session(t, db)
			writers.Go(func() error {
				_, err := l.write(connection, func() bool { disk.syncFails.Store(asked.Add(1) > 100); return false })
				if !strings.Contains(fmt.Sprint(err), "restart the server") {
					return fmt.Errorf("the failure was %w", err)
				}
				return nil
			})
		}
		check(t, writers.Wait())
		disk.syncFails.Store(false)
		s.Restart()
		db = connect(t, s.Address())
		for _, l := range ledgers {
			l.audit(t, db)
		}
	}
}

// The executor gives up on a file whose checkpoint fails, as it may while a query has all the memory.
func TestAFailedCheckpointLosesNoRows(t *testing.T) {
	t.Parallel()
	s := start(t)
	db, store := connect(t, s.Address()), s.Service.Store
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, v INT) PRIMARY KEY (k)", "CREATE TABLE other (k INT, v INT)"))
	for round := range 4 {
		check(t, rig.Exec(db, fmt.Sprintf("INSERT INTO t VALUES (0, %d), (%[1]d + 1, 1)", round), "INSERT INTO other VALUES (9, 9)"))
		check(t, store.Engine.Exec(t.Context(), "SET GLOBAL debug_checkpoint_abort = 'before_header'"))
		contains(t, fmt.Sprint(store.Checkpoint()), "checkpoint")
		check(t, store.Engine.Exec(t.Context(), "SET GLOBAL debug_checkpoint_abort = 'none'"))
		equal(t, ask(t, db, "SELECT count(k), sum(v) FROM t"), fmt.Sprint(round+2, 2*round+1))
		if round == 1 {
			check(t, store.Checkpoint())
		}
	}
	s.Restart()
	equal(t, ask(t, connect(t, s.Address()), "SELECT count(k), sum(v) FROM t"), "5 7")
}

// The executor has row groups of 122,880.
func TestALimitSeesEveryRowGroup(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t).Address())
	check(t, rig.Exec(db, "CREATE TABLE t (id INT, k INT)", "INSERT INTO t SELECT n, if(n DIV 122880 % 2 = 1, n, NULL) FROM TABLE(generate_series(0, 491519)) g (n)"))
	equal(t, ask(t, db, "SELECT k, id FROM t ORDER BY k, id DESC LIMIT 1 OFFSET 122880"), "NULL 122879")
	equal(t, ask(t, db, "SELECT sum(id) FROM (SELECT id FROM t, unnest(if(id % 100000 = 0, [1], [])) u (v) ORDER BY id LIMIT 4) x"), "600000")
}

func TestAFaultOfTheExecutorEndsOnlyItsStatement(t *testing.T) {
	t.Parallel()
	s := start(t)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT)", "INSERT INTO t VALUES (0), (1), (2)"))
	// DuckDB 2.0.1 trips an assertion on this.
	rows, err := rig.Fetch(db, "SELECT a.k, c.k FROM t a LEFT JOIN t b ON 1 IN (SELECT 1) JOIN t c ON a.k <> c.k WHERE b.k = 0 ORDER BY 1, 2")
	if err == nil {
		equal(t, fmt.Sprint(rows), "[[0 1] [0 2] [1 0] [1 2] [2 0] [2 1]]")
	}
	equal(t, ask(t, db, "SELECT sum(k) FROM t"), "3")
}

// The limit falls now and then between the executor's insert and its commit, which copies the long string.
func TestACommitThatRunsOutOfMemoryLeavesNothingInTheNextRow(t *testing.T) {
	t.Parallel()
	s := start(t)
	db, executor := connect(t, s.Address()), s.Service.Store.Engine
	limit := func(size string) error { return executor.Exec(t.Context(), "SET memory_limit = '"+size+"'") }
	reverted := 0
	eventually(t, "commits ran out of memory", func() bool {
		check(t, rig.Exec(db, "DROP TABLE IF EXISTS t FORCE", "CREATE TABLE t (k INT, v VARCHAR(1048576)) PRIMARY KEY (k)", "INSERT INTO t VALUES (0, 'first')", "SELECT max(v) FROM t",
			"INSERT INTO t VALUES (1, 'short'), (2, repeat('x', 1000000)), (3, repeat('x', 1000000)), (4, repeat('x', 1000000))"))
		repeat(t, 1, func() error {
			time.Sleep(rand.N(3 * time.Millisecond))
			_ = limit(fmt.Sprint(3200+rand.N(1200), "KB")) // it is refused while more than that is in use
			return nil
		}, func(int) error {
			if strings.Contains(fmt.Sprint(rig.Exec(db, "SELECT max(k) FROM t")), "the write needs more memory") {
				reverted++
			}
			return nil
		})
		check(t, limit("1GB"))
		equal(t, ask(t, db, "SELECT count(*), sum(length(v)), max(if(k = 1, v, NULL)) FROM t"), "5 3000010 short")
		return reverted > 0
	})
}

// Each trial flips one bit of a killed server's files. The server then refuses to start, or gives each answer rightly or not at all.
func TestDamagedFilesAreNeverServed(t *testing.T) {
	original, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	process := serve(t, original, "--memory-limit=256MiB")
	db := connect(t, process.SQLAddress)
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, v STRING) PRIMARY KEY (k)", "INSERT INTO t SELECT n, md5(n) FROM "+numbers(30_000)))
	check(t, process.Stop())
	process = serve(t, original)
	db = connect(t, process.SQLAddress)
	for n := range 50 {
		check(t, rig.Exec(db, fmt.Sprintf("UPDATE t SET v = 'new' WHERE k = %d", 500*n)))
	}
	// Damage to the very last record cannot be told from a write that a crash tore.
	check(t, rig.Exec(db, "CREATE DATABASE last"))
	queries := []string{"SELECT sum(k), sum(murmur_hash3_32(v)) FROM t"}
	for first := 0; first < 30_000; first += 1000 {
		queries = append(queries, fmt.Sprintf("%s WHERE k >= %d AND k < %d", queries[0], first, first+1000))
	}
	var answers []string
	for _, query := range queries {
		answers = append(answers, ask(t, db, query))
	}
	process.Kill()
	for _, pattern := range []string{"columns/L*", "rows/*.sst", "rows/MANIFEST-*", "log/*", "CHECKPOINT", "FORMAT"} {
		detected := 0
		for trial := 0; trial < 40 && (detected == 0 || trial < 6 && !testing.Short()); trial++ {
			dir := filepath.Join(t.TempDir(), "data")
			check(t, os.CopyFS(dir, os.DirFS(original)))
			paths, _ := filepath.Glob(filepath.Join(dir, pattern))
			flipBit(t, paths[len(paths)-1], random)
			if refusesOrAnswers(t, dir, queries, answers) {
				detected++
			}
		}
		if detected == 0 {
			t.Errorf("no damage to %s was noticed", pattern)
		}
	}
}

func flipBit(t *testing.T, path string, random *rand.Rand) {
	content, err := os.ReadFile(path)
	check(t, err)
	content[random.IntN(len(bytes.TrimRight(content, "\x00")))] ^= 1 << random.IntN(8)
	check(t, os.WriteFile(path, content, 0o600))
}

func refusesOrAnswers(t *testing.T, dir string, queries, answers []string) (refused bool) {
	var complaint bytes.Buffer
	command := exec.Command(binary(t), "serve", "--data", dir, "--sql-port=0", "--http-port=0", "--s3-port=0")
	command.Stderr = &complaint
	process, err := rig.Start(command)
	if err != nil {
		if contains(t, complaint.String(), "open "+dir); strings.Contains(complaint.String(), "goroutine") {
			t.Fatal(complaint.String())
		}
		return true
	}
	defer process.Kill()
	db := connect(t, process.SQLAddress)
	for i, query := range queries {
		if err := expect(db, query, answers[i]); err != nil {
			refused = true
			if code(err) != 1034 {
				t.Fatal(err)
			}
		}
	}
	return refused
}

func TestAQueryThatExhaustsMemoryFailsAlone(t *testing.T) {
	const limit = 384 << 20
	process := serve(t, t.TempDir(), fmt.Sprint("--memory-limit=", limit))
	db := connect(t, process.SQLAddress)
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, v STRING) PRIMARY KEY (k)"))
	const rows = " FROM generate_series(1, 2000000000) s (n)"
	written := 0
	for _, query := range []string{
		"SELECT array_length(array_agg(n))" + rows, "SELECT length(group_concat(n))" + rows, "SELECT percentile_cont(n, 0.5)" + rows,
		"SELECT length(max(repeat(n + 10000, 100000)))" + rows, "SELECT sum(length(hex(repeat(md5(n), 30000))))" + rows,
	} {
		repeat(t, 1, func() error {
			written++
			return rig.Exec(db, fmt.Sprintf("INSERT INTO t VALUES (%d, repeat('x', 20000))", written))
		}, func(int) error {
			if err := rig.Exec(db, query); code(err) != 1041 {
				return fmt.Errorf("%s: %w", query, err)
			}
			return nil
		})
	}
	equal(t, ask(t, db, "SELECT sum(length(v)) FROM t"), fmt.Sprint(20_000*written))
	if peak, err := process.PeakBytes(); err != nil || peak > limit {
		t.Fatal(peak, err)
	}
	check(t, process.Stop())
}
