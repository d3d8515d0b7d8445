package function

import (
	"fmt"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// maxElements bounds an array that a function makes up from small arguments.
const maxElements = 1 << 24

// array returns an operand as an array, and the type of its elements.
func array(e plan.Expr) (plan.Expr, types.Type) {
	if e.Type().Kind == types.Null {
		e = &plan.Literal{Of: types.ArrayOf(e.Type())}
	}
	if e.Type().Kind != types.Array {
		refuse("an array is needed, not %s", e.Type())
	}
	return e, e.Type().Element()
}

// item refuses what a nested type cannot hold.
func item(t types.Type) types.Type {
	if t.IsSketch() {
		refuse("an array, a map or a struct cannot hold %s values", t)
	}
	return t.Bare()
}

func packing(t types.Type) func(types.Row) (types.Value, error) {
	return func(items types.Row) (types.Value, error) { return types.NewItems(t, items...), nil }
}

const arrayName = "array"

func resolveArray(args []plan.Expr) (plan.Expr, error) {
	elements, common := Unify(args)
	t := types.ArrayOf(item(common))
	return seeingNulls(arrayName, listed("list_value(", ")"), t, packing(t), elements...), nil
}

// reshaping calls a function of an array's elements and further values, which gives a like array.
func reshaping(name string, sql speller, reshape func(elements []types.Value, of types.Type, more types.Row) []types.Value, operand plan.Expr, more ...plan.Expr) plan.Expr {
	operand, element := array(operand)
	t := operand.Type()
	return seeingNulls(name, sql, t, func(v types.Row) (types.Value, error) {
		if !v[0].Valid {
			return v[0], nil
		}
		return types.NewItems(t, reshape(v[0].Items(t), element, v[1:])...), nil
	}, append([]plan.Expr{operand}, more...)...)
}

// ofScalars leaves to Go a call whose first argument is an array of nested values.
func ofScalars(sql speller) speller {
	return func(call *plan.Call, args []string, inGo func() string) string {
		if call.Args[0].Type().Element().IsNested() {
			return inGo()
		}
		return sql(call, args, inGo)
	}
}

// withElement returns an array and a value, converted so that the value could be one of its elements.
func withElement(args []plan.Expr) (operand, value plan.Expr) {
	operand, element := array(args[0])
	common := item(Common(element, args[1].Type()))
	return Coerce(operand, types.ArrayOf(common)), Coerce(args[1], common)
}

func resolveCardinality(args []plan.Expr) (plan.Expr, error) {
	operand, sql := args[0], "cardinality(%s)"
	if operand.Type().Kind != types.Map {
		operand, _ = array(operand)
		sql = "len(%s)"
	}
	return applied("cardinality", retyped(template(sql)), integer, func(v types.Row) (types.Value, error) {
		return types.NewInt(int64(len(v[0].Items(operand.Type())))), nil
	}, operand), nil
}

func resolveArrayPosition(args []plan.Expr) (plan.Expr, error) {
	operand, value := withElement(args)
	sql := retyped(template("CASE WHEN %[1]s IS NOT NULL THEN coalesce(list_position(%[1]s, %[2]s), 0) END"))
	return seeingNulls("array_position", sql, integer, func(v types.Row) (types.Value, error) {
		if !v[0].Valid {
			return v[0], nil
		}
		return types.NewInt(1 + int64(slices.IndexFunc(v[0].Items(operand.Type()), equalTo(value.Type(), v[1])))), nil
	}, operand, value), nil
}

func equalTo(t types.Type, value types.Value) func(types.Value) bool {
	return func(other types.Value) bool { return types.Compare(t, other, value) == 0 }
}

func resolveArrayContains(args []plan.Expr) (plan.Expr, error) {
	position, err := resolveArrayPosition(args)
	return greater.of(position, Integer(0)), err
}

func resolveArrayAppend(args []plan.Expr) (plan.Expr, error) {
	operand, value := withElement(args)
	return reshaping("array_append", template("CASE WHEN %[1]s IS NOT NULL THEN list_append(%[1]s, %[2]s) END"), func(elements []types.Value, _ types.Type, more types.Row) []types.Value {
		return append(elements, more[0])
	}, operand, value), nil
}

func resolveArrayRemove(args []plan.Expr) (plan.Expr, error) {
	operand, value := withElement(args)
	return reshaping("array_remove", nil, func(elements []types.Value, of types.Type, more types.Row) []types.Value {
		return slices.DeleteFunc(elements, equalTo(of, more[0]))
	}, operand, value), nil
}

func distinct(elements []types.Value, of types.Type, _ types.Row) []types.Value {
	// A map costs more than it saves on the short arrays that are usual.
	const few = 16
	if len(elements) <= few {
		kept := elements[:0]
		for _, element := range elements {
			if !slices.ContainsFunc(kept, equalTo(of, element)) {
				kept = append(kept, element)
			}
		}
		return kept
	}
	seen := map[types.Value]bool{}
	return slices.DeleteFunc(elements, func(element types.Value) bool {
		repeated := seen[element.Canonical(of)]
		seen[element.Canonical(of)] = true
		return repeated
	})
}

func resolveArrayDistinct(args []plan.Expr) (plan.Expr, error) {
	return reshaping("array_distinct", nil, distinct, args[0]), nil
}

func resolveArraySort(args []plan.Expr) (plan.Expr, error) {
	return reshaping("array_sort", ofScalars(template("list_sort(%s, 'ASC', 'NULLS FIRST')")), func(elements []types.Value, of types.Type, _ types.Row) []types.Value {
		slices.SortFunc(elements, func(a, b types.Value) int { return types.Compare(of, a, b) })
		return elements
	}, Orderable(args[0])), nil
}

func resolveArraySortBy(args []plan.Expr) (plan.Expr, error) {
	keys, _ := array(Orderable(args[1]))
	operand, element := array(args[0])
	pairs := Zip([]plan.Expr{keys, operand}, false)
	sorted := reshaping("array_sortby", nil, func(pairs []types.Value, of types.Type, _ types.Row) []types.Value {
		slices.SortStableFunc(pairs, func(a, b types.Value) int {
			return types.Compare(keys.Type().Element(), a.Items(of)[0], b.Items(of)[0])
		})
		return pairs
	}, pairs)
	return fieldOfEach(sorted, 1, element), nil
}

func resolveReverse(args []plan.Expr) (plan.Expr, error) {
	if args[0].Type().Kind != types.Array {
		return ofText("reverse", nil, reverse)(args)
	}
	return reshaping("reverse", nil, func(elements []types.Value, _ types.Type, _ types.Row) []types.Value {
		slices.Reverse(elements)
		return elements
	}, args[0]), nil
}

func resolveArraySlice(args []plan.Expr) (plan.Expr, error) {
	operand, _ := array(args[0])
	t := operand.Type()
	return applied("array_slice", whenConstant(2, func(v types.Row) string {
		return only(v[0].Int() > 0 && v[1].Int() > 0, fmt.Sprintf("list_slice(%%[1]s, %d, %d)", v[0].Int(), v[0].Int()+v[1].Int()-1))
	}), t, func(v types.Row) (types.Value, error) {
		elements := v[0].Items(t)
		count, first := int64(len(elements)), v[1].Int()-1
		if first < -1 {
			first += count + 1
		}
		end := min(count, first+v[2].Int())
		if v[1].Int() == 0 || end <= max(first, 0) {
			return types.NewItems(t), nil
		}
		return types.NewItems(t, elements[max(first, 0):end]...), nil
	}, operand, Cast(args[1], integer), Cast(args[2], integer)), nil
}

// combining resolves a function of several arrays of one type.
func combining(name string, combine func(t types.Type, arrays types.Row) types.Value) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		operands, _ := Unify(args)
		first, _ := array(operands[0])
		return applied(name, nil, first.Type(), func(v types.Row) (types.Value, error) { return combine(first.Type(), v), nil }, operands...), nil
	}
}

var (
	// An array's items simply follow each other.
	arrayConcat    = combining("array_concat", func(_ types.Type, arrays types.Row) types.Value { return joined(arrays, "") })
	arrayIntersect = combining("array_intersect", func(t types.Type, arrays types.Row) types.Value {
		counts := map[types.Value]int{}
		var common []types.Value
		for _, one := range arrays {
			for _, element := range distinct(one.Items(t), t.Element(), nil) {
				key := element.Canonical(t.Element())
				if counts[key]++; counts[key] == len(arrays) {
					common = append(common, element)
				}
			}
		}
		return types.NewItems(t, common...)
	})
)

func resolveArraysOverlap(args []plan.Expr) (plan.Expr, error) {
	common, _ := arrayIntersect(args)
	count, err := resolveCardinality([]plan.Expr{common})
	return greater.of(count, Integer(0)), err
}

func resolveArrayFilter(args []plan.Expr) (plan.Expr, error) {
	if mapped, ok := args[1].(*plan.Call); ok && mapped.Function == transform && mapped.Args[0] == args[0] && mapped.Of == flagsType {
		return Keeping(args[0], mapped.Args[1].(*plan.Lambda)), nil
	}
	return reshaping("array_filter", nil, func(elements []types.Value, _ types.Type, more types.Row) (kept []types.Value) {
		for i, flag := range more[0].Items(flagsType) {
			if flag.True() && i < len(elements) {
				kept = append(kept, elements[i])
			}
		}
		return kept
	}, args[0], Cast(args[1], flagsType)), nil
}

// matchingFlags resolves any_match or all_match, which are OR and AND over an array.
func matchingFlags(name string, deciding bool) resolver {
	return computed(name, nil, func(v types.Row) types.Value {
		switch elements := v[0].Items(flagsType); {
		case slices.Contains(elements, types.NewBool(deciding)):
			return types.NewBool(deciding)
		case slices.Contains(elements, types.Value{}):
			return types.Value{}
		}
		return types.NewBool(!deciding)
	}, boolean, flagsType)
}

func resolveArrayJoin(args []plan.Expr) (plan.Expr, error) {
	texts := types.ArrayOf(varchar)
	array(args[0])
	return computed("array_join", whenConstant(1, func(types.Row) string {
		return only(len(args) == 2, "CASE WHEN %[1]s IS NOT NULL THEN coalesce(list_aggregate(%[1]s, 'string_agg', %[2]s), '') END")
	}), func(v types.Row) types.Value {
		elements := v[0].Items(texts)
		for i := range elements {
			if !elements[i].Valid && len(v) > 2 {
				elements[i] = v[2]
			}
		}
		return joined(elements, v[1].Str)
	}, varchar, texts, varchar)(args)
}

// folding resolves a function that is an aggregate of an array's elements.
func folding(aggregate string) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		operand, element := array(args[0])
		each := &plan.Column{Name: "element", Of: element}
		return Aggregate(Use{Name: aggregate, Args: []plan.Expr{each}}, func(measure plan.Measure) plan.Expr {
			sql := retyped(template("list_aggregate(%s, '" + string(measure.Primitive) + "')"))
			values := Transform(operand, &plan.Lambda{Element: each, Body: measure.Arg})
			return plan.NewCall(&plan.Function{Name: "array " + string(measure.Primitive), SQL: sql}, MeasureType(measure), values)
		})
	}
}

var splitText = computed("split", template("CASE WHEN %[1]s = '' AND %[2]s = '' THEN [] WHEN %[2]s IS NOT NULL THEN string_split(%[1]s, %[2]s) END"), func(v types.Row) types.Value {
	var parts []types.Value
	for part := range strings.SplitSeq(v[0].Str, v[1].Str) {
		parts = append(parts, types.NewString(part))
	}
	return types.NewItems(types.ArrayOf(varchar), parts...)
}, types.ArrayOf(varchar), varchar)

// resolveArrayGenerate counts from a first number to a last, by a step that is 1 or -1 unless given.
func resolveArrayGenerate(args []plan.Expr) (plan.Expr, error) {
	if len(args) == 1 {
		args = []plan.Expr{Integer(1), args[0]}
	}
	operands, common := Unify(args)
	if !common.IsInteger() || common == largeint {
		common = bigint
	}
	t := types.ArrayOf(common)
	return checked("array_generate", nil, func(v types.Row) (types.Value, error) {
		span, _ := v[1].Num.Sub(v[0].Num)
		step := span.Hi | 1
		if len(v) > 2 {
			step = v[2].Int()
		}
		if step == 0 || !span.IsZero() && (span.Hi < 0) != (step < 0) {
			return types.NewItems(t), nil
		}
		steps, _, _ := span.QuoRem(types.Int128Of(step))
		if steps.Cmp(types.Int128Of(maxElements)) >= 0 {
			return types.Value{}, fault.New(fault.Limit, "the array would have more than %d elements", maxElements)
		}
		elements := make([]types.Value, steps.Lo+1)
		for i := range elements {
			elements[i] = types.NewInt(v[0].Int() + int64(i)*step)
		}
		return types.NewItems(t, elements...), nil
	}, t, common)(operands)
}
