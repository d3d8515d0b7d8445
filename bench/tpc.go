package main

import (
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/freshetdb/freshet/test/rig"
)

const rounds = 3

// tpch times the 22 queries on fresh tables, and again after an update.
func (b *bench) tpch(p *pair) error {
	queries, err := rig.Queries(p.peer)
	if err != nil {
		return err
	}
	if err := b.fill(p, false, rig.Tables...); err != nil {
		return err
	}
	if err := p.race("freshly loaded", queries, 0); err != nil {
		return err
	}
	if err := p.execBoth(rig.OnePercentUpdates...); err != nil {
		return err
	}
	// This merges the peer's updates into its columns, so that they cost it nothing.
	if err := rig.Exec(p.peer, "CHECKPOINT"); err != nil {
		return err
	}
	return p.race("after 1% of lineitem and orders was updated", queries, 0)
}

// tpcds times the 99 queries.
func (b *bench) tpcds(p *pair) error {
	queries, err := rig.LoadTPCDS(p.ours, p.peer, b.files, b.scale)
	if err != nil {
		return err
	}
	return p.race("freshly loaded", queries, rig.TPCDSSlack)
}

// race checks each query's answer, and then takes each system's best time, in turns.
func (p *pair) race(title string, queries []string, slack float64) error {
	var wrong []error
	var totals [2]time.Duration
	fmt.Printf("%s\nquery   Freshet    DuckDB  ratio\n", title)
	report := func(name string, times [2]time.Duration) {
		fmt.Printf("%5s %6.1f ms %6.1f ms   %.2f\n", name, milliseconds(times[0]), milliseconds(times[1]), times[0].Seconds()/times[1].Seconds())
	}
	for i, query := range queries {
		if err := rig.AgreeWithin(slack, query, p.ours, p.peer); err != nil {
			wrong = append(wrong, fmt.Errorf("query %d: %w", i+1, err))
			continue
		}
		best := [2]time.Duration{time.Hour, time.Hour}
		for range rounds {
			for side, db := range []*sql.DB{p.ours, p.peer} {
				took, err := timed(func() error { return drain(db, query) })
				if err != nil {
					return err
				}
				best[side] = min(best[side], took)
			}
		}
		totals[0], totals[1] = totals[0]+best[0], totals[1]+best[1]
		report(fmt.Sprint(i+1), best)
	}
	report("all", totals)
	return errors.Join(wrong...)
}

// drain reads a query's rows without converting them.
func drain(db *sql.DB, query string) error {
	rows, err := db.Query(query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		continue
	}
	return rows.Err()
}
