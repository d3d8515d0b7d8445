// Package backup copies a running server to an archive. The server sends a tar stream of the chunks that the archive lacks, and its client stores them.
package backup

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/lake"
	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/store/archive"
	"github.com/freshetdb/freshet/internal/store/txn"
)

const (
	// manifests has one for each backup, under its commit and that commit's time.
	manifests, nameForm = "backups", "%020d-%020d"
	// KeyFile has the secret key in a data directory, unless that is FRESHET_SECRET_KEY.
	KeyFile = "secret-key"
)

// Request says what an archive has.
type Request struct {
	Chunks []string `json:"chunks"`
	// Lake has the cold files of its last backup, which never change.
	Lake []archive.File `json:"lake"`
}

// Source is a server. Key is its secret key, if a backup is to have that.
type Source struct {
	Lake  *lake.Lake
	Loads *load.Ledger
	Key   string
}

// Send writes the stream. Its last entry is the manifest.
func (s Source) Send(ctx context.Context, request Request, to io.Writer) error {
	image, err := s.capture(ctx)
	if err != nil {
		return err
	}
	defer image.Close()
	stream, writing := tar.NewWriter(to), sync.Mutex{}
	put := func(_ context.Context, key string, content []byte) error {
		writing.Lock()
		defer writing.Unlock()
		if err := stream.WriteHeader(&tar.Header{Name: key, Size: int64(len(content)), Mode: 0o600}); err != nil {
			return err
		}
		_, err := stream.Write(content)
		return err
	}
	cutter, manifest := &archive.Cutter{Put: put}, &archive.Manifest{Moment: image.Moment}
	cutter.Know(request.Chunks...)
	add := func(file archive.File, err error) error {
		manifest.Files = append(manifest.Files, file)
		return err
	}
	if err = image.Each(func(name string) error { return add(cutter.CutLocal(ctx, image.Dir, name)) }); err == nil && s.Key != "" {
		err = add(cutter.Cut(ctx, KeyFile, int64(len(s.Key)), strings.NewReader(s.Key)))
	}
	if err == nil {
		manifest.Lake, err = s.cutLake(ctx, cutter, image.Snapshot, request.Lake)
	}
	if err != nil {
		return err
	}
	return cmp.Or(put(ctx, path.Join(manifests, fmt.Sprintf(nameForm, manifest.Commit, manifest.Time)), manifest.Seal()), stream.Close())
}

func (s Source) capture(ctx context.Context) (*txn.Image, error) {
	snapshot := s.Loads.Store.Snapshot()
	parts, err := load.PreparedFiles(snapshot)
	if snapshot.Release(); err == nil {
		err = s.Loads.Gather(ctx, parts)
	}
	if err != nil {
		return nil, err
	}
	return s.Loads.Store.Capture(true, load.PreparedFiles)
}

func (s Source) cutLake(ctx context.Context, cutter *archive.Cutter, snapshot *txn.Snapshot, last []archive.File) (files []archive.File, err error) {
	known := map[string]archive.File{}
	for _, file := range last {
		if !slices.ContainsFunc(file.Chunks, func(name string) bool { return cutter.Known[archive.SumIn(name)] == "" }) {
			known[file.Path] = file
		}
	}
	for _, table := range snapshot.InLake() {
		for _, cold := range table.Lake.DataFiles() {
			file, found := known[cold.Key]
			if !found {
				if file, err = cutter.Cut(ctx, cold.Key, cold.Size, s.Lake.Reading(ctx, table, cold.Key, cold.Size)); err != nil {
					return nil, err
				}
			}
			files = append(files, file)
		}
	}
	return files, nil
}

// Report is what a backup has done.
type Report struct {
	catalog.Moment
	// Bytes is the size of all that it covers, and Added that of what it has stored.
	Bytes, Added int64
}

// Take adds a backup to an archive. ask returns a server's stream.
func Take(ctx context.Context, into archive.Archive, ask func(Request) (io.ReadCloser, error)) (report Report, err error) {
	var request Request
	if request.Chunks, err = into.List(ctx, archive.Chunks); err != nil {
		return report, err
	}
	if last, err := Choose(ctx, into, Latest()); err == nil {
		request.Lake = last.Lake
	} else if !errors.Is(err, errNone) {
		return report, err
	}
	body, err := ask(request)
	if err != nil {
		return report, err
	}
	defer body.Close()
	const atOnce = 4
	storing, storeCtx := errgroup.WithContext(ctx)
	storing.SetLimit(atOnce)
	for stream := tar.NewReader(body); ; {
		header, err := stream.Next()
		var content []byte
		if err == nil {
			content, err = io.ReadAll(stream)
		}
		if err != nil || storeCtx.Err() != nil {
			return report, cmp.Or(storing.Wait(), ctx.Err(), fmt.Errorf("the server did not finish the backup; its log may say why: %w", err))
		}
		report.Added += int64(len(content))
		folder, name := path.Split(header.Name)
		if folder == archive.Chunks+"/" && name == archive.SumIn(name) && !strings.Contains(name, ".") {
			storing.Go(func() error { return into.Put(storeCtx, header.Name, content) })
			continue
		}
		manifest, err := archive.Unseal(content)
		if err = cmp.Or(storing.Wait(), err); err != nil {
			return report, err
		}
		for _, file := range slices.Concat(manifest.Files, manifest.Lake) {
			report.Bytes += file.Size
		}
		report.Moment = manifest.Moment
		return report, into.Put(ctx, path.Join(manifests, fmt.Sprintf(nameForm, manifest.Commit, manifest.Time)), content)
	}
}

var (
	errNone   = fault.New(fault.UnknownFile, "there is no backup at that address")
	farFuture = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
)

// Latest is a moment that no backup is after.
func Latest() catalog.Moment { return catalog.AtTime(farFuture) }

// Choose returns the manifest of the latest backup that is not after a moment.
func Choose(ctx context.Context, from archive.Archive, until catalog.Moment) (*archive.Manifest, error) {
	names, err := from.List(ctx, manifests)
	var all []catalog.Moment
	for _, name := range names {
		var at catalog.Moment
		if _, err := fmt.Sscanf(name, "%d-%d", &at.Commit, &at.Time); err == nil {
			all = append(all, at)
		}
	}
	if len(all) == 0 {
		return nil, cmp.Or(err, errNone)
	}
	// A copy that was restored and then backed up to the same place has its own commits.
	slices.SortFunc(all, func(a, b catalog.Moment) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Commit, b.Commit))
	})
	for _, at := range slices.Backward(all) {
		if !until.Before(at) {
			sealed, err := from.Get(ctx, path.Join(manifests, fmt.Sprintf(nameForm, at.Commit, at.Time)))
			if err != nil {
				return nil, err
			}
			return archive.Unseal(sealed)
		}
	}
	return nil, fault.New(fault.Invalid, "no backup is as old as %v; the first is of %v, at %v", until, all[0], catalog.AtTime(time.UnixMicro(all[0].Time)))
}
