package lake

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/types"
)

// A Parquet file ends with its footer, the footer's length and a mark.
const endMark, endBytes = "PAR1", 8

// layout is what a file's footer says.
type layout struct{ groups []rowGroup }

// rowGroup is a part of a file. With its own footer after its end, it is a file by itself.
type rowGroup struct {
	rows int64
	// chunks has one for each column, the row id first.
	chunks []chunk
	end    int64
	footer []byte
}

// chunk is a column of a row group. It has statistics only if it is not nested.
type chunk struct {
	cache.Piece
	least, most []byte
	nulls       *int64
}

func parseFooter(tail []byte) (*layout, error) {
	footer, err := metadata.NewFileMetaData(tail[:len(tail)-endBytes], nil)
	if err != nil {
		return nil, fault.New(fault.Corrupt, "a footer in the lake cannot be read: %v", err)
	}
	parsed, all := &layout{}, footer.RowGroups
	for i, stored := range all {
		group := rowGroup{rows: stored.NumRows}
		for leaf, column := range stored.Columns {
			about, start := column.MetaData, column.MetaData.DataPageOffset
			if about.DictionaryPageOffset != nil {
				start = min(start, *about.DictionaryPageOffset)
			}
			if leaf == 0 || about.PathInSchema[0] != stored.Columns[leaf-1].MetaData.PathInSchema[0] {
				group.chunks = append(group.chunks, chunk{Offset: start})
			}
			last := &group.chunks[len(group.chunks)-1]
			group.end = start + about.TotalCompressedSize
			if last.Length = group.end - last.Offset; len(about.PathInSchema) == 1 && about.Statistics != nil {
				last.least, last.most, last.nulls = about.Statistics.MinValue, about.Statistics.MaxValue, about.Statistics.NullCount
			}
		}
		var own bytes.Buffer
		footer.RowGroups, footer.NumRows = all[i:i+1], stored.NumRows
		if _, err := footer.WriteTo(&own, nil); err != nil {
			return nil, err
		}
		group.footer = append(binary.LittleEndian.AppendUint32(own.Bytes(), uint32(own.Len())), endMark...)
		parsed.groups = append(parsed.groups, group)
	}
	return parsed, nil
}

// boundBytes is about the most of a text that a bound has.
const boundBytes = 32

// isBounded reports whether bounds are kept of a type. A file orders the others differently, or not at all.
func isBounded(t types.Type) bool {
	return t.IsExact() && t.Kind != types.LargeInt || t.IsTemporal() || t.Kind == types.Char || t.Kind == types.Varchar
}

// bounds returns values that enclose the chunk's, or NULL.
func (c *chunk) bounds(t types.Type) (least, most types.Value) {
	switch {
	case c.least == nil || c.most == nil || !isBounded(t):
		return least, most
	case !t.HasBytes():
		return numberIn(c.least, t), numberIn(c.most, t)
	}
	low, high := string(c.least), string(c.most)
	if !utf8.ValidString(low) || !utf8.ValidString(high) {
		return least, most
	}
	if len(high) > boundBytes {
		kept := strings.ToValidUTF8(high[:boundBytes], "") + string(utf8.MaxRune)
		high = max(kept, high)
	}
	return types.NewString(strings.ToValidUTF8(low[:min(len(low), boundBytes)], "")), types.NewString(high)
}

// numberIn reads a statistic.
func numberIn(plain []byte, t types.Type) types.Value {
	if t.Wide() {
		return scan.Unscaled(plain)
	}
	return scan.Integer(plain)
}

// bounds returns the least and the highest value that each of a table's columns may have in some row groups, or NULL.
// places has, for each column, its place among the chunks; 0 if it has none.
func bounds(kinds []types.Type, places []int, groups ...rowGroup) (least, most types.Row) {
	least, most = make(types.Row, len(kinds)), make(types.Row, len(kinds))
	for ordinal, t := range kinds {
		var lows, highs []types.Value
		for i := 0; i < len(groups) && places[ordinal] > 0; i++ {
			low, high := groups[i].chunks[places[ordinal]].bounds(t)
			lows, highs = append(lows, low), append(highs, high)
		}
		if compare := func(a, b types.Value) int { return types.Compare(t, a, b) }; lows != nil && !slices.Contains(lows, types.Value{}) {
			least[ordinal], most[ordinal] = slices.MinFunc(lows, compare), slices.MaxFunc(highs, compare)
		}
	}
	return least, most
}
