package syntax

import "strings"

// ResourceGroup is CREATE, ALTER or DROP RESOURCE GROUP.
type ResourceGroup struct {
	At
	// Verb is CREATE, REPLACE, ALTER or DROP. Lenient is IF EXISTS or IF NOT EXISTS.
	Verb, Name string
	Lenient    bool
	// Classifiers are added. Each is a list of conditions, in which IN has commas between its values.
	Classifiers [][]Property
	// Dropped has the ids of the classifiers that go.
	Dropped    []Expr
	DropAll    bool
	Properties []Property
}

func (p *parser) resourceGroup(verb string) Statement {
	g := &ResourceGroup{At: p.here(), Verb: verb, Lenient: p.accept("IF", "NOT", "EXISTS") || p.accept("IF", "EXISTS")}
	if g.Name = p.identifier(); verb == "DROP" {
		return g
	}
	if verb == "ALTER" && p.accept("DROP") {
		if g.DropAll = p.accept("ALL"); !g.DropAll {
			g.Dropped = parenthesized(p, p.primary)
		}
		return g
	}
	if verb == "ALTER" && p.accept("ADD") || verb != "ALTER" && p.accept("TO") {
		if g.Classifiers = list(p, func() []Property { return parenthesized(p, p.classifying) }); verb == "ALTER" {
			return g
		}
	}
	p.expect("WITH")
	g.Properties = parenthesized(p, p.property)
	return g
}

func (p *parser) classifying() Property {
	condition := Property{At: p.here(), Key: strings.ToLower(p.option())}
	if p.accept("IN") {
		condition.Value = strings.Join(parenthesized(p, p.text), ",")
	} else {
		p.expect("=")
		condition.Value = p.text()
	}
	return condition
}
