package plan

import (
	"slices"

	"github.com/freshetdb/freshet/internal/types"
)

// Extent is a superset of the values that some conditions leave to an expression. The zero value is all of them.
type Extent struct {
	// First and Last are included, or NULL where there is no bound.
	First, Last types.Value
	// Values, unless nil, lists them in order.
	Values []types.Value
}

// Bounded reports whether the extent leaves out anything.
func (e Extent) Bounded() bool { return e.First.Valid || e.Last.Valid || e.Values != nil }

var mirrored = map[string]string{Equal: Equal, "<": ">", "<=": ">=", ">": "<", ">=": "<="}

// ExtentOf reads the conjuncts that compare an expression with constants.
func ExtentOf(operand Expr, conjuncts ...Expr) (extent Extent) {
	t := operand.Type()
	for _, conjunct := range conjuncts {
		call, ok := conjunct.(*Call)
		if !ok || len(call.Args) < 2 {
			continue
		}
		name, others := call.Function.Name, call.Args[1:]
		if Same(call.Args[1], operand) {
			name, others = mirrored[name], call.Args[:1]
		} else if !Same(call.Args[0], operand) {
			continue
		}
		switch values := valuesOf(t, others); {
		case values == nil:
		case name == Equal || name == InList:
			if extent.Values == nil || len(values) < len(extent.Values) {
				extent.Values = values
			}
		case len(values) == 0:
		case name == ">" || name == ">=":
			if first := beside(t, values[0], name == ">", 1); types.Compare(t, first, extent.First) > 0 {
				extent.First = first
			}
		case name == "<" || name == "<=":
			if last := beside(t, values[0], name == "<", -1); !extent.Last.Valid || types.Compare(t, last, extent.Last) < 0 {
				extent.Last = last
			}
		}
	}
	return extent
}

// valuesOf returns the distinct values of literals, without NULL; nil if an expression is something else.
func valuesOf(t types.Type, exprs []Expr) []types.Value {
	values := make([]types.Value, 0, len(exprs))
	for _, e := range exprs {
		literal, ok := e.(*Literal)
		if !ok {
			return nil
		}
		if literal.Value.Valid {
			values = append(values, literal.Value)
		}
	}
	slices.SortFunc(values, func(a, b types.Value) int { return types.Compare(t, a, b) })
	return slices.Compact(values)
}

// beside makes a strict bound one that is included, where the type has a next value. Past the type's end that only widens an extent.
func beside(t types.Type, bound types.Value, strict bool, step int64) types.Value {
	if strict && !t.HasBytes() && !t.IsFloat() {
		bound.Num.Accumulate(new(types.Int128Of(step)))
	}
	return bound
}

// Widened returns a range around an extent of 64-bit numbers, with a margin on either side.
func (e Extent) Widened(margin int64) (wide Extent) {
	if len(e.Values) > 0 {
		e.First, e.Last = e.Values[0], e.Values[len(e.Values)-1]
	}
	if e.First.Valid {
		wide.First = types.NewInt(e.First.Int() - margin)
	}
	if e.Last.Valid {
		wide.Last = types.NewInt(e.Last.Int() + margin)
	}
	return wide
}
