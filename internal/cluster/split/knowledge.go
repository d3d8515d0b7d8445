package split

import (
	"maps"
	"slices"

	"github.com/freshetdb/freshet/internal/cluster/exchange"
	"github.com/freshetdb/freshet/internal/cluster/fragment"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/plan"
)

// columns is a set. It is not changed once it is made.
type columns map[*plan.Column]bool

func setOf(list []*plan.Column) columns {
	set := make(columns, len(list))
	for _, column := range list {
		set[column] = true
	}
	return set
}

func (c columns) and(others ...columns) columns {
	both := maps.Clone(c)
	for _, other := range others {
		maps.Copy(both, other)
	}
	return both
}

func (c columns) within(other columns) bool {
	for column := range c {
		if !other[column] {
			return false
		}
	}
	return true
}

// knowledge is what planning has found out about the plan.
type knowledge struct {
	// uses counts those of each common table, which is stored at the first of several.
	uses   map[*plan.CommonTable]int
	common map[*plan.CommonTable]piece
	// answers has the rows of each subquery that needs nothing from outside.
	answers map[plan.Node]piece
	// enough has, for a scan or a sort under a limit, how many of its rows count.
	enough map[plan.Node]int64
	// domain has, for a column, about the most values that it can have.
	domain map[*plan.Column]float64
	// bounds has the least and the highest of them, where those are known.
	bounds map[*plan.Column][2]float64

	// origins has where a table's column is from, and ranges what has been found of those.
	origins map[*plan.Column]origin
	ranges  map[origin]*exchange.Ranges

	outside  map[plan.Node]columns
	sendable map[*plan.Call]bool
}

func learn(root plan.Node) knowledge {
	k := knowledge{
		uses: map[*plan.CommonTable]int{}, common: map[*plan.CommonTable]piece{}, answers: map[plan.Node]piece{}, enough: map[plan.Node]int64{},
		domain: map[*plan.Column]float64{}, bounds: map[*plan.Column][2]float64{}, outside: map[plan.Node]columns{}, sendable: map[*plan.Call]bool{},
		origins: map[*plan.Column]origin{}, ranges: map[origin]*exchange.Ranges{},
	}
	plan.Rewrite(root, func(node plan.Node) plan.Node {
		if n, ok := node.(*plan.Shared); ok {
			if k.uses[n.Table]++; k.uses[n.Table] > 1 {
				return n
			}
		}
		return nil
	})
	_ = query.EachExternal(root, func(n *plan.External, want query.Want) error { // visit does not fail
		k.enough[n] = want.Rows
		return nil
	})
	return k
}

func inputsOf(node plan.Node) (inputs []plan.Node) {
	plan.MapNode(node, func(input plan.Node) plan.Node { inputs = append(inputs, input); return input }, func(e plan.Expr) plan.Expr { return e })
	return inputs
}

func exprsOf(node plan.Node) (exprs []plan.Expr) {
	plan.MapNode(node, func(input plan.Node) plan.Node { return input }, func(e plan.Expr) plan.Expr { exprs = append(exprs, e); return e })
	if sorted, ok := node.(*plan.Sort); ok {
		for _, key := range sorted.Keys {
			exprs = append(exprs, key.Expr)
		}
	}
	return exprs
}

// used returns the columns that some expressions take from outside themselves.
func (k *knowledge) used(exprs ...plan.Expr) columns {
	found, elements := columns{}, []*plan.Column(nil)
	for _, e := range exprs {
		plan.Contains(e, func(part plan.Expr) bool {
			switch part := part.(type) {
			case *plan.Column:
				found[part] = true
			case *plan.Lambda:
				elements = append(elements, part.Element)
			case *plan.Subquery:
				maps.Copy(found, k.outer(part.Query))
			}
			return false
		})
	}
	for _, element := range elements {
		delete(found, element)
	}
	return found
}

// outer returns the columns of outer queries that a relation uses.
func (k *knowledge) outer(node plan.Node) columns {
	if known, found := k.outside[node]; found {
		return known
	}
	found := k.used(exprsOf(node)...)
	for _, input := range inputsOf(node) {
		for _, column := range input.Columns() {
			delete(found, column)
		}
	}
	for _, input := range inputsOf(node) {
		maps.Copy(found, k.outer(input))
	}
	k.outside[node] = found
	return found
}

func hasSubquery(e plan.Expr) bool {
	return plan.Contains(e, func(part plan.Expr) bool { _, is := part.(*plan.Subquery); return is })
}

// canSend reports whether nodes can compute some expressions. What a subquery computes by itself does not count, as that is placed apart.
func (k *knowledge) canSend(exprs ...plan.Expr) bool {
	var inside func(plan.Node) bool
	inside = func(node plan.Node) bool {
		return len(k.outer(node)) == 0 || k.canSend(exprsOf(node)...) && !slices.ContainsFunc(inputsOf(node), func(input plan.Node) bool { return !inside(input) })
	}
	return !slices.ContainsFunc(exprs, func(e plan.Expr) bool {
		return plan.Contains(e, func(part plan.Expr) bool {
			switch part := part.(type) {
			case *plan.Call:
				if _, known := k.sendable[part]; !known {
					k.sendable[part] = fragment.Sendable(part)
				}
				return !k.sendable[part]
			case *plan.Subquery:
				return !inside(part.Query)
			}
			return false
		})
	})
}

// canMove reports whether a condition may be tested earlier, and more than once.
func (k *knowledge) canMove(test plan.Expr) bool {
	const mostParts = 4096
	return plan.Size(test) <= mostParts && !plan.IsVolatile(test) && k.canSend(test) && !plan.Contains(test, func(part plan.Expr) bool {
		subquery, is := part.(*plan.Subquery)
		return is && len(k.outer(subquery.Query)) > 0
	})
}

// isKey reports whether an expression may be computed once more, to find the node for a row.
func (k *knowledge) isKey(e plan.Expr) bool {
	return !plan.IsVolatile(e) && !hasSubquery(e) && k.canSend(e) && len(k.used(e)) > 0
}

// readsTables reports whether a relation has one that nodes can read, or a common table that others use too.
func (k *knowledge) readsTables(node plan.Node) bool {
	return plan.Any(node, func(node plan.Node) bool {
		switch n := node.(type) {
		case *plan.Scan, *plan.External, *plan.Past, *plan.Files:
			return true
		case *plan.Shared:
			return k.uses[n.Table] > 1
		}
		return false
	})
}

// isPortable reports whether a node can compute all of a relation from its text.
func (k *knowledge) isPortable(node plan.Node) bool {
	return !plan.Any(node, func(node plan.Node) bool {
		switch n := node.(type) {
		case *plan.Rows:
			return !fragment.IsDual(n)
		case *plan.Series:
			return false
		case *plan.Values:
			return !k.canSend(exprsOf(node)...)
		}
		return inputsOf(node) == nil || !k.canSend(exprsOf(node)...)
	})
}
