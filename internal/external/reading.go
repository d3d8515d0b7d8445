package external

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/types"
)

// Reading is one statement's use of a table.
type Reading struct {
	*Table

	mutex   sync.Mutex
	visited map[string]bool
}

// Read starts a use. The partitions are found while the statement's other tables are.
func (t *Table) Read() *Reading {
	if t.unreadable == nil {
		t.partitions.start(t.catalog.Catalogs, t.layout.partitions)
	}
	return &Reading{Table: t}
}

// Visited lists the partitions that the statement has read.
func (r *Reading) Visited() []string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Sorted(maps.Keys(r.visited))
}

// selection is what is left of a table for a scan.
type selection struct {
	*pruner
	all, partitions []*Partition
	// files are those that it reads, of the listed ones.
	files  []*File
	listed int
}

// Admitted lists the partitions that a scan may have rows of.
func (t *Table) Admitted(ctx context.Context, want query.Want) (names []string, err error) {
	all, err := t.Partitions(ctx)
	p := newPruner(t, want)
	for _, partition := range all {
		if p.admitsPartition(partition) {
			names = append(names, partition.Name)
		}
	}
	return slices.Compact(names), err
}

func (t *Table) choose(ctx context.Context, want query.Want) (s *selection, err error) {
	s = &selection{pruner: newPruner(t, want)}
	if s.all, err = t.Partitions(ctx); err != nil {
		return nil, err
	}
	admitted := slices.DeleteFunc(slices.Clone(s.all), func(p *Partition) bool { return !s.admitsPartition(p) })
	// A scan that wants only some rows takes ever more partitions, until it is sure of them.
	for step, rows := 1, int64(0); len(admitted) > 0 && (want.Rows == 0 || rows < want.Rows); step *= 4 {
		some := admitted
		if want.Rows > 0 {
			some = admitted[:min(step, len(admitted))]
		}
		if admitted, err = admitted[len(some):], t.List(ctx, some); err != nil {
			return nil, err
		}
		for _, p := range some {
			if rows, err = s.take(ctx, p, rows); err != nil {
				return nil, err
			}
		}
	}
	return s, nil
}

// take adds a partition's files, and to rows those that they are sure to give if only some are wanted.
func (s *selection) take(ctx context.Context, p *Partition, rows int64) (int64, error) {
	before, files := len(s.files), *p.files.Load()
	s.listed += len(files)
	for _, file := range files {
		if s.Rows > 0 && rows >= s.Rows || !s.admitsFile(file) {
			continue
		}
		if s.files = append(s.files, file); s.Rows > 0 && file.deletes == nil && file.text == nil {
			found, err := s.footerOf(ctx, file, true)
			if err != nil {
				return 0, err
			}
			rows += found.rows
		}
	}
	if len(s.files) > before {
		s.partitions = append(s.partitions, p)
	}
	return rows, nil
}

// Describe implements query.ExternalSource.
func (r *Reading) Describe(ctx context.Context, want query.Want) (string, error) {
	s, err := r.choose(ctx, want)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s: %d of %d partitions, %d of %d listed files", r.Table, len(s.partitions), len(s.all), len(s.files), s.listed), nil
}

// Bytes is the size of the files that are read.
func (s *selection) Bytes() (bytes int64) {
	for _, file := range s.files {
		bytes += file.Size
	}
	return bytes
}

// Sources implements query.ExternalSource.
func (r *Reading) Sources(ctx context.Context, inputs *engine.Inputs, want query.Want) ([]string, error) {
	s, err := r.choose(ctx, want)
	if err != nil {
		return nil, err
	}
	r.note(s)
	s.meter(inputs.Meter)
	return s.sources(ctx, inputs)
}

func (s *selection) meter(count func(rows int)) {
	for i := 0; count != nil && s.Rows == 0 && i < len(s.files); i++ {
		count(int(s.rowsOf(s.files[i])))
	}
}

func (s *selection) sources(ctx context.Context, inputs *engine.Inputs) ([]string, error) {
	inputs.Tables = append(inputs.Tables, s)
	outputs := s.outputsOf(s.Scan.Ordinals)
	names, scanner := namesOf(outputs), s.catalog.Scanner
	sources, files := scan.FromCopy(ctx, scanner, inputs, s.id, names, s.files, nil, func(file *File) string { return file.key })
	if sources != nil {
		sources[0] = fmt.Sprintf("(SELECT %s FROM %s)", strings.Join(append(names, "true"), ", "), sources[0])
	}
	read := &reader{Table: s.Table, ctx: ctx, inputs: inputs, pruner: s.pruner}
	more, err := read.sources(files, outputs)
	if err != nil {
		return nil, err
	}
	if len(read.noted) > 0 && s.Rows == 0 {
		scanner.Note(s.id, names, read.noted)
	}
	if sources = append(sources, more...); sources == nil {
		sources = []string{read.union(nil, outputs)}
	}
	return sources, nil
}

func (r *Reading) note(s *selection) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.visited == nil {
		r.visited = map[string]bool{}
	}
	for _, p := range s.partitions {
		// A look at the first rows says nothing about what is in demand.
		if p.used.Store(true); s.Rows == 0 {
			r.visited[p.Name] = true
		}
	}
}

// output is a column of a source: a field, a value for each file, or else each row's position in its file.
type output struct {
	name     string
	of       types.Type
	field    *field
	constant func(*File) types.Value
}

func (t *Table) outputsOf(ordinals []int) (outputs []output) {
	for _, f := range scan.Pick(t.fields, ordinals) {
		outputs = append(outputs, output{name: f.stored, of: f.of, field: f})
	}
	return outputs
}

func namesOf(outputs []output) (names []string) {
	for _, o := range outputs {
		names = append(names, o.name)
	}
	return slices.Clip(names)
}

func typesOf(outputs []output) (kinds []types.Type) {
	for _, o := range outputs {
		kinds = append(kinds, o.of)
	}
	return slices.Clip(kinds)
}

// absent returns the output's value in a file that does not store it.
func (o output) absent(file *File) types.Value {
	if o.field == nil {
		return o.constant(file)
	}
	if value, constant := file.partition.constant(o.field); constant {
		return value
	}
	return o.field.missing
}

// reader spells sources, each of which has some outputs and then a constant.
type reader struct {
	*Table
	ctx    context.Context
	inputs *engine.Inputs
	// pruner, if set, leaves out row groups.
	pruner *pruner
	// noted has the rows that are read of each file.
	noted []scan.File
}

func (r *reader) sources(files []*File, outputs []output) ([]string, error) {
	var texts, plain, deleted []*File
	for _, file := range files {
		switch {
		case file.text != nil:
			texts = append(texts, file)
		case file.deletes != nil:
			deleted = append(deleted, file)
		default:
			plain = append(plain, file)
		}
	}
	sources, err := r.parquet(plain, outputs)
	if err == nil && deleted != nil {
		var kept string
		if kept, err = r.withoutDeleted(deleted, outputs); kept != "" {
			sources = append(sources, kept)
		}
	}
	return append(sources, r.texts(texts, outputs)...), err
}

// union returns one source for any number of them, in which the outputs have their names.
func (r *reader) union(sources []string, outputs []output) string {
	if sources == nil {
		sources = []string{r.inputs.Relation(append(typesOf(outputs), types.Of(types.Boolean)), 0, nil)}
	}
	return fmt.Sprintf("(FROM %s AS united(%s))", query.Union(sources), strings.Join(append(namesOf(outputs), "constant"), ", "))
}
