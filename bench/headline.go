package main

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/test/rig"
)

const (
	upsertRate     = 5000
	upsertWriters  = 16
	checkedQueries = 120

	cubeSQL = `CREATE MATERIALIZED VIEW shipments AS
		SELECT l_shipdate, l_returnflag, l_linestatus, l_shipmode, count(*), sum(l_quantity), sum(l_extendedprice), avg(l_discount),
			sum(l_extendedprice * (1 - l_discount)), sum(l_extendedprice * (1 - l_discount) * (1 + l_tax))
		FROM lineitem GROUP BY l_shipdate, l_returnflag, l_linestatus, l_shipmode`
	revenue = "sum(l_extendedprice * (1 - l_discount))"
)

// dashboards are the shapes of query. {day}, {later}, {mode}, {flag} and {n} vary.
var dashboards = []string{
	// The first has every row, and so shows how many writes it has seen.
	`SELECT sum(l_quantity), l_shipmode, count(*), ` + revenue + ` / {n} FROM lineitem GROUP BY l_shipmode ORDER BY l_shipmode`,
	`SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice), ` + revenue + `,
		sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)), avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*)
		FROM lineitem WHERE l_shipdate <= {day} GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus`,
	`SELECT l_shipdate, count(*), ` + revenue + ` FROM lineitem WHERE l_shipdate BETWEEN {day} AND {later}
		GROUP BY l_shipdate ORDER BY l_shipdate`,
	`SELECT year(l_shipdate) AS y, month(l_shipdate) AS m, ` + revenue + `, avg(l_discount) FROM lineitem
		WHERE l_shipmode = {mode} AND l_shipdate >= {day} GROUP BY y, m ORDER BY y, m`,
	`SELECT count(*), sum(l_extendedprice), avg(l_quantity) FROM lineitem WHERE l_returnflag = {flag} AND l_shipdate < {day}`,
	`SELECT l_shipmode, ` + revenue + ` AS revenue FROM lineitem WHERE l_shipdate >= {day} AND l_shipmode <> {mode}
		GROUP BY l_shipmode ORDER BY revenue DESC LIMIT 3`,
}

func dashboard(n int, random *rand.Rand) string {
	day := time.Date(1992, 3, 1+random.IntN(2300), 0, 0, 0, 0, time.UTC)
	return strings.NewReplacer(
		"{day}", day.Format("DATE '2006-01-02'"), "{later}", day.AddDate(0, 0, 7+random.IntN(84)).Format("DATE '2006-01-02'"),
		"{mode}", "'"+shipModes[random.IntN(len(shipModes))]+"'", "{flag}", "'"+string("ANR"[random.IntN(3)])+"'",
		"{n}", strconv.Itoa(1+random.IntN(1000)),
	).Replace(dashboards[n%len(dashboards)])
}

func totalQuantity(rows [][]string) (total int64) {
	for _, row := range rows {
		quantity, _ := strconv.ParseFloat(row[0], 64)
		total += int64(quantity)
	}
	return total
}

// headline times dashboard queries under a steady stream of upserts.
func (b *bench) headline(p *pair) error {
	if err := b.fill(p, false, rig.Lineitem); err != nil {
		return err
	}
	built, err := timed(func() error { return rig.Exec(p.ours, cubeSQL) })
	if err != nil {
		return err
	}
	u, err := newUpserts(p.peer, upsertWriters)
	if err != nil {
		return err
	}
	ours, load, err := b.queryUnderWrites(p, u)
	if err != nil {
		return err
	}
	if err := replaceRows(p.peer, rig.Lineitem, slices.Concat(u.rows...)); err != nil {
		return err
	}
	var theirs latencies
	random := rand.New(rand.NewPCG(3, 4))
	for n := range checkedQueries {
		query := dashboard(n, random)
		if err := p.agree(query); err != nil {
			return err
		}
		took, err := timed(func() error { _, err := rig.Fetch(p.peer, query); return err })
		if err != nil {
			return err
		}
		theirs = append(theirs, took)
	}
	fmt.Printf("cube built in %.2f s\nupserts: %.0f a second (%v)\n", built.Seconds(), load.rate, load.latencies)
	fmt.Printf("Freshet, under those writes: %v, over %d queries\nDuckDB, idle: %v\n", ours, len(ours), theirs)
	fmt.Printf("median %.0f times lower; no read was stale, and %d answers equal DuckDB's\n",
		theirs.percentile(50).Seconds()/ours.percentile(50).Seconds(), checkedQueries)
	return nil
}

func (b *bench) queryUnderWrites(p *pair, u *upserts) (times latencies, load writeLoad, err error) {
	random := rand.New(rand.NewPCG(1, 2))
	before, err := rig.Fetch(p.ours, dashboard(0, random))
	if err != nil {
		return nil, load, err
	}
	var sent, acknowledged atomic.Int64
	group, ctx := errgroup.WithContext(context.Background())
	ctx, finished := context.WithCancel(ctx)
	defer finished()
	group.Go(func() (err error) {
		defer finished()
		next := func(writer, n int) []any { sent.Add(1); return u.next(writer, n) }
		w := workload{sql: upsertSQL, prepared: true, writers: upsertWriters, args: next, rate: upsertRate, acknowledged: &acknowledged}
		load, err = w.run(p.ours, b.duration)
		return err
	})
	group.Go(func() error {
		for n := 0; ctx.Err() == nil; n++ {
			query := dashboard(n, random)
			least, start := acknowledged.Load(), time.Now()
			rows, err := rig.Fetch(p.ours, query)
			if times = append(times, time.Since(start)); err != nil {
				return err
			}
			if seen := totalQuantity(rows) - totalQuantity(before); n%len(dashboards) == 0 && (seen < least || seen > sent.Load()) {
				return fmt.Errorf("a query saw %d writes, but %d were acknowledged before it and %d sent by its end", seen, least, sent.Load())
			}
		}
		return nil
	})
	err = group.Wait()
	return times, load, err
}

// replaceRows gives the peer some rows of a table as the writers left them.
func replaceRows(peer *sql.DB, table rig.Table, rows [][]string) error {
	values, fields := make([]string, len(rows)), make([]string, len(rows[0]))
	for i, row := range rows {
		values[i] = strings.Join(row, "|")
	}
	for i := range fields {
		fields[i] = fmt.Sprintf("fields[%d]", i+1)
	}
	if err := rig.Exec(peer, "CREATE TABLE changed AS FROM "+table.Name+" LIMIT 0"); err != nil {
		return err
	}
	insert := "INSERT INTO changed SELECT " + strings.Join(fields, ", ") + " FROM (SELECT split(unnest(split(?, chr(10))), '|') AS fields)"
	if _, err := peer.Exec(insert, strings.Join(values, "\n")); err != nil {
		return err
	}
	// A fresh table has no deleted rows to slow the peer down.
	return rig.Exec(peer, fmt.Sprintf("CREATE OR REPLACE TABLE %[1]s AS FROM %[1]s ANTI JOIN changed USING (%[2]s) UNION ALL FROM changed", table.Name, table.Key), "CHECKPOINT")
}
