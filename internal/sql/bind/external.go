package bind

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// needExternal is needOn for a table of an external catalog.
func (b *binder) needExternal(at syntax.Node, needed auth.Privileges, external string, name catalog.Name) {
	b.needSession(at, "an external table")
	b.needDatabase(at, name.Database)
	b.need(at, needed, catalog.ExternalTable(external, name))
}

func (b *binder) externalRows(r *syntax.TableName, external string, name catalog.Name) (plan.Node, []field) {
	if b.needExternal(r, auth.Select, external, name); r.Partitions.Given() {
		fail(r, fault.Unsupported, "PARTITION is not supported on an external table; choose its partitions with WHERE")
	}
	table, err := b.Session.External(external, name, b.version(r))
	check(r, err)
	scan, fields := scanOf(table.Schema, r.Alias)
	node := &plan.External{ExternalTable: table, Scan: scan, Local: map[*plan.Column]plan.Expr{}}
	var stored func(ordinal int) plan.Expr
	value := func(ordinal int) plan.Expr {
		if declared := table.Schema.Columns[ordinal]; declared.Type.Kind == types.Null {
			fail(r, fault.Unsupported, "the type of the column %s is not supported; name the other columns", declared.Name)
		}
		column := stored(ordinal).(*plan.Column)
		if !slices.Contains(table.Instants, ordinal) || b.Session.Zone() == time.UTC {
			return column
		}
		if node.Local[column] == nil {
			node.Local[column] = b.inZone(r, column)
		}
		return node.Local[column]
	}
	for i := range fields {
		stored = fields[i].value
		if fields[i].value, fields[i].stored, fields[i].external = value, nil, external; r.Alias == "" {
			fields[i].table = name
		}
	}
	return node, fields
}

// version returns nil for the present, and while the statement's parameters are unknown.
func (b *binder) version(r *syntax.TableName) *plan.Version {
	if parameter, ok := r.AsOf.(*syntax.Parameter); r.AsOf == nil || ok && parameter.Index >= len(b.Parameters) {
		return nil
	}
	if r.Timed {
		return &plan.Version{Time: b.pastInstant(r.AsOf)}
	}
	given := b.point(r.AsOf)
	return &plan.Version{Name: cmp.Or(types.Text(given.Of, given.Value), "''")}
}

// externals lists the external tables that a plan reads.
func externals(root plan.Node) (tables []*plan.ExternalTable) {
	plan.Any(root, func(n *plan.External) bool { tables = append(tables, n.ExternalTable); return false })
	return tables
}

func (b *binder) refreshTable(s *syntax.RefreshTable) plan.Statement {
	external, name := b.located(s.Name)
	if external == "" {
		fail(s, fault.Invalid, "REFRESH EXTERNAL TABLE needs a table of an external catalog")
	}
	b.needExternal(s, auth.Select, external, name)
	return &plan.Refresh{Catalog: external, Table: name}
}

// cacheSelect counts each of a query's columns, which reads them all.
func (b *binder) cacheSelect(s *syntax.CacheSelect) plan.Statement {
	warm, rows := &plan.Warm{}, b.query(s.Query, nil).Root
	for _, property := range s.Properties {
		verbose, err := strconv.ParseBool(property.Value)
		if warm.Verbose = verbose; err != nil || !strings.EqualFold(property.Key, "verbose") {
			fail(property, fault.Unsupported, `CACHE SELECT takes only the property "verbose", which is true or false`)
		}
	}
	tables := 0
	if plan.Any(rows, func(node plan.Node) bool {
		switch node.(type) {
		case *plan.Scan, *plan.External, *plan.Past:
			tables++
		case *plan.Project, *plan.Filter:
		default:
			return true
		}
		return false
	}) || tables != 1 {
		fail(s, fault.Unsupported, "CACHE SELECT takes one table, and no grouping, order or limit")
	}
	g := &grouping{input: rows}
	for _, column := range rows.Columns() {
		g.addMeasure(plan.Measure{Primitive: plan.Count, Arg: column})
	}
	warm.Query = &plan.Query{Root: g.node(s)}
	return warm
}
