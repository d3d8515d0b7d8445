package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/test/rig"
)

const (
	factSQL = "INSERT INTO lineorder VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
	// dimensionPause is the time between two updates of a dimension.
	dimensionPause = 5 * time.Second
)

// starBench is the Star Schema Benchmark in both systems.
type starBench struct {
	*bench
	*pair
	// facts are those that the writers rewrite.
	facts [][]string
	// updates are those that were made to dimensions.
	updates []string
}

// ssb times the Star Schema Benchmark from cubes, under writes to its facts and dimensions, and what the cubes cost.
func (b *bench) ssb(p *pair) error {
	dir, err := b.generateStar()
	if err != nil {
		return err
	}
	s := &starBench{bench: b, pair: p}
	if err := fillFrom(dir, p, false, starTables...); err != nil {
		return err
	}
	if s.facts, err = rig.Fetch(p.peer, fmt.Sprintf("FROM lineorder ORDER BY hash(lo_orderkey, lo_linenumber) LIMIT %d", sampledRows)); err != nil {
		return err
	}
	var bare writeLoad
	for range 2 { // the first fills the caches
		if bare, err = s.upserts(flatOutWriters, 0).run(p.ours, b.duration/2); err != nil {
			return err
		}
	}
	if err := s.createCubes(starCubes[:5]); err != nil {
		return err
	}
	cubed, err := s.upserts(flatOutWriters, 0).run(p.ours, b.duration/2)
	if err != nil {
		return err
	}
	fmt.Printf("eight writers: %.0f upserts a second without cubes, %.0f with these five (%.0f%% less)\n", bare.rate, cubed.rate, 100-100*cubed.rate/bare.rate)
	if err := s.createCubes(starCubes[5:]); err != nil {
		return err
	}
	ours, err := s.queryUnderWrites()
	if err == nil {
		err = s.compare(dir, ours)
	}
	if err != nil {
		return err
	}
	return s.upkeep()
}

func (s *starBench) createCubes(cubes [][2]string) error {
	for _, cube := range cubes {
		took, err := timed(func() error { return rig.Exec(s.ours, "CREATE MATERIALIZED VIEW "+cube[0]+" AS "+cube[1]) })
		if err != nil {
			return err
		}
		size, err := rig.Fetch(s.ours, "SELECT table_rows, data_length DIV 1048576 FROM information_schema.materialized_views WHERE table_name = ?", cube[0])
		if err != nil {
			return err
		}
		fmt.Printf("%-17s built in %5.2f s: %8s cells, %3s MiB\n", cube[0], took.Seconds(), size[0][0], size[0][1])
	}
	return nil
}

// upserts gives facts another customer, quantity, discount and revenue. Each writer has facts of its own.
func (s *starBench) upserts(writers, rate int) workload {
	customers, _, _ := starSizes(s.scale)
	return workload{sql: factSQL, prepared: true, writers: writers, rate: rate, acknowledged: new(atomic.Int64), args: func(writer, n int) []any {
		row := s.facts[n%(len(s.facts)/writers)*writers+writer]
		for column, most := range map[int]int{2: customers, 7: 50, 9: 10, 10: 9_000_000} {
			row[column] = strconv.Itoa(1 + rand.IntN(most))
		}
		args := make([]any, len(row))
		for i, value := range row {
			args[i] = value
		}
		return args
	}}
}

func (s *starBench) updateDimension() error {
	n := len(s.updates)
	s.updates = append(s.updates, fmt.Sprintf([]string{
		"UPDATE customer SET c_city = 'UNITED KI1', c_nation = 'UNITED KINGDOM', c_region = 'EUROPE' WHERE c_custkey = %d",
		"UPDATE part SET p_mfgr = 'MFGR#1', p_category = 'MFGR#12', p_brand1 = 'MFGR#121' WHERE p_partkey = %d",
		"UPDATE supplier SET s_city = 'CHINA    1', s_nation = 'CHINA', s_region = 'ASIA' WHERE s_suppkey = %d",
	}[n%3], 1+n))
	return rig.Exec(s.ours, s.updates[n])
}

func (s *starBench) queryUnderWrites() ([]latencies, error) {
	var work errgroup.Group
	var finished atomic.Bool
	work.Go(func() error {
		defer finished.Store(true)
		load, err := s.upserts(upsertWriters, upsertRate).run(s.ours, s.duration)
		fmt.Printf("upserts: %.0f a second (%v), and an update of a dimension every %v\n", load.rate, load.latencies, dimensionPause)
		return err
	})
	work.Go(func() (err error) {
		for time.Sleep(dimensionPause / 2); !finished.Load() && err == nil; time.Sleep(dimensionPause) {
			err = s.updateDimension()
		}
		return err
	})
	times := make([]latencies, len(starQueries))
	work.Go(func() error {
		for n := 0; !finished.Load() || n < len(times); n++ {
			took, err := timed(func() error { return drain(s.ours, starQueries[n%len(times)]) })
			if times[n%len(times)] = append(times[n%len(times)], took); err != nil {
				return err
			}
		}
		return nil
	})
	return times, work.Wait()
}

// compare gives the peers the same rows, checks the answers, and times the peers while they are idle.
func (s *starBench) compare(dir string, ours []latencies) error {
	if err := errors.Join(replaceRows(s.peer, starTables[0], s.facts), rig.Exec(s.peer, append(s.updates, "CHECKPOINT")...)); err != nil {
		return err
	}
	peers := []runner{draining("DuckDB", s.peer)}
	if s.chdb != "" {
		peer, err := s.startClickHouse(dir, starTables)
		if err != nil {
			return err
		}
		defer peer.close()
		peers = append(peers, runner{"ClickHouse", peer.time})
	}
	logs := make([]float64, 2+len(peers))
	for i, query := range starQueries {
		best, err := bestOf(query, peers...)
		if err := errors.Join(err, s.agree(query)); err != nil {
			return err
		}
		var total time.Duration
		for _, took := range ours[i] {
			total += took
		}
		fmt.Printf("%5d  Freshet %v", i+1, ours[i])
		for at, took := range append([]time.Duration{ours[i].percentile(50), total / time.Duration(len(ours[i]))}, best...) {
			if logs[at] += math.Log(milliseconds(took)) / float64(len(starQueries)); at > 1 {
				fmt.Printf("   %s %.1f ms", peers[at-2].name, milliseconds(took))
			}
		}
		fmt.Println()
	}
	fmt.Printf("geometric mean of Freshet's medians %.2f ms, and of its means %.2f ms; all answers equal DuckDB's\n", math.Exp(logs[0]), math.Exp(logs[1]))
	for at, peer := range peers {
		fmt.Printf("  %s %.1f ms: %.0f and %.0f times as long\n", peer.name, math.Exp(logs[2+at]), math.Exp(logs[2+at]-logs[0]), math.Exp(logs[2+at]-logs[1]))
	}
	return nil
}

// upkeep times the first query after some changes, with one cube at a time.
func (s *starBench) upkeep() error {
	for _, cube := range starCubes {
		if err := rig.Exec(s.ours, "DROP MATERIALIZED VIEW "+cube[0]); err != nil {
			return err
		}
	}
	onePercent := "UPDATE lineorder SET lo_revenue = lo_revenue + 1, lo_discount = 10 - lo_discount WHERE (lo_orderkey + lo_partkey) % 100 = 7"
	extremes := grouped("lo_orderdate", "min(lo_revenue), max(lo_revenue) FROM lineorder", "true")
	highest := "SELECT max(lo_revenue) FROM lineorder WHERE lo_orderdate = 19950101"
	deletion := func(count int) string {
		return fmt.Sprintf(`DELETE FROM lineorder WHERE lo_orderdate = 19950101 AND lo_revenue IN
			(SELECT lo_revenue FROM lineorder WHERE lo_orderdate = 19950101 ORDER BY 1 DESC LIMIT %d)`, count)
	}
	for _, c := range []struct {
		cube    [2]string
		query   string
		changes [][2]string
	}{
		{starCubes[0], starQueries[0], [][2]string{{"1% of the facts", onePercent}}},
		{starCubes[2], starQueries[7], [][2]string{{"1% of the facts", onePercent}, {"a supplier", "UPDATE supplier SET s_city = 'PERU     1' WHERE s_suppkey = 99"}}},
		{starCubes[4], starQueries[11], [][2]string{{"1% of the facts", onePercent}, {"a part", "UPDATE part SET p_category = 'MFGR#00' WHERE p_partkey = 99"}}},
		{[2]string{"extremes", extremes}, highest, [][2]string{{"a day's highest deleted", deletion(1)}, {"its ten highest deleted", deletion(10)}}},
	} {
		built, err := timed(func() error { return rig.Exec(s.ours, "CREATE MATERIALIZED VIEW "+c.cube[0]+" AS "+c.cube[1]) })
		fmt.Printf("%s: built in %.0f ms", c.cube[0], milliseconds(built))
		for i := 0; i < len(c.changes) && err == nil; i++ {
			var took time.Duration
			if err = rig.Exec(s.ours, c.changes[i][1]); err == nil {
				took, err = timed(func() error { return drain(s.ours, c.query) })
			}
			if fmt.Printf("; %s: %.1f ms (%.1f times less)", c.changes[i][0], milliseconds(took), built.Seconds()/took.Seconds()); err == nil && c.changes[i][1] == onePercent {
				took, err = s.foldTime()
				fmt.Printf(", and folded in %.1f ms (%.0f times less)", milliseconds(took), built.Seconds()/took.Seconds())
			}
		}
		if fmt.Println(); err != nil {
			return err
		}
		if err := rig.Exec(s.ours, "DROP MATERIALIZED VIEW "+c.cube[0]); err != nil {
			return err
		}
	}
	return nil
}

// foldTime waits until the one cube has folded its changes, and returns what all its folds took.
func (s *starBench) foldTime() (time.Duration, error) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		var changes, microseconds int64
		err := s.ours.QueryRow("SELECT change_set_rows, fold_us FROM information_schema.materialized_views").Scan(&changes, &microseconds)
		if err != nil || changes <= 512 {
			return time.Duration(microseconds) * time.Microsecond, err
		}
	}
}
