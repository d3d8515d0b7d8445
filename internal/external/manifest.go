package external

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/types"
)

const manifestsAtOnce = 32

// entry is what a manifest says of a live file.
type entry struct {
	url, format          string
	size, rows, sequence int64
	content              iceberg.ManifestEntryContent
	spec                 int32
	// tuple has the partition's values by the ids of the spec's fields.
	tuple map[int]any
	// bounds has for each column its id, and the length and the bytes of its least and of its highest value.
	bounds string
	// equality has the ids of the fields by which a file deletes.
	equality []int
}

func entryOf(manifest iceberg.ManifestFile, listed iceberg.ManifestEntry) *entry {
	file := listed.DataFile()
	e := &entry{
		url: file.FilePath(), format: strings.ToUpper(string(file.FileFormat())), size: file.FileSizeBytes(), rows: file.Count(), sequence: max(listed.SequenceNum(), 0),
		content: file.ContentType(), spec: manifest.PartitionSpecID(), tuple: file.Partition(), equality: slices.Sorted(slices.Values(file.EqualityFieldIDs())),
	}
	var packed []byte
	highest := file.UpperBoundValues()
	for id, least := range file.LowerBoundValues() {
		if most, bounded := highest[id]; bounded {
			packed = binary.LittleEndian.AppendUint32(packed, uint32(id))
			packed = append(binary.LittleEndian.AppendUint32(packed, uint32(len(least))), least...)
			packed = append(binary.LittleEndian.AppendUint32(packed, uint32(len(most))), most...)
		}
	}
	e.bounds = string(packed)
	return e
}

func (e *entry) boundsOf(id int) (least, most string, found bool) {
	rest := e.bounds
	number := func() (n uint32) {
		n, rest = binary.LittleEndian.Uint32([]byte(rest[:4])), rest[4:]
		return n
	}
	text := func() (value string) {
		length := number()
		value, rest = rest[:length], rest[length:]
		return value
	}
	for rest != "" && !found {
		found = number() == uint32(id)
		least, most = text(), text()
	}
	return least, most, found
}

func (t *Table) damaged(url string, err error) error {
	return fault.New(fault.Corrupt, "cannot read %s: its manifest %s is damaged: %.300v", t, url, err)
}

// entries returns those of all the snapshot's manifests.
func (l *icebergLayout) entries(ctx context.Context) ([]*entry, error) {
	if l.snapshot == nil {
		return nil, nil
	} else if l.snapshot.ManifestList == "" {
		return nil, l.unsupported("a snapshot without a manifest list is not supported")
	}
	content, err := l.catalog.readFile(ctx, l.snapshot.ManifestList, -1, l.access)
	if err != nil {
		return nil, err
	}
	manifests, err := iceberg.ReadManifestList(bytes.NewReader(content))
	if err != nil {
		return nil, l.damaged(l.snapshot.ManifestList, err)
	}
	var total atomic.Int64
	found, earlier := make([][]*entry, len(manifests)), *cmp.Or(l.manifests.Load(), new(map[string][]*entry))
	reading, ctx := errgroup.WithContext(ctx)
	reading.SetLimit(manifestsAtOnce)
	for i, manifest := range manifests {
		reading.Go(func() (err error) {
			defer fault.Recover(&err)
			if found[i] = earlier[manifest.FilePath()]; found[i] == nil {
				found[i], err = l.readManifest(ctx, manifest)
			}
			if total.Add(int64(len(found[i]))) > maxFiles {
				return fault.New(fault.Limit, "%s has more than %d files", l.Table, maxFiles)
			}
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	read := map[string][]*entry{}
	for i, manifest := range manifests {
		read[manifest.FilePath()] = found[i]
	}
	l.manifests.Store(&read)
	return slices.Concat(found...), nil
}

func (l *icebergLayout) readManifest(ctx context.Context, manifest iceberg.ManifestFile) ([]*entry, error) {
	content, err := l.catalog.readFile(ctx, manifest.FilePath(), manifest.Length(), l.access)
	if err != nil {
		return nil, err
	}
	listed, err := iceberg.ReadManifest(manifest, bytes.NewReader(content), true)
	if err != nil {
		return nil, l.damaged(manifest.FilePath(), err)
	}
	entries := make([]*entry, len(listed))
	for i := range listed {
		// The files of a partition mostly follow each other.
		if entries[i] = entryOf(manifest, listed[i]); i > 0 && reflect.DeepEqual(entries[i].tuple, entries[i-1].tuple) {
			entries[i].tuple = entries[i-1].tuple
		}
	}
	return entries, nil
}

// partitions gives each its files at once.
func (l *icebergLayout) partitions(ctx context.Context) ([]*Partition, error) {
	entries, err := l.entries(ctx)
	if err != nil {
		return nil, err
	}
	byTuple, stores := map[string]*Partition{}, map[string]mount.Place{}
	files, deletes := map[*Partition][]*File{}, deleteIndex{}
	for _, e := range entries {
		tuple := fmt.Sprintf("%d %#v", e.spec, e.tuple)
		if byTuple[tuple] == nil {
			if byTuple[tuple], err = l.partitionOf(e, int64(len(byTuple)+1)); err != nil {
				return nil, err
			}
		}
		store, key := mount.Split(e.url)
		place, known := stores[store]
		if place = place.Sibling(key); !known || store == "file://" {
			if place, err = l.catalog.Stores.Locate(e.url, l.access); err != nil {
				return nil, err
			}
			stores[store] = place
		}
		if file := (&File{File: place.File(e.size), entry: e, partition: byTuple[tuple]}); e.content == iceberg.EntryContentData {
			files[file.partition] = append(files[file.partition], file)
		} else {
			deletes.add(file)
		}
	}
	partitions := slices.SortedFunc(maps.Keys(files), func(a, b *Partition) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.number, b.number))
	})
	named := map[string][]*File{}
	for _, p := range partitions {
		for _, file := range files[p] {
			file.deletes = deletes.of(file)
			identity := []any{file.Name, p.Name}
			for _, by := range file.deletes {
				identity = append(identity, by.Name)
			}
			file.key = mount.Fingerprint(identity...)
		}
		p.files.Store(new(files[p]))
		named[p.Name] = append(named[p.Name], files[p]...)
	}
	if l.isCurrent {
		for name, all := range named {
			l.known.Store(name, all)
		}
		l.forgetOthers(partitions)
	}
	return partitions, nil
}

func (*icebergLayout) list(context.Context, []*Partition) error { return nil }

// derived is the value that a transform gives for a field in all of a partition's rows.
type derived struct {
	field     int
	transform iceberg.Transform
	value     types.Value
}

func (l *icebergLayout) partitionOf(e *entry, number int64) (*Partition, error) {
	fields, known := l.spec(e.spec)
	if !known {
		return nil, l.damaged(e.url, fmt.Errorf("there is no partition spec %d", e.spec))
	}
	p, levels := &Partition{}, []string(nil)
	for _, by := range fields {
		value, given := e.tuple[by.FieldID]
		if _, void := by.Transform.(iceberg.VoidTransform); void {
			continue
		}
		shown := by.Transform.ToHumanStrType(iceberg.PrimitiveTypes.String, value) // no name tells of a zone
		p.number, levels = number, append(levels, by.Name+"="+strings.ReplaceAll(url.PathEscape(shown), "%20", " "))
		at := slices.IndexFunc(l.fields, func(f *field) bool { return f.id == by.SourceID() })
		if at < 0 || !given {
			continue
		}
		switch by.Transform.(type) {
		case iceberg.IdentityTransform:
			if constant, ok := partitionValue(value, l.fields[at]); ok {
				p.keys, p.values = append(p.keys, by.SourceID()), append(p.values, constant)
			}
		case iceberg.BucketTransform, iceberg.TimeTransform:
			if count, ok := partitionValue(value, &field{of: types.Of(types.BigInt)}); ok {
				p.derived = append(p.derived, derived{by.SourceID(), by.Transform, count})
			}
		}
	}
	p.Name = strings.Join(levels, "/")
	return p, nil
}
