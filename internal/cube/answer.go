package cube

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// answer is how a cube gives a query's rows for one grouping set: a reading for its sums and extremes,
// and one for each aggregate over distinct values. If there are several, their rows are then combined by group.
type answer struct {
	groups   []plan.Expr
	readings []*reading
	// slots are the aggregates that combine the readings, and measures make the query's of those.
	slots    []plan.Measure
	measures []func(slots []plan.Expr) plan.Expr
}

// reading is a roll-up of one cuboid. Its expressions are over columns, which stand for the cuboid's dimensions.
type reading struct {
	cuboid         int
	columns        []*plan.Column
	filter, groups []plan.Expr
	// It gives the slots from first on: terms and extremes, the count of rows first, or else the one value.
	first           int
	terms, extremes []int
	value           plan.Expr
	// counted is set if only the number of distinct values is wanted.
	counted bool
}

// answer plans for some of a match's groups, and returns the number of cells that this reads.
func (d *definition) answer(m *match, set []int, cuboids []view) (a *answer, cost int64, err error) {
	a = &answer{groups: chosen(m.groups, set)}
	main := &reading{terms: []int{0}}
	var overDistinct []plan.Measure
	for _, measure := range m.measures {
		var finish func([]plan.Expr) plan.Expr
		if extremeOf(measure) == "" || slices.ContainsFunc(cuboids, func(v view) bool { return len(v.of.extremes) > 0 }) {
			finish = d.fromKept(measure, main)
		}
		switch {
		case measure.Primitive == plan.Grouping:
			finish = func([]plan.Expr) plan.Expr { return groupingOf(measure, set) }
		case finish != nil:
		case overValues(measure):
			later := len(overDistinct)
			finish = func(slots []plan.Expr) plan.Expr { return a.readings[1+later].finish(slots) }
			overDistinct = append(overDistinct, measure)
		default:
			return nil, 0, d.lacks(measure)
		}
		a.measures = append(a.measures, finish)
	}
	if err := d.locate(main, m, a.groups, nil, cuboids); err != nil {
		return nil, 0, err
	}
	a.readings, cost = []*reading{main}, cuboids[main.cuboid].size()
	for _, term := range main.terms {
		a.slots = append(a.slots, plan.Measure{Primitive: plan.Sum, Arg: &plan.Literal{Of: sumType(d.terms[term])}})
	}
	for _, e := range chosen(d.extremes, main.extremes) {
		a.slots = append(a.slots, plan.Measure{Primitive: e.primitive, Arg: &plan.Literal{Of: d.operands[e.operand].Type()}})
	}
	for _, measure := range overDistinct {
		r := &reading{first: len(a.slots), terms: []int{0}, counted: measure.Primitive == plan.Count}
		if d.locate(r, m, a.groups, measure.Arg, cuboids) != nil {
			return nil, 0, d.lacks(measure)
		}
		measure.Arg = &plan.Literal{Of: measure.Arg.Type()}
		a.readings, a.slots, cost = append(a.readings, r), append(a.slots, measure), cost+cuboids[r.cuboid].size()
	}
	return a, cost, nil
}

var errOutgrown = errors.New("it has outgrown the memory for its extremes")

func (d *definition) lacks(measure plan.Measure) error {
	if d.fromKept(measure, &reading{}) != nil {
		return errOutgrown
	}
	return fmt.Errorf("it does not keep %s", measure)
}

// finish gives the measure of a reading of distinct values.
func (r *reading) finish(slots []plan.Expr) plan.Expr {
	if r.counted {
		return function.Coerce(function.Coalesce(slots[r.first], function.Integer(0)), types.Of(types.BigInt))
	}
	return slots[r.first]
}

// fromKept has a reading give what a measure is made of; nil if the definition does not keep that.
func (d *definition) fromKept(measure plan.Measure, r *reading) func(slots []plan.Expr) plan.Expr {
	include := func(list *[]int, item int) int {
		if !slices.Contains(*list, item) {
			*list = append(*list, item)
		}
		return slices.Index(*list, item)
	}
	if kind := extremeOf(measure); kind != "" {
		kept := slices.Index(d.extremes, extreme{kind, indexOf(d.operands, measure.Arg)})
		if kept < 0 {
			return nil
		}
		at := include(&r.extremes, kept)
		return func(slots []plan.Expr) plan.Expr { return slots[len(r.terms)+at] }
	}
	partial, ok := d.partial(measure)
	if !ok || slices.ContainsFunc(partial.Terms, func(term plan.Expr) bool { return indexOf(d.terms, term) < 0 }) {
		return nil
	}
	var places []int
	for _, term := range partial.Terms {
		places = append(places, include(&r.terms, indexOf(d.terms, term)))
	}
	return func(slots []plan.Expr) plan.Expr { return partial.Finish(chosen(slots, places)) }
}

func groupingOf(measure plan.Measure, set []int) plan.Expr {
	var absent int64
	for _, arg := range measure.Args() {
		absent = absent<<1 | types.NewBool(!slices.Contains(set, int(arg.(*plan.Literal).Value.Int()))).Int()
	}
	return &plan.Literal{Of: types.Of(types.BigInt), Value: types.NewInt(absent)}
}

// locate gives a reading the smallest cuboid that has what it needs.
func (d *definition) locate(r *reading, m *match, groups []plan.Expr, value plan.Expr, cuboids []view) (err error) {
	bySize := upTo(len(cuboids))
	slices.SortStableFunc(bySize, func(a, b int) int { return cmp.Compare(cuboids[a].size(), cuboids[b].size()) })
	err = errOutgrown
	for _, at := range bySize {
		c := cuboids[at].of
		if len(r.terms) > 1 && c.grain.distinct || len(r.extremes) > len(c.extremes) {
			continue
		}
		over := restater{dimensions: chosen(d.dimensions, c.grain.dimensions), isOwn: func(column *plan.Column) bool {
			return slices.Contains(d.base, column) || slices.Contains(m.unread, column)
		}}
		over.columns = plan.NewProject(nil, over.dimensions...).Output
		if r.cuboid, r.columns, r.filter, r.groups = at, over.columns, over.exprs(m.filter), over.exprs(groups); value != nil {
			r.value = over.exprs([]plan.Expr{value})[0]
		}
		if err = over.err; err == nil {
			break
		}
	}
	return err
}
