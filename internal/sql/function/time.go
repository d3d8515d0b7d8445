package function

import (
	"strconv"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// temporal returns an operand as a DATE if it is one, and otherwise as a DATETIME.
func temporal(e plan.Expr) plan.Expr {
	if e.Type() == date {
		return e
	}
	return Cast(e, datetime)
}

func resolveDate(args []plan.Expr) (plan.Expr, error) { return Cast(args[0], date), nil }

var (
	year    = field("year", types.SmallInt, time.Time.Year)
	quarter = field("quarter", types.TinyInt, func(t time.Time) int { return (int(t.Month()) + 2) / 3 })
	month   = field("month", types.TinyInt, func(t time.Time) int { return int(t.Month()) })
	day     = field("day", types.TinyInt, time.Time.Day)
	hour    = field("hour", types.TinyInt, time.Time.Hour)
	minute  = field("minute", types.TinyInt, time.Time.Minute)
	second  = field("second", types.TinyInt, time.Time.Second)
)

func field(name string, result types.Kind, extract func(time.Time) int) resolver {
	function := &plan.Function{
		Name: name,
		SQL:  retyped(template(name + "(%s)")),
		Native: unary(func(call *plan.Call, v types.Value) (types.Value, error) {
			return types.NewInt(int64(extract(v.Time(call.Args[0].Type())))), nil
		}),
	}
	return func(args []plan.Expr) (plan.Expr, error) {
		return build(function, types.Of(result), temporal(args[0])), nil
	}
}

// unit is a length of time: some months, or else a duration.
type unit struct {
	months   int
	duration time.Duration
}

var units = map[string]unit{
	"year": {months: 12}, "quarter": {months: 3}, "month": {months: 1},
	"week": {duration: 7 * 24 * time.Hour}, "day": {duration: 24 * time.Hour}, "hour": {duration: time.Hour},
	"minute": {duration: time.Minute}, "second": {duration: time.Second},
	"millisecond": {duration: time.Millisecond}, "microsecond": {duration: time.Microsecond},
}

func unitOf(e plan.Expr) (string, unit, error) {
	literal, ok := e.(*plan.Literal)
	if !ok {
		return "", unit{}, fault.New(fault.Invalid, "the unit of time must be a constant")
	}
	name := strings.ToLower(types.Text(literal.Of, literal.Value))
	if _, ok := units[name]; !ok {
		return "", unit{}, fault.New(fault.Invalid, "%.40q is not a unit of time", name)
	}
	return name, units[name], nil
}

func resolveDateTrunc(args []plan.Expr) (plan.Expr, error) {
	name, u, err := unitOf(args[0])
	if err != nil {
		return nil, err
	}
	operand := temporal(args[1])
	return build(&plan.Function{
		Name: "date_trunc " + name,
		SQL:  retyped(template("date_trunc('" + name + "', %s)")),
		Native: unary(func(call *plan.Call, v types.Value) (types.Value, error) {
			t := v.Time(call.Of)
			if u.months == 0 {
				// Truncate counts from 0001-01-01, a Monday.
				return types.NewTime(call.Of, t.Truncate(u.duration)), nil
			}
			first := (int(t.Month())-1)/u.months*u.months + 1
			return types.NewTime(call.Of, time.Date(t.Year(), time.Month(first), 1, 0, 0, 0, 0, time.UTC)), nil
		}),
	}, operand.Type(), operand), nil
}

// dateShift resolves date_add or date_sub: a time, an amount and perhaps its unit.
func dateShift(direction int64) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		if len(args) == 2 {
			args = []plan.Expr{args[0], args[1], String("day")}
		}
		name, u, err := unitOf(args[2])
		if err != nil {
			return nil, err
		}
		return build(&plan.Function{
			Name: "shift " + strconv.FormatInt(direction, 10) + " " + name,
			Native: binary(func(_ *plan.Call, start, amount types.Value) (types.Value, error) {
				return u.add(start, direction*amount.Int()), nil
			}),
		}, datetime, Cast(args[0], datetime), Cast(args[1], integer)), nil
	}
}

// add moves a DATETIME by n units. The result is NULL outside the type's range.
func (u unit) add(start types.Value, n int64) types.Value {
	var result types.Int128
	if u.months == 0 {
		span, _ := types.Int128Of(n).Mul(types.Int128Of(u.duration.Microseconds()))
		result, _ = start.Num.Add(span)
	} else {
		t := start.Time(datetime)
		first := time.Date(t.Year(), t.Month()+time.Month(int(n)*u.months), 1, t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), time.UTC)
		if first.Year() < 0 || first.Year() > 9999 {
			return types.Value{}
		}
		lastDay := first.AddDate(0, 1, -1).Day()
		result = types.NewTime(datetime, first.AddDate(0, 0, min(t.Day(), lastDay)-1)).Num
	}
	if !result.IsInt64() || !datetime.Holds(result) {
		return types.Value{}
	}
	return types.NewInt128(result)
}

var dateDiff = &plan.Function{
	Name: "datediff",
	SQL:  retyped(infix("-")),
	Native: binary(func(_ *plan.Call, a, b types.Value) (types.Value, error) {
		return types.NewInt(a.Int() - b.Int()), nil
	}),
}
