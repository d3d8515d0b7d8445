// Package eval runs small plans in Go, where starting the executor would cost
// far more than the work: point statements, and the last steps over a cube.
package eval

import (
	"slices"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Program computes a plan's rows. The caller must not change them.
type Program func() ([]types.Row, error)

// Compile returns a plan's program; nil unless the plan only filters, projects,
// groups, sorts and limits rows that are in memory, with expressions that have Go forms.
func Compile(node plan.Node) Program {
	switch n := node.(type) {
	case *plan.Rows:
		return func() ([]types.Row, error) { return n.Rows, nil }
	case *plan.Values:
		return values(n)
	case *plan.Shared:
		return Compile(n.Input)
	case *plan.Filter:
		return then(n.Input, filter(n))
	case *plan.Project:
		return then(n.Input, project(n))
	case *plan.SetOperation:
		return union(n)
	case *plan.Aggregate:
		return then(n.Input, aggregate(n))
	case *plan.Sort:
		return then(n.Input, sort(n))
	case *plan.Limit:
		return then(n.Input, func(rows []types.Row) ([]types.Row, error) {
			rows = rows[min(n.Offset, int64(len(rows))):]
			return rows[:min(n.Count, int64(len(rows)))], nil
		})
	}
	return nil
}

type step func([]types.Row) ([]types.Row, error)

func then(input plan.Node, next step) Program {
	if next == nil {
		return nil
	}
	first := Compile(input)
	if first == nil {
		return nil
	}
	return func() ([]types.Row, error) {
		rows, err := first()
		if err != nil {
			return nil, err
		}
		return next(rows)
	}
}

func values(n *plan.Values) Program {
	compiled := make([][]plan.Evaluator, len(n.Rows))
	for i, exprs := range n.Rows {
		if compiled[i] = function.CompileAll(exprs, nil); compiled[i] == nil {
			return nil
		}
	}
	return func() ([]types.Row, error) {
		return compute(len(compiled), len(n.Output), func(row, column int) (types.Value, error) {
			return compiled[row][column](nil)
		})
	}
}

func union(n *plan.SetOperation) Program {
	inputs := make([]Program, len(n.Inputs))
	for i, input := range n.Inputs {
		if inputs[i] = Compile(input); inputs[i] == nil || n.Kind != plan.UnionAll {
			return nil
		}
	}
	return func() (all []types.Row, err error) {
		for _, input := range inputs {
			rows, err := input()
			if all = append(all, rows...); err != nil {
				return nil, err
			}
		}
		return all, nil
	}
}

func project(n *plan.Project) step {
	if slices.EqualFunc(n.Exprs, n.Input.Columns(), func(e plan.Expr, column *plan.Column) bool { return e == column }) {
		return func(rows []types.Row) ([]types.Row, error) { return rows, nil }
	}
	exprs := function.CompileAll(n.Exprs, n.Input.Columns())
	if exprs == nil {
		return nil
	}
	return func(rows []types.Row) ([]types.Row, error) {
		return compute(len(rows), len(exprs), func(row, column int) (types.Value, error) {
			return exprs[column](rows[row])
		})
	}
}

func compute(count, width int, cell func(row, column int) (types.Value, error)) ([]types.Row, error) {
	rows := types.NewRows(count, width)
	for i, row := range rows {
		for column := range row {
			var err error
			if row[column], err = cell(i, column); err != nil {
				return nil, err
			}
		}
	}
	return rows, nil
}

func filter(n *plan.Filter) step {
	predicate := function.Compile(n.Predicate, n.Input.Columns())
	if predicate == nil {
		return nil
	}
	return func(rows []types.Row) ([]types.Row, error) {
		var kept []types.Row
		for _, row := range rows {
			holds, err := predicate(row)
			if err != nil {
				return nil, err
			}
			if holds.True() {
				kept = append(kept, row)
			}
		}
		return kept, nil
	}
}

func sort(n *plan.Sort) step {
	positions := make([]int, len(n.Keys))
	for i, key := range n.Keys {
		positions[i] = slices.Index(n.Input.Columns(), key.Expr.(*plan.Column))
	}
	compare := func(a, b types.Row) int {
		for i, key := range n.Keys {
			x, y := &a[positions[i]], &b[positions[i]]
			order := types.Compare(key.Expr.Type(), *x, *y)
			if x.Valid && y.Valid && key.Descending || x.Valid != y.Valid && !key.NullsFirst {
				order = -order
			}
			if order != 0 {
				return order
			}
		}
		return 0
	}
	return func(rows []types.Row) ([]types.Row, error) {
		rows = slices.Clone(rows)
		slices.SortFunc(rows, compare)
		return rows, nil
	}
}
