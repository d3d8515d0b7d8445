package syntax

import (
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/types"
)

func call(at At, name string, args ...Expr) *Call { return &Call{At: at, Name: name, Args: args} }

func (p *parser) expr() Expr {
	// Most expressions in a large statement are a lone value in a list.
	if p.token.kind == tokenNumber || p.token.kind == tokenString {
		if following := p.byteAt(0); following == ',' || following == ')' {
			return p.primary()
		}
	}
	defer p.restoreDepth(p.depth)
	p.descend()
	return p.connective("or", "OR", "||", p.exclusiveOr)
}

func (p *parser) exclusiveOr() Expr {
	left := p.conjunction()
	for at := p.here(); p.accept("XOR"); at = p.here() {
		p.descend()
		left = call(at, "xor", left, p.conjunction())
	}
	return left
}

func (p *parser) conjunction() Expr { return p.connective("and", "AND", "&&", p.negation) }

// connective reads a chain of AND or OR as one call, so that its length is not depth.
func (p *parser) connective(name, word, symbol string, operand func() Expr) Expr {
	depth := p.depth
	first := operand()
	if !p.is(word) && !p.is(symbol) {
		return first
	}
	chain := call(p.here(), name, first)
	for p.accept(word) || p.accept(symbol) {
		p.depth = depth
		chain.Args = append(chain.Args, operand())
	}
	return chain
}

func (p *parser) negation() Expr {
	if at := p.here(); p.accept("NOT") {
		p.descend()
		return call(at, "not", p.negation())
	}
	return p.comparison()
}

func (p *parser) comparison() Expr {
	left := p.arithmetic(0)
	for {
		at := p.here()
		var next Expr
		if operator := p.acceptAny("=", "<", ">", "<=", ">=", "<>", "!=", "<=>"); operator != "" {
			p.refuse("after a comparison", "ANY (", "SOME (", "ALL (")
			next = p.compared(at, operator, left, p.arithmetic(0))
		} else if next = p.predicate(left); next == nil {
			return left
		}
		p.descend()
		left = next
	}
}

// predicate reads IS, BETWEEN, IN or LIKE after an operand; nil if none follows.
func (p *parser) predicate(operand Expr) Expr {
	if p.token.kind != tokenWord {
		return nil
	}
	at, before := p.here(), *p
	negated := p.accept("NOT")
	var test Expr
	switch {
	case !negated && p.accept("IS"):
		negated = p.accept("NOT")
		test = p.isTest(at, operand)
	case p.accept("BETWEEN"):
		low := p.arithmetic(0)
		p.expect("AND")
		test = call(at, "between", operand, low, p.arithmetic(0))
	case p.accept("IN"):
		if p.startsNestedQuery() {
			test = &Subquery{At: at, Operand: operand, Query: p.nestedQuery()}
		} else {
			test = p.among(at, operand, parenthesized(p, p.expr))
		}
	case p.accept("LIKE"):
		pattern := p.arithmetic(0)
		if p.accept("ESCAPE") {
			pattern = call(at, "like escape", pattern, p.stringLiteral())
		}
		test = call(at, "like", operand, pattern)
	case p.acceptAny("REGEXP", "RLIKE") != "":
		test = call(at, "regexp", operand, p.arithmetic(0))
	default:
		*p = before
		return nil
	}
	if negated {
		return call(at, "not", test)
	}
	return test
}

// RowValue names the call that stands for (a, b), which only a comparison can take apart.
const RowValue = "row value"

func partsOf(e Expr) []Expr {
	if row, ok := e.(*Call); ok && row.Name == RowValue {
		return row.Args
	}
	return nil
}

// compared spells an equality of row values as one of each part.
func (p *parser) compared(at At, operator string, left, right Expr) Expr {
	parts, others := partsOf(left), partsOf(right)
	if parts == nil || len(parts) != len(others) || operator != "=" && operator != "<=>" && operator != "<>" && operator != "!=" {
		return call(at, operator, left, right)
	}
	all := call(at, "and")
	if operator == "<>" || operator == "!=" {
		all.Name = "or"
	}
	for i, part := range parts {
		all.Args = append(all.Args, call(at, operator, part, others[i]))
	}
	return all
}

func (p *parser) among(at At, operand Expr, values []Expr) Expr {
	if partsOf(operand) == nil {
		return call(at, "in", append([]Expr{operand}, values...)...)
	}
	for i, value := range values {
		values[i] = p.compared(at, "=", operand, value)
	}
	return call(at, "or", append(values, booleanAt(at, false))...)
}

func (p *parser) isTest(at At, operand Expr) Expr {
	if p.is("TRUE") || p.is("FALSE") {
		return call(at, "<=>", &Cast{At: at, Value: operand, Type: types.Of(types.Boolean)}, p.primary())
	}
	if !p.accept("UNKNOWN") {
		p.expect("NULL")
	}
	return call(at, "is null", operand)
}

// precedence gives how tightly the token binds as an arithmetic operator; 0 if it is none.
func (t *token) precedence() int {
	switch {
	case t.is("BITSHIFTLEFT"), t.is("BITSHIFTRIGHT"), t.is("BITSHIFTRIGHTLOGICAL"):
		return 1
	case t.is("|"):
		return 2
	case t.is("&"):
		return 3
	case t.is("+"), t.is("-"):
		return 4
	case t.is("*"), t.is("/"), t.is("%"), t.is("DIV"), t.is("MOD"):
		return 5
	case t.is("^"):
		return 6
	}
	return 0
}

// arithmetic reads operators that bind more tightly than the given precedence.
func (p *parser) arithmetic(above int) Expr {
	left := p.unary()
	for p.mode&PipesAsConcat != 0 && p.is("||") {
		p.descend()
		left = call(At(p.advance().start), "concat", left, p.unary())
	}
	for p.token.precedence() > above {
		at, operator := p.here(), p.advance()
		p.descend()
		switch {
		case operator.is("+") && p.startsInterval():
			left = call(at, "date_add", append([]Expr{left}, p.interval()...)...)
		case operator.is("-") && p.startsInterval():
			left = call(at, "date_sub", append([]Expr{left}, p.interval()...)...)
		default:
			left = call(at, strings.ToLower(operator.text), left, p.arithmetic(operator.precedence()))
		}
	}
	return left
}

func (p *parser) startsInterval() bool {
	if !p.is("INTERVAL") {
		return false
	}
	next := p.peek()
	return next.kind == tokenNumber || next.kind == tokenString || next.isName() || next.is("(") || next.is("-") || next.is("?")
}

// interval reads INTERVAL amount unit as two arguments.
func (p *parser) interval() []Expr {
	p.expect("INTERVAL")
	amount := p.expr()
	return []Expr{amount, stringAt(p.here(), p.word())}
}

func (p *parser) unary() Expr {
	if p.token.kind != tokenSymbol {
		return p.postfix()
	}
	at, operator := p.here(), p.acceptAny("-", "+", "!", "~")
	switch {
	case operator == "":
		return p.postfix()
	case operator == "-" && p.token.kind == tokenNumber:
		return p.numberLiteral(at, "-")
	}
	defer p.restoreDepth(p.depth)
	p.descend()
	switch operand := p.unary(); operator {
	case "-":
		return call(at, "negative", operand)
	case "!":
		return call(at, "not", operand)
	case "~":
		return call(at, "~", operand)
	default:
		return operand
	}
}

func (p *parser) numberLiteral(at At, sign string) Expr {
	constant, err := types.ParseNumber(sign + p.token.text)
	if err != nil {
		p.fail(fault.OutOfRange, "the number %.40s is out of range", p.token.text)
	}
	p.advance()
	return &Literal{at, constant}
}
