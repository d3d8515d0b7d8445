package split

import (
	"slices"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
)

// A subquery stays in the expression that has it, for each node's executor to take apart. What is planned here is that the node has the rows for that.

// asJoin filters a piece by a semi join or an anti join, if the test is an IN, or an EXISTS that only compares with outer columns.
func (p *planner) asJoin(c piece, test plan.Expr) (piece, bool) {
	kind := plan.SemiJoin
	if call, ok := test.(*plan.Call); ok && call.Function.Name == "not" {
		kind, test = plan.AntiJoin, call.Args[0]
	}
	subquery, ok := test.(*plan.Subquery)
	if !ok || c.where == onServer || !p.readsTables(subquery.Query) {
		return c, false
	} else if subquery.Kind == plan.In && kind == plan.SemiJoin && p.canMove(subquery) && p.isKey(subquery.Operand) {
		column := subquery.Query.Columns()[0]
		return p.join(kind, c, p.place(subquery.Query, nil, columns{column: true}), []plan.Expr{function.Equal(subquery.Operand, column)}), true
	}
	filter, ok := unprojected(subquery.Query).(*plan.Filter)
	if !ok || subquery.Kind != plan.Exists || len(p.outer(filter.Input)) > 0 {
		return c, false
	}
	own, on := p.ownTests(filter)
	keys, _ := p.keysOf(on, setOf(c.node.Columns()), setOf(filter.Columns()))
	if keys == nil || slices.ContainsFunc(on, func(e plan.Expr) bool { return hasSubquery(e) || !p.canMove(e) }) {
		return c, false
	}
	return p.join(kind, c, p.place(filter.Input, own, p.used(on...)), on), true
}

func unprojected(node plan.Node) plan.Node {
	if project, ok := node.(*plan.Project); ok {
		return unprojected(project.Input)
	}
	return node
}

// ownTests returns those of a filter that its input can take by itself, and the others.
func (p *planner) ownTests(n *plan.Filter) (own, others []plan.Expr) {
	its := setOf(n.Input.Columns())
	return sift(p.factored(plan.Conjuncts(n.Predicate)), func(test plan.Expr) bool { return p.canMove(test) && p.used(test).within(its) })
}

// supplied returns an operator with expressions that can be computed over a piece, which may have moved for that. The operator's input is left as it was.
func (p *planner) supplied(c piece, node plan.Node) (piece, plan.Node) {
	if c.where == onServer || !p.canSend(exprsOf(node)...) {
		return p.gather(c), node
	}
	outer := &side{piece: c}
	node = plan.MapNode(node, func(input plan.Node) plan.Node { return input }, func(e plan.Expr) plan.Expr { return p.supply(outer, e) })
	return outer.piece, node
}

// supply replaces what the subqueries of an expression read. Without outer, whose rows it is computed for, each node gets all of that.
func (p *planner) supply(outer *side, e plan.Expr) plan.Expr {
	return plan.Substitute(e, func(part plan.Expr) plan.Expr {
		subquery, ok := part.(*plan.Subquery)
		if !ok {
			return nil
		}
		made, need := &plan.Subquery{Kind: subquery.Kind, Query: subquery.Query}, setOf(subquery.Query.Columns())
		if subquery.Operand != nil {
			made.Operand = p.supply(outer, subquery.Operand)
		}
		if subquery.Kind == plan.Exists {
			made.Query, need = unprojected(made.Query), columns{}
		}
		if len(p.outer(made.Query)) > 0 {
			made.Query = p.inside(outer, made.Query, need)
		} else {
			made.Query = p.answer(outer, subquery, made.Query, need)
		}
		return made
	})
}

// answer returns all the rows that count of a subquery which needs nothing from outside.
func (p *planner) answer(outer *side, subquery *plan.Subquery, query plan.Node, need columns) plan.Node {
	known, found := p.answers[subquery.Query]
	if !found {
		if enough := map[plan.SubqueryKind]int64{plan.Exists: 1, plan.Scalar: 2}[subquery.Kind]; enough > 0 {
			query = &plan.Limit{Input: query, Count: enough}
		}
		known = p.copy(p.leaving(p.place(query, nil, need)))
		p.answers[subquery.Query] = known
	}
	if outer != nil && !p.isFew(known) {
		outer.piece = p.offload(outer.piece)
	}
	return plan.Pick(known.node, kept(query, need))
}

func kept(node plan.Node, need columns) []*plan.Column {
	return slices.DeleteFunc(slices.Clone(node.Columns()), func(column *plan.Column) bool { return !need[column] })
}

// leaving returns a piece that nodes can read, although it may have come to the server.
func (p *planner) leaving(c piece) piece {
	if c.where == onServer {
		return p.local(c.node)
	}
	return c
}

// inside returns a part of a subquery that uses outer columns, with inputs that each node has. The needed columns keep their order.
func (p *planner) inside(outer *side, node plan.Node, need columns) plan.Node {
	if len(p.outer(node)) == 0 {
		return p.fetched(outer, node, nil, nil, need)
	}
	below := need.and(p.used(exprsOf(node)...))
	if n, ok := node.(*plan.Filter); ok && len(p.outer(n.Input)) == 0 {
		down, up := p.ownTests(n)
		input := p.fetched(outer, n.Input, down, up, need.and(p.used(up...)))
		return &plan.Filter{Input: input, Predicate: p.supply(outer, function.And(up...))}
	}
	return plan.MapNode(node, func(input plan.Node) plan.Node {
		if _, positional := node.(*plan.SetOperation); positional {
			return p.inside(outer, input, setOf(input.Columns()))
		}
		return p.inside(outer, input, below)
	}, func(e plan.Expr) plan.Expr { return p.supply(outer, e) })
}

// fetched returns the rows of a relation that pass some tests, as far as a node's outer rows can meet them under some conditions.
func (p *planner) fetched(outer *side, node plan.Node, tests, conditions []plan.Expr, need columns) plan.Node {
	if !p.readsTables(node) && p.isPortable(node) && tests == nil {
		return node
	}
	inner := &side{piece: p.leaving(p.place(node, tests, need)), optional: true, copyable: true}
	if outer == nil {
		inner.piece = p.copy(inner.piece)
	} else {
		outer.keys, inner.keys = p.keysOf(conditions, setOf(outer.node.Columns()), setOf(node.Columns()))
		p.meet(outer, inner)
		outer.near, outer.pinned = false, outer.pinned || inner.stored == nil || inner.stored.takes != everything
	}
	return plan.Pick(inner.node, kept(node, need))
}
