package format

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
)

// csvScanner finds the fields of one record at a time. A quote means something only at the start of a field.
type csvScanner struct {
	*Options
	record Record
}

func (o *Options) hasSpecials(text string) bool {
	return o.Enclose != 0 && strings.IndexByte(text, o.Enclose) >= 0 || o.Escape != 0 && strings.IndexByte(text, o.Escape) >= 0
}

// plainDelimiter reports whether the delimiter ends a record wherever it stands outside quotes.
func (o *Options) plainDelimiter() bool {
	return (len(o.Delimiter) == 1 || o.Delimiter == "\r\n") && !strings.ContainsAny(o.Separator, o.Delimiter)
}

func (o *Options) cutCSV(text string) (end int) {
	if o.plainDelimiter() && !o.hasSpecials(text) {
		if at := strings.LastIndex(text, o.Delimiter); at >= 0 {
			return at + len(o.Delimiter)
		}
		return 0
	}
	for scanner := (csvScanner{Options: o}); ; {
		size, whole := scanner.scan(text[end:])
		// What follows could make a separator of the delimiter.
		if !whole || end+size+len(o.Separator) > len(text) {
			return end
		}
		end += size
	}
}

func (s *csvScanner) Each(block *Block, visit func(*Record) error) error {
	record := &s.record
	plain := s.plainDelimiter() && len(s.Separator) == 1 && !s.TrimSpace && !s.hasSpecials(block.Text)
	for at := 0; at < len(block.Text); {
		var size int
		if plain {
			size = s.split(block.Text[at:])
		} else {
			size, _ = s.scan(block.Text[at:])
		}
		if record.Offset, at = at, at+size; record.Text == "" {
			continue
		}
		if err := visit(record); err != nil {
			return err
		}
	}
	return nil
}

// add takes a field that is not enclosed.
func (s *csvScanner) add(text string) {
	form := Bare
	if len(text) <= 2 && (text == `\N` || text == "" && s.EmptyNull) {
		form = Null
	}
	s.record.Fields = append(s.record.Fields, Field{text, form})
}

// withoutReturn takes the carriage return off what ends a line.
func (s *csvScanner) withoutReturn(text string) string {
	if s.Delimiter == "\n" {
		return strings.TrimSuffix(text, "\r")
	}
	return text
}

// ones has a 1 in each byte of a word.
const ones = 0x0101010101010101

func wordAt(text string, at int) uint64 { return binary.LittleEndian.Uint64([]byte(text[at : at+8])) }

// split is scan where nothing is enclosed or escaped, and the separator is one byte.
func (s *csvScanner) split(text string) (size int) {
	line, rest, _ := strings.Cut(text, s.Delimiter)
	line = s.withoutReturn(line)
	s.record.Fields, s.record.Text, s.record.Problem = s.record.Fields[:0], line, ""
	// Fields are short, so it pays to look at eight bytes at once for all the separators among them.
	const lows = 0x7f * ones
	separator, start, at := s.Separator[0], 0, 0
	for spread := uint64(separator) * ones; at+8 <= len(line); at += 8 {
		word := wordAt(line, at) ^ spread
		for found := ^(word&lows + lows | word | lows); found != 0; found &= found - 1 {
			end := at + bits.TrailingZeros64(found)/8
			s.add(line[start:end])
			start = end + 1
		}
	}
	for ; at < len(line); at++ {
		if line[at] == separator {
			s.add(line[start:at])
			start = at + 1
		}
	}
	s.add(line[start:])
	return len(text) - len(rest)
}

// scan reads the record that a text starts with. It is whole if its delimiter is there.
func (s *csvScanner) scan(text string) (size int, whole bool) {
	s.record.Fields, s.record.Problem = s.record.Fields[:0], ""
	for at := 0; ; at += len(s.Separator) {
		for s.TrimSpace && at < len(text) && text[at] == ' ' && s.Separator != " " {
			at++
		}
		if s.Enclose != 0 && at < len(text) && text[at] == s.Enclose {
			at = s.enclosed(text, at+1)
		} else {
			at = s.bare(text, at)
		}
		if !strings.HasPrefix(text[at:], s.Separator) {
			s.record.Text = s.withoutReturn(text[:at])
			return min(at+len(s.Delimiter), len(text)), at < len(text)
		}
	}
}

// fieldEnd returns where the next separator or delimiter that is not escaped starts, and whether it has passed an escape.
func (s *csvScanner) fieldEnd(text string, at int) (end int, escaped bool) {
	separator, delimiter, escape := s.Separator[0], s.Delimiter[0], s.Escape
	for ; at < len(text); at++ {
		switch c := text[at]; {
		case c == separator && strings.HasPrefix(text[at:], s.Separator), c == delimiter && strings.HasPrefix(text[at:], s.Delimiter):
			return at, escaped
		case c == escape && c != 0 && c != s.Enclose:
			at, escaped = at+1, true
		}
	}
	return len(text), escaped
}

// between returns what stands before the end of a field, less the blanks that are no part of it.
func (s *csvScanner) between(text string, start, end int) string {
	field := text[start:end]
	if !strings.HasPrefix(text[end:], s.Separator) {
		field = s.withoutReturn(field)
	}
	if s.TrimSpace {
		return strings.TrimRight(field, " ")
	}
	return field
}

func (s *csvScanner) bare(text string, start int) int {
	end, escaped := s.fieldEnd(text, start)
	if field := s.between(text, start, end); escaped && field != `\N` {
		s.record.Fields = append(s.record.Fields, Field{s.unescape(field, 0), Bare})
	} else if s.Sequences && s.Enclose != 0 && field == "NULL" {
		s.record.Fields = append(s.record.Fields, Field{Form: Null})
	} else {
		s.add(field)
	}
	return end
}

func (s *csvScanner) enclosed(text string, start int) int {
	at, escaped := start, false
	for ; at < len(text); at++ {
		if c := text[at]; c == s.Enclose && (at+1 == len(text) || text[at+1] != c) {
			break
		} else if c == s.Enclose || c == s.Escape && c != 0 {
			at, escaped = at+1, true
		}
	}
	if at >= len(text) {
		s.record.Problem = fmt.Sprintf("field %d opens a quote that is never closed", len(s.record.Fields)+1)
		return len(text)
	}
	field := text[start:at]
	if escaped {
		field = s.unescape(field, s.Enclose)
	}
	s.record.Fields = append(s.record.Fields, Field{field, Quoted})
	end, _ := s.fieldEnd(text, at+1)
	if end > at+1 && s.record.Problem == "" && s.between(text, at+1, end) != "" {
		s.record.Problem = fmt.Sprintf("field %d goes on after its closing quote", len(s.record.Fields))
	}
	return end
}

var sequences = [256]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a"}

// unescape takes away each escape, and the first of two quotes.
func (s *csvScanner) unescape(field string, quote byte) string {
	var plain strings.Builder
	plain.Grow(len(field))
	for at := 0; at < len(field); at++ {
		if c := field[at]; c != 0 && at+1 < len(field) && (c == quote || c == s.Escape) {
			if at++; s.Sequences && sequences[field[at]] != "" {
				plain.WriteString(sequences[field[at]])
				continue
			}
		}
		plain.WriteByte(field[at])
	}
	return plain.String()
}

// AppendCSV appends a record that reads back as the given fields, where the options allow that.
func (o *Options) AppendCSV(dst []byte, fields []Field) ([]byte, error) {
	for i, field := range fields {
		if i > 0 {
			dst = append(dst, o.Separator...)
		}
		text := field.Text
		switch needsQuotes := text == `\N` || text == "" && (o.EmptyNull || len(fields) == 1) || o.hasSpecials(text) || strings.HasPrefix(text, byteOrderMark) ||
			strings.ContainsAny(text, o.Separator+o.Delimiter+"\r"); {
		case field.Form <= Null:
			dst = append(dst, `\N`...)
		case !needsQuotes:
			dst = append(dst, text...)
		case o.Enclose == 0:
			return nil, fault.New(fault.BadValue, "the value %.40q would not read back without quotes; set csv.enclose", text)
		default:
			dst = append(dst, o.Enclose)
			for _, c := range []byte(text) {
				if c == o.Enclose || c == o.Escape && c != 0 {
					dst = append(dst, c)
				}
				dst = append(dst, c)
			}
			dst = append(dst, o.Enclose)
		}
	}
	return append(dst, o.Delimiter...), nil
}
