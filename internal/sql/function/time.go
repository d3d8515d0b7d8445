package function

import (
	"fmt"
	"regexp"
	"slices"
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

// field resolves a number that a time gives. sql, if not empty, is the executor's way to it.
func field(name, sql string, result types.Kind, extract func(time.Time) int) resolver {
	function := &plan.Function{
		Name: name,
		Native: unary(func(call *plan.Call, v types.Value) (types.Value, error) {
			return types.NewInt(int64(extract(v.Time(call.Args[0].Type())))), nil
		}),
	}
	if sql != "" {
		function.SQL = retyped(template(sql))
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

// UnitOf returns the unit of a call of date_trunc or time_slice; "" for any other.
func UnitOf(call *plan.Call) string {
	if words := strings.Fields(call.Function.Name); words[0] == "date_trunc" || words[0] == "time_slice" {
		return words[1]
	}
	return ""
}

// UnitsOf returns how many of its unit such a call's periods have.
func UnitsOf(call *plan.Call) (count int64) {
	var unit string
	if _, err := fmt.Sscanf(call.Function.Name, "time_slice %s %d", &unit, &count); err != nil {
		return 1
	}
	return count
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
			return types.NewTime(call.Of, u.start(v.Time(call.Of))), nil
		}),
	}, operand.Type(), operand), nil
}

// shift resolves a function of a time, an amount and its unit.
func shift(direction int64) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		name, u, err := unitOf(args[2])
		if err != nil {
			return nil, err
		}
		return build(&plan.Function{
			Name: "shift " + strconv.FormatInt(direction, 10) + " " + name,
			SQL:  whenConstant(1, func(v types.Row) string { return u.spellShift(direction * v[0].Int()) }),
			Native: binary(func(_ *plan.Call, start, amount types.Value) (types.Value, error) {
				return u.add(start, direction*amount.Int()), nil
			}),
		}, datetime, Cast(args[0], datetime), Cast(args[1], integer)), nil
	}
}

// spellShift is the format that moves a DATETIME by n units, or "" if that is far enough for the executor to overflow.
func (u unit) spellShift(n int64) string {
	const mostUnits = 10_000
	moved := fmt.Sprintf("%%[1]s + to_months(%d) + to_microseconds(%d)", n*int64(u.months), n*u.duration.Microseconds())
	return only(n > -mostUnits && n < mostUnits, "CASE WHEN year("+moved+") BETWEEN 0 AND 9999 THEN "+moved+" END")
}

// difference resolves a function of two times and a unit, which counts the whole units from the second to the first.
func difference(monthEndsMatch bool) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		name, u, err := unitOf(args[2])
		if err != nil {
			return nil, err
		}
		sql := whenConstant(0, func(types.Row) string {
			return only(u.months == 0, "((epoch_us(%s) - epoch_us(%s)) // "+strconv.FormatInt(u.duration.Microseconds(), 10)+")")
		})
		return computed("difference "+name+" "+strconv.FormatBool(monthEndsMatch), sql, func(v types.Row) types.Value {
			if u.months == 0 {
				return types.NewInt((v[0].Int() - v[1].Int()) / u.duration.Microseconds())
			}
			return types.NewInt(int64(monthsBetween(v[1].Time(datetime), v[0].Time(datetime), monthEndsMatch) / u.months))
		}, bigint, datetime)(args[:2])
	}
}

// monthsBetween counts whole months. If monthEndsMatch, a month's last day is as late as any day of a longer one.
func monthsBetween(from, to time.Time, monthEndsMatch bool) int {
	if to.Before(from) {
		return -monthsBetween(to, from, monthEndsMatch)
	}
	months, startDay := (to.Year()-from.Year())*12+int(to.Month()-from.Month()), from.Day()
	if monthEndsMatch && to.AddDate(0, 0, 1).Day() == 1 {
		startDay = min(startDay, to.Day())
	}
	const day = 24 * time.Hour
	if to.Day() < startDay || to.Day() == startDay && to.Sub(to.Truncate(day)) < from.Sub(from.Truncate(day)) {
		months--
	}
	return months
}

// reordered resolves a function as another that takes the same arguments in the given order.
func reordered(resolve resolver, order ...int) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		moved := slices.Clone(args)
		for i, from := range order {
			moved[i] = args[from]
		}
		return resolve(moved)
	}
}

var firstInstant = types.NewTime(datetime, time.Time{})

// resolveTimeSlice takes a time, a length, its unit and "floor" or "ceil".
func resolveTimeSlice(args []plan.Expr) (plan.Expr, error) {
	name, u, err := unitOf(args[2])
	if err != nil {
		return nil, err
	}
	length, ok := Cast(args[1], integer).(*plan.Literal)
	side := strings.ToLower(plan.Text(args[3]))
	if !ok || length.Value.Int() < 1 || side != `"floor"` && side != `"ceil"` {
		return nil, fault.New(fault.Invalid, "time_slice needs a constant, positive interval, and then perhaps FLOOR or CEIL")
	}
	n := length.Value.Int()
	return checked(fmt.Sprint("time_slice ", name, " ", n, " ", strings.Trim(side, `"`)), nil, func(v types.Row) (types.Value, error) {
		if v[0].Int() < firstInstant.Int() {
			return types.Value{}, fault.New(fault.OutOfRange, "time_slice cannot take a time before 0001-01-01")
		}
		var passed int64
		if u.months > 0 {
			passed = int64(monthsBetween(time.Time{}, v[0].Time(datetime), false) / u.months)
		} else {
			passed = (v[0].Int() - firstInstant.Int()) / u.duration.Microseconds()
		}
		if side == `"ceil"` {
			passed += n
		}
		return u.add(firstInstant, passed/n*n), nil
	}, datetime, datetime)(args[:1])
}

func resolveLastDay(args []plan.Expr) (plan.Expr, error) {
	name, u, err := unitOf(args[1])
	if err != nil || u.months == 0 {
		return nil, fault.New(fault.Invalid, "the unit of last_day must be 'month', 'quarter' or 'year'")
	}
	return computed("last_day "+name, nil, func(v types.Row) types.Value {
		return types.NewTime(date, u.start(v[0].Time(date)).AddDate(0, u.months, -1))
	}, date, date)(args[:1])
}

// start returns when the unit that holds a time begins.
func (u unit) start(t time.Time) time.Time {
	if u.months == 0 {
		// Truncate counts from 0001-01-01, a Monday.
		return t.Truncate(u.duration)
	}
	return time.Date(t.Year(), time.Month((int(t.Month())-1)/u.months*u.months+1), 1, 0, 0, 0, 0, time.UTC)
}

func makeDate(v types.Row) types.Value {
	year, day := int(v[0].Int()), int(v[1].Int())
	if made := time.Date(year, 1, day, 0, 0, 0, 0, time.UTC); year >= 0 && year <= 9999 && made.Year() == year {
		return types.NewTime(date, made)
	}
	return types.Value{}
}

// durationSyntax matches what timediff gives.
var durationSyntax = regexp.MustCompile(`^(-?)(\d{1,9}):([0-5]\d):([0-5]\d)$`)

// formatDuration is time_format, of a duration as text or of a time of day.
func formatDuration(v types.Row) types.Value {
	text := v[0].Str
	if instant, err := types.Convert(v[0], varchar, datetime); err == nil && !durationSyntax.MatchString(text) {
		text = instant.Time(datetime).Format(time.TimeOnly)
	}
	found := durationSyntax.FindStringSubmatch(text)
	if found == nil || strings.Contains(strings.NewReplacer("%H", "", "%i", "", "%s", "", "%S", "", "%T", "").Replace(v[1].Str), "%") {
		return types.Value{}
	}
	hours := strings.Repeat("0", max(2-len(found[2]), 0)) + found[2]
	fields := strings.NewReplacer("%H", hours, "%i", found[3], "%s", found[4], "%S", found[4], "%T", hours+":"+found[3]+":"+found[4])
	return types.NewString(found[1] + fields.Replace(v[1].Str))
}

func timeDifference(v types.Row) types.Value {
	seconds, sign := (v[0].Int()-v[1].Int())/1e6, ""
	if seconds < 0 {
		seconds, sign = -seconds, "-"
	}
	return types.NewString(fmt.Sprintf("%s%02d:%02d:%02d", sign, seconds/3600, seconds/60%60, seconds%60))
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
