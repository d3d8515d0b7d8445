package types

import (
	"cmp"
	"math"
	"math/big"
	"math/bits"
	"strconv"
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
	overflow := a.Accumulate(&b)
	return a, overflow >= 0
}

// Accumulate adds b to a, without a branch. The result is negative if that overflows.
func (a *Int128) Accumulate(b *Int128) int64 {
	lo, carry := bits.Add64(a.Lo, b.Lo, 0)
	hi, _ := bits.Add64(uint64(a.Hi), uint64(b.Hi), carry)
	overflow := (a.Hi ^ int64(hi)) & (b.Hi ^ int64(hi))
	a.Lo, a.Hi = lo, int64(hi)
	return overflow
}

// Neg returns -a. The smallest value is its own negation.
func (a Int128) Neg() Int128 {
	lo, borrow := bits.Sub64(0, a.Lo, 0)
	return Int128{Lo: lo, Hi: -a.Hi - int64(borrow)}
}

// Sub returns a-b, and false if that overflows.
func (a Int128) Sub(b Int128) (Int128, bool) {
	lo, borrow := bits.Sub64(a.Lo, b.Lo, 0)
	hi := a.Hi - b.Hi - int64(borrow)
	return Int128{Lo: lo, Hi: hi}, (a.Hi^b.Hi)&(a.Hi^hi) >= 0
}

// Abs returns the magnitude of a, which for the smallest value is unsigned.
func (a Int128) Abs() Int128 { return a.negatedIf(a.Hi < 0) }

func (a Int128) negatedIf(negative bool) Int128 {
	if negative {
		return a.Neg()
	}
	return a
}

// Mul returns a*b, and false if that overflows.
func (a Int128) Mul(b Int128) (Int128, bool) {
	if !a.IsInt64() || !b.IsInt64() {
		return Int128FromBig(new(big.Int).Mul(a.Big(), b.Big()))
	}
	hi, lo := bits.Mul64(a.Abs().Lo, b.Abs().Lo)
	return Int128{Lo: lo, Hi: int64(hi)}.negatedIf(a.Hi != b.Hi), true
}

// QuoRem divides by a b that is not zero, truncating. It returns false if the quotient overflows.
func (a Int128) QuoRem(b Int128) (quotient, remainder Int128, ok bool) {
	if !b.IsInt64() || a.Hi == math.MinInt64 {
		q, r := new(big.Int).QuoRem(a.Big(), b.Big(), new(big.Int))
		remainder, _ = Int128FromBig(r)
		quotient, ok = Int128FromBig(q)
		return quotient, remainder, ok
	}
	dividend, divisor := a.Abs(), b.Abs().Lo
	lo, rest := bits.Div64(uint64(dividend.Hi)%divisor, dividend.Lo, divisor)
	quotient = Int128{Lo: lo, Hi: int64(uint64(dividend.Hi) / divisor)}
	return quotient.negatedIf(a.Hi^b.Hi < 0), Int128{Lo: rest}.negatedIf(a.Hi < 0), true
}

// ScaledQuo returns a * 10^digits / b, rounded half away from zero, and false
// if that overflows. b is not zero and digits is at most MaxPrecision.
func (a Int128) ScaledQuo(digits int, b Int128) (Int128, bool) {
	negative := a.Hi^b.Hi < 0
	scaled, ok := a.Mul(Pow10(digits))
	if !ok || b.Hi == math.MinInt64 {
		exact := new(big.Rat).SetFrac(new(big.Int).Mul(a.Big(), Pow10(digits).Big()), b.Big())
		rounded, _ := new(big.Int).SetString(exact.FloatString(0), 10)
		return Int128FromBig(rounded)
	}
	quotient, remainder, ok := scaled.QuoRem(b)
	if rest, _ := b.Abs().Sub(remainder.Abs()); ok && remainder.Abs().Cmp(rest) >= 0 {
		return quotient.Add(Int128Of(1).negatedIf(negative))
	}
	return quotient, ok
}

// Big converts a.
func (a Int128) Big() *big.Int {
	n := big.NewInt(a.Hi)
	return n.Lsh(n, 64).Add(n, new(big.Int).SetUint64(a.Lo))
}

// Int128FromBig converts n, and returns false if it does not fit.
func Int128FromBig(n *big.Int) (Int128, bool) {
	hi := new(big.Int).Rsh(n, 64)
	lo := new(big.Int).And(n, new(big.Int).SetUint64(math.MaxUint64))
	return Int128{Lo: lo.Uint64(), Hi: hi.Int64()}, hi.IsInt64()
}

// AppendDigits appends a in base 10.
func (a Int128) AppendDigits(dst []byte) []byte {
	if a.IsInt64() {
		return strconv.AppendInt(dst, int64(a.Lo), 10)
	}
	return a.Big().Append(dst, 10)
}

var powersOfTen = func() (powers [MaxPrecision + 1]Int128) {
	powers[0] = Int128Of(1)
	for i := 1; i < len(powers); i++ {
		powers[i], _ = powers[i-1].Mul(Int128Of(10))
	}
	return powers
}()

// Pow10 returns 10^n for n from 0 to MaxPrecision.
func Pow10(n int) Int128 { return powersOfTen[n] }
