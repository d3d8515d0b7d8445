package cube

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/emit"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

var (
	errOtherQuery = errors.New("it is refreshed, and so serves only its own query")
	errStale      = errors.New("its tables have changed since it was refreshed")
)

// result is the plan whose rows a refreshed view stores.
type result struct {
	root     plan.Node
	spelling string
}

// resultOf returns nil for a view whose rows depend on more than its tables, or on an order.
func resultOf(view *catalog.View, in *catalog.Catalog) *result {
	query, err := bind.Cube(view, in)
	if err != nil {
		return nil
	}
	root := query.Root
	if sorted, ok := root.(*plan.Sort); ok {
		root = sorted.Input
	}
	spelling, volatile := spell(root)
	if volatile || plan.Any(root, func(*plan.Sort) bool { return true }) || plan.Any(root, func(*plan.Limit) bool { return true }) {
		return nil
	}
	return &result{root, spelling}
}

func (r *result) resembles(node plan.Node) bool {
	return reflect.TypeOf(node) == reflect.TypeOf(r.root) && slices.Equal(plan.Types(node.Columns()), plan.Types(r.root.Columns()))
}

// replace returns the stored rows in place of a plan, if that is the view's and would give just those.
func (r *result) replace(node plan.Node, stored *catalog.Cube, transaction *txn.Transaction) (plan.Node, error) {
	if spelling, _ := spell(node); spelling != r.spelling {
		return nil, errOtherQuery
	}
	snapshot := transaction.Snapshot()
	if snapshot.Table(stored.Result.ID) == nil || !Fresh(stored, snapshot) {
		return nil, errStale
	}
	if slices.ContainsFunc(stored.Refreshed.Tables, func(table catalog.Stamp) bool { return transaction.Wrote(table.ID) }) {
		return nil, errOwnWrites
	}
	scan, rows := &plan.Scan{Table: stored.Result}, &plan.Project{Output: node.Columns()}
	for i, column := range stored.Result.Columns {
		scan.Output, scan.Ordinals = append(scan.Output, &plan.Column{Name: column.Name, Of: column.Type}), append(scan.Ordinals, i)
		rows.Input, rows.Exprs = scan, append(rows.Exprs, function.Coerce(scan.Output[i], rows.Output[i].Of))
	}
	return rows, nil
}

// Fresh reports whether the tables of a refreshed view are still those that it read, as it read them.
func Fresh(stored *catalog.Cube, snapshot *txn.Snapshot) bool {
	last := stored.Refreshed
	return last != nil && !slices.ContainsFunc(last.Tables, func(was catalog.Stamp) bool {
		table := snapshot.Table(was.ID)
		return table == nil || table.Schema.Version != was.Version || table.Commit > last.Commit
	})
}

// spell returns a text that is the same for just the plans that compute the same in the same way. It is never run.
func spell(root plan.Node) (spelling string, volatile bool) {
	spelling, err := emit.Query(root, speller{})
	var node func(plan.Node) plan.Node
	var expr func(plan.Expr) plan.Expr
	node = func(n plan.Node) plan.Node { return plan.MapNode(n, node, expr) }
	expr = func(e plan.Expr) plan.Expr {
		volatile = volatile || plan.IsVolatile(e)
		return plan.MapExpr(e, node, expr)
	}
	if node(root); err != nil {
		return "", true
	}
	return spelling, volatile
}

type speller struct{}

func (speller) Sortable(func() string) string { return "" }

func (speller) Literal(t types.Type, v types.Value) string { return engine.Literal(t, v) }

func (speller) Leaf(node plan.Node) (string, error) {
	switch n := node.(type) {
	case *plan.Scan:
		return fmt.Sprint(n.Table.ID, n.Ordinals), nil
	case *plan.Rows:
		return fmt.Sprintf("%#v", n.Rows), nil
	}
	return "", errOtherQuery
}

func (speller) Call(_ func(types.Row) (types.Value, error), _ []types.Type, call *plan.Call, args []string) (string, error) {
	constants := make([]string, len(call.Args))
	for i, arg := range call.Args {
		if literal, ok := arg.(*plan.Literal); ok {
			constants[i] = engine.Literal(literal.Of, literal.Value)
		}
	}
	return fmt.Sprintf("%s:%s%q%q", call.Function.Name, call.Of, constants, args), nil
}
