package emit

import (
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

func (e *emitter) exprs(list []plan.Expr) []string {
	spelled := make([]string, len(list))
	for i, expr := range list {
		spelled[i] = e.expr(expr)
	}
	return spelled
}

func (e *emitter) expr(expr plan.Expr) string {
	if e.err != nil {
		return ""
	}
	switch x := expr.(type) {
	case *plan.Column:
		if e.names[x] == "" {
			e.fail(fault.New(fault.Internal, "column %s is not in scope", x.Name))
		}
		return e.names[x]
	case *plan.Literal:
		return e.sources.Literal(x.Of, x.Value)
	case *plan.Lambda:
		name, outside := e.fresh("e"), e.names[x.Element]
		defer func() { e.names[x.Element] = outside }()
		e.names[x.Element] = name
		return "lambda " + name + ": " + e.expr(x.Body)
	case *plan.Call:
		return e.call(x)
	}
	switch x := expr.(*plan.Subquery); x.Kind {
	case plan.Exists:
		return "EXISTS (" + e.query(x.Query) + ")"
	case plan.In:
		return "(" + e.expr(x.Operand) + " IN (" + e.query(x.Query) + "))"
	default:
		return "(" + e.query(x.Query) + ")"
	}
}

func (e *emitter) call(call *plan.Call) string {
	args := e.exprs(call.Args)
	if !e.checkSize(args) {
		return ""
	}
	inGo := func() string {
		var passed []string
		for i, arg := range call.Args {
			if _, constant := arg.(*plan.Literal); !constant {
				passed = append(passed, args[i])
			}
		}
		compute, parameters := InGo(call)
		sql, err := e.sources.Call(compute, parameters, call, passed)
		e.fail(err)
		return sql
	}
	if call.Function.SQL == nil {
		return inGo()
	}
	return call.Function.SQL(call, args, inGo)
}

// InGo returns the Go form of a call over a row of its arguments, and their types. Constants stay in Go, and are not in that row.
func InGo(call *plan.Call) (compute plan.Evaluator, parameters []types.Type) {
	fields := make([]plan.Evaluator, len(call.Args))
	for i, arg := range call.Args {
		if _, constant := arg.(*plan.Literal); constant {
			fields[i] = function.Compile(arg, nil)
		} else {
			fields[i], parameters = function.Field(len(parameters)), append(parameters, arg.Type())
		}
	}
	return call.Function.Native(call, fields), parameters
}
