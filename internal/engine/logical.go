package engine

import (
	"context"
	"slices"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/freshetdb/freshet/internal/types"
)

// withLogicalType lends DuckDB's description of t to use.
func withLogicalType(t types.Type, use func(duckdb.LogicalType)) {
	logical := logicalType(t)
	defer duckdb.DestroyLogicalType(&logical)
	use(logical)
}

func logicalType(t types.Type) duckdb.LogicalType {
	fields := t.Fields()
	if t.Kind == types.Map {
		fields = t.Element().Fields()
	}
	children, names := make([]duckdb.LogicalType, len(fields)), make([]string, len(fields))
	for i, field := range fields {
		child := logicalType(field.Type)
		defer duckdb.DestroyLogicalType(&child)
		children[i], names[i] = child, types.PhysicalField(i)
	}
	switch t.Kind {
	case types.Decimal:
		return duckdb.CreateDecimalType(t.Precision, t.Scale)
	case types.Array:
		return duckdb.CreateListType(children[0])
	case types.Map:
		return duckdb.CreateMapType(children[0], children[1])
	case types.Struct:
		return duckdb.CreateStructType(children, names)
	}
	return duckdb.CreateLogicalType(kinds[t.Kind].id)
}

// childrenOf returns the types inside a nested one, which the caller must destroy, and a struct's names for them.
func childrenOf(logical duckdb.LogicalType) (children []duckdb.LogicalType, names []string) {
	switch duckdb.GetTypeId(logical) {
	case duckdb.TypeList:
		return []duckdb.LogicalType{duckdb.ListTypeChildType(logical)}, []string{""}
	case duckdb.TypeMap:
		return []duckdb.LogicalType{duckdb.MapTypeKeyType(logical), duckdb.MapTypeValueType(logical)}, []string{"", ""}
	case duckdb.TypeStruct:
		for i := range duckdb.StructTypeChildCount(logical) {
			children, names = append(children, duckdb.StructTypeChildType(logical, i)), append(names, duckdb.StructTypeChildName(logical, i))
		}
	}
	return children, names
}

// matches reports whether logical is the physical type of t, and destroys it.
func matches(logical duckdb.LogicalType, t types.Type) bool {
	defer duckdb.DestroyLogicalType(&logical)
	same := duckdb.GetTypeId(logical) == kinds[t.Kind].id
	if !t.IsNested() {
		return same && (t.Kind != types.Decimal || duckdb.DecimalWidth(logical) == t.Precision && duckdb.DecimalScale(logical) == t.Scale)
	}
	if t.Kind == types.Map {
		t = t.Element()
	}
	fields := t.Fields()
	children, _ := childrenOf(logical)
	for i, child := range children {
		same = matches(child, fields[min(i, len(fields)-1)].Type) && same
	}
	return same && len(children) == len(fields)
}

// holders maps a type of the executor to the kind that holds all its values.
var holders = map[duckdb.Type]types.Kind{
	duckdb.TypeBoolean: types.Boolean, duckdb.TypeTinyInt: types.TinyInt, duckdb.TypeSmallInt: types.SmallInt, duckdb.TypeInteger: types.Int,
	duckdb.TypeBigInt: types.BigInt, duckdb.TypeHugeInt: types.LargeInt, duckdb.TypeUTinyInt: types.SmallInt, duckdb.TypeUSmallInt: types.Int,
	duckdb.TypeUInteger: types.BigInt, duckdb.TypeUBigInt: types.LargeInt, duckdb.TypeFloat: types.Float, duckdb.TypeDouble: types.Double,
	duckdb.TypeVarchar: types.Varchar, duckdb.TypeUUID: types.Varchar, duckdb.TypeBlob: types.Varbinary, duckdb.TypeDate: types.Date,
	duckdb.TypeTimestamp: types.Datetime, duckdb.TypeTimestampS: types.Datetime, duckdb.TypeTimestampMS: types.Datetime,
	duckdb.TypeTimestampNS: types.Datetime, duckdb.TypeTimestampTZ: types.Datetime, duckdb.TypeTimestampTZNS: types.Datetime,
	// A column that is NULL throughout has no type of its own, and converts to any from text.
	duckdb.TypeSQLNull: types.Varchar,
}

// Column is a column of a query that Freshet did not plan.
type Column struct {
	Name string
	// Type holds all of the column's values once they are cast. It is the Null type if there is none such.
	Type types.Type
	// Instant is set for a time in UTC, or a nested type that has one.
	Instant bool
}

// Describe returns the columns of a query, without running it.
func (e *Engine) Describe(ctx context.Context, sql string) ([]Column, error) {
	c, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer c.release()
	statement := new(duckdb.PreparedStatement)
	defer duckdb.DestroyPrepare(statement)
	if duckdb.Prepare(c.raw, sql, statement) == duckdb.StateError {
		return nil, c.failure(duckdb.PrepareError(*statement))
	}
	var columns []Column
	for i := range duckdb.PreparedStatementColumnCount(*statement) {
		columns = append(columns, describe(duckdb.PreparedStatementColumnName(*statement, i), duckdb.PreparedStatementColumnLogicalType(*statement, i)))
	}
	return columns, nil
}

// describe destroys logical.
func describe(name string, logical duckdb.LogicalType) Column {
	defer duckdb.DestroyLogicalType(&logical)
	id := duckdb.GetTypeId(logical)
	column := Column{name, types.Of(holders[id]), id == duckdb.TypeTimestampTZ || id == duckdb.TypeTimestampTZNS}
	var fields []types.Field
	children, names := childrenOf(logical)
	for i, child := range children {
		field := describe(names[i], child)
		fields, column.Instant = append(fields, types.Field{Name: field.Name, Type: field.Type}), column.Instant || field.Instant
	}
	switch {
	case slices.ContainsFunc(fields, func(field types.Field) bool {
		return field.Type.Kind == types.Null || field.Type.Depth() >= types.MaxNesting
	}):
	case id == duckdb.TypeDecimal:
		column.Type = types.DecimalOf(int(duckdb.DecimalWidth(logical)), int(duckdb.DecimalScale(logical)))
	case id == duckdb.TypeList:
		column.Type = types.ArrayOf(fields[0].Type)
	case id == duckdb.TypeMap:
		column.Type = types.MapOf(fields[0].Type, fields[1].Type)
	case len(fields) > 0:
		column.Type = types.StructOf(fields...)
	}
	return column
}
