package cube

import (
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

func sumType(term plan.Expr) types.Type {
	return function.MeasureType(plan.Measure{Primitive: plan.Sum, Arg: term})
}

func aggregated(input plan.Node, groups []plan.Expr, measures ...plan.Measure) *plan.Aggregate {
	aggregate := &plan.Aggregate{Input: input, Groups: groups, Measures: measures, Output: plan.NewProject(nil, groups...).Output}
	for _, measure := range measures {
		aggregate.Output = append(aggregate.Output, &plan.Column{Name: string(measure.Primitive), Of: function.MeasureType(measure)})
	}
	return aggregate
}

// summed groups a relation and sums terms.
func summed(input plan.Node, groups, terms []plan.Expr) plan.Node {
	measures := make([]plan.Measure, len(terms))
	for i, term := range terms {
		measures[i] = plan.Measure{Primitive: plan.Sum, Arg: term}
	}
	return aggregated(input, groups, measures...)
}

// merged adds up cells that have the same first columns, and drops those in which all sums have come to nothing.
func merged(cells plan.Node, width int) plan.Node {
	columns := plan.Exprs(cells.Columns())
	sums := summed(cells, columns[:width], columns[width:])
	return &plan.Filter{Input: sums, Predicate: function.AnyNonZero(plan.Exprs(sums.Columns()[width:])...)}
}

func filtered(input plan.Node, conjuncts []plan.Expr) plan.Node {
	if len(conjuncts) == 0 {
		return input
	}
	return &plan.Filter{Input: input, Predicate: function.And(conjuncts...)}
}

// union puts relations in a row, under the given columns.
func union(output []*plan.Column, inputs ...plan.Node) plan.Node {
	if len(inputs) == 1 {
		return &plan.Project{Input: inputs[0], Output: output, Exprs: plan.Exprs(inputs[0].Columns())}
	}
	return &plan.SetOperation{Kind: plan.UnionAll, Inputs: inputs, Output: output}
}

// like returns new columns of the types of others.
func like(columns []*plan.Column) []*plan.Column {
	return plan.NewProject(nil, plan.Exprs(columns)...).Output
}

// sameValues tests two lists for equality, as groups are.
func sameValues(a, b []plan.Expr) plan.Expr {
	tests := []plan.Expr{&plan.Literal{Of: types.Of(types.Boolean), Value: types.NewBool(true)}}
	for i := range a {
		test, _ := function.Call("<=>", a[i], b[i])
		tests = append(tests, test)
	}
	return function.And(tests...)
}
