package lake

import (
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/types"
)

// A column's field has the column's id, and the fields inside it have up to innerFields ids from firstInnerField on.
// The row id's is in no schema, so other engines pass over it.
const (
	firstInnerField, innerFields = 1 << 20, 1 << 12
	rowIDField                   = firstInnerField - 1
)

// storedAs returns the type that a file has for one of ours.
func storedAs(t types.Type) types.Type {
	switch {
	case t.IsNested():
		return t.WithFields(func(_ int, field types.Type) types.Type { return storedAs(field) })
	case t.Kind == types.TinyInt || t.Kind == types.SmallInt:
		return types.Of(types.Int)
	case t.Kind == types.LargeInt:
		return types.Of(types.Varchar) // no decimal holds them all
	}
	return t
}

var primitives = map[string]iceberg.Type{
	"BOOLEAN": iceberg.PrimitiveTypes.Bool, "INTEGER": iceberg.PrimitiveTypes.Int32, "BIGINT": iceberg.PrimitiveTypes.Int64,
	"FLOAT": iceberg.PrimitiveTypes.Float32, "DOUBLE": iceberg.PrimitiveTypes.Float64, "VARCHAR": iceberg.PrimitiveTypes.String,
	"DATE": iceberg.PrimitiveTypes.Date, "TIMESTAMP": iceberg.PrimitiveTypes.Timestamp, "BLOB": iceberg.PrimitiveTypes.Binary,
}

// fieldOf returns a field, and its ids as the executor takes them. Those inside it follow last.
func fieldOf(id int, name string, t types.Type, last *int) (field iceberg.NestedField, ids string) {
	field = iceberg.NestedField{ID: id, Name: name, Type: primitives[t.Physical()]}
	if t.Kind == types.Decimal {
		field.Type = iceberg.DecimalTypeOf(int(t.Precision), int(t.Scale))
	}
	if !t.IsNested() {
		return field, fmt.Sprint(query.QuoteName(name), ": ", id)
	}
	var inner []iceberg.NestedField
	spelled := []string{fmt.Sprint("__duckdb_field_id: ", id)}
	add := func(name string, t types.Type) {
		*last++
		found, ids := fieldOf(*last, name, t, last)
		inner, spelled = append(inner, found), append(spelled, ids)
	}
	switch t.Kind {
	case types.Array:
		add("element", t.Element())
		field.Type = &iceberg.ListType{ElementID: inner[0].ID, Element: inner[0].Type}
	case types.Map:
		key, value := t.Entry()
		add("key", key)
		add("value", value)
		field.Type = &iceberg.MapType{KeyID: inner[0].ID, KeyType: inner[0].Type, ValueID: inner[1].ID, ValueType: inner[1].Type}
	default:
		for _, member := range t.Fields() {
			add(member.Name, member.Type)
		}
		field.Type = &iceberg.StructType{FieldList: inner}
	}
	return field, query.QuoteName(name) + ": {" + strings.Join(spelled, ", ") + "}"
}

// mapping is how one version of a table is written.
type mapping struct {
	schema *iceberg.Schema
	// items select from the columns c0, c1 and so on, of which the first is the row id. ids are the executor's FIELD_IDS.
	items, ids string
}

func mappingOf(table *catalog.Table) (mapping, error) {
	rowID := "_row"
	for table.Ordinal(rowID) >= 0 {
		rowID += "_"
	}
	var fields []iceberg.NestedField
	items, ids := []string{"c0 AS " + rowID}, []string{fmt.Sprint(rowID, ": ", rowIDField)}
	for i, column := range table.Columns {
		stored, first := storedAs(column.Type), firstInnerField+column.ID*innerFields
		last := first
		field, spelled := fieldOf(column.ID, column.Name, stored, &last)
		if field.Doc = column.Comment; last >= first+innerFields || strings.ContainsRune(spelled, 0) {
			return mapping{}, fault.New(fault.Unsupported, "the column %s cannot be published: it has over %d fields, or a NUL in a name", column.Name, innerFields-1)
		}
		fields, ids = append(fields, field), append(ids, spelled)
		items = append(items, query.Exported(fmt.Sprint("c", i+1), stored)+" AS "+query.QuoteName(column.Name))
	}
	return mapping{iceberg.NewSchema(0, fields...), strings.Join(items, ", "), "{" + strings.Join(ids, ", ") + "}"}, nil
}
