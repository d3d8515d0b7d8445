package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/shell"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/upload"
)

func loadCommand() *cobra.Command {
	command := &cobra.Command{Use: "load FILE... --table db.t", Short: "Load CSV, JSON or Parquet files, and create the table if it is missing", Args: cobra.MinimumNArgs(1)}
	server, loader, flags := addClientFlags(command), &upload.Loader{Out: shell.Printable{Writer: os.Stdout}, Warnings: shell.Printable{Writer: os.Stderr}}, command.Flags()
	table := flags.String("table", "", "the table, as database.name")
	flags.StringSliceVar(&loader.Key, "key", nil, "the primary key of a table that is created")
	flags.StringVar(&loader.Label, "label", "", "a name for this load, under which no file is loaded twice")
	flags.Float64Var(&loader.Tolerance, "max-filter-ratio", 0, "the share of a file's rows that may be rejected")
	flags.StringVar(&loader.Format, "file-format", "", "csv, json or parquet")
	flags.StringVar(&loader.Separator, "separator", "", `what separates the cells, such as ; or \t`)
	flags.StringVar(&loader.Header, "header", "", "yes or no: whether the first row names the columns")
	flags.StringVar(&loader.Decimal, "decimal", "", "the decimal sign: . or ,")
	flags.StringVar(&loader.DateOrder, "date-order", "", "dmy or mdy, for dates such as 01/02/2026")
	command.RunE = func(_ *cobra.Command, paths []string) (err error) {
		parsed, _ := syntax.ParseExpression(*table)
		name, _ := parsed.(*syntax.Name)
		if name == nil || len(name.Parts) != 2 || strings.ReplaceAll(*table, "`", "") != strings.ReplaceAll(strings.Join(name.Parts, "."), "`", "") {
			return errors.New("--table must be like shop.orders, with backticks around a name that needs them")
		}
		for flag, choices := range map[string][]string{"header": {"yes", "no"}, "decimal": {".", ","}, "date-order": {"dmy", "mdy"}} {
			if value := flags.Lookup(flag).Value.String(); value != "" && !slices.Contains(choices, value) {
				return fmt.Errorf("--%s must be %s", flag, strings.Join(choices, " or "))
			}
		}
		if loader.Table = (catalog.Name{Database: name.Parts[0], Name: name.Parts[1]}); term.IsTerminal(int(os.Stderr.Fd())) {
			loader.Progress = os.Stderr
		}
		if loader.Client, err = server.connect(); err != nil {
			return err
		}
		return loader.Load(command.Context(), paths)
	}
	return command
}
