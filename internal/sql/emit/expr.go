package emit

import (
	"encoding/hex"
	"strings"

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
		return literal(x.Of, x.Value)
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
		fields, parameters := make([]plan.Evaluator, len(args)), make([]types.Type, len(args))
		for i, arg := range call.Args {
			fields[i], parameters[i] = function.Field(i), arg.Type()
		}
		return e.sources.Call(call.Function.Native(call, fields), parameters, call.Of, args)
	}
	if call.Function.SQL == nil {
		return inGo()
	}
	return call.Function.SQL(call, args, inGo)
}

func literal(t types.Type, v types.Value) string {
	switch {
	case !v.Valid:
		return "NULL::" + t.Physical()
	case t.IsString() && strings.ContainsFunc(v.Str, func(r rune) bool { return r < ' ' || r > '~' }):
		// The executor's parser rewrites some characters, and stops at NUL.
		return "decode(unhex('" + hex.EncodeToString([]byte(v.Str)) + "'))"
	}
	return "'" + strings.ReplaceAll(types.Text(t, v), "'", "''") + "'::" + t.Physical()
}
