package cache

import (
	"cmp"
	"context"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/blob"
)

const (
	// BlockBytes is the unit in which an Object is cached.
	BlockBytes = 128 << 10
	// Neighbouring blocks are fetched together, up to requestBytes, in up to so many requests at once.
	requestBytes, requestsAtOnce = 4 << 20, 16
)

// Object is one that others have written, so that nothing is known of it but its size. Its entry has each block at the block's own offset.
type Object struct {
	// Name is the same for all its versions. Without a Version, the first that is fetched counts.
	Name string
	blob.Object
	Source Source
}

// Source is where an object's bytes come from.
type Source interface {
	// Fetch writes some of them to a place in a file, and returns the version that they are of.
	Fetch(ctx context.Context, object blob.Object, offset, length int64, into io.WriterAt, at int64) (version string, err error)
}

func (o Object) blocks(spans []Span) (blocks []Piece) {
	for _, span := range spans {
		for at := span.Offset / BlockBytes * BlockBytes; span.Length > 0 && at < min(span.End(), o.Size); at += BlockBytes {
			blocks = append(blocks, Piece{Offset: at, Length: min(BlockBytes, o.Size-at)})
		}
	}
	slices.SortFunc(blocks, func(a, b Piece) int { return cmp.Compare(a.Offset, b.Offset) })
	return slices.Compact(blocks)
}

// Hold returns a lease of an entry whose file has some spans of an object, all of one version.
func (c *Cache) Hold(ctx context.Context, o Object, use Use, spans ...Span) (*Lease, error) {
	l := c.lease(o.Name, o.Version, o.Size)
	return l.filled(ctx, l.request(o, use, spans...))
}

func (l *Lease) request(o Object, use Use, spans ...Span) Request {
	return Request{Pieces: o.blocks(spans), Use: use, unsummed: true, Fetch: func(ctx context.Context, missing []Piece, file io.WriterAt) error {
		fetching, ctx := errgroup.WithContext(ctx)
		fetching.SetLimit(requestsAtOnce)
		for len(missing) > 0 {
			run := missing[0].Span
			for missing = missing[1:]; len(missing) > 0 && missing[0].Offset == run.End() && run.Length < requestBytes; missing = missing[1:] {
				run.Length += missing[0].Length
			}
			fetching.Go(func() error {
				object := o.Object
				object.Version = l.agree("")
				version, err := o.Source.Fetch(ctx, object, run.Offset, run.Length, file, run.Offset)
				if err == nil && version != "" && l.agree(version) != version {
					return blob.Changed(o.Key)
				}
				return err
			})
		}
		return fetching.Wait()
	}}
}

// agree returns the entry's version, which is the given one if it had none.
func (l *Lease) agree(version string) string {
	l.cache.mutex.Lock()
	defer l.cache.mutex.Unlock()
	l.version = cmp.Or(l.version, version)
	return l.version
}

// Lacking returns how many bytes Hold would fetch for some spans.
func (c *Cache) Lacking(o Object, spans ...Span) int64 {
	c.mutex.Lock()
	e := c.entries[o.Name]
	if e == nil || !e.isOf(o.Version, o.Size) {
		e = &entry{}
	}
	c.mutex.Unlock()
	return e.lacking(o.blocks(spans), unchecked)
}

// lacking returns the size of the blocks that have not reached a state.
func (e *entry) lacking(blocks []Piece, state uint8) (bytes int64) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for _, block := range blocks {
		if p := e.pieces[block.Span]; p == nil || p.state < state {
			bytes += block.Length
		}
	}
	return bytes
}

// Footprint returns the room that all of an object takes.
func (o Object) Footprint() int64 { return pageBytes + Span{0, o.Size}.room() }

// SizeOf returns that of the object which the cache has some of under a name; 0 if it has none.
func (c *Cache) SizeOf(name string) int64 {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if e := c.entries[name]; e != nil && e.saved {
		return e.size
	}
	return 0
}
