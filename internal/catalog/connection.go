package catalog

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/fault"
)

// Connection says how to reach something outside: a storage volume, an external catalog or a mount.
type Connection struct {
	Name     string `json:"name"`
	Type     string `json:"type,omitempty"`
	Location string `json:"location,omitempty"`
	Comment  string `json:"comment,omitempty"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	// Local is set for a catalog whose tables may be in the import directory, since whoever defined it could read that.
	Local bool `json:"local,omitempty"`
	// Sealed has the properties that are secret.
	Properties map[string]string `json:"properties,omitempty"`
	Sealed     []byte            `json:"sealed,omitempty"`
	// Pins are what the cache does not evict of a catalog or a mount.
	Pins []Pin `json:"pins,omitempty"`
}

// LakeBucket is the bucket of the S3 API that has the files of Freshet's own tables. No mount may have its name.
const LakeBucket = "freshet-tables"

// Pin is a path in a mount, or else a table of a catalog: one partition, or all for none.
type Pin struct {
	Path      string `json:"path,omitempty"`
	Table     Name   `json:"table,omitzero"`
	Partition string `json:"partition,omitempty"`
}

// Connected is a change to the connections of a kind. Old is the one that the statement saw, and New is nil to drop it.
type Connected struct {
	Kind auth.Kind   `json:"kind"`
	Name string      `json:"name"`
	Old  *Connection `json:"old,omitempty"`
	New  *Connection `json:"new,omitempty"`
}

func (c *Catalog) connections(kind auth.Kind) *map[string]*Connection {
	switch kind {
	case auth.Catalog:
		return &c.External
	case auth.Mount:
		return &c.Mounts
	}
	return &c.Volumes
}

// Connection finds a storage volume, an external catalog or a mount, which is not a built-in one.
func (c *Catalog) Connection(kind auth.Kind, name string) (*Connection, error) {
	if found := (*c.connections(kind))[name]; found != nil {
		return found, nil
	} else if kind == auth.Catalog {
		return nil, fault.New(fault.UnknownDatabase, "Unknown catalog '%s'", name)
	}
	return nil, fault.New(fault.Invalid, "Unknown %s '%s'", kind.Noun(), name)
}

func (c *Catalog) connect(change *Connected) error {
	all := c.connections(change.Kind)
	was, _ := json.Marshal(change.Old) // strings cannot fail
	if is, _ := json.Marshal((*all)[change.Name]); !slices.Equal(was, is) {
		return ErrChanged
	}
	*all = with(*all, change.Name, change.New)
	return nil
}

func (c *Connection) sealedFor(kind auth.Kind) string { return "the " + kind.Noun() + " " + c.Name }

// Seal gives the connection its properties, of which some are secret.
func (c *Connection) Seal(vault *auth.Vault, kind auth.Kind, properties map[string]string, isSecret func(name, value string) bool) {
	secrets := maps.Clone(properties)
	c.Properties = maps.Clone(properties)
	maps.DeleteFunc(c.Properties, isSecret)
	maps.DeleteFunc(secrets, func(name, value string) bool { return !isSecret(name, value) })
	content, _ := json.Marshal(secrets) // strings cannot fail
	c.Sealed = vault.Seal(string(content), c.sealedFor(kind))
}

// Unseal returns all of the connection's properties.
func (c *Connection) Unseal(vault *auth.Vault, kind auth.Kind) (map[string]string, error) {
	properties := map[string]string{}
	if maps.Copy(properties, c.Properties); c.Sealed == nil {
		return properties, nil
	}
	secrets, err := vault.Open(c.Sealed, c.sealedFor(kind))
	if err != nil {
		return properties, fault.New(fault.Invalid, "%v; ALTER the %s to give it again", err, kind.Noun())
	}
	return properties, json.Unmarshal([]byte(secrets), &properties)
}
