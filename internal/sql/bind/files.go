package bind

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// storeProperties start the names of those that say how to reach a store.
var storeProperties = []string{"aws.s3.", "hadoop.", "kerberos_", "username", "password", "dfs."}

// fileSet reads the properties of FILES(), whose path needs a privilege.
func (b *binder) fileSet(r *syntax.Files) *plan.FileSet {
	b.needSession(r, "FILES()")
	set := &plan.FileSet{Store: map[string]string{}, Format: format.Default, SampleFiles: 8, SampleRows: 20_000, FileBytes: 1 << 30}
	for _, property := range r.Properties {
		if strings.EqualFold(property.Key, "path") {
			set.Path = property.Value
		}
	}
	if !isLocal(set.Path) {
		b.need(r, auth.URL, auth.TheSystem)
	} else {
		b.need(r, auth.File, auth.TheSystem)
	}
	if set.Path == "" {
		fail(r, fault.Invalid, `FILES() needs a "path"`)
	}
	named, _ := format.OfName(set.Path)
	set.Format.Kind, set.Format.EmptyNull = cmp.Or(named, format.Parquet), true
	for _, property := range r.Properties {
		key := strings.ToLower(property.Key)
		if strings.HasPrefix(key, "dfs.") {
			key = property.Key // it may have the name of a service in it
		}
		check(property, setFileProperty(set, key, property.Value))
	}
	check(r, set.Format.Check())
	return set
}

func setFileProperty(set *plan.FileSet, key, value string) (err error) {
	count := func(into *int64) {
		if *into, err = strconv.ParseInt(value, 10, 64); err == nil && *into <= 0 {
			*into = math.MaxInt64
		}
	}
	names := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
	switch key {
	case "path":
	case "compression":
		set.Compression = strings.ToLower(value)
	case "columns_from_path":
		set.FromPath = names
	case "partition_by":
		set.PartitionBy = names
	case "auto_detect_sample_files":
		count(&set.SampleFiles)
	case "auto_detect_sample_rows":
		count(&set.SampleRows)
	case "target_max_file_size":
		count(&set.FileBytes)
	case "list_files_only":
		set.List, err = strconv.ParseBool(value)
	case "single":
		var single bool
		if single, err = strconv.ParseBool(value); single {
			set.FileBytes = 0
		}
	default:
		if slices.ContainsFunc(storeProperties, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			set.Store[key] = value
			return nil
		}
		known, err := set.Format.Set(strings.TrimPrefix(key, "csv."), value)
		if !known {
			return fault.New(fault.Unsupported, "the FILES() property %.60q is not supported", key)
		}
		return err
	}
	return format.BadOption(key, value, err)
}

func (b *binder) export(s *syntax.Export) plan.Statement {
	export := &plan.Export{Target: *b.fileSet(s.Files), Query: b.query(s.Query, nil)}
	for i, name := range export.Names {
		if slices.ContainsFunc(export.Names[:i], func(other string) bool { return strings.EqualFold(other, name) }) {
			fail(s.Query, fault.DuplicateColumn, "Duplicate column name '%s'", name)
		}
	}
	for _, name := range export.Target.PartitionBy {
		if !slices.Contains(export.Names, name) {
			fail(s, fault.UnknownColumn, "Unknown column '%s' in partition_by", name)
		}
	}
	plan.EachScan(export.Root, func(scan *plan.Scan) {
		if o := b.Catalog.Object(scan.Table.FullName()); o.Kind == auth.Table && !b.may(auth.Export, o) {
			fail(s, fault.AccessDenied, "Access denied; you need EXPORT on each table that the query reads")
		}
	})
	for _, table := range externals(export.Root) {
		b.need(s, auth.Export, catalog.ExternalTable(table.Catalog, table.Schema.FullName()))
	}
	return export
}

func (b *binder) files(r *syntax.Files) (plan.Node, []field) {
	set := b.fileSet(r)
	found, err := b.Session.Files(set)
	check(r, err)
	return b.fileFields(r, found)
}

// ParquetLoad binds the load of a file, whose columns go to those of their names.
func ParquetLoad(s *syntax.Load, files *plan.Files, environment Environment) (write *plan.Write, err error) {
	defer recoverFailure(&err)
	b := binder{Environment: environment}
	table, query := b.target(&s.Table, auth.Insert), &plan.Query{}
	node, fields := b.fileFields(&syntax.Files{}, files)
	var values []plan.Expr
	for _, f := range fields {
		query.Names, values = append(query.Names, f.name), append(values, f.expr())
	}
	query.Root = plan.NewProject(node, values...)
	insert := &syntax.Insert{Verb: s.Verb, Table: s.Table, ByName: true, Source: &syntax.Query{}}
	if table.Model == catalog.AggregateKey {
		insert.Verb = "INSERT"
	}
	return b.insertInto(&insertion{Insert: insert, table: table, numbers: table}, query), nil
}

func (b *binder) fileFields(r *syntax.Files, found plan.Node) (plan.Node, []field) {
	node, isFiles := found.(*plan.Files)
	if !isFiles {
		names := make([]string, len(found.Columns()))
		for i, column := range found.Columns() {
			names[i] = column.Name
		}
		return found, fieldsOver(catalog.Name{Name: r.Alias}, names, plan.Exprs(found.Columns()))
	}
	columns := node.Output
	node.Output, node.Names = nil, nil
	value := func(i int) plan.Expr {
		column := columns[i]
		if column.Of.Kind == types.Null {
			fail(r, fault.Unsupported, "the type of the Parquet column %s is not supported; name the other columns", column.Name)
		}
		if !slices.Contains(node.Output, column) {
			node.Output, node.Names = append(node.Output, column), append(node.Names, column.Name)
		}
		if b.Session.Zone() != time.UTC && slices.Contains(node.Instants, column) {
			return b.inZone(r, column)
		}
		return column
	}
	fields := make([]field, len(columns))
	for i := range fields {
		fields[i] = field{table: catalog.Name{Name: r.Alias}, name: columns[i].Name, value: value, index: i}
	}
	return node, fields
}

// inZone returns a file's column of times in UTC in the session's zone.
func (b *binder) inZone(at syntax.Node, column *plan.Column) plan.Expr {
	if column.Of.IsNested() {
		fail(at, fault.Unsupported, "the times inside the Parquet column %s can be read only in the time zone UTC", column.Name)
	}
	return resolve(at, "convert_tz", column, function.String("UTC"), function.String(b.Session.Zone().String()))
}
