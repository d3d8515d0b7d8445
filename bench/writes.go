package main

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/test/rig"
)

const writers = 8

// statement returns the arguments of a writer's n-th write.
type statement func(writer, n int) []any

// writeLoad is the outcome of some writers' run.
type writeLoad struct {
	latencies
	rate float64
}

// write runs the writers for a time, each on its own connection. With a rate they
// keep a schedule, and catch up when they are late; with 0 they run flat out.
func write(db *sql.DB, sql string, prepared bool, args statement, acknowledged func(), duration time.Duration, rate int) (writeLoad, error) {
	group, ctx := errgroup.WithContext(context.Background())
	times := make([]latencies, writers)
	start := time.Now()
	for writer := range writers {
		group.Go(func() error {
			exec, done, err := executor(db, sql, prepared)
			if err != nil {
				return err
			}
			defer done()
			for n := 0; err == nil && ctx.Err() == nil && time.Since(start) < duration; n++ {
				if rate > 0 {
					time.Sleep(time.Until(start.Add(time.Duration(n*writers+writer) * time.Second / time.Duration(rate))))
				}
				values, sent := args(writer, n), time.Now()
				if err = exec(values); err == nil {
					acknowledged()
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
	rows    [writers][][]string
	randoms [writers]*rand.Rand
}

const (
	sampledRows = 200_000
	upsertSQL   = "INSERT INTO lineitem VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"

	quantityColumn, priceColumn, flagColumn, modeColumn = 4, 5, 8, 14
)

var shipModes = []string{"AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"}

func newUpserts(peer *sql.DB) (*upserts, error) {
	sample, err := rig.Fetch(peer, fmt.Sprintf("FROM lineitem ORDER BY hash(%s) LIMIT %d", rig.Lineitem.Key, sampledRows))
	u := &upserts{}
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
	u, err := newUpserts(p.peer)
	if err == nil {
		err = rig.Exec(p.ours, events+") PRIMARY KEY (id)")
	}
	if err == nil {
		err = rig.Exec(p.peer, events+", PRIMARY KEY (id))")
	}
	if err != nil {
		return err
	}
	event := func(first int) statement {
		return func(writer, n int) []any { return []any{first + n*writers + writer, "click", "19.99"} }
	}
	const eventSQL = "INSERT INTO events VALUES (?, ?, ?)"
	for _, workload := range []struct {
		name, ours, theirs string
		prepared           bool
		args               statement
	}{
		{"new rows, prepared", eventSQL, eventSQL, true, event(0)},
		{"new rows, text", eventSQL, eventSQL, false, event(1 << 40)},
		{"lineitem upserts, prepared", upsertSQL, strings.Replace(upsertSQL, "INSERT", "INSERT OR REPLACE", 1), true, u.next},
	} {
		ours, err := write(p.ours, workload.ours, workload.prepared, workload.args, func() {}, b.duration/2, 0)
		if err != nil {
			return err
		}
		theirs, err := write(p.peer, workload.theirs, workload.prepared, workload.args, func() {}, b.duration/2, 0)
		if err != nil {
			return err
		}
		fmt.Printf("%s\n  Freshet %6.0f a second (%v)\n  DuckDB  %6.0f a second (%v)\n  %.1f times the rate\n",
			workload.name, ours.rate, ours.latencies, theirs.rate, theirs.latencies, ours.rate/theirs.rate)
	}
	return nil
}
