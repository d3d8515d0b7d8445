package function

import (
	"math"
	"math/big"
	"strconv"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Partial computes a measure in pieces. Its state is the sums of some exact
// terms, so states merge by adding and a row is retracted by subtracting.
type Partial struct {
	// Terms are what one row adds to each sum. NULL adds nothing. The first
	// counts the rows in which the measure's argument is not NULL.
	Terms []plan.Expr
	// Finish gives the measure from the sums, which are NULL over no rows.
	Finish func(sums []plan.Expr) plan.Expr
}

// PartialOf returns a measure's partial form, if it has one.
func PartialOf(measure plan.Measure) (Partial, bool) {
	switch {
	case measure.Distinct:
		return Partial{}, false
	case measure.Primitive == plan.Count:
		return Partial{[]plan.Expr{presence(measure.Arg)}, func(sums []plan.Expr) plan.Expr {
			return Coerce(Coalesce(sums[0], Integer(0)), bigint)
		}}, true
	case measure.Primitive != plan.Sum:
		return Partial{}, false
	}
	terms := []plan.Expr{presence(measure.Arg), measure.Arg}
	total := func(sums []plan.Expr) plan.Expr { return sums[0] }
	if measure.Arg.Type().IsFloat() {
		terms = terms[:1]
		for _, limb := range limbs {
			terms = append(terms, build(limb, largeint, measure.Arg))
		}
		total = func(sums []plan.Expr) plan.Expr { return build(joinLimbs, double, sums...) }
	}
	return Partial{terms, func(sums []plan.Expr) plan.Expr {
		return If(greater.of(sums[0], Integer(0)), total(sums[1:]), &plan.Literal{})
	}}, true
}

// presence is 1 for each row in which e, if given, is not NULL.
func presence(e plan.Expr) plan.Expr {
	if e == nil {
		return Integer(1)
	}
	return If(IsNull(e), Integer(0), Integer(1))
}

// A DOUBLE is summed as a fixed-point number, cut into limbs that are summed
// apart. Limb i counts units of 2^(-limbBits*i), and has room for 2^37 rows.
const limbBits = 90

var limbs = [...]*plan.Function{limb(0), limb(1), limb(2)}

func limb(index int) *plan.Function {
	return &plan.Function{
		Name: "limb " + strconv.Itoa(index),
		Native: unary(func(_ *plan.Call, v types.Value) (types.Value, error) {
			f := v.Float()
			if magnitude := math.Abs(f); f != 0 && !(magnitude < 0x1p90 && magnitude >= 0x1p-127) {
				return v, fault.New(fault.OutOfRange, "%g is too large or too small to be summed exactly", f)
			}
			for range index {
				f = math.Ldexp(f-math.Trunc(f), limbBits)
			}
			high := math.Trunc(math.Ldexp(math.Abs(f), -64))
			n := types.Int128{Hi: int64(high), Lo: uint64(math.Abs(f) - math.Ldexp(high, 64))}
			if f < 0 {
				n = n.Neg()
			}
			return types.NewInt128(n), nil
		}),
	}
}

// joinLimbs rounds the exact sum once.
var joinLimbs = &plan.Function{
	Name: "join limbs",
	Native: variadic(func(_ *plan.Call, sums types.Row) (types.Value, error) {
		total := new(big.Int)
		for _, sum := range sums {
			total.Lsh(total, limbBits).Add(total, sum.Num.Big())
		}
		f, _ := total.Float64()
		return types.NewFloat(math.Ldexp(f, -limbBits*(len(sums)-1))), nil
	}),
}

// AnyNonZero tests whether some sum of a partial state is neither zero nor NULL.
func AnyNonZero(sums ...plan.Expr) plan.Expr {
	tests := make([]plan.Expr, len(sums))
	for i, sum := range sums {
		tests[i] = notEqual.of(sum, Integer(0))
	}
	return build(or, boolean, tests...)
}

// Nullable reports whether an expression can be NULL, given which columns can. It errs towards yes.
func Nullable(e plan.Expr, column func(*plan.Column) bool) bool {
	return plan.Contains(e, func(part plan.Expr) bool {
		switch part := part.(type) {
		case *plan.Column:
			return column(part)
		case *plan.Literal:
			return !part.Value.Valid
		case *plan.Call:
			return !plainArithmetic(part.Function)
		}
		return true
	})
}

// CanFail reports whether an expression may be an error on some row. It errs towards yes.
func CanFail(e plan.Expr) bool {
	return plan.Contains(e, func(part plan.Expr) bool {
		call, ok := part.(*plan.Call)
		return ok && call.Of != boolean && !call.Of.IsTemporal() &&
			(len(call.Args) == 0 || !call.Args[0].Type().IsTemporal())
	})
}
