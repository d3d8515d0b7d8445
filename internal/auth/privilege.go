// Package auth says who a client is and what it may do. Users, roles and their grants are immutable values.
package auth

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
)

// Privileges is a set of things that may be done to an object. It is stored by name.
type Privileges uint32

// The privileges.
const (
	Select Privileges = 1 << iota
	Insert
	Update
	Delete
	Export
	Refresh
	Alter
	Drop
	Usage
	CreateDatabase
	CreateTable
	CreateView
	CreateCube
	CreateGroup
	CreateVolume
	CreateCatalog
	CreateMount
	CreateWarehouse
	Read
	Write
	Impersonate
	// File is reading the import directory, and URL making the server call another.
	File
	URL
	Operate
	Node
	// Grant is managing users and roles, and granting anything.
	Grant

	// Any stands for a need that each privilege meets.
	Any = Grant<<1 - 1
)

var privilegeNames = strings.Split("SELECT,INSERT,UPDATE,DELETE,EXPORT,REFRESH,ALTER,DROP,USAGE,CREATE DATABASE,CREATE TABLE,CREATE VIEW,"+
	"CREATE MATERIALIZED VIEW,CREATE RESOURCE GROUP,CREATE STORAGE VOLUME,CREATE EXTERNAL CATALOG,CREATE MOUNT,CREATE WAREHOUSE,READ,WRITE,IMPERSONATE,FILE,URL,OPERATE,NODE,GRANT", ",")

// PrivilegeNamed finds a privilege by its name in upper case; 0 if there is none.
func PrivilegeNamed(name string) Privileges {
	if at := slices.Index(privilegeNames, name); at >= 0 {
		return 1 << at
	}
	return 0
}

// Names lists the privileges in the set.
func (p Privileges) Names() (names []string) {
	for i, name := range privilegeNames {
		if p&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func (p Privileges) String() string { return strings.Join(p.Names(), ", ") }

// MarshalJSON implements json.Marshaler.
func (p Privileges) MarshalJSON() ([]byte, error) { return json.Marshal(p.Names()) }

// UnmarshalJSON implements json.Unmarshaler.
func (p *Privileges) UnmarshalJSON(data []byte) error {
	var names []string
	err := json.Unmarshal(data, &names)
	for _, name := range names {
		*p |= PrivilegeNamed(name)
	}
	return err
}

// Kind is a kind of object, as SQL spells it.
type Kind string

// The kinds.
const (
	System    Kind = "SYSTEM"
	Catalog   Kind = "CATALOG"
	Database  Kind = "DATABASE"
	Table     Kind = "TABLE"
	View      Kind = "VIEW"
	Cube      Kind = "MATERIALIZED VIEW"
	Group     Kind = "RESOURCE GROUP"
	Volume    Kind = "STORAGE VOLUME"
	Mount     Kind = "MOUNT"
	Warehouse Kind = "WAREHOUSE"
	User      Kind = "USER"
)

// Kinds lists them all.
var Kinds = []Kind{System, Catalog, Database, Table, View, Cube, Group, Volume, Mount, Warehouse, User}

var applicable = map[Kind]Privileges{
	System:    CreateGroup | CreateVolume | CreateCatalog | CreateMount | CreateWarehouse | File | URL | Operate,
	Catalog:   Usage | CreateDatabase | Select | Export | Alter | Drop,
	Mount:     Read | Write | Alter | Drop,
	Database:  Alter | Drop | CreateTable | CreateView | CreateCube,
	Table:     Select | Insert | Update | Delete | Export | Alter | Drop,
	View:      Select | Alter | Drop,
	Cube:      Select | Refresh | Alter | Drop,
	Group:     Usage | Alter | Drop,
	Volume:    Usage | Alter | Drop,
	Warehouse: Usage | Alter | Drop,
	User:      Impersonate,
}

// Privileges returns those that can be granted on an object of the kind. Node and Grant come only with a built-in role.
func (k Kind) Privileges() Privileges { return applicable[k] }

// Noun returns the kind as a message spells it.
func (k Kind) Noun() string { return strings.ToLower(string(k)) }

// Privileges returns those that can be granted on the object. On an external catalog, SELECT and EXPORT are those on all its tables.
func (o Object) Privileges() Privileges {
	switch {
	case o.Catalog != "":
		return o.Kind.Privileges() & (Select | Export)
	case o.Kind != Catalog || o.Name == "":
		return o.Kind.Privileges()
	case o.Name == BuiltInCatalog:
		return Usage | CreateDatabase
	}
	return o.Kind.Privileges() &^ CreateDatabase
}

// BuiltInCatalog is the catalog of the tables that Freshet stores.
const BuiltInCatalog = "default_catalog"

// IsRelation reports whether objects of the kind are inside a database.
func (k Kind) IsRelation() bool { return k == Table || k == View || k == Cube }

// Object is something that privileges are on. A database has only a Database, a relation both names, and any other
// only a Name. In a grant, a name that is left empty stands for all, also for those that are yet to be made.
type Object struct {
	Kind Kind `json:"kind"`
	// Catalog is set for a table of an external one.
	Catalog  string `json:"catalog,omitempty"`
	Database string `json:"database,omitempty"`
	Name     string `json:"name,omitempty"`
}

// TheSystem is the object of the privileges that are about the whole server.
var TheSystem = Object{Kind: System}

// TheDatabase returns the object of a database.
func TheDatabase(name string) Object { return Object{Kind: Database, Database: name} }

func (o Object) String() string {
	name := strings.Trim(o.Catalog+"."+o.Database+"."+o.Name, ".")
	if o.Kind.IsRelation() {
		return name // whether it is a table or a view is not for everyone to know
	}
	return strings.TrimSpace(string(o.Kind) + " " + name)
}

func (o Object) compare(other Object) int {
	if o.Kind != other.Kind {
		return cmp.Compare(o.Kind, other.Kind)
	}
	return cmp.Or(strings.Compare(o.Catalog, other.Catalog), strings.Compare(o.Database, other.Database), strings.Compare(o.Name, other.Name))
}

// Denied is the refusal of something for which one of some privileges is needed.
func Denied(needed Privileges, o Object) error {
	what := "a privilege"
	if needed != Any {
		what = strings.Join(needed.Names(), " or ")
	}
	return fault.New(fault.AccessDenied, "Access denied; you need %s on %s", what, o)
}
