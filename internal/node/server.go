// Package node assembles a server, a compute node or a cache node from its parts.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/audit"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/cube"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/replica"
	"github.com/freshetdb/freshet/internal/server/httpapi"
	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/store/txn"
)

const (
	spillDir       = "spill"
	auditDir       = "audit"
	minConcurrency = 64
)

// The limits of a server that is given no others.
const (
	DefaultConnections  = 4096
	DefaultFailedLogins = 10
)

// cores is read before TuneRuntime changes it. It follows a container's CPU limit.
var cores = runtime.GOMAXPROCS(0)

// Config describes a server.
type Config struct {
	DataDir   string
	ImportDir string
	// Lake is a path or a URL, and CacheBytes the size of its cache. Both have defaults.
	Lake       string
	CacheBytes int64
	// Metadata, if set, is the URL of the PostgreSQL that has the commit log.
	Metadata string
	// Advertise, if set, is the name by which others reach Host.
	Host, Advertise string
	// A port of 0 is any free one.
	SQLPort, HTTPPort, S3Port, RPCPort int
	Budget                             Budget
	// ProcessBytes, if set, is the limit of a process that runs nothing else.
	ProcessBytes int64
	// RootPassword counts at the first start only. If it is nil one is generated.
	RootPassword *string
	// SecretKey seals stored secrets and signs tokens. If it is empty the data directory has one.
	SecretKey string
	// TLSCert and TLSKey are PEM files. With them HTTP is always encrypted, and so are MySQL connections if RequireTLS is set.
	TLSCert, TLSKey string
	// TLSAuthority has the certificates by which other nodes are trusted, beside TLSCert and those of the system.
	TLSAuthority string
	// ClusterToken is what nodes need to join. Without one there are none.
	ClusterToken string
	RequireTLS   bool
	// MaxConnections is for each port, and MaxFailedLogins for one name and address in a minute; 0 for any number of those.
	MaxConnections, MaxFailedLogins int
	// RedirectLoads answers a Stream Load with 307 first, as some clients expect.
	RedirectLoads bool
	Logger        *slog.Logger

	// FS and Checkpointed let a test put its own disk under the store; see txn.Options.
	FS           vfs.FS
	Checkpointed func(path string) error
	// Now and PolicyInterval let it set the clock and the pace of the hot-table policy.
	Now            func() time.Time
	PolicyInterval time.Duration
	// Absence lets it shorten the time after which a silent server holds nothing back.
	Absence time.Duration
}

// Server is a running server.
type Server struct {
	Service *session.Service
	// SQLAddress and HTTPAddress are where it listens.
	SQLAddress, HTTPAddress *net.TCPAddr
	// URL is that of the HTTP API.
	URL, S3URL string
	API        *httpapi.API

	// config has the ports that it has got.
	config Config
	// peers is nil without a token, and home is empty outside a cluster.
	peers *cluster.Peers
	home  string
	// Its Close cancels the running statements, rolls back open transactions and checkpoints.
	closers
}

// Start recovers the data directory and serves it until Close. ctx bounds only that start.
func Start(ctx context.Context, config Config) (*Server, error) {
	if _, err := os.Stat(filepath.Join(config.DataDir, restoringName)); err == nil {
		return nil, fmt.Errorf("the restore to %s was cut short; run it again", config.DataDir)
	}
	s := newServer(config)
	secure, err := secureConfig(config)
	if err == nil {
		err = s.open(ctx, config)
	}
	if err == nil {
		err = s.listen(config, secure)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func newServer(config Config) *Server {
	service := &session.Service{
		Host: config.Host, MaxStatementBytes: config.Budget.StatementBytes, Started: time.Now(), EngineBytes: config.Budget.EngineBytes,
		MaxConnections: cmp.Or(config.MaxConnections, DefaultConnections), RequireTLS: config.RequireTLS,
	}
	service.Gates.Concurrency, service.Log.Bytes = int64(max(minConcurrency, 4*cores)), config.Budget.QueryLogBytes
	service.Throttle.Failures = config.MaxFailedLogins
	return &Server{Service: service, config: config}
}

// openStorage opens the store and the lake.
func (s *Server) openStorage(ctx context.Context, config Config) error {
	dir, err := filepath.Abs(config.DataDir)
	if err == nil {
		err = s.openPeers(config)
	}
	var shared txn.Shared
	if err == nil && config.Metadata != "" {
		if err = s.join(ctx, config, dir); err == nil {
			// Fetching a checkpoint may take long.
			shared = s.Service.Replica
			defer context.AfterFunc(ctx, s.Service.Replica.Leave)()
		}
	}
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
		Shared: shared, Checkpointed: config.Checkpointed, Arrange: session.Arranger(executor),
		// What a killed server spilled is of no use, but only the holder of the lock may delete it.
		Claimed: func() error { return os.RemoveAll(options.SpillDir) },
	})
	if err != nil {
		return err
	}
	s.Service.Store, s.closers = store, append(s.closers, store.Close)
	if err := s.openVault(dir, config.SecretKey); err != nil {
		return fmt.Errorf("read the secret key: %w", err)
	}
	return s.openLake(config, dir)
}

func (s *Server) open(ctx context.Context, config Config) (err error) {
	if err := s.openStorage(ctx, config); err != nil {
		return err
	}
	store, dir := s.Service.Store, s.Service.Store.Dir
	if s.Service.Audit, err = audit.Open(filepath.Join(dir, auditDir), config.Budget.AuditFileBytes); err != nil {
		return fmt.Errorf("open the audit trail: %w", err)
	}
	s.closers = append(s.closers, s.Service.Audit.Close)
	loads := &s.Service.Loads
	loads.Store, loads.Shared, loads.Spools = store, s.Service.Replica, load.Spools{Dir: filepath.Join(dir, load.Folder), CheckRoom: store.CheckRoom, RecordBytes: max(config.Budget.StatementBytes, 2<<20)}
	if err := loads.Sweep(); err != nil {
		return fmt.Errorf("read the prepared loads: %w", err)
	}
	s.openCluster(config)
	s.Service.Cubes = cube.Open(store, config.Budget.CubeBytes)
	s.onClose(s.Service.Cubes.Close)
	if err := s.Service.RestoreLog(); err != nil {
		return err
	}
	if s.onClose(s.Service.SaveLog); s.Service.Replica != nil {
		// The next leader need not wait for this one's last checkpoint.
		s.onClose(s.Service.Replica.Leave)
		return nil
	}
	return s.lead()
}

// lead readies the server for writes.
func (s *Server) lead() error {
	if err := setUpRoot(s.Service.Store, s.config.RootPassword, false); err != nil {
		return fmt.Errorf("create the user root: %w", err)
	} else if err := s.Service.Lead(); err != nil {
		return fmt.Errorf("read the prepared loads: %w", err)
	}
	return nil
}

// takePart has a server of a cluster follow the log, or lead.
func (s *Server) takePart(own replica.Server) error {
	if s.Service.Own = own; s.Service.Replica == nil {
		return nil
	}
	return s.Service.Replica.Serve(s.Service.Store, own, replica.Hooks{Defined: s.Service.Defined, Lead: s.lead})
}
