package query

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/sql/plan"
)

// steps names the executor's operators by a part of their type. One that is not here counts towards the step above it.
var steps = [][2]string{
	{"GROUP_BY", "aggregate"},
	{"AGGREGATE", "aggregate"},
	{"JOIN", "join"},
	{"CROSS_PRODUCT", "cross join"},
	{"ORDER_BY", "sort"},
	{"TOP_N", "sort and limit"},
	{"LIMIT", "limit"},
	{"WINDOW", "window"},
	{"FILTER", "filter"},
	{"UNION", "union"},
	{"UNNEST", "unnest"},
	{"CTE_SCAN", "read a common table"},
	{"CTE", "with"},
	{"TABLE_SCAN", "read rows"},
}

// Profile runs a plan, drops its rows, and returns the rows and the time of each step as the steps really ran.
func (r Runner) Profile(ctx context.Context, root plan.Node) ([]string, error) {
	start := time.Now()
	if program := r.program(root); program != nil {
		rows, err := program()
		return []string{fmt.Sprintf("ran in %s, without the executor: %d rows", milliseconds(time.Since(start).Seconds()), len(rows))}, err
	}
	inputs := engine.Inputs{Optimistic: true} // no row reaches the client
	defer inputs.Release()
	sql, err := r.SQL(ctx, &inputs, root)
	if err != nil {
		return nil, err
	}
	profile, err := r.Engine.Profile(ctx, sql)
	lines := []string{fmt.Sprintf("ran in %s, with %s of memory and %s spilled", milliseconds(time.Since(start).Seconds()),
		humanize.IBytes(uint64(profile.System.PeakBytes)), humanize.IBytes(uint64(profile.System.SpilledBytes)))}
	for _, operator := range profile.Operators {
		below, _ := r.describe(operator, "  ")
		lines = append(lines, below...)
	}
	return lines, err
}

func milliseconds(seconds float64) string { return fmt.Sprintf("%.2f ms", seconds*1000) }

// describe returns the lines of an operator and its inputs, and the time that none of them accounts for.
func (r Runner) describe(operator engine.Operator, indent string) (lines []string, seconds float64) {
	name, more, deeper := "", "", indent
	for _, step := range steps {
		if name == "" && strings.Contains(operator.Type, step[0]) {
			name, deeper = strings.TrimSpace(strings.ToLower(strings.ReplaceAll(operator.Details.JoinType, "_", " "))+" "+step[1]), indent+"  "
		}
	}
	if table := r.Transaction.Snapshot().TableIn(operator.Details.Table); table != nil {
		name = "scan " + table.Schema.Database + "." + table.Schema.Name
		more = fmt.Sprintf(", %d of %d blocks read", operator.BlocksRead, operator.Blocks)
	}
	if strings.Contains(operator.Details.Function, "PARQUET") {
		name = "scan Parquet files"
	} else if strings.HasPrefix(operator.Details.Table, "copy_") {
		name = "scan a copy in the cache"
	}
	seconds = operator.Seconds
	for _, input := range operator.Inputs {
		below, rest := r.describe(input, deeper)
		lines, seconds = append(lines, below...), seconds+rest
	}
	if name == "" {
		return lines, seconds
	}
	return append([]string{fmt.Sprintf("%s%s: %d rows, %s%s", indent, name, operator.Rows, milliseconds(seconds), more)}, lines...), 0
}
