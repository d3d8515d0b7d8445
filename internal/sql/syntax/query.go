package syntax

import "strings"

// usualWidth is room enough for most rows of VALUES.
const usualWidth = 16

func (p *parser) startsQuery() bool { return p.is("SELECT") || p.is("WITH") || p.is("VALUES") }

// startsNestedQuery reports whether a parenthesis here holds a whole query, as
// against an expression or a join that only starts with one.
func (p *parser) startsNestedQuery() bool {
	ahead := *p
	opened := 0
	for ; ahead.accept("("); opened++ {
		ahead.descend()
	}
	if opened == 0 || !ahead.startsQuery() {
		return false
	}
	// Follow the inner parentheses to their ends. What comes after each must go on with a query.
	for depth := opened; opened > 1 && ahead.token.kind != tokenEnd; {
		switch passed := ahead.advance(); {
		case passed.is("("):
			depth++
		case passed.is(")"):
			if depth--; depth < opened {
				if opened--; !ahead.continuesQuery() {
					return false
				}
			}
		}
	}
	return true
}

func (p *parser) continuesQuery() bool {
	return p.is(")") || p.is("UNION") || p.is("INTERSECT") || p.is("EXCEPT") || p.is("MINUS") || p.is("ORDER") || p.is("LIMIT")
}

func (p *parser) nestedQuery() *Query {
	p.expect("(")
	query := p.query()
	p.expect(")")
	return query
}

func (p *parser) query() *Query {
	defer p.restoreDepth(p.depth)
	p.descend()
	return p.queryAfter(p.here(), p.with())
}

func (p *parser) with() []*Derived {
	if !p.accept("WITH") {
		return nil
	}
	p.refuse("in WITH", "RECURSIVE")
	return list(p, p.commonTable)
}

func (p *parser) queryAfter(at At, with []*Derived) *Query {
	query := &Query{At: at, With: with, Body: p.union(), OrderBy: p.orderBy()}
	query.Limit, query.Skip = p.limit()
	if query.ForUpdate = p.accept("FOR", "UPDATE"); query.ForUpdate {
		p.accept("NOWAIT")
		p.refuse("after FOR UPDATE", "SKIP LOCKED", "OF")
	}
	p.refuse("", "FOR SHARE", "LOCK IN SHARE MODE", "INTO OUTFILE")
	return query
}

func (p *parser) orderBy() []Order {
	if !p.accept("ORDER", "BY") {
		return nil
	}
	return list(p, p.order)
}

func (p *parser) limit() (limit, skip Expr) {
	if !p.accept("LIMIT") {
		return nil, nil
	}
	if limit = p.primary(); p.accept(",") {
		return p.primary(), limit
	}
	if p.accept("OFFSET") {
		skip = p.primary()
	}
	return limit, skip
}

func (p *parser) commonTable() *Derived {
	table := &Derived{At: p.here(), Alias: p.identifier()}
	if p.is("(") {
		table.Columns = parenthesized(p, p.identifier)
	}
	p.expect("AS")
	table.Query = p.nestedQuery()
	return table
}

func (p *parser) order() Order {
	order := Order{Expr: p.expr(), Descending: p.acceptAny("ASC", "DESC") == "DESC"}
	order.NullsFirst = p.accept("NULLS", "FIRST") || !p.accept("NULLS", "LAST") && order.Descending == (p.mode&SortNullsLast != 0)
	return order
}

func (p *parser) union() Body {
	return p.setOperations(p.intersection, "UNION", "EXCEPT", "MINUS")
}

func (p *parser) intersection() Body {
	return p.setOperations(p.simpleBody, "INTERSECT")
}

func (p *parser) setOperations(operand func() Body, operators ...string) Body {
	defer p.restoreDepth(p.depth)
	left := operand()
	for {
		p.refuse("", "INTERSECT ALL", "EXCEPT ALL")
		at, operator := p.here(), p.acceptAny(operators...)
		switch {
		case operator == "":
			return left
		case operator == "MINUS":
			operator = "EXCEPT"
		case operator == "UNION" && p.accept("ALL"):
			operator = "UNION ALL"
		}
		p.accept("DISTINCT")
		if chain, ok := left.(*SetOperation); ok && chain.Operator == operator {
			chain.Inputs = append(chain.Inputs, operand())
		} else {
			p.descend()
			left = &SetOperation{at, operator, []Body{left, operand()}}
		}
	}
}

func (p *parser) simpleBody() Body {
	at := p.here()
	switch {
	case p.is("("):
		return p.nestedQuery()
	case p.acceptAny("VALUES", "VALUE") != "":
		width := usualWidth
		return &Values{at, list(p, func() []Expr { return p.valuesRow(&width) })}
	}
	p.expect("SELECT")
	block := &Select{At: at, Distinct: p.acceptAny("DISTINCT", "ALL") == "DISTINCT", Loose: p.mode&LooseGroups != 0}
	p.uncached = p.acceptAny("SQL_NO_CACHE", "SQL_CACHE") == "SQL_NO_CACHE" || p.uncached
	block.Items = list(p, p.item)
	if p.accept("FROM") && !p.accept("DUAL") {
		block.From = p.from()
	}
	if p.accept("WHERE") {
		block.Where = p.expr()
	}
	if p.accept("GROUP", "BY") {
		p.groupBy(block)
	}
	if p.accept("HAVING") {
		block.Having = p.expr()
	}
	if p.accept("QUALIFY") {
		block.Qualify = p.expr()
	}
	p.refuse("", "WINDOW")
	return block
}

// valuesRow reads one row. width carries the last row's length, to size this one.
func (p *parser) valuesRow(width *int) []Expr {
	p.accept("ROW")
	if p.expect("("); p.accept(")") {
		return nil
	}
	row := make([]Expr, 0, *width)
	for more := true; more; more = p.accept(",") {
		row = append(row, p.exprOrDefault())
	}
	p.expect(")")
	*width = len(row)
	return row
}

func (p *parser) item() Item {
	item := Item{At: p.here()}
	if p.accept("*") {
		return item
	}
	if p.token.isName() && p.nextIs(".") {
		ahead := *p
		if name := ahead.name(); ahead.accept(".", "*") {
			*p, item.Table = ahead, name.Parts
			return item
		}
	}
	item.Expr = p.expr()
	item.Text = p.source[item.At:p.previousEnd]
	if p.is("AS") && p.peek().kind == tokenString {
		p.advance()
	}
	if p.token.kind == tokenString {
		item.Alias = p.text()
	} else {
		item.Alias = p.alias()
	}
	return item
}

// Heading returns the name of an item without an alias: its text, with the names of functions in lower case.
func (i *Item) Heading() string {
	if _, isCall := i.Expr.(*Call); !isCall {
		return strings.ToValidUTF8(i.Text, "?")
	}
	heading := []byte(i.Text)
	for l := (lexer{source: i.Text}); ; {
		next, err := l.next()
		if err != nil || next.kind == tokenEnd {
			return strings.ToValidUTF8(string(heading), "?")
		}
		if lower := strings.ToLower(next.text); next.kind == tokenWord && l.byteAt(0) == '(' && lower != "cast" && !reserved[lower] && len(lower) == len(next.text) {
			copy(heading[next.start:], lower)
		}
	}
}

func (p *parser) alias() string {
	if p.accept("AS") {
		return p.word()
	}
	if p.token.isName() && (!p.is("PROPERTIES") || !p.nextIs("(")) {
		return p.word()
	}
	return ""
}
