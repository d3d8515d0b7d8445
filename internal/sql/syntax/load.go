package syntax

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
)

// Mapping says how the fields of a text become rows.
type Mapping struct {
	// Fields names those of a record, in order. It is nil for the table's columns.
	Fields []Name
	Set    []Assignment
	Where  Expr
}

// Load adds the rows of a text to a table. It is LOAD DATA LOCAL INFILE, or stands for a Stream Load or a batch of a routine load.
type Load struct {
	At
	Table TableName
	Mapping
	Format format.Options
	// File is the client's name for the text. Verb is what a taken key does: REPLACE, IGNORE, or INSERT for what that does.
	File, Verb string
	// Partial leaves the columns that are not named as they are. With MergeCondition, a row replaces only one that has no more in that column.
	Partial        bool
	MergeCondition string
	// Lenient makes NULL of a field that does not convert. Tolerance is the share of the rows that may be rejected.
	Lenient   bool
	Tolerance float64
	// Zone is that of the mapping's functions; empty for the session's.
	Zone string
}

// NewLoad returns a load with the options that StarRocks starts with, but for strict_mode.
func NewLoad(table Name) *Load {
	return &Load{Table: TableName{Name: table}, Format: format.Default, Verb: "REPLACE"}
}

// Option takes an option by its name in Stream Load. It returns false for any other name.
func (l *Load) Option(name, value string) (known bool, err error) {
	switch name {
	case "columns":
		err = parsePart(value, func(p *parser) { p.mapped(&l.Mapping) })
	case "where":
		err = parsePart(value, func(p *parser) { l.Where = p.expr() })
	case "partitions", "temporary_partitions":
		l.Table.Partitions.Temporary = name != "partitions"
		err = parsePart(value, func(p *parser) { l.Table.Partitions.Names = list(p, p.name) })
	case "max_filter_ratio":
		if l.Tolerance, err = strconv.ParseFloat(value, 64); err == nil && !(l.Tolerance >= 0 && l.Tolerance <= 1) {
			err = errors.New("it must be from 0 to 1")
		}
	case "strict_mode":
		l.Lenient, err = strconv.ParseBool(value)
		l.Lenient = !l.Lenient
	case "partial_update":
		l.Partial, err = strconv.ParseBool(value)
	case "merge_condition":
		l.MergeCondition = strings.Trim(value, "`")
	case "timezone":
		l.Zone = value
	default:
		return l.Format.Set(name, value)
	}
	return true, format.BadOption(name, value, err)
}

// parsePart parses a text that is all of one rule, or else blank.
func parsePart(text string, rule func(*parser)) (err error) {
	defer recoverFailure(&err)
	p := &parser{source: text, binary: !utf8.ValidString(text)}
	if p.advance(); p.token.kind != tokenEnd {
		rule(p)
	}
	if p.token.kind != tokenEnd || p.parameters > 0 {
		p.unexpected("nothing more")
	}
	return nil
}

// mapped reads a list of fields and assignments.
func (p *parser) mapped(m *Mapping) {
	list(p, func() bool {
		name := Name{At: p.here()}
		if p.accept("@") {
			name.Parts = []string{"@" + strings.ToLower(p.word())}
		} else {
			name.Parts = []string{p.word()}
		}
		if p.accept("=") {
			m.Set = append(m.Set, Assignment{name, p.exprOrDefault()})
		} else {
			m.Fields = append(m.Fields, name)
		}
		return true
	})
}

func (p *parser) loadData(at At) Statement {
	if !p.accept("DATA") {
		p.refuseObject("LOAD")
	}
	if p.acceptAny("LOW_PRIORITY", "CONCURRENT"); !p.accept("LOCAL", "INFILE") {
		p.unsupported("LOAD DATA without LOCAL INFILE; the server's own files are for FILES(), and that")
	}
	l := NewLoad(Name{})
	l.At, l.File, l.Verb = at, p.text(), cmp.Or(p.acceptAny("REPLACE", "IGNORE"), "INSERT")
	p.expect("INTO", "TABLE")
	if l.Table = p.tableName(); p.accept("CHARACTER", "SET") {
		if name := strings.ToLower(p.option()); !strings.HasPrefix(name, "utf8") && name != "binary" {
			p.unsupported("the character set " + name)
		}
	}
	p.layout(&l.Format)
	if p.accept("IGNORE") {
		p.setOption(&l.Format, "skip_header", p.option())
		p.acceptAny("LINES", "ROWS")
	}
	if p.accept("(") {
		p.mapped(&l.Mapping)
		p.expect(")")
	}
	if p.accept("SET") {
		l.Set = append(l.Set, list(p, p.assignment)...)
	}
	return l
}

func (p *parser) setOption(o *format.Options, name, value string) {
	if _, err := o.Set(name, value); err != nil {
		panic(failure{fault.Place(err, p.previousEnd)})
	}
}

// layout reads the FIELDS and LINES of LOAD DATA.
func (p *parser) layout(o *format.Options) {
	o.Escape, o.Sequences = '\\', true
	literally := func(name string) { p.setOption(o, name, strings.ReplaceAll(p.text(), `\`, `\\`)) }
	for more := p.acceptAny("FIELDS", "COLUMNS") != ""; more; {
		switch p.accept("OPTIONALLY"); {
		case p.accept("TERMINATED", "BY"):
			literally("column_separator")
		case p.accept("ENCLOSED", "BY"):
			literally("enclose")
		case p.accept("ESCAPED", "BY"):
			literally("escape")
		default:
			more = false
		}
	}
	if p.accept("LINES") {
		p.refuse("in LOAD DATA", "STARTING BY")
		p.expect("TERMINATED", "BY")
		literally("row_delimiter")
	}
}

// Export is INSERT INTO FILES().
type Export struct {
	*Files
	Query *Query
}
