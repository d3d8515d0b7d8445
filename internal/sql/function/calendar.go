package function

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // zones must not depend on the machine

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// weekRule is one of MySQL's eight ways to number weeks.
type weekRule struct {
	firstDay time.Weekday
	// majority puts a week in the year that has four of its days, rather than its first.
	majority bool
	// spills lets a day belong to a week of another year. Otherwise early days are in week 0.
	spills bool
}

func weekRuleOf(mode int64) weekRule {
	monday := mode&1 != 0
	return weekRule{time.Weekday(mode & 1), monday != (mode&4 != 0), mode&2 != 0}
}

// firstWeek returns the first day of a year's week 1.
func (r weekRule) firstWeek(year int) time.Time {
	anchor := time.Date(year, 1, 7, 0, 0, 0, 0, time.UTC)
	if r.majority {
		anchor = anchor.AddDate(0, 0, -3)
	}
	return anchor.AddDate(0, 0, -int(anchor.Weekday()-r.firstDay+7)%7)
}

func (r weekRule) week(t time.Time) (year, week int) {
	switch year = t.Year(); {
	case !r.spills && t.Before(r.firstWeek(year)):
		return year, 0
	case r.spills && t.Before(r.firstWeek(year)):
		year--
	case r.spills && !t.Before(r.firstWeek(year+1)):
		year++
	}
	return year, int(t.Sub(r.firstWeek(year))/(7*24*time.Hour)) + 1
}

func weekOf(v types.Row) types.Value {
	_, week := weekRuleOf(v[1].Int()).week(v[0].Time(date))
	return types.NewInt(int64(week))
}

func yearWeek(v types.Row) types.Value {
	year, week := weekRuleOf(v[1].Int() | 2).week(v[0].Time(date))
	return types.NewInt(int64(year*100 + week))
}

func isoWeek(t time.Time) int {
	_, week := t.ISOWeek()
	return week
}

const daysTo1970 = 719528

func fromDayNumber(v types.Row) types.Value {
	day, _ := types.Convert(types.NewInt(v[0].Int()-daysTo1970), date, date)
	return day
}

// dayNumber counts days from 0000-01-01.
func dayNumber(t time.Time) int {
	return int(types.NewTime(date, t).Int()) + daysTo1970
}

// naming resolves a name that a date gives.
func naming(name string, of func(time.Time) string) resolver {
	return computed(name, template(name+"(%s)"), func(v types.Row) types.Value { return types.NewString(of(v[0].Time(date))) }, varchar, date)
}

var (
	offsetSyntax = regexp.MustCompile(`^([+-])(0?\d|1[0-4]):([0-5]\d)$`)
	// zoneSyntax allows each zone one spelling, which bounds the cache.
	zoneSyntax = regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+)*$`)
	zones      sync.Map
)

// Zone returns the time zone of an offset such as +08:00, or of a name such as Asia/Shanghai.
func Zone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	name = strings.Clone(name) // the caller's may be in a vector
	var zone *time.Location
	if offset := offsetSyntax.FindStringSubmatch(name); offset != nil {
		hours, _ := strconv.Atoi(offset[1] + offset[2])
		minutes, _ := strconv.Atoi(offset[1] + offset[3])
		zone = time.FixedZone(name, (hours*60+minutes)*60)
	} else if zoneSyntax.MatchString(name) && name != "Local" {
		zone, _ = time.LoadLocation(name)
	}
	if zone == nil {
		return nil, fault.New(fault.Invalid, "Unknown or incorrect time zone: '%.60s'", name)
	}
	zones.Store(name, zone)
	return zone, nil
}

// WallClock returns what a zone's clocks show at an instant, as a time in UTC.
func WallClock(instant time.Time, zone *time.Location) time.Time {
	_, offset := instant.In(zone).Zone()
	return instant.UTC().Add(time.Duration(offset) * time.Second)
}

// instantOf returns when a zone's clocks show a DATETIME.
func instantOf(v types.Value, zone *time.Location) time.Time {
	t := v.Time(datetime)
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone)
}

func convertZone(v types.Row) types.Value {
	from, _ := Zone(v[1].Str)
	to, _ := Zone(v[2].Str)
	if from == nil || to == nil {
		return types.Value{}
	}
	return inRange(WallClock(instantOf(v[0], from), to))
}

func inRange(t time.Time) types.Value {
	if t.Year() < 0 || t.Year() > 9999 {
		return types.Value{}
	}
	return types.NewTime(datetime, t)
}

// fixedOffset returns the offset in seconds of a call's zone, its first argument, if that never changes.
func fixedOffset(call *plan.Call) (int, bool) {
	name := call.Args[0].(*plan.Literal).Value.Str
	zone, err := Zone(name)
	if err != nil || name != "UTC" && !offsetSyntax.MatchString(name) {
		return 0, false
	}
	_, offset := time.Time{}.In(zone).Zone()
	return offset, true
}

func spellSeconds(call *plan.Call, args []string, inGo func() string) string {
	if offset, fixed := fixedOffset(call); fixed {
		return template(fmt.Sprintf("CASE WHEN %%[2]s IS NOT NULL THEN greatest(epoch_us(%%[2]s) // 1000000 - (%d), 0) END", offset))(call, args, inGo)
	}
	return inGo()
}

func spellWallClock(call *plan.Call, args []string, inGo func() string) string {
	if offset, fixed := fixedOffset(call); fixed {
		return template(fmt.Sprintf("CASE WHEN %%[2]s BETWEEN 0 AND %d THEN make_timestamp((%%[2]s + (%d)) * 1000000) END", lastSecond-max(offset, 0), offset))(call, args, inGo)
	}
	return inGo()
}

var toSeconds = checked("unix_timestamp", spellSeconds, func(v types.Row) (types.Value, error) {
	zone, err := Zone(v[0].Str)
	if err != nil {
		return types.Value{}, err
	}
	return types.NewInt(max(instantOf(v[1], zone).Unix(), 0)), nil
}, bigint, varchar, datetime)

func resolveUnixTimestamp(args []plan.Expr) (plan.Expr, error) {
	if len(args) < 3 {
		return toSeconds(args)
	}
	parsed, err := parsingTime(datetime)(args[1:])
	if err != nil {
		return nil, err
	}
	return toSeconds([]plan.Expr{args[0], parsed})
}

// lastSecond is 9999-12-31 23:59:59 in UTC.
const lastSecond = 253402300799

// javaFormats are the three that from_unixtime takes beside those of date_format.
var javaFormats = map[string]string{"yyyy-MM-dd HH:mm:ss": "%Y-%m-%d %H:%i:%s", "yyyy-MM-dd": "%Y-%m-%d", "yyyyMMdd": "%Y%m%d"}

var wallClock = checked("wall clock", spellWallClock, func(v types.Row) (types.Value, error) {
	zone, err := Zone(v[0].Str)
	if err != nil || v[1].Int() < 0 || v[1].Int() > lastSecond {
		return types.Value{}, err
	}
	return inRange(WallClock(time.Unix(v[1].Int(), 0), zone)), nil
}, datetime, varchar, bigint)

func resolveFromUnixTime(args []plan.Expr) (plan.Expr, error) {
	instant, _ := wallClock(args[:2])
	format, _ := computed("format of from_unixtime", nil, func(v types.Row) types.Value {
		return types.NewString(cmp.Or(javaFormats[v[0].Str], v[0].Str))
	}, varchar, varchar)(args[2:])
	return dateFormat([]plan.Expr{instant, format})
}
