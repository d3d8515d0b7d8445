// Package catalog describes databases, tables, cubes and users as immutable values.
package catalog

import (
	"strings"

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
)

// Column is a column of a table.
type Column struct {
	// ID is unique within the table, counts from 1 and is never reused.
	ID      int        `json:"id"`
	Name    string     `json:"name"`
	Type    types.Type `json:"type"`
	NotNull bool       `json:"notNull,omitempty"`
	// Default is the text of a literal, to be converted as an inserted string is.
	Default    *string `json:"default,omitempty"`
	DefaultNow bool    `json:"defaultNow,omitempty"`
	Comment    string  `json:"comment,omitempty"`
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
	Model    Model    `json:"model"`
	// Key holds the ordinals of the key columns.
	Key     []int  `json:"key,omitempty"`
	Comment string `json:"comment,omitempty"`
	// Distribution, SortKey and Properties are physical hints, kept as declared.
	Distribution string            `json:"distribution,omitempty"`
	SortKey      []int             `json:"sortKey,omitempty"`
	Properties   map[string]string `json:"properties,omitempty"`
}

// Keyed reports whether a key identifies at most one row.
func (t *Table) Keyed() bool { return t.Model == PrimaryKey }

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
	// ColumnNames, if given, rename the query's columns.
	ColumnNames []string `json:"columnNames,omitempty"`
	Comment     string   `json:"comment,omitempty"`
}

// Cube is the definition of a materialized view.
type Cube struct {
	View
	ID ID `json:"id"`
	// Table is the table that the query aggregates.
	Table ID `json:"table"`
}

// User is an account.
type User struct {
	Name     string `json:"name"`
	Verifier []byte `json:"verifier"`
}
