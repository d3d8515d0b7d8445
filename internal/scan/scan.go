// Package scan gives the executor the rows of remote files: from the cache at once, as a stream through it, or from a copy in the executor's own format.
package scan

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"math/big"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/store/disk"
	"github.com/freshetdb/freshet/internal/types"
)

// PartsAtOnce is how many parts a scan fetches at once.
const PartsAtOnce = 16

// Scanner reads through one cache.
type Scanner struct {
	Engine *engine.Engine
	Space  disk.Space
	Logger *slog.Logger
	Cache  *cache.Cache
	// CopyRows is the fewest rows that are worth a copy.
	CopyRows int64

	mutex   sync.Mutex
	demands map[string]*demand
}

// Part is what a scan wants of one local file.
type Part interface {
	// Size returns its rows, its bytes, and how many of those the cache may lack.
	Size() (rows, bytes, lacking int64)
	// Lease makes the file. That has holes, but only where the scan does not read.
	Lease(ctx context.Context, use cache.Use) (*cache.Lease, error)
}

// Read is one scan of some parts.
type Read[P Part] struct {
	Parts []P
	// Names and Types are those of the columns.
	Names []string
	Types []types.Type
	// Spell returns table expressions of parts that are at some paths. Each has the columns, and then a constant.
	Spell func(parts []P, paths []string) []string
}

// Sources holds all the parts in the cache as long as the inputs. If they are too many for that, it streams them.
func (r Read[P]) Sources(ctx context.Context, s *Scanner, inputs *engine.Inputs) ([]string, error) {
	ctx = cache.WithVisit(ctx, cache.VisitOf(ctx))
	var lacking int64
	for _, p := range r.Parts {
		_, _, bytes := p.Size()
		lacking += bytes
	}
	if len(r.Parts) == 0 {
		return nil, nil
	} else if room, _ := s.Cache.Room(); lacking > room/2 {
		return r.partlyStreamed(ctx, s, inputs), nil
	}
	leases, paths := make([]*cache.Lease, len(r.Parts)), make([]string, len(r.Parts))
	release := func() {
		for _, lease := range slices.DeleteFunc(leases, func(lease *cache.Lease) bool { return lease == nil }) {
			lease.Release()
		}
	}
	fetching, fetchCtx := errgroup.WithContext(ctx)
	fetching.SetLimit(PartsAtOnce)
	for i := 0; i < len(r.Parts) && fetchCtx.Err() == nil; i++ {
		fetching.Go(func() (err error) {
			if leases[i], err = r.Parts[i].Lease(fetchCtx, cache.Held); err == nil {
				paths[i] = leases[i].Path
			}
			return err
		})
	}
	if err := fetching.Wait(); errors.Is(err, cache.ErrCrowded) {
		release()
		return r.partlyStreamed(ctx, s, inputs), nil
	} else if inputs.Defer(release); err != nil {
		return nil, err
	} else if err := ctx.Err(); err != nil {
		return nil, err
	}
	return r.Spell(r.Parts, paths), nil
}

// partlyStreamed holds just the parts that the cache keeps, which takes no room from others.
func (r Read[P]) partlyStreamed(ctx context.Context, s *Scanner, inputs *engine.Inputs) (sources []string) {
	var kept, others []P
	var paths []string
	for _, p := range r.Parts {
		if _, _, lacking := p.Size(); lacking > 0 {
			others = append(others, p)
		} else if lease, err := p.Lease(ctx, cache.Held); err != nil {
			others = append(others, p) // a failure comes again in its turn
		} else if !lease.IsKept() {
			lease.Release()
			others = append(others, p)
		} else {
			inputs.Defer(lease.Release)
			kept, paths = append(kept, p), append(paths, lease.Path)
		}
	}
	if sources, r.Parts = r.Spell(kept, paths), others; others == nil {
		return sources
	}
	return append(sources, r.streamed(ctx, s, inputs))
}

// filesPerSource bounds a group, since the time that the executor takes for each file grows with the length of their list.
const filesPerSource = 256

// Alike cuts parts, with their paths, into groups that each have one key, in the order of their first ones.
func Alike[P any, K comparable](parts []P, paths []string, key func(P) K) (groups [][]P, groupPaths [][]string) {
	places := map[K]int{}
	for i, p := range parts {
		k := key(p)
		if at, known := places[k]; !known || len(groups[at]) == filesPerSource {
			places[k], groups, groupPaths = len(groups), append(groups, nil), append(groupPaths, nil)
		}
		at := places[k]
		groups[at], groupPaths[at] = append(groups[at], p), append(groupPaths[at], paths[i])
	}
	return groups, groupPaths
}

// Integer reads a statistic of 1, 4 or 8 bytes, the lowest first; NULL for any other.
func Integer(plain []byte) types.Value {
	switch len(plain) {
	case 1:
		return types.NewInt(int64(plain[0]))
	case 4:
		return types.NewInt(int64(int32(binary.LittleEndian.Uint32(plain))))
	case 8:
		return types.NewInt(int64(binary.LittleEndian.Uint64(plain)))
	}
	return types.Value{}
}

// Unscaled reads a decimal's statistic in two's complement, the highest byte first; NULL if it is none.
func Unscaled(plain []byte) types.Value {
	const mostBytes = 16
	if len(plain) == 0 || len(plain) > mostBytes {
		return types.Value{}
	}
	n := new(big.Int).SetBytes(plain)
	if plain[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(plain))))
	}
	wide, _ := types.Int128FromBig(n) // it fits
	return types.NewInt128(wide)
}

// Unit is a part of a table's files that one node reads. Its Key stays the same from query to query, and File is the key of its object.
type Unit struct {
	Key, File   string
	Rows, Bytes int64
}

// maxFooters is how many a server reads to plan for its nodes.
const maxFooters = 256

// Footers reads those of some files; none if they are too many.
func Footers[F, T any](ctx context.Context, files []F, read func(context.Context, F) (T, error)) ([]T, error) {
	if len(files) > maxFooters {
		return nil, nil
	}
	found := make([]T, len(files))
	reading, ctx := errgroup.WithContext(ctx)
	reading.SetLimit(PartsAtOnce)
	for i, file := range files {
		reading.Go(func() (err error) {
			found[i], err = read(ctx, file)
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	return found, nil
}
