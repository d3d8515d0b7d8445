package bind

import (
	"slices"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// locking makes a query lock the rows that its joins and conditions leave or, under a plain LIMIT, those that it gives.
// It does so as they pass, since a second query might choose others. Subqueries in expressions lock nothing.
func (b *binder) locking(at syntax.Node, root plan.Node) plan.Node {
	if limit, ok := root.(*plan.Limit); ok {
		if locked := b.lockingAfter(limit); locked != nil {
			return locked
		}
	}
	if _, external := root.(*plan.External); external {
		fail(at, fault.Invalid, "FOR UPDATE cannot lock the rows of an external table")
	}
	if _, past := root.(*plan.Past); past {
		fail(at, fault.Invalid, "FOR UPDATE cannot lock the rows of the past")
	}
	if scans := scansOf(root); scans != nil {
		return b.lock(root, scans, idsOf(scans))
	}
	return plan.MapNode(root, func(input plan.Node) plan.Node { return b.locking(at, input) }, func(e plan.Expr) plan.Expr { return e })
}

// lockingAfter returns nil unless only a select list and an order lie between a limit and its tables.
func (b *binder) lockingAfter(limit *plan.Limit) plan.Node {
	shown, node := limit.Columns(), limit.Input
	if picked, ok := node.(*plan.Project); ok && slices.Equal(picked.Exprs, plan.Exprs(picked.Output)) {
		node = picked.Input
	}
	listed := node
	sorted, _ := node.(*plan.Sort)
	if sorted != nil {
		listed = sorted.Input
	}
	project, ok := listed.(*plan.Project)
	if !ok || scansOf(project.Input) == nil {
		return nil
	}
	scans := scansOf(project.Input)
	ids := idsOf(scans)
	project.Output, project.Exprs = slices.Concat(project.Output, ids), slices.Concat(project.Exprs, plan.Exprs(ids))
	node = b.lock(&plan.Limit{Input: node, Offset: limit.Offset, Count: limit.Count}, scans, ids)
	if sorted != nil {
		node = &plan.Sort{Input: node, Keys: sorted.Keys}
	}
	return plan.Pick(node, shown)
}

// scansOf returns the scans whose columns a relation has; nil unless it is only scans, joins and filters.
func scansOf(node plan.Node) []*plan.Scan {
	switch n := node.(type) {
	case *plan.Scan:
		return []*plan.Scan{n}
	case *plan.Filter:
		return scansOf(n.Input)
	case *plan.Join:
		if left, right := scansOf(n.Left), scansOf(n.Right); n.Kind >= plan.SemiJoin {
			return left
		} else if left != nil && right != nil {
			return append(left, right...)
		}
	}
	return nil
}

// idsOf adds the row id to each scan.
func idsOf(scans []*plan.Scan) (ids []*plan.Column) {
	for _, scan := range scans {
		if !slices.Contains(scan.Ordinals, plan.RowID) {
			scan.Output, scan.Ordinals = append(scan.Output, &plan.Column{Name: "row id", Of: types.Of(types.BigInt)}), append(scan.Ordinals, plan.RowID)
		}
		ids = append(ids, scan.Output[slices.Index(scan.Ordinals, plan.RowID)])
	}
	return ids
}

func (b *binder) lock(rows plan.Node, scans []*plan.Scan, ids []*plan.Column) plan.Node {
	session := b.Session
	for _, scan := range scans {
		if !b.may(auth.Update|auth.Delete, b.Catalog.Object(scan.Table.FullName())) {
			fail(syntax.At(0), fault.AccessDenied, "Access denied; FOR UPDATE needs UPDATE or DELETE on each table that it locks")
		}
	}
	return &plan.Filter{Input: rows, Predicate: function.InGo("lock", true, types.Of(types.Boolean), func(row types.Row) (_ types.Value, err error) {
		for i := 0; i < len(row) && err == nil; i++ {
			err = session.Lock(scans[i].Table, row[i].Int())
		}
		return types.NewBool(true), err
	}, plan.Exprs(ids)...)}
}
