package bind

import (
	"cmp"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// split returns the external catalog of a name, or "" for the built-in one, and the parts after that, of which there are at most so many.
func (b *binder) split(name syntax.Name, most int) (external string, parts []string) {
	switch {
	case len(name.Parts) <= most:
		return b.External, name.Parts
	case len(name.Parts) > most+1:
		fail(name, fault.Syntax, "the name has too many parts")
	case name.Parts[0] != catalog.BuiltIn:
		return name.Parts[0], name.Parts[1:]
	}
	return "", name.Parts[1:]
}

// located returns a table's external catalog, and its name there.
func (b *binder) located(name syntax.Name) (string, catalog.Name) {
	external, parts := b.split(name, 2)
	if len(parts) == 1 {
		return external, catalog.Name{Database: b.Database, Name: parts[0]}
	}
	return external, catalog.Name{Database: parts[0], Name: parts[1]}
}

// needCatalog fails unless the user may know of an external catalog that exists, and of one of its databases if that is not empty.
func (b *binder) needCatalog(at syntax.Node, external, database string) {
	check(at, b.Access.Know(external, database))
}

// refuseExternal fails on the name of an external catalog, for a statement that is only about what Freshet stores.
func (b *binder) refuseExternal(at syntax.Node, external string) {
	if external != "" {
		b.needCatalog(at, external, "")
		fail(at, fault.Unsupported, "the catalog %s is external, and can only be queried; start the name with %s", external, catalog.BuiltIn)
	}
}

func (b *binder) databaseName(name syntax.Name) string {
	external, parts := b.split(name, 1)
	b.refuseExternal(name, external)
	return parts[0]
}

func (b *binder) qualified(name syntax.Name) catalog.Name {
	external, full := b.located(name)
	b.refuseExternal(name, external)
	return full
}

// table finds a table on which the user has one of some privileges.
func (b *binder) table(name syntax.Name, needed auth.Privileges) *catalog.Table {
	full := b.qualified(name)
	table, err := b.Catalog.Table(full.Database, full.Name)
	check(name.At, cmp.Or(b.refusal(needed, full), err))
	return table
}
