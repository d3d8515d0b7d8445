package catalog

import (
	"slices"

	"github.com/freshetdb/freshet/internal/fault"
)

// BuiltInVolume is the lake that the server was started with.
const BuiltInVolume = "builtin_storage_volume"

// Volume is a place in S3 or HDFS for tables to be published to.
type Volume struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Location string `json:"location"`
	Comment  string `json:"comment,omitempty"`
	// Sealed has the properties that are secret.
	Properties map[string]string `json:"properties,omitempty"`
	Sealed     []byte            `json:"sealed,omitempty"`
}

// Volume finds a storage volume, which is not the built-in one.
func (c *Catalog) Volume(name string) (*Volume, error) {
	if c.Volumes[name] == nil {
		return nil, fault.New(fault.Invalid, "Unknown storage volume '%s'", name)
	}
	return c.Volumes[name], nil
}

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
