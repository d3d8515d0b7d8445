package system

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// tablesAtOnce is how many external tables are asked about at once.
const tablesAtOnce = 8

// describing has the system tables that show an external catalog's tables, and whether they need the columns. The others are empty there, or the same.
var describing = map[string]bool{"schemata": false, "tables": false, "columns": true, "CREATE TABLE": true, "EXTERNAL PARTITIONS": true}

// outside is what an external catalog has, of what the source is about.
type outside struct {
	databases []string
	relations []relation
}

// ask fills s.outside for a system table.
func (s *Source) ask(system string) (err error) {
	needsColumns, shows := describing[system]
	one, err := s.Keeper.Named(s.External)
	if s.outside.databases = []string{s.About.Database}; err != nil || !shows || catalog.IsSystem(s.About.Database) {
		return err
	}
	if s.About.Database == "" {
		all, err := one.Databases(s.Context)
		if s.outside.databases = slices.DeleteFunc(all, func(name string) bool { return s.Access.Know(s.External, name) != nil }); err != nil || system == "schemata" {
			s.outside.databases = slices.Compact(slices.Sorted(slices.Values(append(s.outside.databases, catalog.InformationSchema))))
			return err
		}
	}
	for _, database := range s.outside.databases {
		names := []string{s.About.Name}
		if s.About.Name == "" {
			if names, err = one.Tables(s.Context, database); err != nil {
				return err
			}
		}
		for _, name := range names {
			if full := (catalog.Name{Database: database, Name: name}); s.Access.Allows(auth.Any, catalog.ExternalTable(s.External, full)) {
				s.outside.relations = append(s.outside.relations, relation{Name: full, isExternal: true})
			}
		}
	}
	asking, ctx := errgroup.WithContext(s.Context)
	asking.SetLimit(tablesAtOnce)
	for i := 0; needsColumns && i < len(s.outside.relations); i++ {
		asking.Go(func() (err error) {
			r := &s.outside.relations[i]
			// One table that Freshet cannot describe does not hide the others.
			if r.external, err = one.Table(ctx, r.Name); s.About.Name == "" && (fault.Is(err, fault.UnknownTable) || fault.Is(err, fault.Unsupported)) {
				return nil
			}
			return err
		})
	}
	return asking.Wait()
}

func catalogs(s *Source, add emit) error {
	add(catalog.BuiltIn, "Internal", "The tables that Freshet stores")
	all := s.Snapshot.Catalog.External
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if kind := all[name].Type; s.Access.Rights.Knows(name, "") {
			add(name, strings.ToUpper(kind[:1])+kind[1:], given(all[name].Comment))
		}
	}
	return nil
}

func mounts(s *Source, add emit) error {
	for _, m := range s.Access.Mounts() {
		add(m.Name, m.Location, m.ReadOnly, when(len(m.Properties) > 0, asJSON(m.Properties)), len(m.Pins), m.Comment)
	}
	return nil
}

func printExternal(table *external.Table) string {
	var columns []string
	for _, column := range table.Schema.Columns {
		kind := column.Type.String()
		if column.Type.Kind == types.Null {
			kind = "unsupported"
		}
		if columns = append(columns, syntax.QuoteName(column.Name)+" "+kind); column.Comment != "" {
			columns[len(columns)-1] += " COMMENT " + syntax.QuoteText(column.Comment)
		}
	}
	text := fmt.Sprintf("CREATE TABLE %s (\n  %s\n)", syntax.QuoteName(table.Schema.Name), strings.Join(columns, ",\n  "))
	if table.PartitionBy != nil {
		text += "\nPARTITION BY (" + strings.Join(table.PartitionBy, ", ") + ")"
	}
	return fmt.Sprintf("%s\nPROPERTIES (\"format\" = %s, \"location\" = %s)", text, syntax.QuoteText(table.Format), syntax.QuoteText(table.Location))
}

func externalPartitions(s *Source, add emit) error {
	if len(s.outside.relations) == 0 {
		return catalog.UnknownTable(s.About)
	}
	table := s.outside.relations[0].external
	all, err := table.Partitions(s.Context)
	if err = cmp.Or(err, table.List(s.Context, all)); err != nil {
		return err
	}
	for _, p := range all {
		status := s.Keeper.StatusOf(p.Objects()...)
		add(p.Name, status.TotalFiles, status.TotalBytes, status.CachedBytes, when(p.Rows() >= 0, p.Rows()))
	}
	return nil
}

func hotTables(s *Source, add emit) error {
	for _, d := range s.Keeper.Decisions() {
		if s.Access.Allows(auth.Select, catalog.ExternalTable(d.Catalog, d.Name)) {
			status := s.Keeper.StatusOf(d.Files...)
			add(d.Table, d.Partition, d.Visits, fmt.Sprintf("%.1f", d.Expected), when(d.Files != nil, status.TotalBytes), when(d.Files != nil, status.CachedBytes), d.Verdict, d.Reason)
		}
	}
	return nil
}
