package fuse

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/freshetdb/freshet/internal/client"
)

// The metadata in which a store keeps what a file system knows. The time is as rclone has it.
const (
	timeName  = "mtime"
	modeName  = "file-permissions"
	ownerName = "file-owner"
	groupName = "file-group"
)

func (s *system) describe(entry client.Entry, out *fuse.Attr) {
	number := func(name string, base int, usual uint32) uint32 {
		if stored, err := strconv.ParseUint(entry.Metadata[name], base, 32); err == nil {
			return uint32(stored)
		}
		return usual
	}
	// With one link, a folder tells `find` not to count on its number of folders.
	out.Size, out.Blocks, out.Blksize, out.Nlink = uint64(entry.Bytes), uint64(entry.Bytes+511)/512, requestBytes, 1
	if out.Mode = fuse.S_IFREG | number(modeName, 8, 0o644)&0o7777; entry.Folder {
		out.Mode = fuse.S_IFDIR | number(modeName, 8, 0o755)&0o7777
	}
	out.Uid, out.Gid = number(ownerName, 10, s.owner.Uid), number(groupName, 10, s.owner.Gid)
	modified := entry.Modified
	seconds, fraction, _ := strings.Cut(entry.Metadata[timeName], ".")
	if whole, err := strconv.ParseInt(seconds, 10, 64); err == nil {
		nanoseconds, _ := strconv.ParseUint((fraction + "000000000")[:9], 10, 32)
		modified = time.Unix(whole, int64(nanoseconds))
	} else if modified.IsZero() {
		modified = time.Unix(0, 0)
	}
	out.SetTimes(&modified, &modified, &modified)
}

func spellTime(at time.Time) string { return fmt.Sprintf("%d.%09d", at.Unix(), at.Nanosecond()) }

// changesTo returns the metadata that gives an entry some attributes. The time of the last access is not kept.
func (s *system) changesTo(entry client.Entry, in *fuse.SetAttrIn) map[string]string {
	var now fuse.Attr
	s.describe(entry, &now)
	changes := map[string]string{}
	if mode, set := in.GetMode(); set && mode != now.Mode&0o7777 {
		changes[modeName] = fmt.Sprintf("%04o", mode)
	}
	if owner, set := in.GetUID(); set && owner != now.Uid {
		changes[ownerName] = fmt.Sprint(owner)
	}
	if group, set := in.GetGID(); set && group != now.Gid {
		changes[groupName] = fmt.Sprint(group)
	}
	if modified, set := in.GetMTime(); set && !modified.Equal(now.ModTime()) {
		changes[timeName] = spellTime(modified)
	}
	return changes
}

// created returns the entry of what is new.
func (s *system) created(entry client.Entry, mode uint32) client.Entry {
	entry.Modified = time.Now()
	return amended(entry, s.changesTo(entry, &fuse.SetAttrIn{Valid: fuse.FATTR_MODE, Mode: mode}))
}

func amended(entry client.Entry, changes map[string]string) client.Entry {
	all := map[string]string{}
	maps.Copy(all, entry.Metadata)
	maps.Copy(all, changes)
	entry.Metadata = all
	return entry
}
