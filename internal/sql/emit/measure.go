package emit

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/sql/plan"
)

// aggregate computes the groups and arguments in a block of their own. GROUP BY
// then sees only names, and an argument from an outer query stays in this one.
func (e *emitter) aggregate(n *plan.Aggregate) block {
	operands := slices.Clone(n.Groups)
	place := func(operand plan.Expr) int {
		return slices.IndexFunc(operands, func(other plan.Expr) bool { return plan.Same(other, operand) })
	}
	for _, measure := range n.Measures {
		needed := measure.Args()
		for _, key := range measure.Order {
			needed = append(needed, key.Expr)
		}
		for i, operand := range needed {
			if _, constant := operand.(*plan.Literal); (i == 0 || !constant) && place(operand) < 0 {
				operands = append(operands, operand)
			}
		}
	}
	project := plan.NewProject(n.Input, operands...)
	b := e.table("("+e.query(project)+")", project.Output)
	names := e.exprs(plan.Exprs(project.Output))
	for i := range n.Groups {
		e.names[n.Output[i]] = names[i]
	}
	for i, measure := range n.Measures {
		e.names[n.Output[len(n.Groups)+i]] = e.measure(measure, func(operand plan.Expr) string { return names[place(operand)] })
	}
	b.stage, b.group = stageGroup, " GROUP BY "+groupBy(names[:len(n.Groups)], n.Sets)
	return b
}

func groupBy(groups []string, sets [][]int) string {
	if sets == nil && len(groups) > 0 {
		return strings.Join(groups, ", ")
	}
	if sets == nil {
		return "()"
	}
	spelled := make([]string, len(sets))
	for i, set := range sets {
		members := make([]string, len(set))
		for at, group := range set {
			members[at] = groups[group]
		}
		spelled[i] = "(" + strings.Join(members, ", ") + ")"
	}
	return "GROUPING SETS (" + strings.Join(spelled, ", ") + ")"
}

// measure spells a primitive's call. A separator or a fraction must stay a constant.
func (e *emitter) measure(measure plan.Measure, spell func(plan.Expr) string) string {
	var args []string
	for i, arg := range measure.Args() {
		if _, constant := arg.(*plan.Literal); constant && i > 0 && measure.Primitive != plan.Grouping {
			args = append(args, e.expr(arg))
		} else {
			args = append(args, spell(arg))
		}
	}
	sql := strings.Join(args, ", ") + orderBy(measure.Order, spell)
	switch {
	case measure.Arg == nil && measure.Primitive == plan.Count:
		sql = "*"
	case measure.Distinct:
		sql = "DISTINCT " + sql
	case measure.IgnoreNulls:
		sql += " IGNORE NULLS"
	}
	return string(measure.Primitive) + "(" + sql + ")"
}

func (e *emitter) window(n *plan.Window) block {
	if len(n.Measures) == 0 {
		return e.block(n.Input)
	}
	b := e.sortable(e.input(n.Input, stageWhere), n.Input)
	for i, w := range n.Measures {
		over := orderBy(w.Sort, e.expr) + " " + w.Frame
		if len(w.Partition) > 0 {
			over = "PARTITION BY " + strings.Join(e.exprs(w.Partition), ", ") + over
		}
		e.names[n.Output[i]] = e.measure(w.Measure, e.expr) + " OVER (" + over + ")"
	}
	b.stage = stageSelect
	return b
}
