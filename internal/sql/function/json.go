package function

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// atPath resolves a function of what a path finds in a document, which is "" if nothing.
// A string is only checked, which is much quicker than making all of it a JSON value.
func atPath(name string, result types.Type, compute func(found string) types.Value) resolver {
	function := &plan.Function{Name: name, Native: func(call *plan.Call, args []plan.Evaluator) plan.Evaluator {
		paths, isText := &lastCompiled[types.JSONPath]{compile: types.ParseJSONPath}, call.Args[0].Type().IsString()
		return binary(func(_ *plan.Call, document, path types.Value) (types.Value, error) {
			steps, err := paths.get(path.Str)
			if err != nil || isText && !json.Valid([]byte(document.Str)) {
				return types.Value{}, err
			}
			found := steps.Follow(strings.TrimSpace(document.Str))
			if isText && found != "" {
				canonical, _ := types.ParseJSON(found)
				found = canonical.Str
			}
			return compute(found), nil
		})(call, args)
	}}
	return defaulting(2, String("$"), func(args []plan.Expr) (plan.Expr, error) {
		document := args[0]
		if !document.Type().IsString() {
			document = Cast(document, jsonType)
		}
		return build(function, result, document, Cast(args[1], varchar)), nil
	})
}

// extracting resolves a function that casts what a path finds.
func extracting(name string, result types.Type) resolver {
	return atPath(name, result, func(found string) types.Value {
		value, _ := types.Convert(types.Value{Str: found, Valid: found != ""}, jsonType, result)
		return value
	})
}

var (
	jsonExists = atPath("json_exists", boolean, func(found string) types.Value { return types.NewBool(found != "") })
	jsonLength = atPath("json_length", integer, func(found string) types.Value {
		var count int64
		gjson.Parse(found).ForEach(func(_, _ gjson.Result) bool { count++; return true })
		return types.NewInt(count)
	})
	jsonKeys = atPath("json_keys", jsonType, func(found string) types.Value {
		if !strings.HasPrefix(found, "{") {
			return types.Value{}
		}
		return parseJSON(types.Row{types.NewString(gjson.Get(found, "@keys").Raw)})
	})
)

func parseJSON(v types.Row) types.Value {
	value, _ := types.ParseJSON(v[0].Str)
	return value
}

func resolveParseJSON(args []plan.Expr) (plan.Expr, error) {
	if args[0].Type() == jsonType {
		return args[0], nil
	}
	return computed("parse_json", nil, parseJSON, jsonType, varchar)(args)
}

// documenting resolves a function that builds a document. It has keys, and then values, if open is a brace.
func documenting(name string, open byte) resolver {
	return func(args []plan.Expr) (plan.Expr, error) {
		return seeingNulls(name, nil, jsonType, func(values types.Row) (types.Value, error) {
			text := []byte{open}
			for i, value := range values {
				if open == '[' || i%2 == 1 {
					text = append(types.AppendJSON(text, args[i].Type(), value), ',')
					continue
				}
				if !value.Valid {
					return value, nil
				}
				if text = append(types.AppendJSONString(text, types.Text(args[i].Type(), value)), ':'); i == len(values)-1 {
					text = append(text, "null"...)
				}
			}
			return parseJSON(types.Row{types.NewString(strings.TrimSuffix(string(text), ",") + string(open+2))}), nil
		}, args...), nil
	}
}

func resolveToJSON(args []plan.Expr) (plan.Expr, error) {
	return applied("to_json", nil, jsonType, func(v types.Row) (types.Value, error) {
		return parseJSON(types.Row{types.NewString(string(types.AppendJSON(nil, args[0].Type(), v[0])))}), nil
	}, args[0]), nil
}

var (
	jsonString = computed("json_string", nil, func(v types.Row) types.Value { return v[0] }, varchar, jsonType)

	memberType  = types.StructOf(types.Field{Name: "key", Type: varchar}, types.Field{Name: "value", Type: jsonType})
	jsonMembers = computed("json_each", nil, func(v types.Row) types.Value {
		var members []types.Value
		if document := gjson.Parse(v[0].Str); document.Type == gjson.JSON {
			document.ForEach(func(key, value gjson.Result) bool {
				members = append(members, types.NewItems(memberType, types.NewString(key.String()), types.NewString(value.Raw)))
				return true
			})
		}
		return types.NewItems(types.ArrayOf(memberType), members...)
	}, types.ArrayOf(memberType), jsonType)
)
