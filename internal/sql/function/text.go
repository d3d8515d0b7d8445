package function

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

var substring = &plan.Function{
	Name: "substr",
	SQL: func(call *plan.Call, args []string, inGo func() string) string {
		for _, arg := range call.Args[1:] {
			if n, ok := arg.(*plan.Literal); !ok || n.Value.Int() < 1 || n.Value.Int() > math.MaxInt32 {
				return inGo()
			}
		}
		return "substring(" + strings.Join(args, ", ") + ")"
	},
	Native: variadic(func(_ *plan.Call, values types.Row) (types.Value, error) {
		text, position := values[0].Str, values[1].Int()
		if position < 0 {
			position += int64(utf8.RuneCountInString(text)) + 1
		}
		if position <= 0 {
			return types.NewString(""), nil
		}
		text = text[runeOffset(text, position-1):]
		if len(values) == 3 {
			text = text[:runeOffset(text, values[2].Int())]
		}
		return types.NewString(text), nil
	}),
}

// runeOffset returns the length in bytes of the first n characters.
func runeOffset(text string, n int64) int {
	for offset := range text {
		if n <= 0 {
			return offset
		}
		n--
	}
	return len(text)
}

// ofText resolves a function from a string to a string.
func ofText(name string, sql speller, compute func(string) string) resolver {
	return computed(name, sql, func(v types.Row) types.Value { return types.NewString(compute(v[0].Str)) }, varchar, varchar)
}

// measuring resolves a function from a string to a number.
func measuring(name, sql string, compute func(string) int) resolver {
	return computed(name, retyped(template(sql)), func(v types.Row) types.Value { return types.NewInt(int64(compute(v[0].Str))) }, integer, varchar)
}

// relating resolves a test of two strings.
func relating(name string, holds func(text, part string) bool) resolver {
	return computed(name, template(name+"(%s, %s)"), func(v types.Row) types.Value { return types.NewBool(holds(v[0].Str, v[1].Str)) }, boolean, varchar)
}

func firstByte(text string) int {
	if text == "" {
		return 0
	}
	return int(text[0])
}

func joined(values types.Row, separator string) types.Value {
	var parts []string
	for _, v := range values {
		if v.Valid {
			parts = append(parts, v.Str)
		}
	}
	return types.NewString(strings.Join(parts, separator))
}

var concat = computed("concat", infix("||"), func(v types.Row) types.Value { return joined(v, "") }, varchar, varchar)

var concatWithSeparator = &plan.Function{Name: "concat_ws", Native: overRow(func(v types.Row) (types.Value, error) {
	if !v[0].Valid {
		return types.Value{}, nil
	}
	return joined(v[1:], v[0].Str), nil
})}

var byteLength = measuring("length", "strlen(%s)", func(text string) int { return len(text) })

func resolveLength(args []plan.Expr) (plan.Expr, error) {
	if args[0].Type().Kind != types.Varbinary {
		return byteLength(args)
	}
	return computed("length", nil, func(v types.Row) types.Value { return types.NewInt(int64(len(v[0].Str))) }, integer, varbinary)(args)
}

func left(v types.Row) types.Value {
	return types.NewString(v[0].Str[:runeOffset(v[0].Str, v[1].Int())])
}

func right(v types.Row) types.Value {
	text := v[0].Str
	return types.NewString(text[runeOffset(text, int64(utf8.RuneCountInString(text))-v[1].Int()):])
}

func substringIndex(v types.Row) types.Value {
	text, delimiter, count := v[0].Str, v[1].Str, int(v[2].Int())
	if count == 0 || delimiter == "" {
		return types.Value{}
	}
	parts := split(text, delimiter, count < 0)
	if count > 0 {
		return types.NewString(strings.Join(parts[:min(count, len(parts))], delimiter))
	}
	return types.NewString(strings.Join(parts[max(len(parts)+count, 0):], delimiter))
}

// split cuts text at a delimiter. Where occurrences overlap, it matters from which end they are sought.
func split(text, delimiter string, fromEnd bool) []string {
	if !fromEnd || delimiter == "" {
		return strings.Split(text, delimiter)
	}
	var parts []string
	for at := strings.LastIndex(text, delimiter); at >= 0; at = strings.LastIndex(text, delimiter) {
		parts, text = append(parts, text[at+len(delimiter):]), text[:at]
	}
	parts = append(parts, text)
	slices.Reverse(parts)
	return parts
}

func splitPart(v types.Row) types.Value {
	index := int(v[2].Int())
	parts := split(v[0].Str, v[1].Str, index < 0)
	if index < 0 {
		index += len(parts) + 1
	}
	if index < 1 || index > len(parts) {
		return types.NewString("")
	}
	return types.NewString(parts[index-1])
}

// trimming resolves a function that strips characters, or spaces, from a string.
func trimming(name string, trim func(text, characters string) string) resolver {
	return defaulting(2, String(" "), computed(name, nil, func(v types.Row) types.Value {
		return types.NewString(trim(v[0].Str, v[1].Str))
	}, varchar, varchar))
}

func trimLeading(text, unit string) string {
	for unit != "" && strings.HasPrefix(text, unit) {
		text = text[len(unit):]
	}
	return text
}

func trimTrailing(text, unit string) string {
	for unit != "" && strings.HasSuffix(text, unit) {
		text = text[:len(text)-len(unit)]
	}
	return text
}

func trimBoth(text, unit string) string { return trimTrailing(trimLeading(text, unit), unit) }

func padding(name string, join func(text, fill string) string) resolver {
	return defaulting(3, String(" "), computed(name, nil, func(v types.Row) types.Value {
		text, length, pad := v[0].Str, v[1].Int(), v[2].Str
		missing := length - int64(utf8.RuneCountInString(text))
		switch {
		case length < 0 || length > types.MaxVarcharBytes:
			return types.Value{}
		case missing <= 0 || pad == "":
			return left(v)
		}
		fill := strings.Repeat(pad, int(missing)/utf8.RuneCountInString(pad)+1)
		return types.NewString(join(text, fill[:runeOffset(fill, missing)]))
	}, varchar, varchar, integer, varchar))
}

func replace(v types.Row) types.Value {
	text, old, with := v[0].Str, v[1].Str, v[2].Str
	switch {
	case old == "":
		return v[0]
	case strings.Count(text, old)*(len(with)-len(old)) > types.MaxVarcharBytes:
		return types.Value{}
	}
	return types.NewString(strings.ReplaceAll(text, old, with))
}

func reverse(text string) string {
	runes := []rune(text)
	slices.Reverse(runes)
	return string(runes)
}

func repeat(v types.Row) types.Value {
	if v[1].Int()*int64(len(v[0].Str)) > types.MaxVarcharBytes {
		return types.Value{}
	}
	return types.NewString(strings.Repeat(v[0].Str, int(max(v[1].Int(), 0))))
}

var locate = defaulting(3, Integer(1), computed("locate", nil, func(v types.Row) types.Value {
	part, text, from := v[0].Str, v[1].Str, v[2].Int()
	skipped := runeOffset(text, from-1)
	at := strings.Index(text[skipped:], part)
	if from < 1 || from > int64(utf8.RuneCountInString(text))+1 || at < 0 {
		return types.NewInt(0)
	}
	return types.NewInt(int64(utf8.RuneCountInString(text[:skipped+at]) + 1))
}, integer, varchar, varchar, integer))

func findInSet(v types.Row) types.Value {
	return types.NewInt(int64(slices.Index(strings.Split(v[1].Str, ","), v[0].Str) + 1))
}
