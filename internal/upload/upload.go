// Package upload loads files as people save them: it finds their layout and types, creates a missing table, and sends them by Stream Load.
package upload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/client"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// Options are what the user says, where a file leaves a choice.
type Options struct {
	Table catalog.Name
	// Separator, Header (yes or no), Decimal (a point or a comma) and DateOrder (dmy or mdy) are found out where they are empty.
	Format, Separator, Header, Decimal, DateOrder string
	// Key is the primary key of a table that is created.
	Key   []string
	Label string
	// Tolerance is the share of the rows that may be rejected.
	Tolerance float64
}

// Loader loads files into one table.
type Loader struct {
	Options
	Client client.Client
	// Out gets what has become of each file, and Progress, if set, how far one has come.
	Out, Warnings, Progress io.Writer

	// columns are the table's; nil while it does not exist.
	columns []column
}

type column struct {
	name string
	of   types.Type
}

// input is a file that has been looked through.
type input interface {
	// columns are those that a table for it needs.
	columns() []column
	// send writes the body of its load. headers are that load's.
	send(to io.Writer) error
	headers() map[string]string
}

// Load loads each file, all or nothing, and stops at the first that fails.
func (l *Loader) Load(ctx context.Context, paths []string) error {
	if err := l.describe(ctx); err != nil {
		return err
	}
	inputs, err := l.survey(ctx, paths)
	if err == nil && l.columns == nil {
		err = l.create(ctx, inputs[len(inputs)-1].columns())
	}
	for i := 0; i < len(inputs) && err == nil; i++ {
		if err = l.send(ctx, paths[i], inputs[i], i); err != nil {
			err = fmt.Errorf("%s: %w", paths[i], err)
		}
	}
	return err
}

// survey looks through all the files before any is sent. What the earlier ones show counts for the types of the later.
func (l *Loader) survey(ctx context.Context, paths []string) (inputs []input, err error) {
	sheet, sample := &sheet{Loader: l}, &load.Sample{Format: &format.Options{Kind: format.JSON}}
	for _, path := range paths {
		var next input
		kind, err := l.kindOf(path)
		switch {
		case err != nil:
		case kind == format.Parquet:
			next, err = describeParquet(ctx, path, l)
		case kind == format.JSON:
			next, err = surveyJSON(path, sample, l)
		default:
			next, err = sheet.survey(ctx, path)
		}
		if inputs = append(inputs, next); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return inputs, sheet.decide()
}

func (l *Loader) kindOf(path string) (format.Kind, error) {
	options := format.Options{}
	if l.Format != "" {
		_, err := options.Set("format", l.Format)
		return options.Kind, err
	}
	kind, _ := format.OfName(path)
	if kind == format.Parquet {
		return kind, nil
	}
	start, err := l.start(path, 64)
	switch trimmed := strings.TrimSpace(start); {
	case strings.HasPrefix(start, "PAR1"):
		return format.Parquet, err
	case strings.HasPrefix(start, "PK\x03\x04"):
		return "", errors.New("this is a workbook or an archive; save it as CSV")
	case kind == "" && (strings.HasPrefix(trimmed, "{") || strings.HasPrefix(trimmed, "[")):
		return format.JSON, err
	}
	return cmp.Or(kind, format.CSV), err
}

// query runs a statement, and passes visit each row.
func (l *Loader) query(ctx context.Context, sql string, visit func(row []any) error) error {
	body, err := l.Client.Query(ctx, sql)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = client.Decode(body, func(_ *client.Summary, row []any) error { return visit(row) })
	return err
}

func (l *Loader) describe(ctx context.Context) error {
	return l.query(ctx, "SELECT column_name, if(column_type = 'tinyint(1)', 'boolean', column_type) FROM information_schema.columns WHERE table_schema = "+
		syntax.QuoteText(l.Table.Database)+" AND table_name = "+syntax.QuoteText(l.Table.Name)+" AND generation_expression = '' ORDER BY ordinal_position", func(row []any) error {
		parsed, err := syntax.ParseExpression("CAST(NULL AS " + strings.TrimSuffix(fmt.Sprint(row[1]), " unsigned") + ")")
		if err == nil {
			l.columns = append(l.columns, column{fmt.Sprint(row[0]), parsed.(*syntax.Cast).Type})
		}
		return err
	})
}

// column finds one of the table's by its name; nil if there is none.
func (l *Loader) column(name string) *column {
	if at := slices.IndexFunc(l.columns, func(c column) bool { return strings.EqualFold(c.name, name) }); at >= 0 {
		return &l.columns[at]
	}
	return nil
}

// checkNames fails if the table exists and would drop one of a file's columns.
func (l *Loader) checkNames(names []string) error {
	for _, name := range names {
		if l.columns != nil && l.column(name) == nil && name != plan.Operation {
			return fmt.Errorf("the table has no column %q; add it, or take it out of the file", name)
		}
	}
	return nil
}

func (l *Loader) create(ctx context.Context, columns []column) error {
	if columns == nil {
		return errors.New("there is no row to make a table from")
	}
	definitions := make([]string, len(columns))
	for i, c := range columns {
		definitions[i] = syntax.QuoteName(c.name) + " " + c.of.String()
	}
	database := syntax.QuoteName(l.Table.Database)
	create := "CREATE TABLE " + database + "." + syntax.QuoteName(l.Table.Name) + " (" + strings.Join(definitions, ", ") + ")"
	if l.Key != nil {
		create += " PRIMARY KEY (" + syntax.QuoteNames(l.Key) + ")"
	}
	if l.query(ctx, "USE "+database, nil) != nil {
		if err := l.query(ctx, "CREATE DATABASE "+database, nil); err != nil {
			return err
		}
	}
	err := l.query(ctx, create, nil)
	if err == nil {
		_, err = fmt.Fprintln(l.Out, create)
	}
	return err
}

func (l *Loader) send(ctx context.Context, path string, in input, number int) error {
	headers := in.headers()
	headers["max_filter_ratio"], headers["timeout"] = fmt.Sprint(l.Tolerance), "259200"
	if l.Label != "" {
		headers["label"] = fmt.Sprint(l.Label, "_", number)
	}
	body, writer := io.Pipe()
	defer body.Close()
	go func() { writer.CloseWithError(in.send(writer)) }()
	loaded, err := l.Client.Load(ctx, l.Table.Database, l.Table.Name, headers, body)
	if l.Progress != nil {
		_, _ = fmt.Fprint(l.Progress, clearLine)
	}
	if err != nil {
		return err
	}
	_, _ = fmt.Fprint(l.Out, loaded.Rejections)
	switch {
	case loaded.ExistingJobStatus == "FINISHED":
		_, err = fmt.Fprintf(l.Out, "%s: loaded before, under this label\n", path)
	case loaded.Status != "Success":
		err = errors.New(loaded.Message + "; nothing of this file was loaded")
	default:
		_, err = fmt.Fprintf(l.Out, "%s: %d rows loaded, %d rejected\n", path, loaded.NumberLoadedRows, loaded.NumberFilteredRows)
	}
	return err
}
