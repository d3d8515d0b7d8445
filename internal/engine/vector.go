package engine

import (
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/freshetdb/freshet/internal/types"
)

// vectorRows is the most rows in one of DuckDB's vectors.
const vectorRows = 2048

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
)

var layoutBytes = [...]int64{
	layoutInt8: 1, layoutInt16: 2, layoutInt32: 4, layoutInt64: 8, layoutInt128: 16, layoutFloat32: 4, layoutFloat64: 8, layoutString: 16,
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

// withLogicalType lends DuckDB's description of t to use.
func withLogicalType(t types.Type, use func(duckdb.LogicalType)) {
	var logical duckdb.LogicalType
	if t.Kind == types.Decimal {
		logical = duckdb.CreateDecimalType(t.Precision, t.Scale)
	} else {
		logical = duckdb.CreateLogicalType(kinds[t.Kind].id)
	}
	defer duckdb.DestroyLogicalType(&logical)
	use(logical)
}

// matches reports whether logical is the physical type of t, and destroys it.
func matches(logical duckdb.LogicalType, t types.Type) bool {
	defer duckdb.DestroyLogicalType(&logical)
	return duckdb.GetTypeId(logical) == kinds[t.Kind].id &&
		(t.Kind != types.Decimal || duckdb.DecimalWidth(logical) == t.Precision && duckdb.DecimalScale(logical) == t.Scale)
}

// text is DuckDB's string: up to inlineBytes follow the length, and longer ones are behind a pointer.
type text struct {
	length  uint32
	prefix  [4]byte
	pointer [8]byte
}

const inlineBytes = 12

// vector is one flat column of a chunk, in DuckDB's memory.
type vector struct {
	raw      duckdb.Vector
	layout   layout
	data     unsafe.Pointer
	validity unsafe.Pointer // nil while no value is NULL
}

func openVector(raw duckdb.Vector, t types.Type) vector {
	return vector{raw, layoutOf(t), duckdb.VectorGetData(raw), duckdb.VectorGetValidity(raw)}
}

func openVectors(chunk duckdb.DataChunk, first int, schema []types.Type) []vector {
	vectors := make([]vector, len(schema))
	for i, t := range schema {
		vectors[i] = openVector(duckdb.DataChunkGetVector(chunk, duckdb.IdxT(first+i)), t)
	}
	return vectors
}

func element[T any](data unsafe.Pointer, i int) *T {
	var zero T
	return (*T)(unsafe.Add(data, uintptr(i)*unsafe.Sizeof(zero)))
}

func (v *vector) isNull(i int) bool {
	return v.validity != nil && *element[uint64](v.validity, i/64)>>(i%64)&1 == 0
}

// size returns the memory of a vector that has so many rows in use.
func (v *vector) size(rows int) int64 {
	bytes := layoutBytes[v.layout] * vectorRows
	for i := 0; i < rows && v.layout == layoutString; i++ {
		if length := element[text](v.data, i).length; length > inlineBytes && !v.isNull(i) {
			bytes += int64(length)
		}
	}
	return bytes
}

// read sets dst to the value in row i. A string still points into the vector.
func (v *vector) read(i int, dst *types.Value) {
	if v.isNull(i) {
		*dst = types.Value{}
		return
	}
	switch v.layout {
	case layoutInt8:
		*dst = types.NewInt(int64(*element[int8](v.data, i)))
	case layoutInt16:
		*dst = types.NewInt(int64(*element[int16](v.data, i)))
	case layoutInt32:
		*dst = types.NewInt(int64(*element[int32](v.data, i)))
	case layoutInt64:
		*dst = types.NewInt(*element[int64](v.data, i))
	case layoutInt128:
		*dst = types.NewInt128(*element[types.Int128](v.data, i))
	case layoutFloat32:
		*dst = types.NewFloat(float64(*element[float32](v.data, i)))
	case layoutFloat64:
		*dst = types.NewFloat(*element[float64](v.data, i))
	case layoutString:
		s := element[text](v.data, i)
		start := &s.prefix[0]
		if s.length > inlineBytes {
			start = *(**byte)(unsafe.Pointer(&s.pointer))
		}
		*dst = types.NewString(unsafe.String(start, s.length))
	}
}

// write sets row i, once.
func (v *vector) write(i int, value *types.Value) {
	if !value.Valid {
		if v.validity == nil {
			duckdb.VectorEnsureValidityWritable(v.raw)
			v.validity = duckdb.VectorGetValidity(v.raw)
		}
		*element[uint64](v.validity, i/64) &^= 1 << (i % 64)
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
	}
}

func (v *vector) writeString(i int, s string) {
	if len(s) > inlineBytes {
		duckdb.UnsafeVectorAssignStringElementLen(v.raw, duckdb.IdxT(i), unsafe.Slice(unsafe.StringData(s), len(s)))
		return
	}
	inline := element[text](v.data, i)
	*inline = text{length: uint32(len(s))}
	copy(unsafe.Slice(&inline.prefix[0], inlineBytes), s)
}
