package external

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/types"
)

// maxTypeDepth is past what Freshet's types can hold, and bounds the parser's recursion.
const maxTypeDepth = 2 * types.MaxNesting

var hiveKinds = map[string]types.Kind{
	"boolean": types.Boolean, "tinyint": types.TinyInt, "smallint": types.SmallInt, "int": types.Int, "integer": types.Int, "bigint": types.BigInt,
	"float": types.Float, "double": types.Double, "double precision": types.Double, "string": types.Varchar, "binary": types.Varbinary,
	"date": types.Date, "timestamp": types.Datetime, "timestamp_ntz": types.Datetime, "timestamp with local time zone": types.Datetime,
}

// typeParser reads what is left of a type as a metastore spells it.
type typeParser struct {
	rest   string
	failed bool
}

// parseHiveType gives the Null type to what Freshet lacks, and to what is no type.
func parseHiveType(text string) *field {
	p := typeParser{rest: text}
	if f := p.field(0); !p.failed && p.rest == "" {
		return f
	}
	return &field{}
}

func (p *typeParser) until(marks string) string {
	end := strings.IndexAny(p.rest, marks)
	if end < 0 {
		end = len(p.rest)
	}
	word := p.rest[:end]
	p.rest = p.rest[end:]
	return strings.TrimSpace(word)
}

func (p *typeParser) accept(mark string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimSpace(p.rest), mark)
	return found
}

func (p *typeParser) expect(mark string) { p.failed = !p.accept(mark) || p.failed }

func (p *typeParser) number(least, most int) int {
	n, err := strconv.Atoi(p.until(",)"))
	p.failed = p.failed || err != nil || n < least || n > most
	return n
}

func (p *typeParser) field(depth int) *field {
	switch name := strings.ToLower(p.until("<>(),")); name {
	case "array":
		return p.nested(types.Array, 1, depth)
	case "map":
		return p.nested(types.Map, 2, depth)
	case "struct":
		return p.nested(types.Struct, 0, depth)
	case "decimal", "numeric":
		precision, scale := 10, 0
		if p.accept("(") {
			if precision = p.number(1, types.MaxPrecision); p.accept(",") {
				scale = p.number(0, precision)
			}
			p.expect(")")
		}
		return &field{of: types.DecimalOf(precision, scale)}
	case "char", "varchar":
		p.expect("(")
		defer p.expect(")")
		// Hive counts characters, and Freshet bytes.
		return &field{of: types.Type{Kind: types.Varchar, Length: int32(utf8.UTFMax * p.number(1, 1<<16))}, padded: name == "char"}
	default:
		return &field{of: types.Of(hiveKinds[name]), instant: strings.HasSuffix(name, "zone")}
	}
}

// nested reads so many inner types, or for 0 any number with their names.
func (p *typeParser) nested(kind types.Kind, count, depth int) *field {
	f, names := &field{}, []string(nil)
	p.expect("<")
	for more := depth < maxTypeDepth; more && !p.failed; more = p.accept(",") {
		if count == 0 {
			names = append(names, strings.Trim(p.until(":"), "`"))
			p.expect(":")
		}
		if f.inner = append(f.inner, p.field(depth+1)); count == 0 {
			f.inner[len(f.inner)-1].names = names[len(names)-1:]
		}
	}
	if p.expect(">"); p.failed || count > 0 && len(f.inner) != count {
		p.failed = true
		return f
	}
	return f.nest(kind, names...)
}
