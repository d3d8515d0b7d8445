package function

import (
	"math"

	"github.com/freshetdb/freshet/internal/fault"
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

// round rounds half away from zero. An exact operand is rounded to tens or more; casts do the rest.
var round = &plan.Function{
	Name: "round",
	Native: binary(func(call *plan.Call, v, places types.Value) (types.Value, error) {
		if !call.Of.IsFloat() {
			dropped := int(call.Args[0].Type().Scale) - int(places.Int())
			if dropped > types.MaxPrecision {
				return types.NewInt(0), nil
			}
			units, _ := v.Num.ScaledQuo(0, types.Pow10(dropped))
			n, ok := units.Mul(types.Pow10(-int(places.Int())))
			return exactResult(call, n, ok)
		}
		unit := math.Pow10(int(max(places.Int(), -places.Int())))
		if places.Int() < 0 {
			return types.NewFloat(math.Round(v.Float()/unit) * unit), nil
		}
		if scaled := v.Float() * unit; math.Abs(scaled) < 1<<53 {
			return types.NewFloat(math.Round(scaled) / unit), nil
		}
		return v, nil
	}),
}

func resolveRound(args []plan.Expr) (plan.Expr, error) {
	operand, err := number(args[0])
	if err != nil {
		return nil, err
	}
	places := Integer(0)
	if len(args) == 2 {
		var ok bool
		if places, ok = Cast(args[1], types.Of(types.TinyInt)).(*plan.Literal); !ok || !places.Value.Valid {
			return nil, fault.New(fault.Unsupported, "round needs a constant number of places from -128 to 127")
		}
	}
	t, n := operand.Type(), int(places.Value.Int())
	switch {
	case t.IsFloat() && len(args) == 1:
		return Coerce(build(round, double, operand, places), bigint), nil
	case t.IsFloat(), t.IsInteger() && n < 0:
		return build(round, widened(t), operand, places), nil
	case t.IsInteger():
		return operand, nil
	}
	whole, _ := digits(t)
	if n < 0 {
		return build(round, decimalWith(whole+1, 0), operand, places), nil
	}
	return Coerce(operand, decimalWith(whole+1, min(n, types.MaxPrecision))), nil
}
