package session

import (
	"maps"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/kafka"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/warm"
)

// harmless are the properties that say nothing of where secrets go.
var harmless = []string{blob.Timeout, "metastore_cache_ttl_sec", mount.Lifetime, external.Tagging, kafka.Topic}

// Connect implements bind.Session. It asks what is outside, so that a mistake shows now and not at its first use.
func (r *run) Connect(kind auth.Kind, c *catalog.Connection, given map[string]string) (err error) {
	properties, _ := c.Unseal(r.service.Vault, kind) // what does not open must be given again
	if err := r.readPEMFiles(given); err != nil {
		return err
	}
	// Another endpoint must not get the secrets that another user stored.
	if slices.ContainsFunc(slices.Collect(maps.Keys(given)), func(name string) bool { return given[name] != properties[name] && !slices.Contains(harmless, name) }) {
		maps.DeleteFunc(properties, syntax.IsSecret)
	}
	maps.Copy(properties, given)
	if (kind == auth.Catalog || strings.HasPrefix(strings.ToLower(c.Location), "hdfs:")) && properties["username"]+properties["hadoop.username"] == "" {
		properties["username"] = r.rights.Name
	}
	switch kind {
	case auth.Catalog:
		c.Local = r.rights.Allows(auth.File, auth.TheSystem)
		c.Type, err = strings.ToLower(properties["type"]), r.service.Keeper.Check(r.ctx, c.Name, properties)
	case auth.Mount:
		err = r.checkMount(c, properties)
	default:
		err = r.checkVolume(c, properties)
	}
	if events := warm.Events(properties); events != nil && err == nil {
		_, err = events.Start(r.ctx)
	}
	c.Seal(r.service.Vault, kind, properties, syntax.IsSecret)
	return err
}

func (r *run) checkVolume(volume *catalog.Connection, properties map[string]string) error {
	store, root, err := blob.OpenRemote(r.ctx, volume.Location, properties, "")
	if err != nil {
		return err
	}
	defer store.Close()
	_, err = blob.Glob(r.ctx, store, root+"/freshet-*")
	return err
}

func (r *run) checkMount(c *catalog.Connection, properties map[string]string) error {
	store, _ := mount.Split(c.Location)
	scheme, _, _ := strings.Cut(store, ":")
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if !mount.IsFor(scheme, name) && !kafka.IsProperty(name) && name != blob.Timeout && name != mount.Lifetime {
			return fault.New(fault.Unsupported, "the property %.60q is not supported for this mount", name)
		}
	}
	root, err := r.service.Keeper.Stores.Root(c.Location, properties)
	if err == nil {
		_, err = root.List(r.ctx)
	}
	return err
}
