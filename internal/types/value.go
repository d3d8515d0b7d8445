package types

import (
	"cmp"
	"math"
	"strings"
)

// Value is one SQL value. It does not know its type. The zero Value is NULL.
//
// Num holds integers, booleans (0 or 1), unscaled decimals, dates (days since
// 1970), datetimes (microseconds since 1970) and the bits of a float64, which
// FLOAT uses too. Str holds strings, always valid UTF-8, and the bytes of every
// type that is not scalar.
type Value struct {
	Num   Int128
	Str   string
	Valid bool
}

// Row is a list of values whose types are known from a schema or a plan.
type Row = []Value

// Constant is a value with its type.
type Constant struct {
	Type  Type
	Value Value
}

// NewInt returns an integer, date, datetime or unscaled decimal.
func NewInt(n int64) Value { return Value{Num: Int128Of(n), Valid: true} }

// NewInt128 returns a wide integer or unscaled decimal.
func NewInt128(n Int128) Value { return Value{Num: n, Valid: true} }

// NewFloat returns a FLOAT or DOUBLE.
func NewFloat(f float64) Value { return Value{Num: Int128{Lo: math.Float64bits(f)}, Valid: true} }

// NewString returns a string.
func NewString(s string) Value { return Value{Str: s, Valid: true} }

// NewBool returns a boolean.
func NewBool(b bool) Value {
	if b {
		return NewInt(1)
	}
	return NewInt(0)
}

// Int returns a value that fits 64 bits.
func (v Value) Int() int64 { return int64(v.Num.Lo) }

// Float returns a FLOAT or DOUBLE.
func (v Value) Float() float64 { return math.Float64frombits(v.Num.Lo) }

// True reports whether a boolean is true, and so not NULL.
func (v Value) True() bool { return v.Num.Lo != 0 }

// Canonical returns the one representative of the values that group with v,
// so that it can be a map key: the two float zeros are one value.
func (v Value) Canonical(t Type) Value {
	if t.IsFloat() && v.Valid && v.Float() == 0 {
		return NewFloat(0)
	}
	return v
}

// Compare orders two values of one type, with NULL first.
func Compare(t Type, a, b Value) int {
	switch {
	case !a.Valid && !b.Valid:
		return 0
	case !a.Valid:
		return -1
	case !b.Valid:
		return 1
	case t.IsNested():
		return compareItems(t, a, b)
	case t.HasBytes():
		return strings.Compare(a.Str, b.Str)
	case t.IsFloat():
		return cmp.Compare(a.Float(), b.Float())
	}
	return a.Num.Cmp(b.Num)
}

// CloneRow copies a row and its strings, so that it outlives the batch it came in.
func CloneRow(row Row) Row {
	clone := make(Row, len(row))
	for i, v := range row {
		v.Str = strings.Clone(v.Str)
		clone[i] = v
	}
	return clone
}

// NewRows returns rows of NULLs that share one allocation.
func NewRows(count, width int) []Row {
	values, rows := make([]Value, count*width), make([]Row, count)
	for i := range rows {
		rows[i] = values[i*width : (i+1)*width : (i+1)*width]
	}
	return rows
}
