package function

import (
	"math"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// ErrOverflow is the failure of arithmetic whose result does not fit its type.
var ErrOverflow = fault.New(fault.OutOfRange, "a computed value is out of the range of its type")

// exactResult checks the outcome of exact arithmetic against the call's type.
func exactResult(call *plan.Call, n types.Int128, ok bool) (types.Value, error) {
	if !ok || !call.Of.Holds(n) {
		return types.Value{}, ErrOverflow
	}
	return types.NewInt128(n), nil
}

// operator is +, - or *.
type operator struct{ function *plan.Function }

var (
	add      = newOperator("+", types.Int128.Add, func(a, b float64) float64 { return a + b })
	subtract = newOperator("-", types.Int128.Sub, func(a, b float64) float64 { return a - b })
	multiply = newOperator("*", types.Int128.Mul, func(a, b float64) float64 { return a * b })
)

func newOperator(symbol string, exact func(a, b types.Int128) (types.Int128, bool), float func(a, b float64) float64) operator {
	return operator{&plan.Function{
		Name: symbol,
		SQL: func(call *plan.Call, args []string, inGo func() string) string {
			if call.Of.Kind != types.Decimal {
				return infix(symbol)(call, args, inGo)
			}
			// The executor keeps two narrow operands narrow, and fails where the result is not.
			if left := call.Args[0].Type(); call.Of.Wide() && !left.Wide() && !call.Args[1].Type().Wide() {
				args = []string{castSQL(args[0], types.DecimalOf(types.NarrowDigits+1, int(left.Scale))), args[1]}
			}
			return retyped(infix(symbol))(call, args, inGo)
		},
		Native: binary(func(call *plan.Call, a, b types.Value) (types.Value, error) {
			if call.Of.IsFloat() {
				return types.NewFloat(float(a.Float(), b.Float())), nil
			}
			n, ok := exact(a.Num, b.Num)
			return exactResult(call, n, ok)
		}),
	}}
}

func (o operator) resolve(args []plan.Expr) (plan.Expr, error) {
	a, b, err := numbers(args)
	if err != nil {
		return nil, err
	}
	result := Common(a.Type(), b.Type())
	switch {
	case result.Kind != types.Decimal:
		result = widened(result)
		a, b = Coerce(a, result), Coerce(b, result)
	case o.function.Name != "*":
		a, b = Coerce(a, result), Coerce(b, result)
		result = decimalWith(int(result.Precision-result.Scale)+1, int(result.Scale))
	default:
		aWhole, aScale := digits(a.Type())
		bWhole, bScale := digits(b.Type())
		if aScale+bScale > types.MaxPrecision {
			return nil, fault.New(fault.OutOfRange, "the product would have more than %d decimal places", types.MaxPrecision)
		}
		result = decimalWith(aWhole+bWhole, aScale+bScale)
	}
	return build(o.function, result, a, b), nil
}

// widened returns the next larger integer type, up to BIGINT.
func widened(t types.Type) types.Type {
	if t.IsInteger() && t.Kind < types.BigInt {
		t.Kind++
	}
	return t
}

// plainArithmetic reports whether a function gives a value or fails, but never makes a NULL.
func plainArithmetic(f *plan.Function) bool {
	return f == add.function || f == subtract.function || f == multiply.function || f == strictCast
}

// Narrow returns decimal arithmetic with its 128-bit steps done in 64 bits, which
// is several times faster. The value is the same, or else an overflow error.
func Narrow(e plan.Expr) plan.Expr {
	call, ok := e.(*plan.Call)
	if !ok || call.Of.Kind != types.Decimal || !call.Of.Wide() || call.Of.Scale > types.NarrowDigits/2 || !plainArithmetic(call.Function) {
		return e
	}
	var args []plan.Expr
	for _, arg := range call.Args {
		if arg = Narrow(arg); !arg.Type().IsExact() {
			return e
		}
		if arg.Type().Wide() {
			arg = Coerce(arg, types.DecimalOf(types.NarrowDigits, min(types.NarrowDigits, int(arg.Type().Scale))))
		}
		args = append(args, arg)
	}
	return plan.NewCall(call.Function, types.DecimalOf(types.NarrowDigits, int(call.Of.Scale)), args...)
}

// dividing gives the Go form of a function that is NULL when the divisor is zero.
func dividing(exact func(call *plan.Call, a, b types.Int128) (types.Int128, bool), float func(a, b float64) float64) compiler {
	return binary(func(call *plan.Call, a, b types.Value) (types.Value, error) {
		switch isFloat := call.Of.IsFloat(); {
		case b.Num.IsZero(), isFloat && b.Float() == 0:
			return types.Value{}, nil
		case isFloat:
			return types.NewFloat(float(a.Float(), b.Float())), nil
		}
		n, ok := exact(call, a.Num, b.Num)
		return exactResult(call, n, ok)
	})
}

// infixUnless spells an operator, but leaves it to Go where the left operand is of a type that differs.
func infixUnless(symbol string, differs func(types.Type) bool) speller {
	return func(call *plan.Call, args []string, inGo func() string) string {
		if differs(call.Args[0].Type()) {
			return inGo()
		}
		return infix(symbol)(call, args, inGo)
	}
}

func notInteger(t types.Type) bool { return !t.IsInteger() }

var divide = &plan.Function{
	Name: "/",
	SQL:  infixUnless("/", types.Type.IsExact),
	Native: dividing(func(call *plan.Call, a, b types.Int128) (types.Int128, bool) {
		return a.ScaledQuo(int(call.Of.Scale+call.Args[1].Type().Scale-call.Args[0].Type().Scale), b)
	}, func(a, b float64) float64 { return a / b }),
}

func resolveDivide(args []plan.Expr) (plan.Expr, error) {
	a, b, err := numbers(args)
	if err != nil {
		return nil, err
	}
	if a.Type().Kind != types.Decimal {
		return build(divide, double, Cast(a, double), Cast(b, double)), nil
	}
	scale := int(a.Type().Scale)
	scale = max(scale, min(scale+6, 12))
	if scale+int(b.Type().Scale) > types.MaxPrecision {
		return nil, fault.New(fault.OutOfRange, "the division would need more than %d decimal places", types.MaxPrecision)
	}
	return build(divide, types.DecimalOf(types.MaxPrecision, scale), a, b), nil
}

var remainder = &plan.Function{
	Name: "%",
	SQL: func(call *plan.Call, args []string, inGo func() string) string {
		// The executor fails on the smallest integer modulo -1.
		if divisor, ok := call.Args[1].(*plan.Literal); call.Of.IsInteger() && (!ok || divisor.Value == types.NewInt(-1)) {
			return retyped(template("(%[1]s %% CASE WHEN %[2]s = -1 THEN 1 ELSE %[2]s END)"))(call, args, inGo)
		}
		return infixUnless("%", notInteger)(call, args, inGo)
	},
	Native: dividing(func(_ *plan.Call, a, b types.Int128) (types.Int128, bool) {
		_, rest, _ := a.QuoRem(b)
		return rest, true
	}, math.Mod),
}

// remaindering resolves % or pmod.
func remaindering(function *plan.Function) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		a, b, err := numbers(args)
		if err != nil {
			return nil, err
		}
		operands, common := Unify([]plan.Expr{a, b})
		return build(function, common, operands...), nil
	}
}

var quotient = &plan.Function{
	Name: "div",
	SQL:  infixUnless("//", notInteger),
	Native: dividing(func(_ *plan.Call, a, b types.Int128) (types.Int128, bool) {
		whole, _, ok := a.QuoRem(b)
		return whole, ok
	}, nil),
}

func resolveQuotient(args []plan.Expr) (plan.Expr, error) {
	a, b, err := numbers(args)
	if err != nil {
		return nil, err
	}
	if a.Type().IsFloat() {
		a, b = Coerce(a, bigint), Coerce(b, bigint)
	}
	operands, result := Unify([]plan.Expr{a, b})
	if result.Kind == types.Decimal {
		result = bigint
	}
	return build(quotient, result, operands...), nil
}
