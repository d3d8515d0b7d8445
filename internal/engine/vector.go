package engine

import (
	"math"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/freshetdb/freshet/internal/types"
)

// vectorRows is the most rows in one of DuckDB's vectors.
const vectorRows = 2048

// maxElements bounds the child of a list, which holds the elements of all its rows.
const maxElements = 1 << 31

// layout is how a vector holds its values.
type layout uint8

const (
	layoutInt8 layout = iota
	layoutInt16
	layoutInt32
	layoutInt64
	layoutInt128
	layoutFloat32
	layoutFloat64
	layoutString
	layoutList
	layoutStruct
)

var layoutBytes = [...]int64{
	layoutInt8: 1, layoutInt16: 2, layoutInt32: 4, layoutInt64: 8, layoutInt128: 16, layoutFloat32: 4, layoutFloat64: 8, layoutString: 16,
	layoutList: 16, layoutStruct: 0,
}

var kinds = [...]struct {
	id     duckdb.Type
	layout layout
}{
	types.Null:     {duckdb.TypeBoolean, layoutInt8},
	types.Boolean:  {duckdb.TypeBoolean, layoutInt8},
	types.TinyInt:  {duckdb.TypeTinyInt, layoutInt8},
	types.SmallInt: {duckdb.TypeSmallInt, layoutInt16},
	types.Int:      {duckdb.TypeInteger, layoutInt32},
	types.BigInt:   {duckdb.TypeBigInt, layoutInt64},
	types.LargeInt: {duckdb.TypeHugeInt, layoutInt128},
	types.Float:    {duckdb.TypeFloat, layoutFloat32},
	types.Double:   {duckdb.TypeDouble, layoutFloat64},
	types.Decimal:  {duckdb.TypeDecimal, layoutInt128},
	types.Char:     {duckdb.TypeVarchar, layoutString},
	types.Varchar:  {duckdb.TypeVarchar, layoutString},
	types.Date:     {duckdb.TypeDate, layoutInt32},
	types.Datetime: {duckdb.TypeTimestamp, layoutInt64},

	types.Varbinary:  {duckdb.TypeBlob, layoutString},
	types.JSON:       {duckdb.TypeVarchar, layoutString},
	types.Bitmap:     {duckdb.TypeBlob, layoutString},
	types.HLL:        {duckdb.TypeBlob, layoutString},
	types.Percentile: {duckdb.TypeBlob, layoutString},
	types.Array:      {duckdb.TypeList, layoutList},
	types.Map:        {duckdb.TypeMap, layoutList},
	types.Struct:     {duckdb.TypeStruct, layoutStruct},
}

func layoutOf(t types.Type) layout {
	switch {
	case t.Kind != types.Decimal || t.Wide():
		return kinds[t.Kind].layout
	case t.Precision <= 4:
		return layoutInt16
	case t.Precision <= 9:
		return layoutInt32
	}
	return layoutInt64
}

// text is DuckDB's string: up to inlineBytes follow the length, and longer ones are behind a pointer.
type text struct {
	length  uint32
	prefix  [4]byte
	pointer [8]byte
}

const inlineBytes = 12

func (t *text) String() string {
	if t.length > inlineBytes {
		return unsafe.String(*(**byte)(unsafe.Pointer(&t.pointer)), t.length)
	}
	return unsafe.String(&t.prefix[0], t.length)
}

// vector is one flat column of a chunk, in DuckDB's memory.
type vector struct {
	raw      duckdb.Vector
	layout   layout
	data     unsafe.Pointer
	validity unsafe.Pointer // nil while no value is NULL
	*nesting
}

func openVector(raw duckdb.Vector, t types.Type) vector {
	v := vector{raw: raw, layout: layoutOf(t), validity: duckdb.VectorGetValidity(raw)}
	if v.layout != layoutStruct {
		v.data = duckdb.VectorGetData(raw)
	}
	if t.IsNested() {
		v.nesting = openNesting(raw, t)
	}
	return v
}

func openVectors(chunk duckdb.DataChunk, first int, schema []types.Type) []vector {
	vectors := make([]vector, len(schema))
	for i, t := range schema {
		vectors[i] = openVector(duckdb.DataChunkGetVector(chunk, duckdb.IdxT(first+i)), t)
	}
	return vectors
}

// elements views a vector's memory, of which only the rows in use may be touched.
func elements[T any](data unsafe.Pointer) *[maxElements]T { return (*[maxElements]T)(data) }

func element[T any](data unsafe.Pointer, i int) *T { return &elements[T](data)[i] }

func (v *vector) isNull(i int) bool {
	return v.validity != nil && *element[uint64](v.validity, i/64)>>(i%64)&1 == 0
}

// size returns the memory of a vector that has so many rows in use.
func (v *vector) size(rows int) int64 {
	bytes := layoutBytes[v.layout] * int64(max(rows, vectorRows))
	if v.nesting != nil {
		return bytes + v.childrenSize(rows)
	}
	for i := 0; i < rows && v.layout == layoutString; i++ {
		if length := element[text](v.data, i).length; length > inlineBytes && !v.isNull(i) {
			bytes += int64(length)
		}
	}
	return bytes
}

// read sets one column of rows from the vector's values, starting at first. That
// column is zero or holds values of the same type. Strings still point into the vector.
func (v *vector) read(first int, rows []types.Row, column int) {
	switch v.layout {
	case layoutInt8:
		readIntegers(elements[int8](v.data)[first:], rows, column)
	case layoutInt16:
		readIntegers(elements[int16](v.data)[first:], rows, column)
	case layoutInt32:
		readIntegers(elements[int32](v.data)[first:], rows, column)
	case layoutInt64:
		readIntegers(elements[int64](v.data)[first:], rows, column)
	case layoutInt128:
		for i, row := range rows {
			row[column].Num, row[column].Valid = elements[types.Int128](v.data)[first+i], true
		}
	case layoutFloat32:
		for i, row := range rows {
			row[column].Num.Lo, row[column].Valid = math.Float64bits(float64(elements[float32](v.data)[first+i])), true
		}
	case layoutFloat64:
		for i, row := range rows {
			row[column].Num.Lo, row[column].Valid = elements[uint64](v.data)[first+i], true
		}
	case layoutString:
		for i, row := range rows {
			// What a NULL's place holds is not a string.
			if !v.isNull(first + i) {
				row[column].Str, row[column].Valid = elements[text](v.data)[first+i].String(), true
			}
		}
	case layoutList, layoutStruct:
		for i, row := range rows {
			row[column] = v.readNested(first + i)
		}
	}
	for i := 0; i < len(rows) && v.validity != nil; i++ {
		if v.isNull(first + i) {
			rows[i][column] = types.Value{}
		}
	}
}

// readIntegers stores field by field, which is much faster than copying a Value.
func readIntegers[T int8 | int16 | int32 | int64](source []T, rows []types.Row, column int) {
	for i, n := range source[:len(rows)] {
		dst := &rows[i][column]
		dst.Num.Lo, dst.Num.Hi, dst.Valid = uint64(n), int64(n)>>63, true
	}
}

// writeAll sets the rows from first on, from one column of rows.
func (v *vector) writeAll(first int, rows []types.Row, column int) {
	switch v.layout {
	case layoutInt32:
		writeIntegers(v, elements[int32](v.data), first, rows, column)
	case layoutInt64, layoutFloat64:
		writeIntegers(v, elements[int64](v.data), first, rows, column)
	default:
		for i, row := range rows {
			v.write(first+i, &row[column])
		}
	}
}

func writeIntegers[T int32 | int64](v *vector, dst *[maxElements]T, first int, rows []types.Row, column int) {
	for i, row := range rows {
		if value := &row[column]; value.Valid {
			dst[first+i] = T(value.Num.Lo)
		} else {
			v.write(first+i, value)
		}
	}
}

// write sets row i, once.
func (v *vector) write(i int, value *types.Value) {
	if !value.Valid {
		if v.validity == nil {
			v.allowNulls()
			v.validity = duckdb.VectorGetValidity(v.raw)
		}
		*element[uint64](v.validity, i/64) &^= 1 << (i % 64)
		if v.nesting != nil {
			v.writeNested(i, value)
		}
		return
	}
	if v.validity != nil {
		*element[uint64](v.validity, i/64) |= 1 << (i % 64)
	}
	switch v.layout {
	case layoutInt8:
		*element[int8](v.data, i) = int8(value.Num.Lo)
	case layoutInt16:
		*element[int16](v.data, i) = int16(value.Num.Lo)
	case layoutInt32:
		*element[int32](v.data, i) = int32(value.Num.Lo)
	case layoutInt64:
		*element[int64](v.data, i) = value.Int()
	case layoutInt128:
		*element[types.Int128](v.data, i) = value.Num
	case layoutFloat32:
		*element[float32](v.data, i) = float32(value.Float())
	case layoutFloat64:
		*element[float64](v.data, i) = value.Float()
	case layoutString:
		v.writeString(i, value.Str)
	case layoutList, layoutStruct:
		v.writeNested(i, value)
	}
}

func (v *vector) writeString(i int, s string) {
	if len(s) > inlineBytes {
		v.assignString(i, s)
		return
	}
	inline := element[text](v.data, i)
	*inline = text{length: uint32(len(s))}
	copy(unsafe.Slice(&inline.prefix[0], inlineBytes), s)
}
