package upload

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// sheet is what is known of the columns of some CSV files.
type sheet struct {
	*Loader
	surveys []*survey
	// semicolons is set if they separate some file's cells, as they do where the decimal sign is a comma.
	semicolons bool
}

// survey is one column. Each style has counted the cells that it cannot read, and guessed a type from the others.
type survey struct {
	name    string
	cells   int64
	misses  [5]int64
	guesses [5]format.Guess
	// firstMisses has each style's first.
	firstMisses [5]string
	// doubts has, for each pair of rivals, the first cell that they read differently.
	doubts [2]string
	// commas is set if some cell has one. style is what was decided; -1 for text.
	commas bool
	style  int
	of     types.Type
}

// csvFile is one of the files. It has a survey for each cell of a row; nil for one that is not used.
type csvFile struct {
	*sheet
	*layout
	path    string
	surveys []*survey
}

func (s *sheet) survey(ctx context.Context, path string) (input, error) {
	y, err := s.layoutOf(ctx, path)
	if err != nil {
		return nil, err
	}
	s.semicolons = s.semicolons || y.Separator == ";"
	f := &csvFile{sheet: s, layout: y, path: path, surveys: make([]*survey, len(y.names))}
	for i, name := range y.names {
		at := slices.IndexFunc(s.surveys, func(other *survey) bool { return strings.EqualFold(other.name, name) })
		if at < 0 && name != "" {
			at, s.surveys = len(s.surveys), append(s.surveys, &survey{name: name})
		}
		if at >= 0 {
			f.surveys[i] = s.surveys[at]
		}
	}
	var total error
	err = f.each("reading", func(record *format.Record, line int64) error {
		if total = nil; f.isTotal(record) {
			total = fmt.Errorf("line %d is a total of the rows above it, and would count them twice; take it out", line+1)
		}
		for i := 0; i < len(f.surveys) && f.fits(record); i++ {
			if column := f.surveys[i]; column != nil && i < len(record.Fields) {
				column.see(strings.TrimSpace(record.Fields[i].Text), path, line)
			}
		}
		return nil
	})
	return f, cmp.Or(err, total)
}

var totalWord = regexp.MustCompile(`^(?i:(grand |sub)?totals?|sum|summe|gesamt):?$`)

// isTotal reports whether a row is named as a total and is unlike the others: it has gaps, or its name stands among values.
func (f *csvFile) isTotal(record *format.Record) bool {
	isGap := func(field format.Field) bool { return field.Text == "" }
	at := slices.IndexFunc(record.Fields, func(field format.Field) bool { return !isGap(field) })
	if at < 0 || at >= len(f.surveys) || f.surveys[at] == nil || !totalWord.MatchString(record.Fields[at].Text) {
		return false
	}
	return f.surveys[at].cells > 0 && (slices.ContainsFunc(record.Fields, isGap) || slices.Contains(f.surveys[at].misses[:], 0))
}

// fits reports whether a record has a cell for each column, and nothing in any other.
func (f *csvFile) fits(record *format.Record) bool {
	for i := range max(len(record.Fields), len(f.surveys)) {
		used := i < len(f.surveys) && f.surveys[i] != nil
		if used && i >= len(record.Fields) || !used && i < len(record.Fields) && strings.TrimSpace(record.Fields[i].Text) != "" {
			return false
		}
	}
	return record.Problem == ""
}

// each passes visit the rows of data. Blank rows, and the headings where they come again, are none.
func (f *csvFile) each(doing string, visit func(record *format.Record, line int64) error) error {
	decoder, _ := f.Decoder(nil, nil) // only JSON's can fail
	lines := lineCounter{Options: &f.Options}
	return f.read(f.path, doing, true, func(text io.Reader) error {
		for block, err := range f.Blocks(text, nil, blockBytes, recordBytes) {
			if err == nil {
				err = decoder.Each(&block, func(record *format.Record) error {
					line := lines.of(&block, record)
					isHeader := f.header && slices.EqualFunc(record.Fields, f.names, func(field format.Field, name string) bool { return strings.TrimSpace(field.Text) == name })
					if line < f.firstLine || isHeader || record.Problem == "" && !slices.ContainsFunc(record.Fields, func(field format.Field) bool { return strings.Trim(field.Text, " \t\x1a") != "" }) {
						return nil
					}
					return visit(record, line)
				})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// hopeless is the number of misses, beyond half the cells, after which a style is not tried any more.
const hopeless = 1000

func (s *survey) see(cell, path string, line int64) {
	if isBlank(cell) {
		return
	}
	s.cells, s.commas = s.cells+1, s.commas || strings.IndexByte(cell, ',') >= 0
	var restated [5]string
	for i := range styles {
		if s.misses[i] < hopeless+s.cells/2 {
			restated[i] = styles[i].restate(cell)
		}
		if restated[i] == "" {
			if s.misses[i]++; s.misses[i] == 1 {
				s.firstMisses[i] = fmt.Sprintf("%s, line %d has %.60q", path, line+1, cell)
			}
		} else {
			s.guesses[i].See(format.Field{Text: restated[i], Form: format.Bare}, format.CSV)
		}
	}
	for pair := range s.doubts {
		if a, b := restated[2*pair], restated[2*pair+1]; a != b && a != "" && b != "" && s.doubts[pair] == "" {
			s.doubts[pair] = fmt.Sprintf("%s, line %d: %q in the column %s may be %s or %s", path, line+1, cell, s.name, a, b)
		}
	}
}

// candidates returns the styles that a column may be in.
func (s *sheet) candidates(column *survey) (found []int) {
	all, fewest := []int{point, comma, dayFirst, monthFirst, boolean}, int64(0)
	if stored := s.column(column.name); stored != nil {
		switch t := stored.of; {
		case t.IsExact() || t.IsFloat():
			all = all[point : comma+1]
		case t.IsTemporal():
			all = all[dayFirst : monthFirst+1]
		case t.Kind == types.Boolean:
			return all[boolean:]
		default:
			return nil
		}
		fewest = min(column.misses[all[0]], column.misses[all[1]])
	}
	for _, at := range all {
		chosen := map[string]string{"--decimal": s.Decimal, "--date-order": s.DateOrder}[styles[at].flag]
		fits := column.misses[at] == fewest && (s.columns != nil || !column.guesses[at].IsText())
		if chosen == styles[at].name && s.columns != nil || fits && (chosen == "" || chosen == styles[at].name) {
			found = append(found, at)
		}
	}
	return found
}

// decide gives each column its style. Where two would do, the other columns may tell which the file has.
func (s *sheet) decide() error {
	var evident [5]bool
	for _, column := range s.surveys {
		if found := s.candidates(column); len(found) == 1 {
			evident[found[0]] = true
		}
	}
	for _, column := range s.surveys {
		found := s.candidates(column)
		if column.style, column.of = -1, new(format.Guess).Type(); found == nil {
			if fewest := slices.Min(column.misses[:]); s.columns == nil && fewest > 0 && 2*fewest <= column.cells {
				_, _ = fmt.Fprintf(s.Warnings, "warning: the column %s becomes text, because %s\n", column.name, column.firstMisses[slices.Index(column.misses[:], fewest)])
			}
			continue
		}
		if column.style = found[0]; len(found) > 1 && column.doubts[found[0]/2] != "" {
			a, b := found[0], found[1]
			switch {
			case evident[b] && !evident[a]:
				column.style = b
			case evident[a] && !evident[b], a == point && !s.semicolons && !column.commas:
			default:
				return fmt.Errorf("%s; say which with %s %s or %[2]s %[4]s", column.doubts[a/2], styles[a].flag, styles[a].name, styles[b].name)
			}
		}
		column.of = column.guesses[column.style].Type()
	}
	return nil
}

func (f *csvFile) columns() (columns []column) {
	for _, s := range f.sheet.surveys {
		columns = append(columns, column{s.name, s.of})
	}
	return columns
}

var sent = format.Options{Kind: format.CSV, Separator: ",", Delimiter: "\n", Enclose: '"'}

func (f *csvFile) headers() map[string]string {
	return map[string]string{"column_separator": sent.Separator, "enclose": `"`, "columns": syntax.QuoteNames(f.used())}
}

// send writes each row on the line that it has in the file, so that the server's reports name that. A row that does not fit goes as it is, to be rejected.
func (f *csvFile) send(to io.Writer) error {
	var out []byte
	var fields []format.Field
	written, expected := int64(0), len(f.used())
	err := f.each("sending", func(record *format.Record, line int64) (err error) {
		for ; written < line; written++ {
			out = append(out, '\n')
		}
		start, fits := len(out), f.fits(record)
		fields = fields[:0]
		for i, field := range record.Fields {
			if !fits {
				fields = append(fields, field)
			} else if i < len(f.surveys) && f.surveys[i] != nil {
				fields = append(fields, f.surveys[i].restated(field))
			}
		}
		if record.Problem != "" {
			return fmt.Errorf("line %d: %s", line+1, record.Problem)
		}
		if !fits && len(fields) == expected {
			fields = append(fields, format.Field{})
		}
		out, _ = sent.AppendCSV(out, fields) // it has quotes
		if written += int64(bytes.Count(out[start:], []byte("\n"))); len(out) >= blockBytes {
			_, err = to.Write(out)
			out = out[:0]
		}
		return err
	})
	if err == nil {
		_, err = to.Write(out)
	}
	return err
}

func (s *survey) restated(field format.Field) format.Field {
	switch cell := strings.TrimSpace(field.Text); {
	case s.style < 0:
		return field
	case isBlank(cell):
		return format.Field{}
	default:
		return format.Field{Text: cmp.Or(styles[s.style].restate(cell), cell), Form: format.Bare}
	}
}
