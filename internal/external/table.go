package external

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/types"
)

// maxFiles bounds those of an Iceberg table, and those that one statement lists of a Hive table.
const maxFiles = 1_000_000

// Table is a table as its catalog described it once. Its partitions and their files are found at the first need, and then never change.
type Table struct {
	*slot
	// Schema has the name and the columns. A column whose type Freshet lacks has the Null type.
	Schema *catalog.Table
	// Format and Location are for people, as is PartitionBy.
	Format, Location string
	PartitionBy      []string
	// fields has one for each column.
	fields []*field
	// unreadable, if set, is why the rows cannot be read.
	unreadable error
	layout     layout
	partitions lazy[[]*Partition]
}

// layout is how a kind of table finds its files.
type layout interface {
	partitions(ctx context.Context) ([]*Partition, error)
	// list gives files to partitions that have none yet.
	list(ctx context.Context, partitions []*Partition) error
	// anyField finds a column that a delete names, which may have been dropped since; nil if there is none.
	anyField(id int) *field
}

// field is a column, or a part of one.
type field struct {
	// A file has the field under its id, if byID is set and the file has ids. Otherwise it has it under one of names, in any case.
	id    int
	byID  bool
	names []string
	of    types.Type
	// inner has a struct's fields, a list's element, or a map's key and value.
	inner []*field
	// instant is set for a time in UTC, or what has one. inPath is set for a partition column of Hive, which no file has.
	instant, inPath bool
	// padded is set for a char, which a text or a path has with spaces after it.
	padded bool
	// spelled says how the catalog stores a value that Freshet holds in another form: uuid, time or nanoseconds.
	spelled string
	// missing is the value in a file that lacks the field.
	missing types.Value
	// stored is the column's name in generated SQL. It changes with all that its values depend on.
	stored string
}

// nest gives a field its type from its inner ones, which are named if it is a struct.
func (f *field) nest(kind types.Kind, names ...string) *field {
	var members []types.Field
	for i, inner := range f.inner {
		if inner.of.Kind == types.Null || inner.of.Depth() >= types.MaxNesting {
			return f
		}
		if f.instant = f.instant || inner.instant; kind == types.Struct {
			members = append(members, types.Field{Name: names[i], Type: inner.of})
		}
	}
	switch {
	case kind == types.Array:
		f.of = types.ArrayOf(f.inner[0].of)
	case kind == types.Map:
		f.of = types.MapOf(f.inner[0].of, f.inner[1].of)
	case members != nil:
		f.of = types.StructOf(members...)
	}
	return f
}

func (f *field) unpadded(value types.Value) types.Value {
	if f.padded {
		value.Str = strings.TrimRight(value.Str, " ")
	}
	return value
}

func (f *field) identity() []any {
	all := []any{f.id, f.names, f.of.String(), f.inPath, f.padded, f.spelled, f.missing}
	for _, inner := range f.inner {
		all = append(all, inner.identity())
	}
	return all
}

func (f *field) name() *field {
	f.stored = "c" + mount.Fingerprint(f.identity()...)
	return f
}

func newTable(s *slot, format, location string) *Table {
	return &Table{slot: s, Format: format, Location: location, Schema: &catalog.Table{Database: s.name.Database, Name: s.name.Name, Model: catalog.DuplicateKey}}
}

func (t *Table) addColumn(name, comment string, f *field) {
	t.fields, t.Schema.Columns = append(t.fields, f.name()), append(t.Schema.Columns, catalog.Column{ID: f.id, Name: name, Type: f.of, Comment: comment})
}

// Catalog returns the name of the table's.
func (t *Table) Catalog() string { return t.catalog.Name }

func (t *Table) String() string { return t.catalog.Name + "." + t.name.Database + "." + t.name.Name }

func (t *Table) unsupported(format string, args ...any) error {
	return fault.New(fault.Unsupported, "cannot read %s: "+format, append([]any{t.String()}, args...)...)
}

// Instants lists the ordinals of the columns that have times in UTC.
func (t *Table) Instants() (ordinals []int) {
	for i, f := range t.fields {
		if f.instant {
			ordinals = append(ordinals, i)
		}
	}
	return ordinals
}

// Expire has the next statement ask about the table again.
func (t *Table) Expire() { t.expire() }

// DropCopy evicts the copy of the table in the executor's format.
func (t *Table) DropCopy() { t.catalog.Forget(t.id) }

// Partition is some of a table's files. A table without partitions has one, whose name is empty.
type Partition struct {
	// Name is like day=2026-01-31/region=eu.
	Name string
	// values are those of the fields whose ids are in keys, in all its rows.
	keys   []int
	values types.Row
	// derived are those of Iceberg's transforms.
	derived []derived
	// number tells an Iceberg table's partitions apart; 0 is that of a spec without fields.
	number int64
	files  atomic.Pointer[[]*File]
	folder atomic.Pointer[mount.Place]
	// used is set once a statement has read it.
	used atomic.Bool
}

func (p *Partition) constant(f *field) (types.Value, bool) {
	if at := slices.Index(p.keys, f.id); at >= 0 {
		return p.values[at], true
	}
	return types.Value{}, false
}

// File is one of a table's: of rows, or of deletes.
type File struct {
	mount.File
	*entry
	partition *Partition
	// text is nil for Parquet.
	text    *textFormat
	deletes []*File
	// key changes with all that the file's rows depend on.
	key string
	// slice, if set, is all that is read of the file.
	slice *slice
}

// slice is the row groups from First up to End, which have so many Rows and about so many Bytes.
type slice struct {
	First, End  int
	Rows, Bytes int64
}

// Partitions lists them all, in the order of their names.
func (t *Table) Partitions(ctx context.Context) ([]*Partition, error) {
	if t.unreadable != nil {
		return nil, t.unreadable
	}
	return t.partitions.start(t.catalog.Catalogs, t.layout.partitions).wait(ctx)
}

// Names lists those of some partitions.
func Names(partitions []*Partition) []string {
	names := make([]string, len(partitions))
	for i, p := range partitions {
		names[i] = p.Name
	}
	return names
}

// PartitionNames lists those of all the table's, if they are known.
func (t *Table) PartitionNames() []string { return Names(t.partitions.peek()) }

// List finds the files of some partitions.
func (t *Table) List(ctx context.Context, partitions []*Partition) error {
	if lacking := slices.DeleteFunc(slices.Clone(partitions), func(p *Partition) bool { return p.files.Load() != nil }); len(lacking) > 0 {
		return t.layout.list(ctx, lacking)
	}
	return nil
}

// IsHive reports whether the table's partitions are folders that the metastore knows of.
func (t *Table) IsHive() bool {
	_, is := t.layout.(*hiveLayout)
	return is
}

// Folder returns that of a listed partition; no place unless it is a Hive table's.
func (p *Partition) Folder() mount.Place { return *cmp.Or(p.folder.Load(), &mount.Place{}) }

// Objects returns all that a read of a listed partition may need.
func (p *Partition) Objects() []mount.File { return objectsOf(*p.files.Load()) }

// Rows returns how many a listed partition's files have, deleted ones too; -1 if only the files can tell.
func (p *Partition) Rows() (rows int64) {
	for _, file := range *p.files.Load() {
		if file.rows < 0 {
			return -1
		}
		rows += file.rows
	}
	return rows
}

func objectsOf(files []*File) (objects []mount.File) {
	for _, file := range slices.Concat(files, deletesOf(files)) {
		objects = append(objects, file.File)
	}
	return objects
}

// Listed returns the objects that each partition had when it was last listed, by its name.
func (t *Table) Listed() map[string][]mount.File {
	listed := map[string][]mount.File{}
	for name, files := range t.known.Range {
		listed[name.(string)] = objectsOf(files.([]*File))
	}
	return listed
}

// forgetOthers leaves only some partitions among the known ones.
func (t *Table) forgetOthers(partitions []*Partition) {
	names := make(map[any]bool, len(partitions))
	for _, p := range partitions {
		names[p.Name] = true
	}
	for name := range t.known.Range {
		if !names[name] {
			t.known.Delete(name)
		}
	}
}

// catchUp lists what statements have used of an earlier table. A failure comes again to the statement that needs it.
func (t *Table) catchUp(ctx context.Context, earlier *Table) {
	used := map[string]bool{}
	for _, p := range earlier.partitions.peek() {
		if p.used.Load() {
			used[p.Name] = true
		}
	}
	if len(used) > 0 {
		all, _ := t.Partitions(ctx)
		_ = t.List(ctx, slices.DeleteFunc(slices.Clone(all), func(p *Partition) bool { return !used[p.Name] }))
	}
}
