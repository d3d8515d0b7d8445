package bind

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/auth"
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
	unique_constraints foreign_key_constraints in_memory default.replication_num enable_async_write_back storage_medium
	storage_cooldown_time datacache.enable datacache.partition_duration dynamic_partition.buckets`)

// rules are the properties that have an effect on a table. One that is listed with a value is honoured only with that.
var rules = strings.Fields(strings.Join([]string{
	catalog.HistoryRetention, catalog.StorageVolume, catalog.Cooldown, catalog.SyncInterval, catalog.LakeRetention, liveNumber, retentionCondition,
}, " ") + ` dynamic_partition.enable dynamic_partition.time_unit
	dynamic_partition.start dynamic_partition.end dynamic_partition.prefix dynamic_partition.history_partition_num
	dynamic_partition.start_day_of_week=1 dynamic_partition.start_day_of_month=1`)

func (b *binder) define(statement syntax.Statement) plan.Statement {
	var define *plan.Define
	switch s := statement.(type) {
	case *syntax.CreateDatabase:
		name := b.databaseName(s.Name)
		checkName(s, name, maxDatabaseName)
		b.need(s, auth.CreateDatabase, catalog.TheCatalog)
		define = b.lenient(s, catalog.Change{CreateDatabase: name}, s.IfNotExists, fault.DatabaseExists)
	case *syntax.CreateTable:
		define = b.createTable(s)
	case *syntax.CreateView:
		define = b.createView(s)
	case *syntax.RefreshView:
		define = b.refreshView(s)
	case *syntax.AlterTable:
		define = b.alterTable(s)
	case *syntax.Rename:
		define = b.rename(s)
	case *syntax.Truncate:
		define = b.truncate(s)
	case *syntax.Drop:
		define = b.drop(s)
	case *syntax.Recover:
		define = b.recover(s)
	case *syntax.Inert:
		for _, name := range s.Tables {
			b.table(name, auth.Any)
		}
		return &plan.Set{}
	}
	// The commit checks this again. Here the error can say where.
	if define.Stages == nil {
		_, err := b.Catalog.Apply(&define.Change, 0)
		check(statement, err)
	}
	return define
}

// excused reports whether IF EXISTS or IF NOT EXISTS makes an error a warning. It fails on any other.
func (b *binder) excused(at syntax.Node, err error, lenient bool, classes ...fault.Class) bool {
	if err != nil && lenient && slices.Contains(classes, fault.From(err).Class) {
		b.Session.Warn(err)
		return true
	}
	check(at, err)
	return false
}

func (b *binder) lenient(at syntax.Node, change catalog.Change, lenient bool, classes ...fault.Class) *plan.Define {
	if _, err := b.Catalog.Apply(&change, 0); b.excused(at, err, lenient, classes...) {
		return &plan.Define{}
	}
	return (&plan.Define{}).Then(change)
}

func (b *binder) drop(s *syntax.Drop) *plan.Define {
	define := &plan.Define{}
	for _, name := range s.Names {
		var change catalog.Change
		if s.Object == syntax.DatabaseObject {
			b.needIn(name, auth.Drop, b.databaseName(name))
		} else if !b.mayDrop(s, name) {
			continue
		}
		switch s.Object {
		case syntax.DatabaseObject:
			if change.DropDatabase = b.databaseName(name); len(s.Names) > 1 {
				fail(name, fault.Syntax, "syntax error: drop one database at a time")
			}
		case syntax.TableObject:
			change.DropTable = new(b.qualified(name))
			// A dump drops a view's name as a table first.
			if view := change.DropTable; s.IfExists && b.Catalog.View(view.Database, view.Name) != nil {
				b.Session.Warn(fault.New(fault.UnknownTable, "'%s.%s' is a view, and stays", view.Database, view.Name))
				continue
			}
		case syntax.ViewObject:
			change.DropView = new(b.qualified(name))
		case syntax.CubeObject:
			change.DropCube = new(b.qualified(name))
		}
		if !s.Force {
			change.KeepUntil = expiry()
		}
		define.Change.Steps = append(define.Change.Steps, b.lenient(name, change, s.IfExists, fault.UnknownDatabase, fault.UnknownTable).Change.Steps...)
	}
	return define
}

// mayDrop fails without the privilege. It returns false if IF EXISTS passes over the name.
func (b *binder) mayDrop(s *syntax.Drop, name syntax.Name) bool {
	full := b.qualified(name)
	b.needDatabase(name, full.Database)
	o := b.Catalog.Object(full)
	named := auth.Object{Kind: objectKinds[s.Object], Database: full.Database, Name: full.Name}
	if o == named || b.Access.Sees(full) && b.Catalog.Has(o) {
		b.need(name, auth.Drop, o)
		return true
	}
	if b.need(name, auth.Drop, named); b.Catalog.Has(o) {
		return !b.excused(name, catalog.UnknownTable(full), s.IfExists, fault.UnknownTable)
	}
	return true
}

var objectKinds = map[syntax.Object]auth.Kind{syntax.TableObject: auth.Table, syntax.ViewObject: auth.View, syntax.CubeObject: auth.Cube}

func (b *binder) recover(s *syntax.Recover) *plan.Define {
	purpose, name := catalog.DroppedTable, b.qualified(s.Name)
	if s.Object == syntax.DatabaseObject {
		purpose, name = catalog.DroppedDatabase, catalog.Name{Database: b.databaseName(s.Name)}
		b.need(s, auth.CreateDatabase, catalog.TheCatalog)
	} else {
		b.needIn(s, auth.CreateTable, name.Database)
	}
	entry := b.Catalog.InBin(purpose, func(entry *catalog.Binned) bool { return entry.Name == name })
	if entry == nil {
		fail(s, fault.UnknownTable, "there is no %s %s; one is kept for a day, unless it is dropped with FORCE", purpose, strings.Join(s.Parts, "."))
	}
	if entry.Table != nil {
		return (&plan.Define{}).Then(catalog.Change{RestoreTable: entry.Table})
	}
	return (&plan.Define{}).Then(catalog.Change{RestoreDatabase: entry.ID})
}

func checkName(at syntax.Node, name string, most int) {
	if utf8.RuneCountInString(name) > most || strings.ContainsRune(name, 0) {
		fail(at, fault.Invalid, "a name may have at most %d characters, and no NUL", most)
	}
}

func (b *binder) warnInert(what string) {
	b.Session.Warn(fault.New(fault.Unsupported, "%s has no effect", what))
}

func (b *binder) setProperties(kept map[string]string, list []syntax.Property, onTable bool) {
	for _, property := range list {
		key := strings.ToLower(property.Key)
		if slices.Contains(hints, key) {
			b.warnInert("the property " + key)
		} else if !onTable || !slices.Contains(rules, key) && !slices.Contains(rules, key+"="+property.Value) {
			fail(property, fault.Unsupported, "the property %q = %.40q is not supported", property.Key, property.Value)
		}
		if kept[key] = property.Value; property.Value == "" {
			delete(kept, key)
		}
	}
}
