package cube

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// reader carries out answers over the cuboids of one snapshot.
type reader struct {
	cuboids []view
	name    string
	hidden  bool
	// general leaves all that it can to the executor.
	general bool
	// pinned are the parts that the plans read.
	pinned []*part
}

// plan returns an answer's groups and measures.
func (rd *reader) plan(a *answer) (*plan.Project, error) {
	var inputs []*plan.Project
	whole := true
	for _, r := range a.readings {
		input, final, err := rd.read(r)
		if err != nil {
			return nil, err
		}
		if r.counted = r.counted && final; r.counted {
			a.slots[r.first] = plan.Measure{Primitive: plan.Sum, Arg: &plan.Literal{Of: types.Of(types.LargeInt)}}
		}
		inputs, whole = append(inputs, input), whole && final
	}
	var combined plan.Node = inputs[0]
	if rows, _ := inputs[0].Input.(*plan.Rows); len(inputs) > 1 || !whole || len(a.groups) == 0 && rows != nil && len(rows.Rows) == 0 {
		combined = a.combine(inputs)
	}
	columns := plan.Exprs(combined.Columns())
	exprs := slices.Clone(columns[:len(a.groups)])
	for _, finish := range a.measures {
		exprs = append(exprs, finish(columns[len(a.groups):]))
	}
	return plan.NewProject(combined, exprs...), nil
}

// combine aggregates the rows of the readings, each of which has NULL in the slots of the others.
func (a *answer) combine(inputs []*plan.Project) plan.Node {
	var padded []plan.Node
	for i, input := range inputs {
		exprs := slices.Clone(input.Exprs[:len(a.groups)])
		for _, slot := range a.slots {
			exprs = append(exprs, slot.Arg)
		}
		copy(exprs[len(a.groups)+a.readings[i].first:], input.Exprs[len(a.groups):])
		padded = append(padded, plan.NewProject(input.Input, exprs...))
	}
	all := union(like(padded[0].Columns()), padded...)
	columns, measures := plan.Exprs(all.Columns()), slices.Clone(a.slots)
	for i := range measures {
		measures[i].Arg = columns[len(a.groups)+i]
	}
	return aggregated(all, columns[:len(a.groups)], measures...)
}

// derive compiles an expression of just one of some columns.
func derive(e plan.Expr, columns []*plan.Column) (derived, bool) {
	at := slices.IndexFunc(columns, func(column *plan.Column) bool { return mentions(e, column) })
	if at < 0 {
		return derived{}, false
	}
	if e == columns[at] && e.Type().Kind != types.Boolean {
		return derived{dimension: at}, true
	}
	compute := function.Compile(e, columns[at:at+1])
	return derived{at, e.Type(), compute}, compute != nil
}

func deriveAll(exprs []plan.Expr, columns []*plan.Column) (list []derived, rest []plan.Expr) {
	for _, e := range exprs {
		if found, ok := derive(e, columns); ok {
			list = append(list, found)
		} else {
			rest = append(rest, e)
		}
	}
	return list, rest
}

// read returns a reading's groups and slots, and reports whether they are final: one row for each group.
func (rd *reader) read(r *reading) (_ *plan.Project, final bool, err error) {
	v, keys := &rd.cuboids[r.cuboid], r.groups
	if r.value != nil {
		keys = append(slices.Clip(keys), r.value)
	}
	roll := rollUp{terms: r.terms, extremes: r.extremes, orders: v.of.orders}
	var otherFilters, otherKeys []plan.Expr
	roll.filters, otherFilters = deriveAll(r.filter, r.columns)
	roll.groups, otherKeys = deriveAll(keys, r.columns)
	if !rd.general && len(v.parts) == 0 && otherFilters == nil && otherKeys == nil {
		if result, err := roll.run(&v.cells, &v.tail); err == nil {
			return rd.finished(r, keys, result)
		} else if errors.Is(err, errExhausted) {
			return nil, false, err
		}
		// An expression may have failed on the value of a row that is long gone.
		roll.filters, otherFilters = nil, r.filter
	}
	if rd.general || len(v.parts) > 0 {
		otherFilters = r.filter
	}
	rows, err := rd.unfinished(r, roll, slices.Concat(otherFilters, keys))
	if err != nil && !errors.Is(err, errExhausted) {
		roll.filters, otherFilters = nil, r.filter
		rows, err = rd.unfinished(r, roll, slices.Concat(otherFilters, keys))
	}
	if err != nil {
		return nil, false, err
	}
	if columns := rows.Columns(); r.value == nil {
		keys = slices.Concat(keys, plan.Exprs(columns[len(columns)-len(r.terms)-len(r.extremes):]))
	}
	return plan.NewProject(filtered(rows, otherFilters), keys...), false, nil
}

// slotColumns returns new columns for what a reading's roll-up gives beside its groups.
func (rd *reader) slotColumns(r *reading) (columns []*plan.Column) {
	d := rd.cuboids[r.cuboid].of.definition
	for _, term := range chosen(d.terms, r.terms) {
		columns = append(columns, &plan.Column{Name: "partial", Of: sumType(term)})
	}
	for _, e := range chosen(d.extremes, r.extremes) {
		columns = append(columns, &plan.Column{Name: string(e.primitive), Of: d.operands[e.operand].Type()})
	}
	return columns
}

func (rd *reader) origin(r *reading) string {
	if rd.hidden {
		return "cube (hidden)"
	}
	if len(rd.cuboids) == 1 {
		return "cube " + rd.name
	}
	c := rd.cuboids[r.cuboid].of
	var names []string
	for _, e := range chosen(c.definition.dimensions, c.grain.dimensions) {
		names = append(names, plan.Text(e))
	}
	return fmt.Sprintf("cube %s by (%s)", rd.name, strings.Join(names, ", "))
}

// finished makes a plan of a roll-up that has done all of a reading's work.
func (rd *reader) finished(r *reading, keys []plan.Expr, result *cells) (_ *plan.Project, final bool, err error) {
	output := append(plan.NewProject(nil, keys...).Output, rd.slotColumns(r)...)
	shown := output
	switch width := len(r.groups); {
	case r.counted:
		output = append(output[:width:width], output[width+1], plan.NewColumn(output[width+1]))
		shown = append(output[:width:width], output[width+1])
		if result, err = countLast(result); err != nil {
			return nil, false, err
		}
	case r.value != nil:
		shown = output[:width+1]
	}
	return plan.Pick(result.node(output, rd.origin(r)), shown), r.value == nil || r.counted, nil
}

// unfinished rolls a cuboid up, with its parts, to the dimensions that some expressions use.
func (rd *reader) unfinished(r *reading, roll rollUp, later []plan.Expr) (plan.Node, error) {
	v := &rd.cuboids[r.cuboid]
	var used []int
	roll.groups = nil
	for i, column := range r.columns {
		if slices.ContainsFunc(later, func(e plan.Expr) bool { return mentions(e, column) }) {
			used, roll.groups = append(used, i), append(roll.groups, derived{dimension: i})
		}
	}
	result, err := roll.run(&v.cells, &v.tail)
	if err != nil {
		return nil, err
	}
	output := append(chosen(r.columns, used), rd.slotColumns(r)...)
	if len(v.parts) == 0 {
		return result.node(output, rd.origin(r)), nil
	}
	inputs := []plan.Node{result.node(like(output), rd.origin(r))}
	for _, p := range v.parts {
		p.references.Add(1)
		columns := v.of.columns()
		rd.pinned = append(rd.pinned, p)
		inputs = append(inputs, plan.Pick(p.node(columns, rd.origin(r)), append(chosen(columns, used), chosen(columns[len(r.columns):], r.terms)...)))
	}
	return union(output, merged(union(like(output), inputs...), len(used))), nil
}
