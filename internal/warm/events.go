package warm

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/kafka"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/wait"
)

const (
	eventBatchBytes = 1 << 20
	retryPause      = 5 * time.Second
	// maxReloads bounds those that wait. What finds no place among them is fetched by its next reader.
	maxReloads = 1024
)

// Events returns the topic among the properties of a catalog or a mount; nil if there is none.
func Events(properties map[string]string) kafka.Source {
	source := maps.Clone(properties)
	if maps.DeleteFunc(source, func(name, _ string) bool { return !kafka.IsProperty(name) }); len(source) == 0 {
		return nil
	}
	return source
}

// changes returns the table and the URLs that a message names, in Freshet's form, a metastore's or that of S3's notifications.
func changes(message []byte) (table catalog.Name, urls []string) {
	var event struct {
		Database, DB, DBName, Table, TableName, Path string
		Records                                      []struct {
			S3 struct {
				Bucket struct{ Name string }
				Object struct{ Key string }
			}
		}
	}
	_ = json.Unmarshal(message, &event) // what fits counts
	if event.Path != "" {
		urls = append(urls, mount.Clean(event.Path))
	}
	for _, record := range event.Records {
		if key, err := url.QueryUnescape(record.S3.Object.Key); err == nil && record.S3.Bucket.Name != "" {
			urls = append(urls, mount.Clean("s3://"+record.S3.Bucket.Name+"/"+key))
		}
	}
	return catalog.Name{Database: cmp.Or(event.Database, event.DB, event.DBName), Name: cmp.Or(event.Table, event.TableName)}, urls
}

// follower applies the events of one definition.
type follower struct {
	*Keeper
	kind    auth.Kind
	defined *catalog.Connection
	// reloads run apart, so that no invalidation waits for one.
	reloads chan func(context.Context) error
}

// followAll keeps a follower for each catalog and mount that has a topic.
func (k *Keeper) followAll(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	// Each change of the properties seals them anew.
	running := map[string]context.CancelFunc{}
	for more := true; more; more = wait.For(ctx, upkeepInterval) {
		in, next := k.Store.Catalog(), map[string]context.CancelFunc{}
		for kind, all := range map[auth.Kind]map[string]*catalog.Connection{auth.Catalog: in.External, auth.Mount: in.Mounts} {
			for _, defined := range all {
				if id := string(defined.Sealed); running[id] != nil {
					next[id] = running[id]
					delete(running, id)
				} else if defined.Properties[kafka.Topic] != "" {
					f := &follower{k, kind, defined, make(chan func(context.Context) error, maxReloads)}
					own, stop := context.WithCancel(ctx)
					following.Go(func() { f.follow(own) })
					following.Go(func() { f.reload(own) })
					next[id] = stop
				}
			}
		}
		for _, stop := range running {
			stop()
		}
		running = next
	}
}

func (f *follower) warn(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		f.logger().Warn(what, f.kind.Noun(), f.defined.Name, "cause", err)
	}
}

func (f *follower) follow(ctx context.Context) {
	for more := true; more; more = wait.For(ctx, retryPause) {
		f.warn(ctx, "change events cannot be read, and will be tried again", f.consume(ctx))
	}
}

func (f *follower) reload(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case step := <-f.reloads:
			f.warn(ctx, "what has changed was not loaded again", step(ctx))
		}
	}
}

func (f *follower) later(step func(context.Context) error) {
	select {
	case f.reloads <- step:
	default:
	}
}

// consume starts at the topic's end, and so takes all that is known for changed.
func (f *follower) consume(ctx context.Context) error {
	properties, err := f.defined.Unseal(f.Vault, f.kind)
	if err != nil {
		return err
	}
	source := Events(properties)
	offsets, err := source.Start(ctx)
	if err != nil {
		return err
	}
	consumer, err := source.Consume(offsets, eventBatchBytes)
	if err != nil {
		return err
	}
	defer consumer.Close()
	if one, err := f.Named(f.defined.Name); f.kind == auth.Catalog && err == nil {
		one.Expire(catalog.Name{})
	}
	for warned := false; ; {
		messages, err := consumer.Poll(ctx)
		if err != nil {
			return err
		}
		tables, urls := map[catalog.Name]bool{}, []string(nil)
		for _, message := range messages {
			table, changed := changes(message.Value)
			if urls = append(urls, changed...); table.Database != "" && table.Name != "" {
				tables[table] = true
			} else if changed == nil && !warned {
				warned = true
				f.logger().Warn("messages that name no table and no path are passed over", f.kind.Noun(), f.defined.Name, "message", message.String())
			}
		}
		if urls = slices.Compact(slices.Sorted(slices.Values(urls))); f.kind == auth.Mount {
			f.changeFiles(urls)
		} else if len(messages) > 0 {
			f.changeTables(tables, urls)
		}
	}
}

// changeFiles evicts what the cache has at some URLs, and loads the files that it had again.
func (f *follower) changeFiles(urls []string) {
	root, err := f.Root(f.defined)
	for i := 0; i < len(urls) && err == nil; i++ {
		inside, within := strings.CutPrefix(urls[i], mount.Clean(f.defined.Location))
		place, invalid := root.Child(inside)
		if !within || invalid != nil || inside != "" && inside[0] != '/' {
			continue
		}
		had := map[string]bool{}
		if place.Free(func(name string) bool { had[name] = true; return false }); len(had) == 0 {
			continue
		}
		f.later(func(ctx context.Context) error {
			files, err := place.Walk(ctx)
			if fault.Is(err, fault.UnknownFile) {
				return nil
			}
			return cmp.Or(err, f.loadIfRoom(ctx, slices.DeleteFunc(files, func(file mount.File) bool { return !had[file.Name] })))
		})
	}
}

func (f *follower) loadIfRoom(ctx context.Context, files []mount.File) error {
	if room, _ := f.Cache.Room(); footprint(files) > room/2 {
		return nil
	}
	return load(ctx, &cache.Visit{Ahead: true}, files)
}

func (f *follower) changeTables(names map[catalog.Name]bool, urls []string) {
	one, err := f.Named(f.defined.Name)
	if err != nil {
		return
	}
	for name := range maps.Clone(names) {
		names[one.Spelled(name)] = true
		one.Expire(name)
	}
	for _, table := range one.Known() {
		if name := table.Schema.FullName(); names[name] || urls != nil && isAt(table, urls) {
			listed := table.Listed()
			table.Expire()
			f.later(func(ctx context.Context) error { return f.reloadTable(ctx, one, name, listed) })
		}
	}
	f.decideSoon()
}

// isAt reports whether a table's folder, or that of a listed file, is at or above or under any of some URLs.
func isAt(table *external.Table, urls []string) bool {
	folders := map[string]bool{mount.Clean(table.Location): true}
	for _, files := range table.Listed() {
		for _, file := range files {
			folder, _ := path.Split(mount.URLOf(file.Name))
			folders[strings.TrimSuffix(folder, "/")] = true
		}
	}
	for folder := range folders {
		if slices.ContainsFunc(urls, func(url string) bool { return mount.IsWithin(url, folder) || mount.IsWithin(folder, url) }) {
			return true
		}
	}
	return false
}

// reloadTable replaces the changed files of the partitions that the cache had some of, given those that they had.
func (f *follower) reloadTable(ctx context.Context, one *external.Catalog, name catalog.Name, listed map[string][]mount.File) error {
	old := map[[2]string]bool{}
	maps.DeleteFunc(listed, func(_ string, files []mount.File) bool {
		for _, file := range files {
			old[[2]string{file.Name, file.Version}] = true
		}
		return f.StatusOf(files...).CachedBytes == 0
	})
	table, err := one.Table(ctx, name)
	if fault.Is(err, fault.UnknownTable) || len(listed) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	all, err := table.Partitions(ctx)
	if err != nil {
		return err
	}
	files, err := filesOf(ctx, table, slices.DeleteFunc(slices.Clone(all), func(p *external.Partition) bool { return listed[p.Name] == nil }))
	if err != nil {
		return err
	}
	current := namesOf(files)
	for _, was := range listed {
		f.evict(slices.DeleteFunc(was, func(file mount.File) bool { return current[file.Name] }))
	}
	return f.loadIfRoom(ctx, slices.DeleteFunc(files, func(file mount.File) bool { return old[[2]string{file.Name, file.Version}] }))
}
