package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
	"github.com/freshetdb/freshet/internal/warm"
)

// A statement whose external table changes under it runs again up to so often, each time after a longer pause.
const staleRetries, stalePause = 3, 50 * time.Millisecond

// outside is what a statement has read of external catalogs.
type outside struct {
	// current has each table as the statement first found it, and readings each use of one.
	current  map[warm.Table]*external.Table
	readings []*external.Reading
	// visit is set for CACHE SELECT.
	visit *cache.Visit
}

// External implements bind.Session.
func (r *run) External(in string, name catalog.Name, version *plan.Version) (*plan.ExternalTable, error) {
	one, err := r.service.Keeper.Named(in)
	if err != nil {
		return nil, err
	}
	full := warm.Table{Catalog: in, Name: one.Spelled(name)}
	table := r.current[full]
	if table == nil {
		if table, err = one.Table(r.ctx, name); err != nil {
			return nil, err
		} else if r.current == nil {
			r.current = map[warm.Table]*external.Table{}
		}
		r.current[full] = table
	}
	if version != nil {
		if table, err = table.At(*version); err != nil {
			return nil, err
		}
	}
	reading := table.Read()
	r.readings = append(r.readings, reading)
	return &plan.ExternalTable{Catalog: in, Schema: table.Schema, Instants: table.Instants(), Source: reading}, nil
}

// executeFresh runs the statement, and again if a file of an external table was replaced since that was listed. No row has reached the client by then.
func (r *run) executeFresh() (*Result, error) {
	for attempt := 0; ; attempt++ {
		result, err := r.execute()
		if r.current == nil || !r.expireIfStale(err) || attempt == staleRetries || r.statement.input != nil {
			return result, err
		}
		if r.end(); r.deadline != nil {
			r.deadline.Stop()
		}
		r.current, r.readings = nil, nil
		select {
		case <-r.ctx.Done():
			return nil, r.ctx.Err()
		case <-time.After(time.Duration(attempt*attempt) * stalePause):
		}
	}
}

func (r *run) expireIfStale(err error) bool {
	if !fault.Is(err, fault.Stale) {
		return false
	}
	for _, table := range r.current {
		table.Expire()
	}
	return true
}

// noteVisits gives the query log and the hot-table policy the partitions that the statement has read.
func (r *run) noteVisits() {
	r.expireIfStale(r.failure)
	visited := map[warm.Table][]string{}
	for _, reading := range r.readings {
		name := warm.Table{Catalog: reading.Catalog(), Name: reading.Schema.FullName()}
		visited[name] = append(visited[name], reading.Visited()...)
	}
	keeper := r.service.Keeper
	for name, partitions := range visited {
		partitions = slices.Compact(slices.Sorted(slices.Values(partitions)))
		if r.failure == nil && r.visit == nil {
			keeper.Visits.Add(name, partitions, keeper.Now(), 1)
			keeper.Visits.Watch(name, r.current[name].PartitionNames)
		}
		r.entry.NoteExternal(name.Catalog, name.Name, partitions)
	}
}

func (r *run) refreshTable(refresh *plan.Refresh) error {
	one, err := r.service.Keeper.Named(refresh.Catalog)
	if err == nil {
		one.Expire(refresh.Table)
		_, err = one.Table(r.ctx, refresh.Table)
		err = cmp.Or(err, r.service.announce(refresh))
	}
	return err
}

// warm runs CACHE SELECT.
func (r *run) warm(statement *plan.Warm) (*Result, error) {
	if err := r.admitQuery(statement.Query); err != nil {
		return nil, err
	}
	r.visit = &cache.Visit{Ahead: true}
	r.ctx = cache.WithVisit(r.ctx, r.visit)
	runner := r.runner()
	runner.General = true
	root := statement.Root
	if result, err := r.offload(root, false); err != nil {
		return nil, err
	} else if result != nil {
		root = cmp.Or(result.Root, root)
	}
	if err := runner.Each(r.ctx, root, func(types.Row) error { return nil }); err != nil {
		return nil, err
	}
	c, fetched, waited := r.service.Keeper.Cache, r.visit.Fetched.Load(), time.Duration(r.visit.Waited.Load())
	mean := waited / time.Duration(fetched/cache.BlockBytes+1)
	names, row := []string{"READ_CACHE_SIZE", "WRITE_CACHE_SIZE", "AVG_WRITE_CACHE_TIME", "TOTAL_CACHE_USAGE"}, types.Row(nil)
	texts := []string{
		humanize.IBytes(uint64(r.visit.Found.Load())), humanize.IBytes(uint64(fetched)), mean.Round(time.Microsecond).String(),
		fmt.Sprintf("%.2f%%", 100*float64(c.Used())/float64(c.Capacity())),
	}
	if statement.Verbose {
		names, texts = append([]string{"IP"}, names...), append([]string{r.service.Host}, texts...)
	}
	for _, text := range texts {
		row = append(row, types.NewString(text))
	}
	return r.query(bind.TextResult(names, []types.Row{row}))
}

// enterExternal fails unless the user may know of a database of an external catalog that exists, or of the catalog for none.
func (s *Session) enterExternal(ctx context.Context, in, database string) error {
	if err := s.access(s.latest).Know(in, database); err != nil || database == "" || catalog.IsSystem(database) {
		return err
	}
	one, err := s.service.Keeper.Named(in)
	if err == nil {
		_, err = one.Tables(ctx, database)
	}
	return err
}
