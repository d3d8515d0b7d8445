package syntax

import (
	"regexp"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
)

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenWord             // a keyword or a bare name
	tokenQuoted           // a name in backticks
	tokenString
	tokenNumber
	tokenSymbol
)

// token is the text in [start, end). Quotes and escapes are gone from text.
type token struct {
	kind       tokenKind
	text       string
	start, end int
}

// lexer is a value, so a copy can look ahead.
type lexer struct {
	source string
	at     int
	// executable is set inside /*! ... */, whose content is part of the statement.
	executable bool
	// hints are the offsets of the SET_VAR hints so far.
	hints []int
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func isWordByte(c byte) bool {
	return c|0x20-'a' < 26 || isDigit(c) || c == '_' || c == '$' || c >= 0x80
}

func (l *lexer) byteAt(offset int) byte {
	if l.at+offset < len(l.source) {
		return l.source[l.at+offset]
	}
	return 0
}

func (l *lexer) skip(while func(byte) bool) {
	for l.at < len(l.source) && while(l.source[l.at]) {
		l.at++
	}
}

func (l *lexer) skipBlanks() error {
	for {
		switch c := l.byteAt(0); {
		case c == ' ' || (c >= '\t' && c <= '\r'):
			l.at++
		case c == '#' || (c == '-' && l.byteAt(1) == '-'):
			l.skip(func(c byte) bool { return c != '\n' })
		case c == '/' && l.byteAt(1) == '*' && l.byteAt(2) == '!':
			l.at, l.executable = l.at+3, true
			l.skip(isDigit)
		case c == '*' && l.byteAt(1) == '/' && l.executable:
			l.at, l.executable = l.at+2, false
		case c == '/' && l.byteAt(1) == '*':
			comment, _, closed := strings.Cut(l.source[l.at+2:], "*/")
			if !closed {
				return fault.At(l.at, fault.Syntax, "syntax error: the comment is never closed")
			}
			if strings.HasPrefix(comment, "+") {
				for _, hint := range setVar.FindAllStringIndex(comment, -1) {
					l.hints = append(l.hints, l.at+2+hint[0])
				}
			}
			l.at += len(comment) + 4
		default:
			return nil
		}
	}
}

var setVar = regexp.MustCompile(`(?i)\bSET_VAR\s*\(`)

var longSymbols = []string{"<=>", "->>", "<=", ">=", "<>", "!=", "&&", "||", "@@", "->", ":="}

func (l *lexer) next() (token, error) {
	if err := l.skipBlanks(); err != nil {
		return token{}, err
	}
	start, kind := l.at, tokenSymbol
	switch c := l.byteAt(0); {
	case l.at == len(l.source):
		kind = tokenEnd
	case c == '\'' || c == '"':
		return l.quoted(tokenString, c)
	case c == '`':
		return l.quoted(tokenQuoted, c)
	case isDigit(c) || (c == '.' && isDigit(l.byteAt(1)) && !l.followsName()):
		kind = l.number()
	case isWordByte(c):
		l.skip(isWordByte)
		kind = tokenWord
	case c == ',' || c == '(' || c == ')':
		l.at++
	default:
		l.symbol()
	}
	return token{kind, l.source[start:l.at], start, l.at}, nil
}

func (l *lexer) followsName() bool {
	return l.at > 0 && (isWordByte(l.source[l.at-1]) || l.source[l.at-1] == '`')
}

func (l *lexer) symbol() {
	for _, symbol := range longSymbols {
		if strings.HasPrefix(l.source[l.at:], symbol) {
			l.at += len(symbol)
			return
		}
	}
	l.at++
}

// number scans a number, or a name that starts with digits.
func (l *lexer) number() tokenKind {
	l.skip(isDigit)
	whole := l.byteAt(0) != '.'
	if !whole {
		l.at++
		l.skip(isDigit)
	}
	if sign := l.byteAt(1); l.byteAt(0)|0x20 == 'e' && (isDigit(sign) || (sign == '+' || sign == '-') && isDigit(l.byteAt(2))) {
		l.at += 2
		l.skip(isDigit)
	} else if whole && isWordByte(l.byteAt(0)) {
		l.skip(isWordByte)
		return tokenWord
	}
	return tokenNumber
}

// LIKE needs to see the backslash before % and _.
var escapes = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}

func (l *lexer) quoted(kind tokenKind, quote byte) (token, error) {
	start := l.at
	var text strings.Builder
	l.at++
	for plain := l.at; l.at < len(l.source); l.at++ {
		c, following := l.source[l.at], l.byteAt(1)
		if c == quote && following != quote {
			rest := l.source[plain:l.at]
			l.at++
			if text.Len() > 0 {
				rest = text.String() + rest
			}
			return token{kind, rest, start, l.at}, nil
		}
		if c == quote || (c == '\\' && kind == tokenString) {
			text.WriteString(l.source[plain:l.at])
			if escaped, ok := escapes[following]; ok {
				text.WriteString(escaped)
			} else {
				text.WriteByte(following)
			}
			l.at++
			plain = l.at + 1
		}
	}
	return token{}, fault.At(start, fault.Syntax, "syntax error: the quote %c is never closed", quote)
}

// Split cuts text into the statements that end in a semicolon, and the rest.
// Statements and a rest that hold only blanks and comments are left out.
func Split(text string) (statements []string, rest string) {
	l := lexer{source: text}
	start, empty := 0, true
	for {
		next, err := l.next()
		switch {
		case err == nil && next.kind == tokenEnd && empty:
			return statements, ""
		case err != nil || next.kind == tokenEnd:
			return statements, strings.TrimLeft(text[start:], " \t\r\n")
		case next.kind == tokenSymbol && next.text == ";":
			if !empty {
				statements = append(statements, strings.TrimSpace(text[start:next.start]))
			}
			start, empty = next.end, true
		default:
			empty = false
		}
	}
}
