package bind

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// The properties that create and drop partitions as time goes by.
const (
	liveNumber         = "partition_live_number"
	retentionCondition = "partition_retention_condition"
	dynamicPrefix      = "dynamic_partition."
)

// Retains reports whether a table has rules of retention, which syntax.Retain applies.
func Retains(table *catalog.Table) bool {
	return table.Properties[liveNumber] != "" || table.Properties[retentionCondition] != "" || isDynamic(table)
}

func isDynamic(table *catalog.Table) bool {
	for key := range table.Properties {
		if strings.HasPrefix(key, dynamicPrefix) {
			return !strings.EqualFold(table.Properties[dynamicPrefix+"enable"], "false")
		}
	}
	return false
}

// number reads a property that is a whole number in [least, most].
func (s scheme) number(key string, absent, least, most int64) int64 {
	n, err := strconv.ParseInt(cmp.Or(s.table.Properties[key], strconv.FormatInt(absent, 10)), 10, 64)
	if err != nil || n < least || n > most {
		fail(s.at, fault.Invalid, "the property %s must be a number from %d to %d", key, least, most)
	}
	return n
}

// today returns the present as a value of the one key, which must be a time.
func (b *binder) today(s scheme, rule string) *plan.Literal {
	t := s.keys[0].Type()
	if len(s.keys) > 1 || !t.IsTemporal() || s.Kind == catalog.ByList {
		fail(s.at, fault.Invalid, "%s needs a table that is partitioned by one date or datetime, and not by LIST", rule)
	}
	// Every session must agree on which day it is.
	name, _ := b.Session.Variable("time_zone", true)
	zone, err := function.Zone(name.Value.Str)
	check(s.at, err)
	return literal(b.clock(t, zone, 0))
}

// dynamicPeriod returns the start of the present period of a dynamic partitioning, and its unit.
func (b *binder) dynamicPeriod(s scheme) (types.Value, string) {
	now, unit := b.today(s, "dynamic_partition"), strings.ToLower(s.table.Properties[dynamicPrefix+"time_unit"])
	if s.Kind != catalog.ByRange || !fitsUnit(now.Of, unit) {
		fail(s.at, fault.Invalid, "dynamic_partition needs RANGE partitioning and a time_unit of HOUR, DAY, WEEK, MONTH or YEAR")
	}
	return resolve(s.at, "date_trunc", function.String(unit), now).(*plan.Literal).Value, unit
}

// addDynamic declares the partitions that a dynamic partitioning should have by now, and reports whether any were missing.
func (b *binder) addDynamic(s scheme) bool {
	if !isDynamic(s.table) {
		return false
	}
	const mostPeriods = 4096
	now, unit := b.dynamicPeriod(s)
	first := max(-s.number(dynamicPrefix+"history_partition_num", 0, 0, mostPeriods), s.dynamicStart())
	before := len(s.Partitions)
	for period, last := first, s.number(dynamicPrefix+"end", -1, 0, mostPeriods); period <= last; period++ {
		lower, upper := s.after(now, period, unit), s.after(now, period+1, unit)
		if !lower.Valid || !upper.Valid {
			continue
		}
		if partition := s.ranging(lower, upper, unit); s.Overlapping(partition.Lower.Key, partition.Upper.Key) < 0 && s.Find(partition.Name) < 0 {
			s.Partitions = append(s.Partitions, partition)
		}
	}
	check(s.at, s.Arrange())
	return len(s.Partitions) > before
}

func (s scheme) dynamicStart() int64 {
	return s.number(dynamicPrefix+"start", math.MinInt32, math.MinInt32, -1)
}

// expired returns the declared partitions that the rules of retention drop.
func (b *binder) expired(s scheme) (names []syntax.Name) {
	var cutoff []byte // a range that ends by here has expired
	if isDynamic(s.table) {
		now, unit := b.dynamicPeriod(s)
		if first := s.after(now, s.dynamicStart(), unit); first.Valid {
			cutoff = s.tupleOf(first).Key
		}
	}
	condition := b.retentionCondition(s)
	if condition != nil && s.Kind == catalog.ByRange {
		cutoff = slices.MaxFunc([][]byte{cutoff, s.tupleOf(s.cutoff(condition).Value).Key}, bytes.Compare)
	}
	surplus := 0
	if live := s.number(liveNumber, -1, -1, math.MaxInt32); live > 0 {
		now := s.tupleOf(b.today(s, liveNumber).Value).Key
		surplus = len(slices.DeleteFunc(slices.Clone(s.Partitions), func(p catalog.Partition) bool { return bytes.Compare(p.Lower.Key, now) > 0 })) - int(live)
	}
	for i, partition := range s.Partitions {
		if s.Kind == catalog.ByRange && (i < surplus || bytes.Compare(partition.Upper.Key, cutoff) <= 0) ||
			s.Kind == catalog.ByList && condition != nil && !slices.ContainsFunc(partition.Values, s.mayMeet(condition)) {
			names = append(names, syntax.Name{Parts: []string{partition.Name}})
		}
	}
	return names
}

// retentionCondition binds the condition that partitions must meet; nil if there is none.
func (b *binder) retentionCondition(s scheme) plan.Expr {
	text := s.table.Properties[retentionCondition]
	if text == "" {
		return nil
	}
	var fields []field
	for _, ordinal := range s.ordinals() {
		fields = append(fields, s.fields[ordinal])
	}
	condition := function.Condition(b.kept(s.at, text, &scope{fields: fields}))
	if function.Compile(condition, s.columns()) == nil || plan.IsVolatile(condition) {
		fail(s.at, fault.Invalid, "%s must be a plain condition on the partition columns", retentionCondition)
	}
	return condition
}

func (s scheme) columns() (columns []*plan.Column) {
	for _, ordinal := range s.ordinals() {
		columns = append(columns, s.fields[ordinal].expr().(*plan.Column))
	}
	return columns
}

// byColumns reports whether the keys are plain columns, and returns them.
func (s scheme) byColumns() (columns []*plan.Column, ok bool) {
	for _, key := range s.keys {
		if column, ok := key.(*plan.Column); ok {
			columns = append(columns, column)
		}
	}
	return columns, len(columns) == len(s.keys)
}

// mayMeet returns a test that is false just where a condition is false for a list's values.
func (s scheme) mayMeet(condition plan.Expr) func(catalog.Tuple) bool {
	columns, _ := s.byColumns()
	compute := function.Compile(condition, columns)
	return func(tuple catalog.Tuple) bool {
		if compute == nil {
			return true
		}
		holds, err := compute(s.valuesOf(tuple))
		return err != nil || holds != types.NewBool(false)
	}
}

// cutoff returns the key of the first value that a condition keeps, where a partition holds a range of times.
func (s scheme) cutoff(condition plan.Expr) *plan.Literal {
	if call, ok := condition.(*plan.Call); ok && len(s.keys) == 1 && (call.Function.Name == ">=" || call.Function.Name == ">") && len(s.columns()) == 1 {
		column := s.columns()[0]
		bound, constant := call.Args[1].(*plan.Literal)
		unit, _ := s.keys[0].(*plan.Call)
		if constant && bound.Of.IsTemporal() && column.Of.IsTemporal() && (unit == nil || function.UnitOf(unit) != "") &&
			(plan.Same(call.Args[0], function.Cast(column, bound.Of)) || plan.Same(call.Args[0], function.Cast(s.keys[0], bound.Of))) {
			first, err := function.Compile(s.keys[0], s.columns())(types.Row{function.Cast(bound, column.Of).(*plan.Literal).Value})
			check(s.at, err)
			return &plan.Literal{Of: s.keys[0].Type(), Value: first}
		}
	}
	fail(s.at, fault.Unsupported, "where partitions are ranges of time, %s must be like: column >= a time", retentionCondition)
	return nil
}

// expiredRows chooses the rows of the automatic partitions that the rules of retention drop; nil if there are no rules.
func (b *binder) expiredRows(s scheme) plan.Expr {
	var tests []plan.Expr
	if condition := b.retentionCondition(s); condition != nil {
		if _, ok := s.byColumns(); ok {
			tests = append(tests, resolve(s.at, "not", condition))
		} else {
			tests = append(tests, resolve(s.at, "<", s.keys[0], s.cutoff(condition)))
		}
	}
	if live := s.number(liveNumber, -1, -1, math.MaxInt32); live > 0 {
		scan, fields := scanOf(s.table, "")
		key := partitioned(s.at, s.table, fields).keys[0]
		begun := &grouping{input: &plan.Filter{Input: scan, Predicate: resolve(s.at, "<=", key, b.today(s, liveNumber))}}
		begun.addGroup(s.at, key)
		newest := &plan.Sort{Input: begun.node(s.at), Keys: []plan.SortKey{{Expr: begun.keys[0], Descending: true}}}
		tests = append(tests, resolve(s.at, "<", s.keys[0], &plan.Subquery{Query: &plan.Limit{Input: newest, Offset: live - 1, Count: 1}}))
	}
	if tests == nil {
		return nil
	}
	return function.Or(tests...)
}

// checkRetention checks the rules by binding them.
func (b *binder) checkRetention(at syntax.Node, table *catalog.Table) {
	if !Retains(table) {
		return
	}
	s := schemeOf(at, table)
	if b.addDynamic(s); s.Kind == "" {
		b.expiredRows(s)
	} else {
		b.expired(s)
	}
}
