package txn

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/store/commitlog"
)

// Rows of up to recentRowBytes are remembered, in about one part in recentShare of as much memory as the row store has.
const recentRowBytes, recentShare = 512, 16

// recentRows remembers rows that were read by key, one in each slot. Nothing ever invalidates one:
// an id is never used again, so the row is its key's in just the snapshots that show its id.
type recentRows struct {
	seed  maphash.Seed
	slots []atomic.Pointer[recentRow]
}

type recentRow struct {
	key string
	commitlog.Image
}

func newRecentRows(cacheBytes int64) recentRows {
	return recentRows{maphash.MakeSeed(), make([]atomic.Pointer[recentRow], 1+cacheBytes/recentShare/recentRowBytes)}
}

// get returns the image under one of a table's keys.
func (s *Snapshot) get(table catalog.ID, key string) (commitlog.Image, error) {
	recent := &s.store.recent
	slot := &recent.slots[maphash.String(recent.seed, key)%uint64(len(recent.slots))]
	if found := slot.Load(); found != nil && found.key == key && s.Table(table).Visible.Contains(found.ID) {
		return found.Image, nil
	}
	image, err := s.rows.Get(key)
	if image.Row != "" && len(key)+len(image.Row) <= recentRowBytes {
		slot.Store(&recentRow{key, image})
	}
	return image, err
}
