package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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
	memoryLimit, cacheSize, maxPacket string
	// member is set for a compute or cache node.
	member bool
}

// addProcessFlags adds those of every node, whose cache has a share of the disk by default.
func addProcessFlags(command *cobra.Command, cacheShare string) *nodeFlags {
	f, flags := &nodeFlags{MaxConnections: node.DefaultConnections}, command.Flags()
	flags.StringVar(&f.cacheSize, "cache-size", "", "the most disk for the lake's cache, such as 20GiB (default "+cacheShare+" of the disk)")
	flags.StringVar(&f.Host, "listen", "127.0.0.1", "the address to listen on")
	flags.IntVar(&f.HTTPPort, "http-port", 8030, "the port of the HTTP API")
	flags.IntVar(&f.RPCPort, "rpc-port", 9060, "the port for other nodes, if there is a FRESHET_CLUSTER_TOKEN")
	flags.StringVar(&f.Advertise, "advertise", "", "the name by which others reach this node (default --listen, or else one that is found)")
	flags.StringVar(&f.memoryLimit, "memory-limit", "", "the most memory to use, such as 20GiB (default 80% of the machine or container)")
	flags.StringVar(&f.TLSCert, "tls-cert", "", "a PEM file with the certificate chain, for every port")
	flags.StringVar(&f.TLSKey, "tls-key", "", "a PEM file with its private key")
	flags.StringVar(&f.TLSAuthority, "tls-ca", "", "a PEM file with more certificates by which to trust other nodes")
	return f
}

func (f *nodeFlags) addS3Flag(command *cobra.Command) {
	command.Flags().IntVar(&f.S3Port, "s3-port", 8333, "the port of the S3 API")
}

func addNodeFlags(command *cobra.Command) *nodeFlags {
	f, flags := addProcessFlags(command, "a fifth"), command.Flags()
	f.addS3Flag(command)
	flags.StringVar(&f.ImportDir, "import-dir", "", "the only local directory that FILES() may reach")
	f.addLakeFlag(command)
	flags.IntVar(&f.SQLPort, "sql-port", 9030, "the port of the MySQL protocol")
	flags.BoolVar(&f.RequireTLS, "require-tls", false, "refuse MySQL clients that do not use TLS")
	flags.IntVar(&f.MaxConnections, "max-connections", node.DefaultConnections, "the most connections to each port")
	flags.IntVar(&f.MaxFailedLogins, "max-failed-logins", node.DefaultFailedLogins, "the most in a minute for one name from one address, or 0 for any number")
	flags.BoolVar(&f.RedirectLoads, "redirect-loads", false, "answer a Stream Load with a redirect first, for clients that insist on one")
	flags.StringVar(&f.maxPacket, "max-allowed-packet", "", "the largest statement or request (default 1/128 of the memory, up to 32MiB)")
	return f
}

func (f *nodeFlags) addLakeFlag(command *cobra.Command) {
	command.Flags().StringVar(&f.Lake, "lake", "", "the cold tier: a path, s3://bucket/prefix or hdfs://host:port/path (default lake in the data directory)")
}

func (f *nodeFlags) addMetadataFlag(command *cobra.Command) {
	command.Flags().StringVar(&f.Metadata, "metadata", "", "postgres://...: the commit log of the servers that share it and the lake (default in the data directory)")
}

// addOfflineFlags adds those of a command that opens a data directory and serves nothing.
func addOfflineFlags(command *cobra.Command) *nodeFlags {
	f := &nodeFlags{MaxConnections: 1}
	command.Flags().StringVar(&f.DataDir, "data", defaultDataDir, "the data directory")
	f.addLakeFlag(command)
	return f
}

// size reads a flag that is a number of bytes.
func size(flag, text string, initial, least, most int64) (int64, error) {
	if text == "" {
		return initial, nil
	}
	given, err := humanize.ParseBytes(text)
	if err != nil || given < uint64(least) || given > uint64(most) {
		return 0, fmt.Errorf("%s %q must be a size of at least %s and at most %s", flag, text, humanize.IBytes(uint64(least)), humanize.IBytes(uint64(most)))
	}
	return int64(given), nil
}

// configure completes the configuration, and sets the process up for it.
func (f *nodeFlags) configure() error {
	limit, err := size("--memory-limit", f.memoryLimit, node.DefaultMemoryBytes(), node.MinMemoryBytes, 1<<50)
	if err != nil {
		return err
	}
	f.ProcessBytes, f.Budget, f.Logger = limit, node.NewBudget(limit), slog.New(slog.NewTextHandler(os.Stderr, nil))
	packet, err := size("--max-allowed-packet", f.maxPacket, int64(f.Budget.StatementBytes), 1<<10, min(limit/128, 1<<30))
	if f.Budget.StatementBytes = int(packet); err != nil {
		return err
	}
	if f.CacheBytes, err = size("--cache-size", f.cacheSize, 0, node.MinCacheBytes, 1<<60); err != nil {
		return err
	}
	if f.MaxConnections < 1 || f.MaxFailedLogins < 0 {
		return errors.New("--max-connections must be at least 1, and --max-failed-logins at least 0")
	}
	// An empty value is more likely a missing secret than a wish for no password.
	if password := os.Getenv("FRESHET_ROOT_PASSWORD"); password != "" {
		f.RootPassword = &password
	}
	f.SecretKey, f.ClusterToken = os.Getenv("FRESHET_SECRET_KEY"), os.Getenv("FRESHET_CLUSTER_TOKEN")
	node.TuneRuntime(f.Budget, !f.member)
	// What the server stores is for its own user, whatever the directory's mode.
	syscall.Umask(0o077)
	return nil
}

// run starts a server, calls work with a context that a signal ends, and shuts the server down.
func (f *nodeFlags) run(work func(context.Context, *node.Server) error) error {
	if err := f.configure(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process, which loses nothing
	server, err := node.Start(ctx, f.Config)
	if err != nil {
		return err
	}
	f.printWelcome(server)
	err = work(ctx, server)
	return errors.Join(err, server.Close())
}

func (f *nodeFlags) printWelcome(server *node.Server) {
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	shell, password := "FRESHET_PASSWORD=... freshet sql", "-p"
	if file := node.PasswordFile(f.DataDir); fileExists(file) {
		shell, password = "freshet sql --data "+quote(f.DataDir), `-p"$(cat `+quote(file)+`)"`
	}
	fmt.Printf("Freshet is ready. Connect with either of\n  %s --server %s\n  mysql -h %s -P %d -u root %s\nThe S3 API is at %s\n",
		shell, server.URL, server.SQLAddress.IP, server.SQLAddress.Port, password, server.S3URL)
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func serveCommand() *cobra.Command {
	command := &cobra.Command{Use: "serve", Short: "Run the server", Args: cobra.NoArgs}
	flags := addNodeFlags(command)
	flags.addMetadataFlag(command)
	command.Flags().StringVar(&flags.DataDir, "data", defaultDataDir, "the data directory")
	command.RunE = func(*cobra.Command, []string) error {
		return flags.run(func(ctx context.Context, server *node.Server) error { return server.Serve(ctx) })
	}
	return command
}

func resetRootCommand() *cobra.Command {
	command := &cobra.Command{Use: "reset-root", Short: "Give root a new password, from FRESHET_ROOT_PASSWORD or generated, while no server runs", Args: cobra.NoArgs}
	f := addOfflineFlags(command)
	f.addMetadataFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		err := f.configure()
		if err == nil {
			err = node.ResetRoot(command.Context(), f.Config)
		}
		if err == nil && f.RootPassword == nil {
			fmt.Println("Root's new password is in", node.PasswordFile(f.DataDir))
		}
		return err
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
		flags.yieldPorts(command, map[string]*int{"sql-port": &flags.SQLPort, "http-port": &flags.HTTPPort, "s3-port": &flags.S3Port, "rpc-port": &flags.RPCPort})
		return flags.run(func(ctx context.Context, server *node.Server) error {
			return demo.Run(ctx, server.Service, os.Stdout, term.IsTerminal(int(os.Stdout.Fd())), duration)
		})
	}
	return command
}

// yieldPorts takes any free port in the place of a default one that is in use, so that the command works beside a server.
func (f *nodeFlags) yieldPorts(command *cobra.Command, ports map[string]*int) {
	for name, port := range ports {
		if !command.Flags().Changed(name) && !isFree(f.Host, *port) {
			*port = 0
		}
	}
}

func isFree(host string, port int) bool {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	return err == nil && listener.Close() == nil
}
