package columns

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/types"
)

// IDColumn is the column that holds each row's id.
const IDColumn = "id"

func nameOf(column *catalog.Column) string { return "c" + strconv.Itoa(column.ID) }

// Names names the stored columns of the given ordinals, or all for nil. A negative ordinal is the row id.
func Names(schema *catalog.Table, ordinals []int) (names []string) {
	for i := 0; ordinals == nil && i < len(schema.Columns); i++ {
		names = append(names, nameOf(&schema.Columns[i]))
	}
	for _, ordinal := range ordinals {
		if ordinal < 0 {
			names = append(names, IDColumn)
		} else {
			names = append(names, nameOf(&schema.Columns[ordinal]))
		}
	}
	return names
}

// List names the row id and all of a table's columns.
func List(schema *catalog.Table) string {
	return IDColumn + ", " + strings.Join(Names(schema, nil), ", ")
}

// Relation returns a table expression of rows in memory, with the columns of a segment.
func Relation(inputs *engine.Inputs, schema *catalog.Table, images []commitlog.Image) string {
	layout := schema.Layout()
	source := inputs.Relation(append([]types.Type{types.Of(types.BigInt)}, layout.Columns...), len(images), func(i int, dst types.Row) {
		dst[0] = types.NewInt(images[i].ID)
		layout.Unpack(images[i].Row, dst[1:])
	})
	return fmt.Sprintf("%s AS images(%s)", source, List(schema))
}

// lacking spells the columns of a schema that the segment is too old for, each with its one value.
func (s *Segment) lacking(schema *catalog.Table) (items []string) {
	for i := range schema.Columns {
		if column := &schema.Columns[i]; !s.present[nameOf(column)] {
			items = append(items, engine.Literal(column.Type, column.MissingValue())+" AS "+nameOf(column))
		}
	}
	return items
}

// Holds reports whether the segment has every column of a schema.
func (s *Segment) Holds(schema *catalog.Table) bool { return len(s.lacking(schema)) == 0 }

// Source returns a table expression of the segment's rows, with every column of a version of its table.
// It returns "" if the segment has never had a row.
func (s *Segment) Source(schema *catalog.Table) string {
	if !s.attached.Load() {
		return ""
	}
	if lacking := s.lacking(schema); len(lacking) > 0 {
		return "(SELECT *, " + strings.Join(lacking, ", ") + " FROM " + s.Table() + ")"
	}
	return s.Table()
}
