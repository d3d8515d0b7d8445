package exchange

import (
	"bytes"
	"context"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/types"
)

// A batch has about batchBytes, or less so that those in the making have packingBytes together.
const batchBytes, packingBytes = 256 << 10, 8 << 20

// Shape says how the rows of a query become an output.
type Shape struct {
	ID    string
	Types []types.Type
	Parts int
	// If Keyed is set, a BIGINT after the columns chooses a row's part: by the Ranges, or else as a hash. Otherwise all go to Part, or for AllParts to each in turn.
	Keyed  bool
	Ranges *Ranges `json:",omitempty"`
	Part   int
	// InOrder is set if the order of the rows, or of those that they are computed from, may count.
	InOrder bool
}

// Ranges gives Parts[i] the keys from Cuts[i-1] up to Cuts[i]. The first and the last have no end.
type Ranges struct {
	Cuts  []int64
	Parts []int
}

// Add gives a part the keys from one on, which is above all cuts.
func (r *Ranges) Add(from int64, part int) {
	if r.Parts[len(r.Parts)-1] != part {
		r.Cuts, r.Parts = append(r.Cuts, from), append(r.Parts, part)
	}
}

func (r *Ranges) divide(keys []int64, places [][]uint16) {
	at := 0
	for row, key := range keys {
		// Keys often come in order.
		if at > 0 && key < r.Cuts[at-1] || at < len(r.Cuts) && key >= r.Cuts[at] {
			var exact bool
			if at, exact = slices.BinarySearch(r.Cuts, key); exact {
				at++
			}
		}
		places[r.Parts[at]] = append(places[r.Parts[at]], uint16(row))
	}
}

func schemaMessage(schema *arrow.Schema) []byte {
	payload := ipc.GetSchemaPayload(schema, memory.DefaultAllocator)
	return payload.Meta().Bytes()
}

// filler makes one output.
type filler struct {
	*Output
	Shape
	packers []*engine.Packer
	// places has, for each part, those of its rows in the current chunk.
	places [][]uint16
	turn   int
	body   bytes.Buffer
}

// Fill runs a query, and keeps its rows until the output is closed.
func (e *Exchange) Fill(ctx context.Context, executor *engine.Engine, sql string, shape Shape) (*Output, error) {
	schema, query := engine.ArrowSchema(shape.Types), engine.Query{SQL: sql, Schema: shape.Types, Resting: true}
	if shape.Keyed {
		query.Schema = append(slices.Clip(shape.Types), types.Of(types.BigInt))
	}
	if !shape.InOrder {
		ctx = engine.Unordered(ctx)
	}
	stream, err := executor.Start(ctx, query)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	f := &filler{Output: e.newOutput(shape.ID, schemaMessage(schema), shape.Parts), Shape: shape, places: make([][]uint16, shape.Parts), turn: rand.IntN(shape.Parts)}
	for range shape.Parts {
		f.packers = append(f.packers, engine.NewPacker(schema))
	}
	if err := f.drain(stream); err != nil {
		f.Close()
		return nil, err
	}
	return f.Output, nil
}

func (f *filler) drain(stream *engine.Stream) error {
	chunk, err := stream.Next()
	for chunk != nil {
		err = f.take(chunk)
		if chunk.Close(); err != nil {
			return err
		}
		chunk, err = stream.Next()
	}
	for part := 0; part < f.Parts && err == nil; part++ {
		err = f.flush(part)
	}
	return err
}

func (f *filler) take(chunk *engine.Chunk) error {
	f.divide(chunk)
	most, step := min(batchBytes, packingBytes/f.Parts), chunk.Len()
	if size := chunk.Bytes(); size > packingBytes {
		step = int(int64(step) * batchBytes / size)
	}
	for part, places := range f.places {
		for some := range slices.Chunk(places, max(step, 1)) {
			if f.packers[part].Append(chunk, some); f.packers[part].Bytes() < most {
				continue
			}
			if err := f.flush(part); err != nil {
				return err
			}
		}
		f.places[part] = places[:0]
	}
	return nil
}

func (f *filler) divide(chunk *engine.Chunk) {
	if f.Ranges != nil {
		f.Ranges.divide(chunk.Integers(len(f.Types)), f.places)
		return
	} else if f.Keyed {
		// The executor's own tables go by the bits of the same hash, which must not be alike within a part.
		for row, hash := range chunk.Integers(len(f.Types)) {
			part, _ := bits.Mul64(uint64(hash)*0x9e3779b97f4a7c15, uint64(f.Parts))
			f.places[part] = append(f.places[part], uint16(row))
		}
		return
	}
	part := f.Part
	if part == AllParts {
		f.turn++
		part = f.turn % f.Parts
	}
	for row := range chunk.Len() {
		f.places[part] = append(f.places[part], uint16(row))
	}
}

func (f *filler) flush(part int) error {
	packer := f.packers[part]
	if packer.Rows() == 0 {
		return nil
	}
	f.Rows[part] += int64(packer.Rows())
	payload, err := ipc.GetRecordBatchPayload(packer.Take())
	if f.body.Reset(); err == nil {
		err = payload.SerializeBody(&f.body)
	}
	if err != nil {
		return err
	}
	return f.add(part, payload.Meta().Bytes(), f.body.Bytes())
}
