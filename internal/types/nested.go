package types

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unique"
)

// MaxNesting bounds the depth of a nested type.
const MaxNesting = 15

// Field is a field of a STRUCT.
type Field struct {
	Name string `json:"name,omitempty"`
	Type Type   `json:"type"`
}

// part is a link in a nested type's list of fields. Links are interned, which keeps types
// comparable. An ARRAY has one, its element. So has a MAP, whose element is a key and a value.
type part struct {
	Field
	next unique.Handle[part]
}

func nested(kind Kind, fields ...Field) Type {
	t := Type{Kind: kind}
	for _, field := range slices.Backward(fields) {
		t.parts = unique.Make(part{field, t.parts})
	}
	return t
}

// ArrayOf returns ARRAY<element>.
func ArrayOf(element Type) Type { return nested(Array, Field{Type: element}) }

// MapOf returns MAP<key, value>.
func MapOf(key, value Type) Type {
	return nested(Map, Field{Type: StructOf(Field{"key", key}, Field{"value", value})})
}

// StructOf returns a STRUCT of one or more fields.
func StructOf(fields ...Field) Type { return nested(Struct, fields...) }

// Element returns the type of an array's elements, or the STRUCT of a map's entries.
func (t Type) Element() Type { return t.parts.Value().Type }

// Entry returns the types of a map's keys and values.
func (t Type) Entry() (key, value Type) {
	first := t.Element().parts.Value()
	return first.Type, first.next.Value().Type
}

// Fields lists a struct's fields, or an array's or a map's element. Other types have none.
func (t Type) Fields() (fields []Field) {
	for at := t.parts; at != (unique.Handle[part]{}); at = at.Value().next {
		fields = append(fields, at.Value().Field)
	}
	return fields
}

// WithFields returns a nested type with each field's type replaced.
func (t Type) WithFields(replace func(i int, field Type) Type) Type {
	fields := t.Fields()
	for i := range fields {
		fields[i].Type = replace(i, fields[i].Type)
	}
	return nested(t.Kind, fields...)
}

// Bare returns t without the lengths of its strings, as computed values have it.
func (t Type) Bare() Type {
	switch {
	case t.IsNested():
		return t.WithFields(func(_ int, field Type) Type { return field.Bare() })
	case t.IsString():
		return Of(Varchar)
	}
	t.Length = 0
	return t
}

// Has reports whether t, or a type inside it, satisfies match.
func (t Type) Has(match func(Type) bool) bool {
	return match(t) || slices.ContainsFunc(t.Fields(), func(field Field) bool { return field.Type.Has(match) })
}

// Depth counts the levels of arrays, maps and structs.
func (t Type) Depth() (depth int) {
	if t.Kind == Map {
		return t.Element().Depth()
	}
	for _, field := range t.Fields() {
		depth = max(depth, 1+field.Type.Depth())
	}
	return depth
}

var plainName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (t Type) nestedString() string {
	if t.Kind == Map {
		key, value := t.Entry()
		return fmt.Sprintf("map<%s,%s>", key, value)
	}
	var fields []string
	for _, field := range t.Fields() {
		if t.Kind == Struct && !plainName.MatchString(field.Name) {
			field.Name = "`" + strings.ReplaceAll(field.Name, "`", "``") + "`"
		}
		fields = append(fields, strings.TrimSpace(field.Name+" "+field.Type.String()))
	}
	return t.Kind.String() + "<" + strings.Join(fields, ", ") + ">"
}

// PhysicalField names a struct's field in the executor.
func PhysicalField(i int) string { return fmt.Sprintf("f%d", i) }

func (t Type) nestedPhysical() string {
	switch t.Kind {
	case Array:
		return t.Element().Physical() + "[]"
	case Map:
		key, value := t.Entry()
		return "MAP(" + key.Physical() + ", " + value.Physical() + ")"
	}
	var fields []string
	for i, field := range t.Fields() {
		fields = append(fields, PhysicalField(i)+" "+field.Type.Physical())
	}
	return "STRUCT(" + strings.Join(fields, ", ") + ")"
}

type storedType struct {
	Kind      Kind    `json:"kind"`
	Precision uint8   `json:"precision,omitempty"`
	Scale     uint8   `json:"scale,omitempty"`
	Declared  uint8   `json:"declared,omitempty"`
	Length    int32   `json:"length,omitempty"`
	Fields    []Field `json:"fields,omitempty"`
}

// MarshalJSON gives the form in which the catalog stores a type.
func (t Type) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedType{t.Kind, t.Precision, t.Scale, t.Declared, t.Length, t.Fields()})
}

// UnmarshalJSON reads what MarshalJSON gave.
func (t *Type) UnmarshalJSON(data []byte) error {
	var stored storedType
	err := json.Unmarshal(data, &stored)
	*t = nested(stored.Kind, stored.Fields...)
	t.Precision, t.Scale, t.Declared, t.Length = stored.Precision, stored.Scale, stored.Declared, stored.Length
	return err
}
