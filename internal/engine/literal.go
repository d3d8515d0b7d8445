package engine

import (
	"encoding/hex"
	"strings"

	"github.com/freshetdb/freshet/internal/types"
)

// Literal spells a value so that it has exactly the physical type of t.
func Literal(t types.Type, v types.Value) string {
	switch {
	case !v.Valid:
		return "NULL::" + t.Physical()
	case t.IsNested():
		return nestedLiteral(t, v) + "::" + t.Physical()
	case t.Kind == types.Varbinary || t.IsSketch():
		return "unhex('" + hex.EncodeToString([]byte(v.Str)) + "')"
	case strings.ContainsFunc(v.Str, func(r rune) bool { return r < ' ' || r > '~' }):
		// The executor's parser rewrites some characters, and stops at NUL.
		return "decode(unhex('" + hex.EncodeToString([]byte(v.Str)) + "'))"
	}
	return Quote(types.Text(t, v)) + "::" + t.Physical()
}

func nestedLiteral(t types.Type, v types.Value) string {
	var items []string
	for of, item := range v.All(t) {
		switch t.Kind {
		case types.Map:
			key, value := t.Entry()
			entry := item.Items(of)
			items = append(items, Literal(key, entry[0])+": "+Literal(value, entry[1]))
		case types.Struct:
			items = append(items, types.PhysicalField(len(items))+": "+Literal(of, item))
		default:
			items = append(items, Literal(of, item))
		}
	}
	switch list := strings.Join(items, ", "); t.Kind {
	case types.Map:
		return "(MAP {" + list + "})"
	case types.Struct:
		return "{" + list + "}"
	default:
		return "[" + list + "]"
	}
}
