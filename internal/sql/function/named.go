package function

import (
	"slices"
	"strconv"
	"strings"

	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Named is a call by its function's name, its type and its arguments, which is all that its meaning rests on.
type Named struct {
	Name string
	Of   types.Type
	Args []NamedArg
}

// NamedArg has a Value only if it is a constant.
type NamedArg struct {
	Of    types.Type
	Value *types.Value `json:",omitempty"`
}

// NameOf describes a call.
func NameOf(call *plan.Call) Named {
	named := Named{call.Function.Name, call.Of, make([]NamedArg, len(call.Args))}
	for i, arg := range call.Args {
		if named.Args[i].Of = arg.Type(); isLiteral(arg) {
			named.Args[i].Value = &arg.(*plan.Literal).Value
		}
	}
	return named
}

// Call makes the call again, over new columns. It returns nil for a function that is not of this package.
func (n Named) Call() *plan.Call {
	args := make([]plan.Expr, len(n.Args))
	for i, arg := range n.Args {
		if args[i] = (&plan.Column{Of: arg.Of}); arg.Value != nil {
			args[i] = &plan.Literal{Of: arg.Of, Value: *arg.Value}
		}
	}
	function := n.function(args)
	if function == nil {
		// Constants alone are folded.
		columns := make([]plan.Expr, len(args))
		for i, arg := range args {
			columns[i] = plan.NewColumn(arg)
		}
		function = n.function(columns)
	}
	if function == nil {
		return nil
	}
	return plan.NewCall(function, n.Of, args...)
}

// function resolves what has such a call in it, and finds that.
func (n Named) function(args []plan.Expr) (found *plan.Function) {
	defer RecoverRefusal(new(error))
	if at := slices.IndexFunc(untyped(), func(f *plan.Function) bool { return f.Name == n.Name }); at >= 0 {
		return untyped()[at]
	}
	made, err := n.remake(args)
	if err == nil {
		plan.Contains(made, func(e plan.Expr) bool {
			if call, ok := e.(*plan.Call); ok && call.Function.Name == n.Name && call.Of == n.Of && slices.EqualFunc(call.Args, args, func(a, b plan.Expr) bool { return a.Type() == b.Type() }) {
				found = call.Function
			}
			return found != nil
		})
	}
	return found
}

// untyped lists functions that take all from the call, and are used with other types than their resolvers give.
func untyped() []*plan.Function {
	return slices.Concat([]*plan.Function{strictCast, lenientCast, add.function, subtract.function, multiply.function, divide, remainder, quotient, inList})
}

// spelledAs has the names that users know of functions that are a part of theirs, or go by another.
var spelledAs = map[string]string{"base": "pow", "ratio": "asin"}

func (n Named) remake(args []plan.Expr) (plan.Expr, error) {
	words := strings.Fields(n.Name)
	number := func(at int) int {
		value, _ := strconv.Atoi(words[at]) // another name is not found in the result
		return value
	}
	switch {
	case spelledAs[n.Name] != "":
		return Call(spelledAs[n.Name], args...)
	case n.Name == "finite":
		return finite(args[0]), nil
	case words[0] == "domain":
		return Call(words[2], args...)
	case words[0] == "date_trunc":
		return Call(words[0], String(words[1]), args[0])
	case words[0] == "time_slice":
		return Call(words[0], args[0], Integer(int64(number(2))), String(words[1]), String(words[3]))
	case words[0] == "shift" && len(words) == 3 && units[words[2]] != unit{}:
		return shift(int64(number(1)))(append(args, String(words[2])))
	case words[0] == "difference":
		return difference(words[2] == "true")(append(args, String(words[1])))
	case words[0] == "zip":
		return Zip(args, words[1] == "true"), nil
	case words[0] == "each":
		return fieldOfEach(args[0], number(2)-1, n.Of.Element()), nil
	case n.Name == "map":
		return mapOfEntries(n.Of, args[0]), nil
	case n.Name == "json_each":
		return jsonMembers(args)
	case words[0] == "merged":
		return mergedSpread(words[1], args[0]), nil
	case n.Name == "without repeats":
		return withoutRepeats(args)
	case n.Name == "condition bits":
		return conditionBits(args[0]), nil
	case n.Name == "retention":
		return retained(args[0], args[1]), nil
	case n.Name == "window_funnel":
		return funnel(args[0], args[1], args[2]), nil
	case n.Name == "union of all":
		return unionOfAll(n.Of, args[0]), nil
	case n.Name == "bitmap_intersect":
		return intersectionOfAll(args[0]), nil
	}
	return Call(n.Name, args...)
}
