package types

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A JSON value is held as its one canonical text: keys are sorted and distinct, a
// space follows each colon and comma, and a fraction has no trailing zeros.

// maxJSONDepth bounds the nesting of a JSON value.
const maxJSONDepth = 100

// ParseJSON reads a JSON document.
func ParseJSON(text string) (Value, error) {
	// The standard library's check, unlike gjson's, bounds its own depth.
	if !json.Valid([]byte(text)) {
		return Value{}, ErrInvalid
	}
	canonical, ok := appendCanonical(make([]byte, 0, len(text)+len(text)/4), gjson.Parse(text), maxJSONDepth)
	if !ok {
		return Value{}, ErrRange
	}
	return NewString(string(canonical)), nil
}

func appendCanonical(dst []byte, value gjson.Result, depth int) (_ []byte, ok bool) {
	switch {
	case value.Type == gjson.String:
		return AppendJSONString(dst, value.Str), true
	case value.Type == gjson.Number && strings.Contains(value.Raw, ".") && !strings.ContainsAny(value.Raw, "eE"):
		return append(dst, strings.TrimSuffix(strings.TrimRight(value.Raw, "0"), ".")...), true
	case value.Type != gjson.JSON:
		return append(dst, value.Raw...), true
	case depth == 0:
		return dst, false
	}
	type member struct {
		key   string
		value gjson.Result
	}
	members, isObject := make([]member, 0, 8), value.IsObject()
	value.ForEach(func(key, value gjson.Result) bool {
		members = append(members, member{key.Str, value})
		return true
	})
	slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.key, b.key) })
	dst = append(dst, value.Raw[0])
	start := len(dst)
	for i := range members {
		// Of the members that have one key, the last counts.
		if isObject && i+1 < len(members) && members[i+1].key == members[i].key {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ", "...)
		}
		if isObject {
			dst = append(AppendJSONString(dst, members[i].key), ": "...)
		}
		if dst, ok = appendCanonical(dst, members[i].value, depth-1); !ok {
			return dst, false
		}
	}
	return append(dst, value.Raw[0]+2), true // the closing bracket
}

// AppendJSONString appends text as a JSON string.
func AppendJSONString(dst []byte, text string) []byte {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		return append(append(append(dst, '"'), text...), '"')
	}
	out := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string cannot fail
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// AppendJSON appends any value as JSON, which need not be canonical. A string stays a string.
func AppendJSON(dst []byte, t Type, v Value) []byte {
	switch {
	case !v.Valid || t.IsSketch():
		return append(dst, "null"...)
	case t.Kind == Boolean && v.True():
		return append(dst, "true"...)
	case t.Kind == Boolean:
		return append(dst, "false"...)
	case t.IsString(), t.IsTemporal():
		return AppendJSONString(dst, Text(t, v))
	case t.IsNested():
		return appendJSONItems(dst, t, v)
	}
	return appendItem(dst, t, v)
}

func appendJSONItems(dst []byte, t Type, v Value) []byte {
	open, fields := byte('{'), t.Fields()
	if t.Kind == Array {
		open = '['
	}
	dst = append(dst, open)
	for i, item := range v.Items(t) {
		if i > 0 {
			dst = append(dst, ',')
		}
		field := fields[min(i, len(fields)-1)]
		if t.Kind == Map {
			keyType, valueType := t.Entry()
			entry := item.Items(field.Type)
			field, item = Field{unquote(string(appendItem(nil, keyType, entry[0]))), valueType}, entry[1]
		}
		if t.Kind != Array {
			dst = append(AppendJSONString(dst, field.Name), ':')
		}
		dst = AppendJSON(dst, field.Type, item)
	}
	return append(dst, open+2)
}

// textToJSON reads a document. Text that does not even start like one is a JSON string.
func textToJSON(text string) (Value, error) {
	value, err := ParseJSON(text)
	if start := strings.TrimSpace(text); err != nil && !strings.HasPrefix(start, "{") && !strings.HasPrefix(start, "[") {
		return NewString(string(AppendJSONString(nil, text))), nil
	}
	return value, err
}

func fromJSON(text string, to Type) (Value, error) {
	switch value := gjson.Parse(text); {
	case value.Type == gjson.Null:
		return Value{}, nil
	case value.Type == gjson.String:
		return parse(value.Str, to)
	case to.IsString() || value.Type == gjson.JSON:
		return parse(text, to)
	case value.IsBool():
		return convert(NewBool(value.Bool()), Of(Boolean), to)
	}
	number, err := ParseNumber(text)
	if err != nil {
		return Value{}, err
	}
	return convert(number.Value, number.Type, to)
}
