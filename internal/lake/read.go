package lake

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/store/txn"
)

const (
	// groupRequests is how many requests for one row group are made at once.
	groupRequests = 4
	// A request takes in the bytes between two chunks while they are under one part in gapShare of those that it wants.
	gapShare = 2
)

// part is the chunks of one row group that a read wants.
type part struct {
	cache  *cache.Cache
	volume *volume
	file   *catalog.LakeFile
	group  *rowGroup
	pieces []cache.Piece
}

// Size implements scan.Part.
func (p *part) Size() (rows, bytes, lacking int64) {
	for _, piece := range p.pieces {
		bytes += piece.Length
	}
	return p.group.rows, bytes, bytes
}

// Sources implements txn.ColdReader.
func (l *Lake) Sources(ctx context.Context, inputs *engine.Inputs, read txn.Read, files []*catalog.LakeFile) ([]string, error) {
	wanted := read.Prune(files)
	if len(wanted) == 0 {
		return nil, nil
	}
	id := copyID(read.Schema.ID)
	sources, wanted := scan.FromCopy(ctx, l.Scanner, inputs, id, namesOf(read), wanted, files, func(file *catalog.LakeFile) string { return file.Key })
	parts, err := l.partsOf(ctx, read, wanted)
	if err != nil || len(parts) == 0 {
		return sources, err
	}
	if !read.Once {
		noted := make([]scan.File, len(parts))
		for i, p := range parts {
			noted[i] = scan.File{Key: p.file.Key, Rows: p.group.rows}
		}
		l.Note(id, namesOf(read), noted)
	}
	found, err := l.fromParts(ctx, inputs, read, parts)
	return append(sources, found...), err
}

func (l *Lake) layoutOf(ctx context.Context, v *volume, file *catalog.LakeFile) (*layout, error) {
	if parsed, known := l.layouts.Get(file.Key); known {
		return parsed, nil
	}
	tail, err := l.tail(ctx, v, file.LakeObject)
	if err != nil {
		return nil, err
	}
	parsed, err := parseFooter(tail)
	if err != nil {
		return nil, err
	}
	for i, group := range parsed.groups {
		for place := range group.chunks {
			group.chunks[place].Sum = file.Sums[i*len(group.chunks)+place]
		}
	}
	l.layouts.Add(file.Key, parsed)
	return parsed, nil
}

// partsOf returns the row groups of some files that a read's extents admit.
func (l *Lake) partsOf(ctx context.Context, read txn.Read, files []*catalog.LakeFile) ([]*part, error) {
	v, kinds, found := l.volume(read.Schema.Volume()), read.Schema.Types(), make([][]*part, len(files))
	fetching, ctx := errgroup.WithContext(ctx)
	fetching.SetLimit(scan.PartsAtOnce * groupRequests)
	for i, file := range files {
		fetching.Go(func() error {
			parsed, err := l.layoutOf(ctx, v, file)
			if err != nil {
				return err
			}
			places, tested := placesIn(file, read.Schema), make([]int, len(kinds))
			for ordinal := range read.Extents {
				tested[ordinal] = places[ordinal]
			}
			for at := range parsed.groups {
				if least, most := bounds(kinds, tested, parsed.groups[at]); read.Extents.Admit(read.Schema, least, most) {
					found[i] = append(found[i], l.partOf(v, file, &parsed.groups[at], read.Ordinals, places))
				}
			}
			return nil
		})
	}
	err := fetching.Wait()
	return slices.Concat(found...), err
}

func (l *Lake) partOf(v *volume, file *catalog.LakeFile, group *rowGroup, ordinals, places []int) *part {
	p := &part{cache: l.Cache, volume: v, file: file, group: group}
	for _, ordinal := range ordinals {
		if ordinal < 0 {
			p.pieces = append(p.pieces, group.chunks[0].Piece)
		} else if places[ordinal] > 0 {
			p.pieces = append(p.pieces, group.chunks[places[ordinal]].Piece)
		}
	}
	slices.SortFunc(p.pieces, func(a, b cache.Piece) int { return cmp.Compare(a.Offset, b.Offset) })
	p.pieces = slices.Compact(p.pieces)
	return p
}

// Lease implements scan.Part.
func (p *part) Lease(ctx context.Context, use cache.Use) (*cache.Lease, error) {
	footer, _ := cache.PieceOf(bytes.NewReader(p.group.footer), 0, int64(len(p.group.footer))) // memory cannot fail
	footer.Offset = p.group.end
	return p.cache.Get(ctx, cache.Request{
		Name: fmt.Sprintf("%s up to byte %d (%x)", p.file.Key, footer.Offset, footer.Sum), Pieces: append(slices.Clip(p.pieces), footer), Use: use,
		Fetch: func(ctx context.Context, missing []cache.Piece, file io.WriterAt) error {
			fetching, ctx := errgroup.WithContext(ctx)
			fetching.SetLimit(groupRequests)
			for _, run := range coalesced(slices.DeleteFunc(slices.Clone(missing), func(piece cache.Piece) bool { return piece == footer })) {
				first, last := run[0], run[len(run)-1]
				fetching.Go(func() error {
					return p.volume.fetch(ctx, p.file.Key, first.Offset, last.Offset+last.Length-first.Offset, sieve{file, run}, first.Offset)
				})
			}
			_, err := file.WriteAt(p.group.footer, footer.Offset)
			return cmp.Or(fetching.Wait(), err)
		},
	})
}

// coalesced cuts pieces, which are in order, into runs that are worth one request each.
func coalesced(pieces []cache.Piece) (runs [][]cache.Piece) {
	var wanted, gaps, end int64
	for _, piece := range pieces {
		if gap := piece.Offset - end; runs != nil && (gaps+gap)*gapShare <= wanted+piece.Length {
			runs[len(runs)-1], gaps = append(runs[len(runs)-1], piece), gaps+gap
		} else {
			runs, wanted, gaps = append(runs, []cache.Piece{piece}), 0, 0
		}
		wanted, end = wanted+piece.Length, piece.Offset+piece.Length
	}
	return runs
}

// sieve writes only what is within some pieces.
type sieve struct {
	file   io.WriterAt
	pieces []cache.Piece
}

func (s sieve) WriteAt(data []byte, offset int64) (int, error) {
	for _, piece := range s.pieces {
		if first, end := max(piece.Offset, offset), min(piece.Offset+piece.Length, offset+int64(len(data))); first < end {
			if _, err := s.file.WriteAt(data[first-offset:end-offset], first); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

func (l *Lake) fromParts(ctx context.Context, inputs *engine.Inputs, read txn.Read, parts []*part) ([]string, error) {
	r := scan.Read[*part]{Parts: parts, Names: namesOf(read), Spell: func(parts []*part, paths []string) (sources []string) {
		groups, groupPaths := scan.Alike(parts, paths, func(p *part) string { return fmt.Sprint(p.file.Names, p.file.Columns) })
		for i, alike := range groups {
			sources = append(sources, spell(read, alike[0].file, groupPaths[i]))
		}
		return sources
	}}
	for i, ordinal := range read.Ordinals {
		if r.Types = append(r.Types, bigint); ordinal >= 0 {
			r.Types[i] = read.Schema.Columns[ordinal].Type
		}
	}
	return r.Sources(ctx, l.Scanner, inputs)
}

// spell returns a table expression of parts that are shaped like a file's. It has the read's columns, and then a constant.
func spell(read txn.Read, file *catalog.LakeFile, paths []string) string {
	var items []string
	names := namesOf(read)
	aliases, places := []string{"f0"}, placesIn(file, read.Schema)
	for i := range file.Columns {
		aliases = append(aliases, fmt.Sprint("f", i+1))
	}
	for i, ordinal := range read.Ordinals {
		value := aliases[0]
		if ordinal >= 0 {
			column := &read.Schema.Columns[ordinal]
			if value = query.Physical(aliases[places[ordinal]], column.Type); places[ordinal] == 0 {
				value = engine.Literal(column.Type, column.MissingValue())
			}
		}
		items = append(items, value+" AS "+names[i])
	}
	return fmt.Sprintf("(SELECT %s FROM %s AS parts(%s))", strings.Join(append(items, "true"), ", "), query.ReadParquet(paths, false), strings.Join(aliases, ", "))
}
