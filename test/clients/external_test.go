//go:build clients

package clients

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	hms "github.com/beltran/gohive/hive_metastore"

	"github.com/freshetdb/freshet/internal/metastore"
	"github.com/freshetdb/freshet/test/rig"
)

// outside is a metastore with tables in MinIO and HDFS, their writers, and a server whose catalogs hive and iceberg are those.
type outside struct {
	*server
	metastore, endpoint, hdfs string
	trino                     *rig.Service
	// events has what Trino tells of each query.
	events chan string
}

func TestTablesReadAsTheirWritersReadThem(t *testing.T) {
	o := &outside{events: make(chan string, 1000)}
	_, properties := startMinIO(t)
	o.endpoint, o.hdfs = properties["aws.s3.endpoint"], freeAddress(t)
	for name, value := range rig.MinIO(o.endpoint).Environment() {
		t.Setenv(name, value)
	}
	t.Setenv("JAVA_TOOL_OPTIONS", quickJava)
	path, err := filepath.Abs(tools)
	check(t, err)
	metastore, err := rig.StartMetastore(path, t.TempDir())
	check(t, err)
	t.Cleanup(metastore.Stop)
	startHDFS(t, o.hdfs, false)
	o.server, o.metastore = startAlone(t), metastore.URL
	check(t, rig.Exec(o.db, "CREATE WAREHOUSE w"))
	for range 2 {
		node, err := rig.Join(rig.NodeCommand(binary, "compute", o.url, t.TempDir(), "--warehouse=w", "--memory-limit=1GiB"))
		check(t, err)
		t.Cleanup(node.Kill)
	}
	// The first address is down.
	for name, kind := range map[string]string{"hive": `"type" = "hive"`, "iceberg": `"type" = "iceberg", "iceberg.catalog.type" = "hive"`} {
		check(t, rig.Exec(o.db, fmt.Sprintf(`CREATE EXTERNAL CATALOG %s PROPERTIES (%s, "hive.metastore.uris" = "thrift://%s,%s", "metastore_cache_ttl_sec" = "0",
			"aws.s3.endpoint" = %q, "aws.s3.access_key" = %q, "aws.s3.secret_key" = %q)`, name, kind, freeAddress(t), o.metastore, o.endpoint, rig.MinIOKey, rig.MinIOSecret)))
	}
	listener := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		event, _ := io.ReadAll(r.Body)
		o.events <- string(event)
	}))
	t.Cleanup(listener.Close)
	shared := " hive.dfs.replication=1 hive.metastore.uri=" + o.metastore + rig.MinIO(o.endpoint).Trino()
	o.trino, err = rig.StartTrino(path, t.TempDir(), map[string]string{
		"catalog/lake": "connector.name=iceberg" + shared, "catalog/iceberg": "connector.name=iceberg" + shared,
		"catalog/hive":   "connector.name=hive hive.timestamp-precision=MICROSECONDS hive.insert-existing-partitions-behavior=OVERWRITE hive.non-managed-table-writes-enabled=true" + shared,
		"event-listener": "event-listener.name=http http-event-listener.log-completed=true http-event-listener.connect-ingest-uri=" + listener.URL,
	})
	check(t, err)
	t.Cleanup(o.trino.Stop)
	o.inTrino("CREATE SCHEMA hive.tests WITH (location = 's3://bucket/tests')", "CREATE SCHEMA hive.dfs WITH (location = 'hdfs://"+o.hdfs+"/dfs')")
	for _, step := range []func(){o.trinoIceberg, o.trinoHive, o.pyIceberg, o.spark, o.trinoLog, o.tags} {
		start := time.Now()
		step()
		t.Log("a writer took", time.Since(start))
	}
}

func (o *outside) inTrino(statements ...string) (rows [][]string) {
	o.t.Helper()
	for _, statement := range statements {
		var err error
		if rows, err = o.trino.AskTrino("tests", statement); err != nil {
			o.t.Fatalf("%s: %v", statement, err)
		}
	}
	return rows
}

var idleDigits = regexp.MustCompile(`(:\d\d)\.0+( UTC)?$|(:\d\d\.\d*[1-9])0*( UTC)?$`)

// canonical spells rows as all the engines would, in order.
func canonical(rows [][]string) (lines []string) {
	for _, row := range rows {
		for i, value := range row {
			row[i] = idleDigits.ReplaceAllString(value, "$1$3")
			if truth, err := strconv.ParseBool(value); err == nil && len(value) > 1 {
				row[i] = map[bool]string{true: "1", false: "0"}[truth]
			} else if number, err := strconv.ParseFloat(value, 64); err == nil && len(value) < 16 {
				row[i] = strconv.FormatFloat(number, 'f', -1, 64)
			}
		}
		lines = append(lines, strings.Join(row, "|"))
	}
	slices.Sort(lines)
	return lines
}

// expectRows compares those of a query with a writer's, of which there must be some. It runs on the server, and then on compute nodes.
func (o *outside) expectRows(query string, theirs [][]string) {
	o.t.Helper()
	o.compare(query, theirs)
	o.compare(strings.Replace(query, "SELECT", "SELECT /*+ SET_VAR(warehouse = 'w') */", 1), theirs)
}

func (o *outside) compare(query string, theirs [][]string) {
	o.t.Helper()
	ours, err := rig.Fetch(o.db, query)
	got, want := canonical(ours), canonical(theirs)
	for len(got) > 0 && len(want) > 0 && got[0] == want[0] {
		got, want = got[1:], want[1:]
	}
	if err != nil || len(got)+len(want) > 0 || len(theirs) == 0 {
		o.t.Errorf("%s: %v, %d rows for %d\n got %.600s\nwant %.600s", query, err, len(ours), len(theirs), fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (o *outside) likeTrino(queries ...string) {
	o.t.Helper()
	for _, query := range queries {
		o.expectRows(query, o.inTrino(query))
	}
}

func (o *outside) expectPart(query, part string) {
	o.t.Helper()
	if rows, err := rig.Fetch(o.db, query); !strings.Contains(fmt.Sprint(rows, err), part) {
		o.t.Errorf("%s gave %.1000v, %v, without %q", query, rows, err, part)
	}
}

const (
	everyValue = `SELECT CAST(n AS integer) id, n % 2 = 0 b, n * 1000000007 g, CAST(n / 4.0 AS real) f, CASE n WHEN 7 THEN nan() WHEN 8 THEN -infinity() ELSE n / 8e0 END d,
		CAST(n / 100.0 AS decimal(9, 2)) m, CAST(-n AS decimal(30, 5)) wide, nullif(CAST('é€ ' || CAST(n % 11 AS varchar) AS varchar), 'é€ 3') v,
		date_add('day', n, DATE '1969-12-01') dated, date_add('hour', n, TIMESTAMP '2026-02-27 23:59:59.000001') moment, to_utf8(CAST(n AS varchar)) bytes,
		IF(n % 9 > 0, ARRAY[n, NULL]) a, MAP(ARRAY['k', 'l'], ARRAY[ARRAY[n], NULL]) p, CAST(ROW(n, ROW('in', n)) AS ROW(x bigint, y ROW(s varchar, t bigint))) st`
	everyRead = "id, b, g, f, if(abs(d) < 1e9, d, NULL), m, wide, v, dated, moment, to_base64(bytes), cardinality(a), element_at(a, 1), element_at(element_at(p, 'k'), 1), st.x, st.y.s"
	series    = " FROM UNNEST(sequence(0, 299)) u (n)"
)

func (o *outside) trinoIceberg() {
	o.inTrino(`CREATE TABLE iceberg.tests.every WITH (partitioning = ARRAY['day(moment)', 'bucket(id, 2)']) AS ` + everyValue + `,
		with_timezone(date_add('hour', n, TIMESTAMP '2026-02-27 00:00:00.000000'), 'UTC') instant, CAST(format('00000000-0000-4000-8000-%012d', n) AS uuid) u, TIME '01:02:03.000004' clock` + series)
	all := "SELECT " + everyRead + ", instant, u, clock FROM iceberg.tests.every"
	o.likeTrino(all, all+" WHERE id IN (7, 9) AND moment >= TIMESTAMP '2026-02-28 00:00:00'", all+" WHERE m > 2.5 AND wide < -280 AND v >= 'é€ 5' AND dated > DATE '1970-01-01'")
	o.expectPart("SELECT d FROM iceberg.tests.every WHERE id = 7", "NaN")
	o.expectPart("EXPLAIN SELECT id FROM iceberg.tests.every WHERE id = 30 AND moment < '2026-03-02'", " 1 of 27 partitions")
	o.expectPart("SELECT /*+ SET_VAR(time_zone = '+08:00') */ id FROM iceberg.tests.every WHERE instant = '2026-02-28 08:00:00'", "[[24]]")

	o.inTrino("CREATE TABLE iceberg.dfs.changing AS SELECT CAST(n AS integer) id, n % 3 k, CAST(n AS real) f, 'old' gone, CAST(ROW(n, 'y') AS ROW(x bigint, y varchar)) st" + series)
	first := o.inTrino(`SELECT snapshot_id FROM iceberg.dfs."changing$snapshots"`)[0][0]
	then := o.inTrino("SELECT CAST(CAST(current_timestamp(3) AT TIME ZONE 'UTC' AS timestamp(3)) AS varchar)")[0][0]
	alter := "ALTER TABLE iceberg.dfs.changing "
	o.inTrino("DELETE FROM iceberg.dfs.changing WHERE id % 10 = 1", alter+"SET PROPERTIES partitioning = ARRAY['k']", alter+"RENAME COLUMN f TO renamed", alter+"DROP COLUMN gone",
		alter+"ADD COLUMN gone varchar", alter+"ALTER COLUMN id SET DATA TYPE bigint", alter+"DROP COLUMN st.x", alter+"ADD COLUMN st.x varchar",
		"INSERT INTO iceberg.dfs.changing SELECT n + 5000000000, n % 3, 1, ROW('new', 'x'), 'back'"+series, "UPDATE iceberg.dfs.changing SET renamed = -1 WHERE id % 7 = 0")
	changing := "SELECT id, k, renamed, gone, st.x, st.y FROM iceberg.dfs.changing"
	o.likeTrino(changing, changing+" WHERE k = 1 AND id > 200", "SELECT count(*) FROM iceberg.dfs.changing", "SELECT id, f, gone, st.x FROM iceberg.dfs.changing FOR VERSION AS OF "+first)
	o.expectPart("SELECT count(*), min(gone) FROM iceberg.dfs.changing FOR TIMESTAMP AS OF '"+then+"'", "[[300 old]]")

	o.inTrino("CREATE TABLE iceberg.tests.orc WITH (format = 'ORC') AS SELECT 1 id")
	o.expectPart("SELECT * FROM iceberg.tests.orc", "the format ORC is not supported")
}

func (o *outside) trinoHive() {
	partitioned := ", element_at(ARRAY['a/b c', 'x=%', NULL], n % 3 + 1) region, date_add('day', n % 2, DATE '2026-01-01') dt"
	for table, format := range map[string]string{"tests.parquet": "PARQUET", "dfs.parquet": "PARQUET", "dfs.text": "TEXTFILE", "tests.text": "TEXTFILE"} {
		o.inTrino(fmt.Sprintf("CREATE TABLE hive.%s WITH (format = '%s', partitioned_by = ARRAY['region', 'dt']) AS %s", table, format, everyValue+partitioned+series))
		all := "SELECT " + everyRead + ", region, dt FROM hive." + table
		o.likeTrino(all)
		o.inTrino("INSERT INTO hive." + table + " " + everyValue + ", 'a/b c', DATE '2026-01-02' FROM UNNEST(sequence(1000, 1009)) u (n)")
		o.likeTrino(all + " WHERE (region IS NULL OR region LIKE 'a%') AND day(dt) = 2")
	}
	o.expectPart("EXPLAIN SELECT id FROM hive.dfs.text WHERE (region IS NULL OR region LIKE 'a%') AND day(dt) = 2", " 2 of 6 partitions")
	o.inTrino(`CREATE TABLE hive.tests.escaped WITH (format = 'TEXTFILE', textfile_field_separator = ',', textfile_field_separator_escape = '\', null_format = '') AS
		SELECT * FROM (VALUES (1, 'a,b\c', 2), (2, NULL, 3)) v (id, s, n)`,
		`CREATE TABLE hive.tests.csv WITH (format = 'CSV', skip_header_line_count = 1) AS SELECT CAST(a AS varchar) a, CAST(b AS varchar) b FROM (VALUES ('1', 'say "hi", twice'), ('', 'x')) v (a, b)`,
		"CREATE TABLE hive.tests.optimized WITH (format = 'ORC') AS SELECT 1 id")
	o.likeTrino("SELECT * FROM hive.tests.escaped", "SELECT * FROM hive.tests.csv",
		"SELECT count(*), sum(h.g) FROM hive.dfs.text h JOIN iceberg.tests.every i ON h.id = i.id JOIN hive.tests.parquet p ON p.id = h.id + 1")
	o.expectPart("SELECT * FROM hive.tests.optimized", "the format ORC is not supported")
}

// tags has a real metastore take and lose one, which leaves the partition as it was.
func (o *outside) tags() {
	access := rig.MinIO(o.endpoint).Properties()
	check(o.t, rig.Exec(o.db, "CREATE MOUNT warehouse LOCATION 's3://bucket/tests' PROPERTIES ("+access+")",
		fmt.Sprintf(`CREATE EXTERNAL CATALOG tagging PROPERTIES ("type" = "hive", "hive.metastore.uris" = %q, "tag_cached_partitions" = "true", %s)`, o.metastore, access)))
	hive, err := metastore.OpenHive(o.metastore, time.Minute)
	check(o.t, err)
	defer hive.Close()
	const name = "region=a%2Fb c/dt=2026-01-01"
	described := func() *hms.Partition {
		found, err := hive.Partitions(o.t.Context(), "tests", "parquet", []string{name})
		check(o.t, err)
		return found[0]
	}
	before := described()
	o.t.Setenv("FRESHET_PASSWORD", rig.Password)
	for _, step := range [][2]string{{"load", "s3://warehouse/parquet/" + name}, {"free", ""}} {
		o.run("", binary, "fs", step[0], "--table", "tagging.tests.parquet", "--server", o.url)
		for start := time.Now(); described().Parameters["freshet.cache.location"] != step[1]; time.Sleep(50 * time.Millisecond) {
			if time.Since(start) > time.Minute {
				o.t.Fatalf("after a %s the parameters are %v", step[0], described().Parameters)
			}
		}
	}
	if after := described(); !after.Equals(before) {
		o.t.Errorf("%v has become %v", before, after)
	}
}

func (o *outside) pyIceberg() {
	var tables map[string][][]string
	check(o.t, json.Unmarshal([]byte(o.run("", tools+"python/bin/python", "write.py", o.metastore, o.endpoint)), &tables))
	for _, name := range []string{"python", "keyed", "mixed"} {
		o.expectRows("SELECT * FROM iceberg.tests."+name, tables[name])
	}
	// PyIceberg does not read equality deletes, nor Trino those by several sets of columns.
	o.likeTrino("SELECT * FROM iceberg.tests.python WHERE id BETWEEN 420 AND 430", "SELECT * FROM iceberg.tests.keyed", "SELECT count(*) FROM iceberg.tests.keyed WHERE region = 'eu'")
}

func (o *outside) spark() {
	home, _ := filepath.Abs(tools + "spark")
	script, _ := filepath.Abs("spark.py")
	command := exec.CommandContext(o.t.Context(), home+"/bin/python", script, o.metastore)
	var log strings.Builder
	command.Dir, command.Stderr, command.Env = o.t.TempDir(), &log, append(os.Environ(), "HADOOP_CONF_DIR=", "SPARK_LOCAL_IP=127.0.0.1", "TZ=UTC", "PYSPARK_PYTHON="+home+"/bin/python")
	input, _ := command.StdinPipe()
	output, _ := command.StdoutPipe()
	check(o.t, command.Start())
	defer func() { _, _ = input.Close(), command.Wait() }()
	answers := json.NewDecoder(bufio.NewReader(output))
	ask := func(statement string) (rows [][]string) {
		fmt.Fprintln(input, strings.Join(strings.Fields(statement), " "))
		if err := answers.Decode(&rows); err != nil {
			_ = command.Wait()
			o.t.Fatalf("%s: %v: %s", statement, err, log.String()[max(0, log.Len()-3000):])
		}
		return rows
	}
	values := `SELECT int(id) id, cast(id / 4 AS decimal(12, 2)) m, timestamp_micros(1770000000000001 + id) moment, array(named_struct('X', id), NULL) a, map('k', string(id)) p, `
	// Hive's own writer of Parquet has other lists and decimals.
	ask("SET spark.sql.hive.convertMetastoreParquet = false")
	for table, form := range map[string]string{"sourced": "USING parquet", "stored": "STORED AS PARQUET", "plain": "ROW FORMAT DELIMITED FIELDS TERMINATED BY '|'"} {
		ask(fmt.Sprintf("CREATE TABLE dfs.%s %s PARTITIONED BY (part) AS %s int(id %% 3) part FROM range(200)", table, form, values))
		query := "SELECT id, m, moment, element_at(a, 1).x, element_at(p, 'k'), part FROM "
		o.expectRows(query+"hive.dfs."+table, ask(query+"dfs."+table))
		ask(fmt.Sprintf("INSERT OVERWRITE dfs.%s PARTITION (part = 1) %s FROM range(500, 505)", table, strings.TrimSuffix(values, ", ")))
		o.expectRows(query+"hive.dfs."+table, ask(query+"dfs."+table))
	}
	ask("SET hive.exec.compress.output = true")
	for _, codec := range []string{"Default", "Snappy", "Lz4", "BZip2"} {
		ask("SET mapreduce.output.fileoutputformat.compress.codec = org.apache.hadoop.io.compress." + codec + "Codec")
		ask("INSERT INTO dfs.plain " + values + "7 FROM range(9000)")
	}
	query := "SELECT count(*), sum(m), max(moment) FROM "
	o.expectRows(query+"hive.dfs.plain", ask(query+"dfs.plain"))
	ask("CREATE TABLE dfs.documents USING json AS SELECT 1 id")
	o.expectPart("SELECT * FROM hive.dfs.documents", "Spark's format JSON is not supported")
}

// trinoLog imports the events of a query of each connector.
func (o *outside) trinoLog() {
	o.inTrino("SELECT 'logged', count(*) FROM hive.dfs.sourced WHERE part > 0", `SELECT 'logged', "id" FROM iceberg.dfs.changing WHERE k = 2`)
	var log []string
	for len(log) < 2 {
		select {
		case event := <-o.events:
			if strings.Contains(event, "'logged'") {
				log = append(log, event)
			}
		case <-time.After(time.Minute):
			o.t.Fatal("Trino told of no query")
		}
	}
	visits := func() (counts []int) {
		for _, partition := range []string{"part=0", "part=1", "k=1", "k=2"} {
			rows, err := rig.Fetch(o.db, "SHOW HOT TABLES WHERE `Table` IN ('hive.dfs.sourced', 'iceberg.dfs.changing') AND `Partition` = '"+partition+"'")
			check(o.t, err)
			count, _ := strconv.Atoi(rows[0][2])
			counts = append(counts, count)
		}
		return counts
	}
	want, file := visits(), filepath.Join(o.t.TempDir(), "log.json")
	check(o.t, os.WriteFile(file, []byte(strings.Join(slices.Concat(log, log), "\n")), 0o600))
	o.t.Setenv("FRESHET_PASSWORD", rig.Password)
	o.expect(o.run("", binary, "fs", "import-log", file, "--server", o.url), "counted 2 of 4 queries")
	if want[1], want[3] = want[1]+1, want[3]+1; !slices.Equal(visits(), want) {
		o.t.Errorf("the visits are %v, want %v", visits(), want)
	}
}
