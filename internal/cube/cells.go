package cube

import (
	"context"
	"math/bits"
	"slices"
	"sync"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// valueBytes is the size of a types.Value.
const valueBytes = 40

// cells is a list of cells, by column. A copy stays valid while cells are appended to the original.
type cells struct {
	count      int
	dimensions []dimension
	sums       [][]types.Int128
	// rankings has one list for each extreme. A roll-up gives bests instead.
	rankings [][]ranking
	bests    [][]types.Value
}

// dimension holds each cell's value as an index into the distinct values. A
// filter or a coarser group is then computed once for each of those.
type dimension struct {
	values []types.Value
	codes  []uint32
	index  *postings
}

// postings list, for each code, the cells that have it. They are made when a query first gains by them, and may lack the latest cells.
type postings struct {
	mutex sync.Mutex
	// The cells of code i are cells[starts[i]:starts[i+1]].
	starts, cells []uint32
}

func (p *postings) of(d dimension) (starts, cells []uint32) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(d.codes)-len(p.cells) > len(d.codes)/16 {
		p.starts, p.cells = make([]uint32, len(d.values)+2), make([]uint32, len(d.codes))
		for _, code := range d.codes {
			p.starts[code+2]++
		}
		for i := 2; i < len(p.starts); i++ {
			p.starts[i] += p.starts[i-1]
		}
		for cell, code := range d.codes {
			p.cells[p.starts[code+1]] = uint32(cell)
			p.starts[code+1]++
		}
		p.starts = p.starts[:len(d.values)+1]
	}
	return p.starts, p.cells
}

func (c *cells) copied() cells {
	return cells{count: c.count, dimensions: slices.Clone(c.dimensions), sums: slices.Clone(c.sums), rankings: slices.Clone(c.rankings)}
}

// readGroup fills in the start of a row with a cell's dimensions.
func (c *cells) readGroup(cell int, dst types.Row) {
	for i := range c.dimensions {
		dst[i] = c.dimensions[i].values[c.dimensions[i].codes[cell]]
	}
}

// read fills in a row with a cell's dimensions, sums and best values.
func (c *cells) read(cell int, dst types.Row) {
	c.readGroup(cell, dst)
	dst = dst[len(c.dimensions):]
	for i, sums := range c.sums {
		dst[i] = types.NewInt128(sums[cell])
	}
	for i, bests := range c.bests {
		dst[len(c.sums)+i] = bests[cell]
	}
}

func (c *cells) empty(cell int) bool {
	return !slices.ContainsFunc(c.sums, func(sums []types.Int128) bool { return !sums[cell].IsZero() })
}

// maxRowsInGo is about where the executor's start costs less than the rest of a plan would in Go.
const maxRowsInGo = 1 << 15

// node returns the cells as a leaf of a plan.
func (c *cells) node(output []*plan.Column, origin string) plan.Node {
	if c.count > maxRowsInGo {
		return &query.Relation{Output: output, Origin: origin, Source: func(_ context.Context, inputs *engine.Inputs) (string, error) {
			return inputs.Relation(plan.Types(output), c.count, c.read), nil
		}}
	}
	node := &plan.Rows{Output: output, Origin: origin, Rows: types.NewRows(c.count, len(output))}
	for i, row := range node.Rows {
		c.read(i, row)
	}
	return node
}

// tail is signed changes to cells, in their order. values has the operand of each extreme.
type tail struct {
	cells  []uint32
	sums   [][]types.Int128
	values [][]types.Value
}

// slice returns some of the changes. Appending to the original does not change them.
func (t *tail) slice(first, end int) tail {
	part := tail{t.cells[first:end], slices.Clone(t.sums), slices.Clone(t.values)}
	for i := range part.sums {
		part.sums[i] = part.sums[i][first:end]
	}
	for i := range part.values {
		part.values[i] = part.values[i][first:end]
	}
	return part
}

// coder numbers the values of a dimension.
type coder struct {
	float, text bool
	numbers     map[uint64]uint32
	texts       map[string]uint32
	// others has NULL, and numbers of more than 64 bits.
	others map[types.Value]uint32
	// last is the code that was given last. The images of an update often have the same.
	last uint32
}

func newCoder(t types.Type) coder {
	return coder{float: t.IsFloat(), text: t.HasBytes(), numbers: map[uint64]uint32{}, texts: map[string]uint32{}, others: map[types.Value]uint32{}}
}

// code also returns the memory that a new value takes.
func (c *coder) code(d *dimension, value *types.Value) (code uint32, bytes int64) {
	if int(c.last) < len(d.values) && d.values[c.last] == *value {
		return c.last, 0
	}
	if c.float {
		value = new(value.Canonical(types.Of(types.Double)))
	}
	text, number := value.Valid && c.text, value.Valid && (c.float || value.Num.IsInt64())
	var known bool
	switch {
	case text:
		code, known = c.texts[value.Str]
	case number:
		code, known = c.numbers[value.Num.Lo]
	default:
		code, known = c.others[*value]
	}
	if c.last = code; known {
		return code, 0
	}
	kept := types.CloneRow(types.Row{*value})[0]
	switch c.last, d.values = uint32(len(d.values)), append(d.values, kept); {
	case text:
		c.texts[kept.Str] = c.last
	case number:
		c.numbers[kept.Num.Lo] = c.last
	default:
		c.others[kept] = c.last
	}
	return c.last, int64(3*valueBytes + len(kept.Str))
}

// spread scatters the bits of a number over a hash table.
func spread(n uint64) uint64 {
	high, low := bits.Mul64(n^0x2545f4914f6cdd1d, 0x9e3779b97f4a7c15)
	return high ^ low
}
