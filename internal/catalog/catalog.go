package catalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/fault"
)

// Catalog is every definition at one commit. The zero value is empty.
// Nothing reachable from a Catalog is ever modified.
type Catalog struct {
	Databases  map[string]*Database      `json:"databases,omitempty"`
	Accounts   auth.Directory            `json:"accounts,omitzero"`
	Groups     map[string]*ResourceGroup `json:"groups,omitempty"`
	Bin        []*Binned                 `json:"bin,omitempty"`
	Volumes    map[string]*Connection    `json:"volumes,omitempty"`
	External   map[string]*Connection    `json:"external,omitempty"`
	Mounts     map[string]*Connection    `json:"mounts,omitempty"`
	Warehouses map[string]*Warehouse     `json:"warehouses,omitempty"`
	Tasks      map[string]*Task          `json:"tasks,omitempty"`
	// DefaultVolume is that of new tables.
	DefaultVolume string `json:"defaultVolume,omitempty"`
	// Globals are the values that sessions' variables start with.
	Globals map[string]*string `json:"globals,omitempty"`
}

// The catalog's own name, and that of the database which describes it.
const (
	BuiltIn           = auth.BuiltInCatalog
	InformationSchema = "information_schema"
)

// IsSystem reports whether a database is information_schema, in any case.
func IsSystem(database string) bool { return strings.EqualFold(database, InformationSchema) }

// Database holds tables, cubes and views, which share one namespace.
type Database struct {
	ID     ID                `json:"id"`
	Jobs   map[string]*Job   `json:"jobs,omitempty"`
	Tables map[string]*Table `json:"tables,omitempty"`
	Cubes  map[string]*Cube  `json:"cubes,omitempty"`
	Views  map[string]*View  `json:"views,omitempty"`
}

// ErrNoDatabase is the failure of a name that needs a database in front.
var ErrNoDatabase = fault.New(fault.NoDatabaseSelected, "No database selected")

// UnknownTable is the failure of a name that means nothing.
func UnknownTable(name Name) error {
	return fault.New(fault.UnknownTable, "Table '%s.%s' doesn't exist", name.Database, name.Name)
}

// Database finds a database.
func (c *Catalog) Database(name string) (*Database, error) {
	if name == "" {
		return nil, ErrNoDatabase
	}
	if IsSystem(name) {
		return nil, fault.New(fault.AccessDenied, "the database %s cannot be changed", InformationSchema)
	}
	database := c.Databases[name]
	if database == nil {
		return nil, fault.New(fault.UnknownDatabase, "Unknown database '%s'", name)
	}
	return database, nil
}

// Table finds a table.
func (c *Catalog) Table(database, name string) (*Table, error) {
	found, err := c.Database(database)
	if err != nil {
		return nil, err
	}
	if table := found.Tables[name]; table != nil {
		return table, nil
	}
	if found.Cubes[name] != nil {
		return nil, fault.New(fault.Invalid, "'%s.%s' is a materialized view, not a table", database, name)
	}
	if found.Views[name] != nil {
		return nil, fault.New(fault.Invalid, "'%s.%s' is a view, not a table", database, name)
	}
	return nil, UnknownTable(Name{database, name})
}

// Cube finds a cube; nil if there is none.
func (c *Catalog) Cube(database, name string) *Cube {
	if found := c.Databases[database]; found != nil {
		return found.Cubes[name]
	}
	return nil
}

// View finds a view, materialized or not; nil if there is none.
func (c *Catalog) View(database, name string) *View {
	if cube := c.Cube(database, name); cube != nil {
		return &cube.View
	}
	if found := c.Databases[database]; found != nil {
		return found.Views[name]
	}
	return nil
}

// named finds a table that is not in the bin; nil if there is none.
func (c *Catalog) named(id ID) *Table {
	for _, table := range c.Tables() {
		if table.ID == id {
			return table
		}
	}
	return nil
}

// NameOf returns the name of a table that is not in the bin.
func (c *Catalog) NameOf(id ID) Name { return c.named(id).FullName() }

// Stored lists every table, those in the bin and the results of views too.
func (c *Catalog) Stored() []*Table {
	list := c.Tables()
	for _, cube := range c.Cubes() {
		if cube.Result != nil {
			list = append(list, cube.Result)
		}
	}
	for _, entry := range c.Bin {
		if entry.Table != nil {
			list = append(list, entry.Table)
		} else {
			list = slices.AppendSeq(list, maps.Values(entry.Database.Tables))
		}
	}
	return list
}

// Tables lists every table that has a name.
func (c *Catalog) Tables() []*Table {
	var list []*Table
	for _, database := range c.Databases {
		list = slices.AppendSeq(list, maps.Values(database.Tables))
	}
	return list
}

// Cubes lists every cube.
func (c *Catalog) Cubes() []*Cube {
	var list []*Cube
	for _, database := range c.Databases {
		list = slices.AppendSeq(list, maps.Values(database.Cubes))
	}
	return list
}

// Views lists every view, materialized or not.
func (c *Catalog) Views() (list []*View) {
	for _, database := range c.Databases {
		list = slices.AppendSeq(list, maps.Values(database.Views))
	}
	for _, cube := range c.Cubes() {
		list = append(list, &cube.View)
	}
	return list
}
