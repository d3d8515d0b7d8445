package function

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// maxFormattedBytes is the length beyond which a formatted time is NULL.
const maxFormattedBytes = 128

// part is a field of a time that a format can give or read.
type part uint8

const (
	partYear part = iota
	partShortYear
	partMonth
	partDay
	partDayOfYear
	partWeekday
	partWeek
	partWeekYear
	// The parts from here on are those of the time of day.
	partHour
	partClockHour
	partAfternoon
	partMinute
	partSecond
	partMicrosecond
	partCount
)

// code is what a letter after % stands for: a part, as a number or as one of some names.
type code struct {
	part part
	// digits is the most that are read, and padded the least that are written.
	digits, padded int
	names          []string
	weekMode       int64
}

func names(first, count, length int, of func(int) string) []string {
	list := make([]string, first+count)
	for i := first; i < len(list); i++ {
		list[i] = of(i)[:min(length, len(of(i)))]
	}
	return list
}

func monthName(i int) string { return time.Month(i).String() }
func dayName(i int) string   { return time.Weekday(i).String() }

func ordinal(day int) string {
	if last := day % 10; last >= 1 && last <= 3 && day/10 != 1 {
		return strconv.Itoa(day) + [...]string{"st", "nd", "rd"}[last-1]
	}
	return strconv.Itoa(day) + "th"
}

var codes = [256]*code{
	'Y': {part: partYear, digits: 4, padded: 4}, 'y': {part: partShortYear, digits: 2, padded: 2},
	'm': {part: partMonth, digits: 2, padded: 2}, 'c': {part: partMonth, digits: 2},
	'M': {part: partMonth, names: names(1, 12, 9, monthName)}, 'b': {part: partMonth, names: names(1, 12, 3, monthName)},
	'd': {part: partDay, digits: 2, padded: 2}, 'e': {part: partDay, digits: 2}, 'D': {part: partDay, names: names(1, 31, 4, ordinal)},
	'j': {part: partDayOfYear, digits: 3, padded: 3},
	'W': {part: partWeekday, names: names(0, 7, 9, dayName)}, 'a': {part: partWeekday, names: names(0, 7, 3, dayName)},
	'w': {part: partWeekday, digits: 1},
	'U': {part: partWeek, digits: 2, padded: 2}, 'u': {part: partWeek, digits: 2, padded: 2, weekMode: 1},
	'V': {part: partWeek, digits: 2, padded: 2, weekMode: 2}, 'v': {part: partWeek, digits: 2, padded: 2, weekMode: 3},
	'X': {part: partWeekYear, digits: 4, padded: 4, weekMode: 2}, 'x': {part: partWeekYear, digits: 4, padded: 4, weekMode: 3},
	'H': {part: partHour, digits: 2, padded: 2}, 'k': {part: partHour, digits: 2},
	'h': {part: partClockHour, digits: 2, padded: 2}, 'I': {part: partClockHour, digits: 2, padded: 2}, 'l': {part: partClockHour, digits: 2},
	'p': {part: partAfternoon, names: []string{"AM", "PM"}},
	'i': {part: partMinute, digits: 2, padded: 2},
	's': {part: partSecond, digits: 2, padded: 2}, 'S': {part: partSecond, digits: 2, padded: 2},
	'f': {part: partMicrosecond, digits: 6, padded: 6},
}

// wholeTimes are the codes that stand for several.
var wholeTimes = [256]string{'T': "%H:%i:%s", 'r': "%I:%i:%s %p"}

// walkFormat passes each code of a format to visit, and each other byte with a nil code.
func walkFormat(format string, visit func(*code, byte)) {
	for i := 0; i < len(format); i++ {
		if format[i] != '%' || i+1 == len(format) {
			visit(nil, format[i])
		} else if i++; wholeTimes[format[i]] != "" {
			walkFormat(wholeTimes[format[i]], visit)
		} else {
			visit(codes[format[i]], format[i])
		}
	}
}

func formatTime(t time.Time, format string) types.Value {
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	parts := [partCount]int{
		partYear: year, partShortYear: year % 100, partMonth: int(month), partDay: day, partDayOfYear: t.YearDay(),
		partWeekday: int(t.Weekday()), partHour: hour, partClockHour: (hour+11)%12 + 1, partAfternoon: hour / 12,
		partMinute: minute, partSecond: second, partMicrosecond: t.Nanosecond() / 1000,
	}
	var text strings.Builder
	walkFormat(format, func(c *code, letter byte) {
		switch {
		case c == nil:
			text.WriteByte(letter)
		case c.names != nil:
			text.WriteString(c.names[parts[c.part]])
		default:
			if c.part == partWeek || c.part == partWeekYear {
				parts[partWeekYear], parts[partWeek] = weekRuleOf(c.weekMode).week(t)
			}
			digits := strconv.Itoa(parts[c.part])
			text.WriteString("000000"[:max(c.padded-len(digits), 0)])
			text.WriteString(digits)
		}
	})
	if text.Len() > maxFormattedBytes {
		return types.Value{}
	}
	return types.NewString(text.String())
}

// timeReader reads the parts of a time from text.
type timeReader struct {
	text     string
	parts    [partCount]int
	given    [partCount]bool
	weekMode int64
	failed   bool
}

func (r *timeReader) read(c *code, letter byte) {
	// Text may end early, and its spaces need not match the format's.
	if r.text = strings.TrimLeft(r.text, " \t"); r.text == "" || r.failed || c == nil && letter == ' ' {
		return
	}
	length := 0
	switch {
	case c == nil:
		r.failed, r.text = r.text[0] != letter, r.text[1:]
		return
	case c.names != nil:
		for i, name := range c.names {
			if name != "" && len(name) <= len(r.text) && strings.EqualFold(name, r.text[:len(name)]) {
				r.parts[c.part], length = i, len(name)
			}
		}
	default:
		length = min(len(r.text)-len(strings.TrimLeft(r.text, "0123456789")), c.digits)
		digits := r.text[:length]
		if c.part == partMicrosecond {
			digits = (digits + "000000")[:c.digits]
		}
		r.parts[c.part], _ = strconv.Atoi(digits)
		if c.part == partShortYear || c.part == partYear && length <= 2 {
			r.parts[partYear], r.given[partYear] = 1970+(r.parts[c.part]+30)%100, true
		}
	}
	if c.part == partWeek {
		r.weekMode = c.weekMode
	}
	r.failed, r.given[c.part], r.text = length == 0, true, r.text[length:]
}

func (r *timeReader) day() (time.Time, bool) {
	p := &r.parts
	switch {
	case r.given[partWeek] && r.given[partWeekday]:
		rule, year := weekRuleOf(r.weekMode), partYear
		if rule.spills {
			year = partWeekYear
		}
		days := (p[partWeek]-1)*7 + (p[partWeekday]-int(rule.firstDay)+7)%7
		return rule.firstWeek(p[year]).AddDate(0, 0, days), r.given[year] && p[partWeek] <= 53 && p[partWeekday] < 7
	case r.given[partDayOfYear]:
		day := time.Date(p[partYear], 1, p[partDayOfYear], 0, 0, 0, 0, time.UTC)
		return day, r.given[partYear] && day.Year() == p[partYear]
	}
	day := time.Date(p[partYear], time.Month(p[partMonth]), p[partDay], 0, 0, 0, 0, time.UTC)
	return day, r.given[partYear] && int(day.Month()) == p[partMonth] && day.Day() == p[partDay]
}

func parseTime(text, format string) types.Value {
	r := &timeReader{text: text}
	walkFormat(format, r.read)
	p := &r.parts
	if r.given[partClockHour] {
		p[partHour] = p[partClockHour]%12 + 12*p[partAfternoon]
		r.failed = r.failed || p[partClockHour] < 1 || p[partClockHour] > 12
	}
	day, ok := r.day()
	if !ok || r.failed || p[partHour] > 23 || p[partMinute] > 59 || p[partSecond] > 59 || r.given[partAfternoon] && !r.given[partClockHour] {
		return types.Value{}
	}
	seconds := (p[partHour]*60+p[partMinute])*60 + p[partSecond]
	return inRange(day.Add(time.Duration(seconds)*time.Second + time.Duration(p[partMicrosecond])*time.Microsecond))
}

var readTime = computed("str_to_date", nil, func(v types.Row) types.Value { return parseTime(v[0].Str, v[1].Str) }, datetime, varchar)

func parsingTime(result types.Type) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		parsed, err := readTime(args)
		if err != nil {
			return nil, err
		}
		return Cast(parsed, result), nil
	}
}

// resolveStrToDate gives a DATE if its format is a constant that has no time of day.
func resolveStrToDate(args []plan.Expr) (plan.Expr, error) {
	result := datetime
	if format, ok := args[1].(*plan.Literal); ok {
		result = date
		walkFormat(format.Value.Str, func(c *code, _ byte) {
			if c != nil && c.part >= partHour {
				result = datetime
			}
		})
	}
	return parsingTime(result)(args)
}

var (
	formatSyntax = regexp.MustCompile(`%.|[^%]`)
	// strftimeCodes are the executor's codes for ours. Text of up to 24 bytes in them and in plain signs cannot give too much.
	strftimeCodes = map[string]string{"%Y": "%Y", "%m": "%m", "%d": "%d", "%H": "%H", "%i": "%M", "%s": "%S", "%S": "%S", "%T": "%H:%M:%S"}
)

var dateFormat = computed("date_format", whenConstant(1, func(v types.Row) string {
	plain := len(v[0].Str) <= 24 && !strings.HasSuffix(v[0].Str, "%") && v[0].Str != ""
	format := formatSyntax.ReplaceAllStringFunc(v[0].Str, func(piece string) string {
		plain = plain && (strftimeCodes[piece] != "" || strings.Contains("-:/. _T0123456789", piece))
		return strings.ReplaceAll(cmp.Or(strftimeCodes[piece], piece), "%", "%%")
	})
	return only(plain, "strftime(%[1]s, '"+format+"')")
}), func(v types.Row) types.Value { return formatTime(v[0].Time(datetime), v[1].Str) }, varchar, datetime, varchar)
