package test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

// edgeColumns have values at and near the limits of each type.
var edgeColumns = []struct {
	name, kind string
	values     []string
}{
	{"b", "BOOLEAN", []string{"0", "1"}},
	{"t", "TINYINT", []string{"0", "-1", "3", "127", "-128"}},
	{"i", "INT", []string{"0", "1", "-7", "20240229", "2147483647", "-2147483648"}},
	{"g", "BIGINT", []string{"2", "-1", "9007199254740993", "9223372036854775807", "-9223372036854775808"}},
	{"l", "LARGEINT", []string{"0", "-3", "18446744073709551616", "170141183460469231731687303715884105727"}},
	{"m", "DECIMAL(4,2)", []string{"0", "0.5", "-2.5", "99.99", "-0.05"}},
	{"n", "DECIMAL(18,6)", []string{"1.000005", "-999999999999.999999", "0.000001", "127.5"}},
	{"w", "DECIMAL(38,12)", []string{"0.333333333333", "-99999999999999999999999999.999999999999", "7", "-1.5"}},
	{"f", "FLOAT", []string{"0.1", "-2.5", "3e38", "16777217"}},
	{"d", "DOUBLE", []string{"0", "0.1", "-0.5", "2.675", "1e19", "-1e-7", "4503599627370497"}},
	{"s", "VARCHAR(30)", []string{"''", "'12'", "' -1.5'", "'aİßé'", "'2024-02-29'", "'a%'", "'it''s \\0\\\\'", "'true'"}},
	{"day", "DATE", []string{"'0000-01-01'", "'1969-12-31'", "'2024-02-29'", "'9999-12-31'"}},
	{"at", "DATETIME", []string{"'0001-01-01 00:00:00'", "'1969-12-31 23:59:59.999999'", "'2024-02-29 00:00:00'", "'9999-12-31 23:59:59.5'"}},
}

// forms are expressions in which each $ is an operand.
var forms = strings.Split(`($ + $);($ - $);($ * $);($ / $);($ % $);($ % 3);($ DIV $);(- $);abs($);round($);round($, 1);round($, -1);floor($);ceil($);`+
	`($ = $);($ <> $);($ < $);($ >= $);($ <=> $);($ = 1);($ < 0.5);($ > '2024-02-29');($ IS NULL);($ BETWEEN $ AND $);($ IN (1, 0.5, NULL));`+
	`($ NOT IN ('12', 'a%'));($ AND $);($ OR $);(NOT $);($ XOR $);if($, $, $);coalesce($, $);nullif($, $);`+
	`($ LIKE 'a%');($ NOT LIKE '_2%');($ LIKE 'a\\%');substr($, 2, 3);substr($, $);concat($, $);lower($);upper($);length($);char_length($);`+
	`year($);quarter($);month($);day($);hour($);minute($);second($);date($);datediff($, $);date_trunc('week', $);date_trunc('quarter', $);`+
	`date_trunc('hour', $);date_trunc('year', $);($ + INTERVAL $ MONTH);($ - INTERVAL 1 SECOND);`+
	`ascii($);md5($);starts_with($, $);ends_with($, $);($ REGEXP '^[0-9a]');greatest($, $);least($, $);($ & $);($ | $);($ ^ $);`+
	`dayofyear($);dayofweek($);weekday($);dayname($);monthname($);array_join(split($, $), '|');([$, $])[$];array_length([$, $]);`+
	`array_position([$, $], $);([$] = [$]);([$, $] < [$, $]);row($, $).col2;map_values(map{1: $, 2: $})[2];cast([$, $] AS STRING);`+
	`date_format($, '%Y-%m-%dT%H:%i:%s');unix_timestamp($);from_unixtime($);timestampdiff(HOUR, $, $);($ + INTERVAL 1 MONTH);($ - INTERVAL 9999 WEEK);`+
	`($ - INTERVAL 9999 YEAR);left($, 2);right($, 2);replace($, '1', '');replace($, '', '');split_part($, '-', 2);trim($);ltrim($);locate($, $);`+
	`regexp_extract($, '([0-9])(x)?', 2);regexp_replace($, '[0-9]+|é', '_');array_sort([$, $]);array_append(if($, [$], NULL), $);array_slice([$, $], 2, 5);`+
	`array_join([$, $], '');array_sortby([$, $], [$, $])`, ";")

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func randomExpression(random *rand.Rand, depth int) string {
	if depth == 0 {
		return pick(random, edgeColumns).name
	}
	form := pick(random, forms)
	if random.IntN(4) == 0 {
		form = "cast($ AS " + pick(random, edgeColumns).kind + ")"
	}
	for strings.Contains(form, "$") {
		form = strings.Replace(form, "$", randomExpression(random, random.IntN(depth)), 1)
	}
	return form
}

// The point path and the cubes compute in Go what everything else computes in the executor.
func TestGoAndTheExecutorAgreeOnExpressions(t *testing.T) {
	t.Parallel()
	const rows, expressions = 40, 4000
	random := rand.New(rand.NewPCG(1, 2))
	db := connect(t, start(t).Address())
	inGo, general := session(t, db), session(t, db, "SET enable_short_circuit = false")
	definitions := []string{"k INT"}
	for _, column := range edgeColumns {
		definitions = append(definitions, column.name+" "+column.kind)
	}
	check(t, rig.Exec(db, "CREATE TABLE edges ("+strings.Join(definitions, ", ")+") PRIMARY KEY (k)"))
	var keys []string
	for k := range rows {
		values := []string{fmt.Sprint(k)}
		for _, column := range edgeColumns {
			values = append(values, pick(random, append(column.values[:len(column.values):len(column.values)], "NULL")))
		}
		check(t, rig.Exec(db, "INSERT INTO edges VALUES ("+strings.Join(values, ", ")+")"))
		keys = append(keys, values[0])
	}
	answered := 0
	for range expressions {
		expression := randomExpression(random, 1+random.IntN(3))
		// One row that fails fails the query, so such an expression is tried again on a few alone.
		for _, chosen := range []string{strings.Join(keys, ", "), pick(random, keys), pick(random, keys), pick(random, keys)} {
			query := fmt.Sprintf("SELECT k, %s FROM edges WHERE k IN (%s) ORDER BY k", expression, chosen)
			ours, ourErr := rig.Fetch(inGo, query)
			theirs, theirErr := rig.Fetch(general, query)
			// The executor is free to skip an operand whose value cannot matter, or to compute it first.
			oneOverflows := (code(ourErr) == 1264) != (code(theirErr) == 1264) && strings.Count(expression, "(") > 1
			if code(ourErr) == 1105 || !oneOverflows && (code(ourErr) != code(theirErr) || ourErr == nil && fmt.Sprint(ours) != fmt.Sprint(theirs)) {
				t.Fatalf("%s\nin Go: %v %v\nin the executor: %v %v", query, ours, ourErr, theirs, theirErr)
			}
			if ourErr == nil && theirErr == nil {
				answered++
			}
			if code(ourErr) != 1264 && code(theirErr) != 1264 {
				break
			}
		}
	}
	if answered < expressions*3/4 {
		t.Fatalf("only %d queries were answered", answered)
	}
	contains(t, ask(t, inGo, "EXPLAIN SELECT k, m + 1 FROM edges WHERE k IN (1, 2) ORDER BY k"), "short-circuited")
	contains(t, ask(t, general, "EXPLAIN SELECT k, m + 1 FROM edges WHERE k IN (1, 2) ORDER BY k"), "scan test.edges")
}

func TestStatementsPastTheLimitsAreRefused(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t).Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT)", "INSERT INTO t VALUES (1)"))
	nested := func(open, core, end string, depth int) string {
		return strings.Repeat(open, depth) + core + strings.Repeat(end, depth)
	}
	doubling := "WITH c0 AS (SELECT 1 AS k)"
	for i := 1; i < 40; i++ {
		doubling += fmt.Sprintf(", c%d AS (SELECT a.k FROM c%d a, c%[2]d b)", i, i-1)
	}
	for _, query := range []string{
		"SELECT " + nested("(", "1", ")", 100_000),
		"SELECT " + nested("NOT ", "1", "", 100_000),
		"SELECT k" + strings.Repeat(" + k", 100_000) + " FROM t",
		"SELECT * FROM " + nested("(SELECT * FROM ", "t", ") a", 10_000),
		"SELECT " + nested("nullif(", "k", ", 2)", 60) + " FROM t",
		"SELECT " + nested("nullif(", "k", ", 2)", 60) + " FROM t GROUP BY k",
		doubling + " SELECT * FROM c39",
	} {
		if _, err := rig.Fetch(db, query); code(err) != 1064 {
			t.Errorf("%.60s: %.200v", query, err)
		}
	}
	equal(t, ask(t, db, "SELECT k"+strings.Repeat(" + k", 150)+" FROM t"), "151")
	equal(t, ask(t, db, "SELECT * FROM "+nested("(SELECT k + 1 AS k FROM ", "t", ") a", 40)), "41")
	equal(t, ask(t, db, "SELECT count(*) FROM t WHERE k = 0"+strings.Repeat(" OR k = 1", 2000)), "1")
	_, err := rig.Fetch(db, "SELECT '"+strings.Repeat("x", 33<<20)+"'")
	if err == nil {
		t.Fatal("a statement of 33 MiB was run")
	}
	equal(t, ask(t, db, "SELECT 1"), "1")
}
