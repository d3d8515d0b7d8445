package session

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/cube"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

const (
	// A view is refreshed by itself for at most one part in refreshShare of the time.
	refreshShare = 4
	// refreshRetry is the least time before a refresh that failed is tried again.
	refreshRetry = 10 * time.Second
)

// refreshViews refreshes those that are due. pauses has the time before which each is left alone.
func (s *Service) refreshViews(ctx context.Context, pauses map[catalog.ID]time.Time) {
	maps.DeleteFunc(pauses, func(_ catalog.ID, until time.Time) bool { return time.Now().After(until) })
	for _, view := range s.dueViews() {
		if start := time.Now(); pauses[view.ID].IsZero() {
			err := s.runAsRoot(ctx, &syntax.RefreshView{Parts: []string{view.Database, view.Name}})
			if pauses[view.ID] = start.Add(refreshShare * time.Since(start)); err != nil && ctx.Err() == nil {
				s.Store.Logger.Warn("a materialized view was not refreshed", "view", view.Name, "cause", err)
				pauses[view.ID] = pauses[view.ID].Add(refreshRetry)
			}
		}
	}
}

func (s *Service) dueViews() []*catalog.Cube {
	snapshot := s.Store.Snapshot()
	defer snapshot.Release()
	return slices.DeleteFunc(snapshot.Catalog.Cubes(), func(view *catalog.Cube) bool {
		schedule := view.Refresh
		switch {
		case view.Result == nil || !schedule.Automatic || time.Now().Before(schedule.Start):
			return true
		case schedule.Every > 0:
			last := schedule.Start.Add(time.Since(schedule.Start).Truncate(schedule.Every))
			return view.Refreshed != nil && !view.Refreshed.At.Before(last) || view.Refreshed == nil && schedule.Deferred && last.Unix() <= view.Result.Created
		case view.Refreshed == nil:
			// One that was deferred waits for a first change.
			return !slices.ContainsFunc(view.Tables, func(name catalog.Name) bool {
				table, _ := snapshot.Catalog.Table(name.Database, name.Name)
				return snapshot.Table(table.ID).Commit > uint64(view.ID)
			})
		}
		return cube.Fresh(view, snapshot)
	})
}
