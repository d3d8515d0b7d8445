package auth

import (
	"cmp"
	"maps"
	"slices"

	"github.com/freshetdb/freshet/internal/fault"
)

// Directory is every account at one commit. The zero value has only the built-in roles. Nothing reachable from it is ever modified.
type Directory struct {
	// Version counts its changes, and LastID the accounts that it has had.
	Version uint64 `json:"version,omitempty"`
	LastID  uint64 `json:"lastId,omitempty"`
	// Named has the role and the users of each name.
	Named map[string][]*Account `json:"named,omitempty"`
}

// Account finds a user or a role; nil if there is none.
func (d *Directory) Account(who Identity) *Account {
	if account := find(d.Named[who.Name], who); account != nil {
		return account
	}
	return find(builtInRoles, who)
}

// Accounts lists the users and roles by name.
func (d *Directory) Accounts() []*Account {
	all := slices.Concat(slices.Collect(maps.Values(d.Named))...)
	for _, role := range builtInRoles {
		if d.Account(role.Identity) == role {
			all = append(all, role)
		}
	}
	slices.SortFunc(all, func(a, b *Account) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Host, b.Host)) })
	return all
}

// Match returns the user of a name whose host describes an address most closely; nil if there is none.
func (d *Directory) Match(name, address string) (user *Account) {
	best := 0
	for _, account := range d.Named[name] {
		if fit := account.fit(address); fit > best {
			user, best = account, fit
		}
	}
	return user
}

// Key finds an access key and its user; nil if there is none.
func (d *Directory) Key(id string) (*AccessKey, *Account) {
	for _, accounts := range d.Named {
		for _, user := range accounts {
			if at := slices.IndexFunc(user.Keys, func(key AccessKey) bool { return key.ID == id }); at >= 0 {
				return &user.Keys[at], user
			}
		}
	}
	return nil, nil
}

// Change replaces some accounts of a directory that is still at the version Base.
type Change struct {
	Base uint64     `json:"base"`
	Put  []*Account `json:"put,omitempty"`
	Drop []Identity `json:"drop,omitempty"`
}

// Apply returns the directory after a change. An account without an id gets the next.
func (d Directory) Apply(change *Change) (Directory, error) {
	if change.Base != d.Version {
		return d, fault.New(fault.Conflict, "users or grants were changed meanwhile; try again")
	}
	next := Directory{d.Version + 1, d.LastID, make(map[string][]*Account, len(d.Named)+1)}
	maps.Copy(next.Named, d.Named)
	others := func(who Identity) []*Account {
		return slices.DeleteFunc(slices.Clone(next.Named[who.Name]), func(a *Account) bool { return a.Identity == who })
	}
	for _, account := range change.Put {
		if account = new(*account); account.ID == 0 {
			next.LastID++
			account.ID = next.LastID
		}
		next.Named[account.Name] = append(others(account.Identity), account)
	}
	for _, who := range change.Drop {
		if next.Named[who.Name] = others(who); len(next.Named[who.Name]) == 0 {
			delete(next.Named, who.Name)
		}
	}
	return next, nil
}

// Follow returns the directory with each grant moved to where its object has gone, or taken away if that is nowhere.
func (d Directory) Follow(moved func(Object) (to Object, exists bool)) Directory {
	change := Change{Base: d.Version}
	for _, accounts := range d.Named {
		for _, account := range accounts {
			if !slices.ContainsFunc(account.Grants, func(g Granted) bool { to, exists := moved(g.Object); return !exists || to != g.Object }) {
				continue
			}
			next := account.Clone()
			next.Grants, change.Put = nil, append(change.Put, next)
			for _, g := range account.Grants {
				if to, exists := moved(g.Object); exists {
					next.Put(Granted{to, g.Privileges, g.Grantable})
				}
			}
		}
	}
	if change.Put != nil {
		d, _ = d.Apply(&change) // the base is right
	}
	return d
}
