package split

import (
	"slices"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
)

// place returns a piece of the rows of a relation that pass some tests. It has those of the relation's columns that are needed, in any order.
// The relation uses nothing of an outer query.
func (p *planner) place(node plan.Node, tests []plan.Expr, need columns) piece {
	c, rest := p.build(node, tests, need)
	return p.filter(c, rest).only(need)
}

// build also returns the tests that are left, whose columns the piece has.
func (p *planner) build(node plan.Node, tests []plan.Expr, need columns) (piece, []plan.Expr) {
	if !p.readsTables(node) {
		return p.constant(node), tests
	}
	wider := need.and(p.used(tests...))
	switch n := node.(type) {
	case *plan.Scan:
		return p.scan(n, tests, wider), tests
	case *plan.External:
		return p.external(n, tests, wider), tests
	case *plan.Filter:
		down, up := sift(plan.Conjuncts(n.Predicate), p.canMove)
		// Better to read the files here than to have all their rows sent.
		if _, scans := n.Input.(*plan.Scan); scans && !p.canSend(up...) && !hasSubquery(n.Predicate) {
			return p.local(n), tests
		} else if slices.ContainsFunc(up, plan.IsVolatile) {
			return p.filter(p.place(n.Input, down, wider.and(p.used(up...))), up), tests
		}
		return p.place(n.Input, slices.Concat(down, tests), need.and(p.used(up...))), up
	case *plan.Project:
		return p.project(n, tests, need)
	case *plan.Join:
		if n.Kind == plan.InnerJoin {
			return p.innerJoins(n, tests, need)
		}
		return p.outerJoin(n, tests, need)
	case *plan.Aggregate:
		return p.aggregate(n, tests, need)
	case *plan.SetOperation:
		return p.setOperation(n, tests, need)
	case *plan.Shared:
		if p.uses[n.Table] == 1 {
			return p.place(n.Input, tests, need), nil
		}
		return p.shared(n), tests
	case *plan.Limit:
		return p.limit(n, wider), tests
	case *plan.Past, *plan.Files:
		return p.local(n), tests
	case *plan.Values:
		c, supplied := p.supplied(piece{node: plan.Dual(), rows: float64(len(n.Rows))}, n)
		return c.anew(supplied), tests
	}
	c, supplied := p.supplied(p.place(inputsOf(node)[0], nil, wider.and(p.used(exprsOf(node)...))), node)
	return p.unary(c, supplied, p.enough[node]), tests
}

func sift(tests []plan.Expr, match func(plan.Expr) bool) (matching, others []plan.Expr) {
	for _, test := range tests {
		if match(test) {
			matching = append(matching, test)
		} else {
			others = append(others, test)
		}
	}
	return matching, others
}

// lower returns the tests that can be restated in the expressions which some columns are computed from, and the others.
func (p *planner) lower(tests []plan.Expr, output []*plan.Column, exprs []plan.Expr) (down, up []plan.Expr) {
	for _, test := range tests {
		if restated := plan.Replace(test, output, exprs); p.used(test).within(setOf(output)) && p.canMove(test) && p.canMove(restated) {
			down = append(down, restated)
		} else {
			up = append(up, test)
		}
	}
	return down, up
}

// over returns an operator with another input.
func over(node, input plan.Node) plan.Node {
	return plan.MapNode(node, func(plan.Node) plan.Node { return input }, func(e plan.Expr) plan.Expr { return e })
}

// constant returns the piece of a relation that reads no table.
func (p *planner) constant(node plan.Node) piece {
	if !p.isPortable(node) {
		return p.local(node)
	}
	c := piece{node: node, rows: 1, inOrder: plan.Any(node, func(*plan.Sort) bool { return true })}
	plan.Any(node, func(n *plan.Series) bool {
		c.rows = max(c.rows, (float64(n.Last)-float64(n.First))/float64(n.Step))
		return false
	})
	return c
}

func (p *planner) filter(c piece, tests []plan.Expr) piece {
	nested, plain := sift(tests, func(test plan.Expr) bool { return hasSubquery(test) || !p.canSend(test) })
	if plain != nil {
		c = c.then(&plan.Filter{Input: c.node, Predicate: function.And(plain...)})
	}
	c.rows *= p.passingAll(plain)
	for _, test := range nested {
		if joined, ok := p.asJoin(c, test); ok {
			c = joined
			continue
		}
		input, supplied := p.supplied(c, &plan.Filter{Predicate: test})
		c = input.then(over(supplied, input.node))
		c.rows *= passing(test)
	}
	return c
}

func (p *planner) project(n *plan.Project, tests []plan.Expr, need columns) (piece, []plan.Expr) {
	down, up := p.lower(tests, n.Output, n.Exprs)
	need, kept := need.and(p.used(up...)), &plan.Project{}
	for i, column := range n.Output {
		if need[column] {
			kept.Output, kept.Exprs = append(kept.Output, column), append(kept.Exprs, n.Exprs[i])
		}
	}
	c, supplied := p.supplied(p.place(n.Input, down, p.used(kept.Exprs...)), kept)
	for i, column := range kept.Output {
		passed, _ := kept.Exprs[i].(*plan.Column)
		p.domain[column], p.origins[column] = p.domainOf(kept.Exprs[i], c.rows), p.origins[passed]
	}
	c.hashed = c.renamed(kept.Exprs, kept.Output)
	return c.then(over(supplied, c.node)), up
}

// unary places an operator whose subqueries are supplied. enough, unless 0, is how many rows of a sort count.
func (p *planner) unary(c piece, node plan.Node, enough int64) piece {
	switch n := node.(type) {
	case *plan.Unnest:
		return c.then(over(n, c.node))
	case *plan.Sort:
		if c.where == onAll && enough > 0 {
			c = c.then(&plan.Limit{Input: over(n, c.node), Count: enough})
			c.rows = min(c.rows, float64(enough))
		} else if c.where == onAll && len(p.nodes) > 1 && !p.isFew(c) {
			// Sorted runs are sorted again in a third of the time.
			c = p.offload(c)
			c = c.then(over(n, c.node))
		}
		c = p.one(c, "")
		c = c.anew(over(n, c.node))
		c.inOrder = true
		return c
	case *plan.Window:
		var keys []plan.Expr
		for i, measure := range n.Measures {
			if i == 0 {
				keys, _ = sift(measure.Partition, p.isKey)
			}
			keys, _ = sift(keys, func(key plan.Expr) bool { return placeOf(measure.Partition, key) >= 0 })
		}
		if len(n.Measures) == 0 {
			return c
		} else if keys == nil {
			c = p.one(c, "a window without a PARTITION BY that all its functions share")
		}
		c = p.together(c, keys)
	default:
		c = p.one(c, "numbering rows in their order")
	}
	return c.anew(over(node, c.node))
}

func (p *planner) limit(n *plan.Limit, need columns) piece {
	enough := int64(0)
	if n.Count < plan.ManyRows && n.Offset < plan.ManyRows {
		enough = max(n.Offset+n.Count, 1)
	}
	below := n.Input
	if picked, ok := below.(*plan.Project); ok {
		below = picked.Input
	}
	if _, sorts := below.(*plan.Sort); sorts {
		p.enough[below] = enough
	}
	c := p.place(n.Input, nil, need)
	if n.Offset == 0 && n.Count >= plan.ManyRows {
		return c.then(over(n, c.node))
	} else if c.where == onAll && enough > 0 {
		c = c.then(&plan.Limit{Input: c.node, Count: enough})
		c.rows = min(c.rows, float64(enough))
	}
	c = p.one(c, "")
	return piece{node: over(n, c.node), where: c.where, inOrder: c.inOrder, rows: min(c.rows, float64(n.Count))}
}

// shared returns one of several uses of a common table.
func (p *planner) shared(n *plan.Shared) piece {
	first, known := p.common[n.Table]
	if !known {
		if first = p.place(n.Input, nil, setOf(n.Columns())); first.where != onServer {
			first = p.measure(first.then(plan.Pick(first.node, n.Columns())), division{})
		}
		p.common[n.Table] = first
	}
	if first.where == onServer {
		return piece{node: n, where: onServer, rows: first.rows}
	}
	for i, column := range n.Columns() {
		p.domain[column] = p.domainOf(first.stored.output[i], first.rows)
	}
	return p.view(&input{stage: first.stored.stage, output: n.Columns()}, first.stored.takes)
}
