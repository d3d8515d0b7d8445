// Package exchange carries rows between the fragments of a query. A fragment's output stays where it was made, in memory or on disk, and its readers stream their parts of it.
package exchange

import (
	"bytes"
	"context"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/dustin/go-humanize"

	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/disk"
)

// AllParts stands for the place of each.
const AllParts = -1

// Exchange has the outputs of one process.
type Exchange struct {
	Peers *cluster.Peers
	// Outputs past MemoryBytes go to files in the directory of the Disk, up to SpillBytes unless that is 0.
	MemoryBytes, SpillBytes int64
	Disk                    disk.Space

	held, spilled atomic.Int64
	// outputs has each *Output by its id.
	outputs sync.Map
}

// Counts say how much an output has.
type Counts struct {
	// Rows has a number for each part.
	Rows                []int64
	Bytes, SpilledBytes int64
}

// Output is Arrow batches in some parts. One goroutine makes it, and then any may read it.
type Output struct {
	Counts
	exchange *Exchange
	id       string
	schema   []byte
	parts    [][]stored
	file     *os.File
}

// stored is a batch as a message of Arrow's IPC format. Without a body it is in the file.
type stored struct {
	header, body   []byte
	offset, length int64
}

func (e *Exchange) newOutput(id string, schema []byte, parts int) *Output {
	o := &Output{Counts: Counts{Rows: make([]int64, parts)}, exchange: e, id: id, schema: schema, parts: make([][]stored, parts)}
	e.outputs.Store(id, o)
	return o
}

// Close frees the output. Who is reading it may fail.
func (o *Output) Close() {
	e := o.exchange
	e.outputs.Delete(o.id)
	e.held.Add(o.SpilledBytes - o.Bytes)
	if e.spilled.Add(-o.SpilledBytes); o.file != nil {
		_ = o.file.Close() // it has no name, and so nobody to miss its content
	}
}

func (o *Output) add(part int, header, body []byte) error {
	e, batch := o.exchange, stored{header: header, offset: o.SpilledBytes, length: int64(len(body))}
	if o.Bytes += batch.length; e.held.Add(batch.length) <= e.MemoryBytes {
		batch.body = bytes.Clone(body)
		o.parts[part] = append(o.parts[part], batch)
		return nil
	}
	e.held.Add(-batch.length)
	o.parts[part], o.SpilledBytes = append(o.parts[part], batch), o.SpilledBytes+batch.length
	if e.spilled.Add(batch.length) > e.SpillBytes && e.SpillBytes > 0 {
		return fault.New(fault.OutOfMemory, "the rows between the statement's fragments need more than the %s that a node's --spill-limit leaves them", humanize.IBytes(uint64(e.SpillBytes)))
	}
	return fault.OfDisk(o.spill(body))
}

func (o *Output) spill(body []byte) (err error) {
	if err = o.exchange.Disk.CheckRoom(); err == nil && o.file == nil {
		if o.file, err = os.CreateTemp(o.exchange.Disk.Dir, "exchange-"); err == nil {
			err = os.Remove(o.file.Name())
		}
	}
	if err == nil {
		_, err = o.file.Write(body)
	}
	return err
}

// send gives the schema, and then the batches of a part.
func (o *Output) send(part int, send cluster.Send) error {
	var batches []stored
	err := send(&flight.FlightData{DataHeader: o.schema})
	if part == AllParts {
		batches = slices.Concat(o.parts...)
	} else {
		batches = o.parts[part]
	}
	for _, batch := range batches {
		if batch.body == nil && err == nil {
			batch.body = make([]byte, batch.length)
			_, err = o.file.ReadAt(batch.body, batch.offset)
		}
		if err == nil {
			err = send(&flight.FlightData{DataHeader: batch.header, DataBody: batch.body})
		}
	}
	return err
}

// ReadKind is that of a call for a part of an output.
const ReadKind = "read"

type request struct {
	Output string
	Part   int
}

// Handle is the cluster.Handler of such a call.
func (e *Exchange) Handle(_ context.Context, read func(any) error, send cluster.Send) error {
	var asked request
	if err := read(&asked); err != nil {
		return err
	}
	return e.send(asked, send)
}

func (e *Exchange) send(asked request, send cluster.Send) error {
	output, known := e.outputs.Load(asked.Output)
	if !known {
		return fault.New(fault.Lost, "a node has lost the rows of a fragment")
	}
	return output.(*Output).send(asked.Part, send)
}
