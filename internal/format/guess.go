package format

import (
	"regexp"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/types"
)

// Guess finds a type that holds each of some fields exactly. The zero value has seen none.
type Guess struct {
	seen family
	// whole and fraction are the most digits that a number had before and after its point, and digits in all.
	whole, fraction, digits int
	wide                    bool
}

type family uint8

const (
	booleans family = 1 << iota
	integers
	decimals
	floats
	dates
	datetimes
	documents
	texts
)

var (
	// A zero or a plus in front makes a code of a number.
	plainNumber   = regexp.MustCompile(`^-?(0|[1-9]\d*)(?:\.(\d+))?([eE][-+]?\d{1,3})?$`)
	plainDatetime = regexp.MustCompile(`^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?Z?)?$`)
	plainBigInt   = types.PlainParser(types.Of(types.BigInt))
	plainDate     = types.PlainParser(types.Of(types.Date))
)

func converts(text string, kind types.Kind) bool {
	_, err := types.Convert(types.NewString(text), types.Of(types.Varchar), types.Of(kind))
	return err == nil
}

// See takes a field of a format. A JSON string may be a date, but never a number.
func (g *Guess) See(field Field, kind Kind) {
	text, mayBeNumber := field.Text, field.Form == Bare || kind == CSV
	var value types.Value
	switch {
	case field.Form <= Null || g.seen&texts != 0:
	case mayBeNumber && plainBigInt(text, &value) && text[0] != '0' && text[0] != '-':
		g.seen, g.whole, g.digits = g.seen|integers, max(g.whole, len(text)), max(g.digits, len(text))
	case plainDate(text, &value):
		g.seen |= dates
	case mayBeNumber && g.seeNumber(text):
	case mayBeNumber && (strings.EqualFold(text, "true") || strings.EqualFold(text, "false")):
		g.seen |= booleans
	case plainDatetime.MatchString(text) && converts(text, types.Datetime):
		if len(text) == len(time.DateOnly) {
			g.seen |= dates
		} else {
			g.seen |= datetimes
		}
	case kind == JSON && field.Form == Bare && (text[0] == '{' || text[0] == '['):
		g.seen |= documents
	default:
		g.seen |= texts
	}
}

func (g *Guess) seeNumber(text string) bool {
	parts := plainNumber.FindStringSubmatch(text)
	if parts == nil || parts[3] != "" && !converts(text, types.Double) {
		return false
	}
	g.digits = max(g.digits, len(strings.TrimLeft(parts[1]+parts[2], "0")))
	switch g.whole, g.fraction = max(g.whole, len(parts[1])), max(g.fraction, len(parts[2])); {
	case parts[3] != "":
		g.seen |= floats
	case parts[2] != "":
		g.seen |= decimals
	default:
		g.seen, g.wide = g.seen|integers, g.wide || !converts(text, types.BigInt)
	}
	return true
}

// IsText reports whether nothing but a string will do, or no field had a value.
func (g *Guess) IsText() bool { return g.Type().IsString() }

// Type returns the type, which is a string if no other will do.
func (g *Guess) Type() types.Type {
	// A number that a double prints has up to doubleDigits, and one that people write up to writtenFraction after its point.
	const doubleDigits, writtenFraction = 17, 9
	switch only := func(families family) bool { return g.seen != 0 && g.seen&^families == 0 }; {
	case only(booleans):
		return types.Of(types.Boolean)
	case only(integers) && !g.wide:
		return types.Of(types.BigInt)
	case only(integers):
	case only(integers|decimals|floats) && (g.seen&floats != 0 || g.fraction > writtenFraction) && g.digits <= doubleDigits && g.whole < doubleDigits-1:
		return types.Of(types.Double)
	case only(integers|decimals) && g.whole+g.fraction <= types.NarrowDigits:
		return types.DecimalOf(types.NarrowDigits, g.fraction)
	case only(integers|decimals) && g.whole+g.fraction <= types.MaxPrecision:
		return types.DecimalOf(types.MaxPrecision, g.fraction)
	case only(dates):
		return types.Of(types.Date)
	case only(dates | datetimes):
		return types.Of(types.Datetime)
	case only(documents):
		return types.Of(types.JSON)
	}
	return types.Type{Kind: types.Varchar, Length: types.MaxVarcharBytes}
}

// Holds reports whether a type that was guessed from other fields holds this one exactly too.
func Holds(t types.Type, field Field, kind Kind) bool {
	if t.IsString() || t.Kind == types.JSON || field.Form <= Null {
		return true
	}
	var g Guess
	g.See(field, kind)
	own := g.Type()
	return own.Kind == t.Kind && own.Scale <= t.Scale || own.Kind == types.Date && t.Kind == types.Datetime ||
		own.Kind == types.BigInt && t.Kind == types.Decimal || own.IsExact() && t.Kind == types.Double && g.digits <= 17 && g.whole < 16
}
