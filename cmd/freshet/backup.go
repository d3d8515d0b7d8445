package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/freshetdb/freshet/internal/backup"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/node"
)

func describeMoment(at catalog.Moment) string {
	return fmt.Sprintf("commit %d, of %v", at.Commit, catalog.AtTime(time.UnixMicro(at.Time)))
}

func backupCommand() *cobra.Command {
	command := &cobra.Command{Use: "backup URL", Short: "Add a backup of a running server to those at a path, s3://bucket/prefix or hdfs://host:port/path", Args: cobra.ExactArgs(1)}
	flags := addClientFlags(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		syscall.Umask(0o077)
		server, err := flags.connect()
		if err != nil {
			return err
		}
		into, closeBackups, err := node.OpenBackups(args[0])
		if err != nil {
			return err
		}
		defer closeBackups()
		report, err := backup.Take(ctx, into, func(request backup.Request) (io.ReadCloser, error) { return server.BackUp(ctx, request) })
		if err == nil {
			fmt.Printf("Backed up %s: %s, for which %s were added\n", describeMoment(report.Moment), humanize.IBytes(uint64(report.Bytes)), humanize.IBytes(uint64(report.Added)))
		}
		return err
	}
	return command
}

func restoreCommand() *cobra.Command {
	command := &cobra.Command{Use: "restore URL --data DIR", Short: "Make a new data directory from a backup", Args: cobra.ExactArgs(1)}
	f, flags := addOfflineFlags(command), command.Flags()
	commit := flags.Uint64("to-commit", 0, "take the last backup that has no later commit (default the last of all)")
	instant := flags.String("to-time", "", "the same for a time, such as '2027-01-31 23:00:00' in UTC or 2027-01-31T23:00:00+01:00")
	command.MarkFlagsMutuallyExclusive("to-commit", "to-time")
	command.RunE = func(_ *cobra.Command, args []string) error {
		until := backup.Latest()
		if flags.Changed("to-commit") {
			until.Commit = *commit
		} else if flags.Changed("to-time") {
			at, err := time.Parse(time.RFC3339, *instant)
			if err != nil {
				if at, err = time.Parse(time.DateTime, *instant); err != nil {
					return errors.New("--to-time must be like '2027-01-31 23:00:00', which is in UTC, or 2027-01-31T23:00:00+01:00")
				}
			}
			until = catalog.AtTime(at)
		}
		if err := f.configure(); err != nil {
			return err
		}
		from, closeBackups, err := node.OpenBackups(args[0])
		if err != nil {
			return err
		}
		defer closeBackups()
		at, err := node.Restore(command.Context(), f.Config, from, until)
		if err == nil {
			fmt.Printf("Restored %s, to %s. Its users and passwords are those of the original\n", describeMoment(at), f.DataDir)
		}
		return err
	}
	return command
}

func migrateCommand() *cobra.Command {
	command := &cobra.Command{Use: "migrate --metadata URL --lake URL", Short: "Found a cluster from the data directory of a server that is stopped", Args: cobra.NoArgs}
	f := addOfflineFlags(command)
	f.addMetadataFlag(command)
	oldLake := command.Flags().String("old-lake", "", "the lake that it has had (default lake in the data directory if that is there, and else --lake)")
	command.RunE = func(*cobra.Command, []string) error {
		err := f.configure()
		if err == nil {
			err = node.Migrate(command.Context(), f.Config, *oldLake)
		}
		if err == nil {
			fmt.Println("The cluster is founded. Start each of its servers with the same --metadata, --lake and FRESHET_CLUSTER_TOKEN")
		}
		return err
	}
	return command
}
