package function

import (
	"fmt"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

func newStruct(names []string, values []plan.Expr) plan.Expr {
	fields := make([]types.Field, len(values))
	for i, value := range values {
		fields[i] = types.Field{Name: names[i], Type: item(value.Type())}
	}
	t := types.StructOf(fields...)
	return seeingNulls("struct", func(_ *plan.Call, args []string, _ func() string) string {
		members := make([]string, len(args))
		for i, arg := range args {
			members[i] = types.PhysicalField(i) + " := " + arg
		}
		return "struct_pack(" + strings.Join(members, ", ") + ")"
	}, t, packing(t), values...)
}

func resolveRow(args []plan.Expr) (plan.Expr, error) {
	names := make([]string, len(args))
	for i := range names {
		names[i] = fmt.Sprint("col", i+1)
	}
	return newStruct(names, args), nil
}

func resolveNamedStruct(args []plan.Expr) (plan.Expr, error) {
	var names []string
	var values []plan.Expr
	for pair := range slices.Chunk(args, 2) {
		name, ok := pair[0].(*plan.Literal)
		if !ok || len(pair) < 2 || !name.Of.IsString() || name.Value.Str == "" ||
			slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name.Value.Str) }) {
			refuse("named_struct takes pairs of a distinct, constant name and a value")
		}
		names, values = append(names, name.Value.Str), append(values, pair[1])
	}
	return newStruct(names, values), nil
}

// FieldAt returns a struct's field, counting from 0.
func FieldAt(operand plan.Expr, at int) plan.Expr {
	t := operand.Type()
	return applied(fmt.Sprint("field ", at+1), template("struct_extract(%s, '"+types.PhysicalField(at)+"')"), t.Fields()[at].Type,
		func(v types.Row) (types.Value, error) { return v[0].Items(t)[at], nil }, operand)
}

// resolveField takes a struct and the name or the number of a field.
func resolveField(args []plan.Expr) (plan.Expr, error) {
	t := args[0].Type()
	if wanted, ok := args[1].(*plan.Literal); ok && t.Kind == types.Struct {
		for i, field := range t.Fields() {
			if wanted.Of.IsString() && strings.EqualFold(field.Name, wanted.Value.Str) || wanted.Value == types.NewInt(int64(i+1)) {
				return FieldAt(args[0], i), nil
			}
		}
	}
	return nil, fault.New(fault.UnknownColumn, "%s has no field %s", t, plan.Text(args[1]))
}

func resolveElementAt(args []plan.Expr) (plan.Expr, error) {
	switch args[0].Type().Kind {
	case types.Struct:
		return resolveField(args)
	case types.Map:
		position, _ := resolveArrayPosition([]plan.Expr{mapPart(args[0], 0), args[1]})
		args = []plan.Expr{mapPart(args[0], 1), position}
	}
	operand, element := array(args[0])
	return applied("element_at", template("list_extract(%[1]s, CASE WHEN %[2]s > 0 THEN %[2]s END)"), element, func(v types.Row) (types.Value, error) {
		if elements, at := v[0].Items(operand.Type()), v[1].Int(); at >= 1 && at <= int64(len(elements)) {
			return elements[at-1], nil
		}
		return types.Value{}, nil
	}, operand, Cast(args[1], bigint)), nil
}

// fieldOfEach returns the array of one field of each of an array's structs, or of a map's entries.
func fieldOfEach(operand plan.Expr, at int, field types.Type) plan.Expr {
	var sql speller
	if operand.Type().Kind == types.Map {
		sql = template([...]string{"map_keys(%s)", "map_values(%s)"}[at])
	}
	t := types.ArrayOf(field)
	return applied(fmt.Sprint("each field ", at+1), sql, t, func(v types.Row) (types.Value, error) {
		var parts []types.Value
		for of, entry := range v[0].All(operand.Type()) {
			parts = append(parts, entry.Items(of)[at])
		}
		return types.NewItems(t, parts...), nil
	}, operand)
}

// mapPart returns the keys of a map, for 0, or its values, for 1.
func mapPart(operand plan.Expr, at int) plan.Expr {
	if operand.Type().Kind == types.Null {
		operand = &plan.Literal{Of: types.MapOf(operand.Type(), operand.Type())}
	}
	if operand.Type().Kind != types.Map {
		refuse("a map is needed, not %s", operand.Type())
	}
	return fieldOfEach(operand, at, operand.Type().Element().Fields()[at].Type)
}

func mapping(at int) resolver {
	return func(args []plan.Expr) (plan.Expr, error) { return mapPart(args[0], at), nil }
}

// resolveMap takes keys and values in turn.
func resolveMap(args []plan.Expr) (plan.Expr, error) {
	if len(args)%2 != 0 {
		refuse("a map needs a value for each key")
	}
	var sides [2][]plan.Expr
	for i, arg := range args {
		sides[i%2] = append(sides[i%2], arg)
	}
	keys, _ := resolveArray(sides[0])
	values, _ := resolveArray(sides[1])
	return resolveMapFromArrays([]plan.Expr{keys, values})
}

func resolveMapFromArrays(args []plan.Expr) (plan.Expr, error) {
	_, key := array(args[0])
	_, value := array(args[1])
	if !key.IsScalar() {
		refuse("the keys of a map cannot be %s values", key)
	}
	return mapOfEntries(types.MapOf(key, value), Zip(args, false)), nil
}

func mapOfEntries(t types.Type, entries plan.Expr) plan.Expr {
	return applied("map", nil, t, func(v types.Row) (types.Value, error) {
		var flat []types.Value
		for of, entry := range v[0].All(entries.Type()) {
			flat = append(flat, entry.Items(of)...)
		}
		result, err := types.NewMap(t, flat)
		if err != nil {
			return result, fault.New(fault.BadValue, "the key of a map cannot be NULL")
		}
		return result, nil
	}, entries)
}

func resolveMapFilter(args []plan.Expr) (plan.Expr, error) {
	keys, _ := resolveArrayFilter([]plan.Expr{mapPart(args[0], 0), args[1]})
	values, _ := resolveArrayFilter([]plan.Expr{mapPart(args[0], 1), args[1]})
	return resolveMapFromArrays([]plan.Expr{keys, values})
}

// Zip returns the array of structs of several arrays' elements. The arrays must
// be of one length, unless padded is set: then the shorter ones go on with NULL.
func Zip(arrays []plan.Expr, padded bool) plan.Expr {
	operands, fields := make([]plan.Expr, len(arrays)), make([]types.Field, len(arrays))
	for i := range arrays {
		operands[i], fields[i].Type = array(arrays[i])
	}
	t, call := types.ArrayOf(types.StructOf(fields...)), applied
	if padded {
		call = seeingNulls
	}
	// Go gets the rows that are NULL or an error.
	sql := func(call *plan.Call, args []string, inGo func() string) string {
		if plan.IsVolatile(call) || len(strings.Join(args, "")) > maxRepeatedBytes {
			return inGo()
		}
		lengths := "len(" + strings.Join(args, ") = len("+args[0]+") AND len(") + ") = len(" + args[0] + ")"
		return "CASE WHEN " + lengths + " THEN " + castSQL("list_zip("+strings.Join(args, ", ")+")", t) + " ELSE " + inGo() + " END"
	}
	return call(fmt.Sprint("zip ", padded), sql, t, func(v types.Row) (types.Value, error) {
		var rows []types.Row
		for i, operand := range operands {
			elements := v[i].Items(operand.Type())
			if !padded && i > 0 && len(elements) != len(rows) {
				return types.Value{}, fault.New(fault.BadValue, "the arrays have %d and %d elements, but need the same number", len(rows), len(elements))
			}
			rows = append(rows, types.NewRows(max(len(elements)-len(rows), 0), len(v))...)
			for at, element := range elements {
				rows[at][i] = element
			}
		}
		zipped := make([]types.Value, len(rows))
		for at, row := range rows {
			zipped[at] = types.NewItems(t.Element(), row...)
		}
		return types.NewItems(t, zipped...), nil
	}, operands...)
}
