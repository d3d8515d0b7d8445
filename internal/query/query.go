// Package query runs plans: in Go where they are small, and otherwise on the executor.
package query

import (
	"context"
	"errors"
	"slices"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/eval"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// batchValues bounds the values in one batch of a streamed result.
const batchValues = 4096

// Runner runs plans in one transaction.
type Runner struct {
	Engine *engine.Engine
	// Transaction may be nil for plans that scan no table.
	Transaction *txn.Transaction
	// General sends every plan to the executor, to hold the short cuts to it.
	General bool
	// Starting, if set, is called before each use of the executor, and may wait or refuse.
	Starting interface{ Start(*engine.Inputs) error }
}

// Rows is a result that is read a batch at a time.
type Rows interface {
	// Next returns more rows, which are valid until the next call; none at the end.
	Next() ([]types.Row, error)
	Close()
}

// Run starts a plan. An error that comes before the first row is returned here.
func (r Runner) Run(ctx context.Context, root plan.Node) (Rows, error) {
	if program := r.program(root); program != nil {
		rows, err := program()
		return Held(rows), err
	}
	if narrow := r.narrowed(root); narrow != root {
		if rows, err := r.execute(ctx, narrow); !fault.Is(err, fault.OutOfRange) {
			return rows, err
		}
	}
	return r.execute(ctx, root)
}

func (r Runner) program(root plan.Node) eval.Program {
	if r.General {
		return nil
	}
	return eval.Compile(root)
}

// InGo reports whether Run would do without the executor.
func (r Runner) InGo(root plan.Node) bool { return r.program(root) != nil }

// Each runs a plan and passes each row to visit, for the time of the call.
func (r Runner) Each(ctx context.Context, root plan.Node, visit func(types.Row) error) error {
	rows, err := r.Run(ctx, root)
	if err != nil {
		return err
	}
	defer rows.Close()
	for {
		batch, err := rows.Next()
		if len(batch) == 0 {
			return err
		}
		for _, row := range batch {
			if err := visit(row); err != nil {
				return err
			}
		}
	}
}

// narrowed bets that the decimals under each sum fit 64 bits. A lost bet shows
// as an overflow before the first row, unless UNION ALL lets other rows go first.
func (r Runner) narrowed(root plan.Node) plan.Node {
	if r.General || plan.Any(root, func(n *plan.SetOperation) bool { return n.Kind == plan.UnionAll }) {
		return root
	}
	var node func(plan.Node) plan.Node
	var expr func(plan.Expr) plan.Expr
	expr = func(e plan.Expr) plan.Expr { return plan.MapExpr(e, node, expr) }
	node = func(n plan.Node) plan.Node {
		n = plan.MapNode(n, node, expr)
		if aggregate, ok := n.(*plan.Aggregate); ok {
			return Narrowed(aggregate)
		}
		return n
	}
	return node(root)
}

// Narrowed returns an aggregate that makes that bet; the same one if it has nothing to gain.
func Narrowed(n *plan.Aggregate) *plan.Aggregate {
	for i, measure := range n.Measures {
		if narrow := function.Narrow(measure.Arg); narrow != measure.Arg && (measure.Primitive == plan.Sum || measure.Primitive == plan.Count) {
			n = new(*n)
			n.Measures = slices.Clone(n.Measures)
			n.Measures[i].Arg = narrow
		}
	}
	return n
}

func (r Runner) execute(ctx context.Context, root plan.Node) (Rows, error) {
	rows, err := r.start(ctx, root, true)
	if errors.Is(err, engine.ErrAssumption) {
		return r.start(ctx, root, false)
	}
	return rows, err
}

func (r Runner) start(ctx context.Context, root plan.Node, optimistic bool) (Rows, error) {
	s := &streamed{width: len(root.Columns()), inputs: engine.Inputs{Optimistic: optimistic}}
	sql, err := r.SQL(ctx, &s.inputs, root)
	if err == nil {
		s.stream, err = r.Engine.Start(ctx, engine.Query{SQL: sql, Schema: plan.Types(root.Columns()), Inputs: &s.inputs})
	}
	if err == nil {
		s.chunk, err = s.stream.Next()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Held returns a result that is already in memory.
func Held(rows []types.Row) Rows { return &held{rows} }

type held struct{ rows []types.Row }

func (h *held) Next() ([]types.Row, error) {
	rows := h.rows
	h.rows = nil
	return rows, nil
}

func (*held) Close() {}

// streamed is a result that the executor computes as it is read.
type streamed struct {
	inputs engine.Inputs
	stream *engine.Stream
	chunk  *engine.Chunk // nil at the end
	read   int
	width  int
	batch  []types.Row
}

func (s *streamed) Next() (_ []types.Row, err error) {
	for s.chunk != nil && s.read == s.chunk.Len() {
		s.chunk.Close()
		s.read = 0
		s.chunk, err = s.stream.Next()
	}
	if s.chunk == nil {
		return nil, err
	}
	count := min(s.chunk.Len()-s.read, batchValues/max(s.width, 1)+1)
	if len(s.batch) < count {
		s.batch = types.NewRows(count, s.width)
	}
	s.chunk.Read(s.read, s.batch[:count])
	s.read += count
	return s.batch[:count], nil
}

func (s *streamed) Close() {
	if s.chunk != nil {
		s.chunk.Close()
	}
	if s.stream != nil {
		s.stream.Close()
	}
	s.inputs.Release()
}
