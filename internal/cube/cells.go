package cube

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// cells is a list of cells in memory, by column. A group may have many, of either sign.
type cells struct {
	dimensions []dimension
	sums       [][]types.Int128
}

// dimension holds each cell's value as an index into the distinct values. A
// filter or a coarser group is then computed once for each of those.
type dimension struct {
	values []types.Value
	codes  []uint32
}

func (c cells) len() int { return len(c.sums[0]) }

// prefix returns the first n cells. Appending to the original does not change them.
func (c cells) prefix(n int) cells {
	prefix := cells{slices.Clone(c.dimensions), slices.Clone(c.sums)}
	for i := range prefix.dimensions {
		prefix.dimensions[i].codes = prefix.dimensions[i].codes[:n]
	}
	for i := range prefix.sums {
		prefix.sums[i] = prefix.sums[i][:n]
	}
	return prefix
}

// read fills in a row with a cell's dimensions and sums.
func (c cells) read(cell int, dst types.Row) {
	for i := range c.dimensions {
		dst[i] = c.dimensions[i].values[c.dimensions[i].codes[cell]]
	}
	for i, sums := range c.sums {
		dst[len(c.dimensions)+i] = types.NewInt128(sums[cell])
	}
}

func (c cells) source(columns []*plan.Column) func(*engine.Inputs) (string, error) {
	return func(inputs *engine.Inputs) (string, error) {
		return inputs.Relation(plan.Types(columns), c.len(), c.read), nil
	}
}

// cellList is cells that can be appended to.
type cellList struct {
	cells
	types []types.Type
	codes []map[types.Value]uint32
}

func newCellList(d *definition) *cellList {
	l := &cellList{cells: cells{make([]dimension, len(d.dimensions)), make([][]types.Int128, len(d.terms))}}
	for _, dimension := range d.dimensions {
		l.types, l.codes = append(l.types, dimension.Type()), append(l.codes, map[types.Value]uint32{})
	}
	return l
}

// add appends a row of dimensions and sums, in which a NULL sum is zero.
func (l *cellList) add(row types.Row, retract bool) {
	for i := range l.dimensions {
		l.dimensions[i].codes = append(l.dimensions[i].codes, l.code(i, row[i]))
	}
	for i, value := range row[len(l.dimensions):] {
		if retract {
			value.Num = value.Num.Neg()
		}
		l.sums[i] = append(l.sums[i], value.Num)
	}
}

func (l *cellList) code(index int, value types.Value) uint32 {
	value = value.Canonical(l.types[index])
	code, known := l.codes[index][value]
	if !known {
		d := &l.dimensions[index]
		code, value.Str = uint32(len(d.values)), strings.Clone(value.Str)
		l.codes[index][value], d.values = code, append(d.values, value)
	}
	return code
}

// addFrom appends other cells, from the given one on.
func (l *cellList) addFrom(other cells, first int) {
	row := make(types.Row, len(l.dimensions)+len(l.sums))
	for cell := first; cell < other.len(); cell++ {
		other.read(cell, row)
		l.add(row, false)
	}
}
