package lake

import (
	"context"
	"fmt"
	"strings"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// filesPerInsert is how many files are held in the cache at once for a copy.
const filesPerInsert = 16

func copyID(table catalog.ID) string { return fmt.Sprint(table) }

// copyable describes a table's cold files to the maker of copies.
func (r *Reader) copyable(from cache.Source, schema *catalog.Table, files []slice) *scan.Table {
	whole := txn.Whole(schema)
	copied := &scan.Table{ID: copyID(schema.ID), Batch: filesPerInsert}
	for _, file := range files {
		copied.Files = append(copied.Files, scan.File{Key: file.key(), Rows: file.rows()})
	}
	for i, name := range namesOf(whole) {
		if copied.Columns = append(copied.Columns, scan.Column{Name: name, Definition: "BIGINT USING COMPRESSION bitpacking"}); i > 0 {
			copied.Columns[i].Definition = schema.Columns[i-1].Type.Physical()
		}
	}
	readOf := func(places []int) txn.Read {
		return txn.Read{Schema: schema, Ordinals: scan.Pick(whole.Ordinals, places)}
	}
	copied.Sizes = func(ctx context.Context, some, places []int) (sizes []int64, _ error) {
		parts, err := r.partsOf(ctx, from, readOf(places), scan.Pick(files, some))
		bytes := map[slice]int64{}
		for _, p := range parts {
			_, size, _ := p.Size()
			bytes[p.file] += size * 3 / 2
		}
		for _, at := range some {
			sizes = append(sizes, bytes[files[at]])
		}
		return sizes, err
	}
	copied.Select = func(ctx context.Context, inputs *engine.Inputs, some, places []int, first int) (string, error) {
		read, selects := readOf(places), []string(nil)
		for i, at := range some {
			parts, err := r.partsOf(ctx, from, read, files[at:at+1])
			if err != nil {
				return "", err
			}
			sources, err := r.fromParts(ctx, inputs, read, parts)
			if err != nil {
				return "", err
			}
			selects = append(selects, fmt.Sprintf("SELECT %d, %s FROM %s", first+i, read.Selection(), sources[0]))
		}
		return strings.Join(selects, " UNION ALL "), nil
	}
	return copied
}

func namesOf(read txn.Read) []string {
	return columns.Names(read.Schema, append([]int{}, read.Ordinals...))
}
