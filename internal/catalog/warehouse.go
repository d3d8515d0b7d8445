package catalog

import (
	"maps"
	"slices"

	"github.com/freshetdb/freshet/internal/fault"
)

// DefaultWarehouse always exists, and is everyone's to use. While it has no node, the server does its work.
const DefaultWarehouse = "default_warehouse"

// Warehouse is a named group of compute nodes. Which those are is not stored.
type Warehouse struct {
	Name      string `json:"name"`
	Comment   string `json:"comment,omitempty"`
	Suspended bool   `json:"suspended,omitempty"`
	// Version counts its changes.
	Version int `json:"version"`
}

var undeclaredWarehouse = &Warehouse{Name: DefaultWarehouse}

// Warehouse finds one.
func (c *Catalog) Warehouse(name string) (*Warehouse, error) {
	if found := c.Warehouses[name]; found != nil {
		return found, nil
	} else if name == DefaultWarehouse {
		return undeclaredWarehouse, nil
	}
	return nil, fault.New(fault.Invalid, "the warehouse '%.100s' does not exist", name)
}

// WarehouseNames lists them in order.
func (c *Catalog) WarehouseNames() []string {
	return slices.Compact(slices.Sorted(slices.Values(append(slices.Collect(maps.Keys(c.Warehouses)), DefaultWarehouse))))
}

func (c *Catalog) putWarehouse(next *Warehouse) error {
	if old := c.Warehouses[next.Name]; old == nil && next.Version != 1 || old != nil && old.Version+1 != next.Version {
		return fault.New(fault.Conflict, "the warehouse '%s' was changed meanwhile", next.Name)
	}
	c.Warehouses = with(c.Warehouses, next.Name, next)
	return nil
}
