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

const flatOutWriters = 8

// workload is one statement that some writers repeat, each on its own connection.
type workload struct {
	sql      string
	prepared bool
	writers  int
	// args returns the arguments of a writer's n-th write.
	args func(writer, n int) []any
	// With a rate the writers keep a schedule, and catch up when they are late. With 0 they run flat out.
	rate         int
	acknowledged *atomic.Int64
}

// writeLoad is the outcome of some writers' run.
type writeLoad struct {
	latencies
	rate float64
}

func (w workload) run(db *sql.DB, duration time.Duration) (writeLoad, error) {
	group, ctx := errgroup.WithContext(context.Background())
	times := make([]latencies, w.writers)
	start := time.Now()
	for writer := range w.writers {
		group.Go(func() error {
			exec, done, err := executor(db, w.sql, w.prepared)
			if err != nil {
				return err
			}
			defer done()
			for n := 0; err == nil && ctx.Err() == nil && time.Since(start) < duration; n++ {
				if w.rate > 0 {
					time.Sleep(time.Until(start.Add(time.Duration(n*w.writers+writer) * time.Second / time.Duration(w.rate))))
				}
				values, sent := w.args(writer, n), time.Now()
				if err = exec(values); err == nil {
					w.acknowledged.Add(1)
					times[writer] = append(times[writer], time.Since(sent))
				}
			}
			return err
		})
	}
	err := group.Wait()
	all := slices.Concat(times...)
	return writeLoad{all, float64(len(all)) / time.Since(start).Seconds()}, err
}

// executor returns a way to run one statement on one connection, prepared or with its values in its text.
func executor(db *sql.DB, sql string, prepared bool) (exec func([]any) error, done func(), err error) {
	ctx := context.Background()
	connection, err := db.Conn(ctx)
	if err != nil {
		return nil, nil, err
	}
	if !prepared {
		format := strings.ReplaceAll(sql, "?", "'%v'")
		return func(args []any) error { return rig.Exec(connection, fmt.Sprintf(format, args...)) }, func() { connection.Close() }, nil
	}
	statement, err := connection.PrepareContext(ctx, sql)
	if err != nil {
		return nil, nil, err
	}
	return func(args []any) error { _, err := statement.Exec(args...); return err }, func() { statement.Close(); connection.Close() }, nil
}

// upserts rewrites rows of lineitem. Each writer has rows of its own, and each
// write adds 1 to a quantity, so the table's total counts the writes that it has.
type upserts struct {
	rows    [][][]string
	randoms []*rand.Rand
}

const (
	sampledRows = 200_000
	upsertSQL   = "INSERT INTO lineitem VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"

	quantityColumn, priceColumn, flagColumn, modeColumn = 4, 5, 8, 14
)

var shipModes = []string{"AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"}

func newUpserts(peer *sql.DB, writers int) (*upserts, error) {
	sample, err := rig.Fetch(peer, fmt.Sprintf("FROM lineitem ORDER BY hash(%s) LIMIT %d", rig.Lineitem.Key, sampledRows))
	u := &upserts{make([][][]string, writers), make([]*rand.Rand, writers)}
	for i, row := range sample {
		u.rows[i%writers] = append(u.rows[i%writers], row)
	}
	for writer := range u.randoms {
		u.randoms[writer] = rand.New(rand.NewPCG(1, uint64(writer)))
	}
	return u, err
}

func (u *upserts) next(writer, n int) []any {
	row, random := u.rows[writer][n%len(u.rows[writer])], u.randoms[writer]
	quantity, _ := strconv.ParseFloat(row[quantityColumn], 64)
	row[quantityColumn] = strconv.Itoa(int(quantity) + 1)
	row[priceColumn] = strconv.FormatFloat(float64(90_000+random.IntN(10_000_000))/100, 'f', 2, 64)
	row[modeColumn] = shipModes[random.IntN(len(shipModes))]
	if random.IntN(10) == 0 {
		row[flagColumn] = "R"
	}
	args := make([]any, len(row))
	for i, value := range row {
		args[i] = value
	}
	return args
}

// writes times durable single-row writes.
func (b *bench) writes(p *pair) error {
	const events = "CREATE TABLE events (id BIGINT NOT NULL, kind VARCHAR(20), amount DECIMAL(12,2)"
	if err := b.fill(p, true, rig.Lineitem); err != nil {
		return err
	}
	u, err := newUpserts(p.peer, flatOutWriters)
	if err == nil {
		err = rig.Exec(p.ours, events+") PRIMARY KEY (id)")
	}
	if err == nil {
		err = rig.Exec(p.peer, events+", PRIMARY KEY (id))")
	}
	if err != nil {
		return err
	}
	event := func(first int) func(writer, n int) []any {
		return func(writer, n int) []any { return []any{first + n*flatOutWriters + writer, "click", "19.99"} }
	}
	const eventSQL = "INSERT INTO events VALUES (?, ?, ?)"
	for _, c := range []struct {
		name, ours, theirs string
		prepared           bool
		args               func(writer, n int) []any
	}{
		{"new rows, prepared", eventSQL, eventSQL, true, event(0)},
		{"new rows, text", eventSQL, eventSQL, false, event(1 << 40)},
		{"lineitem upserts, prepared", upsertSQL, strings.Replace(upsertSQL, "INSERT", "INSERT OR REPLACE", 1), true, u.next},
	} {
		w := workload{sql: c.ours, prepared: c.prepared, writers: flatOutWriters, args: c.args, acknowledged: new(atomic.Int64)}
		ours, err := w.run(p.ours, b.duration/2)
		if err != nil {
			return err
		}
		w.sql = c.theirs
		theirs, err := w.run(p.peer, b.duration/2)
		if err != nil {
			return err
		}
		fmt.Printf("%s\n  Freshet %6.0f a second (%v)\n  DuckDB  %6.0f a second (%v)\n  %.1f times the rate\n",
			c.name, ours.rate, ours.latencies, theirs.rate, theirs.latencies, ours.rate/theirs.rate)
	}
	return nil
}
