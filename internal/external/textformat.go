package external

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/types"
)

// innerSeparators follow the three that a table can choose, for ever deeper levels of nesting.
const innerSeparators = "\x04\x05\x06\x07\x08\x0b\x0e\x0f\x10\x11\x12\x13\x14\x15\x16\x17\x18\x19\x1a\x1c\x1d\x1e\x1f"

// textFormat says how a line is read, as by Hive's LazySimpleSerDe or, if quote is set, its OpenCSVSerde.
type textFormat struct {
	// separators has one for each level of nesting.
	separators, null, quote, escape string
	// takesRest gives the last column all that is left of a line. escapesLines makes \n and \r the ends of lines.
	takesRest, escapesLines bool
	skip                    int
}

func newTextFormat(quoted bool, parameter func(name string) (string, bool)) (*textFormat, error) {
	get := func(name string) string { value, _ := parameter(name); return value }
	// A separator is a character, or its number.
	mark := func(otherwise string, names ...string) string {
		for _, name := range names {
			value := get(name)
			if number, err := strconv.ParseInt(value, 10, 8); err == nil && !quoted {
				return string([]byte{byte(number)})
			} else if character, _ := utf8.DecodeRuneInString(value); value != "" {
				return string([]byte{byte(character)})
			}
		}
		return otherwise
	}
	t := &textFormat{
		separators: mark("\x01", "field.delim", "serialization.format") + mark("\x02", "collection.delim", "colelction.delim") + mark("\x03", "mapkey.delim") + innerSeparators,
		null:       `\N`, escape: mark("", "escape.delim"),
		takesRest: strings.EqualFold(get("serialization.last.column.takes.rest"), "true"), escapesLines: strings.EqualFold(get("serialization.escape.crlf"), "true"),
	}
	if null, given := parameter("serialization.null.format"); given {
		t.null = null
	}
	if quoted {
		t = &textFormat{separators: mark(",", "separatorChar"), quote: mark(`"`, "quoteChar"), escape: strings.Replace(mark(`\`, "escapeChar"), `"`, `\`, 1)}
	}
	for name, usual := range map[string]string{"skip.footer.line.count": "0", "serialization.encoding": "UTF-8", "textinputformat.record.delimiter": "\n", "timestamp.formats": ""} {
		if value := cmp.Or(get(name), usual); !strings.EqualFold(value, usual) {
			return nil, fmt.Errorf("the property %s = %.40q is not supported", name, value)
		}
	}
	skip, err := strconv.ParseUint(cmp.Or(get("skip.header.line.count"), "0"), 10, 31)
	if t.skip = int(skip); err != nil {
		return nil, fmt.Errorf("the property skip.header.line.count is not a number")
	}
	return t, nil
}

func (t *textFormat) String() string {
	if t == nil {
		return parquetFormat
	}
	return fmt.Sprintf("%#v", *t)
}

// cut returns a text up to the first separator of a level that is not escaped.
func (t *textFormat) cut(text string, level int) (before, after string, found bool) {
	separator := t.separators[min(level, len(t.separators)-1)]
	if t.escape == "" {
		if at := strings.IndexByte(text, separator); at >= 0 {
			return text[:at], text[at+1:], true
		}
		return text, "", false
	}
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case t.escape[0]:
			i++
		case separator:
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

// split appends the first fields of a line, of a table that has so many columns, to a list.
func (t *textFormat) split(fields []string, line string, count, columns int) []string {
	if t.quote != "" {
		return t.splitQuoted(fields, line)
	}
	for more := true; more && len(fields) < count; {
		var text string
		if t.takesRest && len(fields) == columns-1 {
			return append(fields, line)
		}
		text, line, more = t.cut(line, 0)
		fields = append(fields, text)
	}
	return fields
}

// splitQuoted follows opencsv, which keeps a quote in the middle of a field and drops an escape that escapes nothing.
func (t *textFormat) splitQuoted(fields []string, line string) []string {
	var text []byte
	separator, quote, escape := t.separators[0], t.quote[0], t.escape[0]
	inQuotes, inField := false, false
	for i := 0; i < len(line); i++ {
		c, escapable := line[i], (inQuotes || inField) && i+1 < len(line)
		switch {
		case c == escape && escapable && (line[i+1] == quote || line[i+1] == escape), c == quote && escapable && line[i+1] == quote:
			text, inField = append(text, line[i+1]), inField != (c == quote)
			i++
		case c == escape:
		case c == quote:
			if i > 2 && line[i-1] != separator && i+1 < len(line) && line[i+1] != separator {
				if len(text) > 0 && strings.TrimSpace(string(text)) == "" {
					text = text[:0]
				} else {
					text = append(text, c)
				}
			}
			inQuotes, inField = !inQuotes, !inField
		case c == separator && !inQuotes:
			fields, text, inField = append(fields, string(text)), text[:0], false
		default:
			text, inField = append(text, c), true
		}
	}
	if inQuotes || line == "" {
		return fields
	}
	return append(fields, string(text))
}

// value reads a field's text, whose items are apart by the separator of a level. As in Hive, what cannot be read is NULL.
func (t *textFormat) value(text string, of types.Type, level int) types.Value {
	switch {
	case t.quote != "":
		return scalarOf(text, of)
	case text == t.null:
		return types.Value{}
	case of.Kind == types.Map:
		return t.entries(text, of, level)
	case !of.IsNested():
		return scalarOf(t.unescaped(text), of)
	}
	var items []types.Value
	fields := of.Fields()
	for more := text != "" || of.Kind == types.Struct; more && (of.Kind == types.Array || len(items) < len(fields)); {
		var item string
		item, text, more = t.cut(text, level)
		items = append(items, t.value(item, fields[min(len(items), len(fields)-1)].Type, level+1))
	}
	if of.Kind == types.Struct {
		items = append(items, make([]types.Value, len(fields)-len(items))...)
	}
	return types.NewItems(of, items...)
}

// entries keeps the first of the entries that have one key.
func (t *textFormat) entries(text string, of types.Type, level int) types.Value {
	var pairs []types.Value
	keyType, valueType := of.Entry()
	for seen, more := map[types.Value]bool{}, text != ""; more; {
		var pair string
		pair, text, more = t.cut(text, level)
		keyText, valueText, hasValue := t.cut(pair, level+1)
		if key := t.value(keyText, keyType, level+2); key.Valid && !seen[key] {
			if seen[key], pairs = true, append(pairs, key, types.Value{}); hasValue {
				pairs[len(pairs)-1] = t.value(valueText, valueType, level+2)
			}
		}
	}
	made, _ := types.NewMap(of, pairs) // no key is NULL
	return made
}

func (t *textFormat) unescaped(text string) string {
	if t.escape == "" || !strings.Contains(text, t.escape) {
		return text
	}
	plain := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == t.escape[0] && i+1 < len(text) {
			i++
			if c = text[i]; t.escapesLines {
				c = cmp.Or(map[byte]byte{'n': '\n', 'r': '\r'}[c], c)
			}
		}
		plain = append(plain, c)
	}
	return string(plain)
}

// scalarOf reads a value as Hive writes it; NULL if it is none.
func scalarOf(text string, of types.Type) types.Value {
	switch of.Kind {
	case types.Varchar:
		return types.NewString(strings.ToValidUTF8(text, string(utf8.RuneError)))
	case types.Varbinary:
		if plain, err := base64.StdEncoding.DecodeString(text); err == nil {
			return types.NewString(string(plain))
		}
		return types.NewString(text)
	case types.Boolean:
		if isTrue := strings.EqualFold(text, "true"); isTrue || strings.EqualFold(text, "false") {
			return types.NewBool(isTrue)
		}
	case types.Float, types.Double:
		if number, err := strconv.ParseFloat(strings.TrimSpace(text), map[bool]int{true: 32, false: 64}[of.Kind == types.Float]); err == nil {
			return types.NewFloat(number)
		}
	case types.Null, types.Array, types.Map, types.Struct:
	default:
		value, _ := types.Convert(types.NewString(text), varchar, of)
		return value
	}
	return types.Value{}
}
