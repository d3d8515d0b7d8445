package catalog

import (
	"maps"
	"slices"

	"github.com/freshetdb/freshet/internal/auth"
)

// TheCatalog is the object of CREATE DATABASE.
var TheCatalog = auth.Object{Kind: auth.Catalog, Name: BuiltIn}

// Object returns what a name means, for its privileges. A name that means nothing is a table's.
func (c *Catalog) Object(name Name) auth.Object {
	o := auth.Object{Kind: auth.Table, Database: name.Database, Name: name.Name}
	switch database := c.Databases[name.Database]; {
	case database == nil:
	case database.Views[name.Name] != nil:
		o.Kind = auth.View
	case database.Cubes[name.Name] != nil:
		o.Kind = auth.Cube
	}
	return o
}

// relation returns the *Table or *View that an object is; nil if there is none.
func (c *Catalog) relation(o auth.Object) any {
	name, database := Name{o.Database, o.Name}, c.Databases[o.Database]
	switch {
	case database == nil || c.Object(name) != o:
	case o.Kind != auth.Table:
		return c.View(o.Database, o.Name)
	case database.Tables[o.Name] != nil:
		return database.Tables[o.Name]
	}
	return nil
}

// Has reports whether the object of a grant exists.
func (c *Catalog) Has(o auth.Object) bool {
	switch {
	case o.Catalog != "":
		return c.External[o.Catalog] != nil
	case o.Name == "":
		return o.Database == "" || c.Databases[o.Database] != nil
	case o.Kind == auth.Catalog:
		return o == TheCatalog || c.External[o.Name] != nil
	case o.Kind == auth.Mount:
		return c.Mounts[o.Name] != nil
	case o.Kind == auth.Group:
		return c.Groups[o.Name] != nil || o.Name == DefaultGroup
	case o.Kind == auth.Warehouse:
		return c.Warehouses[o.Name] != nil || o.Name == DefaultWarehouse
	case o.Kind == auth.Volume:
		return c.Volumes[o.Name] != nil || o.Name == BuiltInVolume
	case o.Kind == auth.User:
		return c.Accounts.Account(o.User()) != nil
	}
	return c.relation(o) != nil
}

// Access is what a user may do with the objects of a catalog. The rights are always the latest, and In may be older.
type Access struct {
	Rights     *auth.Rights
	In, Latest *Catalog
}

// Allows reports whether the user has one of some privileges on an object.
func (a Access) Allows(needed auth.Privileges, o auth.Object) bool {
	if !a.Rights.Allows(needed, o) {
		return false
	}
	// A grant is by name, and the name may have meant something else in a transaction's snapshot.
	return a.In == a.Latest || a.In.relation(o) == a.Latest.relation(o) || a.Rights.In(&a.In.Accounts).Allows(needed, o)
}

// Sees reports whether the user may know of a table or a view.
func (a Access) Sees(name Name) bool {
	return IsSystem(name.Database) || a.Allows(auth.Any, a.In.Object(name))
}

// Enters reports whether the user may know of a database.
func (a Access) Enters(database string) bool { return IsSystem(database) || a.Rights.Enters(database) }

// Enter fails unless the user may know of a database, and it exists.
func (a Access) Enter(database string) error {
	if database != "" && !a.Enters(database) {
		return auth.Denied(auth.Any, auth.TheDatabase(database))
	}
	_, err := a.In.Database(database)
	return err
}

// Of returns the access of a view's definer, with all of that user's roles.
func (a Access) Of(view *View) Access {
	a.Rights = a.Latest.Accounts.RightsOf(a.Latest.Accounts.Account(view.Definer), auth.Selection{})
	return a
}

// ExternalTable returns the object of a table of an external catalog.
func ExternalTable(external string, name Name) auth.Object {
	return auth.Object{Kind: auth.Table, Catalog: external, Database: name.Database, Name: name.Name}
}

// Know fails unless the user may know of an external catalog that exists and, if one is named, of a database in it.
func (a Access) Know(external, database string) error {
	if IsSystem(database) {
		database = ""
	}
	if !a.Rights.Knows(external, database) {
		return auth.Denied(auth.Any, auth.Object{Kind: auth.Catalog, Name: external})
	}
	_, err := a.Latest.Connection(auth.Catalog, external)
	return err
}

// Mounts lists, in order, those on which the user has a privilege.
func (a Access) Mounts() (mounts []*Connection) {
	for _, name := range slices.Sorted(maps.Keys(a.Latest.Mounts)) {
		if a.Rights.Allows(auth.Any, auth.Object{Kind: auth.Mount, Name: name}) {
			mounts = append(mounts, a.Latest.Mounts[name])
		}
	}
	return mounts
}
