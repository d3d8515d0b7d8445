// Package rows is the row store: the current version of each row of the keyed
// tables, by key. It serves point reads, conflict checks and before images,
// and keeps each table's history.
package rows

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/disk"
	"github.com/freshetdb/freshet/internal/types"
)

// Format is that of the keys and values.
var Format = disk.Format{Name: "row store", Version: 1}

// appliedKey holds the last commit that is in the store. No table's keys start with 0.
var appliedKey = []byte("\x00applied")

// Store is the row store. It has no log of its own: what a crash loses is
// applied again from the commit log.
//
// A deleted row leaves a mark, an image with its id and no row, until Sweep. A transaction
// can thus tell a key that was never there from one that came and went while it ran.
type Store struct {
	db        *pebble.DB
	options   *pebble.Options
	stagedDir string
}

// Open opens or creates the store in dir. Files for loads are staged in stagedDir.
func Open(fs vfs.FS, dir, stagedDir string, memoryBytes int64, logger *slog.Logger) (*Store, error) {
	options := &pebble.Options{
		FS:                 fs,
		Logger:             pebbleLogger{logger},
		DisableWAL:         true,
		FormatMajorVersion: pebble.FormatFlushableIngestExcises,
		CacheSize:          memoryBytes,
		MemTableSize:       uint64(min(max(memoryBytes/4, 256<<10), 16<<20)),
		// Pebble would end the process, and with it the tables that are whole.
		EventListener: &pebble.EventListener{DataCorruption: func(info pebble.DataCorruptionInfo) {
			logger.Error("a file of the row store is damaged", "path", info.Path, "cause", info.Details)
		}},
		// A load adds many files at once, and must not stop the writes that follow it.
		L0StopWritesThreshold: 100,
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	options.Levels[0].IndexBlockSize = 256 << 10
	options.EnsureDefaults()
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, fmt.Errorf("open the row store: %w", err)
	}
	return &Store{db: db, options: options, stagedDir: stagedDir}, nil
}

// Close closes the store. No view may be open.
func (s *Store) Close() error { return s.db.Close() }

// Flush makes all that was applied durable.
func (s *Store) Flush() error { return s.db.Flush() }

// Link makes a copy of the store as of its last flush in a new directory, of links where that can be.
func (s *Store) Link(dir string) error { return s.db.Checkpoint(dir) }

// Applied returns the last commit that is in the store.
func (s *Store) Applied() (uint64, error) {
	image, err := get(s.db, appliedKey)
	return uint64(image.ID), err
}

// AppendKey appends the key of a table's row, of which only the key columns are read.
func AppendKey(dst []byte, table *catalog.Table, row types.Row) []byte {
	dst = binary.AppendUvarint(dst, uint64(table.ID))
	for _, ordinal := range table.Key {
		dst = appendKeyValue(dst, &table.Columns[ordinal], &row[ordinal])
	}
	return dst
}

func appendKeyValue(dst []byte, column *catalog.Column, value *types.Value) []byte {
	if column.NotNull {
		return types.AppendKey(dst, &column.Type, value)
	}
	return types.AppendNullableKey(dst, &column.Type, value)
}

// Key returns the key of a table's row.
func Key(table *catalog.Table, row types.Row) string {
	var buffer [64]byte
	return string(AppendKey(buffer[:0], table, row))
}

func get(from pebble.Reader, key []byte) (commitlog.Image, error) {
	value, closer, err := from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return commitlog.Image{}, nil
	}
	if err != nil {
		return commitlog.Image{}, readFailure(err)
	}
	// The copy is a statement of its own: within the return, Go would make it after the Close.
	image := imageOf(value)
	return image, closer.Close()
}

func imageOf(value []byte) commitlog.Image {
	id, size := binary.Uvarint(value)
	return commitlog.Image{ID: int64(id), Row: types.Packed(value[size:])}
}

func readFailure(err error) error {
	if pebble.IsCorruptionError(err) {
		return fault.New(fault.Corrupt, "a file of the row store is damaged; the server's log names it")
	}
	return err
}

// View is the store as it was when the view was taken.
type View struct {
	snapshot *pebble.Snapshot
}

// View returns the store as it is now. Old versions stay until the view is closed.
func (s *Store) View() View { return View{s.db.NewSnapshot()} }

// Get returns the image under a key; the zero image if there never was one.
func (v View) Get(key string) (commitlog.Image, error) { return get(v.snapshot, []byte(key)) }

// Close ends the view.
func (v View) Close() { _ = v.snapshot.Close() }

// Batch collects the changes of consecutive commits.
type Batch struct {
	batch *pebble.Batch
	value []byte
}

// Batch starts a batch.
func (s *Store) Batch() *Batch { return &Batch{batch: s.db.NewBatch()} }

// Put records a change to a row.
func (b *Batch) Put(change *commitlog.Change) {
	image := change.Outcome()
	b.value = binary.AppendUvarint(b.value[:0], uint64(image.ID))
	set := b.batch.SetDeferred(len(change.Key), len(b.value)+len(image.Row))
	copy(set.Key, change.Key)
	copy(set.Value[copy(set.Value, b.value):], image.Row)
	_ = set.Finish() // only an indexed batch can fail
}

// DropTable removes a table's rows and its history.
func (b *Batch) DropTable(table catalog.ID) {
	all := SpanOf(&catalog.Table{ID: table}, nil, nil)
	_ = b.batch.DeleteRange(all.First, all.End, nil)
	b.Forget(table, 0, math.MaxInt64)
}

// Apply makes the changes, atomically with the note that the store has reached the given commit.
func (b *Batch) Apply(commit uint64) error {
	err := b.batch.Set(appliedKey, binary.AppendUvarint(b.value[:0], commit), nil)
	return errors.Join(err, b.batch.Commit(pebble.NoSync), b.batch.Close())
}

type pebbleLogger struct{ logger *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.logger.Debug("row store: " + fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Error("row store: " + fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	pebble.DefaultLogger.Fatalf("the row store cannot go on")
}
