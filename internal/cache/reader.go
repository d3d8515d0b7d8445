package cache

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/freshetdb/freshet/internal/fault"
)

const (
	// A Reader fetches up to chunksAhead chunks ahead, once it has been read in order for streakBytes.
	chunkBytes, chunksAhead, streakBytes = requestBytes, 16, 512 << 10
	// Only so many are fetched at once. Those that share a network end together, and the others keep that busy while these are read.
	chunksAtOnce = 6
	// maxPassing is how many chunks all readers together keep in memory because the cache has no room. Beyond that each has passingBytes.
	maxPassing, passingBytes = 16, 512 << 10
	// What is under sendBytes is not worth a system call of its own.
	sendBytes = 32 << 10
)

// Reader gives one version of an object, of any size: from the cache, into it where it has room to spare, and else past it.
type Reader struct {
	Object
	cache *Cache
	span  Span
	// Local is set if the cache had all of the span. It stays whole, even if it is evicted. Otherwise there is a lease.
	Local *os.File
	lease *Lease

	ctx      context.Context
	stop     context.CancelFunc
	fetching sync.WaitGroup

	mutex  sync.Mutex
	chunks map[int64]*chunk
	// The last read ended at end, and the reads up to it had streak bytes in order.
	end, streak int64
}

// chunk is fetched ahead. Once done is closed it is in the cache, or in content, or has been left to its reader.
type chunk struct {
	Span
	done    chan struct{}
	content []byte
	err     error
	// dropped and passing are guarded by the reader's mutex.
	dropped, passing bool
}

// Read returns a reader of a span of an object. It must be closed.
func (c *Cache) Read(ctx context.Context, o Object, span Span) *Reader {
	r := &Reader{Object: o, cache: c, span: span, lease: c.lease(o.Name, o.Version, o.Size), chunks: map[int64]*chunk{}}
	whole := span.Length > 0 && r.lease.lacking(o.blocks([]Span{span}), ready) == 0
	// One download in many ranges must not pass for many visits.
	r.ctx, r.stop = context.WithCancel(WithVisit(ctx, &Visit{first: !whole && c.Lacking(o, span) > 0}))
	if whole {
		if r.Local, _ = r.hold(span); r.Local != nil {
			r.lease.Release()
		}
	}
	return r
}

// Close ends what is being fetched.
func (r *Reader) Close() error {
	r.stop()
	r.fetching.Wait()
	if r.Local != nil {
		return r.Local.Close()
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, c := range r.chunks {
		r.drop(c)
	}
	r.lease.Release()
	return nil
}

func (r *Reader) hold(span Span) (*os.File, error) {
	if err := r.lease.fill(r.ctx, r.lease.request(r.Object, Held, span)); err != nil {
		return nil, err
	}
	// The flag means nothing to a file, and spares os the calls that set and clear it.
	return os.OpenFile(r.lease.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func isFull(err error) bool { return errors.Is(err, ErrCrowded) || fault.Is(err, fault.DiskFull) }

func (r *Reader) pass(span Span) ([]byte, error) {
	content := make(Buffer, span.Length)
	r.cache.CountPassing(r.ctx, span.Length)
	_, err := r.Source.Fetch(r.ctx, r.Object.Object, span.Offset, span.Length, content, 0)
	return content, err
}

// Buffer is as long as what is written to it.
type Buffer []byte

// WriteAt implements io.WriterAt.
func (b Buffer) WriteAt(data []byte, offset int64) (int, error) { return copy(b[offset:], data), nil }

func (r *Reader) drop(c *chunk) {
	if delete(r.chunks, c.Offset/chunkBytes); c.passing {
		<-r.cache.passing
	}
	c.dropped, c.passing = true, false
}

func (r *Reader) fetch(c *chunk) {
	defer close(c.done)
	if c.err = r.lease.fill(r.ctx, r.lease.request(r.Object, Held, c.Span)); !isFull(c.err) {
		return
	}
	r.mutex.Lock()
	if c.err = nil; !c.dropped {
		select {
		case r.cache.passing <- struct{}{}:
			c.passing = true
		default:
		}
	}
	passing := c.passing
	if r.mutex.Unlock(); passing {
		c.content, c.err = r.pass(c.Span)
	}
}

// plan notes a read within one chunk, and fetches ahead of it. It returns that chunk, if it is one of those.
func (r *Reader) plan(span Span, inOrder bool) *chunk {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	// The kernel's reads may overtake each other.
	if r.streak += span.Length; max(span.Offset-r.end, r.end-span.Offset) > min(4*span.Length, r.streak) {
		r.streak = 0
	}
	at, count := span.Offset/chunkBytes, min(r.streak/streakBytes, chunksAhead)
	if r.end = span.End(); inOrder {
		count = chunksAhead
	}
	for number, c := range r.chunks {
		if number < at-1 || number >= at+chunksAhead {
			r.drop(c)
		}
	}
	for number := at; number < at+count && number*chunkBytes < r.span.End(); number++ {
		if first := max(number*chunkBytes, r.span.Offset); r.chunks[number] == nil {
			c := &chunk{Offset: first, Length: min((number+1)*chunkBytes, r.span.End()) - first, done: make(chan struct{})}
			before := r.chunks[number-chunksAtOnce]
			r.chunks[number] = c
			r.fetching.Go(func() {
				if before != nil {
					<-before.done
				}
				r.fetch(c)
			})
		}
	}
	return r.chunks[at]
}

// next returns the start of a span, up to its chunk's end: in a file at its own offset, which the caller must close, or else in memory.
func (r *Reader) next(span *Span, inOrder bool) (file *os.File, content []byte, err error) {
	span.Length = min(span.Length, chunkBytes-span.Offset%chunkBytes)
	if c := r.plan(*span, inOrder); c != nil {
		if <-c.done; c.err != nil {
			r.mutex.Lock()
			defer r.mutex.Unlock()
			if !c.dropped {
				r.drop(c)
			}
			return nil, nil, c.err
		} else if c.content != nil {
			return nil, c.content[span.Offset-c.Offset:][:span.Length], nil
		}
	}
	if file, err = r.hold(*span); isFull(err) {
		span.Length = min(span.Length, passingBytes)
		content, err = r.pass(*span)
	}
	return file, content, err
}

// ReadAt implements io.ReaderAt for the offsets of the object that are in the span.
func (r *Reader) ReadAt(into []byte, offset int64) (n int, err error) {
	if r.Local != nil {
		return r.Local.ReadAt(into, offset)
	}
	for n < len(into) && err == nil {
		span := Span{offset + int64(n), min(int64(len(into)-n), r.span.End()-offset-int64(n))}
		if span.Length <= 0 {
			return n, io.EOF
		}
		file, content, failed := r.next(&span, false)
		read := copy(into[n:], content)
		if err = failed; file != nil {
			read, err = file.ReadAt(into[n:][:span.Length], span.Offset)
			_ = file.Close() // it was only read
		}
		if err == nil {
			n += read
		}
	}
	return n, err
}

// Start fetches the first of the span, so that a failure can still be told to whoever is to get it.
func (r *Reader) Start() error {
	if r.Local != nil || r.span.Length == 0 {
		return nil
	}
	file, _, err := r.next(&Span{r.span.Offset, 1}, true)
	if file != nil {
		_ = file.Close() // it was not read
	}
	return err
}

// WriteTo writes all of the span, without a copy where the system can.
func (r *Reader) WriteTo(to io.Writer) (written int64, err error) {
	if r.Local != nil {
		return send(to, r.Local, r.span)
	}
	for written < r.span.Length && err == nil {
		span, sent := Span{r.span.Offset + written, r.span.Length - written}, int64(0)
		file, content, failed := r.next(&span, true)
		if err = failed; file != nil {
			sent, err = send(to, file, span)
			_ = file.Close() // it was only read
		} else if err == nil {
			sent, err = bytes.NewReader(content).WriteTo(to)
		}
		written += sent
	}
	return written, err
}

func send(to io.Writer, file *os.File, span Span) (int64, error) {
	if span.Length <= sendBytes {
		buffer := buffers.Get().(*[BlockBytes]byte)
		defer buffers.Put(buffer)
		if _, err := file.ReadAt(buffer[:span.Length], span.Offset); err != nil {
			return 0, err
		}
		n, err := to.Write(buffer[:span.Length])
		return int64(n), err
	}
	if _, err := file.Seek(span.Offset, io.SeekStart); err != nil {
		return 0, err
	}
	return io.CopyN(to, file, span.Length)
}
