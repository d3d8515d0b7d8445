package catalog

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/fault"
)

// Name is the full name of a table or a view.
type Name struct {
	Database string `json:"database"`
	Name     string `json:"name"`
}

// FullName returns the table's name with its database.
func (t *Table) FullName() Name { return Name{t.Database, t.Name} }

// Change is one DDL statement as the log stores it. One field is set, apart from KeepUntil.
type Change struct {
	// Steps take effect in turn, all or none. At most one of them creates something.
	Steps []*Change `json:"steps,omitempty"`
	// Expect fails unless the table is as the statement saw it.
	Expect *Stamp `json:"expect,omitempty"`

	CreateDatabase string `json:"createDatabase,omitempty"`
	DropDatabase   string `json:"dropDatabase,omitempty"`
	CreateTable    *Table `json:"createTable,omitempty"`
	// AlterTable is a new schema, and perhaps a new name, for the table of its id.
	AlterTable *Table `json:"alterTable,omitempty"`
	DropTable  *Name  `json:"dropTable,omitempty"`
	// ReplaceTable moves a table to the bin, for a later step to put another in its place.
	ReplaceTable *Name `json:"replaceTable,omitempty"`
	// KeepUntil, if set, moves a dropped table or database to the bin.
	KeepUntil int64 `json:"keepUntil,omitempty"`

	// Stage creates a table in the bin. RestoreTable takes one out, with that schema.
	Stage           *Binned `json:"stage,omitempty"`
	RestoreTable    *Table  `json:"restoreTable,omitempty"`
	RestoreDatabase ID      `json:"restoreDatabase,omitempty"`
	Purge           ID      `json:"purge,omitempty"`

	CreateCube *Cube `json:"createCube,omitempty"`
	// RefreshCube gives the view of its id another result, which it takes from the bin as CreateCube does.
	RefreshCube   *Cube             `json:"refreshCube,omitempty"`
	DropCube      *Name             `json:"dropCube,omitempty"`
	CreateView    *View             `json:"createView,omitempty"`
	ReplaceView   *View             `json:"replaceView,omitempty"`
	DropView      *Name             `json:"dropView,omitempty"`
	Accounts      *auth.Change      `json:"accounts,omitempty"`
	PutJob        *Job              `json:"putJob,omitempty"`
	PutGroup      *ResourceGroup    `json:"putGroup,omitempty"`
	DropGroup     string            `json:"dropGroup,omitempty"`
	PutWarehouse  *Warehouse        `json:"putWarehouse,omitempty"`
	DropWarehouse string            `json:"dropWarehouse,omitempty"`
	CreateTask    *Task             `json:"createTask,omitempty"`
	PutRun        *TaskRun          `json:"putRun,omitempty"`
	DropTask      string            `json:"dropTask,omitempty"`
	Connect       *Connected        `json:"connect,omitempty"`
	DefaultVolume string            `json:"defaultVolume,omitempty"`
	SetGlobals    map[string]string `json:"setGlobals,omitempty"`
}

// Stamp identifies one version of a table's schema.
type Stamp struct {
	ID      ID  `json:"id"`
	Version int `json:"version"`
}

// ErrChanged is the failure of a statement whose table has changed under it.
var ErrChanged = fault.New(fault.Conflict, "a table was changed or dropped meanwhile; try restarting transaction")

// Apply returns the catalog after a change. What the change creates gets the
// given id. Dropping a table drops its cubes, and dropping anything the grants on it.
func (c *Catalog) Apply(change *Change, id ID) (*Catalog, error) {
	next := *c
	if err := next.apply(change, id); err != nil {
		return nil, err
	}
	for _, cube := range next.Cubes() {
		gone := slices.IndexFunc(cube.Tables, func(name Name) bool { _, err := next.Table(name.Database, name.Name); return err != nil })
		if gone < 0 {
			continue
		}
		if !change.drops() {
			return nil, fault.New(fault.Invalid, "the materialized view %s reads the table %s; drop the view first", cube.Name, cube.Tables[gone].Name)
		}
		next.putCube(cube.FullName(), nil)
	}
	next.Accounts = next.Accounts.Follow(func(o auth.Object) (auth.Object, bool) { return o, next.Has(o) })
	if len(c.Volumes) > 0 || change.DefaultVolume != "" {
		return &next, next.checkVolumes()
	}
	return &next, nil
}

func (c *Change) drops() bool {
	return c.DropTable != nil || c.DropDatabase != "" || slices.ContainsFunc(c.Steps, (*Change).drops)
}

func (c *Catalog) apply(change *Change, id ID) (err error) {
	switch {
	case change.Expect != nil:
		if table := c.named(change.Expect.ID); table == nil || table.Version != change.Expect.Version {
			return ErrChanged
		}
	case change.CreateDatabase != "":
		return c.createDatabase(change.CreateDatabase, &Database{ID: id})
	case change.DropDatabase != "":
		return c.dropDatabase(change.DropDatabase, change.KeepUntil, id)
	case change.CreateTable != nil:
		return c.createTable(*change.CreateTable, id)
	case change.AlterTable != nil:
		return c.alterTable(*change.AlterTable)
	case change.DropTable != nil:
		return c.dropTable(*change.DropTable, DroppedTable, change.KeepUntil)
	case change.ReplaceTable != nil:
		return c.dropTable(*change.ReplaceTable, Replaced, math.MaxInt64)
	case change.Stage != nil:
		c.stage(*change.Stage, id)
	case change.RestoreTable != nil:
		return c.restoreTable(change.RestoreTable)
	case change.RestoreDatabase != 0:
		return c.restoreDatabase(change.RestoreDatabase)
	case change.Purge != 0:
		_, err = c.takeFromBin(change.Purge)
	case change.CreateCube != nil:
		return c.createCube(*change.CreateCube, id)
	case change.RefreshCube != nil:
		cube := change.RefreshCube
		if old := c.Cube(cube.Database, cube.Name); old == nil || old.ID != cube.ID {
			return ErrChanged
		}
		c.putCube(cube.FullName(), nil)
		return c.createCube(*cube, cube.ID)
	case change.DropCube != nil:
		return c.dropCube(*change.DropCube)
	case change.CreateView != nil:
		return c.createView(change.CreateView)
	case change.ReplaceView != nil:
		_ = c.dropView(change.ReplaceView.FullName()) // there need not be one
		return c.createView(change.ReplaceView)
	case change.DropView != nil:
		return c.dropView(*change.DropView)
	case change.PutJob != nil:
		return c.putJob(*change.PutJob, id)
	case change.PutGroup != nil:
		return c.putGroup(change.PutGroup)
	case change.DropGroup != "":
		c.Groups = with(c.Groups, change.DropGroup, nil)
	case change.PutWarehouse != nil:
		return c.putWarehouse(change.PutWarehouse)
	case change.DropWarehouse != "":
		c.Warehouses = with(c.Warehouses, change.DropWarehouse, nil)
	case change.CreateTask != nil:
		return c.createTask(*change.CreateTask, id)
	case change.PutRun != nil:
		return c.putRun(*change.PutRun)
	case change.DropTask != "":
		c.Tasks = with(c.Tasks, change.DropTask, nil)
	case change.Connect != nil:
		return c.connect(change.Connect)
	case change.Accounts != nil:
		c.Accounts, err = c.Accounts.Apply(change.Accounts)
	}
	c.DefaultVolume = cmp.Or(change.DefaultVolume, c.DefaultVolume)
	for name, value := range change.SetGlobals {
		c.Globals = with(c.Globals, name, &value)
	}
	for i := 0; i < len(change.Steps) && err == nil; i++ {
		err = c.apply(change.Steps[i], id)
	}
	return err
}

func (c *Catalog) createDatabase(name string, database *Database) error {
	if c.Databases[name] != nil || IsSystem(name) {
		return fault.New(fault.DatabaseExists, "Can't create database '%s'; database exists", name)
	}
	c.Databases = with(c.Databases, name, database)
	return nil
}

func (c *Catalog) dropDatabase(name string, keepUntil int64, id ID) error {
	database, err := c.Database(name)
	if err != nil {
		return err
	}
	if c.Databases = with(c.Databases, name, nil); keepUntil != 0 {
		kept := &Database{ID: database.ID, Tables: map[string]*Table{}, Views: database.Views}
		for _, table := range database.Tables {
			kept.Tables[table.Name] = closed(table)
		}
		c.putInBin(Binned{ID: id, Purpose: DroppedDatabase, Name: Name{Database: name}, Expires: keepUntil, Database: kept})
	}
	return nil
}

func (c *Catalog) alterTable(table Table) error {
	old := c.named(table.ID)
	if old == nil {
		return ErrChanged
	}
	c.putTable(old.FullName(), nil)
	table.Version = old.Version + 1
	from, to := c.Object(old.FullName()), c.Object(table.FullName())
	c.Accounts = c.Accounts.Follow(func(o auth.Object) (auth.Object, bool) {
		if o == from {
			return to, true
		}
		return o, true
	})
	return c.createTable(table, table.ID)
}

func (c *Catalog) createTable(table Table, id ID) error {
	if err := c.CheckFree(table.Database, table.Name); err != nil {
		return err
	}
	table.ID = id
	c.putTable(table.FullName(), &table)
	return nil
}

func (c *Catalog) dropTable(name Name, purpose Purpose, keepUntil int64) error {
	table, err := c.Table(name.Database, name.Name)
	if err != nil {
		return err
	}
	if c.putTable(name, nil); keepUntil != 0 {
		c.putInBin(Binned{ID: table.ID, Purpose: purpose, Name: name, Expires: keepUntil, Table: closed(table)})
	}
	return nil
}

func (c *Catalog) createCube(cube Cube, id ID) error {
	if err := c.CheckFree(cube.Database, cube.Name); err != nil {
		return err
	}
	if cube.ID = id; cube.Result != nil {
		if _, err := c.takeFromBin(cube.Result.ID); err != nil {
			return err
		}
	}
	c.putCube(cube.FullName(), &cube)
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
		c.putView(view.FullName(), view)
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
