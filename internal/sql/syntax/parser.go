// Package syntax parses the text of a statement into a tree.
package syntax

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/fault"
)

// MaxDepth bounds the nesting of a statement. Each link in a chain of binary
// operators, other than AND and OR, is a level.
const MaxDepth = 200

// parser descends recursively. A rule that fails panics with a failure, which Parse recovers.
type parser struct {
	lexer
	token       token
	previousEnd int
	depth       int
	parameters  int
	mode        Mode
	uncached    bool
	// binary is set if the text is not all UTF-8, which only a string need not be.
	binary  bool
	secrets []token
}

type failure struct{ err error }

// Parsed is a whole statement.
type Parsed struct {
	Statement Statement
	// Parameters counts its question marks.
	Parameters int
	// Hints, if not nil, sets variables for this statement alone.
	Hints *Set
	// Redacted is the text with *** for each password and key.
	Redacted string
}

// Mode has the parts of sql_mode that change what a statement means.
type Mode uint8

// The modes.
const (
	PipesAsConcat Mode = 1 << iota
	SortNullsLast
	// LooseGroups is the absence of ONLY_FULL_GROUP_BY.
	LooseGroups
)

func recoverFailure(err *error) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = cause.err
	default:
		panic(cause)
	}
}

// ParseExpression parses an expression that a definition keeps.
func ParseExpression(text string) (e Expr, err error) {
	defer recoverFailure(&err)
	p := parser{source: text}
	p.advance()
	return p.expr(), nil
}

// Parse parses one statement.
func Parse(text string, mode Mode) (parsed Parsed, err error) {
	defer recoverFailure(&err)
	p := parser{source: text, mode: mode, binary: !utf8.ValidString(text)}
	if p.advance(); p.token.kind == tokenEnd && strings.TrimSpace(text) != "" {
		return Parsed{Statement: &Inert{}, Redacted: text}, nil
	}
	parsed.Statement = p.statement()
	for p.accept(";") {
		if p.token.kind != tokenEnd && !p.is(";") {
			p.fail(fault.Syntax, "syntax error: send one statement at a time")
		}
	}
	if query, ok := parsed.Statement.(*Query); ok {
		query.Uncached = p.uncached
	}
	if p.token.kind != tokenEnd {
		p.unexpected("the end of the statement")
	}
	parsed.Parameters, parsed.Hints, parsed.Redacted = p.parameters, p.setVarHints(), p.redacted()
	return parsed, nil
}

func (p *parser) setVarHints() *Set {
	if p.hints == nil {
		return nil
	}
	set := &Set{At: At(p.hints[0])}
	for _, offset := range p.hints {
		hint := &parser{source: p.source, at: offset}
		hint.advance()
		hint.expect("SET_VAR")
		set.Settings = slices.Concat(set.Settings, slices.Concat(parenthesized(hint, hint.settings)...))
	}
	return set
}

func (p *parser) here() At { return At(p.token.start) }

func (p *parser) advance() token {
	current := p.token
	next, err := p.next()
	if err != nil {
		panic(failure{err})
	}
	if p.binary && next.kind != tokenString {
		checkEncoding(next)
	}
	p.token, p.previousEnd = next, current.end
	return current
}

func checkEncoding(t token) {
	if !utf8.ValidString(t.text) {
		panic(failure{fault.At(t.start, fault.BadValue, "the statement is not valid UTF-8")})
	}
}

// since returns the text from an offset to the end of the last token, for a definition to keep.
func (p *parser) since(start int) string {
	text := p.source[start:p.previousEnd]
	checkEncoding(token{text: text, start: start})
	if last := len(p.secrets) - 1; last >= 0 && p.secrets[last].start >= start {
		panic(failure{fault.At(p.secrets[last].start, fault.Invalid, "a definition is stored and shown as typed, and so cannot hold a password or a key")})
	}
	// The text may start or end inside an executable comment, as that of a dumped view does.
	var kept strings.Builder
	for l, end := (lexer{source: text, executable: true}), 0; ; l.executable = true {
		next, err := l.next()
		if err != nil || next.kind == tokenEnd {
			return kept.String()
		}
		if gap := text[end:next.start]; strings.Contains(gap, "*/") {
			kept.WriteByte(' ')
		} else {
			kept.WriteString(gap)
		}
		kept.WriteString(text[next.start:next.end])
		end = next.end
	}
}

// peek returns the token after the current one; the end where it is malformed.
func (p *parser) peek() token {
	ahead := p.lexer
	next, _ := ahead.next()
	return next
}

// is reports whether the token is a symbol or a keyword, given in upper case.
func (t *token) is(text string) bool {
	return len(t.text) == len(text) &&
		(t.kind == tokenSymbol && t.text == text || t.kind == tokenWord && strings.EqualFold(t.text, text))
}

func (p *parser) is(text string) bool { return p.token.is(text) }

func (p *parser) nextIs(text string) bool {
	next := p.peek()
	return next.is(text)
}

// accept consumes a sequence of tokens if all of it is there.
func (p *parser) accept(sequence ...string) bool {
	if !p.is(sequence[0]) {
		return false
	}
	before := *p
	for _, text := range sequence {
		if !p.is(text) {
			*p = before
			return false
		}
		p.advance()
	}
	return true
}

// acceptAny consumes and returns the first of the choices that is there.
func (p *parser) acceptAny(choices ...string) string {
	for _, choice := range choices {
		if p.accept(choice) {
			return choice
		}
	}
	return ""
}

func (p *parser) expect(sequence ...string) {
	for _, text := range sequence {
		if !p.accept(text) {
			p.unexpected("'" + text + "'")
		}
	}
}

func (p *parser) fail(class fault.Class, format string, args ...any) {
	panic(failure{fault.At(p.token.start, class, format, args...)})
}

func (p *parser) unexpected(wanted string) {
	if p.token.kind == tokenEnd {
		p.fail(fault.Syntax, "syntax error: expected %s, but the statement ends", wanted)
	}
	p.fail(fault.Syntax, "syntax error: expected %s, found '%.40s'", wanted, p.source[p.token.start:p.token.end])
}

func (p *parser) unsupported(feature string) {
	p.fail(fault.Unsupported, "%s is not supported", feature)
}

// refuse fails if the text goes on with one of the phrases, which are valid in
// the dialect but not implemented. context is how the message goes on to place it.
func (p *parser) refuse(context string, phrases ...string) {
	if p.token.kind == tokenEnd {
		return
	}
	for _, phrase := range phrases {
		if first, _, _ := strings.Cut(phrase, " "); p.is(first) {
			if ahead := *p; ahead.accept(strings.Fields(phrase)...) {
				p.unsupported(strings.TrimSpace(phrase + " " + context))
			}
		}
	}
}

// descend enters a level of nesting. The caller restores p.depth.
func (p *parser) descend() {
	if p.depth++; p.depth > MaxDepth {
		p.fail(fault.Limit, "the statement is nested more than %d levels deep", MaxDepth)
	}
}

func (p *parser) restoreDepth(depth int) { p.depth = depth }

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// reserved words cannot be bare names.
var reserved = wordSet(`all and as asc between bitshiftleft bitshiftright bitshiftrightlogical by case create cross default delete desc distinct div drop else except
	exists false for from full group having in inner insert intersect into is join lateral left like limit minus natural not
	null on or order outer over partition qualify regexp right rlike select set table then true union update using values
	when where window with xor`)

// Reserved lists the words that cannot be bare names.
func Reserved() []string { return slices.Sorted(maps.Keys(reserved)) }

func (t *token) isName() bool {
	if t.kind != tokenWord {
		return t.kind == tokenQuoted
	}
	return !reserved[strings.ToLower(t.text)]
}

func (p *parser) identifier() string {
	if !p.token.isName() {
		p.unexpected("a name")
	}
	return p.word()
}

// word reads an identifier where even a reserved word can only be one.
func (p *parser) word() string {
	if p.token.kind != tokenWord && p.token.kind != tokenQuoted || p.token.text == "" {
		p.unexpected("a name")
	}
	return p.advance().text
}

func (p *parser) name() Name {
	name := Name{p.here(), []string{p.identifier()}}
	for p.is(".") && !p.nextIs("*") {
		p.advance()
		name.Parts = append(name.Parts, p.word())
	}
	return name
}

func (p *parser) text() string {
	if p.token.kind != tokenString {
		p.unexpected("a string")
	}
	checkEncoding(p.token)
	return p.advance().text
}

// option reads [=] and a word, a string or a number.
func (p *parser) option() string {
	if p.accept("="); p.token.kind == tokenString {
		return p.text()
	}
	if p.token.kind == tokenNumber {
		return p.advance().text
	}
	return p.word()
}

// list reads items separated by commas.
func list[T any](p *parser, item func() T) []T {
	items := []T{item()}
	for p.accept(",") {
		items = append(items, item())
	}
	return items
}

// parenthesized reads a list in parentheses.
func parenthesized[T any](p *parser, item func() T) []T {
	p.expect("(")
	items := list(p, item)
	p.expect(")")
	return items
}

func (p *parser) property() Property {
	property := Property{At: p.here(), Key: p.text()}
	p.expect("=")
	property.Value = p.propertyValue(property.Key)
	return property
}

func (p *parser) properties() []Property {
	if !p.accept("PROPERTIES") || p.accept("(", ")") {
		return nil
	}
	return parenthesized(p, p.property)
}
