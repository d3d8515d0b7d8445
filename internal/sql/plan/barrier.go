package plan

import (
	"slices"
	"strings"
)

// barrierRows is more than any relation has.
const barrierRows = 1<<62 - 1

// Barrier returns a relation that no condition above it can be moved into. A condition that can fail
// would otherwise be tried on rows which a view leaves out, and its error would tell of them.
func Barrier(input Node) Node { return &Limit{Input: input, Count: barrierRows} }

// exposure is what lies above a node.
type exposure uint8

const (
	unfiltered exposure = iota
	safelyFiltered
	exposed
)

// WithoutIdleBarriers removes those above which no condition can fail, so that keys and cubes serve the query.
func WithoutIdleBarriers(root Node) Node { return opened(root, unfiltered) }

func opened(node Node, above exposure) Node {
	var own []Expr
	switch n := node.(type) {
	case *Limit:
		if n.Count == barrierRows && n.Offset == 0 && above != exposed {
			return opened(n.Input, above)
		}
	case *Filter:
		above, own = max(above, safelyFiltered), []Expr{n.Predicate}
	case *Join:
		above, own = max(above, safelyFiltered), []Expr{n.On}
	case *Aggregate:
		own = n.Groups
	default:
		MapNode(node, func(input Node) Node { return input }, func(e Expr) Expr { own = append(own, e); return e })
	}
	// What a node computes becomes part of a condition that is moved below it.
	if above == safelyFiltered && slices.ContainsFunc(own, func(e Expr) bool { return Contains(e, mayTell) }) {
		above = exposed
	}
	return MapNode(node, func(input Node) Node { return opened(input, above) }, func(e Expr) Expr { return e })
}

// discreet are the functions that never fail, and have no effect.
var discreet = strings.Split("and,or,not,is null,in,=,<>,<,<=,>,>=,<=>,case,coalesce,year,quarter,month,day,hour,lower,upper", ",")

func mayTell(e Expr) bool {
	switch e := e.(type) {
	case *Call:
		if from, to := e.Args, e.Of; e.Function.Name == "cast" {
			widens := from[0].Type().IsInteger() && to.IsInteger() || from[0].Type().IsTemporal() && to.IsTemporal()
			return !widens || to.Kind < from[0].Type().Kind
		}
		return !slices.Contains(discreet, e.Function.Name)
	case *Subquery, *Lambda:
		return true
	}
	return false
}
