package bind

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// Each name is checked before it is looked up, so that a refusal does not tell whether it exists.

// may reports whether the rights that the binder reads with have one of some privileges.
func (b *binder) may(needed auth.Privileges, o auth.Object) bool {
	for l := b.loan; l != nil; l = l.outer {
		l.used = l.used || !l.borrower.Allows(needed, o)
	}
	return b.Access.Allows(needed, o)
}

func (b *binder) need(at syntax.Node, needed auth.Privileges, o auth.Object) {
	if !b.may(needed, o) {
		check(at, auth.Denied(needed, o))
	}
}

// needOn is need for a table or a view.
func (b *binder) needOn(at syntax.Node, needed auth.Privileges, name catalog.Name) {
	check(at, b.refusal(needed, name))
}

// refusal returns why a table or a view is closed; nil if it is not. To a user who could see any table of its name, a hidden view does not exist.
func (b *binder) refusal(needed auth.Privileges, name catalog.Name) error {
	switch o := b.Catalog.Object(name); {
	case name.Database == "":
		return catalog.ErrNoDatabase
	case b.may(needed, o):
		return nil
	case b.Access.Allows(needed, auth.Object{Kind: auth.Table, Database: o.Database}) && !b.Access.Sees(name):
		return catalog.UnknownTable(name)
	default:
		return auth.Denied(needed, o)
	}
}

// needIn is need for a database.
func (b *binder) needIn(at syntax.Node, needed auth.Privileges, database string) {
	b.needDatabase(at, database)
	b.need(at, needed, auth.TheDatabase(database))
}

func (b *binder) needDatabase(at syntax.Node, database string) {
	if database == "" {
		check(at, catalog.ErrNoDatabase)
	}
}

// needToMove checks a table's new name, under which a view, or the grants of another database, may show its rows.
func (b *binder) needToMove(at syntax.Node, from, to catalog.Name) {
	spelled := strings.Trim(syntax.QuoteName(to.Name), "`")
	if to.Database != from.Database || slices.ContainsFunc(b.Catalog.Views(), func(view *catalog.View) bool { return strings.Contains(view.Query, spelled) }) {
		b.needOn(at, auth.Select, from)
	}
	if to.Database != from.Database {
		b.needOn(at, auth.Drop, from)
		b.needIn(at, auth.CreateTable, to.Database)
	}
}

// readable returns the fields of a table that is being written. Without SELECT, using one fails, since a count or an error would tell its value.
func (b *binder) readable(at syntax.Node, table *catalog.Table, fields []field) []field {
	o := b.Catalog.Object(table.FullName())
	if b.may(auth.Select, o) {
		return fields
	}
	denied := slices.Clone(fields)
	for i := range denied {
		denied[i].value = func(int) plan.Expr { panic(failure{fault.Place(auth.Denied(auth.Select, o), at.Offset())}) }
	}
	return denied
}

// loan is a view while its query is bound. used is set once that has needed a privilege which the view's reader lacks.
type loan struct {
	borrower catalog.Access
	used     bool
	outer    *loan
}

// view binds a view's query with the rights that it has. It reports whether those go beyond its reader's.
func (b *binder) view(at syntax.Node, view *catalog.View) (query *plan.Query, lent bool) {
	l := &loan{borrower: b.Access, outer: b.loan}
	// Inside another view, its reader's rights would be those of that view's definer, for this one's author to use.
	if b.loan = l; !view.Invoker || l.outer != nil {
		b.Access = b.Access.Of(view)
	}
	err := try(func() {
		if b.Access.Rights.Account == nil {
			l.used = true
			fail(at, fault.AccessDenied, "in view %s: its definer %v was dropped; define it again", view.Name, view.Definer)
		}
		if query = b.viewQuery(at, view); view.Invoker && l.used {
			fail(at, fault.AccessDenied, "in view %s: its reader needs SELECT on all that it reads", view.Name)
		}
	})
	if b.loan, b.Access = l.outer, l.borrower; err != nil && l.used && !b.Access.Allows(auth.Alter, b.Catalog.Object(view.FullName())) {
		fail(at, fault.AccessDenied, "the view %s cannot be read now; a user with ALTER on it can see why", view.Name)
	}
	check(at, err)
	return query, l.used
}

// viewRows returns a view's rows, behind a barrier if it keeps some from its reader.
func (b *binder) viewRows(at syntax.Node, view *catalog.View) *plan.Query {
	query, lent := b.view(at, view)
	if b.lent = b.lent || lent; lent && plan.Any(query.Root, leavesOutRows) {
		query.Root = plan.Barrier(query.Root)
	}
	return query
}

func leavesOutRows(node plan.Node) bool {
	switch n := node.(type) {
	case *plan.Filter, *plan.Join:
		return true
	case *plan.SetOperation:
		return n.Kind != plan.UnionAll
	}
	return false
}

// Discloses reports whether a user may read a view's definition, which names what it reads.
func Discloses(view *catalog.View, environment Environment) bool {
	access := environment.Access
	if access.Allows(auth.Alter, access.In.Object(view.FullName())) {
		return true
	}
	b := binder{Environment: environment}
	return try(func() { b.viewQuery(syntax.At(0), view) }) == nil
}
