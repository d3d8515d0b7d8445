package external

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	parquetmeta "github.com/apache/arrow-go/v18/parquet/metadata"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	// A Parquet file ends with its footer, the footer's length and a mark.
	endMark, endBytes = "PAR1", 8
	// Up to guessedBytes of a file's end are fetched before that length is known.
	guessedBytes   = 64 << 10
	maxFooterBytes = 256 << 20
)

// footer is what a Parquet file says of itself.
type footer struct {
	root *node
	// shape is the same for files that have the same columns.
	shape  string
	span   cache.Span
	rows   int64
	groups []rowGroup
}

type rowGroup struct {
	firstRow, rows int64
	// columns has one for each child of the root.
	columns []chunks
}

// chunks is all that the executor may read of a column in a row group: its pages, Bloom filters and page indexes.
type chunks struct {
	spans []cache.Span
	// least and most are nil for a nested column.
	least, most []byte
}

type footers = lru.Cache[string, *footer]

func newFooters(count int) *footers {
	made, _ := lru.New[string, *footer](max(count, 1)) // the size is valid
	return made
}

func footerKey(file *File) string { return fmt.Sprint(file.Name, file.Size, " ", file.Version) }

// footerOf puts the end of the file into the cache if keep is set.
func (t *Table) footerOf(ctx context.Context, file *File, keep bool) (*footer, error) {
	if found, known := t.catalog.footers.Get(footerKey(file)); known {
		return found, nil
	}
	if file.format == "PUFFIN" {
		return nil, t.unsupported("deletion vectors are not supported; have its writer compact the table")
	} else if file.format != "" && file.format != parquetFormat {
		return nil, t.unsupported("the format %s is not supported; Iceberg tables are read in Parquet", file.format)
	}
	invalid := func(cause any) error {
		return fault.New(fault.Invalid, "cannot read %s: %s is not a Parquet file that Freshet can read: %.300v", t, mount.URLOf(file.Name), cause)
	}
	last := func(bytes int64) cache.Span {
		return cache.Span{Offset: max(file.Size-bytes, 0), Length: min(bytes, file.Size)}
	}
	tail, err := file.ReadSpan(ctx, last(min(guessedBytes, file.Size/64+guessedBytes/16)), keep)
	if err != nil {
		return nil, err
	}
	switch end := string(tail[max(len(tail)-endBytes, 0):]); {
	case strings.HasSuffix(end, "PARE"):
		return nil, invalid("it is encrypted")
	case strings.Contains(end, "ORC"):
		return nil, invalid("it is in the format ORC")
	case len(end) < endBytes || !strings.HasSuffix(end, endMark):
		return nil, invalid("it lacks the mark at its end")
	}
	length := int64(binary.LittleEndian.Uint32(tail[len(tail)-endBytes:])) + endBytes
	if length > min(file.Size, maxFooterBytes) {
		return nil, invalid("its footer is too long")
	} else if length > int64(len(tail)) {
		if tail, err = file.ReadSpan(ctx, last(length), keep); err != nil {
			return nil, err
		}
	}
	found, err := parseFooter(tail[int64(len(tail))-length:len(tail)-endBytes], last(length))
	if err != nil {
		return nil, invalid(err)
	}
	t.catalog.footers.Add(footerKey(file), found)
	return found, nil
}

func parseFooter(content []byte, span cache.Span) (_ *footer, err error) {
	defer fault.Recover(&err)
	stored, err := parquetmeta.NewFileMetaData(content, nil)
	if err != nil {
		return nil, err
	}
	f, leaves := &footer{span: span}, 0
	if f.root, err = nodeOf(stored.Schema.Root(), &leaves, 0); err != nil {
		return nil, err
	}
	f.shape = mount.Fingerprint(stored.Schema.String())
	for _, group := range stored.RowGroups {
		if len(group.Columns) != leaves || group.NumRows < 0 {
			return nil, errors.New("a row group does not fit the columns")
		}
		parsed := rowGroup{firstRow: f.rows, rows: group.NumRows, columns: make([]chunks, len(f.root.children))}
		for place, top := range f.root.children {
			c := &parsed.columns[place]
			for _, column := range group.Columns[top.firstLeaf:top.endLeaf] {
				about := column.MetaData
				c.add(firstPage(about.DataPageOffset, about.GetDictionaryPageOffset(), about.GetIndexPageOffset()), about.TotalCompressedSize)
				c.add(about.GetBloomFilterOffset(), int64(about.GetBloomFilterLength()))
				c.add(column.GetColumnIndexOffset(), int64(column.GetColumnIndexLength()))
				c.add(column.GetOffsetIndexOffset(), int64(column.GetOffsetIndexLength()))
				if top.children == nil && about.Statistics != nil {
					c.least, c.most = about.Statistics.MinValue, about.Statistics.MaxValue
				}
			}
		}
		f.groups, f.rows = append(f.groups, parsed), f.rows+group.NumRows
	}
	return f, f.closeSpans()
}

// firstPage passes over the offsets that writers give for pages which are not there.
func firstPage(offsets ...int64) int64 {
	if offsets = slices.DeleteFunc(offsets, func(offset int64) bool { return offset < int64(len(endMark)) }); len(offsets) > 0 {
		return slices.Min(offsets)
	}
	return 0
}

func (c *chunks) add(offset, length int64) {
	if offset != 0 || length != 0 {
		c.spans = append(c.spans, cache.Span{Offset: offset, Length: length})
	}
}

// closeSpans ends a Bloom filter that does not tell its length where something else starts.
func (f *footer) closeSpans() error {
	starts, open := []int64{f.span.Offset}, []*cache.Span(nil)
	for _, group := range f.groups {
		for _, c := range group.columns {
			for i, s := range c.spans {
				if starts = append(starts, s.Offset); s.Offset < 0 || s.Length < 0 || s.Offset > f.span.Offset || s.Length > f.span.End() {
					return errors.New("a column lies outside the file")
				} else if s.Length == 0 {
					open = append(open, &c.spans[i])
				}
			}
		}
	}
	slices.Sort(starts)
	for _, s := range open {
		next, _ := slices.BinarySearch(starts, s.Offset+1)
		s.Length = starts[min(next, len(starts)-1)] - s.Offset
	}
	return nil
}

// placesOf lists the file's columns that some outputs are made from.
func (f *footer) placesOf(outputs []output) (places []int) {
	for _, o := range outputs {
		if place := f.root.find(o.field); place >= 0 {
			places = append(places, place)
		}
	}
	return places
}

// bounds returns values that enclose those of a field in a row group, or NULL.
func (f *footer) bounds(group rowGroup, of *field) (least, most types.Value) {
	if place := f.root.find(of); place >= 0 {
		return f.root.children[place].bound(of, group.columns[place].least), f.root.children[place].bound(of, group.columns[place].most)
	}
	return least, most
}
