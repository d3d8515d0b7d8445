package session

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// noLimit is the sql_select_limit that limits nothing.
const noLimit = math.MaxInt64

// settings are the variables that a session can change. A copy is independent.
type settings struct {
	autocommit, rewrite, shortCircuit, dynamicOverwrite bool
	readOnly, nextReadOnly, allRoles, pushdown          bool
	selectLimit, timeoutSeconds, timeoutMilliseconds    int64
	idleSeconds, memoryBytes, hotPercent, broadcastRows int64
	splitRows                                           int64
	group, warehouse                                    string
	zone                                                *time.Location
	sqlMode                                             string
	mode                                                syntax.Mode
	// others holds the @variables, and those that have no effect. It is replaced, never changed.
	others map[string]types.Constant
}

var defaultSettings = settings{
	autocommit: true, rewrite: true, shortCircuit: true, selectLimit: noLimit, zone: time.UTC, sqlMode: "ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES",
	idleSeconds: 30 * 60, hotPercent: 100, warehouse: catalog.DefaultWarehouse, broadcastRows: 15_000_000, splitRows: 10_000_000,
}

func (s *settings) keep(name string, value types.Constant) {
	others := map[string]types.Constant{}
	maps.Copy(others, s.others)
	others[name], s.others = value, others
}

// globalSettings returns the settings that a session starts with.
func globalSettings(in *catalog.Catalog) settings {
	global := defaultSettings
	for name, value := range in.Globals {
		if found := variables[name]; found.set != nil {
			_ = found.set(&global, name, *value) // SET GLOBAL has checked it
		}
	}
	return global
}

// variable is a system variable.
type variable struct {
	get func(service *Service, s *settings, name string) types.Constant
	// set is nil for a variable that has one value. It may be set to that, or to a synonym.
	set      func(s *settings, name, value string) error
	synonyms []string
	// inert is set if its value is among the others.
	inert bool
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
	return variable{get: func(*Service, *settings, string) types.Constant { return value }, synonyms: synonyms}
}

var (
	truths     = []string{"1", "on", "true"}
	falsehoods = []string{"0", "off", "false"}
)

func flag(field func(*settings) *bool) variable {
	return variable{
		get: func(_ *Service, s *settings, _ string) types.Constant { return number(types.NewBool(*field(s)).Int()) },
		set: func(s *settings, _, value string) error {
			if *field(s) = among(value, truths...); !*field(s) && !among(value, falsehoods...) {
				return fault.New(fault.Invalid, "'%.40s' is neither true nor false", value)
			}
			return nil
		},
	}
}

// amount is a variable that is a whole number. One above most counts as most.
func amount(most uint64, field func(*settings) *int64) variable {
	return variable{
		get: func(_ *Service, s *settings, _ string) types.Constant { return number(*field(s)) },
		set: func(s *settings, name, value string) error {
			n, err := strconv.ParseUint(value, 10, 64)
			if *field(s) = int64(min(n, most)); err != nil {
				return fault.New(fault.Invalid, "%s must be a whole number that is not negative", name)
			}
			return nil
		},
	}
}

// inert is a variable that keeps its value and has no effect. With choices, a value must start with one of them.
func inert(initial types.Constant, choices ...string) variable {
	return variable{
		inert: true,
		get: func(_ *Service, s *settings, name string) types.Constant {
			if value, changed := s.others[name]; changed {
				return value
			}
			return initial
		},
		set: func(s *settings, name, value string) error {
			if choices != nil && !slices.ContainsFunc(choices, func(choice string) bool { return strings.HasPrefix(strings.ToLower(value), choice) }) {
				return fault.New(fault.Unsupported, "setting %s to '%.40s' is not supported", name, value)
			}
			kept := text(value)
			if n, err := strconv.ParseInt(value, 10, 64); err == nil {
				kept = number(n)
			}
			s.keep(name, kept)
			return nil
		},
	}
}

// modes are the parts of sql_mode that are honoured. Freshet is strict whatever it says.
var modes = map[string]syntax.Mode{
	"PIPES_AS_CONCAT": syntax.PipesAsConcat, "SORT_NULLS_LAST": syntax.SortNullsLast, "NO_AUTO_VALUE_ON_ZERO": 0,
	"ONLY_FULL_GROUP_BY": 0, "STRICT_TRANS_TABLES": 0, "STRICT_ALL_TABLES": 0, "TRADITIONAL": 0, "ERROR_IF_OVERFLOW": 0, "IGNORE_SPACE": 0,
	"NO_ZERO_DATE": 0, "NO_ZERO_IN_DATE": 0, "NO_ENGINE_SUBSTITUTION": 0, "NO_AUTO_CREATE_USER": 0, "ERROR_FOR_DIVISION_BY_ZERO": 0,
}

func setSQLMode(s *settings, _, value string) error {
	var names []string
	s.mode = 0
	for name := range strings.FieldsFuncSeq(strings.ToUpper(value), func(r rune) bool { return r == ',' || r == ' ' }) {
		mode, known := modes[name]
		if !known {
			return fault.New(fault.Unsupported, "the sql_mode %.40s is not supported", name)
		}
		if s.mode |= mode; !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if s.sqlMode = strings.Join(names, ","); !slices.Contains(names, "ONLY_FULL_GROUP_BY") {
		s.mode |= syntax.LooseGroups
	}
	return nil
}

func setZone(s *settings, _, value string) (err error) {
	if s.zone = time.UTC; !among(value, "SYSTEM", "UTC") {
		s.zone, err = function.Zone(value)
	}
	return err
}

const (
	aYear = 365 * 24 * 60 * 60
	// tuningVariables are those of StarRocks' and MySQL's that could only make a statement quicker or slower.
	tuningVariables = `exec_mem_limit load_mem_limit pipeline_dop parallel_fragment_exec_instance_num enable_pipeline_engine
		enable_profile enable_spill spill_mode enable_query_cache enable_scan_datacache new_planner_optimize_timeout batch_size chunk_size
		information_schema_stats_expiry query_cache_size query_cache_type sql_big_selects sql_buffer_result`
)

var variables = systemVariables()

func systemVariables() map[string]variable {
	utf8, collation := fixed(text("utf8mb4"), "utf8", "utf8mb3"), fixed(text("utf8mb4_bin"))
	readOnly := flag(func(s *settings) *bool { return &s.readOnly })
	// A snapshot is at least as strict as any level below SERIALIZABLE.
	isolation := inert(text("REPEATABLE-READ"), "repeatable-read", "read-committed", "read-uncommitted")
	all := map[string]variable{
		"autocommit":                       flag(func(s *settings) *bool { return &s.autocommit }),
		"enable_materialized_view_rewrite": flag(func(s *settings) *bool { return &s.rewrite }),
		"enable_short_circuit":             flag(func(s *settings) *bool { return &s.shortCircuit }),
		"dynamic_overwrite":                flag(func(s *settings) *bool { return &s.dynamicOverwrite }),
		activateAllRoles:                   flag(func(s *settings) *bool { return &s.allRoles }),
		syntax.NextReadOnly:                flag(func(s *settings) *bool { return &s.nextReadOnly }),
		"transaction_read_only":            readOnly, "tx_read_only": readOnly,
		"sql_select_limit":         amount(noLimit, func(s *settings) *int64 { return &s.selectLimit }),
		"query_timeout":            amount(aYear, func(s *settings) *int64 { return &s.timeoutSeconds }),
		"max_execution_time":       amount(aYear*1000, func(s *settings) *int64 { return &s.timeoutMilliseconds }),
		"idle_transaction_timeout": amount(aYear, func(s *settings) *int64 { return &s.idleSeconds }),
		"hot_table_cache_percent":  amount(100, func(s *settings) *int64 { return &s.hotPercent }),
		"query_mem_limit":          amount(noLimit, func(s *settings) *int64 { return &s.memoryBytes }),
		"broadcast_row_limit":      amount(noLimit, func(s *settings) *int64 { return &s.broadcastRows }),
		"hot_scan_split_rows":      amount(noLimit, func(s *settings) *int64 { return &s.splitRows }),
		"enable_cache_pushdown":    flag(func(s *settings) *bool { return &s.pushdown }),
		"warehouse": {
			get: func(_ *Service, s *settings, _ string) types.Constant { return text(s.warehouse) },
			set: func(s *settings, _, value string) error { s.warehouse = value; return nil },
		},
		"resource_group": {
			get: func(_ *Service, s *settings, _ string) types.Constant { return text(s.group) },
			set: func(s *settings, _, value string) error { s.group = value; return nil },
		},
		"time_zone":          {get: func(_ *Service, s *settings, _ string) types.Constant { return text(s.zone.String()) }, set: setZone},
		"sql_mode":           {get: func(_ *Service, s *settings, _ string) types.Constant { return text(s.sqlMode) }, set: setSQLMode},
		"max_allowed_packet": {get: func(s *Service, _ *settings, _ string) types.Constant { return number(int64(s.MaxStatementBytes)) }},
		"max_connections":    {get: func(s *Service, _ *settings, _ string) types.Constant { return number(int64(s.MaxConnections)) }},
		"require_secure_transport": {get: func(s *Service, _ *settings, _ string) types.Constant {
			return number(types.NewBool(s.RequireTLS).Int())
		}},

		"version": fixed(text(Version)), "version_comment": fixed(text("Freshet")), "license": fixed(text("Apache License 2.0")),
		"catalog": fixed(text(catalog.BuiltIn)), "system_time_zone": fixed(text("UTC")), "language": fixed(text("english")),
		"lower_case_table_names": fixed(number(0)), "auto_increment_increment": fixed(number(1)), "auto_increment_offset": fixed(number(1)),
		"init_connect": fixed(text("")), "gtid_mode": fixed(text("OFF")), "gtid_executed": fixed(text("")), "default_storage_engine": fixed(text("OLAP")),
		"local_infile": fixed(number(1), truths...), "performance_schema": fixed(number(0)), "read_only": fixed(number(0)), "cbo_eq_base_type": fixed(text("decimal")),
		"sql_safe_updates": fixed(number(0), falsehoods...), "sql_auto_is_null": fixed(number(0), falsehoods...),
		"enable_insert_strict": fixed(number(1), truths...), "sql_quote_show_create": fixed(number(1), truths...),
		"character_set_client": utf8, "character_set_connection": utf8, "character_set_server": utf8, "character_set_database": utf8,
		"character_set_system": utf8, "character_set_results": fixed(text("utf8mb4"), "utf8", "utf8mb3", "binary", "NULL"),
		"collation_server": collation, "collation_database": collation,

		"collation_connection": inert(text("utf8mb4_bin"), "utf8"), "transaction_isolation": isolation, "tx_isolation": isolation,
		"wait_timeout": inert(number(aYear)), "interactive_timeout": inert(number(aYear)), "net_read_timeout": inert(number(60)),
		"net_write_timeout": inert(number(600)), "net_buffer_length": inert(number(16 << 10)), "insert_timeout": inert(number(0)),
		"foreign_key_checks": inert(number(1)), "unique_checks": inert(number(1)), "sql_notes": inert(number(1)), "sql_log_bin": inert(number(0)),
		"group_concat_max_len": inert(number(math.MaxInt32)), "optimizer_switch": inert(text("")), "max_statement_time": fixed(number(0)),
		"session_track_system_variables": inert(text("")), "session_track_schema": inert(number(0)),
	}
	for name := range strings.FieldsSeq(tuningVariables) {
		all[name] = inert(number(0))
	}
	return all
}
