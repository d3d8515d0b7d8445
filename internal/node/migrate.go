package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/replica"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// Migrate founds the cluster of config.Metadata and config.Lake from a data directory on which no server runs, and whose lake was oldLake.
// The directory is as it was until that has succeeded, and then the cache of a server.
func Migrate(ctx context.Context, config Config, oldLake string) (err error) {
	if _, err := txn.CheckpointIn(config.DataDir); err != nil {
		return fmt.Errorf("%s is not a data directory: %w", config.DataDir, err)
	}
	embedded := config
	if embedded.Metadata, embedded.Lake = "", oldLake; oldLake == "" {
		if _, err := os.Stat(filepath.Join(config.DataDir, lakeDir)); err != nil {
			embedded.Lake = config.Lake
		}
	}
	s := newServer(embedded)
	defer func() { err = errors.Join(err, s.Close()) }()
	shared, err := s.openCommons(ctx, config)
	if err == nil {
		err = s.openStorage(ctx, embedded)
	}
	if err != nil {
		return err
	}
	store := s.Service.Store
	home, err := s.Service.Lake.TakeHome()
	charter, unsealed := shared.charter(home, s.Service.OwnKey)
	if err = cmp.Or(err, unsealed, shared.CheckEmpty(ctx)); err != nil {
		return err
	}
	to, snapshot := shared.archiveOf(&s.closers, home), store.Snapshot()
	parts, err := load.PreparedFiles(snapshot)
	if snapshot.Release(); err == nil && parts != nil {
		marks, unsent := (&replica.Replica{Archive: to, Dir: store.Dir}).Keep(ctx, parts)
		err = cmp.Or(unsent, store.Mark(marks...))
	}
	if store.Rest(); err == nil {
		err = s.Service.Lake.CopyTo(ctx, shared.lakeURL)
	}
	if err != nil {
		return err
	}
	image, err := store.Capture(false, nil)
	if err != nil {
		return err
	}
	defer image.Close()
	start, err := (&replica.Uploader{Archive: to}).Upload(ctx, image, nil)
	if err != nil {
		return err
	}
	founded := false
	if _, err = shared.Found(ctx, charter, start, func() error { founded = true; return to.Put(ctx, flagName, []byte(home)) }); err != nil || !founded {
		return cmp.Or(err, replica.ErrFounded)
	}
	_, err = enrol(store.Dir, home)
	return err
}
