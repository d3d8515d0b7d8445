package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/test/rig"
)

// text writes lineitem as CSV or JSON, unless an earlier run has.
func (b *bench) text(p *pair, kind string) (string, error) {
	path := filepath.Join(b.files, "lineitem."+kind)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	options := map[string]string{"csv": "FORMAT csv, HEADER false, DELIMITER '|'", "json": "FORMAT json"}[kind]
	err := rig.Exec(p.peer, fmt.Sprintf("COPY (SELECT %s FROM '%s') TO '%s.new' (%s)", rig.Lineitem.Names(), rig.Lineitem.File(b.files), path, options))
	return path, cmp.Or(err, os.Rename(path+".new", path))
}

// send loads so many copies of a file as one body.
func (p *pair) send(path string, copies int) error {
	parts := make([]io.Reader, copies)
	for i := range parts {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		parts[i] = file
	}
	body := parts[0]
	if copies > 1 {
		body = io.MultiReader(parts...)
	}
	return rig.Load(p.server.URL, "bench/lineitem", body, "format", filepath.Ext(path)[1:], "column_separator", "|")
}

func createLineitem(keyed bool) string {
	if keyed {
		return rig.Lineitem.Create()
	}
	return strings.Replace(rig.Lineitem.Create(), "PRIMARY KEY", "DUPLICATE KEY", 1)
}

// streamLoad times Stream Load of lineitem beside DuckDB's COPY of the same file.
func (b *bench) streamLoad(p *pair) error {
	for _, c := range []struct {
		kind, options string
		keyed         bool
	}{{"csv", "DELIMITER '|', HEADER false", false}, {"csv", "DELIMITER '|', HEADER false", true}, {"json", "FORMAT json", false}} {
		path, err := b.text(p, c.kind)
		if err != nil {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		err = p.raceLoads(fmt.Sprintf("%s of %s, keyed: %v", humanize.Bytes(uint64(info.Size())), c.kind, c.keyed),
			func() error { return cmp.Or(rig.Exec(p.ours, createLineitem(c.keyed)), p.send(path, 1)) },
			func() error {
				return rig.Exec(p.peer, rig.Lineitem.CreateInPeer(c.keyed), fmt.Sprintf("COPY lineitem FROM '%s' (%s)", path, c.options))
			})
		if err != nil {
			return err
		}
	}
	return nil
}

// bodies gives the server's peak memory after a body of lineitem, and after one of ten times that.
func (b *bench) bodies(p *pair) error {
	path, err := b.text(p, "csv")
	for _, copies := range []int{1, 10} {
		if err := cmp.Or(err, rig.Exec(p.ours, "DROP TABLE IF EXISTS lineitem FORCE", createLineitem(false))); err != nil {
			return err
		}
		took, err := timed(func() error { return p.send(path, copies) })
		peak, peakErr := p.server.PeakBytes()
		rows, countErr := rig.Fetch(p.ours, "SELECT count(*) FROM lineitem")
		if err := cmp.Or(err, peakErr, countErr); err != nil {
			return err
		}
		fmt.Printf("%2d copies: %s rows in %.1f s, peak memory %s\n", copies, rows[0][0], took.Seconds(), humanize.IBytes(uint64(peak)))
	}
	return nil
}

const createEvents = "CREATE TABLE events (id BIGINT, user_id INT, at DATETIME, kind VARCHAR(16), amount DECIMAL(12,2), note VARCHAR(64)) PRIMARY KEY (id)"

// appendEvent appends about a hundred bytes.
func appendEvent(dst []byte, id, user int64) []byte {
	dst = strconv.AppendInt(append(strconv.AppendInt(dst, id, 10), ','), user, 10)
	dst = strconv.AppendInt(append(dst, ",2026-03-14 15:09:26,purchase,"...), id%9973, 10)
	return append(strconv.AppendInt(append(dst, ".25,https://shop.example/catalog/autumn/items/"...), id*7919%1_000_003, 10), '\n')
}

// batches has sixteen clients load 10 KB at a time, flat out, for ten minutes. One row in ten replaces a recent one.
func (b *bench) batches(p *pair) error {
	const clients, batchBytes, recent = 16, 10_000, 1_000_000
	if err := rig.Exec(p.ours, createEvents); err != nil {
		return err
	}
	var lastID, loaded atomic.Int64
	period := 3 * b.duration
	ctx, cancel := context.WithTimeout(context.Background(), 10*period)
	defer cancel()
	sending, ctx := errgroup.WithContext(ctx)
	for client := range clients {
		sending.Go(func() (err error) {
			random := rand.New(rand.NewPCG(uint64(client), 0))
			for body := []byte{}; err == nil && ctx.Err() == nil; {
				var rows int64
				for body = body[:0]; len(body) < batchBytes; rows++ {
					if last := lastID.Load(); rows%10 == 9 {
						body = appendEvent(body, last-random.Int64N(min(last, recent)), random.Int64N(1<<20))
					} else {
						body = appendEvent(body, lastID.Add(1), random.Int64N(1<<20))
					}
				}
				err = rig.Load(p.server.URL, "bench/events", bytes.NewReader(body), "column_separator", ",")
				loaded.Add(rows)
			}
			return err
		})
	}
	fmt.Print("rows a second, for each ", period, ":")
	for ticks, before := time.Tick(period), int64(0); ctx.Err() == nil; {
		select {
		case <-ticks:
		case <-ctx.Done():
		}
		if now := loaded.Load(); now-before > clients*batchBytes {
			fmt.Printf(" %.0f", float64(now-before)/period.Seconds())
			before = now
		}
	}
	if err := sending.Wait(); err != nil {
		return err
	}
	rows, err := rig.Fetch(p.ours, "SELECT count(*), max(id) FROM events")
	if want := fmt.Sprint(lastID.Load()); err != nil || rows[0][0] != want || rows[0][1] != want {
		return fmt.Errorf("the table has %v of %s keys: %w", rows, want, err)
	}
	fmt.Printf("\n%.0f rows a second in all, with no error\n", float64(loaded.Load())/(10*period).Seconds())
	return nil
}
