package function

import (
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Walk is one pass over an array, which may stand for several that are read in step.
type Walk struct {
	Array   plan.Expr
	Element *plan.Column
	// Values are the parts of Element, one for each array. Names are theirs, if they have any.
	Values []plan.Expr
	Names  []string
}

func walkOf(operand plan.Expr, inParts bool) Walk {
	operand, element := array(operand)
	w := Walk{Array: operand, Element: &plan.Column{Name: "element", Of: element}}
	if !inParts {
		w.Values = []plan.Expr{w.Element}
		return w
	}
	for i, field := range element.Fields() {
		w.Values, w.Names = append(w.Values, FieldAt(w.Element, i)), append(w.Names, field.Name)
	}
	return w
}

func walkInStep(arrays []plan.Expr, padded bool) Walk {
	if len(arrays) == 1 {
		return walkOf(arrays[0], false)
	}
	return walkOf(Zip(arrays, padded), true)
}

var transform = &plan.Function{Name: "array_map", SQL: template("list_transform(%s, %s)")}

// Transform computes a lambda for each element of an array.
func Transform(operand plan.Expr, lambda *plan.Lambda) plan.Expr {
	if lambda.Body == lambda.Element {
		return operand
	}
	return plan.NewCall(transform, types.ArrayOf(item(lambda.Type())), operand, lambda)
}

var keep = &plan.Function{Name: "array_filter", SQL: template("list_filter(%s, %s)")}

// Keeping returns the elements of an array for which a lambda is true.
func Keeping(operand plan.Expr, lambda *plan.Lambda) plan.Expr {
	return plan.NewCall(keep, operand.Type(), operand, lambda)
}

// WithLambda resolves a function of a lambda and some arrays or a map. body binds the lambda, given its parameters.
func WithLambda(name string, operands []plan.Expr, body func(parameters []plan.Expr) plan.Expr) (_ plan.Expr, err error) {
	defer RecoverRefusal(&err)
	finish := scalars[name].finish
	if finish == nil || len(operands) == 0 {
		return nil, fault.New(fault.Invalid, "%s does not take a lambda with these arguments", name)
	}
	arrays := operands
	if len(operands) == 1 && operands[0].Type().Kind == types.Map {
		arrays = []plan.Expr{mapPart(operands[0], 0), mapPart(operands[0], 1)}
	}
	w := walkInStep(arrays, false)
	return finish(operands[0], Transform(w.Array, &plan.Lambda{Element: w.Element, Body: body(w.Values)}))
}

// higher defines a function that takes a lambda. finish gets its first operand and the lambda's results.
// plain, if set, is the function without a lambda.
type higher struct {
	finish func(first, results plan.Expr) (plan.Expr, error)
	plain  resolver
}

// ofResults defines a function of an array, for which a lambda's results may stand.
func ofResults(plain resolver) higher {
	return higher{func(_, results plan.Expr) (plan.Expr, error) { return plain([]plan.Expr{results}) }, plain}
}

// byResults defines a function whose second array a lambda's results may stand for.
func byResults(plain resolver) higher {
	return higher{func(first, results plan.Expr) (plan.Expr, error) { return plain([]plan.Expr{first, results}) }, plain}
}

var (
	arrayMap      = higher{finish: func(_, results plan.Expr) (plan.Expr, error) { return results, nil }}
	transformKeys = higher{finish: func(first, results plan.Expr) (plan.Expr, error) {
		return resolveMapFromArrays([]plan.Expr{results, mapPart(first, 1)})
	}}
	transformValues = higher{finish: func(first, results plan.Expr) (plan.Expr, error) {
		return resolveMapFromArrays([]plan.Expr{mapPart(first, 0), results})
	}}
)

// tabular defines a table function as a walk over an array.
type tabular = func(args []plan.Expr) (Walk, error)

// Table resolves a table function.
func Table(name string, args []plan.Expr) (_ Walk, err error) {
	defer RecoverRefusal(&err)
	if tables[name].tabulate == nil {
		return Walk{}, fault.New(fault.Unsupported, "the table function %s is not supported", name)
	}
	found, err := lookUp(tables, name, len(args))
	if err != nil {
		return Walk{}, err
	}
	return found.tabulate(args)
}

func tabulateUnnest(args []plan.Expr) (Walk, error) { return walkInStep(args, true), nil }

// elementsOf defines a table function by the array of its rows.
func elementsOf(resolve resolver) tabular {
	return func(args []plan.Expr) (Walk, error) {
		rows, err := resolve(args)
		if err != nil {
			return Walk{}, err
		}
		return walkOf(rows, rows.Type().Element().Kind == types.Struct), nil
	}
}
