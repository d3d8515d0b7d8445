package function

import (
	"math"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// signChange resolves a function that keeps or flips the sign of a number.
func signChange(name, sql string, flips func(negative bool) bool) resolver {
	function := &plan.Function{
		Name: name,
		SQL:  template(sql),
		Native: unary(func(call *plan.Call, v types.Value) (types.Value, error) {
			switch {
			case call.Of.IsFloat() && flips(math.Signbit(v.Float())):
				return types.NewFloat(-v.Float()), nil
			case call.Of.IsFloat() || !flips(v.Num.Hi < 0):
				return v, nil
			}
			n, ok := types.Int128{}.Sub(v.Num)
			return exactResult(call, n, ok)
		}),
	}
	return func(args []plan.Expr) (plan.Expr, error) {
		operand, err := number(args[0])
		if err != nil {
			return nil, err
		}
		result := widened(operand.Type())
		return build(function, result, Coerce(operand, result)), nil
	}
}

var (
	resolveNegative = signChange("negative", "(- %s)", func(bool) bool { return true })
	resolveAbs      = signChange("abs", "abs(%s)", func(negative bool) bool { return negative })
	resolveFloor    = toWhole("floor", math.Floor, -1)
	resolveCeil     = toWhole("ceil", math.Ceil, 1)
)

// toWhole resolves floor or ceil, which round in the given direction.
func toWhole(name string, float func(float64) float64, direction int) resolver {
	function := &plan.Function{
		Name: name,
		SQL:  retyped(template(name + "(%s)")),
		Native: unary(func(call *plan.Call, v types.Value) (types.Value, error) {
			from := call.Args[0].Type()
			if from.IsFloat() {
				return types.NewFloat(float(v.Float())), nil
			}
			whole, rest, ok := v.Num.QuoRem(types.Pow10(int(from.Scale)))
			if rest.Cmp(types.Int128{}) == direction {
				whole, ok = whole.Add(types.Int128Of(int64(direction)))
			}
			return exactResult(call, whole, ok)
		}),
	}
	return func(args []plan.Expr) (plan.Expr, error) {
		operand, err := number(args[0])
		switch {
		case err != nil || operand.Type().IsInteger():
			return operand, err
		case operand.Type().IsFloat():
			return Coerce(build(function, double, operand), bigint), nil
		}
		whole, _ := digits(operand.Type())
		return build(function, decimalWith(whole+1, 0), operand), nil
	}
}

// rounding resolves round or truncate. Its Go form drops digits by exact or float.
func rounding(name string, exact func(n, unit types.Int128) types.Int128, float func(float64) float64) resolver {
	function := &plan.Function{Name: name, Native: binary(func(call *plan.Call, v, places types.Value) (types.Value, error) {
		n := int(places.Int())
		if call.Of.IsFloat() {
			return types.NewFloat(roundFloat(v.Float(), n, float)), nil
		}
		dropped := max(int(call.Args[0].Type().Scale)-n, 0)
		if dropped > types.MaxPrecision {
			return types.NewInt(0), nil
		}
		result, ok := exact(v.Num, types.Pow10(dropped)).Mul(types.Pow10(int(call.Of.Scale) - int(call.Args[0].Type().Scale) + dropped))
		return exactResult(call, result, ok)
	})}
	return func(args []plan.Expr) (plan.Expr, error) {
		operand, err := number(args[0])
		if err != nil {
			return nil, err
		}
		places := plan.Expr(Integer(0))
		if len(args) == 2 {
			places = Cast(args[1], integer)
		}
		t := operand.Type()
		constant, known := places.(*plan.Literal)
		switch {
		case t.IsFloat() && len(args) == 1:
			return Coerce(build(function, double, operand, places), bigint), nil
		case t.Kind != types.Decimal:
			return build(function, widened(t), operand, places), nil
		}
		whole, scale := digits(t)
		if known {
			scale = int(min(max(constant.Value.Int(), 0), types.MaxPrecision))
		}
		// A cast rounds too, and the executor can do that by itself.
		if name == "round" && known && constant.Value.Valid && constant.Value.Int() >= 0 {
			return Coerce(operand, decimalWith(whole+1, scale)), nil
		}
		return build(function, decimalWith(whole+1, scale), operand, places), nil
	}
}

func roundFloat(f float64, places int, round func(float64) float64) float64 {
	const mostPlaces = 308
	unit := math.Pow10(min(max(places, -places), mostPlaces))
	if places < 0 {
		return round(f/unit) * unit
	}
	if scaled := f * unit; math.Abs(scaled) < 1<<53 {
		return round(scaled) / unit
	}
	return f
}

var (
	resolveRound = rounding("round", func(n, unit types.Int128) types.Int128 {
		units, _ := n.ScaledQuo(0, unit)
		return units
	}, math.Round)
	resolveTruncate = rounding("truncate", func(n, unit types.Int128) types.Int128 {
		units, _, _ := n.QuoRem(unit)
		return units
	}, math.Trunc)
)
