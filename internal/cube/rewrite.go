package cube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/sql/eval"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
)

var (
	errOwnWrites = errors.New("this transaction has written to one of its tables")
	errLarger    = errors.New("a smaller one covers the query")
	errManySets  = errors.New("so many grouping sets and distinct aggregates are cheaper to compute from the tables")
	errPast      = errors.New("the query reads the past")
	errUnused    = errors.New("the query does not aggregate its tables")
)

// maxReadings bounds those of one aggregate that the executor has to finish.
const maxReadings = 12

// Rewrite is a plan that reads materialized views wherever they cover it. It must be released.
type Rewrite struct {
	Root plan.Node
	// Cubes names those that it reads.
	Cubes []catalog.Name

	ctx         context.Context
	transaction *txn.Transaction
	general     bool
	hidden      func(catalog.Name) bool
	members     []*member
	// outcomes has nil for each view that is read, and otherwise why it is not.
	outcomes map[*member]error
	original plan.Node
	pinned   []*part
}

// Rewrite replaces the parts of a plan that views can answer in a transaction. general keeps it from finishing the work in Go.
// hidden, which is for a plan that will be shown, reports the views that it must not tell of.
func (s *Set) Rewrite(ctx context.Context, transaction *txn.Transaction, root plan.Node, general bool, hidden func(catalog.Name) bool) *Rewrite {
	r := &Rewrite{Root: root, ctx: ctx, transaction: transaction, general: general, hidden: hidden, members: *s.members.Load(), original: root}
	if len(r.members) > 0 {
		r.Root = plan.Rewrite(root, r.replace)
	}
	return r
}

func (r *Rewrite) replace(node plan.Node) (replaced plan.Node) {
	if aggregate, ok := node.(*plan.Aggregate); ok {
		if answered := r.fromCubes(aggregate); answered != nil {
			return plan.Rewrite(answered, r.replace) // for its subqueries
		}
	}
	for _, m := range r.members {
		if m.result != nil && replaced == nil && m.result.resembles(node) && !r.hides(m) {
			var err error
			replaced, err = m.result.replace(node, m.stored, r.transaction)
			r.note(m, err)
		}
	}
	return replaced
}

func (r *Rewrite) hides(m *member) bool { return r.hidden != nil && r.hidden(m.stored.FullName()) }

// Release lets go of what the plan reads, once it has run.
func (r *Rewrite) Release() { releaseAll(r.pinned) }

// Count notes a hit for each view that the plan reads.
func (r *Rewrite) Count() {
	for m, outcome := range r.outcomes {
		if outcome == nil {
			m.hits.Add(1)
		}
	}
}

func (r *Rewrite) note(m *member, outcome error) {
	if r.outcomes == nil {
		r.outcomes = map[*member]error{}
	}
	if earlier, noted := r.outcomes[m]; noted && earlier == nil {
		return
	}
	if r.outcomes[m] = outcome; outcome == nil {
		r.Cubes = append(r.Cubes, m.stored.FullName())
	}
}

// Explain says, for each view of the plan's tables that it does not read, why not. It also names the refreshed ones that it does.
func (r *Rewrite) Explain() []string {
	var lines []string
	for _, m := range r.members {
		if r.hides(m) {
			continue
		}
		reason, noted := r.outcomes[m]
		if !noted && plan.Reads(r.original, m.reads) {
			if reason = errUnused; m.cube == nil {
				reason = errOtherQuery
			}
		}
		if reason != nil {
			lines = append(lines, fmt.Sprintf("skipped %s: %v", m.stored.Name, reason))
		} else if noted && m.cube == nil {
			lines = append(lines, fmt.Sprintf("cube %s is read as it was refreshed, which is exact", m.stored.Name))
		}
	}
	slices.Sort(lines)
	return lines
}

// candidate is a cube that covers a query, at the cost of reading so many cells.
type candidate struct {
	*member
	match *match
	cost  int64
}

// fromCubes returns an aggregate's rows from the cheapest cube that can give them; nil if none can.
func (r *Rewrite) fromCubes(aggregate *plan.Aggregate) (answered plan.Node) {
	var tables []*catalog.Table
	plan.EachScan(aggregate, func(scan *plan.Scan) { tables = append(tables, scan.Table) })
	flat, unfit := flatten(aggregate)
	var candidates []candidate
	for _, m := range r.members {
		if m.cube == nil || !slices.ContainsFunc(tables, m.reads) {
			continue
		}
		found, err := candidate{member: m}, unfit
		if err == nil {
			found.match, err = m.cube.match(flat)
		}
		if err == nil {
			_, found.cost, err = m.cube.answers(found.match, m.cube.outline())
		}
		if err == nil && slices.ContainsFunc(m.cube.links, func(l *link) bool { return r.transaction.Wrote(l.Table.ID) }) {
			err = errOwnWrites
		}
		if err != nil {
			r.note(m, err)
		} else {
			candidates = append(candidates, found)
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.cost, b.cost) })
	for _, found := range candidates {
		err := errLarger
		if answered == nil {
			answered, err = r.read(found, aggregate.Output)
		}
		r.note(found.member, err)
	}
	return answered
}

// outline returns the cuboids for planning alone. Those of a cube that is not built yet are empty.
func (c *cube) outline() []view {
	if views := c.published.Load().cuboids; views != nil {
		return views
	}
	views := make([]view, len(c.grains))
	for i, g := range c.grains {
		views[i].of = c.set.newCuboid(c.definition, g, true)
	}
	return views
}

// answers plans for each of a match's grouping sets.
func (d *definition) answers(m *match, cuboids []view) (answers []*answer, cost int64, err error) {
	for _, set := range m.everySet() {
		a, cells, err := d.answer(m, set, cuboids)
		if err != nil {
			return nil, 0, err
		}
		answers, cost = append(answers, a), cost+cells
	}
	return answers, cost, nil
}

func (r *Rewrite) read(found candidate, output []*plan.Column) (answered plan.Node, err error) {
	c, snapshot := found.cube, r.transaction.Snapshot()
	if err := c.reach(r.ctx, snapshot); err != nil {
		return nil, err
	}
	attempt := func(cuboids []view) error {
		rd := reader{cuboids: cuboids, name: found.stored.Name, hidden: r.hides(found.member), general: r.general}
		defer func() { r.pinned = append(r.pinned, rd.pinned...) }()
		answers, _, err := c.answers(found.match, cuboids)
		sets, readings := make([]plan.Node, len(answers)), 0
		for i := 0; i < len(answers) && err == nil; i++ {
			var rows *plan.Project
			readings += len(answers[i].readings)
			if rows, err = rd.plan(answers[i]); err == nil {
				sets[i] = widened(rows, found.match.everySet()[i], output[:len(found.match.groups)])
			}
		}
		if err != nil {
			return err
		}
		// The executor would need memory for each reading at once.
		if all := union(output, sets...); readings <= maxReadings || eval.Compile(all) != nil {
			answered = all
			return nil
		}
		return errManySets
	}
	if err = c.read(snapshot, attempt); errors.Is(err, errExhausted) {
		if err = c.refill(r.ctx, snapshot); err == nil {
			err = c.read(snapshot, attempt)
		}
	}
	return answered, err
}

// widened gives the rows of a grouping set NULL for each group that it lacks.
func widened(rows *plan.Project, set []int, groups []*plan.Column) plan.Node {
	exprs := make([]plan.Expr, len(groups))
	for i, group := range groups {
		if exprs[i] = (&plan.Literal{Of: group.Of}); slices.Contains(set, i) {
			exprs[i] = rows.Exprs[slices.Index(set, i)]
		}
	}
	return plan.NewProject(rows.Input, append(exprs, rows.Exprs[len(set):]...)...)
}
