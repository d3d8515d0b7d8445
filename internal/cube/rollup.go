package cube

import (
	"bytes"
	"slices"
	"sync"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// derived is an expression of one dimension.
type derived struct {
	dimension int
	of        types.Type
	// compute takes a row of just that dimension. It is nil for the dimension itself, unless that is a condition.
	compute plan.Evaluator
}

// rollUp filters cells, groups them more coarsely and adds up some of their sums.
type rollUp struct {
	filters, groups []derived
	terms           []int
}

// scratch lists the cells that passed the filters and, in step, the group of each.
type scratch struct {
	selected, groups []uint32
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// run returns one cell for each group in which some sum is not zero.
func (r rollUp) run(input cells) (cells, error) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	s.selected = slices.Grow(s.selected[:0], input.len())[:input.len()]
	for i := range s.selected {
		s.selected[i] = uint32(i)
	}
	for i, d := range input.dimensions {
		if err := s.filter(d, slices.DeleteFunc(slices.Clone(r.filters), func(f derived) bool { return f.dimension != i })); err != nil {
			return cells{}, err
		}
	}
	s.groups = slices.Grow(s.groups[:0], len(s.selected))[:len(s.selected)]
	clear(s.groups)
	result := cells{make([]dimension, len(r.groups)), make([][]types.Int128, len(r.terms))}
	recoded := make([][]uint32, len(r.groups))
	count := 1
	for i, group := range r.groups {
		var err error
		from := input.dimensions[group.dimension]
		if result.dimensions[i].values, recoded[i], err = s.recode(from, group); err != nil {
			return cells{}, err
		}
		count = s.split(count, from.codes, recoded[i], len(result.dimensions[i].values))
	}
	for i, term := range r.terms {
		result.sums[i] = make([]types.Int128, count)
		if !s.sum(input.sums[term], result.sums[i]) {
			return cells{}, function.ErrOverflow
		}
	}
	for _, cell := range s.dropEmpty(result.sums) {
		for i, group := range r.groups {
			result.dimensions[i].codes = append(result.dimensions[i].codes, recoded[i][input.dimensions[group.dimension].codes[cell]])
		}
	}
	return result, nil
}

// filter keeps the cells whose value of a dimension meets all conditions.
func (s *scratch) filter(d dimension, conditions []derived) error {
	if len(conditions) == 0 {
		return nil
	}
	passes := s.inUse(d)
	for _, condition := range conditions {
		for code, passing := range passes {
			if passing == 0 {
				continue
			}
			if holds, err := condition.compute(d.values[code : code+1]); err != nil {
				return err
			} else if !holds.True() {
				passes[code] = 0
			}
		}
	}
	selected, codes, kept := s.selected, d.codes, 0
	for _, cell := range selected {
		selected[kept] = cell
		kept += int(passes[codes[cell]])
	}
	s.selected = selected[:kept]
	return nil
}

// inUse has a 1 for at least each value that a selected cell has. Finding out pays only once few cells are left.
func (s *scratch) inUse(d dimension) []uint8 {
	if len(s.selected) > 2*len(d.values) {
		return bytes.Repeat([]uint8{1}, len(d.values))
	}
	used := make([]uint8, len(d.values))
	for _, cell := range s.selected {
		used[d.codes[cell]] = 1
	}
	return used
}

// recode returns the distinct values of a group expression, and which of them each value of its dimension gives.
func (s *scratch) recode(d dimension, group derived) (distinct []types.Value, codes []uint32, err error) {
	codes = make([]uint32, len(d.values))
	known := map[types.Value]uint32{}
	for i, used := range s.inUse(d) {
		if used == 0 {
			continue
		}
		if group.compute == nil {
			codes[i], distinct = uint32(len(distinct)), append(distinct, d.values[i])
			continue
		}
		value, err := group.compute(d.values[i : i+1])
		if err != nil {
			return nil, nil, err
		}
		value = value.Canonical(group.of)
		code, ok := known[value]
		if !ok {
			code = uint32(len(distinct))
			known[value], distinct = code, append(distinct, value)
		}
		codes[i] = code
	}
	return distinct, codes, nil
}

// split divides count groups by one more value, of which there are so many, and returns the new count.
func (s *scratch) split(count int, codes, recoded []uint32, values int) int {
	if count*values <= 4*len(s.selected)+256 {
		groups := s.groups[:len(s.selected)]
		for i, cell := range s.selected {
			groups[i] = groups[i]*uint32(values) + recoded[codes[cell]]
		}
		return count * values
	}
	// Most combinations do not occur, so number those that do.
	numbers := map[uint64]uint32{}
	for i, cell := range s.selected {
		pair := uint64(s.groups[i])<<32 | uint64(recoded[codes[cell]])
		number, ok := numbers[pair]
		if !ok {
			number = uint32(len(numbers))
			numbers[pair] = number
		}
		s.groups[i] = number
	}
	return len(numbers)
}

// sum adds each selected cell's value to its group's total, and returns false on overflow.
func (s *scratch) sum(values, totals []types.Int128) bool {
	groups := s.groups[:len(s.selected)]
	var overflow int64
	for i, cell := range s.selected {
		overflow |= totals[groups[i]].Accumulate(&values[cell])
	}
	return overflow >= 0
}

// dropEmpty closes up the groups whose sums are all zero, and returns a cell of each that is left.
func (s *scratch) dropEmpty(sums [][]types.Int128) []uint32 {
	examples := make([]uint32, len(sums[0]))
	groups := s.groups[:len(s.selected)]
	for i, cell := range s.selected {
		examples[groups[i]] = cell
	}
	kept := 0
	for group := range examples {
		if slices.ContainsFunc(sums, func(totals []types.Int128) bool { return !totals[group].IsZero() }) {
			for _, totals := range sums {
				totals[kept] = totals[group]
			}
			examples[kept] = examples[group]
			kept++
		}
	}
	for i := range sums {
		sums[i] = sums[i][:kept]
	}
	return examples[:kept]
}
