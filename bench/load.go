package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/freshetdb/freshet/test/rig"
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
		ours, err := timed(func() error { return rig.Exec(p.ours, table.Create(), table.Load(input[1])) })
		if err != nil {
			return err
		}
		theirs, err := timed(func() error { return rig.Exec(p.peer, table.CreateInPeer(true), table.LoadInPeer(input[1])) })
		if err != nil {
			return err
		}
		fmt.Printf("%-12s  Freshet %.2f s, DuckDB %.2f s: %.2f times as fast\n", input[0], ours.Seconds(), theirs.Seconds(), theirs.Seconds()/ours.Seconds())
		if err := p.agree("SELECT count(*), sum(l_orderkey), sum(l_extendedprice), max(l_comment) FROM lineitem"); err != nil {
			return err
		}
		if err := errors.Join(rig.Exec(p.ours, "DROP TABLE lineitem FORCE"), rig.Exec(p.peer, "DROP TABLE lineitem")); err != nil {
			return err
		}
	}
	return nil
}

func (p *pair) execBoth(statements ...string) error {
	if err := rig.Exec(p.ours, statements...); err != nil {
		return err
	}
	return rig.Exec(p.peer, statements...)
}

func (p *pair) agree(query string) error { return rig.AgreeOn(query, p.ours, p.peer) }
