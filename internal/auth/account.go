package auth

import (
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Root names the user that every installation starts with, and the role that may do everything. Every user has the role Public.
const (
	Root   = "root"
	Public = "public"
)

// AnyHost is the host of a user who may come from anywhere.
const AnyHost = "%"

// Identity names a user, whose Host is an address, a network or a pattern, or a role, which has none.
type Identity struct {
	Name string `json:"name"`
	Host string `json:"host,omitempty"`
}

// RootUser can be neither dropped nor deprived of its role.
var RootUser = Identity{Root, AnyHost}

// IsRole reports whether the identity is that of a role.
func (i Identity) IsRole() bool { return i.Host == "" }

func (i Identity) String() string {
	if i.IsRole() {
		return "role '" + i.Name + "'"
	}
	return "'" + i.Name + "'@'" + i.Host + "'"
}

// Object returns a user as the object of IMPERSONATE.
func (i Identity) Object() Object { return Object{Kind: User, Name: i.Name + "@" + i.Host} }

// User undoes Identity.Object.
func (o Object) User() Identity {
	at := strings.LastIndexByte(o.Name, '@')
	return Identity{o.Name[:at], o.Name[at+1:]}
}

var hostPattern = regexp.MustCompile(`^(localhost|[0-9.%_]+|[0-9a-f%_.]*:[0-9a-f:%_.]*)$`)

// IsHost reports whether a text can be a user's host. No name is ever looked up.
func IsHost(host string) bool {
	_, err := netip.ParsePrefix(host)
	return err == nil || hostPattern.MatchString(host)
}

var wildcards = strings.NewReplacer("%", "*", "_", "?")

// fit says how closely a user's host describes a client's address; 0 if it does not.
func (i Identity) fit(address string) int {
	const exact = 1000
	ip, _ := netip.ParseAddr(address)
	switch {
	case i.Host == AnyHost:
		return 1
	case i.Host == address:
		return exact + 1
	case i.Host == "localhost" && ip.IsLoopback():
		return exact
	}
	if network, err := netip.ParsePrefix(i.Host); err == nil && network.Contains(ip) {
		return 2 + network.Bits()
	}
	if matched, _ := path.Match(wildcards.Replace(i.Host), address); matched && !i.IsRole() {
		return 2 + 8*strings.Count(i.Host, ".") + 16*strings.Count(i.Host, ":") // the bits that it fixes
	}
	return 0
}

// Admits reports whether a user may come from an address.
func (i Identity) Admits(address string) bool { return i.fit(address) > 0 }

// Account is a user or a role.
type Account struct {
	Identity
	// ID tells an account from an earlier one of its name.
	ID      uint64   `json:"id"`
	Comment string   `json:"comment,omitempty"`
	Roles   []string `json:"roles,omitempty"`
	// Grants are in the order of their objects.
	Grants []Granted `json:"grants,omitempty"`

	Verifier Verifier `json:"verifier,omitzero"`
	// DefaultRoles are those that a session starts with.
	DefaultRoles   Selection `json:"defaultRoles,omitzero"`
	MaxConnections int       `json:"maxConnections,omitempty"`
	// Warehouse, if set, is the one that its sessions start with.
	Warehouse string      `json:"warehouse,omitempty"`
	Keys      []AccessKey `json:"keys,omitempty"`
}

// Granted is what an account has on an object. It may pass on those that are Grantable.
type Granted struct {
	Object
	Privileges Privileges `json:"privileges"`
	Grantable  Privileges `json:"grantable,omitempty"`
}

// Selection is some of a user's roles: all but those listed or, if Only is set, just those.
type Selection struct {
	Only  bool     `json:"only,omitempty"`
	Roles []string `json:"roles,omitempty"`
}

// AccessKey is a second way for a user to log in. Signatures are made with its secret, so that is sealed and not hashed.
type AccessKey struct {
	ID      string    `json:"id"`
	Sealed  []byte    `json:"sealed"`
	Created time.Time `json:"created"`
}

// Clone returns a copy whose lists may be changed.
func (a *Account) Clone() *Account {
	clone := *a
	clone.Roles, clone.Grants, clone.Keys = slices.Clone(a.Roles), slices.Clone(a.Grants), slices.Clone(a.Keys)
	return &clone
}

func (a *Account) place(o Object) (int, bool) {
	return slices.BinarySearchFunc(a.Grants, o, func(g Granted, o Object) int { return g.compare(o) })
}

// On returns what was granted on just that object.
func (a *Account) On(o Object) Granted {
	if at, found := a.place(o); found {
		return a.Grants[at]
	}
	return Granted{Object: o}
}

// Put replaces what a clone has on an object.
func (a *Account) Put(g Granted) {
	at, found := a.place(g.Object)
	if found {
		a.Grants = slices.Delete(a.Grants, at, at+1)
	}
	if g.Privileges != 0 {
		a.Grants = slices.Insert(a.Grants, at, g)
	}
}

var builtInRoles = []*Account{
	builtIn(Root, "may do everything", Node|Grant|System.Privileges(), Kinds[1:]...),
	builtIn("db_admin", "may do everything with data", System.Privileges(), Catalog, Database, Table, View, Cube, Group, Volume, Mount, Warehouse),
	builtIn("user_admin", "manages users, roles and grants", Grant, User),
	builtIn("cluster_admin", "manages warehouses and sees their nodes", Node|CreateWarehouse, Warehouse),
	builtIn(Public, "is every user's", 0),
}

func builtIn(name, comment string, system Privileges, kinds ...Kind) *Account {
	role := &Account{Name: name, Comment: comment}
	role.Put(Granted{Object: TheSystem, Privileges: system})
	for _, kind := range kinds {
		role.Put(Granted{Kind: kind, Privileges: kind.Privileges()})
	}
	return role
}

// IsBuiltIn reports whether an identity is that of a role which exists without being declared. Only Public's grants can change.
func (i Identity) IsBuiltIn() bool { return find(builtInRoles, i) != nil }

func find(accounts []*Account, who Identity) *Account {
	for _, account := range accounts {
		if account.Identity == who {
			return account
		}
	}
	return nil
}
