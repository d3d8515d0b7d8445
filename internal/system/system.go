// Package system describes the server in tables: those of information_schema, and those that only SHOW reads.
package system

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/audit"
	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/cube"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/lake"
	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/replica"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
	"github.com/freshetdb/freshet/internal/warm"
	"github.com/freshetdb/freshet/internal/workload"
)

// Source is what the tables are made from.
type Source struct {
	Snapshot *txn.Snapshot
	Session  bind.Session
	// About, where it is set, narrows the tables to a database or a table.
	About catalog.Name
	// External is the catalog that they describe, unless that is the built-in one.
	External string
	Context  context.Context
	Keeper   *warm.Keeper
	// Who is the account that a SHOW is about.
	Who auth.Identity
	// Access is the reader's. The tables have nothing that it may not know of.
	Access    catalog.Access
	Loads     *load.Ledger
	Watch     func(*catalog.Job) load.Watch
	Audit     *audit.Trail
	Started   time.Time
	Warnings  []*fault.Error
	Variables func(global bool) map[string]string
	Processes func() []Process
	Members   func() []cluster.Member
	Servers   func() []replica.Server
	Cubes     *cube.Set
	Lake      *lake.Lake
	Gates     *workload.Gates
	Queries   func() ([]workload.Entry, error)

	outside outside
}

// Process is what a session is doing.
type Process struct {
	ID                   uint32
	Account              uint64
	User, Host, Database string
	// Statement is empty while the session is idle.
	Statement string
	Since     time.Time
	// State and Group are set once the statement has come to the gate of its resource group.
	State, Group string
}

// emit adds a row of strings, whole numbers, times and nil. Columns past the last value are NULL, and values past the last column are left out.
type emit func(values ...any)

// table is a system table. Its columns are names, which end in # for a number and @ for a time, and have + for a space.
type table struct {
	columns string
	// rows is nil for a table of things that Freshet does not have.
	rows func(s *Source, add emit) error
}

var tables map[string]table

// The tables list themselves, so a plain initializer would be a cycle.
func init() {
	tables = informationSchema()
	maps.Copy(tables, shownTables())
	maps.Copy(tables, accountTables())
}

func (t table) output() *plan.Query {
	query, node := &plan.Query{}, &plan.Rows{}
	for name := range strings.FieldsSeq(t.columns) {
		kind := map[byte]types.Kind{'#': types.BigInt, '@': types.Datetime}[name[len(name)-1]]
		name = strings.ReplaceAll(strings.TrimRight(name, "#@"), "+", " ")
		query.Names, node.Output = append(query.Names, name), append(node.Output, &plan.Column{Name: name, Of: types.Of(cmp.Or(kind, types.Varchar))})
	}
	query.Root = node
	return query
}

// Table returns a table's rows; nil if there is no such table.
func (s *Source) Table(name string) (*plan.Query, error) {
	found, ok := tables[name]
	if !ok {
		return nil, nil
	}
	if s.External != "" {
		if err := s.ask(name); err != nil {
			return nil, err
		}
	}
	// What shows a view is what shows a table, under other headings.
	if name == "CREATE TABLE" && s.External == "" && s.Snapshot.Catalog.View(s.About.Database, s.About.Name) != nil {
		found = tables["CREATE VIEW"]
	}
	if name == "GRANTS" && s.Who.IsRole() {
		found = tables["ROLE GRANTS"]
	}
	query := found.output()
	node := query.Root.(*plan.Rows)
	if node.Origin = catalog.InformationSchema + "." + name; found.rows == nil {
		return query, nil
	}
	return query, found.rows(s, func(values ...any) {
		row := make(types.Row, len(node.Output))
		for i, value := range values[:min(len(values), len(row))] {
			row[i] = s.valueOf(value)
		}
		node.Rows = append(node.Rows, row)
	})
}

func (s *Source) valueOf(value any) types.Value {
	switch v := value.(type) {
	case nil:
		return types.Value{}
	case int:
		return types.NewInt(int64(v))
	case int64:
		return types.NewInt(v)
	case time.Time:
		return types.NewTime(types.Of(types.Datetime), function.WallClock(v, s.Session.Zone()))
	}
	return types.NewString(fmt.Sprint(value))
}

// when is a value, or nil unless a condition holds.
func when(holds bool, value any) any {
	if holds {
		return value
	}
	return nil
}

func yesOrNo(yes bool) string {
	if yes {
		return "YES"
	}
	return "NO"
}

// relation is a table, a view or a system table.
type relation struct {
	catalog.Name
	table *catalog.Table
	view  *catalog.View
	// external is nil for such a table while its columns are not needed.
	isExternal bool
	external   *external.Table
}

func (s *Source) databases() []string {
	if s.External != "" {
		return s.outside.databases
	}
	names := append(slices.Collect(maps.Keys(s.Snapshot.Catalog.Databases)), catalog.InformationSchema)
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool {
		return s.About.Database != "" && name != s.About.Database || !s.Access.Enters(name)
	})
}

// relations lists, in order, those that the source is about.
func (s *Source) relations() (list []relation) {
	if s.External != "" && !catalog.IsSystem(s.About.Database) {
		return s.outside.relations
	}
	all := s.Snapshot.Catalog
	for _, name := range s.databases() {
		database := cmp.Or(all.Databases[name], &catalog.Database{})
		names := []string{s.About.Name}
		if s.About.Name == "" && catalog.IsSystem(name) {
			names = slices.Collect(maps.Keys(informationSchema()))
		} else if s.About.Name == "" {
			names = slices.AppendSeq(slices.AppendSeq(slices.Collect(maps.Keys(database.Tables)), maps.Keys(database.Views)), maps.Keys(database.Cubes))
		}
		slices.Sort(names)
		for _, member := range names {
			if full := (catalog.Name{Database: name, Name: member}); s.Access.Sees(full) {
				list = append(list, relation{Name: full, table: database.Tables[member], view: all.View(name, member)})
			}
		}
	}
	return list
}

func (s *Source) environment() bind.Environment {
	return bind.Environment{Catalog: s.Snapshot.Catalog, Access: s.Access, Session: s.Session}
}

// eachTable makes a system table from each stored one.
func eachTable(rows func(s *Source, t *catalog.Table, add emit)) func(*Source, emit) error {
	return func(s *Source, add emit) error {
		for _, r := range s.relations() {
			if r.table != nil {
				rows(s, r.table, add)
			}
		}
		return nil
	}
}

// fixedRows makes a system table that never changes.
func fixedRows(rows ...[]any) func(*Source, emit) error {
	return func(_ *Source, add emit) error {
		for _, row := range rows {
			add(row...)
		}
		return nil
	}
}
