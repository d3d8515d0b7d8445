package cube

import (
	"bytes"
	"cmp"
	"errors"
	"math/bits"
	"slices"
	"sync"

	"github.com/freshetdb/freshet/internal/rowid"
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

// rollUp filters cells, groups them more coarsely, and combines some of their sums and extremes.
type rollUp struct {
	filters, groups []derived
	terms, extremes []int
	orders          []order
}

// scratch lists the cells that passed the filters, then those of the changes that did, and, in step, the group of each.
type scratch struct {
	selected, groups []uint32
	// changes has the places in the tail of the last of the selected.
	changes []uint32
	table   []numbered
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// errExhausted means that an extreme may be in a cell whose ranking is empty.
var errExhausted = errors.New("the rows of an extreme were deleted, and it has since moved past this snapshot")

// run returns one cell for each group in which some sum is not zero.
func (r *rollUp) run(input *cells, changes *tail) (*cells, error) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	if err := s.choose(input, changes, r.filters); err != nil {
		return nil, err
	}
	s.groups = slices.Grow(s.groups[:0], len(s.selected))[:len(s.selected)]
	clear(s.groups)
	result := &cells{dimensions: make([]dimension, len(r.groups)), sums: make([][]types.Int128, len(r.terms))}
	recoded := make([][]uint32, len(r.groups))
	count := 1
	for i, group := range r.groups {
		var err error
		from := input.dimensions[group.dimension]
		if result.dimensions[i].values, recoded[i], err = s.recode(from, group); err != nil {
			return nil, err
		}
		count = s.split(count, from.codes, recoded[i], len(result.dimensions[i].values))
	}
	for i, term := range r.terms {
		result.sums[i] = make([]types.Int128, count)
		if !s.sum(input.sums[term], changes.sums[term], result.sums[i]) {
			return nil, function.ErrOverflow
		}
	}
	for _, extreme := range r.extremes {
		bests, err := s.best(count, input, changes, extreme, r.orders[extreme])
		if result.bests = append(result.bests, bests); err != nil {
			return nil, err
		}
	}
	for _, cell := range s.dropEmpty(result) {
		for i, group := range r.groups {
			result.dimensions[i].codes = append(result.dimensions[i].codes, recoded[i][input.dimensions[group.dimension].codes[cell]])
		}
	}
	return result, nil
}

// sieve is the conditions on one dimension. passes has a 1 for each value that meets them, and share says about how many do.
type sieve struct {
	dimension
	conditions []derived
	passes     []uint8
	share      float64
}

func (v *sieve) judge(candidates []uint8) error {
	values := v.values
	for _, condition := range v.conditions {
		for code, candidate := range candidates {
			if candidate == 0 {
				continue
			}
			holds, err := condition.compute(values[code : code+1])
			if candidates[code] = uint8(holds.Num.Lo); err != nil {
				return err
			}
		}
	}
	v.passes, v.share = candidates, float64(bytes.Count(candidates, []byte{1}))/float64(max(len(candidates), 1))
	return nil
}

// indexedCells is the fewest cells for which postings pay.
const indexedCells = 1 << 14

// choose selects the cells and the changes that pass all filters, the most selective first.
func (s *scratch) choose(input *cells, changes *tail, filters []derived) error {
	var sieves []*sieve
	for i, d := range input.dimensions {
		v := &sieve{dimension: d, conditions: slices.DeleteFunc(slices.Clone(filters), func(f derived) bool { return f.dimension != i }), share: 1}
		if len(v.conditions) == 0 {
			continue
		}
		// Many values are judged later, and then only those that are left.
		if sieves = append(sieves, v); len(d.values) <= max(64, input.count/64) {
			if err := v.judge(bytes.Repeat([]uint8{1}, len(d.values))); err != nil {
				return err
			}
		}
	}
	slices.SortStableFunc(sieves, func(a, b *sieve) int { return cmp.Compare(a.share, b.share) })
	s.selected = s.selected[:0]
	rest := sieves
	if len(sieves) > 0 && sieves[0].share < 0.3 && input.count >= indexedCells {
		s.look(sieves[0], input.count)
		rest = sieves[1:]
	} else {
		s.selected = slices.Grow(s.selected, input.count)[:input.count]
		for cell := range s.selected {
			s.selected[cell] = uint32(cell)
		}
	}
	for _, v := range rest {
		if v.passes == nil {
			if err := v.judge(s.inUse(v.dimension)); err != nil {
				return err
			}
		}
		selected, codes, passes, kept := s.selected, v.codes, v.passes, 0
		for _, cell := range selected {
			selected[kept] = cell
			kept += int(passes[codes[cell]])
		}
		s.selected = selected[:kept]
	}
	s.changes = s.changes[:0]
	for at, cell := range changes.cells {
		passed := 0
		for passed < len(sieves) && sieves[passed].passes[sieves[passed].codes[cell]] != 0 {
			passed++
		}
		if passed == len(sieves) {
			s.selected, s.changes = append(s.selected, cell), append(s.changes, uint32(at))
		}
	}
	return nil
}

// look selects the cells that pass a sieve, out of so many, through its postings.
func (s *scratch) look(v *sieve, count int) {
	starts, cells := v.index.of(v.dimension)
	for code, passing := range v.passes[:min(len(v.passes), len(starts)-1)] {
		if listed := cells[starts[code]:starts[code+1]]; passing != 0 {
			// A reader of a later state may have made the postings.
			end, _ := slices.BinarySearch(listed, uint32(count))
			s.selected = append(s.selected, listed[:end]...)
		}
	}
	for cell := len(cells); cell < count; cell++ {
		if v.passes[v.codes[cell]] != 0 {
			s.selected = append(s.selected, uint32(cell))
		}
	}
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

// numbered is a slot of a hash table. It is free while its number, which counts from 1, is 0.
type numbered struct{ group, code, number uint32 }

// split divides count groups by one more value, of which there are so many, and returns the new count.
func (s *scratch) split(count int, codes, recoded []uint32, values int) int {
	groups := s.groups[:len(s.selected)]
	if count*values <= 2*len(s.selected)+256 {
		for i, cell := range s.selected {
			groups[i] = groups[i]*uint32(values) + recoded[codes[cell]]
		}
		return count * values
	}
	// Most combinations do not occur, so number those that do.
	size := 2 << bits.Len(uint(len(s.selected)))
	s.table, count = slices.Grow(s.table[:0], size)[:size], 0
	clear(s.table)
	for i, cell := range s.selected {
		group, code := groups[i], recoded[codes[cell]]
		slot := spread(uint64(group)<<32|uint64(code)) & uint64(size-1)
		for s.table[slot].number != 0 && (s.table[slot].group != group || s.table[slot].code != code) {
			slot = (slot + 1) & uint64(size-1)
		}
		if s.table[slot].number == 0 {
			count++
			s.table[slot] = numbered{group, code, uint32(count)}
		}
		groups[i] = s.table[slot].number - 1
	}
	return count
}

// sum adds each selected value to its group's total, and returns false on overflow.
func (s *scratch) sum(values, changes, totals []types.Int128) bool {
	cells := s.selected[:len(s.selected)-len(s.changes)]
	groups := s.groups[:len(cells)]
	var overflow int64
	for i, cell := range cells {
		overflow |= totals[groups[i]].Accumulate(&values[cell])
	}
	for i, at := range s.changes {
		overflow |= totals[s.groups[len(cells)+i]].Accumulate(&changes[at])
	}
	return overflow >= 0
}

// best returns the extreme of each of so many groups. An empty ranking does no harm where another cell has a value within its bound.
func (s *scratch) best(count int, input *cells, changes *tail, extreme int, compare order) ([]types.Value, error) {
	rankings, changed := input.rankings[extreme], map[uint32]*ranking{}
	for _, at := range s.changes {
		cell, value := changes.cells[at], changes.values[extreme][at]
		if changed[cell] == nil && rankings[cell].concerns(value, compare) {
			changed[cell] = &ranking{slices.Clone(rankings[cell].values), rankings[cell].bound}
		}
		if changed[cell] != nil {
			changed[cell].change(value, int64(changes.sums[0][at].Lo), compare)
		}
	}
	var touched rowid.Builder
	for cell := range changed {
		touched.Add(int64(cell))
	}
	bests, unknown := make([]types.Value, count), []int(nil)
	current := func(cell uint32) *ranking {
		if len(changed) > 0 && touched.Contains(int64(cell)) {
			return changed[cell]
		}
		return &rankings[cell]
	}
	for i, cell := range s.selected[:len(s.selected)-len(s.changes)] {
		r, best := current(cell), &bests[s.groups[i]]
		if len(r.values) > 0 && (!best.Valid || compare(r.values[0].value, *best) < 0) {
			*best = r.values[0].value
		} else if len(r.values) == 0 && r.bound.Valid {
			unknown = append(unknown, i)
		}
	}
	for _, i := range unknown {
		if best := bests[s.groups[i]]; !best.Valid || compare(best, current(s.selected[i]).bound) > 0 {
			return nil, errExhausted
		}
	}
	return bests, nil
}

// dropEmpty closes up the groups whose sums are all zero, and returns a cell of each that is left.
func (s *scratch) dropEmpty(result *cells) []uint32 {
	examples := make([]uint32, len(result.sums[0]))
	groups := s.groups[:len(s.selected)]
	for i, cell := range s.selected {
		examples[groups[i]] = cell
	}
	for group := range examples {
		if !result.empty(group) {
			for _, totals := range result.sums {
				totals[result.count] = totals[group]
			}
			for _, bests := range result.bests {
				bests[result.count] = bests[group]
			}
			examples[result.count] = examples[group]
			result.count++
		}
	}
	return examples[:result.count]
}

// countLast turns cells into those of all their dimensions but the last, whose second sum counts that one's values.
func countLast(pairs *cells) (*cells, error) {
	last := len(pairs.dimensions) - 1
	r, values := rollUp{terms: []int{0, 1}}, pairs.dimensions[last]
	pairs.sums = append(pairs.sums[:1], make([]types.Int128, pairs.count))
	for cell, code := range values.codes {
		pairs.sums[1][cell] = types.NewBool(values.values[code].Valid).Num
	}
	for i := range last {
		r.groups = append(r.groups, derived{dimension: i})
	}
	return r.run(pairs, &tail{sums: make([][]types.Int128, 2)})
}
