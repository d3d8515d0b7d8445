// Package node assembles a server from its parts.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cube"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/server/httpapi"
	"github.com/freshetdb/freshet/internal/server/mysql"
	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/store/txn"
)

const (
	spillDir        = "spill"
	minConcurrency  = 64
	headerTimeout   = 10 * time.Second
	keepAlive       = 2 * time.Minute
	farewellTimeout = 2 * time.Second
)

// cores is read before TuneRuntime changes it. It follows a container's CPU limit.
var cores = runtime.GOMAXPROCS(0)

// Config describes a server.
type Config struct {
	DataDir   string
	ImportDir string
	Host      string
	// A port of 0 is any free one.
	SQLPort, HTTPPort int
	Budget            Budget
	// ProcessBytes, if set, is the limit of a process that runs nothing else.
	ProcessBytes int64
	// RootPassword counts at the first start only. If it is nil one is generated.
	RootPassword *string
	Logger       *slog.Logger

	// FS and Checkpointed let a test put its own disk under the store; see txn.Options.
	FS           vfs.FS
	Checkpointed func(path string) error
}

// Server is a running server.
type Server struct {
	Service *session.Service
	// SQLAddress and HTTPAddress are where it listens.
	SQLAddress, HTTPAddress *net.TCPAddr

	// closers undo the steps of Start, and run in reverse.
	closers []func() error
}

// Start recovers the data directory and serves it until Close.
func Start(config Config) (*Server, error) {
	s := &Server{Service: &session.Service{MaxStatementBytes: config.Budget.StatementBytes, Started: time.Now(), EngineBytes: config.Budget.EngineBytes}}
	s.Service.Gates.Concurrency, s.Service.Log.Bytes = int64(max(minConcurrency, 4*cores)), config.Budget.QueryLogBytes
	err := s.open(config)
	if err == nil {
		err = s.listen(config)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close cancels the running statements, rolls back open transactions and checkpoints.
func (s *Server) Close() error {
	var errs []error
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer())
	}
	s.closers = nil
	return errors.Join(errs...)
}

func (s *Server) onClose(step func()) {
	s.closers = append(s.closers, func() error { step(); return nil })
}

func (s *Server) open(config Config) error {
	dir, err := filepath.Abs(config.DataDir)
	if err != nil {
		return err
	}
	options := engine.Options{MemoryBytes: config.Budget.EngineBytes, Threads: cores, SpillDir: filepath.Join(dir, spillDir), Dirs: []string{dir}}
	if config.ImportDir != "" {
		if s.Service.Imports, err = blob.OpenDirectory(config.ImportDir); err != nil {
			return fmt.Errorf("--import-dir: %w", err)
		}
		s.Service.Imports.Exclude(dir)
		options.Dirs = append(options.Dirs, s.Service.Imports.Path())
	}
	executor, err := engine.Open(options)
	if err != nil {
		return err
	}
	s.onClose(executor.Close)
	store, err := txn.Open(txn.Options{
		FS: cmp.Or(config.FS, vfs.Default), Dir: dir, Engine: executor, Limits: config.Budget.Store, Logger: config.Logger,
		Checkpointed: config.Checkpointed, Arrange: session.Arranger(executor),
		// What a killed server spilled is of no use, but only the holder of the lock may delete it.
		Claimed: func() error { return os.RemoveAll(options.SpillDir) },
	})
	if err != nil {
		return err
	}
	s.Service.Store, s.closers = store, append(s.closers, store.Close)
	if err := createRoot(store, config.RootPassword); err != nil {
		return fmt.Errorf("create the user root: %w", err)
	}
	s.Service.Cubes = cube.Open(store, config.Budget.CubeBytes)
	s.onClose(s.Service.Cubes.Close)
	s.Service.Sweep()
	if err := s.Service.RestoreLog(); err != nil {
		return err
	}
	s.onClose(s.Service.SaveLog)
	return nil
}

func (s *Server) bind(host string, port int, flag string) (net.Listener, *net.TCPAddr, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return nil, nil, fmt.Errorf("%w; choose another address with --listen or %s", err, flag)
	}
	s.onClose(func() { _ = listener.Close() }) // its server may have closed it already
	return listener, listener.Addr().(*net.TCPAddr), nil
}

func (s *Server) listen(config Config) (err error) {
	var sqlListener, httpListener net.Listener
	if sqlListener, s.SQLAddress, err = s.bind(config.Host, config.SQLPort, "--sql-port"); err != nil {
		return err
	}
	if httpListener, s.HTTPAddress, err = s.bind(config.Host, config.HTTPPort, "--http-port"); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	api := httpapi.New(s.Service, config.Logger)
	var serving sync.WaitGroup
	web := &http.Server{
		Handler: api, ReadHeaderTimeout: headerTimeout, IdleTimeout: keepAlive,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
		// Closing the server does not wait for its handlers, and the store must.
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				serving.Add(1)
			case http.StateClosed:
				serving.Done()
			}
		},
	}
	serving.Go(func() { mysql.Serve(ctx, sqlListener, s.Service, config.Logger) })
	serving.Go(func() { s.Service.Upkeep(ctx) })
	if config.ProcessBytes > 0 {
		serving.Go(func() { watchMemory(ctx, s.Service, config.ProcessBytes) })
	}
	serving.Go(func() { _ = web.Serve(httpListener) })
	s.onClose(func() {
		cancel()
		farewell, done := context.WithTimeout(context.Background(), farewellTimeout)
		defer done()
		if web.Shutdown(farewell) != nil {
			_ = web.Close()
		}
		serving.Wait()
		api.Close()
	})
	return nil
}
