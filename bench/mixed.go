package main

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/test/rig"
)

// heavyScans are what no cube covers: a wide aggregate, and one with a group for each order.
var heavyScans = []string{
	`SELECT l_returnflag, l_linestatus, sum(l_quantity), ` + revenue + `, avg(l_discount), count(*) FROM lineitem
		WHERE l_comment NOT LIKE '%special%' GROUP BY l_returnflag, l_linestatus`,
	`SELECT l_orderkey, sum(l_quantity) AS total FROM lineitem GROUP BY l_orderkey ORDER BY total DESC LIMIT 10`,
}

// steadyUpserts fills lineitem, and returns the load that rewrites some of its rows at the usual rate.
func (b *bench) steadyUpserts(p *pair) (workload, error) {
	if err := b.fill(p, false, rig.Lineitem); err != nil {
		return workload{}, err
	}
	u, err := newUpserts(p.peer, upsertWriters)
	return workload{sql: upsertSQL, prepared: true, writers: upsertWriters, args: u.next, rate: upsertRate, acknowledged: new(atomic.Int64)}, err
}

// beside runs a load while one client for each query repeats it, with a pause after each answer.
func (w workload) beside(db *sql.DB, duration, pause time.Duration, queries ...string) (load writeLoad, times []latencies, err error) {
	var clients errgroup.Group
	var finished atomic.Bool
	times = make([]latencies, len(queries))
	for i, query := range queries {
		clients.Go(func() error {
			for ; !finished.Load(); time.Sleep(pause) {
				took, err := timed(func() error { _, err := rig.Fetch(db, query); return err })
				if times[i] = append(times[i], took); err != nil {
					return err
				}
			}
			return nil
		})
	}
	load, err = w.run(db, duration)
	finished.Store(true)
	return load, times, errors.Join(err, clients.Wait())
}

// mixed times steady writes by themselves, and then under heavy scans.
func (b *bench) mixed(p *pair) error {
	w, err := b.steadyUpserts(p)
	if err != nil {
		return err
	}
	var loads [3]writeLoad
	var scans []latencies
	// The first only warms up.
	for i, queries := range [][]string{nil, nil, heavyScans} {
		if loads[i], scans, err = w.beside(p.ours, b.duration, 0, queries...); err != nil {
			return err
		}
	}
	idle, busy := loads[1], loads[2]
	fmt.Printf("alone:       %.0f upserts a second (%v)\nunder scans: %.0f (%v)\n%.1f%% of the rate, and %.1f times the p99; the scans took %.0f and %.0f ms\n",
		idle.rate, idle.latencies, busy.rate, busy.latencies, 100*busy.rate/idle.rate, busy.percentile(99).Seconds()/idle.percentile(99).Seconds(),
		milliseconds(scans[0].percentile(50)), milliseconds(scans[1].percentile(50)))
	return nil
}

const soakMinutes = 20

// soak rewrites a fixed set of keys under a short retention, and reports each minute.
func (b *bench) soak(p *pair) error {
	w, err := b.steadyUpserts(p)
	if err == nil {
		err = rig.Exec(p.ours, `ALTER TABLE lineitem SET ("history_retention" = "30 SECOND")`, cubeSQL)
	}
	fmt.Println("minute  upserts/s  p99 ms  disk MiB  memory MiB  cube ms  scan ms  compactions")
	for minute := 1; minute <= soakMinutes && err == nil; minute++ {
		load, times, err := w.beside(p.ours, time.Minute, time.Second, dashboard(0, rand.New(rand.NewPCG(1, 1))), heavyScans[0])
		resident, memoryErr := p.server.ResidentBytes()
		shown, showErr := rig.Fetch(p.ours, "SHOW COMPACTIONS")
		if err := errors.Join(err, memoryErr, showErr); err != nil {
			return err
		}
		fmt.Printf("%6d %10.0f %7.2f %9d %11d %8.2f %8.0f  %s local, %s global\n", minute, load.rate, milliseconds(load.percentile(99)), bytesIn(p.dataDir)>>20, resident>>20,
			milliseconds(times[0].percentile(50)), milliseconds(times[1].percentile(50)), shown[0][8], shown[0][9])
	}
	return err
}

// bytesIn passes over the files that go while it counts.
func bytesIn(dir string) (bytes int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, _ error) error {
		if info != nil {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}

// restart kills the server when its log is at its longest, and times the next start.
func (b *bench) restart(p *pair) error {
	w, err := b.steadyUpserts(p)
	if err == nil {
		err = rig.Exec(p.ours, cubeSQL)
	}
	const checkpointBytes = 128 << 20
	log := filepath.Join(p.dataDir, "log")
	for w.rate = 0; err == nil && bytesIn(log) < checkpointBytes*15/16; {
		_, err = w.run(p.ours, time.Second/4)
	}
	query := dashboard(0, rand.New(rand.NewPCG(1, 1)))
	before, fetchErr := rig.Fetch(p.ours, query)
	if err := errors.Join(err, fetchErr); err != nil {
		return err
	}
	p.server.Kill()
	logged, start := bytesIn(log), time.Now()
	if p.server, err = b.serve(p.dataDir); err != nil {
		return err
	}
	ready, db := time.Since(start), rig.Connect(p.server.SQLAddress, "bench")
	defer db.Close()
	after, err := rig.Fetch(db, query)
	if err == nil && fmt.Sprint(after) != fmt.Sprint(before) {
		err = fmt.Errorf("the cube has %v, but had %v", after, before)
	}
	fmt.Printf("with %d MiB of log: ready after %.2f s, and the cube's first answer after %.2f s\n", logged>>20, ready.Seconds(), time.Since(start).Seconds())
	return err
}
