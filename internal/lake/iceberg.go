package lake

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

const formatVersion = 2

// The properties of an Iceberg table that say what its reader sees.
const (
	commitProperty     = "freshet.commit"
	partitionsProperty = "freshet.partitions"
)

// Published reports whether other engines can read a table.
func Published(t *txn.Table) bool { return t.Lake != nil && t.Lake.Metadata.Key != "" }

// Metadata returns the address and the content of a published table's Iceberg metadata.
func (l *Lake) Metadata(ctx context.Context, t *txn.Table) (url string, content []byte, err error) {
	v := l.volume(t.Schema.Volume())
	content, err = l.tail(ctx, v, t.Lake.Metadata)
	return v.urlOf(t.Lake.Metadata.Key), content, err
}

// previous returns a builder that starts from the table's metadata, and that metadata's snapshots.
func (p *publication) previous(ctx context.Context) (*table.MetadataBuilder, []table.Snapshot, error) {
	if !Published(p.table) {
		b, err := table.NewMetadataBuilder(formatVersion)
		if err != nil {
			return nil, nil, err
		}
		return b, nil, errors.Join(b.SetUUID(uuid.New()), b.AddSchema(p.schema), b.SetCurrentSchemaID(-1), b.AddPartitionSpec(iceberg.UnpartitionedSpec, true),
			b.SetDefaultSpecID(-1), b.AddSortOrder(new(table.UnsortedSortOrder)), b.SetDefaultSortOrderID(-1))
	}
	_, content, err := p.Metadata(ctx, p.table)
	if err != nil {
		return nil, nil, err
	}
	base, err := table.ParseMetadataBytes(content)
	if err != nil {
		return nil, nil, err
	}
	b, err := table.MetadataBuilderFromBase(base, "")
	return b, base.Snapshots(), err
}

// writeMetadata describes the next state to Iceberg. It adds a snapshot if changed is set, and expires those that have been replaced for long enough.
func (p *publication) writeMetadata(ctx context.Context, changed bool) error {
	b, snapshots, err := p.previous(ctx)
	if err == nil && changed {
		snapshots, err = p.addSnapshot(ctx, b, snapshots)
	}
	if err != nil {
		return err
	}
	var expired []int64
	for i := 1; i < len(snapshots); i++ {
		if hasExpired(p.table.Schema, snapshots[i].TimestampMs, p.now) {
			expired = append(expired, snapshots[i-1].SnapshotID)
		}
	}
	p.next.Retired = slices.DeleteFunc(p.next.Retired, func(r catalog.Retired) bool { return hasExpired(p.table.Schema, r.Time, p.now) })
	properties := iceberg.Properties{commitProperty: strconv.FormatUint(p.next.Commit, 10), partitionsProperty: p.shown()}
	if err := errors.Join(b.RemoveSnapshots(expired, false), b.SetProperties(properties), b.SetLoc(p.volume.urlOf(strings.TrimSuffix(p.folder, "/")))); err != nil {
		return err
	}
	built, err := b.Build()
	if err != nil {
		return err
	}
	content, err := json.Marshal(built)
	if err == nil {
		p.next.Metadata, err = p.putBytes(ctx, p.volume, p.folder+rand.Text()+".metadata.json", content, len(content))
	}
	return err
}

// hasExpired reports whether the snapshots that were replaced by a time, in milliseconds, need not be kept any more.
func hasExpired(schema *catalog.Table, replaced int64, now time.Time) bool {
	retention, _ := schema.Period(catalog.LakeRetention, "1 HOUR") // it was checked when it was set
	return retention.After(time.UnixMilli(replaced)).Before(now)
}

// shown names the partitions that a reader sees.
func (p *publication) shown() string {
	if p.next.Whole {
		return "*"
	}
	var names []string
	for key, cold := range p.next.Placed {
		if cold {
			names = append(names, p.partitions.Name(key))
		}
	}
	slices.Sort(names)
	return strings.Join(names, ",")
}

func (p *publication) addSnapshot(ctx context.Context, b *table.MetadataBuilder, snapshots []table.Snapshot) ([]table.Snapshot, error) {
	if !b.CurrentSchema().Equals(p.schema) {
		if err := cmp.Or(b.AddSchema(p.schema), b.SetCurrentSchemaID(-1)); err != nil {
			return nil, err
		}
	}
	// A snapshot's id is its sequence number.
	next := table.Snapshot{SnapshotID: 1, TimestampMs: time.Now().UnixMilli(), SchemaID: new(b.CurrentSchema().ID)}
	if len(snapshots) > 0 {
		parent := snapshots[len(snapshots)-1]
		next.SnapshotID, next.ParentSnapshotID, next.TimestampMs = parent.SnapshotID+1, &parent.SnapshotID, max(next.TimestampMs, b.LastUpdatedMS(), parent.TimestampMs)
		p.retired = append(append(p.retired, p.next.Metadata.Key), p.next.Manifests...)
		p.next.Retired = append(p.next.Retired, catalog.Retired{Keys: p.retired, Time: next.TimestampMs})
	}
	next.SequenceNumber = next.SnapshotID
	if err := p.writeManifests(ctx, b.CurrentSchema(), &next); err != nil {
		return nil, err
	}
	return append(snapshots, next), cmp.Or(b.AddSnapshot(&next), b.SetSnapshotRef(table.MainBranch, next.SnapshotID, table.BranchRef))
}

// writeManifests gives a snapshot one manifest of all its files, and of those that it removes.
func (p *publication) writeManifests(ctx context.Context, schema *iceberg.Schema, snapshot *table.Snapshot) (err error) {
	var entries []iceberg.ManifestEntry
	var rows, size int64
	for i, file := range slices.Concat(p.next.Files, p.removed) {
		status, by := iceberg.EntryStatusEXISTING, file.Sequence
		switch {
		case i >= len(p.next.Files):
			status, by = iceberg.EntryStatusDELETED, snapshot.SnapshotID
		case file.Sequence == 0:
			status, by, file.Sequence = iceberg.EntryStatusADDED, snapshot.SnapshotID, snapshot.SequenceNumber
			fallthrough
		default:
			rows, size = rows+file.Rows, size+file.Size
		}
		data, err := p.dataFile(file)
		if err != nil {
			return err
		}
		entries = append(entries, iceberg.NewManifestEntry(status, &by, &file.Sequence, &file.Sequence, data))
	}
	var manifest, list bytes.Buffer
	var manifests []iceberg.ManifestFile
	p.next.Manifests = []string{p.folder + "snap-" + rand.Text() + ".avro"}
	if key := p.folder + rand.Text() + ".avro"; entries != nil {
		written, err := iceberg.WriteManifest(p.volume.urlOf(key), &manifest, formatVersion, *iceberg.UnpartitionedSpec, schema, snapshot.SnapshotID, entries)
		if err == nil {
			_, err = p.putBytes(ctx, p.volume, key, manifest.Bytes(), 0)
		}
		if manifests, p.next.Manifests = append(manifests, written), append(p.next.Manifests, key); err != nil {
			return err
		}
	}
	snapshot.ManifestList, snapshot.Summary = p.volume.urlOf(p.next.Manifests[0]), &table.Summary{Operation: table.OpAppend, Properties: iceberg.Properties{
		"total-records": strconv.FormatInt(rows, 10), "total-data-files": strconv.Itoa(len(p.next.Files)), "total-files-size": strconv.FormatInt(size, 10),
		"total-delete-files": "0", "total-position-deletes": "0", "total-equality-deletes": "0", commitProperty: strconv.FormatUint(p.next.Commit, 10),
	}}
	if p.removed != nil {
		snapshot.Summary.Operation = table.OpOverwrite
	}
	if err = iceberg.WriteManifestList(formatVersion, &list, snapshot.SnapshotID, snapshot.ParentSnapshotID, &snapshot.SequenceNumber, 0, manifests); err == nil {
		_, err = p.putBytes(ctx, p.volume, p.next.Manifests[0], list.Bytes(), 0)
	}
	return err
}

func (p *publication) dataFile(file *catalog.LakeFile) (iceberg.DataFile, error) {
	b, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData, p.volume.urlOf(file.Key), iceberg.ParquetFile, nil, nil, nil, file.Rows, file.Size)
	if err != nil {
		return nil, err
	}
	values, nulls, limits := map[int]int64{}, map[int]int64{}, [2]map[int][]byte{{}, {}}
	row := make(types.Row, len(p.table.Schema.Columns))
	for side, packed := range [][]byte{file.Least, file.Most} {
		p.table.Layout.Unpack(types.Packed(packed), row)
		for ordinal, column := range p.table.Schema.Columns {
			count, counted := file.Nulls[column.ID]
			if counted {
				values[column.ID], nulls[column.ID] = file.Rows, count
			}
			if counted && row[ordinal].Valid {
				if limits[side][column.ID], err = literalOf(storedAs(column.Type), row[ordinal]).MarshalBinary(); err != nil {
					return nil, err
				}
			}
		}
	}
	return b.ValueCounts(values).NullValueCounts(nulls).LowerBoundValues(limits[0]).UpperBoundValues(limits[1]).Build(), nil
}

// literalOf returns a bound, in a type that is serialized as its own is.
func literalOf(t types.Type, v types.Value) iceberg.Literal {
	switch t.Kind {
	case types.Boolean:
		return iceberg.BoolLiteral(v.True())
	case types.Int, types.Date:
		return iceberg.Int32Literal(v.Int())
	case types.BigInt, types.Datetime:
		return iceberg.Int64Literal(v.Int())
	case types.Decimal:
		return iceberg.DecimalLiteral{Val: decimal128.New(v.Num.Hi, v.Num.Lo), Scale: int(t.Scale)}
	}
	return iceberg.StringLiteral(v.Str)
}
