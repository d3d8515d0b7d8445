package warm

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/store/disk"
)

// The parameters of a partition that is wholly cached.
const (
	locationTag = "freshet.cache.location"
	endpointTag = "freshet.cache.endpoint"
)

const tagsName = "TAGS"

// TagsFormat is that of the saved list of tagged partitions.
var TagsFormat = disk.Format{Name: "tags", Version: 1}

// tagged is a partition that may have a tag of this server's. It is saved before it gets that, so that a restart can clear it.
type tagged struct {
	Table
	Partition string
}

// tag is the endpoint that a partition was tagged with, and all that the tag then depended on; "" if that is not known.
type tag struct{ endpoint, basis string }

type savedTag struct {
	Catalog, Database, Name, Partition, Endpoint string
}

// addressOf returns that of a folder in the S3 API; "" unless a mount shares its entries in the cache.
func (k *Keeper) addressOf(folder mount.Place) string {
	mounts := k.Store.Catalog().Mounts
	for _, name := range slices.Sorted(maps.Keys(mounts)) {
		if root, err := k.Root(mounts[name]); err == nil && mount.IsWithin(folder.Name(), root.Name()) {
			return "s3://" + name + strings.TrimPrefix(folder.Name(), root.Name())
		}
	}
	return ""
}

func (k *Keeper) isWhole(files []mount.File) bool {
	return len(files) > 0 && !slices.ContainsFunc(files, func(file mount.File) bool { return file.Cached() < file.Size })
}

// wholePartitions lists again those of a table that were wholly cached when they were last listed, or tagged, and returns those that still are.
func (k *Keeper) wholePartitions(ctx context.Context, one *external.Catalog, name catalog.Name, listed map[string][]mount.File) ([]*external.Partition, error) {
	table, err := one.Table(ctx, name)
	if fault.Is(err, fault.UnknownTable) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	all, err := table.Partitions(ctx)
	all = slices.DeleteFunc(slices.Clone(all), func(p *external.Partition) bool {
		_, known := k.tags[tagged{Table{one.Name, name}, p.Name}]
		return p.Name == "" || !known && !k.isWhole(listed[p.Name])
	})
	if err == nil {
		err = table.List(ctx, all)
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(p *external.Partition) bool { return !k.isWhole(p.Objects()) }), nil
}

// Tag brings the tags in the metastores up to date with the leader's cache.
func (k *Keeper) Tag(ctx context.Context) {
	for _, defined := range k.Store.Catalog().External {
		k.tagCatalog(ctx, defined, k.Store.Leads() && strings.EqualFold(defined.Properties[external.Tagging], "true"))
	}
}

func (k *Keeper) tagCatalog(ctx context.Context, defined *catalog.Connection, asked bool) {
	k.tagging.Lock()
	defer k.tagging.Unlock()
	tables := map[catalog.Name]map[string][]mount.File{}
	for partition := range k.tags {
		if partition.Catalog == defined.Name {
			tables[partition.Name] = nil
		}
	}
	if !asked && len(tables) == 0 {
		return
	}
	one, err := k.Of(defined)
	if err == nil && asked {
		for _, table := range one.Known() {
			if listed := table.Listed(); table.IsHive() && slices.ContainsFunc(slices.Collect(maps.Values(listed)), k.isWhole) {
				tables[table.Schema.FullName()] = listed
			}
		}
	} else if err != nil {
		clear(tables)
	}
	for name, listed := range tables {
		var whole []*external.Partition
		var unlisted error
		if asked {
			whole, unlisted = k.wholePartitions(ctx, one, name, listed)
		}
		err = errors.Join(err, unlisted, k.tagTable(ctx, one, Table{defined.Name, name}, whole))
	}
	if err != nil && ctx.Err() == nil {
		k.logger().Warn("the tags of cached partitions are not up to date", "catalog", defined.Name, "cause", err)
	}
}

// tagTable tags some partitions, and clears the table's others.
func (k *Keeper) tagTable(ctx context.Context, one *external.Catalog, table Table, whole []*external.Partition) error {
	addresses, bases, before := map[string]string{}, map[string]string{}, len(k.tags)
	for _, p := range whole {
		if address, key := k.addressOf(p.Folder()), (tagged{table, p.Name}); address != "" {
			// A writer that replaces the files may replace the parameters too.
			basis := []any{address, k.Endpoint}
			for _, file := range p.Objects() {
				basis = append(basis, file.Name, file.Version)
			}
			if addresses[p.Name], bases[p.Name] = address, mount.Fingerprint(basis...); k.tags[key].endpoint != k.Endpoint {
				k.tags[key], before = tag{endpoint: k.Endpoint}, -1
			}
		}
	}
	if before < 0 {
		if err := k.saveTags(); err != nil {
			return err
		}
	}
	for key, old := range k.tags {
		address := addresses[key.Partition]
		if key.Table != table || address != "" && old.basis == bases[key.Partition] {
			continue
		}
		err := one.ChangePartition(ctx, table.Name, key.Partition, func(parameters map[string]string) {
			if address != "" {
				parameters[locationTag], parameters[endpointTag] = address, k.Endpoint
			} else if parameters[endpointTag] == old.endpoint {
				delete(parameters, locationTag)
				delete(parameters, endpointTag)
			}
		})
		if err != nil {
			return err
		}
		if k.tags[key] = (tag{old.endpoint, bases[key.Partition]}); address == "" {
			delete(k.tags, key)
		}
	}
	if len(k.tags) != before {
		return k.saveTags()
	}
	return nil
}

func (k *Keeper) saveTags() error {
	var all []savedTag
	for key, tag := range k.tags {
		all = append(all, savedTag{key.Catalog, key.Database, key.Name.Name, key.Partition, tag.endpoint})
	}
	return k.save(tagsName, TagsFormat, all)
}

func (k *Keeper) restoreTags() error {
	var all []savedTag
	err := k.restore(tagsName, TagsFormat, &all)
	k.tags = map[tagged]tag{}
	for _, saved := range all {
		k.tags[tagged{Table{saved.Catalog, catalog.Name{Database: saved.Database, Name: saved.Name}}, saved.Partition}] = tag{endpoint: saved.Endpoint}
	}
	return err
}
