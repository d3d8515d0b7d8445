package types

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// numeral is a number in text: sign, digits with an optional point, and an optional exponent.
type numeral struct {
	negative        bool
	whole, fraction string
	exponent        int
}

func cutDigits(text string, most int) (digits, rest string) {
	n := 0
	for n < len(text) && n < most && text[n]-'0' <= 9 {
		n++
	}
	return text[:n], text[n:]
}

func scanNumeral(text string) (n numeral, ok bool) {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		n.negative, text = text[0] == '-', text[1:]
	}
	n.whole, text = cutDigits(text, len(text))
	if rest, point := strings.CutPrefix(text, "."); point {
		n.fraction, text = cutDigits(rest, len(rest))
	}
	if text != "" && text[0]|0x20 == 'e' {
		exponent, err := strconv.ParseInt(text[1:], 10, 16)
		if err != nil {
			return n, false
		}
		n.exponent, text = int(exponent), ""
	}
	return n, text == "" && len(n.whole)+len(n.fraction) > 0
}

// unscaled returns the number times 10^scale, rounded half away from zero.
func (n numeral) unscaled(scale int) (Int128, error) {
	digit := func(i int) int64 {
		switch {
		case i < 0 || i >= len(n.whole)+len(n.fraction):
			return 0
		case i < len(n.whole):
			return int64(n.whole[i] - '0')
		}
		return int64(n.fraction[i-len(n.whole)] - '0')
	}
	kept := len(n.whole) + n.exponent + scale
	var small int64
	i := 0
	for ; i < kept && small < 1e17; i++ {
		small = small*10 + digit(i)
	}
	result, ok := Int128Of(small).negatedIf(n.negative), true
	for ; i < kept && ok; i++ {
		if result, ok = result.Mul(Int128Of(10)); ok {
			result, ok = result.Add(Int128Of(digit(i)).negatedIf(n.negative))
		}
	}
	if ok && digit(kept) >= 5 {
		result, ok = result.Add(Int128Of(1).negatedIf(n.negative))
	}
	if !ok {
		return result, ErrRange
	}
	return result, nil
}

// ParseNumber reads a numeric literal as the narrowest type that holds it
// exactly. One with an exponent or too many digits is a DOUBLE.
func ParseNumber(text string) (Constant, error) {
	n, ok := scanNumeral(text)
	if !ok {
		return Constant{}, ErrInvalid
	}
	if !strings.ContainsAny(text, "eE") {
		precision := max(1, len(strings.TrimLeft(n.whole, "0"))+len(n.fraction))
		value, err := n.unscaled(len(n.fraction))
		switch {
		case err == nil && n.fraction == "":
			return IntegerConstant(value), nil
		case precision <= MaxPrecision:
			return Constant{DecimalOf(precision, len(n.fraction)), NewInt128(value)}, nil
		}
	}
	value, err := parse(text, Of(Double))
	return Constant{Of(Double), value}, err
}

// TextConstant returns bytes from a client as a string or, unless they are UTF-8, as a VARBINARY.
func TextConstant(text string) Constant {
	if !utf8.ValidString(text) {
		return Constant{Of(Varbinary), NewString(text)}
	}
	return Constant{Of(Varchar), NewString(text)}
}

// IntegerConstant gives n the narrowest integer type that holds it.
func IntegerConstant(n Int128) Constant {
	t := Of(TinyInt)
	for !t.Holds(n) {
		t.Kind++
	}
	return Constant{t, NewInt128(n)}
}

// parse reads text as a value of type t. The caller checks the range of exact numbers.
func parse(text string, t Type) (Value, error) {
	switch {
	case t.IsScalar() && !t.IsString():
	case t.IsSketch():
		return parseSketch(text, t)
	case t.Kind != Varbinary && !utf8.ValidString(text):
		return Value{}, ErrInvalid
	case t.Kind == JSON:
		return textToJSON(text)
	case t.IsNested():
		return parseItems(text, t)
	default:
		return NewString(text), nil
	}
	text = strings.TrimSpace(text)
	if t.IsTemporal() {
		instant, err := parseTime(text)
		return NewTime(t, instant), err
	}
	if t.Kind == Boolean && (strings.EqualFold(text, "true") || strings.EqualFold(text, "false")) {
		return NewBool(len(text) == len("true")), nil
	}
	n, ok := scanNumeral(text)
	if !ok || (!t.IsFloat() && t.Kind != Decimal && strings.ContainsAny(text, ".eE")) {
		return Value{}, ErrInvalid
	}
	if t.IsFloat() {
		f, err := strconv.ParseFloat(text, t.floatBits())
		if err != nil {
			return Value{}, ErrRange
		}
		return NewFloat(f), nil
	}
	unscaled, err := n.unscaled(int(t.Scale))
	if t.Kind == Boolean {
		return NewBool(!unscaled.IsZero()), err
	}
	return NewInt128(unscaled), err
}

// parseTime reads year, month, day and optionally hour, minute, second and
// fraction, either run together or with punctuation between them.
func parseTime(text string) (time.Time, error) {
	text = strings.TrimSuffix(text, "Z")
	run, _ := cutDigits(text, len(text))
	compact := len(run) > 4
	widths := [6]int{4, 2, 2, 2, 2, 2}
	if compact && len(run) != 8 && len(run) != 14 {
		widths[0] = 2
	}
	separators := [6]string{"", "-/.", "-/.", " T", ":.", ":."}
	var fields [6]int
	count := 0
	for ; count < len(fields) && text != ""; count++ {
		if strings.IndexByte(separators[count], text[0]) >= 0 {
			text = text[1:]
		} else if count > 0 && !compact {
			break
		}
		var digits string
		digits, text = cutDigits(text, widths[count])
		if digits == "" || (compact && len(digits) < widths[count]) {
			return time.Time{}, ErrInvalid
		}
		fields[count], _ = strconv.Atoi(digits)
		if count == 0 && len(digits) == 2 {
			fields[0] = 1970 + (fields[0]+30)%100
		}
	}
	micros := 0
	if rest, point := strings.CutPrefix(text, "."); point && count == len(fields) {
		var digits string
		digits, text = cutDigits(rest, len(rest))
		micros, _ = strconv.Atoi((digits + "000000")[:6])
	}
	instant := time.Date(fields[0], time.Month(fields[1]), fields[2], fields[3], fields[4], fields[5], micros*1000, time.UTC)
	_, month, day := instant.Date()
	if text != "" || int(month) != fields[1] || day != fields[2] || fields[3] > 23 || fields[4] > 59 || fields[5] > 59 {
		return time.Time{}, ErrInvalid
	}
	return instant, nil
}
