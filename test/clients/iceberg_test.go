//go:build clients

package clients

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

func TestOtherEnginesReadTheLake(t *testing.T) {
	_, properties := startMinIO(t)
	endpoint := properties["aws.s3.endpoint"]
	for name, value := range rig.MinIO(endpoint).Environment() {
		t.Setenv(name, value)
	}
	s := startAlone(t, "--lake", "s3://bucket/lake")
	t.Setenv("JAVA_TOOL_OPTIONS", quickJava)
	path, err := filepath.Abs(tools)
	check(t, err)
	key, err := rig.NewKey(s.db, s.s3URL, "root")
	check(t, err)
	catalogs := rig.TrinoLake(s.url, endpoint)
	catalogs["catalog/served"] = strings.NewReplacer("/iceberg\n", "/iceberg/s3 ", rig.MinIO(endpoint).Trino(), key.Trino()).Replace(catalogs["catalog/lake"])
	trino, err := rig.StartTrino(path, t.TempDir(), catalogs)
	check(t, err)
	defer trino.Stop()
	scan := func(table, condition string) string {
		return s.run("", tools+"python/bin/python", "scan.py", s.url+"/iceberg", "root:"+rig.Password, endpoint, "test."+table, condition)
	}
	expect := func(who string, got any, err error, want string) {
		t.Helper()
		if fmt.Sprint(got) != want || err != nil {
			t.Errorf("%s read %.3000v, %v\nwant %.3000s", who, got, err, want)
		}
	}

	check(t, rig.Exec(s.db, "ALTER TABLE every DROP COLUMN seen, DROP COLUMN bits", "ALTER TABLE every MOVE PARTITION (*) TO COLD", "ALTER TABLE copied PUBLISH"))
	expect("PyIceberg", scan("copied", "true"), nil, "")
	expect("PyIceberg", scan("every", "id < 2 AND m < 0.0000000000 AND day = '2026-02-28' AND c >= 'abc' AND t = -128"), nil, `{"id": 1, "b": true, "t": -128, "s": 32767, "i": -2147483648, `+
		`"g": 9223372036854775807, "l": "-170141183460469231731687303715884105728", "f": 0.10000000149011612, "d": 0.30000000000000004, "m": "-1234567890123456789012345678.0123456789", `+
		`"c": "abc", "v": "é€😀 'q' \"d\" \\ \u0000 \n ; -- %s ?", "day": "2026-02-28", "at": "2026-02-28 23:59:59.000001", "bytes": "00ff275c22", "j": "{\"a\": [1, \"é\\\"\\n\"]}", `+
		`"a": ["a\"b\\", null, "null", "x, ]"], "p": [[1, "2026-01-01"], [2, null]], "st": {"x": 1e-07, "y": [1]}}`+"\n")
	rows, err := trino.AskTrino("test", "SELECT * FROM every WHERE b AND m < 0 AND at > TIMESTAMP '2026-02-28 23:59:59' AND v > 'é' AND g > 0")
	expect("Trino", rows, err, "[[1 true -128 32767 -2147483648 9223372036854775807 -170141183460469231731687303715884105728 0.1 0.30000000000000004 "+
		"-1234567890123456789012345678.0123456789 abc é€😀 'q' \"d\" \\ \x00 \n ; -- %s ? 2026-02-28 2026-02-28 23:59:59.000001 AP8nXCI= "+
		`{"a": [1, "é\"\n"]} ["a\"b\\",null,"null","x, ]"] {"1":"2026-01-01","2":null} [1.0E-7,[1]]]]`)

	for _, changes := range [][]string{
		{
			"CREATE TABLE t (id INT, day DATE, a INT, b STRING) PRIMARY KEY (id, day) PARTITION BY date_trunc('month', day)",
			"INSERT INTO t SELECT n, date_add('2020-01-01', n DIV 10), n, nullif(md5(n % 7), md5(0)) FROM TABLE(generate_series(0, 999)) g (n)",
			"ALTER TABLE t MOVE PARTITION (p202001, p202002) TO COLD",
		},
		{"UPDATE t SET a = -a WHERE id % 100 = 1", "DELETE FROM t WHERE day >= '2020-02-01' AND day < '2020-03-01'", "INSERT INTO t VALUES (5000, '2020-01-09', 1, 'late')"},
		{"ALTER TABLE t RENAME COLUMN a TO old, DROP COLUMN b", "ALTER TABLE t ADD COLUMN a INT FIRST", "INSERT INTO t VALUES (1, 5001, '2020-09-09', 1)"},
		{"ALTER TABLE t ADD COLUMN b STRING DEFAULT 'filled'"},
		{"ALTER TABLE t MODIFY COLUMN old STRING"},
	} {
		check(t, rig.Exec(s.db, append(changes, "ALTER TABLE t PUBLISH")...))
		names, err := rig.Fetch(s.db, "DESC t")
		check(t, err)
		for _, condition := range []string{"true", "id > 950", "a IS NULL"} {
			ours, err := rig.Fetch(s.db, "SELECT * FROM t WHERE "+condition+" ORDER BY id")
			check(t, err)
			rows, err = trino.AskTrino("test", "SELECT * FROM t WHERE "+condition+" ORDER BY id")
			expect("Trino", rows, err, fmt.Sprint(ours))
			rows, err = trino.AskTrino("test", "SELECT * FROM served.test.t WHERE "+condition+" ORDER BY id")
			expect("Trino, through the S3 API,", rows, err, fmt.Sprint(ours))
			var want strings.Builder
			for _, row := range ours {
				for i := range row {
					row[i] = names[i][0] + ": " + strings.Replace(row[i], "NULL", "null", 1)
				}
				want.WriteString("{" + strings.Join(row, ", ") + "}\n")
			}
			if condition != "id > 950" {
				expect("PyIceberg", strings.ReplaceAll(scan("t", condition), `"`, ""), nil, want.String())
			}
		}
	}
	direct := scan("every", "true")
	s.useKey()
	expect("PyIceberg, through the S3 API,", s.run("", tools+"python/bin/python", "scan.py", s.url+"/iceberg/s3", "root:"+rig.Password, s.s3URL, "test.every", "true"), nil, direct)
}
