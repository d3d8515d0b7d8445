package plan

import (
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
)

// Statement is a bound statement: one of the types in this file.
type Statement interface {
	statement()
}

// Query returns rows. Names[i] is the heading of Root's column i.
type Query struct {
	Root  Node
	Names []string
}

// Insert adds Source's rows to a table; on a keyed table the last row of each
// key replaces the stored one. Source has every column of the table, in order,
// converted and checked.
type Insert struct {
	Table  *catalog.Table
	Source Node
	// Keep lists the columns of a keyed table that the statement did not name.
	// An existing row keeps its values in them. Source holds their defaults, or
	// NULL, unchecked, where there is none.
	Keep []int
}

// Update replaces rows. Source gives each row's id, then all of its columns,
// then all of its new columns, converted and checked. Keys do not change.
type Update struct {
	Table  *catalog.Table
	Source Node
}

// Delete removes rows. Source gives each row's id, then all of its columns.
type Delete struct {
	Table  *catalog.Table
	Source Node
}

// Define changes the catalog.
type Define struct {
	Change *catalog.Change
	// Lenient is IF EXISTS or IF NOT EXISTS.
	Lenient bool
}

// Excuses reports whether the change's error is one that IF EXISTS or IF NOT EXISTS makes a success.
func (d *Define) Excuses(err error) bool {
	if change := d.Change; change.DropDatabase != "" || change.DropTable != nil || change.DropCube != nil || change.DropView != nil {
		return d.Lenient && (fault.Is(err, fault.UnknownDatabase) || fault.Is(err, fault.UnknownTable))
	}
	return d.Lenient && (fault.Is(err, fault.DatabaseExists) || fault.Is(err, fault.TableExists))
}

// Explain describes how a Query, Insert, Update or Delete would run.
type Explain struct {
	Statement Statement
}

// Use selects the session's database.
type Use struct {
	Database string
}

// Set assigns session variables.
type Set struct {
	Assignments []Assignment
}

// Assignment gives a variable, named in lower case and with the @ of a user's, the value of an
// expression that refers to no columns. A nil Value is DEFAULT.
type Assignment struct {
	Name  string
	Value Expr
}

// Transaction is BEGIN, COMMIT or ROLLBACK.
type Transaction uint8

// The transaction statements.
const (
	Begin Transaction = iota
	Commit
	Rollback
)

func (*Query) statement()      {}
func (*Insert) statement()     {}
func (*Update) statement()     {}
func (*Delete) statement()     {}
func (*Define) statement()     {}
func (*Explain) statement()    {}
func (*Use) statement()        {}
func (*Set) statement()        {}
func (Transaction) statement() {}
