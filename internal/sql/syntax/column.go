package syntax

import (
	"strconv"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/types"
)

var aggregations = []string{"SUM", "MIN", "MAX", "REPLACE", "REPLACE_IF_NOT_NULL", "HLL_UNION", "BITMAP_UNION", "PERCENTILE_UNION"}

func (p *parser) columnDefinition() ColumnDefinition {
	column := ColumnDefinition{At: p.here()}
	if column.Name = p.identifier(); p.is(",") || p.is(")") {
		return column
	}
	column.Type = p.columnType()
	for p.columnAttribute(&column) || p.columnValue(&column) || p.textOptions() {
		continue
	}
	return column
}

func (p *parser) columnAttribute(column *ColumnDefinition) bool {
	p.refuseConstraint()
	p.refuse("on a column", "ZEROFILL")
	if aggregation := p.acceptAny(aggregations...); aggregation != "" {
		column.Aggregation = aggregation
		return true
	}
	switch {
	case p.accept("NOT", "NULL"):
		column.NotNull = true
	case p.accept("NULL"):
		column.Nullable = true
	case p.accept("UNSIGNED"):
		// The next wider type holds every value.
		if column.Type.Kind == types.LargeInt {
			p.unsupported("LARGEINT UNSIGNED")
		}
		if !column.Unsigned && column.Type.IsInteger() {
			column.Type.Kind++
		}
		column.Unsigned = true
	case p.accept("SIGNED"):
	case p.accept("PRIMARY", "KEY"):
		column.Primary = true
	case p.accept("KEY"):
		column.Key = true
	case p.is("COMMENT"):
		column.Comment = p.comment()
	case p.accept("FIRST"):
		column.First = true
	case p.accept("AFTER"):
		column.After = new(p.name())
	default:
		return false
	}
	return true
}

// columnValue reads a clause that says where a column's values come from, if one comes.
func (p *parser) columnValue(column *ColumnDefinition) bool {
	switch {
	case p.accept("AUTO_INCREMENT"):
		column.AutoIncrement = true
	case p.accept("ON", "UPDATE"):
		_, column.OnUpdate = p.keptExpr(p.primary)
	case p.accept("AS"), p.accept("GENERATED", "ALWAYS", "AS"):
		_, column.Generated = p.keptExpr(p.expr)
		p.acceptAny("STORED", "VIRTUAL")
	case p.is("DEFAULT") && !p.nextIs("CHARSET") && !p.nextIs("CHARACTER"):
		p.advance()
		e, text := p.keptExpr(p.unary)
		if literal, ok := e.(*Literal); !ok || literal.Type.Kind == types.Varbinary {
			column.DefaultExpression = text
		} else if literal.Value.Valid {
			column.Default = new(types.Text(literal.Type, literal.Value))
		}
	default:
		return false
	}
	return true
}

// keptExpr reads an expression, and returns its text too for a definition to keep.
func (p *parser) keptExpr(read func() Expr) (Expr, string) {
	start := *p
	e := read()
	text := p.since(start.token.start)
	if p.parameters > start.parameters || p.mode&PipesAsConcat != 0 && strings.Contains(text, "||") {
		start.unsupported("a parameter, or || as concat, in a table's definition")
	}
	return e, text
}

var (
	longText = types.Type{Kind: types.Varchar, Length: types.MaxVarcharBytes}
	longBlob = types.Type{Kind: types.Varbinary, Length: types.MaxVarcharBytes}
)

var typeNames = map[string]types.Type{
	"boolean": {Kind: types.Boolean}, "bool": {Kind: types.Boolean},
	"tinyint": {Kind: types.TinyInt}, "smallint": {Kind: types.SmallInt},
	"int": {Kind: types.Int}, "integer": {Kind: types.Int}, "mediumint": {Kind: types.Int},
	"bigint": {Kind: types.BigInt}, "largeint": {Kind: types.LargeInt},
	"float": {Kind: types.Float}, "double": {Kind: types.Double}, "real": {Kind: types.Double},
	"decimal": types.DecimalOf(10, 0), "numeric": types.DecimalOf(10, 0), "number": types.DecimalOf(10, 0), "decimalv2": types.DecimalOf(27, 9),
	"decimal32": types.DecimalOf(9, 0), "decimal64": types.DecimalOf(18, 0), "decimal128": types.DecimalOf(38, 0),
	"char": {Kind: types.Char, Length: 1}, "varchar": {Kind: types.Varchar, Length: 1},
	"string": {Kind: types.Varchar, Length: types.StringBytes}, "text": {Kind: types.Varchar, Length: types.StringBytes},
	"tinytext": {Kind: types.Varchar, Length: types.MaxCharBytes}, "mediumtext": longText, "longtext": longText,
	"binary": longBlob, "varbinary": longBlob, "blob": longBlob, "tinyblob": longBlob, "mediumblob": longBlob, "longblob": longBlob,
	"date": {Kind: types.Date}, "datetime": {Kind: types.Datetime}, "timestamp": {Kind: types.Datetime},
	"json": {Kind: types.JSON}, "bitmap": {Kind: types.Bitmap}, "hll": {Kind: types.HLL}, "percentile": {Kind: types.Percentile},
}

func (p *parser) columnType() types.Type {
	if p.token.kind != tokenWord {
		p.unexpected("a type")
	}
	if p.nextIs("<") {
		return p.nestedType()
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
		if t.Precision, t.Scale = uint8(p.size("the precision", 1, types.MaxPrecision)), 0; p.accept(",") {
			t.Scale = uint8(p.size("the scale", 0, int(t.Precision)))
		}
	case t.Kind == types.Char:
		t.Length = int32(p.size("the length", 1, types.MaxCharBytes))
	case t.Length > 0:
		t.Length = int32(p.size("the length", 1, types.MaxVarcharBytes))
	case t.IsInteger():
		p.size("the display width", 0, 255)
	case t.Kind == types.Datetime:
		p.size("the number of digits", 0, 6)
	default:
		p.unsupported("a size on " + strings.ToUpper(t.String()))
	}
	p.expect(")")
	return t
}

func (p *parser) nestedType() (t types.Type) {
	defer p.restoreDepth(p.depth)
	p.descend()
	switch {
	case p.accept("ARRAY", "<"):
		t = types.ArrayOf(p.columnType())
	case p.accept("MAP", "<"):
		key := p.columnType()
		if p.expect(","); !key.IsScalar() {
			p.fail(fault.Invalid, "the keys of a map cannot be %s values", key)
		}
		t = types.MapOf(key, p.columnType())
	default:
		p.expect("STRUCT", "<")
		names := map[string]bool{}
		t = types.StructOf(list(p, func() types.Field {
			if names[strings.ToLower(p.token.text)] {
				p.fail(fault.DuplicateColumn, "Duplicate field name '%s'", p.token.text)
			}
			names[strings.ToLower(p.token.text)] = true
			return types.Field{Name: p.word(), Type: p.columnType()}
		})...)
	}
	if t.Depth() > types.MaxNesting || t.Has(types.Type.IsSketch) {
		p.fail(fault.Invalid, "a nested type may have at most %d levels, and no BITMAP, HLL or PERCENTILE", types.MaxNesting)
	}
	p.expect(">")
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
