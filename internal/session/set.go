package session

import (
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

func (s *Service) variable(in *settings, name string) (types.Constant, error) {
	if strings.HasPrefix(name, "@") {
		return in.others[name], nil
	}
	found, ok := variables[name]
	if !ok {
		return types.Constant{}, fault.New(fault.UnknownVariable, "Unknown system variable '%s'", name)
	}
	return found.get(s, in, name), nil
}

func (r *run) settingsOf(global bool) *settings {
	if global {
		return new(globalSettings(r.transaction.Snapshot().Catalog))
	}
	return &r.settings
}

// Variable implements bind.Session.
func (r *run) Variable(name string, global bool) (types.Constant, error) {
	if name == "catalog" && r.external != "" && !global {
		return text(r.external), nil
	}
	if name == "warning_count" {
		return number(int64(r.Warnings())), nil
	}
	return r.service.variable(r.settingsOf(global), name)
}

func (r *run) listVariables(global bool) map[string]string {
	values, in := map[string]string{}, r.settingsOf(global)
	for name, found := range variables {
		value := found.get(r.service, in, name)
		values[name] = types.Text(value.Type, value.Value)
	}
	return values
}

// set assigns all of the variables or none.
func (r *run) set(statement *plan.Set) error {
	next, globals, err := r.assigned(r.Session.settings, statement)
	if err == nil && len(globals) > 0 {
		err = r.service.Store.Define(&catalog.Change{SetGlobals: globals})
	}
	if err != nil {
		return err
	}
	resumed := next.autocommit && !r.Session.settings.autocommit
	if r.Session.settings = next; resumed {
		r.end()
		return r.commit(r.ctx)
	}
	return nil
}

// assigned returns the session's settings after some assignments, and the new values of global variables.
func (r *run) assigned(next settings, statement *plan.Set) (_ settings, globals map[string]string, err error) {
	globals = map[string]string{}
	for _, assignment := range statement.Assignments {
		// DEFAULT is the global value for a session, and the built-in one for that.
		target, defaults := &next, r.settingsOf(true)
		if assignment.Global {
			target, defaults = defaults, &defaultSettings
		}
		value, err := r.service.variable(defaults, assignment.Name)
		if err == nil && assignment.Value != nil {
			value, err = r.evaluate(assignment.Value)
		}
		// Clients that count on autocommit would lose their writes.
		if assignment.Global && assignment.Name == "autocommit" {
			err = fault.New(fault.Unsupported, "SET GLOBAL autocommit is not supported")
		}
		if err == nil {
			err = r.assign(target, assignment.Name, value)
		}
		if err != nil {
			return next, nil, err
		}
		if assignment.Global {
			globals[assignment.Name] = types.Text(value.Type, value.Value)
		}
	}
	return next, globals, r.checkSize(next.others)
}

func (r *run) evaluate(e plan.Expr) (types.Constant, error) {
	row, err := r.rowFunction([]plan.Expr{e}, nil)(nil)
	if err != nil {
		return types.Constant{}, err
	}
	return types.Constant{Type: e.Type(), Value: types.CloneRow(row)[0]}, nil
}

func (r *run) assign(s *settings, name string, value types.Constant) error {
	if strings.HasPrefix(name, "@") {
		s.keep(name, value)
		return nil
	}
	target, spelled := variables[name], strings.ToValidUTF8(types.Text(value.Type, value.Value), "?")
	if name == "resource_group" && spelled != "" {
		if group := (auth.Object{Kind: auth.Group, Name: spelled}); !r.rights.Allows(auth.Usage, group) {
			return auth.Denied(auth.Usage, group)
		}
		if _, err := r.transaction.Snapshot().Catalog.Group(spelled); err != nil {
			return err
		}
	}
	if name == "warehouse" {
		if _, err := r.warehouse(spelled); err != nil {
			return err
		}
	}
	if target.set != nil {
		return target.set(s, name, spelled)
	}
	current := target.get(r.service, s, name)
	if only := types.Text(current.Type, current.Value); !among(spelled, only) && !among(spelled, target.synonyms...) {
		return fault.New(fault.Unsupported, "setting %s to anything but %s is not supported", name, only)
	}
	return nil
}

func (r *run) checkSize(others map[string]types.Constant) error {
	const entryBytes = 1 << 10
	size := 0
	for name, value := range others {
		size += entryBytes + len(name) + len(value.Value.Str)
	}
	if size > r.service.MaxStatementBytes {
		return fault.New(fault.Limit, "the session's variables together are larger than max_allowed_packet")
	}
	return nil
}
