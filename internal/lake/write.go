package lake

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

// maxGroupRows keeps the search for one key short, and row groups small enough to be worth skipping.
const maxGroupRows = 245_760

var bigint = types.Of(types.BigInt)

// portion is a feed of a query's rows, which ends each time that a file is full.
type portion struct {
	stream *engine.Stream
	// next is nil once the query has ended.
	next *engine.Chunk
	room int64
}

func (p *portion) Next() (batch *engine.Batch, err error) {
	if p.next == nil || p.room <= 0 {
		return nil, nil
	}
	batch, p.room = &engine.Batch{Chunk: *p.next}, p.room-p.next.Bytes()
	if p.next, err = p.stream.Next(); err != nil {
		batch.Close()
		return nil, err
	}
	return batch, nil
}

func (*portion) Close() {}

// write stores some rows of one partition, in their order.
func (p *publication) write(ctx context.Context, ids rowid.Set) (files []*catalog.LakeFile, err error) {
	var inputs engine.Inputs
	defer inputs.Release()
	schema := p.table.Schema
	source, err := p.table.Scan(ctx, &inputs, txn.Whole(schema), ids)
	if err != nil {
		return nil, err
	}
	if inputs.Outgrow(p.Store.Engine) {
		source = engine.Gathered("FROM " + source)
	}
	kinds, rows := slices.Concat([]types.Type{bigint}, schema.Types()), &portion{}
	order := strings.Join(columns.Names(schema, append(schema.Order(), -1)), " NULLS FIRST, ")
	if rows.stream, err = p.Store.Engine.Start(ctx, engine.Query{SQL: "FROM " + source + " ORDER BY " + order, Schema: kinds}); err != nil {
		return nil, err
	}
	defer rows.stream.Close()
	written := int64(0)
	for rows.next, err = rows.stream.Next(); rows.next != nil && err == nil; {
		var file *catalog.LakeFile
		groupRows := min(min(p.Limits.GroupBytes, p.Cache.Capacity()/8)*int64(rows.next.Len())/rows.next.Bytes()+1, maxGroupRows)
		rows.room = p.Limits.FileBytes
		if file, err = p.writeFile(ctx, inputs.Feed(kinds, int(ids.Len()), func() engine.Feed { return rows }), groupRows); err == nil {
			files, written = append(files, file), written+file.Rows
		}
	}
	if rows.next != nil {
		rows.next.Close()
	}
	if err == nil && written != ids.Len() {
		err = fault.New(fault.Corrupt, "%d rows of '%s' were to be published, but its files have %d", ids.Len(), schema.Name, written)
	}
	return files, err
}

func (p *publication) writeFile(ctx context.Context, source string, groupRows int64) (*catalog.LakeFile, error) {
	name := rand.Text() + ".parquet"
	path := filepath.Join(p.Dir, name)
	defer os.Remove(path)
	err := p.Store.WhileRoom(ctx, func(ctx context.Context) error {
		// A Bloom filter would be read from outside the chunks that are fetched.
		return p.Store.Engine.ExecLong(ctx, fmt.Sprintf("COPY (SELECT %s FROM %s) TO %s (FORMAT parquet, COMPRESSION snappy, WRITE_BLOOM_FILTER false, ROW_GROUP_SIZE %d, FIELD_IDS %s)",
			p.items, source, engine.Quote(path), groupRows, p.ids))
	})
	if err != nil {
		return nil, err
	}
	local, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer local.Close()
	file, err := p.describe(local)
	if err == nil {
		file.LakeObject, err = p.put(ctx, p.volume, p.folder+name, local, file.Size, file.Tail)
	}
	return file, err
}

// describe reads what the store keeps of a file that was just written.
func (p *publication) describe(local *os.File) (*catalog.LakeFile, error) {
	info, err := local.Stat()
	if err != nil {
		return nil, err
	}
	var end [endBytes]byte
	_, endErr := local.ReadAt(end[:], info.Size()-endBytes)
	tail := make([]byte, binary.LittleEndian.Uint32(end[:])+endBytes)
	if _, err := local.ReadAt(tail, info.Size()-int64(len(tail))); cmp.Or(endErr, err) != nil {
		return nil, cmp.Or(endErr, err)
	}
	parsed, err := parseFooter(tail)
	if err != nil {
		return nil, err
	}
	schema := p.table.Schema
	file := &catalog.LakeFile{Nulls: map[int]int64{}}
	file.Size, file.Tail = info.Size(), int64(len(tail))
	for _, column := range schema.Columns {
		file.Columns, file.Names = append(file.Columns, column.ID), append(file.Names, nameSum(column))
	}
	counted := make([]int, len(schema.Columns)+1)
	for i, group := range parsed.groups {
		first, last := group.chunks[0].bounds(bigint)
		if file.Rows, file.EndID = file.Rows+group.rows, max(file.EndID, last.Int()+1); i == 0 || first.Int() < file.FirstID {
			file.FirstID = first.Int()
		}
		for place, c := range group.chunks {
			piece, err := cache.PieceOf(local, c.Offset, c.Length)
			if file.Sums = append(file.Sums, piece.Sum); err != nil {
				return nil, err
			}
			if place > 0 && c.nulls != nil && counted[place] == i {
				file.Nulls[file.Columns[place-1]] += *c.nulls
				counted[place]++
			} else if place > 0 {
				delete(file.Nulls, file.Columns[place-1])
			}
		}
	}
	least, most := bounds(schema.Types(), placesIn(file, schema), parsed.groups...)
	file.Least, file.Most = p.table.Layout.Append(nil, least), p.table.Layout.Append(nil, most)
	return file, nil
}

func nameSum(column catalog.Column) uint32 {
	return crc32.ChecksumIEEE([]byte(strings.ToLower(column.Name)))
}

// placesIn returns the place of each of a table's columns among a file's chunks; 0 if it has none.
func placesIn(file *catalog.LakeFile, schema *catalog.Table) []int {
	places := make([]int, len(schema.Columns))
	for ordinal, column := range schema.Columns {
		if ordinal < len(file.Columns) && file.Columns[ordinal] == column.ID {
			places[ordinal] = ordinal + 1
		} else {
			places[ordinal] = slices.Index(file.Columns, column.ID) + 1
		}
	}
	return places
}
