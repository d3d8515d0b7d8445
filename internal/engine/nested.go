package engine

import (
	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/freshetdb/freshet/internal/types"
)

// nesting is the vectors under a nested one: a struct's fields, or the elements of all of a list's rows.
type nesting struct {
	of       types.Type
	children []vector
	// used and reserved count a list's elements.
	used, reserved int
}

// span is where a row's elements are in a list's child.
type span struct{ first, count uint64 }

func openNesting(raw duckdb.Vector, t types.Type) *nesting {
	n := &nesting{of: t}
	if t.Kind != types.Struct {
		n.used = int(duckdb.ListVectorGetSize(raw))
		n.children = []vector{openVector(duckdb.ListVectorGetChild(raw), t.Element())}
		return n
	}
	for i, field := range t.Fields() {
		n.children = append(n.children, openVector(duckdb.StructVectorGetChild(raw, duckdb.IdxT(i)), field.Type))
	}
	return n
}

func (v *vector) childrenSize(rows int) (bytes int64) {
	if v.layout == layoutList {
		rows = v.used
	}
	for i := range v.children {
		bytes += v.children[i].size(rows)
	}
	return bytes
}

func (v *vector) readNested(i int) types.Value {
	if v.isNull(i) {
		return types.Value{}
	}
	if v.layout == layoutStruct {
		fields := types.NewRows(1, len(v.children))
		for field := range v.children {
			v.children[field].read(i, fields, field)
		}
		return types.NewItems(v.of, fields[0]...)
	}
	at := element[span](v.data, i)
	if at.count == 0 {
		return types.NewItems(v.of)
	}
	items, rows := make([]types.Value, at.count), make([]types.Row, at.count)
	for item := range rows {
		rows[item] = items[item : item+1]
	}
	v.children[0].read(int(at.first), rows, 0)
	return types.NewItems(v.of, items...)
}

// writeNested writes a value's items. A NULL struct has NULL in every field.
func (v *vector) writeNested(i int, value *types.Value) {
	items := value.Items(v.of)
	if v.layout == layoutStruct {
		items = append(items, make([]types.Value, len(v.children)-len(items))...)
		for field := range v.children {
			v.children[field].write(i, &items[field])
		}
		return
	}
	*element[span](v.data, i) = span{uint64(v.used), uint64(len(items))}
	end := v.used + len(items)
	if end > v.reserved {
		// Growing moves the child's memory.
		v.reserved = max(2*end, vectorRows)
		v.reserveList(v.reserved)
		v.children[0] = openVector(duckdb.ListVectorGetChild(v.raw), v.of.Element())
	}
	duckdb.ListVectorSetSize(v.raw, duckdb.IdxT(end))
	for item := range items {
		v.children[0].write(v.used+item, &items[item])
	}
	v.used = end
}
