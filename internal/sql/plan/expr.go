package plan

import "github.com/freshetdb/freshet/internal/types"

// Expr is a typed scalar expression: a *Column, *Literal, *Call, *Lambda or *Subquery.
// Expressions are immutable and may be shared.
type Expr interface {
	Type() types.Type
}

// Column is a value that one node produces. Its address is its identity, so an
// expression refers to a column, of its own query or an outer one, by holding it.
type Column struct {
	// Name is for people: EXPLAIN and error messages.
	Name string
	Of   types.Type
}

// Literal is a constant.
type Literal struct {
	Of    types.Type
	Value types.Value
}

// Call applies a function. Operators, CASE, IN lists and casts are functions
// too. The arguments already have the types that the function needs. A call is
// wholly described by its function's name, its arguments and its type.
type Call struct {
	Function *Function
	Args     []Expr
	Of       types.Type
	// size counts the expressions in the call, a shared one at each use.
	size int
}

// MaxSize bounds an expression's Size. Forms such as BETWEEN repeat an operand,
// so a short statement could otherwise take for ever to walk.
const MaxSize = 1 << 20

// NewCall returns a call.
func NewCall(function *Function, of types.Type, args ...Expr) *Call {
	call := &Call{function, args, of, 1}
	for _, arg := range args {
		call.size = min(call.size+Size(arg), MaxSize+1)
	}
	return call
}

// Size counts the expressions in e, up to one more than MaxSize. A subquery
// counts for much, since its plan is repeated with it.
func Size(e Expr) int {
	switch e := e.(type) {
	case *Call:
		return e.size
	case *Lambda:
		return Size(e.Body)
	case *Subquery:
		return MaxSize >> 10
	}
	return 1
}

// Lambda is an argument that a function computes for each element of an array.
type Lambda struct {
	Element *Column
	Body    Expr
}

// Type implements Expr.
func (l *Lambda) Type() types.Type { return l.Body.Type() }

// SubqueryKind says how a subquery becomes a value.
type SubqueryKind uint8

// The kinds of subquery.
const (
	Scalar SubqueryKind = iota
	Exists
	In
)

// Subquery is a query used as a value. Operand is the left side of IN.
type Subquery struct {
	Kind    SubqueryKind
	Operand Expr
	Query   Node
}

// Type implements Expr.
func (c *Column) Type() types.Type { return c.Of }

// Type implements Expr.
func (l *Literal) Type() types.Type { return l.Of }

// Type implements Expr.
func (c *Call) Type() types.Type { return c.Of }

// Type implements Expr.
func (s *Subquery) Type() types.Type {
	if s.Kind == Scalar {
		return s.Query.Columns()[0].Of
	}
	return types.Of(types.Boolean)
}

// Evaluator computes an expression over one row in Go. It keeps no state, so
// goroutines may share it.
type Evaluator func(row types.Row) (types.Value, error)

// Function is one operation, with its meaning in the executor and perhaps in Go.
type Function struct {
	Name string
	// Volatile functions may give another value at each call.
	Volatile bool
	// SQL spells a call for the executor, given the arguments' SQL. The text
	// binds as one operand and has exactly the call's physical type. inGo spells
	// a call back to Native, which is also what a nil SQL means.
	SQL func(call *Call, args []string, inGo func() string) string
	// Native, if set, builds the call's Go form from those of its arguments,
	// or returns nil for a call that only the executor can compute.
	Native func(call *Call, args []Evaluator) Evaluator
}

// Names of the functions that other packages recognize in a plan.
const (
	And    = "and" // two or more arguments
	Or     = "or"
	IsNull = "is null"
	Equal  = "="
	// InList has the operand first, then the values.
	InList = "in"
)
