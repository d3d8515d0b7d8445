package cache

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const indexSuffix = ".index"

// record is a line of the file that says what an entry has. Nothing is synced, as no piece is believed before it is checked.
type record struct {
	Name    string
	Version string `json:",omitempty"`
	Size    int64  `json:",omitempty"`
	Pieces  []Piece
}

func (c *Cache) newPath() string { return filepath.Join(c.dir, rand.Text()) }

// Scratch returns a file without a name, on the cache's disk and outside its capacity.
func (c *Cache) Scratch() (*os.File, error) {
	file, err := os.OpenFile(c.newPath(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_ = os.Remove(file.Name()) // or else the next start does
	}
	return file, err
}

// Open returns the cache in a directory, with the entries that it had.
func Open(dir string, capacity int64) (*Cache, error) {
	c := &Cache{dir: dir, capacity: capacity, entries: map[string]*entry{}, departed: map[string]departure{}, released: make(chan struct{}), passing: make(chan struct{}, maxPassing)}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	var found []*entry
	kept := map[string]bool{}
	for _, file := range files {
		if path, isIndex := strings.CutSuffix(filepath.Join(dir, file.Name()), indexSuffix); isIndex {
			if e := c.restore(path); e != nil {
				found, kept[path] = append(found, e), true
			}
		}
	}
	for _, file := range files {
		if path := filepath.Join(dir, file.Name()); !kept[strings.TrimSuffix(path, indexSuffix)] {
			err = cmp.Or(err, os.RemoveAll(path))
		}
	}
	slices.SortFunc(found, func(a, b *entry) int { return a.modified.Compare(b.modified) })
	for _, e := range found {
		e.move(e.queue)
	}
	c.makeRoom(0)
	return c, err
}

func (c *Cache) restore(path string) (e *entry) {
	content, _ := os.ReadFile(path + indexSuffix)
	info, err := os.Stat(path)
	for line := range bytes.Lines(content) {
		var saved record
		if err != nil || json.Unmarshal(line, &saved) != nil || e == nil && c.entries[saved.Name] != nil {
			break
		}
		if e == nil {
			e = c.add(saved.Name, path)
			e.version, e.size, e.modified, e.saved, e.visit = saved.Version, saved.Size, info.ModTime(), true, &Visit{}
			e.resize(pageBytes)
		}
		for _, p := range saved.Pieces {
			if e.pieces[p.Span] == nil {
				e.resize(p.room())
			}
			e.pieces[p.Span] = &piece{sum: p.Sum, state: unchecked}
		}
	}
	return e
}

// save adds pieces to the entry's index.
func (l *Lease) save(pieces []Piece) error {
	l.cache.mutex.Lock()
	line, _ := json.Marshal(record{l.name, l.version, l.size, pieces}) // strings and numbers cannot fail
	l.saved = true
	l.cache.mutex.Unlock()
	file, err := os.OpenFile(l.Path+indexSuffix, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Close())
}
