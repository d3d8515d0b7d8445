package types

import (
	"math"
	"slices"
	"strconv"
	"time"
)

// MicrosPerDay converts dates to datetimes.
const MicrosPerDay = 24 * 60 * 60 * 1_000_000

// Time returns a DATE or DATETIME as a time in UTC.
func (v Value) Time(t Type) time.Time {
	if t.Kind == Date {
		return time.UnixMicro(v.Int() * MicrosPerDay).UTC()
	}
	return time.UnixMicro(v.Int()).UTC()
}

// NewTime returns the DATE or DATETIME that holds an instant, in UTC.
func NewTime(t Type, instant time.Time) Value {
	micros := instant.UnixMicro()
	if t.Kind != Date {
		return NewInt(micros)
	}
	if micros < 0 {
		micros -= MicrosPerDay - 1
	}
	return NewInt(micros / MicrosPerDay)
}

// Text returns a value as clients see it.
func Text(t Type, v Value) string {
	if !v.Valid {
		return "NULL"
	}
	if t.HasBytes() && !t.IsNested() {
		return v.Str
	}
	return string(AppendText(nil, t, v))
}

// AppendText appends a value that is not NULL as clients see it.
func AppendText(dst []byte, t Type, v Value) []byte {
	switch t.Kind {
	case Char, Varchar, Varbinary, JSON, Bitmap, HLL, Percentile:
		return append(dst, v.Str...)
	case Array, Map, Struct:
		return appendItems(dst, t, v)
	case Float:
		return appendFloat(dst, v.Float(), 32)
	case Double:
		return appendFloat(dst, v.Float(), 64)
	case Decimal:
		return appendDecimal(dst, v.Num, int(t.Scale))
	case Date, Datetime:
		return appendTime(dst, t, v)
	default:
		return v.Num.AppendDigits(dst)
	}
}

func appendFloat(dst []byte, f float64, bits int) []byte {
	if magnitude := math.Abs(f); f != 0 && (magnitude < 1e-4 || magnitude >= 1e16) {
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

func appendDecimal(dst []byte, n Int128, scale int) []byte {
	if n.Hi < 0 {
		dst, n = append(dst, '-'), n.Neg()
	}
	start := len(dst)
	dst = n.AppendDigits(dst)
	if scale == 0 {
		return dst
	}
	for len(dst)-start <= scale {
		dst = slices.Insert(dst, start, '0')
	}
	return slices.Insert(dst, len(dst)-scale, '.')
}

func appendTime(dst []byte, t Type, v Value) []byte {
	instant := v.Time(t)
	// RFC 3339 is the one layout that the time package formats without interpreting it.
	dst = instant.AppendFormat(dst, time.RFC3339)
	if t.Kind == Date {
		return dst[:len(dst)-len("T00:00:00Z")]
	}
	dst[len(dst)-len("T00:00:00Z")] = ' '
	dst = dst[:len(dst)-len("Z")]
	if instant.Nanosecond() != 0 {
		dst = instant.AppendFormat(dst, ".000000")
	}
	return dst
}
