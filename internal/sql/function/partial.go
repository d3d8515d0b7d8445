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
	// Terms are what one row adds to each sum. NULL adds nothing.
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
		return choose(greater.of(sums[0], Integer(0)), total(sums[1:]), &plan.Literal{})
	}}, true
}

// presence is 1 for each row in which e, if given, is not NULL.
func presence(e plan.Expr) plan.Expr {
	if e == nil {
		return Integer(1)
	}
	return choose(build(isNull, boolean, e), Integer(0), Integer(1))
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
