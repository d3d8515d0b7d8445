package cube

import (
	"fmt"
	"slices"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// match is a query over a definition's columns, without what the definition's own joins and filter take care of.
type match struct {
	shape
	// unread are the query's columns that the definition lacks.
	unread []*plan.Column
}

func (d *definition) match(query *shape) (*match, error) {
	for _, s := range query.sources {
		if !slices.ContainsFunc(d.links, func(l *link) bool { return l.Table.ID == s.Table.ID }) {
			return nil, fmt.Errorf("it does not join %s", s.Table.Name)
		}
	}
	budget := maxPairings
	return d.pair(query, make([]*link, 0, len(query.sources)), &budget)
}

// maxPairings bounds the ways in which the uses of one table are tried against each other.
const maxPairings = 64

// pair tries each link for each of the sources that do not have one yet.
func (d *definition) pair(query *shape, links []*link, budget *int) (matched *match, err error) {
	if len(links) == len(query.sources) {
		*budget--
		return d.restate(query, links)
	}
	next := query.sources[len(links)]
	err = fmt.Errorf("it does not join %s so often", next.Table.Name)
	for _, l := range d.links {
		if l.Table.ID == next.Table.ID && !slices.Contains(links, l) && *budget > 0 {
			if matched, err = d.pair(query, append(links, l), budget); err == nil {
				break
			}
		}
	}
	return matched, err
}

// restate is match for one pairing of the query's sources with links.
func (d *definition) restate(query *shape, links []*link) (*match, error) {
	columns, matched := map[*plan.Column]plan.Expr{}, &match{sets: query.sets}
	for i, s := range query.sources {
		for at, column := range s.Output {
			id, l := s.Table.Columns[s.Ordinals[at]].ID, links[i]
			if own := slices.IndexFunc(l.Ordinals, func(ordinal int) bool { return l.Table.Columns[ordinal].ID == id }); own >= 0 {
				columns[column] = l.Output[own]
			} else {
				matched.unread = append(matched.unread, column)
			}
		}
	}
	translated := func(exprs []plan.Expr) (list []plan.Expr) {
		for _, e := range exprs {
			list = append(list, substituted(e, columns))
		}
		return list
	}
	filter := translated(query.filter)
	for _, l := range d.links {
		var err error
		switch at := slices.Index(links, l); {
		case at < 0 && (!l.left || !l.unique):
			err = fmt.Errorf("its join with %s may drop or repeat rows", l.Table.Name)
		case at < 0 || !l.left && !query.sources[at].left:
		case !l.left:
			err = fmt.Errorf("it has only the rows that have a match in %s", l.Table.Name)
		case !query.sources[at].left:
			filter, err = l.asInner(filter)
		case !sameConditions(translated(query.sources[at].on), l.on):
			err = fmt.Errorf("it joins %s on another condition", l.Table.Name)
		}
		if err != nil {
			return nil, err
		}
	}
	var err error
	if matched.filter, err = d.residue(filter); err != nil {
		return nil, err
	}
	for _, group := range translated(query.groups) {
		matched.groups = append(matched.groups, substituted(group, d.equal))
	}
	for _, measure := range query.measures {
		args := translated(measure.Args())
		for i := range args {
			args[i] = substituted(args[i], d.equal)
			measure.Arg, measure.More = args[0], args[1:]
		}
		matched.measures = append(matched.measures, measure)
	}
	return matched, nil
}

func sameConditions(a, b []plan.Expr) bool {
	lacks := func(list []plan.Expr) func(plan.Expr) bool {
		return func(e plan.Expr) bool { return indexOf(list, e) < 0 }
	}
	return !slices.ContainsFunc(a, lacks(b)) && !slices.ContainsFunc(b, lacks(a))
}

// asInner replaces the conditions of a left join, in the filter of a query that makes it an inner one, by a test for a match.
func (l *link) asInner(filter []plan.Expr) ([]plan.Expr, error) {
	if slices.ContainsFunc(l.on, func(condition plan.Expr) bool { return indexOf(filter, condition) < 0 }) {
		return nil, fmt.Errorf("it joins %s on another condition", l.Table.Name)
	}
	matched, err := function.Call("not", l.unmatched())
	return append(slices.DeleteFunc(filter, func(condition plan.Expr) bool { return indexOf(l.on, condition) >= 0 }), matched), err
}

// residue returns the conditions of a query that the definition's leave to be applied. It fails unless they imply those.
func (d *definition) residue(filter []plan.Expr) (rest []plan.Expr, err error) {
	equal := classesOf(filter, d.base)
	for _, condition := range d.filter {
		if a, b, ok := twins(condition); ok && (equal[a] == nil || equal[a] != equal[b]) {
			return nil, fmt.Errorf("it has only the rows where %s", plan.Text(condition))
		}
	}
	for _, condition := range filter {
		if a, b, ok := twins(condition); !ok || d.equal[a] == nil || d.equal[a] != d.equal[b] {
			rest = append(rest, substituted(condition, d.equal))
		}
	}
	for _, condition := range d.conditions {
		if indexOf(rest, condition) < 0 && !implied(condition, rest) {
			return nil, fmt.Errorf("it has only the rows where %s", plan.Text(condition))
		}
	}
	return slices.DeleteFunc(rest, func(condition plan.Expr) bool { return indexOf(d.conditions, condition) >= 0 }), nil
}

// implied reports whether a comparison with constants holds for all the values that other conditions leave.
func implied(condition plan.Expr, others []plan.Expr) bool {
	call, ok := condition.(*plan.Call)
	if !ok || len(call.Args) == 0 {
		return false
	}
	operand, value := call.Args[0], plan.NewColumn(call.Args[0])
	holds := function.Compile(plan.NewCall(call.Function, call.Of, slices.Concat([]plan.Expr{value}, call.Args[1:])...), []*plan.Column{value})
	wanted, given := plan.ExtentOf(operand, condition), plan.ExtentOf(operand, others...)
	values := given.Values
	switch {
	case holds == nil:
		return false
	case values == nil && wanted.First.Valid && given.First.Valid:
		values = []types.Value{given.First}
	case values == nil && wanted.Last.Valid && given.Last.Valid:
		values = []types.Value{given.Last}
	}
	return values != nil && !slices.ContainsFunc(values, func(v types.Value) bool { met, err := holds(types.Row{v}); return err != nil || !met.True() })
}

// restater spells expressions over the dimensions of a cuboid.
type restater struct {
	// dimensions are the cuboid's, and columns stand for them.
	dimensions []plan.Expr
	columns    []*plan.Column
	// isOwn reports whether a column is one of the tables', and not an outer query's.
	isOwn func(*plan.Column) bool
	err   error
}

func (r *restater) exprs(list []plan.Expr) []plan.Expr {
	restated := make([]plan.Expr, len(list))
	for i, e := range list {
		restated[i] = plan.Substitute(e, r.part)
	}
	return restated
}

func (r *restater) part(e plan.Expr) plan.Expr {
	if _, constant := e.(*plan.Literal); constant {
		return e
	}
	if at := indexOf(r.dimensions, e); at >= 0 {
		return r.columns[at]
	}
	if column, ok := e.(*plan.Column); ok && r.isOwn(column) && r.err == nil {
		r.err = fmt.Errorf("%s is not one of its dimensions", column.Name)
	}
	for i, dimension := range r.dimensions {
		if coarser := function.OverPeriods(e, dimension, r.columns[i]); coarser != nil {
			return coarser
		}
	}
	return nil
}
