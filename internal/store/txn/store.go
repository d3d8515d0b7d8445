// Package txn runs transactions over the hot tier. It orders them into the commit
// log and derives the catalog, the row store and the column store from that log.
package txn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/disk"
	"github.com/freshetdb/freshet/internal/store/rows"
)

const (
	upkeepInterval     = time.Second
	checkpointInterval = 5 * time.Minute
	memoryPause        = 10 * time.Millisecond
	queueLength        = 1024
)

// Log is the ordered, durable list of commit records.
type Log interface {
	// Append fails with commitlog.ErrUnknown if the records may be in the log after all.
	Append(first uint64, records [][]byte) error
	Read(after uint64, visit func(record []byte) error) error
	Trim(through uint64) error
	Close() error
}

// Limits are the sizes at which the store acts.
type Limits struct {
	// CacheBytes is the row store's memory.
	CacheBytes int64
	// RecordBytes is how much a transaction may write to a table before it is staged as a load.
	RecordBytes int64
	// BacklogBytes is how far the column store may fall behind before writers wait for it.
	BacklogBytes int64
	// CheckpointBytes is how much is logged between checkpoints.
	CheckpointBytes int64
	// DeadRows is the fewest dead versions that are worth a compaction, and CompactionInterval how often that is looked into.
	DeadRows           int64
	CompactionInterval time.Duration
}

// Options configure a Store.
type Options struct {
	// The FS holds all of the Dir but the column files, which DuckDB opens by itself.
	disk.Space
	Engine *engine.Engine
	Limits Limits
	Logger *slog.Logger
	// Arrange gives the order that a global compaction restores.
	Arrange Arranger
	// Shared is nil for a store that has its own log.
	Shared Shared
	// Claimed, if set, is called once Dir is locked and known to be readable.
	Claimed func() error
	// Checkpointed, if set, is called while a column file is as a checkpoint left it.
	Checkpointed func(path string) error
}

// Subscriber is told of each change to a table that is not a load, in commit
// order and before any snapshot shows it. It must be quick.
type Subscriber func(delta Delta)

// Delta is how a table came from its state at Since to the given one.
type Delta struct {
	Table   *Table
	Since   uint64
	Changes []commitlog.Change
}

// Store is one data directory.
type Store struct {
	Options
	lock    io.Closer
	log     Log
	rows    *rows.Store
	columns *columns.Store
	recent  recentRows
	cold    ColdReader

	current    atomic.Pointer[Snapshot]
	subscriber atomic.Pointer[Subscriber]
	requests   chan *request
	// awaited is how many requests the sequencer lingers for. Whoever sets it to 0 for the sequencer sends to gathered.
	awaited  atomic.Int64
	gathered chan struct{}
	leads    atomic.Bool
	// appending is closed once the last records that were given to a shared log are applied, or have failed.
	appending atomic.Pointer[chan struct{}]
	// failure, once set, refuses every commit: memory may no longer agree with the log.
	failure atomic.Pointer[error]
	// loggedBytes counts what was logged or loaded since the last checkpoint.
	loggedBytes atomic.Int64

	// applying is held for each change to the row store.
	applying sync.Mutex

	// mutex guards the two lists that decide when a file can go.
	mutex   sync.Mutex
	pinned  map[*Snapshot]struct{}
	retired []retired

	// checkpointing is held to change checkpointed, the commit of the last checkpoint.
	checkpointing sync.Mutex
	checkpointed  atomic.Uint64

	// loaded wakes the compactor.
	loaded chan struct{}
	// stop ends the workers, which must finish before the sequencer does.
	stop       context.CancelFunc
	workers    sync.WaitGroup
	sequencing sync.WaitGroup
}

// Open opens or creates a data directory and recovers it.
func Open(options Options) (*Store, error) {
	s := &Store{
		Options: options, requests: make(chan *request, queueLength), gathered: make(chan struct{}, 1),
		pinned: map[*Snapshot]struct{}{}, loaded: make(chan struct{}, 1), recent: newRecentRows(options.Limits.CacheBytes),
	}
	if err := s.recover(); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", s.Dir, err), s.release())
	}
	if s.Shared == nil {
		s.Lead()
	}
	s.Engine.LimitSpilling(s.Spillable())
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.sequencing.Go(s.sequence)
	s.workers.Go(func() { s.upkeep(ctx) })
	s.workers.Go(func() { s.compactRegularly(ctx) })
	return s, nil
}

func (s *Store) path(name string) string { return filepath.Join(s.Dir, name) }

// Subscribe sets the store's one subscriber.
func (s *Store) Subscribe(subscriber Subscriber) { s.subscriber.Store(&subscriber) }

// Health returns why the store takes no more commits; nil while it does.
func (s *Store) Health() error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (s *Store) fail(cause error) error {
	s.Logger.Error("the store takes no more writes", "cause", cause)
	err := fault.New(fault.Unavailable, "writes have stopped, and the last may or may not have committed; restart the server: %v", cause)
	if errors.Is(cause, commitlog.ErrDeposed) {
		err = cause
	}
	s.failure.Store(&err)
	return err
}

// upkeep keeps the column store's backlog and the log short.
func (s *Store) upkeep(ctx context.Context) {
	ticker := time.NewTicker(upkeepInterval)
	defer ticker.Stop()
	for last, failing := time.Now(), false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.Engine.LimitSpilling(s.Spillable())
		err := s.columns.Drain()
		if logged := s.loggedBytes.Load(); logged >= s.Limits.CheckpointBytes || logged > 0 && time.Since(last) > checkpointInterval {
			last, err = time.Now(), s.Checkpoint()
		}
		if err = errors.Join(err, s.removeRetired()); err != nil && !failing {
			s.Logger.Warn("upkeep failed and will be tried again", "cause", err)
		}
		failing = err != nil
	}
}

// Close checkpoints and closes the store. Every transaction and snapshot must have ended.
func (s *Store) Close() error {
	s.stop()
	s.workers.Wait()
	close(s.requests)
	s.sequencing.Wait()
	err := s.Checkpoint()
	if fault.Is(err, fault.DiskFull) {
		err = nil // the log has it all
	}
	return errors.Join(err, s.removeRetired(), s.release())
}

func (s *Store) release() error {
	var errs []error
	if current := s.current.Load(); current != nil {
		current.Release()
	}
	if s.rows != nil {
		errs = append(errs, s.rows.Close())
	}
	for _, closer := range []io.Closer{s.log, s.lock} {
		if closer != nil {
			errs = append(errs, closer.Close())
		}
	}
	return errors.Join(errs...)
}
