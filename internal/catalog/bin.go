package catalog

import (
	"slices"

	"github.com/freshetdb/freshet/internal/fault"
)

// Purpose says why something is in the bin.
type Purpose string

// The purposes.
const (
	DroppedDatabase  Purpose = "dropped database"
	DroppedTable     Purpose = "dropped table"
	DroppedPartition Purpose = "dropped partition"
	// Replaced is a table that is kept for the history of the one that took its place.
	Replaced Purpose = "replaced table"
	// TemporaryPartition is rows that wait to replace some of a table's partitions.
	TemporaryPartition Purpose = "temporary partition"
	// Scratch is a table that a statement fills before it shows the rows.
	Scratch Purpose = "scratch"
)

// Binned is a table or a database that is stored, but that no name reaches.
type Binned struct {
	// ID is that of the table, or the commit that dropped the database.
	ID      ID      `json:"id"`
	Purpose Purpose `json:"purpose"`
	Name    Name    `json:"name"`
	// Expires is when it is deleted, in seconds since 1970; 0 for never.
	Expires  int64     `json:"expires,omitempty"`
	Table    *Table    `json:"table,omitempty"`
	Database *Database `json:"database,omitempty"`
	// Owner is the table that Partition is of.
	Owner     ID         `json:"owner,omitempty"`
	Partition *Partition `json:"partition,omitempty"`
}

// InBin returns the newest entry of a purpose that satisfies match; nil if there is none.
func (c *Catalog) InBin(purpose Purpose, match func(*Binned) bool) *Binned {
	for _, entry := range slices.Backward(c.Bin) {
		if entry.Purpose == purpose && match(entry) {
			return entry
		}
	}
	return nil
}

func (c *Catalog) putInBin(entry Binned) { c.Bin = append(slices.Clip(c.Bin), &entry) }

func (c *Catalog) takeFromBin(id ID) (*Binned, error) {
	at := slices.IndexFunc(c.Bin, func(entry *Binned) bool { return entry.ID == id })
	if at < 0 {
		return nil, fault.New(fault.UnknownTable, "what was dropped has been recovered or deleted")
	}
	entry := c.Bin[at]
	c.Bin = slices.Delete(slices.Clone(c.Bin), at, at+1)
	return entry, nil
}

// closed returns a table to which open transactions can no longer commit.
func closed(table *Table) *Table {
	next := *table
	next.Version, next.Rules = table.Version+1, table.Rules+1
	return &next
}

func (c *Catalog) stage(entry Binned, id ID) {
	entry.ID, entry.Table = id, new(*entry.Table)
	entry.Table.ID = id
	c.putInBin(entry)
}

func (c *Catalog) restoreTable(table *Table) error {
	if _, err := c.takeFromBin(table.ID); err != nil {
		return err
	}
	return c.createTable(*table, table.ID)
}

func (c *Catalog) restoreDatabase(id ID) error {
	entry, err := c.takeFromBin(id)
	if err != nil {
		return err
	}
	return c.createDatabase(entry.Name.Database, entry.Database)
}
