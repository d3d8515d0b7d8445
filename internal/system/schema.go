package system

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	catalogName  = "def" // as MySQL has it
	characterSet = "utf8mb4"
	collation    = "utf8mb4_bin"

	ofTable      = "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME "
	ofConstraint = "CONSTRAINT_CATALOG CONSTRAINT_SCHEMA CONSTRAINT_NAME "
	ofVariable   = "VARIABLE_NAME VARIABLE_VALUE"
	ofSession    = " CHARACTER_SET_CLIENT COLLATION_CONNECTION DATABASE_COLLATION"
)

func informationSchema() map[string]table {
	return map[string]table{
		"schemata": {"CATALOG_NAME SCHEMA_NAME DEFAULT_CHARACTER_SET_NAME DEFAULT_COLLATION_NAME SQL_PATH DEFAULT_ENCRYPTION", schemata},
		"tables": {ofTable + `TABLE_TYPE ENGINE VERSION# ROW_FORMAT TABLE_ROWS# AVG_ROW_LENGTH# DATA_LENGTH# MAX_DATA_LENGTH# INDEX_LENGTH# DATA_FREE#
			AUTO_INCREMENT# CREATE_TIME@ UPDATE_TIME@ CHECK_TIME@ TABLE_COLLATION CHECKSUM# CREATE_OPTIONS TABLE_COMMENT`, tableRows},
		"columns": {ofTable + `COLUMN_NAME ORDINAL_POSITION# COLUMN_DEFAULT IS_NULLABLE DATA_TYPE CHARACTER_MAXIMUM_LENGTH# CHARACTER_OCTET_LENGTH#
			NUMERIC_PRECISION# NUMERIC_SCALE# DATETIME_PRECISION# CHARACTER_SET_NAME COLLATION_NAME COLUMN_TYPE COLUMN_KEY EXTRA PRIVILEGES
			COLUMN_COMMENT GENERATION_EXPRESSION SRS_ID# COLUMN_SIZE# DECIMAL_DIGITS#`, columnRows},
		"statistics": {ofTable + `NON_UNIQUE# INDEX_SCHEMA INDEX_NAME SEQ_IN_INDEX# COLUMN_NAME COLLATION CARDINALITY# SUB_PART# PACKED NULLABLE
			INDEX_TYPE COMMENT INDEX_COMMENT IS_VISIBLE EXPRESSION`, eachTable(statistics)},
		"table_constraints": {ofConstraint + "TABLE_SCHEMA TABLE_NAME CONSTRAINT_TYPE ENFORCED", eachTable(constraints)},
		"key_column_usage": {ofConstraint + ofTable + `COLUMN_NAME ORDINAL_POSITION# POSITION_IN_UNIQUE_CONSTRAINT# REFERENCED_TABLE_SCHEMA
			REFERENCED_TABLE_NAME REFERENCED_COLUMN_NAME`, eachTable(keyColumns)},
		"partitions": {ofTable + `PARTITION_NAME PARTITION_ORDINAL_POSITION# PARTITION_METHOD PARTITION_EXPRESSION PARTITION_DESCRIPTION SUBPARTITION_NAME
			SUBPARTITION_ORDINAL_POSITION# SUBPARTITION_METHOD SUBPARTITION_EXPRESSION TABLE_ROWS# AVG_ROW_LENGTH# DATA_LENGTH# MAX_DATA_LENGTH#
			INDEX_LENGTH# DATA_FREE# CREATE_TIME@ UPDATE_TIME@ CHECK_TIME@ CHECKSUM# PARTITION_COMMENT NODEGROUP TABLESPACE_NAME`, eachTable(partitions)},
		"tables_config": {`TABLE_SCHEMA TABLE_NAME TABLE_ENGINE TABLE_MODEL PRIMARY_KEY PARTITION_KEY DISTRIBUTE_KEY DISTRIBUTE_TYPE DISTRIBUTE_BUCKET#
			SORT_KEY PROPERTIES TABLE_ID#`, eachTable(configuration)},
		"views": {ofTable + "VIEW_DEFINITION CHECK_OPTION IS_UPDATABLE DEFINER SECURITY_TYPE CHARACTER_SET_CLIENT COLLATION_CONNECTION", views},
		"materialized_views": {`MATERIALIZED_VIEW_ID# TABLE_SCHEMA TABLE_NAME REFRESH_TYPE IS_ACTIVE INACTIVE_REASON LAST_REFRESH_TIME@ TABLE_ROWS# DATA_LENGTH#
			CHANGE_SET_ROWS# FOLD_US# HITS# MATERIALIZED_VIEW_DEFINITION`, cubes},
		"processlist": {"ID# USER HOST DB COMMAND TIME# STATE INFO RESOURCE_GROUP", processes},
		"query_log": {`QUERY_ID START_TIME@ CONNECTION_ID# USER HOST DB RESOURCE_GROUP STATEMENT DURATION_US# QUEUED_US# ROW_COUNT# ERROR_CODE# ERROR
			TABLES PARTITIONS CUBES WAREHOUSE`, queries},
		"tasks":             {taskColumns, eachTask(tasks)},
		"task_runs":         {taskRunColumns, eachTask(taskRuns)},
		"audit_log":         {"TIME@ EVENT USER VIA HOST CONNECTION_ID# DB DETAIL ERROR_CODE# ERROR", auditEvents},
		"session_variables": {ofVariable, variables(false)},
		"global_variables":  {ofVariable, variables(true)},
		"global_status":     {ofVariable, status},
		"engines": {"ENGINE SUPPORT COMMENT TRANSACTIONS XA SAVEPOINTS", fixedRows(
			[]any{"OLAP", "DEFAULT", "Tables in StarRocks' style", "YES", "NO", "YES"}, []any{"InnoDB", "YES", "The same store, in MySQL's style", "YES", "NO", "YES"})},
		"character_sets": {"CHARACTER_SET_NAME DEFAULT_COLLATE_NAME DESCRIPTION MAXLEN#", fixedRows([]any{characterSet, collation, "UTF-8 Unicode", 4})},
		"collations":     {"COLLATION_NAME CHARACTER_SET_NAME ID# IS_DEFAULT IS_COMPILED SORTLEN#", fixedRows([]any{collation, characterSet, 46, "Yes", "Yes", 1})},

		"referential_constraints": {columns: ofConstraint + `UNIQUE_CONSTRAINT_CATALOG UNIQUE_CONSTRAINT_SCHEMA UNIQUE_CONSTRAINT_NAME MATCH_OPTION
			UPDATE_RULE DELETE_RULE TABLE_NAME REFERENCED_TABLE_NAME`},
		"check_constraints": {columns: ofConstraint + "CHECK_CLAUSE"},
		"triggers": {columns: `TRIGGER_CATALOG TRIGGER_SCHEMA TRIGGER_NAME EVENT_MANIPULATION EVENT_OBJECT_CATALOG EVENT_OBJECT_SCHEMA EVENT_OBJECT_TABLE
			ACTION_ORDER# ACTION_CONDITION ACTION_STATEMENT ACTION_ORIENTATION ACTION_TIMING CREATED@ SQL_MODE DEFINER` + ofSession},
		"routines": {columns: `SPECIFIC_NAME ROUTINE_CATALOG ROUTINE_SCHEMA ROUTINE_NAME ROUTINE_TYPE DATA_TYPE DTD_IDENTIFIER ROUTINE_BODY ROUTINE_DEFINITION
			IS_DETERMINISTIC SQL_DATA_ACCESS SECURITY_TYPE CREATED@ LAST_ALTERED@ SQL_MODE ROUTINE_COMMENT DEFINER` + ofSession},
		"parameters": {columns: `SPECIFIC_CATALOG SPECIFIC_SCHEMA SPECIFIC_NAME ORDINAL_POSITION# PARAMETER_MODE PARAMETER_NAME DATA_TYPE
			CHARACTER_MAXIMUM_LENGTH# CHARACTER_OCTET_LENGTH# NUMERIC_PRECISION# NUMERIC_SCALE# DATETIME_PRECISION# DTD_IDENTIFIER ROUTINE_TYPE`},
		"events": {columns: "EVENT_CATALOG EVENT_SCHEMA EVENT_NAME DEFINER EVENT_DEFINITION EVENT_TYPE STATUS CREATED@ EVENT_COMMENT"},
		"files": {columns: "FILE_ID# FILE_NAME FILE_TYPE TABLESPACE_NAME " + ofTable + `LOGFILE_GROUP_NAME ENGINE TOTAL_EXTENTS# EXTENT_SIZE# INITIAL_SIZE#
			MAXIMUM_SIZE# STATUS EXTRA`},
		"column_statistics": {columns: "SCHEMA_NAME TABLE_NAME COLUMN_NAME HISTOGRAM"},
		"table_privileges":  {"GRANTEE " + ofTable + "PRIVILEGE_TYPE IS_GRANTABLE", tablePrivileges},
		"column_privileges": {columns: "GRANTEE " + ofTable + "COLUMN_NAME PRIVILEGE_TYPE IS_GRANTABLE"},
		"keywords":          {"WORD RESERVED#", keywords},
	}
}

func schemata(s *Source, add emit) error {
	for _, name := range s.databases() {
		add(catalogName, name, characterSet, collation, nil, "NO")
	}
	return nil
}

func engineOf(t *catalog.Table) string {
	if t.MySQL {
		return "InnoDB"
	}
	return "OLAP"
}

func tableRows(s *Source, add emit) error {
	for _, r := range s.relations() {
		if r.table == nil {
			kind, comment := "SYSTEM VIEW", ""
			if r.view != nil {
				kind, comment = "VIEW", r.view.Comment
			} else if r.isExternal {
				kind = "BASE TABLE"
			}
			add(append(append([]any{catalogName, r.Database, r.Name.Name, kind}, make([]any, 16)...), comment)...)
			continue
		}
		stored := s.Snapshot.Table(r.table.ID)
		count, bytes := stored.Visible.Len(), stored.Bytes()
		numbered := slices.ContainsFunc(r.table.Columns, func(column catalog.Column) bool { return column.AutoIncrement })
		add(catalogName, r.Database, r.Name.Name, "BASE TABLE", engineOf(r.table), 10, "Dynamic", count, bytes/max(count, 1), bytes, 0, 0, 0,
			when(numbered, stored.NextNumber()), time.Unix(r.table.Created, 0), nil, nil, collation, nil, "", r.table.Comment)
	}
	return nil
}

// schemaOf returns a table's schema, or one that has a view's columns. A view whose tables have changed under it may have none.
func (s *Source) schemaOf(r relation) *catalog.Table {
	if r.table != nil {
		return r.table
	} else if r.external != nil {
		return r.external.Schema
	} else if r.isExternal {
		return &catalog.Table{}
	}
	query, schema := tables[r.Name.Name].output(), &catalog.Table{}
	if r.view != nil {
		query, _ = bind.ViewColumns(r.view, s.environment())
	}
	for i := 0; query != nil && i < len(query.Names); i++ {
		schema.Columns = append(schema.Columns, catalog.Column{Name: query.Names[i], Type: bind.Storable(query.Root.Columns()[i].Of)})
	}
	return schema
}

var (
	keyKinds   = map[catalog.Model]string{catalog.PrimaryKey: "PRI", catalog.DuplicateKey: "DUP", catalog.UniqueKey: "UNI", catalog.AggregateKey: "AGG"}
	precisions = map[types.Kind]int{
		types.Boolean: 3, types.TinyInt: 3, types.SmallInt: 5, types.Int: 10, types.BigInt: 19, types.LargeInt: 39, types.Float: 12, types.Double: 22,
	}
)

func columnRows(s *Source, add emit) error {
	for _, r := range s.relations() {
		schema, privileges := s.schemaOf(r), s.columnPrivileges(r.Name)
		for i := range schema.Columns {
			column := &schema.Columns[i]
			t, declared, key := column.Type, syntax.ColumnType(column), ""
			if t.Kind == types.Boolean {
				declared = "tinyint(1)"
			}
			if slices.Contains(schema.Key, i) {
				key = keyKinds[schema.Model]
			}
			initial := when(column.DefaultExpression != "", column.DefaultExpression)
			if column.Default != nil {
				initial = *column.Default
			}
			kind := strings.FieldsFunc(declared, func(r rune) bool { return strings.ContainsRune("(< ", r) })[0]
			length, precision := when(t.Length > 0, int(t.Length)), cmp.Or(int(t.Precision), precisions[t.Kind])
			add(catalogName, r.Database, r.Name.Name, column.Name, i+1, initial, yesOrNo(!column.NotNull), kind, length, length,
				when(precision > 0, precision), when(precision > 0 && !t.IsFloat(), int(t.Scale)), when(t.Kind == types.Datetime, 6),
				when(t.IsString(), characterSet), when(t.IsString(), collation), declared, key, extra(column), privileges, column.Comment, column.Generated,
				nil, cmp.Or(length, when(precision > 0, precision)), when(precision > 0 && !t.IsFloat(), int(t.Scale)))
		}
	}
	return nil
}

func extra(column *catalog.Column) string {
	switch {
	case column.AutoIncrement:
		return "auto_increment"
	case column.Generated != "":
		return "STORED GENERATED"
	case column.OnUpdate != "":
		return "on update " + column.OnUpdate
	}
	return column.Aggregation
}

// uniqueKey lists the key's columns, if no two rows have the same values in them.
func uniqueKey(t *catalog.Table) []string {
	if !t.Keyed() {
		return nil
	}
	return t.Names(t.Key)
}

func statistics(s *Source, t *catalog.Table, add emit) {
	for i, index := range append([]catalog.Index{{Name: "PRIMARY", Columns: uniqueKey(t)}}, t.Indexes...) {
		for place, name := range index.Columns {
			nullable := strings.TrimSuffix(yesOrNo(!t.Columns[t.Ordinal(name)].NotNull), "NO")
			add(catalogName, t.Database, t.Name, min(i, 1), t.Database, index.Name, place+1, name, "A",
				when(i == 0, s.Snapshot.Table(t.ID).Visible.Len()), nil, nil, nullable, cmp.Or(index.Using, "BTREE"), "", index.Comment, "YES")
		}
	}
}

func constraints(_ *Source, t *catalog.Table, add emit) {
	if t.Keyed() {
		add(catalogName, t.Database, "PRIMARY", t.Database, t.Name, "PRIMARY KEY", "YES")
	}
}

func keyColumns(_ *Source, t *catalog.Table, add emit) {
	for i, name := range uniqueKey(t) {
		add(catalogName, t.Database, "PRIMARY", catalogName, t.Database, t.Name, name, i+1)
	}
}

func partitions(_ *Source, t *catalog.Table, add emit) {
	p := t.Partitioning
	if p == nil || len(p.Partitions) == 0 {
		add(catalogName, t.Database, t.Name)
		return
	}
	for i, partition := range p.Partitions {
		add(catalogName, t.Database, t.Name, partition.Name, i+1, p.Kind, strings.Join(p.Expressions, ", "), syntax.PartitionValues(partition))
	}
}

var modelNames = map[catalog.Model]string{
	catalog.PrimaryKey: "PRIMARY_KEYS", catalog.DuplicateKey: "DUP_KEYS", catalog.UniqueKey: "UNIQUE_KEYS", catalog.AggregateKey: "AGG_KEYS",
}

func configuration(_ *Source, t *catalog.Table, add emit) {
	partitioning, distribution, kind := cmp.Or(t.Partitioning, &catalog.Partitioning{}), cmp.Or(t.Distribution, &catalog.Distribution{}), "RANDOM"
	if distribution.Columns != nil {
		kind = "HASH"
	}
	properties, _ := json.Marshal(t.Clone().Properties) // strings cannot fail
	add(t.Database, t.Name, engineOf(t), modelNames[t.Model], syntax.QuoteNames(uniqueKey(t)), strings.Join(partitioning.Expressions, ", "),
		syntax.QuoteNames(distribution.Columns), kind, distribution.Buckets, syntax.QuoteNames(t.SortKey), string(properties), int64(t.ID))
}

func views(s *Source, add emit) error {
	for _, r := range s.relations() {
		if r.view != nil {
			query, definer, security := "", "", "DEFINER"
			if bind.Discloses(r.view, s.environment()) {
				query, definer = r.view.Query, r.view.Definer.Object().Name
			}
			if r.view.Invoker {
				security = "INVOKER"
			}
			add(catalogName, r.Database, r.Name.Name, query, "NONE", "NO", definer, security, characterSet, collation)
		}
	}
	return nil
}

func cubes(s *Source, add emit) error {
	for _, r := range s.relations() {
		view := s.Snapshot.Catalog.Cube(r.Database, r.Name.Name)
		if view == nil || r.view == nil {
			continue
		}
		kind, status := "SYNC", s.Cubes.Status(view.ID)
		var refreshed any
		if view.Result != nil {
			rows := s.Snapshot.Table(view.Result.ID)
			if kind, status.Cells, status.Bytes = "MANUAL", rows.Visible.Len(), rows.Bytes(); view.Refresh.Automatic {
				kind = "ASYNC"
			}
		}
		if view.Refreshed != nil {
			refreshed = view.Refreshed.At
		}
		disclosed := bind.Discloses(r.view, s.environment())
		// A problem may quote a row, and the sizes count rows that the view's query leaves out.
		open := disclosed && !slices.ContainsFunc(view.Tables, func(name catalog.Name) bool { return !s.reads(name) })
		add(int64(view.ID), r.Database, r.Name.Name, kind, status.Problem == nil, when(open && status.Problem != nil, status.Problem), refreshed,
			when(open, status.Cells), when(open, status.Bytes), when(open, status.Changes), status.FoldTime.Microseconds(), status.Hits, when(disclosed, view.Query))
	}
	return nil
}

func variables(global bool) func(*Source, emit) error {
	return func(s *Source, add emit) error {
		values := s.Variables(global)
		for _, name := range slices.Sorted(maps.Keys(values)) {
			add(name, values[name])
		}
		return nil
	}
}

func status(s *Source, add emit) error {
	add("Cache_bytes_fetched", uint64(s.Lake.Cache.Misses.Load()))
	add("Cache_bytes_found", uint64(s.Lake.Cache.Hits.Load()))
	add("Cache_bytes_loaded", uint64(s.Lake.Cache.Loads.Load()))
	add("Cache_bytes_used", uint64(s.Lake.Cache.Used()))
	add("Cache_size", uint64(s.Lake.Cache.Capacity()))
	add("Threads_connected", uint(len(s.Processes())))
	add("Uptime", uint(time.Since(s.Started).Seconds()))
	return nil
}

func keywords(_ *Source, add emit) error {
	for _, word := range syntax.Reserved() {
		add(strings.ToUpper(word), 1)
	}
	return nil
}
