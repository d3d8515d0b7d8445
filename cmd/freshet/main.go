// Command freshet is the server and its clients.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const defaultDataDir = "./freshet-data"

func main() {
	root := &cobra.Command{
		Use:               "freshet",
		Short:             "A real-time warehouse",
		Long:              "A real-time warehouse. Each flag is also a variable: --sql-port is FRESHET_SQL_PORT.",
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error { return flagsFromEnvironment(command.Flags()) },
	}
	root.AddCommand(serveCommand(), computeCommand(), cacheCommand(), demoCommand(), sqlCommand(), loadCommand(), fsCommand(), fuseCommand(), resetRootCommand(),
		backupCommand(), restoreCommand(), migrateCommand())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "freshet:", err)
		os.Exit(1)
	}
}

// flagsFromEnvironment sets each flag that the command line left out from its variable.
func flagsFromEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "FRESHET_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !flag.Changed {
			if err := flags.Set(flag.Name, value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", variable, err))
			}
		}
	})
	return errors.Join(errs...)
}
