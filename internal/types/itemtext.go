package types

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var escapeItem = strings.NewReplacer(`"`, `\"`, `\`, `\\`)

// appendItems appends [1,2] for an array, {1:"a"} for a map and {"name":1} for a struct.
func appendItems(dst []byte, t Type, v Value) []byte {
	brackets, fields := "{}", t.Fields()
	if t.Kind == Array {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	i := 0
	for of, item := range v.All(t) {
		if i > 0 {
			dst = append(dst, ',')
		}
		switch t.Kind {
		case Map:
			keyType, valueType := t.Entry()
			entry := item.Items(of)
			dst, of, item = append(appendItem(dst, keyType, entry[0]), ':'), valueType, entry[1]
		case Struct:
			dst = append(appendItem(dst, Of(Varchar), NewString(fields[i].Name)), ':')
		}
		dst = appendItem(dst, of, item)
		i++
	}
	return append(dst, brackets[1])
}

func appendItem(dst []byte, t Type, v Value) []byte {
	switch {
	case !v.Valid:
		return append(dst, "null"...)
	case t.Kind == Varbinary:
		return append(hex.AppendEncode(append(dst, '"'), []byte(v.Str)), '"')
	case t.IsString(), t.IsTemporal():
		return append(append(append(dst, '"'), escapeItem.Replace(Text(t, v))...), '"')
	}
	return AppendText(dst, t, v)
}

// cutItem cuts text at the first separator that is outside quotes and brackets.
func cutItem(text string, separator byte) (item, rest string, found bool) {
	depth, quote := 0, byte(0)
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		case c == separator && depth == 0:
			return strings.TrimSpace(text[:i]), text[i+1:], true
		}
	}
	return strings.TrimSpace(text), "", false
}

var unescapeItem = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`)

func unquote(text string) string {
	switch last := len(text) - 1; {
	case last < 1 || text[0] != text[last] || text[0] != '"' && text[0] != '\'':
		return text
	case gjson.Valid(text):
		return gjson.Parse(text).Str
	default:
		return unescapeItem.Replace(text[1:last])
	}
}

// parseItems reads what appendItems writes, or JSON. An item that cannot be
// read is NULL in the result, which comes with the error.
func parseItems(text string, t Type) (_ Value, failure error) {
	text = strings.TrimSpace(text)
	if len(text) < 2 || (t.Kind == Array) != (text[0] == '[') || text[0]|0x20 != '{' || text[len(text)-1] != text[0]+2 {
		return Value{}, ErrInvalid
	}
	read := func(text string, as Type) Value {
		value, err := parseItem(text, as)
		failure = cmp.Or(failure, err)
		return value
	}
	fields := t.Fields()
	var items []Value
	if t.Kind == Struct {
		items = make([]Value, len(fields))
	}
	for rest, more := text[1:len(text)-1], strings.TrimSpace(text[1:len(text)-1]) != ""; more; {
		var item string
		item, rest, more = cutItem(rest, ',')
		if t.Kind == Array {
			items = append(items, read(item, t.Element()))
			continue
		}
		key, value, paired := cutItem(item, ':')
		if value = strings.TrimSpace(value); !paired {
			return Value{}, ErrInvalid
		}
		if t.Kind == Map {
			keyType, valueType := t.Entry()
			items = append(items, read(key, keyType), read(value, valueType))
		} else if at := slices.IndexFunc(fields, func(f Field) bool { return strings.EqualFold(f.Name, unquote(key)) }); at >= 0 {
			items[at] = read(value, fields[at].Type)
		} else {
			failure = ErrInvalid
		}
	}
	return assemble(t, items, failure)
}

// assemble makes a nested value of its items, or a map of keys and values in turn.
func assemble(t Type, items []Value, failure error) (Value, error) {
	if t.Kind != Map {
		return NewItems(t, items...), failure
	}
	value, err := NewMap(t, items)
	return value, cmp.Or(failure, err)
}

func parseItem(text string, t Type) (Value, error) {
	switch {
	case strings.EqualFold(text, "null"):
		return Value{}, nil
	case t.Kind == Varbinary:
		decoded, err := hex.DecodeString(unquote(text))
		if err != nil {
			return Value{}, ErrInvalid
		}
		return NewString(string(decoded)), nil
	case t.Kind != JSON:
		text = unquote(text)
	}
	return Convert(NewString(text), Of(Varchar), t)
}
