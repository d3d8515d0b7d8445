package syntax

func (p *parser) insert(at At, verb string) Statement {
	insert := &Insert{At: at, Verb: verb}
	if modifier := p.acceptAny("IGNORE", "OVERWRITE"); modifier != "" && verb == "INSERT" {
		insert.Verb = modifier
	}
	if p.acceptAny("INTO", "TABLE"); p.startsFiles() && insert.Verb == "INSERT" {
		return &Export{&Files{At: At(p.advance().start), Properties: parenthesized(p, p.property)}, p.query()}
	}
	insert.Table = p.tableName()
	for more := true; more; {
		switch {
		case p.accept("WITH", "LABEL"):
			insert.Label = p.option()
		case p.accept("BY", "NAME"):
			insert.ByName = true
		case p.is("PROPERTIES"):
			insert.Properties = p.properties()
		case insert.Columns == nil && p.accept("(", ")"):
			insert.Columns = []Name{}
		case insert.Columns == nil && p.is("(") && !p.startsNestedQuery():
			insert.Columns = parenthesized(p, p.name)
		default:
			more = false
		}
	}
	if start := p.here(); insert.Columns == nil && p.accept("SET") {
		var row []Expr
		for _, assignment := range list(p, p.assignment) {
			insert.Columns, row = append(insert.Columns, assignment.Name), append(row, assignment.Value)
		}
		insert.Source = &Query{At: start, Body: &Values{start, [][]Expr{row}}}
	} else {
		insert.Source = p.query()
	}
	if p.accept("AS") {
		insert.Alias = p.identifier()
	}
	if p.accept("ON", "DUPLICATE", "KEY", "UPDATE") {
		insert.OnDuplicate = list(p, p.assignment)
	}
	return insert
}

func (p *parser) assignment() Assignment {
	name := p.name()
	p.expect("=")
	return Assignment{name, p.exprOrDefault()}
}

func (p *parser) update(at At, with []*Derived) Statement {
	update := &Update{At: at, With: with, Table: p.target()}
	p.refuse("in UPDATE", "JOIN", "INNER JOIN", "LEFT JOIN")
	p.expect("SET")
	update.Set = list(p, p.assignment)
	return p.chosenRows(update, "FROM")
}

func (p *parser) delete(at At, with []*Derived) Statement {
	p.expect("FROM")
	return p.chosenRows(&Update{At: at, With: with, Table: p.target()}, "USING")
}

func (p *parser) target() TableName {
	table := p.tableName()
	table.Alias = p.alias()
	return table
}

func (p *parser) chosenRows(update *Update, joining string) Statement {
	if p.accept(joining) {
		update.From = p.from()
	}
	if p.accept("WHERE") {
		update.Where = p.expr()
	}
	p.refuse("in UPDATE or DELETE", "ORDER BY", "LIMIT")
	return update
}

func (p *parser) exprOrDefault() Expr {
	if p.accept("DEFAULT") {
		return nil
	}
	return p.expr()
}

// startsFiles tells FILES() from a table of that name with a list of columns.
func (p *parser) startsFiles() bool {
	ahead := *p
	return ahead.accept("FILES", "(") && ahead.token.kind == tokenString
}
