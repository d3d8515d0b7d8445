package bind

import (
	"fmt"
	"slices"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// windowing collects the window functions of one SELECT.
type windowing struct {
	measures []plan.WindowMeasure
	results  []*plan.Column
}

func (w *windowing) add(measure plan.WindowMeasure) plan.Expr {
	if at := slices.IndexFunc(w.measures, measure.Same); at >= 0 {
		return w.results[at]
	}
	result := &plan.Column{Name: string(measure.Primitive), Of: function.MeasureType(measure.Measure)}
	w.measures, w.results = append(w.measures, measure), append(w.results, result)
	return result
}

// refuseIn fails if an alias has brought a window function into a clause that comes before them.
func (w *windowing) refuseIn(at syntax.Node, e plan.Expr) plan.Expr {
	if plan.Contains(e, func(part plan.Expr) bool { return isAmong(part, w.results) }) {
		fail(at, fault.Invalid, "a window function is not allowed here")
	}
	return e
}

// over computes the window functions over the rows of a grouping.
func (w *windowing) over(at syntax.Node, input plan.Node, g *grouping) plan.Node {
	if len(w.measures) == 0 {
		return input
	}
	node := &plan.Window{Input: input, Measures: w.measures, Output: w.results}
	return plan.MapNode(node, func(n plan.Node) plan.Node { return n }, func(e plan.Expr) plan.Expr { return g.lift(at, w.refuseIn(at, e)) })
}

func (b *binder) window(e *syntax.Call, s *scope) plan.Expr {
	if s.windows == nil {
		fail(e, fault.Invalid, "the window function %s is not allowed here", e.Name)
	}
	inside := &scope{outer: s.outer, fields: s.fields, grouping: s.grouping}
	over := plan.WindowMeasure{Partition: b.exprs(e.Over.PartitionBy, inside)}
	for _, order := range e.Over.OrderBy {
		over.Sort = append(over.Sort, sortKey(order, b.expr(order.Expr, inside)))
	}
	over.Frame = b.frame(e, over.Sort)
	result, err := function.Analytic(b.use(e, inside), func(measure plan.Measure) plan.Expr {
		over.Measure = measure
		return s.windows.add(over)
	})
	check(e, err)
	return result
}

func (b *binder) frame(e *syntax.Call, order []plan.SortKey) string {
	start, end := e.Over.Start, e.Over.End
	switch {
	case e.Over.Unit == "":
		return ""
	case start.Side > end.Side, start.Side > 0 && start.Distance == nil, end.Side < 0 && end.Distance == nil:
		fail(e, fault.Invalid, "the window's frame ends before it starts")
	case e.Over.Unit == "RANGE" && (start.Distance != nil || end.Distance != nil) && (len(order) != 1 || !order[0].Expr.Type().IsExact()):
		fail(e, fault.Invalid, "a RANGE with a distance needs one integer or decimal in ORDER BY")
	}
	return e.Over.Unit + " BETWEEN " + b.frameBound(start) + " AND " + b.frameBound(end)
}

func (b *binder) frameBound(bound syntax.Bound) string {
	distance := "UNBOUNDED"
	if bound.Distance != nil {
		distance = fmt.Sprint(b.count(bound.Distance))
	}
	return [...]string{distance + " PRECEDING", "CURRENT ROW", distance + " FOLLOWING"}[bound.Side+1]
}
