package function

import (
	"strings"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

var (
	and = connective(plan.And, false)
	or  = connective("or", true)
	not = &plan.Function{
		Name: "not",
		SQL:  template("(NOT %s)"),
		Native: unary(func(_ *plan.Call, v types.Value) (types.Value, error) {
			return types.NewBool(!v.True()), nil
		}),
	}
)

// connective is AND or OR: one operand with the deciding value decides it.
func connective(name string, deciding bool) *plan.Function {
	return &plan.Function{
		Name: name,
		SQL:  infix(strings.ToUpper(name)),
		Native: func(_ *plan.Call, args []plan.Evaluator) plan.Evaluator {
			return func(row types.Row) (types.Value, error) {
				result := types.NewBool(!deciding)
				for _, arg := range args {
					switch v, err := arg(row); {
					case err != nil || v.Valid && v.True() == deciding:
						return v, err
					case !v.Valid:
						result = v
					}
				}
				return result, nil
			}
		},
	}
}

func logical(function *plan.Function) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		conditions := make([]plan.Expr, len(args))
		for i, arg := range args {
			conditions[i] = Condition(arg)
		}
		return build(function, boolean, conditions...), nil
	}
}

func resolveNot(args []plan.Expr) (plan.Expr, error) {
	if call, ok := args[0].(*plan.Call); ok && call.Function == like {
		return build(notLike, boolean, call.Args...), nil
	}
	return build(not, boolean, Condition(args[0])), nil
}

// Condition converts an expression to a truth value.
func Condition(e plan.Expr) plan.Expr { return Cast(e, boolean) }

// And joins one or more conditions.
func And(conditions ...plan.Expr) plan.Expr {
	if len(conditions) == 1 {
		return conditions[0]
	}
	return build(and, boolean, conditions...)
}

// Or joins one or more conditions.
func Or(conditions ...plan.Expr) plan.Expr {
	if len(conditions) == 1 {
		return conditions[0]
	}
	return build(or, boolean, conditions...)
}

// choice has conditions and results in turn, then the result for when none holds.
var choice = &plan.Function{
	Name: "case",
	SQL: func(_ *plan.Call, args []string, _ func() string) string {
		var sql strings.Builder
		sql.WriteString("CASE")
		for ; len(args) > 1; args = args[2:] {
			sql.WriteString(" WHEN " + args[0] + " THEN " + args[1])
		}
		return sql.String() + " ELSE " + args[0] + " END"
	},
	Native: func(_ *plan.Call, args []plan.Evaluator) plan.Evaluator {
		return func(row types.Row) (types.Value, error) {
			rest := args
			for ; len(rest) > 1; rest = rest[2:] {
				if holds, err := rest[0](row); err != nil {
					return holds, err
				} else if holds.True() {
					return rest[1](row)
				}
			}
			return rest[0](row)
		}
	},
}

// If gives the result after the first condition that holds, or else its last argument.
func If(args ...plan.Expr) plan.Expr {
	isCondition := func(i int) bool { return i%2 == 0 && i < len(args)-1 }
	var result types.Type
	for i, arg := range args {
		if !isCondition(i) {
			result = Common(result, arg.Type())
		}
	}
	converted := make([]plan.Expr, len(args))
	for i, arg := range args {
		if isCondition(i) {
			converted[i] = Condition(arg)
		} else {
			converted[i] = Coerce(arg, result)
		}
	}
	return build(choice, result, converted...)
}

func resolveCase(args []plan.Expr) (plan.Expr, error) { return If(args...), nil }

func resolveCaseOperand(args []plan.Expr) (plan.Expr, error) {
	operand, branches := args[0], append([]plan.Expr(nil), args[1:]...)
	for i := 0; i < len(branches)-1; i += 2 {
		branches[i] = equal.of(operand, branches[i])
	}
	return If(branches...), nil
}

func resolveNullIf(args []plan.Expr) (plan.Expr, error) {
	return If(equal.of(args[0], args[1]), &plan.Literal{}, args[0]), nil
}

var coalesce = &plan.Function{
	Name: "coalesce",
	SQL:  listed("coalesce(", ")"),
	Native: func(_ *plan.Call, args []plan.Evaluator) plan.Evaluator {
		return func(row types.Row) (types.Value, error) {
			for _, arg := range args {
				if v, err := arg(row); err != nil || v.Valid {
					return v, err
				}
			}
			return types.Value{}, nil
		}
	},
}

// Coalesce returns the first of its arguments that is not NULL.
func Coalesce(args ...plan.Expr) plan.Expr {
	converted, result := Unify(args)
	return build(coalesce, result, converted...)
}

func resolveCoalesce(args []plan.Expr) (plan.Expr, error) { return Coalesce(args...), nil }
