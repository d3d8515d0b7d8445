package syntax

import (
	"strings"

	"github.com/freshetdb/freshet/internal/types"
)

func (p *parser) functionCall(at At, name string) Expr {
	p.expect("(")
	if name == "cast" || name == "convert" {
		return p.cast(at)
	}
	function := call(at, name)
	switch name {
	case "extract":
		function.Name = strings.ToLower(p.word())
		p.expect("FROM")
		function.Args = []Expr{p.expr()}
	case "timestampadd", "timestampdiff":
		function.Args = []Expr{stringAt(p.here(), p.word())}
		p.expect(",")
		p.arguments(function)
	case "position":
		function.Args = []Expr{p.arithmetic(0)}
		p.expect("IN")
		function.Args = append(function.Args, p.expr())
	case "trim":
		p.trim(function)
	default:
		p.arguments(function)
	}
	p.expect(")")
	if p.accept("IGNORE", "NULLS") {
		function.Name += " ignore nulls"
	}
	if p.accept("OVER") {
		function.Over = p.window()
	}
	return function
}

func (p *parser) cast(at At) Expr {
	cast := &Cast{At: at, Value: p.expr(), Type: types.Of(types.Int)}
	if p.accept("USING") {
		p.characterSet()
		p.expect(")")
		cast.Type = types.Of(types.Varchar)
		return cast
	}
	if !p.accept(",") {
		p.expect("AS")
	}
	if p.acceptAny("SIGNED", "UNSIGNED") != "" {
		p.acceptAny("INTEGER", "INT")
	} else {
		cast.Type = p.columnType()
		p.textOptions()
	}
	p.expect(")")
	return cast
}

// trim reads trim(text, characters), or TRIM(side unit FROM text) as the function "trim side".
func (p *parser) trim(function *Call) {
	side := p.acceptAny("BOTH", "LEADING", "TRAILING")
	if !p.is("FROM") {
		p.arguments(function)
	}
	if side != "" || p.is("FROM") {
		p.expect("FROM")
		if side == "" {
			side = "BOTH"
		}
		function.Name, function.Args = "trim "+strings.ToLower(side), append([]Expr{p.expr()}, function.Args...)
	}
}

func (p *parser) arguments(function *Call) {
	if p.is(")") || function.Name == "count" && p.accept("*") {
		return
	}
	function.Distinct = p.acceptAny("DISTINCT", "ALL") == "DISTINCT"
	substring := function.Name == "substring" || function.Name == "substr"
	for more := true; more; more = p.accept(",") || substring && p.acceptAny("FROM", "FOR") != "" {
		switch {
		case p.startsInterval():
			function.Args = append(function.Args, p.interval()...)
		case p.startsLambda():
			function.Args = append(function.Args, p.lambda())
		case function.Name == "time_slice" && (p.is("FLOOR") || p.is("CEIL")) && p.nextIs(")"):
			function.Args = append(function.Args, stringAt(p.here(), p.word()))
		default:
			function.Args = append(function.Args, p.expr())
		}
		if p.accept("IGNORE", "NULLS") {
			function.Name += " ignore nulls"
		}
	}
	if (function.Name == "group_concat" || strings.HasPrefix(function.Name, "array_agg")) && p.accept("ORDER", "BY") {
		function.OrderBy = list(p, p.order)
	}
	if function.Name == "group_concat" && p.accept("SEPARATOR") {
		function.Separator = p.stringLiteral()
	}
}

// startsLambda reports whether parameters and an arrow come next. An arrow to a string after one name is a JSON path.
func (p *parser) startsLambda() bool {
	ahead := *p
	listed := ahead.accept("(")
	for more := true; more; more = listed && ahead.accept(",") {
		if !ahead.token.isName() {
			return false
		}
		ahead.advance()
	}
	return (!listed || ahead.accept(")")) && ahead.accept("->") && (listed || ahead.token.kind != tokenString)
}

func (p *parser) lambda() Expr {
	lambda := &Lambda{At: p.here()}
	if p.is("(") {
		lambda.Parameters = parenthesized(p, p.identifier)
	} else {
		lambda.Parameters = []string{p.identifier()}
	}
	p.expect("->")
	lambda.Body = p.expr()
	return lambda
}

func (p *parser) window() *Window {
	window := &Window{}
	p.expect("(")
	if p.accept("PARTITION", "BY") {
		window.PartitionBy = list(p, p.expr)
	}
	if p.accept("ORDER", "BY") {
		window.OrderBy = list(p, p.order)
	}
	if window.Unit = p.acceptAny("ROWS", "RANGE"); window.Unit != "" {
		between := p.accept("BETWEEN")
		if window.Start = p.bound(); between {
			p.expect("AND")
			window.End = p.bound()
		}
	}
	p.expect(")")
	return window
}

func (p *parser) bound() (bound Bound) {
	if p.accept("CURRENT", "ROW") {
		return bound
	}
	if !p.accept("UNBOUNDED") {
		bound.Distance = p.primary()
	}
	if p.accept("PRECEDING") {
		return Bound{-1, bound.Distance}
	}
	p.expect("FOLLOWING")
	return Bound{1, bound.Distance}
}
