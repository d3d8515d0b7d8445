package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/test/rig"
)

// clusterBench is a server that has all of TPC-H cold in MinIO, and its nodes.
type clusterBench struct {
	*coldBench
	nodes    []*rig.Process
	requests atomic.Int64
}

// cost is what some queries take of each process, the server's first.
type cost struct {
	wall time.Duration
	cpu  []time.Duration
}

func (c cost) total() (sum time.Duration) {
	for _, used := range c.cpu {
		sum += used
	}
	return sum
}

func (c cost) busiest() time.Duration { return slices.Max(c.cpu[1:]) }

// cluster measures how work divides among one, two and four compute nodes, and what the shared cache saves new ones.
func (b *bench) cluster(p *pair) (err error) {
	c := &clusterBench{coldBench: &coldBench{bench: b, pair: p, dataDir: filepath.Join(b.dir, "pair", "cold"), database: "bench"}}
	minio, err := b.startMinIO()
	if err != nil {
		return err
	}
	defer minio.Stop()
	slow := delayed(minio.URL, &c.requests)
	defer slow.Close()
	if err := c.restart(slow.URL); err != nil {
		return err
	}
	defer c.server.Kill()
	defer func() { err = cmp.Or(err, c.scale(0)) }()
	for _, t := range rig.Tables {
		if err := rig.Exec(c.db, t.Create(), t.Load(t.File(c.files)), "ALTER TABLE "+t.Name+" MOVE PARTITION (*) TO COLD"); err != nil {
			return err
		}
		if err := rig.Exec(c.peer, t.CreateInPeer(false), t.LoadInPeer(t.File(c.files))); err != nil {
			return err
		}
	}
	if c.queries, err = rig.Queries(c.peer); err != nil {
		return err
	}
	if err := c.divide(); err != nil {
		return err
	}
	return c.scaleOut()
}

// join starts a node that has one core, so that four of them are alike on any machine.
func (c *clusterBench) join(kind string) (*rig.Process, error) {
	dir, err := os.MkdirTemp(filepath.Dir(c.dataDir), kind)
	if err != nil {
		return nil, err
	}
	command := rig.NodeCommand(c.binary, kind, c.server.URL, dir, "--memory-limit=4GiB", "--cache-size=16GiB")
	command.Env = append(command.Env, "GOMAXPROCS=1")
	return rig.Join(command)
}

func (c *clusterBench) scale(count int) (err error) {
	for len(c.nodes) < count {
		node, err := c.join("compute")
		if err != nil {
			return err
		}
		c.nodes = append(c.nodes, node)
	}
	for _, node := range c.nodes[count:] {
		err = errors.Join(err, node.Stop())
	}
	c.nodes = c.nodes[:count]
	return err
}

func (c *clusterBench) used() (cpu []time.Duration) {
	for _, process := range append([]*rig.Process{c.server}, c.nodes...) {
		used, _ := process.CPU() // one that has ended fails the next query
		cpu = append(cpu, used)
	}
	return cpu
}

func (c *clusterBench) measure(queries ...string) (spent cost, err error) {
	before, start := c.used(), time.Now()
	for _, query := range queries {
		err = cmp.Or(err, drain(c.db, query))
	}
	spent = cost{time.Since(start), c.used()}
	for i := range before {
		spent.cpu[i] -= before[i]
	}
	return spent, err
}

// best returns the cheaper of two runs.
func (c *clusterBench) best(queries ...string) (least cost, _ error) {
	for range 2 {
		spent, err := c.measure(queries...)
		if err != nil {
			return least, err
		} else if least.cpu == nil || spent.total() < least.total() {
			least = spent
		}
	}
	return least, nil
}

// settle runs the queries twice, and each time waits for the copies that the nodes then make.
func (c *clusterBench) settle() error {
	const pause, idle = 2 * time.Second, 200 * time.Millisecond
	for range 2 {
		for i, query := range c.queries {
			if err := rig.AgreeOn(query, c.db, c.peer); err != nil {
				return fmt.Errorf("query %d: %w", i+1, err)
			}
		}
		for busy := true; busy; {
			before := cost{cpu: c.used()}
			time.Sleep(pause)
			busy = (cost{cpu: c.used()}).total()-before.total() > idle
		}
	}
	return nil
}

func (c *clusterBench) divide() error {
	scans := []string{c.queries[0], c.queries[5], "SELECT l_shipmode, year(l_shipdate), count(*), avg(l_quantity), max(l_extendedprice) FROM lineitem GROUP BY 1, 2"}
	alone := map[string]cost{}
	report := func(title string, spent cost) {
		if len(c.nodes) == 1 {
			alone[title] = spent
		}
		fmt.Printf("  %-28s wall %7.3f s; CPU of the busiest node %7.3f s (%.2f times less), of the server %.3f s, of all %7.3f s (%.2f times)\n", title, spent.wall.Seconds(),
			spent.busiest().Seconds(), alone[title].busiest().Seconds()/spent.busiest().Seconds(), spent.cpu[0].Seconds(), spent.total().Seconds(), spent.total().Seconds()/alone[title].total().Seconds())
	}
	for _, count := range []int{1, 2, 4} {
		fmt.Printf("%d nodes\n", count)
		if err := cmp.Or(c.scale(0), c.scale(count)); err != nil {
			return err
		}
		first, err := c.measure(scans...)
		if report("scans, from the store", first); err != nil {
			return err
		}
		first, err = c.measure(c.queries...)
		report("TPC-H, first run", first)
		if err = cmp.Or(err, c.settle()); err != nil {
			return err
		}
		warm, err := c.best(scans...)
		if err != nil {
			return err
		}
		report("scans, warm", warm)
		all := cost{cpu: make([]time.Duration, count+1)}
		for i, query := range c.queries {
			spent, err := c.best(query)
			if err != nil {
				return fmt.Errorf("query %d: %w", i+1, err)
			}
			all.wall += spent.wall
			for at, used := range spent.cpu {
				all.cpu[at] += used
			}
		}
		report("TPC-H, warm", all)
	}
	return nil
}

// scaleOut goes from two nodes to four, behind a warm cache of two.
func (c *clusterBench) scaleOut() error {
	for range 2 {
		node, err := c.join("cache")
		if err != nil {
			return err
		}
		defer node.Kill()
	}
	before := c.requests.Load()
	if err := cmp.Or(c.scale(0), c.scale(2), c.settle()); err != nil {
		return err
	}
	warm := c.requests.Load()
	started, err := timed(func() error { return cmp.Or(c.scale(3), drain(c.db, c.queries[5])) })
	if err = cmp.Or(err, c.scale(4)); err != nil {
		return err
	}
	spent, err := c.measure(c.queries...)
	fmt.Printf("behind two cache nodes, warming two compute nodes takes %d requests to the store\n", warm-before)
	fmt.Printf("a third has done its part of query 6 %.2f s after its start; with a fourth, TPC-H takes %.2f s and %d requests\n", started.Seconds(), spent.wall.Seconds(), c.requests.Load()-warm)
	return err
}
