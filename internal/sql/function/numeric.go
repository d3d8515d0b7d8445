package function

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

func finite(f float64) types.Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return types.Value{}
	}
	return types.NewFloat(f)
}

// ofDouble resolves a function of a DOUBLE that is NULL outside its domain. Math
// libraries differ in their last digits, so only Go's is used.
func ofDouble(name string, compute func(float64) float64) resolver {
	return computed(name, nil, func(v types.Row) types.Value { return finite(compute(v[0].Float())) }, double, double)
}

// log10 is exact on powers of ten, which the standard library's is not.
func log10(f float64) float64 {
	result := math.Log10(f)
	if whole := math.Round(result); math.Pow(10, whole) == f {
		return whole
	}
	return result
}

func logarithm(v types.Row) types.Value {
	if len(v) == 1 {
		return finite(math.Log(v[0].Float()))
	}
	if v[0].Float() <= 0 {
		return types.Value{}
	}
	return finite(math.Log(v[1].Float()) / math.Log(v[0].Float()))
}

func power(v types.Row) types.Value { return finite(math.Pow(v[0].Float(), v[1].Float())) }

func sign(v types.Row) types.Value { return types.NewFloat(float64(cmp.Compare(v[0].Float(), 0))) }

func resolvePi([]plan.Expr) (plan.Expr, error) {
	return &plan.Literal{Of: double, Value: types.NewFloat(math.Pi)}, nil
}

func volatile(name, sql string, result types.Type, next func() types.Value) resolver {
	return taking(&plan.Function{
		Name: name, Volatile: true, SQL: template(sql),
		Native: variadic(func(*plan.Call, types.Row) (types.Value, error) { return next(), nil }),
	}, result)
}

var (
	random     = volatile("rand", "random()", double, func() types.Value { return types.NewFloat(rand.Float64()) })
	randomUUID = volatile("uuid", "CAST(uuid() AS VARCHAR)", varchar, func() types.Value { return types.NewString(uuid.NewString()) })
)

var positiveRemainder = &plan.Function{
	Name: "pmod",
	Native: dividing(func(_ *plan.Call, a, b types.Int128) (types.Int128, bool) {
		_, rest, _ := a.QuoRem(b)
		if !rest.IsZero() && rest.Hi^b.Hi < 0 {
			return rest.Add(b)
		}
		return rest, true
	}, func(a, b float64) float64 { return math.Mod(math.Mod(a, b)+b, b) }),
}

// integral returns an operand of a bit operation as an integer.
func integral(e plan.Expr) plan.Expr {
	if e.Type().IsInteger() {
		return e
	}
	return Cast(e, bigint)
}

// bitwise resolves an operation on two integers, given on their 64-bit halves.
func bitwise(name, sql string, combine func(a, b uint64) uint64) resolver {
	function := &plan.Function{Name: name, SQL: template(sql), Native: binary(func(_ *plan.Call, a, b types.Value) (types.Value, error) {
		return types.NewInt128(types.Int128{Lo: combine(a.Num.Lo, b.Num.Lo), Hi: int64(combine(uint64(a.Num.Hi), uint64(b.Num.Hi)))}), nil
	})}
	return func(args []plan.Expr) (plan.Expr, error) {
		operands, result := Unify([]plan.Expr{integral(args[0]), integral(args[1])})
		return build(function, result, operands...), nil
	}
}

var bitXor = bitwise("^", "xor(%s, %s)", func(a, b uint64) uint64 { return a ^ b })

// bitShift resolves a shift within the width of its operand's type, which is at most 64 bits.
func bitShift(name string, shift func(n int64, unused, by uint) int64) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		operand := integral(args[0])
		if operand.Type() == largeint {
			operand = Coerce(operand, bigint)
		}
		unused := 64 - uint(8)<<(operand.Type().Kind-types.TinyInt)
		return computed(name, nil, func(v types.Row) types.Value {
			return types.NewInt(shift(v[0].Int(), unused, uint(v[1].Int())) << unused >> unused)
		}, operand.Type(), operand.Type(), bigint)([]plan.Expr{operand, args[1]})
	}
}

// extreme resolves greatest or least.
func extreme(name string, pick func(types.Row, func(a, b types.Value) int) types.Value) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		operands, result := Unify(args)
		return build(&plan.Function{
			Name: name,
			SQL: func(_ *plan.Call, args []string, _ func() string) string {
				return "CASE WHEN " + strings.Join(args, " IS NOT NULL AND ") + " IS NOT NULL THEN " + name + "(" + strings.Join(args, ", ") + ") END"
			},
			Native: variadic(func(_ *plan.Call, values types.Row) (types.Value, error) {
				return pick(values, func(a, b types.Value) int { return types.Compare(result, a, b) }), nil
			}),
		}, result, operands...), nil
	}
}

var greatest, least = extreme("greatest", slices.MaxFunc), extreme("least", slices.MinFunc)
