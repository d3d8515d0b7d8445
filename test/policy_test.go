package test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

// calendar is a clock that stands at noon of a day.
type calendar struct{ today atomic.Int64 }

func dateOf(day int) time.Time { return time.Date(2026, 1, 1+day, 12, 0, 0, 0, time.UTC) }

func partitionOf(day int) string { return "day=" + dateOf(day).Format(time.DateOnly) }

func (c *calendar) use(config *node.Config) {
	config.Now = func() time.Time { return dateOf(int(c.today.Load())) }
}

// days returns a query that reads all of some of a table's partitions.
func days(table string, first, last int) string {
	return fmt.Sprintf("SELECT max(n) FROM lake.d.%s WHERE day BETWEEN '%s' AND '%s'", table, dateOf(first).Format(time.DateOnly), dateOf(last).Format(time.DateOnly))
}

func quarterMiB(t *testing.T) []byte {
	return parquetOf(t, "SELECT (hash(n) >> 1)::BIGINT n FROM range(32000) r (n)", ", COMPRESSION uncompressed")
}

func TestThePolicyKeepsLoadsAheadAndLetsGo(t *testing.T) {
	var clock calendar
	clock.today.Store(100)
	s, h, db := withHive(t, `, "metastore_cache_ttl_sec" = "0"`, cacheOf(8<<20), clock.use)
	content := quarterMiB(t)
	h.create("t", parquetTable, "n bigint", "day date")
	for day := range 101 {
		h.write("t", partitionOf(day), "f", content)
	}
	fetches := func(query string) int64 {
		before := s.Service.Keeper.Cache.Misses.Load()
		ask(t, db, query)
		return (s.Service.Keeper.Cache.Misses.Load() - before) / int64(len(content))
	}
	decision := func(day int) string {
		s.Service.Keeper.Decide(t.Context())
		return ask(t, db, "SHOW HOT TABLES WHERE `Partition` = '"+partitionOf(day)+"'")
	}
	// What was read twice outlasts a scan of three times the cache, even before the policy has seen it.
	equal(t, fetches(days("t", 90, 99))+fetches(days("t", 90, 99)), 10)
	fetches(days("t", 0, 89))
	equal(t, fetches(days("t", 90, 99)), 0)
	contains(t, decision(99), fmt.Sprintf("3 0.9 %d %[1]d KEEP it had 3 visits", len(content)))
	contains(t, decision(5), "SKIP it had 1 visits in 14 days, 1 of them since yesterday, which is too few")
	contains(t, s.request("GET", "/api/cache/hot-tables", rig.Password, ""), `{"table":"lake.d.t","partition":"day=2026-04-10","day":"2026-04-11","visits":3}`)

	h.write("t", partitionOf(101), "f", content)
	h.write("t", partitionOf(-5), "f", content)
	contains(t, decision(101), "KEEP it is new in a hot table")
	equal(t, decision(-5), "[]")
	equal(t, fetches(days("t", 101, 101)), 0)

	check(t, rig.Exec(db, "SET GLOBAL hot_table_cache_percent = 10"))
	contains(t, decision(90), "RELEASE it had 3 visits in 14 days, 3 of them since yesterday, but it does not fit")
	check(t, rig.Exec(db, "SET GLOBAL hot_table_cache_percent = DEFAULT"))
	s.Restart()
	db = connect(t, s.Address())
	contains(t, decision(90), "KEEP")
	clock.today.Add(3)
	contains(t, decision(90), "RELEASE it has cooled")
	clock.today.Add(14)
	decision(90)
	equal(t, decision(90), "[]")
}

var allReplays = flag.Int("replays", 0, "replay so many logs of each kind in TestThePolicyHalvesWhatLRUFetches, in place of one of reports")

// Eight tables get a partition each day, and the cache holds a tenth of the data.
const replayTables, replayHistory, replayDays = 8, 66, 14

// logs give the table and the number of last days that a query of a day reads. Both ask the first tables most, and the last day half of the time.
var logs = map[string]func(random *rand.Rand) (next func() (table uint64, length int)){
	// Dashboards refresh their queries in turn, and one query in five comes between those.
	"reports": func(random *rand.Rand) func() (uint64, int) {
		adHoc, reports, turn := atRandom(random), make([][2]int, 0, 24), 0
		for table := range replayTables {
			for _, length := range [][]int{{1, 1, 3, 7, 30}, {1, 1, 3, 7}, {1, 7}}[min(table, 2)] {
				reports = append(reports, [2]int{table, length})
			}
		}
		return func() (uint64, int) {
			if random.IntN(5) == 0 {
				return adHoc()
			}
			turn++
			return uint64(reports[turn%len(reports)][0]), reports[turn%len(reports)][1]
		}
	},
	"random": atRandom,
}

func atRandom(random *rand.Rand) func() (uint64, int) {
	popular := rand.NewZipf(random, 1.2, 1, replayTables-1)
	return func() (uint64, int) {
		table, length := popular.Uint64(), []int{1, 1, 1, 1, 1, 3, 3, 7, 7, 30}[random.IntN(10)]
		if table > 0 {
			length = min(length, 7)
		}
		return table, length
	}
}

func TestThePolicyHalvesWhatLRUFetches(t *testing.T) {
	for kind := range logs {
		for seed := range max(*allReplays, map[string]int{"reports": 1}[kind]) {
			t.Run(fmt.Sprint(kind, seed), func(t *testing.T) {
				if share := replay(t, kind, uint64(seed)); share > 0.5 && kind == "reports" {
					t.Errorf("the policy fetched %.2f of what LRU does", share)
				}
			})
		}
	}
}

// replay returns the bytes that a log's queries waited for, over those that they would have with LRU in a cache of the same size.
func replay(t *testing.T, kind string, seed uint64) float64 {
	const queriesPerDay, oneOffsPerDay = 100, 2
	var clock calendar
	content, capacity := quarterMiB(t), replayTables*(replayHistory+replayDays)/10
	s, h, db := withHive(t, forever, cacheOf(int64(capacity*len(content))), clock.use)
	random := rand.New(rand.NewPCG(seed, 9))
	next := logs[kind](random)
	plain, _ := lru.New[string, bool](capacity)
	var plainMisses, oneOffs int
	visit := func(table uint64, last, length int) {
		ask(t, db, days(fmt.Sprint("t", table), last-length+1, last))
		for day := last - length + 1; day <= last; day++ {
			if _, hit := plain.Get(fmt.Sprint(table, day)); !hit {
				plain.Add(fmt.Sprint(table, day), true)
				plainMisses++
			}
		}
	}
	for today := range replayHistory + replayDays {
		for table := range replayTables {
			name := fmt.Sprint("t", table)
			if today == 0 {
				h.create(name, parquetTable, "n bigint", "day date")
			}
			if h.write(name, partitionOf(today), "f", content); today >= replayHistory {
				check(t, rig.Exec(db, "REFRESH EXTERNAL TABLE lake.d."+name))
			}
		}
		clock.today.Store(int64(today))
		for i := 0; i < queriesPerDay && today >= replayHistory; i++ {
			if i%10 == 0 {
				s.Service.Keeper.Decide(t.Context())
			}
			if i%(queriesPerDay/oneOffsPerDay) == 20 {
				length := 5 + random.IntN(26)
				visit(random.Uint64N(replayTables), length-1+random.IntN(today-length), length)
				oneOffs += length
			}
			table, length := next()
			visit(table, today, length)
		}
	}
	contains(t, ask(t, db, "SHOW HOT TABLES LIMIT 1"), "KEEP partitions that are 0 days old")
	cache := s.Service.Keeper.Cache
	ours, ahead := float64(cache.Misses.Load())/float64(len(content)), float64(cache.Loads.Load())/float64(len(content))
	t.Logf("queries fetched %.0f files, and with LRU %d (%.2f); the policy loaded %.0f, and one-off scans read %d", ours, plainMisses, ours/float64(plainMisses), ahead, oneOffs)
	return ours / float64(plainMisses)
}
