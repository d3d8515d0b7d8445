package plan

import (
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
)

// Read is a scan with conditions that every row which counts must meet.
type Read struct {
	Scan       *Scan
	Conditions []Expr
}

// EachScan passes visit each scan of a plan, of the present or the past.
func EachScan(root Node, visit func(*Scan)) {
	Rewrite(root, func(node Node) Node {
		switch n := node.(type) {
		case *Scan:
			visit(n)
		case *Past:
			visit(n.Scan)
		}
		return nil
	})
}

// maxConditionSize is the Size past which a Read goes without a condition.
const maxConditionSize = 512

// ReadsOf lists a plan's scans with their conditions.
func ReadsOf(root Node) (reads []Read) {
	var walk func(Node, []Expr) Node
	var inside func(Expr) Expr
	anew := func(node Node) Node { return walk(node, nil) }
	inside = func(e Expr) Expr { return MapExpr(e, anew, inside) }
	with := func(conditions []Expr, predicate Expr) []Expr {
		return slices.DeleteFunc(slices.Concat(conditions, Conjuncts(predicate)), func(e Expr) bool { return e == nil || Size(e) > maxConditionSize })
	}
	walk = func(node Node, above []Expr) Node {
		below := func(Node) []Expr { return nil }
		switch n := node.(type) {
		case *Scan:
			reads = append(reads, Read{n, above})
		case *Past:
			reads = append(reads, Read{n.Scan, above})
		case *External:
			reads = append(reads, Read{n.Scan, above})
		case *Filter:
			below = func(Node) []Expr { return with(above, n.Predicate) }
		case *Sort, *Unnest:
			below = func(Node) []Expr { return above }
		case *Project:
			below = func(Node) (restated []Expr) {
				for _, condition := range above {
					restated = with(restated, Replace(condition, n.Output, n.Exprs))
				}
				return restated
			}
		case *Join:
			below = func(side Node) []Expr {
				switch {
				case n.Kind == InnerJoin || n.Kind == SemiJoin:
					return with(above, n.On)
				case n.Kind == FullJoin:
					return nil
				case (side == n.Left) != (n.Kind == RightJoin):
					return above
				}
				return with(nil, n.On)
			}
		}
		return MapNode(node, func(input Node) Node { return walk(input, below(input)) }, inside)
	}
	walk(root, nil)
	return reads
}

// Reads reports whether a plan reads the present or the past of a table that satisfies match.
func Reads(root Node, match func(*catalog.Table) bool) (found bool) {
	EachScan(root, func(scan *Scan) { found = found || match(scan.Table) })
	return found
}
