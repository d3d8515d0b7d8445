package function

import (
	"math"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

var like, notLike = newLike("LIKE", true), newLike("NOT LIKE", false)

// newLike defines LIKE or NOT LIKE. The executor is much slower at NOT (a LIKE b).
func newLike(operator string, wanted bool) *plan.Function {
	return &plan.Function{
		Name: strings.ToLower(operator),
		SQL: func(call *plan.Call, args []string, inGo func() string) string {
			switch pattern, constant := call.Args[1].(*plan.Literal); {
			case !constant:
				return template("(%s "+operator+` %s ESCAPE '\')`)(call, args, inGo)
			case strings.Contains(pattern.Value.Str, `\`):
				return inGo()
			}
			// With an ESCAPE clause the executor would not turn the pattern into a prefix or substring test.
			return infix(operator)(call, args, inGo)
		},
		Native: func(call *plan.Call, args []plan.Evaluator) plan.Evaluator {
			pattern, constant := call.Args[1].(*plan.Literal)
			if !constant {
				return nil
			}
			matcher, err := regexp.Compile(likeExpression(pattern.Value.Str))
			return binary(func(_ *plan.Call, text, _ types.Value) (types.Value, error) {
				if err != nil {
					return text, fault.New(fault.Limit, "the LIKE pattern is too long")
				}
				return types.NewBool(matcher.MatchString(text.Str) == wanted), nil
			})(call, args)
		},
	}
}

var likeParts = regexp.MustCompile(`(?s)\\.|.`)

func likeExpression(pattern string) string {
	return `(?s)^` + likeParts.ReplaceAllStringFunc(pattern, func(part string) string {
		switch {
		case part == "%":
			return ".*"
		case part == "_":
			return "."
		case len(part) > 1 && part[0] == '\\':
			part = part[1:]
		}
		return regexp.QuoteMeta(part)
	}) + `$`
}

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

var concat = &plan.Function{
	Name: "concat",
	SQL:  infix("||"),
	Native: variadic(func(_ *plan.Call, values types.Row) (types.Value, error) {
		var joined strings.Builder
		for _, v := range values {
			joined.WriteString(v.Str)
		}
		return types.NewString(joined.String()), nil
	}),
}

var (
	lower      = ofText("lower", template("lower(%s)"), func(s string) types.Value { return types.NewString(strings.ToLower(s)) })
	upper      = ofText("upper", nil, func(s string) types.Value { return types.NewString(strings.ToUpper(s)) })
	byteLength = ofText("length", retyped(template("strlen(%s)")), func(s string) types.Value { return types.NewInt(int64(len(s))) })
	charLength = ofText("char_length", retyped(template("length(%s)")), func(s string) types.Value {
		return types.NewInt(int64(utf8.RuneCountInString(s)))
	})
)

func ofText(name string, sql speller, compute func(string) types.Value) *plan.Function {
	return &plan.Function{Name: name, SQL: sql, Native: unary(func(_ *plan.Call, v types.Value) (types.Value, error) {
		return compute(v.Str), nil
	})}
}
