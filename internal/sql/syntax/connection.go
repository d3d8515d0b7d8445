package syntax

import (
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
)

// Connection is a statement about a storage volume, an external catalog or a mount.
type Connection struct {
	At
	Kind auth.Kind
	// Verb is CREATE, ALTER, DROP or DEFAULT. Lenient is IF EXISTS or IF NOT EXISTS.
	Verb, Name string
	Lenient    bool
	Type       string
	Locations  []string
	ReadOnly   bool
	Comment    *string
	Properties []Property
}

// connection returns nil unless one of those follows a verb.
func (p *parser) connection(verb string) Statement {
	c := &Connection{Verb: verb}
	switch {
	case p.accept("STORAGE", "VOLUME"):
		c.Kind = auth.Volume
	case p.accept("EXTERNAL", "CATALOG"), p.accept("CATALOG"):
		c.Kind = auth.Catalog
	case p.accept("MOUNT"):
		c.Kind = auth.Mount
	default:
		return nil
	}
	c.At, c.Lenient = p.here(), p.accept("IF", "NOT", "EXISTS") || p.accept("IF", "EXISTS")
	switch c.Name = p.identifier(); {
	case verb != "CREATE":
	case c.Kind == auth.Volume:
		p.expect("TYPE", "=")
		c.Type = strings.ToUpper(p.word())
		p.expect("LOCATIONS", "=")
		c.Locations = parenthesized(p, func() string { return p.propertyValue("") })
	case c.Kind == auth.Mount:
		p.expect("LOCATION")
		p.accept("=")
		c.Locations, c.ReadOnly = []string{p.propertyValue("")}, p.accept("READ", "ONLY")
	}
	if verb != "DROP" && p.is("COMMENT") {
		c.Comment = new(p.comment())
	}
	if verb == "CREATE" {
		c.Properties = p.properties()
	} else if verb == "ALTER" && (c.Comment == nil || p.is("SET")) {
		p.expect("SET")
		c.Properties = parenthesized(p, p.property)
	}
	return c
}

// RefreshTable is REFRESH EXTERNAL TABLE.
type RefreshTable struct{ Name }

func (p *parser) refreshTable() Statement {
	refresh := &RefreshTable{p.name()}
	// All of them are asked for again.
	if p.accept("PARTITION") {
		parenthesized(p, p.text)
	}
	return refresh
}

// CacheSelect is CACHE and a query.
type CacheSelect struct {
	*Query
	Properties []Property
}

func (p *parser) cacheSelect() Statement {
	if !p.is("SELECT") {
		p.unexpected("'SELECT'")
	}
	return &CacheSelect{p.queryAfter(p.here(), nil), p.properties()}
}

// PrintCatalog spells the statement that creates an external catalog.
func PrintCatalog(c *catalog.Connection) string {
	return "CREATE EXTERNAL CATALOG " + QuoteName(c.Name) + comment("\n", c.Comment) + printProperties(c.Properties)
}

// PrintMount spells the one that creates a mount.
func PrintMount(c *catalog.Connection) string {
	text := "CREATE MOUNT " + QuoteName(c.Name) + " LOCATION " + QuoteText(c.Location)
	if c.ReadOnly {
		text += " READ ONLY"
	}
	return text + comment("\n", c.Comment) + printProperties(c.Properties)
}
