package format

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/types"
)

func isBlank(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t') }

func skipBlanks(text string, at int) int {
	for at < len(text) && isBlank(text[at]) {
		at++
	}
	return at
}

// stringEnd returns the end of the string whose content starts at an offset, or -1, and whether it needs decoding or checking.
func stringEnd(text string, at int) (end int, special bool) {
	for ; at < len(text); at++ {
		// The lowest mark is that of the first byte that is a quote, a backslash or a control character.
		for ; at+8 < len(text); at += 8 {
			word := wordAt(text, at)
			if marks := (((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones) | (word - ' '*ones)) &^ word & (0x80 * ones); marks != 0 {
				at += bits.TrailingZeros64(marks) / 8
				break
			}
		}
		switch c := text[at]; {
		case c > '"' && c != '\\':
		case c == '"':
			return at + 1, special
		case c == '\\':
			at, special = at+1, true
		case c < ' ':
			return -1, true
		}
	}
	return -1, special
}

// valueEnd returns the end of the value that starts at an offset, by its brackets alone; -1 if it has none.
func valueEnd(text string, at int) int {
	for depth, start := 0, at; at < len(text); {
		switch c := text[at]; {
		case c == '"':
			if at, _ = stringEnd(text, at+1); at < 0 || depth == 0 {
				return at
			}
			continue
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == '}' || c == ']' || c == ',' || isBlank(c)):
			return max(at, start+1)
		case c == '}' || c == ']':
			if depth--; depth == 0 {
				return at + 1
			}
		}
		at++
	}
	return -1
}

// cutJSON finds the end of the last whole document or, if arrays are opened, of the last element of one.
func cutJSON(text string, inArray, opened bool) (end int, endInArray bool) {
	// Only between two documents can nothing but a line break separate two objects.
	if at := strings.LastIndex(text, "\n{"); at > 0 && !inArray && strings.HasSuffix(strings.TrimRight(text[:at], " \r\n"), "}") {
		return at + 1, false
	}
	for at, endInArray := 0, inArray; ; {
		switch at = skipBlanks(text, at); {
		case at == len(text):
			return end, endInArray
		case text[at] == '[' && !inArray && opened, text[at] == ']' && inArray:
			at, inArray = at+1, !inArray
		case text[at] == ',':
			at++
		default:
			if at = valueEnd(text, at); at < 0 {
				return end, endInArray
			}
			end, endInArray = at, inArray
		}
	}
}

// jsonScanner reads a series of documents. An array among them stands for its elements.
type jsonScanner struct {
	*Options
	record  Record
	places  map[string]int
	unknown func(key string) int
	root    types.JSONPath
	paths   []types.JSONPath
	// order has the keys of the last record as they were written, since the next mostly has the same.
	order []member
}

type member struct {
	spelled string
	place   int
}

func newJSONScanner(o *Options, names []string, unknown func(string) int) (_ *jsonScanner, err error) {
	s := &jsonScanner{Options: o, places: map[string]int{}, unknown: unknown, record: Record{Fields: make([]Field, len(names))}}
	if s.root, err = types.ParseJSONPath(o.Root); err != nil {
		return nil, err
	}
	for i, name := range names {
		if o.Paths == nil {
			s.places[strings.ToLower(name)] = i
		}
	}
	for _, text := range o.Paths[:min(len(o.Paths), len(names))] {
		path, err := types.ParseJSONPath(text)
		if s.paths = append(s.paths, path); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *jsonScanner) Each(block *Block, visit func(*Record) error) (err error) {
	text, inArray := block.Text, block.inArray
	for at := skipBlanks(text, 0); at < len(text) && err == nil; at = skipBlanks(text, at) {
		if c := text[at]; c == ',' || c == '[' && !inArray && s.Root == "" || c == ']' && inArray {
			at, inArray = at+1, inArray != (c != ',')
			continue
		}
		s.record.Offset = at
		size := s.document(text[at:], visit, &err)
		if size < 0 && inArray {
			return fault.New(fault.BadValue, "the JSON at %s is malformed", s.Place(block, at))
		}
		if size < 0 {
			if size = strings.Index(text[at:], "\n{"); size < 0 {
				size = len(text) - at
			}
			s.record.Text, s.record.Problem = strings.TrimSpace(text[at:at+size]), "the JSON is malformed"
			err = visit(&s.record)
		}
		at += size
	}
	if err == nil && inArray && !block.more {
		return fault.New(fault.BadValue, "the JSON array is still open at %s; was it cut short?", s.Place(block, len(text)))
	}
	return err
}

// document visits the records of the document that a text starts with, and returns its size; -1 if it is malformed.
func (s *jsonScanner) document(text string, visit func(*Record) error, err *error) (size int) {
	if text[0] == '{' && s.Root == "" && s.Paths == nil && !s.Debezium {
		if size = s.object(text); size > 0 {
			*err = visit(&s.record)
		}
		return size
	}
	if size = valueEnd(text, 0); size < 0 {
		size = len(text)
	}
	if !json.Valid([]byte(text[:size])) {
		return -1
	}
	found := s.root.Follow(text[:size])
	if s.Root == "" || !strings.HasPrefix(found, "[") {
		*err = s.value(found, text[:size], visit)
		return size
	}
	gjson.Parse(found).ForEach(func(_, element gjson.Result) bool {
		*err = s.value(element.Raw, element.Raw, visit)
		return *err == nil
	})
	return size
}

// value visits a record that is known to be valid JSON. whole is what it was found in.
func (s *jsonScanner) value(text, whole string, visit func(*Record) error) error {
	record, deletes := &s.record, false
	if s.Debezium {
		if text = cmp.Or(gjson.Get(text, "payload").Raw, text); text == "null" {
			return nil // the tombstone that follows a delete
		}
		operation := gjson.Get(text, "op").Str
		image := map[string]string{"c": "after", "r": "after", "u": "after", "d": "before"}[operation]
		if text, deletes = gjson.Get(text, image).Raw, operation == "d"; image == "" || !strings.HasPrefix(text, "{") {
			record.Text, record.Problem = whole, fmt.Sprintf("a Debezium event with the op %.10q has no row to load", operation)
			return visit(record)
		}
	}
	switch record.Problem = ""; {
	case text == "":
		record.Problem = "nothing is at the json_root"
	case s.Paths != nil:
		for i, path := range s.paths {
			record.Fields[i] = fieldOf(path.Follow(text))
		}
		if !slices.ContainsFunc(record.Fields, func(field Field) bool { return field.Form != Absent }) {
			record.Problem = "none of the jsonpaths leads to a value"
		}
	case text[0] != '{' || s.object(text) < 0:
		record.Problem = "the record is not a JSON object"
	}
	record.Text, record.Delete = whole, deletes
	return visit(record)
}

// fieldOf takes a valid value.
func fieldOf(value string) Field {
	switch {
	case value == "":
		return Field{}
	case value == "null":
		return Field{Form: Null}
	case value[0] == '"':
		return Field{gjson.Parse(value).Str, Quoted}
	}
	return Field{value, Bare}
}

// object fills the record from the object that a text starts with, and returns its size; -1 if it is malformed.
func (s *jsonScanner) object(text string) int {
	record, known := &s.record, false
	clear(record.Fields)
	at := skipBlanks(text, 1)
	for count := 0; at < len(text) && (count > 0 || text[at] != '}'); count++ {
		if count == len(s.order) || !strings.HasPrefix(text[at:], s.order[count].spelled) {
			next, ok := s.key(text[at:])
			if s.order = s.order[:count]; !ok {
				return -1
			}
			s.order = append(s.order, next)
		}
		key := &s.order[count]
		field, end := scanValue(text, skipBlanks(text, at+len(key.spelled)))
		if end < 0 {
			return -1
		}
		if key.place >= 0 {
			record.Fields[key.place], known = field, true
		}
		if at = skipBlanks(text, end); at == len(text) || text[at] != ',' {
			break
		}
		at = skipBlanks(text, at+1)
		if at < len(text) && text[at] == '}' {
			return -1
		}
	}
	if at == len(text) || text[at] != '}' {
		return -1
	}
	if record.Text, record.Problem = text[:at+1], ""; !known {
		record.Problem = "none of the object's keys names a column"
	}
	return at + 1
}

// key reads a key and its colon.
func (s *jsonScanner) key(text string) (member, bool) {
	name, end := scanValue(text, 0)
	if name.Form != Quoted || !strings.HasPrefix(text[skipBlanks(text, end):], ":") {
		return member{}, false
	}
	lower := strings.ToLower(name.Text)
	place, known := s.places[lower]
	if !known {
		if place = -1; s.unknown != nil {
			place = s.unknown(name.Text)
		}
		if place >= len(s.record.Fields) {
			s.places[strings.Clone(lower)], s.record.Fields = place, append(s.record.Fields, make([]Field, place+1-len(s.record.Fields))...)
		}
	}
	return member{text[:skipBlanks(text, end)+1], place}, true
}

// scanValue reads plain strings and numbers itself, and has the library check the rest.
func scanValue(text string, at int) (_ Field, end int) {
	if at < len(text) && text[at] == '"' {
		if end, special := stringEnd(text, at+1); end > 0 && !special {
			return Field{text[at+1 : end-1], Quoted}, end
		}
	}
	for end = at; end < len(text) && (text[end]-'0' <= 9 || text[end] == '.' || text[end] == '-'); {
		end++
	}
	if end > at && end < len(text) && text[end]|0x20 != 'e' {
		return Field{text[at:end], Bare}, end
	}
	if end = valueEnd(text, at); end < 0 || text[at:end] != "null" && !json.Valid([]byte(text[at:end])) {
		return Field{}, -1
	}
	return fieldOf(text[at:end]), end
}
