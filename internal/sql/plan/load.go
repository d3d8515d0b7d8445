package plan

import (
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/format"
)

// Load makes rows of a text's records, one by one, and writes them.
//
// A row in the making has the table's columns, then Operation, then the fields that are no columns.
type Load struct {
	Table   *catalog.Table
	Working []*Column
	// Fields are those of a record, in order.
	Fields []LoadField
	// Mapping runs on each row. Checks then run on those that are not deletes.
	Mapping, Checks []Step
	// Required lists the columns that must have a value. A delete needs only its key.
	Required []int
	// Undeletable is why a row may not be a delete; nil if it may.
	Undeletable error
	// Write returns the write of a source of the table's columns and, if deletes is set, the Operation.
	Write func(source Node, deletes bool) (*Write, error)
}

// Operation names the field that is 1 or 'delete' for a row that deletes its key.
const Operation = "__op"

// LoadField is a field that goes to a place in the row, converted for a column.
type LoadField struct {
	Name   string
	Place  int
	Column *catalog.Column
	// Absent is its value in a record that lacks it; nil for NULL.
	Absent Expr
}

// Step computes one place of a row. With the place Selects, it drops the row unless it is true.
type Step struct {
	Place int
	Value Expr
}

// Selects is the place of a condition.
const Selects = -1

// Export writes the rows of a query to files.
type Export struct {
	*Query
	Target FileSet
}

// FileSet is what the properties of FILES() say.
type FileSet struct {
	Path string
	// Store has the properties that say how to reach the path, such as its credentials.
	Store       map[string]string
	Format      format.Options
	Compression string
	// FromPath names columns whose values are in the files' paths, as in name=value/.
	FromPath                []string
	SampleFiles, SampleRows int64
	List                    bool
	// The others are for an export. FileBytes is 0 for one file.
	PartitionBy []string
	FileBytes   int64
}

func (*Load) statement()   {}
func (*Export) statement() {}
