package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/types"
)

// aheadShare is the part of the cache's room that a stream fetches ahead.
const aheadShare = 8

// stream is one pass over parts that do not fit the cache together. It runs a query on a few at a time, and holds just those.
// Those that follow are fetched meanwhile and let go, so that a pass which is paused keeps nobody waiting for them.
type stream[P Part] struct {
	*Scanner
	Read[P]
	ctx  context.Context
	stop context.CancelFunc
	// ahead has, for each of the first parts, a channel that is closed once it has been fetched.
	ahead []chan struct{}

	leases  []*cache.Lease
	current *engine.Stream
}

func (r Read[P]) streamed(ctx context.Context, scanner *Scanner, inputs *engine.Inputs) string {
	r.Types = append(slices.Clip(r.Types), types.Of(types.Boolean))
	var total int64
	for _, p := range r.Parts {
		rows, _, _ := p.Size()
		total += rows
	}
	feed := inputs.Feed(r.Types, int(total), func() engine.Feed {
		s := &stream[P]{Scanner: scanner, Read: r}
		s.ctx, s.stop = context.WithCancel(ctx)
		return s
	})
	return fmt.Sprintf("(FROM %s AS streamed(%s))", feed, strings.Join(append(slices.Clip(r.Names), "constant"), ", "))
}

// Next implements engine.Feed.
func (s *stream[P]) Next() (*engine.Batch, error) {
	for {
		if s.current != nil {
			if chunk, err := s.current.Next(); err != nil {
				return nil, err
			} else if chunk != nil {
				return &engine.Batch{Chunk: *chunk}, nil
			}
		}
		if s.endParts(); len(s.Parts) == 0 {
			return nil, nil
		}
		if err := s.startParts(); err != nil {
			return nil, err
		}
	}
}

func (s *stream[P]) startParts() (err error) {
	room, _ := s.Cache.Room()
	for i, total := 0, int64(0); i < min(len(s.Parts), 2*PartsAtOnce) && total < room/aheadShare; i++ {
		_, bytes, _ := s.Parts[i].Size()
		if total += bytes; i < len(s.ahead) {
			continue
		}
		done, early := make(chan struct{}), s.Parts[i]
		s.ahead = append(s.ahead, done)
		go func() {
			defer close(done)
			// A failure comes again in its turn.
			if lease, err := early.Lease(s.ctx, cache.Held); err == nil {
				lease.Release()
			}
		}()
	}
	// Only the first may wait for room, as it holds nothing meanwhile.
	var paths []string
	for i, use := 0, cache.Brief; i < (len(s.ahead)+1)/2; i, use = i+1, cache.Held {
		<-s.ahead[i]
		lease, err := s.Parts[i].Lease(s.ctx, use)
		if i > 0 && errors.Is(err, cache.ErrCrowded) {
			break
		} else if err != nil {
			return err
		}
		s.leases, paths = append(s.leases, lease), append(paths, lease.Path)
	}
	sources := s.Spell(s.Parts[:len(paths)], paths)
	s.Parts, s.ahead = s.Parts[len(paths):], s.ahead[len(paths):]
	s.current, err = s.Engine.Start(s.ctx, engine.Query{SQL: "FROM " + query.Union(sources), Schema: s.Types})
	return err
}

func (s *stream[P]) endParts() {
	if s.current != nil {
		s.current.Close()
	}
	for _, lease := range s.leases {
		lease.Release()
	}
	s.current, s.leases = nil, nil
}

// Close implements engine.Feed.
func (s *stream[P]) Close() {
	s.stop()
	for _, done := range s.ahead {
		<-done
	}
	s.endParts()
}
