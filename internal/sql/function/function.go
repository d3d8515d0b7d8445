// Package function gives operators and functions their types and meanings.
// Only what is listed here ever reaches the executor.
package function

import (
	"fmt"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// resolver checks and converts a call's arguments and returns its expression.
type resolver = func(args []plan.Expr) (plan.Expr, error)

var (
	boolean  = types.Of(types.Boolean)
	integer  = types.Of(types.Int)
	bigint   = types.Of(types.BigInt)
	largeint = types.Of(types.LargeInt)
	double   = types.Of(types.Double)
	varchar  = types.Of(types.Varchar)
	date     = types.Of(types.Date)
	datetime = types.Of(types.Datetime)

	varbinary  = types.Of(types.Varbinary)
	jsonType   = types.Of(types.JSON)
	bitmap     = types.Of(types.Bitmap)
	hll        = types.Of(types.HLL)
	percentile = types.Of(types.Percentile)
)

// Refusal is the panic by which a mismatch of types leaves the functions of this
// package that return no error. Scalar values convert to each other, so they never cause one.
type Refusal struct{ Err error }

func refuse(format string, args ...any) { panic(Refusal{fault.New(fault.Invalid, format, args...)}) }

// RecoverRefusal turns a Refusal into *err. It must be deferred.
func RecoverRefusal(err *error) {
	switch cause := recover().(type) {
	case nil:
	case Refusal:
		*err = cause.Err
	default:
		panic(cause)
	}
}

// Call resolves a scalar function or an operator, named in lower case.
func Call(name string, args ...plan.Expr) (_ plan.Expr, err error) {
	defer RecoverRefusal(&err)
	found, err := lookUp(scalars, name, len(args))
	if err != nil {
		return nil, err
	}
	call, err := found.resolve(args)
	if err == nil && plan.Size(call) > plan.MaxSize {
		return nil, fault.New(fault.Limit, "the expression has more than %d parts", plan.MaxSize)
	}
	if err == nil && call.Type().Depth() > types.MaxNesting {
		return nil, fault.New(fault.Limit, "a type may be nested at most %d levels deep", types.MaxNesting)
	}
	return call, err
}

// NeedsZone reports whether a function takes the name of the session's time zone before its own arguments.
func NeedsZone(name string) bool { return scalars[name].zoned }

// computed resolves a function that is NULL when any argument is. Without sql, the executor calls compute.
func computed(name string, sql speller, compute func(types.Row) types.Value, result types.Type, parameters ...types.Type) resolver {
	return taking(&plan.Function{Name: name, SQL: sql, Native: variadic(func(_ *plan.Call, values types.Row) (types.Value, error) {
		return compute(values), nil
	})}, result, parameters...)
}

// checked is computed for a function that can fail.
func checked(name string, sql speller, compute func(types.Row) (types.Value, error), result types.Type, parameters ...types.Type) resolver {
	return taking(&plan.Function{Name: name, SQL: sql, Native: variadic(func(_ *plan.Call, values types.Row) (types.Value, error) {
		return compute(values)
	})}, result, parameters...)
}

// applied calls a function of arguments that have their types already, and that is NULL when any is.
func applied(name string, sql speller, result types.Type, compute func(types.Row) (types.Value, error), args ...plan.Expr) plan.Expr {
	return build(&plan.Function{Name: name, SQL: sql, Native: variadic(func(_ *plan.Call, values types.Row) (types.Value, error) {
		return compute(values)
	})}, result, args...)
}

// seeingNulls is applied for a function that deals with NULL itself.
func seeingNulls(name string, sql speller, result types.Type, compute func(types.Row) (types.Value, error), args ...plan.Expr) plan.Expr {
	return build(&plan.Function{Name: name, SQL: sql, Native: overRow(compute)}, result, args...)
}

func overRow(compute func(types.Row) (types.Value, error)) compiler {
	return func(_ *plan.Call, args []plan.Evaluator) plan.Evaluator {
		return func(row types.Row) (types.Value, error) {
			values, err := EvaluateAll(args, row)
			if err != nil {
				return types.Value{}, err
			}
			return compute(values)
		}
	}
}

// InGo returns a call of a function that another package computes. It gets NULL like any other value.
func InGo(name string, volatile bool, result types.Type, compute func(types.Row) (types.Value, error), args ...plan.Expr) plan.Expr {
	return build(&plan.Function{Name: name, Volatile: volatile, Native: overRow(compute)}, result, args...)
}

// defaulting supplies the last argument of a call that has fewer than so many.
func defaulting(count int, last plan.Expr, resolve resolver) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		if len(args) < count {
			args = append(slices.Clip(args), last)
		}
		return resolve(args)
	}
}

// taking resolves a function by casting its arguments. The last parameter repeats.
func taking(function *plan.Function, result types.Type, parameters ...types.Type) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		converted := make([]plan.Expr, len(args))
		for i, arg := range args {
			converted[i] = Cast(arg, parameters[min(i, len(parameters)-1)])
		}
		return build(function, result, converted...), nil
	}
}

// build makes a call, or its value if that is known now. A call that would fail
// stays a call, as it may never be reached.
func build(function *plan.Function, result types.Type, args ...plan.Expr) plan.Expr {
	call := plan.NewCall(function, result, args...)
	if function.Volatile || slices.ContainsFunc(args, func(arg plan.Expr) bool { return !isLiteral(arg) }) {
		return call
	}
	if compute := Compile(call, nil); compute != nil {
		if value, err := compute(nil); err == nil {
			return &plan.Literal{Of: result, Value: value}
		}
	}
	return call
}

func isLiteral(e plan.Expr) bool {
	_, ok := e.(*plan.Literal)
	return ok
}

// Compile returns the Go form of an expression over rows of the given columns;
// nil if it needs the executor or a column that is not there.
func Compile(e plan.Expr, columns []*plan.Column) plan.Evaluator {
	switch e := e.(type) {
	case *plan.Literal:
		return func(types.Row) (types.Value, error) { return e.Value, nil }
	case *plan.Column:
		for i, column := range columns {
			if column == e {
				return Field(i)
			}
		}
	case *plan.Call:
		if args := CompileAll(e.Args, columns); args != nil && e.Function.Native != nil {
			return e.Function.Native(e, args)
		}
	}
	return nil
}

// CompileAll compiles each expression; nil if any of them has no Go form.
func CompileAll(exprs []plan.Expr, columns []*plan.Column) []plan.Evaluator {
	compiled := make([]plan.Evaluator, len(exprs))
	for i, e := range exprs {
		if compiled[i] = Compile(e, columns); compiled[i] == nil {
			return nil
		}
	}
	return compiled
}

// Field returns an evaluator of a row's i-th value.
func Field(i int) plan.Evaluator {
	return func(row types.Row) (types.Value, error) { return row[i], nil }
}

// Integer returns an integer literal of the narrowest type.
func Integer(n int64) *plan.Literal {
	constant := types.IntegerConstant(types.Int128Of(n))
	return &plan.Literal{Of: constant.Type, Value: constant.Value}
}

// String returns a string literal.
func String(text string) *plan.Literal {
	return &plan.Literal{Of: varchar, Value: types.NewString(text)}
}

type (
	speller  = func(call *plan.Call, args []string, inGo func() string) string
	compiler = func(call *plan.Call, args []plan.Evaluator) plan.Evaluator
)

// maxRepeatedBytes bounds the SQL that a template may repeat, which would otherwise double at each level.
const maxRepeatedBytes = 1 << 10

// whenConstant spells a call by the format that choose makes of its last arguments, if those are
// constants and not NULL. If they are not, or choose gives "", it leaves the call to Go.
func whenConstant(count int, choose func(constants types.Row) string) speller {
	return func(call *plan.Call, args []string, inGo func() string) string {
		var constants types.Row
		for _, arg := range call.Args[len(args)-count:] {
			if literal, ok := arg.(*plan.Literal); ok && literal.Value.Valid {
				constants = append(constants, literal.Value)
			}
		}
		if len(constants) < count || choose(constants) == "" {
			return inGo()
		}
		return template(choose(constants))(call, args, inGo)
	}
}

// only is a format if a condition holds, and otherwise "".
func only(holds bool, format string) string {
	if holds {
		return format
	}
	return ""
}

// template spells a call by a format whose verbs take the arguments. It leaves the call to Go rather than repeat one that is long or volatile.
func template(format string) speller {
	repeats := strings.Count(format, "%[1]") > 1 || strings.Count(format, "%[2]") > 1
	return func(call *plan.Call, args []string, inGo func() string) string {
		operands := make([]any, len(args))
		for i, arg := range args {
			if operands[i] = arg; repeats && (len(arg) > maxRepeatedBytes || plan.IsVolatile(call.Args[i])) {
				return inGo()
			}
		}
		return fmt.Sprintf(format, operands...)
	}
}

// listed spells a call with its arguments between two texts.
func listed(open, end string) speller {
	return func(_ *plan.Call, args []string, _ func() string) string {
		return open + strings.Join(args, ", ") + end
	}
}

// infix spells a call with an operator between its arguments.
func infix(operator string) speller {
	return func(_ *plan.Call, args []string, _ func() string) string {
		return "(" + strings.Join(args, " "+operator+" ") + ")"
	}
}

// retyped casts a spelling whose own type is not the call's.
func retyped(inner speller) speller {
	return func(call *plan.Call, args []string, inGo func() string) string {
		return castSQL(inner(call, args, inGo), call.Of)
	}
}

func castSQL(sql string, to types.Type) string { return "CAST(" + sql + " AS " + to.Physical() + ")" }

// unary gives the Go form of a function that is NULL when its argument is.
func unary(compute func(call *plan.Call, v types.Value) (types.Value, error)) compiler {
	return func(call *plan.Call, args []plan.Evaluator) plan.Evaluator {
		return func(row types.Row) (types.Value, error) {
			v, err := args[0](row)
			if err != nil || !v.Valid {
				return types.Value{}, err
			}
			return compute(call, v)
		}
	}
}

// binary gives the Go form of a function that is NULL when either argument is.
func binary(compute func(call *plan.Call, a, b types.Value) (types.Value, error)) compiler {
	return func(call *plan.Call, args []plan.Evaluator) plan.Evaluator {
		return func(row types.Row) (types.Value, error) {
			a, err := args[0](row)
			if err != nil {
				return a, err
			}
			b, err := args[1](row)
			if err != nil || !a.Valid || !b.Valid {
				return types.Value{}, err
			}
			return compute(call, a, b)
		}
	}
}

// variadic gives the Go form of a function that is NULL when any argument is.
func variadic(compute func(call *plan.Call, values types.Row) (types.Value, error)) compiler {
	return func(call *plan.Call, args []plan.Evaluator) plan.Evaluator {
		return func(row types.Row) (types.Value, error) {
			values, err := EvaluateAll(args, row)
			if err != nil || slices.ContainsFunc(values, func(v types.Value) bool { return !v.Valid }) {
				return types.Value{}, err
			}
			return compute(call, values)
		}
	}
}

// EvaluateAll computes each of some expressions over a row.
func EvaluateAll(args []plan.Evaluator, row types.Row) (values types.Row, err error) {
	values = make(types.Row, len(args))
	for i := 0; i < len(args) && err == nil; i++ {
		values[i], err = args[i](row)
	}
	return values, err
}
