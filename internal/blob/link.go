package blob

import (
	"bufio"
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"sync"

	"github.com/freshetdb/freshet/internal/fault"
)

// Link is a folder of a store that is opened at the first need, and again after a failure.
type Link struct {
	// Title starts the message of each failure.
	Title string
	Open  func() (store Store, root string, err error)
	// Address, if set, tells other nodes how to reach the folder. Relay, if set too, is offered each fetch.
	Address func(context.Context) (Address, error)
	Relay   Relay

	mutex sync.Mutex
	store Store
	root  string
	// fetches has a token for each that is running.
	fetches chan struct{}
}

// Address is all that it takes to read a folder of a store.
type Address struct {
	URL        string
	Properties map[string]string
	// Owner is the same for those who may share what is cached of it.
	Owner string
	// Server is where to ask for a folder that is local, if there are several servers.
	Server string `json:",omitempty"`
}

// IsLocal reports whether the folder is on the disk of the server, which alone can read it.
func (a Address) IsLocal() bool { return strings.HasPrefix(a.URL, "file://") }

// Relay is Fetch by way of another node. It fails with ErrDirect to leave that to the link.
type Relay func(ctx context.Context, link *Link, object Object, offset, length int64, into io.WriterAt, at int64) (version string, err error)

// ErrDirect is a relay's refusal.
var ErrDirect = errors.New("the store is to be asked")

// maxFetches is how many a link runs at once.
const maxFetches = 64

// copyBytes is the size of a buffer between a store and a file.
const copyBytes = 256 << 10

var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, copyBytes) }}

// Close closes the store, if it is open.
func (l *Link) Close() { l.drop(nil) }

// drop closes the store, if it is the given one or none is given.
func (l *Link) drop(failed Store) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.store != nil && (failed == nil || l.store == failed) {
		l.store.Close()
		l.store = nil
	}
}

func (l *Link) current() (store Store, root string, err error) {
	l.mutex.Lock()
	store, root = l.store, l.root
	if l.mutex.Unlock(); store != nil {
		return store, root, nil
	}
	// Those who wait for a store that is down must not wait in turn.
	if store, root, err = l.Open(); err != nil {
		return nil, "", err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.store != nil {
		store.Close()
	} else {
		l.store, l.root = store, root
	}
	return l.store, l.root, nil
}

// Use runs work that may be repeated. It tries a second store, as the connections of one that was kept may have ended.
func (l *Link) Use(ctx context.Context, work func(store Store, root string) error) (err error) {
	for range 2 {
		store, root, unopened := l.current()
		if err = unopened; err != nil {
			break
		}
		if err = work(store, root); ctx.Err() != nil {
			break
		}
		if fault.Is(err, fault.Remote) || fault.Is(err, fault.Timeout) {
			l.drop(store)
		}
		if !fault.Is(err, fault.Remote) {
			break
		}
	}
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	failure := fault.From(err)
	return fault.New(failure.Class, "%s: %s", l.Title, failure.Message)
}

// Fetch writes some bytes of an object to a place in a file. It returns the version that they are of, unless a relay does not tell.
func (l *Link) Fetch(ctx context.Context, object Object, offset, length int64, into io.WriterAt, at int64) (version string, err error) {
	if l.Relay != nil {
		if version, err = l.Relay(ctx, l, object, offset, length, into, at); !errors.Is(err, ErrDirect) {
			return version, err
		}
	}
	if l.mutex.Lock(); l.fetches == nil {
		l.fetches = make(chan struct{}, maxFetches)
	}
	l.mutex.Unlock()
	select {
	case l.fetches <- struct{}{}:
		defer func() { <-l.fetches }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	err = l.Use(ctx, func(store Store, root string) (err error) {
		var content io.ReadCloser
		rooted := object
		if root != "" {
			rooted.Key = path.Join(root, object.Key)
		}
		if content, version, err = store.Read(ctx, rooted, offset, length); err != nil {
			return err
		}
		defer content.Close()
		// A file system takes whole, large blocks much faster than what a socket gives.
		blocks := writers.Get().(*bufio.Writer)
		defer writers.Put(blocks)
		defer blocks.Reset(nil)
		blocks.Reset(io.NewOffsetWriter(into, at))
		if _, err = blocks.ReadFrom(content); err != nil {
			return err
		}
		return blocks.Flush()
	})
	return version, err
}
