package bind

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// Limits on definitions.
const (
	maxDatabaseName = 256
	maxName         = 1024
	maxColumns      = 4096
)

// hints are the properties that change neither results nor retention.
var hints = strings.Fields(`replication_num compression bloom_filter_columns colocate_with enable_persistent_index
	persistent_index_type replicated_storage write_quorum bucket_size fast_schema_evolution storage_format file_bundling
	unique_constraints foreign_key_constraints in_memory`)

func (b *binder) define(statement syntax.Statement) plan.Statement {
	define := &plan.Define{Change: &catalog.Change{}}
	switch s := statement.(type) {
	case *syntax.CreateDatabase:
		define.Change.CreateDatabase, define.Lenient = databaseName(s.Name), s.IfNotExists
		checkName(s, define.Change.CreateDatabase, maxDatabaseName)
	case *syntax.CreateTable:
		define.Change.CreateTable, define.Lenient = b.createTable(s), s.IfNotExists
	case *syntax.CreateView:
		define.Change, define.Lenient = b.createView(s), s.IfNotExists
	case *syntax.Drop:
		switch define.Lenient = s.IfExists; s.Object {
		case syntax.DatabaseObject:
			define.Change.DropDatabase = databaseName(s.Name)
		case syntax.TableObject:
			define.Change.DropTable = new(b.qualified(s.Name))
		case syntax.ViewObject:
			define.Change.DropView = new(b.qualified(s.Name))
		case syntax.CubeObject:
			define.Change.DropCube = new(b.qualified(s.Name))
		}
	}
	// The commit checks this again. Here the error can say where.
	if _, err := b.Catalog.Apply(define.Change, 0); !define.Excuses(err) {
		check(statement, err)
	}
	return define
}

func checkName(at syntax.Node, name string, most int) {
	if utf8.RuneCountInString(name) > most || strings.ContainsRune(name, 0) {
		fail(at, fault.Invalid, "a name may have at most %d characters, and no NUL", most)
	}
}

func (b *binder) createTable(s *syntax.CreateTable) *catalog.Table {
	name := b.qualified(s.Name)
	checkName(s, name.Name, maxName)
	if len(s.Columns) > maxColumns {
		fail(s, fault.Limit, "a table may have at most %d columns", maxColumns)
	}
	table := &catalog.Table{
		Database: name.Database, Name: name.Name, Model: s.Model, Comment: s.Comment,
		Distribution: s.Distribution, Properties: properties(s.Properties),
	}
	for i, definition := range s.Columns {
		column := definition.Column
		b.checkColumn(definition, table)
		column.ID = i + 1
		table.Columns = append(table.Columns, column)
	}
	ordinals(table, s.HashColumns)
	table.Key, table.SortKey = ordinals(table, s.Key), ordinals(table, s.SortKey)
	for i, ordinal := range table.Key {
		column := &table.Columns[ordinal]
		if column.Type.IsFloat() {
			fail(s.Key[i], fault.Invalid, "the key column %s cannot be a %s", column.Name, column.Type)
		}
		if table.Keyed() && s.Columns[ordinal].Nullable {
			fail(s.Key[i], fault.Invalid, "the primary key column %s cannot allow NULL", column.Name)
		}
		column.NotNull = column.NotNull || table.Keyed()
	}
	return table
}

func (b *binder) checkColumn(definition syntax.ColumnDefinition, table *catalog.Table) {
	name := strings.ToLower(definition.Name)
	checkName(definition, name, maxName)
	switch {
	case strings.HasPrefix(name, "__op"), strings.HasPrefix(name, "__row"):
		fail(definition, fault.Invalid, "column names that start with __op or __row are reserved")
	case table.Ordinal(name) >= 0:
		fail(definition, fault.DuplicateColumn, "Duplicate column name '%s'", definition.Name)
	case definition.Default != nil || definition.DefaultNow:
		b.assignment(definition, nil, &definition.Column, nil)
	}
}

func properties(list []syntax.Property) map[string]string {
	kept := map[string]string{}
	for _, property := range list {
		key := strings.ToLower(property.Key)
		if !slices.Contains(hints, key) {
			fail(property, fault.Unsupported, "the property %q is not supported", property.Key)
		}
		kept[key] = property.Value
	}
	return kept
}

func (b *binder) createView(s *syntax.CreateView) *catalog.Change {
	name := b.qualified(s.Name)
	checkName(s, name.Name, maxName)
	properties(s.Properties)
	view := catalog.View{
		Database: name.Database, Name: name.Name, Query: s.Text, QueryDatabase: b.Database, ColumnNames: s.Columns, Comment: s.Comment,
	}
	stored := binder{Environment: Environment{Catalog: b.Catalog, Database: b.Database}}
	if !s.Materialized {
		stored.Session = b.Session
	}
	if len(b.Parameters) > 0 {
		fail(s.Query, fault.Invalid, "a view cannot have parameters")
	}
	query := renamed(s, stored.query(s.Query, nil), s.Columns)
	for i, column := range query.Names {
		if slices.ContainsFunc(query.Names[:i], func(other string) bool { return strings.EqualFold(other, column) }) {
			fail(s.Query, fault.DuplicateColumn, "Duplicate column name '%s'", column)
		}
	}
	switch {
	case s.OrReplace:
		return &catalog.Change{ReplaceView: &view}
	case !s.Materialized:
		return &catalog.Change{CreateView: &view}
	}
	cube := &catalog.Cube{View: view}
	if !plan.Any(query.Root, func(scan *plan.Scan) bool { cube.Table = scan.Table.ID; return true }) {
		fail(s.Query, fault.Invalid, "a materialized view must read a table")
	}
	return &catalog.Change{CreateCube: cube}
}
