package syntax

import "github.com/freshetdb/freshet/internal/types"

// At is a byte offset in a statement's text.
type At int

// Offset returns the offset at which a node starts, or that of its operator.
func (a At) Offset() int { return int(a) }

// Node is any part of a statement.
type Node interface {
	Offset() int
}

// Statement is a *Query or one of the types in statements.go, or beside the rule that reads it.
type Statement interface{ Node }

// Expr is a *Literal, *Parameter, *Name, *Variable, *Call, *Lambda, *Cast or *Subquery.
type Expr interface{ Node }

// Relation is a *TableName, *Derived, *Files, *TableFunction or *Join.
type Relation interface{ Node }

// Body is a *Select, *SetOperation, *Values or nested *Query.
type Body interface{ Node }

// Literal is a constant.
type Literal struct {
	At
	types.Constant
}

// Parameter is a question mark. Index counts from 0.
type Parameter struct {
	At
	Index int
}

// Name is one or more identifiers joined by dots.
type Name struct {
	At
	Parts []string
}

// Variable is @@name, in lower case and without its scope. A user's @name keeps its sign.
type Variable struct {
	At
	Name   string
	Global bool
}

// Lambda is Parameters -> Body.
type Lambda struct {
	At
	Parameters []string
	Body       Expr
}

// Call is a function or operator, named in lower case. The parser spells special
// forms as calls too: "between", "case" (conditions and results in turn, then
// the ELSE), "case operand" (the same after an operand), "in", "is null".
type Call struct {
	At
	Name     string
	Args     []Expr
	Distinct bool
	// OrderBy and Separator belong to group_concat and array_agg.
	OrderBy   []Order
	Separator Expr
	Over      *Window
}

// Window is an OVER clause.
type Window struct {
	PartitionBy []Expr
	OrderBy     []Order
	// Unit is ROWS or RANGE, or empty for the default frame.
	Unit       string
	Start, End Bound
}

// Bound is one end of a frame: so far before the current row if Side is
// negative, or after it if positive. A nil Distance is unbounded.
type Bound struct {
	Side     int
	Distance Expr
}

// Cast is CAST(Value AS Type) or a typed literal, which is Strict.
type Cast struct {
	At
	Value  Expr
	Type   types.Type
	Strict bool
}

// Subquery is a query as a value, after EXISTS, or after Operand IN.
type Subquery struct {
	At
	Exists  bool
	Operand Expr
	Query   *Query
}

// Query is a body with its common table expressions, order and limit.
type Query struct {
	At
	With        []*Derived
	Body        Body
	OrderBy     []Order
	Limit, Skip Expr
	ForUpdate   bool
	// Uncached is SQL_NO_CACHE, which dump tools send.
	Uncached bool
}

// Order is one item of ORDER BY.
type Order struct {
	Expr       Expr
	Descending bool
	NullsFirst bool
}

// Select is one SELECT block.
type Select struct {
	At
	Distinct bool
	Items    []Item
	From     Relation
	Where    Expr
	GroupBy  []Expr
	// Sets, if there are any, are the grouping sets, as places in GroupBy.
	Sets    [][]int
	Having  Expr
	Qualify Expr
	// Loose lets a column that is not grouped stand for any of its group's values.
	Loose bool
}

// Item is an expression of a select list or, when Expr is nil, the star of Table.
type Item struct {
	At
	Expr  Expr
	Alias string
	Text  string
	Table []string
}

// SetOperation joins bodies with UNION ALL, UNION, INTERSECT or EXCEPT.
type SetOperation struct {
	At
	Operator string
	Inputs   []Body
}

// Values is a list of rows. A nil expression is DEFAULT.
type Values struct {
	At
	Rows [][]Expr
}

// TableName is a table, view or common table expression.
type TableName struct {
	Name
	Partitions Partitions
	// AsOf, if given, is the version to read, or if Timed the time.
	AsOf  Expr
	Timed bool
	Alias string
}

// Partitions is [TEMPORARY] PARTITION (names), or PARTITION (column = value). It chooses all if it has neither.
type Partitions struct {
	Temporary bool
	Names     []Name
	Values    []Assignment
}

// Given reports whether the clause is there.
func (p Partitions) Given() bool { return len(p.Names)+len(p.Values) > 0 }

// Derived is a named query, in FROM or in WITH.
type Derived struct {
	At
	Query   *Query
	Alias   string
	Columns []string
}

// Files is the FILES table function.
type Files struct {
	At
	Properties []Property
	Alias      string
}

// TableFunction is a call in FROM. Its arguments may name the relations before it.
type TableFunction struct {
	At
	Name    string
	Args    []Expr
	Alias   string
	Columns []string
}

// Property is "key" = "value".
type Property struct {
	At
	Key, Value string
}

// Join joins two relations. Kind is INNER, LEFT, RIGHT or FULL, or LEFT or RIGHT and then SEMI or ANTI.
type Join struct {
	At
	Kind        string
	Left, Right Relation
	On          Expr
	Using       []Name
}
