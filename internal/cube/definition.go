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
)

// maxCuboids is how many of its grouping sets a cube keeps, beside those that no other contains.
const maxCuboids = 16

// definition says how the rows of some tables become a cube's cells. It has the schemas
// of when it was made, and outlives changes to the columns that it does not read.
//
// A joined row gives a record: its dimensions, the operands of its extremes, and its terms.
type definition struct {
	// links are the tables in the order of their joins. The first has the facts.
	links []*link
	// base has the columns of all the links. The expressions below are over it.
	base []*plan.Column
	// filter is what a joined row must meet. conditions is the same for a query, but for the equalities that equal stands for.
	filter, conditions []plan.Expr
	equal              map[*plan.Column]plan.Expr

	dimensions, operands []plan.Expr
	// terms are summed in each cell. The first counts rows.
	terms    []plan.Expr
	extremes []extreme
	grains   []grain
}

// extreme is a min or a max of one of the operands.
type extreme struct {
	primitive plan.Primitive
	operand   int
}

// grain says what a cuboid groups by. One that is only for the distinct values of its last dimension just counts rows.
type grain struct {
	dimensions []int
	distinct   bool
}

func refusal(format string, args ...any) error {
	return fault.New(fault.Unsupported, "this materialized view needs a REFRESH clause, as it cannot be maintained incrementally: "+format, args...)
}

// Maintainable returns why a view cannot be a cube; nil if it can.
func Maintainable(view *catalog.View, in *catalog.Catalog) error {
	_, err := define(view, in, func(*catalog.Table) int64 { return 0 })
	return err
}

// define takes the sizes of the tables, which may decide which has the facts.
func define(view *catalog.View, in *catalog.Catalog, size func(*catalog.Table) int64) (_ *definition, err error) {
	defer function.RecoverRefusal(&err)
	query, err := bind.Cube(view, in)
	if err != nil {
		return nil, err
	}
	flat, err := shapeOf(query.Root)
	if err != nil {
		return nil, refusal("%v", err)
	}
	d := &definition{filter: flat.filter, terms: []plan.Expr{function.Integer(1)}}
	if err := d.link(flat, size); err != nil {
		return nil, refusal("%v", err)
	}
	d.equal = classesOf(d.filter, d.base)
	for _, condition := range d.filter {
		if _, _, ok := twins(condition); !ok {
			d.conditions = append(d.conditions, substituted(condition, d.equal))
		}
	}
	distinct, err := d.addMeasures(flat.measures)
	if err != nil {
		return nil, refusal("%v", err)
	}
	d.addGrains(flat, distinct)
	if slices.ContainsFunc(d.dimensions, func(e plan.Expr) bool { return !e.Type().IsScalar() && !e.Type().IsSketch() }) {
		return nil, refusal("it can group only by numbers, strings and times")
	}
	return d, nil
}

// shapeOf returns the shape of the aggregate that all of a plan's tables are under.
func shapeOf(root plan.Node) (flat *shape, err error) {
	err = errors.New("it has no GROUP BY or aggregate")
	plan.Any(root, func(aggregate *plan.Aggregate) bool { flat, err = flatten(aggregate); return err == nil })
	if errors.Is(err, errShape) {
		return nil, errors.New("it must aggregate tables under inner and left joins")
	} else if err != nil {
		return nil, err
	}
	scans := 0
	if plan.EachScan(root, func(*plan.Scan) { scans++ }); scans > len(flat.sources) {
		return nil, errors.New("it reads a table in a subquery or a UNION")
	}
	exprs := slices.Concat(flat.filter, flat.groups)
	for _, measure := range flat.measures {
		exprs = append(exprs, measure.Args()...)
	}
	if slices.ContainsFunc(exprs, func(e plan.Expr) bool {
		return plan.Contains(e, func(part plan.Expr) bool { _, ok := part.(*plan.Subquery); return ok })
	}) {
		return nil, errors.New("it has a subquery")
	}
	return flat, nil
}

// addMeasures returns the expressions whose distinct values are needed.
func (d *definition) addMeasures(measures []plan.Measure) (distinct []plan.Expr, err error) {
	for _, measure := range measures {
		if measure.Arg != nil {
			measure.Arg = substituted(measure.Arg, d.equal)
		}
		partial, additive := d.partial(measure)
		switch kind := extremeOf(measure); {
		case additive:
			for _, term := range partial.Terms {
				place(&d.terms, term)
			}
		case kind != "":
			if wanted := (extreme{kind, place(&d.operands, measure.Arg)}); !slices.Contains(d.extremes, wanted) {
				d.extremes = append(d.extremes, wanted)
			}
		case overValues(measure):
			place(&distinct, measure.Arg)
		case measure.Primitive != plan.Grouping:
			return nil, fmt.Errorf("a deleted row cannot be taken out of %s", measure)
		}
	}
	return distinct, nil
}

// extremeOf returns Min or Max for a measure that one of them can give, and otherwise "".
func extremeOf(measure plan.Measure) plan.Primitive {
	switch {
	case measure.Arg == nil || !measure.Arg.Type().IsScalar() || len(measure.More) > 0:
	case measure.Primitive == plan.Min || measure.Primitive == plan.Max:
		return measure.Primitive
	case measure.Primitive == "any_value":
		return plan.Min
	}
	return ""
}

// overValues reports whether a measure depends only on which values its argument has, and not on how often, nor on NULL.
func overValues(measure plan.Measure) bool {
	return (measure.Distinct || extremeOf(measure) != "") && measure.Order == nil && (measure.Primitive != "list" || measure.IgnoreNulls) &&
		!slices.ContainsFunc(measure.More, func(e plan.Expr) bool { _, constant := e.(*plan.Literal); return !constant })
}

// addGrains chooses the cuboids. Each knows which left joins found a match, so that it serves the inner join too.
func (d *definition) addGrains(flat *shape, distinct []plan.Expr) {
	var always []int
	for _, l := range d.links {
		if l.left {
			always = append(always, place(&d.dimensions, l.unmatched()))
		}
	}
	sets := slices.SortedStableFunc(slices.Values(flat.everySet()), func(a, b []int) int { return len(a) - len(b) })
	for i, set := range sets {
		contained := func(larger []int) bool {
			return !slices.ContainsFunc(set, func(group int) bool { return !slices.Contains(larger, group) })
		}
		if i >= maxCuboids && slices.ContainsFunc(sets[i+1:], contained) {
			continue
		}
		chosen := slices.Clone(always)
		for _, group := range set {
			chosen = append(chosen, place(&d.dimensions, substituted(flat.groups[group], d.equal)))
		}
		d.addGrain(chosen, false)
		// The values of a coarser set are those of a finer one.
		for _, value := range distinct {
			if !slices.ContainsFunc(sets[i+1:], contained) {
				d.addGrain(append(slices.Clip(chosen), place(&d.dimensions, value)), true)
			}
		}
	}
}

func (d *definition) addGrain(dimensions []int, distinct bool) {
	dimensions = slices.Compact(slices.Sorted(slices.Values(dimensions)))
	if !slices.ContainsFunc(d.grains, func(g grain) bool { return slices.Equal(g.dimensions, dimensions) && (distinct || !g.distinct) }) {
		d.grains = append(d.grains, grain{dimensions, distinct})
	}
}

func upTo(count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func chosen[T any](list []T, places []int) []T {
	items := make([]T, len(places))
	for i, at := range places {
		items[i] = list[at]
	}
	return items
}

// partial is a measure's partial form, which counts rows where it would count values that cannot be NULL.
func (d *definition) partial(measure plan.Measure) (function.Partial, bool) {
	partial, ok := function.PartialOf(measure)
	if ok && partial.Of != nil && !function.Nullable(partial.Of, d.nullable) {
		partial.Terms[0] = d.terms[0]
	}
	return partial, ok
}

func (d *definition) nullable(column *plan.Column) bool {
	return !slices.ContainsFunc(d.links, func(l *link) bool {
		at := slices.Index(l.Output, column)
		return at >= 0 && !l.left && l.Table.Columns[l.Ordinals[at]].NotNull
	})
}

// fits reports whether a definition reads the same stored values as when it was made, given one of the same view now.
func (d *definition) fits(now *definition) bool {
	return !slices.ContainsFunc(d.links, func(was *link) bool {
		return !slices.ContainsFunc(now.links, func(l *link) bool {
			return l.Table.ID == was.Table.ID && slices.EqualFunc(chosen(was.Table.Columns, was.Ordinals), chosen(l.Table.Columns, l.Ordinals), func(a, b catalog.Column) bool {
				return a.ID == b.ID && a.Type == b.Type && a.NotNull == b.NotNull
			})
		})
	})
}
