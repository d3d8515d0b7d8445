package external

import (
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/types"
)

// The values of a field's spelled.
const asUUID, asTime, asNanoseconds = "uuid", "time", "nanoseconds"

var icebergKinds = map[string]field{
	"boolean": {of: types.Of(types.Boolean)}, "int": {of: types.Of(types.Int)}, "long": {of: types.Of(types.BigInt)},
	"float": {of: types.Of(types.Float)}, "double": {of: types.Of(types.Double)}, "string": {of: types.Of(types.Varchar)}, "binary": {of: types.Of(types.Varbinary)},
	"date": {of: types.Of(types.Date)}, "timestamp": {of: types.Of(types.Datetime)}, "timestamptz": {of: types.Of(types.Datetime), instant: true},
	"timestamp_ns": {of: types.Of(types.Datetime), spelled: asNanoseconds}, "timestamptz_ns": {of: types.Of(types.Datetime), instant: true, spelled: asNanoseconds},
	"uuid": {of: types.Of(types.Varchar), spelled: asUUID}, "time": {of: types.Of(types.Varchar), spelled: asTime},
}

// fieldOf takes the names that a file without ids has for the field from a level of the table's name mapping, if there is one.
func (l *icebergLayout) fieldOf(from iceberg.NestedField, level []iceberg.MappedField) *field {
	f, names, below := &field{}, []string{from.Name}, []iceberg.MappedField(nil)
	if at := slices.IndexFunc(level, func(m iceberg.MappedField) bool { return m.FieldID != nil && *m.FieldID == from.ID }); at >= 0 {
		names, below = level[at].Names, level[at].Fields
	} else if l.mapping != nil {
		names = nil
	}
	switch t := from.Type.(type) {
	case nil:
	case iceberg.NestedType:
		var members []string
		for _, inner := range t.Fields() {
			f.inner, members = append(f.inner, l.fieldOf(inner, below)), append(members, inner.Name)
		}
		f.nest(map[string]types.Kind{"list": types.Array, "map": types.Map, "struct": types.Struct}[t.Type()], members...)
	case iceberg.DecimalType:
		if t.Precision() >= max(t.Scale(), 1) && t.Precision() <= types.MaxPrecision {
			f.of = types.DecimalOf(t.Precision(), t.Scale())
		}
	case iceberg.FixedType:
		f.of = types.Of(types.Varbinary)
	default:
		*f = icebergKinds[t.Type()]
	}
	if f.id, f.byID, f.names = from.ID, true, names; from.InitialDefault != nil {
		if f.missing = defaultOf(from.InitialDefault, f); !f.missing.Valid {
			f.of = types.Type{}
		}
	}
	return f
}

// defaultOf returns a value from the metadata's JSON; NULL unless it is sure of it.
func defaultOf(value any, f *field) types.Value {
	text := fmt.Sprint(value)
	switch number, isFloat := value.(float64); {
	case f.of.IsNested() || f.of.Kind == types.Null, isFloat && f.of.IsInteger() && max(number, -number) >= 1<<53:
		return types.Value{}
	case isFloat:
		text = strconv.FormatFloat(number, 'f', -1, 64)
	case f.of.Kind == types.Varbinary:
		plain, err := hex.DecodeString(text)
		return types.Value{Str: string(plain), Valid: err == nil}
	case f.instant:
		text = strings.TrimSuffix(text, "+00:00")
	}
	return scalarOf(text, f.of)
}

// partitionValue returns one of a manifest in the type of a field, and whether it could.
func partitionValue(value any, f *field) (types.Value, bool) {
	switch v := value.(type) {
	case nil:
		return types.Value{}, true
	case iceberg.DecimalLiteral:
		return types.NewInt128(types.Int128{Hi: v.Val.HighBits(), Lo: v.Val.LowBits()}), f.of.Kind == types.Decimal && int(f.of.Scale) == v.Scale
	case []byte:
		return types.NewString(string(v)), f.of.Kind == types.Varbinary
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		_, isDate := value.(iceberg.Date)
		return types.NewInt(v.Int()), f.spelled == "" && (f.of.IsInteger() || f.of.Kind == types.Date || f.of.Kind == types.Datetime && !isDate)
	case v.CanFloat():
		return types.NewFloat(v.Float()), f.of.IsFloat()
	case v.Kind() == reflect.Bool:
		return types.NewBool(v.Bool()), true
	case v.Kind() == reflect.String:
		return types.NewString(v.String()), f.of.IsString() && f.spelled == ""
	}
	return types.Value{}, false
}

// literalOf returns a field's value for a transform; nil for a type that none is applied to here.
func literalOf(f *field, v types.Value) iceberg.Literal {
	switch {
	case f.spelled != "":
	case f.of.IsInteger():
		return iceberg.Int64Literal(v.Int())
	case f.of.Kind == types.Date:
		return iceberg.DateLiteral(v.Int())
	case f.of.Kind == types.Datetime:
		return iceberg.TimestampLiteral(v.Int())
	case f.of.Kind == types.Decimal:
		return iceberg.DecimalLiteral{Val: decimal128.New(v.Num.Hi, v.Num.Lo), Scale: int(f.of.Scale)}
	case f.of.IsString():
		return iceberg.StringLiteral(v.Str)
	}
	return nil
}

// boundOf reads one of a manifest; NULL if it is of no use.
func boundOf(f *field, plain string) types.Value {
	switch {
	case f.spelled != "":
	case f.of.IsString():
		return types.NewString(plain)
	case f.of.Kind == types.Decimal:
		return scan.Unscaled([]byte(plain))
	// A timestamp may once have been a date.
	case f.of.IsInteger(), f.of.Kind == types.Date, f.of.Kind == types.Datetime && len(plain) == 8:
		return scan.Integer([]byte(plain))
	}
	return types.Value{}
}
