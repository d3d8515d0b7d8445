package main

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/test/rig"
)

// replicaBench is servers that share a PostgreSQL and a MinIO, beside the pair's embedded one.
type replicaBench struct {
	*bench
	metadata string
	servers  []*rig.Process
	clients  []*sql.DB
}

// replicas measures what a shared log costs writes, and what following it costs queries.
func (b *bench) replicas(p *pair) (err error) {
	minio, err := b.startMinIO()
	if err != nil {
		return err
	}
	defer minio.Stop()
	for name, value := range rig.MinIO(minio.URL).Environment() {
		err = errors.Join(err, os.Setenv(name, value))
	}
	pg, unstarted := rig.StartPostgres(b.tools)
	if err = cmp.Or(err, unstarted); err != nil {
		return err
	}
	defer pg.Stop()
	r := &replicaBench{bench: b}
	defer func() {
		for i, server := range r.servers {
			_ = r.clients[i].Close() // its server goes too
			server.Kill()
		}
	}()
	if r.metadata, err = pg.NewURL(); err != nil {
		return err
	}
	for _, step := range []func(*pair) error{r.writes, r.queries, r.failover} {
		if err := step(p); err != nil {
			return err
		}
	}
	return nil
}

func (r *replicaBench) add() error {
	server, err := rig.Serve(r.binary, filepath.Join(r.dir, "pair", fmt.Sprint("server", len(r.servers))), "--import-dir", r.files, "--metadata", r.metadata, "--lake=s3://bucket/lake")
	if err == nil {
		r.servers, r.clients = append(r.servers, server), append(r.clients, rig.Connect(server.SQLAddress, "bench"))
	}
	return err
}

func (r *replicaBench) writes(p *pair) error {
	const events, writers, turns = "CREATE TABLE bench.events (id BIGINT NOT NULL, kind VARCHAR(20), amount DECIMAL(12,2)) PRIMARY KEY (id)", 64, 3
	if err := r.add(); err != nil {
		return err
	}
	admin := rig.Connect(r.servers[0].SQLAddress, "")
	if err := cmp.Or(rig.Exec(admin, "CREATE DATABASE bench", events), admin.Close(), rig.Exec(p.ours, events)); err != nil {
		return err
	}
	var last atomic.Int64
	w := workload{sql: "INSERT INTO events VALUES (?, ?, ?)", prepared: true, writers: writers, acknowledged: new(atomic.Int64), args: func(int, int) []any { return []any{last.Add(1), "click", "19.99"} }}
	for i, title := range []string{"a leader alone", "a leader with a follower", "through that follower"} {
		if i == 1 {
			if err := r.add(); err != nil {
				return err
			}
		}
		var rates [2][]float64
		for turn := range 2 * turns {
			load, err := w.run([]*sql.DB{p.ours, r.clients[i/2]}[turn%2], r.duration/8)
			if rates[turn%2] = append(rates[turn%2], load.rate); err != nil {
				return err
			}
		}
		embedded, shared := slices.Sorted(slices.Values(rates[0]))[turns/2], slices.Sorted(slices.Values(rates[1]))[turns/2]
		fmt.Printf("%d writers, %-26s %6.0f a second; embedded %6.0f (%.2f)\n", writers, title+":", shared, embedded, shared/embedded)
	}
	return nil
}

func (r *replicaBench) queries(p *pair) error {
	leader, table := r.clients[0], rig.Lineitem
	loading, err := timed(func() error { return rig.Exec(leader, table.Create(), table.Load(table.File(r.files))) })
	local, unloaded := timed(func() error { return rig.Exec(p.ours, table.Create(), table.Load(table.File(r.files))) })
	if err = cmp.Or(err, unloaded, rig.Exec(p.peer, table.CreateInPeer(false), table.LoadInPeer(table.File(r.files))), rig.Exec(leader, cubeSQL)); err != nil {
		return err
	}
	fmt.Printf("loading lineitem takes %.1f s with a follower, and %.1f s embedded\n", loading.Seconds(), local.Seconds())
	time.Sleep(2 * loading) // for the checkpoints, and the follower's cube
	u, err := newUpserts(p.peer, upsertWriters)
	for _, rate := range []int{0, upsertRate} {
		if err == nil {
			err = r.dashboards(u, rate)
		}
	}
	return err
}

// dashboards has the leader and the follower take turns.
func (r *replicaBench) dashboards(u *upserts, rate int) error {
	written := make(chan error, 1)
	go func() {
		_, err := workload{sql: upsertSQL, prepared: true, writers: min(rate, upsertWriters), args: u.next, rate: rate, acknowledged: new(atomic.Int64)}.run(r.clients[0], r.duration/2)
		written <- err
	}()
	var times [2]latencies
	for n, start, random := 0, time.Now(), rand.New(rand.NewPCG(1, 2)); time.Since(start) < r.duration/2; n++ {
		took, err := timed(func() error { return drain(r.clients[n%2], dashboard(n/2, random)) })
		if times[n%2] = append(times[n%2], took); err != nil {
			return err
		}
	}
	fmt.Printf("cube queries under %d upserts a second\n  leader   %v\n  follower %v (%.2f)\n", rate, times[0], times[1], times[1].percentile(50).Seconds()/times[0].percentile(50).Seconds())
	return <-written
}

func (r *replicaBench) failover(*pair) error {
	for range 2 {
		command := exec.Command(r.binary, "backup", "s3://bucket/backups", "--server", r.servers[0].URL)
		command.Env, command.Stdout, command.Stderr = append(os.Environ(), "FRESHET_PASSWORD="+rig.Password), os.Stdout, os.Stderr
		took, err := timed(command.Run)
		if fmt.Printf("  in %.1f s\n", took.Seconds()); err != nil {
			return err
		}
	}
	r.servers[0].Kill()
	resumed, err := timed(func() error { return rig.Exec(r.clients[1], "INSERT INTO events VALUES (0, 'kill', 0)") })
	r.servers[1].Kill()
	rebuilt, unbuilt := timed(r.add)
	fmt.Printf("writes resume %.1f s after a kill; a server with an empty disk serves after %.1f s\n", resumed.Seconds(), rebuilt.Seconds())
	return cmp.Or(err, unbuilt)
}
