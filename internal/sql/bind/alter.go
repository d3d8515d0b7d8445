package bind

import (
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// alteration is an ALTER TABLE while it is bound.
type alteration struct {
	*binder
	*plan.Define
	at         syntax.Node
	old, table *catalog.Table
	// key holds the ids of the key columns, which stay right while columns move.
	key []int
	// rewrite is set if the stored rows do not fit the new schema, and rekey if their keys may change too.
	rewrite, rekey bool
	// idle is set if the statement has turned out to leave the schema as it is.
	idle bool
}

func (b *binder) alterTable(s *syntax.AlterTable) *plan.Define {
	old := b.table(s.Name, auth.Alter)
	a := &alteration{binder: b, Define: changing(old), at: s, old: old, table: old.Clone()}
	for _, ordinal := range old.Key {
		a.key = append(a.key, old.Columns[ordinal].ID)
	}
	for _, action := range s.Actions {
		if rename, ok := action.(syntax.RenameTable); ok && rename.Swap && len(s.Actions) == 1 {
			return b.swap(old, rename.Name)
		}
		if tiering, ok := action.(syntax.Tiering); ok && len(s.Actions) == 1 {
			return b.tiering(old, tiering)
		} else if ok {
			fail(tiering, fault.Invalid, "MOVE PARTITION or PUBLISH must be the only clause of its ALTER TABLE")
		}
		a.act(action)
	}
	if a.table.Volume() != old.Volume() {
		fail(s, fault.Unsupported, "changing the %s of a table is not supported; copy its rows to a new table", catalog.StorageVolume)
	}
	if a.idle && len(s.Actions) == 1 || s.Actions == nil {
		return &plan.Define{Writes: a.Writes, Change: catalog.Change{Steps: a.Change.Steps[1:]}}
	}
	b.checkTable(s, a.table)
	a.table.Altered = time.Now().Unix()
	if !a.rewrite {
		return a.Then(catalog.Change{AlterTable: a.table})
	}
	if a.Writes != nil {
		fail(s, fault.Unsupported, "changing both partitions and the types of columns in one ALTER TABLE is not supported")
	}
	b.needOn(s, auth.Select, old.FullName()) // an error would quote a row
	verb := "REPLACE"
	if a.table.FirstNumber = b.Session.NextNumber(old); a.rekey {
		verb = rejecting
	}
	a.Writes = []*plan.Write{b.copying(s, verb, old, staged(a.Define, catalog.Scratch, a.table).Table, nil)}
	swapIn(a.Define, old, a.table)
	return a.Define
}

func (a *alteration) act(action syntax.Action) {
	table := a.table
	switch action := action.(type) {
	case syntax.AddColumn:
		a.addColumn(action.ColumnDefinition)
	case syntax.ModifyColumn:
		a.modifyColumn(action)
	case syntax.SetDefault:
		column := &table.Columns[ordinals(table, []syntax.Name{action.Name})[0]]
		column.Default, column.DefaultExpression = action.Definition.Default, action.Definition.DefaultExpression
	case syntax.DropColumn:
		a.dropColumn(action.Name)
	case syntax.RenameColumn:
		a.renameColumn(action.New, ordinals(table, []syntax.Name{action.Old})[0], action.New.Parts[0])
	case syntax.RenameTable:
		if action.Swap {
			fail(action, fault.Invalid, "SWAP must be the only clause of its ALTER TABLE")
		}
		a.table = a.renamedTable(table, action.Name)
	case syntax.SetProperties:
		if action.Partitions {
			a.setProperties(map[string]string{}, action.Properties, false)
		} else {
			a.setProperties(table.Properties, action.Properties, true)
		}
	case syntax.SetComment:
		table.Comment = action.Comment
	case syntax.SetSortKey:
		table.SortKey = table.Names(ordinals(table, action.Columns))
	case *catalog.Distribution:
		table.Distribution = action
	case syntax.IndexDefinition:
		a.addIndex(table, action)
	case syntax.DropIndex:
		at := slices.IndexFunc(table.Indexes, func(index catalog.Index) bool { return strings.EqualFold(index.Name, action.Parts[0]) })
		if at < 0 {
			fail(action, fault.Invalid, "the table %s has no index %s", table.Name, action.Parts[0])
		}
		table.Indexes = slices.Delete(table.Indexes, at, at+1)
	default:
		a.actOnPartitions(action)
	}
	a.table.Key = nil
	for _, id := range a.key {
		a.table.Key = append(a.table.Key, a.table.OrdinalOf(id))
	}
}

// renamedTable returns a table under another name, which is in the same database unless it says otherwise.
func (b *binder) renamedTable(table *catalog.Table, name syntax.Name) *catalog.Table {
	renamed, full := table.Clone(), b.qualified(name)
	checkName(name, full.Name, maxName)
	if renamed.Name = full.Name; len(name.Parts) > 1 {
		renamed.Database = full.Database
	}
	b.needToMove(name, b.Catalog.NameOf(table.ID), renamed.FullName())
	return renamed
}

func (b *binder) swap(table *catalog.Table, name syntax.Name) *plan.Define {
	first := b.renamedTable(table, name)
	other := b.table(syntax.Name{At: name.At, Parts: []string{first.Database, first.Name}}, auth.Alter)
	if b.needToMove(name, other.FullName(), table.FullName()); other == table {
		fail(name, fault.Invalid, "a table cannot be swapped with itself")
	}
	aside, second := table.Clone(), other.Clone()
	aside.Name, second.Database, second.Name = "\x00", table.Database, table.Name
	define := changing(table)
	define.Change.Steps = append(define.Change.Steps, &changing(other).Change)
	return define.Then(catalog.Change{AlterTable: aside}, catalog.Change{AlterTable: second}, catalog.Change{AlterTable: first})
}

// rename binds RENAME TABLE, whose later pairs see the names that the earlier ones give.
func (b *binder) rename(s *syntax.Rename) *plan.Define {
	define, before := &plan.Define{}, b.Environment
	defer func() { b.Environment = before }()
	for _, pair := range s.Names {
		table, full := b.table(pair[0], auth.Alter), b.qualified(pair[1])
		step := changing(table).Then(catalog.Change{AlterTable: b.renamedTable(table, syntax.Name{At: pair[1].At, Parts: []string{full.Database, full.Name}})})
		var err error
		b.Catalog, err = b.Catalog.Apply(&step.Change, 0)
		check(pair[1], err)
		// The grants have moved with the table.
		b.Access = catalog.Access{Rights: b.Access.Rights.In(&b.Catalog.Accounts), In: b.Catalog, Latest: b.Catalog}
		define.Then(step.Change)
	}
	return define
}

func (a *alteration) addColumn(definition syntax.ColumnDefinition) {
	table := a.table
	addColumn(table, definition)
	last := len(table.Columns) - 1
	column := &table.Columns[last]
	if definition.Primary || definition.Key && table.Model == catalog.PrimaryKey {
		fail(definition, fault.Invalid, "the primary key cannot be changed")
	}
	if definition.Key || table.Model == catalog.AggregateKey && column.Aggregation == "" {
		a.key, a.rewrite = append(a.key, column.ID), a.rewrite || table.Keyed()
	}
	// The rows so far get the default without being touched, unless it differs from row to row.
	if column.Generated != "" || column.AutoIncrement {
		a.rewrite = true
	} else if initial, constant := a.assignment(definition, nil, column, nil).(*plan.Literal); !constant || initial.Value.Valid && (column.Type.IsSketch() || column.Type.Kind == types.Varbinary) {
		a.rewrite = true
	} else if initial.Value.Valid {
		column.Missing = new(types.Text(initial.Of, initial.Value))
	}
	a.place(last, definition)
}

// place moves a column to where its definition says, if it does.
func (a *alteration) place(ordinal int, definition syntax.ColumnDefinition) {
	if !definition.First && definition.After == nil {
		return
	}
	table, column, at := a.table, a.table.Columns[ordinal], 0
	if table.Columns = slices.Delete(table.Columns, ordinal, ordinal+1); definition.After != nil {
		at = ordinals(table, []syntax.Name{*definition.After})[0] + 1
	}
	table.Columns = slices.Insert(table.Columns, at, column)
}

func (a *alteration) modifyColumn(s syntax.ModifyColumn) {
	table := a.table
	ordinal := ordinals(table, []syntax.Name{s.Old})[0]
	a.renameColumn(s, ordinal, s.Name)
	old, column := table.Columns[ordinal], s.Column
	isKey := table.Keyed() && slices.Contains(a.key, old.ID)
	column.ID, column.Missing = old.ID, old.Missing
	column.NotNull = column.NotNull || column.AutoIncrement || isKey && table.Model == catalog.PrimaryKey
	widens := old.Type == column.Type || old.Type.Bare() == column.Type.Bare() && !old.Type.IsNested() && old.Type.Length <= column.Type.Length
	switch {
	case column.Type.Kind == types.Null || s.Primary && !isKey:
		fail(s, fault.Invalid, "the column needs a type, and the primary key cannot be changed")
	case column.Type.Bare() != old.Type.Bare() && table.Partitioning != nil && slices.Contains(schemeOf(s, table).ordinals(), ordinal):
		fail(s, fault.Invalid, "the type of the partition column %s cannot be changed", old.Name)
	case old.Type.Scale > column.Type.Scale && column.Type.IsExact(), old.Type.IsFloat() && column.Type.IsExact(),
		old.Type.Kind == types.Double && column.Type.Kind == types.Float, old.Type.Kind == types.Datetime && column.Type.Kind == types.Date:
		a.Session.Warn(fault.New(fault.BadValue, "the values of %s are rounded to fit %s", old.Name, column.Type))
	}
	if !widens || column.NotNull && !old.NotNull || isKey && column.NotNull != old.NotNull || column.Unsigned && !old.Unsigned ||
		column.AutoIncrement && !old.AutoIncrement || column.Generated != old.Generated {
		a.rewrite, a.rekey, column.Missing = true, a.rekey || isKey, nil
	}
	table.Columns[ordinal] = column
	a.place(ordinal, s.ColumnDefinition)
}

func (a *alteration) renameColumn(at syntax.Node, ordinal int, name string) {
	old := a.table.Columns[ordinal].Name
	a.table.Columns[ordinal].Name = ""
	checkColumnName(at, a.table, name)
	a.table.Columns[ordinal].Name = name
	a.replaceInHints(old, name)
	a.checkExpressions(at)
}

// replaceInHints puts other names, or none, in the place of a column's.
func (a *alteration) replaceInHints(old string, names ...string) {
	for _, list := range hintColumns(a.table) {
		if at := slices.IndexFunc(*list, func(name string) bool { return strings.EqualFold(name, old) }); at >= 0 {
			*list = slices.Concat((*list)[:at], names, (*list)[at+1:])
		}
	}
	a.table.Indexes = slices.DeleteFunc(a.table.Indexes, func(index catalog.Index) bool { return len(index.Columns) == 0 })
}

func (a *alteration) dropColumn(name syntax.Name) {
	table := a.table
	ordinal := ordinals(table, []syntax.Name{name})[0]
	column := table.Columns[ordinal]
	if table.Keyed() && slices.Contains(a.key, column.ID) {
		fail(name, fault.Invalid, "the key column %s cannot be dropped", column.Name)
	}
	table.Columns, table.Dropped = slices.Delete(table.Columns, ordinal, ordinal+1), append(table.Dropped, catalog.Column{ID: column.ID, Type: column.Type})
	a.key = slices.DeleteFunc(a.key, func(id int) bool { return id == column.ID })
	a.replaceInHints(column.Name)
	a.checkExpressions(name)
}

// checkExpressions fails if a generated column or the partitioning has lost a column. A
// later clause could otherwise put another column of that name under them.
func (a *alteration) checkExpressions(name syntax.Node) {
	table := a.table
	for i := range table.Columns {
		if text := table.Columns[i].Generated; text != "" {
			fixed(name, text, rowFields(table, plan.Exprs(outputOf(table.Columns))))
		}
	}
	if table.Partitioning != nil {
		schemeOf(name, table)
	}
}
