package session

import (
	"cmp"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/cube"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/system"
	"github.com/freshetdb/freshet/internal/types"
	"github.com/freshetdb/freshet/internal/workload"
)

// This file has what the binder asks of a session: bind.Session.

// Version is the MySQL version that clients are told, and dialectVersion the StarRocks version whose grammar they may assume.
const (
	Version        = "8.0.33"
	dialectVersion = "3.5.0-freshet"
)

func (r *run) Zone() *time.Location { return r.settings.zone }

func (r *run) Function(name string) (types.Constant, bool) {
	switch name {
	case "database", "schema":
		if r.database == "" {
			return types.Constant{Type: types.Of(types.Varchar)}, true
		}
		return text(r.database), true
	case "catalog":
		return text(cmp.Or(r.external, catalog.BuiltIn)), true
	case "user", "session_user":
		return text(r.rights.Name + "@" + r.activity.Host), true
	case "current_user":
		return text(r.rights.Name + "@" + r.rights.Host), true
	case "current_role":
		return text(cmp.Or(strings.Join(r.rights.ActiveRoles(), ", "), "NONE")), true
	case "version":
		return text(Version), true
	case "current_version":
		return text(dialectVersion), true
	case "connection_id":
		return number(int64(r.ID())), true
	case "current_snapshot":
		return number(int64(r.transaction.Snapshot().Commit)), true
	case "last_insert_id":
		return number(r.lastNumber), true
	case "row_count":
		return number(r.affected), true
	case "last_query_id":
		return text(new(r.entryOf(r.statements)).ID()), true
	}
	return types.Constant{}, false
}

// entryOf identifies one of the session's statements.
func (s *Session) entryOf(statement int64) workload.Entry {
	return workload.Entry{Server: s.service.Started.Unix(), Connection: s.ID(), Number: statement}
}

func (r *run) System(name string, about bind.About, access catalog.Access) (*plan.Query, error) {
	// A view of the columns of all views would never end.
	if r.describing && name == "columns" {
		about.External, about.Name = "", catalog.Name{Database: "\x00"}
	}
	defer func(was bool) { r.describing = was }(r.describing)
	r.describing = true
	source := system.Source{
		Snapshot: r.transaction.Snapshot(), Session: r, External: about.External, Context: r.ctx, Keeper: r.service.Keeper, About: about.Name, Who: about.Who, Access: access, Audit: r.service.Audit, Loads: &r.service.Loads, Watch: r.service.watchOf, Started: r.service.Started,
		Warnings: r.Session.warnings, Variables: r.listVariables, Processes: r.service.Processes, Members: r.service.Members, Servers: r.service.Servers, Gates: &r.service.Gates, Cubes: r.service.Cubes, Lake: r.service.Lake,
		Queries: func() ([]workload.Entry, error) { return r.service.Log.Entries(r.service.namer(r.ctx)) },
	}
	return source.Table(name)
}

func (r *run) Maintainable(view *catalog.View, in *catalog.Catalog) error {
	return cube.Maintainable(view, in)
}

func (r *run) Lock(table *catalog.Table, row int64) error {
	r.transaction.Lock(table.ID, row)
	return r.checkWritable()
}

func (r *run) Sleep(duration time.Duration) error {
	if err := r.enter(); err != nil {
		return err
	}
	select {
	case <-r.ctx.Done():
		return r.ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

func (r *run) Warn(warning error) {
	if len(r.warnings) < maxWarnings {
		r.warnings = append(r.warnings, fault.From(warning))
	}
}
