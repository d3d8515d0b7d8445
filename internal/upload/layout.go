package upload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	sampleBytes = 256 << 10
	// maxTitleRows is how many rows may stand above a table.
	maxTitleRows = 20
)

// layout is how a table stands in a text.
type layout struct {
	format.Options
	// names are the headings, or made up. A column that has neither a heading nor any value in the sample has none.
	names []string
	// firstLine is that of the first row of data, counted from 0.
	firstLine int64
	header    bool
}

var separatorLine = regexp.MustCompile(`^"?sep=(.)"?\r?\n`)

func (l *Loader) layoutOf(ctx context.Context, path string) (*layout, error) {
	sample, err := l.start(path, sampleBytes)
	if err != nil {
		return nil, err
	}
	y := &layout{Kind: format.CSV, Delimiter: "\n", Enclose: '"', EmptyNull: true}
	if strings.Count(sample, "\r") > 2*strings.Count(sample, "\n") {
		y.Delimiter = "\r"
	}
	if len(sample) == sampleBytes {
		sample = sample[:strings.LastIndex(sample, y.Delimiter)+1]
	}
	if strings.ContainsRune(sample, 0) {
		return nil, errors.New("this is not text in UTF-8; save it as CSV in UTF-8")
	}
	separator, table := l.Separator, sample
	if said := separatorLine.FindStringSubmatch(sample); said != nil {
		separator, table, y.Skip = said[1], sample[len(said[0]):], 1
	}
	if err := y.sniff(ctx, strings.ToValidUTF8(table, "?"), separator); err != nil {
		return nil, err
	}
	return y, y.findTable(sample, l)
}

// sniff has the executor find the separator and the quotes, from the later lines, which no title is among.
func (y *layout) sniff(ctx context.Context, sample, separator string) error {
	dir, err := os.MkdirTemp("", "freshet-load-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path, text := filepath.Join(dir, "sample.csv"), types.Of(types.Varchar)
	sample = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(sample)
	if err := os.WriteFile(path, []byte(sample), 0o600); err != nil {
		return err
	}
	candidates := []string{",", "\t", ";", "|"}
	if separator != "" {
		if _, err := y.Set("column_separator", separator); err != nil {
			return err
		}
		candidates = []string{y.Separator}
	}
	// The executor favours a separator that gives many columns, as a decimal comma does, so each is judged by how many rows agree.
	best := -1.0
	top, _, _ := strings.Cut(strings.TrimSpace(sample), "\n")
	for _, candidate := range candidates {
		trial, count := y.Options, strings.Count(top, candidate)
		trial.Separator, trial.TrimSpace = candidate, count > 0 && count == strings.Count(top, candidate+" ")
		if score := agreement(&trial, sample); score > best {
			y.Options, best = trial, score
		}
	}
	return withExecutor(dir, func(executor *engine.Engine) error {
		sql := fmt.Sprintf("SELECT Quote, Escape FROM sniff_csv(%s, delim = %s, all_varchar = true, null_padding = true, ignore_errors = true, strict_mode = false)",
			engine.Quote(path), engine.Quote(y.Separator))
		_ = executor.Each(ctx, sql, []types.Type{text, text}, func(row types.Row) error { // where it finds none, they are the usual ones
			if row[0].Str == "'" && strings.Contains(sample, "'"+y.Separator+"'") {
				y.Enclose = '\''
			}
			if row[1].Str == `\` && !strings.Contains(sample, `\"`+y.Separator) {
				y.Escape = '\\'
			}
			return nil
		})
		return ctx.Err()
	})
}

// row is a record of the sample.
type row struct {
	cells []string
	line  int64
}

// filled counts the cells that are not blank.
func (r row) filled() int {
	return len(slices.DeleteFunc(slices.Clone(r.cells), func(cell string) bool { return cell == "" }))
}

func rowsOf(options *format.Options, sample string) (rows []row, bad int) {
	block := options.Whole(sample, nil)
	decoder, _ := options.Decoder(nil, nil) // only JSON's can fail
	lines := lineCounter{Options: options}
	_ = decoder.Each(&block, func(record *format.Record) error {
		next := row{line: lines.of(&block, record)}
		for _, field := range record.Fields {
			next.cells = append(next.cells, strings.TrimSpace(field.Text))
		}
		if record.Problem != "" {
			bad++
		} else if next.filled() > 0 {
			rows = append(rows, next)
		}
		return nil
	})
	return rows, bad
}

// commonWidth returns how many cells most rows have, and how many rows that is.
func commonWidth(rows []row) (width, count int) {
	counts := map[int]int{}
	for _, r := range rows {
		if counts[len(r.cells)]++; counts[len(r.cells)] > count || counts[len(r.cells)] == count && len(r.cells) > width {
			width, count = len(r.cells), counts[len(r.cells)]
		}
	}
	return width, count
}

// agreement is highest for the options under which the most rows have the same number of cells, and more than one. Then a comma loses, and fewer cells.
func agreement(options *format.Options, sample string) float64 {
	plain := *options
	plain.Delimiter, plain.Skip = "\n", 0
	rows, bad := rowsOf(&plain, sample)
	rows = slices.DeleteFunc(rows, func(r row) bool { return len(r.cells) == 1 })
	width, count := commonWidth(rows)
	if count == 0 || 2*count < strings.Count(strings.TrimSpace(sample), "\n")/4 {
		return 0
	}
	tie := float64(width) / (1 << 20)
	if options.Separator != "," {
		tie += 0.5
	}
	return float64(count-bad) + tie
}

// lineCounter finds the lines of a block's records, which must come in order.
type lineCounter struct {
	*format.Options
	block  *format.Block
	offset int
	line   int64
}

func (c *lineCounter) of(block *format.Block, record *format.Record) int64 {
	if c.block != block {
		c.block, c.offset, c.line = block, 0, block.Lines
	}
	c.line, c.offset = c.line+int64(strings.Count(block.Text[c.offset:record.Offset], c.Delimiter)), record.Offset
	return c.line
}

// findTable passes over titles, and decides whether the table's first row has its headings.
func (y *layout) findTable(sample string, l *Loader) error {
	rows, _ := rowsOf(&y.Options, sample)
	if rows == nil {
		return errors.New("the file has no rows")
	}
	width, _ := commonWidth(rows)
	fullest := slices.MaxFunc(rows[:min(len(rows), 2*maxTitleRows)], func(a, b row) int { return a.filled() - b.filled() }).filled()
	first := slices.IndexFunc(rows[:min(len(rows), maxTitleRows)], func(r row) bool { return 2*r.filled() > min(fullest, width) })
	top, below := rows[max(first, 0)], rows[max(first, 0)+1:]
	y.header = l.Header == "yes" || l.Header == "" && l.isHeader(top, below)
	if !y.header {
		// What stands above the first full row may be data too, and is for the load to take or reject.
		top, below = rows[0], rows
	}
	y.firstLine, y.names = top.line, make([]string, max(width, len(top.cells)))
	for i := range y.names {
		used := slices.ContainsFunc(below, func(r row) bool { return i < len(r.cells) && r.cells[i] != "" })
		switch {
		case y.header && i < len(top.cells) && top.cells[i] != "":
			y.names[i] = strings.Join(strings.Fields(top.cells[i]), " ")
		case !y.header && i < len(l.columns):
			y.names[i] = l.columns[i].name
		case used || !y.header && l.columns == nil && i < width-1:
			y.names[i] = fmt.Sprint("column", i+1)
		}
		for name, copies := y.names[i], 2; y.names[i] != "" && slices.ContainsFunc(y.names[:i], func(other string) bool { return strings.EqualFold(other, y.names[i]) }); copies++ {
			y.names[i] = fmt.Sprint(name, "_", copies)
		}
		if !utf8.ValidString(y.names[i]) {
			return fmt.Errorf("line %d is not valid UTF-8; save the file as UTF-8", top.line+1)
		}
	}
	if y.header {
		y.firstLine++
	}
	if y.header && l.Header == "" && l.columns == nil && isUnits(below) {
		return fmt.Errorf("line %d has words where the lines below have numbers, as a row of units has; delete it, or load it as data with --header yes", below[0].line+1)
	}
	return l.checkNames(y.used())
}

func (y *layout) used() []string {
	return slices.DeleteFunc(slices.Clone(y.names), func(name string) bool { return name == "" })
}

// isHeader reports whether a row names the table's columns or, without a table, has nothing but words.
func (l *Loader) isHeader(top row, below []row) bool {
	words := 0
	for i, cell := range top.cells {
		if l.column(cell) != nil {
			return true
		}
		repeats := slices.ContainsFunc(below, func(r row) bool { return i < len(r.cells) && r.cells[i] == cell && !slices.Equal(r.cells, top.cells) })
		if cell != "" && !repeats && isWord(cell) {
			words++
		}
	}
	// Words that name no column of a table are data, unless its types say otherwise.
	if l.columns != nil && !slices.ContainsFunc(l.columns, func(c column) bool { return !c.of.IsString() }) {
		return false
	}
	return words == top.filled() || words > 0 && !slices.ContainsFunc(top.cells, func(cell string) bool { return cell != "" && !isWord(cell) && !year.MatchString(cell) }) && l.columns == nil
}

// isUnits reports whether the first of some rows has nothing but words, and one of them above what is never a word.
func isUnits(rows []row) (found bool) {
	for i := 0; len(rows) > 2 && i < len(rows[0].cells); i++ {
		numbers, words := 0, 0
		for _, r := range rows[1:] {
			if i < len(r.cells) && isWord(r.cells[i]) {
				words++
			} else if i < len(r.cells) && !isBlank(r.cells[i]) {
				numbers++
			}
		}
		cell := rows[0].cells[i]
		if cell != "" && !isWord(cell) {
			return false
		}
		found = found || cell != "" && words == 0 && numbers > 1
	}
	return found
}

var year = regexp.MustCompile(`^(19|20)\d\d$`)
