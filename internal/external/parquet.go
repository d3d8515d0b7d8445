package external

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	footersAtOnce, footerRoom = 64, 4 * cache.BlockBytes
	// Each file of which only some row groups are read is a branch of a union, so a scan has at most maxPartial, those that save most.
	maxPartial = 16
	// A file is read in several parts if it lacks more than one part in splitShare of the cache's room.
	splitShare = 8
)

// part is some columns of the row groups from first up to end of a file.
type part struct {
	*File
	*footer
	places      []int
	first, end  int
	spans       []cache.Span
	rows, bytes int64
	// local is the file, or else another entry of the cache for just this part of it.
	local mount.File
}

func newPart(file *File, found *footer, places []int, first, end int) *part {
	p := &part{File: file, footer: found, places: places, first: first, end: end, spans: []cache.Span{found.span}, local: file.File}
	for _, group := range found.groups[first:end] {
		p.rows += group.rows
		for _, place := range places {
			for _, span := range group.columns[place].spans {
				p.spans, p.bytes = append(p.spans, span), p.bytes+span.Length
			}
		}
	}
	return p
}

// partOf returns all that is read of a file.
func partOf(file *File, found *footer, outputs []output) *part {
	read := cmp.Or(file.slice, &slice{End: len(found.groups)})
	return newPart(file, found, found.placesOf(outputs), read.First, read.End)
}

func (p *part) within(first, end int) *part { return newPart(p.File, p.footer, p.places, first, end) }

func (p *part) isPartial() bool { return p.end-p.first < len(p.groups) }

// Size implements scan.Part.
func (p *part) Size() (rows, bytes, lacking int64) {
	return p.rows, p.bytes + cache.BlockBytes, p.local.Lacking(p.spans...)
}

// Lease implements scan.Part.
func (p *part) Lease(ctx context.Context, use cache.Use) (*cache.Lease, error) {
	return p.local.Hold(ctx, use, p.spans...)
}

// split cuts a part that the cache could not hold at once, or not with what other scans have left of its file.
func (p *part) split(most int64) (parts []*part) {
	lacking, entry := p.Lacking(p.spans...), p.Object.Size
	if p.slice == nil {
		entry = p.Cached() + lacking
	}
	if lacking == 0 || lacking <= most && entry <= most*splitShare*3/4 {
		return []*part{p}
	}
	for first, end := p.first, p.first; first < p.end; first = end {
		for bytes := int64(0); end < p.end && bytes <= most/2; end++ {
			bytes += p.within(end, end+1).bytes
		}
		piece := p.within(first, end)
		piece.local.Name += fmt.Sprint("/row groups ", first, "-", end, " of ", crc32.ChecksumIEEE(fmt.Append(nil, p.places)))
		parts = append(parts, piece)
	}
	return parts
}

// narrowed leaves out the row groups at either end that the pruner rules out.
func (r *reader) narrowed(p *part) *part {
	first, end := p.first, p.end
	if r.pruner == nil {
		return p
	}
	admits := func(group rowGroup) bool {
		return r.pruner.admits(func(f *field) (least, most types.Value) { return p.bounds(group, f) })
	}
	for first < end && !admits(p.groups[first]) {
		first++
	}
	for first < end && (!admits(p.groups[end-1]) || r.pruner.Rows > 0 && p.deletes == nil && p.groups[end-1].firstRow >= r.pruner.Rows) {
		end--
	}
	return p.within(first, end)
}

func (r *reader) partsOf(files []*File, outputs []output) ([]*part, error) {
	whole := make([]*part, len(files))
	// The ends of more files than that would be evicted before their turn.
	room, spare := r.catalog.Cache.Room()
	keep := int64(len(files))*footerRoom < spare
	fetching, ctx := errgroup.WithContext(r.ctx)
	fetching.SetLimit(footersAtOnce)
	for i := 0; i < len(files) && ctx.Err() == nil; i++ {
		fetching.Go(func() error {
			found, err := r.footerOf(ctx, files[i], keep)
			if err == nil {
				whole[i] = partOf(files[i], found, outputs)
			}
			return err
		})
	}
	if err := cmp.Or(fetching.Wait(), r.ctx.Err()); err != nil {
		return nil, err
	}
	narrow, partial := make([]*part, len(whole)), []int(nil)
	for i, p := range whole {
		if narrow[i] = r.narrowed(p); !p.isPartial() && narrow[i].isPartial() && narrow[i].rows > 0 {
			partial = append(partial, i)
		}
	}
	slices.SortFunc(partial, func(a, b int) int { return cmp.Compare(whole[b].bytes-narrow[b].bytes, whole[a].bytes-narrow[a].bytes) })
	for _, i := range partial[min(len(partial), maxPartial):] {
		narrow[i] = whole[i]
	}
	var parts []*part
	for _, p := range narrow {
		if p.rows > 0 {
			parts, r.noted = append(parts, p.split(room/splitShare)...), append(r.noted, scan.File{Key: p.key, Rows: p.rows})
		}
	}
	return parts, nil
}

// parquet returns sources of all the rows of some files, deleted ones too.
func (r *reader) parquet(files []*File, outputs []output) ([]string, error) {
	parts, err := r.partsOf(files, outputs)
	if err != nil {
		return nil, err
	}
	// stored has, for each shape, the SQL for each output that its files store.
	stored := map[string][]string{}
	for _, p := range parts {
		if stored[p.shape] == nil {
			if stored[p.shape], err = p.spell(outputs); err != nil {
				return nil, fault.New(fault.Invalid, "cannot read %s of %s: %v", mount.URLOf(p.Name), r.Table, err)
			}
		}
	}
	read := scan.Read[*part]{Parts: parts, Names: namesOf(outputs), Types: typesOf(outputs), Spell: func(parts []*part, paths []string) (sources []string) {
		groups, groupPaths := scan.Alike(parts, paths, func(p *part) any {
			if p.isPartial() {
				return p
			}
			return p.shape
		})
		for i, alike := range groups {
			sources = append(sources, spell(alike, groupPaths[i], outputs, stored[alike[0].shape]))
		}
		return sources
	}}
	return read.Sources(r.ctx, r.catalog.Scanner, r.inputs)
}

func aliasOf(place int) string { return fmt.Sprint("f", place) }

// spell returns the SQL for each output, or "" for one that the file does not store.
func (f *footer) spell(outputs []output) (items []string, err error) {
	items = make([]string, len(outputs))
	for i, o := range outputs {
		if place := f.root.find(o.field); place >= 0 && err == nil {
			items[i], err = f.root.children[place].convert(aliasOf(place), o.field)
		} else if o.field == nil && o.constant == nil {
			items[i] = "file_row_number"
		}
	}
	return items, err
}

// spell returns a source of parts of one shape. The executor passes over the row groups that the condition
// on positions rules out. If it ever read the holes there, the condition would still keep them from the result.
func spell(parts []*part, paths []string, outputs []output, stored []string) string {
	var items, aliases []string
	for i, o := range outputs {
		if stored[i] == "" {
			items = append(items, constantOf(parts, o)+" AS "+o.name)
		} else {
			items = append(items, stored[i]+" AS "+o.name)
		}
	}
	p, where := parts[0], ""
	for place := range p.root.children {
		aliases = append(aliases, aliasOf(place))
	}
	if first := p.groups[p.first].firstRow; p.isPartial() {
		where = fmt.Sprintf(" WHERE file_row_number >= %d AND file_row_number < %d", first, first+p.rows)
	}
	return fmt.Sprintf("(SELECT %s FROM %s AS parts(%s)%s)", strings.Join(append(items, "true"), ", "), query.ReadParquet(paths, false), strings.Join(aliases, ", "), where)
}

func constantOf(parts []*part, o output) string {
	values := make([]types.Value, len(parts))
	for i, p := range parts {
		values[i] = o.absent(p.File)
	}
	if !slices.ContainsFunc(values, func(value types.Value) bool { return value != values[0] }) {
		return engine.Literal(o.of, values[0])
	}
	return query.ByFile(o.of, values)
}
