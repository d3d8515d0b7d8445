package syntax

import (
	"math"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
)

func (p *parser) createTable(table *CreateTable) Statement {
	if p.accept("LIKE") {
		table.Like = new(p.name())
		return table
	}
	table.Model = catalog.DuplicateKey
	if p.is("(") && !p.startsNestedQuery() {
		parenthesized(p, func() bool { return p.tableElement(table) })
	}
	for p.tableClause(table) || p.tableOption(table) {
		p.accept(",")
	}
	if p.accept("AS") || p.startsQuery() || p.is("(") || table.Columns == nil {
		table.As = p.query()
	}
	return table
}

func (p *parser) setKey(table *CreateTable, model catalog.Model, key []Name) {
	if table.Key != nil {
		panic(failure{fault.At(key[0].Offset(), fault.Invalid, "the table has two keys")})
	}
	table.Model, table.Key = model, key
}

func (p *parser) tableElement(table *CreateTable) bool {
	if p.accept("CONSTRAINT") && !p.is("PRIMARY") && !p.is("UNIQUE") && !p.is("FOREIGN") {
		p.identifier()
	}
	p.refuseConstraint()
	switch {
	case p.accept("PRIMARY", "KEY"):
		p.setKey(table, catalog.PrimaryKey, parenthesized(p, p.indexColumn))
		table.MySQL = true
		p.accept("USING", "BTREE")
	case p.startsIndex():
		table.Indexes = append(table.Indexes, p.index())
	default:
		column := p.columnDefinition()
		if table.Columns = append(table.Columns, column); column.Primary {
			p.setKey(table, catalog.PrimaryKey, []Name{{column.At, []string{column.Name}}})
			table.MySQL = true
		}
	}
	return true
}

// refuseConstraint fails on the constraints that would not be enforced.
func (p *parser) refuseConstraint() {
	p.refuse("as a second key or a constraint", "UNIQUE", "FOREIGN KEY", "REFERENCES", "CHECK (", "FULLTEXT KEY", "FULLTEXT INDEX")
}

// startsIndex tells an index from a column that is named key or index.
func (p *parser) startsIndex() bool {
	ahead := *p
	if ahead.acceptAny("INDEX", "KEY") == "" {
		return false
	}
	if !ahead.is("(") {
		ahead.advance()
	}
	return ahead.accept("(") && ahead.token.kind != tokenNumber
}

func (p *parser) index() IndexDefinition {
	index := IndexDefinition{At: At(p.advance().start)}
	if !p.is("(") {
		index.Name = p.identifier()
	}
	return p.indexColumns(index)
}

func (p *parser) indexColumns(index IndexDefinition) IndexDefinition {
	for _, column := range parenthesized(p, p.indexColumn) {
		index.Columns = append(index.Columns, strings.Join(column.Parts, "."))
	}
	if p.accept("USING") {
		if index.Using = strings.ToUpper(p.word()); p.is("(") {
			parenthesized(p, p.property)
		}
	}
	index.Comment = p.comment()
	return index
}

func (p *parser) indexColumn() Name {
	name := p.name()
	p.acceptAny("ASC", "DESC")
	return name
}

var models = []catalog.Model{catalog.PrimaryKey, catalog.DuplicateKey, catalog.UniqueKey, catalog.AggregateKey}

// tableClause reads one of StarRocks' clauses after the columns, if one comes.
func (p *parser) tableClause(table *CreateTable) bool {
	for _, model := range models {
		if p.accept(strings.Fields(string(model))...) {
			p.setKey(table, model, parenthesized(p, p.name))
			return true
		}
	}
	switch {
	case p.is("COMMENT"):
		table.Comment = p.comment()
	case p.accept("PARTITION", "BY"):
		table.Partitioning = p.partitioning()
	case p.accept("DISTRIBUTED", "BY"):
		table.Distribution = p.distribution()
	case p.accept("ROLLUP"):
		parenthesized(p, func() []Name {
			p.identifier()
			return parenthesized(p, p.name)
		})
		table.Inert = append(table.Inert, "ROLLUP")
	case p.accept("ORDER", "BY"):
		table.SortKey = parenthesized(p, p.name)
	case p.is("PROPERTIES"):
		table.Properties = p.properties()
	default:
		return false
	}
	return true
}

// tableOption reads one of MySQL's options after the columns, if one comes.
func (p *parser) tableOption(table *CreateTable) bool {
	switch {
	case p.accept("ENGINE"):
		p.accept("=")
		engine := p.acceptAny("OLAP", "INNODB", "MYISAM")
		if table.MySQL = table.MySQL || engine != "OLAP"; engine == "" {
			p.unsupported("ENGINE " + p.token.text)
		}
	case p.accept("AUTO_INCREMENT"):
		p.accept("=")
		table.FirstNumber = int64(p.size("AUTO_INCREMENT", 0, math.MaxInt64))
	case p.accept("ROW_FORMAT"):
		p.option()
	default:
		return p.textOptions()
	}
	return true
}

// textOptions reads character sets and collations, and reports whether there were any.
func (p *parser) textOptions() (found bool) {
	for ; ; found = true {
		ahead := *p
		switch ahead.accept("DEFAULT"); {
		case ahead.accept("CHARSET"), ahead.accept("CHARACTER", "SET"):
			*p = ahead
			p.characterSet()
		case ahead.accept("COLLATE"):
			*p = ahead
			p.collation()
		default:
			return found
		}
	}
}

func (p *parser) characterSet() {
	if start, name := *p, strings.ToLower(p.option()); !strings.HasPrefix(name, "utf8") && name != "ascii" {
		start.unsupported("the character set " + name)
	}
}

func (p *parser) collation() {
	if start, name := *p, strings.ToLower(p.option()); !strings.HasSuffix(name, "_bin") && name != "binary" {
		start.fail(fault.Unsupported, "the collation %s is not supported; text is compared byte by byte, as by utf8mb4_bin", name)
	}
}

func (p *parser) distribution() *catalog.Distribution {
	distribution := &catalog.Distribution{}
	if !p.accept("RANDOM") {
		p.expect("HASH")
		distribution.Columns = parenthesized(p, p.identifier)
	}
	if p.accept("BUCKETS") {
		distribution.Buckets = p.size("the number of buckets", 1, 1<<20)
	}
	return distribution
}
