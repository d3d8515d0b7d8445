package external

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	// filesPerInsert is how many files are read at once for a copy.
	filesPerInsert = 64
	// rowBytes is taken for the size of a row until its file tells, and textFactor for how much a text is compressed.
	rowBytes, textFactor = 64, 4
)

// rowsOf returns a file's rows, or an estimate.
func (t *Table) rowsOf(file *File) int64 {
	if file.slice != nil {
		return file.slice.Rows
	} else if file.rows >= 0 {
		return file.rows
	}
	if found, known := t.catalog.footers.Peek(footerKey(file)); known {
		return found.rows
	}
	return file.Size/rowBytes + 1
}

// copyable describes the files that are known to the maker of copies. A copy lacks the rows that are deleted.
func (t *Table) copyable() *scan.Table {
	known := map[string][]*File{}
	for name, files := range t.known.Range {
		known[name.(string)] = files.([]*File)
	}
	var files []*File
	for _, name := range slices.Sorted(maps.Keys(known)) {
		files = append(files, known[name]...)
	}
	copied := &scan.Table{ID: t.id, Batch: filesPerInsert}
	for _, file := range files {
		copied.Files = append(copied.Files, scan.File{Key: file.key, Rows: t.rowsOf(file)})
	}
	for _, f := range t.fields {
		copied.Columns = append(copied.Columns, scan.Column{Name: f.stored, Definition: f.of.Physical()})
	}
	copied.Sizes = func(ctx context.Context, some, ordinals []int) (sizes []int64, _ error) {
		for _, file := range scan.Pick(files, some) {
			if file.text != nil {
				sizes = append(sizes, file.Size*textFactor*int64(len(ordinals))/int64(len(t.fields)))
				continue
			}
			found, err := t.footerOf(ctx, file, false)
			if err != nil {
				return nil, err
			}
			sizes = append(sizes, 2*partOf(file, found, t.outputsOf(ordinals)).bytes)
		}
		return sizes, nil
	}
	copied.Select = func(ctx context.Context, inputs *engine.Inputs, some, ordinals []int, first int) (string, error) {
		picked, numbers := scan.Pick(files, some), map[*File]int64{}
		for i, file := range picked {
			numbers[file] = int64(first + i)
		}
		number := output{name: "file", of: types.Of(types.Int), constant: func(file *File) types.Value { return types.NewInt(numbers[file]) }}
		r, outputs := &reader{Table: t, ctx: ctx, inputs: inputs}, append([]output{number}, t.outputsOf(ordinals)...)
		sources, err := r.sources(picked, outputs)
		return "SELECT " + strings.Join(namesOf(outputs), ", ") + " FROM " + r.union(sources, outputs), err
	}
	return copied
}
