package warm

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"
)

const (
	// hotVisits is how many a day make a partition hot. One visit alone never does.
	hotVisits = 0.5
	// A partition's own visits count half as much after halfLife days.
	halfLife = 2
	// What is usual for an age is taken from up to so many whole days.
	patternDays = 7
)

// dateInName matches 2026-01-31, 20260131 and year=2026/month=1/day=31.
var dateInName = regexp.MustCompile(`=(\d{4})(?:-?(\d\d)-?(\d\d)|/\w+=(\d\d?)/\w+=(\d\d?)\b)`)

// dateOf returns the day in a partition's name, and the name without that, which its like on other days shares.
func dateOf(name string) (date int, series string, dated bool) {
	at := dateInName.FindStringSubmatchIndex(name)
	if at == nil {
		return 0, "", false
	}
	t, err := time.Parse("2006-1-2", string(dateInName.ExpandString(nil, "$1-$2$4-$3$5", name, at)))
	return dayOf(t), name[:at[0]] + name[at[1]:], err == nil
}

// cohort is the partitions of a series while they are so many days old.
type cohort struct {
	series string
	age    int
}

// forecast tells how many visits a table's partitions will get in a day. Most queries go by age, as to "the last seven days", so
// a partition is expected to get what is usual for its age. To that comes what it has lately had beyond what was usual then.
type forecast struct {
	today  int
	visits map[string]counts
	usual  map[cohort]float64
	// newest is the last date that was visited.
	newest int
}

func newForecast(today int, visits map[string]counts) *forecast {
	f, days, byAge := &forecast{today: today, visits: visits, usual: map[cohort]float64{}}, 0, map[cohort]counts{}
	for name, c := range visits {
		date, series, dated := dateOf(name)
		for ago := 0; dated && ago < windowDays; ago++ {
			if key := (cohort{series, today - ago - date}); c[ago] > 0 {
				sum := byAge[key]
				sum[ago] += c[ago]
				byAge[key], days, f.newest = sum, max(days, min(ago, patternDays)), max(f.newest, date)
			}
		}
	}
	// The median passes over one-off scans, and over a partition that is in demand whatever its age.
	for key, c := range byAge {
		if days > 0 && c.total() > 1 {
			f.usual[key] = float64(slices.Sorted(slices.Values(c[1 : days+1]))[(days-1)/2])
		}
	}
	return f
}

// expect returns a partition's visits a day, and why.
func (f *forecast) expect(name string) (visits float64, reason string) {
	date, series, dated := dateOf(name)
	usual := func(ago int) float64 {
		if !dated {
			return 0
		}
		return f.usual[cohort{series, f.today - ago - date}]
	}
	var own, weights float64
	for ago, count := range f.visits[name] {
		weight, beyond := math.Exp2(-float64(ago)/halfLife), float64(count)-usual(ago)
		if ago == 0 {
			beyond = max(beyond, 0) // the day is not over
		}
		own, weights = own+weight*beyond, weights+weight
	}
	if own = max(own/weights, 0); usual(0) > own {
		return usual(0) + own, fmt.Sprintf("partitions that are %d days old usually get %.0f visits a day", f.today-date, usual(0))
	}
	return usual(0) + own, fmt.Sprintf("it had %d visits in %d days, %d of them since yesterday", f.visits[name].total(), windowDays, f.visits[name][0]+f.visits[name][1])
}

// heat returns the mean of what the hot ones among the visited partitions expect; 0 if none is hot.
func (f *forecast) heat() float64 {
	var sum, count float64
	for name := range f.visits {
		if visits, _ := f.expect(name); visits >= hotVisits {
			sum, count = sum+visits, count+1
		}
	}
	return sum / max(count, 1)
}

// isLatest reports whether a partition may follow those that were visited, and so is no backfill.
func (f *forecast) isLatest(name string) bool {
	date, _, dated := dateOf(name)
	return !dated || date >= f.newest
}
