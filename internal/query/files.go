package query

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// TextSource is the Text of a plan.Files. It spells the columns of its Output.
type TextSource func(ctx context.Context, inputs *engine.Inputs, files *plan.Files) string

// Parquet returns the columns of some local files, merged by name. A column whose type Freshet lacks has the Null type.
func (r Runner) Parquet(ctx context.Context, pattern string, paths []string) (*plan.Files, error) {
	for _, path := range paths {
		// In a pattern, which such a name must be spelled as, the executor takes a backslash for a slash.
		if strings.Contains(path, `\`) && literalPath.Replace(path) != path {
			return nil, fault.New(fault.Unsupported, "the name %s has both a backslash and one of *, ? and [; rename the file", filepath.Base(path))
		}
	}
	files := &plan.Files{Pattern: pattern, Paths: paths}
	columns, err := r.Engine.Describe(ctx, "FROM "+ReadParquet(files.Paths, true))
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

// ReadParquet returns a table expression of local files, whose columns are the same or else merged by name.
func ReadParquet(paths []string, merged bool) string {
	quoted := make([]string, len(paths))
	for i, path := range paths {
		quoted[i] = engine.Quote(literalPath.Replace(path))
	}
	return fmt.Sprintf("read_parquet([%s], union_by_name = %t, hive_partitioning = false, can_have_nan = true)", strings.Join(quoted, ", "), merged)
}

// Physical gives a value from a file its physical type.
func Physical(sql string, t types.Type) string {
	return converted(sql, t, types.Type.Physical, func(i int, _ types.Field) string { return types.PhysicalField(i) })
}

// converted gives a value the type that spell makes of t, whose structs have the given names. A cast alone would match their fields by name.
func converted(sql string, t types.Type, spell func(types.Type) string, name func(int, types.Field) string) string {
	switch each := fmt.Sprint("item", t.Depth()); {
	case !t.Has(func(part types.Type) bool { return part.Kind == types.Struct }):
	case t.Kind == types.Array:
		sql = fmt.Sprintf("list_transform(%s, lambda %s: %s)", sql, each, converted(each, t.Element(), spell, name))
	case t.Kind == types.Map:
		sql = fmt.Sprintf("map_from_entries(list_transform(map_entries(%s), lambda %s: %s))", sql, each, converted(each, t.Element(), spell, name))
	default:
		var fields []string
		for i, field := range t.Fields() {
			fields = append(fields, name(i, field)+" := "+converted(fmt.Sprintf("struct_extract_at(%s, %d)", sql, i+1), field.Type, spell, name))
		}
		sql = fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN struct_pack(%s) END", sql, strings.Join(fields, ", "))
	}
	return "CAST(" + sql + " AS " + spell(t) + ")"
}

// QuoteName spells a name in a file for the executor.
func QuoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// ByFile returns an expression that has one of some values in the rows of each file of ReadParquet.
func ByFile(t types.Type, values []types.Value) string {
	list := types.ArrayOf(t)
	return "(" + engine.Literal(list, types.NewItems(list, values...)) + ")[file_index::BIGINT + 1]"
}

func filesSQL(files *plan.Files) string {
	var items []string
	for i, name := range files.Names {
		if values := files.FromPath[files.Output[i]]; values != nil {
			items = append(items, ByFile(files.Output[i].Of, values))
		} else {
			items = append(items, Physical(QuoteName(name), files.Output[i].Of))
		}
	}
	return "(SELECT " + strings.Join(append(items, "1"), ", ") + " FROM " + ReadParquet(files.Paths, true) + ")"
}
