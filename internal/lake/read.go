package lake

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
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

// Reader reads the files of the lake, on any node.
type Reader struct {
	*scan.Scanner
	// Gapless, if set, reports whether to fetch no bytes that are not wanted. A shared cache might lack them.
	Gapless func() bool
	layouts *lru.Cache[string, *layout]
}

// NewReader returns one that keeps so many footers in memory.
func NewReader(scanner *scan.Scanner, footers int) *Reader {
	layouts, _ := lru.New[string, *layout](max(footers, 1)) // the size is valid
	return &Reader{Scanner: scanner, layouts: layouts}
}

// slice is one row group of a file, or all of them.
type slice struct {
	*catalog.LakeFile
	group int
}

const allGroups = -1

func whole(files []*catalog.LakeFile) []slice {
	all := make([]slice, len(files))
	for i, file := range files {
		all[i] = slice{file, allGroups}
	}
	return all
}

func groupsIn(file *catalog.LakeFile) int { return len(file.Sums) / (len(file.Columns) + 1) }

// rows is an estimate, unless the slice is all of its file.
func (s slice) rows() int64 {
	if s.group == allGroups {
		return s.Rows
	}
	return s.Rows / int64(groupsIn(s.LakeFile))
}

// key names the slice in a copy.
func (s slice) key() string {
	if s.group == allGroups {
		return s.Key
	}
	return s.Key + " " + strconv.Itoa(s.group)
}

// part is the chunks of one row group that a read wants.
type part struct {
	reader *Reader
	source cache.Source
	file   slice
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
	return l.sources(ctx, inputs, l.volume(read.Schema.Volume()), read, whole(read.Prune(files)), whole(files))
}

// sources may give the rows of the harmless slices too.
func (r *Reader) sources(ctx context.Context, inputs *engine.Inputs, from cache.Source, read txn.Read, wanted, harmless []slice) ([]string, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	id := copyID(read.Schema.ID)
	sources, wanted := scan.FromCopy(ctx, r.Scanner, inputs, id, namesOf(read), wanted, harmless, slice.key)
	parts, err := r.partsOf(ctx, from, read, wanted)
	if err != nil || len(parts) == 0 {
		return sources, err
	}
	if !read.Once {
		noted := make([]scan.File, len(parts))
		for i, p := range parts {
			noted[i] = scan.File{Key: p.file.key(), Rows: p.group.rows}
		}
		r.Note(id, namesOf(read), noted)
	}
	found, err := r.fromParts(ctx, inputs, read, parts)
	return append(sources, found...), err
}

func (r *Reader) layoutOf(ctx context.Context, from cache.Source, file *catalog.LakeFile) (*layout, error) {
	if parsed, known := r.layouts.Get(file.Key); known {
		return parsed, nil
	}
	tail, err := r.tail(ctx, from, file.LakeObject)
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
	r.layouts.Add(file.Key, parsed)
	return parsed, nil
}

// partsOf returns the row groups of some files that a read's extents admit.
func (r *Reader) partsOf(ctx context.Context, from cache.Source, read txn.Read, files []slice) ([]*part, error) {
	kinds, found := read.Schema.Types(), make([][]*part, len(files))
	fetching, ctx := errgroup.WithContext(ctx)
	fetching.SetLimit(scan.PartsAtOnce * groupRequests)
	for i, file := range files {
		fetching.Go(func() error {
			parsed, err := r.layoutOf(ctx, from, file.LakeFile)
			if err != nil {
				return err
			}
			places, tested := placesIn(file.LakeFile, read.Schema), make([]int, len(kinds))
			for ordinal := range read.Extents {
				tested[ordinal] = places[ordinal]
			}
			for at := range parsed.groups {
				if file.group != allGroups && file.group != at {
					continue
				}
				if least, most := bounds(kinds, tested, parsed.groups[at]); read.Extents.Admit(read.Schema, least, most) {
					found[i] = append(found[i], r.partOf(from, file, &parsed.groups[at], read.Ordinals, places))
				}
			}
			return nil
		})
	}
	err := fetching.Wait()
	return slices.Concat(found...), err
}

func (r *Reader) partOf(from cache.Source, file slice, group *rowGroup, ordinals, places []int) *part {
	p := &part{reader: r, source: from, file: file, group: group}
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
	return p.reader.Cache.Get(ctx, cache.Request{
		Name: fmt.Sprintf("%s up to byte %d (%x)", p.file.Key, footer.Offset, footer.Sum), Pieces: append(slices.Clip(p.pieces), footer), Use: use,
		Fetch: func(ctx context.Context, missing []cache.Piece, file io.WriterAt) error {
			gapless := p.reader.Gapless != nil && p.reader.Gapless()
			fetching, ctx := errgroup.WithContext(ctx)
			fetching.SetLimit(groupRequests)
			for _, run := range coalesced(slices.DeleteFunc(slices.Clone(missing), func(piece cache.Piece) bool { return piece == footer }), gapless) {
				first, last := run[0], run[len(run)-1]
				fetching.Go(func() error {
					return fetch(ctx, p.source, p.file.LakeObject, first.Offset, last.Offset+last.Length-first.Offset, sieve{file, run}, first.Offset)
				})
			}
			_, err := file.WriteAt(p.group.footer, footer.Offset)
			return cmp.Or(fetching.Wait(), err)
		},
	})
}

// coalesced cuts pieces, which are in order, into runs that are worth one request each.
func coalesced(pieces []cache.Piece, gapless bool) (runs [][]cache.Piece) {
	var wanted, gaps, end int64
	for _, piece := range pieces {
		if gap := piece.Offset - end; runs != nil && (gap == 0 || !gapless && (gaps+gap)*gapShare <= wanted+piece.Length) {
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

func (r *Reader) fromParts(ctx context.Context, inputs *engine.Inputs, read txn.Read, parts []*part) ([]string, error) {
	scanned := scan.Read[*part]{Parts: parts, Names: namesOf(read), Spell: func(parts []*part, paths []string) (sources []string) {
		groups, groupPaths := scan.Alike(parts, paths, func(p *part) string { return fmt.Sprint(p.file.Names, p.file.Columns) })
		for i, alike := range groups {
			sources = append(sources, spell(read, alike[0].file.LakeFile, groupPaths[i]))
		}
		return sources
	}}
	for i, ordinal := range read.Ordinals {
		if scanned.Types = append(scanned.Types, bigint); ordinal >= 0 {
			scanned.Types[i] = read.Schema.Columns[ordinal].Type
		}
	}
	return scanned.Sources(ctx, r.Scanner, inputs)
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
