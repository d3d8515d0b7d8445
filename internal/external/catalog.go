package external

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/kafka"
	"github.com/freshetdb/freshet/internal/metastore"
	"github.com/freshetdb/freshet/internal/mount"
)

const (
	// maxTables is how many of a catalog's tables are remembered.
	maxTables = 1024
	// lifetimeProperty says for how many seconds what is known of a table may be used.
	lifetimeProperty, defaultLifetime = "metastore_cache_ttl_sec", "5"
	restProperty                      = "iceberg.catalog."
	// Tagging is the property that has wholly cached partitions marked in the metastore.
	Tagging = "tag_cached_partitions"
)

var (
	ownProperties = strings.Fields(lifetimeProperty + " " + Tagging + ` type hive.metastore.type hive.metastore.uris iceberg.catalog.type iceberg.catalog.uri iceberg.catalog.warehouse
		iceberg.catalog.security iceberg.catalog.oauth2.token iceberg.catalog.oauth2.credential iceberg.catalog.oauth2.scope iceberg.catalog.oauth2.server-uri
		iceberg.catalog.vended-credentials-enabled`)
	// synonyms are StarRocks' other names for properties.
	synonyms = map[string]string{
		"iceberg_meta_cache_ttl_sec": lifetimeProperty, "hive.metastore.timeout": blob.Timeout, "iceberg.catalog.hive.metastore.uris": "hive.metastore.uris",
	}
)

// Catalog is one definition of an external catalog.
type Catalog struct {
	*Catalogs
	Name   string
	sealed []byte
	access mount.Access
	// It has hive or rest, and lister is that one.
	hive   *metastore.Hive
	rest   *metastore.REST
	lister interface {
		Databases(ctx context.Context) ([]string, error)
		Tables(ctx context.Context, database string) ([]string, error)
		Close()
	}
	lifetime time.Duration
	slots    *lru.Cache[catalog.Name, *slot]
}

func (cs *Catalogs) connect(name string, given map[string]string) (_ *Catalog, err error) {
	properties := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		usual := cmp.Or(synonyms[key], key)
		if properties[usual] = given[key]; !slices.Contains(ownProperties, usual) && !mount.IsProperty(usual) && !kafka.IsProperty(usual) {
			return nil, fault.New(fault.Unsupported, "the property %.60q is not supported for a catalog", key)
		}
	}
	c := &Catalog{Catalogs: cs, Name: name, access: mount.Access{Properties: properties}}
	c.slots, _ = lru.NewWithEvict(maxTables, func(_ catalog.Name, s *slot) { cs.Forget(s.id) }) // the size is valid
	seconds, err := strconv.ParseUint(cmp.Or(properties[lifetimeProperty], defaultLifetime), 10, 31)
	if c.lifetime = time.Duration(seconds) * time.Second; err != nil {
		return nil, fault.New(fault.Invalid, "%s must be a whole number of seconds", lifetimeProperty)
	}
	if asked := strings.ToLower(properties[Tagging]); asked != "" && asked != "false" && (asked != "true" || !strings.EqualFold(properties["type"], "hive")) {
		return nil, fault.New(fault.Invalid, "%s is true or false, and is for a catalog of the type hive", Tagging)
	}
	patience, err := blob.Patience(properties)
	if err != nil {
		return nil, err
	}
	if err := mount.Check(cs.ctx, properties); err != nil {
		return nil, err
	}
	switch kind := strings.ToLower(properties["type"] + " " + cmp.Or(properties[restProperty+"type"], properties["hive.metastore.type"], "hive")); kind {
	case "hive hive", "iceberg hive":
		c.hive, err = metastore.OpenHive(properties["hive.metastore.uris"], patience)
		c.lister = c.hive
	case "iceberg rest":
		get := func(name string) string { return properties[restProperty+name] }
		c.rest = &metastore.REST{
			URL: get("uri"), Warehouse: get("warehouse"), Token: get("oauth2.token"), Credential: get("oauth2.credential"), Scope: get("oauth2.scope"), TokenURL: get("oauth2.server-uri"),
			Vended: !strings.EqualFold(get("vended-credentials-enabled"), "false") && properties["aws.s3.access_key"] == "", Patience: patience,
		}
		if c.lister, err = c.rest, c.rest.Open(); !slices.Contains([]string{"", "none", "oauth2"}, strings.ToLower(get("security"))) {
			err = fault.New(fault.Unsupported, "the security %.20q is not supported; use none or oauth2", get("security"))
		}
	default:
		err = fault.New(fault.Unsupported, `a catalog of the type %.60q is not supported; "type" is hive or iceberg, and "iceberg.catalog.type" hive or rest`, kind)
	}
	return c, err
}

func (c *Catalog) close() { c.lister.Close() }

// ChangePartition changes the parameters of one in a Hive Metastore, if it is there.
func (c *Catalog) ChangePartition(ctx context.Context, table catalog.Name, name string, change func(parameters map[string]string)) error {
	if c.hive == nil {
		return nil
	}
	return c.hive.ChangePartition(ctx, table.Database, table.Name, name, change)
}

// Databases lists them in order.
func (c *Catalog) Databases(ctx context.Context) ([]string, error) {
	names, err := c.lister.Databases(ctx)
	if errors.Is(err, metastore.ErrNotFound) {
		return nil, fault.New(fault.Remote, "the catalog %s has no list of databases; is its address right?", c.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), err
}

// Tables lists those of a database in order.
func (c *Catalog) Tables(ctx context.Context, database string) ([]string, error) {
	names, err := c.lister.Tables(ctx, database)
	// A metastore lists no tables for a database that it lacks.
	if err == nil && len(names) == 0 && c.hive != nil {
		var all []string
		if all, err = c.Databases(ctx); err == nil && !slices.Contains(all, strings.ToLower(database)) {
			err = metastore.ErrNotFound
		}
	}
	if errors.Is(err, metastore.ErrNotFound) {
		return nil, fault.New(fault.UnknownDatabase, "Unknown database '%s.%s'", c.Name, database)
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), err
}

// Spelled returns a table's name as the catalog has it.
func (c *Catalog) Spelled(name catalog.Name) catalog.Name {
	if c.hive != nil {
		return catalog.Name{Database: strings.ToLower(name.Database), Name: strings.ToLower(name.Name)}
	}
	return name
}

// Table returns a table as it was no longer ago than the catalog's lifetime.
func (c *Catalog) Table(ctx context.Context, name catalog.Name) (*Table, error) {
	name = c.Spelled(name)
	s, known := c.slots.Get(name)
	if !known {
		fresh := &slot{catalog: c, name: name, id: "x" + mount.Fingerprint(c.Name, name)}
		if s, known, _ = c.slots.PeekOrAdd(name, fresh); !known {
			s = fresh
		}
	}
	table, err := s.table(ctx)
	if errors.Is(err, metastore.ErrNotFound) {
		c.slots.Remove(name)
		return nil, catalog.UnknownTable(catalog.Name{Database: c.Name + "." + name.Database, Name: name.Name})
	}
	return table, err
}

// Known lists the tables that were read, each as it was last.
func (c *Catalog) Known() (tables []*Table) {
	for _, s := range c.slots.Values() {
		if table := s.latest(); table != nil {
			tables = append(tables, table)
		}
	}
	return tables
}

// Expire has the next statement ask again about a table, or about all for no name.
func (c *Catalog) Expire(name catalog.Name) {
	for _, s := range c.slots.Values() {
		if name.Name == "" || s.name == c.Spelled(name) {
			s.expire()
		}
	}
}

// load asks about a table. It returns old if that is still right.
func (c *Catalog) load(ctx context.Context, s *slot, old *Table) (*Table, error) {
	if c.rest != nil {
		return c.loadFromREST(ctx, s, old)
	}
	described, err := c.hive.Table(ctx, s.name.Database, s.name.Name)
	switch {
	case err != nil:
		return nil, err
	case strings.EqualFold(described.Parameters["table_type"], "iceberg"):
		return c.loadFromFile(ctx, s, old, described.Parameters["metadata_location"])
	}
	return newHiveTable(s, described), nil
}
