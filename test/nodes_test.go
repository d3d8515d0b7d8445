package test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/cluster/fragment"
	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

func clustered(config *node.Config) { config.ClusterToken = rig.Token }

// join starts a process that is a compute node or a cache node.
func (s *server) join(kind string, flags ...string) *rig.Process {
	process, err := rig.Join(rig.NodeCommand(binary(s.t), kind, s.URL, s.t.TempDir(), append([]string{"--memory-limit=1GiB"}, flags...)...))
	check(s.t, err)
	s.t.Cleanup(process.Kill)
	return process
}

// scale gives the default warehouse so many nodes.
func (s *server) scale(count int, flags ...string) {
	for len(s.nodes) < count {
		s.nodes = append(s.nodes, s.join("compute", flags...))
	}
	for _, process := range s.nodes[count:] {
		check(s.t, process.Stop())
	}
	s.nodes = s.nodes[:count]
}

// withSales returns a server whose warehouse w has no nodes yet, and whose tables are mostly cold.
func withSales(t *testing.T) (*server, *bucket, *sql.DB) {
	s, b, db := withLake(t, clustered, groupsOf(64<<10))
	check(t, rig.Exec(db, "CREATE WAREHOUSE w",
		"CREATE TABLE sales (id INT NOT NULL, shop INT, item BIGINT, amount DECIMAL(9,2), ratio DOUBLE, note VARCHAR(60), tags ARRAY<INT>) PRIMARY KEY (id)",
		`INSERT INTO sales SELECT n, nullif(n % 41, 40), nullif(n * 7 % 1009, 3), n % 1000 / 4, n % 97 - 40, nullif(repeat('note ', n % 7), ''), if(n % 5 = 0, NULL, [n % 3, NULL, n % 11])
			FROM generate_series(1, 30000) s (n)`,
		"CREATE TABLE items (item BIGINT, kind VARCHAR(10), price INT)", "INSERT INTO items SELECT nullif(n, 5), concat('k', n % 13), n % 50 FROM generate_series(0, 1200) s (n)",
		"CREATE TABLE shops (shop INT, city VARCHAR(10))", "INSERT INTO shops SELECT nullif(n, 2), concat('c', n % 4) FROM generate_series(0, 44) s (n)",
		"ALTER TABLE sales MOVE PARTITION (*) TO COLD", "ALTER TABLE items MOVE PARTITION (*) TO COLD",
		"UPDATE sales SET amount = amount + 1 WHERE id % 10 = 0", "DELETE FROM sales WHERE id % 1000 = 1"))
	return s, b, db
}

func (s *server) joinAll(count int, flags ...string) (nodes []*rig.Process) {
	for range count {
		nodes = append(nodes, s.join("compute", append([]string{"--warehouse=w"}, flags...)...))
	}
	return nodes
}

// shapes are queries of withSales that each have one right answer, in any order.
var shapes = strings.Split(`SELECT count(*), count(shop), sum(amount), min(note), max(item), round(avg(ratio), 6), round(stddev_samp(ratio), 6), round(var_pop(amount), 4) FROM sales
SELECT count(*), sum(amount), max(note), stddev(ratio), count(DISTINCT shop) FROM sales WHERE id < 0
SELECT shop, count(DISTINCT item), count(DISTINCT note), sum(DISTINCT amount), count(*), max_by(id, id), round(variance(ratio), 6) FROM sales GROUP BY shop
SELECT count(DISTINCT item), sum(DISTINCT item), sum(amount) FROM sales
SELECT array_sum(array_agg(DISTINCT item)), count(DISTINCT item) FROM sales
SELECT shop, group_concat(id ORDER BY id DESC), percentile_cont(amount, 0.5) FROM sales WHERE id < 900 GROUP BY shop
SELECT percentile_cont(amount, 0.25), array_agg(id ORDER BY id)[77] FROM sales
SELECT shop, item % 3, grouping(shop), sum(amount), count(DISTINCT note) FROM sales GROUP BY ROLLUP (shop, item % 3)
SELECT shop, bitmap_union_count(to_bitmap(item)), hll_cardinality(hll_union(hll_hash(note))), retention([item = 7, item = 14]) FROM sales GROUP BY shop
SELECT tags, note, count(*) FROM sales GROUP BY tags, note
SELECT tag, count(*) FROM sales, unnest(tags) t (tag) GROUP BY tag
SELECT regexp_extract(note, '(e n)', 1), get_json_int(json_object('a', shop), '$.a') % 2, count(*) FROM sales GROUP BY 1, 2
SELECT city, kind, sum(amount * price) FROM sales, items, shops WHERE sales.item = items.item AND sales.shop = shops.shop GROUP BY 1, 2
SELECT count(*), sum(b.amount) FROM sales a JOIN sales b ON a.id = b.item AND a.shop = b.shop JOIN shops c ON c.shop = b.shop
SELECT count(*) FROM sales s, items i WHERE s.item = i.item AND kind = 'k1' AND shop < 4 OR s.item = i.item AND kind = 'k2' AND shop > 30
SELECT kind, count(*), count(id) FROM items LEFT JOIN sales ON sales.item = items.item AND shop = 3 GROUP BY kind
SELECT city, count(*), count(id) FROM sales RIGHT JOIN shops ON sales.shop = shops.shop AND city <> 'c1' WHERE id IS NULL OR id > 9 GROUP BY city
SELECT items.item, count(*) FROM sales LEFT JOIN items ON sales.item = items.item AND price < 3 GROUP BY items.item
SELECT count(*), count(sales.item), count(items.item) FROM sales FULL JOIN items ON sales.item = items.item AND price > 9
SELECT count(*), count(shop), count(item) FROM shops FULL JOIN items ON shop > item + 40
SELECT count(*) FROM sales JOIN shops ON sales.shop <=> shops.shop
SELECT city, count(*) FROM shops JOIN sales ON sales.shop > shops.shop + 37 GROUP BY city
SELECT count(*) FROM items LEFT SEMI JOIN sales ON sales.item = items.item AND id < 500
SELECT count(*) FROM items LEFT ANTI JOIN sales ON sales.item = items.item AND id < 500
SELECT count(*) FROM sales WHERE item IN (SELECT item FROM items WHERE price = 5)
SELECT count(*) FROM sales WHERE item NOT IN (SELECT item FROM items WHERE price = 5)
SELECT item IN (SELECT item FROM items WHERE price = 6), count(*) FROM sales GROUP BY 1
SELECT count(*) FROM sales WHERE (shop, item) IN (SELECT price, item FROM items)
SELECT count(*) FROM sales a WHERE EXISTS (SELECT * FROM sales b WHERE b.item = a.item AND b.id > a.id + 29000) AND NOT EXISTS (SELECT * FROM shops WHERE shops.shop = a.shop AND city = 'c1')
SELECT count(*) FROM sales a WHERE amount > (SELECT avg(amount) FROM sales b WHERE b.item = a.item) OR EXISTS (SELECT * FROM shops WHERE shops.shop = a.shop AND city = 'c2')
SELECT item, (SELECT count(*) FROM sales WHERE sales.item = items.item), (SELECT max(id) FROM sales WHERE shop = price), (SELECT count(*) FROM shops WHERE shop > price) FROM items
SELECT shop, (SELECT id FROM sales WHERE sales.shop = shops.shop ORDER BY id DESC LIMIT 1) FROM shops
SELECT shop FROM sales GROUP BY shop HAVING sum(amount) > (SELECT sum(amount) / 41 FROM sales)
WITH c AS (SELECT item, sum(amount) total FROM sales GROUP BY item) SELECT a.item, b.item FROM c a JOIN c b ON a.item + 1 = b.item WHERE a.total = (SELECT max(total) FROM c)
WITH c AS (SELECT id, rand() r FROM sales) SELECT count(*) FROM c a JOIN c b ON a.id = b.id AND a.r = b.r
SELECT sum(r), sum(s) FROM (SELECT rank() OVER (PARTITION BY shop ORDER BY amount) r, sum(amount) OVER (PARTITION BY item, shop) s FROM sales) w
SELECT sum(id * r) FROM (SELECT id, row_number() OVER (ORDER BY amount, id) r FROM sales) w
SELECT id, note, tags FROM sales ORDER BY amount DESC, id LIMIT 5 OFFSET 4000
SELECT count(*) FROM (SELECT id FROM sales LIMIT 777 OFFSET 29000) l
SELECT v, count(*) FROM (SELECT shop v FROM sales UNION ALL SELECT price FROM items UNION ALL SELECT 7 UNION ALL SELECT max(shop) FROM shops) u WHERE v < 9 GROUP BY v
SELECT v, count(*) FROM (SELECT shop v FROM sales UNION ALL SELECT price FROM items) u GROUP BY v
SELECT item FROM sales UNION SELECT item FROM items
SELECT shop, note FROM sales INTERSECT SELECT price, NULL FROM items
SELECT item FROM items EXCEPT SELECT item FROM sales
SELECT count(*) FROM sales JOIN generate_series(1, 99) g (n) ON n = item JOIN (VALUES (1), (2)) v (m) ON m = shop
SELECT count(*) FROM sales FOR VERSION AS OF current_snapshot() - 1 JOIN items USING (item)
SELECT sum(amount * 9999999999999 * id) FROM sales`, "\n")

func TestShapesAgreeOnAnyWarehouse(t *testing.T) {
	s, _, db := withSales(t)
	sorted := func(client rig.Client, query string) []string {
		return slices.Sorted(strings.SplitSeq(ask(t, client, query), "] ["))
	}
	var want [][]string
	for _, query := range shapes {
		want = append(want, sorted(db, query))
	}
	ordered := "SELECT id, note FROM sales ORDER BY amount, id DESC"
	inOrder := ask(t, db, ordered)
	s.join("cache")
	for _, step := range []struct {
		more     int
		settings string
	}{{1, "enable_cache_pushdown = true"}, {2, "broadcast_row_limit = 0"}, {0, "broadcast_row_limit = 50, enable_cache_pushdown = true"}, {0, "broadcast_row_limit = DEFAULT"}} {
		s.joinAll(step.more)
		client := session(t, db, "SET WAREHOUSE w", "SET "+step.settings)
		for i, query := range shapes {
			if got := sorted(client, query); !slices.Equal(got, want[i]) {
				t.Errorf("with %s, %s gives %.300q, not %.300q", step.settings, query, fmt.Sprint(got), fmt.Sprint(want[i]))
			}
		}
		equal(t, ask(t, client, ordered) == inOrder, true)
	}
}

// shipped adds up the rows that the tasks of a query's first fragment have made, by who has run them.
func shipped(t *testing.T, client rig.Client, query string) map[string]int {
	_, plan, _ := strings.Cut(ask(t, client, "EXPLAIN ANALYZE "+query), "fragment 1,")
	first, _, _ := strings.Cut(plan, "fragment 2,")
	rows := map[string]int{}
	for _, found := range regexp.MustCompile(`(server|node)[^:\]]*(?::\d+\))?: (\d+) rows, [\d.]+ \w+, [\d.]+ \w+ spilled, [\d.]+ ms`).FindAllStringSubmatch(first, -1) {
		count, _ := strconv.Atoi(found[2])
		rows[found[1]] += count
	}
	return rows
}

func TestWhatRunsWhere(t *testing.T) {
	s, _, db := withSales(t)
	s.joinAll(2)
	client := session(t, db, "SET WAREHOUSE w", "CREATE MATERIALIZED VIEW by_item AS SELECT item, sum(amount) FROM sales GROUP BY item")
	equal(t, shipped(t, client, "SELECT shop, avg(ratio) FROM sales GROUP BY shop"), map[string]int{"server": 41, "node": 2 * 41})
	equal(t, shipped(t, client, "SELECT id FROM sales ORDER BY ratio LIMIT 3"), map[string]int{"server": 3, "node": 2 * 3})
	contains(t, ask(t, client, "EXPLAIN SELECT sum(ratio) OVER (ORDER BY id) FROM sales"), "cannot be split, and runs on one compute node: a window")
	contains(t, ask(t, client, "EXPLAIN SELECT count(*) FROM sales JOIN shops USING (shop)"), "broadcast")
	contains(t, ask(t, client, "EXPLAIN SELECT count(*) FROM sales a JOIN sales b ON a.id = b.item"), "shuffled by (item)")

	where := func(statement string) string {
		check(t, rig.Exec(client, statement))
		return ask(t, client, "SELECT warehouse FROM information_schema.query_log WHERE query_id = last_query_id()")
	}
	for statement, want := range map[string]string{
		"SELECT item, sum(amount) FROM sales GROUP BY item": "NULL", "SELECT * FROM sales WHERE id = 10": "NULL", "SELECT * FROM sales WHERE id = 11": "NULL",
		"UPDATE shops SET city = 'c9' WHERE shop = 44": "NULL", "SELECT max(note) FROM sales": "w", "CACHE SELECT * FROM sales": "w",
		"CREATE TABLE made AS SELECT kind, count(*) n FROM sales JOIN items USING (item) GROUP BY kind": "w",
	} {
		equal(t, statement+": "+where(statement), statement+": "+want)
	}
	equal(t, where("INSERT INTO made SELECT 'all', count(note) FROM sales"), "w")
	equal(t, ask(t, db, "SELECT count(*), sum(n) FROM made"), ask(t, db, "SELECT 14, (SELECT count(*) FROM sales JOIN items USING (item)) + count(note) FROM sales"))

	s.parquet("f.parquet", "SELECT 'a' AS kind, 1 AS n")
	equal(t, where(`INSERT INTO made SELECT * FROM FILES("path" = "f.parquet") WHERE n > connection_id()`), "NULL")

	// The last row of a key counts, and a transaction sees its own.
	check(t, rig.Exec(client, "CREATE TABLE latest (shop INT NOT NULL, id INT) PRIMARY KEY (shop)", "BEGIN", "INSERT INTO latest SELECT ifnull(shop, -1), id FROM sales ORDER BY id"))
	equal(t, ask(t, client, "SELECT count(*) FROM latest JOIN (SELECT ifnull(shop, -1) shop, max(id) id FROM sales GROUP BY 1) m USING (shop, id)"), "41")
	check(t, rig.Exec(client, "ROLLBACK", "SUSPEND WAREHOUSE w", "SELECT item, sum(amount) FROM sales GROUP BY item"))
	contains(t, answerTo(client, "SELECT max(note) FROM sales"), "the warehouse w is suspended")
	check(t, rig.Exec(client, "RESUME WAREHOUSE w", "SELECT max(note) FROM sales"))

	// Cancellation reaches every fragment.
	running := func() (count int64) {
		for _, member := range s.Service.Members() {
			count += member.Running
		}
		return count
	}
	id, ended := ask(t, client, "SELECT connection_id()"), make(chan string)
	go func() {
		ended <- answerTo(client, "SELECT max(a.ratio * b.ratio + c.ratio) FROM sales a, sales b, sales c")
	}()
	eventually(t, "both nodes worked", func() bool { return running() > 2 })
	check(t, rig.Exec(db, "KILL QUERY "+id))
	contains(t, <-ended, "interrupted")
	eventually(t, "the fragments ended", func() bool { return running() == 0 })
}

func TestLosingNodesFailsNoQuery(t *testing.T) {
	s, _, db := withSales(t)
	nodes := s.joinAll(4)
	const audit = "SELECT count(*), sum(a.amount), sum(b.amount) FROM sales a JOIN sales b ON a.id = b.id"
	want := ask(t, db, audit)
	var answered atomic.Int64
	var working sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer working.Wait()
	defer stop()
	working.Go(func() {
		for id := 2; ctx.Err() == nil; id = id%990 + 2 {
			if _, err := db.Exec("UPDATE sales SET amount = amount + if(id = ?, 1, -1) WHERE id IN (?, ?)", id, id, id+20000); err != nil {
				t.Error(err)
			}
			time.Sleep(50 * time.Millisecond)
		}
	})
	for _, limit := range []string{"0", "DEFAULT"} {
		client := session(t, db, "SET WAREHOUSE w", "SET broadcast_row_limit = "+limit)
		working.Go(func() {
			for ; ctx.Err() == nil; answered.Add(1) {
				if rows, err := rig.Fetch(client, audit); err != nil || strings.Join(rows[0], " ") != want {
					t.Errorf("got %v (%v), want %s", rows, err, want)
				}
			}
		})
	}
	progress := func() {
		before := answered.Load()
		eventually(t, "queries went on", func() bool { return answered.Load() > before+3 })
	}
	for range effort(1, 1, 5) {
		progress()
		nodes[0].Kill()
		progress()
		check(t, nodes[1].Stop())
		progress()
		check(t, nodes[2].Signal(syscall.SIGSTOP))
		contains(t, ask(t, session(t, db, "SET WAREHOUSE w"), "EXPLAIN ANALYZE "+audit), "ran again, as the node at "+nodes[2].RPCAddress)
		contains(t, ask(t, db, "SHOW COMPUTE NODES WHERE Alive = 'false'"), "it has lost its lease")
		progress()
		check(t, nodes[2].Signal(syscall.SIGCONT))
		nodes = append(s.joinAll(2), nodes[2:]...)
		eventually(t, "all four took queries", func() bool { return strings.HasPrefix(ask(t, db, "SHOW WAREHOUSES LIKE 'w'"), "w AVAILABLE 4") })
	}
	progress()
}

func TestAJoinTooLargeForOneNode(t *testing.T) {
	t.Parallel()
	s := start(t, clustered)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE WAREHOUSE w", "CREATE TABLE wide (k INT, pad VARCHAR(200))",
		"INSERT INTO wide SELECT n, concat(n, repeat('x', 120)) FROM generate_series(1, 1500000) s (n)", "ALTER TABLE wide MOVE PARTITION (*) TO COLD"))
	const join = "SELECT count(*) FROM wide a JOIN wide b ON a.k = b.k + 1 WHERE reverse(a.pad) <> b.pad OR a.pad < b.pad"
	client, limits := session(t, db, "SET WAREHOUSE w"), []string{"--memory-limit=320MiB", "--spill-limit=200MiB"}
	s.joinAll(1, limits...)
	contains(t, answerTo(client, join), "needs more memory")
	s.joinAll(3, limits...)
	equal(t, ask(t, client, join), "1499999")
}

func TestOnlyWhoHasTheTokenJoins(t *testing.T) {
	t.Parallel()
	refusal := func(s *server, token string, flags ...string) string {
		command := rig.NodeCommand(binary(t), "compute", s.URL, t.TempDir(), flags...)
		command.Env, command.Stderr = append(command.Env, "FRESHET_CLUSTER_TOKEN="+token), nil
		said, err := command.CombinedOutput()
		equal(t, err != nil, true)
		return string(said)
	}
	contains(t, refusal(start(t), "any"), "the server accepts no nodes")
	cert, key := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	trust, err := rig.Certify(cert, key)
	check(t, err)
	s, secure := start(t, clustered, func(c *node.Config) { c.TLSCert, c.TLSKey = cert, key }), []string{"--tls-cert", cert, "--tls-key", key}
	contains(t, refusal(s, "wrong", secure...), "FRESHET_CLUSTER_TOKEN is not the server's")
	contains(t, refusal(s, "", secure...), "needs the server's FRESHET_CLUSTER_TOKEN")

	s.scale(1, secure...)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT)", "INSERT INTO t VALUES (1), (2)", "ALTER TABLE t MOVE PARTITION (*) TO COLD", "INSERT INTO t VALUES (4)"))
	equal(t, shipped(t, db, "SELECT sum(k) FROM t"), map[string]int{"server": 1, "node": 1})
	wrong, _ := cluster.NewSecret("wrong")
	stranger := cluster.NewPeers(wrong, "stranger", trust)
	defer stranger.Close()
	contains(t, fmt.Sprint(stranger.Call(t.Context(), cluster.Peer{Address: s.nodes[0].RPCAddress}, fragment.RunKind, fragment.Task{}, nil)), "is not the server's")
}

func TestNodesFromCopiesOfOneDirectory(t *testing.T) {
	s, _, db := withSales(t)
	for range 2 {
		dir := t.TempDir()
		check(t, errors.Join(os.Mkdir(dir+"/node-1", 0o700), os.WriteFile(dir+"/node-1/name", []byte("twin"), 0o600)))
		s.joinAll(1, "--data", dir)
	}
	const query = "SELECT sum(id), count(DISTINCT item) FROM sales"
	equal(t, ask(t, session(t, db, "SET WAREHOUSE w"), query), ask(t, db, query))
}

// The tables are filled in the order of their keys, so that a node has ranges of them. Some orders lie in two row groups, and some lines are hot.
func TestJoinsByRanges(t *testing.T) {
	s, _, db := withLake(t, clustered, groupsOf(64<<10))
	check(t, rig.Exec(db, "CREATE WAREHOUSE w", "CREATE TABLE line (id INT NOT NULL, o BIGINT, qty INT) PRIMARY KEY (id)", "CREATE TABLE ord (o BIGINT, price INT)",
		"INSERT INTO line SELECT n, if(n % 999 = 0, NULL, n DIV 7 - 500), n % 50 FROM generate_series(1, 90000) s (n)",
		"INSERT INTO ord SELECT if(n % 777 = 0, NULL, n * 7919 % 16001 - 2000), n % 10 FROM generate_series(1, 9000) s (n)",
		"ALTER TABLE line MOVE PARTITION (*) TO COLD", "ALTER TABLE ord MOVE PARTITION (*) TO COLD",
		"UPDATE line SET o = 13000 - o WHERE id % 100 = 0", "INSERT INTO ord VALUES (0, 1), (7, 1), (-9223372036854775808, 1), (9223372036854775807, 1)"))
	s.joinAll(3)
	client := session(t, db, "SET WAREHOUSE w", "SET broadcast_row_limit = 50")
	for _, from := range []string{
		"line JOIN ord USING (o)", "line LEFT JOIN ord USING (o)", "ord LEFT JOIN line USING (o)", "line FULL JOIN ord USING (o)",
		"line a JOIN ord USING (o) JOIN (SELECT o, count(*) n FROM line GROUP BY o) b ON b.o = a.o AND n > price",
	} {
		query := "SELECT count(*), sum(qty), sum(price), sum(qty * price) FROM " + from
		equal(t, ask(t, client, query), ask(t, db, query))
	}
	for _, form := range []string{"line a WHERE %s EXISTS (SELECT * FROM ord b WHERE b.o = a.o)", "ord a WHERE price < 3 AND %s EXISTS (SELECT * FROM line b WHERE b.o = a.o AND qty > price)"} {
		for _, not := range []string{"", "NOT"} {
			query := "SELECT count(*), sum(o % 1000) FROM " + fmt.Sprintf(form, not)
			equal(t, ask(t, client, query), ask(t, db, query))
			contains(t, ask(t, client, "EXPLAIN ANALYZE "+query), "the ranges of o")
		}
	}
	contains(t, ask(t, client, "EXPLAIN ANALYZE SELECT sum(qty * price) FROM line JOIN ord USING (o)"), "the ranges of o")
}
