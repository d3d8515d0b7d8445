package cube

import (
	"errors"
	"fmt"
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// definition says how a table's rows become a cube's cells.
type definition struct {
	// table is the schema when the cube was built. The cube outlives changes to the columns that it does not read.
	table  *catalog.Table
	layout *types.Layout
	read   []catalog.Column
	// base has a column for each of the table's. The expressions below are over it.
	base       []*plan.Column
	filter     []plan.Expr
	dimensions []plan.Expr
	// terms are summed in each cell. The first counts rows.
	terms []plan.Expr
}

// newerColumn stands for any column that was added to a table after its cube was built.
var newerColumn = &plan.Column{Name: "a newer column"}

// sameInput reports whether two definitions read the same stored values.
func (d *definition) sameInput(other *definition) bool {
	return d.table.ID == other.table.ID && slices.EqualFunc(d.read, other.read, func(a, b catalog.Column) bool {
		return a.ID == b.ID && a.Type == b.Type && a.NotNull == b.NotNull
	})
}

func refusal(format string, args ...any) error {
	return fault.New(fault.Unsupported, "this materialized view is not supported: "+format, args...)
}

func define(stored *catalog.Cube, in *catalog.Catalog) (*definition, error) {
	query, err := bind.Cube(stored, in)
	if err != nil {
		return nil, err
	}
	var aggregate *plan.Aggregate
	plan.Any(query.Root, func(n *plan.Aggregate) bool { aggregate = n; return true })
	scans := 0
	plan.Any(query.Root, func(*plan.Scan) bool { scans++; return false })
	if aggregate == nil {
		return nil, refusal("it needs GROUP BY or an aggregate")
	}
	scan := scanUnder(aggregate)
	if scan == nil || scans > 1 {
		return nil, refusal("it must aggregate one table, without a join, a subquery or a UNION")
	}
	d := &definition{table: scan.Table, layout: scan.Table.Layout(), terms: []plan.Expr{function.Integer(1)}}
	for _, ordinal := range scan.Ordinals {
		d.read = append(d.read, d.table.Columns[ordinal])
	}
	for _, column := range d.table.Columns {
		d.base = append(d.base, &plan.Column{Name: column.Name, Of: column.Type})
	}
	flat, err := d.flatten(aggregate)
	if err != nil {
		return nil, refusal("%v", err)
	}
	d.filter, d.dimensions = flat.filter, flat.groups
	if slices.ContainsFunc(d.dimensions, func(e plan.Expr) bool { return !e.Type().IsScalar() }) {
		return nil, refusal("it can group only by numbers, strings and times")
	}
	for _, measure := range flat.measures {
		partial, ok := d.partial(measure)
		if !ok {
			return nil, refusal("it has %s, and can keep only count, sum and avg", measure)
		}
		for _, term := range partial.Terms {
			if indexOf(d.terms, term) < 0 {
				d.terms = append(d.terms, term)
			}
		}
	}
	return d, nil
}

func indexOf(list []plan.Expr, e plan.Expr) int {
	return slices.IndexFunc(list, func(item plan.Expr) bool { return plan.Same(item, e) })
}

// scanUnder returns the scan that an aggregate reads through only filters and projections.
func scanUnder(aggregate *plan.Aggregate) *plan.Scan {
	for node := aggregate.Input; ; {
		switch n := node.(type) {
		case *plan.Filter:
			node = n.Input
		case *plan.Project:
			node = n.Input
		case *plan.Shared:
			node = n.Input
		default:
			scan, _ := node.(*plan.Scan)
			return scan
		}
	}
}

// flat is an aggregate restated directly over a definition's base columns.
type flat struct {
	filter, groups []plan.Expr
	measures       []plan.Measure
}

// flattener inlines the columns of the nodes that it has passed.
type flattener struct {
	values map[*plan.Column]plan.Expr
	err    error
}

func (f *flattener) expr(e plan.Expr) plan.Expr {
	inlined := plan.Substitute(e, func(part plan.Expr) plan.Expr {
		column, _ := part.(*plan.Column)
		return f.values[column]
	})
	if plan.Size(inlined) > plan.MaxSize {
		f.err = errors.New("an expression is too large")
	}
	if f.err == nil && plan.Contains(inlined, func(part plan.Expr) bool {
		call, isCall := part.(*plan.Call)
		_, isSubquery := part.(*plan.Subquery)
		return isSubquery || isCall && call.Function.Volatile
	}) {
		f.err = fmt.Errorf("%s has a subquery or is not deterministic", plan.Text(inlined))
	}
	return inlined
}

func (d *definition) flatten(aggregate *plan.Aggregate) (flat, error) {
	if aggregate.Sets != nil {
		return flat{}, errors.New("the query has grouping sets")
	}
	f := flattener{values: map[*plan.Column]plan.Expr{}}
	var result flat
	var pass func(plan.Node)
	pass = func(node plan.Node) {
		switch n := node.(type) {
		case *plan.Scan:
			for i, ordinal := range n.Ordinals {
				f.values[n.Output[i]] = newerColumn
				if at := d.table.OrdinalOf(n.Table.Columns[ordinal].ID); at >= 0 {
					f.values[n.Output[i]] = d.base[at]
				}
			}
		case *plan.Shared:
			pass(n.Input)
		case *plan.Filter:
			pass(n.Input)
			result.filter = append(result.filter, plan.Conjuncts(f.expr(n.Predicate))...)
		case *plan.Project:
			pass(n.Input)
			for i, e := range n.Exprs {
				f.values[n.Output[i]] = f.expr(e)
			}
		}
	}
	pass(aggregate.Input)
	for _, group := range aggregate.Groups {
		result.groups = append(result.groups, f.expr(group))
	}
	for _, measure := range aggregate.Measures {
		if measure.Arg != nil {
			measure.Arg = f.expr(measure.Arg)
		}
		result.measures = append(result.measures, measure)
	}
	return result, f.err
}

// partial is a measure's partial form, which counts rows where it would count values that cannot be NULL.
func (d *definition) partial(measure plan.Measure) (function.Partial, bool) {
	partial, ok := function.PartialOf(measure)
	if ok && measure.Arg != nil && !function.Nullable(measure.Arg, d.nullable) {
		partial.Terms[0] = d.terms[0]
	}
	return partial, ok
}

func (d *definition) nullable(column *plan.Column) bool {
	ordinal := slices.Index(d.base, column)
	return ordinal < 0 || !d.table.Columns[ordinal].NotNull
}

// newColumns returns columns for a relation of cells: the dimensions, then the sums.
func (d *definition) newColumns() []*plan.Column {
	var columns []*plan.Column
	for _, dimension := range d.dimensions {
		columns = append(columns, &plan.Column{Name: plan.Text(dimension), Of: dimension.Type()})
	}
	for _, term := range d.terms {
		columns = append(columns, &plan.Column{Name: "sum of " + plan.Text(term), Of: sumType(term)})
	}
	return columns
}

func sumType(term plan.Expr) types.Type {
	return function.MeasureType(plan.Measure{Primitive: plan.Sum, Arg: term})
}

// summed groups a relation and sums terms.
func summed(input plan.Node, groups, terms []plan.Expr) plan.Node {
	aggregate := &plan.Aggregate{Input: input, Groups: groups}
	for _, group := range groups {
		aggregate.Output = append(aggregate.Output, plan.NewColumn(group))
	}
	for _, term := range terms {
		aggregate.Measures = append(aggregate.Measures, plan.Measure{Primitive: plan.Sum, Arg: term})
		aggregate.Output = append(aggregate.Output, &plan.Column{Name: plan.Text(term), Of: sumType(term)})
	}
	return aggregate
}

func filtered(input plan.Node, conjuncts []plan.Expr) plan.Node {
	if len(conjuncts) == 0 {
		return input
	}
	return &plan.Filter{Input: input, Predicate: function.And(conjuncts...)}
}

// cellsOf returns the cells of a relation that has the base columns.
func (d *definition) cellsOf(rows plan.Node) plan.Node {
	return summed(filtered(rows, d.filter), d.dimensions, d.terms)
}

// union joins relations of cells.
func (d *definition) union(inputs []plan.Node) plan.Node {
	if len(inputs) == 1 {
		return inputs[0]
	}
	return &plan.SetOperation{Kind: plan.UnionAll, Inputs: inputs, Output: d.newColumns()}
}

// merged adds up the cells that have the same dimensions, and drops those in which all sums have come to nothing.
func (d *definition) merged(cells plan.Node) plan.Node {
	columns, width := plan.Exprs(cells.Columns()), len(d.dimensions)
	sums := summed(cells, columns[:width], columns[width:])
	return &plan.Filter{Input: sums, Predicate: function.AnyNonZero(plan.Exprs(sums.Columns()[width:])...)}
}

// negated retracts cells.
func (d *definition) negated(cells plan.Node) plan.Node {
	exprs := plan.Exprs(cells.Columns())
	for i := len(d.dimensions); i < len(exprs); i++ {
		exprs[i], _ = function.Call("negative", exprs[i])
	}
	return plan.NewProject(cells, exprs...)
}
