package function

import (
	"math"
	"slices"
	"strings"
	"unicode"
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

// spellUpper leaves to Go all but ASCII, as the executor changes some other letters that Go does not.
func spellUpper(call *plan.Call, args []string, inGo func() string) string {
	return template("CASE WHEN strlen(%[1]s) = length(%[1]s) THEN upper(%[1]s) ELSE "+strings.ReplaceAll(inGo(), "%", "%%")+" END")(call, args, inGo)
}

// The executor's functions agree with ours for these constants.
var (
	spellLeft      = whenConstant(1, func(v types.Row) string { return only(v[0].Int() >= 0, "left(%s, %s)") })
	spellRight     = whenConstant(1, func(v types.Row) string { return only(v[0].Int() >= 0, "right(%s, %s)") })
	spellReplace   = whenConstant(2, func(v types.Row) string { return only(len(v[1].Str) <= len(v[0].Str), "replace(%s, %s, %s)") })
	spellSplitPart = whenConstant(2, func(v types.Row) string {
		return only(v[0].Str != "" && v[1].Int() > 0, "CASE WHEN %[1]s IS NOT NULL THEN split_part(%[1]s, %[2]s, %[3]s) END")
	})
)

// capitalized has the first letter of each word in upper case, and the others in lower.
func capitalized(text string) string {
	change := unicode.ToUpper
	return strings.Map(func(r rune) rune {
		r, change = change(r), unicode.ToUpper
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			change = unicode.ToLower
		}
		return r
	}, text)
}

func resolveFormat(args []plan.Expr) (plan.Expr, error) {
	places, ok := Cast(args[1], integer).(*plan.Literal)
	if !ok {
		refuse("format needs a constant number of places")
	}
	rounded := Coerce(args[0], types.DecimalOf(types.MaxPrecision, int(min(max(places.Value.Int(), 0), types.NarrowDigits))))
	return applied("format", nil, varchar, func(v types.Row) (types.Value, error) {
		text := types.Text(rounded.Type(), v[0])
		whole, _, _ := strings.Cut(text, ".")
		for at := len(whole) - 3; at > 0 && text[at-1] != '-'; at -= 3 {
			text = text[:at] + "," + text[at:]
		}
		return types.NewString(text), nil
	}, rounded, places), nil
}

func resolveStringOrder(args []plan.Expr) (plan.Expr, error) {
	return computed("strcmp", nil, func(v types.Row) types.Value { return types.NewInt(int64(strings.Compare(v[0].Str, v[1].Str))) }, integer, varchar)(args)
}

func resolvePlaceAmong(args []plan.Expr) (plan.Expr, error) {
	var branches []plan.Expr
	for i, arg := range args[1:] {
		branches = append(branches, Equal(args[0], arg), Integer(int64(i+1)))
	}
	return Coerce(If(append(branches, Integer(0))...), integer), nil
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
	sql := whenConstant(1, func(v types.Row) string {
		return only(!strings.Contains(name, " ") && v[0].Str == " ", name+"(%s, %s)")
	})
	return defaulting(2, String(" "), computed(name, sql, func(v types.Row) types.Value {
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

var repeating = computed("repeat", nil, repeat, varchar, varchar, integer)

func repeat(v types.Row) types.Value {
	if v[1].Int()*int64(len(v[0].Str)) > types.MaxVarcharBytes {
		return types.Value{}
	}
	return types.NewString(strings.Repeat(v[0].Str, int(max(v[1].Int(), 0))))
}

var locate = defaulting(3, Integer(1), computed("locate", retyped(whenConstant(1, func(v types.Row) string { return only(v[0].Int() == 1, "instr(%[2]s, %[1]s)") })), func(v types.Row) types.Value {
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
