package cube

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// cuboid is a cube at one grain. Its value is the sum of its parts, its cells and its tail.
//
// Each group has one cell, found through a hash table. A record appends to the tail, and perhaps
// adds a cell that is all zeros; neither disturbs a reader. A fold adds the tail to the cells, in place.
type cuboid struct {
	*definition
	set   *Set
	grain grain
	// terms and extremes are those of the definition that it keeps.
	terms    []plan.Expr
	extremes []extreme
	orders   []order

	cells
	tail tail
	// parts have the cells that memory had no room for. With any, there are no rankings.
	parts  []*part
	coders []coder
	// slots is the hash table. Each is 0, or has half of a group's hash above one more than its cell.
	slots []uint64
	// vacant counts the cells whose sums are all zero, and valueBytes is the memory of the dimensions' values.
	vacant     int
	valueBytes int64
	// codes are those of the group that was located last, and last is one more than its cell.
	codes []uint32
	last  uint32
	// every lists its own dimensions' places.
	every []int
}

func (s *Set) newCuboid(d *definition, g grain, ranked bool) *cuboid {
	c := &cuboid{definition: d, set: s, grain: g, terms: d.terms, slots: make([]uint64, 16)}
	if g.distinct {
		c.terms = d.terms[:1]
	} else if ranked {
		c.extremes = d.extremes
	}
	for _, e := range chosen(d.dimensions, g.dimensions) {
		c.cells.dimensions = append(c.cells.dimensions, dimension{index: &postings{}})
		c.coders = append(c.coders, newCoder(e.Type()))
	}
	for _, e := range c.extremes {
		c.orders = append(c.orders, orderOf(e.primitive, d.operands[e.operand].Type()))
	}
	c.sums, c.rankings = make([][]types.Int128, len(c.terms)), make([][]ranking, len(c.extremes))
	c.tail = tail{sums: make([][]types.Int128, len(c.terms)), values: make([][]types.Value, len(c.extremes))}
	c.every, c.codes = upTo(len(g.dimensions)), make([]uint32, len(g.dimensions))
	return c
}

// bytes estimates the cuboid's memory.
func (c *cuboid) bytes() int64 {
	const rankingBytes = 64 + rankingLength*(valueBytes+8)
	return int64(c.count)*int64(24+8*len(c.codes)+20*len(c.terms)+rankingBytes*len(c.extremes)) + c.valueBytes
}

// columns returns new ones for the dimensions and the sums.
func (c *cuboid) columns() (columns []*plan.Column) {
	for _, e := range chosen(c.definition.dimensions, c.grain.dimensions) {
		columns = append(columns, &plan.Column{Name: plan.Text(e), Of: e.Type()})
	}
	for _, term := range c.terms {
		columns = append(columns, &plan.Column{Name: "partial", Of: sumType(term)})
	}
	return columns
}

// locate returns the cell of the group whose values are at some places of a row. It adds the cell if need be.
func (c *cuboid) locate(row types.Row, places []int) uint32 {
	dimensions, again, hash := c.cells.dimensions, c.last != 0, uint64(0)
	for i, at := range places {
		code, bytes := c.coders[i].code(&dimensions[i], &row[at])
		again, hash = again && code == c.codes[i], spread(hash+uint64(code))
		c.codes[i], c.valueBytes = code, c.valueBytes+bytes
	}
	if again {
		return c.last - 1
	}
	mask := uint64(len(c.slots) - 1)
	slot := hash >> 32 & mask
	for ; c.slots[slot] != 0; slot = (slot + 1) & mask {
		if c.slots[slot]>>32 != hash>>32 {
			continue
		}
		c.last = uint32(c.slots[slot])
		same := 0
		for same < len(c.codes) && dimensions[same].codes[c.last-1] == c.codes[same] {
			same++
		}
		if same == len(c.codes) {
			return c.last - 1
		}
	}
	for i, code := range c.codes {
		dimensions[i].codes = append(grown(dimensions[i].codes), code)
	}
	for i := range c.sums {
		c.sums[i] = append(grown(c.sums[i]), types.Int128{})
	}
	for i := range c.rankings {
		c.rankings[i] = append(grown(c.rankings[i]), ranking{})
	}
	c.count, c.vacant, c.last = c.count+1, c.vacant+1, uint32(c.count+1)
	if c.slots[slot] = hash>>32<<32 | uint64(c.last); 4*c.count > 3*len(c.slots) {
		c.rehash()
	}
	return c.last - 1
}

// grown makes room for one more item, in larger steps than append would.
func grown[T any](list []T) []T {
	if len(list) < cap(list) {
		return list
	}
	return slices.Grow(list, len(list)/2+1)
}

func (c *cuboid) rehash() {
	slots := make([]uint64, 2*len(c.slots))
	mask := uint64(len(slots) - 1)
	for _, entry := range c.slots {
		slot := entry >> 32 & mask
		for entry != 0 && slots[slot] != 0 {
			slot = (slot + 1) & mask
		}
		slots[slot] |= entry
	}
	c.slots = slots
}

// take appends a record to the tail. A NULL term is zero.
func (c *cuboid) take(record types.Row, retract bool) {
	t, operands := &c.tail, record[len(c.definition.dimensions):]
	t.cells = append(grown(t.cells), c.locate(record, c.grain.dimensions))
	for i, term := range operands[len(c.operands):][:len(c.terms)] {
		if retract {
			term.Num = term.Num.Neg()
		}
		t.sums[i] = append(grown(t.sums[i]), term.Num)
	}
	for i, e := range c.extremes {
		value := operands[e.operand]
		value.Str = strings.Clone(value.Str)
		t.values[i] = append(t.values[i], value)
	}
}

// fold adds so many of the tail's changes to the cells. No reader may be at work.
func (c *cuboid) fold(count int) error {
	t, overflow := &c.tail, int64(0)
	for at, cell := range t.cells[:count] {
		if c.empty(int(cell)) {
			c.vacant--
		}
		for i, sums := range c.sums {
			overflow |= sums[cell].Accumulate(&t.sums[i][at])
		}
		for i, rankings := range c.rankings {
			if rankings[cell].change(t.values[i][at], int64(t.sums[0][at].Lo), c.orders[i]); c.sums[0][cell].IsZero() {
				rankings[cell] = ranking{}
			}
		}
		if c.empty(int(cell)) {
			c.vacant++
		}
	}
	t.cells = slices.Delete(t.cells, 0, count)
	for i := range t.sums {
		t.sums[i] = slices.Delete(t.sums[i], 0, count)
	}
	for i := range t.values {
		t.values[i] = slices.Delete(t.values[i], 0, count)
	}
	if overflow < 0 {
		return function.ErrOverflow
	}
	return nil
}
