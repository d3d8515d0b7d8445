package bind

import (
	"cmp"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

func (b *binder) from(relation syntax.Relation, outer *scope) (plan.Node, []field) {
	switch r := relation.(type) {
	case *syntax.TableName:
		return b.named(r, outer)
	case *syntax.Derived:
		return b.derived(r, r.Alias, outer)
	case *syntax.Files:
		return b.files(r)
	case *syntax.TableFunction:
		return b.tableFunction(r, outer)
	case *syntax.Join:
		return b.join(r, outer)
	}
	return plan.Dual(), nil
}

func (b *binder) derived(table *syntax.Derived, alias string, outer *scope) (plan.Node, []field) {
	query := renamed(table, b.query(table.Query, outer), table.Columns)
	return query.Root, fieldsOf(query, catalog.Name{Name: alias})
}

func (b *binder) named(r *syntax.TableName, outer *scope) (plan.Node, []field) {
	refuseHistory := func() {
		if r.AsOf != nil {
			fail(r, fault.Unsupported, "AS OF is supported only on a table")
		}
	}
	for s := outer; s != nil && len(r.Parts) == 1; s = s.outer {
		if s.table != nil && s.table.Alias == r.Parts[0] {
			refuseHistory()
			node, fields := b.derived(s.table, cmp.Or(r.Alias, s.table.Alias), s.outer)
			return b.share(node, s), fields
		}
	}
	external, name := b.located(r.Name)
	if catalog.IsSystem(name.Database) {
		refuseHistory()
		defer func(was string) { b.about.External = was }(b.about.External)
		if b.about.External = external; external != "" {
			b.needCatalog(r, external, "")
		}
		query := b.system(r, strings.ToLower(name.Name))
		return query.Root, fieldsOf(query, catalog.Name{Name: cmp.Or(r.Alias, name.Name)})
	} else if external != "" {
		return b.externalRows(r, external, name)
	}
	view := b.Catalog.View(name.Database, name.Name)
	if view == nil || r.Partitions.Given() {
		return b.storedRows(r)
	}
	b.needOn(r, auth.Select, name)
	refuseHistory()
	b.needSession(r, "another view")
	if cube := b.Catalog.Cube(name.Database, name.Name); cube != nil && cube.Result != nil {
		return scanOf(cube.Result, r.Alias)
	}
	// A cube stands for its query, which it then answers.
	if r.Alias != "" {
		name = catalog.Name{Name: r.Alias}
	}
	query := b.viewRows(r, view)
	return query.Root, fieldsOf(query, name)
}

// share marks a use of the common table expression that a scope adds, unless an outer query's columns can reach it.
func (b *binder) share(node plan.Node, in *scope) plan.Node {
	for s := in; s != nil; s = s.outer {
		if s.table == nil {
			return node
		}
	}
	if b.common == nil {
		b.common = map[*syntax.Derived]*plan.CommonTable{}
	}
	if b.common[in.table] == nil {
		b.common[in.table] = &plan.CommonTable{Name: in.table.Alias}
	}
	return &plan.Shared{Input: node, Table: b.common[in.table]}
}

// storedRows returns a table's rows, or those of some partitions.
func (b *binder) storedRows(r *syntax.TableName) (plan.Node, []field) {
	table := b.target(r, auth.Select)
	scan, fields := scanOf(table, r.Alias)
	var rows plan.Node = scan
	if r.AsOf != nil {
		rows = pastOf(scan, b.moment(r.AsOf, r.Timed))
	}
	if !r.Partitions.Given() || r.Partitions.Temporary {
		return rows, fields
	}
	return &plan.Filter{Input: rows, Predicate: b.inPartitions(partitioned(r, table, fields), r.Partitions)}, fields
}

// lateral joins each row of a relation with those of a table function.
func (b *binder) lateral(input plan.Node, left []field, r *syntax.TableFunction, outer *scope) (*plan.Unnest, []field) {
	walk, err := function.Table(r.Name, b.exprs(r.Args, &scope{outer: outer, fields: left}))
	check(r, err)
	names := walk.Names
	if len(names) == 0 || names[0] == "" {
		names = slices.Repeat([]string{r.Name}, len(walk.Values))
	}
	names = renamed(r, &plan.Query{Names: names}, r.Columns).Names
	return &plan.Unnest{Input: input, Array: walk.Array, Element: walk.Element}, fieldsOver(catalog.Name{Name: cmp.Or(r.Alias, r.Name)}, names, walk.Values)
}

// isLateral reports whether a table function may need the relations before it.
func isLateral(r *syntax.TableFunction) bool {
	if r.Name == changesFunction {
		return false
	}
	return r.Name != "generate_series" || slices.ContainsFunc(r.Args, func(e syntax.Expr) bool {
		_, constant := e.(*syntax.Literal)
		return !constant
	})
}

func (b *binder) lateralJoin(r *syntax.Join, call *syntax.TableFunction, outer *scope) (plan.Node, []field) {
	input, left := b.from(r.Left, outer)
	node, right := b.lateral(input, left, call, outer)
	fields := slices.Concat(left, right)
	if node.Outer = r.Kind == "LEFT"; r.On == nil {
		return node, fields
	}
	on := b.condition(r.On, &scope{outer: outer, fields: fields})
	if node.Outer {
		node.Array = function.Keeping(node.Array, &plan.Lambda{Element: node.Element, Body: on})
		return node, fields
	}
	return &plan.Filter{Input: node, Predicate: on}, fields
}

// tableFunction binds one that stands alone. A series of constants need not fit in an array.
func (b *binder) tableFunction(r *syntax.TableFunction, outer *scope) (plan.Node, []field) {
	if r.Name == changesFunction {
		return b.changes(r)
	}
	if series := b.series(r, outer); series != nil {
		return series, fieldsOf(renamed(r, &plan.Query{Root: series, Names: []string{r.Name}}, r.Columns), catalog.Name{Name: cmp.Or(r.Alias, r.Name)})
	}
	return b.lateral(plan.Dual(), nil, r, outer)
}

// series returns nil unless a table function is generate_series of constant BIGINTs.
func (b *binder) series(r *syntax.TableFunction, outer *scope) *plan.Series {
	if r.Name != "generate_series" || len(r.Args) < 2 || len(r.Args) > 3 {
		return nil
	}
	args, common := function.Unify(b.exprs(r.Args, &scope{outer: outer}))
	bounds := []int64{0, 0, 1}
	for i, arg := range args {
		value, ok := arg.(*plan.Literal)
		if !ok || !common.IsInteger() || !value.Value.Valid || !value.Value.Num.IsInt64() {
			return nil
		}
		bounds[i] = value.Value.Int()
	}
	if bounds[2] == 0 {
		fail(r, fault.Invalid, "the step of generate_series cannot be 0")
	}
	return &plan.Series{First: bounds[0], Last: bounds[1], Step: bounds[2], Output: &plan.Column{Name: r.Name, Of: common}}
}

var joinKinds = map[string]plan.JoinKind{
	"INNER": plan.InnerJoin, "LEFT": plan.LeftJoin, "RIGHT": plan.RightJoin, "FULL": plan.FullJoin,
	"LEFT SEMI": plan.SemiJoin, "RIGHT SEMI": plan.SemiJoin, "LEFT ANTI": plan.AntiJoin, "RIGHT ANTI": plan.AntiJoin,
}

func (b *binder) join(r *syntax.Join, outer *scope) (plan.Node, []field) {
	if call, ok := r.Right.(*syntax.TableFunction); ok && (r.Kind == "INNER" || r.Kind == "LEFT") && r.Using == nil && isLateral(call) {
		return b.lateralJoin(r, call, outer)
	}
	node := &plan.Join{Kind: joinKinds[r.Kind]}
	var left, right []field
	node.Left, left = b.from(r.Left, outer)
	node.Right, right = b.from(r.Right, outer)
	if strings.HasPrefix(r.Kind, "RIGHT ") {
		node.Left, node.Right, left, right = node.Right, node.Left, right, left
	}
	for _, f := range right {
		if f.index == 0 && f.table.Name != "" && slices.ContainsFunc(left, func(other field) bool {
			return other.table == f.table && (other.external == f.external || f.table.Database == "")
		}) {
			fail(r.Right, fault.Invalid, "Not unique table/alias: '%s'", f.table.Name)
		}
	}
	var shared []field
	var conditions []plan.Expr
	for _, name := range r.Using {
		x, y := find(left, &name), find(right, &name)
		if x == nil || y == nil {
			fail(name, fault.UnknownColumn, "Unknown column '%s' in USING", strings.Join(name.Parts, "."))
		}
		x.merged, y.merged = true, true
		conditions = append(conditions, function.Equal(x.expr(), y.expr()))
		value := x.expr()
		switch node.Kind {
		case plan.RightJoin:
			value = y.expr()
		case plan.FullJoin:
			value = function.Coalesce(x.expr(), y.expr())
		}
		shared = append(shared, field{name: x.name, value: func(int) plan.Expr { return value }})
	}
	fields := slices.Concat(shared, left, right)
	if r.On != nil {
		node.On = b.condition(r.On, &scope{outer: outer, fields: fields})
	} else if conditions != nil {
		node.On = function.And(conditions...)
	}
	for i := range fields {
		if isLeft := i < len(shared)+len(left); node.Kind == plan.FullJoin || node.Kind == plan.LeftJoin && !isLeft || node.Kind == plan.RightJoin && isLeft {
			fields[i].stored = nil
		}
	}
	if node.Kind >= plan.SemiJoin {
		fields = fields[:len(shared)+len(left)]
	}
	return node, fields
}
