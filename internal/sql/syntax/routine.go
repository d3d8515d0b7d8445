package syntax

// Routine is a statement about a routine load.
type Routine struct {
	// Name is the job's. Verb is CREATE, ALTER, PAUSE, RESUME or STOP.
	Name
	Verb  string
	Table Name
	// Properties has the load clauses too, under their names in Stream Load. Source has those of FROM KAFKA.
	Properties, Source []Property
}

func (p *parser) routine(verb string) Statement {
	if verb != "CREATE" {
		p.expect("FOR")
	}
	r := &Routine{Name: p.name(), Verb: verb}
	if verb == "CREATE" {
		p.expect("ON")
		r.Table = p.name()
	} else if verb != "ALTER" {
		return r
	}
	for p.token.kind != tokenEnd && !p.is("PROPERTIES") && !p.is("FROM") && !p.is(";") {
		r.Properties = append(r.Properties, p.loadClause())
		p.accept(",")
	}
	if r.Properties = append(r.Properties, p.properties()...); verb == "CREATE" || p.is("FROM") {
		if p.expect("FROM"); !p.accept("KAFKA") {
			p.refuseObject("ROUTINE LOAD FROM")
		}
		r.Source = parenthesized(p, p.property)
	}
	return r
}

func (p *parser) loadClause() Property {
	clause := Property{At: p.here()}
	typed := func(key string, rule func()) {
		start := p.token.start
		rule()
		clause.Key, clause.Value = key, p.since(start)
	}
	switch temporary := p.accept("TEMPORARY"); {
	case p.acceptAny("PARTITION", "PARTITIONS") != "":
		p.expect("(")
		typed(map[bool]string{false: "partitions", true: "temporary_partitions"}[temporary], func() { list(p, p.name) })
		p.expect(")")
	case p.accept("COLUMNS", "TERMINATED", "BY"):
		clause.Key, clause.Value = "column_separator", p.text()
	case p.accept("ROWS", "TERMINATED", "BY"):
		clause.Key, clause.Value = "row_delimiter", p.text()
	case p.accept("COLUMNS", "("):
		typed("columns", func() { p.mapped(&Mapping{}) })
		p.expect(")")
	case p.accept("WHERE"):
		typed("where", func() { p.expr() })
	default:
		p.unexpected("COLUMNS, ROWS, WHERE, PARTITION, PROPERTIES or FROM KAFKA")
	}
	return clause
}
