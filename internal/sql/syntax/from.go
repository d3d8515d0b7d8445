package syntax

import "strings"

func (p *parser) aliasAndColumns() (alias string, columns []string) {
	if alias = p.alias(); alias != "" && p.is("(") {
		columns = parenthesized(p, p.identifier)
	}
	return alias, columns
}

func (p *parser) from() Relation {
	defer p.restoreDepth(p.depth)
	p.descend()
	relation := p.joins()
	for at := p.here(); p.accept(","); at = p.here() {
		p.descend()
		relation = &Join{At: at, Kind: "INNER", Left: relation, Right: p.joins()}
	}
	return relation
}

func (p *parser) joins() Relation {
	relation := p.relation()
	for {
		p.refuse("", "NATURAL")
		join := &Join{At: p.here(), Kind: p.acceptAny("LEFT", "RIGHT", "FULL"), Left: relation}
		if join.Kind != "" {
			if test := p.acceptAny("OUTER", "SEMI", "ANTI"); test == "SEMI" || test == "ANTI" {
				join.Kind += " " + test
			}
			if strings.HasPrefix(join.Kind, "FULL ") {
				p.unsupported(join.Kind + " JOIN")
			}
		} else if join.Kind = "INNER"; p.acceptAny("INNER", "CROSS") == "" && !p.is("JOIN") {
			return relation
		}
		p.expect("JOIN")
		// How to move a join's inputs is the executor's choice.
		if p.accept("[") {
			p.word()
			p.expect("]")
		}
		p.descend()
		join.Right = p.relation()
		switch {
		case p.accept("ON"):
			join.On = p.expr()
		case p.accept("USING"):
			join.Using = parenthesized(p, p.name)
		case join.Kind != "INNER":
			p.unexpected("'ON' or 'USING'")
		}
		relation = join
	}
}

func (p *parser) relation() Relation {
	at := p.here()
	p.refuse("in FROM", "LATERAL")
	switch {
	case p.startsNestedQuery():
		derived := &Derived{At: at, Query: p.nestedQuery()}
		derived.Alias, derived.Columns = p.aliasAndColumns()
		return derived
	case p.accept("TABLE", "("):
		if !p.accept("GENERATE_SERIES") {
			p.unsupported("the table function " + p.token.text)
		}
		series := &Series{At: at, Args: parenthesized(p, p.expr)}
		p.expect(")")
		series.Alias, series.Columns = p.aliasAndColumns()
		return series
	case p.accept("("):
		nested := p.from()
		p.expect(")")
		return nested
	case p.is("FILES") && p.nextIs("("):
		p.advance()
		return &Files{at, parenthesized(p, p.property), p.alias()}
	case p.token.kind == tokenWord && p.nextIs("("):
		p.unsupported("the table function " + p.token.text)
	}
	name := p.name()
	p.refuse("after a table", "PARTITION", "FOR VERSION AS OF", "FOR TIMESTAMP AS OF", "[")
	return &TableName{name, p.alias()}
}
