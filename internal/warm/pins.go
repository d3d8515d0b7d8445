package warm

import (
	"context"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
)

// maxPins bounds those of one mount or catalog.
const maxPins = 1000

// pinned has the names of the entries that pins keep.
type pinned struct {
	folders []string
	tables  map[Table]map[string]bool
}

func (p pinned) has(name string) bool {
	for _, names := range p.tables {
		if names[name] {
			return true
		}
	}
	return slices.ContainsFunc(p.folders, func(folder string) bool { return mount.IsWithin(name, folder) })
}

// findPins has the cache keep what is pinned now. A table that cannot be listed stays as it was.
func (k *Keeper) findPins(ctx context.Context) pinned {
	k.pinning.Lock()
	defer k.pinning.Unlock()
	in, found := k.Store.Catalog(), pinned{tables: map[Table]map[string]bool{}}
	for _, defined := range in.Mounts {
		for _, pin := range defined.Pins {
			if s, err := k.Path(defined, pin.Path); err == nil {
				found.folders = append(found.folders, s.place.Name())
			}
		}
	}
	for _, defined := range in.External {
		partitions := map[catalog.Name][]string{}
		for _, pin := range defined.Pins {
			partitions[pin.Table] = append(partitions[pin.Table], pin.Partition)
		}
		for name, some := range partitions {
			s := &Selection{keeper: k, defined: defined, table: name, partitions: some, lenient: true}
			if slices.Contains(some, "") {
				s.partitions = nil
			}
			table := Table{defined.Name, name}
			if files, err := s.files(ctx); err != nil {
				found.tables[table] = k.pinned.tables[table]
			} else {
				found.tables[table] = namesOf(files)
			}
		}
	}
	if len(found.folders)+len(found.tables)+len(k.pinned.folders)+len(k.pinned.tables) > 0 {
		k.keep(func() { k.pinned = found })
	}
	return found
}

// mostRequested returns how much all pins together, or one load, may take.
func (k *Keeper) mostRequested() int64 { return k.Cache.Capacity() / 4 * 3 }

func namesOf(files []mount.File) map[string]bool {
	names := make(map[string]bool, len(files))
	for _, file := range files {
		names[file.Name] = true
	}
	return names
}

func footprint(files []mount.File) (bytes int64) {
	for _, file := range files {
		bytes += file.Footprint()
	}
	return bytes
}

func (k *Keeper) pins() pinned {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return k.pinned
}

func (s *Selection) pins() []catalog.Pin {
	if s.table.Name == "" || s.partitions == nil {
		return []catalog.Pin{{Path: s.path, Table: s.table}}
	}
	pins := make([]catalog.Pin, len(s.partitions))
	for i, name := range s.partitions {
		pins[i] = catalog.Pin{Table: s.table, Partition: name}
	}
	return pins
}

// covers reports whether a pin has all that another has.
func covers(pin, other catalog.Pin) bool {
	return pin.Table == other.Table && (pin.Partition == "" || pin.Partition == other.Partition) && (pin.Path == "" || mount.IsWithin(other.Path, pin.Path))
}

func (s *Selection) isCovered(pin catalog.Pin) bool {
	return slices.ContainsFunc(s.pins(), func(own catalog.Pin) bool { return covers(own, pin) })
}

// pin keeps the selection from eviction, now and after restarts. It does not load it.
func (s *Selection) pin(ctx context.Context, files []mount.File) error {
	pins, most := s.keeper.pins(), s.keeper.mostRequested()
	total, _ := s.keeper.Cache.BytesOf(pins.has)
	added := footprint(slices.DeleteFunc(slices.Clone(files), func(file mount.File) bool { return pins.has(file.Name) }))
	if total += added; total > most {
		return fault.New(fault.Limit, "the pins would take %s, and may take %s, which is three quarters of --cache-size", humanize.IBytes(uint64(total)), humanize.IBytes(uint64(most)))
	}
	return s.changePins(ctx, func(old []catalog.Pin) ([]catalog.Pin, error) {
		if old = append(slices.DeleteFunc(old, s.isCovered), s.pins()...); len(old) > maxPins {
			return nil, fault.New(fault.Limit, "a mount or a catalog may have %d pins", maxPins)
		}
		return old, nil
	})
}

func (s *Selection) unpin(ctx context.Context) error {
	return s.changePins(ctx, func(old []catalog.Pin) ([]catalog.Pin, error) {
		left := slices.DeleteFunc(old, s.isCovered)
		for _, wider := range left {
			if slices.ContainsFunc(s.pins(), func(own catalog.Pin) bool { return covers(wider, own) }) {
				return nil, fault.New(fault.Invalid, "that is pinned as a part of %s; unpin all of that", &Selection{defined: s.defined, path: wider.Path, table: wider.Table})
			}
		}
		return left, nil
	})
}

func (s *Selection) changePins(ctx context.Context, change func([]catalog.Pin) ([]catalog.Pin, error)) (err error) {
	const attempts = 10
	kind, store := auth.Mount, s.keeper.Store
	if s.table.Name != "" {
		kind = auth.Catalog
	}
	for range attempts {
		old, unknown := store.Catalog().Connection(kind, s.defined.Name)
		if unknown != nil {
			return unknown
		}
		next := *old
		if next.Pins, err = change(slices.Clone(old.Pins)); err == nil {
			err = store.Define(&catalog.Change{Connect: &catalog.Connected{Kind: kind, Name: old.Name, Old: old, New: &next}})
		}
		if !fault.Is(err, fault.Conflict) {
			break
		}
	}
	s.keeper.findPins(ctx)
	return err
}

// IsPinned reports whether a pin covers the entry, or the folder, of a name.
func (k *Keeper) IsPinned(name string) bool { return k.pins().has(name) }
