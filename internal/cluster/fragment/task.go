// Package fragment sends a part of a plan to a node, and runs it there.
package fragment

import (
	"fmt"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/cluster/exchange"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/lake"
	"github.com/freshetdb/freshet/internal/sql/emit"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// RunKind is that of the call which runs a Task. Its one message is a Report, after which the output stays until the caller hangs up.
const RunKind = "run"

// Task is one node's run of a fragment.
type Task struct {
	Template
	Leaves []Leaf
	Output exchange.Shape
	// MemoryBytes, unless 0, is the statement's limit.
	MemoryBytes int64
	// Ahead is set if it reads only to fill the cache.
	Ahead bool
}

// Leaf has one of its fields.
type Leaf struct {
	Cold     *lake.Share     `json:",omitempty"`
	External *external.Share `json:",omitempty"`
	Hot      *txn.Part       `json:",omitempty"`
	Input    *exchange.Input `json:",omitempty"`
}

// Report is what a task has made.
type Report struct {
	exchange.Counts
	Took time.Duration
	// These count as in a cache.Visit.
	Found, Fetched int64
}

// Template is the executor's SQL with gaps, each of which is a letter and a number between two NULs: L for a leaf, and C for the start of a call of Go.
type Template struct {
	SQL   string
	Calls []function.Named
}

// ErrUnsendable is the failure to spell a plan that has a function which only the server knows.
var ErrUnsendable = fault.New(fault.Internal, "a function of the statement cannot be sent to a node")

// Spell returns the template of a plan, and its leaves by their numbers. If large is set, its sorts may outgrow a node's memory.
func Spell(root plan.Node, large bool) (Template, []plan.Node, error) {
	s := &speller{large: large, numbers: map[plan.Node]int{}}
	sql, err := emit.Query(root, s)
	return Template{sql, s.calls}, s.leaves, err
}

type speller struct {
	large   bool
	calls   []function.Named
	leaves  []plan.Node
	numbers map[plan.Node]int
}

func (s *speller) Leaf(node plan.Node) (string, error) {
	if rows, ok := node.(*plan.Rows); ok && IsDual(rows) {
		return "(SELECT 1)", nil
	}
	if _, known := s.numbers[node]; !known {
		s.numbers[node], s.leaves = len(s.leaves), append(s.leaves, node)
	}
	return fmt.Sprintf("\x00L%d\x00", s.numbers[node]), nil
}

// IsDual reports whether a relation has one row and no columns.
func IsDual(rows *plan.Rows) bool { return len(rows.Output) == 0 && len(rows.Rows) == 1 }

func (s *speller) Call(_ func(types.Row) (types.Value, error), _ []types.Type, call *plan.Call, args []string) (string, error) {
	named := function.NameOf(call)
	if named.Call() == nil {
		return "", ErrUnsendable
	}
	sql := fmt.Sprintf("\x00C%d\x00", len(s.calls))
	for _, arg := range args {
		sql += ", " + arg
	}
	s.calls = append(s.calls, named)
	return sql + ")", nil
}

func (s *speller) Sortable(query func() string) string {
	if s.large {
		return engine.Gathered(query())
	}
	return ""
}

func (*speller) Literal(t types.Type, v types.Value) string { return engine.Literal(t, v) }

// Sendable reports whether a node can make a call, whatever its arguments are.
func Sendable(call *plan.Call) bool {
	inGo := call.Function.SQL == nil
	if !inGo {
		call.Function.SQL(call, make([]string, len(call.Args)), func() string { inGo = true; return "" })
	}
	return !inGo || function.NameOf(call).Call() != nil
}

// Hash returns the column of a hashed output. It is the same on each node for keys of the same types that are equal.
func Hash(keys []plan.Expr) plan.Expr { return plan.NewCall(hash, types.Of(types.BigInt), keys...) }

var hash = &plan.Function{Name: "hash", SQL: func(_ *plan.Call, args []string, _ func() string) string {
	return "CAST(hash(" + strings.Join(args, ", ") + ") >> 1 AS BIGINT)"
}}
