package split

import (
	"slices"

	"github.com/freshetdb/freshet/internal/sql/plan"
)

func (p *planner) setOperation(n *plan.SetOperation, tests []plan.Expr, need columns) (piece, []plan.Expr) {
	up, down := sift(tests, func(test plan.Expr) bool { return hasSubquery(test) || !p.canMove(test) })
	need = need.and(p.used(up...))
	made, sides := &plan.SetOperation{Kind: n.Kind}, make([]piece, len(n.Inputs))
	kept := func(list []*plan.Column) (some []*plan.Column) {
		for i, column := range list {
			if need[n.Output[i]] || n.Kind != plan.UnionAll {
				some = append(some, column)
			}
		}
		return some
	}
	for i, input := range n.Inputs {
		restated, _ := p.lower(down, n.Output, plan.Exprs(input.Columns()))
		sides[i] = p.place(input, restated, setOf(kept(input.Columns())))
		sides[i] = sides[i].then(plan.Pick(sides[i].node, kept(input.Columns())))
	}
	p.align(n.Kind, sides)
	result := piece{node: made, where: sides[0].where, near: n.Kind == plan.UnionAll}
	for _, side := range sides {
		made.Inputs = append(made.Inputs, side.node)
		result.hot, result.near, result.rows = result.hot || side.hot, result.near && side.near, result.rows+side.rows
	}
	made.Output = kept(n.Output)
	for i, column := range made.Output {
		p.domain[column] = p.domainOf(made.Inputs[0].Columns()[i], result.rows)
	}
	if n.Kind != plan.UnionAll && result.where == onAll {
		result.hashed = [][]plan.Expr{plan.Exprs(made.Output)}
	}
	return result, up
}

// align brings the inputs of a set operation to where it can be done. Their columns keep their order.
func (p *planner) align(kind plan.SetKind, sides []piece) {
	some := func(match func(piece) bool) bool { return slices.ContainsFunc(sides, match) }
	each := func(change func(piece) piece) {
		for i := range sides {
			sides[i] = change(sides[i])
		}
	}
	isDivided := func(c piece) bool { return c.where == onAll }
	switch {
	case some(func(c piece) bool { return c.where == onServer }):
		each(p.gather)
	case !some(isDivided):
	case kind == plan.UnionAll && !some(func(c piece) bool { return !c.near }):
		each(func(c piece) piece { c.where = onAll; return c })
	case kind == plan.UnionAll:
		if each(p.offload); some(isDivided) {
			each(p.deal)
		}
	default:
		each(func(c piece) piece {
			distinct := &plan.Aggregate{Input: c.node, Groups: plan.Exprs(c.node.Columns()), Output: plan.NewProject(nil, plan.Exprs(c.node.Columns())...).Output}
			return p.store(c.then(distinct), division{keys: plan.Exprs(distinct.Output)})
		})
		if !some(func(c piece) bool { return !p.isFew(p.measure(c, division{})) }) {
			each(p.copy)
		}
	}
}

// deal divides a piece among the nodes in any way.
func (p *planner) deal(c piece) piece {
	if c.where == onAll {
		return c
	}
	return p.view(p.store(c, division{}).stored, ownPart)
}
