package main

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/test/rig"
)

// storeDelay is what is added to each request in the second half of the run.
const storeDelay = 20 * time.Millisecond

// coldTables are partitioned by the year of a date.
var coldTables = map[string]string{"lineitem": "l_shipdate", "orders": "o_orderdate"}

// coldBench is a second server, with those tables in MinIO.
type coldBench struct {
	*bench
	*pair
	queries []string
	// database is the one that the second server is asked about.
	dataDir, database string
	server            *rig.Process
	db                *sql.DB
}

// cold times TPC-H on the same tables hot and cold, or else external, and in Trino on the same files.
func (b *bench) cold(p *pair, external bool) (err error) {
	c := &coldBench{bench: b, pair: p, dataDir: filepath.Join(b.dir, "pair", "cold"), database: "bench"}
	minio, err := b.startMinIO()
	if err != nil {
		return err
	}
	defer minio.Stop()
	if err := c.restart(minio.URL); err != nil {
		return err
	}
	defer func() { c.server.Kill() }()
	if err := c.fill(); err != nil {
		return err
	}
	var requests atomic.Int64
	slow := delayed(minio.URL, &requests)
	defer slow.Close()
	if external {
		return c.external(minio.URL, slow.URL, func() error { return c.timeWarm(&requests, true) })
	}
	for _, endpoint := range []string{minio.URL, slow.URL} {
		if endpoint == slow.URL {
			fmt.Printf("with %v added to each request\n", storeDelay)
		}
		if err := cmp.Or(c.timeEmpty(endpoint), c.timeWarm(&requests, endpoint == slow.URL), c.timeTrino(rig.TrinoLake(c.server.URL, endpoint))); err != nil {
			return err
		}
	}
	return nil
}

// delayed stands before a store, adds storeDelay to each request, and counts them.
func delayed(store string, requests *atomic.Int64) *httptest.Server {
	target, _ := url.Parse(store) // it is an address
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256}
	proxy.ErrorLog = log.New(io.Discard, "", 0) // a server that stops gives up its requests
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		time.Sleep(storeDelay)
		proxy.ServeHTTP(w, r)
	}))
}

// restart starts the server with an empty cache, and reads its hot tables.
func (c *coldBench) restart(endpoint string) (err error) {
	if c.server != nil {
		err = errors.Join(c.db.Close(), c.server.Stop(), os.RemoveAll(filepath.Join(c.dataDir, "cache")), os.RemoveAll(filepath.Join(c.dataDir, "VISITS")))
	}
	for name, value := range rig.MinIO(endpoint).Environment() {
		err = errors.Join(err, os.Setenv(name, value))
	}
	if err != nil {
		return err
	}
	filled := c.server != nil
	if c.server, err = rig.Serve(c.binary, c.dataDir, "--import-dir", c.files, "--memory-limit", c.memoryLimit, "--lake", "s3://bucket"); err != nil {
		return err
	}
	c.db = rig.Connect(c.server.SQLAddress, c.database)
	if !filled {
		admin := rig.Connect(c.server.SQLAddress, "")
		return errors.Join(rig.Exec(admin, "CREATE DATABASE bench"), admin.Close())
	}
	for _, t := range rig.Tables {
		if coldTables[t.Name] == "" && c.database == "bench" {
			err = cmp.Or(err, drain(c.db, fmt.Sprintf("SELECT max(length(concat(%s))) FROM %s", t.Names(), t.Name)))
		}
	}
	return err
}

func (c *coldBench) fill() (err error) {
	for _, t := range rig.Tables {
		create, move := t.Create(), "PUBLISH"
		if day := coldTables[t.Name]; day != "" {
			t.Key += ", " + day
			create, move = t.Create()+" PARTITION BY date_trunc('year', "+day+")", "MOVE PARTITION (*) TO COLD"
		}
		if err := cmp.Or(rig.Exec(c.ours, create, t.Load(t.File(c.files))), rig.Exec(c.db, create, t.Load(t.File(c.files)))); err != nil {
			return err
		}
		took, err := timed(func() error { return rig.Exec(c.db, "ALTER TABLE "+t.Name+" "+move) })
		if err != nil {
			return err
		} else if coldTables[t.Name] != "" {
			fmt.Printf("%s went cold in %.1f s\n", t.Name, took.Seconds())
		}
	}
	c.queries, err = rig.Queries(c.peer)
	return err
}

// compare prints the sum of some times of each query beside that of its best hot ones.
func (c *coldBench) compare(title string, time func(query string) (time.Duration, error)) error {
	var total, hot float64
	for _, query := range c.queries {
		took, err := time(query)
		if err != nil {
			return fmt.Errorf("%w, in %.60q", err, query)
		}
		best, err := bestOf(query, draining("hot", c.ours))
		if err != nil {
			return err
		}
		total, hot = total+took.Seconds(), hot+best[0].Seconds()
	}
	fmt.Printf("  %-50s %6.2f s, hot %.2f s (%.2f)\n", title, total, hot, total/hot)
	return nil
}

func (c *coldBench) timeEmpty(endpoint string) error {
	once := func(query string) (time.Duration, error) { return timed(func() error { return drain(c.db, query) }) }
	return cmp.Or(c.compare("each query with an empty cache", func(query string) (time.Duration, error) {
		if err := c.restart(endpoint); err != nil {
			return 0, err
		}
		return once(query)
	}), c.restart(endpoint), c.compare("one pass from an empty cache", once))
}

func (c *coldBench) timeWarm(requests *atomic.Int64, counted bool) error {
	// Copies are made while a table is left alone.
	for range 3 {
		for _, query := range c.queries {
			if err := rig.AgreeOn(query, c.db, c.ours); err != nil {
				return err
			}
		}
		time.Sleep(time.Duration(8*c.scale) * time.Second)
	}
	before := requests.Load()
	err := c.compare("warm", func(query string) (time.Duration, error) {
		best, err := bestOf(query, draining("cold", c.db))
		if err != nil {
			return 0, err
		}
		return best[0], nil
	})
	if counted {
		fmt.Printf("  those made %d requests\n", requests.Load()-before)
	}
	return err
}

var groupedByAlias = regexp.MustCompile(`GROUP BY\s+supplier_no`)

func (b *bench) withTrino(files map[string]string, use func(*rig.Service) error) error {
	dir, err := os.MkdirTemp(b.dir, "trino")
	if err != nil {
		return err
	}
	trino, err := rig.StartTrino(b.tools, dir, files)
	if err != nil {
		return err
	}
	defer trino.Stop()
	return use(trino)
}

func (c *coldBench) timeTrino(files map[string]string) error {
	return c.withTrino(files, c.compareTrino)
}

func (c *coldBench) compareTrino(trino *rig.Service) error {
	return c.compare("Trino, the better of two", func(query string) (best time.Duration, err error) {
		want, err := rig.Fetch(c.ours, query)
		// Trino does not group by an alias, as query 15 does.
		query, best = groupedByAlias.ReplaceAllString(strings.TrimRight(query, "; \n"), "GROUP BY l_suppkey"), time.Hour
		for i := 0; i < 2 && err == nil; i++ {
			var took time.Duration
			took, err = timed(func() error {
				rows, err := trino.AskTrino("bench", query)
				if err == nil && len(rows) != len(want) {
					return fmt.Errorf("%d rows came from Trino, and %d from Freshet", len(rows), len(want))
				}
				return err
			})
			best = min(best, took)
		}
		return best, err
	})
}
