package external

import (
	"context"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
)

// longestLoad bounds a load whose store keeps answering, but too slowly to end.
const longestLoad = 10 * time.Minute

// flight is a load that any number of statements wait for. One that gives up does not end it for the others.
type flight[T any] struct {
	started time.Time
	done    chan struct{}
	value   T
	err     error
}

func takeOff[T any](c *Catalogs, load func(context.Context) (T, error)) *flight[T] {
	f := &flight[T]{started: time.Now(), done: make(chan struct{})}
	c.loading.Go(func() {
		defer close(f.done)
		defer fault.Recover(&f.err)
		ctx, cancel := context.WithTimeout(c.ctx, longestLoad)
		defer cancel()
		if f.value, f.err = load(ctx); f.err != nil && ctx.Err() != nil {
			f.err = fault.New(fault.Timeout, "a table's metadata was not read within %v", longestLoad)
		}
	})
	return f
}

func (f *flight[T]) wait(ctx context.Context) (value T, _ error) {
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// landed reports whether the flight has ended, and whether well.
func (f *flight[T]) landed() (ended, well bool) {
	select {
	case <-f.done:
		return true, f.err == nil
	default:
		return false, false
	}
}

// lazy is a value that is loaded at the first need, and again after a failure.
type lazy[T any] struct {
	mutex  sync.Mutex
	flight *flight[T]
}

func (l *lazy[T]) start(c *Catalogs, load func(context.Context) (T, error)) *flight[T] {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.flight == nil {
		l.flight = takeOff(c, load)
	} else if ended, well := l.flight.landed(); ended && !well {
		l.flight = takeOff(c, load)
	}
	return l.flight
}

// peek returns the value if it is there, and else the zero one.
func (l *lazy[T]) peek() (value T) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.flight != nil {
		if _, well := l.flight.landed(); well {
			return l.flight.value
		}
	}
	return value
}

// slot is what is remembered under one name. A statement gets a table whose load started within the catalog's lifetime.
// Past half of that the next one is loaded in the background, so that steady queries never wait.
type slot struct {
	catalog *Catalog
	name    catalog.Name
	// id is that of the table's copy in the cache.
	id string
	// known has the []*File that each partition had when it was last listed, by its name.
	known sync.Map

	mutex   sync.Mutex
	current *Table
	// asked is when the load of current started; zero once that has expired.
	asked time.Time
	next  *flight[*Table]
}

func (s *slot) table(ctx context.Context) (*Table, error) {
	s.mutex.Lock()
	s.land()
	lifetime, age, current := s.catalog.lifetime, time.Since(s.asked), s.current
	if age >= lifetime/2 && (s.next == nil || age >= lifetime && time.Since(s.next.started) >= lifetime) {
		s.next = takeOff(s.catalog.Catalogs, func(ctx context.Context) (*Table, error) {
			table, err := s.catalog.load(ctx, s, current)
			if err == nil && age < lifetime && table != current {
				table.catchUp(ctx, current)
			}
			return table, err
		})
	}
	next := s.next
	if s.mutex.Unlock(); age < lifetime {
		return current, nil
	}
	return next.wait(ctx)
}

func (s *slot) land() {
	if s.next == nil {
		return
	}
	if ended, well := s.next.landed(); well {
		s.current, s.asked, s.next = s.next.value, s.next.started, nil
	} else if ended {
		s.next = nil
	}
}

// latest returns the table that was loaded last, however old; nil if none was.
func (s *slot) latest() *Table {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.land()
	return s.current
}

func (s *slot) expire() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.land()
	s.asked, s.next = time.Time{}, nil
}
