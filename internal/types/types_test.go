package types

import (
	"bytes"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
)

// randomInt128 favours the edges: every length, and runs of ones.
func randomInt128(random *rand.Rand) Int128 {
	n := new(big.Int).Lsh(big.NewInt(1), uint(random.IntN(128)))
	if random.IntN(2) == 0 {
		n.Mod(Int128{Lo: random.Uint64(), Hi: random.Int64()}.Big(), n)
	} else {
		n.Sub(n, big.NewInt(1))
	}
	if random.IntN(2) == 0 {
		n.Not(n)
	}
	result, _ := Int128FromBig(n)
	return result
}

func TestInt128AgreesWithBigIntegers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 50_000 {
		a, b := randomInt128(random), randomInt128(random)
		check := func(name string, got Int128, ok bool, want *big.Int) {
			if _, fits := Int128FromBig(want); ok != fits || ok && got.Big().Cmp(want) != 0 {
				t.Fatalf("%v %s %v gave %v, %v; want %v", a.Big(), name, b.Big(), got.Big(), ok, want)
			}
		}
		sum, ok := a.Add(b)
		check("+", sum, ok, new(big.Int).Add(a.Big(), b.Big()))
		difference, ok := a.Sub(b)
		check("-", difference, ok, new(big.Int).Sub(a.Big(), b.Big()))
		product, ok := a.Mul(b)
		check("*", product, ok, new(big.Int).Mul(a.Big(), b.Big()))
		if b.IsZero() {
			continue
		}
		quotient, remainder, ok := a.QuoRem(b)
		check("div", quotient, ok, new(big.Int).Quo(a.Big(), b.Big()))
		check("%", remainder, true, new(big.Int).Rem(a.Big(), b.Big()))
		digits := random.IntN(13)
		want, _ := new(big.Int).SetString(new(big.Rat).SetFrac(new(big.Int).Mul(a.Big(), Pow10(digits).Big()), b.Big()).FloatString(0), 10)
		quotient, ok = a.ScaledQuo(digits, b)
		check("/", quotient, ok, want)
	}
}

func randomValue(random *rand.Rand, t Type) Value {
	switch {
	case t.IsString():
		text := make([]byte, random.IntN(4))
		for i := range text {
			text[i] = "\x00\x01a\x7f"[random.IntN(4)]
		}
		return NewString(string(text))
	case t.IsFloat():
		return NewFloat(math.Ldexp(random.NormFloat64(), random.IntN(200)-100))
	}
	for {
		if n := randomInt128(random); t.Holds(n) && (t.Wide() || n.IsInt64()) {
			return NewInt128(n)
		}
	}
}

var keyTypes = []Type{Of(Varchar), Of(TinyInt), Of(Int), Of(BigInt), Of(LargeInt), DecimalOf(18, 2), DecimalOf(38, 9), Of(Date), Of(Datetime)}

func TestValuesSurvivePackingAndText(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	schema := append(slices.Clone(keyTypes), Of(Double))
	layout := &Layout{Columns: schema}
	for i, t := range schema {
		layout.Slots = append(layout.Slots, Slot{Type: t, Ordinal: i})
	}
	for range 5000 {
		row, unpacked := make(Row, len(schema)), make(Row, len(schema))
		for i, column := range schema {
			if random.IntN(5) == 0 {
				continue
			}
			row[i] = randomValue(random, column)
			if read, err := Convert(NewString(Text(column, row[i])), Of(Varchar), column); err != nil || read != row[i] {
				t.Fatalf("the %s %s was read back as %s, %v", column, Text(column, row[i]), Text(column, read), err)
			}
		}
		if layout.Unpack(layout.Pack(row), unpacked); !slices.Equal(row, unpacked) {
			t.Fatalf("%v was unpacked as %v", row, unpacked)
		}
	}
}

func TestKeysSortAsTheirValues(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for range 50_000 {
		first := keyTypes[random.IntN(len(keyTypes))]
		a, b := randomValue(random, first), randomValue(random, first)
		// Whatever follows the first column must not change the order.
		x := AppendKey(AppendKey(nil, &first, &a), new(Of(Int)), new(NewInt(math.MaxInt32)))
		y := AppendKey(AppendKey(nil, &first, &b), new(Of(Int)), new(NewInt(math.MinInt32)))
		if order := Compare(first, a, b); order != 0 && bytes.Compare(x, y) != order {
			t.Fatalf("the keys of %q and %q are out of order", Text(first, a), Text(first, b))
		}
	}
}

func FuzzConvertText(f *testing.F) {
	for _, seed := range []string{"-1.5e3", "2024-02-29 01:02:03.4", "240229", ".5", "1e-9999", "true", "99999999999999999999999999999999999999.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, to := range append(slices.Clone(keyTypes), Of(Double), Of(Float), Of(Boolean)) {
			value, err := Convert(NewString(text), Of(Varchar), to)
			if err != nil {
				continue
			}
			if again, err := Convert(NewString(Text(to, value)), Of(Varchar), to); err != nil || again != value {
				t.Fatalf("%q as a %s is %s, which reads back as %s, %v", text, to, Text(to, value), Text(to, again), err)
			}
		}
	})
}
