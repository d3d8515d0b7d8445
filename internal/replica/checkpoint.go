package replica

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/archive"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/wait"
)

const (
	manifests = "checkpoints"
	// Checkpoints take at most one part in checkpointShare of the time. After a failure they rest for failurePause.
	checkpointShare, failurePause = 10, 5 * time.Second
	// A checkpoint waits so long for the others to pass it, and else leaves the tidying to the next.
	tidyPatience = time.Minute
)

// Furnish implements txn.Shared. It keeps a directory that the log still reaches back to, and gives any other the last checkpoint.
func (r *Replica) Furnish() error {
	entries, err := os.ReadDir(r.Dir)
	for _, entry := range entries {
		if entry.Name() == incomingDir || archive.IsDraft(entry.Name()) {
			err = cmp.Or(err, os.RemoveAll(filepath.Join(r.Dir, entry.Name())))
		}
	}
	latest, unknown := r.checkpoint(r.Life)
	_, head, unseen := r.Look(r.Life)
	switch local, unread := txn.CheckpointIn(r.Dir); {
	case cmp.Or(err, unknown, unseen) != nil:
		return cmp.Or(err, unknown, unseen)
	case errors.Is(unread, fs.ErrNotExist):
	case unread != nil:
		return unread
	case local > head:
		return lostTail(head, local)
	case local >= latest.Commit:
		return nil
	default:
		var trimmed uint64
		if err := r.Pool.QueryRow(r.Life, "SELECT trimmed FROM freshet_cluster").Scan(&trimmed); err != nil || trimmed <= local {
			return commitlog.Unreachable(err)
		}
	}
	manifest, err := r.manifest(r.Life, latest)
	if err != nil {
		return err
	} else if latest.Name != "" {
		r.Logger.Info("the server is fetching the cluster's checkpoint", "commit", latest.Commit)
	}
	return Unpack(r.Life, r.Archive, manifest, r.Dir)
}

// Unpack makes a directory the one of a manifest.
func Unpack(ctx context.Context, from archive.Archive, manifest *archive.Manifest, dir string) error {
	var paths []string
	for _, file := range manifest.Files {
		paths = append(paths, file.Path)
	}
	return txn.Unpack(dir, paths, func(i int) error { return from.Fetch(ctx, manifest.Files[i], dir) })
}

func (r *Replica) manifest(ctx context.Context, of Checkpoint) (*archive.Manifest, error) {
	if of.Name == "" {
		return &archive.Manifest{}, nil
	}
	sealed, err := r.Archive.Get(ctx, path.Join(manifests, of.Name))
	if sealed == nil {
		return nil, cmp.Or(err, fault.New(fault.Corrupt, "the lake lacks the cluster's checkpoint %s", of.Name))
	}
	return archive.Unseal(sealed)
}

// Uploader stores the checkpoints of one data directory.
type Uploader struct {
	Archive archive.Archive
	// last is the manifest of the latest. stamps has how each of its files was before it was read.
	last   *archive.Manifest
	stamps map[string]stamp
}

type stamp struct {
	fs.FileInfo
	file archive.File
}

// Upload stores an image, but for the chunks that the last one or some other files have.
func (u *Uploader) Upload(ctx context.Context, image *txn.Image, others []archive.File) (Checkpoint, error) {
	cutter, next, stamps := archive.Cutter{Prefix: newPrefix(), Put: u.Archive.Put}, &archive.Manifest{Moment: image.Checkpoint}, map[string]stamp{}
	for _, file := range slices.Concat(others, cmp.Or(u.last, next).Files) {
		cutter.Know(file.Chunks...)
	}
	err := image.Each(func(name string) error {
		info, err := os.Stat(filepath.Join(image.Dir, name))
		if err != nil {
			return err
		}
		was, old := u.stamps[name], time.Since(info.ModTime()) > time.Second
		if was.FileInfo == nil || !os.SameFile(was.FileInfo, info) || was.Size() != info.Size() || !was.ModTime().Equal(info.ModTime()) {
			was.file, err = cutter.CutLocal(ctx, image.Dir, name)
		}
		// A file system's clock is coarse, so a write that came now could leave the time as it is.
		if next.Files = append(next.Files, was.file); old {
			stamps[name] = stamp{info, was.file}
		}
		return err
	})
	made := Checkpoint{cutter.Prefix + "manifest", next.Commit}
	if err == nil {
		err = u.Archive.Put(ctx, path.Join(manifests, made.Name), next.Seal())
	}
	u.last, u.stamps = next, stamps
	return made, err
}

// keepArchive follows each of the leader's own checkpoints with one in the archive, and then lets go of what came before.
func (r *Replica) keepArchive(ctx context.Context) {
	var uploader *Uploader
	var latest Checkpoint
	for rest, untidy := beatInterval, true; wait.For(ctx, max(rest, beatInterval)); {
		var err error
		if rest = 0; uploader == nil {
			uploader = &Uploader{Archive: r.Archive}
			if latest, err = r.checkpoint(ctx); err == nil {
				uploader.last, err = r.manifest(ctx, latest)
			}
		}
		var spent []archive.File
		if start := time.Now(); err == nil && r.store.Load().Progress().Checkpointed > latest.Commit {
			latest, spent, err = r.upload(ctx, uploader)
			rest, untidy = checkpointShare*time.Since(start), true
		}
		if start := time.Now(); err == nil && untidy {
			untidy, err = r.tidy(ctx, latest, uploader.last, spent)
			rest -= time.Since(start)
		}
		// Whether a checkpoint counts is for PostgreSQL to say.
		if err != nil && ctx.Err() == nil {
			r.Logger.Warn("a checkpoint in the lake failed, and will be tried again", "cause", err)
			uploader, rest = nil, failurePause
		}
	}
}

// upload also returns the files that records up to the new checkpoint have brought.
func (r *Replica) upload(ctx context.Context, uploader *Uploader) (made Checkpoint, spent []archive.File, err error) {
	before := r.store.Load().Snapshot()
	spent, err = filesIn(before, sentPrefix)
	if before.Release(); err != nil {
		return made, nil, err
	}
	image, err := r.store.Load().Capture(false, nil)
	if err != nil {
		return made, nil, err
	}
	defer image.Close()
	sent, err := filesIn(image.Snapshot, sentPrefix)
	if err == nil {
		made, err = uploader.Upload(ctx, image, sent)
	}
	if err == nil {
		err = r.setCheckpoint(ctx, made)
	}
	return made, spent, err
}

func filesIn(snapshot *txn.Snapshot, prefix string) (files []archive.File, err error) {
	unread := snapshot.Marks(prefix, func(_, value string) bool {
		files = append(files, archive.File{})
		err = json.Unmarshal([]byte(value), &files[len(files)-1])
		return err == nil
	})
	return files, cmp.Or(unread, err)
}

// tidy trims the log and sweeps the archive, once no server needs what came before a checkpoint. It reports whether that is yet to come.
func (r *Replica) tidy(ctx context.Context, latest Checkpoint, manifest *archive.Manifest, spent []archive.File) (untidy bool, err error) {
	waiting, cancel := context.WithTimeout(ctx, tidyPatience)
	defer cancel()
	passed := func() error {
		return r.await(waiting, latest.Commit, func(p txn.Progress) uint64 { return p.Checkpointed })
	}
	store := r.store.Load()
	if store.Progress().Checkpointed < latest.Commit || passed() != nil {
		return true, nil
	}
	// A server that starts now reads this before it counts on the log, and one that has read it before is seen by the second look.
	if _, err := r.Pool.Exec(waiting, "UPDATE freshet_cluster SET trimmed = greatest(trimmed, $1)", latest.Commit); err != nil || passed() != nil {
		return true, commitlog.Unreachable(err)
	}
	var marks []commitlog.Mark
	for _, file := range spent {
		r.sent.Delete(file.Path)
		marks = append(marks, commitlog.Mark{Key: sentPrefix + file.Path})
	}
	if err = r.Trim(latest.Commit); err == nil && marks != nil {
		err = store.Mark(marks...)
	}
	if err == nil {
		err = r.sweep(ctx, latest, manifest)
	}
	return err != nil, err
}

// sweep deletes what neither the checkpoint nor a mark names, and no statement is about to.
func (r *Replica) sweep(ctx context.Context, latest Checkpoint, manifest *archive.Manifest) error {
	chunks, err := r.Archive.List(ctx, archive.Chunks)
	older, unlisted := r.Archive.List(ctx, manifests)
	// A file that has gone was either given up, or has a mark by now.
	needed := map[string]bool{}
	for name, sent := range r.sent.Range {
		value, err := r.store.Load().Marked(sent.(sending).mark.Key)
		if _, gone := os.Stat(filepath.Join(r.Dir, name.(string))); errors.Is(gone, fs.ErrNotExist) || err == nil && value != "" {
			r.sent.Delete(name)
		} else {
			needed[sent.(sending).prefix] = true
		}
	}
	snapshot := r.store.Load().Snapshot()
	sent, unread := filesIn(snapshot, sentPrefix)
	kept, alsoUnread := filesIn(snapshot, KeptPrefix)
	snapshot.Release()
	for _, file := range slices.Concat(manifest.Files, sent, kept) {
		for _, name := range file.Chunks {
			needed[name] = true
		}
	}
	// What a later leader has stored may be in the lists, unless the lease has lasted until now.
	err = cmp.Or(err, unlisted, unread, alsoUnread, r.store.Load().Health(), r.Renew(ctx))
	for _, name := range chunks {
		if err == nil && !needed[name] && !needed[strings.TrimSuffix(name, archive.SumIn(name))] {
			err = r.Archive.Delete(ctx, path.Join(archive.Chunks, name))
		}
	}
	for _, name := range older {
		if err == nil && name != latest.Name {
			err = r.Archive.Delete(ctx, path.Join(manifests, name))
		}
	}
	return err
}
