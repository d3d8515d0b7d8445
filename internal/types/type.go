// Package types defines SQL types, their values, and the values' text and stored forms.
package types

import (
	"cmp"
	"fmt"
	"unique"
)

// Kind is a type without its parameters. The numbers are stored in the catalog.
type Kind uint8

// The kinds. Null is the type of a bare NULL; no column has it.
const (
	Null Kind = iota
	Boolean
	TinyInt
	SmallInt
	Int
	BigInt
	LargeInt
	Float
	Double
	Decimal
	Char
	Varchar
	Date
	Datetime
	Varbinary
	JSON
	Bitmap
	HLL
	Percentile
	Array
	Map
	Struct
)

// Limits of the parameterized types.
const (
	MaxPrecision    = 38
	NarrowDigits    = 18 // the most digits of a decimal that is held in 64 bits
	MaxCharBytes    = 255
	MaxVarcharBytes = 1 << 20
	StringBytes     = 65533 // the length of STRING and TEXT
)

var kindNames = [...]string{
	Null: "null", Boolean: "boolean", TinyInt: "tinyint", SmallInt: "smallint", Int: "int", BigInt: "bigint",
	LargeInt: "largeint", Float: "float", Double: "double", Decimal: "decimal", Char: "char", Varchar: "varchar",
	Date: "date", Datetime: "datetime", Varbinary: "varbinary", JSON: "json", Bitmap: "bitmap", HLL: "hll", Percentile: "percentile",
	Array: "array", Map: "map", Struct: "struct",
}

func (k Kind) String() string { return kindNames[k] }

// Type is a SQL type. Types are comparable.
type Type struct {
	Kind             Kind
	Precision, Scale uint8
	// Declared is the precision that a CAST named, if the type has room for more. See Roomy.
	Declared uint8
	// Length is the most bytes that a string column holds; 0 on computed strings.
	Length int32
	parts  unique.Handle[part]
}

// Of returns the type of a kind that needs no parameters.
func Of(kind Kind) Type { return Type{Kind: kind} }

// DecimalOf returns DECIMAL(precision, scale).
func DecimalOf(precision, scale int) Type {
	return Type{Kind: Decimal, Precision: uint8(precision), Scale: uint8(scale)}
}

// Roomy returns the type of a CAST to a decimal. It goes by the name of t, but holds as much as its storage can.
func (t Type) Roomy() Type {
	if t.Declared, t.Precision = t.Precision, NarrowDigits; t.Declared > NarrowDigits {
		t.Precision = MaxPrecision
	}
	return t
}

// AsDeclared undoes Roomy.
func (t Type) AsDeclared() Type {
	t.Precision, t.Declared = cmp.Or(t.Declared, t.Precision), 0
	return t
}

// IsInteger reports whether t is one of TINYINT to LARGEINT.
func (t Type) IsInteger() bool { return t.Kind >= TinyInt && t.Kind <= LargeInt }

// IsFloat reports whether t is FLOAT or DOUBLE.
func (t Type) IsFloat() bool { return t.Kind == Float || t.Kind == Double }

// IsExact reports whether t is an integer or a decimal.
func (t Type) IsExact() bool { return t.IsInteger() || t.Kind == Decimal }

// IsString reports whether t is CHAR or VARCHAR.
func (t Type) IsString() bool { return t.Kind == Char || t.Kind == Varchar }

// IsTemporal reports whether t is DATE or DATETIME.
func (t Type) IsTemporal() bool { return t.Kind == Date || t.Kind == Datetime }

// IsScalar reports whether t is a number, a boolean, a string or a time.
func (t Type) IsScalar() bool { return t.Kind <= Datetime }

// IsSketch reports whether t is BITMAP, HLL or PERCENTILE, whose values clients do not see.
func (t Type) IsSketch() bool { return t.Kind >= Bitmap && t.Kind <= Percentile }

// IsNested reports whether t is an ARRAY, a MAP or a STRUCT.
func (t Type) IsNested() bool { return t.Kind >= Array }

// HasBytes reports whether the values of t are held in Value.Str.
func (t Type) HasBytes() bool { return t.IsString() || !t.IsScalar() }

// String spells the type as a user would.
func (t Type) String() string {
	switch {
	case t.IsNested():
		return t.nestedString()
	case t.Kind == Decimal:
		return fmt.Sprintf("decimal(%d,%d)", t.AsDeclared().Precision, t.Scale)
	case t.Length > 0:
		return fmt.Sprintf("%s(%d)", t.Kind, t.Length)
	}
	return t.Kind.String()
}

var physicalNames = [...]string{
	Null: "BOOLEAN", Boolean: "BOOLEAN", TinyInt: "TINYINT", SmallInt: "SMALLINT", Int: "INTEGER", BigInt: "BIGINT",
	LargeInt: "HUGEINT", Float: "FLOAT", Double: "DOUBLE", Char: "VARCHAR", Varchar: "VARCHAR",
	Date: "DATE", Datetime: "TIMESTAMP", Varbinary: "BLOB", JSON: "VARCHAR", Bitmap: "BLOB", HLL: "BLOB", Percentile: "BLOB",
}

// Physical spells the executor's type that holds values of t.
func (t Type) Physical() string {
	if t.IsNested() {
		return t.nestedPhysical()
	}
	if t.Kind == Decimal {
		return fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale)
	}
	return physicalNames[t.Kind]
}
