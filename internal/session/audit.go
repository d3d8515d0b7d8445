package session

import (
	"slices"

	"github.com/freshetdb/freshet/internal/audit"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// auditedBytes is how much of a statement the audit trail keeps.
const auditedBytes = 64 << 10

func (s *Service) audit(event audit.Event, failure error) {
	if failure != nil {
		event.Code, event.Error = fault.From(failure).Class.Code(), shown(failure.Error(), shownBytes)
	}
	if err := s.Audit.Add(event); err != nil {
		s.Store.Logger.Error("the audit trail lacks an event", "event", event.Kind, "user", event.User, "detail", event.Detail, "cause", err)
	}
}

// auditKind returns the kind of event that a statement is; "" if it is none unless it is denied.
func auditKind(tree syntax.Statement) string {
	switch tree := tree.(type) {
	case *syntax.CreateDatabase, *syntax.CreateTable, *syntax.CreateView, *syntax.AlterTable, *syntax.Rename, *syntax.Truncate, *syntax.Drop, *syntax.Recover,
		*syntax.ResourceGroup, *syntax.Routine, *syntax.Connection, *syntax.Warehouse, *syntax.SubmitTask, *syntax.DropTask:
		return audit.Definition
	case *syntax.Account, *syntax.AccessKey, *syntax.Grant:
		return audit.Grant
	case *syntax.Kill, *syntax.ExecuteAs:
		return audit.Admin
	case *syntax.Set:
		if slices.ContainsFunc(tree.Settings, func(setting syntax.Setting) bool { return setting.Variable.Global }) {
			return audit.Admin
		}
	}
	return ""
}

// audit adds a user's statement to the trail, if it belongs there.
func (r *run) audit(failure error) {
	kind := auditKind(r.statement.tree)
	if kind == "" && fault.Is(failure, fault.AccessDenied) {
		kind = audit.Denied
	}
	if kind == "" || r.user == nil {
		return
	}
	event := audit.Event{
		Kind: kind, User: r.user.Name, Account: r.user.ID, Host: r.activity.Host, Connection: r.ID(), Database: r.database,
		Detail: shown(r.statement.redacted, auditedBytes),
	}
	if r.via != nil {
		event.Via = r.via.Name
	}
	r.service.audit(event, r.statement.discreet(failure))
}

// discreet returns a failure as it may be kept. Its message could quote the statement.
func (s *Statement) discreet(failure error) error {
	if failure == nil || s.redacted == s.text {
		return failure
	}
	return fault.New(fault.From(failure).Class, "the message is not kept, since the statement holds a secret")
}
