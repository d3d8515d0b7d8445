package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

// reads counts the requests for each object from now on.
func (b *bucket) reads() (taken func() []string) {
	var mutex sync.Mutex
	var keys []string
	b.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		mutex.Lock()
		defer mutex.Unlock()
		keys = append(keys, r.Method+" "+r.URL.Path)
		return false
	}))
	return func() (since []string) {
		mutex.Lock()
		defer mutex.Unlock()
		since, keys = slices.Compact(slices.Sorted(slices.Values(keys))), nil
		return since
	}
}

func TestNewNodesAreWarmBehindTheRing(t *testing.T) {
	s, b, db := withLake(t, clustered, smallFiles)
	const files = 24
	check(t, rig.Exec(db, "CREATE WAREHOUSE w", "CREATE TABLE t (p INT, a INT, b STRING, c INT) PARTITION BY (p)",
		fmt.Sprintf("INSERT INTO t SELECT n %% %d, n, md5(n), n FROM generate_series(1, 6000) s (n)", files), "ALTER TABLE t MOVE PARTITION (*) TO COLD"))
	caches, nodes := []*rig.Process{s.join("cache"), s.join("cache"), s.join("cache")}, s.joinAll(2)
	client := session(t, db, "SET WAREHOUSE w")
	run := func() {
		equal(t, ask(t, client, "SELECT sum(a) FROM t")+" "+ask(t, client, "SELECT sum(a + c) FROM t"), "18003000 36006000")
	}
	fresh := func(count int) {
		for _, old := range nodes {
			check(t, old.Stop())
		}
		nodes = s.joinAll(count)
	}
	b.awaitQuiet()
	taken := b.reads()
	run()
	equal(t, len(taken()), files)
	nodes = append(nodes, s.joinAll(2)...)
	run()
	equal(t, len(taken()), 0)

	check(t, rig.Exec(client, "SET enable_cache_pushdown = true"))
	contains(t, ask(t, client, "EXPLAIN ANALYZE SELECT sum(a) FROM t WHERE c > 5"), "cache nodes; gathered")
	run()
	equal(t, len(taken()), 0)
	check(t, rig.Exec(client, "SET enable_cache_pushdown = false"))

	for i, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		fresh(1)
		check(t, caches[i].Signal(signal))
		run()
		if lost := len(taken()); lost == 0 || lost == files {
			t.Fatalf("losing a cache node cost %d of %d files", lost, files)
		}
	}
}

func TestCacheNodesServeTheS3API(t *testing.T) {
	s, b, db := withLake(t, clustered)
	check(t, rig.Exec(db, "CREATE MOUNT files LOCATION 's3://b/m' PROPERTIES ("+b.properties()+")", "CREATE USER guest"))
	caches := []*rig.Process{s.join("cache"), s.join("cache")}
	through := func(cache int, user string) objects {
		key, err := rig.NewKey(db, caches[cache].S3URL, user)
		check(t, err)
		return objects{key.Client(), t, key, new("files")}
	}
	first, second, server := through(0, "root"), through(1, "root"), s.objects(t, "root", "files")
	eventually(t, "each knew of the other", func() bool { return s.Service.Members()[0].Heard.After(s.Service.Members()[1].Heard) })
	const key = "a b/é+%.bin"
	content := version(1, 5<<20)
	equal(t, first.put(key, content), "")
	equal(t, second.get(key, "") == content, true)
	sent := b.sent.Load()
	equal(t, first.get(key, "") == content && server.get(key, "") == content, true)
	equal(t, first.get(key, "bytes=70000-70009"), content[70000:70010])
	equal(t, b.sent.Load(), sent)

	equal(t, second.put(key, "new")+first.get(key, ""), "new")
	equal(t, first.put("empty", "")+second.get("empty", ""), "")
	equal(t, second.list("", "", "", 10, false, func([]string) {}), []string{key, "empty"})
	equal(t, first.delete(key)+second.get(key, ""), "NoSuchKey")

	// The server remembers a version that the store no longer has.
	b.put("m/changed", []byte("one"))
	equal(t, server.get("changed", "bytes=5-"), "InvalidRange")
	b.put("m/changed", []byte("other"))
	equal(t, first.get("changed", ""), "other")

	guest := through(0, "guest")
	equal(t, guest.get("changed", ""), "AccessDenied")
	check(t, rig.Exec(db, "GRANT READ ON MOUNT files TO guest"))
	equal(t, strings.Join([]string{guest.get("changed", ""), guest.put("changed", "")}, " "), "other AccessDenied")
}
