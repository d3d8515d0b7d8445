package split

import (
	"slices"

	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
)

func (p *planner) aggregate(n *plan.Aggregate, tests []plan.Expr, need columns) (piece, []plan.Expr) {
	groups, down, up := n.Output[:len(n.Groups)], []plan.Expr(nil), tests
	if n.Sets == nil && len(groups) > 0 {
		down, up = p.lower(tests, groups, n.Groups)
	}
	need, kept := need.and(p.used(up...)), &plan.Aggregate{Groups: n.Groups, Sets: n.Sets, Output: slices.Clip(groups)}
	for i, measure := range n.Measures {
		if column := n.Output[len(groups)+i]; need[column] || len(kept.Output) == 0 && i == len(n.Measures)-1 {
			kept.Measures, kept.Output = append(kept.Measures, measure), append(kept.Output, column)
		}
	}
	c, supplied := p.supplied(p.place(n.Input, down, p.used(exprsOf(kept)...)), kept)
	if n = supplied.(*plan.Aggregate); p.narrow && c.where != onServer {
		n = query.Narrowed(n)
	}
	return p.group(c, n), up
}

// group places an aggregate whose subqueries are supplied.
func (p *planner) group(c piece, n *plan.Aggregate) piece {
	rows := 1.0
	for i, group := range n.Groups {
		p.domain[n.Output[i]] = p.domainOf(group, c.rows)
		rows = min(rows*p.domain[n.Output[i]], c.rows)
	}
	keys, _ := sift(n.Groups, func(group plan.Expr) bool { return n.Sets == nil && p.isKey(group) })
	if (c.where == onAll || p.pushesDown(c)) && c.hashedOn(keys) == nil {
		if halves, ok := function.HalvesOf(n, func(e plan.Expr) bool { return c.hashedOn([]plan.Expr{e}) != nil }); ok {
			return p.inHalves(c, n, halves, rows)
		}
	}
	if keys == nil && c.where == onAll {
		c = p.one(c, "an aggregate without groups to divide it by, whose partial results cannot be merged")
	}
	c = p.together(c, keys)
	grouped := piece{node: over(n, c.node), where: c.where, rows: rows}
	if n.Sets == nil {
		grouped.hashed = c.renamed(n.Groups, n.Output)
	}
	return grouped
}

func (p *planner) inHalves(c piece, n *plan.Aggregate, halves function.Halves, rows float64) piece {
	first := halves.First.Output[:len(halves.First.Groups)]
	for i, group := range halves.First.Groups {
		p.domain[first[i]] = p.domainOf(group, c.rows)
	}
	c = c.then(over(halves.First, c.node))
	if c.hashed, c.inOrder = nil, false; len(first) == len(n.Groups) {
		c.rows = rows
	}
	switch {
	case n.Sets == nil && len(n.Groups) > 0:
		c = p.measure(c, division{keys: halves.Second.Groups})
	case n.Sets == nil && len(first) == 1 && !slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return m.Distinct && !function.AddsUp(m) }):
		// Once the values are divided, their distinct counts add up.
		c = p.measure(c, division{keys: plan.Exprs(first)})
	default:
		c = p.copy(c)
	}
	c = p.group(c, halves.Second)
	c.hashed = c.renamed(halves.Finish, n.Output)
	return c.then(&plan.Project{Input: c.node, Output: n.Output, Exprs: halves.Finish})
}
