package columns

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/types"
)

// imageOverheadBytes is what a waiting row takes beyond its content.
const imageOverheadBytes = 32

// Segment is a file of rows, each with its id.
//
// Committed rows first wait in memory. CatchUp appends them, whole commits at a
// time, and Checkpoint makes them durable together with a marker that names the
// last of those commits. The file has no log, so after a crash it is as of its
// last marker, and Enqueue then skips the commits that it already has.
type Segment struct {
	store *Store
	name  string
	// schema is the version of the table in which the segment takes rows. present names the columns of its file.
	schema  *catalog.Table
	present map[string]bool

	// writing is held for each change to the file. DuckDB can lose a commit that races a checkpoint.
	writing  sync.Mutex
	attached atomic.Bool
	durable  atomic.Bool
	dirty    bool
	// spoiled is the failure of an Insert that has left the file unfit for another. No log has its rows, so it cannot be repaired.
	spoiled error
	applied uint64
	marker  atomic.Uint64
	// reached is the last commit whose rows the table has or is being given.
	reached atomic.Uint64

	// lost is set from a failed checkpoint, or an append that spoils the file, until repair. All rows of commits up to settled are in the file.
	lost    atomic.Bool
	settled uint64
	// repairs is part of the executor's name for the file.
	repairs atomic.Int64

	mutex   sync.Mutex
	waiting []commitlog.Image
	// firstWaiting and lastWaiting bound the commits of the rows that are not appended yet; 0 if none.
	firstWaiting, lastWaiting uint64
}

// Name returns the segment's name.
func (s *Segment) Name() string { return s.name }

// Table returns the SQL name of the segment's rows.
func (s *Segment) Table() string { return s.database() + ".versions" }

// NamedIn reports whether some of the executor's text names the segment.
func (s *Segment) NamedIn(text string) bool { return strings.Contains(text, s.database()+".") }

func (s *Segment) database() string {
	return "segment_" + s.name + "_" + strconv.FormatInt(s.repairs.Load(), 10)
}

func (s *Segment) path() string { return filepath.Join(s.store.dir, FileOf(s.name)) }

func (s *Segment) attach() error {
	return s.store.exec("ATTACH IF NOT EXISTS %s AS %s (TYPE duckdb, RECOVERY_MODE 'no_wal_writes')", engine.Quote(s.path()), s.database())
}

func (s *Segment) open() error {
	// Attaching a missing file would create it.
	if _, err := os.Stat(s.path()); err != nil {
		return err
	}
	if err := s.attach(); err != nil {
		return err
	}
	s.attached.Store(true)
	s.durable.Store(true)
	found, err := s.store.engine.Describe(context.Background(), "FROM "+s.Table())
	if err != nil {
		return err
	}
	clear(s.present)
	for _, column := range found {
		s.present[column.Name] = true
	}
	sql := "SELECT max(applied), max(format) FROM " + s.database() + ".markers"
	bigint := types.Of(types.BigInt)
	return s.store.engine.Each(context.Background(), sql, []types.Type{bigint, bigint}, func(row types.Row) error {
		s.applied = uint64(row[0].Int())
		s.marker.Store(s.applied)
		s.reached.Store(s.applied)
		return Format.Check(uint32(row[1].Int()))
	})
}

// create makes the file if that has not happened. A crash may have left part of one.
func (s *Segment) create() error {
	if s.attached.Load() {
		return nil
	}
	if err := errors.Join(s.removeFile(), s.attach()); err != nil {
		return err
	}
	definitions := []string{IDColumn + " BIGINT USING COMPRESSION bitpacking"}
	for _, column := range s.schema.Columns {
		definitions = append(definitions, nameOf(&column)+" "+column.Type.Physical())
	}
	err := s.store.exec("CREATE TABLE %s (%s); CREATE TABLE %s.markers (applied BIGINT, format BIGINT)",
		s.Table(), strings.Join(definitions, ", "), s.database())
	s.attached.Store(err == nil)
	return err
}

// Enqueue takes the new rows of a commit. Commits come in order.
func (s *Segment) Enqueue(commit uint64, changes []commitlog.Change) {
	if commit <= s.marker.Load() {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	before := len(s.waiting)
	for i := range changes {
		if image := changes[i].After; image.Row != "" {
			s.waiting, s.lastWaiting = append(s.waiting, image), commit
		}
	}
	if s.firstWaiting == 0 && len(s.waiting) > 0 {
		s.firstWaiting = commit
	}
	s.store.backlogBytes.Add(sizeOf(s.waiting[before:]))
}

func sizeOf(images []commitlog.Image) (bytes int64) {
	for _, image := range images {
		bytes += int64(len(image.Row)) + imageOverheadBytes
	}
	return bytes
}

func (s *Segment) waitingSince() uint64 {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.firstWaiting
}

func (s *Segment) behind(commit uint64) bool {
	first := s.waitingSince()
	return first != 0 && first <= commit || s.lost.Load()
}

// CatchUp makes sure that the segment's table has its rows up to a commit.
func (s *Segment) CatchUp(commit uint64) error {
	if !s.behind(commit) {
		return nil
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.catchUp(commit)
}

func (s *Segment) catchUp(commit uint64) error {
	if s.lost.Load() {
		if err := s.repair(); err != nil {
			return err
		}
	}
	if !s.behind(commit) {
		return nil
	}
	s.mutex.Lock()
	images, last := s.waiting, s.lastWaiting
	if !s.dirty {
		s.settled = max(s.settled, s.firstWaiting-1)
	}
	s.mutex.Unlock()
	s.reached.Store(last)
	if err := s.append(images); err != nil {
		s.lost.Store(spoils(err))
		return err
	}
	s.applied = last
	s.store.backlogBytes.Add(-sizeOf(images))
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.waiting, s.firstWaiting = slices.Clone(s.waiting[len(images):]), last+1; len(s.waiting) == 0 {
		s.firstWaiting = 0
	}
	return nil
}

func (s *Segment) append(images []commitlog.Image) error {
	var inputs engine.Inputs
	defer inputs.Release()
	return s.insert(context.Background(), "FROM "+Relation(&inputs, s.schema, images))
}

// Insert appends a query's rows, all or none, in their order. Each has its id first.
func (s *Segment) Insert(ctx context.Context, query string) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.spoiled != nil {
		return s.spoiled
	}
	flushing, stop := context.WithCancel(ctx)
	defer stop()
	go s.flushAhead(flushing)
	err := s.insert(ctx, query)
	if spoils(err) {
		s.spoiled = err
	}
	return err
}

// flushAhead has the disk work while a long insert does, which leaves little for the checkpoint. That will meet any failure itself.
func (s *Segment) flushAhead(ctx context.Context) {
	for ticks := time.Tick(time.Second / 2); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if file, err := os.Open(s.path()); err == nil {
			_, _ = file.Sync(), file.Close()
		}
	}
}

func (s *Segment) insert(ctx context.Context, query string) error {
	if err := s.create(); err != nil {
		return err
	}
	s.dirty = true
	return s.store.engine.ExecLong(ctx, "INSERT INTO "+s.Table()+" ("+List(s.schema)+") "+query)
}

// Checkpoint makes the segment durable, with at least its rows up to a commit.
func (s *Segment) Checkpoint(commit uint64) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.catchUp(commit); err != nil {
		return err
	}
	if !s.dirty {
		s.settled = max(s.settled, commit)
		return nil
	}
	err := s.store.exec("INSERT INTO %[1]s.markers VALUES (%[2]d, %[3]d); CHECKPOINT %[1]s", s.database(), s.applied, Format.Version)
	if s.lost.Store(err != nil); err == nil {
		err = s.store.checkpointed(s.path())
	}
	if err != nil {
		return fmt.Errorf("checkpoint %s: %w", s.path(), err)
	}
	s.dirty, s.settled = false, max(commit, s.applied)
	s.durable.Store(true)
	s.marker.Store(s.applied)
	return nil
}

// Within reports whether the segment's table has no rows of commits after the given one.
func (s *Segment) Within(commit uint64) bool { return s.reached.Load() <= commit }

// Count returns the number of rows in the segment's table.
func (s *Segment) Count(ctx context.Context) (int64, error) {
	if !s.attached.Load() {
		return 0, nil
	}
	return s.store.engine.Count(ctx, s.Table())
}

// Bytes returns the size of the segment's file.
func (s *Segment) Bytes() int64 {
	if info, err := os.Stat(s.path()); err == nil {
		return info.Size()
	}
	return 0
}

// Durable reports whether the segment has a file that a crash leaves whole.
func (s *Segment) Durable() bool { return s.durable.Load() }

// Marker returns the last commit whose rows are durable in the segment.
func (s *Segment) Marker() uint64 { return s.marker.Load() }

// Remove deletes the segment. Nothing may read it any more.
func (s *Segment) Remove() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mutex.Lock()
	s.store.backlogBytes.Add(-sizeOf(s.waiting))
	s.waiting, s.firstWaiting = nil, 0
	s.mutex.Unlock()
	s.store.mutex.Lock()
	delete(s.store.segments, s.name)
	s.store.mutex.Unlock()
	return s.removeFile()
}

func (s *Segment) detach() error { return s.store.exec("DETACH DATABASE IF EXISTS %s", s.database()) }

func (s *Segment) removeFile() error {
	if err := s.detach(); err != nil {
		return err
	}
	if err := os.Remove(s.path()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
