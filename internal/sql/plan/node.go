// Package plan defines typed relational plans and the statements that hold them.
package plan

import (
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/types"
)

// Node is a relation. Nodes are immutable once bound. Packages that know where
// data lives add leaves of their own, which this package passes over.
type Node interface {
	Columns() []*Column
}

// RowID is the ordinal by which a Scan asks for each row's BIGINT id.
const RowID = -1

// Scan reads a table as the statement's transaction sees it. Output[i] is the
// table's column Ordinals[i]. It lists only the columns that are used, so
// perhaps none.
type Scan struct {
	Table    *catalog.Table
	Output   []*Column
	Ordinals []int
}

// Past reads a table as it was At a moment. With Since it reads the rows that came and went between the two.
// Sign is 1, or -1 for a row that went. Scan names the table and its columns, and is not an input.
type Past struct {
	Scan  *Scan
	At    catalog.Moment
	Since *catalog.Moment
	Sign  *Column
}

// Columns implements Node.
func (n *Past) Columns() []*Column { return append([]*Column{n.Sign}, n.Scan.Output...) }

// Files reads files. Output[i] is the files' column Names[i].
type Files struct {
	// Pattern is the path as typed; Paths are the local files that it matched.
	Pattern string
	Paths   []string
	Bytes   int64
	Output  []*Column
	Names   []string
	// Instants lists the columns that the files mark as UTC.
	Instants []*Column
	// FromPath has, for each column that is in the paths and not in the files, its value for each path.
	FromPath map[*Column][]types.Value
	// Text is set, in place of Paths, for files that are not Parquet. It is for the package that runs the plan.
	Text any
}

// Series counts from First to at most Last.
type Series struct {
	First, Last, Step int64
	Output            *Column
}

// Shared is one use of a common table expression. The uses of one Table have
// equivalent inputs, so the executor may compute just one of them.
type Shared struct {
	Input Node
	Table *CommonTable
}

// CommonTable identifies a common table expression.
type CommonTable struct{ Name string }

// Rows is a relation held in memory. One row of no columns stands for DUAL.
type Rows struct {
	Output []*Column
	Rows   []types.Row
	// Origin tells EXPLAIN where the rows came from.
	Origin string
}

// Ordered numbers its input's rows, in their order, in one more column.
type Ordered struct {
	Input  Node
	Number *Column
}

// Unnest repeats each row of its input for each element of an array, which it
// adds as a column. If Outer is set, a row without elements gets one NULL.
type Unnest struct {
	Input   Node
	Array   Expr
	Element *Column
	Outer   bool
}

// Values is a list of rows of expressions, in order.
type Values struct {
	Output []*Column
	Rows   [][]Expr
}

// Filter keeps the rows for which a boolean is true.
type Filter struct {
	Input     Node
	Predicate Expr
}

// Project computes Output[i] as Exprs[i]. It keeps its input's order. An output
// may be an input column passed through, with itself as the expression.
type Project struct {
	Input  Node
	Output []*Column
	Exprs  []Expr
}

// JoinKind is the kind of a join.
type JoinKind uint8

// The kinds of join.
const (
	InnerJoin JoinKind = iota
	LeftJoin
	RightJoin
	FullJoin
	// These two give the rows of Left that have a match, and those that have none.
	SemiJoin
	AntiJoin
)

// Join gives the columns of Left, then those of Right. A nil On is true.
type Join struct {
	Kind        JoinKind
	Left, Right Node
	On          Expr
}

// Primitive is an aggregate that is computed directly. Every other aggregate
// is an expression over primitives: avg is a sum divided by a count.
type Primitive string

// The primitives that other packages recognize; the rest go by the executor's names. Count is a BIGINT. Sum is a LARGEINT over integers, a
// DECIMAL(38,s) over decimals and a DOUBLE over doubles.
const (
	Count Primitive = "count"
	Sum   Primitive = "sum"
	Min   Primitive = "min"
	Max   Primitive = "max"
	// Grouping has a bit for each argument, a group expression, set where the row's grouping set lacks it.
	Grouping Primitive = "grouping"
)

// Measure is one primitive of an Aggregate. Arg is nil for count(*).
type Measure struct {
	Primitive Primitive
	Distinct  bool
	Arg       Expr
	// More are the arguments after the first, and Order the order in which rows are taken.
	More        []Expr
	Order       []SortKey
	IgnoreNulls bool
}

// Args lists all the arguments.
func (m Measure) Args() []Expr {
	if m.Arg == nil {
		return nil
	}
	return append([]Expr{m.Arg}, m.More...)
}

// Window adds a column to its input for each measure.
type Window struct {
	Input    Node
	Measures []WindowMeasure
	Output   []*Column
}

// WindowMeasure is a primitive over a frame of each row's partition.
type WindowMeasure struct {
	Measure
	Partition []Expr
	Sort      []SortKey
	// Frame is standard SQL, or empty for the default.
	Frame string
}

// Aggregate groups its input. Output has a new column for each group expression,
// then one for each measure. Without groups it gives exactly one row.
type Aggregate struct {
	Input    Node
	Groups   []Expr
	Measures []Measure
	Output   []*Column
	// Sets, if there are any, are the grouping sets, as places in Groups.
	Sets [][]int
}

// SortKey is one item of an order. In a Sort it is one of the input's columns.
type SortKey struct {
	Expr       Expr
	Descending bool
	NullsFirst bool
}

// Sort orders its input. Only Project and Limit above it keep that order.
type Sort struct {
	Input Node
	Keys  []SortKey
}

// Limit skips Offset rows and then gives at most Count.
type Limit struct {
	Input         Node
	Offset, Count int64
}

// SetKind is the kind of a set operation.
type SetKind uint8

// The set operations. All but UnionAll remove duplicates.
const (
	UnionAll SetKind = iota
	Union
	Intersect
	Except
)

// SetOperation combines inputs whose columns have the types of Output, by position.
type SetOperation struct {
	Kind   SetKind
	Inputs []Node
	Output []*Column
}

// Columns implements Node.
func (n *Scan) Columns() []*Column { return n.Output }

// Columns implements Node.
func (n *Files) Columns() []*Column { return n.Output }

// Columns implements Node.
func (n *Rows) Columns() []*Column { return n.Output }

// Columns implements Node.
func (n *Values) Columns() []*Column { return n.Output }

// Columns implements Node.
func (n *Ordered) Columns() []*Column { return append(slices.Clip(n.Input.Columns()), n.Number) }

// Columns implements Node.
func (n *Unnest) Columns() []*Column { return append(slices.Clip(n.Input.Columns()), n.Element) }

// Columns implements Node.
func (n *Filter) Columns() []*Column { return n.Input.Columns() }

// Columns implements Node.
func (n *Project) Columns() []*Column { return n.Output }

// Columns implements Node.
func (n *Join) Columns() []*Column {
	if n.Kind >= SemiJoin {
		return n.Left.Columns()
	}
	return slices.Concat(n.Left.Columns(), n.Right.Columns())
}

// Columns implements Node.
func (n *Series) Columns() []*Column { return []*Column{n.Output} }

// Columns implements Node.
func (n *Shared) Columns() []*Column { return n.Input.Columns() }

// Columns implements Node.
func (n *Window) Columns() []*Column { return slices.Concat(n.Input.Columns(), n.Output) }

// Columns implements Node.
func (n *Aggregate) Columns() []*Column { return n.Output }

// Columns implements Node.
func (n *Sort) Columns() []*Column { return n.Input.Columns() }

// Columns implements Node.
func (n *Limit) Columns() []*Column { return n.Input.Columns() }

// Columns implements Node.
func (n *SetOperation) Columns() []*Column { return n.Output }

// Types lists the types of columns.
func Types(columns []*Column) []types.Type {
	list := make([]types.Type, len(columns))
	for i, column := range columns {
		list[i] = column.Of
	}
	return list
}

// NewColumn returns a new column to hold an expression's value.
func NewColumn(e Expr) *Column {
	if column, ok := e.(*Column); ok {
		return new(*column)
	}
	return &Column{Of: e.Type()}
}

// NewProject computes expressions into new columns.
func NewProject(input Node, exprs ...Expr) *Project {
	output := make([]*Column, len(exprs))
	for i, e := range exprs {
		output[i] = NewColumn(e)
	}
	return &Project{input, output, exprs}
}

// Exprs lists columns as expressions.
func Exprs(columns []*Column) []Expr {
	exprs := make([]Expr, len(columns))
	for i, column := range columns {
		exprs[i] = column
	}
	return exprs
}

// Pick keeps some of a node's columns.
func Pick(input Node, columns []*Column) *Project { return &Project{input, columns, Exprs(columns)} }

// Dual returns the relation of one row and no columns.
func Dual() *Rows { return &Rows{Rows: []types.Row{{}}} }
