package query

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

var parquetCompressions = []string{"uncompressed", "snappy", "gzip", "zstd", "lz4"}

// Export writes a query's rows to new files in a local directory, whose names start with a prefix. It returns how many rows there were.
func (r Runner) Export(ctx context.Context, export *plan.Export, dir, prefix string) (int64, error) {
	if export.Target.Format.Kind == format.Parquet {
		return r.exportParquet(ctx, export, dir, prefix)
	}
	return r.exportText(ctx, export, dir, prefix)
}

// Exported gives a value the type that it has in a file.
func Exported(sql string, t types.Type) string {
	return converted(sql, t, exported, func(_ int, field types.Field) string { return QuoteName(field.Name) })
}

// exported spells the type that a value has in a file, where a struct's fields have their own names.
func exported(t types.Type) string {
	switch t.Kind {
	case types.LargeInt:
		return "DECIMAL(38,0)" // the executor would write a double
	case types.Array:
		return exported(t.Element()) + "[]"
	case types.Map:
		key, value := t.Entry()
		return "MAP(" + exported(key) + ", " + exported(value) + ")"
	case types.Struct:
		var fields []string
		for _, field := range t.Fields() {
			fields = append(fields, QuoteName(field.Name)+" "+exported(field.Type))
		}
		return "STRUCT(" + strings.Join(fields, ", ") + ")"
	}
	return t.Physical()
}

func (r Runner) exportParquet(ctx context.Context, export *plan.Export, dir, prefix string) (int64, error) {
	target, compression := &export.Target, cmp.Or(export.Target.Compression, "snappy")
	if !slices.Contains(parquetCompressions, compression) {
		return 0, fault.New(fault.Unsupported, "the compression of Parquet must be one of %s", strings.Join(parquetCompressions, ", "))
	}
	var inputs engine.Inputs
	defer inputs.Release()
	sql, err := r.SQL(ctx, &inputs, export.Root)
	if err != nil {
		return 0, err
	}
	var items, aliases, partitions []string
	for i, column := range export.Root.Columns() {
		if strings.ContainsRune(export.Names[i]+column.Of.String(), 0) {
			return 0, fault.New(fault.Invalid, "the name of an exported column cannot have a NUL")
		}
		aliases = append(aliases, fmt.Sprint("e", i))
		items = append(items, Exported(aliases[i], column.Of)+" AS "+QuoteName(export.Names[i]))
	}
	options, path := "FILENAME_PATTERN "+engine.Quote(prefix+"{i}"), dir
	for _, name := range target.PartitionBy {
		partitions = append(partitions, QuoteName(name))
	}
	switch {
	case partitions != nil:
		options += ", PARTITION_BY (" + strings.Join(partitions, ", ") + ")"
	case target.FileBytes == 0:
		path = filepath.Join(dir, prefix+"0.parquet")
	default:
		options += fmt.Sprint(", FILE_SIZE_BYTES ", target.FileBytes)
	}
	return r.Engine.Number(ctx, fmt.Sprintf("COPY (SELECT %s FROM (%s) AS source(%s)) TO %s (FORMAT parquet, COMPRESSION %s, %s)",
		strings.Join(items, ", "), sql, strings.Join(aliases, ", "), engine.Quote(path), compression, options))
}

// textFiles writes records to one file after another.
type textFiles struct {
	target       *plan.FileSet
	pattern      string
	count        int
	file         *os.File
	out          *bufio.Writer
	compressor   *gzip.Writer
	writtenBytes int64
}

func (f *textFiles) write(record []byte) (err error) {
	if f.file != nil && f.target.FileBytes > 0 && f.writtenBytes >= f.target.FileBytes {
		err = f.close()
	}
	if err == nil && f.file == nil {
		f.file, err = os.Create(strings.Replace(f.pattern, "\x00", strconv.Itoa(f.count), 1))
		if f.count, f.writtenBytes, f.out = f.count+1, 0, bufio.NewWriterSize(f.file, 1<<20); f.target.Compression == "gzip" {
			f.compressor = gzip.NewWriter(f.file)
			f.out.Reset(f.compressor)
		}
	}
	if f.writtenBytes += int64(len(record)); err == nil {
		_, err = f.out.Write(record)
	}
	return err
}

func (f *textFiles) close() error {
	if f.file == nil {
		return nil
	}
	err := f.out.Flush()
	if f.compressor != nil {
		err = errors.Join(err, f.compressor.Close())
	}
	err, f.file = errors.Join(err, f.file.Close()), nil
	return err
}

func (r Runner) exportText(ctx context.Context, export *plan.Export, dir, prefix string) (count int64, err error) {
	target := &export.Target
	suffix, known := map[string]string{"": "", "uncompressed": "", "gzip": ".gz"}[target.Compression]
	if !known || target.PartitionBy != nil {
		return 0, fault.New(fault.Unsupported, "an export of CSV or JSON takes no partition_by, and no compression but gzip")
	}
	files := &textFiles{target: target, pattern: filepath.Join(dir, prefix+"\x00."+string(target.Format.Kind)+suffix)}
	columns := export.Root.Columns()
	fields := make([]format.Field, len(columns))
	var record []byte
	err = r.Each(ctx, export.Root, func(row types.Row) (err error) {
		for i, value := range row {
			t := columns[i].Of
			if t.Kind == types.Varbinary || t.IsSketch() {
				t, value.Str = types.Of(types.Varchar), hex.EncodeToString([]byte(value.Str))
			}
			switch {
			case target.Format.Kind == format.JSON:
				if i == 0 {
					record = append(record[:0], '{')
				}
				record = append(types.AppendJSON(append(types.AppendJSONString(record, export.Names[i]), ':'), t, value), ',')
			case value.Valid:
				fields[i] = format.Field{Text: types.Text(t, value), Form: format.Bare}
			default:
				fields[i] = format.Field{}
			}
		}
		if count++; target.Format.Kind == format.JSON {
			record = append(record[:len(record)-1], "}\n"...)
		} else if record, err = target.Format.AppendCSV(record[:0], fields); err != nil {
			return err
		}
		return files.write(record)
	})
	return count, fault.OfDisk(cmp.Or(err, files.close()))
}
