package function

import (
	"math"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Halves is an aggregate in two steps. First takes any part of the input, and Second, whose Input is unset, the rows that all parts give.
// Finish has the aggregate's columns as expressions over that.
type Halves struct {
	First, Second *plan.Aggregate
	Finish        []plan.Expr
}

// HalvesOf returns those of an aggregate, if each of its measures can be merged. apart reports an expression of which no value is in two parts.
// The argument of another distinct measure becomes one more group of the first half.
func HalvesOf(n *plan.Aggregate, apart func(plan.Expr) bool) (h Halves, ok bool) {
	h = Halves{First: &plan.Aggregate{Input: n.Input, Groups: slices.Clone(n.Groups)}, Second: &plan.Aggregate{Sets: n.Sets}}
	isKept := func(m plan.Measure) bool {
		return m.Distinct && (!AddsUp(m) || n.Sets != nil || !apart(m.Arg))
	}
	place := func(e plan.Expr) int {
		return slices.IndexFunc(h.First.Groups, func(group plan.Expr) bool { return plan.Same(group, e) })
	}
	for _, m := range n.Measures {
		if isKept(m) && place(m.Arg) < 0 {
			h.First.Groups = append(h.First.Groups, m.Arg)
		}
	}
	for i, group := range h.First.Groups {
		if h.First.Output = append(h.First.Output, plan.NewColumn(group)); i < len(n.Groups) {
			h.Second.Groups, h.Second.Output = append(h.Second.Groups, h.First.Output[i]), append(h.Second.Output, new(*n.Output[i]))
		}
	}
	h.Finish = plan.Exprs(h.Second.Output)
	first, second := measurerOf(h.First), measurerOf(h.Second)
	for i, m := range n.Measures {
		var merged plan.Expr
		switch {
		case m.Order != nil:
		case m.Primitive == plan.Grouping:
			args := m.Args()
			for at, arg := range args {
				args[at] = h.First.Output[place(arg)]
			}
			merged = second(plan.Measure{Primitive: m.Primitive, Arg: args[0], More: args[1:]})
		case !isKept(m):
			merged = merge(m, first, second)
		case !slices.ContainsFunc(m.More, func(e plan.Expr) bool { return !isLiteral(e) }):
			m.Arg = h.First.Output[place(m.Arg)]
			merged = second(m)
		}
		if merged == nil {
			return h, false
		}
		h.Finish = append(h.Finish, Coerce(merged, n.Output[len(n.Groups)+i].Of))
	}
	return h, len(n.Output) > 0
}

// AddsUp reports whether a measure of distinct values is the sum of those of parts that have none in common.
func AddsUp(m plan.Measure) bool { return m.Primitive == plan.Count || m.Primitive == plan.Sum }

func measurerOf(n *plan.Aggregate) Measurer {
	return func(m plan.Measure) plan.Expr {
		column := &plan.Column{Name: string(m.Primitive), Of: MeasureType(m)}
		n.Measures, n.Output = append(n.Measures, m), append(n.Output, column)
		return column
	}
}

// merge returns a measure's value from measures of the two halves; nil if it needs all its rows in one place.
func merge(m plan.Measure, first, second Measurer) plan.Expr {
	switch m.Primitive {
	case plan.Count:
		return Coalesce(second(plan.Measure{Primitive: plan.Sum, Arg: first(m)}), Integer(0))
	case plan.Sum, plan.Min, plan.Max, "any_value", "bit_or":
		return second(plan.Measure{Primitive: m.Primitive, Arg: first(m)})
	case "arg_min_null", "arg_max_null":
		by := plan.Measure{Primitive: plan.Primitive(strings.Split(string(m.Primitive), "_")[1]), Arg: m.More[0]}
		return second(plan.Measure{Primitive: m.Primitive, Arg: first(m), More: []plan.Expr{first(by)}})
	case "var_pop", "var_samp", "stddev_pop", "stddev_samp":
		var moments []plan.Expr
		for _, primitive := range []plan.Primitive{plan.Count, "avg", "var_pop", m.Primitive} {
			moments = append(moments, first(plan.Measure{Primitive: primitive, Arg: m.Arg}))
		}
		return mergedSpread(string(m.Primitive), second(plan.Measure{Primitive: list, Arg: newStruct([]string{"count", "mean", "variance", "result"}, moments)}))
	}
	return nil
}

// mergedSpread takes an array with the count, the mean, the variance and the result of each part. It sums no squares of values, which would cancel.
func mergedSpread(primitive string, parts plan.Expr) plan.Expr {
	kind, sample, _ := strings.Cut(primitive, "_")
	return applied("merged "+primitive, nil, double, func(v types.Row) (result types.Value, _ error) {
		var count, mean, squares float64
		alone := true
		for of, part := range v[0].All(parts.Type()) {
			if moments := part.Items(of); moments[0].Int() > 0 {
				more, step := float64(moments[0].Int()), moments[1].Float()-mean
				squares += more*moments[2].Float() + step*step*(count*more/(count+more))
				alone, result, count, mean = count == 0, moments[3], count+more, mean+step*(more/(count+more))
			}
		}
		if alone {
			return result, nil
		} else if sample == "samp" {
			count--
		}
		if kind == "stddev" {
			return types.NewFloat(math.Sqrt(squares / count)), nil
		}
		return types.NewFloat(squares / count), nil
	}, parts)
}
