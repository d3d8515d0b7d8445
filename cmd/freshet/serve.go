package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/freshetdb/freshet/internal/demo"
	"github.com/freshetdb/freshet/internal/node"
)

// nodeFlags are the flags of a command that runs a server.
type nodeFlags struct {
	node.Config
	memoryLimit string
}

func addNodeFlags(command *cobra.Command) *nodeFlags {
	f, flags := &nodeFlags{}, command.Flags()
	flags.StringVar(&f.ImportDir, "import-dir", "", "the only local directory that FILES() may read")
	flags.StringVar(&f.Host, "listen", "127.0.0.1", "the address to listen on")
	flags.IntVar(&f.SQLPort, "sql-port", 9030, "the port of the MySQL protocol")
	flags.IntVar(&f.HTTPPort, "http-port", 8030, "the port of the HTTP API")
	flags.StringVar(&f.memoryLimit, "memory-limit", "", "the most memory to use, such as 20GiB (default 80% of the machine or container)")
	return f
}

// run starts a server, calls work with a context that a signal ends, and shuts the server down.
func (f *nodeFlags) run(work func(context.Context, *node.Server) error) error {
	limit := node.DefaultMemoryBytes()
	if f.memoryLimit != "" {
		given, err := humanize.ParseBytes(f.memoryLimit)
		if err != nil || given < node.MinMemoryBytes || given > math.MaxInt64 {
			return fmt.Errorf("--memory-limit %q must be a size of at least %s", f.memoryLimit, humanize.IBytes(node.MinMemoryBytes))
		}
		limit = int64(given)
	}
	f.ProcessBytes, f.Budget, f.Logger = limit, node.NewBudget(limit), slog.New(slog.NewTextHandler(os.Stderr, nil))
	// An empty value is more likely a missing secret than a wish for no password.
	if password := os.Getenv("FRESHET_ROOT_PASSWORD"); password != "" {
		f.RootPassword = &password
	}
	node.TuneRuntime(f.Budget)
	// What the server stores is for its own user, whatever the directory's mode.
	syscall.Umask(0o077)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server, err := node.Start(f.Config)
	if err != nil {
		return err
	}
	f.printWelcome(server)
	err = work(ctx, server)
	stop() // a second signal now ends the process, which loses nothing
	return errors.Join(err, server.Close())
}

func (f *nodeFlags) printWelcome(server *node.Server) {
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	shell, password := "FRESHET_PASSWORD=... freshet sql", "-p"
	if file := node.PasswordFile(f.DataDir); fileExists(file) {
		shell, password = "freshet sql --data "+quote(f.DataDir), `-p"$(cat `+quote(file)+`)"`
	}
	fmt.Printf("Freshet is ready. Connect with either of\n  %s --server http://%s\n  mysql -h %s -P %d -u root %s\n",
		shell, server.HTTPAddress, server.SQLAddress.IP, server.SQLAddress.Port, password)
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func serveCommand() *cobra.Command {
	command := &cobra.Command{Use: "serve", Short: "Run the server", Args: cobra.NoArgs}
	flags := addNodeFlags(command)
	command.Flags().StringVar(&flags.DataDir, "data", defaultDataDir, "the data directory")
	command.RunE = func(*cobra.Command, []string) error {
		return flags.run(func(ctx context.Context, _ *node.Server) error {
			<-ctx.Done()
			return nil
		})
	}
	return command
}

func demoCommand() *cobra.Command {
	command := &cobra.Command{Use: "demo", Short: "Watch an aggregate stay exact under live writes, in a temporary directory", Args: cobra.NoArgs}
	flags := addNodeFlags(command)
	var duration time.Duration
	command.Flags().DurationVar(&duration, "duration", 0, "how long to run, such as 10s (default until Ctrl-C)")
	command.RunE = func(*cobra.Command, []string) (err error) {
		if flags.DataDir, err = os.MkdirTemp("", "freshet-demo-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(flags.DataDir)) }()
		// The demo should work beside a real server.
		for name, port := range map[string]*int{"sql-port": &flags.SQLPort, "http-port": &flags.HTTPPort} {
			if !command.Flags().Changed(name) && !isFree(flags.Host, *port) {
				*port = 0
			}
		}
		return flags.run(func(ctx context.Context, server *node.Server) error {
			return demo.Run(ctx, server.Service, os.Stdout, term.IsTerminal(int(os.Stdout.Fd())), duration)
		})
	}
	return command
}

func isFree(host string, port int) bool {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	return err == nil && listener.Close() == nil
}
