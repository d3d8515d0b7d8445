package warm

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/store/disk"
)

const (
	// windowDays is for how many days visits are counted, today too.
	windowDays = 14
	// maxCounted bounds the partitions that have visits. Past it, new ones are not counted.
	maxCounted = 500_000
	visitsName = "VISITS"
	day        = 24 * time.Hour
)

// VisitsFormat is that of the saved visits.
var VisitsFormat = disk.Format{Name: "visits", Version: 1}

// Table is the full name of an external table.
type Table struct {
	Catalog string `json:"catalog"`
	catalog.Name
}

func (t Table) String() string { return t.Catalog + "." + t.Database + "." + t.Name.Name }

func (t Table) compare(other Table) int { return strings.Compare(t.String(), other.String()) }

// counts has a partition's visits today, yesterday and so on.
type counts [windowDays]uint32

func (c counts) total() (visits int64) {
	for _, count := range c {
		visits += int64(count)
	}
	return visits
}

// dayOf counts the days since 1970 in UTC.
func dayOf(t time.Time) int { return int(t.Unix() / int64(day.Seconds())) }

// Visits counts the statements that read each partition on each day.
type Visits struct {
	now func() time.Time

	mutex   sync.Mutex
	today   int
	tables  map[Table]map[string]counts
	counted int
	unsaved bool
	// seen has, for a table that the policy watches, when each partition was first seen; zero for those that it had at first.
	seen map[Table]map[string]time.Time
}

// lock also lets the days go by.
func (v *Visits) lock() {
	v.mutex.Lock()
	passed := dayOf(v.now()) - v.today
	if passed <= 0 {
		return
	}
	if v.today += passed; v.tables == nil {
		v.tables, v.seen = map[Table]map[string]counts{}, map[Table]map[string]time.Time{}
	}
	for table, partitions := range v.tables {
		for name, old := range partitions {
			var next counts
			copy(next[min(passed, windowDays):], old[:])
			if partitions[name] = next; next == (counts{}) {
				delete(partitions, name)
				v.counted--
			}
		}
		if len(partitions) == 0 {
			delete(v.tables, table)
			delete(v.seen, table)
		}
	}
}

// Add counts so many visits to each of some partitions, and reports whether their time is among the days that count.
func (v *Visits) Add(table Table, partitions []string, at time.Time, visits uint32) bool {
	v.lock()
	defer v.mutex.Unlock()
	ago := v.today - dayOf(at)
	if ago < 0 || ago >= windowDays {
		return false
	}
	if v.tables[table] == nil && len(partitions) > 0 {
		v.tables[table] = map[string]counts{}
	}
	for _, name := range partitions {
		if c, known := v.tables[table][name]; known || v.counted < maxCounted {
			if c[ago] += visits; !known {
				v.counted++
			}
			v.tables[table][name], v.unsaved = c, true
		}
	}
	return true
}

// Watch starts to look out for a table's new partitions, unless it does. all gives those that it has now.
func (v *Visits) Watch(table Table, all func() []string) {
	v.lock()
	defer v.mutex.Unlock()
	if len(v.seen[table]) == 0 && v.tables[table] != nil {
		v.seen[table] = map[string]time.Time{}
		for _, name := range all() {
			v.seen[table][name] = time.Time{}
		}
	}
}

// recent returns those of a table's partitions that have appeared within a day.
func (v *Visits) recent(table Table, all []string) map[string]bool {
	v.Watch(table, func() []string { return all })
	v.lock()
	defer v.mutex.Unlock()
	recent, next, now := map[string]bool{}, make(map[string]time.Time, len(all)), v.now()
	for _, name := range all {
		since, known := v.seen[table][name]
		if !known {
			since = now
		}
		if next[name] = since; now.Sub(since) < day {
			recent[name] = true
		}
	}
	v.seen[table] = next
	return recent
}

func (v *Visits) forget(external string) {
	v.lock()
	defer v.mutex.Unlock()
	for table, partitions := range v.tables {
		if table.Catalog == external {
			v.counted, v.unsaved = v.counted-len(partitions), true
			delete(v.tables, table)
			delete(v.seen, table)
		}
	}
}

func (v *Visits) snapshot() (today int, tables map[Table]map[string]counts) {
	v.lock()
	defer v.mutex.Unlock()
	tables = make(map[Table]map[string]counts, len(v.tables))
	for table, partitions := range v.tables {
		tables[table] = maps.Clone(partitions)
	}
	return v.today, tables
}

// Count is the visits to a partition on a day.
type Count struct {
	Table
	Partition string `json:"partition"`
	Day       string `json:"day"`
	Visits    uint32 `json:"visits"`
}

// Counts lists them in order.
func (v *Visits) Counts() (all []Count) {
	today, tables := v.snapshot()
	for table, partitions := range tables {
		for name, c := range partitions {
			for ago, visits := range c {
				if visits > 0 {
					all = append(all, Count{table, name, time.Unix(0, 0).UTC().AddDate(0, 0, today-ago).Format(time.DateOnly), visits})
				}
			}
		}
	}
	slices.SortFunc(all, func(a, b Count) int {
		if a.Table != b.Table {
			return a.compare(b.Table)
		}
		return cmp.Or(strings.Compare(a.Partition, b.Partition), strings.Compare(a.Day, b.Day))
	})
	return all
}

func (k *Keeper) saveVisits() {
	k.Visits.lock()
	unsaved := k.Visits.unsaved
	k.Visits.unsaved = false
	if k.Visits.mutex.Unlock(); !unsaved {
		return
	}
	if err := k.save(visitsName, VisitsFormat, k.Visits.Counts()); err != nil {
		k.logger().Warn("the visits to external tables were not saved", "cause", err)
	}
}

func (k *Keeper) restoreVisits() error {
	var all []Count
	err := k.restore(visitsName, VisitsFormat, &all)
	for _, c := range all {
		at, _ := time.Parse(time.DateOnly, c.Day) // no other counts
		k.Visits.Add(c.Table, []string{c.Partition}, at, c.Visits)
	}
	k.Visits.unsaved = false
	return err
}
