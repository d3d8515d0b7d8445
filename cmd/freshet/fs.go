package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/freshetdb/freshet/internal/client"
	"github.com/freshetdb/freshet/internal/shell"
)

func fsCommand() *cobra.Command {
	command := &cobra.Command{Use: "fs", Short: "Manage the mounts of the lake, and what the cache has of them and of external tables"}
	command.AddCommand(mountCommand(), importCommand(),
		calling("unmount NAME", "Drop a mount and what the cache has of it; its store stays as it is", cobra.ExactArgs(1),
			func(ctx context.Context, c client.Client, args []string) error {
				return c.Unmount(ctx, strings.Trim(args[0], "/"))
			}),
		calling("ls [PATH]", "List the mounts, or what is in a path", cobra.MaximumNArgs(1), list),
		targetCommand("load", "Fetch what the cache lacks"), targetCommand("free", "Evict from the cache; the store stays as it is"),
		targetCommand("pin", "Keep from eviction, without loading"), targetCommand("unpin", "Allow eviction again"), targetCommand("status", "Tell how much the cache has"))
	return command
}

// calling returns a command that calls a server until it is interrupted.
func calling(use, short string, args cobra.PositionalArgs, run func(context.Context, client.Client, []string) error) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: args}
	server := addClientFlags(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		c, err := server.connect()
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt)
		defer stop()
		return run(ctx, c, args)
	}
	return command
}

func mountCommand() *cobra.Command {
	var options []string
	m := client.Mount{Options: map[string]string{}}
	command := calling("mount NAME URL", "Give a name to a directory or to a tree in S3 or HDFS", cobra.ExactArgs(2), func(ctx context.Context, c client.Client, args []string) (err error) {
		for _, option := range options {
			name, value, found := strings.Cut(option, "=")
			if m.Options[name] = value; !found {
				return fmt.Errorf("--option must be like aws.s3.region=eu-west-1")
			}
		}
		if m.Name, m.URL = strings.Trim(args[0], "/"), args[1]; !strings.Contains(m.URL, "://") {
			if m.URL, err = filepath.Abs(m.URL); err != nil {
				return err
			}
		}
		return c.Mount(ctx, m)
	})
	command.Flags().BoolVar(&m.ReadOnly, "read-only", false, "refuse writes through the mount")
	command.Flags().StringArrayVar(&options, "option", nil, "a property of the store, such as aws.s3.access_key=...")
	return command
}

func importCommand() *cobra.Command {
	var catalogs []string
	command := calling("import-log FILE", "Count the queries in a log of Trino's events for the hot-table policy", cobra.ExactArgs(1), func(ctx context.Context, c client.Client, args []string) error {
		log, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer log.Close()
		queries, counted, err := c.ImportLog(ctx, log, catalogs)
		if err == nil {
			fmt.Printf("counted %d of %d queries\n", counted, queries)
		}
		return err
	})
	command.Flags().StringArrayVar(&catalogs, "catalog", nil, "a catalog that has another name here, as theirs:ours")
	return command
}

func spelledSize(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func percent(part, whole int64) int64 { return (100*part + 100*max(1-whole, 0)) / max(whole, 1) }

func list(ctx context.Context, c client.Client, args []string) error {
	table := tabwriter.NewWriter(shell.Printable{Writer: os.Stdout}, 0, 0, 2, ' ', 0)
	defer table.Flush()
	if len(args) == 0 || strings.Trim(args[0], "/") == "" {
		mounts, err := c.Mounts(ctx)
		for _, m := range mounts {
			fmt.Fprintf(table, "/%s\t%s\t%s\n", m.Name, map[bool]string{true: "read-only", false: "read-write"}[m.ReadOnly], m.URL)
		}
		return err
	}
	files, err := c.Files(ctx, args[0])
	for _, file := range files {
		pinned := map[bool]string{true: "pinned"}[file.Pinned]
		if file.Folder {
			fmt.Fprintf(table, "\t\t%s\t\t%s/\n", pinned, file.Name)
		} else {
			fmt.Fprintf(table, "%s\t%d%% cached\t%s\t%s\t%s\n", spelledSize(file.Bytes), percent(file.CachedBytes, file.Bytes), pinned, file.Modified.Format(time.DateTime), file.Name)
		}
	}
	return err
}

func describe(s client.Status) string {
	return fmt.Sprintf("%s of %s cached (%d%%)", spelledSize(s.CachedBytes), spelledSize(s.TotalBytes), percent(s.CachedBytes, s.TotalBytes))
}

func targetCommand(action, short string) *cobra.Command {
	var target client.Target
	command := calling(action+" PATH | --table catalog.db.t", short, cobra.MaximumNArgs(1), func(ctx context.Context, c client.Client, args []string) (err error) {
		var status client.Status
		if target.Path = strings.Join(args, ""); action == "status" {
			status, err = c.Status(ctx, target)
		} else {
			progress, end := progressLine()
			status, err = c.Run(ctx, action, target, progress)
			end()
		}
		if err == nil && action != "free" && action != "unpin" {
			fmt.Printf("%s, %d of %d files, %s pinned\n", describe(status), status.CachedFiles, status.TotalFiles, spelledSize(status.PinnedBytes))
		}
		return err
	})
	command.Flags().StringVar(&target.Table, "table", "", "an external table, in place of a path")
	command.Flags().StringArrayVar(&target.Partitions, "partition", nil, "one of its partitions, such as day=2026-01-31")
	return command
}

// progressLine keeps one line current on a terminal, and elsewhere prints one now and then.
func progressLine() (show func(client.Status), end func()) {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		return func(s client.Status) { fmt.Fprint(os.Stderr, "\r\x1b[K", describe(s)) }, func() { fmt.Fprint(os.Stderr, "\r\x1b[K") }
	}
	last := time.Now()
	return func(s client.Status) {
		if time.Since(last) > 2*time.Second {
			last = time.Now()
			fmt.Fprintln(os.Stderr, describe(s))
		}
	}, func() {}
}
