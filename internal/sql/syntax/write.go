package syntax

import "github.com/freshetdb/freshet/internal/fault"

func (p *parser) insert(at At) Statement {
	p.refuse("in INSERT", "OVERWRITE", "IGNORE", "INTO FILES (")
	p.accept("INTO")
	insert := &Insert{At: at, Table: p.name()}
	p.refuse("in INSERT", "PARTITION", "WITH LABEL", "BY NAME", "SET")
	if p.is("(") && !p.startsNestedQuery() {
		insert.Columns = parenthesized(p, p.name)
	}
	p.refuse("in INSERT", "PROPERTIES")
	insert.Source = p.query()
	p.refuse("", "ON DUPLICATE KEY UPDATE")
	return insert
}

func (p *parser) update(at At) Statement {
	update := &Update{At: at, Table: TableName{p.name(), p.alias()}}
	p.refuse("in UPDATE", "JOIN", "INNER JOIN", "LEFT JOIN")
	p.expect("SET")
	update.Set = list(p, func() Assignment {
		name := p.name()
		p.expect("=")
		return Assignment{name, p.exprOrDefault()}
	})
	p.refuse("in UPDATE", "FROM")
	update.Where = p.requiredWhere("UPDATE")
	return update
}

func (p *parser) delete(at At) Statement {
	p.expect("FROM")
	target := TableName{p.name(), p.alias()}
	p.refuse("in DELETE", "USING", "PARTITION")
	return &Delete{at, target, p.requiredWhere("DELETE")}
}

func (p *parser) requiredWhere(verb string) Expr {
	if p.token.kind == tokenEnd || p.is(";") {
		p.fail(fault.Invalid, "%s needs a WHERE clause; write WHERE true for every row", verb)
	}
	p.expect("WHERE")
	where := p.expr()
	p.refuse("in "+verb, "ORDER BY", "LIMIT")
	return where
}

func (p *parser) exprOrDefault() Expr {
	if p.accept("DEFAULT") {
		return nil
	}
	return p.expr()
}
