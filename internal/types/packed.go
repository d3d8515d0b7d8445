package types

import (
	"encoding/binary"
	"math/bits"
)

// Packed is a row in its stored form: how many slots it has, a bit for each that
// is NULL, then the others' values. It is never empty, so "" can stand for no row.
// docs/formats.md gives the layout.
type Packed string

// Layout maps the columns of one version of a table to the slots of stored rows. A table
// gains a slot with each column and never loses one, so any version reads the rows of any other.
type Layout struct {
	Columns []Type
	Slots   []Slot
}

// Slot is a column that a table has or once had.
type Slot struct {
	Type Type
	// Ordinal is the column's place now; -1 once it is dropped.
	Ordinal int
	// Missing is its value in the rows that are older than it.
	Missing Value
}

// Wide reports whether values of t can need more than 64 bits.
func (t Type) Wide() bool { return t.Kind == LargeInt || t.Precision > NarrowDigits }

// form is how a value is stored.
type form uint8

const (
	narrowForm form = iota
	wideForm
	floatForm
	bytesForm
)

var forms = func() (forms [256]form) {
	for kind := range forms {
		switch t := Of(Kind(kind)); {
		case t.HasBytes():
			forms[kind] = bytesForm
		case t.IsFloat():
			forms[kind] = floatForm
		case t.Wide():
			forms[kind] = wideForm
		}
	}
	return forms
}()

// formOf runs for each value, where the copy of a Type that its methods take costs more than all else.
func formOf(t *Type) form {
	if t.Precision > NarrowDigits {
		return wideForm
	}
	return forms[t.Kind]
}

// Pack returns a row's stored form.
func (l *Layout) Pack(row Row) Packed {
	var buffer [256]byte
	return Packed(l.Append(buffer[:0], row))
}

// Append appends a row's stored form.
func (l *Layout) Append(dst []byte, row Row) []byte {
	dst = appendNumber(dst, uint64(len(l.Slots)))
	nulls := len(dst)
	for range (len(l.Slots) + 7) / 8 {
		dst = append(dst, 0)
	}
	for i := range l.Slots {
		if slot := &l.Slots[i]; slot.Ordinal < 0 || !row[slot.Ordinal].Valid {
			dst[nulls+i/8] |= 1 << (i % 8)
		} else if formOf(&slot.Type) == narrowForm {
			dst = appendNumber(dst, zigzag(int64(row[slot.Ordinal].Num.Lo)))
		} else {
			dst = appendValue(dst, &slot.Type, &row[slot.Ordinal])
		}
	}
	return dst
}

func appendValue(dst []byte, t *Type, v *Value) []byte {
	switch formOf(t) {
	case bytesForm:
		return append(appendNumber(dst, uint64(len(v.Str))), v.Str...)
	case floatForm:
		// Round numbers end in zero bytes, which take no room once they lead.
		return appendNumber(dst, bits.ReverseBytes64(v.Num.Lo))
	case wideForm:
		return appendNumber(appendNumber(dst, zigzag(v.Int())), zigzag(v.Num.Hi^v.Int()>>63))
	}
	return appendNumber(dst, zigzag(int64(v.Num.Lo)))
}

// Unpack decodes a row into dst, whose strings then share the row's memory.
func (l *Layout) Unpack(p Packed, dst Row) {
	width, nulls := p.number(0)
	at := nulls + (int(width)+7)/8
	var dropped Value
	for i := range l.Slots {
		slot, v := &l.Slots[i], &dropped
		if slot.Ordinal >= 0 {
			v = &dst[slot.Ordinal]
		}
		switch {
		case i >= int(width):
			*v = slot.Missing
		case p[nulls+i/8]&(1<<(i%8)) != 0:
			*v = Value{}
		case formOf(&slot.Type) == narrowForm && p[at] != 0 && at+8 <= len(p):
			// Most values are of this kind, and are worth doing without a call.
			size := bits.TrailingZeros8(p[at]) + 1
			n := unzigzag(binary.LittleEndian.Uint64([]byte(p[at:at+8])) << (64 - 8*size) >> (64 - 7*size))
			v.Num.Lo, v.Num.Hi, v.Str, v.Valid, at = uint64(n), n>>63, "", true, at+size
		default:
			at = p.value(at, &slot.Type, v)
		}
	}
}

func (p Packed) value(at int, t *Type, dst *Value) (next int) {
	n, at := p.number(at)
	switch formOf(t) {
	case bytesForm:
		*dst = NewString(string(p[at : at+int(n)]))
		return at + int(n)
	case floatForm:
		*dst = NewInt128(Int128{Lo: bits.ReverseBytes64(n)})
		return at
	}
	if *dst = NewInt(unzigzag(n)); formOf(t) == wideForm {
		n, at = p.number(at)
		dst.Num.Hi ^= unzigzag(n)
	}
	return at
}

// appendNumber takes a byte for each seven bits, as a varint does, but gives the
// length first, as trailing zero bits. No branch then depends on the length.
func appendNumber(dst []byte, n uint64) []byte {
	size := (bits.Len64(n|1) + 6) * 37 >> 8 // divides by 7
	if size > 8 {
		dst, size = append(dst, 0), 8
	} else {
		n = (n<<1 | 1) << (size - 1)
	}
	return binary.LittleEndian.AppendUint64(dst, n)[:len(dst)+size]
}

func (p Packed) number(at int) (n uint64, next int) {
	size := bits.TrailingZeros8(p[at]) + 1
	shift := size
	if size > 8 {
		at, size, shift = at+1, 8, 0
	}
	var word [8]byte
	copy(word[:], p[at:at+size])
	return binary.LittleEndian.Uint64(word[:]) >> shift, at + size
}

func zigzag(n int64) uint64 { return uint64(n<<1 ^ n>>63) }

func unzigzag(n uint64) int64 { return int64(n>>1) ^ -int64(n&1) }

// AppendKey appends a key value, which is neither NULL nor a float, so that
// concatenated keys compare as bytes just as their values do.
func AppendKey(dst []byte, t *Type, v *Value) []byte {
	switch form := formOf(t); {
	case form == bytesForm:
		for i := range len(v.Str) {
			if dst = append(dst, v.Str[i]); v.Str[i] == 0 {
				dst = append(dst, 0xff)
			}
		}
		return append(dst, 0, 0)
	case form == wideForm:
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(v.Num.Hi)^1<<63), v.Num.Lo)
	case t.Kind <= Int || t.Kind == Date:
		return binary.BigEndian.AppendUint32(dst, uint32(v.Num.Lo)^1<<31)
	}
	return binary.BigEndian.AppendUint64(dst, v.Num.Lo^1<<63)
}

// AppendNullableKey is AppendKey for a value that may be NULL, which comes first.
func AppendNullableKey(dst []byte, t *Type, v *Value) []byte {
	if !v.Valid {
		return append(dst, 0)
	}
	return AppendKey(append(dst, 1), t, v)
}
