// Package demo shows a cube staying exact under live writes.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/shell"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	firstOrders = 1_000_000
	writers     = 4
	writePause  = 2 * time.Millisecond

	dashboard = "SELECT region, count(*) AS orders, sum(amount) AS revenue, round(avg(amount), 2) AS average\n" +
		"FROM demo.orders WHERE status <> 'cancelled' GROUP BY region ORDER BY region"
)

var setup = []string{
	"CREATE DATABASE demo",
	`CREATE TABLE demo.orders (id BIGINT, placed DATETIME NOT NULL, region VARCHAR(16) NOT NULL, status VARCHAR(16) NOT NULL,
		amount DECIMAL(9,2) NOT NULL) PRIMARY KEY (id)`,
	`INSERT INTO demo.orders
		WITH ten (n) AS (VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)),
			thousand AS (SELECT a.n * 100 + b.n * 10 + c.n AS n FROM ten a, ten b, ten c),
			ids AS (SELECT a.n * 1000 + b.n AS id FROM thousand a, thousand b)
		SELECT id, now() - INTERVAL id SECOND,
			CASE id * 7 % 11 % 4 WHEN 0 THEN 'Americas' WHEN 1 THEN 'Asia' WHEN 2 THEN 'Europe' ELSE 'Africa' END,
			if(id % 7 = 0, 'placed', 'shipped'), (id * 7919 % 20000 + 100) * 0.01
		FROM ids`,
	`CREATE MATERIALIZED VIEW demo.sales AS
		SELECT date(placed) AS day, region, status, count(*) AS orders, sum(amount) AS revenue FROM demo.orders GROUP BY 1, 2, 3`,
}

var regions = []string{"Africa", "Americas", "Asia", "Europe"}

type demo struct {
	service *session.Service
	out     io.Writer
	// redraw is set if each report is to replace the last.
	redraw         bool
	lastID, writes atomic.Int64
}

// Run fills an empty server with orders, and then writes and reports until ctx
// ends or, unless it is 0, the duration has passed.
func Run(ctx context.Context, service *session.Service, out io.Writer, redraw bool, duration time.Duration) error {
	d := &demo{service: service, out: out, redraw: redraw}
	d.lastID.Store(firstOrders)
	s := d.open()
	defer s.Close()
	_, _ = fmt.Fprintf(out, "Generating %d orders...\n", firstOrders)
	for _, sql := range setup {
		if _, err := fetch(ctx, s, sql); err != nil {
			return unlessEnded(ctx, err)
		}
	}
	_, _ = fmt.Fprintf(out, "\n%s\n\n", dashboard)
	if duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, duration)
		defer cancel()
	}
	group, running := errgroup.WithContext(ctx)
	for range writers {
		group.Go(func() error { return d.write(running) })
	}
	group.Go(func() error { return d.report(running, s) })
	return unlessEnded(ctx, group.Wait())
}

func unlessEnded(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}

func (d *demo) open() *session.Session {
	s := d.service.Open()
	_ = s.LogIn(d.service.Accounts().Account(auth.RootUser), "localhost", nil) // root has no limit yet
	return s
}

// write places, changes and deletes orders, one durable statement at a time.
func (d *demo) write(ctx context.Context) error {
	s := d.open()
	ticker := time.NewTicker(writePause)
	defer ticker.Stop()
	for ; ctx.Err() == nil; <-ticker.C {
		var sql string
		switch id := rand.Int64N(d.lastID.Load()); rand.IntN(10) {
		case 0:
			sql = fmt.Sprintf("DELETE FROM demo.orders WHERE id = %d", id)
		case 1:
			sql = fmt.Sprintf("UPDATE demo.orders SET status = 'cancelled' WHERE id = %d", id)
		case 2, 3:
			sql = fmt.Sprintf("UPDATE demo.orders SET status = 'shipped', amount = amount + 4.99 WHERE id = %d", id)
		default:
			sql = fmt.Sprintf("INSERT INTO demo.orders VALUES (%d, now(), '%s', 'placed', %d.99)",
				d.lastID.Add(1), regions[rand.IntN(len(regions))], rand.IntN(200))
		}
		if _, err := fetch(ctx, s, sql); err != nil {
			return err
		}
		d.writes.Add(1)
	}
	return nil
}

// report runs the dashboard each second, from the cube and by a scan of the same snapshot.
func (d *demo) report(ctx context.Context, s *session.Session) error {
	start := time.Now()
	for lines := 0; ; {
		var answers [2]*answer
		steps := []string{
			"BEGIN", "SET enable_materialized_view_rewrite = true", dashboard,
			"SET enable_materialized_view_rewrite = false", dashboard, "COMMIT",
		}
		for i, sql := range steps {
			result, err := fetch(ctx, s, sql)
			if err != nil {
				return err
			}
			if sql == dashboard {
				answers[i/3] = result
			}
		}
		cube, scan := answers[0], answers[1]
		if !reflect.DeepEqual(cube.rows, scan.rows) {
			return errors.New("the cube and the scan disagree")
		}
		if d.redraw && lines > 0 {
			_, _ = fmt.Fprintf(d.out, "\x1b[%dA\x1b[J", lines)
		}
		writes := d.writes.Load()
		_, _ = fmt.Fprintf(d.out, "%s%d writes, %.0f a second. From the cube: %v. The same answer by a scan: %v.\n",
			shell.Render(cube.columns, cube.types, cube.rows), writes, float64(writes)/time.Since(start).Seconds(),
			cube.took.Round(10*time.Microsecond), scan.took.Round(100*time.Microsecond))
		const frameLines = 5
		lines = len(cube.rows) + frameLines
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}

type answer struct {
	columns, types []string
	rows           [][]string
	took           time.Duration
}

func fetch(ctx context.Context, s *session.Session, sql string) (*answer, error) {
	start := time.Now()
	result, err := s.Query(ctx, sql)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	a := &answer{}
	for _, column := range result.Columns {
		a.columns, a.types = append(a.columns, column.Name), append(a.types, column.Type.String())
	}
	rows, err := result.Next()
	for ; len(rows) > 0; rows, err = result.Next() {
		for _, row := range rows {
			cells := make([]string, len(row))
			for i, value := range types.CloneRow(row) {
				cells[i] = types.Text(result.Columns[i].Type, value)
			}
			a.rows = append(a.rows, cells)
		}
	}
	a.took = time.Since(start)
	return a, err
}
