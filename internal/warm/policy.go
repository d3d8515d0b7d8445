package warm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
)

const (
	// incumbency is the lead that a partition needs to take the place of one that is kept.
	incumbency = 1.1
	// Partitions are listed so many at a time, until as many in a row have not fitted.
	listedAtOnce = 64
)

// The verdicts.
const (
	keep, skip, release, pending = "KEEP", "SKIP", "RELEASE", "PENDING"
)

// Decision is what the policy does with a partition, and why.
type Decision struct {
	Table
	Partition string
	// Visits are those of the last days, and Expected those of a day to come.
	Visits   int64
	Expected float64
	// Files is nil unless the policy has listed the partition.
	Files           []mount.File
	Verdict, Reason string
}

// candidate is a hot partition. Several of an Iceberg table's specs may have its name.
type candidate struct {
	Decision
	table      *external.Table
	partitions []*external.Partition
	rank       float64
}

// pass is one round of decisions.
type pass struct {
	*Keeper
	old, next map[Table]map[string]Decision
	// failed has the tables that could not be asked about, of which all stays as it was.
	failed map[Table]error
}

// Decide keeps the partitions that expect most visits, as far as the budget goes, and returns once they are loaded.
// A visit saves the more the larger its partition is, so visits alone are the value of a byte.
func (k *Keeper) Decide(ctx context.Context) {
	k.deciding.Lock()
	defer k.deciding.Unlock()
	pins := k.findPins(ctx)
	p := &pass{Keeper: k, old: k.decisions, next: map[Table]map[string]Decision{}, failed: map[Table]error{}}
	today, visits := k.Visits.snapshot()
	if len(visits)+len(p.old) == 0 {
		return
	}
	var candidates []*candidate
	for _, name := range slices.SortedFunc(maps.Keys(visits), Table.compare) {
		candidates = append(candidates, p.candidates(ctx, name, newForecast(today, visits[name]))...)
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), strings.Compare(b.Partition, a.Partition))
	})
	kept := p.fit(ctx, candidates, k.budget(pins, candidates))
	if ctx.Err() != nil {
		return
	}
	chosen := p.conclude(visits)
	k.keep(func() { k.chosen, k.decisions = chosen, p.next })
	for some := range slices.Chunk(kept, listedAtOnce) {
		var files []mount.File
		for _, c := range some {
			files = append(files, c.Files...)
		}
		if err := load(ctx, &cache.Visit{Ahead: true}, files); err != nil && ctx.Err() == nil && !fault.Is(err, fault.Stale) {
			k.logger().Warn("hot partitions were not loaded, and will be tried again", "cause", err)
		}
	}
}

// budget leaves room for the pins, and for what else is in use: cold partitions, copies and the files of mounts.
func (k *Keeper) budget(pins pinned, candidates []*candidate) int64 {
	const othersShare = 2
	var folders []string
	for _, c := range candidates {
		if !slices.Contains(folders, c.table.Location) {
			folders = append(folders, c.table.Location)
		}
	}
	for i := range folders {
		folders[i] = mount.Clean(folders[i])
	}
	pinnedBytes, _ := k.Cache.BytesOf(pins.has)
	_, others := k.Cache.BytesOf(func(name string) bool {
		return !slices.ContainsFunc(folders, func(folder string) bool { return mount.IsWithin(mount.URLOf(name), folder) })
	})
	capacity := k.Cache.Capacity()
	return max(min(capacity/100*k.Percent(), k.Cache.Keepable()-pinnedBytes-min(others, capacity/othersShare)), 0)
}

func (p *pass) candidates(ctx context.Context, name Table, f *forecast) (hot []*candidate) {
	heat := f.heat()
	if heat == 0 && len(f.usual) == 0 {
		return nil
	}
	var table *external.Table
	var all []*external.Partition
	one, err := p.Named(name.Catalog)
	if err == nil {
		table, err = one.Table(ctx, name.Name)
	}
	if err == nil {
		all, err = table.Partitions(ctx)
	}
	if err != nil {
		p.failed[name] = err
		return nil
	}
	recent := p.Visits.recent(name, external.Names(all))
	for _, partition := range all {
		if last := len(hot) - 1; last >= 0 && hot[last].Partition == partition.Name {
			hot[last].partitions = append(hot[last].partitions, partition)
			continue
		}
		expected, reason := f.expect(partition.Name)
		if recent[partition.Name] && expected < max(heat, hotVisits) && f.isLatest(partition.Name) {
			expected, reason = max(heat, expected), "it is new in a hot table"
		}
		if expected >= hotVisits {
			c := &candidate{table: table, partitions: []*external.Partition{partition}, rank: expected}
			if c.Decision = (Decision{Table: name, Partition: partition.Name, Expected: expected, Reason: reason}); p.old[name][partition.Name].Verdict == keep {
				c.rank *= incumbency
			}
			hot = append(hot, c)
		}
	}
	return hot
}

// fit gives each candidate its verdict, and returns those that are kept.
func (p *pass) fit(ctx context.Context, candidates []*candidate, budget int64) (kept []*candidate) {
	left, unfit := budget, 0
	for name := range p.failed {
		for _, d := range p.old[name] {
			if d.Verdict == keep {
				left -= footprint(d.Files)
			}
		}
	}
	for some := range slices.Chunk(candidates, listedAtOnce) {
		if unfit < listedAtOnce {
			p.list(ctx, some)
		}
		for _, c := range some {
			if bytes := footprint(c.Files); c.Files != nil && bytes <= left {
				c.Verdict, left, unfit, kept = keep, left-bytes, 0, append(kept, c)
			} else {
				c.Verdict, unfit = skip, unfit+1
				c.Reason += fmt.Sprintf(", but it does not fit what partitions in more demand leave of the budget of %s", humanize.IBytes(uint64(budget)))
			}
			p.note(c.Decision)
		}
	}
	return kept
}

func (p *pass) list(ctx context.Context, candidates []*candidate) {
	byTable := map[*external.Table][]*external.Partition{}
	for _, c := range candidates {
		byTable[c.table] = append(byTable[c.table], c.partitions...)
	}
	for _, c := range candidates {
		if partitions := byTable[c.table]; partitions != nil && p.failed[c.Table] == nil {
			if err := c.table.List(ctx, partitions); err != nil {
				p.failed[c.Table] = err
			}
			delete(byTable, c.table)
		}
		if p.failed[c.Table] == nil {
			files, _ := filesOf(ctx, c.table, c.partitions) // they are listed
			c.Files = append([]mount.File{}, files...)
		}
	}
}

func (p *pass) note(d Decision) {
	if p.next[d.Table] == nil {
		p.next[d.Table] = map[string]Decision{}
	}
	p.next[d.Table][d.Partition] = d
}

// conclude adds the decisions about what was kept before, and returns the names of the entries to keep.
func (p *pass) conclude(visits map[Table]map[string]counts) map[Table]map[string]bool {
	for name, err := range p.failed {
		gone := fault.Is(err, fault.UnknownTable) || fault.Is(err, fault.UnknownDatabase)
		if delete(p.next, name); !gone && p.old[name] != nil {
			p.next[name] = maps.Clone(p.old[name])
		}
		for partition := range visits[name] {
			if p.next[name][partition].Verdict != keep {
				p.note(Decision{Table: name, Partition: partition, Verdict: skip, Reason: err.Error()})
			}
		}
	}
	for name, decisions := range p.old {
		for partition, was := range decisions {
			now, decided := p.next[name][partition]
			if _, visited := visits[name][partition]; !decided && (was.Verdict == keep || was.Verdict == release && visited) {
				p.note(Decision{Table: name, Partition: partition, Verdict: release, Reason: fmt.Sprintf("it has cooled to under %v visits a day, or is gone", hotVisits)})
			} else if now.Verdict == skip && was.Verdict != skip && was.Verdict != "" {
				now.Verdict = release
				p.note(now)
			}
		}
	}
	chosen := map[Table]map[string]bool{}
	for name, decisions := range p.next {
		chosen[name] = map[string]bool{}
		for _, d := range decisions {
			if d.Verdict == keep {
				maps.Copy(chosen[name], namesOf(d.Files))
			}
		}
	}
	return chosen
}

// Decisions explains what becomes of each partition that was visited or is expected to be, those in most demand first.
func (k *Keeper) Decisions() (all []Decision) {
	k.mutex.Lock()
	decided := k.decisions
	k.mutex.Unlock()
	today, visits := k.Visits.snapshot()
	for name, decisions := range decided {
		for _, d := range decisions {
			d.Visits = visits[name][d.Partition].total()
			all = append(all, d)
		}
	}
	for name, partitions := range visits {
		f := newForecast(today, partitions)
		for partition, c := range partitions {
			if _, known := decided[name][partition]; known {
				continue
			}
			d := Decision{Table: name, Partition: partition, Visits: c.total(), Verdict: pending}
			if d.Expected, d.Reason = f.expect(partition); d.Expected < hotVisits {
				d.Verdict, d.Reason = skip, d.Reason+", which is too few"
			}
			all = append(all, d)
		}
	}
	slices.SortFunc(all, func(a, b Decision) int {
		if order := cmp.Compare(b.Expected, a.Expected); order != 0 {
			return order
		}
		return cmp.Or(a.compare(b.Table), strings.Compare(a.Partition, b.Partition))
	})
	return all
}
