package scan

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/types"
)

// native is a copy of some columns of some of a table's files in the executor's own format, which scans over twice as fast. It is an entry of the cache.
type native struct {
	name string
	// Files has the number, from 1, by which each key's rows are marked. Columns has their names.
	Files   map[string]int
	Columns []string
	// attached is true from the first use to the eviction.
	attached atomic.Bool
}

// Table is one of which a copy can be made.
type Table struct {
	// ID is made of letters and digits.
	ID      string
	Files   []File
	Columns []Column
	// Sizes estimates what some columns of each of some files take in a copy. Both are given by their places.
	Sizes func(ctx context.Context, files, columns []int) ([]int64, error)
	// Select returns a query of those, in which each row starts with the number of its file: first for the first one, and so on.
	Select func(ctx context.Context, inputs *engine.Inputs, files, columns []int, first int) (string, error)
	// Batch is how many files that is given at once.
	Batch int
}

// File has the same rows whenever it has the same Key.
type File struct {
	Key  string
	Rows int64
}

// Column has the same values whenever it has the same Name. Definition follows that in the executor's CREATE TABLE.
type Column struct{ Name, Definition string }

func copyPrefix(table string) string { return "copy_" + table + "_" }

// leaseCopy returns a table's copy, which stays as long as the inputs; nil if it has none.
func (s *Scanner) leaseCopy(ctx context.Context, inputs *engine.Inputs, table string) *native {
	d := s.demand(table)
	d.loading.Lock()
	defer d.loading.Unlock()
	if !d.looked {
		for _, name := range s.Cache.Names(copyPrefix(table)) {
			s.replaceCopy(d, &native{name: name})
		}
		d.looked = true
	}
	if d.copy == nil {
		return nil
	}
	// A query that has ended must not be taken for a copy that is gone.
	ctx, n := context.WithoutCancel(ctx), d.copy
	lease := s.Cache.Find(ctx, n.name)
	if lease == nil {
		d.copy = nil
		return nil
	}
	if inputs.Defer(lease.Release); n.attached.Load() {
		return n
	}
	lease.OnEviction(func() { n.attached.Store(false); s.detach(n) })
	err := s.Engine.Exec(ctx, fmt.Sprintf("ATTACH IF NOT EXISTS %s AS %s (TYPE duckdb, READ_ONLY)", engine.Quote(lease.Path), n.name))
	if err == nil {
		err = s.Engine.Each(ctx, "FROM "+n.name+".contents", []types.Type{types.Of(types.Varchar)}, func(row types.Row) error {
			return json.Unmarshal([]byte(row[0].Str), n)
		})
	}
	if n.attached.Store(err == nil); err != nil {
		s.Logger.Warn("a copy in the cache cannot be read, and is dropped", "cause", err)
		s.replaceCopy(d, nil)
	}
	return d.copy
}

func (s *Scanner) detach(n *native) {
	if err := s.Engine.Exec(context.Background(), "DETACH DATABASE IF EXISTS "+n.name); err != nil {
		s.Logger.Warn("a copy in the cache stays open", "cause", err)
	}
}

func (s *Scanner) replaceCopy(d *demand, next *native) {
	if d.copy != nil {
		s.Cache.Remove(d.copy.name)
	}
	d.copy = next
}

// Forget drops a table's copy, and what is known of the demand for it.
func (s *Scanner) Forget(table string) {
	s.mutex.Lock()
	delete(s.demands, table)
	s.mutex.Unlock()
	for _, name := range s.Cache.Names(copyPrefix(table)) {
		s.Cache.Remove(name)
	}
}

// FromCopy returns a source of some columns for the wanted files that a table's copy has, and the others.
// The source may have the rows of any of the harmless files too.
func FromCopy[F any](ctx context.Context, s *Scanner, inputs *engine.Inputs, table string, columns []string, wanted, harmless []F, key func(F) string) ([]string, []F) {
	n := s.leaseCopy(ctx, inputs, table)
	if n == nil || slices.ContainsFunc(columns, func(name string) bool { return !slices.Contains(n.Columns, name) }) {
		return nil, wanted
	}
	var others []F
	allowed, first, last := make([]bool, len(n.Files)+1), math.MaxInt, 0
	for _, file := range wanted {
		if number := n.Files[key(file)]; number == 0 {
			others = append(others, file)
		} else {
			allowed[number], first, last = true, min(first, number), max(last, number)
		}
	}
	if last == 0 {
		return nil, wanted
	}
	for _, file := range harmless {
		allowed[n.Files[key(file)]] = true
	}
	if !slices.Contains(allowed[1:], false) {
		return []string{n.name + ".versions"}, others
	}
	condition, unwanted := fmt.Sprintf("file BETWEEN %d AND %d", first, last), []string(nil)
	for number := first; number < last; number++ {
		if !allowed[number] {
			unwanted = append(unwanted, fmt.Sprint(number))
		}
	}
	if unwanted != nil {
		condition += " AND file NOT IN (" + strings.Join(unwanted, ", ") + ")"
	}
	return []string{"(FROM " + n.name + ".versions WHERE " + condition + ")"}, others
}

// build makes a table's next copy, of about so many bytes.
func (s *Scanner) build(ctx context.Context, table *Table, files, columns []int, bytes int64) error {
	n, definitions := &native{name: copyPrefix(table.ID) + rand.Text(), Files: map[string]int{}}, []string{"file INTEGER"}
	for i, at := range files {
		n.Files[table.Files[at].Key] = i + 1
	}
	for _, at := range columns {
		column := table.Columns[at]
		n.Columns, definitions = append(n.Columns, column.Name), append(definitions, column.Name+" "+column.Definition)
	}
	contents, _ := json.Marshal(n) // strings and numbers cannot fail
	lease, err := s.Cache.Add(ctx, n.name, bytes, func(path string) error {
		defer s.detach(n)
		return s.Space.WhileRoom(ctx, func(ctx context.Context) error {
			err := s.Engine.Exec(ctx, fmt.Sprintf(`ATTACH %s AS %s (TYPE duckdb, RECOVERY_MODE 'no_wal_writes');
				CREATE TABLE %[2]s.versions (%[3]s); CREATE TABLE %[2]s.contents AS SELECT %[4]s`,
				engine.Quote(path), n.name, strings.Join(definitions, ", "), engine.Quote(string(contents))))
			for at := 0; at < len(files) && err == nil; at += table.Batch {
				err = s.insert(ctx, n, table, files[at:min(at+table.Batch, len(files))], columns, at+1)
			}
			if err != nil {
				return err
			}
			return s.Engine.Exec(ctx, "CHECKPOINT "+n.name)
		})
	})
	if err != nil {
		return err
	}
	lease.Release()
	d := s.demand(table.ID)
	d.loading.Lock()
	defer d.loading.Unlock()
	s.replaceCopy(d, n)
	return nil
}

func (s *Scanner) insert(ctx context.Context, n *native, table *Table, files, columns []int, first int) error {
	var inputs engine.Inputs
	defer inputs.Release()
	query, err := table.Select(ctx, &inputs, files, columns, first)
	if err != nil {
		return err
	}
	return s.Engine.ExecLong(ctx, fmt.Sprintf("INSERT INTO %s.versions %s", n.name, query))
}
