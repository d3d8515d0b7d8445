package eval

import (
	"cmp"
	"slices"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// aggregate returns nil unless the groups are plain values and each measure has a Go form.
func aggregate(n *plan.Aggregate) step {
	exprs, steps := slices.Clone(n.Groups), make([]function.Step, len(n.Measures))
	for i, measure := range n.Measures {
		if steps[i] = function.StepOf(measure); steps[i] == nil {
			return nil
		}
		exprs = append(exprs, cmp.Or(measure.Arg, plan.Expr(function.Integer(1))))
	}
	operands := function.CompileAll(exprs, n.Input.Columns())
	if operands == nil || n.Sets != nil || slices.ContainsFunc(n.Groups, func(e plan.Expr) bool { return !e.Type().IsScalar() || e.Type().IsFloat() }) {
		return nil
	}
	width, kinds := len(n.Groups), plan.Types(n.Output)
	start := func(groups types.Row) types.Row {
		result := append(make(types.Row, 0, len(n.Output)), groups...)[:len(n.Output)]
		for i, measure := range n.Measures {
			result[width+i].Valid = measure.Primitive == plan.Count
		}
		return result
	}
	return func(rows []types.Row) (results []types.Row, err error) {
		places, values := map[string]int{}, make(types.Row, len(operands))
		var key []byte
		for _, row := range rows {
			key = key[:0]
			for i, operand := range operands {
				if values[i], err = operand(row); err != nil {
					return nil, err
				}
				if i < width {
					key = types.AppendNullableKey(key, &kinds[i], &values[i])
				}
			}
			place, known := places[string(key)]
			if !known {
				place, places[string(key)], results = len(results), len(results), append(results, start(values[:width]))
			}
			for i, value := range values[width:] {
				if value.Valid && !steps[i](&results[place][width+i], value) {
					return nil, function.ErrOverflow
				}
			}
		}
		if width == 0 && results == nil {
			results = append(results, start(nil))
		}
		return results, nil
	}
}
