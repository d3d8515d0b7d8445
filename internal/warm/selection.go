package warm

import (
	"context"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
)

// loadsAtOnce is how many files are loaded at once.
const loadsAtOnce = 8

// Selection is a path in a mount, or some partitions of an external table.
type Selection struct {
	keeper  *Keeper
	defined *catalog.Connection
	path    string
	place   mount.Place
	table   catalog.Name
	// partitions is nil for all. A name also stands for the partitions under it. Unless lenient is set, each must exist.
	partitions []string
	lenient    bool
}

// Path selects all that is under a path in a mount.
func (k *Keeper) Path(defined *catalog.Connection, path string) (*Selection, error) {
	root, err := k.Root(defined)
	if err != nil {
		return nil, err
	}
	place, err := root.Child(path)
	return &Selection{keeper: k, defined: defined, path: strings.Trim(path, "/"), place: place}, err
}

// Partitions selects some of a table's, or all for none.
func (k *Keeper) Partitions(defined *catalog.Connection, table catalog.Name, names []string) (*Selection, error) {
	one, err := k.Of(defined)
	if err != nil {
		return nil, err
	}
	if slices.Contains(names, "") {
		return nil, fault.New(fault.Invalid, "a partition's name cannot be empty")
	}
	return &Selection{keeper: k, defined: defined, table: one.Spelled(table), partitions: slices.Compact(slices.Sorted(slices.Values(names)))}, nil
}

func (s *Selection) String() string {
	if s.table.Name != "" {
		return Table{s.defined.Name, s.table}.String()
	}
	return strings.TrimSuffix("/"+s.defined.Name+"/"+s.path, "/")
}

// List gives what is directly in a path.
func (s *Selection) List(ctx context.Context) ([]mount.File, error) { return s.place.List(ctx) }

func (s *Selection) external(ctx context.Context) (*external.Table, error) {
	one, err := s.keeper.Of(s.defined)
	if err != nil {
		return nil, err
	}
	return one.Table(ctx, s.table)
}

func (s *Selection) files(ctx context.Context) ([]mount.File, error) {
	if s.table.Name == "" {
		return s.place.Walk(ctx)
	}
	table, err := s.external(ctx)
	if err != nil {
		return nil, err
	}
	all, err := table.Partitions(ctx)
	if err != nil {
		return nil, err
	}
	chosen, matched := all, map[string]bool{}
	if s.partitions != nil {
		chosen = slices.DeleteFunc(slices.Clone(all), func(p *external.Partition) bool {
			at := slices.IndexFunc(s.partitions, func(name string) bool { return mount.IsWithin(p.Name, name) })
			if at >= 0 {
				matched[s.partitions[at]], matched[p.Name] = true, true
			}
			return at < 0
		})
	}
	for _, name := range s.partitions {
		if !matched[name] && !s.lenient {
			return nil, fault.New(fault.Invalid, "%s has no partition %.200q; SHOW PARTITIONS lists them", table, name)
		}
	}
	return filesOf(ctx, table, chosen)
}

// filesOf returns each of the files of some partitions once.
func filesOf(ctx context.Context, table *external.Table, partitions []*external.Partition) (files []mount.File, err error) {
	if err := table.List(ctx, partitions); err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, p := range partitions {
		for _, file := range p.Objects() {
			if !seen[file.Name] {
				seen[file.Name], files = true, append(files, file)
			}
		}
	}
	return files, nil
}

// Status is how much of a selection the cache has. PinnedBytes need not be cached.
type Status struct {
	TotalBytes  int64 `json:"totalBytes"`
	CachedBytes int64 `json:"cachedBytes"`
	PinnedBytes int64 `json:"pinnedBytes"`
	TotalFiles  int   `json:"totalFiles"`
	CachedFiles int   `json:"cachedFiles"`
}

// StatusOf sums up some files.
func (k *Keeper) StatusOf(files ...mount.File) Status {
	status, pins := Status{TotalFiles: len(files)}, k.pins()
	for _, file := range files {
		cached := file.Cached()
		if status.TotalBytes, status.CachedBytes = status.TotalBytes+file.Size, status.CachedBytes+cached; cached == file.Size {
			status.CachedFiles++
		}
		if pins.has(file.Name) {
			status.PinnedBytes += file.Size
		}
	}
	return status
}

// Status lists the selection anew.
func (s *Selection) Status(ctx context.Context) (Status, error) {
	files, err := s.files(ctx)
	return s.keeper.StatusOf(files...), err
}

// load puts files into the cache in their order, and counts what it fetches in a visit.
func load(ctx context.Context, visit *cache.Visit, files []mount.File) error {
	loading, inner := errgroup.WithContext(cache.WithVisit(ctx, visit))
	loading.SetLimit(loadsAtOnce)
	for i := 0; i < len(files) && inner.Err() == nil; i++ {
		if file := files[i]; file.Cached() < file.Size {
			loading.Go(func() error { return file.Load(inner) })
		}
	}
	if err := loading.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (s *Selection) load(ctx context.Context, visit *cache.Visit, files []mount.File) error {
	noRoom := func() error {
		return fault.New(fault.Limit, "the cache has no room for all %s of %s; a load may fill three quarters of --cache-size, which is %s, less what is pinned or hot",
			humanize.IBytes(uint64(footprint(files))), s, humanize.IBytes(uint64(s.keeper.Cache.Capacity())))
	}
	if footprint(files) > s.keeper.mostRequested() {
		return noRoom()
	}
	if err := load(ctx, visit, files); err != nil {
		return err
	}
	if status := s.keeper.StatusOf(files...); status.CachedBytes < status.TotalBytes {
		return noRoom()
	}
	return nil
}

// free evicts the selection, except what is pinned. That of a path needs no listing, and so works while its store is down.
func (s *Selection) free(ctx context.Context, files []mount.File) error {
	pins, spared := s.keeper.pins(), 0
	spares := func(name string) bool {
		if pins.has(name) {
			spared++
		}
		return pins.has(name)
	}
	if s.table.Name == "" {
		s.place.Free(spares)
	} else if table, err := s.external(ctx); err != nil {
		return err
	} else {
		table.DropCopy()
		s.keeper.evict(slices.DeleteFunc(slices.Clone(files), func(file mount.File) bool { return spares(file.Name) }))
	}
	if spared > 0 {
		return fault.New(fault.Invalid, "%d files of %s are pinned, and stay in the cache; unpin them first", spared, s)
	}
	return nil
}
