package types

import (
	"encoding/binary"
	"math/bits"
)

// Packed is a row in its stored form: a bit for each column that is NULL, then
// the other columns' values. It is never empty, so "" can stand for no row.
// docs/formats.md gives the layout.
type Packed string

// Wide reports whether values of t can need more than 64 bits.
func (t Type) Wide() bool { return t.Kind == LargeInt || t.Precision > 18 }

// Pack returns a row's stored form.
func Pack(schema []Type, row Row) Packed {
	var buffer [256]byte
	return Packed(AppendPacked(buffer[:0], schema, row))
}

// AppendPacked appends a row's stored form.
func AppendPacked(dst []byte, schema []Type, row Row) []byte {
	nulls := len(dst)
	for range (len(schema) + 7) / 8 {
		dst = append(dst, 0)
	}
	for i := range schema {
		switch t, v := &schema[i], &row[i]; {
		case !v.Valid:
			dst[nulls+i/8] |= 1 << (i % 8)
		case t.IsString():
			dst = append(appendNumber(dst, uint64(len(v.Str))), v.Str...)
		case t.IsFloat():
			// Round numbers end in zero bytes, which take no room once they lead.
			dst = appendNumber(dst, bits.ReverseBytes64(v.Num.Lo))
		case t.Wide():
			dst = appendNumber(appendNumber(dst, zigzag(v.Int())), zigzag(v.Num.Hi^v.Int()>>63))
		default:
			dst = appendNumber(dst, zigzag(int64(v.Num.Lo)))
		}
	}
	return dst
}

// Unpack decodes the row into dst, whose strings then share the row's memory.
func (p Packed) Unpack(schema []Type, dst Row) {
	at := (len(schema) + 7) / 8
	for i, t := range schema {
		if p[i/8]&(1<<(i%8)) != 0 {
			dst[i] = Value{}
			continue
		}
		var n uint64
		n, at = p.number(at)
		switch {
		case t.IsString():
			dst[i] = NewString(string(p[at : at+int(n)]))
			at += int(n)
		case t.IsFloat():
			dst[i] = NewInt128(Int128{Lo: bits.ReverseBytes64(n)})
		default:
			dst[i] = NewInt(unzigzag(n))
			if t.Wide() {
				n, at = p.number(at)
				dst[i].Num.Hi ^= unzigzag(n)
			}
		}
	}
}

// appendNumber takes a byte for each seven bits, as a varint does, but gives the
// length first, as trailing zero bits. No branch then depends on the length.
func appendNumber(dst []byte, n uint64) []byte {
	size := (bits.Len64(n|1) + 6) / 7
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
func AppendKey(dst []byte, t Type, v Value) []byte {
	switch {
	case t.IsString():
		for i := range len(v.Str) {
			if dst = append(dst, v.Str[i]); v.Str[i] == 0 {
				dst = append(dst, 0xff)
			}
		}
		return append(dst, 0, 0)
	case t.Wide():
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(v.Num.Hi)^1<<63), v.Num.Lo)
	case t.Kind <= Int || t.Kind == Date:
		return binary.BigEndian.AppendUint32(dst, uint32(v.Num.Lo)^1<<31)
	}
	return binary.BigEndian.AppendUint64(dst, v.Num.Lo^1<<63)
}
