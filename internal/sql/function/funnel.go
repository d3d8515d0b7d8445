package function

import (
	"cmp"
	"slices"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// maxConditions bounds the conditions of retention, which are kept as bits.
const maxConditions = 62

var flagsType = types.ArrayOf(boolean)

// conditionBits has bit i set where condition i holds.
func conditionBits(conditions plan.Expr) plan.Expr {
	// Conditions that are written out need not become an array.
	if call, ok := conditions.(*plan.Call); ok && call.Function.Name == arrayName && len(call.Args) <= maxConditions {
		bits := Coerce(Integer(0), bigint)
		for i, condition := range call.Args {
			bits, _ = add.resolve([]plan.Expr{bits, If(condition, Integer(1<<i), Integer(0))})
		}
		return bits
	}
	return applied("condition bits", nil, bigint, func(v types.Row) (types.Value, error) {
		var bits int64
		for i, holds := range v[0].Items(flagsType) {
			if bits |= holds.Int() << i; i >= maxConditions {
				return holds, fault.New(fault.Limit, "retention takes at most %d conditions", maxConditions)
			}
		}
		return types.NewInt(bits), nil
	}, conditions)
}

func composeRetention(use Use, measure Measurer) (plan.Expr, error) {
	conditions := Cast(use.Args[0], flagsType)
	count, err := resolveCardinality([]plan.Expr{conditions})
	return retained(measure(plan.Measure{Primitive: "bit_or", Arg: conditionBits(conditions)}), measure(plan.Measure{Primitive: plan.Max, Arg: count})), err
}

// retained has so many flags, each set if its bit and the first are.
func retained(bits, count plan.Expr) plan.Expr {
	return applied("retention", nil, flagsType, func(v types.Row) (types.Value, error) {
		flags := make([]types.Value, v[1].Int())
		for i := range flags {
			flags[i] = types.NewInt(v[0].Int() >> i & v[0].Int() & 1)
		}
		return types.NewItems(flagsType, flags...), nil
	}, bits, count)
}

// The bits of window_funnel's mode.
const (
	stopAtRepeat = 1 << iota
	stopAtLeap
	risingTimes
)

// event is a row that meets a funnel's condition. Steps count from 1.
type event struct{ time, step int64 }

func composeFunnel(use Use, measure Measurer) (plan.Expr, error) {
	window, err := steps(use, 0, 0)
	mode, modeErr := steps(use, 2, 0)
	if err := cmp.Or(err, modeErr); err != nil {
		return nil, err
	}
	time := use.Args[1]
	if time.Type().IsInteger() {
		time = Coerce(time, bigint)
	} else {
		time = temporal(time)
	}
	step, _ := resolveArrayPosition([]plan.Expr{Cast(use.Args[3], flagsType), &plan.Literal{Of: boolean, Value: types.NewBool(true)}})
	rows := measure(plan.Measure{Primitive: list, Arg: newStruct([]string{"time", "step"}, []plan.Expr{time, step})})
	return funnel(rows, window, mode), nil
}

// funnel takes an array of times with steps.
func funnel(rows, window, mode plan.Expr) plan.Expr {
	isDatetime := rows.Type().Element().Fields()[0].Type == datetime
	return applied("window_funnel", nil, integer, func(v types.Row) (types.Value, error) {
		var events []event
		for of, row := range v[0].All(rows.Type()) {
			if fields := row.Items(of); fields[0].Valid && fields[1].Int() > 0 {
				e := event{fields[0].Int(), fields[1].Int()}
				if isDatetime {
					e.time = fields[0].Time(datetime).Unix()
				}
				events = append(events, e)
			}
		}
		slices.SortFunc(events, func(a, b event) int { return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.step, b.step)) })
		return types.NewInt(int64(longestChain(events, v[1].Int(), v[2].Int()))), nil
	}, rows, window, mode)
}

// longestChain returns how many steps were taken in turn within a window.
func longestChain(events []event, window, mode int64) (longest int) {
	// chains[i] is the latest chain that has taken step i+1.
	type chain struct{ start, last int64 }
	var chains []chain
	for _, e := range events {
		next, reached := chain{e.time, e.time}, int64(len(chains))
		if e.step > 1 {
			if mode&stopAtRepeat != 0 && e.step <= reached || mode&stopAtLeap != 0 && e.step > reached+1 {
				chains = nil
			}
			if e.step > int64(len(chains))+1 {
				continue
			}
			before := chains[e.step-2]
			if next.start = before.start; e.time-before.start > window || mode&risingTimes != 0 && e.time == before.last {
				continue
			}
		}
		if e.step > reached {
			chains = append(chains, chain{})
		}
		chains[e.step-1], longest = next, max(longest, len(chains))
	}
	return longest
}
