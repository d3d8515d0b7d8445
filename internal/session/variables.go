package session

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Version is the MySQL version that clients are told.
const Version = "8.0.33"

// settings are the variables that a session can change.
type settings struct {
	autocommit, rewrite, shortCircuit bool
}

var defaultSettings = settings{autocommit: true, rewrite: true, shortCircuit: true}

func (s *settings) flag(name string) *bool {
	switch name {
	case "autocommit":
		return &s.autocommit
	case "enable_materialized_view_rewrite":
		return &s.rewrite
	case "enable_short_circuit":
		return &s.shortCircuit
	}
	return nil
}

func text(value string) types.Constant {
	return types.Constant{Type: types.Of(types.Varchar), Value: types.NewString(value)}
}

func number(value int64) types.Constant {
	return types.Constant{Type: types.Of(types.BigInt), Value: types.NewInt(value)}
}

// fixed is a variable that has one value. It may be set to that, or to something that means the same.
type fixed struct {
	value    types.Constant
	synonyms []string
}

var (
	utf8Names = fixed{text("utf8mb4"), []string{"utf8", "utf8mb3", "NULL"}}
	utcNames  = fixed{text("UTC"), []string{"+00:00", "Etc/UTC", "SYSTEM"}}

	fixedVariables = map[string]fixed{
		"version":                  {value: text(Version)},
		"version_comment":          {value: text("Freshet")},
		"lower_case_table_names":   {value: number(0)},
		"auto_increment_increment": {value: number(1)},
		"transaction_isolation":    {value: text("REPEATABLE-READ")},
		"tx_isolation":             {value: text("REPEATABLE-READ")},
		"sql_mode":                 {value: text("ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES")},
		"time_zone":                utcNames,
		"system_time_zone":         utcNames,
		"character_set_client":     utf8Names,
		"character_set_connection": utf8Names,
		"character_set_results":    utf8Names,
		"character_set_server":     utf8Names,
		"character_set_database":   utf8Names,
		"collation_connection":     {value: text("utf8mb4_bin")},
		"collation_server":         {value: text("utf8mb4_bin")},
	}
)

// Variable implements bind.Session.
func (r *run) Variable(name string) (types.Constant, error) {
	if flag := r.settings.flag(name); flag != nil {
		return number(types.NewBool(*flag).Int()), nil
	}
	if name == "max_allowed_packet" {
		return number(int64(r.service.MaxStatementBytes)), nil
	}
	variable, ok := fixedVariables[name]
	if !ok {
		return types.Constant{}, fault.New(fault.UnknownVariable, "Unknown system variable '%s'", name)
	}
	return variable.value, nil
}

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

// set assigns all of the variables or none.
func (r *run) set(statement *plan.Set) error {
	next := r.settings
	for _, assignment := range statement.Assignments {
		value, err := r.settingValue(assignment)
		if err == nil {
			err = r.assign(&next, assignment.Name, value)
		}
		if err != nil {
			return err
		}
	}
	resumed := next.autocommit && !r.settings.autocommit
	if r.settings = next; resumed {
		r.end()
		return r.commit(r.ctx)
	}
	return nil
}

func (r *run) settingValue(assignment plan.Assignment) (string, error) {
	defaults := run{Session: &Session{service: r.service, settings: defaultSettings}}
	initial, err := defaults.Variable(assignment.Name)
	value := types.Text(initial.Type, initial.Value)
	if err != nil || assignment.Value == nil {
		return value, err
	}
	err = r.runner().Each(r.ctx, plan.NewProject(plan.Dual(), assignment.Value), func(row types.Row) error {
		value = strings.Clone(types.Text(assignment.Value.Type(), row[0]))
		return nil
	})
	return value, err
}

func (r *run) assign(s *settings, name, value string) error {
	among := func(choices ...string) bool {
		return slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(choice, value) })
	}
	flag := s.flag(name)
	if flag == nil {
		current, _ := r.Variable(name)
		if only := types.Text(current.Type, current.Value); !among(only) && !among(fixedVariables[name].synonyms...) {
			return fault.New(fault.Unsupported, "setting %s to anything but %s is not supported", name, only)
		}
		return nil
	}
	if *flag = among("1", "on", "true"); !*flag && !among("0", "off", "false") {
		return fault.New(fault.Invalid, "Variable '%s' can't be set to the value of '%.40s'", name, value)
	}
	return nil
}
