package httpapi

import (
	"bytes"
	"cmp"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	arrowStream = "application/vnd.apache.arrow.stream"
	// A batch of an Arrow stream ends at batchRows rows, or once their strings come to batchBytes.
	batchRows  = 16 << 10
	batchBytes = 1 << 20
)

var arrowTypes = map[types.Kind]arrow.DataType{
	types.Null: arrow.Null, types.Boolean: arrow.FixedWidthTypes.Boolean,
	types.TinyInt: arrow.PrimitiveTypes.Int8, types.SmallInt: arrow.PrimitiveTypes.Int16,
	types.Int: arrow.PrimitiveTypes.Int32, types.BigInt: arrow.PrimitiveTypes.Int64, types.LargeInt: &arrow.Decimal256Type{Precision: 39},
	types.Float: arrow.PrimitiveTypes.Float32, types.Double: arrow.PrimitiveTypes.Float64,
	types.Char: arrow.BinaryTypes.String, types.Varchar: arrow.BinaryTypes.String, types.JSON: arrow.BinaryTypes.String,
	types.Date: arrow.FixedWidthTypes.Date32, types.Datetime: &arrow.TimestampType{Unit: arrow.Microsecond},
}

func arrowType(t types.Type) arrow.DataType {
	switch t.Kind {
	case types.Decimal:
		return &arrow.Decimal128Type{Precision: int32(t.Precision), Scale: int32(t.Scale)}
	case types.Array:
		return arrow.ListOf(arrowType(t.Element()))
	case types.Map:
		key, value := t.Entry()
		return arrow.MapOf(arrowType(key), arrowType(value))
	case types.Struct:
		var fields []arrow.Field
		for _, field := range t.Fields() {
			fields = append(fields, arrow.Field{Name: field.Name, Type: arrowType(field.Type), Nullable: true})
		}
		return arrow.StructOf(fields...)
	}
	return cmp.Or[arrow.DataType](arrowTypes[t.Kind], arrow.BinaryTypes.Binary)
}

func appendArrow(builder array.Builder, t types.Type, v types.Value) {
	if !v.Valid {
		builder.AppendNull()
		return
	}
	switch b := builder.(type) {
	case *array.BooleanBuilder:
		b.Append(v.True())
	case *array.Int8Builder:
		b.Append(int8(v.Int()))
	case *array.Int16Builder:
		b.Append(int16(v.Int()))
	case *array.Int32Builder:
		b.Append(int32(v.Int()))
	case *array.Int64Builder:
		b.Append(v.Int())
	case *array.Float32Builder:
		b.Append(float32(v.Float()))
	case *array.Float64Builder:
		b.Append(v.Float())
	case *array.Decimal128Builder:
		b.Append(decimal128.New(v.Num.Hi, v.Num.Lo))
	case *array.Decimal256Builder:
		b.Append(decimal256.FromDecimal128(decimal128.New(v.Num.Hi, v.Num.Lo)))
	case *array.Date32Builder:
		b.Append(arrow.Date32(v.Int()))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(v.Int()))
	case *array.StringBuilder:
		b.Append(v.Str)
	case *array.BinaryBuilder:
		b.AppendString(v.Str)
	case array.ListLikeBuilder:
		b.Append(true)
		for of, item := range v.All(t) {
			appendArrow(b.ValueBuilder(), of, item)
		}
	case *array.StructBuilder:
		b.Append(true)
		field := 0
		for of, item := range v.All(t) {
			appendArrow(b.FieldBuilder(field), of, item)
			field++
		}
	}
}

// arrowEncoder writes Arrow's IPC stream. Its memory is Go's, and needs no release.
type arrowEncoder struct {
	columns     []session.Column
	batch       *array.RecordBuilder
	rows, bytes int
	writer      *ipc.Writer
	written     bytes.Buffer
}

func (*arrowEncoder) contentType() string { return arrowStream }

func (e *arrowEncoder) begin(dst []byte, columns []session.Column) []byte {
	fields := make([]arrow.Field, len(columns))
	for i, column := range columns {
		fields[i] = arrow.Field{Name: column.Name, Type: arrowType(column.Type), Nullable: true}
	}
	schema := arrow.NewSchema(fields, nil)
	e.columns, e.batch, e.writer = columns, array.NewRecordBuilder(memory.NewGoAllocator(), schema), ipc.NewWriter(&e.written, ipc.WithSchema(schema))
	return dst
}

func (e *arrowEncoder) row(dst []byte, row types.Row) []byte {
	for i, value := range row {
		appendArrow(e.batch.Field(i), e.columns[i].Type, value)
		e.bytes += len(value.Str)
	}
	if e.rows++; e.rows < batchRows && e.bytes < batchBytes {
		return dst
	}
	return e.flush(dst)
}

func (e *arrowEncoder) flush(dst []byte) []byte {
	if e.rows > 0 {
		if err := e.writer.Write(e.batch.NewRecordBatch()); err != nil {
			panic(err) // the batch has the writer's schema, and a buffer takes all
		}
	}
	e.rows, e.bytes = 0, 0
	return append(dst, e.written.Next(e.written.Len())...)
}

func (e *arrowEncoder) end(dst []byte, _ int64, failure *problem) ([]byte, bool) {
	dst = e.flush(dst)
	closed := failure == nil && e.writer.Close() == nil
	return e.flush(dst), closed
}
