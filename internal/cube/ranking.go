package cube

import (
	"context"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// rankingLength is how many values a cell keeps for an extreme. The more, the rarer it is that all of them are deleted.
const rankingLength = 6

// ranking is the best values of an operand in a cell, best first. It has all that are no
// worse than its bound, each with its number of rows. A NULL bound means that it has all.
type ranking struct {
	values []ranked
	bound  types.Value
}

type ranked struct {
	value types.Value
	rows  int64
}

// order compares the values of an extreme, the better one being less.
type order func(a, b types.Value) int

func orderOf(primitive plan.Primitive, t types.Type) order {
	if primitive == plan.Max {
		return func(a, b types.Value) int { return types.Compare(t, b, a) }
	}
	return func(a, b types.Value) int { return types.Compare(t, a, b) }
}

// concerns reports whether a value is one that the ranking must know of.
func (r *ranking) concerns(value types.Value, compare order) bool {
	return value.Valid && (!r.bound.Valid || compare(value, r.bound) <= 0)
}

// change adds rows of a value, or takes them away.
func (r *ranking) change(value types.Value, rows int64, compare order) {
	if !r.concerns(value, compare) {
		return
	}
	at, found := slices.BinarySearchFunc(r.values, value, func(r ranked, value types.Value) int { return compare(r.value, value) })
	switch {
	case found:
		if r.values[at].rows += rows; r.values[at].rows == 0 {
			r.values = slices.Delete(r.values, at, at+1)
		}
		return
	case len(r.values) == rankingLength && at == rankingLength:
		r.bound = r.values[at-1].value
		return
	case len(r.values) == rankingLength:
		r.values = r.values[:rankingLength-1]
		defer func() { r.bound = r.values[rankingLength-1].value }()
	}
	value.Str = strings.Clone(value.Str)
	r.values = slices.Insert(r.values, at, ranked{value, rows})
}

// merge takes in the ranking of other rows.
func (r *ranking) merge(other *ranking, compare order) {
	if r.concerns(other.bound, compare) {
		r.bound = other.bound
		r.values = slices.DeleteFunc(r.values, func(each ranked) bool { return !r.concerns(each.value, compare) })
	}
	for _, each := range other.values {
		r.change(each.value, each.rows, compare)
	}
}

// low reports whether the ranking is worth filling again, while others are.
func (r *ranking) low() bool { return r.bound.Valid && len(r.values) <= rankingLength/2 }

// refill reads the rankings of some cells from the tables; of all if there are no cells. The cuboid must be folded up to the snapshot.
func (c *cuboid) refill(ctx context.Context, snapshot *txn.Snapshot, extreme int, cells []uint32) (map[uint32]*ranking, error) {
	d, kept := c.definition, c.extremes[extreme]
	groups, operand := chosen(d.dimensions, c.grain.dimensions), d.operands[kept.operand]
	rows := func() plan.Node {
		if cells == nil {
			return d.rowsAt(snapshot)
		}
		wanted := &query.Relation{Output: plan.NewProject(nil, groups...).Output}
		wanted.Source = func(_ context.Context, inputs *engine.Inputs) (string, error) {
			return inputs.Relation(append(plan.Types(wanted.Output), types.Of(types.Boolean)), len(cells), func(i int, dst types.Row) { c.readGroup(int(cells[i]), dst) }), nil
		}
		return &plan.Join{Kind: plan.SemiJoin, Left: d.rowsAt(snapshot), Right: wanted, On: sameValues(groups, plan.Exprs(wanted.Output))}
	}
	// A first pass finds a bound for each cell, so that the second groups few rows.
	best := aggregated(rows(), groups, plan.Measure{Primitive: kept.primitive, Arg: operand, More: []plan.Expr{function.Integer(rankingLength)}})
	best.Output[len(groups)].Of = types.ArrayOf(operand.Type().Bare())
	worst, within := "array_max", "<="
	if kept.primitive == plan.Max {
		worst, within = "array_min", ">="
	}
	bound, err := function.Call(worst, best.Output[len(groups)])
	if err != nil {
		return nil, err
	}
	bounds := plan.NewProject(best, append(plan.Exprs(best.Output[:len(groups)]), bound)...)
	good, _ := function.Call(within, operand, bounds.Output[len(groups)])
	joined := &plan.Join{Left: bounds, Right: d.rowsAt(snapshot), On: function.And(sameValues(groups, plan.Exprs(bounds.Output[:len(groups)])), good)}

	found, counts := map[uint32]*ranking{}, map[uint32]int64{}
	for _, cell := range cells {
		found[cell] = &ranking{}
	}
	err = query.Runner{Engine: c.set.engine}.Each(ctx, summed(joined, append(groups, operand), d.terms[:1]), func(row types.Row) error {
		cell, rows := c.locate(row, c.every), row[len(groups)+1].Int()
		if found[cell] == nil {
			found[cell] = &ranking{}
		}
		r := found[cell]
		r.change(row[len(groups)], rows, c.orders[extreme])
		counts[cell] += rows
		return nil
	})
	for cell, rows := range counts {
		if r := found[cell]; rows >= rankingLength {
			r.bound = r.values[len(r.values)-1].value
		}
	}
	return found, err
}
