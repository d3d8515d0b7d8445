package bind

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// maxValueKey is above the key of every value.
const maxValueKey = 0xff

// boundValue converts a constant for one of a partitioning's keys.
func (b *binder) boundValue(s scheme, i int, e syntax.Expr) types.Value {
	if i >= len(s.keys) {
		fail(e, fault.Invalid, "the table is partitioned by %d values, not more", len(s.keys))
	}
	constant, ok := b.expr(e, &scope{}).(*plan.Literal)
	if !ok {
		fail(e, fault.Invalid, "the values of a partition must be constants")
	}
	value, err := types.Convert(constant.Value, constant.Of, s.keys[i].Type())
	if err != nil {
		fail(e, fault.BadValue, "%s is not a valid %s", plan.Text(constant), s.keys[i].Type())
	}
	return value
}

func (s scheme) tupleOf(values ...types.Value) catalog.Tuple {
	tuple := catalog.Tuple{Key: s.appendKey(nil, values), Texts: make([]*string, len(values))}
	for i, value := range values {
		if value.Valid {
			tuple.Texts[i] = new(types.Text(s.keys[i].Type(), value))
		}
	}
	return tuple
}

// tuple binds the values of a bound or of a list.
func (b *binder) tuple(s scheme, at syntax.Node, exprs []syntax.Expr) catalog.Tuple {
	var values types.Row
	for i, e := range exprs {
		if e == nil && s.Kind == catalog.ByRange && i < len(s.keys) {
			tuple := s.tupleOf(values...)
			return catalog.Tuple{Key: append(tuple.Key, maxValueKey), Texts: append(tuple.Texts, nil)}
		}
		if e != nil {
			values = append(values, b.boundValue(s, i, e))
		}
	}
	if s.Kind == catalog.ByList && len(values) != len(s.keys) || s.Kind == catalog.ByRange && slices.Contains(values, types.Value{}) || len(values) != len(exprs) {
		fail(at, fault.Invalid, "a list needs a value for each partition column, and a bound cannot be NULL")
	}
	return s.tupleOf(values...)
}

// declared binds the definition of a partition or of a batch.
func (b *binder) declared(s scheme, definition syntax.PartitionDefinition) []catalog.Partition {
	if (s.Kind == catalog.ByList) != (definition.Values != nil) {
		fail(definition, fault.Invalid, "LIST partitions need VALUES IN, and no others take it")
	}
	if definition.Every != nil {
		return b.batch(s, definition)
	}
	checkName(definition, definition.Name, maxName)
	partition := catalog.Partition{Name: definition.Name}
	for _, values := range definition.Values {
		partition.Values = append(partition.Values, b.tuple(s, definition, values))
	}
	if s.Kind == catalog.ByList {
		return []catalog.Partition{partition}
	}
	partition.Lower, partition.Upper = b.tuple(s, definition, definition.Lower), b.tuple(s, definition, definition.Upper)
	for _, before := range slices.Backward(s.Partitions) {
		if definition.Lower != nil {
			break
		}
		if bytes.Compare(before.Upper.Key, partition.Upper.Key) < 0 {
			partition.Lower = before.Upper
			break
		}
	}
	// StarRocks prints the first partition's missing bound as the least value, and puts NULL there.
	if len(partition.Lower.Texts) == 1 && isLeast(s.keys[0].Type(), s.valuesOf(partition.Lower)[0]) {
		partition.Lower = catalog.Tuple{}
	}
	return []catalog.Partition{partition}
}

func isLeast(t types.Type, value types.Value) bool {
	below, ok := value.Num.Sub(types.Int128Of(1))
	return value.Valid && (t.IsInteger() || t.IsTemporal()) && (!ok || !t.Holds(below))
}

func (b *binder) batch(s scheme, definition syntax.PartitionDefinition) (partitions []catalog.Partition) {
	t, every := s.keys[0].Type(), b.exprs(definition.Every, &scope{})
	step, unit := b.count(definition.Every[0]), ""
	if len(every) > 1 {
		unit = strings.ToLower(every[1].(*plan.Literal).Value.Str)
	}
	if len(s.keys) > 1 || step < 1 || (unit == "" && !t.IsInteger()) || unit != "" && !fitsUnit(t, unit) {
		fail(definition, fault.Invalid, "a batch needs a number for one integer column, or for one time an INTERVAL of hours, days, weeks, months or years")
	}
	first, end := b.boundValue(s, 0, definition.Lower[0]), b.boundValue(s, 0, definition.Upper[0])
	for lower := first; lower.Valid && types.Compare(t, lower, end) < 0 && len(partitions) <= catalog.MaxPartitions; {
		upper := s.after(first, step*int64(len(partitions)+1), unit)
		if !upper.Valid || types.Compare(t, upper, end) > 0 {
			upper = end
		}
		partitions, lower = append(partitions, s.ranging(lower, upper, unit)), upper
	}
	return partitions
}

func fitsUnit(t types.Type, unit string) bool {
	return t.IsTemporal() && nameLayouts[unit] != "" && (unit != "hour" || t.Kind == types.Datetime)
}

// after moves a value of the first key by so many units, or so far if there is no unit. It is NULL past the type's end.
func (s scheme) after(value types.Value, amount int64, unit string) types.Value {
	t := s.keys[0].Type()
	args, name := []plan.Expr{&plan.Literal{Of: t, Value: value}, function.Integer(amount)}, "+"
	if unit != "" {
		args, name = append(args, function.String(unit)), "date_add"
	}
	if moved, ok := function.Cast(resolve(s.at, name, args...), t).(*plan.Literal); ok {
		return moved.Value
	}
	return types.Value{}
}

// ranging returns the partition of a range, under the name of its start.
func (s scheme) ranging(lower, upper types.Value, unit string) catalog.Partition {
	t, prefix := s.keys[0].Type(), s.table.Properties[dynamicPrefix+"prefix"]
	if prefix == "" {
		prefix = "p"
	}
	name := strings.Replace(types.Text(t, lower), "-", "_", 1)
	if unit == "week" {
		year, week := lower.Time(t).ISOWeek()
		name = fmt.Sprintf("%d_%02d", year, week)
	} else if unit != "" {
		name = lower.Time(t).Format(nameLayouts[unit])
	}
	return catalog.Partition{Name: prefix + name, Lower: s.tupleOf(lower), Upper: s.tupleOf(upper)}
}

// checkPartitioning checks a partitioning against its table's columns and key.
func checkPartitioning(at syntax.Node, table *catalog.Table) {
	s := schemeOf(at, table)
	for i, key := range s.keys {
		if t := key.Type(); !t.IsScalar() || t.IsFloat() || t.Kind == types.Null {
			fail(at, fault.Invalid, "a table cannot be partitioned by %s, a %s", s.Expressions[i], t)
		}
	}
	for _, ordinal := range s.ordinals() {
		if table.Keyed() && !slices.Contains(table.Key, ordinal) {
			fail(at, fault.Invalid, "the partition column %s must be in the key", table.Columns[ordinal].Name)
		}
	}
	check(at, table.Partitioning.Arrange())
}
