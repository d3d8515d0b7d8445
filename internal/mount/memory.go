package mount

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/freshetdb/freshet/internal/blob"
)

// maxRemembered bounds the objects in all answers together.
const maxRemembered = 1 << 16

// memory has what stores have lately answered. An answer counts only if it was asked for after the last write that could change it.
type memory struct {
	mutex   sync.Mutex
	answers *simplelru.LRU[question, *answer]
	objects int
	// written has the time of the last write to each store, which ends its listings, and moved that of the last one which ends all its answers.
	written, moved map[string]time.Time
	renewing       sync.WaitGroup
}

// question is about the object of a key in a store, or else a query.
type question struct {
	store, key string
	blob.Query
}

// answer has no objects if it only stands for a write.
type answer struct {
	blob.Page
	asked   time.Time
	renewed bool
}

func newMemory() *memory {
	m := &memory{written: map[string]time.Time{}, moved: map[string]time.Time{}}
	m.answers, _ = simplelru.NewLRU(maxRemembered, func(_ question, old *answer) { m.objects -= len(old.Objects) }) // the size is valid
	return m
}

func (m *memory) keep(q question, next *answer) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if old, known := m.answers.Peek(q); known && old.asked.After(next.asked) {
		return
	}
	m.answers.Remove(q)
	m.answers.Add(q, next)
	for m.objects += len(next.Objects); m.objects > maxRemembered; {
		m.answers.RemoveOldest()
	}
}

// forget follows a write to a key, or to all that is under it.
func (m *memory) forget(store, key string, under bool) {
	now := time.Now()
	m.keep(question{store: store, key: key}, &answer{asked: now})
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.written[store] = time.Now(); under {
		m.moved[store] = m.written[store]
	}
}

// holds takes a folder for a listing, since it comes and goes with the keys under it.
func (m *memory) holds(q question, known *answer) bool {
	if len(known.Objects) == 0 {
		return false
	} else if q.key == "" || strings.HasSuffix(q.key, "/") || known.Objects[0].Folder {
		return known.asked.After(m.written[q.store])
	}
	return known.asked.After(m.moved[q.store])
}

// recall gives an answer that is younger than life, or else asks. It renews one that is in use before that ends. Absence is never remembered.
func (s *Stores) recall(ctx context.Context, q question, life time.Duration, ask func(context.Context) (blob.Page, error)) (blob.Page, error) {
	m := s.memory
	renew := func(ctx context.Context) (page blob.Page, err error) {
		asked := time.Now()
		if page, err = ask(ctx); err != nil {
			page = blob.Page{}
		}
		m.keep(q, &answer{Page: page, asked: asked})
		return page, err
	}
	m.mutex.Lock()
	known, _ := m.answers.Get(q)
	if known == nil || !m.holds(q, known) || time.Since(known.asked) >= life {
		m.mutex.Unlock()
		return renew(ctx)
	}
	defer m.mutex.Unlock()
	if !known.renewed && time.Since(known.asked) > life/2 {
		known.renewed = true
		m.renewing.Go(func() { _, _ = renew(s.ctx) }) // a failure comes again to the next who asks
	}
	return known.Page, nil
}
