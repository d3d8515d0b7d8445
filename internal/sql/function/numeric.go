package function

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"uuid"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// libm calls one of the executor's functions of DOUBLEs. Go's differ from the C library's, which StarRocks uses, in their last digits.
func libm(name string, args ...plan.Expr) plan.Expr {
	return plan.NewCall(&plan.Function{Name: name, SQL: listed(name+"(", ")")}, double, args...)
}

// ofPositive resolves a function that is NULL below zero, and at zero too unless it is a root.
func ofPositive(name string) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		admitsZero, x := name == "sqrt", Cast(args[0], double)
		sql := template("CASE WHEN %[1]s > 0" + only(admitsZero, " OR %[1]s = 0") + " THEN %[1]s END")
		return libm(name, applied("domain of "+name, sql, double, func(v types.Row) (types.Value, error) {
			if f := v[0].Float(); f < 0 || f == 0 && !admitsZero {
				return types.Value{}, nil
			}
			return v[0], nil
		}, x)), nil
	}
}

// unlessInfinite resolves a function that is NULL where it has no finite value.
func unlessInfinite(name string) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		return finite(libm(name, convertAll(args, double, Cast)...)), nil
	}
}

func finite(e plan.Expr) plan.Expr {
	return applied("finite", nil, double, func(v types.Row) (types.Value, error) {
		if f := v[0].Float(); math.IsNaN(f) || math.IsInf(f, 0) {
			return types.Value{}, nil
		}
		return v[0], nil
	}, e)
}

// resolvePower passes over a negative power of zero, on which the executor fails.
func resolvePower(args []plan.Expr) (plan.Expr, error) {
	x, y := Cast(args[0], double), Cast(args[1], double)
	if power, ok := y.(*plan.Literal); !ok || power.Value.Float() < 0 {
		x = applied("base", nil, double, func(v types.Row) (types.Value, error) {
			if v[0].Float() == 0 && v[1].Float() < 0 {
				return types.Value{}, nil
			}
			return v[0], nil
		}, x, y)
	}
	return finite(libm("pow", x, y)), nil
}

// ofRatio resolves asin or acos, which are NULL outside [-1, 1].
func ofRatio(name string) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		return libm(name, applied("ratio", nil, double, func(v types.Row) (types.Value, error) {
			if math.Abs(v[0].Float()) > 1 {
				return types.Value{}, nil
			}
			return v[0], nil
		}, Cast(args[0], double))), nil
	}
}

func resolveLogarithm(args []plan.Expr) (plan.Expr, error) {
	first, err := ofPositive("ln")(args)
	if len(args) == 1 {
		return first, err
	}
	second, _ := ofPositive("ln")(args[1:])
	return resolveDivide([]plan.Expr{second, first})
}

func sign(v types.Row) types.Value { return types.NewFloat(float64(cmp.Compare(v[0].Float(), 0))) }

func volatile(name, sql string, result types.Type, next func() types.Value) resolver {
	return taking(&plan.Function{
		Name: name, Volatile: true, SQL: whenConstant(0, func(types.Row) string { return sql }),
		Native: variadic(func(*plan.Call, types.Row) (types.Value, error) { return next(), nil }),
	}, result)
}

var (
	random         = volatile("rand", "random()", double, func() types.Value { return types.NewFloat(rand.Float64()) })
	randomLargeInt = volatile("uuid_numeric", "", largeint, func() types.Value {
		return types.NewInt128(types.Int128{Lo: rand.Uint64(), Hi: rand.Int64()})
	})
	randomUUID = volatile("uuid", "CAST(uuid() AS VARCHAR)", varchar, func() types.Value { return types.NewString(uuid.New().String()) })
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
		Orderable(operands[0])
		return build(&plan.Function{
			Name: name,
			SQL: func(call *plan.Call, args []string, inGo func() string) string {
				if plan.IsVolatile(call) {
					return inGo()
				}
				return "CASE WHEN " + strings.Join(args, " IS NOT NULL AND ") + " IS NOT NULL THEN " + name + "(" + strings.Join(args, ", ") + ") END"
			},
			Native: variadic(func(_ *plan.Call, values types.Row) (types.Value, error) {
				return pick(values, func(a, b types.Value) int { return types.Compare(result, a, b) }), nil
			}),
		}, result, operands...), nil
	}
}

var greatest, least = extreme("greatest", slices.MaxFunc), extreme("least", slices.MinFunc)
