package external

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/freshetdb/freshet/internal/types"
)

var (
	bigint  = types.Of(types.BigInt)
	varchar = types.Of(types.Varchar)

	// The columns of a file of position deletes.
	deletedPath     = &field{id: 2147483546, byID: true, names: []string{"file_path"}, of: varchar}
	deletedPosition = &field{id: 2147483545, byID: true, names: []string{"pos"}, of: bigint}

	sequenceOutput  = output{name: "sequence_number", of: bigint, constant: func(f *File) types.Value { return types.NewInt(f.sequence) }}
	partitionOutput = output{name: "partition_number", of: bigint, constant: func(f *File) types.Value { return types.NewInt(f.partition.number) }}
)

// deleteIndex has files of deletes by what they may apply to: the URL of one file, or else a partition's number.
type deleteIndex map[any][]*File

func (index deleteIndex) add(file *File) {
	var target any = file.partition.number
	if least, most, bounded := file.boundsOf(deletedPath.id); bounded && least == most && file.content == iceberg.EntryContentPosDeletes {
		target = least
	}
	index[target] = append(index[target], file)
}

// of returns those that apply to a file of rows. Equality deletes without a partition apply in all of them.
func (index deleteIndex) of(data *File) []*File {
	candidates := slices.Concat(index[data.url], index[data.partition.number])
	if data.partition.number != 0 {
		candidates = append(candidates, index[int64(0)]...)
	}
	return slices.DeleteFunc(candidates, func(file *File) bool {
		if file.content == iceberg.EntryContentEqDeletes {
			return file.sequence <= data.sequence
		}
		least, most, bounded := file.boundsOf(deletedPath.id)
		return file.sequence < data.sequence || bounded && (data.url < least || data.url > most)
	})
}

func deletesOf(files []*File) (deletes []*File) {
	seen := map[*File]bool{}
	for _, file := range files {
		for _, by := range file.deletes {
			if !seen[by] {
				seen[by], deletes = true, append(deletes, by)
			}
		}
	}
	return deletes
}

// withoutDeleted returns a source of the rows of some files that none of their deletes removes. The executor joins the two, and so may spill.
func (r *reader) withoutDeleted(files []*File, outputs []output) (string, error) {
	numbers := make(map[*File]int64, len(files))
	for i, file := range files {
		numbers[file] = int64(i)
	}
	wider := append(slices.Clip(outputs), sequenceOutput, partitionOutput, output{name: "row_position", of: bigint},
		output{name: "data_file", of: bigint, constant: func(f *File) types.Value { return types.NewInt(numbers[f]) }})
	groups := map[string][]*File{}
	for _, f := range deletesOf(files) {
		kind := fmt.Sprint(f.content, f.content == iceberg.EntryContentEqDeletes && f.partition.number == 0, f.equality)
		groups[kind] = append(groups[kind], f)
	}
	// A delete counts whatever its other columns are.
	whole, joins := reader{Table: r.Table, ctx: r.ctx, inputs: r.inputs}, ""
	for i, kind := range slices.Sorted(maps.Keys(groups)) {
		alike := groups[kind]
		var join string
		var err error
		if alike[0].content == iceberg.EntryContentEqDeletes {
			join, wider, err = whole.equalityJoin(alike, wider, fmt.Sprint("deleted", i))
		} else {
			join, err = whole.positionJoin(alike, files)
		}
		if joins += " ANTI JOIN " + join; err != nil {
			return "", err
		}
	}
	sources, err := r.parquet(files, wider)
	if err != nil || sources == nil {
		return "", err
	}
	var items []string
	for _, o := range outputs {
		items = append(items, "kept."+o.name)
	}
	return fmt.Sprintf("(SELECT %s FROM %s AS kept%s)", strings.Join(append(items, "true"), ", "), r.union(sources, wider), joins), nil
}

func (r *reader) positionJoin(deletes, data []*File) (string, error) {
	outputs := []output{{name: "path", of: varchar, field: deletedPath}, {name: "pos", of: bigint, field: deletedPosition}, sequenceOutput}
	sources, err := r.parquet(deletes, outputs)
	paths := r.inputs.Relation([]types.Type{varchar, bigint, bigint}, len(data), func(i int, row types.Row) {
		row[0], row[1], row[2] = types.NewString(data[i].url), types.NewInt(int64(i)), types.NewInt(data[i].sequence)
	})
	return fmt.Sprintf(`(SELECT c1, pos FROM %s AS listed JOIN %s AS paths ON path = c0 AND sequence_number >= c2) AS positions
		ON positions.c1 = kept.data_file AND positions.pos = kept.row_position`, r.union(sources, outputs), paths), err
}

// equalityJoin also returns the outputs of the rows, with those that it compares.
func (r *reader) equalityJoin(deletes []*File, data []output, alias string) (string, []output, error) {
	outputs, on := []output{sequenceOutput, partitionOutput}, []string{alias + ".sequence_number > kept.sequence_number"}
	if deletes[0].partition.number != 0 {
		on = append(on, alias+".partition_number = kept.partition_number")
	}
	for _, id := range deletes[0].equality {
		f := r.layout.anyField(id)
		if f == nil || f.of.Kind == types.Null {
			return "", nil, r.unsupported("an equality delete by the field %d, which is inside a column or of a type that Freshet lacks, is not supported", id)
		}
		key := output{name: f.stored, of: f.of, field: f}
		outputs, on = append(outputs, key), append(on, fmt.Sprintf("%s.%s IS NOT DISTINCT FROM kept.%[2]s", alias, key.name))
		if !slices.ContainsFunc(data, func(o output) bool { return o.name == key.name }) {
			data = append(data, key)
		}
	}
	if len(deletes[0].equality) == 0 {
		return "", nil, r.damaged(deletes[0].url, fmt.Errorf("an equality delete names no field"))
	}
	sources, err := r.parquet(deletes, outputs)
	return fmt.Sprintf("%s AS %s ON %s", r.union(sources, outputs), alias, strings.Join(on, " AND ")), data, err
}

func (l *icebergLayout) anyField(id int) *field {
	if at := slices.IndexFunc(l.fields, func(f *field) bool { return f.id == id }); at >= 0 {
		return l.fields[at]
	}
	for _, schema := range slices.Backward(l.Schemas) {
		for _, column := range schema.Fields() {
			if column.ID == id {
				return l.fieldOf(column, l.mapping).name()
			}
		}
	}
	return nil
}
