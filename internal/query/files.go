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

// fileTypes maps the executor's reading of a Parquet type to the type that holds all its values.
var fileTypes = map[string]types.Kind{
	"BOOLEAN": types.Boolean, "TINYINT": types.TinyInt, "SMALLINT": types.SmallInt, "INTEGER": types.Int, "BIGINT": types.BigInt,
	"UTINYINT": types.SmallInt, "USMALLINT": types.Int, "UINTEGER": types.BigInt, "UBIGINT": types.LargeInt,
	"FLOAT": types.Float, "DOUBLE": types.Double, "VARCHAR": types.Varchar, "UUID": types.Varchar, "JSON": types.Varchar,
	"DATE": types.Date, "TIMESTAMP": types.Datetime, "TIMESTAMP_S": types.Datetime, "TIMESTAMP_MS": types.Datetime,
	"TIMESTAMP_NS": types.Datetime, "TIMESTAMP WITH TIME ZONE": types.Datetime, "TIMESTAMPTZ_NS": types.Datetime,
	// A column that is NULL throughout has no type of its own, and converts to any from text.
	`"NULL"`: types.Varchar,
}

func fileType(name string) types.Type {
	var precision, scale int
	if _, err := fmt.Sscanf(name, "DECIMAL(%d,%d)", &precision, &scale); err == nil && strings.HasSuffix(name, ")") {
		return types.DecimalOf(precision, scale)
	}
	return types.Of(fileTypes[name])
}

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
		files.Paths, files.Bytes = append(files.Paths, path), files.Bytes+object.Size
	}
	text := types.Of(types.Varchar)
	sql := "SELECT column_name, column_type FROM (DESCRIBE FROM " + readParquet(files.Paths) + ")"
	err = r.Engine.Each(ctx, sql, []types.Type{text, text}, func(row types.Row) error {
		name := strings.Clone(row[0].Str)
		files.Output, files.Names = append(files.Output, &plan.Column{Name: name, Of: fileType(row[1].Str)}), append(files.Names, name)
		if strings.HasSuffix(row[1].Str, "TIME ZONE") || strings.HasPrefix(row[1].Str, "TIMESTAMPTZ") {
			files.Instants = append(files.Instants, files.Output[len(files.Output)-1])
		}
		return nil
	})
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
	return "read_parquet([" + strings.Join(quoted, ", ") + "], union_by_name = true, hive_partitioning = false, binary_as_string = true)"
}

func filesSQL(files *plan.Files) string {
	var items []string
	for i, name := range files.Names {
		items = append(items, fmt.Sprintf(`CAST("%s" AS %s)`, strings.ReplaceAll(name, `"`, `""`), files.Output[i].Of.Physical()))
	}
	return "(SELECT " + strings.Join(append(items, "1"), ", ") + " FROM " + readParquet(files.Paths) + ")"
}
