package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/internal/server/fuse"
)

func fuseCommand() *cobra.Command {
	command := &cobra.Command{Use: "mount DIR", Short: "Show the server's mounts as a file system, until it is unmounted or interrupted", Args: cobra.ExactArgs(1)}
	server, flags := addClientFlags(command), command.Flags()
	options := fuse.Options{Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	cacheDir := flags.String("cache-dir", "", "where to keep what was read, and what is being written (default the user's cache directory)")
	cacheSize := flags.String("cache-size", "4GiB", "the most of that for what was read")
	patience := flags.Duration("timeout", time.Minute, "how long a call waits for the server")
	flags.BoolVar(&options.AllowOther, "allow-other", false, "let every local user do what --user may")
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		connected, err := server.connect()
		capacity, invalid := size("--cache-size", *cacheSize, 0, node.MinCacheBytes, 1<<60)
		if *patience <= 0 {
			invalid = errors.New("--timeout must be above 0")
		}
		dir, unknown := filepath.Abs(arguments[0])
		if err = errors.Join(err, invalid, unknown); err != nil {
			return err
		}
		own, err := claimCacheDir(*cacheDir, dir)
		if err != nil {
			return err
		}
		defer own.Close()
		defer os.RemoveAll(own.Name())
		if options.Cache, err = cache.Open(own.Name(), capacity); err != nil {
			return err
		}
		options.Files = connected.Waiting(*patience)
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		return fuse.Serve(ctx, dir, options, func() { fmt.Println("Freshet is mounted at", dir) })
	}
	return command
}

// claimCacheDir returns the directory of a mount point's cache, which stays locked until it is closed. What a killed process has left in it is deleted.
func claimCacheDir(parent, point string) (_ *os.File, err error) {
	if parent == "" {
		if parent, err = os.UserCacheDir(); err != nil {
			return nil, fmt.Errorf("%w; give --cache-dir", err)
		}
	}
	name := filepath.Join(parent, "freshet-"+mount.Fingerprint(point))
	if err := os.MkdirAll(name, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	if syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, errors.Join(fmt.Errorf("%s is mounted already", point), dir.Close())
	}
	left, err := dir.Readdirnames(0)
	for _, file := range left {
		err = errors.Join(err, os.Remove(filepath.Join(name, file)))
	}
	return dir, err
}
