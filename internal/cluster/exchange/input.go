package exchange

import (
	"context"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/types"
)

// A reader takes from so many outputs at once, and is given up to so many batches ahead.
const sourcesAtOnce, batchesAhead = 8, 4

// Input is parts of some outputs.
type Input struct {
	Types   []types.Type
	Sources []Source
	Rows    int64
	// InOrder is set if there is one source, whose order counts.
	InOrder bool
}

// Source is one part, or AllParts, of an output, and where that is.
type Source struct {
	cluster.Peer
	Output string
	Part   int
}

// each passes take the batches of an input, from several goroutines.
func (e *Exchange) each(ctx context.Context, input Input, take cluster.Send) error {
	reading, ctx := errgroup.WithContext(ctx)
	reading.SetLimit(sourcesAtOnce)
	// Readers that all began with the same source would wait for it together.
	first := rand.IntN(len(input.Sources) + 1)
	for _, source := range slices.Concat(input.Sources[first:], input.Sources[:first]) {
		reading.Go(func() error {
			asked, started := request{source.Output, source.Part}, false
			pastSchema := func(message *flight.FlightData) error {
				if !started {
					started = true
					return nil
				}
				return take(message)
			}
			if source.Instance == e.Peers.Self.Instance {
				return e.send(asked, pastSchema)
			}
			return e.Peers.Call(ctx, source.Peer, ReadKind, asked, pastSchema)
		})
	}
	return reading.Wait()
}

// Table returns a table expression that streams an input, anew at each scan.
func (e *Exchange) Table(ctx context.Context, inputs *engine.Inputs, input Input) string {
	return inputs.Batches(input.Types, int(input.Rows), input.InOrder, func() engine.Batches { return e.open(ctx, input) })
}

// Gather makes an output here, of one part, from all of an input.
func (e *Exchange) Gather(ctx context.Context, id string, input Input) (*Output, error) {
	r := e.open(ctx, input)
	defer r.Close()
	output := e.newOutput(id, (<-r.messages).DataHeader, 1)
	for message := range r.messages {
		if err := output.add(0, message.DataHeader, message.DataBody); err != nil {
			output.Close()
			return nil, err
		}
	}
	if r.err != nil {
		output.Close()
		return nil, r.err
	}
	output.Rows[0] = input.Rows
	return output, nil
}

// reader is one pass over an input. Its messages start with the schema, and err is set before they end.
type reader struct {
	messages chan *flight.FlightData
	err      error
	stop     context.CancelFunc
	batches  *flight.Reader
}

func (e *Exchange) open(ctx context.Context, input Input) *reader {
	r := &reader{messages: make(chan *flight.FlightData, batchesAhead)}
	r.messages <- &flight.FlightData{DataHeader: schemaMessage(engine.ArrowSchema(input.Types))}
	ctx, r.stop = context.WithCancel(ctx)
	go func() {
		defer close(r.messages)
		r.err = e.each(ctx, input, func(message *flight.FlightData) error {
			select {
			case r.messages <- message:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
	}()
	return r
}

// Recv implements flight.DataStreamReader.
func (r *reader) Recv() (*flight.FlightData, error) {
	if message, more := <-r.messages; more {
		return message, nil
	} else if r.err != nil {
		return nil, r.err
	}
	return nil, io.EOF
}

// Next implements engine.Batches.
func (r *reader) Next() (_ arrow.RecordBatch, err error) {
	if r.batches == nil {
		if r.batches, err = flight.NewRecordReader(r); err != nil {
			return nil, err
		}
	}
	if !r.batches.Next() {
		return nil, r.batches.Err()
	}
	batch := r.batches.RecordBatch()
	batch.Retain() // and the collector frees it
	return batch, nil
}

// Close implements engine.Batches.
func (r *reader) Close() {
	r.stop()
	for range r.messages { //nolint:revive // the end says that nothing reads any more
	}
}
