package catalog

import (
	"slices"

	"github.com/freshetdb/freshet/internal/fault"
)

// BuiltInVolume is the lake that the server was started with.
const BuiltInVolume = "builtin_storage_volume"

// Volume returns the name of the table's storage volume.
func (t *Table) Volume() string {
	if name := t.Properties[StorageVolume]; name != "" {
		return name
	}
	return BuiltInVolume
}

// checkVolumes fails if a volume that is in use has gone.
func (c *Catalog) checkVolumes() error {
	gone := func(name string) bool { return name != "" && name != BuiltInVolume && c.Volumes[name] == nil }
	if gone(c.DefaultVolume) || slices.ContainsFunc(c.Stored(), func(table *Table) bool { return gone(table.Volume()) }) {
		return fault.New(fault.Invalid, "the storage volume is the default one, or a table uses it, perhaps a dropped one that can still be recovered")
	}
	return nil
}
