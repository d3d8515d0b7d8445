package types

import (
	"cmp"
	"errors"
	"math"
	"math/big"
	"slices"
	"strconv"
)

// The two ways in which a conversion fails.
var (
	ErrInvalid = errors.New("not a value of the type")
	ErrRange   = errors.New("out of the type's range")
)

// Dates run from 0000-01-01 to 9999-12-31.
const (
	minDay = -719528
	maxDay = 2932896
)

// Holds reports whether n is in the range of an exact, boolean or temporal type.
func (t Type) Holds(n Int128) bool {
	small, narrow := int64(n.Lo), n.IsInt64()
	switch t.Kind {
	case TinyInt:
		return narrow && small == int64(int8(small))
	case SmallInt:
		return narrow && small == int64(int16(small))
	case Int:
		return narrow && small == int64(int32(small))
	case BigInt:
		return narrow
	case Decimal:
		magnitude := n.Abs()
		return magnitude.Hi >= 0 && (t.Declared > NarrowDigits || magnitude.Cmp(Pow10(int(t.Precision))) < 0)
	case Date:
		return small >= minDay && small <= maxDay
	case Datetime:
		return small >= minDay*MicrosPerDay && small < (maxDay+1)*MicrosPerDay
	default:
		return true
	}
}

func (t Type) floatBits() int {
	if t.Kind == Float {
		return 32
	}
	return 64
}

// Convert gives a value another type. Conversion to an integer drops the
// fraction, to a decimal rounds half away from zero, and to a float rounds
// correctly. A string's length is not checked. With an error comes NULL or,
// where only some items of a nested value fail, that value with NULL for them.
func Convert(v Value, from, to Type) (Value, error) {
	if !v.Valid {
		return v, nil
	}
	v, err := convert(v, from, to)
	if err == nil && !to.Holds(v.Num) {
		err = ErrRange
	}
	if err != nil && !to.IsNested() {
		v = Value{}
	}
	return v, err
}

// Convertible reports whether some values of one type can be given another.
func Convertible(from, to Type) bool {
	switch {
	case from.Kind == Null, from.IsString(), from.IsScalar() && to.IsScalar(), from.Kind == to.Kind && !to.IsNested():
		return true
	case from.Kind == Varbinary:
		return to.IsString() || to.IsSketch() || to.IsNested() || to.Kind == JSON
	case from.IsSketch() || to.Kind == Varbinary || to.IsSketch():
		return from.IsInteger() && to.Kind == Bitmap
	case from.Kind == JSON, to.Kind == JSON, to.IsString():
		return true
	}
	return from.Kind == to.Kind && slices.EqualFunc(from.Fields(), to.Fields(), func(a, b Field) bool { return Convertible(a.Type, b.Type) })
}

func convertItems(v Value, from, to Type) (_ Value, failure error) {
	var items []Value
	fields := to.Fields()
	for of, item := range v.All(from) {
		item, err := Convert(item, of, fields[min(len(items), len(fields)-1)].Type)
		if failure = cmp.Or(failure, err); to.Kind == Map {
			items = append(items, item.Items(to.Element())...)
		} else {
			items = append(items, item)
		}
	}
	return assemble(to, items, failure)
}

func convert(v Value, from, to Type) (Value, error) {
	switch {
	case from.IsString() && to.IsString(), from.Kind == to.Kind && !to.IsScalar() && !to.IsNested():
		return v, nil
	case from.IsString(), from.Kind == Varbinary:
		return parse(v.Str, to)
	case from.Kind == JSON:
		return fromJSON(v.Str, to)
	case to.IsString():
		return NewString(Text(from, v)), nil
	case to.Kind == JSON:
		return ParseJSON(string(AppendJSON(nil, from, v)))
	case !Convertible(from, to):
		return Value{}, ErrInvalid
	case to.Kind == Bitmap:
		return ParseBitmap(Text(from, v))
	case to.IsNested():
		return convertItems(v, from, to)
	case from.IsTemporal() && to.IsTemporal():
		if !from.Holds(v.Num) {
			return v, ErrRange
		}
		return NewTime(to, v.Time(from)), nil
	case to.IsTemporal():
		return parse(Text(from, v), to)
	case from.Kind == Date:
		return parse(v.Time(from).Format("20060102"), to)
	case from.Kind == Datetime:
		return parse(v.Time(from).Format("20060102150405"), to)
	case from.IsFloat():
		return fromFloat(v.Float(), from, to)
	}
	return fromExact(v.Num, from, to)
}

// exactFloatLimit bounds the integers that a float64 holds exactly.
const exactFloatLimit = 1 << 53

func fromFloat(f float64, from, to Type) (Value, error) {
	if to.Kind == Float {
		f = float64(float32(f))
	}
	switch {
	case math.IsNaN(f):
		return Value{}, ErrInvalid
	case math.IsInf(f, 0):
		return Value{}, ErrRange
	case to.IsFloat():
		return NewFloat(f), nil
	case to.Kind == Boolean:
		return NewBool(f != 0), nil
	case to.Kind == Decimal:
		// The result is that of rounding the shortest text that reads back as f.
		unit := math.Pow10(int(to.Scale))
		if scaled := math.Round(f * unit); to.Scale <= 22 && math.Abs(scaled) < 1e15 && scaled/unit == f {
			return NewInt(int64(scaled)), nil
		}
		return parse(Text(from, NewFloat(f)), to)
	case math.Abs(f) < math.MaxInt64:
		return NewInt(int64(f)), nil
	}
	whole, _ := big.NewFloat(f).Int(nil)
	return checked(Int128FromBig(whole))
}

func fromExact(n Int128, from, to Type) (Value, error) {
	switch {
	case to.Kind == Boolean:
		return NewBool(!n.IsZero()), nil
	case to.IsFloat():
		if small := int64(n.Lo); to.Kind == Double && n.IsInt64() && from.Scale <= 22 &&
			small <= exactFloatLimit && small >= -exactFloatLimit {
			return NewFloat(float64(small) / math.Pow10(int(from.Scale))), nil
		}
		f, _ := strconv.ParseFloat(Text(from, NewInt128(n)), to.floatBits())
		return fromFloat(f, to, to)
	case to.Scale == from.Scale:
		return NewInt128(n), nil
	case to.Scale > from.Scale:
		return checked(n.Mul(Pow10(int(to.Scale - from.Scale))))
	case to.Kind == Decimal:
		return checked(n.ScaledQuo(0, Pow10(int(from.Scale-to.Scale))))
	}
	whole, _, ok := n.QuoRem(Pow10(int(from.Scale)))
	return checked(whole, ok)
}

func checked(n Int128, ok bool) (Value, error) {
	if !ok {
		return Value{}, ErrRange
	}
	return NewInt128(n), nil
}
