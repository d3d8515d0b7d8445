package engine

import (
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/freshetdb/freshet/internal/types"
)

// arrowTypes go by how values are held, not by what they mean. A nested value is the bytes of its types.Value.
var arrowTypes = [...]arrow.DataType{
	layoutInt8: arrow.PrimitiveTypes.Int8, layoutInt16: arrow.PrimitiveTypes.Int16, layoutInt32: arrow.PrimitiveTypes.Int32, layoutInt64: arrow.PrimitiveTypes.Int64,
	layoutInt128: &arrow.FixedSizeBinaryType{ByteWidth: 16}, layoutFloat32: arrow.PrimitiveTypes.Float32, layoutFloat64: arrow.PrimitiveTypes.Float64,
	layoutString: arrow.BinaryTypes.Binary, layoutList: arrow.BinaryTypes.Binary, layoutStruct: arrow.BinaryTypes.Binary,
}

// ArrowSchema returns that of the batches which a Packer makes.
func ArrowSchema(schema []types.Type) *arrow.Schema {
	fields := make([]arrow.Field, len(schema))
	for i, t := range schema {
		fields[i] = arrow.Field{Name: "c" + strconv.Itoa(i), Type: arrowTypes[layoutOf(t)], Nullable: true}
	}
	return arrow.NewSchema(fields, nil)
}

// Integers returns a BIGINT column that has no NULL. It is valid until the chunk is closed.
func (c *Chunk) Integers(column int) []int64 { return elements[int64](c.vectors[column].data)[:c.rows] }

// Packer gathers rows of chunks into Arrow batches.
type Packer struct {
	schema  *arrow.Schema
	columns []packed
	rows    int
}

// packed has offsets if its values vary in size. nulls lists the rows that are NULL.
type packed struct {
	values         []byte
	offsets, nulls []int32
}

// NewPacker returns one that takes the first columns of chunks, as many as a schema has.
func NewPacker(schema *arrow.Schema) *Packer {
	return &Packer{schema: schema, columns: make([]packed, schema.NumFields())}
}

// Rows counts those that are gathered.
func (p *Packer) Rows() int { return p.rows }

// Bytes returns their size.
func (p *Packer) Bytes() (bytes int) {
	for i := range p.columns {
		bytes += len(p.columns[i].values) + arrow.Int32SizeBytes*len(p.columns[i].offsets)
	}
	return bytes
}

// Append copies the rows at some places of a chunk, which rise.
func (p *Packer) Append(c *Chunk, places []uint16) {
	for i := range p.columns {
		to, from := &p.columns[i], &c.vectors[i]
		for at := 0; from.validity != nil && at < len(places); at++ {
			if from.isNull(int(places[at])) {
				to.nulls = append(to.nulls, int32(p.rows+at))
			}
		}
		switch from.layout {
		case layoutInt8:
			gather[int8](to, from, places)
		case layoutInt16:
			gather[int16](to, from, places)
		case layoutInt32, layoutFloat32:
			gather[int32](to, from, places)
		case layoutInt64, layoutFloat64:
			gather[int64](to, from, places)
		case layoutInt128:
			gather[types.Int128](to, from, places)
		default:
			to.gatherBytes(from, places)
		}
	}
	p.rows += len(places)
}

func gather[T any](to *packed, from *vector, places []uint16) {
	start, more := len(to.values), len(places)*int(layoutBytes[from.layout])
	if start+more > cap(to.values) {
		to.values = slices.Grow(to.values, 3*start+more) // append would grow in many small steps
	}
	if to.values = to.values[:start+more]; more == 0 {
		return
	}
	target, source := unsafe.Slice((*T)(unsafe.Pointer(&to.values[start])), len(places)), elements[T](from.data)
	for i, place := range places {
		target[i] = source[place]
	}
}

func (p *packed) gatherBytes(from *vector, places []uint16) {
	if len(p.offsets) == 0 {
		p.offsets = append(p.offsets, 0)
	}
	for _, place := range places {
		if from.nesting != nil {
			p.values = append(p.values, from.readNested(int(place)).Str...)
		} else if !from.isNull(int(place)) {
			p.values = append(p.values, element[text](from.data, int(place)).String()...)
		}
		p.offsets = append(p.offsets, int32(len(p.values)))
	}
}

// Take empties the packer. The batch is valid until the next Append.
func (p *Packer) Take() arrow.RecordBatch {
	columns := make([]arrow.Array, len(p.columns))
	for i := range p.columns {
		column, buffers := &p.columns[i], []*memory.Buffer{nil}
		if len(column.nulls) > 0 {
			valid := slices.Repeat([]byte{0xff}, int(bitutil.BytesForBits(int64(p.rows))))
			for _, row := range column.nulls {
				bitutil.ClearBit(valid, int(row))
			}
			buffers[0] = memory.NewBufferBytes(valid)
		}
		if len(column.offsets) > 0 {
			buffers = append(buffers, memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(column.offsets)))
		}
		columns[i] = array.MakeFromData(array.NewData(p.schema.Field(i).Type, p.rows, append(buffers, memory.NewBufferBytes(column.values)), nil, len(column.nulls), 0))
		*column = packed{column.values[:0], column.offsets[:0], column.nulls[:0]}
	}
	batch := array.NewRecordBatch(p.schema, columns, int64(p.rows))
	p.rows = 0
	return batch
}

// Batches is one pass over what a Packer has made.
type Batches interface {
	// Next returns a batch that stays valid; nil at the end.
	Next() (arrow.RecordBatch, error)
	Close()
}

// Batches returns a table of so many rows, with columns c0, c1 and so on. open is called for each scan of it. Unless the rows are in order, many threads take them.
func (in *Inputs) Batches(schema []types.Type, rows int, inOrder bool, open func() Batches) string {
	return in.feed(&relation{schema: schema, rows: rows, parallel: !inOrder, open: func() pass { return &unpacker{Batches: open(), schema: schema} }})
}

type unpacker struct {
	Batches
	schema []types.Type

	// mutex guards the batch of which so many rows are taken.
	mutex sync.Mutex
	batch arrow.RecordBatch
	taken int
}

func (u *unpacker) next() (batch arrow.RecordBatch, first, count int, err error) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	for u.batch == nil || u.taken == int(u.batch.NumRows()) {
		u.taken = 0
		if u.batch, err = u.Next(); u.batch == nil {
			return nil, 0, 0, err
		}
	}
	first, count = u.taken, min(int(u.batch.NumRows())-u.taken, vectorRows)
	u.taken += count
	return u.batch, first, count, nil
}

func (u *unpacker) fill(chunk duckdb.DataChunk) error {
	batch, first, count, err := u.next()
	for i := 0; count > 0 && i < len(u.schema); i++ {
		v := openVector(duckdb.DataChunkGetVector(chunk, duckdb.IdxT(i)), u.schema[i])
		v.unpack(batch.Column(i), first, count)
	}
	duckdb.DataChunkSetSize(chunk, duckdb.IdxT(count))
	return err
}

// unpack sets the vector's first rows. first is a multiple of its capacity.
func (v *vector) unpack(column arrow.Array, first, count int) {
	texts, varies := column.(*array.Binary)
	if v.nesting != nil {
		for i := range count {
			v.write(i, &types.Value{Str: texts.ValueString(first + i), Valid: texts.IsValid(first + i)})
		}
		return
	}
	if column.NullN() > 0 {
		v.allowNulls()
		copy(elements[byte](duckdb.VectorGetValidity(v.raw))[:vectorRows/8], column.NullBitmapBytes()[first/8:])
	}
	if width := int(layoutBytes[v.layout]); !varies {
		copy(elements[byte](v.data)[:count*width], column.Data().Buffers()[1].Bytes()[first*width:])
	} else {
		v.unpackStrings(texts.ValueBytes(), texts.ValueOffsets()[first:first+count+1])
	}
}

// unpackStrings gives the vector all the bytes as one string, and has the long ones point into that.
func (v *vector) unpackStrings(values []byte, offsets []int32) {
	values = values[offsets[0]:offsets[len(offsets)-1]]
	var kept unsafe.Pointer
	if len(values) > inlineBytes {
		v.assignString(0, unsafe.String(&values[0], len(values)))
		kept = *(*unsafe.Pointer)(unsafe.Pointer(&element[text](v.data, 0).pointer))
	}
	for i, end := range offsets[1:] {
		start, t := offsets[i]-offsets[0], element[text](v.data, i)
		value := values[start : end-offsets[0]]
		if *t = (text{length: uint32(len(value))}); len(value) <= inlineBytes {
			copy(unsafe.Slice(&t.prefix[0], inlineBytes), value)
		} else {
			t.prefix, *(*uintptr)(unsafe.Pointer(&t.pointer)) = [4]byte(value), uintptr(kept)+uintptr(start)
		}
	}
}
