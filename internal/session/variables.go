package session

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Version is the MySQL version that clients are told.
const Version = "8.0.33"

// settings are the variables that a session can change. A copy is independent.
type settings struct {
	autocommit, rewrite, shortCircuit bool
	zone                              *time.Location
	// user holds the @variables. It is replaced, never changed.
	user map[string]types.Constant
}

var defaultSettings = settings{autocommit: true, rewrite: true, shortCircuit: true, zone: time.UTC}

// variable is a system variable.
type variable struct {
	get func(*Service, *settings) types.Constant
	// set is nil for a variable that has one value. It may be set to that, or to a synonym.
	set      func(s *settings, value string) error
	synonyms []string
}

func text(value string) types.Constant {
	return types.Constant{Type: types.Of(types.Varchar), Value: types.NewString(value)}
}

func number(value int64) types.Constant {
	return types.Constant{Type: types.Of(types.BigInt), Value: types.NewInt(value)}
}

func among(value string, choices ...string) bool {
	return slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(choice, value) })
}

func fixed(value types.Constant, synonyms ...string) variable {
	return variable{get: func(*Service, *settings) types.Constant { return value }, synonyms: synonyms}
}

func flag(field func(*settings) *bool) variable {
	return variable{
		get: func(_ *Service, s *settings) types.Constant { return number(types.NewBool(*field(s)).Int()) },
		set: func(s *settings, value string) error {
			if *field(s) = among(value, "1", "on", "true"); !*field(s) && !among(value, "0", "off", "false") {
				return fault.New(fault.Invalid, "'%.40s' is neither true nor false", value)
			}
			return nil
		},
	}
}

var utf8Names = fixed(text("utf8mb4"), "utf8", "utf8mb3", "NULL")

var variables = map[string]variable{
	"autocommit":                       flag(func(s *settings) *bool { return &s.autocommit }),
	"enable_materialized_view_rewrite": flag(func(s *settings) *bool { return &s.rewrite }),
	"enable_short_circuit":             flag(func(s *settings) *bool { return &s.shortCircuit }),
	"time_zone": {
		get: func(_ *Service, s *settings) types.Constant { return text(s.zone.String()) },
		set: func(s *settings, value string) (err error) {
			if s.zone = time.UTC; !among(value, "SYSTEM", "UTC") {
				s.zone, err = function.Zone(value)
			}
			return err
		},
	},
	"max_allowed_packet": {get: func(s *Service, _ *settings) types.Constant { return number(int64(s.MaxStatementBytes)) }},

	"version":                  fixed(text(Version)),
	"version_comment":          fixed(text("Freshet")),
	"lower_case_table_names":   fixed(number(0)),
	"auto_increment_increment": fixed(number(1)),
	"transaction_isolation":    fixed(text("REPEATABLE-READ")),
	"tx_isolation":             fixed(text("REPEATABLE-READ")),
	"sql_mode":                 fixed(text("ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES")),
	"system_time_zone":         fixed(text("UTC")),
	"character_set_client":     utf8Names,
	"character_set_connection": utf8Names,
	"character_set_results":    utf8Names,
	"character_set_server":     utf8Names,
	"character_set_database":   utf8Names,
	"collation_connection":     fixed(text("utf8mb4_bin")),
	"collation_server":         fixed(text("utf8mb4_bin")),
}

func (s *Service) variable(in *settings, name string) (types.Constant, error) {
	if strings.HasPrefix(name, "@") {
		return in.user[name], nil
	}
	found, ok := variables[name]
	if !ok {
		return types.Constant{}, fault.New(fault.UnknownVariable, "Unknown system variable '%s'", name)
	}
	return found.get(s, in), nil
}

// Variable implements bind.Session.
func (r *run) Variable(name string) (types.Constant, error) {
	return r.service.variable(&r.settings, name)
}

// Zone implements bind.Session.
func (r *run) Zone() *time.Location { return r.settings.zone }

// Function implements bind.Session.
func (r *run) Function(name string) (types.Constant, bool) {
	switch name {
	case "database", "schema":
		if r.database == "" {
			return types.Constant{Type: types.Of(types.Varchar)}, true
		}
		return text(r.database), true
	case "user", "current_user":
		return text(r.user + "@" + r.host), true
	case "version":
		return text(Version), true
	case "connection_id":
		return number(int64(r.id)), true
	case "current_snapshot":
		return number(int64(r.transaction.Snapshot().Commit)), true
	}
	return types.Constant{}, false
}

// set assigns all of the session's variables or none.
func (r *run) set(statement *plan.Set) error {
	next, err := r.assigned(r.Session.settings, statement)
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

func (r *run) assigned(next settings, statement *plan.Set) (settings, error) {
	for _, assignment := range statement.Assignments {
		value, err := r.service.variable(&defaultSettings, assignment.Name)
		if err == nil && assignment.Value != nil {
			value.Type = assignment.Value.Type()
			err = r.runner().Each(r.ctx, plan.NewProject(plan.Dual(), assignment.Value), func(row types.Row) error {
				value.Value = types.CloneRow(row)[0]
				return nil
			})
		}
		if err == nil {
			err = r.assign(&next, assignment.Name, value)
		}
		if err != nil {
			return next, err
		}
	}
	return next, nil
}

func (r *run) assign(s *settings, name string, value types.Constant) error {
	if strings.HasPrefix(name, "@") {
		user := map[string]types.Constant{}
		maps.Copy(user, s.user)
		user[name], s.user = value, user
		return r.checkSize(user)
	}
	target, spelled := variables[name], types.Text(value.Type, value.Value)
	if target.set != nil {
		return target.set(s, spelled)
	}
	current := target.get(r.service, s)
	if only := types.Text(current.Type, current.Value); !among(spelled, only) && !among(spelled, target.synonyms...) {
		return fault.New(fault.Unsupported, "setting %s to anything but %s is not supported", name, only)
	}
	return nil
}

func (r *run) checkSize(user map[string]types.Constant) error {
	const entryBytes = 1 << 10
	size := 0
	for name, value := range user {
		size += entryBytes + len(name) + len(value.Value.Str)
	}
	if size > r.service.MaxStatementBytes {
		return fault.New(fault.Limit, "the user variables together are larger than max_allowed_packet")
	}
	return nil
}
