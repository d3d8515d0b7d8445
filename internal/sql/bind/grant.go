package bind

import (
	"cmp"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// maxGrants bounds the objects on which one account has privileges.
const maxGrants = 10_000

func (b *binder) grant(s *syntax.Grant) *plan.Define {
	a := b.accounts()
	for _, role := range s.Roles {
		b.need(role, auth.Grant, auth.TheSystem)
		for _, who := range s.To {
			if s.Revoke {
				a.revokeRole(role, a.edit(who))
			} else {
				a.grantRole(role, a.edit(who))
			}
		}
	}
	for _, name := range s.Names {
		o := b.objectOf(s, name)
		privileges := b.passable(s, name, o)
		for _, who := range s.To {
			a.pass(s, a.edit(who), o, privileges)
		}
	}
	return a.define()
}

func (a *accounts) grantRole(role syntax.Who, to *auth.Account) {
	a.needRootFor(role)
	if role.Identity == to.Identity || to.IsRole() && a.RightsOf(a.existing(role), auth.Selection{}).HasRole(to.Name) {
		fail(role, fault.Invalid, "the %v would have itself", to.Identity)
	}
	if name := a.existing(role).Name; name != auth.Public && !slices.Contains(to.Roles, name) {
		to.Roles = append(to.Roles, name)
	}
}

func (a *accounts) revokeRole(role syntax.Who, from *auth.Account) {
	a.needRootFor(role)
	switch {
	case !slices.Contains(from.Roles, role.Name):
		fail(role, fault.BadAccount, "the %v is not granted to %v", role.Identity, from.Identity)
	case role.Name == auth.Root && from.Identity == auth.RootUser:
		fail(role, fault.Invalid, "%v cannot lose the role root", from.Identity)
	}
	takeRole(role.Name, from)
}

func takeRole(name string, from *auth.Account) {
	same := func(other string) bool { return other == name }
	from.Roles, from.DefaultRoles.Roles = slices.DeleteFunc(from.Roles, same), slices.DeleteFunc(slices.Clone(from.DefaultRoles.Roles), same)
}

func (b *binder) objectOf(s *syntax.Grant, name syntax.Name) auth.Object {
	o := auth.Object{Kind: cmp.Or(s.Kind, auth.Table)}
	switch {
	case name.Parts == nil && o.Kind == auth.Table && b.External != "":
		return auth.Object{Kind: auth.Catalog, Name: b.External}
	case name.Parts == nil:
	case s.Within && o.Kind == auth.Table:
		external, parts := b.split(name, 1)
		o.Catalog, o.Database = external, parts[0]
	case s.Within || s.Kind == auth.Database:
		o.Database = b.databaseName(name)
	case o.Kind.IsRelation():
		if external, full := b.located(name); external != "" && o.Kind == auth.Table {
			b.needDatabase(name, full.Database)
			return catalog.ExternalTable(external, full)
		}
		full := b.qualified(name)
		b.needDatabase(name, full.Database)
		if o.Database, o.Name = full.Database, full.Name; s.Kind == "" && b.Access.Rights.Grantable(b.Catalog.Object(full)) != 0 {
			o = b.Catalog.Object(full)
		}
	default:
		o.Name = strings.Join(name.Parts, ".")
	}
	return o
}

// passable returns the privileges that a statement names on an object, which its user must be able to pass on.
func (b *binder) passable(s *syntax.Grant, at syntax.Node, o auth.Object) auth.Privileges {
	privileges := s.Privileges & o.Privileges()
	if o.Kind == auth.Catalog && s.Kind != auth.Catalog {
		privileges &= auth.Select | auth.Export // it stands for all its tables
	}
	if s.Privileges != auth.Any && privileges != s.Privileges {
		fail(at, fault.Invalid, "%v cannot be granted on a %s, which takes %v", s.Privileges&^privileges, o.Kind.Noun(), o.Privileges())
	}
	if lacking := privileges &^ b.Access.Rights.Grantable(o); lacking != 0 {
		fail(at, fault.AccessDenied, "Access denied; you need GRANT on SYSTEM, or %v on that WITH GRANT OPTION", lacking)
	}
	if !b.Catalog.Has(o) {
		fail(at, fault.UnknownTable, "there is no %s %s", strings.ToLower(string(o.Kind)), strings.TrimPrefix(o.String(), string(o.Kind)+" "))
	}
	return privileges
}

func (a *accounts) pass(s *syntax.Grant, account *auth.Account, o auth.Object, privileges auth.Privileges) {
	held := account.On(o)
	switch {
	case s.Revoke && held.Privileges&privileges == 0:
		fail(s, fault.BadAccount, "%v was not granted that on just that object; SHOW GRANTS lists what can be revoked", account.Identity)
	case s.Revoke:
		held.Privileges, held.Grantable = held.Privileges&^privileges, held.Grantable&^privileges
	case s.WithOption:
		held.Grantable |= privileges
		fallthrough
	default:
		held.Privileges |= privileges
	}
	if account.Put(held); len(account.Grants) > maxGrants {
		fail(s, fault.Limit, "a user or a role may have grants on at most %d objects", maxGrants)
	}
	if s.Revoke && a.RightsOf(account, auth.Selection{}).Allows(privileges, o) {
		a.Session.Warn(fault.New(fault.BadAccount, "%v still has that through a role or a wider grant", account.Identity))
	}
}

// showAccount binds a SHOW that is about one account, which the system table is then narrowed to.
func (b *binder) showAccount(s *syntax.Show) {
	who := *cmp.Or(s.For, &syntax.Who{At: s.At})
	if rights := b.Access.Rights; b.identity(who) != rights.Identity && (!who.IsRole() || !rights.HasRole(who.Name)) {
		b.need(who, auth.Grant, auth.TheSystem)
	}
	b.about.Who = b.existing(who).Identity
}
