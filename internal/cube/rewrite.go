package cube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

var (
	errOwnWrites = errors.New("this transaction has written to its table")
	errLarger    = errors.New("a smaller one covers the query")
	errShape     = errors.New("the query does not aggregate its table alone")
)

// Rewrite is a plan that reads cubes wherever they cover an aggregate. It must be released.
type Rewrite struct {
	Root plan.Node
	// Cubes names those that it reads.
	Cubes []catalog.Name
	// outcomes has nil for each cube that is read, and otherwise why it is not.
	outcomes map[*cube]error
	members  []member
	pinned   []version
}

// Rewrite replaces the aggregates of a plan that cubes can answer in a
// transaction. general keeps it from adding up cells in Go.
func (s *Set) Rewrite(ctx context.Context, transaction *txn.Transaction, root plan.Node, general bool) *Rewrite {
	r := &Rewrite{members: *s.members.Load()}
	r.Root = plan.Rewrite(root, func(node plan.Node) plan.Node {
		aggregate, ok := node.(*plan.Aggregate)
		if !ok {
			return nil
		}
		var answer plan.Node
		for _, m := range r.matches(aggregate, transaction) {
			if answer != nil {
				r.note(m.cube, errLarger)
				continue
			}
			v, err := m.cube.at(ctx, transaction.Snapshot())
			if r.note(m.cube, err); err == nil {
				r.pinned, answer = append(r.pinned, v), m.answer(v, aggregate.Output, general)
				if !slices.Contains(r.Cubes, m.name) {
					r.Cubes = append(r.Cubes, m.name)
				}
			}
		}
		return answer
	})
	return r
}

// Release lets go of the cubes' versions, once the plan has run.
func (r *Rewrite) Release() {
	for _, v := range r.pinned {
		v.release()
	}
}

func (r *Rewrite) note(c *cube, outcome error) {
	if r.outcomes == nil {
		r.outcomes = map[*cube]error{}
	}
	if earlier, noted := r.outcomes[c]; !noted || earlier != nil {
		r.outcomes[c] = outcome
	}
}

// Skipped says, for each cube of the plan's tables that it does not read, why not.
func (r *Rewrite) Skipped() []string {
	var lines []string
	for _, m := range r.members {
		reason, noted := r.outcomes[m.cube]
		if !noted && plan.Any(r.Root, func(scan *plan.Scan) bool { return scan.Table.ID == m.table.ID }) {
			reason = errShape
		}
		if reason != nil {
			lines = append(lines, fmt.Sprintf("skipped %s: %v", m.name, reason))
		}
	}
	slices.Sort(lines)
	return lines
}

// matches returns the ways in which cubes cover an aggregate, cheapest first.
func (r *Rewrite) matches(aggregate *plan.Aggregate, transaction *txn.Transaction) []*match {
	scan := scanUnder(aggregate)
	var matches []*match
	for _, m := range r.members {
		if scan == nil || slices.Contains(scan.Ordinals, plan.RowID) || m.table.ID != scan.Table.ID {
			continue
		}
		found, err := m.match(aggregate)
		if err == nil && transaction.Wrote(m.table.ID) {
			err = errOwnWrites
		}
		if err != nil {
			r.note(m.cube, err)
			continue
		}
		found.name = catalog.Name{Database: m.stored.Database, Name: m.stored.Name}
		matches = append(matches, found)
	}
	if len(matches) > 1 {
		for _, m := range matches {
			m.size = m.cube.size()
		}
		slices.SortStableFunc(matches, func(a, b *match) int { return cmp.Compare(a.size, b.size) })
	}
	return matches
}

// match is an aggregate restated over a cube's cells.
type match struct {
	cube *cube
	name catalog.Name
	size int64
	// filter and groups are over dimensions, which stand for those of the cube.
	dimensions     []*plan.Column
	filter, groups []plan.Expr
	// terms lists the cube's terms that are needed, the row count first.
	terms    []int
	measures []finisher
}

// finisher computes a measure from some of a match's terms.
type finisher struct {
	finish func(sums []plan.Expr) plan.Expr
	terms  []int
}

func (c *cube) match(aggregate *plan.Aggregate) (*match, error) {
	wanted, err := c.flatten(aggregate)
	if err != nil {
		return nil, err
	}
	for _, conjunct := range c.filter {
		if indexOf(wanted.filter, conjunct) < 0 {
			return nil, fmt.Errorf("it has only the rows where %s", plan.Text(conjunct))
		}
	}
	m := &match{cube: c, terms: []int{0}}
	for _, dimension := range c.dimensions {
		m.dimensions = append(m.dimensions, plan.NewColumn(dimension))
	}
	rest := slices.DeleteFunc(wanted.filter, func(conjunct plan.Expr) bool { return indexOf(c.filter, conjunct) >= 0 })
	if m.filter, err = m.overDimensions(rest); err != nil {
		return nil, err
	}
	if m.groups, err = m.overDimensions(wanted.groups); err != nil {
		return nil, err
	}
	for _, measure := range wanted.measures {
		if !m.addMeasure(measure) {
			return nil, fmt.Errorf("it does not keep %s", measure)
		}
	}
	return m, nil
}

func (m *match) overDimensions(exprs []plan.Expr) (restated []plan.Expr, err error) {
	for _, e := range exprs {
		restated = append(restated, plan.Substitute(e, func(part plan.Expr) plan.Expr {
			if _, constant := part.(*plan.Literal); constant {
				return part
			}
			if at := indexOf(m.cube.dimensions, part); at >= 0 {
				return m.dimensions[at]
			}
			if column, ok := part.(*plan.Column); ok && (column == newerColumn || slices.Contains(m.cube.base, column)) {
				err = fmt.Errorf("%s is not one of its dimensions", column.Name)
			}
			return nil
		}))
	}
	return restated, err
}

func (m *match) addMeasure(measure plan.Measure) bool {
	partial, ok := m.cube.partial(measure)
	f := finisher{finish: partial.Finish}
	for _, term := range partial.Terms {
		kept := indexOf(m.cube.terms, term)
		if kept < 0 {
			return false
		}
		if !slices.Contains(m.terms, kept) {
			m.terms = append(m.terms, kept)
		}
		f.terms = append(f.terms, slices.Index(m.terms, kept))
	}
	m.measures = append(m.measures, f)
	return ok
}

// answer returns the plan that gives the aggregate's output from a version of the cube.
func (m *match) answer(v version, output []*plan.Column, general bool) plan.Node {
	var sums plan.Node
	if !general && len(v.parts) == 0 {
		sums = m.addUpNow(v.cells, output)
	}
	if sums == nil {
		sums = m.addUpLater(v)
	}
	columns := plan.Exprs(sums.Columns())
	exprs := slices.Clone(columns[:len(m.groups)])
	for _, measure := range m.measures {
		args := make([]plan.Expr, len(measure.terms))
		for i, term := range measure.terms {
			args[i] = columns[len(m.groups)+term]
		}
		exprs = append(exprs, measure.finish(args))
	}
	return &plan.Project{Input: sums, Output: output, Exprs: exprs}
}

// addUpNow rolls the cells up in Go. It returns nil where that cannot be done,
// or fails, perhaps on the value of a row that is long gone.
func (m *match) addUpNow(input cells, output []*plan.Column) plan.Node {
	r := rollUp{filters: m.derive(m.filter), groups: m.derive(m.groups), terms: m.terms}
	if r.filters == nil || r.groups == nil {
		return nil
	}
	sums, err := r.run(input)
	if err != nil {
		return nil
	}
	node := &plan.Rows{Origin: "cube " + m.cube.name}
	for _, group := range output[:len(m.groups)] {
		node.Output = append(node.Output, plan.NewColumn(group))
	}
	for _, term := range m.terms {
		node.Output = append(node.Output, &plan.Column{Name: "partial", Of: sumType(m.cube.terms[term])})
	}
	node.Rows = types.NewRows(sums.len(), len(node.Output))
	for i, row := range node.Rows {
		sums.read(i, row)
	}
	if len(m.groups) == 0 && sums.len() == 0 {
		node.Rows = types.NewRows(1, len(node.Output))
	}
	return node
}

// derive compiles expressions that each depend on one dimension; nil if one does not.
func (m *match) derive(exprs []plan.Expr) []derived {
	list := make([]derived, len(exprs))
	for i, e := range exprs {
		at := slices.IndexFunc(m.dimensions, func(dimension *plan.Column) bool {
			return plan.Contains(e, func(part plan.Expr) bool { return part == dimension })
		})
		if at < 0 {
			return nil
		}
		if list[i] = (derived{dimension: at, of: e.Type()}); e != m.dimensions[at] || e.Type().Kind == types.Boolean {
			if list[i].compute = function.Compile(e, m.dimensions[at:at+1]); list[i].compute == nil {
				return nil
			}
		}
	}
	return list
}

// addUpLater leaves the roll-up to the executor.
func (m *match) addUpLater(v version) plan.Node {
	input := m.cube.relations(v)
	// An expression that can fail must not meet the cells of rows that are gone.
	if slices.ContainsFunc(slices.Concat(m.filter, m.groups), function.CanFail) {
		input = m.cube.merged(input)
	}
	columns, width := input.Columns(), len(m.dimensions)
	renamed := &plan.Project{Input: input, Output: slices.Concat(m.dimensions, columns[width:]), Exprs: plan.Exprs(columns)}
	terms := make([]plan.Expr, len(m.terms))
	for i, term := range m.terms {
		terms[i] = columns[width+term]
	}
	sums := summed(filtered(renamed, m.filter), m.groups, terms)
	if len(m.groups) == 0 {
		return sums
	}
	return &plan.Filter{Input: sums, Predicate: function.AnyNonZero(sums.Columns()[len(m.groups)])}
}
