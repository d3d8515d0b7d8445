package txn

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/types"
)

// maxColdLookups is how many keys a statement looks up in the lake one by one. Past that, a load's one join costs less.
const maxColdLookups = 16

// ColdReader reads the lake.
type ColdReader interface {
	// Sources returns table expressions with a read's columns, named as in a segment. They have the rows of
	// some files, less perhaps those that the read's extents rule out. They are valid as long as the inputs.
	Sources(ctx context.Context, inputs *engine.Inputs, read Read, files []*catalog.LakeFile) ([]string, error)
}

// ReadCold sets the store's reader of the lake, before anything reads a table.
func (s *Store) ReadCold(reader ColdReader) { s.cold = reader }

// Extents has, by ordinal, the values that the rows which count can have.
type Extents map[int]plan.Extent

// Admit reports whether there can be such a row between two rows of bounds, in which NULL is no bound.
func (e Extents) Admit(schema *catalog.Table, least, most types.Row) bool {
	for ordinal, extent := range e {
		t, low, high := schema.Columns[ordinal].Type, least[ordinal], most[ordinal]
		if !low.Valid || !high.Valid {
			continue
		}
		at := sort.Search(len(extent.Values), func(i int) bool { return types.Compare(t, extent.Values[i], low) >= 0 })
		if extent.Values != nil && (at == len(extent.Values) || types.Compare(t, extent.Values[at], high) > 0) ||
			types.Compare(t, extent.First, high) > 0 || extent.Last.Valid && types.Compare(t, extent.Last, low) < 0 {
			return false
		}
	}
	return true
}

// Prune returns the files that the read's extents admit.
func (r Read) Prune(files []*catalog.LakeFile) []*catalog.LakeFile {
	if len(r.Extents) == 0 {
		return files
	}
	layout, bounds := r.Schema.Layout(), types.NewRows(2, len(r.Schema.Columns))
	return slices.DeleteFunc(slices.Clone(files), func(file *catalog.LakeFile) bool {
		layout.Unpack(types.Packed(file.Least), bounds[0])
		layout.Unpack(types.Packed(file.Most), bounds[1])
		return !r.Extents.Admit(r.Schema, bounds[0], bounds[1])
	})
}

// coldTier is what a table derives from its Lake. The zero value is that of a table which is all hot.
type coldTier struct {
	// ids are read from the lake, and rows of them from files.
	ids   rowid.Set
	rows  int64
	files []*catalog.LakeFile
	// hull has the least and the highest value of each key column in the files, or NULL.
	hull [][2]types.Value
}

// setLake gives a table, whose Visible is final, another state in the lake.
func (t *Table) setLake(lake *catalog.Lake) {
	t.Lake, t.cold, t.hot = lake, coldTier{}, t.Visible
	if lake == nil {
		return
	}
	t.cold, t.hot = coldTier{ids: lake.Cold, hull: make([][2]types.Value, len(t.Schema.Key))}, t.Visible.Minus(lake.Cold)
	row := make(types.Row, len(t.Schema.Columns))
	for _, file := range lake.Files {
		if !file.Cold {
			continue
		}
		for side, bounds := range [][]byte{file.Least, file.Most} {
			t.Layout.Unpack(types.Packed(bounds), row)
			for i, ordinal := range t.Schema.Key {
				edge, value := &t.cold.hull[i][side], row[ordinal]
				if t.cold.files == nil || edge.Valid && (!value.Valid || types.Compare(t.Layout.Columns[ordinal], value, *edge) == 2*side-1) {
					*edge = value
				}
			}
		}
		t.cold.files, t.cold.rows = append(t.cold.files, file), t.cold.rows+file.Rows
	}
}

// Hot returns the ids of the table's rows that are not cold.
func (t *Table) Hot() rowid.Set { return t.hot }

// ColdFiles returns the files that hold the table's cold rows.
func (t *Table) ColdFiles() []*catalog.LakeFile { return t.cold.files }

// HidesCold reports whether those files have versions that are not visible.
func (t *Table) HidesCold() bool { return t.Visible.Len()-t.hot.Len() != t.cold.rows }

// MayBeCold reports whether a row that a read wants may be in the lake, and so not in the row store.
func (t *Table) MayBeCold(read Read) bool { return len(read.Prune(t.cold.files)) > 0 }

// KeyMayBeCold is MayBeCold for the key of a row.
func (t *Table) KeyMayBeCold(schema *catalog.Table, row types.Row) bool {
	for i, edges := range t.cold.hull[:min(len(t.cold.hull), len(schema.Key))] {
		kind, value := schema.Columns[schema.Key[i]].Type, row[schema.Key[i]]
		if value.Valid && edges[0].Valid && edges[1].Valid && (types.Compare(kind, value, edges[0]) < 0 || types.Compare(kind, value, edges[1]) > 0) {
			return false
		}
	}
	return t.cold.files != nil && t.MayBeCold(readOfKey(schema, row))
}

func readOfKey(schema *catalog.Table, row types.Row) Read {
	read := Whole(schema)
	read.Extents = Extents{}
	for _, ordinal := range schema.Key {
		read.Extents[ordinal] = plan.Extent{First: row[ordinal], Last: row[ordinal]}
	}
	return read
}

// coldSources returns the sources of the versions in the lake that have some ids.
func (t *Table) coldSources(ctx context.Context, inputs *engine.Inputs, read Read, ids rowid.Set) (sources []string, err error) {
	if t.cold.ids.Len() == 0 || read.Hot {
		return nil, nil
	}
	holders := []catalog.Former{{Files: t.cold.files, IDs: ids}}
	if ids.Identity() != t.Visible.Identity() {
		holders[0].IDs = ids.Intersect(t.cold.ids)
		for _, former := range t.Lake.Former {
			holders = append(holders, catalog.Former{Files: former.Files, IDs: former.IDs.Intersect(ids)})
		}
	} else if inputs.Meter == nil && !t.HidesCold() {
		return t.store.cold.Sources(ctx, inputs, read, t.cold.files)
	}
	for _, holder := range holders {
		files := slices.DeleteFunc(slices.Clone(holder.Files), func(file *catalog.LakeFile) bool { return !holder.IDs.Overlaps(file.FirstID, file.EndID) })
		found, err := t.store.cold.Sources(ctx, inputs, read.WithID(), files)
		if err != nil {
			return nil, err
		}
		sources = append(sources, Among(inputs, found, holder.IDs)...)
	}
	return sources, nil
}

// coldRows returns a table expression of the table's rows that are in the lake.
func (t *Table) coldRows(ctx context.Context, inputs *engine.Inputs, read Read) (string, error) {
	sources, err := t.coldSources(ctx, inputs, read, t.Visible)
	return read.Union(inputs, sources), err
}

// getCold returns the image in the lake that has the key of a row; the zero image if there is none.
func (w *Writer) getCold(row types.Row) (image commitlog.Image, err error) {
	var inputs engine.Inputs
	defer inputs.Release()
	schema := w.table.Schema
	source, err := w.table.coldRows(w.ctx, &inputs, readOfKey(schema, row))
	if w.coldLookups++; err != nil {
		return image, err
	}
	tests := columns.Names(schema, schema.Key)
	for i, ordinal := range schema.Key {
		if row[ordinal].Valid {
			tests[i] += " = " + engine.Literal(schema.Columns[ordinal].Type, row[ordinal])
		} else {
			tests[i] += " IS NULL"
		}
	}
	err = w.store.Engine.Each(w.ctx, "FROM "+source+" WHERE "+strings.Join(tests, " AND "), slices.Concat(idOnly, w.table.Layout.Columns), func(found types.Row) error {
		image = commitlog.Image{ID: found[0].Int(), Row: w.table.Layout.Pack(found[1:])}
		return nil
	})
	return image, err
}

// replacedInLake returns the cold rows that have the keys of the added ones.
func (w *Writer) replacedInLake(ctx context.Context) (rowid.Set, error) {
	if w.table.cold.files == nil {
		return rowid.Set{}, nil
	}
	schema := w.table.Schema
	read := keysOf(schema)
	var bounds []string
	var kinds []types.Type
	for i, name := range columns.Names(schema, schema.Key) {
		// A NULL is within any bounds.
		bounds = append(bounds, fmt.Sprintf("if(count(%[1]s) = count(*), min(%[1]s), NULL), if(count(%[1]s) = count(*), max(%[1]s), NULL)", name))
		kinds = append(kinds, schema.Columns[schema.Key[i]].Type, schema.Columns[schema.Key[i]].Type)
	}
	err := w.store.Engine.Each(ctx, "SELECT "+strings.Join(bounds, ", ")+" FROM "+w.stage.segment.Table(), kinds, func(row types.Row) error {
		row, read.Extents = types.CloneRow(row), Extents{}
		for i, ordinal := range schema.Key {
			read.Extents[ordinal] = plan.Extent{First: row[2*i], Last: row[2*i+1]}
		}
		return nil
	})
	if err != nil || !w.table.MayBeCold(read) {
		return rowid.Set{}, err
	}
	return w.sameKeys(ctx, func(ctx context.Context, inputs *engine.Inputs) (string, error) {
		return w.table.coldRows(ctx, inputs, read)
	})
}
