package lake

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// Spread is a read of a table's cold rows, for nodes to divide.
type Spread struct {
	// Units has one for each row group.
	Units  []scan.Unit
	Link   *blob.Link
	reader *Reader
	table  *txn.Table
	read   txn.Read
	slices []slice
}

// Spread lists what a read wants of the lake. It makes no request.
func (l *Lake) Spread(table *txn.Table, read txn.Read) *Spread {
	s := &Spread{Link: &l.volume(read.Schema.Volume()).Link, reader: l.Reader, table: table, read: read}
	for _, file := range read.Prune(table.ColdFiles()) {
		for group := range groupsIn(file) {
			one := slice{file, group}
			s.slices, s.Units = append(s.slices, one), append(s.Units, scan.Unit{Key: one.key(), File: file.Key, Rows: one.rows(), Bytes: file.Size / int64(groupsIn(file))})
		}
	}
	return s
}

// Bounds returns the least and the highest value that a column may have in each unit, or NULL; nil if there are too many footers to read.
func (s *Spread) Bounds(ctx context.Context, ordinal int) ([][2]types.Value, error) {
	found, kind := make([][2]types.Value, len(s.slices)), s.read.Schema.Columns[ordinal].Type
	files := s.read.Prune(s.table.ColdFiles())
	layouts, err := scan.Footers(ctx, files, func(ctx context.Context, file *catalog.LakeFile) (*layout, error) {
		return s.reader.layoutOf(ctx, s.Link, file)
	})
	if layouts == nil {
		return nil, err
	}
	for i, one := range s.slices {
		if place := placesIn(one.LakeFile, s.read.Schema)[ordinal]; place > 0 {
			found[i][0], found[i][1] = layouts[slices.Index(files, one.LakeFile)].groups[one.group].chunks[place].bounds(kind)
		}
	}
	return found, nil
}

// Share is one node's part of a Spread.
type Share struct {
	Store blob.Address
	Read  txn.Read
	Files []SharedFile
	// IDs, if set, has those of the rows that count.
	IDs *rowid.Set
}

// SharedFile is some row groups of a file.
type SharedFile struct {
	File   *catalog.LakeFile
	Groups []int
}

// Share returns that of the units at some places, which rise. store is the address of the Link.
func (s *Spread) Share(units []int, store blob.Address) *Share {
	share, schema := &Share{Store: store, Read: s.read}, s.read.Schema
	share.Read.Schema = &catalog.Table{ID: schema.ID, Name: schema.Name, Columns: schema.Columns}
	var spanned rowid.Builder
	for _, one := range scan.Pick(s.slices, units) {
		if last := len(share.Files) - 1; last >= 0 && share.Files[last].File == one.LakeFile {
			share.Files[last].Groups = append(share.Files[last].Groups, one.group)
		} else if share.Files = append(share.Files, SharedFile{one.LakeFile, []int{one.group}}); s.table.HidesCold() {
			spanned.AddRange(one.FirstID, one.EndID)
		}
	}
	if s.table.HidesCold() {
		share.IDs = new(spanned.Set().Intersect(s.table.Visible))
	}
	return share
}

// Shares reads those that a node is given, and copies what is in demand among them.
type Shares struct {
	*Reader
	// Reach returns the way to a store.
	Reach func(blob.Address) cache.Source

	mutex sync.Mutex
	seen  map[catalog.ID]*seen
}

// seen is the slices of a table that a node has been given, by their keys, and the latest share.
type seen struct {
	last   *Share
	slices map[string]slice
}

// Source returns a table expression of a share, which is valid as long as the inputs.
func (s *Shares) Source(ctx context.Context, inputs *engine.Inputs, share *Share) (string, error) {
	var wanted []slice
	for _, file := range share.Files {
		for _, group := range file.Groups {
			wanted = append(wanted, slice{file.File, group})
		}
	}
	s.note(share, wanted)
	read := share.Read
	if share.IDs != nil {
		read = read.WithID()
	}
	sources, err := s.sources(ctx, inputs, s.Reach(share.Store), read, wanted, nil)
	if share.IDs != nil {
		sources = txn.Among(inputs, sources, *share.IDs)
	}
	return share.Read.Union(inputs, sources), err
}

func (s *Shares) note(share *Share, wanted []slice) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.seen == nil {
		s.seen = map[catalog.ID]*seen{}
	}
	id := share.Read.Schema.ID
	if known := s.seen[id]; known == nil || len(known.slices) > scan.MaxRemembered {
		s.seen[id] = &seen{slices: map[string]slice{}}
	}
	known := s.seen[id]
	known.last = &Share{Store: share.Store, Read: share.Read}
	for _, one := range wanted {
		if key := one.key(); known.slices[key].LakeFile == nil {
			known.slices[key] = one
		}
	}
}

// Upkeep makes the copies that are due. A node is not told of files that are deleted, so after a failure it forgets those that it has seen.
func (s *Shares) Upkeep(ctx context.Context) {
	var due []*scan.Table
	var ids []catalog.ID
	s.mutex.Lock()
	for id, known := range s.seen {
		if s.IsInDemand(copyID(id)) {
			files := slices.SortedFunc(maps.Values(known.slices), func(a, b slice) int {
				return cmp.Or(cmp.Compare(a.FirstID, b.FirstID), strings.Compare(a.Key, b.Key), a.group-b.group)
			})
			due, ids = append(due, s.copyable(s.Reach(known.last.Store), known.last.Read.Schema, files)), append(ids, id)
		}
	}
	s.mutex.Unlock()
	for i, table := range due {
		if s.CopyInDemand(ctx, table) != nil {
			s.mutex.Lock()
			delete(s.seen, ids[i])
			s.mutex.Unlock()
		}
	}
}
