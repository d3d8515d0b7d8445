package external

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/types"
)

// node is a column of a Parquet file, or a part of one, as the executor sees it.
type node struct {
	name string
	// id is negative if the file has none.
	id int
	// kind is BigInt for any integer and Double for any float. It is Null for what has no like in Freshet.
	kind types.Kind
	// children are a struct's fields, a list's element, or a map's key and value.
	children []*node
	// Its leaves are those from firstLeaf up to endLeaf.
	firstLeaf, endLeaf int
	// factor, unless 0, makes an integer statistic a value. scale is a decimal's, and wide is set if that is stored in bytes.
	factor int64
	scale  int
	wide   bool
}

func nodeOf(from schema.Node, leaves *int, depth int) (*node, error) {
	n := &node{name: from.Name(), id: int(from.FieldID()), kind: types.Struct, firstLeaf: *leaves}
	group, isGroup := from.(*schema.GroupNode)
	if !isGroup {
		n.describe(from.(*schema.PrimitiveNode))
		*leaves++
	} else if depth > 2*maxTypeDepth {
		return nil, errors.New("its columns are nested too deeply")
	}
	for i := 0; isGroup && i < group.NumFields(); i++ {
		child, err := nodeOf(group.Field(i), leaves, depth+1)
		if n.children = append(n.children, child); err != nil {
			return nil, err
		}
	}
	n.endLeaf = *leaves
	// What is repeated is a list by itself. An annotation above it only says which part of that is the element.
	if annotated := from.ConvertedType(); depth > 0 && len(n.children) == 1 && group.Field(0).RepetitionType() == parquet.Repetitions.Repeated {
		each := n.children[0].children[0]
		switch {
		case annotated == schema.ConvertedTypes.List && len(each.children) == 1 && each.name != "array" && each.name != n.name+"_tuple":
			n.kind, n.children = types.Array, each.children
		case annotated == schema.ConvertedTypes.List:
			n.kind, n.children = types.Array, []*node{each}
		case (annotated == schema.ConvertedTypes.Map || annotated == schema.ConvertedTypes.MapKeyValue) && len(each.children) == 2:
			n.kind, n.children = types.Map, each.children
		}
	}
	if depth > 0 && from.RepetitionType() == parquet.Repetitions.Repeated {
		return &node{name: n.name, id: n.id, kind: types.Array, children: []*node{n}, firstLeaf: n.firstLeaf, endLeaf: n.endLeaf}, nil
	}
	return n, nil
}

var physicalKinds = map[parquet.Type]types.Kind{
	parquet.Types.Boolean: types.Boolean, parquet.Types.Int32: types.BigInt, parquet.Types.Int64: types.BigInt, parquet.Types.Int96: types.Datetime,
	parquet.Types.Float: types.Double, parquet.Types.Double: types.Double, parquet.Types.ByteArray: types.Varbinary, parquet.Types.FixedLenByteArray: types.Varbinary,
}

func (n *node) describe(leaf *schema.PrimitiveNode) {
	if n.kind = physicalKinds[leaf.PhysicalType()]; n.kind == types.BigInt {
		n.factor = 1
	}
	switch logical := leaf.LogicalType().(type) {
	case schema.NoLogicalType:
	case schema.IntLogicalType:
		if !logical.IsSigned() {
			n.factor = 0
		}
	case schema.DecimalLogicalType:
		n.kind, n.scale, n.wide = types.Decimal, int(logical.Scale()), n.factor == 0
	case schema.DateLogicalType:
		n.kind = types.Date
	case schema.TimestampLogicalType:
		n.kind, n.factor = types.Datetime, map[schema.TimeUnitType]int64{schema.TimeUnitMillis: 1000, schema.TimeUnitMicros: 1}[logical.TimeUnit()]
	case schema.StringLogicalType, schema.EnumLogicalType, schema.JSONLogicalType:
		n.kind = types.Varchar
	default:
		n.kind, n.factor = types.Null, 0
	}
}

// find returns the place of a field among a struct's children; -1 if the file lacks it.
func (n *node) find(f *field) int {
	if f == nil || f.inPath {
		return -1
	}
	if f.byID && slices.ContainsFunc(n.children, func(child *node) bool { return child.id >= 0 }) {
		return slices.IndexFunc(n.children, func(child *node) bool { return child.id == f.id })
	}
	if exact := slices.IndexFunc(n.children, func(child *node) bool { return slices.Contains(f.names, child.name) }); exact >= 0 {
		return exact
	}
	return slices.IndexFunc(n.children, func(child *node) bool {
		return slices.ContainsFunc(f.names, func(name string) bool { return strings.EqualFold(name, child.name) })
	})
}

// bound reads a statistic as a value of a field; NULL unless both are ordered alike.
func (n *node) bound(f *field, plain []byte) (value types.Value) {
	switch {
	case plain == nil || f.spelled != "":
	case f.of.IsString() && (n.kind == types.Varchar || n.kind == types.Varbinary):
		return types.NewString(string(plain))
	case n.kind == types.Decimal && (f.of.Kind != types.Decimal || n.scale != int(f.of.Scale)):
	case n.wide:
		return scan.Unscaled(plain)
	case n.factor > 0 && (n.kind == f.of.Kind || n.kind == types.BigInt && f.of.IsInteger()):
		if value = scan.Integer(plain); value.Valid && value.Int()*n.factor/n.factor == value.Int() {
			return types.NewInt(value.Int() * n.factor)
		}
	}
	return types.Value{}
}

// holds reports whether a field can take the node's values.
func (n *node) holds(f *field) bool {
	switch t := f.of; {
	case t.IsNested() || n.children != nil:
		return n.kind == t.Kind
	case t.IsString(), n.kind == types.Null:
		return true
	case n.kind == types.BigInt:
		return t.IsExact() || t.IsFloat()
	case n.kind == types.Decimal:
		return t.Kind == types.Decimal || t.IsFloat()
	case n.kind == types.Double:
		return t.IsFloat()
	case n.kind == types.Date:
		return t.IsTemporal()
	case n.kind == types.Varchar:
		return t.Kind == types.Varbinary
	default:
		return n.kind == t.Kind
	}
}

// convert makes a field's value, in its physical type, from the SQL for the node's.
func (n *node) convert(sql string, f *field) (_ string, err error) {
	if !n.holds(f) {
		return "", fmt.Errorf("its field %s is not of a type that %s can hold", n.name, f.of)
	}
	inner := func(sql string, from *node, to *field) string {
		converted, failure := from.convert(sql, to)
		err = errors.Join(err, failure)
		return converted
	}
	switch each := fmt.Sprint("item", f.of.Depth()); {
	case n.kind == types.Array:
		sql = fmt.Sprintf("list_transform(%s, lambda %s: %s)", sql, each, inner(each, n.children[0], f.inner[0]))
	case n.kind == types.Map:
		sql = fmt.Sprintf("map_from_entries(list_transform(map_entries(%s), lambda %s: struct_pack(key := %s, value := %s)))", sql, each,
			inner(each+".key", n.children[0], f.inner[0]), inner(each+".value", n.children[1], f.inner[1]))
	case n.kind == types.Struct:
		members := make([]string, len(f.inner))
		for i, member := range f.inner {
			value := engine.Literal(member.of, member.missing)
			if place := n.find(member); place >= 0 {
				value = inner(fmt.Sprintf("struct_extract_at(%s, %d)", sql, place+1), n.children[place], member)
			}
			members[i] = types.PhysicalField(i) + " := " + value
		}
		sql = fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN struct_pack(%s) END", sql, strings.Join(members, ", "))
	case f.spelled == asUUID:
		sql = "CAST(" + sql + " AS UUID)"
	case f.spelled == asTime:
		sql = "CAST(" + sql + " AS TIME)"
	case n.kind == types.Varbinary && f.of.IsString():
		sql = "decode(" + sql + ")"
	case n.kind == types.Varchar && f.of.Kind == types.Varbinary:
		sql = "encode(" + sql + ")"
	}
	return "CAST(" + sql + " AS " + f.of.Physical() + ")", err
}
