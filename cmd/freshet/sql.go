package main

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/client"
	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/internal/shell"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// clientFlags are the flags of a command that calls a server.
type clientFlags struct {
	client.Client
	dataDir, authority string
}

func addClientFlags(command *cobra.Command) *clientFlags {
	f, flags := &clientFlags{}, command.Flags()
	flags.StringVar(&f.Server, "server", "http://127.0.0.1:8030", "the server's HTTP address, or several with commas")
	flags.StringVar(&f.User, "user", auth.Root, "the user, whose password is in FRESHET_PASSWORD")
	flags.StringVar(&f.dataDir, "data", defaultDataDir, "a local server's data directory, in which to find root's generated password")
	flags.StringVar(&f.authority, "tls-ca", "", "a PEM file with the certificates to trust, in place of the system's")
	return f
}

// connect never sends a password that it found on disk to another machine.
func (f *clientFlags) connect() (_ client.Client, err error) {
	local := true
	for _, server := range f.Servers() {
		address, err := url.Parse(server)
		if err != nil || address.Host == "" {
			return f.Client, fmt.Errorf("--server %q must be like http://127.0.0.1:8030", f.Server)
		}
		ip := net.ParseIP(address.Hostname())
		local = local && (address.Hostname() == "localhost" || ip.IsLoopback() || ip.IsUnspecified())
	}
	if f.Password = os.Getenv("FRESHET_PASSWORD"); f.Password == "" && local && f.User == auth.Root {
		saved, _ := os.ReadFile(node.PasswordFile(f.dataDir))
		f.Password = strings.TrimSpace(string(saved))
	}
	if f.authority != "" {
		err = f.Trust(f.authority)
	}
	return f.Client, err
}

func sqlCommand() *cobra.Command {
	command := &cobra.Command{Use: "sql", Short: "Run SQL from the terminal, from -e or from standard input", Args: cobra.NoArgs}
	flags, runner := addClientFlags(command), &shell.Shell{Out: os.Stdout}
	script := command.Flags().StringP("execute", "e", "", "statements to run")
	database := command.Flags().StringP("database", "D", "", "the database to use")
	command.Flags().StringVar(&runner.Format, "format", shell.Formats[0], "how to print results: "+strings.Join(shell.Formats, ", "))
	command.RunE = func(*cobra.Command, []string) (err error) {
		if !slices.Contains(shell.Formats, runner.Format) {
			return fmt.Errorf("--format must be one of %s", strings.Join(shell.Formats, ", "))
		}
		ctx := command.Context()
		server, err := flags.connect()
		if err != nil {
			return err
		}
		if runner.Session, err = server.Open(ctx); err != nil {
			return err
		}
		defer func() {
			// A session that cannot be closed expires.
			if rolledBack, _ := runner.Session.Close(ctx); rolledBack && err == nil {
				err = errors.New("the input ended inside a transaction, which was rolled back")
			}
		}()
		if *database != "" {
			body, err := runner.Session.Stream(ctx, "USE "+syntax.QuoteName(*database), client.JSON)
			if err != nil {
				return err
			}
			body.Close()
		}
		switch {
		case command.Flags().Changed("execute"):
			return runner.Script(ctx, strings.NewReader(*script))
		case !term.IsTerminal(int(os.Stdin.Fd())):
			return runner.Script(ctx, os.Stdin)
		}
		home, _ := os.UserHomeDir()
		return runner.Interact(ctx, filepath.Join(home, ".freshet_history"))
	}
	return command
}
