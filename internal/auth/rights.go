package auth

import "slices"

// Rights is what an account may do through its own grants and those of some roles. Asking it takes no lock and allocates nothing.
type Rights struct {
	// Account is nil if the user no longer exists, and so may do nothing.
	*Account
	selection Selection
	// roles are the active ones and all that they have in turn.
	roles []*Account
	root  bool
}

// Unlimited are the rights of the server's own work.
var Unlimited = &Rights{Account: &Account{Identity: RootUser}, root: true}

// RightsOf returns the rights of an account, which may be nil, with some of its roles.
func (d *Directory) RightsOf(account *Account, selection Selection) *Rights {
	r := &Rights{Account: account, selection: selection}
	if account == nil {
		return r
	}
	names := slices.DeleteFunc(slices.Clone(account.Roles), func(name string) bool { return slices.Contains(selection.Roles, name) != selection.Only })
	if !account.IsRole() {
		names = append(names, Public)
	}
	for i := 0; i < len(names); i++ {
		if role := d.Account(Identity{Name: names[i]}); role != nil && !slices.Contains(r.roles, role) {
			r.roles, names = append(r.roles, role), append(names, role.Roles...)
		}
	}
	r.root = r.HasRole(Root)
	return r
}

// In returns the same user's rights in another directory.
func (r *Rights) In(d *Directory) *Rights {
	if r == Unlimited || r.Account == nil {
		return r
	}
	return d.RightsOf(d.Same(r.Account), r.selection)
}

// Same returns an account as this directory has it; nil if it does not.
func (d *Directory) Same(account *Account) *Account {
	if found := d.Account(account.Identity); found != nil && found.ID == account.ID {
		return found
	}
	return nil
}

// HasRole reports whether a role is active.
func (r *Rights) HasRole(name string) bool { return find(r.roles, Identity{Name: name}) != nil }

// ActiveRoles lists the user's own roles that are active.
func (r *Rights) ActiveRoles() []string {
	return slices.DeleteFunc(slices.Clone(r.Roles), func(name string) bool { return !r.HasRole(name) })
}

// sources yields the accounts whose grants count.
func (r *Rights) sources(yield func(*Account) bool) {
	for i, more := 0, r.Account != nil && yield(r.Account); more && i < len(r.roles); i++ {
		more = yield(r.roles[i])
	}
}

// covering yields the grants on an object, and on all that it is one of.
func (r *Rights) covering(o Object, yield func(Granted) bool) {
	wider := [...]Object{o, {Kind: o.Kind, Catalog: o.Catalog, Database: o.Database}, {Kind: o.Kind}, {Kind: Catalog}}
	count := len(wider) - 1
	if o.Catalog != "" {
		wider[2], count = Object{Kind: Catalog, Name: o.Catalog}, len(wider)
	}
	for account := range r.sources {
		for i := 0; i < count && len(account.Grants) > 0; i++ {
			g := account.On(wider[i])
			if o.Catalog != "" {
				g.Privileges &= o.Privileges()
			}
			if !yield(g) {
				return
			}
		}
	}
}

// Allows reports whether the rights have one of some privileges on an object. It is the one check for every way in.
func (r *Rights) Allows(needed Privileges, o Object) bool {
	allowed := r.root
	if !allowed {
		r.covering(o, func(g Granted) bool { allowed = g.Privileges&needed != 0; return !allowed })
	}
	return allowed
}

// Grantable returns the privileges on an object that the rights may pass on.
func (r *Rights) Grantable(o Object) (grantable Privileges) {
	if r.Allows(Grant, TheSystem) {
		return Any
	}
	r.covering(o, func(g Granted) bool { grantable |= g.Grantable; return true })
	return grantable
}

// Enters reports whether the rights have some privilege on a database or in it.
func (r *Rights) Enters(database string) bool {
	for account := range r.sources {
		if slices.ContainsFunc(account.Grants, func(g Granted) bool {
			return (g.Kind == Database || g.Kind.IsRelation()) && g.Catalog == "" && (g.Database == "" || g.Database == database)
		}) {
			return true
		}
	}
	return r.root
}

// Knows reports whether the rights may know of a database of an external catalog or, for none, of the catalog.
func (r *Rights) Knows(catalog, database string) bool {
	for account := range r.sources {
		if slices.ContainsFunc(account.Grants, func(g Granted) bool { return g.Catalog == catalog && (database == "" || g.Database == database) }) {
			return true
		}
	}
	return r.Allows(Any, Object{Kind: Table, Catalog: catalog}) || database == "" && r.Allows(Any&^CreateDatabase, Object{Kind: Catalog, Name: catalog})
}

// Oversees reports whether the rights may see and end what the user of an id does.
func (r *Rights) Oversees(id uint64) bool { return r.ID == id || r.Allows(Operate, TheSystem) }

// Selection returns the roles that the rights were made with.
func (r *Rights) Selection() Selection { return r.selection }
