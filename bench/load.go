package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"github.com/freshetdb/freshet/test/rig"
)

const (
	loadRounds = 3
	// settling lets what the last step left in the background end.
	settling = 1500 * time.Millisecond
)

// load times lineitem from Parquet into a keyed table, in key order and shuffled.
func (b *bench) load(p *pair) error {
	table := rig.Lineitem
	shuffled := filepath.Join(b.files, "shuffled.parquet")
	err := rig.Exec(p.peer, fmt.Sprintf("COPY (FROM '%s' ORDER BY hash(%s)) TO '%s'", table.File(b.files), table.Key, shuffled))
	if err != nil {
		return err
	}
	for _, input := range [][2]string{{"in key order", table.File(b.files)}, {"shuffled", shuffled}} {
		err := p.raceLoads(input[0], func() error { return rig.Exec(p.ours, table.Create(), table.Load(input[1])) },
			func() error { return rig.Exec(p.peer, table.CreateInPeer(true), table.LoadInPeer(input[1])) })
		if err != nil {
			return err
		}
	}
	return nil
}

// raceLoads prints the median times of Freshet's load of lineitem and of DuckDB's.
func (p *pair) raceLoads(name string, loads ...func() error) error {
	var ours, theirs latencies
	for range loadRounds {
		times, err := p.loadBoth(loads)
		if err != nil {
			return err
		}
		ours, theirs = append(ours, times[0]), append(theirs, times[1])
	}
	fmt.Printf("%-12s  Freshet %.2f s, DuckDB %.2f s: %.2f times as fast (all: %v and %v)\n", name, ours.percentile(50).Seconds(),
		theirs.percentile(50).Seconds(), theirs.percentile(50).Seconds()/ours.percentile(50).Seconds(), []time.Duration(ours), []time.Duration(theirs))
	return nil
}

// loadBoth times one load into each system. Each starts with nothing left for the disk to write.
func (p *pair) loadBoth(loads []func() error) (times [2]time.Duration, err error) {
	for i, load := range loads {
		time.Sleep(settling)
		syscall.Sync()
		if times[i], err = timed(load); err != nil {
			return times, err
		}
		times[i] = times[i].Round(10 * time.Millisecond)
	}
	if err := p.agree("SELECT count(*), sum(l_orderkey), sum(l_extendedprice), max(l_comment) FROM lineitem"); err != nil {
		return times, err
	}
	return times, errors.Join(rig.Exec(p.ours, "DROP TABLE lineitem FORCE"), rig.Exec(p.peer, "DROP TABLE lineitem"))
}

func (p *pair) execBoth(statements ...string) error {
	if err := rig.Exec(p.ours, statements...); err != nil {
		return err
	}
	return rig.Exec(p.peer, statements...)
}

func (p *pair) agree(query string) error { return rig.AgreeOn(query, p.ours, p.peer) }
