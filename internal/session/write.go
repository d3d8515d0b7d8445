package session

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	// optimisticAttempts is how often a small autocommit statement may lose a conflict before it takes the table's turn.
	optimisticAttempts = 3
	// largeFileShare is how much more memory rows take than Parquet does, at the least.
	largeFileShare = 8
)

var errAnotherWay = errors.New("the rows cannot be written in this way")

func verbOf(w *plan.Write) string {
	switch {
	case !w.Chooses:
		return "insert into"
	case w.Produces:
		return "update"
	}
	return "delete from"
}

// isBlind reports whether what a statement writes is the same whatever its table holds.
func isBlind(w *plan.Write) bool {
	return w.Merge == nil && !plan.Any(w.Source, func(scan *plan.Scan) bool { return scan.Table.ID == w.Table.ID })
}

// write runs a statement and, if it is its own transaction, commits it. Such a statement never fails on a conflict.
func (r *run) write(w *plan.Write, rebind func() (*plan.Write, error)) (*Result, error) {
	if err := r.checkLabel(w); err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		affected, large, err := r.attempt(w)
		if err == nil && r.marks != nil {
			r.transaction.Mark(w.Table.ID, r.marks()...)
		}
		if err != nil && !w.Chooses {
			return nil, w.Table.RowError(err)
		}
		if err != nil || !r.alone() {
			return r.written(w, affected, 0), err
		}
		transaction := r.transaction
		r.transaction, transaction.Blind, transaction.Receipt = nil, isBlind(w), r.receiptFor(affected, cmp.Or(r.numbers.first(), r.numbers.given))
		if r.statement.alongside != nil {
			transaction.Definition, transaction.Guard = r.statement.alongside(), func(commit func() error) error { return commit() }
		}
		if err = transaction.Commit(r.ctx); err == nil {
			return r.written(w, affected, transaction.Committed), nil
		} else if !fault.Is(err, fault.Conflict) {
			return nil, err
		}
		if r.end(); large || attempt >= optimisticAttempts {
			r.transaction = r.service.Store.BeginAlone(w.Table.ID)
		} else {
			r.transaction = r.service.Store.Begin()
		}
		if w, err = rebind(); err != nil {
			return nil, err
		}
	}
}

// checkLabel has an INSERT commit with its label, if it has one. The commit checks it again.
func (r *run) checkLabel(w *plan.Write) error {
	if w.Label == "" {
		return nil
	}
	label := load.Label{Database: r.transaction.Snapshot().Catalog.Databases[w.Table.Database].ID, Name: w.Label}
	state, err := r.service.Loads.State(label)
	if err == nil && state != load.Unknown && state != load.Aborted {
		err = label.Taken()
	}
	r.marks = func() []commitlog.Mark { return []commitlog.Mark{label.Mark()} }
	return cmp.Or(label.Check(), err)
}

// written reports a write. commit is 0 if that is yet to come.
func (r *run) written(w *plan.Write, affected int64, commit uint64) *Result {
	r.lastNumber = cmp.Or(r.numbers.first(), r.lastNumber)
	result := &Result{Affected: affected, Number: cmp.Or(r.numbers.first(), r.numbers.given)}
	if !w.Chooses && !w.Table.MySQL {
		result.Load = &Load{Label: w.Label, Commit: commit}
	}
	return result
}

// attempt writes row by row, and starts again as a load if the rows turn out to be too many.
// A load that merges first hopes that no key comes twice.
func (r *run) attempt(w *plan.Write) (affected int64, large bool, err error) {
	if w, large, err = r.offloadWrite(w); err != nil {
		return 0, false, err
	}
	ways := []func(*plan.Write, *txn.Writer) (int64, error){r.writeRows, r.load}
	if w.Merge != nil {
		if ways = append(ways[:1], r.mergeDistinct, r.mergeSorted); w.Merge.Deletes != nil {
			ways = slices.Delete(ways, 1, 2)
		}
	}
	way, warnings := 0, r.warnings
	if large || w.Merge != nil && !r.transaction.CanGet(w.Table) || plan.Any(w.Source, r.isLarge) {
		way++
	}
	for ; ; way++ {
		r.numbers.restart()
		err = r.transaction.Write(r.ctx, w.Table.ID, func(writer *txn.Writer) (err error) {
			affected, err = ways[way](w, writer)
			return err
		})
		if !errors.Is(err, errAnotherWay) {
			return affected, way > 0, err
		}
		r.warnings = warnings
	}
}

func (r *run) isLarge(node plan.Node) bool {
	switch n := node.(type) {
	case *plan.Files:
		return n.Bytes*largeFileShare > r.service.Store.Limits.RecordBytes
	case *query.Relation:
		return n.Large
	case *plan.External:
		return true
	}
	return false
}

func (r *run) writeRows(w *plan.Write, writer *txn.Writer) (affected int64, err error) {
	source, err := r.choosePaths(w.Source)
	if err != nil {
		return 0, err
	}
	width, merger := len(w.Table.Columns), r.newMerger(w)
	err = r.runner().Each(r.ctx, source, func(row types.Row) error {
		switch affected++; {
		case writer.Full():
			return errAnotherWay
		case merger != nil && w.Merge.Deletes != nil && row[width].True():
			merger.affected++
			return writer.Delete(row)
		case merger != nil:
			row = row[:width]
			return writer.Merge(row, func(stored types.Row) (types.Row, error) { return merger.merge(stored, row) })
		case !w.Chooses:
			return writer.Put(row)
		case w.Produces:
			writer.Replace(row[0].Int(), row[1:1+width], row[1+width:])
		default:
			writer.Replace(row[0].Int(), row[1:], nil)
		}
		return nil
	})
	if merger != nil {
		affected = merger.affected
	}
	return affected, err
}

func (r *run) load(w *plan.Write, writer *txn.Writer) (int64, error) {
	source := clustered(w)
	columns := plan.Exprs(source.Columns())
	exprs := []plan.Expr{noRow}
	if w.Chooses {
		exprs[0] = columns[0]
	}
	if !w.Produces {
		return writer.Remove(r.ctx, r.spelling(source, exprs))
	}
	return writer.Load(r.ctx, r.spelling(source, append(exprs, columns[len(columns)-len(w.Table.Columns):]...)))
}

// noRow is the id of the row that a new one replaces, where that is left to its key.
var noRow = &plan.Literal{Of: types.Of(types.BigInt), Value: types.NewInt(0)}

// spelling returns the query of a load. Its paths are chosen only once the writer has staged its rows, which changes their ids.
func (r *run) spelling(source plan.Node, exprs []plan.Expr) txn.Source {
	return func(_ context.Context, inputs *engine.Inputs) (string, error) {
		root, err := r.choosePaths(plan.NewProject(source, exprs...))
		if err != nil {
			return "", err
		}
		return r.runner().SQL(r.ctx, inputs, root)
	}
}

// clustered sorts a load's rows by partition and sort key, so that a scan can skip the blocks that it does not need.
// The rows of one key stay together and in order, as the last of them counts.
func clustered(w *plan.Write) plan.Node {
	if w.Partition == nil && w.Order == nil {
		return w.Source
	}
	given, source, keys := w.Source.Columns(), w.Source, slices.Concat(w.Partition, w.Order)
	if w.Table.Keyed() {
		numbered := numbered(source)
		window := &plan.Window{Input: numbered}
		last := plan.WindowMeasure{Sort: []plan.SortKey{{Expr: numbered.Number, Descending: true}}}
		for _, ordinal := range w.Table.Key {
			last.Partition = append(last.Partition, given[ordinal])
		}
		for _, e := range w.Order {
			last.Measure = plan.Measure{Primitive: "first_value", Arg: e}
			window.Measures, window.Output = append(window.Measures, last), append(window.Output, plan.NewColumn(e))
		}
		source, keys = window, slices.Concat(w.Partition, plan.Exprs(window.Output), []plan.Expr{numbered.Number})
	}
	sorted := sortedBy(source, plan.Exprs(given), keys)
	return plan.Pick(sorted, sorted.Columns()[:len(given)])
}

func numbered(source plan.Node) *plan.Ordered {
	return &plan.Ordered{Input: source, Number: &plan.Column{Of: types.Of(types.BigInt)}}
}

// sortedBy returns some values of a relation, and then the keys that they are sorted by.
func sortedBy(input plan.Node, values, keys []plan.Expr) *plan.Sort {
	project := plan.NewProject(input, slices.Concat(values, keys)...)
	sorted := &plan.Sort{Input: project}
	for _, key := range project.Output[len(values):] {
		sorted.Keys = append(sorted.Keys, plan.SortKey{Expr: key, NullsFirst: true})
	}
	return sorted
}
