package external

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	hms "github.com/beltran/gohive/hive_metastore"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/metastore"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	// listingsAtOnce is how many partitions are listed at once.
	listingsAtOnce = 64
	nullPartition  = "__HIVE_DEFAULT_PARTITION__"
)

// hiveLayout finds a table's partitions in the metastore, and their files in their folders.
type hiveLayout struct {
	*Table
	described *hms.Table
	keys      []int
}

// unlisted is the entry of a file that no manifest describes.
var unlisted = &entry{rows: -1}

func newHiveTable(s *slot, described *hms.Table) *Table {
	t := newTable(s, formatOf(described.Sd), described.Sd.Location)
	h, parameters := &hiveLayout{Table: t, described: described}, described.Parameters
	t.layout, t.Schema.Comment = h, parameters["comment"]
	for i, column := range slices.Concat(described.Sd.Cols, described.PartitionKeys) {
		f := parseHiveType(column.Type)
		if f.id, f.names, f.inPath = i+1, []string{column.Name}, i >= len(described.Sd.Cols); f.inPath {
			h.keys, t.PartitionBy = append(h.keys, f.id), append(t.PartitionBy, column.Name)
		}
		t.addColumn(column.Name, column.Comment, f)
	}
	switch provider := strings.ToLower(parameters["spark.sql.sources.provider"]); {
	case strings.HasSuffix(described.TableType, "VIEW"):
		t.unreadable = t.unsupported("a view of another engine is not supported")
	case provider != "" && provider != "hive" && provider != "parquet":
		t.unreadable = t.unsupported("Spark's format %s is not supported", strings.ToUpper(provider))
	case parameters["storage_handler"] != "":
		t.unreadable = t.unsupported("the storage handler %s is not supported", parameters["storage_handler"])
	case strings.EqualFold(parameters["transactional"], "true"):
		t.unreadable = t.unsupported("a transactional (ACID) Hive table is not supported")
	case provider == "parquet" && t.Format != parquetFormat,
		parameters["spark.sql.sources.schema.numPartCols"] != "" && provider == "parquet" && parameters["spark.sql.partitionProvider"] != "catalog":
		t.unreadable = t.unsupported("Spark keeps its columns or its partitions outside the metastore; run MSCK REPAIR TABLE, or write it in Hive's form")
	case h.keys == nil:
		_, t.unreadable = h.textOf(described.Sd)
	}
	return t
}

const (
	parquetFormat, textFormatName, csvFormat = "PARQUET", "TEXT", "CSV"
	textInput                                = "org.apache.hadoop.mapred.TextInputFormat"
)

// formatOf names the format of a table or a partition. One that only looks like a readable one, as Hudi's does, gets a name of its own.
func formatOf(sd *hms.StorageDescriptor) string {
	class := func(name string) string { return name[strings.LastIndex(name, ".")+1:] }
	input, serde := class(sd.InputFormat), class(cmp.Or(sd.SerdeInfo, &hms.SerDeInfo{}).SerializationLib)
	switch {
	case serde == "ParquetHiveSerDe" && (input == "MapredParquetInputFormat" || input == "DeprecatedParquetInputFormat"):
		return parquetFormat
	case sd.InputFormat != textInput:
		return strings.ToUpper(strings.TrimSuffix(input, "InputFormat"))
	case serde == "LazySimpleSerDe":
		return textFormatName
	case serde == "OpenCSVSerde":
		return csvFormat
	}
	return serde
}

// textOf returns how the files of a table or a partition are read; nil for Parquet.
func (h *hiveLayout) textOf(sd *hms.StorageDescriptor) (*textFormat, error) {
	switch format := formatOf(sd); format {
	case parquetFormat:
		return nil, nil
	case textFormatName, csvFormat:
		text, err := newTextFormat(format == csvFormat, func(name string) (string, bool) {
			value, found := h.described.Parameters[name]
			if !found {
				value, found = sd.SerdeInfo.Parameters[name]
			}
			return value, found
		})
		if err != nil {
			return nil, h.unsupported("%v", err)
		}
		return text, nil
	default:
		return nil, h.unsupported("the format %s is not supported; Hive tables are read in Parquet or text", format)
	}
}

// valuesOf returns the texts in a partition's name.
func valuesOf(name string) (values []string) {
	for level := range strings.SplitSeq(name, "/") {
		_, value, _ := strings.Cut(level, "=")
		if plain, err := url.PathUnescape(value); err == nil {
			value = plain
		}
		values = append(values, value)
	}
	return values
}

// gone is the failure for what the catalog listed a moment ago.
func (t *Table) gone(err error, what string) error {
	if errors.Is(err, metastore.ErrNotFound) || fault.Is(err, fault.UnknownFile) {
		return fault.New(fault.Stale, "cannot read %s: %s does not exist", t, what)
	}
	return err
}

func (h *hiveLayout) partitions(ctx context.Context) ([]*Partition, error) {
	if h.keys == nil {
		return []*Partition{{}}, nil
	}
	names, err := h.catalog.hive.PartitionNames(ctx, h.name.Database, h.name.Name)
	if err != nil {
		return nil, h.gone(err, "the table")
	}
	slices.Sort(names)
	partitions := make([]*Partition, len(names))
	for i, name := range names {
		texts := valuesOf(name)
		if len(texts) != len(h.keys) {
			return nil, fault.New(fault.Stale, "cannot read %s: its partition %.200s has other keys than the table", h.Table, name)
		}
		partitions[i] = &Partition{Name: name, keys: h.keys, values: make(types.Row, len(texts))}
		for at, text := range texts {
			if key := h.fields[h.keys[at]-1]; text != nullPartition {
				partitions[i].values[at] = key.unpadded(scalarOf(text, key.of))
			}
		}
	}
	h.forgetOthers(partitions)
	return partitions, nil
}

func (h *hiveLayout) list(ctx context.Context, partitions []*Partition) error {
	stored := map[string]*hms.StorageDescriptor{"": h.described.Sd}
	if h.keys != nil {
		described, err := h.catalog.hive.Partitions(ctx, h.name.Database, h.name.Name, Names(partitions))
		if clear(stored); err != nil {
			return h.gone(err, "the table")
		}
		for _, p := range described {
			stored[strings.Join(p.Values, "\x00")] = p.Sd
		}
	}
	var total atomic.Int64
	listing, ctx := errgroup.WithContext(ctx)
	listing.SetLimit(listingsAtOnce)
	for _, p := range partitions {
		listing.Go(func() error {
			sd := stored[strings.Join(valuesOf(p.Name), "\x00")]
			if sd == nil {
				return h.gone(metastore.ErrNotFound, "its partition "+p.Name)
			}
			files, err := h.filesOf(ctx, p, sd)
			if total.Add(int64(len(files))) > maxFiles {
				return fault.New(fault.Limit, "the statement reads more than %d files of %s", maxFiles, h.Table)
			}
			if err == nil && p.files.CompareAndSwap(nil, &files) {
				h.known.Store(p.Name, files)
			}
			return h.gone(err, "the folder "+sd.Location)
		})
	}
	return listing.Wait()
}

func (h *hiveLayout) filesOf(ctx context.Context, p *Partition, sd *hms.StorageDescriptor) (files []*File, err error) {
	text, err := h.textOf(sd)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	folder, err := h.catalog.Stores.Locate(sd.Location, h.catalog.access)
	if err != nil {
		return nil, err
	}
	p.folder.Store(&folder)
	found, err := folder.Walk(ctx)
	for _, file := range found {
		inside := strings.Split(strings.TrimPrefix(file.Key, folder.Key), "/")
		if file.Size > 0 && !slices.ContainsFunc(inside, blob.IsHidden) {
			files = append(files, &File{File: file, entry: unlisted, partition: p, text: text, key: mount.Fingerprint(file.Name, file.Version, p.Name, text.String())})
		}
	}
	return files, err
}

func (*hiveLayout) anyField(int) *field { return nil }
