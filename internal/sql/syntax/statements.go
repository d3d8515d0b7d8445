package syntax

import (
	"github.com/freshetdb/freshet/internal/catalog"
)

// Insert is INSERT or REPLACE.
type Insert struct {
	At
	// Verb is INSERT, REPLACE, IGNORE or OVERWRITE.
	Verb       string
	Table      TableName
	Label      string
	Columns    []Name
	ByName     bool
	Properties []Property
	Source     *Query
	// Alias names the new row in OnDuplicate.
	Alias       string
	OnDuplicate []Assignment
}

// Assignment is name = value. A nil Value is DEFAULT.
type Assignment struct {
	Name  Name
	Value Expr
}

// Update is UPDATE or, without Set, DELETE. From is the latter's USING.
type Update struct {
	At
	With  []*Derived
	Table TableName
	Set   []Assignment
	From  Relation
	Where Expr
}

// Truncate is TRUNCATE TABLE.
type Truncate struct{ TableName }

// CreateDatabase is CREATE DATABASE.
type CreateDatabase struct {
	Name
	IfNotExists bool
}

// ColumnDefinition is a column of a table. Its Type is the zero one if only its name is given.
type ColumnDefinition struct {
	At
	catalog.Column
	// Nullable is set if the definition says NULL, Key if it says KEY, and Primary if PRIMARY KEY.
	Nullable, Key, Primary bool
	// First and After place the column in ALTER TABLE.
	First bool
	After *Name
}

// IndexDefinition is a secondary index.
type IndexDefinition struct {
	At
	catalog.Index
}

// CreateTable is CREATE TABLE, perhaps Like another or As a query.
type CreateTable struct {
	Name
	IfNotExists  bool
	Like         *Name
	Columns      []ColumnDefinition
	Indexes      []IndexDefinition
	Model        catalog.Model
	MySQL        bool
	Key          []Name
	Comment      string
	Partitioning *Partitioning
	Distribution *catalog.Distribution
	SortKey      []Name
	FirstNumber  int64
	Properties   []Property
	// Inert names the clauses that have no effect.
	Inert []string
	As    *Query
}

// Partitioning is PARTITION BY. Its expressions are kept as typed.
type Partitioning struct {
	At
	Kind        string
	Expressions []string
	Partitions  []PartitionDefinition
}

// PartitionDefinition is one partition or, if it has Every, a batch of them. MAXVALUE is a nil Expr.
type PartitionDefinition struct {
	At
	Name string
	// Lower is nil after LESS THAN.
	Lower, Upper []Expr
	Values       [][]Expr
	// Every is a number, and perhaps then a unit of time.
	Every []Expr
}

// AlterTable is ALTER TABLE, or a statement that stands for one.
type AlterTable struct {
	Name
	Actions []Action
}

// Action is a part of ALTER TABLE: an IndexDefinition or a *catalog.Distribution to add, or one of the types below.
type Action any

// AddColumn is ADD COLUMN.
type AddColumn struct{ ColumnDefinition }

// ModifyColumn is MODIFY or CHANGE COLUMN.
type ModifyColumn struct {
	Old Name
	ColumnDefinition
}

// SetDefault is ALTER COLUMN. Definition has only the new default, if any.
type SetDefault struct {
	Name
	Definition ColumnDefinition
}

// DropColumn is DROP COLUMN.
type DropColumn struct{ Name }

// RenameColumn is RENAME COLUMN.
type RenameColumn struct{ Old, New Name }

// RenameTable is RENAME or, if Swap is set, SWAP WITH.
type RenameTable struct {
	Name
	Swap bool
}

// RenamePartition is RENAME PARTITION.
type RenamePartition struct{ Old, New Name }

// SetProperties is SET (...). If Partitions is set they are for some partitions.
type SetProperties struct {
	Properties []Property
	Partitions bool
}

// SetComment is COMMENT = '...'.
type SetComment struct{ Comment string }

// SetSortKey is ORDER BY.
type SetSortKey struct{ Columns []Name }

// DropIndex is DROP INDEX.
type DropIndex struct{ Name }

// AddPartitions is ADD PARTITION or ADD PARTITIONS.
type AddPartitions struct {
	PartitionDefinition
	Temporary, IfNotExists bool
}

// DropPartitions is DROP PARTITION or DROP PARTITIONS.
type DropPartitions struct {
	Partitions
	IfExists, Force bool
}

// ReplacePartitions is REPLACE PARTITION ... WITH TEMPORARY PARTITION.
type ReplacePartitions struct {
	Old, New   Partitions
	Properties []Property
}

// RecoverPartition is RECOVER PARTITION.
type RecoverPartition struct{ Name }

// Retain applies the table's rules of retention now. It has no syntax.
type Retain struct{}

// Rename is RENAME TABLE, with each old name before its new one.
type Rename struct {
	At
	Names [][2]Name
}

// CreateView is CREATE VIEW, ALTER VIEW or CREATE MATERIALIZED VIEW. Text is its query as typed.
type CreateView struct {
	Name
	Materialized bool
	IfNotExists  bool
	OrReplace    bool
	// Security is INVOKER, NONE or, without the clause, empty. Alter is set for ALTER VIEW.
	Security   string
	Alter      bool
	Columns    []string
	Comment    string
	Properties []Property
	Query      *Query
	Text       string
	Mode       Mode
	// Refresh is nil without the clause. Start and Every are what it has of a schedule, the latter as a number and a unit.
	Refresh *catalog.Refresh
	Schedule
	Partitioned bool
}

// RefreshView is REFRESH MATERIALIZED VIEW.
type RefreshView struct{ Name }

// Object is a kind of thing that a statement names.
type Object uint8

// The objects.
const (
	DatabaseObject Object = iota
	TableObject
	CubeObject
	ViewObject
)

// Drop is DROP.
type Drop struct {
	At
	Object          Object
	Names           []Name
	IfExists, Force bool
}

// Recover is RECOVER of a database or a table.
type Recover struct {
	Name
	Object Object
}

// Show is SHOW or DESCRIBE.
type Show struct {
	At
	// Topic is its keywords, such as FULL COLUMNS.
	Topic string
	// Subject is a database or a table, as the topic needs. Database, if given, is that of the table.
	Subject, Database *Name
	For               *Who
	Job               *Name
	Files             *Files
	Like, Where       Expr
	OrderBy           []Order
	Limit, Skip       Expr
}

// Explain is EXPLAIN.
type Explain struct {
	At
	Analyze   bool
	Statement Statement
}

// Use is USE.
type Use struct{ Name }

// Set assigns variables.
type Set struct {
	At
	Settings []Setting
}

// Setting gives a variable a value. A nil Value is DEFAULT.
type Setting struct {
	Variable *Variable
	Value    Expr
}

// Transaction is a statement that starts, marks or ends a transaction.
type Transaction struct {
	At
	// Verb is BEGIN, COMMIT, ROLLBACK, SAVEPOINT, ROLLBACK TO, RELEASE, LOCK or UNLOCK.
	Verb      string
	Savepoint string
	ReadOnly  bool
}

// Kill ends a connection, or only its statement.
type Kill struct {
	At
	Connection Expr
	QueryOnly  bool
}

// Inert is a statement for which there is nothing to do, such as ANALYZE TABLE.
type Inert struct {
	At
	Tables []Name
}
