package session

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/workload"
)

// The states of a statement in the process list.
const queued, running = "queued", "running"

// admission is a statement's standing in its resource group.
type admission struct {
	// group is nil for a statement that is not limited, such as SHOW or KILL.
	group   *catalog.ResourceGroup
	entered bool
	timer   *time.Timer
	scanned atomic.Int64
}

// classify finds the group of a statement of a kind, whose tables are noted. A statement that runs again keeps its group.
func (r *run) classify(kind string) error {
	in := r.transaction.Snapshot().Catalog
	switch {
	case r.group != nil:
		return nil
	case (in.Groups[r.settings.group] != nil || r.settings.group == catalog.DefaultGroup) && r.rights.Allows(auth.Usage, auth.Object{Kind: auth.Group, Name: r.settings.group}):
		r.group, _ = in.Group(r.settings.group)
	case len(in.Groups) == 0:
		r.group, _ = in.Group(catalog.DefaultGroup)
	default:
		r.group = workload.Classify(in, workload.Request{Rights: r.rights, Host: r.activity.Host, Kind: kind, Uses: func(database string) bool {
			return database == r.database || slices.ContainsFunc(r.entry.Tables, func(table catalog.Name) bool { return table.Database == database })
		}})
	}
	limits := &r.group.Limits
	shared := int64(limits.MemoryShare * float64(r.service.EngineBytes))
	if shared > 0 {
		others, _ := r.service.Gates.Load(r.group.Name)
		shared /= cmp.Or(limits.Concurrency, others+1)
	}
	if bytes := least(shared, limits.MemoryBytes, r.settings.memoryBytes); bytes > 0 {
		r.ctx = engine.WithMemory(r.ctx, bytes)
	}
	// Where a limit was asked for, it holds for quick queries too. Quick writes never wait.
	if limits.Concurrency > 0 && kind == "SELECT" && (r.entry.Tables != nil || r.readings != nil) {
		return r.enter()
	}
	return nil
}

// least returns the lowest of some limits, of which 0 is none.
func least(limits ...int64) (lowest int64) {
	for _, limit := range limits {
		if lowest == 0 || limit > 0 && limit < lowest {
			lowest = limit
		}
	}
	return lowest
}

// enter waits until the statement's group has room for it.
func (r *run) enter() error {
	if r.entered || r.group == nil {
		return nil
	}
	start, group := time.Now(), r.group
	err := r.service.Gates.Enter(r.ctx, group, func() { r.activity.setState(queued, group.Name) })
	if r.entry.Queued = time.Since(start); err != nil {
		return err
	}
	r.activity.setState(running, group.Name)
	if r.entered = true; group.Limits.Time > 0 {
		r.timer = time.AfterFunc(group.Limits.Time, func() {
			r.cancel(fault.New(fault.Timeout, "the statement ran past the limit of %v of the resource group %s", group.Limits.Time, group.Name))
		})
	}
	return nil
}

// Start is called before the statement uses the executor.
func (r *run) Start(inputs *engine.Inputs) error {
	if group := r.group; group != nil && group.Limits.ScanRows > 0 {
		inputs.Meter = func(rows int) {
			if r.scanned.Add(int64(rows)) > group.Limits.ScanRows {
				r.cancel(fault.New(fault.Limit, "the statement scanned more than the big_query_scan_rows_limit of %d of the resource group %s",
					group.Limits.ScanRows, group.Name))
			}
		}
	}
	return r.enter()
}

func (r *run) leaveGroup() {
	if r.timer != nil {
		r.timer.Stop()
	}
	if r.entered {
		r.service.Gates.Leave(r.group.Name)
	}
}
