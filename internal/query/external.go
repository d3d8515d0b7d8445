package query

import (
	"context"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// ExternalSource is the Source of a plan.External.
type ExternalSource interface {
	// Sources returns table expressions, at least one, that each have the scan's columns and then a constant. They are valid as long as the inputs.
	Sources(ctx context.Context, inputs *engine.Inputs, want Want) ([]string, error)
	// Describe says how much of the table those would read.
	Describe(ctx context.Context, want Want) (string, error)
}

// Want is a scan of an external table. Rows that fail its conditions, or lie outside its extents, may be left out.
type Want struct {
	plan.Read
	Extents txn.Extents
	// Rows, unless 0, is how many are enough, whichever they are.
	Rows int64
}

// Union returns a table expression of the rows of some others.
func Union(sources []string) string {
	return "(FROM " + strings.Join(sources, " UNION ALL FROM ") + ")"
}

func (s *sources) wantOf(n *plan.External) Want {
	conditions, alone := s.conditionsOf(n.Scan)
	want := Want{Read: plan.Read{Scan: n.Scan, Conditions: conditions}, Extents: readOf(n.Scan, conditions).Extents}
	for column, local := range n.Local {
		// No zone is a day away from UTC.
		if extent := plan.ExtentOf(local, conditions...).Widened(types.MicrosPerDay); extent.Bounded() {
			if want.Extents == nil {
				want.Extents = txn.Extents{}
			}
			want.Extents[n.Scan.Ordinals[slices.Index(n.Scan.Output, column)]] = extent
		}
	}
	plan.Any(s.root, func(limit *plan.Limit) bool {
		input := limit.Input
		for project, ok := input.(*plan.Project); ok; project, ok = input.(*plan.Project) {
			input = project.Input
		}
		if alone && input == plan.Node(n) && limit.Count < plan.ManyRows && limit.Offset < plan.ManyRows {
			want.Rows = limit.Offset + limit.Count + 1
		}
		return want.Rows > 0
	})
	return want
}

func (s *sources) external(n *plan.External) ([]string, error) {
	return n.Source.(ExternalSource).Sources(s.ctx, s.Inputs, s.wantOf(n))
}

// EachExternal passes visit each scan of an external table in a plan, until that fails.
func EachExternal(root plan.Node, visit func(*plan.External, Want) error) (err error) {
	s := &sources{root: root}
	plan.Any(root, func(n *plan.External) bool {
		err = visit(n, s.wantOf(n))
		return err != nil
	})
	return err
}

// DescribeExternal says how much of each external table a plan would read.
func DescribeExternal(ctx context.Context, root plan.Node) (lines []string, err error) {
	err = EachExternal(root, func(n *plan.External, want Want) error {
		line, err := n.Source.(ExternalSource).Describe(ctx, want)
		lines = append(lines, line)
		return err
	})
	return lines, err
}
