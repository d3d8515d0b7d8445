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
)

func (b *binder) createView(s *syntax.CreateView) *plan.Define {
	name := b.qualified(s.Name)
	checkName(s, name.Name, maxName)
	view := catalog.View{
		Database: name.Database, Name: name.Name, Query: s.Text, QueryCatalog: b.External, QueryDatabase: b.Database, ColumnNames: s.Columns, Comment: s.Comment,
		Mode: uint8(s.Mode), Definer: b.Access.Rights.Identity, Invoker: s.Security == "INVOKER",
	}
	switch old := b.Catalog.View(name.Database, name.Name); {
	case s.Alter || s.OrReplace && old != nil && b.Access.Sees(name):
		if b.needOn(s, auth.Alter, name); old == nil {
			check(s, catalog.UnknownTable(name))
		}
		view.Invoker = view.Invoker || s.Security == "" && old.Invoker
	case s.Materialized:
		b.needIn(s, auth.CreateCube, name.Database)
	default:
		if b.needIn(s, auth.CreateView, name.Database); s.OrReplace && old != nil {
			check(s, b.Catalog.CheckFree(name.Database, name.Name))
		}
	}
	stored := binder{Catalog: b.Catalog, Access: b.Access, External: b.External, Database: b.Database}
	if !s.Materialized || s.Refresh != nil {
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
		// The new query must not reach the view itself.
		if next, err := b.Catalog.Apply(&catalog.Change{ReplaceView: &view}, 0); err == nil {
			stored.Catalog = next
			stored.query(s.Query, nil)
		}
		return b.lenient(s, catalog.Change{ReplaceView: &view}, false)
	case !s.Materialized:
		return b.lenient(s, catalog.Change{CreateView: &view}, s.IfNotExists, fault.TableExists)
	}
	return b.materialize(s, &catalog.Cube{View: view, Refresh: b.schedule(s)}, query)
}

// refreshHints say how to refresh or when a stale view will do. Here one is refreshed whole, and rewrites are always exact.
var refreshHints = strings.Fields(`partition_refresh_number auto_refresh_partitions_limit resource_group mv_rewrite_staleness_second
	query_rewrite_consistency force_external_table_query_rewrite partition_refresh_strategy`)

func (b *binder) materialize(s *syntax.CreateView, cube *catalog.Cube, query *plan.Query) *plan.Define {
	b.setProperties(map[string]string{}, slices.DeleteFunc(slices.Clone(s.Properties), func(property syntax.Property) bool {
		key := strings.ToLower(property.Key)
		hint := slices.Contains(refreshHints, key) || key == "session.query_timeout" || key == "session.insert_timeout" || key == "session.enable_spill"
		if hint {
			b.warnInert("the property " + key)
		}
		return hint
	}), false)
	if s.Partitioned {
		b.warnInert("PARTITION BY on a materialized view")
	}
	plan.EachScan(query.Root, func(scan *plan.Scan) {
		if name := scan.Table.FullName(); !slices.Contains(cube.Tables, name) && b.Catalog.Cube(name.Database, name.Name) == nil {
			cube.Tables = append(cube.Tables, name)
		}
	})
	if externals(query.Root) != nil && cube.Refresh.Automatic && cube.Refresh.Every == 0 {
		fail(s.Query, fault.Invalid, "a materialized view of an external table needs REFRESH ASYNC EVERY (INTERVAL ...) or REFRESH MANUAL")
	}
	if cube.Tables == nil && s.Refresh == nil {
		fail(s.Query, fault.Invalid, "a materialized view must read a table")
	}
	define := b.lenient(s, catalog.Change{CreateCube: cube}, s.IfNotExists, fault.TableExists)
	if unfit := b.Session.Maintainable(&cube.View, b.Catalog); unfit != nil && define.Change.Steps != nil {
		if s.Refresh == nil {
			check(s.Query, unfit)
		}
		b.compute(s, define, cube, query, !cube.Refresh.Deferred)
	}
	return define
}

var scheduleUnits = map[string]time.Duration{"SECOND": time.Second, "MINUTE": time.Minute, "HOUR": time.Hour, "DAY": 24 * time.Hour}

func (b *binder) schedule(s *syntax.CreateView) *catalog.Refresh {
	if s.Refresh == nil {
		return nil
	}
	refresh := *s.Refresh
	refresh.Start, refresh.Every = b.timetable(s.Schedule)
	return &refresh
}

// timetable returns when a schedule starts, which is now for one that only repeats, and how often it does.
func (b *binder) timetable(s syntax.Schedule) (start time.Time, every time.Duration) {
	if s.Every != nil {
		const most = 100_000
		count := b.count(s.Every)
		if start, every = time.Now(), time.Duration(count)*scheduleUnits[s.Unit]; count > most || every == 0 {
			fail(s.Every, fault.Invalid, "EVERY needs from 1 to %d of SECOND, MINUTE, HOUR or DAY", most)
		}
	}
	if s.Start != nil {
		start = b.instant(s.Start, "START")
	}
	return start, every
}

// compute has a statement give a view a new table for its rows, and perhaps fill that.
func (b *binder) compute(at syntax.Node, define *plan.Define, cube *catalog.Cube, query *plan.Query, fill bool) {
	source := &syntax.Query{At: syntax.At(at.Offset())}
	declared := &syntax.CreateTable{At: source.At, Parts: []string{cube.Database, cube.Name}, Model: catalog.DuplicateKey, As: source}
	table := b.newTable(declared, columnsFor(declared, query))
	table.Database, table.Created = cube.Database, time.Now().Unix()
	if cube.Result, cube.Refreshed = staged(define, catalog.Scratch, table).Table, nil; !fill {
		return
	}
	cube.Refreshed = &catalog.Refreshed{At: time.Now()}
	plan.EachScan(query.Root, func(scan *plan.Scan) {
		cube.Refreshed.Tables = append(cube.Refreshed.Tables, catalog.Stamp{ID: scan.Table.ID, Version: scan.Table.Version})
	})
	define.Counted = b.insertInto(&insertion{Insert: &syntax.Insert{At: source.At, Verb: "INSERT", Source: source}, table: table, numbers: table}, query)
	define.Writes, define.Read = []*plan.Write{define.Counted}, &cube.Refreshed.Commit
}

// refreshView has nothing to do for a cube, which is always exact.
func (b *binder) refreshView(s *syntax.RefreshView) *plan.Define {
	name, define := b.qualified(s.Name), &plan.Define{}
	b.needDatabase(s, name.Database)
	b.need(s, auth.Refresh, auth.Object{Kind: auth.Cube, Database: name.Database, Name: name.Name})
	old := b.Catalog.Cube(name.Database, name.Name)
	if old == nil {
		fail(s, fault.UnknownTable, "Materialized view '%s.%s' doesn't exist", name.Database, name.Name)
	}
	if old.Result == nil {
		return define
	}
	cube := *old
	b.compute(s, define, &cube, b.viewRows(s, &cube.View), true)
	return define.Then(catalog.Change{RefreshCube: &cube})
}
