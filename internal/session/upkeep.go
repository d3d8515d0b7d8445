package session

import (
	"context"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/store/txn"
)

const (
	upkeepInterval = 2 * time.Second
	expiryInterval = time.Second / 2
	logInterval    = time.Minute
	labelInterval  = 6 * time.Hour
	// A table's retention is applied after it changes, but for at most one part in retentionShare of the time,
	// and at least every retentionInterval.
	retentionShare    = 100
	retentionInterval = 10 * time.Minute
)

// retained is when a table's retention was last applied.
type retained struct {
	commit    uint64
	version   int
	at, pause time.Time
}

// Upkeep ends idle transactions, tends the cache and saves the query log, until ctx ends. Once the server leads it also empties the bin
// of what has expired, applies the tables' rules of retention, refreshes views, and runs routine loads and tasks.
func (s *Service) Upkeep(ctx context.Context) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	jobs.Go(func() { every(ctx, expiryInterval, s.expireIdle) })
	jobs.Go(func() { every(ctx, logInterval, s.SaveLog) })
	jobs.Go(func() { s.Lake.Upkeep(ctx) })
	jobs.Go(func() { s.Keeper.Upkeep(ctx) })
	jobs.Go(func() { every(ctx, logInterval, s.admitted.Clear) })
	if !s.Replica.AwaitLead(ctx) {
		return
	}
	var last map[catalog.ID]retained
	pauses := map[catalog.ID]time.Time{}
	jobs.Go(func() { every(ctx, expiryInterval, func() { s.refreshViews(ctx, pauses) }) })
	jobs.Go(func() { every(ctx, expiryInterval, s.Loads.Expire) })
	jobs.Go(func() {
		every(ctx, labelInterval, func() {
			if err := s.Loads.Forget(ctx, time.Now()); err != nil {
				s.Store.Logger.Warn("old labels stay for now", "cause", err)
			}
		})
	})
	jobs.Go(func() { s.runRoutines(ctx) })
	jobs.Go(func() { s.runTasks(ctx) })
	every(ctx, upkeepInterval, func() {
		s.emptyBin(false)
		last = s.retainAll(ctx, last)
	})
}

func every(ctx context.Context, interval time.Duration, job func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		job()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// emptyBin purges what has expired. With scratch it also purges the hidden tables of statements that a crash cut short.
func (s *Service) emptyBin(scratch bool) {
	snapshot := s.Store.Snapshot()
	defer snapshot.Release()
	remembered := map[catalog.ID]bool{}
	for _, table := range snapshot.Catalog.Stored() {
		if table.Previous != 0 {
			retention, _ := table.History() // ALTER TABLE has checked it
			remembered[table.Previous] = remembered[table.Previous] || time.Since(time.UnixMicro(snapshot.Table(table.ID).Past.Named.Time)) < retention
		}
	}
	for _, entry := range snapshot.Catalog.Bin {
		orphan := entry.Owner != 0 && snapshot.Table(entry.Owner) == nil || entry.Purpose == catalog.Replaced && !remembered[entry.ID]
		if orphan || entry.Expires != 0 && entry.Expires < time.Now().Unix() || scratch && entry.Purpose == catalog.Scratch {
			s.purge(entry.ID)
		}
	}
}

func (s *Service) retainAll(ctx context.Context, last map[catalog.ID]retained) map[catalog.ID]retained {
	snapshot := s.Store.Snapshot()
	defer snapshot.Release()
	next := map[catalog.ID]retained{}
	for _, table := range snapshot.Catalog.Tables() {
		if !bind.Retains(table) {
			continue
		}
		was, now := last[table.ID], retained{commit: snapshot.Table(table.ID).Commit, version: table.Version, at: time.Now()}
		changed := (now.commit != was.commit || now.version != was.version) && now.at.After(was.pause)
		if next[table.ID] = was; changed || !now.at.Truncate(retentionInterval).Equal(was.at.Truncate(retentionInterval)) {
			retain := &syntax.AlterTable{Parts: []string{table.Database, table.Name}, Actions: []syntax.Action{syntax.Retain{}}}
			if err := s.runAsRoot(ctx, retain); err != nil && ctx.Err() == nil {
				s.Store.Logger.Warn("a table's retention was not applied", "table", table.Name, "cause", err)
			}
			now.pause = time.Now().Add(retentionShare * time.Since(now.at))
			next[table.ID] = now
		}
	}
	return next
}

// runAsRoot runs a statement of the server's own.
func (s *Service) runAsRoot(ctx context.Context, tree syntax.Statement) error {
	session := s.Open()
	defer session.Close()
	session.rights, session.settings.readOnly = auth.Unlimited, false
	_, err := session.Execute(ctx, &Statement{tree: tree}, nil)
	return err
}

// Arranger returns the store's way to sort a table's rows by partition and sort key.
func Arranger(executor *engine.Engine) txn.Arranger {
	return func(ctx context.Context, inputs *engine.Inputs, schema *catalog.Table, source string) (string, error) {
		rows := &query.Relation{Output: []*plan.Column{plan.NewColumn(noRow)}, Source: func(context.Context, *engine.Inputs) (string, error) { return source, nil }}
		for _, column := range schema.Columns {
			rows.Output = append(rows.Output, &plan.Column{Of: column.Type})
		}
		keys, err := bind.StoredOrder(schema, rows.Output[1:])
		if err != nil {
			return "", err
		}
		sorted := sortedBy(rows, plan.Exprs(rows.Output), append(keys, rows.Output[0]))
		sql, err := query.Runner{Engine: executor}.SQL(ctx, inputs, plan.Pick(sorted, sorted.Columns()[:len(rows.Output)]))
		return "(" + sql + ")", err
	}
}
