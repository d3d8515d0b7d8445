package function

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

type comparison struct {
	function *plan.Function
	equality bool
}

var (
	equal          = newComparison(plan.Equal, func(order int) bool { return order == 0 })
	notEqual       = newComparison("<>", func(order int) bool { return order != 0 })
	less           = newComparison("<", func(order int) bool { return order < 0 })
	lessOrEqual    = newComparison("<=", func(order int) bool { return order <= 0 })
	greater        = newComparison(">", func(order int) bool { return order > 0 })
	greaterOrEqual = newComparison(">=", func(order int) bool { return order >= 0 })
)

func newComparison(symbol string, holds func(order int) bool) comparison {
	return comparison{equality: holds(-1) == holds(1), function: &plan.Function{
		Name: symbol,
		SQL:  infix(symbol),
		Native: func(call *plan.Call, args []plan.Evaluator) plan.Evaluator {
			t := call.Args[0].Type()
			if bound, ok := call.Args[1].(*plan.Literal); ok && bound.Value.Valid && !t.HasBytes() && !t.IsFloat() {
				return compareWithBound(args[0], bound.Value.Num, [3]bool{holds(-1), holds(0), holds(1)})
			}
			return binary(func(_ *plan.Call, a, b types.Value) (types.Value, error) {
				return types.NewBool(holds(types.Compare(t, a, b))), nil
			})(call, args)
		},
	}}
}

// compareWithBound is the comparison that a dashboard runs on each date of a cube.
func compareWithBound(operand plan.Evaluator, bound types.Int128, holds [3]bool) plan.Evaluator {
	return func(row types.Row) (types.Value, error) {
		v, err := operand(row)
		if v.Valid && holds[v.Num.Cmp(bound)+1] {
			return types.Value{Num: types.Int128{Lo: 1}, Valid: true}, err
		}
		return types.Value{Valid: v.Valid}, err
	}
}

func (c comparison) of(a, b plan.Expr) plan.Expr {
	return build(c.function, boolean, Comparable([]plan.Expr{a, b}, c.equality)...)
}

func (c comparison) resolve(args []plan.Expr) (plan.Expr, error) { return c.of(args[0], args[1]), nil }

func resolveBetween(args []plan.Expr) (plan.Expr, error) {
	return And(greaterOrEqual.of(args[0], args[1]), lessOrEqual.of(args[0], args[2])), nil
}

var nullSafeEqual = &plan.Function{
	Name: "<=>",
	SQL:  infix("IS NOT DISTINCT FROM"),
	Native: func(call *plan.Call, args []plan.Evaluator) plan.Evaluator {
		return func(row types.Row) (types.Value, error) {
			a, err := args[0](row)
			if err != nil {
				return a, err
			}
			b, err := args[1](row)
			return types.NewBool(types.Compare(call.Args[0].Type(), a, b) == 0), err
		}
	},
}

func resolveNullSafeEqual(args []plan.Expr) (plan.Expr, error) {
	return build(nullSafeEqual, boolean, Comparable(args, true)...), nil
}

var isNull = &plan.Function{
	Name: "is null",
	SQL:  template("(%s IS NULL)"),
	Native: func(_ *plan.Call, args []plan.Evaluator) plan.Evaluator {
		return func(row types.Row) (types.Value, error) {
			v, err := args[0](row)
			return types.NewBool(!v.Valid), err
		}
	},
}

func resolveIsNull(args []plan.Expr) (plan.Expr, error) { return IsNull(args[0]), nil }

// IsNull tests for NULL.
func IsNull(e plan.Expr) plan.Expr { return build(isNull, boolean, e) }

// Equal tests for equality.
func Equal(a, b plan.Expr) plan.Expr { return equal.of(a, b) }

// longList is the length from which Go's map of an IN list's constants is quicker than the executor's planning of them.
const longList = 1000

var inList = &plan.Function{
	Name: plan.InList,
	SQL: func(call *plan.Call, args []string, inGo func() string) string {
		if len(args) > longList && !slices.ContainsFunc(call.Args[1:], func(arg plan.Expr) bool { return !isLiteral(arg) }) {
			return inGo()
		}
		// DuckDB takes a lone item that has a subquery for that subquery.
		if len(args) == 2 {
			return "(" + args[0] + " = " + args[1] + ")"
		}
		return "(" + args[0] + " IN (" + strings.Join(args[1:], ", ") + "))"
	},
	Native: func(call *plan.Call, args []plan.Evaluator) plan.Evaluator {
		t := call.Args[0].Type()
		members := make(map[types.Value]bool, len(call.Args))
		for _, arg := range call.Args[1:] {
			literal, ok := arg.(*plan.Literal)
			if !ok {
				return nil
			}
			members[literal.Value.Canonical(t)] = true
		}
		absent := types.NewBool(false)
		if members[types.Value{}] {
			absent = types.Value{}
		}
		return unary(func(_ *plan.Call, v types.Value) (types.Value, error) {
			if members[v.Canonical(t)] {
				return types.NewBool(true), nil
			}
			return absent, nil
		})(call, args)
	},
}

func resolveIn(args []plan.Expr) (plan.Expr, error) {
	return build(inList, boolean, Comparable(args, true)...), nil
}
