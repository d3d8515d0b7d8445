package test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

// star is a random schema of facts (f) and dimensions (a, b, and c behind a), with a random cube over it.
type star struct {
	*rand.Rand
	// keyOf spells a number as a key of b.
	keyOf string
	joins []starJoin
	// where, groups and measures are the cube's.
	where, groups, measures []string
	grouping                string
}

type starJoin struct {
	table, on string
	left      bool
}

// The lists have the spellings of one thing, of which a cube takes the first. Those after a group's are coarser.
var (
	starGroups = map[string][][]string{
		"f": {
			{"f.i", "f.i % 2", "f.i > 2"},
			{"f.s", "concat(f.s, 'x')"},
			{"f.x"},
			{"CASE WHEN f.m < 0 THEN 'low' ELSE 'high' END"},
			{"date(f.at)", "month(f.at)", "date_trunc('week', f.at)", "date_format(f.at, '%Y-%m')"},
			{"date_trunc('month', f.at)", "year(f.at)", "quarter(date(f.at))"},
		},
		"a": {{"a.name", "upper(a.name)"}, {"a.n"}}, "b": {{"b.name"}, {"b.n", "b.n + 1"}}, "c": {{"c.name"}},
	}
	starMeasures = map[string][][]string{
		"f": {
			{"count(*)", "count(1)"},
			{"avg(f.m)", "sum(f.m)", "count(f.m)"},
			{"sum(f.m * f.i)", "sum(f.i * f.m)"},
			{"sum(f.x)", "avg(f.x)"},
			{"min(f.m)"},
			{"max(f.m)"},
			{"max(f.s)"},
			{"min(f.at)"},
			{"max(f.x)"},
			{"var_samp(f.m)", "stddev(f.m)", "sum(f.m)"},
			{"stddev_samp(f.x)", "variance(f.x)"},
			{"var_pop(f.i)"},
			{"count(DISTINCT f.u)", "approx_count_distinct(f.u)", "max(f.u)", "sum(DISTINCT f.u)"},
			{"bitmap_count(bitmap_union(to_bitmap(f.u)))", "bitmap_union_count(to_bitmap(f.u))"},
			{"hll_union_agg(hll_hash(f.s))"},
			{"sum(CASE WHEN f.i > 1 THEN f.m END)", "sum(if(1 < f.i, f.m, NULL))"},
		},
		"a": {{"sum(f.m * a.n)"}, {"min(a.n)"}, {"count(a.name)"}}, "b": {{"count(DISTINCT b.name)"}, {"sum(b.n)"}}, "c": {{"max(c.name)"}},
	}
	starConditions = map[string][]string{"f": {"f.i < 4", "f.m <> 1"}, "a": {"a.n IS NOT NULL"}, "b": {"coalesce(b.n, 0) < 3"}}
)

func newStar(seed uint64) (s *star, statements []string) {
	s = &star{Rand: rand.New(rand.NewPCG(seed, 5))}
	model := func() string {
		return pick(s.Rand, []string{"PRIMARY KEY (k)", "PRIMARY KEY (k)", "DUPLICATE KEY (k)"}) + noHistory
	}
	kind := pick(s.Rand, [][2]string{{"BIGINT", "%s"}, {"VARCHAR(9)", "concat('k', %s)"}})
	s.keyOf = kind[1]
	statements = []string{
		fmt.Sprintf("CREATE TABLE f (k INT, a INT, b %s, i %s, s VARCHAR(3), at DATETIME, m %s, x DOUBLE, u INT) %s",
			kind[0], pick(s.Rand, []string{"INT", "TINYINT"}), pick(s.Rand, []string{"DECIMAL(9,2)", "BIGINT"}), model()),
		"CREATE TABLE a (k BIGINT, name VARCHAR(9), n INT, c INT, other INT) " + model(),
		fmt.Sprintf("CREATE TABLE b (k %s, name VARCHAR(9), n INT, c INT, other INT) %s", kind[0], model()),
		"CREATE TABLE c (k INT, name VARCHAR(9), n INT, c INT, other INT) " + model(),
	}
	tables := []string{"f"}
	for _, join := range []starJoin{{table: "a", on: "f.a = a.k"}, {table: "b", on: "b.k = f.b" + pick(s.Rand, []string{"", " AND b.n <> f.i"})}, {table: "c", on: "a.c = c.k"}} {
		if join.left = s.IntN(2) == 0; s.IntN(3) > 0 && (join.table != "c" || slices.Contains(tables, "a")) {
			s.joins, tables = append(s.joins, join), append(tables, join.table)
		}
	}
	for _, table := range tables {
		s.where = append(s.where, some(s.Rand, starConditions[table], 6)...)
		for _, spellings := range some(s.Rand, starGroups[table], 3) {
			s.groups = append(s.groups, spellings[0])
		}
		for _, spellings := range some(s.Rand, starMeasures[table], 2) {
			s.measures = append(s.measures, spellings[0])
		}
	}
	s.measures, s.grouping = append(s.measures, "count(*)"), pick(s.Rand, []string{"%s", "%s", "ROLLUP (%s)", "CUBE (%s)"})
	if s.grouping != "%s" {
		s.groups = s.groups[:min(len(s.groups), 5)]
	}
	return s, statements
}

// some keeps one item in so many.
func some[T any](random *rand.Rand, list []T, among int) []T {
	return slices.DeleteFunc(slices.Clone(list), func(T) bool { return random.IntN(among) > 0 })
}

func (s *star) statement(joins []starJoin, where, groups, measures []string, grouping string) string {
	from := "f"
	for i, join := range joins {
		switch {
		case join.left:
			from += fmt.Sprintf(" LEFT JOIN %s ON %s", join.table, join.on)
		case i == 0 && s.IntN(2) == 0:
			from, where = join.table+" CROSS JOIN f", append(slices.Clip(where), join.on)
		default:
			from += fmt.Sprintf(" JOIN %s ON %s", join.table, join.on)
		}
	}
	var items []string
	for i, item := range slices.Concat(groups, measures) {
		items = append(items, fmt.Sprintf("%s AS c%d", item, i))
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(items, ", "), from, strings.Join(append(slices.Clip(where), "true"), " AND "))
	if len(groups) > 0 {
		query += " GROUP BY " + fmt.Sprintf(grouping, strings.Join(groups, ", "))
	}
	return query
}

func (s *star) respelled(chosen []string, among map[string][][]string) (list []string) {
	for _, first := range chosen {
		for _, spellings := range among[regexp.MustCompile(`\b[abcf]\b`).FindString(strings.ReplaceAll(first, "f.m * a", "a")+" f")] {
			if spellings[0] == first {
				list = append(list, pick(s.Rand, spellings))
			}
		}
	}
	return slices.Compact(list)
}

func (s *star) query() string {
	groups, measures, where := s.respelled(some(s.Rand, s.groups, 2), starGroups), s.respelled(some(s.Rand, s.measures, 3), starMeasures), slices.Clone(s.where)
	for _, group := range s.respelled(some(s.Rand, s.groups, 4), starGroups) {
		where = append(where, fmt.Sprintf(pick(s.Rand, []string{"(%s) IS NOT NULL", "concat(%s, '') > '1'", "length(concat(%s, " + pick(s.Rand, s.groups) + ")) > 2"}), group))
	}
	if slices.Contains(s.groups, "date(f.at)") && s.IntN(2) == 0 {
		where = append(where, pick(s.Rand, []string{"f.at >= '2026-02-01'", "f.at < '2026-02-10'", "f.at <= '2026-02-10'"}))
	}
	grouping := pick(s.Rand, []string{"%s", "%s", "%s", "ROLLUP (%s)"})
	if measures = append(measures, "count(*)"); len(groups) > 0 && grouping != "%s" {
		measures = append(measures, "grouping("+groups[0]+")")
	}
	joins := slices.Clone(s.joins)
	if last := len(joins) - 1; last >= 0 && !strings.Contains(fmt.Sprint(groups, measures, where), joins[last].table+".") && s.IntN(2) == 0 {
		joins = joins[:last]
	} else if last >= 0 && s.IntN(4) == 0 {
		joins[last].left = false
	}
	query := s.statement(joins, where, groups, measures, grouping)
	return fmt.Sprintf(pick(s.Rand, []string{"%s", "%s", "WITH w AS (%s) SELECT * FROM w", "SELECT * FROM (%s) q WHERE c0 IS NOT NULL"}), query)
}

func (s *star) write() string {
	orNull := func(format string, args ...any) string {
		value := fmt.Sprintf(format, args...)
		return pick(s.Rand, []string{value, value, value, value, "NULL"})
	}
	k, rows := s.IntN(200), numbers(pick(s.Rand, []int{1, 1, 1, 5, 150}))
	table := pick(s.Rand, []string{"a", "b", "c"})
	key := func(number string) string {
		if table == "b" {
			return fmt.Sprintf(s.keyOf, number)
		}
		return number
	}
	switch s.IntN(16) {
	case 0, 1:
		return fmt.Sprintf("INSERT INTO %s SELECT %s, %s, %s, (n + %d) %% 4, 0 FROM %s", table, key(fmt.Sprintf("(n + %d) %% 7", k)),
			orNull("concat('n', (n + %d) %% 3)", k), orNull("(n + %d) %% 5", k/3), k/5, numbers(1+s.IntN(3)))
	case 2:
		return fmt.Sprintf("UPDATE %s SET %s WHERE k = %s", table, pick(s.Rand, []string{"other = other + 1", "n = n + 1", "name = 'new', c = 1"}), key(fmt.Sprint(k%7)))
	case 3:
		return fmt.Sprintf("DELETE FROM %s WHERE k = %s", table, key(fmt.Sprint(k%7)))
	case 4:
		return fmt.Sprintf("DELETE FROM f WHERE %s", pick(s.Rand, []string{"m < -30", "m > 40", fmt.Sprintf("k BETWEEN %d AND %d", k, k+60), "at < '2026-01-20'"}))
	case 5, 6:
		return fmt.Sprintf("UPDATE f SET m = -m, a = (a + 1) %% 8, u = u + 1 WHERE k %% %d = %d", pick(s.Rand, []int{9, 200}), k%9)
	case 7:
		return fmt.Sprintf("DELETE FROM f WHERE k = %d", k)
	}
	return fmt.Sprintf("INSERT INTO f SELECT n + %d, %s, %s, %s, %s, %s, %s, %s, %s FROM %s", k, orNull("(n + %d) %% 8", k), orNull(s.keyOf, fmt.Sprintf("(n * 3 + %d) %% 8", k/2)),
		orNull("(n + %d) %% 5", k/7), orNull("repeat('y', n %% 3)"), orNull("'2026-01-01' + INTERVAL (n * 13 + %d) HOUR", k*7), orNull("(n * 37 + %d) %% 101 - 50", k),
		orNull("((n + %d) %% 9 - 4) / 4", k), orNull("(n + %d) %% 11", k), rows)
}

// described returns a query's column types and its rows, sorted. A scan's variance is rounded at each step, so doubles are cut short.
func described(t *testing.T, client rig.Client, query string) string {
	result, err := client.QueryContext(t.Context(), query+" LIMIT 0")
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	defer result.Close()
	columns, err := result.ColumnTypes()
	check(t, errors.Join(err, result.Close()))
	rows, err := rig.Fetch(client, query)
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	lines := []string{""}
	for i, column := range columns {
		precision, scale, _ := column.DecimalSize()
		lines[0] += fmt.Sprint(" ", column.DatabaseTypeName(), precision, scale)
		for _, row := range rows {
			if f, err := strconv.ParseFloat(row[i], 64); err == nil && column.DatabaseTypeName() == "DOUBLE" {
				row[i] = strconv.FormatFloat(f+math.Pi*1e-7, 'f', 5, 64)
			}
		}
	}
	for _, row := range rows {
		lines = append(lines, strings.Join(row, "|"))
	}
	slices.Sort(lines[1:])
	return strings.Join(lines, "\n")
}

// roomy is for scans of dozens of grouping sets, each with several distinct aggregates.
func roomy(config *node.Config) { config.Budget.EngineBytes = 2 << 30 }

func TestRandomCubesEqualTheirTables(t *testing.T) {
	seeds := effort[uint64](8, 12, 32)
	var asked, used atomic.Int64
	t.Run("seeds", func(t *testing.T) {
		for seed := range seeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				s, statements := newStar(seed)
				limits := []func(*node.Config){eager, eager, small, func(c *node.Config) { small(c); c.Budget.CubeBytes = 1 << 26 }}[seed%4]
				db := connect(t, start(t, limits, roomy).Address())
				on, off := session(t, db, statements...), session(t, db, "SET enable_materialized_view_rewrite = false")
				for range 3 * s.IntN(8) {
					check(t, rig.Exec(on, s.write()))
				}
				definition := s.statement(s.joins, s.where, s.groups, s.measures, s.grouping)
				check(t, rig.Exec(on, "CREATE MATERIALIZED VIEW v AS "+definition))
				for range 25 {
					check(t, rig.Exec(on, s.write(), "BEGIN", s.write(), s.write(), "COMMIT"))
					query := s.query()
					if got, want := described(t, on, query), described(t, off, query); got != want {
						t.Fatalf("%s\n%s\n%s\ncube:\n%.1500s\ntables:\n%.1500s", statements, definition, query, got, want)
					}
					if asked.Add(1); strings.Contains(ask(t, on, "EXPLAIN "+query), "cube v") {
						used.Add(1)
					}
				}
				equal(t, described(t, on, "SELECT * FROM v"), described(t, off, "SELECT * FROM v"))
				equal(t, ask(t, on, "SELECT is_active FROM information_schema.materialized_views"), "true")
			})
		}
	})
	if t.Logf("cubes answered %d of %d queries", used.Load(), asked.Load()); used.Load() < asked.Load()*2/3 {
		t.Fail()
	}
}

func TestRefreshedViewsKeepTheirSchedules(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t).Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT)", "CREATE MATERIALIZED VIEW changed REFRESH ASYNC AS SELECT k FROM t",
		"CREATE MATERIALIZED VIEW timed REFRESH DEFERRED ASYNC EVERY (INTERVAL 1 SECOND) AS SELECT k FROM t",
		"CREATE MATERIALIZED VIEW later REFRESH ASYNC START ('2999-01-01') EVERY (INTERVAL 1 SECOND) AS SELECT k FROM t", "INSERT INTO t VALUES (1)"))
	eventually(t, "the views were refreshed", func() bool {
		return ask(t, db, "SELECT (SELECT count(*) FROM changed), (SELECT count(*) FROM timed), (SELECT count(*) FROM later)") == "1 1 0"
	})
}
