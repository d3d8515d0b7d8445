package syntax

import (
	"strconv"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/types"
)

func (p *parser) object(verb string) Object {
	switch {
	case p.acceptAny("DATABASE", "SCHEMA") != "":
		return DatabaseObject
	case p.accept("TABLE"):
		return TableObject
	case p.accept("VIEW"):
		return ViewObject
	case !p.accept("MATERIALIZED", "VIEW"):
		p.refuseObject(verb)
	}
	return CubeObject
}

func (p *parser) drop() Statement {
	drop := &Drop{Object: p.object("DROP"), IfExists: p.accept("IF", "EXISTS")}
	drop.Name = p.name()
	p.accept("FORCE")
	return drop
}

func (p *parser) create() Statement {
	orReplace := p.accept("OR", "REPLACE")
	if orReplace && !p.is("VIEW") {
		p.refuseObject("CREATE OR REPLACE")
	}
	object, ifNotExists := p.object("CREATE"), p.accept("IF", "NOT", "EXISTS")
	switch name := p.name(); object {
	case TableObject:
		return p.createTable(&CreateTable{Name: name, IfNotExists: ifNotExists})
	case CubeObject, ViewObject:
		return p.createView(&CreateView{Name: name, Materialized: object == CubeObject, IfNotExists: ifNotExists, OrReplace: orReplace})
	default:
		p.refuse("in CREATE DATABASE", "PROPERTIES", "DEFAULT", "CHARACTER SET", "CHARSET", "COLLATE")
		return &CreateDatabase{name, ifNotExists}
	}
}

func (p *parser) createTable(table *CreateTable) Statement {
	p.refuse("in CREATE TABLE", "LIKE", "AS")
	table.Columns = parenthesized(p, p.columnDefinition)
	if p.accept("ENGINE") {
		p.accept("=")
		if !p.accept("OLAP") {
			p.unsupported("ENGINE " + p.token.text)
		}
	}
	p.refuse("", "UNIQUE KEY", "AGGREGATE KEY")
	table.Model = catalog.DuplicateKey
	if p.accept("PRIMARY", "KEY") {
		table.Model, table.Key = catalog.PrimaryKey, parenthesized(p, p.name)
	} else if p.accept("DUPLICATE", "KEY") {
		table.Key = parenthesized(p, p.name)
	}
	table.Comment = p.comment()
	p.refuse("", "PARTITION BY")
	table.Distribution, table.HashColumns = p.distribution()
	p.refuse("in CREATE TABLE", "ROLLUP")
	if p.accept("ORDER", "BY") {
		table.SortKey = parenthesized(p, p.name)
	}
	if p.accept("PROPERTIES") {
		table.Properties = parenthesized(p, p.property)
	}
	p.refuse("in CREATE TABLE", "AS")
	return table
}

func (p *parser) comment() string {
	if !p.accept("COMMENT") {
		return ""
	}
	p.accept("=")
	return p.text()
}

// distribution returns the clause as typed, and the columns that it names.
func (p *parser) distribution() (clause string, columns []Name) {
	start := p.token.start
	if !p.accept("DISTRIBUTED", "BY") {
		return "", nil
	}
	if !p.accept("RANDOM") {
		p.expect("HASH")
		columns = parenthesized(p, p.name)
	}
	if p.accept("BUCKETS") {
		p.size("the number of buckets", 1, 1<<20)
	}
	return p.source[start:p.previousEnd], columns
}

func (p *parser) columnDefinition() ColumnDefinition {
	p.refuse("inside the column list", "PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CONSTRAINT", "INDEX")
	column := ColumnDefinition{At: p.here()}
	column.Name = p.identifier()
	column.Type = p.columnType()
	for !p.is(",") && !p.is(")") {
		p.refuse("on a column", "AUTO_INCREMENT", "AS", "PRIMARY KEY", "UNIQUE", "REFERENCES", "UNSIGNED", "SUM", "MIN", "MAX",
			"REPLACE", "REPLACE_IF_NOT_NULL", "ON UPDATE", "COLLATE", "CHARACTER SET")
		switch {
		case p.accept("NOT", "NULL"):
			column.NotNull = true
		case p.accept("NULL"):
			column.Nullable = true
		case p.accept("DEFAULT"):
			p.columnDefault(&column.Column)
		case p.is("COMMENT"):
			column.Comment = p.comment()
		default:
			p.unexpected("',' or ')'")
		}
	}
	return column
}

func (p *parser) columnDefault(column *catalog.Column) {
	if p.accept("CURRENT_TIMESTAMP") {
		p.accept("(", ")")
		column.DefaultNow = true
		return
	}
	start := *p
	literal, ok := p.unary().(*Literal)
	if !ok {
		start.unsupported("an expression as a DEFAULT")
	}
	if literal.Value.Valid {
		column.Default = new(types.Text(literal.Type, literal.Value))
	}
}

var typeNames = map[string]types.Type{
	"boolean": {Kind: types.Boolean}, "bool": {Kind: types.Boolean},
	"tinyint": {Kind: types.TinyInt}, "smallint": {Kind: types.SmallInt},
	"int": {Kind: types.Int}, "integer": {Kind: types.Int},
	"bigint": {Kind: types.BigInt}, "largeint": {Kind: types.LargeInt},
	"float": {Kind: types.Float}, "double": {Kind: types.Double},
	"decimal": types.DecimalOf(10, 0), "numeric": types.DecimalOf(10, 0), "number": types.DecimalOf(10, 0),
	"decimal32": types.DecimalOf(9, 0), "decimal64": types.DecimalOf(18, 0), "decimal128": types.DecimalOf(38, 0),
	"char": {Kind: types.Char, Length: 1}, "varchar": {Kind: types.Varchar, Length: 1},
	"string": {Kind: types.Varchar, Length: types.StringBytes}, "text": {Kind: types.Varchar, Length: types.StringBytes},
	"date": {Kind: types.Date}, "datetime": {Kind: types.Datetime},
}

func (p *parser) columnType() types.Type {
	if p.token.kind != tokenWord {
		p.unexpected("a type")
	}
	t, known := typeNames[strings.ToLower(p.token.text)]
	if !known {
		p.unsupported("the type " + strings.ToUpper(p.token.text))
	}
	p.advance()
	if t.Kind == types.Double {
		p.accept("PRECISION")
	}
	if !p.accept("(") {
		return t
	}
	switch {
	case t.Kind == types.Decimal:
		t.Precision = uint8(p.size("the precision", 1, types.MaxPrecision))
		if p.accept(",") {
			t.Scale = uint8(p.size("the scale", 0, int(t.Precision)))
		}
	case t.Kind == types.Char:
		t.Length = int32(p.size("the length", 1, types.MaxCharBytes))
	case t.Kind == types.Varchar:
		t.Length = int32(p.size("the length", 1, types.MaxVarcharBytes))
	case t.IsInteger():
		p.size("the display width", 0, 255)
	default:
		p.unsupported("a size on " + strings.ToUpper(t.String()))
	}
	p.expect(")")
	return t
}

func (p *parser) size(what string, least, most int) int {
	n, err := strconv.Atoi(p.token.text)
	if p.token.kind != tokenNumber || err != nil || n < least || n > most {
		p.fail(fault.Invalid, "%s must be a number from %d to %d", what, least, most)
	}
	p.advance()
	return n
}

func (p *parser) createView(view *CreateView) Statement {
	if p.is("(") {
		view.Columns = parenthesized(p, func() string {
			name := p.identifier()
			p.comment()
			return name
		})
	}
	for !p.accept("AS") {
		p.refuse("on a view", "REFRESH", "PARTITION BY", "SECURITY")
		switch {
		case p.is("COMMENT"):
			view.Comment = p.comment()
		case view.Materialized && p.is("DISTRIBUTED") && p.nextIs("BY"):
			p.distribution()
		case view.Materialized && p.accept("ORDER", "BY"):
			parenthesized(p, p.name)
		case view.Materialized && p.accept("PROPERTIES"):
			view.Properties = parenthesized(p, p.property)
		default:
			p.unexpected("'AS'")
		}
	}
	start := p.token.start
	view.Query = p.query()
	view.Text = p.source[start:p.previousEnd]
	return view
}
