package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/freshetdb/freshet/test/rig"
)

// engine times selective scans in Trino, of Parquet files in the delayed store: directly, and through the S3 API.
func (a *accessBench) engine() error {
	dir := a.dir + "/parquet"
	err := rig.Exec(a.peer, fmt.Sprintf(`COPY (SELECT *, strftime(l_shipdate, '%%Y%%m') AS month FROM '%s/lineitem.parquet' ORDER BY l_orderkey) TO '%s' (FORMAT parquet, PARTITION_BY (month))`, a.files, dir))
	files, _ := filepath.Glob(dir + "/*/*")
	for i := 0; i < len(files) && err == nil; i++ {
		var content []byte
		content, err = os.ReadFile(files[i])
		err = cmp.Or(err, put(a.minio, "bucket", "lineitem"+strings.TrimPrefix(files[i], dir), bytes.NewReader(content)))
	}
	if err != nil {
		return err
	}
	catalog := "connector.name=hive hive.metastore=file hive.allow-register-partition-procedure=true hive.metastore.catalog.dir=file://" + a.dir + "/metastore"
	return a.withTrino(map[string]string{"catalog/lake": catalog + a.slow.Trino(), "catalog/served": catalog + a.ours.Trino(), "catalog/near": catalog + a.minio.Trino()}, func(trino *rig.Service) error {
		for _, statement := range []string{
			"CREATE SCHEMA bench", `CREATE TABLE lineitem (l_orderkey bigint, l_partkey bigint, l_quantity decimal(15,2), l_extendedprice decimal(15,2),
			l_discount decimal(15,2), l_shipdate date, l_shipmode varchar, month varchar) WITH (format = 'PARQUET', partitioned_by = ARRAY['month'], external_location = 's3://bucket/lineitem')`,
			"CALL system.sync_partition_metadata('bench', 'lineitem', 'ADD')",
		} {
			if _, err := trino.AskTrino("bench", statement); err != nil {
				return err
			}
		}
		return selectiveScans(trino)
	})
}

var selective = []string{
	"SELECT count(*), sum(l_quantity) FROM %s WHERE l_orderkey = 3000001",
	"SELECT count(*), sum(l_extendedprice) FROM %s WHERE l_shipdate = DATE '1995-03-15'",
	"SELECT sum(l_extendedprice * l_discount) FROM %s WHERE month LIKE '1994%%' AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24",
	"SELECT l_shipmode, count(*) FROM %s WHERE month >= '1996' AND l_partkey < 100 GROUP BY 1 ORDER BY 1",
}

// compiling is how long Trino runs the scans before they count. On few cores its compiler takes that long.
const compiling = 2 * time.Minute

func selectiveScans(trino *rig.Service) error {
	for i, start := 0, time.Now(); time.Since(start) < compiling; i++ {
		if _, err := trino.AskTrino("bench", fmt.Sprintf(selective[i%len(selective)], "served.bench.lineitem")); err != nil {
			return err
		}
	}
	var totals [3]time.Duration
	for _, query := range selective {
		var times [3]latencies
		for range 2*turns - 1 {
			var answers [3]string
			for i, catalog := range []string{"lake", "served", "near"} {
				start := time.Now()
				rows, err := trino.AskTrino("bench", fmt.Sprintf(query, catalog+".bench.lineitem"))
				if answers[i], times[i] = fmt.Sprint(rows), append(times[i], time.Since(start)); err != nil || answers[i] != answers[0] {
					return fmt.Errorf("%s gave %v: %w", query, answers, err)
				}
			}
		}
		for i, name := range []string{"delayed", "through Freshet", "not delayed"} {
			totals[i] += times[i].percentile(50)
			fmt.Printf("%4.0f ms %s, ", milliseconds(times[i].percentile(50)), name)
		}
		fmt.Printf(query+"\n", "lineitem")
	}
	fmt.Printf("%.0f%% less time through Freshet, and %.0f%% less without the delay\n", 100-100*totals[1].Seconds()/totals[0].Seconds(), 100-100*totals[2].Seconds()/totals[0].Seconds())
	return nil
}
