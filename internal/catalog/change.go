package catalog

import (
	"maps"
	"slices"

	"github.com/freshetdb/freshet/internal/fault"
)

// Name is the full name of a table or a view.
type Name struct {
	Database string `json:"database"`
	Name     string `json:"name"`
}

// Change is one DDL statement as the log stores it. Exactly one field is set.
type Change struct {
	CreateDatabase string `json:"createDatabase,omitempty"`
	DropDatabase   string `json:"dropDatabase,omitempty"`
	CreateTable    *Table `json:"createTable,omitempty"`
	DropTable      *Name  `json:"dropTable,omitempty"`
	CreateCube     *Cube  `json:"createCube,omitempty"`
	DropCube       *Name  `json:"dropCube,omitempty"`
	CreateView     *View  `json:"createView,omitempty"`
	ReplaceView    *View  `json:"replaceView,omitempty"`
	DropView       *Name  `json:"dropView,omitempty"`
	PutUser        *User  `json:"putUser,omitempty"`
}

// Apply returns the catalog after a change. What the change creates gets the
// given id. Dropping a table drops its cubes.
func (c *Catalog) Apply(change *Change, id ID) (*Catalog, error) {
	next := *c
	var err error
	switch {
	case change.CreateDatabase != "":
		err = next.createDatabase(change.CreateDatabase)
	case change.DropDatabase != "":
		err = next.dropDatabase(change.DropDatabase)
	case change.CreateTable != nil:
		err = next.createTable(*change.CreateTable, id)
	case change.DropTable != nil:
		err = next.dropTable(*change.DropTable)
	case change.CreateCube != nil:
		err = next.createCube(*change.CreateCube, id)
	case change.DropCube != nil:
		err = next.dropCube(*change.DropCube)
	case change.CreateView != nil:
		err = next.createView(change.CreateView)
	case change.ReplaceView != nil:
		_ = next.dropView(Name{change.ReplaceView.Database, change.ReplaceView.Name}) // there need not be one
		err = next.createView(change.ReplaceView)
	case change.DropView != nil:
		err = next.dropView(*change.DropView)
	case change.PutUser != nil:
		next.Users = with(next.Users, change.PutUser.Name, change.PutUser)
	default:
		err = fault.New(fault.Internal, "empty catalog change")
	}
	return &next, err
}

func (c *Catalog) createDatabase(name string) error {
	if c.Databases[name] != nil {
		return fault.New(fault.DatabaseExists, "Can't create database '%s'; database exists", name)
	}
	c.Databases = with(c.Databases, name, &Database{})
	return nil
}

func (c *Catalog) dropDatabase(name string) error {
	if _, err := c.Database(name); err != nil {
		return err
	}
	c.Databases = with(c.Databases, name, nil)
	c.dropOrphanCubes()
	return nil
}

func (c *Catalog) createTable(table Table, id ID) error {
	if err := c.CheckFree(table.Database, table.Name); err != nil {
		return err
	}
	table.ID = id
	c.putTable(Name{table.Database, table.Name}, &table)
	return nil
}

func (c *Catalog) dropTable(name Name) error {
	if _, err := c.Table(name.Database, name.Name); err != nil {
		return err
	}
	c.putTable(name, nil)
	c.dropOrphanCubes()
	return nil
}

func (c *Catalog) createCube(cube Cube, id ID) error {
	if err := c.CheckFree(cube.Database, cube.Name); err != nil {
		return err
	}
	if !slices.ContainsFunc(c.Tables(), func(t *Table) bool { return t.ID == cube.Table }) {
		return fault.New(fault.UnknownTable, "the table of materialized view '%s' was dropped", cube.Name)
	}
	cube.ID = id
	c.putCube(Name{cube.Database, cube.Name}, &cube)
	return nil
}

func (c *Catalog) dropCube(name Name) error {
	if c.Cube(name.Database, name.Name) == nil {
		return fault.New(fault.UnknownTable, "Materialized view '%s.%s' doesn't exist", name.Database, name.Name)
	}
	c.putCube(name, nil)
	return nil
}

func (c *Catalog) createView(view *View) error {
	err := c.CheckFree(view.Database, view.Name)
	if err == nil {
		c.putView(Name{view.Database, view.Name}, view)
	}
	return err
}

func (c *Catalog) dropView(name Name) error {
	if c.View(name.Database, name.Name) == nil || c.Cube(name.Database, name.Name) != nil {
		return fault.New(fault.UnknownTable, "View '%s.%s' doesn't exist", name.Database, name.Name)
	}
	c.putView(name, nil)
	return nil
}

func (c *Catalog) dropOrphanCubes() {
	live := map[ID]bool{}
	for _, table := range c.Tables() {
		live[table.ID] = true
	}
	for _, cube := range c.Cubes() {
		if !live[cube.Table] {
			c.putCube(Name{cube.Database, cube.Name}, nil)
		}
	}
}

// CheckFree fails unless the database exists and nothing in it has the name.
func (c *Catalog) CheckFree(database, name string) error {
	found, err := c.Database(database)
	if err == nil && (found.Tables[name] != nil || c.View(database, name) != nil) {
		return fault.New(fault.TableExists, "Table '%s' already exists", name)
	}
	return err
}

func (c *Catalog) putTable(name Name, table *Table) {
	database := *c.Databases[name.Database]
	database.Tables = with(database.Tables, name.Name, table)
	c.Databases = with(c.Databases, name.Database, &database)
}

func (c *Catalog) putCube(name Name, cube *Cube) {
	database := *c.Databases[name.Database]
	database.Cubes = with(database.Cubes, name.Name, cube)
	c.Databases = with(c.Databases, name.Database, &database)
}

func (c *Catalog) putView(name Name, view *View) {
	database := *c.Databases[name.Database]
	database.Views = with(database.Views, name.Name, view)
	c.Databases = with(c.Databases, name.Database, &database)
}

// with copies entries with one of them set or, for nil, removed.
func with[T any](entries map[string]*T, name string, value *T) map[string]*T {
	next := make(map[string]*T, len(entries)+1)
	maps.Copy(next, entries)
	if value == nil {
		delete(next, name)
	} else {
		next[name] = value
	}
	return next
}
