package lake

import (
	"context"
	"fmt"
	"strings"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// stream is one pass over parts that do not fit the cache together. It runs a query on each in turn, and holds just that one.
// Those that follow are fetched meanwhile and let go, so that a pass which is paused keeps nobody waiting for them.
type stream struct {
	*Lake
	ctx   context.Context
	stop  context.CancelFunc
	read  txn.Read
	kinds []types.Type
	parts []*part
	// ahead has, for each of the first parts, a channel that is closed once it has been fetched.
	ahead []chan struct{}

	lease   *cache.Lease
	current *engine.Stream
}

func (l *Lake) streamed(ctx context.Context, inputs *engine.Inputs, read txn.Read, parts []*part) []string {
	var kinds []types.Type
	for _, ordinal := range read.Ordinals {
		if kinds = append(kinds, bigint); ordinal >= 0 {
			kinds[len(kinds)-1] = read.Schema.Columns[ordinal].Type
		}
	}
	kinds = append(kinds, types.Of(types.Boolean))
	rows := int64(0)
	for _, p := range parts {
		rows += p.group.rows
	}
	feed := inputs.Feed(kinds, int(rows), func() engine.Feed {
		s := &stream{Lake: l, read: read, kinds: kinds, parts: parts}
		s.ctx, s.stop = context.WithCancel(ctx)
		return s
	})
	return []string{fmt.Sprintf("%s AS streamed(%s)", feed, strings.Join(append(columns.Names(read.Schema, append([]int{}, read.Ordinals...)), "constant"), ", "))}
}

// Next implements engine.Feed.
func (s *stream) Next() (*engine.Batch, error) {
	for {
		if s.current != nil {
			if chunk, err := s.current.Next(); err != nil {
				return nil, err
			} else if chunk != nil {
				return &engine.Batch{Chunk: *chunk}, nil
			}
		}
		if s.endPart(); len(s.parts) == 0 {
			return nil, nil
		}
		if err := s.startPart(); err != nil {
			return nil, err
		}
	}
}

func (s *stream) startPart() (err error) {
	v, bytes := s.volume(s.read.Schema.Volume()), int64(0)
	for i := 0; i < min(len(s.parts), groupsAtOnce) && bytes < s.Cache.Capacity()/8; i++ {
		if bytes += s.parts[i].bytes(); i < len(s.ahead) {
			continue
		}
		done, early := make(chan struct{}), *s.parts[i]
		s.ahead = append(s.ahead, done)
		go func() {
			defer close(done)
			// A failure comes again in its turn.
			if lease, err := s.Lake.lease(s.ctx, v, &early, cache.Ahead); err == nil {
				lease.Release()
			}
		}()
	}
	<-s.ahead[0]
	next := *s.parts[0]
	s.parts, s.ahead = s.parts[1:], s.ahead[1:]
	if s.lease, err = s.Lake.lease(s.ctx, v, &next, cache.Brief); err == nil {
		s.current, err = s.Store.Engine.Start(s.ctx, engine.Query{SQL: "FROM " + spell(s.read, &next), Schema: s.kinds})
	}
	return err
}

func (s *stream) endPart() {
	if s.current != nil {
		s.current.Close()
	}
	if s.lease != nil {
		s.lease.Release()
	}
	s.current, s.lease = nil, nil
}

// Close implements engine.Feed.
func (s *stream) Close() {
	s.stop()
	for _, done := range s.ahead {
		<-done
	}
	s.endPart()
}
