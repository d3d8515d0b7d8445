package query

import (
	"context"
	"errors"
	"fmt"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/sql/emit"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// Relation is a leaf of a plan that spells its own table expression.
type Relation struct {
	Output []*plan.Column
	// Origin is the relation's line in EXPLAIN.
	Origin string
	Source txn.Source
}

// Columns implements plan.Node.
func (r *Relation) Columns() []*plan.Column { return r.Output }

func (r *Relation) String() string { return r.Origin }

// SQL spells a plan for the executor.
func (r Runner) SQL(ctx context.Context, inputs *engine.Inputs, root plan.Node) (string, error) {
	return emit.Query(root, sources{r, inputs, ctx})
}

// sources spells the leaves of one plan.
type sources struct {
	Runner
	*engine.Inputs
	ctx context.Context
}

func (sources) Literal(t types.Type, v types.Value) string { return engine.Literal(t, v) }

func (s sources) Call(compute func(types.Row) (types.Value, error), parameters []types.Type, call *plan.Call, args []string) (string, error) {
	return s.Engine.Call(s.Inputs, engine.Call{Compute: compute, Parameters: parameters, Result: call.Of, Volatile: call.Function.Volatile}, args)
}

func (s sources) Leaf(node plan.Node) (string, error) {
	switch n := node.(type) {
	case *plan.Scan:
		return s.Transaction.Scan(s.ctx, s.Inputs, n.Table, n.Ordinals)
	case *plan.Past:
		return s.past(n)
	case *plan.Files:
		return filesSQL(n), nil
	case *plan.Rows:
		// A relation needs a column, so this has one more.
		schema := append(plan.Types(n.Output), types.Of(types.Boolean))
		return s.Relation(schema, len(n.Rows), func(i int, dst types.Row) { copy(dst, n.Rows[i]) }), nil
	}
	return node.(*Relation).Source(s.Inputs)
}

// past spells the difference of two visible sets, of which the first is empty unless changes are asked for.
func (s sources) past(n *plan.Past) (string, error) {
	schema := n.Scan.Table
	var before rowid.Set
	after, err := s.Transaction.VisibleAt(s.ctx, schema.ID, n.At)
	if err == nil && n.Since != nil {
		before, err = s.Transaction.VisibleAt(s.ctx, schema.ID, *n.Since)
	}
	if err != nil {
		return "", err
	}
	table := s.Transaction.Snapshot().Table(schema.ID)
	came, err := table.Scan(s.Inputs, schema, n.Scan.Ordinals, after.Minus(before))
	if n.Since == nil {
		return "(SELECT 1, * FROM " + came + ")", err
	}
	went, wentErr := table.Scan(s.Inputs, schema, n.Scan.Ordinals, before.Minus(after))
	return fmt.Sprintf("(SELECT -1, * FROM %s UNION ALL SELECT 1, * FROM %s)", went, came), errors.Join(err, wentErr)
}
