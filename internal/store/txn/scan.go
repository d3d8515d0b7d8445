package txn

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/columns"
)

// Read is what a scan wants of a table.
type Read struct {
	// Schema is any version of the table's. Ordinals are of its columns, and a negative one is the row id.
	Schema   *catalog.Table
	Ordinals []int
	// Extents let the scan leave out cold rows. It need not.
	Extents Extents
	// Once is set for upkeep, whose reads say nothing about what is in demand.
	Once bool
	// Hot leaves out the cold rows.
	Hot bool
	// IDs, if set, is the range [first, end) outside which it leaves out the hot rows.
	IDs [2]int64
}

// Whole returns the read, for upkeep, of the row id and all of a table's columns.
func Whole(schema *catalog.Table) Read {
	read := Read{Schema: schema, Ordinals: []int{plan.RowID}, Once: true}
	for ordinal := range schema.Columns {
		read.Ordinals = append(read.Ordinals, ordinal)
	}
	return read
}

func keysOf(schema *catalog.Table) Read {
	return Read{Schema: schema, Ordinals: append([]int{plan.RowID}, schema.Key...), Once: true}
}

// WithID returns a read that has the row id among its columns.
func (r Read) WithID() Read {
	if !slices.Contains(r.Ordinals, plan.RowID) {
		r.Ordinals = append(slices.Clip(r.Ordinals), plan.RowID)
	}
	return r
}

// Among returns FROM clauses of the rows of some others that have some ids.
func Among(inputs *engine.Inputs, sources []string, ids rowid.Set) (filtered []string) {
	for _, source := range sources {
		filtered = append(filtered, source+where(inputs, ids))
	}
	return filtered
}

// Selection names the read's columns.
func (r Read) Selection() string {
	if len(r.Ordinals) == 0 {
		return "1"
	}
	return strings.Join(columns.Names(r.Schema, r.Ordinals), ", ")
}

// Union returns a table expression of the read's columns from some FROM clauses.
func (r Read) Union(inputs *engine.Inputs, sources []string) string {
	if len(sources) == 0 {
		sources = []string{columns.Relation(inputs, r.Schema, nil)}
	}
	prefix := "SELECT " + r.Selection() + " FROM "
	return "(" + prefix + strings.Join(sources, " UNION ALL "+prefix) + ")"
}

// Scan returns a table expression of the row versions with the given ids, which need not be visible any more. A snapshot must pin the table.
func (t *Table) Scan(ctx context.Context, inputs *engine.Inputs, read Read, ids rowid.Set) (string, error) {
	sources, err := t.sourcesOf(ctx, inputs, read, ids)
	return read.Union(inputs, sources), err
}

func (t *Table) sourcesOf(ctx context.Context, inputs *engine.Inputs, read Read, ids rowid.Set) ([]string, error) {
	if ids.Identity() == t.Visible.Identity() {
		return t.sources(ctx, inputs, read, ids, nil, t.visibleFilter(inputs))
	}
	var filters []string
	hot := ids.Minus(t.cold.ids)
	for _, run := range runsOf(hot) {
		filters = append(filters, fmt.Sprintf("%[1]s AND %[2]s >= %[3]d AND %[2]s < %[4]d", where(inputs, hot), columns.IDColumn, run[0], run[1]))
	}
	return t.sources(ctx, inputs, read, ids, nil, filters...)
}

// sources adds to some FROM clauses those of the segments, through each of some filters, and those of the lake, by ids.
func (t *Table) sources(ctx context.Context, inputs *engine.Inputs, read Read, ids rowid.Set, sources []string, filters ...string) ([]string, error) {
	inputs.Tables = append(inputs.Tables, t)
	for _, filter := range filters {
		if read.IDs[1] > 0 {
			filter = fmt.Sprintf("%s AND %[2]s >= %[3]d AND %[2]s < %[4]d", cmp.Or(filter, " WHERE true"), columns.IDColumn, read.IDs[0], read.IDs[1])
		}
		hot, err := t.hotSources(read.Schema, filter)
		if sources = append(sources, hot...); err != nil {
			return nil, err
		}
	}
	cold, err := t.coldSources(ctx, inputs, read, ids)
	return append(sources, cold...), err
}

func (t *Table) hotSources(schema *catalog.Table, filter string) (sources []string, err error) {
	for i := 0; i < len(t.segments) && t.stored > 0; i++ {
		if err := t.segments[i].CatchUp(t.Commit); err != nil {
			return nil, err
		}
		if source := t.segments[i].Source(schema); source != "" {
			sources = append(sources, source+filter)
		}
	}
	return sources, nil
}

// fetchRows is how many ids a scan tests in the time that it takes to fetch one run of them, for which the executor reads only their blocks.
const fetchRows = 400_000

// runsOf returns the ranges [first, end) that cost least to read for some ids: one around each that is far from the others, or one for all.
func runsOf(ids rowid.Set) (runs [][2]int64) {
	for first, end := range ids.Ranges() {
		if last := len(runs) - 1; last >= 0 && first-runs[last][1] < fetchRows {
			runs[last][1] = end
		} else {
			runs = append(runs, [2]int64{first, end})
		}
	}
	return runs
}

// ByKey reports whether Scan fetches the versions by their ids, and so leaves most of the table unread.
func (r Rows) ByKey() bool {
	var cost int64
	for _, run := range runsOf(r.IDs) {
		cost += run[1] - run[0]
	}
	return 2*cost <= r.Table.stored+r.Table.cold.rows
}

// visibleFilter selects the table's hot rows. Any filter makes the planner guess that few rows pass, so it is left out where it can be.
func (t *Table) visibleFilter(inputs *engine.Inputs) string {
	switch {
	case t.stored != t.hot.Len() || inputs.Meter != nil:
		return where(inputs, t.hot)
	case inputs.Assume(func() bool { return t.segments[0].Within(t.Commit) }):
		return ""
	}
	return fmt.Sprintf(" WHERE %s < %d", columns.IDColumn, t.endID)
}

func where(inputs *engine.Inputs, ids rowid.Set) string {
	return " WHERE " + inputs.Member(ids, columns.IDColumn)
}
