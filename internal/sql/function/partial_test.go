package function

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

func TestLimbsAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		f := math.Ldexp(random.Float64()+1, random.IntN(168)-80) * float64(2*random.IntN(2)-1)
		exact := new(big.Rat).SetFloat64(f)
		for _, c := range []struct {
			limbs []*plan.Function
			want  *big.Rat
			bits  uint
		}{{limbs[:], exact, 2 * limbBits}, {squareLimbs[:], new(big.Rat).Mul(exact, exact), 3 * limbBits}} {
			var values types.Row
			for _, limb := range c.limbs {
				values = append(values, build(limb, largeint, &plan.Literal{Of: double, Value: types.NewFloat(f)}).(*plan.Literal).Value)
			}
			if got := new(big.Rat).SetFrac(fromLimbs(values), new(big.Int).Lsh(big.NewInt(1), c.bits)); got.Cmp(c.want) != 0 {
				t.Fatalf("%g: the %d limbs make %v, not %v", f, len(c.limbs), got, c.want)
			}
		}
	}
}
