package function

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/axiomhq/hyperloglog"
	"github.com/influxdata/tdigest"
	"github.com/twmb/murmur3"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// The functions that make a sketch of one value. An aggregate over one of them works on the values instead.
const (
	toBitmapName = "to_bitmap"
	hllHashName  = "hll_hash"
)

// argumentOf returns the argument of a call of the named function; nil for any other expression.
func argumentOf(name string, e plan.Expr) plan.Expr {
	if call, ok := e.(*plan.Call); ok && call.Function.Name == name {
		return call.Args[0]
	}
	return nil
}

func unsigned(n uint64) types.Value { return types.NewInt128(types.Int128{Lo: n}) }

// resolveToBitmap gives NULL for what is not an unsigned 64-bit integer.
func resolveToBitmap(args []plan.Expr) (plan.Expr, error) {
	member := args[0]
	if !member.Type().IsInteger() {
		member = Cast(member, largeint)
	}
	fits := greaterOrEqual.of(member, Integer(0))
	if member.Type() == largeint {
		fits = And(fits, lessOrEqual.of(member, &plan.Literal{Of: largeint, Value: unsigned(1<<64 - 1)}))
	}
	return applied(toBitmapName, nil, bitmap, func(v types.Row) (types.Value, error) {
		return types.NewBitmap(roaring64.BitmapOf(v[0].Num.Lo)), nil
	}, If(fits, member, &plan.Literal{})), nil
}

func resolveBitmapHash(args []plan.Expr) (plan.Expr, error) {
	hash, _ := computed("bitmap_hash", nil, func(v types.Row) types.Value {
		return unsigned(uint64(murmur3.SeedStringSum32(murmurSeed, v[0].Str)))
	}, bigint, varchar)(args)
	single, err := resolveToBitmap([]plan.Expr{hash})
	return Coalesce(single, emptyBitmap), err
}

var (
	emptyBitmap = &plan.Literal{Of: bitmap, Value: types.NewBitmap(roaring64.New())}
	emptyHLL    = &plan.Literal{Of: hll, Value: types.NewHLL(hyperloglog.New())}
)

func constant(value plan.Expr) resolver {
	return func([]plan.Expr) (plan.Expr, error) { return value, nil }
}

// bitmapOperation resolves a function that changes its first bitmap by its second.
func bitmapOperation(name string, change func(a, b *roaring64.Bitmap)) resolver {
	return computed(name, nil, func(v types.Row) types.Value {
		set := v[0].Bitmap()
		change(set, v[1].Bitmap())
		return types.NewBitmap(set)
	}, bitmap, bitmap)
}

// bitmapExtreme resolves bitmap_min or bitmap_max.
func bitmapExtreme(name string, extreme func(*roaring64.Bitmap) uint64) resolver {
	return computed(name, nil, func(v types.Row) types.Value {
		if set := v[0].Bitmap(); !set.IsEmpty() {
			return unsigned(extreme(set))
		}
		return types.Value{}
	}, largeint, bitmap)
}

// counting resolves the size of a sketch, which is 0 for NULL.
func counting(name string, sketch types.Type, count func(types.Value) uint64) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		return seeingNulls(name, nil, bigint, func(v types.Row) (types.Value, error) { return unsigned(count(v[0])), nil }, Cast(args[0], sketch)), nil
	}
}

var (
	bitmapCount    = counting("bitmap_count", bitmap, func(v types.Value) uint64 { return v.Bitmap().GetCardinality() })
	hllCardinality = counting("hll_cardinality", hll, func(v types.Value) uint64 { return v.HLL().Estimate() })

	bitmapContains = computed("bitmap_contains", nil, func(v types.Row) types.Value {
		return types.NewBool(v[1].Num.Hi == 0 && v[0].Bitmap().Contains(v[1].Num.Lo))
	}, boolean, bitmap, largeint)
	bitmapHasAny = computed("bitmap_has_any", nil, func(v types.Row) types.Value {
		return types.NewBool(v[0].Bitmap().Intersects(v[1].Bitmap()))
	}, boolean, bitmap)
	bitmapFromString = computed("bitmap_from_string", nil, func(v types.Row) types.Value {
		set, _ := types.ParseBitmap(v[0].Str)
		return set
	}, bitmap, varchar)
	bitmapToString = listingMembers("bitmap_to_string", varchar, func(members []uint64) types.Value {
		var text []byte
		for _, member := range members {
			text = append(strconv.AppendUint(text, member, 10), ',')
		}
		return types.NewString(strings.TrimSuffix(string(text), ","))
	})
	bitmapToArray = listingMembers("bitmap_to_array", types.ArrayOf(largeint), func(members []uint64) types.Value {
		elements := make([]types.Value, len(members))
		for i, member := range members {
			elements[i] = unsigned(member)
		}
		return types.NewItems(types.ArrayOf(largeint), elements...)
	})
)

func listingMembers(name string, result types.Type, list func([]uint64) types.Value) resolver {
	return checked(name, nil, func(v types.Row) (types.Value, error) {
		set := v[0].Bitmap()
		if set.GetCardinality() > maxElements {
			return types.Value{}, fault.New(fault.Limit, "%s cannot list more than %d members", name, maxElements)
		}
		return list(set.ToArray()), nil
	}, result, bitmap)
}

func resolveArrayToBitmap(args []plan.Expr) (plan.Expr, error) {
	operand, element := array(args[0])
	if !element.IsInteger() {
		operand = Cast(operand, types.ArrayOf(largeint))
	}
	return applied("array_to_bitmap", nil, bitmap, func(v types.Row) (types.Value, error) {
		var members []uint64
		for _, member := range v[0].All(operand.Type()) {
			if member.Valid && member.Num.Hi == 0 {
				members = append(members, member.Num.Lo)
			}
		}
		slices.Sort(members)
		return types.NewBitmap(roaring64.BitmapOf(members...)), nil
	}, operand), nil
}

func hashAll(texts []types.Value) types.Value {
	sketch := hyperloglog.New()
	for _, text := range texts {
		if text.Valid {
			sketch.Insert([]byte(text.Str))
		}
	}
	return types.NewHLL(sketch)
}

func resolveHLLHash(args []plan.Expr) (plan.Expr, error) {
	return seeingNulls(hllHashName, nil, hll, func(v types.Row) (types.Value, error) { return hashAll(v), nil }, Cast(args[0], varchar)), nil
}

func resolvePercentileHash(args []plan.Expr) (plan.Expr, error) {
	return seeingNulls("percentile_hash", nil, percentile, func(v types.Row) (types.Value, error) {
		if !v[0].Valid {
			return types.NewPercentile(nil), nil
		}
		return types.NewPercentile(tdigest.CentroidList{{Mean: v[0].Float(), Weight: 1}}), nil
	}, Cast(args[0], double)), nil
}

var percentileAt = computed("percentile_approx_raw", nil, func(v types.Row) types.Value {
	if value := v[0].Percentile().Quantile(v[1].Float()); !math.IsNaN(value) {
		return types.NewFloat(value)
	}
	return types.Value{}
}, double, percentile, double)

// union merges sketches of one type, and passes over NULL.
func union(t types.Type, sketches []types.Value) (types.Value, error) {
	if t == bitmap {
		all := roaring64.New()
		for _, sketch := range sketches {
			all.Or(sketch.Bitmap())
		}
		return types.NewBitmap(all), nil
	}
	if t == percentile {
		// A digest's clusters simply follow each other.
		return types.NewPercentile(joined(sketches, "").Percentile().Centroids()), nil
	}
	all := hyperloglog.New()
	for _, sketch := range sketches {
		if err := all.Merge(sketch.HLL()); err != nil {
			return types.Value{}, err
		}
	}
	return types.NewHLL(all), nil
}

// Union merges two sketches of one type.
func Union(a, b plan.Expr) plan.Expr {
	return seeingNulls("union", nil, a.Type(), func(v types.Row) (types.Value, error) { return union(a.Type(), v) }, a, b)
}

// collected is the array of an argument's values. Repeats count only in a percentile.
func collected(arg plan.Expr, measure Measurer) plan.Expr {
	return measure(plan.Measure{Primitive: list, Distinct: arg.Type() != percentile, IgnoreNulls: arg.Type() != percentile, Arg: arg})
}

// uniting defines the union of sketches of a type.
func uniting(t types.Type) composer {
	return func(use Use, measure Measurer) (plan.Expr, error) {
		arg := Cast(use.Args[0], t)
		if member := argumentOf(toBitmapName, arg); member != nil {
			set, err := resolveArrayToBitmap([]plan.Expr{collected(member, measure)})
			return Coalesce(set, emptyBitmap), err
		}
		return unionOfAll(t, collected(cmp.Or(argumentOf(hllHashName, arg), arg), measure)), nil
	}
}

// unionOfAll takes an array of sketches, or of the texts that are to be counted in one.
func unionOfAll(t types.Type, all plan.Expr) plan.Expr {
	return seeingNulls("union of all", nil, t, func(v types.Row) (types.Value, error) {
		if all.Type().Element().IsString() {
			return hashAll(v[0].Items(all.Type())), nil
		}
		return union(t, v[0].Items(all.Type()))
	}, all)
}

// countingUnion defines the size of a union. Over sketches of single values that is a distinct count.
func countingUnion(t types.Type, single string, count resolver) composer {
	return func(use Use, measure Measurer) (plan.Expr, error) {
		if value := argumentOf(single, use.Args[0]); value != nil {
			return measure(plan.Measure{Primitive: plan.Count, Distinct: true, Arg: value}), nil
		}
		all, _ := uniting(t)(use, measure)
		return count([]plan.Expr{all})
	}
}

var (
	composeBitmapCount = countingUnion(bitmap, toBitmapName, bitmapCount)
	composeHLLCount    = countingUnion(hll, hllHashName, hllCardinality)
)

func composeBitmapAggregate(use Use, measure Measurer) (plan.Expr, error) {
	single, _ := resolveToBitmap(use.Args)
	return uniting(bitmap)(Use{Args: []plan.Expr{single}}, measure)
}

func composeBitmapIntersect(use Use, measure Measurer) (plan.Expr, error) {
	return intersectionOfAll(collected(Cast(use.Args[0], bitmap), measure)), nil
}

func intersectionOfAll(all plan.Expr) plan.Expr {
	return seeingNulls("bitmap_intersect", nil, bitmap, func(v types.Row) (types.Value, error) {
		var common *roaring64.Bitmap
		for _, set := range v[0].All(all.Type()) {
			if set.Valid && common == nil {
				common = set.Bitmap()
			} else if set.Valid {
				common.And(set.Bitmap())
			}
		}
		return types.NewBitmap(cmp.Or(common, roaring64.New())), nil
	}, all)
}
