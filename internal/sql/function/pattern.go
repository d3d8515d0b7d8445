package function

import (
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// matching gives the Go form of a function whose second argument is a pattern. It keeps the last one compiled.
func matching(expression func(pattern string) string, compute func(*regexp.Regexp, types.Row) types.Value) compiler {
	type compiled struct {
		pattern string
		matcher *regexp.Regexp
	}
	return func(call *plan.Call, args []plan.Evaluator) plan.Evaluator {
		var cache atomic.Pointer[compiled]
		return variadic(func(_ *plan.Call, v types.Row) (types.Value, error) {
			last := cache.Load()
			if last == nil || last.pattern != v[1].Str {
				pattern := strings.Clone(v[1].Str)
				matcher, err := regexp.Compile(expression(pattern))
				if err != nil {
					return types.Value{}, fault.New(fault.Invalid, "%.200v", err)
				}
				last = &compiled{pattern, matcher}
				cache.Store(last)
			}
			return compute(last.matcher, v), nil
		})(call, args)
	}
}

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
		Native: matching(likeExpression, func(matcher *regexp.Regexp, v types.Row) types.Value {
			return types.NewBool(matcher.MatchString(v[0].Str) == wanted)
		}),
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

func dotMatchesAll(pattern string) string { return "(?s)" + pattern }

var regexpMatch = &plan.Function{
	Name: "regexp",
	SQL:  template("regexp_matches(%s, %s, 's')"),
	Native: matching(dotMatchesAll, func(matcher *regexp.Regexp, v types.Row) types.Value {
		return types.NewBool(matcher.MatchString(v[0].Str))
	}),
}

var regexpExtract = &plan.Function{
	Name: "regexp_extract",
	Native: matching(dotMatchesAll, func(matcher *regexp.Regexp, v types.Row) types.Value {
		if groups, n := matcher.FindStringSubmatch(v[0].Str), v[2].Int(); n >= 0 && n < int64(len(groups)) {
			return types.NewString(groups[n])
		}
		return types.NewString("")
	}),
}

// replacementSyntax restates \1 as Go spells it.
var replacementSyntax = strings.NewReplacer("$", "$$", `\\`, `\`, `\0`, "${0}", `\1`, "${1}", `\2`, "${2}", `\3`, "${3}", `\4`, "${4}",
	`\5`, "${5}", `\6`, "${6}", `\7`, "${7}", `\8`, "${8}", `\9`, "${9}")

var regexpReplace = &plan.Function{
	Name: "regexp_replace",
	Native: matching(dotMatchesAll, func(matcher *regexp.Regexp, v types.Row) types.Value {
		replacement, size := replacementSyntax.Replace(v[2].Str), len(v[0].Str)
		if worst := (size + 1) * len(replacement); worst > types.MaxVarcharBytes &&
			len(matcher.FindAllStringIndex(v[0].Str, -1))*len(replacement) > types.MaxVarcharBytes {
			return types.Value{}
		}
		return types.NewString(matcher.ReplaceAllString(v[0].Str, replacement))
	}),
}
