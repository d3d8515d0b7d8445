package rows

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/store/disk"
	"github.com/freshetdb/freshet/internal/types"
)

// StagedFile is a sorted file of rows that the store can take whole.
type StagedFile struct {
	// Name is the file's name in the staging directory.
	Name   string
	writer *sstable.Writer
	value  []byte
}

func (s *Store) stagedPath(name string) string { return s.options.FS.PathJoin(s.stagedDir, name) }

// Stage starts a file. That of an empty table goes to the bottom level, where Bloom filters are not read.
func (s *Store) Stage(emptyTable bool) (*StagedFile, error) {
	name := rand.Text() + ".sst"
	file, err := s.options.FS.Create(s.stagedPath(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	options := s.options.MakeWriterOptions(0, s.db.TableFormat())
	if emptyTable {
		options.FilterPolicy = nil
	}
	return &StagedFile{Name: name, writer: sstable.NewWriter(objstorageprovider.NewFileWritable(file), options)}, nil
}

// Put adds a row, or for a nil row the mark that it was deleted. Keys must ascend.
func (f *StagedFile) Put(key []byte, id int64, layout *types.Layout, row types.Row) error {
	f.value = binary.AppendUvarint(f.value[:0], uint64(id))
	if row != nil {
		f.value = layout.Append(f.value, row)
	}
	return f.writer.Set(key, f.value)
}

// Close makes the file's content durable.
func (f *StagedFile) Close() error { return f.writer.Close() }

// SyncStaged makes the staged files' names durable.
func (s *Store) SyncStaged() error { return disk.SyncDir(s.options.FS, s.stagedDir) }

// Ingest adds staged files whose keys do not overlap. The files stay, so that
// recovery can ingest them again.
func (s *Store) Ingest(names []string) error {
	links := make([]string, len(names))
	for i, name := range names {
		// Pebble consumes the paths that it is given.
		links[i] = s.stagedPath(rand.Text() + ".link")
		if err := vfs.LinkOrCopy(s.options.FS, s.stagedPath(name), links[i]); err != nil {
			return fmt.Errorf("ingest a load: %w", err)
		}
	}
	return s.db.Ingest(context.Background(), links)
}

// RemoveStaged deletes a staged file.
func (s *Store) RemoveStaged(name string) error {
	if err := s.options.FS.Remove(s.stagedPath(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Staged lists the staged files.
func (s *Store) Staged() ([]string, error) { return s.options.FS.List(s.stagedDir) }

// Cursor looks up a table's keys in ascending order, much faster than Get would.
type Cursor struct {
	iterator *pebble.Iterator
	started  bool
}

// Cursor starts a cursor over a table.
func (v View) Cursor(table catalog.ID) (*Cursor, error) {
	all := SpanOf(&catalog.Table{ID: table}, nil, nil)
	iterator, err := v.snapshot.NewIter(&pebble.IterOptions{LowerBound: all.First, UpperBound: all.End})
	return &Cursor{iterator: iterator}, err
}

// Find returns the id of the row under a key; 0 if there is none.
func (c *Cursor) Find(key []byte) (int64, error) {
	it := c.iterator
	if !c.started || it.Valid() && bytes.Compare(it.Key(), key) < 0 {
		c.started = true
		it.SeekGE(key)
	}
	if !it.Valid() || !bytes.Equal(it.Key(), key) {
		return 0, readFailure(it.Error())
	}
	value, err := it.ValueAndErr()
	if id, size := binary.Uvarint(value); size < len(value) {
		return int64(id), err
	}
	return 0, err
}

// Close ends the cursor.
func (c *Cursor) Close() error { return c.iterator.Close() }
