package session

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// transfers is how many files are fetched or sent at once.
const transfers = 8

// store returns the store of a path, and the path's key in it. It has only the credentials that the statement gives.
func (r *run) store(set *plan.FileSet) (blob.Store, string, error) {
	name := strings.TrimPrefix(set.Path, "file://")
	if strings.Contains(name, "://") {
		store, key, err := blob.OpenRemote(r.ctx, name, set.Store, r.rights.Name)
		if err == nil {
			r.cleanUps = append(r.cleanUps, store.Close)
		}
		return store, key, err
	}
	if r.service.Imports == nil {
		return nil, "", fault.New(fault.AccessDenied, "FILES() cannot reach local files unless the server is started with --import-dir")
	}
	key, err := r.service.Imports.Key(name)
	return r.service.Imports, key, err
}

// scratchDir returns a new directory that lasts as long as the statement.
func (r *run) scratchDir() (string, error) {
	dir, err := os.MkdirTemp(r.service.Loads.Dir, "")
	if err == nil {
		r.cleanUps = append(r.cleanUps, func() { _ = os.RemoveAll(dir) }) // the next start tries again
	}
	return dir, fault.OfDisk(err)
}

// Files implements bind.Session.
func (r *run) Files(set *plan.FileSet) (plan.Node, error) {
	store, pattern, err := r.store(set)
	if err != nil {
		return nil, err
	}
	objects, err := blob.Glob(r.ctx, store, pattern)
	switch {
	case err != nil:
		return nil, err
	case set.List:
		return listed(objects), nil
	case len(objects) == 0:
		return nil, fault.New(fault.UnknownFile, "no file matches %s", pattern)
	case set.Format.Kind == format.Parquet:
		return r.parquetFiles(store, objects, pattern, set)
	}
	p, err := r.service.Loads.Files(r.ctx, store, objects, set)
	if err != nil {
		return nil, err
	}
	files := &plan.Files{Pattern: pattern, Bytes: p.Source.Bytes, Output: slices.Delete(slices.Clone(p.Working), len(p.Fields), len(p.Fields)+1)}
	files.Text = query.TextSource(func(ctx context.Context, inputs *engine.Inputs, files *plan.Files) string {
		places := make([]int, len(files.Output))
		for i, column := range files.Output {
			places[i] = slices.Index(p.Working, column)
		}
		return p.Spell(ctx, inputs, r.service.Store.Engine.Threads(), files.Output, places)
	})
	return files, nil
}

func listed(objects []blob.Object) plan.Node {
	rows := &plan.Rows{Output: []*plan.Column{
		{Name: "PATH", Of: types.Of(types.Varchar)}, {Name: "SIZE", Of: types.Of(types.BigInt)}, {Name: "MODIFICATION_TIME", Of: types.Of(types.Datetime)},
	}}
	for _, object := range objects {
		rows.Rows = append(rows.Rows, types.Row{types.NewString(strings.ToValidUTF8(object.Key, "?")), types.NewInt(object.Size), types.NewInt(object.Modified.UnixMicro())})
	}
	return rows
}

// parquetFiles fetches those that are not local, since the executor reads no others.
func (r *run) parquetFiles(store blob.Store, objects []blob.Object, pattern string, set *plan.FileSet) (plan.Node, error) {
	paths, fromPath, bytes := make([]string, len(objects)), make([][]types.Value, len(set.FromPath)), int64(0)
	spools := make([]load.Spool, len(objects))
	r.cleanUps = append(r.cleanUps, func() { r.service.Loads.Remove(spools...) })
	fetching, ctx := errgroup.WithContext(r.ctx)
	fetching.SetLimit(transfers)
	for i, object := range objects {
		values, err := load.FromPath(object.Key, set.FromPath)
		for column, value := range values {
			fromPath[column] = append(fromPath[column], value)
		}
		bytes += object.Size
		fetching.Go(func() error {
			if err == nil {
				paths[i], err = r.localPath(ctx, store, object, &spools[i])
			}
			return err
		})
	}
	if err := fetching.Wait(); err != nil {
		return nil, err
	}
	files, err := r.runner().Parquet(r.ctx, pattern, paths)
	if err != nil {
		return nil, err
	}
	files.Bytes, files.FromPath = bytes, map[*plan.Column][]types.Value{}
	for i, name := range set.FromPath {
		column := &plan.Column{Name: name, Of: types.Of(types.Varchar)}
		files.Output, files.FromPath[column] = append(files.Output, column), fromPath[i]
	}
	return files, nil
}

func (r *run) localPath(ctx context.Context, store blob.Store, object blob.Object, spool *load.Spool) (string, error) {
	if directory, local := store.(*blob.Directory); local {
		return directory.Local(object.Key)
	}
	content, err := blob.Open(ctx, store, object)
	if err != nil {
		return "", err
	}
	defer content.Close()
	*spool, err = r.service.Loads.Receive(content, true)
	return r.service.Loads.Path(*spool), err
}

// export writes all its files locally before it sends any, and takes those back if one cannot be sent.
func (r *run) export(export *plan.Export) (*Result, error) {
	if err := r.admitQuery(export.Query); err != nil {
		return nil, err
	}
	store, folder, err := r.store(&export.Target)
	if err != nil {
		return nil, err
	}
	dir, err := r.scratchDir()
	if err == nil {
		export.Root, err = r.route(export.Root)
	}
	if err != nil {
		return nil, err
	}
	result := &Result{}
	err = r.service.Store.WhileRoom(r.ctx, func(ctx context.Context) (err error) {
		result.Affected, err = r.runner().Export(ctx, export, dir, "data_"+r.entry.ID()+"_")
		return err
	})
	var sent []string
	if err == nil {
		err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				if err = blob.PutFile(r.ctx, store, path.Join(folder, name), filepath.Join(dir, name)); err == nil {
					sent = append(sent, path.Join(folder, name))
				}
			}
			return err
		})
	}
	for i := 0; err != nil && i < len(sent); i++ {
		if undone := store.Delete(context.WithoutCancel(r.ctx), sent[i]); undone != nil {
			err = fmt.Errorf("%w; %s stays", err, sent[i])
		}
	}
	return result, err
}
