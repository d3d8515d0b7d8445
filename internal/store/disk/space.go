package disk

import (
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"

	"github.com/freshetdb/freshet/internal/fault"
)

const (
	// One part in reserveShare of the disk, up to maxReserveBytes, is kept for checkpoints and the row store's upkeep.
	reserveShare    = 5
	maxReserveBytes = 1 << 30
	roomInterval    = 10 * time.Millisecond
)

// Space is that of the disk on which a directory is.
type Space struct {
	FS  vfs.FS
	Dir string
}

// Room returns the free space and how much of that writes may not take. A disk that cannot tell has room.
func (s Space) Room() (free, reserve int64) {
	usage, err := s.FS.GetDiskUsage(s.Dir)
	if err != nil {
		return 1 << 62, maxReserveBytes
	}
	return int64(usage.AvailBytes), min(int64(usage.TotalBytes/reserveShare), maxReserveBytes)
}

// Full is the failure of a write that would take some of the reserve.
func Full(free, reserve int64) error {
	return fault.New(fault.DiskFull, "the disk is nearly full: it has %s free, and writes need %s; make room, or DROP a table with FORCE",
		humanize.IBytes(uint64(free)), humanize.IBytes(uint64(reserve)))
}

// CheckRoom fails while the disk is too full for writes.
func (s Space) CheckRoom() error {
	if free, reserve := s.Room(); free < reserve {
		return Full(free, reserve)
	}
	return nil
}

// WhileRoom runs work that writes files of any size, and cancels it when it reaches the reserve.
func (s Space) WhileRoom(ctx context.Context, work func(context.Context) error) error {
	if err := s.CheckRoom(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		ticker := time.NewTicker(roomInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				if err := s.CheckRoom(); err != nil {
					cancel(err)
				}
			}
		}
	}()
	err := work(ctx)
	if cause := context.Cause(ctx); err != nil && fault.Is(cause, fault.DiskFull) {
		return cause
	}
	return fault.OfDisk(err)
}

// Spillable returns how much queries may spill, which leaves writes their room. What they have spilled already is not free, so they get about half.
func (s Space) Spillable() int64 {
	free, reserve := s.Room()
	return max((free-reserve)/4*3, min(free, reserve)/4)
}
