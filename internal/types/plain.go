package types

import (
	"cmp"
	"math"
	"time"
)

// PlainParser returns a quick reader of the forms in which programs write values of a type, for loads. For any other text it
// returns false, and Convert decides. It is nil for a type that has no such forms. The text must be valid UTF-8.
func PlainParser(t Type) func(text string, into *Value) bool {
	switch {
	case t.IsString():
		most := int(cmp.Or(t.Length, MaxVarcharBytes))
		return func(text string, into *Value) bool {
			into.Num, into.Str, into.Valid = Int128{}, text, true
			return len(text) <= most
		}
	case t.IsExact():
		return plainExact(t)
	case t.Kind == Double:
		return func(text string, into *Value) bool {
			digits, scale, ok := plainDigits(text)
			*into = NewFloat(float64(digits) / float64(smallPowers[scale]))
			return ok && digits != 0 && digits <= exactFloatLimit && digits >= -exactFloatLimit
		}
	case t.Kind == Date:
		return func(text string, into *Value) bool {
			days, ok := plainDate(text)
			into.setInt(days)
			return ok && len(text) == len(time.DateOnly)
		}
	case t.Kind == Datetime:
		return plainDatetime
	}
	return nil
}

func (v *Value) setInt(n int64) { v.Num.Lo, v.Num.Hi, v.Str, v.Valid = uint64(n), n>>63, "", true }

var smallPowers = func() (powers [NarrowDigits + 1]int64) {
	for i := range powers {
		powers[i] = int64(math.Pow10(i))
	}
	return powers
}()

// plainDigits reads a short number, and says how many of its digits follow the point.
func plainDigits(text string) (digits int64, scale int, ok bool) {
	negative := text != "" && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if text == "" || len(text) > NarrowDigits {
		return 0, 0, false
	}
	for i := range len(text) {
		if digit := text[i] - '0'; digit <= 9 {
			digits = digits*10 + int64(digit)
		} else if text[i] != '.' || scale > 0 || i == len(text)-1 {
			return 0, 0, false
		} else {
			scale = len(text) - 1 - i
		}
	}
	if negative {
		digits = -digits
	}
	return digits, scale, true
}

func plainExact(t Type) func(string, *Value) bool {
	most, scale := int64(math.MaxInt64), int(t.Scale)
	switch {
	case scale > NarrowDigits:
		return nil
	case t.Kind == Decimal && t.Precision <= NarrowDigits:
		most = smallPowers[t.Precision] - 1
	case t.Kind <= Int:
		most = 1<<(8<<(t.Kind-TinyInt)-1) - 1
	}
	var bounds [NarrowDigits + 1]int64
	for given := range scale + 1 {
		bounds[given] = most / smallPowers[scale-given]
	}
	return func(text string, into *Value) bool {
		digits, given, ok := plainDigits(text)
		if !ok || given > scale || digits > bounds[given] || digits < -bounds[given] {
			return false
		}
		into.setInt(digits * smallPowers[scale-given])
		return true
	}
}

// pair reads two digits. It gives more than 99 for anything else.
func pair(text string) int64 {
	if high, low := text[0]-'0', text[1]-'0'; high <= 9 && low <= 9 {
		return int64(high*10 + low)
	}
	return 100
}

var daysBeforeMonth = [...]int64{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

// plainDate reads the start of a text. It leaves February 29 to the calendar.
func plainDate(text string) (days int64, ok bool) {
	if len(text) < len(time.DateOnly) || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	century, year, month, day := pair(text), pair(text[2:]), pair(text[5:]), pair(text[8:])
	if century < 1 || century > 99 || year > 99 || month < 1 || month > 12 || day < 1 || day > daysBeforeMonth[month]-daysBeforeMonth[month-1] {
		return 0, false
	}
	year += 100 * century
	leaps := year
	if month <= 2 {
		leaps--
	}
	return minDay + 365*year + leaps/4 - leaps/100 + leaps/400 + daysBeforeMonth[month-1] + day, true
}

func plainDatetime(text string, into *Value) bool {
	days, ok := plainDate(text)
	if !ok || len(text) < len(time.DateTime) || text[10] != ' ' && text[10] != 'T' || text[13] != ':' || text[16] != ':' {
		return false
	}
	hour, minute, second, micros := pair(text[11:]), pair(text[14:]), pair(text[17:]), int64(0)
	if fraction := text[len(time.DateTime):]; fraction != "" {
		var scale int
		if micros, scale, ok = plainDigits(fraction); !ok || fraction[0] != '.' || scale > 6 {
			return false
		}
		micros *= smallPowers[6-scale]
	}
	into.setInt(days*MicrosPerDay + ((hour*60+minute)*60+second)*1_000_000 + micros)
	return hour < 24 && minute < 60 && second < 60
}
