package bind

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// scheme is a table's partitioning, bound to the fields of a row.
type scheme struct {
	*catalog.Partitioning
	at     syntax.Node
	table  *catalog.Table
	fields []field
	keys   []plan.Expr
}

func partitioned(at syntax.Node, table *catalog.Table, fields []field) scheme {
	if table.Partitioning == nil {
		fail(at, fault.Invalid, "the table %s is not partitioned", table.Name)
	}
	s := scheme{Partitioning: table.Partitioning, at: at, table: table, fields: fields}
	// The fields may hold volatile values, which the expressions themselves must not be.
	columns := outputOf(table.Columns)
	for _, text := range s.Expressions {
		s.keys = append(s.keys, plan.Substitute(fixed(at, text, rowFields(table, plan.Exprs(columns))), func(e plan.Expr) plan.Expr {
			if column, ok := e.(*plan.Column); ok && slices.Contains(columns, column) {
				return fields[slices.Index(columns, column)].expr()
			}
			return nil
		}))
	}
	return s
}

// schemeOf returns a table's partitioning over columns of its own.
func schemeOf(at syntax.Node, table *catalog.Table) scheme {
	return partitioned(at, table, rowFields(table, plan.Exprs(outputOf(table.Columns))))
}

// ordinals lists the columns that the partitioning reads.
func (s scheme) ordinals() (read []int) {
	for i := range s.fields {
		if slices.ContainsFunc(s.keys, func(key plan.Expr) bool {
			return plan.Contains(key, func(e plan.Expr) bool { return e == s.fields[i].expr() })
		}) {
			read = append(read, i)
		}
	}
	return read
}

func (s scheme) appendKey(key []byte, values types.Row) []byte {
	for i, value := range values {
		key = types.AppendNullableKey(key, new(s.keys[i].Type()), &value)
	}
	return key
}

// place is the place of a row's partition among the declared ones; -1 if it has none.
func (s scheme) place() plan.Expr {
	return function.InGo("partition", false, types.Of(types.Int), func(values types.Row) (types.Value, error) {
		var buffer [64]byte
		return types.NewInt(int64(s.Locate(s.appendKey(buffer[:0], values)))), nil
	}, s.keys...)
}

// order returns expressions that are the same for just the rows of one partition.
func (s scheme) order() []plan.Expr {
	if s.Kind == "" {
		return s.keys
	}
	return []plan.Expr{s.place()}
}

// target returns the table that holds the rows which a name and its partitions mean.
func (b *binder) target(r *syntax.TableName, needed auth.Privileges) *catalog.Table {
	table := b.table(r.Name, needed)
	if !r.Partitions.Temporary {
		return table
	}
	if len(r.Partitions.Names) != 1 {
		fail(r, fault.Unsupported, "more than one temporary partition at a time is not supported")
	}
	return b.binned(catalog.TemporaryPartition, table, r.Partitions.Names[0]).Table
}

func (b *binder) findBinned(purpose catalog.Purpose, table *catalog.Table, name string) *catalog.Binned {
	return b.Catalog.InBin(purpose, func(entry *catalog.Binned) bool {
		return entry.Owner == table.ID && (entry.Partition.Name == name || table.Partitioning.Kind != "" && strings.EqualFold(entry.Partition.Name, name))
	})
}

func (b *binder) binned(purpose catalog.Purpose, table *catalog.Table, name syntax.Name) *catalog.Binned {
	entry := b.findBinned(purpose, table, name.Parts[0])
	if entry == nil {
		fail(name, fault.Invalid, "the table %s has no %s %s", table.Name, purpose, name.Parts[0])
	}
	return entry
}

func (b *binder) choosing(at syntax.Node, table *catalog.Table, chosen syntax.Partitions) chooser {
	return func(fields []field) plan.Expr { return b.inPartitions(partitioned(at, table, fields), chosen) }
}

// inPartitions tests whether a row is in one of the chosen partitions. It compares the
// keys themselves, where it can, so that the executor skips the blocks of other partitions.
func (b *binder) inPartitions(s scheme, chosen syntax.Partitions) plan.Expr {
	var tests []plan.Expr
	if chosen.Values != nil {
		tests = append(tests, s.equalTo(b.namedValues(s, chosen.Values)))
	}
	for _, name := range chosen.Names {
		tests = append(tests, s.holds(name))
	}
	return function.Or(tests...)
}

// namedValues binds the values of PARTITION (column = value).
func (b *binder) namedValues(s scheme, assignments []syntax.Assignment) types.Row {
	values := make(types.Row, len(s.keys))
	var found []int
	for _, assignment := range assignments {
		at := slices.Index(s.keys, (&scope{fields: s.fields}).resolve(&assignment.Name))
		if at >= 0 && assignment.Value != nil && !slices.Contains(found, at) {
			values[at], found = b.boundValue(s, at, assignment.Value), append(found, at)
		}
	}
	if s.Kind != "" || len(found) != len(values) || len(found) != len(assignments) {
		fail(s.at, fault.Invalid, "PARTITION (column = value) needs a table that is partitioned by just those columns")
	}
	return values
}

func (s scheme) holds(name syntax.Name) plan.Expr {
	at, values := s.Find(name.Parts[0]), types.Row(nil)
	if s.Kind == "" {
		values = s.parseName(name.Parts[0])
	}
	switch {
	case values != nil:
		return s.equalTo(values)
	case at < 0:
		fail(name, fault.Invalid, "Unknown partition '%s' in table '%s'", name.Parts[0], s.table.Name)
	case s.Kind == catalog.ByList:
		var tests []plan.Expr
		for _, tuple := range s.Partitions[at].Values {
			tests = append(tests, s.equalTo(s.valuesOf(tuple)))
		}
		return function.Or(tests...)
	case len(s.keys) > 1:
		return function.Equal(s.place(), function.Integer(int64(at)))
	}
	key, partition := s.keys[0], s.Partitions[at]
	test := plan.Expr(&plan.Literal{Of: types.Of(types.Boolean), Value: types.NewBool(true)})
	if upper := s.valuesOf(partition.Upper)[0]; upper.Valid {
		test = resolve(name, "<", key, &plan.Literal{Of: key.Type(), Value: upper})
	}
	if partition.Lower.Key == nil {
		return function.Or(test, function.IsNull(key))
	}
	return function.And(resolve(name, ">=", key, &plan.Literal{Of: key.Type(), Value: s.valuesOf(partition.Lower)[0]}), test)
}

func (s scheme) valuesOf(tuple catalog.Tuple) types.Row {
	values := make(types.Row, len(tuple.Texts))
	for i, text := range tuple.Texts {
		if text != nil {
			values[i], _ = types.Convert(types.NewString(*text), types.Of(types.Varchar), s.keys[i].Type()) // it was checked when it was declared
		}
	}
	return values
}

func (s scheme) equalTo(values types.Row) plan.Expr {
	tests := make([]plan.Expr, len(values))
	for i, value := range values {
		if tests[i] = function.IsNull(s.keys[i]); value.Valid {
			tests[i] = function.Equal(s.keys[i], &plan.Literal{Of: s.keys[i].Type(), Value: value})
		}
	}
	return function.And(tests...)
}

// placed returns a value, or fails on a row that is in none of the chosen partitions.
func (b *binder) placed(s scheme, chosen syntax.Partitions, value plan.Expr) plan.Expr {
	fits, which := resolve(s.at, ">=", s.place(), function.Integer(0)), "no partition"
	if chosen.Given() && !chosen.Temporary {
		fits, which = b.inPartitions(s, chosen), "none of the chosen partitions"
	}
	return function.If(fits, value, function.InGo("no partition", false, value.Type(), func(values types.Row) (types.Value, error) {
		return types.Value{}, fault.New(fault.BadValue, "%s of table %s holds %.200s", which, s.table.Name, s.describe(values))
	}, s.keys...))
}

func (s scheme) describe(values types.Row) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = types.Text(s.keys[i].Type(), value)
	}
	return "(" + strings.Join(texts, ", ") + ")"
}

// nameLayouts say how much of a time the name of a partition of a unit has.
var nameLayouts = map[string]string{"year": "2006", "quarter": "200601", "month": "200601", "week": "20060102", "day": "20060102", "hour": "2006010215"}

// layout returns how a name spells one of the keys that is a time.
func (s scheme) layout(i int) string {
	if call, ok := s.keys[i].(*plan.Call); ok && nameLayouts[function.UnitOf(call)] != "" {
		return nameLayouts[function.UnitOf(call)]
	}
	if s.keys[i].Type().Kind == types.Date {
		return nameLayouts["day"]
	}
	return "20060102150405.999999"
}

const nullInName = "$null"

var unnameable = regexp.MustCompile(`[[:^alnum:]]`)

// nameOf names an automatic partition. Each list of values has its own name: $ and two hexadecimal digits stand for any sign.
func (s scheme) nameOf(values types.Row) string {
	parts := make([]string, len(values))
	for i, value := range values {
		text := types.Text(s.keys[i].Type(), value)
		if value.Valid && s.keys[i].Type().IsTemporal() {
			text = value.Time(s.keys[i].Type()).Format(s.layout(i))
		}
		parts[i] = unnameable.ReplaceAllStringFunc(text, func(sign string) string {
			if len(sign) > 1 {
				return sign
			}
			return fmt.Sprintf("$%x", sign)
		})
		if !value.Valid {
			parts[i] = nullInName
		}
	}
	return "p" + strings.Join(parts, "_")
}

// parseName reverses nameOf; nil if the name is not one that it gives.
func (s scheme) parseName(name string) types.Row {
	parts := strings.Split(name[1:], "_")
	if len(parts) != len(s.keys) {
		return nil
	}
	values := make(types.Row, len(parts))
	for i, part := range parts {
		text, _ := url.PathUnescape(strings.ReplaceAll(part, "$", "%"))
		if t := s.keys[i].Type(); part != nullInName && t.IsTemporal() {
			instant, _ := time.Parse(s.layout(i), text)
			values[i] = types.NewTime(t, instant)
		} else if part != nullInName {
			values[i], _ = types.Convert(types.NewString(text), types.Of(types.Varchar), t)
		}
	}
	if s.nameOf(values) != strings.ToLower(name[:1])+name[1:] {
		return nil
	}
	return values
}
