package bind

import (
	"cmp"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// selectList is the items of a SELECT, followed by what only ORDER BY needs.
type selectList struct {
	exprs     []plan.Expr
	positions []syntax.Node
	names     []string
	origins   []plan.Origin
}

func (l *selectList) add(at syntax.Node, e plan.Expr) {
	l.exprs, l.positions = append(l.exprs, e), append(l.positions, at)
}

// name names the last item, which may be just a field.
func (l *selectList) name(name string, shown *field) {
	var origin plan.Origin
	if shown != nil {
		origin = plan.Origin{Table: shown.stored, Alias: shown.table.Name, Ordinal: shown.index}
	}
	l.names, l.origins = append(l.names, name), append(l.origins, origin)
}

// named returns the item that has a name; nil if none does.
func (l *selectList) named(name *syntax.Name) plan.Expr {
	var found plan.Expr
	for i, itemName := range l.names {
		if strings.EqualFold(itemName, name.Parts[0]) {
			if found != nil && !plan.Same(found, l.exprs[i]) {
				fail(name, fault.AmbiguousColumn, "Column '%s' is ambiguous", itemName)
			}
			found = l.exprs[i]
		}
	}
	return found
}

// key binds an item of GROUP BY or ORDER BY, where a bare integer is a position in the list.
func (b *binder) key(e syntax.Expr, l *selectList, s *scope) plan.Expr {
	number, ok := e.(*syntax.Literal)
	if !ok || !number.Type.IsInteger() {
		return b.expr(e, s)
	}
	position := number.Value.Int()
	if !number.Value.Num.IsInt64() || position < 1 || position > int64(len(l.names)) {
		fail(e, fault.UnknownColumn, "the select list has no position %d", position)
	}
	return l.exprs[position-1]
}

func (b *binder) selectList(items []syntax.Item, s *scope) *selectList {
	l := &selectList{}
	for _, item := range items {
		if item.Expr == nil {
			l.addStar(item, s.fields)
			continue
		}
		l.add(item.At, b.expr(item.Expr, s))
		if column, ok := item.Expr.(*syntax.Name); ok {
			l.name(cmp.Or(item.Alias, column.Parts[len(column.Parts)-1]), find(s.fields, column))
		} else if item.Alias == "" {
			l.name(item.Heading(), nil)
		} else {
			l.name(item.Alias, nil)
		}
	}
	return l
}

func (l *selectList) addStar(item syntax.Item, fields []field) {
	before := len(l.names)
	for i := range fields {
		if fields[i].within(item.Table) {
			l.add(item.At, fields[i].expr())
			l.name(fields[i].name, &fields[i])
		}
	}
	if len(l.names) == before {
		fail(item, fault.UnknownTable, "%s matches no table in FROM", strings.Join(append(item.Table, "*"), "."))
	}
}

func (b *binder) selectBlock(block *syntax.Select, orderBy []syntax.Order, outer *scope) *plan.Query {
	input, fields := b.from(block.From, outer)
	if block.Where != nil {
		input = &plan.Filter{Input: input, Predicate: b.condition(block.Where, &scope{outer: outer, fields: fields})}
	}
	g, windows := &grouping{input: input, loose: block.Loose}, &windowing{}
	s := &scope{outer: outer, fields: fields, grouping: g, windows: windows}
	list := b.selectList(block.Items, s)

	// GROUP BY prefers a column to an alias, HAVING only a grouped column, and ORDER BY prefers the alias.
	preferring := func(preferred func(column *field) bool) func(*syntax.Name) plan.Expr {
		return func(name *syntax.Name) plan.Expr {
			if column := find(fields, name); column != nil && preferred(column) {
				return nil
			}
			return list.named(name)
		}
	}
	s.alias = preferring(func(*field) bool { return true })
	places := make([]int, len(block.GroupBy))
	for i, group := range block.GroupBy {
		places[i] = g.addGroup(group, windows.refuseIn(group, b.key(group, list, s)))
	}
	g.addSets(block.Sets, places)
	var having, qualify plan.Expr
	if block.Having != nil {
		s.alias = preferring(func(column *field) bool { return g.groupOf(column.expr()) >= 0 })
		having = windows.refuseIn(block.Having, b.condition(block.Having, s))
	}
	if s.alias = list.named; block.Qualify != nil {
		qualify = b.condition(block.Qualify, s)
	}
	sortItems := b.sortItems(orderBy, list, s, block.Distinct)

	if g.active() {
		clear(list.origins)
		input = g.node(block)
	}
	if having != nil {
		input = &plan.Filter{Input: input, Predicate: g.lift(block.Having, having)}
	}
	if input = windows.over(block, input, g); qualify != nil {
		input = &plan.Filter{Input: input, Predicate: g.lift(block.Qualify, qualify)}
	}
	for i, e := range list.exprs {
		list.exprs[i] = g.lift(list.positions[i], e)
	}
	return list.finish(input, block.Distinct, orderBy, sortItems)
}

// sortItems returns the place in the list of each ORDER BY item, adding those that it lacks.
func (b *binder) sortItems(orderBy []syntax.Order, l *selectList, s *scope, distinct bool) []int {
	places := make([]int, len(orderBy))
	for i, order := range orderBy {
		e := b.key(order.Expr, l, s)
		if places[i] = slices.IndexFunc(l.exprs, func(item plan.Expr) bool { return plan.Same(item, e) }); places[i] >= 0 {
			continue
		}
		if distinct {
			fail(order.Expr, fault.NotGrouped, "with DISTINCT, what ORDER BY names must be in the select list")
		}
		places[i] = len(l.exprs)
		l.add(order.Expr, e)
	}
	return places
}

func (l *selectList) finish(input plan.Node, distinct bool, orderBy []syntax.Order, sortItems []int) *plan.Query {
	project := plan.NewProject(input, l.exprs...)
	for i, name := range l.names {
		project.Output[i].Name = name
	}
	root := plan.Node(project)
	if distinct {
		groups := plan.Exprs(project.Output)
		for _, group := range groups {
			function.Groupable(group)
		}
		root = &plan.Aggregate{Input: root, Groups: groups, Output: plan.NewProject(root, groups...).Output}
	}
	if len(orderBy) > 0 {
		keys := make([]plan.SortKey, len(orderBy))
		for i, order := range orderBy {
			keys[i] = sortKey(order, root.Columns()[sortItems[i]])
		}
		root = &plan.Sort{Input: root, Keys: keys}
	}
	if len(l.exprs) > len(l.names) {
		root = plan.Pick(root, root.Columns()[:len(l.names)])
	}
	return &plan.Query{Root: root, Names: l.names, Origins: l.origins}
}
