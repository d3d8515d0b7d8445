package function

import (
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Measurer returns the column that holds a primitive over an expression.
type Measurer func(primitive plan.Primitive, arg plan.Expr) plan.Expr

// aggregates defines each aggregate as an expression over primitives.
var aggregates = map[string]func(arg plan.Expr, measure Measurer) (plan.Expr, error){
	"count": primitive(plan.Count),
	"min":   primitive(plan.Min),
	"max":   primitive(plan.Max),
	"sum": func(arg plan.Expr, measure Measurer) (plan.Expr, error) {
		arg, err := number(arg)
		if err != nil {
			return nil, err
		}
		if t := arg.Type(); t.IsInteger() && t != largeint {
			return Coerce(measure(plan.Sum, arg), bigint), nil
		}
		return measure(plan.Sum, arg), nil
	},
	"avg": func(arg plan.Expr, measure Measurer) (plan.Expr, error) {
		arg, err := number(arg)
		if err != nil {
			return nil, err
		}
		return resolveDivide([]plan.Expr{measure(plan.Sum, arg), measure(plan.Count, arg)})
	},
}

func primitive(p plan.Primitive) func(plan.Expr, Measurer) (plan.Expr, error) {
	return func(arg plan.Expr, measure Measurer) (plan.Expr, error) { return measure(p, arg), nil }
}

// IsAggregate reports whether a function, named in lower case, is an aggregate.
func IsAggregate(name string) bool { return aggregates[name] != nil }

// Aggregate resolves an aggregate. count(*) has no arguments.
func Aggregate(name string, args []plan.Expr, measure Measurer) (plan.Expr, error) {
	switch {
	case name == "count" && len(args) == 0:
		return measure(plan.Count, nil), nil
	case len(args) != 1:
		return nil, fault.New(fault.Unsupported, "%s of %d arguments is not supported", name, len(args))
	}
	return aggregates[name](args[0], measure)
}

// MeasureType returns the type of a primitive's result.
func MeasureType(measure plan.Measure) types.Type {
	if measure.Primitive == plan.Count {
		return bigint
	}
	switch t := measure.Arg.Type(); {
	case measure.Primitive != plan.Sum || t.IsFloat():
		return t
	case t.Kind == types.Decimal:
		return types.DecimalOf(types.MaxPrecision, int(t.Scale))
	}
	return largeint
}
