package external

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// Share is one node's part of a Spread. It has all that reading takes, so the node never calls the catalog.
type Share struct {
	ID, Catalog string
	Schema      *catalog.Table
	PartitionBy []string
	// Fields has one for each column, and Keys those that deletes compare.
	Fields, Keys   []sharedField
	Ordinals       []int
	Extents        txn.Extents
	Rows           int64
	Stores         []blob.Address
	Files, Deletes []sharedFile
}

type sharedField struct {
	ID                   int
	ByID, InPath, Padded bool
	Names                []string
	Of                   types.Type
	Inner                []sharedField
	Spelled, Stored      string
	Missing              types.Value
}

// sharedFile names its Store and its Deletes by their places in the share.
type sharedFile struct {
	Store                           int
	Key, Version, Identity          string
	URL, Format                     string
	Size, Rows, Sequence, Partition int64
	Content                         iceberg.ManifestEntryContent
	Equality, Constants, Deletes    []int
	Values                          types.Row
	Slice                           *slice
	Text                            *sharedText
}

type sharedText struct {
	Separators, Null, Quote, Escape []byte
	TakesRest, EscapesLines         bool
	Skip                            int
}

func fieldsOf(shared []sharedField) (fields []*field) {
	for _, f := range shared {
		fields = append(fields, &field{id: f.ID, byID: f.ByID, names: f.Names, of: f.Of, inner: fieldsOf(f.Inner), inPath: f.InPath, padded: f.Padded, spelled: f.Spelled, missing: f.Missing, stored: f.Stored})
	}
	return fields
}

func filesOf(shared []sharedFile, stores []mount.Place, deletes []*File) (files []*File) {
	for _, f := range shared {
		file := &File{
			File: stores[f.Store].Version(blob.Object{Key: f.Key, Size: f.Size, Version: f.Version}), key: f.Identity, slice: f.Slice,
			entry:     &entry{url: f.URL, format: f.Format, rows: f.Rows, sequence: f.Sequence, content: f.Content, equality: f.Equality},
			partition: &Partition{keys: f.Constants, values: f.Values, number: f.Partition},
		}
		if t := f.Text; t != nil {
			file.text = &textFormat{string(t.Separators), string(t.Null), string(t.Quote), string(t.Escape), t.TakesRest, t.EscapesLines, t.Skip}
		}
		if f.Deletes != nil {
			file.deletes = scan.Pick(deletes, f.Deletes)
		}
		files = append(files, file)
	}
	return files
}

// sharedLayout is that of a table whose files are given.
type sharedLayout struct {
	layout
	keys []*field
}

func (l sharedLayout) anyField(id int) *field {
	if at := slices.IndexFunc(l.keys, func(f *field) bool { return f.id == id }); at >= 0 {
		return l.keys[at]
	}
	return nil
}

// Shares reads those that a node is given, and copies what is in demand among them.
type Shares struct {
	catalogs *Catalogs
	mutex    sync.Mutex
	// seen has each table as it was last given. Its slot knows of all the files that were.
	seen *lru.Cache[string, *seen]
}

type seen struct {
	*Table
	files int
}

// OpenShares needs neither a Store nor a Vault.
func OpenShares(options Options) *Shares {
	s := &Shares{catalogs: &Catalogs{Options: options, footers: newFooters(options.Footers)}}
	s.seen, _ = lru.New[string, *seen](maxTables) // the size is valid
	return s
}

// Source returns a table expression of a share, which is valid as long as the inputs.
func (s *Shares) Source(ctx context.Context, inputs *engine.Inputs, share *Share) (string, error) {
	var stores []mount.Place
	for _, address := range share.Stores {
		stores = append(stores, s.catalogs.Stores.At(address))
	}
	files := filesOf(share.Files, stores, filesOf(share.Deletes, stores, nil))
	want := query.Want{Scan: &plan.Scan{Ordinals: share.Ordinals}, Extents: share.Extents, Rows: share.Rows}
	sources, err := (&selection{pruner: newPruner(s.note(share, files), want), files: files}).sources(ctx, inputs)
	return query.Union(sources), err
}

func (s *Shares) note(share *Share, files []*File) *Table {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	known, _ := s.seen.Get(share.ID)
	if known == nil || known.files > scan.MaxRemembered {
		known = &seen{Table: &Table{slot: &slot{catalog: &Catalog{Catalogs: s.catalogs, Name: share.Catalog}, name: share.Schema.FullName(), id: share.ID}}}
	}
	t := &Table{slot: known.slot, Schema: share.Schema, PartitionBy: share.PartitionBy, fields: fieldsOf(share.Fields), layout: sharedLayout{keys: fieldsOf(share.Keys)}}
	count := known.files
	for _, file := range files {
		if _, again := t.known.Swap(file.key, []*File{file}); !again {
			count++
		}
	}
	s.seen.Add(share.ID, &seen{t, count})
	return t
}

// Upkeep makes the copies that are due. A node is not told of files that are deleted, so after a failure it forgets those that it has seen.
func (s *Shares) Upkeep(ctx context.Context) {
	for _, table := range s.seen.Values() {
		if s.catalogs.IsInDemand(table.id) && s.catalogs.CopyInDemand(ctx, table.copyable()) != nil {
			s.seen.Remove(table.id)
		}
	}
}
