package plan

import (
	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
)

// Statement is a bound statement: one of the types in this file.
type Statement interface {
	statement()
}

// Query returns rows. Names[i] is the heading of Root's column i.
type Query struct {
	Root  Node
	Names []string
	// Origins, if set, has for each column the stored one that it shows unchanged, if any.
	Origins []Origin
}

// Origin is a column of a table, which the query calls Alias. Its Table is nil for a computed column.
type Origin struct {
	Table   *catalog.Table
	Alias   string
	Ordinal int
}

// Write is INSERT, UPDATE or DELETE.
type Write struct {
	Table *catalog.Table
	// Source's rows start, if Chooses is set, with the id and all columns of a stored row. If Produces is set they end
	// with all columns of a new one, converted and checked. A new row replaces the one that has its key, and keys do not change.
	Source            Node
	Chooses, Produces bool
	// Merge, if set, makes the new rows of an INSERT from those of Source.
	Merge *Merge
	// Partition and Order, over Source's columns, are what to sort the rows of a large INSERT by.
	Partition, Order []Expr
	Label            string
}

// Merge says what an INSERT stores, one row after the other, given the row that has the same key.
type Merge struct {
	// Stored and Given are the columns of that row and of the source's.
	Stored, Given []*Column
	// Fresh, over Given, is for a key that is free. Taken, over both, is for one that is not.
	Fresh, Taken []Expr
	// Without Taken, such a row is an error unless Ignore is set.
	Ignore bool
	// Twice counts such a row twice, as MySQL does after ON DUPLICATE KEY UPDATE.
	Twice bool
	// Deletes, if set, is one more column of the source, which is true in a row that deletes its key.
	Deletes *Column
}

// Define changes the catalog and rows in one commit.
type Define struct {
	// Stages are tables that are created in the bin first. Each one's Table then gets its id.
	Stages []*catalog.Binned
	// Alone, if set, is a table that nobody else may write meanwhile.
	Alone  *catalog.Table
	Writes []*Write
	// Counted, if set, is the write whose rows the statement reports.
	Counted *Write
	// Read, if set, is given the commit that the writes read.
	Read   *uint64
	Change catalog.Change
	// Answer, if set, has the rows that the statement gives once it has committed.
	Answer *Query
	// Tiering, if set, is all that the statement does.
	Tiering *Tiering
}

// Tiering publishes a table: its cold partitions, and once Whole has been set all the others too.
type Tiering struct {
	Table catalog.ID
	Whole bool
	// Moves first makes some partitions Cold or hot: those of the keys in Partitions, or all for nil.
	Moves, Cold bool
	Partitions  []string
}

// Then adds steps to the change.
func (d *Define) Then(steps ...catalog.Change) *Define {
	for _, step := range steps {
		d.Change.Steps = append(d.Change.Steps, &step)
	}
	return d
}

// Explain describes how a Query or a Write would run or, with Analyze, how it did.
type Explain struct {
	Statement Statement
	Analyze   bool
}

// Use selects the session's database, and its catalog: an external one, or the built-in one for none. Without a Database it changes only the catalog.
type Use struct {
	External, Database string
}

// Become has the session act as a user from now on.
type Become struct {
	User *auth.Account
}

// SetRoles chooses the session's active roles; nil for the user's default ones.
type SetRoles struct {
	Roles *auth.Selection
}

// Kill ends a session, or only its statement.
type Kill struct {
	Connection int64
	QueryOnly  bool
}

// Set assigns variables.
type Set struct {
	Assignments []Assignment
}

// Assignment gives a variable, named in lower case and with the @ of a user's, the value of an
// expression that refers to no columns. A nil Value is DEFAULT.
type Assignment struct {
	Name   string
	Global bool
	Value  Expr
}

func (*Query) statement()    {}
func (*Write) statement()    {}
func (*Define) statement()   {}
func (*Explain) statement()  {}
func (*Become) statement()   {}
func (*SetRoles) statement() {}
func (*Kill) statement()     {}
func (*Use) statement()      {}
func (*Set) statement()      {}
