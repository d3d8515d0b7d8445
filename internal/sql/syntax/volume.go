package syntax

import "strings"

// Volume is a statement about a storage volume.
type Volume struct {
	At
	// Verb is CREATE, ALTER, DROP or DEFAULT. Lenient is IF EXISTS or IF NOT EXISTS.
	Verb, Name string
	Lenient    bool
	Type       string
	Locations  []string
	Comment    *string
	Properties []Property
}

func (p *parser) volume(verb string) Statement {
	v := &Volume{At: p.here(), Verb: verb, Lenient: p.accept("IF", "NOT", "EXISTS") || p.accept("IF", "EXISTS")}
	if v.Name = p.identifier(); verb == "CREATE" {
		p.expect("TYPE", "=")
		v.Type = strings.ToUpper(p.word())
		p.expect("LOCATIONS", "=")
		v.Locations = parenthesized(p, func() string { return p.propertyValue("") })
	}
	if verb != "DROP" && p.is("COMMENT") {
		v.Comment = new(p.comment())
	}
	if verb == "CREATE" {
		v.Properties = p.properties()
	} else if verb == "ALTER" && (v.Comment == nil || p.is("SET")) {
		p.expect("SET")
		v.Properties = parenthesized(p, p.property)
	}
	return v
}

// Tiering is PUBLISH or, if Moves is set, MOVE PARTITION. Names is nil for all partitions.
type Tiering struct {
	At
	Moves, Cold bool
	Names       []Name
}

func (p *parser) move() Action {
	move := Tiering{At: p.here(), Moves: true}
	if p.acceptAny("PARTITION", "PARTITIONS") == "" {
		p.unexpected("'PARTITION'")
	}
	if !p.accept("(", "*", ")") {
		move.Names = p.bareOrListed()
	}
	if move.Cold = p.accept("TO", "COLD"); !move.Cold && !p.accept("TO", "HOT") {
		p.unexpected("TO COLD or TO HOT")
	}
	return move
}
