package query

import (
	"context"
	"fmt"
	"strings"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Files finds the Parquet files whose keys match a pattern, and their columns,
// merged by name. A column whose type Freshet lacks has the Null type.
func (r Runner) Files(ctx context.Context, store blob.Store, pattern string) (*plan.Files, error) {
	objects, err := store.Glob(ctx, pattern)
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 {
		return nil, fault.New(fault.UnknownFile, "no file matches %s", pattern)
	}
	files := &plan.Files{Pattern: pattern}
	for _, object := range objects {
		path, err := store.Local(ctx, object)
		if err != nil {
			return nil, err
		}
		// In a pattern, which such a name must be spelled as, the executor takes a backslash for a slash.
		if strings.Contains(path, `\`) && literalPath.Replace(path) != path {
			return nil, fault.New(fault.Unsupported, "the name %s has both a backslash and one of *, ? and [; rename the file", object.Key)
		}
		files.Paths, files.Bytes = append(files.Paths, path), files.Bytes+object.Size
	}
	columns, err := r.Engine.Describe(ctx, "FROM "+readParquet(files.Paths))
	for _, found := range columns {
		column := &plan.Column{Name: found.Name, Of: found.Type}
		if files.Output, files.Names = append(files.Output, column), append(files.Names, found.Name); found.Instant {
			files.Instants = append(files.Instants, column)
		}
	}
	if err != nil && ctx.Err() == nil {
		return nil, fault.New(fault.Invalid, "cannot read %s as Parquet: %v", pattern, err)
	}
	return files, err
}

// literalPath keeps the executor from taking a file's name as a pattern.
var literalPath = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")

func readParquet(paths []string) string {
	quoted := make([]string, len(paths))
	for i, path := range paths {
		quoted[i] = engine.Quote(literalPath.Replace(path))
	}
	return "read_parquet([" + strings.Join(quoted, ", ") + "], union_by_name = true, hive_partitioning = false)"
}

// physical gives a value from a file its physical type. A cast alone would match a struct's fields by name.
func physical(sql string, t types.Type) string {
	switch each := fmt.Sprint("item", t.Depth()); {
	case !t.Has(func(part types.Type) bool { return part.Kind == types.Struct }):
	case t.Kind == types.Array:
		sql = fmt.Sprintf("list_transform(%s, lambda %s: %s)", sql, each, physical(each, t.Element()))
	case t.Kind == types.Map:
		sql = fmt.Sprintf("map_from_entries(list_transform(map_entries(%s), lambda %s: %s))", sql, each, physical(each, t.Element()))
	default:
		var fields []string
		for i, field := range t.Fields() {
			fields = append(fields, types.PhysicalField(i)+" := "+physical(fmt.Sprintf("struct_extract_at(%s, %d)", sql, i+1), field.Type))
		}
		sql = fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN struct_pack(%s) END", sql, strings.Join(fields, ", "))
	}
	return "CAST(" + sql + " AS " + t.Physical() + ")"
}

func filesSQL(files *plan.Files) string {
	var items []string
	for i, name := range files.Names {
		items = append(items, physical(`"`+strings.ReplaceAll(name, `"`, `""`)+`"`, files.Output[i].Of))
	}
	return "(SELECT " + strings.Join(append(items, "1"), ", ") + " FROM " + readParquet(files.Paths) + ")"
}
