package external

import (
	"context"
	"fmt"
	"slices"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/types"
)

// fewestUnits is about how many a scan is cut into, where its files are fewer and have row groups enough.
const fewestUnits = 64

// Spread is a scan of a table, for nodes to divide.
type Spread struct {
	// Units has one for each file, or slice of one.
	Units []scan.Unit
	*selection
}

// Spread lists what a scan reads. meter, if set, is told of the rows.
func (r *Reading) Spread(ctx context.Context, want query.Want, meter func(rows int)) (*Spread, error) {
	s, err := r.choose(ctx, want)
	if err != nil {
		return nil, err
	}
	r.note(s)
	s.meter(meter)
	var files []*File
	most := s.Bytes() / fewestUnits
	for _, file := range s.files {
		if len(s.files) >= fewestUnits || file.text != nil || want.Rows > 0 || file.Size < 2*most {
			files = append(files, file)
		} else if found, err := r.footerOf(ctx, file, true); err != nil {
			return nil, err
		} else {
			files = append(files, slicesOf(file, found, int(file.Size/max(most, 1)))...)
		}
	}
	spread := &Spread{selection: s}
	s.files = files
	for _, file := range files {
		unit := scan.Unit{Key: file.Name, File: file.Key, Rows: r.rowsOf(file), Bytes: file.Size}
		if file.slice != nil {
			unit.Key, unit.Bytes = fmt.Sprint(file.Name, file.slice.First), file.slice.Bytes
		}
		spread.Units = append(spread.Units, unit)
	}
	return spread, nil
}

// slicesOf cuts a file into about so many.
func slicesOf(file *File, found *footer, count int) (cut []*File) {
	groups := len(found.groups)
	if count = min(count, groups); count < 2 {
		return []*File{file}
	}
	for i := range count {
		one := *file
		one.slice = &slice{First: i * groups / count, End: (i + 1) * groups / count}
		for _, group := range found.groups[one.slice.First:one.slice.End] {
			one.slice.Rows += group.rows
		}
		one.key, one.slice.Bytes = fmt.Sprint(file.key, " ", one.slice.First, " ", one.slice.End), int64(float64(file.Size)*float64(one.slice.Rows)/float64(max(found.rows, 1)))
		cut = append(cut, &one)
	}
	return cut
}

// Bounds returns the least and the highest value that a column may have in each unit, or NULL; nil if the footers cannot tell, or are too many to read.
func (s *Spread) Bounds(ctx context.Context, ordinal int) ([][2]types.Value, error) {
	if slices.ContainsFunc(s.files, func(file *File) bool { return file.text != nil }) {
		return nil, nil
	}
	f := s.fields[ordinal]
	return scan.Footers(ctx, s.files, func(ctx context.Context, file *File) (bounds [2]types.Value, _ error) {
		found, err := s.footerOf(ctx, file, true)
		if err != nil {
			return bounds, err
		}
		var all []types.Value
		read := partOf(file, found, nil)
		for _, group := range found.groups[read.first:read.end] {
			least, most := found.bounds(group, f)
			all = append(all, least, most)
		}
		if compare := func(a, b types.Value) int { return types.Compare(f.of, a, b) }; all != nil && !slices.Contains(all, types.Value{}) {
			bounds = [2]types.Value{slices.MinFunc(all, compare), slices.MaxFunc(all, compare)}
		}
		return bounds, nil
	})
}

// Share returns that of the units at some places. addressOf tells nodes of a store.
func (s *Spread) Share(units []int, addressOf func(*blob.Link) (blob.Address, error)) (*Share, error) {
	share := &Share{ID: s.id, Catalog: s.catalog.Name, Schema: s.Schema, PartitionBy: s.PartitionBy, Ordinals: s.Scan.Ordinals, Extents: s.Extents, Rows: s.Rows}
	for _, f := range s.fields {
		share.Fields = append(share.Fields, f.shared())
	}
	files := scan.Pick(s.files, units)
	deletes, places := deletesOf(files), map[*File]int{}
	for i, file := range deletes {
		places[file] = i
		for _, id := range file.equality {
			if f := s.layout.anyField(id); f != nil && !slices.ContainsFunc(share.Keys, func(key sharedField) bool { return key.ID == id }) {
				share.Keys = append(share.Keys, f.shared())
			}
		}
	}
	var links []*blob.Link
	for _, file := range slices.Concat(deletes, files) {
		if !slices.Contains(links, file.Link()) {
			address, err := addressOf(file.Link())
			if links, share.Stores = append(links, file.Link()), append(share.Stores, address); err != nil {
				return nil, err
			}
		}
		shared := file.shared(slices.Index(links, file.Link()))
		for _, by := range file.deletes {
			shared.Deletes = append(shared.Deletes, places[by])
		}
		share.Files = append(share.Files, shared)
	}
	share.Deletes, share.Files = share.Files[:len(deletes)], share.Files[len(deletes):]
	return share, nil
}

func (f *field) shared() sharedField {
	shared := sharedField{ID: f.id, ByID: f.byID, Names: f.names, Of: f.of, InPath: f.inPath, Padded: f.padded, Spelled: f.spelled, Missing: f.missing, Stored: f.stored}
	for _, inner := range f.inner {
		shared.Inner = append(shared.Inner, inner.shared())
	}
	return shared
}

func (f *File) shared(store int) sharedFile {
	shared := sharedFile{
		Store: store, Key: f.Key, Version: f.Version, Size: f.Size, Identity: f.key, Slice: f.slice,
		URL: f.url, Format: f.format, Rows: f.rows, Sequence: f.sequence, Content: f.content, Equality: f.equality,
		Partition: f.partition.number, Constants: f.partition.keys, Values: f.partition.values,
	}
	if t := f.text; t != nil {
		shared.Text = &sharedText{[]byte(t.separators), []byte(t.null), []byte(t.quote), []byte(t.escape), t.takesRest, t.escapesLines, t.skip}
	}
	return shared
}
