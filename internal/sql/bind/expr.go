package bind

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

func literal(constant types.Constant) *plan.Literal {
	return &plan.Literal{Of: constant.Type, Value: constant.Value}
}

// constant returns the value of a literal or a parameter.
func (b *binder) constant(e syntax.Expr) (types.Constant, bool) {
	switch e := e.(type) {
	case *syntax.Literal:
		return e.Constant, true
	case *syntax.Parameter:
		b.needSession(e, "a parameter")
		if e.Index >= len(b.Parameters) {
			return types.Constant{}, true
		}
		return b.Parameters[e.Index], true
	}
	return types.Constant{}, false
}

func (b *binder) needSession(at syntax.Node, what string) {
	if b.Session == nil {
		fail(at, fault.Unsupported, "%s is not supported in a materialized view or a table's definition", what)
	}
}

func (b *binder) expr(e syntax.Expr, s *scope) plan.Expr {
	switch e := e.(type) {
	case *syntax.Name:
		return s.resolve(e)
	case *syntax.Call:
		return b.call(e, s)
	case *syntax.Cast:
		return b.cast(e, s)
	case *syntax.Subquery:
		return b.subquery(e, s)
	case *syntax.Lambda:
		fail(e, fault.Invalid, "a lambda is not allowed here")
	case *syntax.Variable:
		if b.variables != nil {
			if field := find(b.variables.fields, &syntax.Name{At: e.At, Parts: []string{e.Name}}); field != nil {
				return field.expr()
			}
		}
		b.needSession(e, "a variable")
		value, err := b.Session.Variable(e.Name, e.Global)
		check(e, err)
		return literal(value)
	}
	constant, _ := b.constant(e)
	return literal(constant)
}

func (b *binder) exprs(list []syntax.Expr, s *scope) []plan.Expr {
	bound := make([]plan.Expr, len(list))
	for i, e := range list {
		bound[i] = b.expr(e, s)
	}
	return bound
}

func (b *binder) condition(e syntax.Expr, s *scope) plan.Expr {
	return function.Condition(b.expr(e, s))
}

func (b *binder) cast(e *syntax.Cast, s *scope) plan.Expr {
	operand := b.expr(e.Value, s)
	if !types.Convertible(operand.Type(), e.Type) {
		fail(e, fault.Invalid, "%s cannot be converted to %s", operand.Type(), e.Type)
	}
	converted := function.Explicit(operand, e.Type)
	if e.Strict && !converted.(*plan.Literal).Value.Valid {
		fail(e, fault.BadValue, "%.60q is not a valid %s", operand.(*plan.Literal).Value.Str, e.Type)
	}
	return converted
}

// clock returns the time at which the statement started, in the session's zone, with so many digits of a second.
func (b *binder) clock(t types.Type, zone *time.Location, digits int) types.Constant {
	if b.now.IsZero() {
		b.now = time.Now()
	}
	instant := b.now.Truncate(time.Second / time.Duration(math.Pow10(digits)))
	return types.Constant{Type: t, Value: types.NewTime(t, function.WallClock(instant, zone))}
}

// clocks are the functions of the statement's start time.
var clocks = map[string]types.Kind{
	"now": types.Datetime, "current_timestamp": types.Datetime, "utc_timestamp": types.Datetime,
	"localtime": types.Datetime, "localtimestamp": types.Datetime, "curdate": types.Date, "utc_date": types.Date, "current_date": types.Date,
}

func (b *binder) clockCall(e *syntax.Call) plan.Expr {
	b.needSession(e, e.Name+"()")
	zone, digits := b.Session.Zone(), int64(0)
	if strings.HasPrefix(e.Name, "utc_") {
		zone = time.UTC
	}
	if len(e.Args) > 0 {
		if digits = b.count(e.Args[0]); digits > 6 || len(e.Args) > 1 {
			fail(e, fault.Invalid, "%s takes a number of digits from 0 to 6", e.Name)
		}
	}
	return literal(b.clock(types.Of(clocks[e.Name]), zone, int(digits)))
}

func (b *binder) call(e *syntax.Call, s *scope) plan.Expr {
	switch _, isClock := clocks[e.Name]; {
	case e.Over != nil:
		return b.window(e, s)
	case function.IsAggregate(e.Name):
		return b.aggregate(e, s)
	case function.IsAnalytic(e.Name):
		fail(e, fault.Invalid, "%s needs an OVER clause", e.Name)
	case e.Distinct:
		fail(e, fault.UnknownFunction, "the aggregate function %s is not supported", e.Name)
	case isClock:
		return b.clockCall(e)
	case e.Name == syntax.RowValue:
		fail(e, fault.Unsupported, "a row value is not supported here; only =, <> and IN take one")
	case e.Name == "values" && b.given != nil && len(e.Args) == 1:
		return b.expr(e.Args[0], b.given)
	case e.Name == "sleep" && len(e.Args) == 1:
		return b.sleep(e, s)
	case slices.ContainsFunc(e.Args, isLambda):
		return b.withLambda(e, s)
	}
	if b.Session != nil && len(e.Args) == 0 {
		if value, ok := b.Session.Function(e.Name); ok {
			return literal(value)
		}
	}
	args := b.exprs(e.Args, s)
	if function.NeedsZone(e.Name) {
		b.needSession(e, e.Name+"(), which depends on the time zone,")
		if len(args) == 0 && e.Name == "unix_timestamp" {
			return resolve(e, e.Name, function.String("UTC"), literal(b.clock(types.Of(types.Datetime), time.UTC, 0)))
		}
		args = append([]plan.Expr{function.String(b.Session.Zone().String())}, args...)
	}
	return resolve(e, e.Name, args...)
}

func (b *binder) sleep(e *syntax.Call, s *scope) plan.Expr {
	b.needSession(e, "sleep()")
	return function.InGo("sleep", true, types.Of(types.Boolean), func(v types.Row) (types.Value, error) {
		return types.NewBool(true), b.Session.Sleep(time.Duration(min(v[0].Float(), math.MaxInt32) * float64(time.Second)))
	}, function.Cast(b.expr(e.Args[0], s), types.Of(types.Double)))
}

func isLambda(e syntax.Expr) bool {
	_, ok := e.(*syntax.Lambda)
	return ok
}

func (b *binder) withLambda(e *syntax.Call, s *scope) plan.Expr {
	at := slices.IndexFunc(e.Args, isLambda)
	lambda := e.Args[at].(*syntax.Lambda)
	result, err := function.WithLambda(e.Name, b.exprs(slices.Concat(e.Args[:at], e.Args[at+1:]), s), func(values []plan.Expr) plan.Expr {
		if len(values) != len(lambda.Parameters) {
			fail(lambda, fault.Invalid, "the lambda has %d parameters, but gets %d", len(lambda.Parameters), len(values))
		}
		inside := &scope{outer: s, fields: fieldsOver(catalog.Name{}, lambda.Parameters, values), lambda: true}
		return b.expr(lambda.Body, inside)
	})
	check(e, err)
	return result
}

func resolve(at syntax.Node, name string, args ...plan.Expr) plan.Expr {
	call, err := function.Call(name, args...)
	check(at, err)
	return call
}

func (b *binder) subquery(e *syntax.Subquery, s *scope) plan.Expr {
	if s != nil && s.lambda {
		fail(e, fault.Unsupported, "a subquery in a lambda is not supported")
	}
	root := b.query(e.Query, s).Root
	if e.Exists {
		return &plan.Subquery{Kind: plan.Exists, Query: root}
	}
	columns := root.Columns()
	if row, ok := e.Operand.(*syntax.Call); ok && row.Name == syntax.RowValue && len(row.Args) == len(columns) {
		return rowAmong(b.exprs(row.Args, s), root)
	}
	if len(columns) != 1 {
		fail(e, fault.Invalid, "the subquery must give one column, not %d", len(columns))
	}
	if e.Operand == nil {
		return &plan.Subquery{Kind: plan.Scalar, Query: root}
	}
	sides := function.Comparable([]plan.Expr{b.expr(e.Operand, s), columns[0]}, true)
	if sides[1] != columns[0] {
		root = plan.NewProject(root, sides[1])
	}
	return &plan.Subquery{Kind: plan.In, Operand: sides[0], Query: root}
}

// rowAmong tests whether a query has a row. It is NULL if none is equal but one could be, were its or the row's NULLs known.
func rowAmong(row []plan.Expr, query plan.Node) plan.Expr {
	var equal, possible, ours, theirs []plan.Expr
	for i, column := range query.Columns() {
		same := function.Equal(row[i], column)
		equal, possible = append(equal, same), append(possible, function.Or(same, function.IsNull(same)))
		ours, theirs = append(ours, function.IsNull(row[i])), append(theirs, function.IsNull(column))
	}
	exists := func(conditions ...plan.Expr) plan.Expr {
		return &plan.Subquery{Kind: plan.Exists, Query: &plan.Filter{Input: query, Predicate: function.And(conditions...)}}
	}
	// Each of the two searches is cheap, as it starts from the few rows that have a NULL.
	unknown := function.Or(exists(append(possible, function.Or(theirs...))...), exists(slices.Concat(possible, []plan.Expr{function.Or(ours...)})...))
	return function.Or(exists(equal...), function.And(unknown, &plan.Literal{Of: types.Of(types.Boolean)}))
}
