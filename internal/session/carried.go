package session

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/types"
)

// carried is the state of a session, which goes to the leader with a statement and comes back with its answer.
type carried struct {
	User               who
	Via                *who          `json:",omitzero"`
	External, Database string        `json:",omitzero"`
	Warnings           []fault.Error `json:",omitzero"`
	// Variables and Others are left out if the settings are those that last went either way.
	Variables                        map[string]string         `json:",omitzero"`
	Others                           map[string]types.Constant `json:",omitzero"`
	Statements, Affected, LastNumber int64                     `json:",omitzero"`
}

type who struct {
	auth.Identity
	ID    uint64
	Roles *auth.Selection `json:",omitzero"`
}

func whoHas(rights *auth.Rights) *who {
	if rights == nil {
		return nil
	}
	return &who{rights.Identity, rights.ID, new(rights.Selection())}
}

// account returns one that has no rights if the user was dropped.
func (w *who) account(in *auth.Directory) *auth.Account {
	named := &auth.Account{Identity: w.Identity, ID: w.ID}
	return cmp.Or(in.Same(named), named)
}

func (w *who) rights(in *auth.Directory) *auth.Rights {
	if w == nil {
		return nil
	}
	return in.RightsOf(w.account(in), *w.Roles)
}

func sendable(err error) *fault.Error {
	if err == nil {
		return nil
	}
	failure := fault.From(err)
	failure.Message = strings.ToValidUTF8(failure.Message, "?")
	return failure
}

// pack returns the session's state. agreed is the settings that last went either way.
func (s *Session) pack(agreed *settings) carried {
	state := carried{
		User: who{s.user.Identity, s.user.ID, s.roles}, Via: whoHas(s.via), External: s.external, Database: s.database,
		Statements: s.statements, Affected: s.affected, LastNumber: s.lastNumber,
	}
	for _, warning := range s.warnings {
		state.Warnings = append(state.Warnings, *sendable(warning))
	}
	if !reflect.DeepEqual(agreed, &s.settings) {
		*agreed, state.Variables, state.Others = s.settings, map[string]string{}, s.settings.others
		for name, found := range variables {
			if found.set != nil && !found.inert {
				value := found.get(s.service, &s.settings, name)
				state.Variables[name] = types.Text(value.Type, value.Value)
			}
		}
	}
	return state
}

func (s *Session) unpack(state *carried, agreed *settings) {
	accounts := s.service.Accounts()
	if s.user == nil || s.user.ID != state.User.ID || !reflect.DeepEqual(s.roles, state.User.Roles) || (s.via == nil) != (state.Via == nil) {
		s.user, s.via = state.User.account(accounts), state.Via.rights(accounts)
		s.setRoles(state.User.Roles)
		s.activity.setUser(s.user)
	}
	s.external, s.database, s.warnings = state.External, state.Database, nil
	s.statements, s.affected, s.lastNumber = state.Statements, state.Affected, state.LastNumber
	for i := range state.Warnings {
		s.warnings = append(s.warnings, &state.Warnings[i])
	}
	if state.Variables != nil {
		s.settings.others = state.Others
		for name, value := range state.Variables {
			_ = variables[name].set(&s.settings, name, value) // the other server has checked it
		}
		*agreed = s.settings
	}
}
