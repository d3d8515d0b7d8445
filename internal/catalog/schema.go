// Package catalog describes databases, tables, cubes and users as immutable values.
package catalog

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/types"
)

// ID names a table or a cube for good: the number of the commit that created it.
type ID uint64

// Model says what two rows with one key mean.
type Model string

// The table models.
const (
	PrimaryKey   Model = "PRIMARY KEY"
	DuplicateKey Model = "DUPLICATE KEY"
	UniqueKey    Model = "UNIQUE KEY"
	AggregateKey Model = "AGGREGATE KEY"
)

// Column is a column of a table. Its expressions are kept as typed.
type Column struct {
	// ID is unique within the table, counts from 1 and is never reused.
	ID       int        `json:"id"`
	Name     string     `json:"name"`
	Type     types.Type `json:"type"`
	NotNull  bool       `json:"notNull,omitempty"`
	Unsigned bool       `json:"unsigned,omitempty"`
	// Default is the text of a literal, to be converted as an inserted string is.
	Default           *string `json:"default,omitempty"`
	DefaultExpression string  `json:"defaultExpression,omitempty"`
	OnUpdate          string  `json:"onUpdate,omitempty"`
	AutoIncrement     bool    `json:"autoIncrement,omitempty"`
	Generated         string  `json:"generated,omitempty"`
	// Aggregation is how an aggregate table merges the column, such as SUM.
	Aggregation string `json:"aggregation,omitempty"`
	// Missing is the text of the column's value in the rows that are older than it.
	Missing *string `json:"missing,omitempty"`
	Comment string  `json:"comment,omitempty"`
}

// MissingValue returns the column's value in the rows that are older than it.
func (c *Column) MissingValue() (value types.Value) {
	if c.Missing != nil {
		value, _ = types.Convert(types.NewString(*c.Missing), types.Of(types.Varchar), c.Type) // it was checked when the column was added
	}
	return value
}

// NullError is the refusal of a NULL by a NOT NULL column.
func (c *Column) NullError() error {
	return fault.New(fault.NullValue, "Column '%s' cannot be null", c.Name)
}

// Table is a table's schema.
type Table struct {
	ID       ID       `json:"id"`
	Database string   `json:"database"`
	Name     string   `json:"name"`
	Columns  []Column `json:"columns"`
	// Dropped are the former columns, which stored rows may still have.
	Dropped []Column `json:"dropped,omitempty"`
	Model   Model    `json:"model"`
	// MySQL is set for a table that was declared in MySQL's style. It rejects a duplicate key.
	MySQL bool `json:"mysql,omitempty"`
	// Key holds the ordinals of the key columns.
	Key          []int         `json:"key,omitempty"`
	Partitioning *Partitioning `json:"partitioning,omitempty"`
	// FirstNumber is the least number that AUTO_INCREMENT gives.
	FirstNumber int64  `json:"firstNumber,omitempty"`
	Comment     string `json:"comment,omitempty"`
	// Created and Altered are in seconds since 1970.
	Created    int64             `json:"created"`
	Altered    int64             `json:"altered,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	// SortKey names the columns by which a load is sorted.
	SortKey []string `json:"sortKey,omitempty"`
	// Distribution and Indexes are physical hints, kept as declared.
	Distribution *Distribution `json:"distribution,omitempty"`
	Indexes      []Index       `json:"indexes,omitempty"`

	// Previous is the table whose place and history this one took, if any.
	Previous ID `json:"previous,omitempty"`

	// Version counts the changes to the schema, and Rules those after which rows that were written before may not commit.
	Version int `json:"version,omitempty"`
	Rules   int `json:"rules,omitempty"`
}

// Distribution is by the hash of some columns, or else random.
type Distribution struct {
	Columns []string `json:"columns,omitempty"`
	Buckets int      `json:"buckets,omitempty"`
}

// Index is a secondary index.
type Index struct {
	Name    string   `json:"name"`
	Columns []string `json:"columns"`
	Using   string   `json:"using,omitempty"`
	Comment string   `json:"comment,omitempty"`
}

// Keyed reports whether a key identifies at most one row.
func (t *Table) Keyed() bool { return t.Model != DuplicateKey }

// Order returns the ordinals of the columns by which a partition's rows are best sorted.
func (t *Table) Order() (ordinals []int) {
	if t.SortKey == nil {
		return slices.Clone(t.Key)
	}
	for _, name := range t.SortKey {
		ordinals = append(ordinals, t.Ordinal(name))
	}
	return ordinals
}

// Clone returns a copy whose lists of columns, keys, indexes and partitions, and whose properties, may be changed.
func (t *Table) Clone() *Table {
	clone := *t
	clone.Columns, clone.Dropped, clone.Key = slices.Clone(t.Columns), slices.Clone(t.Dropped), slices.Clone(t.Key)
	clone.Indexes, clone.Properties = slices.Clone(t.Indexes), map[string]string{}
	if maps.Copy(clone.Properties, t.Properties); t.Partitioning != nil {
		clone.Partitioning = new(*t.Partitioning)
		clone.Partitioning.Partitions = slices.Clone(t.Partitioning.Partitions)
	}
	return &clone
}

// Layout returns how the table's rows are stored.
func (t *Table) Layout() *types.Layout {
	layout := &types.Layout{Columns: t.Types(), Slots: make([]types.Slot, len(t.Columns)+len(t.Dropped))}
	for _, column := range t.Dropped {
		layout.Slots[column.ID-1] = types.Slot{Type: column.Type, Ordinal: -1}
	}
	for ordinal, column := range t.Columns {
		layout.Slots[column.ID-1] = types.Slot{Type: column.Type, Ordinal: ordinal, Missing: column.MissingValue()}
	}
	return layout
}

// RowError returns the error of a row that does not fit the table as the table's style reports it.
func (t *Table) RowError(err error) error {
	if err == nil || t.MySQL {
		return err
	}
	failure := fault.From(err)
	if failure.Class >= fault.NullValue && failure.Class <= fault.OutOfRange {
		failure.Class = fault.RejectedRow
	}
	return failure
}

// OrdinalOf finds a column by its id; -1 if there is none.
func (t *Table) OrdinalOf(id int) int {
	return slices.IndexFunc(t.Columns, func(column Column) bool { return column.ID == id })
}

// Names lists the names of some columns.
func (t *Table) Names(ordinals []int) []string {
	names := make([]string, len(ordinals))
	for i, ordinal := range ordinals {
		names[i] = t.Columns[ordinal].Name
	}
	return names
}

// Ordinal finds a column by name, ignoring case; -1 if there is none.
func (t *Table) Ordinal(name string) int {
	for i := range t.Columns {
		if strings.EqualFold(t.Columns[i].Name, name) {
			return i
		}
	}
	return -1
}

// Types lists the columns' types.
func (t *Table) Types() []types.Type {
	list := make([]types.Type, len(t.Columns))
	for i := range t.Columns {
		list[i] = t.Columns[i].Type
	}
	return list
}

// View is a named query.
type View struct {
	Database string `json:"database"`
	Name     string `json:"name"`
	// Query is the defining SELECT as typed. QueryDatabase was current when it was.
	Query         string `json:"query"`
	QueryDatabase string `json:"queryDatabase"`
	// QueryCatalog is set if that database is in an external catalog.
	QueryCatalog string `json:"queryCatalog,omitempty"`
	// Mode is the parser's mode when it was.
	Mode uint8 `json:"mode,omitempty"`
	// ColumnNames, if given, rename the query's columns.
	ColumnNames []string `json:"columnNames,omitempty"`
	Comment     string   `json:"comment,omitempty"`
	// The query reads with the rights of its Definer or, if Invoker is set, of whoever reads the view.
	Definer auth.Identity `json:"definer"`
	Invoker bool          `json:"invoker,omitempty"`
}

// FullName returns the view's name with its database.
func (v *View) FullName() Name { return Name{v.Database, v.Name} }

// Cube is the definition of a materialized view.
type Cube struct {
	View
	ID ID `json:"id"`
	// Tables are those that the query reads. The view follows the names, as its query does.
	Tables []Name `json:"tables"`
	// Refresh is nil without a REFRESH clause.
	Refresh *Refresh `json:"refresh,omitempty"`
	// Result stores the rows of a view that cannot be maintained incrementally. Refreshed is nil until they were first computed.
	Result    *Table     `json:"result,omitempty"`
	Refreshed *Refreshed `json:"refreshed,omitempty"`
}

// Refresh says when a view's result is computed again: when asked, if Automatic after a change, or with Every on a schedule.
type Refresh struct {
	// Text is the clause as typed.
	Text      string        `json:"text"`
	Deferred  bool          `json:"deferred,omitempty"`
	Automatic bool          `json:"automatic,omitempty"`
	Every     time.Duration `json:"every,omitempty"`
	Start     time.Time     `json:"start,omitzero"`
}

// Refreshed is the snapshot that a view's result was computed in, and the tables that it read there.
type Refreshed struct {
	Commit uint64    `json:"commit"`
	At     time.Time `json:"at"`
	Tables []Stamp   `json:"tables"`
}
