package function

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Measurer returns the column that holds a primitive.
type Measurer func(plan.Measure) plan.Expr

// Use is a call of an aggregate or a window function.
type Use struct {
	Name     string
	Distinct bool
	Args     []plan.Expr
	// Order belongs to group_concat and array_agg, and Separator to the first.
	Order     []plan.SortKey
	Separator plan.Expr
}

// composer defines an aggregate or a window function as an expression over primitives.
type composer = func(use Use, measure Measurer) (plan.Expr, error)

// IsAggregate reports whether a function, named in lower case, is an aggregate.
func IsAggregate(name string) bool { return aggregates[name].compose != nil }

// IsAnalytic reports whether a function, named in lower case, works only over a window.
func IsAnalytic(name string) bool { return analytics[name].compose != nil }

// Aggregate resolves an aggregate. count(*) has no arguments.
func Aggregate(use Use, measure Measurer) (_ plan.Expr, err error) {
	defer RecoverRefusal(&err)
	found, err := lookUp(aggregates, use.Name, len(use.Args))
	if err != nil {
		return nil, err
	}
	return found.compose(use, measure)
}

// Analytic resolves a function over a window, which may be an aggregate.
func Analytic(use Use, measure Measurer) (plan.Expr, error) {
	if IsAggregate(use.Name) && !strings.HasPrefix(use.Name, "grouping") {
		return Aggregate(use, measure)
	}
	found, err := lookUp(analytics, use.Name, len(use.Args))
	if err != nil || use.Distinct {
		return nil, cmp.Or(err, fault.New(fault.Invalid, "%s does not take DISTINCT", use.Name))
	}
	return found.compose(use, measure)
}

func (u Use) measure(primitive plan.Primitive, args ...plan.Expr) plan.Measure {
	measure := plan.Measure{Primitive: primitive, Distinct: u.Distinct}
	if len(args) > 0 {
		measure.Arg, measure.More = args[0], args[1:]
	}
	return measure
}

// direct defines a function that is a primitive of the same arguments.
func direct(primitive plan.Primitive) composer {
	return func(use Use, measure Measurer) (plan.Expr, error) {
		return measure(use.measure(primitive, use.Args...)), nil
	}
}

// ranking defines a primitive that picks a row by the order of its last argument.
func ranking(primitive plan.Primitive) composer {
	return func(use Use, measure Measurer) (plan.Expr, error) {
		Orderable(use.Args[len(use.Args)-1])
		return direct(primitive)(use, measure)
	}
}

// list is the primitive that collects values, NULL too, in an array.
const list plan.Primitive = "list"

func composeArray(use Use, measure Measurer) (plan.Expr, error) {
	item(use.Args[0].Type())
	// The executor cannot order distinct values by anything but themselves.
	all := measure(plan.Measure{Primitive: list, Distinct: use.Distinct && use.Order == nil, Arg: use.Args[0], Order: use.Order})
	if use.Distinct && use.Order != nil {
		return resolveArrayDistinct([]plan.Expr{all})
	}
	return all, nil
}

func composeDistinctArray(use Use, measure Measurer) (plan.Expr, error) {
	use.Distinct = true
	return composeArray(use, measure)
}

func composeCount(use Use, measure Measurer) (plan.Expr, error) {
	switch {
	case use.Distinct && len(use.Args) == 1 && use.Args[0].Type() == bitmap:
		return composeBitmapCount(use, measure)
	case use.Distinct && len(use.Args) == 1 && use.Args[0].Type() == hll:
		return composeHLLCount(use, measure)
	case len(use.Args) < 2:
		return direct(plan.Count)(use, measure)
	}
	if !use.Distinct {
		return nil, fault.New(fault.Invalid, "a count of several values needs DISTINCT")
	}
	return measure(use.measure(plan.Count, combinedKey(use.Args))), nil
}

// combinedKey is equal for equal lists of values, and NULL if one of them is.
func combinedKey(args []plan.Expr) plan.Expr {
	missing := make([]plan.Expr, len(args))
	for i, arg := range args {
		missing[i] = IsNull(arg)
	}
	row, _ := resolveRow(args)
	return If(Or(missing...), &plan.Literal{}, row)
}

func composeDistinctCount(use Use, measure Measurer) (plan.Expr, error) {
	use.Distinct = true
	return composeCount(use, measure)
}

func composeCountIf(use Use, measure Measurer) (plan.Expr, error) {
	return measure(use.measure(plan.Count, If(use.Args[0], Integer(1), &plan.Literal{}))), nil
}

func composeSum(use Use, measure Measurer) (plan.Expr, error) {
	arg, err := number(use.Args[0])
	if err != nil {
		return nil, err
	}
	sum := measure(use.measure(plan.Sum, arg))
	if t := arg.Type(); t.IsInteger() && t != largeint {
		return Coerce(sum, bigint), nil
	}
	return sum, nil
}

func composeAverage(use Use, measure Measurer) (plan.Expr, error) {
	arg, err := number(use.Args[0])
	if err != nil {
		return nil, err
	}
	return resolveDivide([]plan.Expr{measure(use.measure(plan.Sum, arg)), measure(use.measure(plan.Count, arg))})
}

// spread defines a variance or a standard deviation.
func spread(primitive plan.Primitive) composer {
	return func(use Use, measure Measurer) (plan.Expr, error) {
		arg, err := number(use.Args[0])
		if err != nil {
			return nil, err
		}
		return measure(use.measure(primitive, Cast(arg, double))), nil
	}
}

func composePercentile(use Use, measure Measurer) (plan.Expr, error) {
	fraction, ok := Cast(use.Args[1], double).(*plan.Literal)
	if !ok || !fraction.Value.Valid || fraction.Value.Float() < 0 || fraction.Value.Float() > 1 {
		return nil, fault.New(fault.Invalid, "%s needs a constant from 0 to 1", use.Name)
	}
	if t := use.Args[0].Type(); t.IsTemporal() {
		return Cast(measure(use.measure("quantile_cont", Cast(use.Args[0], datetime), fraction)), t), nil
	}
	return measure(use.measure("quantile_cont", Cast(use.Args[0], double), fraction)), nil
}

// withoutRepeats takes strings in hexadecimal with commas between them, and joins the first of each with a separator.
var withoutRepeats = computed("without repeats", nil, func(v types.Row) types.Value {
	seen := map[string]bool{}
	var parts []string
	for spelled := range strings.SplitSeq(v[0].Str, ",") {
		if part, _ := hex.DecodeString(spelled); !seen[spelled] {
			seen[spelled], parts = true, append(parts, string(part))
		}
	}
	return types.NewString(strings.Join(parts, v[1].Str))
}, varchar, varchar)

func composeGroupConcat(use Use, measure Measurer) (plan.Expr, error) {
	text, _ := concat(use.Args)
	separator := cmp.Or(use.Separator, plan.Expr(String(",")))
	if !use.Distinct {
		return measure(plan.Measure{Primitive: "string_agg", Arg: text, More: []plan.Expr{separator}, Order: use.Order}), nil
	}
	// The executor cannot order distinct values by anything but themselves.
	spelled, _ := hexOfText([]plan.Expr{text})
	all := plan.Measure{Primitive: "string_agg", Distinct: use.Order == nil, Arg: spelled, More: []plan.Expr{String(",")}, Order: use.Order}
	return withoutRepeats([]plan.Expr{measure(all), separator})
}

// steps returns an argument that must be a constant number of rows or groups.
func steps(use Use, at int, least int64) (plan.Expr, error) {
	n, ok := Cast(use.Args[at], bigint).(*plan.Literal)
	if !ok || !n.Value.Valid || n.Value.Int() < least {
		return nil, fault.New(fault.Invalid, "argument %d of %s must be a constant of at least %d", at+1, use.Name, least)
	}
	return n, nil
}

func composeTile(use Use, measure Measurer) (plan.Expr, error) {
	tiles, err := steps(use, 0, 1)
	if err != nil {
		return nil, err
	}
	return measure(use.measure("ntile", tiles)), nil
}

// composeNeighbour defines lag, lead, first_value and last_value, which may ignore NULLs.
func composeNeighbour(use Use, measure Measurer) (plan.Expr, error) {
	args := slices.Clone(use.Args)
	if len(args) > 1 {
		var err error
		if args[1], err = steps(use, 1, 0); err != nil {
			return nil, err
		}
	}
	if len(args) > 2 {
		both, _ := Unify([]plan.Expr{args[0], args[2]})
		args[0], args[2] = both[0], both[1]
	}
	name, ignoreNulls := strings.CutSuffix(use.Name, " ignore nulls")
	neighbour := use.measure(plan.Primitive(name), args...)
	neighbour.IgnoreNulls = ignoreNulls
	return measure(neighbour), nil
}

// fixedTypes has the primitives whose type is not that of their first argument.
var fixedTypes = map[plan.Primitive]types.Type{
	plan.Count: bigint, plan.Grouping: bigint, "row_number": bigint, "rank": bigint, "dense_rank": bigint,
	"percent_rank": double, "cume_dist": double,
}

// MeasureType returns the type of a primitive's result.
func MeasureType(measure plan.Measure) types.Type {
	if t, fixed := fixedTypes[measure.Primitive]; fixed {
		return t
	}
	switch t := measure.Arg.Type(); {
	case measure.Primitive == list:
		return types.ArrayOf(t.Bare())
	case measure.Primitive != plan.Sum || t.IsFloat():
		return t
	case t.Kind == types.Decimal:
		return types.DecimalOf(types.MaxPrecision, int(t.Scale))
	}
	return largeint
}

// Step takes one more value, which is not NULL, into a primitive's result. It reports false on an overflow.
type Step func(result *types.Value, value types.Value) bool

// StepOf returns the Go form of a primitive; nil if it has none. A sum has one unless it rounds.
func StepOf(measure plan.Measure) Step {
	switch {
	case measure.Distinct:
		return nil
	case measure.Primitive == plan.Count:
		return func(result *types.Value, _ types.Value) bool { result.Num.Lo++; return true }
	case measure.Arg == nil || !measure.Arg.Type().IsScalar():
		return nil
	}
	t := measure.Arg.Type()
	switch sign := map[plan.Primitive]int{plan.Min: -1, plan.Max: 1}[measure.Primitive]; {
	case measure.Primitive == plan.Sum && !t.IsFloat():
		return func(result *types.Value, value types.Value) bool {
			result.Valid = true
			return result.Num.Accumulate(&value.Num) >= 0
		}
	case sign != 0:
		return func(result *types.Value, value types.Value) bool {
			if !result.Valid || types.Compare(t, value, *result)*sign > 0 {
				*result = value
			}
			return true
		}
	}
	return nil
}
