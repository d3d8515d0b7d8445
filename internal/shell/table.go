package shell

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/freshetdb/freshet/internal/client"
)

// pageRows is how many rows share their columns' widths, which bounds the shell's memory.
const pageRows = 1000

// printable spells out control characters, which a terminal would obey.
func printable(cell string) string {
	var out strings.Builder
	for _, r := range cell {
		if unicode.IsControl(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Render draws rows as a table. types are those of the columns, by name; numbers go on the right.
func Render(columns, types []string, rows [][]string) string {
	grid := table.NewWriter()
	grid.Style().Format.Header = text.FormatDefault
	cells := func(values []string) (row table.Row) {
		for _, value := range values {
			row = append(row, printable(value))
		}
		return row
	}
	grid.AppendHeader(cells(columns))
	for _, row := range rows {
		grid.AppendRow(cells(row))
	}
	var configs []table.ColumnConfig
	for i, name := range types {
		if !strings.Contains(name, "char") && !strings.HasPrefix(name, "date") {
			configs = append(configs, table.ColumnConfig{Number: i + 1, Align: text.AlignRight})
		}
	}
	grid.SetColumnConfigs(configs)
	return grid.Render() + "\n"
}

func (s *Shell) printTable(body io.Reader, start time.Time) error {
	var page [][]string
	count := 0
	flush := func(summary *client.Summary) error {
		_, err := io.WriteString(s.Out, Render(summary.Columns, summary.Types, page))
		page = page[:0]
		return err
	}
	summary, err := client.Decode(body, func(summary *client.Summary, row []any) error {
		cells := make([]string, len(row))
		for i, value := range row {
			if cells[i] = "NULL"; value != nil {
				cells[i] = fmt.Sprint(value)
			}
		}
		if page, count = append(page, cells), count+1; len(page) == pageRows {
			return flush(summary)
		}
		return nil
	})
	if err != nil {
		return err
	}
	outcome := english.Plural(count, "row", "")
	if len(summary.Columns) == 0 {
		if outcome = "OK"; summary.Affected > 0 {
			outcome += ", " + english.Plural(int(summary.Affected), "row", "") + " written"
		}
	} else if len(page) > 0 || count == 0 {
		err = flush(summary)
	}
	if s.timed && err == nil {
		_, err = fmt.Fprintf(s.Out, "%s (%v)\n\n", outcome, time.Since(start).Round(10*time.Microsecond))
	}
	return err
}

// Printable passes on lines of text without what a terminal would take for a command.
type Printable struct{ io.Writer }

func (p Printable) Write(text []byte) (int, error) {
	lines := strings.Split(string(text), "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	_, err := io.WriteString(p.Writer, strings.Join(lines, "\n"))
	return len(text), err
}
