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
	relation := p.joins(p.relation())
	for at := p.here(); p.accept(","); at = p.here() {
		p.descend()
		next := p.relation()
		if _, lateral := next.(*TableFunction); lateral {
			relation = p.joins(&Join{At: at, Kind: "INNER", Left: relation, Right: next})
		} else {
			relation = &Join{At: at, Kind: "INNER", Left: relation, Right: p.joins(next)}
		}
	}
	return relation
}

func (p *parser) joins(relation Relation) Relation {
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
	if p.accept("LATERAL") && p.is("(") {
		p.unsupported("LATERAL before a query")
	}
	switch {
	case p.startsNestedQuery():
		derived := &Derived{At: at, Query: p.nestedQuery()}
		derived.Alias, derived.Columns = p.aliasAndColumns()
		return derived
	case p.accept("("):
		nested := p.from()
		p.expect(")")
		return nested
	case p.is("FILES") && p.nextIs("("):
		return p.files()
	case p.token.kind == tokenWord && p.nextIs("("):
		return p.tableFunction()
	}
	table := p.tableName()
	if table.Timed = p.accept("FOR", "TIMESTAMP", "AS", "OF"); table.Timed || p.accept("FOR", "VERSION", "AS", "OF") {
		table.AsOf = p.expr()
	}
	// A view always has what its table has.
	p.accept("[", "_SYNC_MV_", "]")
	p.indexHint()
	if table.Alias = p.alias(); table.Alias != "" {
		p.indexHint()
	}
	return &table
}

func (p *parser) indexHint() {
	if p.accept("USE", "INDEX") || p.accept("FORCE", "INDEX") || p.accept("IGNORE", "INDEX") {
		parenthesized(p, p.word)
	}
}

func (p *parser) files() *Files {
	return &Files{At(p.advance().start), parenthesized(p, p.property), p.alias()}
}

func (p *parser) tableFunction() Relation {
	wrapped := p.accept("TABLE", "(")
	function := &TableFunction{At: p.here(), Name: strings.ToLower(p.word())}
	if !p.accept("(", ")") {
		function.Args = parenthesized(p, p.expr)
	}
	if wrapped {
		p.expect(")")
	}
	function.Alias, function.Columns = p.aliasAndColumns()
	return function
}

func (p *parser) tableName() TableName { return TableName{Name: p.name(), Partitions: p.partitions()} }

func (p *parser) partitions() (chosen Partitions) {
	chosen.Temporary = p.accept("TEMPORARY", "PARTITION") || p.accept("TEMPORARY", "PARTITIONS")
	if ahead := *p; !chosen.Temporary && !p.accept("PARTITION") && (!ahead.accept("PARTITIONS", "(") || !p.accept("PARTITIONS")) {
		return chosen
	}
	if !p.is("(") {
		chosen.Names = []Name{p.name()}
		return chosen
	}
	parenthesized(p, func() bool {
		if p.nextIs("=") {
			chosen.Values = append(chosen.Values, p.assignment())
		} else {
			chosen.Names = append(chosen.Names, p.name())
		}
		return true
	})
	return chosen
}
