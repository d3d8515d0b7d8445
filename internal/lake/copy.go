package lake

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/store/columns"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	// A copy is made once Parquet has been read for as many values as that would have, if the table has been left
	// alone for copyPause. Otherwise it waits for busyFactor times as many, which is about what making it costs.
	copyPause, busyFactor = time.Second, 12
	// It has the columns that were read for at least one in columnShare of its rows, and takes up to one part in copyShare of the cache.
	columnShare, copyShare = 8, 3
	// copyBytes is the size of a copy without rows, and filesPerInsert how many are held in the cache for it at once.
	copyBytes, filesPerInsert = 2 << 20, 16
)

// native is a copy of some columns of some of a table's files in the executor's own format, which scans over twice as fast. It is an entry of the cache.
type native struct {
	name string
	// Files has the number by which each key's rows are marked. Columns has their ids, and 0 for the row id.
	Files   map[string]int
	Columns []int
	// attached is true from the first use to the eviction.
	attached atomic.Bool
}

func copyPrefix(table catalog.ID) string { return fmt.Sprint("copy_", table, "_") }

// demand is what queries have read of a table's Parquet since its copy was made.
type demand struct {
	mutex sync.Mutex
	// files counts the rows by key, and columns by id.
	files   map[string]int64
	columns map[int]int64
	last    time.Time

	// loading is held to attach the copy, of which there may be none. It guards these.
	loading sync.Mutex
	copy    *native
	looked  bool
}

func columnIDs(read txn.Read) (ids []int) {
	for _, ordinal := range read.Ordinals {
		if ids = append(ids, 0); ordinal >= 0 {
			ids[len(ids)-1] = read.Schema.Columns[ordinal].ID
		}
	}
	return ids
}

func (d *demand) note(read txn.Read, parts []*part) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.last = time.Now(); d.files == nil {
		d.files, d.columns = map[string]int64{}, map[int]int64{}
	}
	rows := int64(0)
	for _, p := range parts {
		d.files[p.file.Key], rows = d.files[p.file.Key]+p.group.rows, rows+p.group.rows
	}
	for _, id := range columnIDs(read) {
		d.columns[id] += rows
	}
}

// leaseCopy returns a table's copy, which stays as long as the inputs; nil if it has none.
func (l *Lake) leaseCopy(ctx context.Context, inputs *engine.Inputs, table catalog.ID) *native {
	d := &l.tier(table).demand
	d.loading.Lock()
	defer d.loading.Unlock()
	if !d.looked {
		for _, name := range l.Cache.Names(copyPrefix(table)) {
			l.replaceCopy(d, &native{name: name})
		}
		d.looked = true
	}
	if d.copy == nil {
		return nil
	}
	// A query that has ended must not be taken for a copy that is gone.
	ctx, n := context.WithoutCancel(ctx), d.copy
	lease := l.Cache.Find(ctx, n.name)
	if lease == nil {
		d.copy = nil
		return nil
	}
	if inputs.Defer(lease.Release); n.attached.Load() {
		return n
	}
	lease.OnEviction(func() { n.attached.Store(false); l.detach(n) })
	err := l.Store.Engine.Exec(ctx, fmt.Sprintf("ATTACH IF NOT EXISTS %s AS %s (TYPE duckdb, READ_ONLY)", engine.Quote(lease.Path), n.name))
	if err == nil {
		err = l.Store.Engine.Each(ctx, "FROM "+n.name+".contents", []types.Type{types.Of(types.Varchar)}, func(row types.Row) error {
			return json.Unmarshal([]byte(row[0].Str), n)
		})
	}
	if n.attached.Store(err == nil); err != nil {
		l.Store.Logger.Warn("a copy in the cache cannot be read, and is dropped", "cause", err)
		l.replaceCopy(d, nil)
	}
	return d.copy
}

func (l *Lake) detach(n *native) {
	if err := l.Store.Engine.Exec(context.Background(), "DETACH DATABASE IF EXISTS "+n.name); err != nil {
		l.Store.Logger.Warn("a copy in the cache stays open", "cause", err)
	}
}

func (l *Lake) replaceCopy(d *demand, next *native) {
	if d.copy != nil {
		l.Cache.Remove(d.copy.name)
	}
	d.copy = next
}

// fromCopy returns a source for the wanted files that the copy has, and the others. It may have the rows of any of the given files.
func (l *Lake) fromCopy(ctx context.Context, inputs *engine.Inputs, read txn.Read, given, wanted []*catalog.LakeFile) ([]string, []*catalog.LakeFile) {
	n := l.leaseCopy(ctx, inputs, read.Schema.ID)
	if n == nil || slices.ContainsFunc(columnIDs(read), func(id int) bool { return !slices.Contains(n.Columns, id) }) {
		return nil, wanted
	}
	others := slices.DeleteFunc(slices.Clone(wanted), func(file *catalog.LakeFile) bool { return n.Files[file.Key] != 0 })
	if len(others) == len(wanted) {
		return nil, wanted
	}
	unwanted := maps.Clone(n.Files)
	for _, file := range given {
		delete(unwanted, file.Key)
	}
	if len(unwanted) == 0 {
		return []string{n.name + ".versions"}, others
	}
	numbers, _ := json.Marshal(slices.Sorted(maps.Values(unwanted))) // numbers cannot fail
	return []string{fmt.Sprintf("(FROM %s.versions WHERE file NOT IN (%s))", n.name, numbers[1:len(numbers)-1])}, others
}

// choose returns the files and the columns of a table's next copy, if one is due. Those in most demand come first.
func (l *Lake) choose(d *demand, table *txn.Table, old *native) (files []*catalog.LakeFile, read txn.Read) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	var rows, values int64
	for _, file := range table.ColdFiles() {
		if d.files[file.Key] >= 2*file.Rows || old.Files[file.Key] != 0 {
			files, rows = append(files, file), rows+file.Rows
		}
	}
	read = txn.Whole(table.Schema)
	ids := columnIDs(read)
	read.Ordinals = slices.DeleteFunc(read.Ordinals, func(ordinal int) bool {
		id := ids[ordinal+1]
		values += d.columns[id]
		return d.columns[id]*columnShare < rows && !slices.Contains(old.Columns, id)
	})
	if time.Since(d.last) < copyPause {
		values /= busyFactor
	}
	if rows < l.Limits.CopyRows || len(read.Ordinals) == 0 || values < rows*int64(len(read.Ordinals)) {
		return nil, read
	}
	share := func(file *catalog.LakeFile) int64 {
		return d.files[file.Key]/file.Rows + int64(min(old.Files[file.Key], 1))*busyFactor
	}
	slices.SortStableFunc(files, func(a, b *catalog.LakeFile) int { return cmp.Compare(share(b), share(a)) })
	d.files, d.columns = nil, nil
	return files, read
}

// copyInDemand makes a table's next copy, if one is due.
func (l *Lake) copyInDemand(ctx context.Context, table *txn.Table) error {
	var held engine.Inputs
	d := &l.tier(table.Schema.ID).demand
	if d.mutex.Lock(); d.files == nil {
		d.mutex.Unlock()
		return nil
	}
	d.mutex.Unlock()
	old := cmp.Or(l.leaseCopy(ctx, &held, table.Schema.ID), &native{})
	held.Release()
	files, read := l.choose(d, table, old)
	parts, err := l.partsOf(ctx, read, files)
	next, bytes := &native{name: copyPrefix(table.Schema.ID) + rand.Text(), Files: map[string]int{}, Columns: columnIDs(read)}, int64(copyBytes)
	sizes := map[string]int64{}
	for _, p := range parts {
		sizes[p.file.Key] += p.bytes() * 3 / 2
	}
	for i := 0; i < len(files) && bytes+sizes[files[i].Key] <= l.Cache.Capacity()/copyShare; i++ {
		next.Files[files[i].Key], bytes = i+1, bytes+sizes[files[i].Key]
	}
	if err != nil || len(next.Files) == 0 || slices.Equal(next.Columns, old.Columns) && !slices.ContainsFunc(files[:len(next.Files)], func(file *catalog.LakeFile) bool { return old.Files[file.Key] == 0 }) {
		return err
	}
	lease, err := l.Cache.Add(ctx, next.name, bytes, func(path string) error {
		defer l.detach(next)
		return l.Store.WhileRoom(ctx, func(ctx context.Context) error { return l.fill(ctx, next, path, table, read) })
	})
	if err != nil {
		return err
	}
	lease.Release()
	d.loading.Lock()
	defer d.loading.Unlock()
	l.replaceCopy(d, next)
	return nil
}

func (l *Lake) fill(ctx context.Context, n *native, path string, table *txn.Table, read txn.Read) error {
	definitions := columns.Names(read.Schema, read.Ordinals)
	for i, ordinal := range read.Ordinals {
		if ordinal < 0 {
			definitions[i] += " BIGINT USING COMPRESSION bitpacking"
		} else {
			definitions[i] += " " + read.Schema.Columns[ordinal].Type.Physical()
		}
	}
	contents, _ := json.Marshal(n) // strings and numbers cannot fail
	err := l.Store.Engine.Exec(ctx, fmt.Sprintf(`ATTACH %s AS %s (TYPE duckdb, RECOVERY_MODE 'no_wal_writes');
		CREATE TABLE %[2]s.versions (file INTEGER, %[3]s); CREATE TABLE %[2]s.contents AS SELECT %[4]s`,
		engine.Quote(path), n.name, strings.Join(definitions, ", "), engine.Quote(string(contents))))
	files := slices.DeleteFunc(slices.Clone(table.ColdFiles()), func(file *catalog.LakeFile) bool { return n.Files[file.Key] == 0 })
	for some := range slices.Chunk(files, filesPerInsert) {
		if err == nil {
			err = l.insert(ctx, n, read, some)
		}
	}
	if err != nil {
		return err
	}
	return l.Store.Engine.Exec(ctx, "CHECKPOINT "+n.name)
}

func (l *Lake) insert(ctx context.Context, n *native, read txn.Read, files []*catalog.LakeFile) error {
	var inputs engine.Inputs
	defer inputs.Release()
	var selects []string
	for i, file := range files {
		parts, err := l.partsOf(ctx, read, files[i:i+1])
		if err != nil {
			return err
		}
		sources, err := l.fromParts(ctx, &inputs, read, parts)
		if err != nil {
			return err
		}
		selects = append(selects, fmt.Sprintf("SELECT %d, %s FROM %s", n.Files[file.Key], read.Selection(), sources[0]))
	}
	return l.Store.Engine.ExecLong(ctx, fmt.Sprintf("INSERT INTO %s.versions %s", n.name, strings.Join(selects, " UNION ALL ")))
}
