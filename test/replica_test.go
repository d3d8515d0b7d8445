//go:build clients

package test

import (
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/internal/store/archive"
	"github.com/freshetdb/freshet/test/rig"
	"github.com/freshetdb/freshet/test/sqltest"
)

const tools = "../.tools/clients"

func startPostgres(t *testing.T) *rig.Postgres {
	pg, err := rig.StartPostgres(tools)
	check(t, err)
	t.Cleanup(pg.Stop)
	return pg
}

func newSchema(t *testing.T, pg *rig.Postgres) string {
	url, err := pg.NewURL()
	check(t, err)
	return url
}

// replicas are servers in the test's process, of which the first leads. Their lake is a directory.
type replicas struct {
	all  []*server
	lake string
}

func startReplicas(t *testing.T, pg *rig.Postgres, count int, options ...func(*node.Config)) *replicas {
	r, url, imports := &replicas{lake: t.TempDir()}, newSchema(t, pg), t.TempDir()
	for range count {
		r.all = append(r.all, start(t, append(options, clustered, func(c *node.Config) { c.Metadata, c.Lake, c.ImportDir = url, r.lake, imports })...))
	}
	eventually(t, "they knew of each other", func() bool { return len(r.all[0].Service.Replica.Others()) == count-1 })
	return r
}

func (r *replicas) Address() string   { return r.all[1].Address() }
func (r *replicas) ImportDir() string { return r.all[0].ImportDir() }

// Restart has the follower lead, from its disk, and the leader follow from an empty one.
func (r *replicas) Restart() {
	leader, follower := r.all[0], r.all[1]
	check(leader.t, errors.Join(follower.Close(), leader.Close(), os.RemoveAll(leader.config.DataDir)))
	follower.open()
	leader.open()
	r.all[0], r.all[1] = follower, leader
}

func TestSQLOnAFollower(t *testing.T) {
	t.Parallel()
	pg := startPostgres(t)
	for round := range effort(1, 1, 2) {
		begin := func(t *testing.T) sqltest.Target {
			if (round+int(crc32.ChecksumIEEE([]byte(filepath.Base(t.Name())))))%2 == 0 {
				return startReplicas(t, pg, 2, tiny, eager)
			}
			return startReplicas(t, pg, 2)
		}
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			sqltest.Run(t, "sql/*.test", sqltest.Configuration{Start: begin, Prepared: round == 1, Traits: []string{"tiers"}})
		})
	}
}

func TestASessionIsOneOnAnyServer(t *testing.T) {
	t.Parallel()
	r := startReplicas(t, startPostgres(t), 3)
	leader, follower, third := connect(t, r.all[0].Address()), connect(t, r.all[1].Address()), connect(t, r.all[2].Address())
	equal(t, ask(t, third, "SELECT 1"), "1")
	contains(t, ask(t, third, "SHOW FRONTENDS WHERE Role = 'LEADER'"), fmt.Sprint(r.all[0].SQLAddress.Port))
	client := session(t, follower, "CREATE TABLE t (k INT AUTO_INCREMENT PRIMARY KEY, s VARBINARY, at DATETIME)", "SET @s = x'00ff', time_zone = '+03:00'",
		"INSERT INTO t (s, at) VALUES (@s, from_unixtime(0))")
	equal(t, ask(t, client, "SELECT last_insert_id(), row_count(), hex(s), at FROM t"), "1 1 00FF 1970-01-01 03:00:00")
	id := ask(t, client, "SELECT connection_id()")
	check(t, rig.Exec(client, "BEGIN", "SET @n = 7", "DELETE FROM t"))
	equal(t, ask(t, client, "SELECT connection_id(), count(*) FROM t"), id+" 0")

	check(t, rig.Exec(leader, "ALTER TABLE t DROP COLUMN at"))
	equal(t, ask(t, client, "SELECT count(at) FROM t WHERE k = ?", 1), "0")

	// A third server passes the KILL on, and the transaction outlasts it.
	ended := make(chan string)
	go func() { ended <- answerTo(client, "SELECT sleep(600)") }()
	awaitAnswer(t, leader, "SHOW PROCESSLIST", "sleep(600)")
	check(t, rig.Exec(third, "KILL QUERY "+id))
	contains(t, <-ended, "interrupted")
	equal(t, ask(t, client, "SELECT count(*) FROM t")+ask(t, third, "SELECT count(*) FROM t"), "01")
	check(t, rig.Exec(client, "COMMIT"))
	equal(t, ask(t, client, "SELECT @n")+ask(t, third, "SELECT count(*) FROM t"), "70")

	mysql.RegisterReaderHandler("passed", func() io.Reader { return strings.NewReader(lines(0, 100_000)) })
	check(t, rig.Exec(client, "DROP TABLE t", createLoaded, "LOAD DATA LOCAL INFILE 'Reader::passed' INTO TABLE t", "CREATE MATERIALIZED VIEW sums AS SELECT v, count(*) FROM t GROUP BY v"))
	equal(t, streamLoad(t, r.all[2].URL, lines(100_000, 400_000)).Status, "Success")
	awaitAnswer(t, third, "EXPLAIN SELECT count(*) FROM t WHERE v = 3", "cube sums")
	equal(t, ask(t, third, "SELECT count(*) FROM t WHERE v = 3"), "40000")

	// A grant counts at once, for the client's own address, and so does its end.
	check(t, rig.Exec(leader, "CREATE USER u IDENTIFIED BY 'u'", "GRANT SELECT ON test.t TO u"))
	user := session(t, r.all[1].login("u", "u"), "SELECT * FROM test.t LIMIT 1")
	contains(t, answerTo(user, "DELETE FROM test.t WHERE k = 1"), "Access denied")
	check(t, rig.Exec(third, "REVOKE SELECT ON test.t FROM u"))
	contains(t, answerTo(user, "SELECT * FROM test.t LIMIT 1"), "Access denied")

	// The leader's departure ends a transaction, and nothing else.
	check(t, rig.Exec(client, "BEGIN", "DELETE FROM t WHERE k = 1"))
	check(t, r.all[0].Close())
	contains(t, answerTo(client, "COMMIT"), "Error 1213")
	check(t, rig.Exec(client, "DELETE FROM t WHERE k = 2"))
	equal(t, ask(t, third, "SELECT count(*) FROM t"), "399999")
}

func TestServersTalkOverTLSAndRefreshTogether(t *testing.T) {
	t.Parallel()
	cert, key := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	trust, err := rig.Certify(cert, key)
	check(t, err)
	h, r := startHive(t), startReplicas(t, startPostgres(t), 2, func(c *node.Config) { c.TLSCert, c.TLSKey = cert, key })
	leader, follower := connect(t, r.all[0].Address()), connect(t, r.all[1].Address())
	h.create("t", textTable, "n int", "p int")
	h.write("t", "p=1", "f", []byte("1"))
	check(t, rig.Exec(follower, h.catalog("lake", forever), createLoaded, "CREATE USER u@'127.0.0.1' IDENTIFIED BY 'u'", "GRANT INSERT ON test.t TO u@'127.0.0.1'"))
	equal(t, ask(t, follower, "SELECT sum(n) FROM lake.d.t"), "1")
	h.write("t", "p=2", "f", []byte("10"))
	check(t, rig.Exec(leader, "REFRESH EXTERNAL TABLE lake.d.t"))
	equal(t, ask(t, follower, "SELECT sum(n) FROM lake.d.t"), "11")

	web := http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
	for password, status := range map[string]int{"u": http.StatusOK, "wrong": http.StatusUnauthorized} {
		request, err := http.NewRequest(http.MethodPut, r.all[1].URL+"/api/test/t/_stream_load", strings.NewReader(lines(0, 9)))
		check(t, err)
		request.SetBasicAuth("u", password)
		response, err := web.Do(request)
		check(t, err)
		check(t, response.Body.Close())
		equal(t, response.StatusCode, status)
	}
	equal(t, ask(t, follower, "SELECT count(*) FROM t"), "9")
}

func TestHotScansAreSplitAmongServers(t *testing.T) {
	t.Parallel()
	r := startReplicas(t, startPostgres(t), 3, eager)
	leader := connect(t, r.all[0].Address())
	check(t, rig.Exec(leader, "CREATE TABLE t (k INT, g INT, v INT) PRIMARY KEY (k)"+noHistory, "INSERT INTO t SELECT n, n % 7, 10 FROM generate_series(1, 20000) s (n)",
		"ALTER TABLE t MOVE PARTITION (*) TO COLD", "INSERT INTO t SELECT n, n % 7, 10 FROM generate_series(15001, 70000) s (n)", "SET GLOBAL hot_scan_split_rows = 1000", "CREATE WAREHOUSE w"))
	const query = "SELECT count(*), sum(v), sum(n) FROM (SELECT g, sum(v) v, count(*) n FROM t WHERE k > 0 GROUP BY g) s"
	client := session(t, connect(t, r.all[0].Address()))
	plan := ask(t, client, "EXPLAIN ANALYZE "+query)
	contains(t, plan, "split among 3 servers")
	equal(t, strings.Count(plan, "): 7 rows")+strings.Count(plan, "server: 7 rows") >= 3, true)
	r.all[1].joinAll(1)
	onNodes := session(t, connect(t, r.all[2].Address()), "SET WAREHOUSE w")
	contains(t, ask(t, onNodes, "EXPLAIN ANALYZE "+query), "on 2 servers and 1 compute node")

	writing, done := make(chan error), make(chan struct{})
	go func() {
		var err error
		for k := 1; err == nil; k += 331 {
			select {
			case <-done:
				close(writing)
				return
			default:
				err = rig.Exec(leader, fmt.Sprintf("UPDATE t SET v = v + if(k = %d, 1, -1) WHERE k IN (%[1]d, %d)", 15001+k%20000, 70000-k%20000))
			}
		}
		writing <- err
	}()
	for i := range 40 {
		equal(t, ask(t, []*sql.Conn{client, onNodes}[i%2], query), "7 700000 70000")
		if i == 30 {
			check(t, r.all[1].Close())
		}
	}
	close(done)
	check(t, <-writing)
}

func filesIn(t *testing.T, pattern ...string) int {
	found, err := filepath.Glob(filepath.Join(pattern...))
	check(t, err)
	return len(found)
}

func TestUpkeepWaitsForOtherServers(t *testing.T) {
	t.Parallel()
	r := startReplicas(t, startPostgres(t), 2, small, func(c *node.Config) { c.Absence = 5 * time.Second })
	leader, follower := connect(t, r.all[0].Address()), connect(t, r.all[1].Address())
	fill := "INSERT INTO %s SELECT n, n FROM generate_series(1, 5000) s (n)"
	for _, table := range []string{"cold", "hot"} {
		check(t, rig.Exec(leader, "CREATE TABLE "+table+" (k INT, v INT) PRIMARY KEY (k)"+noHistory, fmt.Sprintf(fill, table)))
	}
	check(t, rig.Exec(leader, "ALTER TABLE cold MOVE PARTITION (*) TO COLD", "CREATE MATERIALIZED VIEW idle AS SELECT count(*) FROM cold"))
	reader := session(t, follower, "START TRANSACTION READ ONLY", "SELECT count(*) FROM hot")
	check(t, rig.Exec(leader, "DROP MATERIALIZED VIEW idle", "DROP TABLE cold FORCE", "UPDATE hot SET v = 0 WHERE true"))
	horizon := func() uint64 {
		snapshot := r.all[0].Service.Store.Snapshot()
		defer snapshot.Release()
		table := snapshot.Table(snapshot.Catalog.Tables()[0].ID)
		return table.Commit - table.Past.Horizon.Commit
	}
	time.Sleep(2 * time.Second)
	equal(t, ask(t, reader, "SELECT sum(cold.v), sum(hot.v) FROM cold JOIN hot USING (k)"), "12502500 12502500")
	equal(t, horizon() > 0, true)
	check(t, rig.Exec(reader, "COMMIT"))
	eventually(t, "the lake and the history were tidied", func() bool { return filesIn(t, r.lake, "*/*/*.parquet") == 0 && horizon() == 0 })

	// The log and the archive keep only what the last checkpoint leaves, and a server that was away starts from that.
	check(t, r.all[1].Close())
	for range 5 {
		check(t, rig.Exec(leader, "TRUNCATE TABLE hot", fmt.Sprintf(fill, "hot")))
	}
	eventually(t, "the log and the archive were trimmed", func() bool {
		var frames int
		check(t, r.all[0].Service.Store.Checkpoint())
		check(t, r.all[0].Service.Replica.Pool.QueryRow(t.Context(), "SELECT count(*) FROM freshet_log").Scan(&frames))
		manifests, _ := filepath.Glob(filepath.Join(r.lake, "*/store/checkpoints/*"))
		sealed, _ := os.ReadFile(manifests[0])
		manifest, err := archive.Unseal(sealed)
		if err != nil || frames > 3 || len(manifests) > 1 {
			return false
		}
		needed := map[string]bool{}
		for _, file := range manifest.Files {
			for _, name := range file.Chunks {
				needed[name] = true
			}
		}
		return filesIn(t, r.lake, "*/store/chunks/*") == len(needed)
	})
	r.all[1].open()
	equal(t, ask(t, connect(t, r.all[1].Address()), "SELECT count(*), sum(v), (SELECT v FROM hot WHERE k = 9) FROM hot"), "5000 12502500 9")
}

func TestAServerRefusesTheWrongCluster(t *testing.T) {
	t.Parallel()
	pg := startPostgres(t)
	s, embedded := startReplicas(t, pg, 1).all[0], start(t)
	check(t, errors.Join(s.Close(), embedded.Close()))
	for refusal, change := range map[string]func(*node.Config){
		"give --metadata":                func(c *node.Config) { c.Metadata = "" },
		"belongs to another cluster":     func(c *node.Config) { c.Metadata = newSchema(t, pg) },
		"is not the cluster's lake":      func(c *node.Config) { c.Lake = t.TempDir() },
		"needs FRESHET_CLUSTER_TOKEN":    func(c *node.Config) { c.Lake = "" },
		"is not the one that the":        func(c *node.Config) { c.ClusterToken = "other" },
		"move that with freshet migrate": func(c *node.Config) { c.DataDir = embedded.config.DataDir },
		"must be like postgres://":       func(c *node.Config) { c.Metadata = "mysql://secret@127.0.0.1" },
		`database "nope" does not exist`: func(c *node.Config) { c.Metadata = strings.Replace(c.Metadata, "/postgres?", "/nope?", 1) },
	} {
		config := s.config
		change(&config)
		_, err := node.Start(t.Context(), config)
		contains(t, fmt.Sprint(err), refusal)
	}
	check(t, node.ResetRoot(t.Context(), s.config))
	s.open()
	equal(t, ask(t, connect(t, s.Address()), "SELECT 1"), "1")
}
