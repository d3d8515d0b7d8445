package lake

import (
	"bytes"
	"context"
	"crypto/rand"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/types"
)

// writeManifests gives a snapshot one manifest of all its files, and of those that it removes.
func (p *publication) writeManifests(ctx context.Context, schema *iceberg.Schema, next *snapshot) (err error) {
	var entries []iceberg.ManifestEntry
	var rows, size int64
	for i, file := range slices.Concat(p.next.Files, p.removed) {
		status, by := iceberg.EntryStatusEXISTING, file.Sequence
		switch {
		case i >= len(p.next.Files):
			status, by = iceberg.EntryStatusDELETED, next.ID
		case file.Sequence == 0:
			status, by, file.Sequence = iceberg.EntryStatusADDED, next.ID, next.Sequence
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
		written, err := iceberg.WriteManifest(p.volume.urlOf(key), &manifest, formatVersion, *iceberg.UnpartitionedSpec, schema, next.ID, entries)
		if err == nil {
			_, err = p.putBytes(ctx, p.volume, key, manifest.Bytes(), 0)
		}
		if manifests, p.next.Manifests = append(manifests, written), append(p.next.Manifests, key); err != nil {
			return err
		}
	}
	next.ManifestList, next.Summary = p.volume.urlOf(p.next.Manifests[0]), map[string]string{
		"operation": "append", "total-records": strconv.FormatInt(rows, 10), "total-data-files": strconv.Itoa(len(p.next.Files)), "total-files-size": strconv.FormatInt(size, 10),
		"total-delete-files": "0", "total-position-deletes": "0", "total-equality-deletes": "0", commitProperty: strconv.FormatUint(p.next.Commit, 10),
	}
	if p.removed != nil {
		next.Summary["operation"] = "overwrite"
	}
	if err = iceberg.WriteManifestList(formatVersion, &list, next.ID, next.Parent, &next.Sequence, 0, manifests); err == nil {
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
