package bind

import (
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// AutomaticPartitions returns a query of the keys of a table's automatic partitions, each followed by its lowest row id.
// It also returns the same for some files.
func AutomaticPartitions(table *catalog.Table, files []*catalog.LakeFile) (root plan.Node, filed []types.Row, err error) {
	defer recoverFailure(&err)
	scan, fields := scanOf(table, "")
	g, at := &grouping{input: scan}, syntax.At(0)
	var values []plan.Expr
	s := partitioned(at, table, fields)
	for _, file := range files {
		filed = append(filed, append(s.parseName(file.Partition), types.NewInt(file.FirstID)))
	}
	for _, key := range s.keys {
		place := g.addGroup(at, key)
		values = append(values, g.keys[place])
	}
	values = append(values, g.addMeasure(plan.Measure{Primitive: plan.Min, Arg: idsOf([]*plan.Scan{scan})[0]}))
	return plan.NewProject(g.node(at), values...), filed, nil
}

// PartitionsOf names the partitions that a read's conditions do not rule out. automatic has the keys of those that are not declared.
func PartitionsOf(read plan.Read, automatic []types.Row) (names []string, err error) {
	defer recoverFailure(&err)
	table := read.Scan.Table
	columns := outputOf(table.Columns)
	for i, ordinal := range read.Scan.Ordinals {
		if ordinal != plan.RowID {
			columns[ordinal] = read.Scan.Output[i]
		}
	}
	s := partitioned(syntax.At(0), table, rowFields(table, plan.Exprs(columns)))
	admits := s.admitting(plan.And, read.Conditions)
	holds := func(values types.Row) bool { return admits(keySpan{first: values, last: values}) }
	for _, values := range automatic {
		if holds(values) {
			names = append(names, s.nameOf(values))
		}
	}
	for _, p := range s.Partitions {
		if s.Kind == catalog.ByRange && admits(keySpan{s.valuesOf(p.Lower), s.valuesOf(p.Upper), true}) ||
			slices.ContainsFunc(p.Values, func(tuple catalog.Tuple) bool { return holds(s.valuesOf(tuple)) }) {
			names = append(names, p.Name)
		}
	}
	return names, nil
}

// keySpan is one list of keys or, if ranging is set, a range of them. Only the first key of a range tells anything.
type keySpan struct {
	first, last types.Row
	ranging     bool
}

// admitting returns a test that is false only for keys whose rows cannot meet all (And) or any (Or) of some conditions.
func (s scheme) admitting(operator string, conditions []plan.Expr) func(keySpan) bool {
	tests := make([]func(keySpan) bool, len(conditions))
	for i, condition := range conditions {
		if call, ok := condition.(*plan.Call); ok && (call.Function.Name == plan.And || call.Function.Name == plan.Or) {
			tests[i] = s.admitting(call.Function.Name, call.Args)
		} else {
			tests[i] = s.comparing(condition)
		}
	}
	decisive := operator == plan.Or
	return func(span keySpan) bool {
		return slices.ContainsFunc(tests, func(test func(keySpan) bool) bool { return test(span) == decisive }) == decisive
	}
}

func (s scheme) comparing(condition plan.Expr) func(keySpan) bool {
	for i, key := range s.keys {
		if i > 0 && s.Kind == catalog.ByRange {
			break
		}
		if call, ok := condition.(*plan.Call); ok && call.Function.Name == plan.IsNull && plan.Same(call.Args[0], key) {
			return func(span keySpan) bool { return len(span.first) <= i || !span.first[i].Valid }
		}
		if extent := keyExtent(key, condition); extent.Bounded() {
			return func(span keySpan) bool {
				if extent.Values == nil {
					return s.overlaps(span, i, extent.First, extent.Last)
				}
				return slices.ContainsFunc(extent.Values, func(value types.Value) bool { return s.overlaps(span, i, value, value) })
			}
		}
	}
	return func(keySpan) bool { return true }
}

// keyExtent also follows a condition on a time to the period that a key makes of it.
func keyExtent(key, condition plan.Expr) plan.Extent {
	extent := plan.ExtentOf(key, condition)
	call, _ := key.(*plan.Call)
	if extent.Bounded() || call == nil || function.UnitOf(call) == "" {
		return extent
	}
	var column *plan.Column
	plan.Contains(call, func(e plan.Expr) bool { column, _ = e.(*plan.Column); return column != nil })
	period := function.Compile(key, []*plan.Column{column})
	if period == nil || !column.Of.IsTemporal() {
		return extent
	}
	extent = plan.ExtentOf(column, condition)
	extent.First, _ = period(types.Row{extent.First})
	extent.Last, _ = period(types.Row{extent.Last})
	for i := range extent.Values {
		extent.Values[i], _ = period(extent.Values[i : i+1])
	}
	return extent
}

// overlaps reports whether one of a span's keys may be from first to last, where NULL is no bound.
func (s scheme) overlaps(span keySpan, key int, first, last types.Value) bool {
	t := s.keys[key].Type()
	if !span.ranging && !span.first[key].Valid || last.Valid && len(span.first) > 0 && types.Compare(t, span.first[key], last) > 0 {
		return false
	}
	if !first.Valid || len(span.last) == 0 || !span.last[key].Valid {
		return true
	}
	order := types.Compare(t, span.last[key], first)
	return order > 0 || order == 0 && (!span.ranging || len(s.keys) > 1)
}
