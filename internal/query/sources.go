package query

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/engine"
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
	// Large is set if its rows are known to be too many for a record.
	Large bool
}

// Columns implements plan.Node.
func (r *Relation) Columns() []*plan.Column { return r.Output }

func (r *Relation) String() string { return r.Origin }

// Versions returns a leaf that has the columns of a scan, and some versions of its table's rows.
func Versions(scan *plan.Scan, rows txn.Rows) *Relation {
	return &Relation{Output: scan.Output, Source: func(ctx context.Context, inputs *engine.Inputs) (string, error) {
		return rows.Table.Scan(ctx, inputs, txn.Read{Schema: scan.Table, Ordinals: scan.Ordinals, Once: true}, rows.IDs)
	}}
}

// SQL spells a plan for the executor.
func (r Runner) SQL(ctx context.Context, inputs *engine.Inputs, root plan.Node) (string, error) {
	if r.Starting != nil {
		if err := r.Starting.Start(inputs); err != nil {
			return "", err
		}
	}
	s := &sources{Runner: r, Inputs: inputs, ctx: cache.WithVisit(ctx, cache.VisitOf(ctx)), root: root}
	if err := s.fetchExternal(); err != nil {
		return "", err
	}
	root, err := s.byTier(root)
	if err != nil {
		return "", err
	}
	return emit.Query(root, s)
}

// sources spells the leaves of one plan.
type sources struct {
	Runner
	*engine.Inputs
	ctx  context.Context
	root plan.Node
	// reads are those of root, once a scan has met remote rows.
	reads    []plan.Read
	external map[*plan.External][]string
}

// readOf returns what a scan wants of its table.
func (s *sources) readOf(scan *plan.Scan) txn.Read {
	if s.Transaction.Snapshot().Table(scan.Table.ID).Lake == nil {
		return ReadOf(scan, nil)
	}
	conditions, _ := s.conditionsOf(scan)
	return ReadOf(scan, conditions)
}

// conditionsOf returns none for a scan that has several uses, since it is spelled for them all.
func (s *sources) conditionsOf(scan *plan.Scan) (conditions []plan.Expr, alone bool) {
	if s.reads == nil {
		s.reads = plan.ReadsOf(s.root)
	}
	if uses := slices.DeleteFunc(slices.Clone(s.reads), func(read plan.Read) bool { return read.Scan != scan }); len(uses) == 1 {
		return uses[0].Conditions, true
	}
	return nil, false
}

// ReadOf returns what a scan wants of its table, if only the rows that meet some conditions count.
func ReadOf(scan *plan.Scan, conditions []plan.Expr) txn.Read {
	read := txn.Read{Schema: scan.Table, Ordinals: scan.Ordinals}
	for i := 0; conditions != nil && i < len(scan.Ordinals); i++ {
		if extent := plan.ExtentOf(scan.Output[i], conditions...); extent.Bounded() && scan.Ordinals[i] != plan.RowID {
			if read.Extents == nil {
				read.Extents = txn.Extents{}
			}
			read.Extents[scan.Ordinals[i]] = extent
		}
	}
	return read
}

// DescribeCold says how many of each table's cold files a plan would read.
func (r Runner) DescribeCold(root plan.Node) (lines []string) {
	s := &sources{Runner: r, root: root}
	plan.EachScan(root, func(scan *plan.Scan) {
		if files := r.Transaction.Snapshot().Table(scan.Table.ID).ColdFiles(); files != nil {
			lines = append(lines, fmt.Sprintf("cold files of %s: %d of %d", scan.Table.Name, len(s.readOf(scan).Prune(files)), len(files)))
		}
	})
	return lines
}

func (s *sources) Sortable(query func() string) string {
	if s.Outgrow(s.Engine) {
		return engine.Gathered(query())
	}
	return ""
}

func (*sources) Literal(t types.Type, v types.Value) string { return engine.Literal(t, v) }

func (s *sources) Call(compute func(types.Row) (types.Value, error), parameters []types.Type, call *plan.Call, args []string) (string, error) {
	return s.Engine.Call(s.Inputs, engine.Call{Compute: compute, Parameters: parameters, Result: call.Of, Volatile: call.Function.Volatile}, args)
}

func (s *sources) Leaf(node plan.Node) (string, error) {
	switch n := node.(type) {
	case *plan.Scan:
		return s.Transaction.Scan(s.ctx, s.Inputs, s.readOf(n))
	case *plan.Past:
		return s.past(n)
	case *plan.External:
		return Union(s.external[n]), nil
	case *plan.Files:
		if n.Text != nil {
			return n.Text.(TextSource)(s.ctx, s.Inputs, n), nil
		}
		return filesSQL(n), nil
	case *plan.Rows:
		// A relation needs a column, so this has one more.
		schema := append(plan.Types(n.Output), types.Of(types.Boolean))
		return s.Relation(schema, len(n.Rows), func(i int, dst types.Row) { copy(dst, n.Rows[i]) }), nil
	}
	return node.(*Relation).Source(s.ctx, s.Inputs)
}

// versions returns the rows that came and went: the difference of two visible sets, of which the first is empty unless changes are asked for.
func (r Runner) versions(ctx context.Context, n *plan.Past) (came, went txn.Rows, err error) {
	came, err = r.Transaction.RowsAt(ctx, n.Scan.Table, n.At)
	if err != nil || n.Since == nil {
		return came, went, err
	}
	if went, err = r.Transaction.RowsAt(ctx, n.Scan.Table, *n.Since); err != nil {
		return came, went, err
	}
	return came.Minus(went), went.Minus(came), nil
}

func (s *sources) past(n *plan.Past) (string, error) {
	came, went, err := s.versions(s.ctx, n)
	if err != nil {
		return "", err
	}
	later, err := came.Table.Scan(s.ctx, s.Inputs, s.readOf(n.Scan), came.IDs)
	if went.IDs.Len() == 0 {
		return "(SELECT 1, * FROM " + later + ")", err
	}
	earlier, wentErr := went.Table.Scan(s.ctx, s.Inputs, s.readOf(n.Scan), went.IDs)
	return fmt.Sprintf("(SELECT -1, * FROM %s UNION ALL SELECT 1, * FROM %s)", earlier, later), errors.Join(err, wentErr)
}

// DescribeChanges says how a plan would fetch the rows of each CHANGES() in it.
func (r Runner) DescribeChanges(ctx context.Context, root plan.Node) (lines []string, err error) {
	way := func(rows txn.Rows) string {
		if rows.IDs.Len() == 0 || rows.ByKey() {
			return fmt.Sprintf("%d by key", rows.IDs.Len())
		}
		return fmt.Sprintf("%d by scan", rows.IDs.Len())
	}
	plan.Any(root, func(n *plan.Past) bool {
		if n.Since != nil {
			var came, went txn.Rows
			came, went, err = r.versions(ctx, n)
			lines = append(lines, fmt.Sprintf("changes of %s: old rows %s, new rows %s", n.Scan.Table.Name, way(went), way(came)))
		}
		return err != nil
	})
	return lines, err
}
