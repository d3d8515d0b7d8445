package session

import (
	"fmt"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/system"
	"github.com/freshetdb/freshet/internal/types"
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
		return text(catalog.BuiltIn), true
	case "user", "current_user", "session_user":
		return text(r.activity.User + "@" + r.activity.Host), true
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
		return text(r.statementID(r.statements)), true
	}
	return types.Constant{}, false
}

// statementID names one of the session's statements, in the form of a UUID.
func (s *Session) statementID(statement int64) string {
	return fmt.Sprintf("%08x-%04x-%04x-0000-%012x", uint32(s.service.Started.Unix()), s.ID()>>16, uint16(s.ID()), statement)
}

func (r *run) Files(pattern string) (*plan.Files, error) {
	name := strings.TrimPrefix(pattern, "file://")
	if scheme, _, remote := strings.Cut(name, "://"); remote {
		return nil, fault.New(fault.Unsupported, "the scheme %s:// is not supported; FILES() reads local files", scheme)
	}
	imports := r.service.Imports
	if imports == nil {
		return nil, fault.New(fault.AccessDenied, "FILES() cannot read local files unless the server is started with --import-dir")
	}
	key, err := imports.Key(name)
	if err != nil {
		return nil, err
	}
	return r.runner().Files(r.ctx, imports, key)
}

func (r *run) System(name string, about catalog.Name) (*plan.Query, error) {
	// A view of the columns of all views would never end.
	if r.describing && name == "columns" {
		about = catalog.Name{Database: "\x00"}
	}
	defer func(was bool) { r.describing = was }(r.describing)
	r.describing = true
	source := system.Source{
		Snapshot: r.transaction.Snapshot(), Session: r, About: about, User: r.activity.User, Started: r.service.Started,
		Warnings: r.Session.warnings, Variables: r.listVariables, Processes: r.service.Processes,
	}
	return source.Table(name)
}

func (r *run) Sleep(duration time.Duration) error {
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
