package cache

import (
	"cmp"
	"container/list"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
)

const (
	indexSuffix = ".index"
	// blockBytes is what a file system rounds to.
	blockBytes = 4096
)

// Piece is some bytes of an object, with their CRC-32C.
type Piece struct {
	Offset, Length int64
	Sum            uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// PieceOf returns the piece that is at some place of a file.
func PieceOf(file io.ReaderAt, offset, length int64) (Piece, error) {
	sum := crc32.New(castagnoli)
	read, err := io.CopyBuffer(sum, io.NewSectionReader(file, offset, length), make([]byte, min(max(length, 1), 128<<10)))
	return Piece{offset, read, sum.Sum32()}, err
}

func (p Piece) isIn(file io.ReaderAt) bool {
	found, err := PieceOf(file, p.Offset, p.Length)
	return err == nil && found == p
}

// bytesOf returns the room that an entry with some pieces takes, at the most.
func bytesOf(pieces ...Piece) (bytes int64) {
	for _, p := range pieces {
		bytes += (p.Length/blockBytes + 2) * blockBytes
	}
	return bytes
}

type entry struct {
	name string
	// Path is that of the file.
	Path string

	// The cache's mutex guards these.
	queue    *list.List
	place    *list.Element
	bytes    int64
	leases   int
	unwanted bool
	evicting func()

	// turn is held to read or change these. A piece is true once it has been checked since the file was last modified.
	turn     chan struct{}
	pieces   map[Piece]bool
	modified time.Time
	// early is set from a fetch ahead to the next use.
	early bool
}

// index is the file that says what an entry has. Nothing is synced, as no piece is believed before it is checked.
type index struct {
	Name   string
	Pieces []Piece
}

func (c *Cache) newPath() string { return filepath.Join(c.dir, rand.Text()) }

// Open returns the cache in a directory, with the entries that it had.
func Open(dir string, capacity int64) (*Cache, error) {
	c := &Cache{dir: dir, capacity: capacity, entries: map[string]*entry{}, released: make(chan struct{})}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	var found []*entry
	kept := map[string]bool{}
	for _, file := range files {
		path, isIndex := strings.CutSuffix(filepath.Join(dir, file.Name()), indexSuffix)
		var saved index
		if !isIndex {
			continue
		}
		content, _ := os.ReadFile(path + indexSuffix)
		if info, err := os.Stat(path); err == nil && json.Unmarshal(content, &saved) == nil && c.entries[saved.Name] == nil {
			e := c.add(saved.Name, path)
			for _, piece := range saved.Pieces {
				e.pieces[piece] = false
			}
			c.resize(e, blockBytes+bytesOf(saved.Pieces...))
			found, e.modified, kept[path] = append(found, e), info.ModTime(), true
		}
	}
	for _, file := range files {
		if path := filepath.Join(dir, file.Name()); !kept[strings.TrimSuffix(path, indexSuffix)] {
			err = cmp.Or(err, os.RemoveAll(path))
		}
	}
	slices.SortFunc(found, func(a, b *entry) int { return a.modified.Compare(b.modified) })
	for _, e := range found {
		c.probation.MoveToBack(e.place)
	}
	c.makeRoom(0)
	return c, err
}

// Request asks for some pieces of an entry.
type Request struct {
	Name   string
	Pieces []Piece
	// Fetch writes the missing ones at their offsets.
	Fetch func(ctx context.Context, missing []Piece, file io.WriterAt) error
	Use   Use
}

// Use says what a lease is for.
type Use uint8

const (
	// Held is a lease that may last while its holder asks for others. It fails with ErrCrowded rather than wait.
	Held Use = iota
	// Brief is one that ends before that. It may wait for room.
	Brief
	// Ahead is Held, for a fetch before a Brief lease. The two count as one use.
	Ahead
)

// Get returns a lease of an entry whose file has the pieces, checked. Concurrent misses make one fetch.
func (c *Cache) Get(ctx context.Context, r Request) (*Lease, error) {
	return c.with(ctx, r.Name, func(l *Lease) error {
		missing := l.missing(r.Pieces)
		l.touch(missing == nil && !l.early)
		l.early = missing != nil && r.Use == Ahead
		for _, piece := range r.Pieces {
			if slices.Contains(missing, piece) {
				c.Misses.Add(piece.Length)
			} else {
				c.Hits.Add(piece.Length)
			}
		}
		if missing == nil {
			return nil
		}
		// A damaged piece has its room already. That of a failed fetch stays counted, as part of it may be written.
		unknown := slices.DeleteFunc(slices.Clone(missing), func(piece Piece) bool { _, known := l.pieces[piece]; return known })
		bytes := bytesOf(unknown...)
		if len(l.pieces) == 0 {
			bytes += blockBytes
		}
		if err := l.grow(ctx, bytes, r.Use == Brief); err != nil {
			return err
		}
		for _, piece := range unknown {
			l.pieces[piece] = false
		}
		return l.fetch(ctx, r, missing)
	})
}

func (c *Cache) with(ctx context.Context, name string, work func(*Lease) error) (_ *Lease, err error) {
	l := c.lease(name)
	select {
	case l.turn <- struct{}{}:
		err = work(l)
		<-l.turn
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		l.Release()
		return nil, err
	}
	return l, nil
}

// missing returns the pieces that the file lacks, or has damaged.
func (l *Lease) missing(wanted []Piece) (missing []Piece) {
	if info, err := os.Stat(l.Path); err != nil || !info.ModTime().Equal(l.modified) {
		for piece := range l.pieces {
			l.pieces[piece] = false
		}
		if err == nil {
			l.modified = info.ModTime()
		}
	}
	for _, piece := range wanted {
		if checked, known := l.pieces[piece]; known && !checked {
			if file, err := os.Open(l.Path); err == nil {
				l.pieces[piece] = piece.isIn(file)
				_ = file.Close() // it was only read
			}
		}
		if !l.pieces[piece] {
			missing = append(missing, piece)
		}
	}
	return missing
}

func (l *Lease) fetch(ctx context.Context, r Request, missing []Piece) error {
	file, err := os.OpenFile(l.Path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return fault.OfDisk(err)
	}
	err = r.Fetch(ctx, missing, file)
	for i := 0; i < len(missing) && err == nil; i++ {
		if l.pieces[missing[i]] = missing[i].isIn(file); !l.pieces[missing[i]] {
			err = fault.New(fault.Corrupt, "%s is damaged in its store", r.Name)
		}
	}
	return fault.OfDisk(cmp.Or(err, errors.Join(file.Close(), l.save())))
}

func (l *Lease) save() error {
	info, err := os.Stat(l.Path)
	if err != nil {
		return err
	}
	content, _ := json.Marshal(index{l.name, slices.Collect(maps.Keys(l.pieces))}) // strings and numbers cannot fail
	l.modified = info.ModTime()
	return os.WriteFile(l.Path+indexSuffix, content, 0o600)
}

// Add makes an entry of a new name, whose file build writes in about so many bytes.
func (c *Cache) Add(ctx context.Context, name string, bytes int64, build func(path string) error) (*Lease, error) {
	return c.with(ctx, name, func(l *Lease) error {
		if err := l.grow(ctx, bytes, false); err != nil {
			return err
		}
		if err := build(l.Path); err != nil {
			return err
		}
		file, err := os.Open(l.Path)
		if err != nil {
			return err
		}
		defer file.Close()
		whole, err := PieceOf(file, 0, 1<<62)
		if err = cmp.Or(err, l.grow(ctx, blockBytes+bytesOf(whole)-bytes, false)); err != nil {
			return err
		}
		l.touch(true)
		l.pieces[whole] = true
		return l.save()
	})
}

// Find returns a lease of an entry that Add made; nil if that is gone or damaged.
func (c *Cache) Find(ctx context.Context, name string) *Lease {
	l, _ := c.with(ctx, name, func(l *Lease) error {
		if len(l.pieces) == 0 || l.missing(slices.Collect(maps.Keys(l.pieces))) != nil {
			clear(l.pieces)
			return os.ErrNotExist
		}
		l.touch(true)
		return nil
	})
	return l
}
