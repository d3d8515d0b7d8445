package syntax

import (
	"encoding/hex"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/types"
)

func stringAt(at At, text string) *Literal { return &Literal{at, types.TextConstant(text)} }

func booleanAt(at At, value bool) *Literal {
	return &Literal{at, types.Constant{Type: types.Of(types.Boolean), Value: types.NewBool(value)}}
}

func (p *parser) stringLiteral() Expr {
	if p.token.kind != tokenString {
		p.unexpected("a string")
	}
	return stringAt(p.here(), p.advance().text)
}

// postfix reads a primary and the subscripts, fields and JSON paths after it.
func (p *parser) postfix() Expr {
	defer p.restoreDepth(p.depth)
	for e := p.primary(); ; p.descend() {
		switch at := p.here(); {
		case p.accept("["):
			e = call(at, "element_at", e, p.expr())
			p.expect("]")
		case p.is("->"), p.is("->>"):
			e = call(at, p.advance().text, e, p.primary())
		case p.accept("."):
			e = call(at, ".", e, stringAt(p.here(), p.word()))
		case p.accept("COLLATE"):
			p.collation()
		default:
			return e
		}
	}
}

func (p *parser) primary() Expr {
	at := p.here()
	switch {
	case p.token.kind == tokenNumber:
		return p.numberLiteral(at, "")
	case p.token.kind == tokenString:
		return p.stringLiteral()
	case p.token.kind == tokenWord:
		return p.wordPrimary()
	case p.token.kind == tokenQuoted:
		return new(p.name())
	case p.accept("?"):
		p.parameters++
		return &Parameter{at, p.parameters - 1}
	case p.is("@@"), p.is("@"):
		return p.variable()
	case p.startsNestedQuery():
		return &Subquery{At: at, Query: p.nestedQuery()}
	case p.accept("{", "FN"):
		escaped := p.expr()
		p.expect("}")
		return escaped
	case p.is("["):
		return p.array()
	case !p.is("("):
		p.unexpected("an expression")
	}
	parts := parenthesized(p, p.expr)
	if len(parts) > 1 {
		return call(at, RowValue, parts...)
	}
	return parts[0]
}

func (p *parser) array() Expr {
	array := call(p.here(), "[]")
	if p.expect("["); !p.is("]") {
		array.Args = list(p, p.expr)
	}
	p.expect("]")
	return array
}

func (p *parser) entries() Expr {
	entries := call(p.here(), "map")
	if p.expect("{"); !p.is("}") {
		entries.Args = slices.Concat(list(p, func() []Expr {
			key := p.expr()
			p.expect(":")
			return []Expr{key, p.expr()}
		})...)
	}
	p.expect("}")
	return entries
}

var (
	// bareFunctions are called without parentheses.
	bareFunctions = wordSet("current_date current_timestamp current_user localtime localtimestamp")
	// reservedFunctions are reserved words that name functions too.
	reservedFunctions = wordSet("left right like regexp values bitshiftleft bitshiftright bitshiftrightlogical")
	// introducers may stand before a string, which is UTF-8 whatever they say.
	introducers = wordSet("_utf8 _utf8mb3 _utf8mb4")
)

func (p *parser) wordPrimary() Expr {
	at, word := p.here(), strings.ToLower(p.token.text)
	switch next := p.peek(); {
	case p.startsInterval():
		shift := p.interval()
		p.expect("+")
		return call(at, "date_add", append([]Expr{p.unary()}, shift...)...)
	case p.accept("NULL"):
		return &Literal{At: at}
	case p.accept("TRUE"), p.accept("FALSE"):
		return booleanAt(at, word == "true")
	case p.accept("CASE"):
		return p.caseExpr(at)
	case p.accept("EXISTS"):
		return &Subquery{At: at, Exists: true, Query: p.nestedQuery()}
	case next.kind == tokenString && p.startsTypedString(word, next):
		p.advance()
		return p.typedString(at, word)
	case word == "binary" && (next.kind == tokenString || next.isName() || next.is("?")):
		p.advance() // every comparison is of bytes
		p.descend()
		return p.postfix()
	case word == "map" && next.is("{"):
		p.advance()
		return p.entries()
	case word == "array" && next.is("<"):
		return &Cast{At: at, Type: p.columnType(), Value: p.array()}
	case word == "map" && next.is("<"):
		return &Cast{At: at, Type: p.columnType(), Value: p.entries()}
	case next.is("(") && (!reserved[word] || reservedFunctions[word]):
		p.advance()
		return p.functionCall(at, word)
	case bareFunctions[word]:
		p.advance()
		return call(at, word)
	case reserved[word]:
		p.unexpected("an expression")
	}
	return new(p.name())
}

func (p *parser) startsTypedString(word string, next token) bool {
	return word == "date" || word == "datetime" || word == "timestamp" || word == "_binary" || introducers[word] ||
		next.start == p.token.end && (word == "x" || word == "b" || word == "n")
}

func (p *parser) typedString(at At, word string) Expr {
	switch word {
	case "date":
		return &Cast{at, p.stringLiteral(), types.Of(types.Date), true}
	case "datetime", "timestamp":
		return &Cast{at, p.stringLiteral(), types.Of(types.Datetime), true}
	case "b":
		p.unsupported("a literal of bits")
	case "x":
		decoded, err := hex.DecodeString(p.token.text)
		if p.token.text = string(decoded); err != nil {
			p.fail(fault.Syntax, "syntax error: a binary literal needs pairs of hexadecimal digits")
		}
		fallthrough
	case "_binary":
		return &Literal{at, types.Constant{Type: types.Of(types.Varbinary), Value: types.NewString(p.advance().text)}}
	}
	return stringAt(at, p.text())
}

func (p *parser) caseExpr(at At) Expr {
	result := call(at, "case")
	if !p.is("WHEN") {
		result = call(at, "case operand", p.expr())
	}
	for more := true; more; more = p.is("WHEN") {
		p.expect("WHEN")
		condition := p.expr()
		p.expect("THEN")
		result.Args = append(result.Args, condition, p.expr())
	}
	var otherwise Expr = &Literal{At: at}
	if p.accept("ELSE") {
		otherwise = p.expr()
	}
	p.expect("END")
	result.Args = append(result.Args, otherwise)
	return result
}
