package cache

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
)

// pageBytes is what a file system rounds to.
const pageBytes = 4096

// Span is some bytes of an object.
type Span struct{ Offset, Length int64 }

// End returns the offset after the span.
func (s Span) End() int64 { return s.Offset + s.Length }

// room returns what the span takes on a disk.
func (s Span) room() int64 { return ((s.End()+pageBytes-1)/pageBytes - s.Offset/pageBytes) * pageBytes }

// Piece is a span with its CRC-32C.
type Piece struct {
	Span
	Sum uint32
}

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	buffers    = sync.Pool{New: func() any { return new([BlockBytes]byte) }}
)

// PieceOf returns the piece that is at some place of a file.
func PieceOf(file io.ReaderAt, offset, length int64) (Piece, error) {
	sum, buffer := crc32.New(castagnoli), buffers.Get().(*[BlockBytes]byte)
	defer buffers.Put(buffer)
	read, err := io.CopyBuffer(sum, io.NewSectionReader(file, offset, length), buffer[:])
	return Piece{Span{offset, read}, sum.Sum32()}, err
}

func (p Piece) isIn(file io.ReaderAt) bool {
	found, err := PieceOf(file, p.Offset, p.Length)
	return err == nil && found == p
}

// The states of a piece. From empty on it has its room, which stays counted after a failed fetch since part of it may be written.
const (
	unplaced = iota
	empty
	unchecked
	// A piece is ready once it has been checked since the file was last modified by anything but a fetch.
	ready
)

type piece struct {
	sum   uint32
	state uint8
	// busy is set while a request checks or fetches the piece, and is closed when that ends.
	busy chan struct{}
}

type entry struct {
	name string
	// Path is that of the file, and size its length if that is the object's.
	Path string
	size int64

	// The cache's mutex guards these. An entry is saved once it has an index.
	version  string
	queue    *queue
	place    *list.Element
	bytes    int64
	leases   int
	saved    bool
	visit    *Visit
	evicting func()

	// mutex guards these. claims counts the requests that have busy pieces.
	mutex    sync.Mutex
	pieces   map[Span]*piece
	claims   int
	modified time.Time
}

func (e *entry) isOf(version string, size int64) bool {
	return size == e.size && (version == "" || version == e.version)
}

// Request asks for some pieces of an entry.
type Request struct {
	Name   string
	Pieces []Piece
	// Fetch writes the missing ones at their offsets.
	Fetch func(ctx context.Context, missing []Piece, file io.WriterAt) error
	Use   Use
	// unsummed is set if the pieces have no sums until they are fetched.
	unsummed bool
}

// Use says what a lease is for.
type Use uint8

const (
	// Held is a lease that may last while its holder asks for others. It fails with ErrCrowded rather than wait.
	Held Use = iota
	// Brief is one that ends before that. It may wait for room.
	Brief
)

// Get returns a lease of an entry whose file has the pieces, checked. Concurrent misses make one fetch.
func (c *Cache) Get(ctx context.Context, r Request) (*Lease, error) {
	return c.lease(r.Name, "", 0).filled(ctx, r)
}

// filled ends the lease if it fails.
func (l *Lease) filled(ctx context.Context, r Request) (*Lease, error) {
	if err := l.fill(ctx, r); err != nil {
		l.Release()
		return nil, err
	}
	return l, nil
}

func (l *Lease) fill(ctx context.Context, r Request) (err error) {
	visit := VisitOf(ctx)
	l.touch(visit)
	var wanted, fetched int64
	for _, p := range r.Pieces {
		wanted += p.Length
	}
	for done := false; !done && err == nil; {
		mine, others := l.claim(r.Pieces)
		if mine != nil {
			start := time.Now()
			err = l.obtain(ctx, r, mine, &fetched)
			visit.Waited.Add(int64(time.Since(start)))
		}
		if done = others == nil; !done && err == nil {
			select {
			case <-others:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	}
	if err == nil {
		l.cache.count(visit, wanted-fetched, fetched)
	}
	return err
}

// claimed is a piece that one request has made busy, and what that has found out.
type claimed struct {
	Piece
	state uint8
}

// claim returns the pieces that are left to this request, and a channel of one that another is busy with.
func (l *Lease) claim(wanted []Piece) (mine []claimed, others chan struct{}) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if info, err := os.Stat(l.Path); l.claims == 0 && (err != nil || !info.ModTime().Equal(l.modified)) {
		for _, p := range l.pieces {
			p.state = min(p.state, unchecked)
		}
	}
	var busy chan struct{}
	for _, w := range wanted {
		if l.pieces[w.Span] == nil {
			l.pieces[w.Span] = &piece{}
		}
		if p := l.pieces[w.Span]; p.busy != nil && p.busy != busy {
			others = p.busy
		} else if p.state != ready && p.busy == nil {
			if busy == nil {
				busy, l.claims = make(chan struct{}), l.claims+1
			}
			p.busy, mine = busy, append(mine, claimed{Piece{w.Span, cmp.Or(w.Sum, p.sum)}, p.state})
		}
	}
	return mine, others
}

func (l *Lease) settle(mine []claimed) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	close(l.pieces[mine[0].Span].busy)
	for _, c := range mine {
		*l.pieces[c.Span] = piece{sum: c.Sum, state: c.state}
	}
	l.claims--
	if info, err := os.Stat(l.Path); err == nil {
		l.modified = info.ModTime()
	}
}

// obtain checks the claimed pieces, and fetches those that the file lacks or has damaged.
func (l *Lease) obtain(ctx context.Context, r Request, mine []claimed, fetched *int64) (err error) {
	defer l.settle(mine)
	file, err := os.OpenFile(l.Path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return fault.OfDisk(err)
	}
	defer func() { err = fault.OfDisk(cmp.Or(err, file.Close())) }()
	var missing []Piece
	var lacking []*claimed
	room := int64(0)
	for i := range mine {
		c := &mine[i]
		if c.state == unchecked && c.isIn(file) {
			c.state = ready
			continue
		} else if c.state == unplaced {
			room += c.room()
		}
		c.state, missing, lacking = min(c.state, empty), append(missing, c.Piece), append(lacking, c)
	}
	if missing == nil {
		return nil
	}
	if info, err := file.Stat(); err == nil && info.Size() == 0 {
		room += pageBytes
	}
	if err := l.grow(ctx, room, r.Use); err != nil {
		return err
	}
	for _, c := range lacking {
		c.state, *fetched = empty, *fetched+c.Length
	}
	if l.size > 0 {
		err = file.Truncate(l.size)
	}
	if err == nil {
		err = r.Fetch(ctx, missing, file)
	}
	for i := 0; i < len(lacking) && err == nil; i++ {
		if missing[i], err = PieceOf(file, lacking[i].Offset, lacking[i].Length); err == nil && !r.unsummed && missing[i] != lacking[i].Piece {
			err = fault.New(fault.Corrupt, "%s is damaged in its store", r.Name)
		} else if err == nil {
			lacking[i].Sum, lacking[i].state = missing[i].Sum, ready
		}
	}
	if err != nil {
		return err
	}
	return l.save(missing)
}

// Add makes an entry of a new name, whose file build writes in about so many bytes.
func (c *Cache) Add(ctx context.Context, name string, bytes int64, build func(path string) error) (*Lease, error) {
	l := c.lease(name, "", 0)
	l.touch(&Visit{Ahead: true})
	if err := l.build(ctx, bytes, build); err != nil {
		l.Release()
		return nil, err
	}
	return l, nil
}

func (l *Lease) build(ctx context.Context, bytes int64, build func(path string) error) error {
	if err := l.grow(ctx, bytes, Held); err != nil {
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
	if err = cmp.Or(err, l.grow(ctx, pageBytes+whole.room()-bytes, Held)); err != nil {
		return err
	}
	if mine, _ := l.claim([]Piece{whole}); mine != nil {
		mine[0].state = ready
		l.settle(mine)
	}
	return l.save([]Piece{whole})
}

var errGone = errors.New("the entry is gone")

// Find returns a lease of an entry that Add made; nil if that is gone or damaged.
func (c *Cache) Find(ctx context.Context, name string) *Lease {
	l, r := c.lease(name, "", 0), Request{Fetch: func(context.Context, []Piece, io.WriterAt) error { return errGone }}
	l.mutex.Lock()
	for span := range l.pieces {
		r.Pieces = append(r.Pieces, Piece{Span: span})
	}
	if l.mutex.Unlock(); r.Pieces == nil {
		l.Release()
		return nil
	}
	// What a query reads of such an entry is unknown, so it counts as neither found nor fetched.
	l, err := l.filled(WithVisit(ctx, &Visit{Ahead: true}), r)
	if err != nil && ctx.Err() == nil {
		c.Remove(name)
	}
	return l
}
