package session

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/audit"
	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/warm"
)

// Target is a path that starts with a mount, or else a table as catalog.database.name and perhaps some of its partitions.
type Target struct {
	Path, Table string
	Partitions  []string
}

// need fails, and says so in the audit trail, unless the user has one of some privileges.
func (s *Session) need(needed auth.Privileges, o auth.Object, what string) error {
	if err := s.authorize(); err != nil || s.rights.Allows(needed, o) {
		return err
	}
	err := auth.Denied(needed, o)
	s.auditRequest(audit.Denied, what, err)
	return err
}

func (s *Session) auditRequest(kind, what string, failure error) {
	s.service.audit(audit.Event{Kind: kind, User: s.user.Name, Account: s.user.ID, Host: s.activity.Host, Connection: s.ID(), Detail: shown(what, shownBytes)}, failure)
}

// MayBackUp fails unless the user has the role root, as a backup has every row and every secret.
func (s *Session) MayBackUp() error {
	err := s.authorize()
	if err == nil && !s.rights.HasRole(auth.Root) {
		err = fault.New(fault.AccessDenied, "Access denied; a backup needs the role root")
	}
	s.auditRequest(audit.Admin, "backup", err)
	return err
}

// Select returns a target that the user may read.
func (s *Session) Select(target Target) (*warm.Selection, error) {
	if (target.Path == "") == (target.Table == "") || target.Path != "" && target.Partitions != nil {
		return nil, fault.New(fault.Invalid, "give either a path, or a table and perhaps its partitions")
	}
	if name, inside, _ := strings.Cut(strings.TrimLeft(target.Path, "/"), "/"); target.Path != "" {
		if err := s.need(auth.Read, auth.Object{Kind: auth.Mount, Name: name}, target.Path); err != nil {
			return nil, err
		}
		defined, err := s.latest.Connection(auth.Mount, name)
		if err != nil {
			return nil, err
		}
		return s.service.Keeper.Path(defined, inside)
	}
	parsed, _ := syntax.ParseExpression(target.Table)
	name, _ := parsed.(*syntax.Name)
	if name == nil || len(name.Parts) != 3 || name.Parts[0] == catalog.BuiltIn {
		return nil, fault.New(fault.Invalid, "the table must be like catalog.database.name, in an external catalog; CACHE SELECT and MOVE PARTITION are for Freshet's own")
	}
	table := catalog.Name{Database: name.Parts[1], Name: name.Parts[2]}
	if err := s.need(auth.Select, catalog.ExternalTable(name.Parts[0], table), target.Table); err != nil {
		return nil, err
	}
	defined, err := s.latest.Connection(auth.Catalog, name.Parts[0])
	if err != nil {
		return nil, err
	}
	return s.service.Keeper.Partitions(defined, table, target.Partitions)
}

// StartJob starts an action on the cache. Any but a load takes from others, and needs OPERATE.
func (s *Session) StartJob(action warm.Action, target Target) (*warm.Job, error) {
	selection, err := s.Select(target)
	if err != nil {
		return nil, err
	}
	if what := string(action) + " " + selection.String(); action != warm.Load {
		if err := s.need(auth.Operate, auth.TheSystem, what); err != nil {
			return nil, err
		}
		s.auditRequest(audit.Admin, what, nil)
	}
	return selection.Start(action, s.user.ID)
}

// Job finds one of the user's, or with OPERATE anyone's.
func (s *Session) Job(id string) (*warm.Job, error) {
	if err := s.authorize(); err != nil {
		return nil, err
	}
	if job := s.service.Keeper.Job(id); job != nil && s.rights.Oversees(job.Account) {
		return job, nil
	}
	return nil, fault.New(fault.UnknownFile, "there is no job %.40q", id)
}

// Mounts lists those on which the user has a privilege.
func (s *Session) Mounts() ([]*catalog.Connection, error) {
	if err := s.authorize(); err != nil {
		return nil, err
	}
	return s.access(s.latest).Mounts(), nil
}

// Visits lists those to the tables that the user may read.
func (s *Session) Visits() ([]warm.Count, error) {
	if err := s.authorize(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(s.service.Keeper.Visits.Counts(), func(c warm.Count) bool {
		return !s.rights.Allows(auth.Select, catalog.ExternalTable(c.Catalog, c.Name))
	}), nil
}

// HotPercent returns how much of the cache the hot-table policy may fill.
func (s *Service) HotPercent() int64 { return globalSettings(s.Store.Catalog()).hotPercent }
