package session

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/warm"
)

// Imported says how many queries of a log were counted. The others had been already, were too old, or read no table that could be counted.
type Imported struct {
	Queries int `json:"queries"`
	Counted int `json:"counted"`
}

// ImportTrinoLog counts the visits in a log. renamed has Freshet's names for those of Trino's catalogs that differ.
func (s *Session) ImportTrinoLog(ctx context.Context, log io.Reader, renamed map[string]string) (result Imported, err error) {
	if err := s.need(auth.Operate, auth.TheSystem, "import a query log"); err != nil {
		return result, err
	}
	keeper := s.service.Keeper
	err = warm.ReadTrinoLog(log, func(q *warm.TrinoQuery) {
		if result.Queries++; keeper.WasImported(q.Metadata.QueryID) {
			return
		}
		counted := false
		for table, partitions := range s.partitionsOf(ctx, q, renamed) {
			counted = len(partitions) > 0 && keeper.Visits.Add(table, slices.Compact(slices.Sorted(slices.Values(partitions))), q.CreateTime, 1) || counted
		}
		if counted {
			keeper.NoteImported(q.Metadata.QueryID)
			result.Counted++
		}
	})
	return result, err
}

// partitionsOf takes those that the event names. Where it names none, they are those that the query's text admits if Freshet can plan it.
func (s *Session) partitionsOf(ctx context.Context, q *warm.TrinoQuery, renamed map[string]string) map[warm.Table][]string {
	found, unnamed := map[warm.Table][]string{}, map[warm.Table]bool{}
	for _, input := range q.IOMetadata.Inputs {
		table := warm.Table{Catalog: cmp.Or(renamed[input.CatalogName], input.CatalogName), Name: catalog.Name{Database: input.Schema, Name: input.Table}}
		if info := input.ConnectorInfo; s.latest.External[table.Catalog] == nil {
			continue
		} else if unnamed[table] = info.PartitionIDs == nil || info.Truncated; !unnamed[table] {
			for _, name := range info.PartitionIDs {
				found[table] = append(found[table], strings.TrimSuffix(name, "<UNPARTITIONED>"))
			}
		}
	}
	r := &run{Session: s, settings: s.settings, ctx: ctx, statement: &Statement{}, transaction: s.service.Store.Begin()}
	defer r.end()
	for name, isUnnamed := range unnamed {
		// A table without partitions is visited whatever the query is.
		if one, err := s.service.Keeper.Named(name.Catalog); !isUnnamed {
			delete(unnamed, name)
		} else if err != nil {
			continue
		} else if table, err := one.Table(ctx, name.Name); err == nil && table.PartitionBy == nil {
			found[name] = []string{""}
			delete(unnamed, name)
		}
	}
	parsed, err := syntax.Parse(withBackticks(q.Metadata.Query), syntax.PipesAsConcat)
	if _, isQuery := parsed.Statement.(*syntax.Query); len(unnamed) == 0 || err != nil || !isQuery {
		return found
	}
	environment := r.environment()
	environment.External, environment.Database, environment.Session = q.Context.Catalog, q.Context.Schema, foreign{r, renamed}
	if bound, err := bind.Statement(parsed.Statement, environment); err == nil {
		_ = query.EachExternal(bound.(*plan.Query).Root, func(n *plan.External, want query.Want) error { // it never fails
			if name := (warm.Table{Catalog: n.Catalog, Name: n.Schema.FullName()}); unnamed[name] {
				admitted, _ := n.Source.(*external.Reading).Admitted(ctx, want) // it then counts none
				found[name] = append(found[name], admitted...)
			}
			return nil
		})
	}
	return found
}

// withBackticks quotes the names of standard SQL as Freshet does.
func withBackticks(query string) string {
	parts := strings.Split(query, "'")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = strings.ReplaceAll(parts[i], `"`, "`")
	}
	return strings.Join(parts, "'")
}

// foreign binds another engine's query, which is never run, and reaches nothing but catalogs.
type foreign struct {
	*run
	renamed map[string]string
}

func (f foreign) External(in string, name catalog.Name, version *plan.Version) (*plan.ExternalTable, error) {
	return f.run.External(cmp.Or(f.renamed[in], in), name, version)
}

func (foreign) Files(*plan.FileSet) (plan.Node, error) {
	return nil, fault.New(fault.Unsupported, "a logged query reads no files")
}
