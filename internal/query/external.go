package query

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// tablesAtOnce is how many external tables a plan fetches at once.
const tablesAtOnce = 8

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
	want := Want{Read: plan.Read{Scan: n.Scan, Conditions: conditions}, Extents: ReadOf(n.Scan, conditions).Extents}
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

// fetchExternal spells all the plan's scans of external tables at once, since each mostly waits for its store.
func (s *sources) fetchExternal() error {
	var scans []*plan.External
	plan.Any(s.root, func(n *plan.External) bool {
		if !slices.Contains(scans, n) {
			scans = append(scans, n)
		}
		return false
	})
	if scans == nil {
		return nil
	}
	// A stream goes on after this, so only a failure ends the context.
	ctx, cancel := context.WithCancel(s.ctx)
	s.Defer(cancel)
	var fetching errgroup.Group
	var failure atomic.Pointer[error]
	fetching.SetLimit(tablesAtOnce)
	found, inputs := make([][]string, len(scans)), make([]engine.Inputs, len(scans))
	for i, n := range scans {
		want := s.wantOf(n)
		inputs[i].Meter = s.Meter
		s.Defer(inputs[i].Release)
		fetching.Go(func() (err error) {
			defer func() {
				if err != nil && failure.CompareAndSwap(nil, &err) {
					cancel()
				}
			}()
			defer fault.Recover(&err)
			found[i], err = n.Source.(ExternalSource).Sources(ctx, &inputs[i], want)
			return err
		})
	}
	if fetching.Wait() != nil {
		return *failure.Load()
	}
	s.external = map[*plan.External][]string{}
	for i, n := range scans {
		s.external[n], s.Tables = found[i], append(s.Tables, inputs[i].Tables...)
	}
	return nil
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
