package function

import (
	"errors"
	"fmt"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Cast converts as CAST does: what cannot be converted is NULL.
func Cast(e plan.Expr, to types.Type) plan.Expr { return conversion(lenientCast, e, to) }

// Explicit converts as the CAST that a user wrote does. A decimal may then have more digits than was declared.
func Explicit(e plan.Expr, to types.Type) plan.Expr {
	if literal, ok := Cast(e, to).(*plan.Literal); to.Kind != types.Decimal || Lossless(e.Type(), to) || ok && literal.Value.Valid {
		return Cast(e, to)
	}
	return Cast(e, to.Roomy())
}

// Coerce converts so that what cannot be converted is an error.
func Coerce(e plan.Expr, to types.Type) plan.Expr { return conversion(strictCast, e, to) }

func conversion(function *plan.Function, e plan.Expr, to types.Type) plan.Expr {
	from := e.Type()
	switch {
	case from == to, from.Bare() == to.Bare():
		return e
	case !types.Convertible(from, to):
		refuse("%s cannot be converted to %s", from, to)
	}
	if to = to.Bare(); from.Kind == types.Null {
		return &plan.Literal{Of: to}
	}
	if function == lenientCast && Lossless(from, to) {
		function = strictCast // one spelling, so that the expressions match
	}
	return build(function, to, e)
}

var lenientCast = &plan.Function{
	Name: "try_cast",
	SQL:  spellCast("TRY_CAST"),
	Native: unary(func(call *plan.Call, v types.Value) (types.Value, error) {
		converted, _ := types.Convert(v, call.Args[0].Type(), call.Of)
		return converted, nil
	}),
}

var strictCast = &plan.Function{
	Name: "cast",
	SQL:  spellCast("CAST"),
	Native: func(call *plan.Call, args []plan.Evaluator) plan.Evaluator {
		from := call.Args[0].Type()
		if from.IsExact() && from.Scale == call.Of.Scale && Lossless(from, call.Of) {
			return args[0]
		}
		return unary(func(_ *plan.Call, v types.Value) (types.Value, error) {
			converted, err := types.Convert(v, from, call.Of)
			return converted, conversionFailure(err, v, from, call.Of)
		})(call, args)
	},
}

func conversionFailure(err error, v types.Value, from, to types.Type) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, types.ErrRange):
		return fault.New(fault.OutOfRange, "%.60s is out of the range of %s", types.Text(from, v), to)
	}
	return fault.New(fault.BadValue, "%.60q is not a valid %s", types.Text(from, v), to)
}

func spellCast(keyword string) speller {
	return func(call *plan.Call, args []string, inGo func() string) string {
		if from := call.Args[0].Type(); from.Kind == types.Array && call.Of.Kind == types.Array && from.Element().IsInteger() && call.Of.Element().IsString() {
			return castSQL(args[0], call.Of)
		}
		if sql := nativeCast(keyword, args[0], call.Args[0].Type(), call.Of); sql != "" {
			return sql
		}
		return inGo()
	}
}

// nativeCast spells the conversions on which the executor agrees with types.Convert; "" for the others.
func nativeCast(keyword, sql string, from, to types.Type) string {
	exact := from.IsExact() || from.Kind == types.Boolean
	switch {
	case to.IsString() && (from.IsInteger() || from.Kind == types.Decimal && from.Precision > from.Scale && from.Declared <= types.NarrowDigits):
	case to.IsString() && from.Kind == types.Date:
		return "strftime(" + sql + ", '%Y-%m-%d')"
	case to.Declared > types.NarrowDigits && !Lossless(from, to):
		return ""
	case exact && to.Kind == types.Boolean:
		return "(" + sql + " <> 0)"
	case from.Scale > 0 && to.IsInteger():
		sql = "trunc(" + sql + ")"
	case exact && to.IsExact(),
		exact && to.Kind == types.Double && from.Kind != types.LargeInt && from.Precision <= 15,
		from.Kind == types.Float && to.Kind == types.Double,
		from.IsTemporal() && to.IsTemporal():
	default:
		return ""
	}
	return keyword + "(" + sql + " AS " + to.Physical() + ")"
}

// Assign converts a value for a column, or makes it an error that names the column.
func Assign(e plan.Expr, column *catalog.Column) (plan.Expr, error) {
	if !types.Convertible(e.Type(), column.Type) {
		return nil, fault.New(fault.BadValue, "column %s: %s cannot be converted to %s", column.Name, e.Type(), column.Type)
	}
	if literal, ok := e.(*plan.Literal); ok {
		value, err := Store(literal.Value, literal.Of, column)
		return &plan.Literal{Of: column.Type, Value: value}, err
	}
	if e.Type().Kind == types.Null {
		e = &plan.Literal{Of: column.Type}
	}
	return plan.NewCall(&plan.Function{
		Name: "assign " + column.Name,
		SQL: func(call *plan.Call, args []string, inGo func() string) string {
			if plan.IsVolatile(call.Args[0]) {
				return inGo() // the other spelling would compute it twice
			}
			return spellAssign(args[0], call.Args[0].Type(), column, inGo)
		},
		Native: func(call *plan.Call, args []plan.Evaluator) plan.Evaluator {
			return func(row types.Row) (types.Value, error) {
				v, err := args[0](row)
				if err != nil {
					return v, err
				}
				return Store(v, call.Args[0].Type(), column)
			}
		},
	}, column.Type, e), nil
}

// Store converts and checks one value for a column.
func Store(v types.Value, from types.Type, column *catalog.Column) (types.Value, error) {
	converted, err := types.Convert(v, from, column.Type)
	switch {
	case err != nil:
		return v, fmt.Errorf("column %s: %w", column.Name, conversionFailure(err, v, from, column.Type))
	case !converted.Valid && column.NotNull:
		return v, column.NullError()
	case column.Unsigned && types.Compare(column.Type, converted, types.NewInt(0)) < 0 && converted.Valid:
		return v, fault.New(fault.OutOfRange, "column %s: %s is negative", column.Name, types.Text(from, v))
	}
	if size, in := converted.Excess(column.Type); size > 0 {
		return v, fault.New(fault.TooLong, "column %s: a value of %d bytes is too long for %s", column.Name, size, in)
	}
	return converted, nil
}

// spellAssign lets the executor pass the values that are plainly good, and leaves the rest to Store.
func spellAssign(sql string, from types.Type, column *catalog.Column, inGo func() string) string {
	to := column.Type
	if from == to && !to.IsScalar() && to.Length == 0 && !to.IsNested() && !column.NotNull {
		return sql
	}
	if !from.IsScalar() || !to.IsScalar() || column.Unsigned || from.Declared > types.NarrowDigits {
		return inGo()
	}
	if from.Physical() != to.Physical() {
		if sql = nativeCast("TRY_CAST", sql, from, to); sql == "" {
			return inGo()
		}
	}
	good := sql + " IS NOT NULL"
	switch {
	case to.IsString() && (from.Length == 0 || from.Length > to.Length):
		good = fmt.Sprintf("strlen(%s) <= %d", sql, to.Length)
	case to.IsFloat():
		good = "isfinite(" + sql + ")"
	case to.IsTemporal():
		good = fmt.Sprintf("%[1]s >= %[2]s '0001-01-01' AND %[1]s <= %[2]s '9999-12-31'", sql, to.Physical())
	case !column.NotNull && from.Physical() == to.Physical():
		return sql
	}
	return "CASE WHEN " + good + " THEN " + sql + " ELSE " + inGo() + " END"
}
