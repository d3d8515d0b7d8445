package replica

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/archive"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/disk"
)

// A file in the archive is named by a mark, whose key is a prefix and its path.
const (
	// sentPrefix is for those of a record, which count until the log is trimmed past that.
	sentPrefix = "file/"
	// KeptPrefix is for those that count until their owner removes the mark.
	KeptPrefix = "kept/"
)

const (
	// incomingDir has the files that a follower has fetched before their commit. One that none has named by incomingTime is deleted.
	incomingDir  = "incoming"
	incomingTime = time.Hour
	// Followers are told ahead of files that have aheadBytes in all.
	aheadBytes = 4 << 20
	// PrefetchKind is that of the call which tells them.
	PrefetchKind = "prefetch"
)

// files has those that this server has sent, or is sending, by their paths.
type files struct{ sent sync.Map }

type sending struct {
	// prefix starts the names of its chunks, and no others. mark is set once they are all stored.
	prefix string
	mark   commitlog.Mark
}

// Send implements txn.Shared.
func (r *Replica) Send(ctx context.Context, paths []string) ([]commitlog.Mark, error) {
	start := time.Now()
	marks, fresh, err := r.send(ctx, sentPrefix, paths)
	bytes := int64(0)
	for _, file := range fresh {
		bytes += file.Size
	}
	if err != nil || bytes < aheadBytes {
		return marks, err
	}
	// A follower that had to fetch them at the commit would keep its queries waiting.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Since(start)+time.Second)
	defer cancel()
	var telling sync.WaitGroup
	for _, other := range r.Others() {
		telling.Go(func() { _ = r.Peers.Call(ctx, other.Peer, PrefetchKind, fresh, nil) }) // it will fetch them then
	}
	telling.Wait()
	return marks, nil
}

// Keep is Send for files that a server fetches only when it needs them.
func (r *Replica) Keep(ctx context.Context, paths []string) ([]commitlog.Mark, error) {
	marks, _, err := r.send(ctx, KeptPrefix, paths)
	return marks, err
}

func (r *Replica) send(ctx context.Context, kind string, paths []string) (marks []commitlog.Mark, fresh []archive.File, _ error) {
	for _, path := range paths {
		if known, found := r.sent.Load(path); found && known.(sending).mark.Key != "" {
			marks = append(marks, known.(sending).mark)
			continue
		}
		cutter := archive.Cutter{Prefix: newPrefix(), Put: r.Archive.Put}
		r.sent.Store(path, sending{prefix: cutter.Prefix})
		file, err := cutter.CutLocal(ctx, r.Dir, path)
		if err != nil {
			return nil, nil, err
		}
		mark := markOf(kind, file)
		r.sent.Store(path, sending{cutter.Prefix, mark})
		marks, fresh = append(marks, mark), append(fresh, file)
	}
	return marks, fresh, nil
}

// newPrefix keeps a name from ever being used twice, so that what was once of no use may be deleted at any later time.
func newPrefix() string { return strings.ToLower(rand.Text()[:16]) + "-" }

func markOf(kind string, file archive.File) commitlog.Mark {
	value, _ := json.Marshal(file) // strings and numbers cannot fail
	return commitlog.Mark{Key: kind + file.Path, Value: string(value)}
}

// Receive implements txn.Shared.
func (r *Replica) Receive(record *commitlog.Record) error {
	for _, mark := range record.Marks {
		if strings.HasPrefix(mark.Key, sentPrefix) && mark.Value != "" {
			if err := r.Fetch(r.Life, mark.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

// Fetch gets the file in a mark's value, unless the directory has it.
func (r *Replica) Fetch(ctx context.Context, value string) error {
	var file archive.File
	if err := json.Unmarshal([]byte(value), &file); err != nil {
		return fault.New(fault.Corrupt, "a commit names a file wrongly: %v", err)
	}
	target := filepath.Join(r.Dir, file.Path)
	if _, err := os.Stat(target); !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if os.Rename(filepath.Join(r.Dir, incomingDir, file.Path), target) == nil {
		return disk.SyncDir(vfs.Default, filepath.Dir(target))
	}
	return r.Archive.Fetch(ctx, file, r.Dir)
}

// Prefetch is the cluster.Handler of PrefetchKind.
func (r *Replica) Prefetch(ctx context.Context, read func(any) error, _ cluster.Send) error {
	var files []archive.File
	dir := filepath.Join(r.Dir, incomingDir)
	err := read(&files)
	for _, file := range files {
		if err == nil {
			err = cmp.Or(r.store.Load().CheckRoom(), r.Archive.Fetch(ctx, file, dir))
			time.AfterFunc(incomingTime, func() { _ = os.Remove(filepath.Join(dir, file.Path)) }) // most have gone
		}
	}
	return err
}
