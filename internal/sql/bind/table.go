package bind

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

func (b *binder) createTable(s *syntax.CreateTable) *plan.Define {
	name := b.qualified(s.Name)
	checkName(s, name.Name, maxName)
	b.needIn(s, auth.CreateTable, name.Database)
	if b.excused(s, b.Catalog.CheckFree(name.Database, name.Name), s.IfNotExists, fault.TableExists) {
		return &plan.Define{}
	}
	var table *catalog.Table
	var query *plan.Query
	switch {
	case s.Like != nil:
		table = b.table(*s.Like, auth.Select).Clone()
		table.FirstNumber, table.Altered, table.Previous = 0, 0, 0
	case s.As != nil:
		query = b.query(s.As, nil)
		table = b.newTable(s, columnsFor(s, query))
	default:
		table = b.newTable(s, s.Columns)
	}
	table.Database, table.Name, table.Created = name.Database, name.Name, time.Now().Unix()
	b.giveVolume(s, table)
	define := &plan.Define{}
	if query == nil {
		return define.Then(catalog.Change{CreateTable: table})
	}
	staged(define, catalog.Scratch, table)
	define.Counted = b.insertInto(&insertion{Insert: &syntax.Insert{At: s.At, Verb: "INSERT", Source: s.As}, table: table, numbers: table}, query)
	define.Writes = []*plan.Write{define.Counted}
	return define.Then(catalog.Change{RestoreTable: table})
}

// columnsFor returns the columns of a table that is made from a query.
func columnsFor(s *syntax.CreateTable, query *plan.Query) []syntax.ColumnDefinition {
	columns := slices.Clone(s.Columns)
	if columns == nil {
		for _, name := range query.Names {
			columns = append(columns, syntax.ColumnDefinition{At: s.As.At, Name: name})
		}
	}
	if len(columns) != len(query.Names) {
		fail(s, fault.ColumnCount, "%d names are given for %d columns", len(columns), len(query.Names))
	}
	for i, column := range query.Root.Columns() {
		// A string keeps its length only if it comes straight from a table.
		t := column.Of
		if query.Origins == nil || query.Origins[i].Table == nil {
			t = t.Bare()
		}
		columns[i].Type = cmp.Or(columns[i].Type, Storable(t))
	}
	return columns
}

// Storable returns the type of a column that holds computed values.
func Storable(t types.Type) types.Type {
	switch {
	case t.IsNested():
		return t.WithFields(func(_ int, field types.Type) types.Type { return Storable(field) })
	case t.Kind == types.Null:
		return types.Of(types.Boolean)
	case t.IsString() || t.Kind == types.Varbinary:
		t.Length = cmp.Or(t.Length, types.MaxVarcharBytes)
	}
	return t.AsDeclared()
}

func (b *binder) newTable(s *syntax.CreateTable, columns []syntax.ColumnDefinition) *catalog.Table {
	table := &catalog.Table{
		Name: b.qualified(s.Name).Name, Model: s.Model, MySQL: s.MySQL, Comment: s.Comment,
		Distribution: s.Distribution, FirstNumber: s.FirstNumber, Properties: map[string]string{},
	}
	for _, definition := range columns {
		addColumn(table, definition)
	}
	// StarRocks takes the columns without an aggregate as the key.
	if table.Key = ordinals(table, s.Key); s.Key == nil && slices.ContainsFunc(table.Columns, isAggregated) {
		table.Model, table.Key = catalog.AggregateKey, slices.DeleteFunc(allOrdinals(table), func(i int) bool { return isAggregated(table.Columns[i]) })
	}
	for _, ordinal := range table.Key {
		if table.Model == catalog.PrimaryKey && columns[ordinal].Nullable {
			fail(columns[ordinal], fault.Invalid, "the primary key column %s cannot allow NULL", columns[ordinal].Name)
		}
		table.Columns[ordinal].NotNull = table.Columns[ordinal].NotNull || table.Model == catalog.PrimaryKey
	}
	if s.SortKey != nil {
		table.SortKey = table.Names(ordinals(table, s.SortKey))
	}
	for _, index := range s.Indexes {
		b.addIndex(table, index)
	}
	for _, clause := range s.Inert {
		b.warnInert(clause)
	}
	b.setProperties(table.Properties, s.Properties, true)
	if s.Partitioning != nil {
		table.Partitioning = &catalog.Partitioning{Kind: s.Partitioning.Kind, Expressions: s.Partitioning.Expressions}
		checkPartitioning(s.Partitioning, table)
		// Automatic partitions need not be made ahead.
		for scheme, i := schemeOf(s.Partitioning, table), 0; scheme.Kind != "" && i < len(s.Partitioning.Partitions); i++ {
			scheme.Partitions = append(scheme.Partitions, b.declared(scheme, s.Partitioning.Partitions[i])...)
		}
	}
	b.checkTable(s, table)
	return table
}

func isAggregated(column catalog.Column) bool { return column.Aggregation != "" }

func checkColumnName(at syntax.Node, table *catalog.Table, name string) {
	checkName(at, name, maxName)
	if lower := strings.ToLower(name); strings.HasPrefix(lower, "__op") || strings.HasPrefix(lower, "__row") {
		fail(at, fault.Invalid, "column names that start with __op or __row are reserved")
	}
	if table.Ordinal(name) >= 0 {
		fail(at, fault.DuplicateColumn, "Duplicate column name '%s'", name)
	}
}

func addColumn(table *catalog.Table, definition syntax.ColumnDefinition) {
	column := definition.Column
	checkColumnName(definition, table, column.Name)
	if column.ID = len(table.Columns) + len(table.Dropped) + 1; len(table.Columns) >= maxColumns {
		fail(definition, fault.Limit, "a table may have at most %d columns", maxColumns)
	}
	if column.Type.Kind == types.Null {
		fail(definition, fault.Syntax, "syntax error: the column %s needs a type", column.Name)
	}
	column.NotNull = column.NotNull || column.AutoIncrement
	table.Columns = append(table.Columns, column)
}

func (b *binder) addIndex(table *catalog.Table, definition syntax.IndexDefinition) {
	index := definition.Index
	index.Name = cmp.Or(index.Name, fmt.Sprint(index.Columns[0], "_", len(table.Indexes)+1))
	if slices.ContainsFunc(table.Indexes, func(other catalog.Index) bool { return strings.EqualFold(other.Name, index.Name) }) {
		fail(definition, fault.Invalid, "Duplicate key name '%s'", index.Name)
	}
	table.Indexes = append(table.Indexes, index)
	b.warnInert("the index " + index.Name)
}

// checkTable checks that all parts of a schema agree.
func (b *binder) checkTable(at syntax.Node, table *catalog.Table) {
	numbered := 0
	for i := range table.Columns {
		if b.checkColumn(at, table, i); table.Columns[i].AutoIncrement {
			numbered++
		}
	}
	if numbered > 1 || len(table.Columns) == 0 || table.Keyed() && len(table.Key) == 0 {
		fail(at, fault.Invalid, "a table needs a column, a key if its model has one, and at most one AUTO_INCREMENT")
	}
	for _, name := range table.SortKey {
		function.Orderable(&plan.Column{Of: table.Columns[ordinalOf(at, table, name)].Type})
	}
	for _, names := range hintColumns(table) {
		for _, name := range *names {
			ordinalOf(at, table, name)
		}
	}
	if table.Partitioning != nil {
		checkPartitioning(at, table)
	}
	b.checkRetention(at, table)
	b.checkTiering(at, table)
	_, err := table.History()
	check(at, err)
}

// hintColumns returns the lists of names in a table's physical hints, so that each can be replaced.
func hintColumns(table *catalog.Table) []*[]string {
	lists := []*[]string{&table.SortKey}
	if table.Distribution != nil {
		table.Distribution = new(*table.Distribution)
		lists = append(lists, &table.Distribution.Columns)
	}
	for i := range table.Indexes {
		lists = append(lists, &table.Indexes[i].Columns)
	}
	return lists
}

func (b *binder) checkColumn(at syntax.Node, table *catalog.Table, ordinal int) {
	column, isKey := &table.Columns[ordinal], slices.Contains(table.Key, ordinal)
	t, hasDefault := column.Type, column.Default != nil || column.DefaultExpression != ""
	problem := ""
	switch aggregation := column.Aggregation; {
	case isKey && (t.IsFloat() || !t.IsScalar() && t.Kind != types.Varbinary):
		problem = "is in the key, and so cannot be a " + t.String()
	case isKey && table.Keyed() && (column.Generated != "" || column.OnUpdate != ""):
		problem = "is in the key, and so cannot be computed"
	case (aggregation != "") != (table.Model == catalog.AggregateKey && !isKey):
		problem = "must have an aggregate if, and only if, it is outside the key of an AGGREGATE KEY table"
	case aggregation == "SUM" && !t.IsExact() && !t.IsFloat(), (aggregation == "MIN" || aggregation == "MAX") && !t.IsScalar(),
		strings.HasSuffix(aggregation, "_UNION") && !strings.EqualFold(aggregation, t.String()+"_UNION"):
		problem = "is a " + t.String() + ", which " + aggregation + " does not take"
	case column.AutoIncrement && (!t.IsInteger() || hasDefault || column.Generated != "" || aggregation != ""):
		problem = "has AUTO_INCREMENT, and so must be an integer with no other source of values"
	case column.Generated != "" && (hasDefault || aggregation != ""):
		problem = "is generated, and so cannot have a default or an aggregate"
	case column.Unsigned && !t.IsExact() && !t.IsFloat():
		problem = "is not a number, and so cannot be UNSIGNED"
	}
	if problem != "" {
		fail(at, fault.Invalid, "the column %s %s", column.Name, problem)
	}
	if hasDefault {
		b.assignment(at, nil, column, nil)
	}
	if column.OnUpdate != "" {
		assign(at, b.kept(at, column.OnUpdate, &scope{}), column)
	}
	if column.Generated != "" {
		assign(at, fixed(at, column.Generated, plainFields(table, plan.Exprs(outputOf(table.Columns)))), column)
	}
}
