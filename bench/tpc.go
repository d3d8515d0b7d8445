package main

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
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
	var others []runner
	if b.chdb != "" {
		peer, err := b.startClickHouse(b.files, rig.Tables)
		if err != nil {
			return err
		}
		defer peer.close()
		others = []runner{{"ClickHouse", peer.time}}
	}
	if err := p.race("freshly loaded", queries, 0, others...); err != nil {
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

// runner is a system in a race.
type runner struct {
	name string
	time func(query string) (time.Duration, error)
}

func draining(name string, db *sql.DB) runner {
	return runner{name, func(query string) (time.Duration, error) { return timed(func() error { return drain(db, query) }) }}
}

// bestOf returns each system's best time for a query. They take turns.
func bestOf(query string, runners ...runner) ([]time.Duration, error) {
	best := slices.Repeat([]time.Duration{time.Hour}, len(runners))
	for range rounds {
		for i, r := range runners {
			took, err := r.time(query)
			if err != nil {
				return nil, err
			}
			best[i] = min(best[i], took)
		}
	}
	return best, nil
}

// report prints times, and Freshet's as a multiple of each other one.
func report(name string, runners []runner, times []time.Duration) {
	fmt.Printf("%5s  Freshet %7.1f ms", name, milliseconds(times[0]))
	for i := 1; i < len(times); i++ {
		fmt.Printf("   %s %7.1f ms (%.2f)", runners[i].name, milliseconds(times[i]), times[0].Seconds()/times[i].Seconds())
	}
	fmt.Println()
}

// race checks each query's answer against DuckDB's, and then times it.
func (p *pair) race(title string, queries []string, slack float64, others ...runner) error {
	runners := append([]runner{draining("Freshet", p.ours), draining("DuckDB", p.peer)}, others...)
	totals := make([]time.Duration, len(runners))
	var wrong []error
	fmt.Println(title)
	for i, query := range queries {
		if err := rig.AgreeWithin(slack, query, p.ours, p.peer); err != nil {
			wrong = append(wrong, fmt.Errorf("query %d: %w", i+1, err))
			continue
		}
		best, err := bestOf(query, runners...)
		if err != nil {
			return err
		}
		for side := range totals {
			totals[side] += best[side]
		}
		report(fmt.Sprint(i+1), runners, best)
	}
	report("all", runners, totals)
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
