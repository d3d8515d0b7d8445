// Command bench measures Freshet, over the wire, beside an embedded DuckDB, and
// checks their answers against each other. docs/benchmarks.md has the method.
package main

import (
	"cmp"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/freshetdb/freshet/test/rig"
)

// bench is the settings of a run.
type bench struct {
	scale       float64
	duration    time.Duration
	memoryLimit string
	// chdb and mariadb lead to the optional peers.
	chdb, mariadb, tools string
	// dir is for this run alone, and files holds the generated data, which later runs reuse.
	dir, files string
	binary     string
}

var parts = []struct {
	name string
	run  func(*bench, *pair) error
}{
	{"headline", (*bench).headline},
	{"writes", (*bench).writes},
	{"load", (*bench).load},
	{"streamload", (*bench).streamLoad},
	{"bodies", (*bench).bodies},
	{"batches", (*bench).batches},
	{"kafka", (*bench).kafka},
	{"tpch", (*bench).tpch},
	{"tpcds", (*bench).tpcds},
	{"cold", func(b *bench, p *pair) error { return b.cold(p, false) }},
	{"external", func(b *bench, p *pair) error { return b.cold(p, true) }},
	{"objects", func(b *bench, p *pair) error { return b.withAccess(p, (*accessBench).objects) }},
	{"mounts", func(b *bench, p *pair) error { return b.withAccess(p, (*accessBench).mounts) }},
	{"growth", func(b *bench, p *pair) error { return b.withAccess(p, (*accessBench).growth) }},
	{"engine", func(b *bench, p *pair) error { return b.withAccess(p, (*accessBench).engine) }},
	{"cluster", (*bench).cluster},
	{"replicas", (*bench).replicas},
	{"stream", (*bench).stream},
	{"sizes", (*bench).sizes},
	{"ssb", (*bench).ssb},
	{"oltp", (*bench).oltp},
	{"mixed", (*bench).mixed},
	{"restart", (*bench).restart},
	{"soak", (*bench).soak},
}

func main() {
	b := &bench{}
	flag.Float64Var(&b.scale, "scale", 1, "the TPC-H scale factor")
	flag.DurationVar(&b.duration, "duration", 20*time.Second, "how long each timed workload runs")
	flag.StringVar(&b.memoryLimit, "memory-limit", "", "Freshet's --memory-limit")
	flag.StringVar(&b.chdb, "chdb", "", "a directory in which npm has installed chdb, to time TPC-H and SSB in ClickHouse too")
	flag.StringVar(&b.mariadb, "mariadb", "", "a MariaDB database, such as root@tcp(127.0.0.1:3306)/bench, as a peer for stream and oltp")
	flag.StringVar(&b.tools, "tools", ".tools/clients", "where test/clients/install has put MinIO, Trino and rclone, for the parts that need a store")
	work := flag.String("dir", filepath.Join(os.TempDir(), "freshet-bench"), "a working directory, on the disk to be measured")
	only := flag.String("only", "headline,writes,load,streamload,bodies,kafka,tpch,tpcds,stream,sizes,ssb,oltp,mixed,restart", "the parts to run")
	flag.Parse()
	if err := b.run(*work, strings.Split(*only, ",")); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(work string, only []string) (err error) {
	if b.files, err = filepath.Abs(filepath.Join(work, fmt.Sprintf("tpch-%g", b.scale))); err != nil {
		return err
	}
	if b.tools, err = filepath.Abs(b.tools); err != nil {
		return err
	}
	if err := rig.Generate(b.files, b.scale); err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp(work, "run-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.binary, err = rig.Build(b.dir); err != nil {
		return err
	}
	fmt.Printf("TPC-H scale factor %g, %d cores, %s\n", b.scale, runtime.NumCPU(), runtime.Version())
	for _, part := range parts {
		if slices.Contains(only, part.name) {
			fmt.Printf("\n== %s\n", part.name)
			if err := b.withPair(func(p *pair) error { return part.run(b, p) }); err != nil {
				return fmt.Errorf("%s: %w", part.name, err)
			}
		}
	}
	return nil
}

// pair is the two systems, each on the same disk.
type pair struct {
	ours, peer *sql.DB
	server     *rig.Process
	dataDir    string
}

func (b *bench) serve(dataDir string) (*rig.Process, error) {
	return rig.Serve(b.binary, dataDir, "--import-dir", b.files, "--memory-limit", b.memoryLimit)
}

func (b *bench) startMinIO() (*rig.Service, error) {
	return rig.StartMinIO(b.tools, filepath.Join(b.dir, "pair", "minio"))
}

// withPair runs work against two empty databases.
func (b *bench) withPair(work func(*pair) error) error {
	dir := filepath.Join(b.dir, "pair")
	defer os.RemoveAll(dir)
	p := &pair{dataDir: filepath.Join(dir, "data")}
	server, err := b.serve(p.dataDir)
	if err != nil {
		return err
	}
	p.server = server
	defer func() { cmp.Or(p.server, server).Kill() }()
	admin := rig.Connect(server.SQLAddress, "")
	if err := errors.Join(rig.Exec(admin, "CREATE DATABASE bench"), admin.Close()); err != nil {
		return err
	}
	p.ours = rig.Connect(server.SQLAddress, "bench")
	defer p.ours.Close()
	if p.peer, err = rig.OpenPeer(filepath.Join(dir, "peer.duckdb")); err != nil {
		return err
	}
	defer p.peer.Close()
	if err := work(p); err != nil {
		return err
	}
	if peak, err := p.server.PeakBytes(); err == nil {
		fmt.Printf("Freshet's peak memory: %s\n", humanize.IBytes(uint64(peak)))
	}
	return nil
}

// fill loads tables into both systems. Without keys is how DuckDB scans best.
func (b *bench) fill(p *pair, peerKeyed bool, tables ...rig.Table) error {
	return fillFrom(b.files, p, peerKeyed, tables...)
}

func fillFrom(dir string, p *pair, peerKeyed bool, tables ...rig.Table) error {
	for _, t := range tables {
		file := t.File(dir)
		if err := errors.Join(rig.Exec(p.ours, t.Create(), t.Load(file)), rig.Exec(p.peer, t.CreateInPeer(peerKeyed), t.LoadInPeer(file))); err != nil {
			return err
		}
	}
	return rig.Exec(p.peer, "CHECKPOINT")
}

func timed(work func() error) (time.Duration, error) {
	start := time.Now()
	err := work()
	return time.Since(start), err
}

// latencies are the times of many operations.
type latencies []time.Duration

func (l latencies) percentile(p int) time.Duration {
	slices.Sort(l)
	return l[(len(l)-1)*p/100]
}

func (l latencies) String() string {
	return fmt.Sprintf("median %.3f ms, p99 %.3f ms", milliseconds(l.percentile(50)), milliseconds(l.percentile(99)))
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
