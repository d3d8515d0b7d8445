package cube

import (
	"fmt"
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// link is a source at its place in a cube's joins.
type link struct {
	*source
	// Its keys, over its own columns, equal the probes, over those of earlier links. rest is what else a left join requires.
	keys, probes, rest []plan.Expr
	// unique is set if a probe finds at most one row.
	unique bool
	// sign is one more column: 1 for a row, -1 for one that is retracted, and NULL where a left join found none.
	sign *plan.Column
	// first is the place of its columns in the base, and layout unpacks a stored row there.
	first  int
	layout *types.Layout
}

func (l *link) unmatched() plan.Expr { return function.IsNull(l.sign) }

// link puts the sources in an order in which each is found by equalities with those before it.
func (d *definition) link(flat *shape, size func(*catalog.Table) int64) error {
	// Any inner source that reaches the others would be right for the facts, but only their changes are cheap.
	rank := func(s *source) []int64 {
		l := newLink(s, flat.filter, func(column *plan.Column) bool { return !s.has(column) })
		return []int64{types.NewBool(!l.unique).Int(), int64(len(l.keys)), size(s.Table)}
	}
	var err error
	for _, facts := range slices.SortedStableFunc(slices.Values(flat.sources), func(a, b *source) int { return slices.Compare(rank(b), rank(a)) }) {
		if !facts.left {
			if err = d.linkFrom(facts, flat); err == nil {
				break
			}
		}
	}
	return err
}

func (d *definition) linkFrom(facts *source, flat *shape) error {
	d.links, d.base = nil, nil
	known := func(column *plan.Column) bool { return slices.Contains(d.base, column) }
	d.add(newLink(facts, nil, known))
	for waiting := slices.DeleteFunc(slices.Clone(flat.sources), func(s *source) bool { return s == facts }); len(waiting) > 0; {
		at := slices.IndexFunc(waiting, func(s *source) bool {
			beyond := func(e plan.Expr) bool {
				return uses(e, func(column *plan.Column) bool { return !known(column) && !s.has(column) })
			}
			return newLink(s, flat.filter, known).keys != nil && !slices.ContainsFunc(s.on, beyond)
		})
		if at < 0 {
			return fmt.Errorf("%s is not joined by an equality", waiting[0].Table.Name)
		}
		d.add(newLink(waiting[at], flat.filter, known))
		waiting = slices.Delete(waiting, at, at+1)
	}
	return nil
}

func newLink(s *source, filter []plan.Expr, known func(*plan.Column) bool) *link {
	l := &link{source: s, sign: &plan.Column{Name: "a row of " + s.Table.Name, Of: types.Of(types.Int)}}
	only := func(e plan.Expr, allowed func(*plan.Column) bool) bool {
		return uses(e, allowed) && !uses(e, func(column *plan.Column) bool { return !allowed(column) })
	}
	if s.left {
		filter = s.on
	}
	for _, condition := range filter {
		key, probe, ok := equated(condition)
		if ok && only(probe, s.has) {
			key, probe = probe, key
		}
		if ok && only(key, s.has) && only(probe, known) {
			l.keys, l.probes = append(l.keys, key), append(l.probes, probe)
		} else if s.left {
			l.rest = append(l.rest, condition)
		}
	}
	l.unique = s.Table.Keyed() && !slices.ContainsFunc(s.Table.Key, func(ordinal int) bool {
		at := slices.Index(s.Ordinals, ordinal)
		return at < 0 || !slices.ContainsFunc(l.keys, func(key plan.Expr) bool { return function.Unwidened(key) == s.Output[at] })
	})
	return l
}

func (d *definition) add(l *link) {
	l.first, l.layout = len(d.base), l.Table.Layout()
	needed := 0
	for i := range l.layout.Slots {
		slot := &l.layout.Slots[i]
		if slot.Ordinal = slices.Index(l.Ordinals, slot.Ordinal); slot.Ordinal >= 0 {
			slot.Ordinal, needed = l.first+slot.Ordinal, i+1
		}
	}
	l.layout.Slots = l.layout.Slots[:needed]
	d.links, d.base = append(d.links, l), slices.Concat(d.base, l.Output, []*plan.Column{l.sign})
}

// versions returns some rows of the link's table, all with one sign, in new columns.
func (l *link) versions(rows txn.Rows, sign int64) plan.Node {
	columns := like(l.Output)
	scan := query.Versions(&plan.Scan{Table: l.Table, Output: columns, Ordinals: l.Ordinals}, rows)
	return plan.NewProject(scan, append(plan.Exprs(columns), &plan.Literal{Of: l.sign.Of, Value: types.NewInt(sign)})...)
}

// relation gives the link's own columns to a relation, or to several in a row.
func (l *link) relation(inputs ...plan.Node) plan.Node {
	return union(append(slices.Clip(l.Output), l.sign), inputs...)
}

func (l *link) all(snapshot *txn.Snapshot) txn.Rows {
	table := snapshot.Table(l.Table.ID)
	return txn.Rows{Table: table, IDs: table.Visible}
}

func (l *link) equalities() (conditions []plan.Expr) {
	for i, key := range l.keys {
		conditions = append(conditions, function.Equal(l.probes[i], key))
	}
	return conditions
}

// join joins the link's rows, in its own columns, to those of the links before it.
func (l *link) join(earlier, rows plan.Node, more ...plan.Expr) plan.Node {
	if earlier == nil {
		return rows
	}
	kind := plan.InnerJoin
	if l.left {
		kind = plan.LeftJoin
	}
	return &plan.Join{Kind: kind, Left: earlier, Right: rows, On: function.And(slices.Concat(l.equalities(), l.rest, more)...)}
}

// joinChanges is join for the difference between two snapshots, which changes gives in the link's own columns. It also returns the sign of each row.
func (l *link) joinChanges(earlier plan.Node, then, now *txn.Snapshot, changes func() plan.Node) (plan.Node, plan.Expr) {
	before, after := l.all(then), l.all(now)
	if !l.left {
		return l.join(earlier, changes()), l.sign
	}
	// A row may gain or lose its only match. So each that a changed key could match is joined twice: as it was, and as it is.
	matches := changes()
	if !l.unique {
		matches = l.relation(l.versions(before, -1), l.versions(after, 1))
	}
	side := plan.NewColumn(l.sign)
	sides := &plan.Rows{Output: []*plan.Column{side}, Rows: []types.Row{{types.NewInt(-1)}, {types.NewInt(1)}}}
	keys := plan.NewProject(changes(), l.keys...)
	touched := &plan.Join{Kind: plan.SemiJoin, Left: earlier, Right: keys, On: function.And((&link{keys: plan.Exprs(keys.Output), probes: l.probes}).equalities()...)}
	return l.join(&plan.Join{Left: touched, Right: sides}, matches, function.Equal(side, l.sign)), side
}

// rowsAt returns the joined rows of a snapshot that meet the filter.
func (d *definition) rowsAt(snapshot *txn.Snapshot) (rows plan.Node) {
	for _, l := range d.links {
		rows = l.join(rows, l.relation(l.versions(l.all(snapshot), 1)))
	}
	return filtered(rows, d.filter)
}

// changesBy returns the signed records by which the joined rows change when one link moves on to a later
// snapshot. The links move from the last to the first, so those before it are still at the earlier one.
func (d *definition) changesBy(moving int, then, now *txn.Snapshot, changes func() plan.Node) plan.Node {
	// The join that leaves few rows comes as early as it can.
	early := map[*link]bool{d.links[0]: true, d.links[moving]: true}
	for i, l := range slices.Backward(d.links) {
		for _, earlier := range d.links[:i] {
			needs := func(e plan.Expr) bool { return uses(e, earlier.has) }
			early[earlier] = early[earlier] || early[l] && slices.ContainsFunc(slices.Concat(l.probes, l.rest), needs)
		}
	}
	order := upTo(len(d.links))
	slices.SortStableFunc(order, func(a, b int) int {
		return int(types.NewBool(early[d.links[b]]).Int() - types.NewBool(early[d.links[a]]).Int())
	})
	var rows plan.Node
	var sign plan.Expr
	for _, i := range order {
		switch l := d.links[i]; {
		case i < moving:
			rows = l.join(rows, l.relation(l.versions(l.all(then), 1)))
		case i == moving:
			rows, sign = l.joinChanges(rows, then, now, changes)
		default:
			rows = l.join(rows, l.relation(l.versions(l.all(now), 1)))
		}
	}
	return summed(filtered(rows, d.filter), slices.Concat([]plan.Expr{sign}, d.dimensions, d.operands), d.terms)
}
