package types

import (
	"cmp"
	"math/bits"
)

// Int128 is a signed 128-bit integer, laid out as the executor lays out its own.
type Int128 struct {
	Lo uint64
	Hi int64
}

// Int128Of widens n.
func Int128Of(n int64) Int128 { return Int128{Lo: uint64(n), Hi: n >> 63} }

// IsInt64 reports whether a fits 64 bits.
func (a Int128) IsInt64() bool { return a.Hi == int64(a.Lo)>>63 }

// IsZero reports whether a is 0.
func (a Int128) IsZero() bool { return a == Int128{} }

// Cmp returns -1, 0 or 1 as a is less than, equal to or greater than b.
func (a Int128) Cmp(b Int128) int {
	if a.Hi != b.Hi {
		return cmp.Compare(a.Hi, b.Hi)
	}
	return cmp.Compare(a.Lo, b.Lo)
}

// Add returns a+b, and false if that overflows.
func (a Int128) Add(b Int128) (Int128, bool) {
	lo, carry := bits.Add64(a.Lo, b.Lo, 0)
	hi := a.Hi + b.Hi + int64(carry)
	return Int128{Lo: lo, Hi: hi}, (a.Hi^hi)&(b.Hi^hi) >= 0
}

// Neg returns -a. The smallest value is its own negation.
func (a Int128) Neg() Int128 {
	lo, borrow := bits.Sub64(0, a.Lo, 0)
	return Int128{Lo: lo, Hi: -a.Hi - int64(borrow)}
}
