package bind

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// TextResult returns a query of rows of strings.
func TextResult(names []string, rows []types.Row) *plan.Query {
	node := &plan.Rows{Rows: rows}
	for _, name := range names {
		node.Output = append(node.Output, &plan.Column{Name: name, Of: types.Of(types.Varchar)})
	}
	return &plan.Query{Root: node, Names: names}
}

func textRow(values ...string) types.Row {
	row := make(types.Row, len(values))
	for i, value := range values {
		row[i] = types.NewString(value)
	}
	return row
}

func (b *binder) show(s *syntax.Show) plan.Statement {
	headings, names := []string{"Database"}, slices.Collect(maps.Keys(b.Catalog.Databases))
	row := func(name string) types.Row { return textRow(name) }
	if s.Object != syntax.DatabaseObject {
		in := cmp.Or(s.Database, b.Database)
		database, err := b.Catalog.Database(in)
		check(s, err)
		names = slices.Collect(maps.Keys(database.Cubes))
		if s.Object == syntax.TableObject {
			names = slices.AppendSeq(names, maps.Keys(database.Views))
			headings, names = []string{"Tables_in_" + in}, slices.AppendSeq(names, maps.Keys(database.Tables))
		} else {
			headings = []string{"name", "database_name", "text"}
			row = func(name string) types.Row { return textRow(name, in, database.Cubes[name].Query) }
		}
	}
	slices.Sort(names)
	rows := make([]types.Row, len(names))
	for i, name := range names {
		rows[i] = row(name)
	}
	query := TextResult(headings, rows)
	if s.Like != nil {
		query.Root = &plan.Filter{Input: query.Root, Predicate: resolve(s, "like", query.Root.Columns()[0], b.expr(s.Like, nil))}
	}
	return query
}

func (b *binder) describe(s *syntax.Describe) plan.Statement {
	var rows []types.Row
	add := func(name string, t types.Type, notNull, key bool, initial types.Value) {
		row := textRow(name, t.String(), "YES", strconv.FormatBool(key), "", "")
		if row[4] = initial; notNull {
			row[2].Str = "NO"
		}
		rows = append(rows, row)
	}
	name := b.qualified(s.Name)
	if view := b.Catalog.View(name.Database, name.Name); view != nil {
		query := b.view(s, view)
		for i, column := range query.Root.Columns() {
			add(query.Names[i], column.Of, false, false, types.Value{})
		}
	} else {
		table := b.table(s.Name)
		for i, column := range table.Columns {
			initial := b.defaultOf(&column).Value
			if column.DefaultNow {
				initial = types.NewString("CURRENT_TIMESTAMP")
			}
			add(column.Name, column.Type, column.NotNull, slices.Contains(table.Key, i), initial)
		}
	}
	return TextResult([]string{"Field", "Type", "Null", "Key", "Default", "Extra"}, rows)
}
