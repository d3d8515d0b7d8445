package function

import (
	"cmp"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Unwidened returns what an expression converts to a type that holds all its values; else the expression.
func Unwidened(e plan.Expr) plan.Expr {
	if call, ok := e.(*plan.Call); ok && call.Function == strictCast && Lossless(call.Args[0].Type(), call.Of) {
		return Unwidened(call.Args[0])
	}
	return e
}

// A period of each of these units is made of whole ones of those before it. A week is made of days, but makes up nothing.
var nestedUnits = []string{"microsecond", "millisecond", "second", "minute", "hour", "day", "month", "quarter", "year"}

func dividesInto(unit, larger string) bool {
	if unit == "week" || larger == "week" {
		return unit == larger || larger == "week" && dividesInto(unit, "day")
	}
	return slices.Index(nestedUnits, unit) <= slices.Index(nestedUnits, larger)
}

// fieldUnits has, for some functions of a time, the largest unit throughout which they stay the same.
var fieldUnits = map[string]string{
	"year": "year", "quarter": "quarter", "month": "month", "monthname": "month", "day": "day", "dayofyear": "day", "to_days": "day",
	"dayofweek": "day", "weekday": "day", "dayofweek_iso": "day", "weekofyear": "week", "hour": "hour", "minute": "minute", "second": "second",
}

// formatUnits has the same for the codes of date_format, from the smallest up. Any other code may show a microsecond.
var formatUnits = [][2]string{{"SsTr", "second"}, {"i", "minute"}, {"HhIklp", "hour"}, {"aDdejUuVvWwXx", "day"}, {"bcMm", "month"}, {"Yy%", "year"}}

func formatUnit(format string) string {
	smallest := len(formatUnits) - 1
	for _, piece := range formatSyntax.FindAllString(format, -1) {
		if len(piece) == 2 && piece[0] == '%' {
			smallest = min(smallest, slices.IndexFunc(formatUnits, func(codes [2]string) bool { return strings.Contains(codes[0], piece[1:]) }))
		}
	}
	if smallest < 0 {
		return ""
	}
	return formatUnits[smallest][1]
}

// truncation returns the unit to whose start a call moves its first argument; "" if it is no such call.
func truncation(call *plan.Call) string {
	switch {
	case strings.HasPrefix(call.Function.Name, "date_trunc "):
		return UnitOf(call)
	case isTimeCast(call) && call.Of == date:
		return "day"
	}
	return ""
}

func isTimeCast(call *plan.Call) bool {
	return (call.Function == strictCast || call.Function == lenientCast) && call.Of.IsTemporal() && call.Args[0].Type().IsTemporal()
}

// steadyUnit returns a unit throughout which a call stays the same; "" if none is known.
func steadyUnit(call *plan.Call) string {
	if call.Function.Name == "date_format" {
		if format, ok := call.Args[1].(*plan.Literal); ok {
			return formatUnit(format.Value.Str)
		}
	}
	return cmp.Or(truncation(call), fieldUnits[call.Function.Name])
}

// OverPeriods restates an expression of a time over start, which stands for period: the start of that time's day, month or the like.
// It returns nil unless the expression stays the same throughout each period, as a coarser unit or a bound between two periods does.
func OverPeriods(e, period, start plan.Expr) plan.Expr {
	call, isCall := e.(*plan.Call)
	truncating, isPeriod := period.(*plan.Call)
	if !isCall || !isPeriod || len(call.Args) == 0 || truncation(truncating) == "" {
		return nil
	}
	unit, instant := truncation(truncating), truncating.Args[0]
	for inner, ok := instant.(*plan.Call); ok && isTimeCast(inner) && dividesInto("day", unit); inner, ok = instant.(*plan.Call) {
		instant = inner.Args[0]
	}
	place := 0
	if len(call.Args) == 2 && isLiteral(call.Args[0]) {
		place = 1
	}
	operand := overStart(call.Args[place], instant, Cast(start, instant.Type()))
	if steady := steadyUnit(call); operand == nil || (steady == "" || !dividesInto(unit, steady)) && !dividesPeriods(call, call.Args[place], unit) {
		return nil
	}
	args := slices.Clone(call.Args)
	args[place] = operand
	return plan.NewCall(call.Function, call.Of, args...)
}

// overStart puts start in place of an instant under conversions between times; nil for any other expression.
func overStart(e, instant, start plan.Expr) plan.Expr {
	if plan.Alike(e, instant) {
		return start
	}
	if call, ok := e.(*plan.Call); ok && isTimeCast(call) {
		if inner := overStart(call.Args[0], instant, start); inner != nil {
			return plan.NewCall(call.Function, call.Of, inner)
		}
	}
	return nil
}

// dividesPeriods reports whether a comparison of a time with a constant turns just where a period of a unit starts.
func dividesPeriods(comparison *plan.Call, operand plan.Expr, unit string) bool {
	t, extent := operand.Type(), plan.ExtentOf(operand, comparison)
	turn := extent.First
	if extent.Last.Valid {
		turn = types.NewInt(extent.Last.Int() + 1)
	}
	return turn.Valid && units[unit].start(turn.Time(t)).Equal(turn.Time(t))
}
