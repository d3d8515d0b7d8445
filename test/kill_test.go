package test

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/test/rig"
)

// serve starts the real command, which ends with the test at the latest.
func serve(t *testing.T, dir string, flags ...string) *rig.Process {
	process, err := rig.Serve(binary(t), dir, flags...)
	check(t, err)
	t.Cleanup(process.Kill)
	return process
}

// At this memory limit 20,000 rows are a load, and each load brings on a checkpoint within a second.
func TestKillKeepsEveryAcknowledgedWrite(t *testing.T) {
	rounds := effort(2, 10, 25)
	dir, random, ledgers := t.TempDir(), rand.New(rand.NewPCG(1, 1)), newLedgers(3, 20_000, 1)
	var acknowledged atomic.Int64
	for round := 0; ; round++ {
		process := serve(t, dir, "--memory-limit=256MiB")
		db := connect(t, process.SQLAddress)
		if round == 0 {
			check(t, rig.Exec(db, ledgerTables...))
		}
		for _, l := range ledgers {
			l.audit(t, db)
		}
		if round == rounds {
			break
		}
		var killed atomic.Bool
		var writers errgroup.Group
		for _, l := range ledgers {
			connection := session(t, db)
			writers.Go(func() error {
				count, err := l.write(connection, killed.Load)
				acknowledged.Add(int64(count))
				return err
			})
		}
		time.AfterFunc(time.Duration(300+random.IntN(1700))*time.Millisecond, func() {
			killed.Store(true)
			process.Kill()
		})
		check(t, writers.Wait())
		process.Kill()
	}
	if acknowledged.Load() < int64(rounds) {
		t.Fatalf("only %d transactions were acknowledged", acknowledged.Load())
	}
}
