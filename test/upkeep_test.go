package test

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

// eventually waits for background work to make something true.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	ticker, deadline := time.NewTicker(20*time.Millisecond), time.After(time.Minute)
	defer ticker.Stop()
	for !done() {
		select {
		case <-ticker.C:
		case <-deadline:
			t.Fatalf("it never happened that %s", what)
		}
	}
}

func TestFilesStayFew(t *testing.T) {
	t.Parallel()
	s := start(t, small)
	db := connect(t, s.Address())
	count := func(dir string) int {
		paths, _ := filepath.Glob(filepath.Join(s.config.DataDir, dir, "*"))
		return len(paths)
	}
	load := func(i int) string { return fmt.Sprintf("INSERT INTO t SELECT n + %d FROM %s", 100*i, numbers(100)) }
	check(t, rig.Exec(db, "CREATE TABLE t (k INT) PRIMARY KEY (k)", load(0), load(1)))
	old := session(t, db, "BEGIN")
	for i := range 30 {
		check(t, rig.Exec(db, load(i)))
	}
	check(t, rig.Exec(session(t, db), "BEGIN", load(99), "ROLLBACK"))
	check(t, s.Service.Store.Checkpoint())
	equal(t, ask(t, old, "SELECT count(*), max(k) FROM t"), "200 199")
	check(t, rig.Exec(old, "COMMIT"))
	eventually(t, "segments were merged and the rest was trimmed", func() bool { return count("columns") <= 8 && count("staged") == 0 && count("log") <= 2 })
	equal(t, ask(t, db, "SELECT count(*), max(k) FROM t"), "3000 2999")
	check(t, rig.Exec(db, "DROP TABLE t FORCE"))
	eventually(t, "a dropped table's files went", func() bool { return count("columns") == 0 })
}

func TestASlowReaderHoldsUpNothing(t *testing.T) {
	t.Parallel()
	s := start(t)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (v INT)", "INSERT INTO t SELECT n FROM "+numbers(1000)))
	unread, err := db.Query("SELECT a.v FROM t a, t b, t c")
	check(t, err)
	for range 3 {
		check(t, rig.Exec(db, "INSERT INTO t VALUES (0)"))
		check(t, s.Service.Store.Checkpoint())
	}
	equal(t, ask(t, db, "SELECT count(v) FROM t"), "1003")
	check(t, s.Close())
	equal(t, unread.Close() != nil, true)
}

func TestAFailingLogAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	var failing atomic.Int64
	s := start(t, func(config *node.Config) {
		config.FS = errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if strings.Contains(op.Path, "/log/") && int64(op.Kind)+1 == failing.Load() {
				return syscall.ENOSPC
			}
			return nil
		}))
	})
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, s STRING) PRIMARY KEY (k)", "INSERT INTO t VALUES (1, '')"))

	// Without room to grow, the log refuses a record before touching it, and takes writes again later.
	failing.Store(int64(errorfs.OpFileWriteAt) + 1)
	contains(t, fmt.Sprint(rig.Exec(db, "INSERT INTO t VALUES (2, '"+strings.Repeat("x", 60_000)+"')")), "the disk is full")
	failing.Store(0)
	check(t, rig.Exec(db, "INSERT INTO t VALUES (3, '')"))

	// After a failed sync nothing is known, so writes stop until a restart.
	failing.Store(int64(errorfs.OpFileSyncData) + 1)
	equal(t, code(rig.Exec(db, "INSERT INTO t VALUES (4, '')")), 1180)
	failing.Store(0)
	equal(t, code(rig.Exec(db, "INSERT INTO t VALUES (5, '')")), 1180)
	contains(t, s.request("GET", "/api/health", "", ""), "503 ")
	equal(t, ask(t, db, "SELECT sum(k) FROM t"), "4")
	s.Restart()
	equal(t, ask(t, connect(t, s.Address()), "SELECT sum(k) FROM t WHERE k <> 4"), "4")
}
