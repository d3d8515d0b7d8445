package bind

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// rejecting is the verb of an INSERT that fails on a key that is taken, whatever the table's style.
const rejecting = "REJECT"

// merge returns what an INSERT does about keys that are taken; nil if it just replaces their rows.
func (b *binder) merge(in *insertion, given []*plan.Column) *plan.Merge {
	table := in.table
	ignores, rejects := in.Verb == "IGNORE", in.Verb == rejecting || table.MySQL && in.Verb != "REPLACE"
	aggregates := table.Model == catalog.AggregateKey && in.Verb != "REPLACE"
	if !table.Keyed() || !ignores && !rejects && !aggregates && in.OnDuplicate == nil && in.kept == nil {
		return nil
	}
	merge := &plan.Merge{Stored: outputOf(table.Columns), Given: given, Ignore: ignores, Twice: in.OnDuplicate != nil}
	fresh, taken := plan.Exprs(given), plan.Exprs(given)
	switch {
	case in.OnDuplicate != nil:
		taken = b.onDuplicate(in, merge)
	case ignores || rejects:
		taken = nil
	case aggregates:
		for i := range table.Columns {
			if column := &table.Columns[i]; column.Aggregation != "" {
				taken[i] = assign(in, merged(in, column.Aggregation, merge.Stored[i], given[i]), column)
			}
		}
	}
	for _, ordinal := range in.kept {
		fresh[ordinal], taken[ordinal] = assign(in, given[ordinal], &table.Columns[ordinal]), merge.Stored[ordinal]
	}
	if merge.Fresh = b.completed(in, table, fresh, in.Table.Partitions); taken != nil {
		merge.Taken = b.completed(in, table, taken, in.Table.Partitions)
	}
	return merge
}

func (b *binder) onDuplicate(in *insertion, merge *plan.Merge) []plan.Expr {
	stored := plan.Exprs(merge.Stored)
	own, given := rowFields(in.table, stored), rowFields(in.table, plan.Exprs(merge.Given))
	b.given = &scope{fields: slices.Clone(given)}
	defer func() { b.given = nil }()
	for i := range given {
		given[i].table, given[i].merged = catalog.Name{Name: in.Alias}, true
	}
	return b.assignments(in.table, stored, in.OnDuplicate, own, &scope{fields: slices.Concat(b.readable(in, in.table, own), given)})
}

// merged is the value of an aggregate table's column once a row is merged into the stored one.
func merged(at syntax.Node, aggregation string, stored, given plan.Expr) plan.Expr {
	switch aggregation {
	case "REPLACE":
		return given
	case "REPLACE_IF_NOT_NULL":
		return function.Coalesce(given, stored)
	case "HLL_UNION", "BITMAP_UNION", "PERCENTILE_UNION":
		return function.Union(stored, given)
	}
	both := resolve(at, map[string]string{"SUM": "+", "MIN": "least", "MAX": "greatest"}[aggregation], stored, given)
	return function.Coalesce(both, stored, given)
}

// aggregated leaves one of a source's rows for each key of an aggregate table. The executor is much quicker at that than a merge.
func aggregated(in *insertion, source plan.Node) plan.Node {
	if in.Verb != "INSERT" && in.Verb != "OVERWRITE" || in.OnDuplicate != nil {
		return source
	}
	// A union can see that its sketches are of single values, and then need not make them.
	row := plan.Exprs(source.Columns())
	for project, ok := source.(*plan.Project); ok && !slices.ContainsFunc(project.Exprs, plan.IsVolatile); project, ok = source.(*plan.Project) {
		for i := range row {
			row[i] = plan.Replace(row[i], project.Output, project.Exprs)
		}
		source = project.Input
	}
	g := &grouping{input: source}
	ordered := &plan.Ordered{Input: source, Number: &plan.Column{Of: types.Of(types.BigInt)}}
	for i := range in.table.Columns {
		column := &in.table.Columns[i]
		use := function.Use{Name: strings.ToLower(column.Aggregation), Args: row[i : i+1]}
		if call, ok := row[i].(*plan.Call); ok && column.Type.IsSketch() && strings.HasPrefix(call.Function.Name, "assign") && call.Args[0].Type() == column.Type {
			use.Args = call.Args
		}
		switch column.Aggregation {
		case "":
			place := g.addGroup(in, row[i])
			row[i] = g.keys[place]
			continue
		case "REPLACE":
			g.input, use = ordered, function.Use{Name: "max_by", Args: []plan.Expr{row[i], ordered.Number}}
		case "REPLACE_IF_NOT_NULL":
			g.input, use = ordered, function.Use{Name: "max_by", Args: []plan.Expr{row[i], function.If(function.IsNull(row[i]), &plan.Literal{}, ordered.Number)}}
		}
		total, err := function.Aggregate(use, g.addMeasure)
		check(in, err)
		row[i] = assign(in, total, column)
	}
	return &plan.Project{Input: g.node(in), Output: outputOf(in.table.Columns), Exprs: row}
}
