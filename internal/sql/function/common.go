package function

import (
	"slices"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

var integerDigits = [...]int{
	types.Null: 1, types.Boolean: 1, types.TinyInt: 3, types.SmallInt: 5, types.Int: 10, types.BigInt: 19, types.LargeInt: 39,
}

// digits returns how many digits an exact type has before and after the point.
func digits(t types.Type) (whole, scale int) {
	if t.Kind == types.Decimal {
		return int(t.Precision - t.Scale), int(t.Scale)
	}
	return integerDigits[t.Kind], 0
}

// decimalWith returns the decimal of so many digits, or as near as there is.
func decimalWith(whole, scale int) types.Type {
	return types.DecimalOf(min(max(whole+scale, 1), types.MaxPrecision), scale)
}

// Lossless reports whether a conversion keeps every value, and so cannot fail.
func Lossless(from, to types.Type) bool {
	switch {
	case from.IsInteger() && to.IsInteger():
		return from.Kind <= to.Kind
	case from.IsExact() && to.Kind == types.Decimal:
		whole, scale := digits(from)
		return whole <= int(to.Precision-to.Scale) && scale <= int(to.Scale)
	}
	return from == to || from.Kind == types.Date && to.Kind == types.Datetime
}

// Common returns the type that the branches of a CASE or a UNION share.
func Common(a, b types.Type) types.Type {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	switch {
	case a == b, a.Kind == types.Null:
		return b
	case !b.IsScalar():
		return commonCompound(a, b)
	case a.IsTemporal():
		return datetime
	case b.IsString(), b.IsTemporal():
		return varchar
	case a.IsFloat(), b.IsFloat():
		return double
	case b.Kind == types.Decimal:
		aWhole, aScale := digits(a)
		bWhole, bScale := digits(b)
		return decimalWith(max(aWhole, bWhole), max(aScale, bScale))
	}
	return b
}

// commonCompound is Common where b, the later kind, is not scalar.
func commonCompound(a, b types.Type) types.Type {
	fields := a.Fields()
	switch {
	case a.Kind == b.Kind && len(fields) == len(b.Fields()):
		return b.WithFields(func(i int, field types.Type) types.Type { return Common(fields[i].Type, field) }).Bare()
	case b.IsSketch(), !a.IsString() && (!a.IsScalar() || b.Kind != types.JSON):
		refuse("%s and %s have no type in common", a, b)
	}
	return b
}

// Groupable refuses a value that cannot be told equal to another.
func Groupable(e plan.Expr) plan.Expr {
	if e.Type().IsSketch() {
		refuse("%s values cannot be compared or grouped", e.Type())
	}
	return e
}

// Orderable refuses a value that has no order.
func Orderable(e plan.Expr) plan.Expr {
	if e.Type().Has(func(t types.Type) bool { return t.Kind == types.JSON || t.Kind == types.Map || t.IsSketch() }) {
		refuse("%s values have no order; cast them, or take a part", e.Type())
	}
	return e
}

// comparableCompounds is Comparable where some operand is not scalar. JSON has an order only as another operand's kind of value.
func comparableCompounds(exprs []plan.Expr, equality bool) []plan.Expr {
	other := slices.IndexFunc(exprs, func(e plan.Expr) bool { return e.Type().IsScalar() })
	if !equality && other >= 0 && slices.ContainsFunc(exprs, func(e plan.Expr) bool { return e.Type() == jsonType }) {
		as := exprs[other].Type()
		if as.IsExact() {
			as = double
		}
		return convertAll(exprs, as, Cast)
	}
	converted, _ := Unify(exprs)
	if Groupable(converted[0]); !equality {
		Orderable(converted[0])
	}
	return converted
}

// Unify converts expressions to their common type.
func Unify(exprs []plan.Expr) ([]plan.Expr, types.Type) {
	var common types.Type
	for _, e := range exprs {
		common = Common(common, e.Type())
	}
	return convertAll(exprs, common, Coerce), common
}

func convertAll(exprs []plan.Expr, to types.Type, convert func(plan.Expr, types.Type) plan.Expr) []plan.Expr {
	converted := make([]plan.Expr, len(exprs))
	for i, e := range exprs {
		converted[i] = convert(e, to)
	}
	return converted
}

// number returns an operand of arithmetic as an integer, a decimal or a DOUBLE.
func number(e plan.Expr) (plan.Expr, error) {
	switch t := e.Type(); {
	case t.IsExact():
		return e, nil
	case t.IsTemporal():
		return nil, fault.New(fault.Invalid, "a %s is not a number; use INTERVAL, date_add or datediff", t)
	case t.Kind <= types.Boolean:
		return Cast(e, types.Of(types.TinyInt)), nil
	}
	return Cast(e, double), nil
}

// numbers returns two operands as two integers, two decimals or two DOUBLEs.
func numbers(args []plan.Expr) (a, b plan.Expr, err error) {
	if a, err = number(args[0]); err != nil {
		return nil, nil, err
	}
	if b, err = number(args[1]); err != nil {
		return nil, nil, err
	}
	switch Common(a.Type(), b.Type()).Kind {
	case types.Double:
		return Cast(a, double), Cast(b, double), nil
	case types.Decimal:
		return asDecimal(a), asDecimal(b), nil
	default:
		return a, b, nil
	}
}

func asDecimal(e plan.Expr) plan.Expr { return Coerce(e, decimalWith(digits(e.Type()))) }

// Comparable converts an operand and what it is compared with to one type.
// equality is set for =, <> and IN, where a string against an exact number stays exact.
func Comparable(exprs []plan.Expr, equality bool) []plan.Expr {
	if slices.ContainsFunc(exprs, func(e plan.Expr) bool { return !e.Type().IsScalar() }) {
		return comparableCompounds(exprs, equality)
	}
	if adapted := adaptLiterals(exprs); adapted != nil {
		return adapted
	}
	var common types.Type
	strings, temporal := false, false
	for _, e := range exprs {
		strings, temporal = strings || e.Type().IsString(), temporal || e.Type().IsTemporal()
		if !e.Type().IsString() {
			common = Common(common, e.Type())
		}
	}
	switch {
	case temporal && (strings || !common.IsTemporal()):
		common = datetime
	case !strings:
		return convertAll(exprs, common, Coerce)
	case common.Kind == types.Null:
		common = varchar
	case equality && !common.IsFloat():
		whole, scale := digits(common)
		common = decimalWith(types.MaxPrecision, max(scale, min(18, types.MaxPrecision-whole)))
	default:
		common = double
	}
	return convertAll(exprs, common, Cast)
}

// adaptLiterals gives literals the type of the one other operand, if that changes
// no value. The operand then needs no cast, which keeps keys and statistics usable.
func adaptLiterals(exprs []plan.Expr) []plan.Expr {
	var operand plan.Expr
	for _, e := range exprs {
		if _, ok := e.(*plan.Literal); !ok {
			if operand != nil {
				return nil
			}
			operand = e
		}
	}
	if operand == nil {
		return nil
	}
	adapted := make([]plan.Expr, len(exprs))
	for i, e := range exprs {
		if adapted[i] = e; e != operand {
			value, ok := exactly(e.(*plan.Literal), operand.Type())
			if !ok {
				return nil
			}
			adapted[i] = &plan.Literal{Of: operand.Type(), Value: value}
		}
	}
	return adapted
}

func exactly(literal *plan.Literal, to types.Type) (types.Value, bool) {
	from, value := literal.Of, literal.Value
	if !value.Valid || from.IsString() && to.IsString() {
		return value, true
	}
	if from.IsString() && to.IsTemporal() {
		instant, err := types.Convert(value, from, datetime)
		if err != nil {
			return value, false
		}
		from, value = datetime, instant
	}
	if from.IsTemporal() != to.IsTemporal() || to.IsString() || to.IsFloat() || from.IsFloat() || to.Kind == types.Null {
		return value, false
	}
	converted, err := types.Convert(value, from, to)
	if err != nil {
		return value, false
	}
	back, err := types.Convert(converted, to, from)
	return converted, err == nil && back == value
}
