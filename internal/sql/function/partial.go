package function

import (
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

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
	// Of is the expression whose values the first term counts; nil for rows.
	Of plan.Expr
	// Finish gives the measure from the sums, which are NULL over no rows.
	Finish func(sums []plan.Expr) plan.Expr
}

// PartialOf returns a measure's partial form, if it has one.
func PartialOf(measure plan.Measure) (Partial, bool) {
	switch {
	case measure.Distinct:
		return Partial{}, false
	case measure.Primitive == plan.Count:
		return Partial{[]plan.Expr{presence(measure.Arg)}, measure.Arg, func(sums []plan.Expr) plan.Expr {
			return Coerce(Coalesce(sums[0], Integer(0)), bigint)
		}}, true
	case strings.HasPrefix(string(measure.Primitive), "var_") || strings.HasPrefix(string(measure.Primitive), "stddev_"):
		return partialSpread(measure), true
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
	return Partial{terms, measure.Arg, func(sums []plan.Expr) plan.Expr {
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
			return types.NewInt128(limbOf(f, index)), nil
		}),
	}
}

// limbOf returns the bits of a finite number that count units of 2^(-limbBits*index), with its sign.
func limbOf(f float64, index int) (n types.Int128) {
	const fractionBits, bias = 52, 1023
	raw := math.Float64bits(f)
	mantissa, exponent := raw&(1<<fractionBits-1)|1<<fractionBits, int(raw>>fractionBits&0x7ff)
	switch shift := exponent - bias - fractionBits + limbBits*index; {
	case exponent == 0 || shift >= limbBits:
	case shift < 0:
		n.Lo = mantissa >> -shift
	case shift < 64:
		n.Lo, n.Hi = mantissa<<shift, int64(mantissa>>(64-shift))
	default:
		n.Hi = int64(mantissa << (shift - 64))
	}
	if n.Hi &= 1<<(limbBits-64) - 1; f < 0 {
		return n.Neg()
	}
	return n
}

// squareLimbs are the same for the exact square of a DOUBLE. They start one limb higher, and end one lower.
var squareLimbs = [...]*plan.Function{squareLimb(0), squareLimb(1), squareLimb(2), squareLimb(3), squareLimb(4)}

func squareLimb(index int) *plan.Function {
	return &plan.Function{
		Name: "square limb " + strconv.Itoa(index),
		Native: unary(func(_ *plan.Call, v types.Value) (types.Value, error) {
			f := v.Float()
			if magnitude := math.Abs(f); f != 0 && !(magnitude < 0x1p89 && magnitude >= 0x1p-80) {
				return v, fault.New(fault.OutOfRange, "%g is too large or too small to be squared exactly", f)
			}
			rounded := float64(f * f)
			limb := limbOf(rounded, index-1)
			limb.Accumulate(new(limbOf(math.FMA(f, f, -rounded), index-1)))
			return types.NewInt128(limb), nil
		}),
	}
}

// fromLimbs returns the number that sums of limbs make, in units of the last.
func fromLimbs(sums types.Row) *big.Int {
	total := new(big.Int)
	for _, sum := range sums {
		total.Lsh(total, limbBits).Add(total, sum.Num.Big())
	}
	return total
}

// partialSpread makes a variance or a standard deviation from the exact sums of the values and of their squares.
func partialSpread(measure plan.Measure) Partial {
	arg := measure.Arg
	if call, ok := arg.(*plan.Call); ok && call.Function == lenientCast && call.Args[0].Type().IsExact() && !call.Args[0].Type().Wide() {
		arg = call.Args[0]
	}
	terms, summed := []plan.Expr{presence(arg)}, 1
	var units, squareUnits *big.Int
	if arg.Type().IsFloat() {
		for _, limb := range slices.Concat(limbs[:], squareLimbs[:]) {
			terms = append(terms, build(limb, largeint, arg))
		}
		summed, units, squareUnits = len(limbs), new(big.Int).Lsh(big.NewInt(1), 2*limbBits), new(big.Int).Lsh(big.NewInt(1), 3*limbBits)
	} else {
		wide := arg
		if arg.Type().IsInteger() {
			wide = Coerce(arg, largeint)
		}
		square, _ := Call("*", wide, wide)
		scaled := func(e plan.Expr) *big.Int {
			return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(e.Type().Scale)), nil)
		}
		terms, units, squareUnits = append(terms, arg, square), scaled(arg), scaled(square)
	}
	kind, sample, _ := strings.Cut(string(measure.Primitive), "_")
	return Partial{terms, arg, func(sums []plan.Expr) plan.Expr {
		return InGo(string(measure.Primitive), false, double, func(v types.Row) (types.Value, error) {
			count := v[0].Int()
			divisor := count - types.NewBool(sample == "samp").Int()
			if divisor <= 0 {
				return types.Value{}, nil
			}
			sum, squares := new(big.Rat).SetFrac(fromLimbs(v[1:1+summed]), units), new(big.Rat).SetFrac(fromLimbs(v[1+summed:]), squareUnits)
			squares.Sub(squares, sum.Mul(sum, sum).Quo(sum, big.NewRat(count, 1)))
			variance, _ := squares.Quo(squares, big.NewRat(divisor, 1)).Float64()
			if kind == "stddev" {
				variance = math.Sqrt(variance)
			}
			return types.NewFloat(variance), nil
		}, sums...)
	}}
}

// joinLimbs rounds the exact sum once.
var joinLimbs = &plan.Function{
	Name: "join limbs",
	Native: variadic(func(_ *plan.Call, sums types.Row) (types.Value, error) {
		f, _ := fromLimbs(sums).Float64()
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
