package session

import (
	"errors"
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	// optimisticAttempts is how often a small autocommit statement may lose a conflict before it takes the table's turn.
	optimisticAttempts = 3
	// largeFileShare is how much more memory rows take than Parquet does, at the least.
	largeFileShare = 8
)

var errTooMany = errors.New("too many rows to hold in memory")

// write is an INSERT, UPDATE or DELETE.
type write struct {
	verb   string
	table  *catalog.Table
	source plan.Node
	// chooses is set if each source row starts with the id and columns of a stored row.
	chooses bool
	// produces is set if each source row ends with the columns of a new row.
	produces bool
	keep     []int
}

func writeOf(statement plan.Statement) write {
	switch s := statement.(type) {
	case *plan.Insert:
		return write{verb: "insert into", table: s.Table, source: s.Source, produces: true, keep: s.Keep}
	case *plan.Update:
		return write{verb: "update", table: s.Table, source: s.Source, chooses: true, produces: true}
	}
	s := statement.(*plan.Delete)
	return write{verb: "delete from", table: s.Table, source: s.Source, chooses: true}
}

// blind reports whether what the statement writes is the same whatever its table holds.
func (w write) blind() bool {
	return len(w.keep) == 0 && !plan.Any(w.source, func(scan *plan.Scan) bool { return scan.Table.ID == w.table.ID })
}

// write runs a statement and, if it is its own transaction, commits it. Such a statement never fails on a conflict.
func (r *run) write(bound plan.Statement) (int64, error) {
	for attempt := 1; ; attempt++ {
		w := writeOf(bound)
		affected, large, err := r.attempt(w)
		if err != nil || !r.alone() {
			return affected, err
		}
		transaction := r.transaction
		r.transaction, transaction.Blind = nil, w.blind()
		if err = transaction.Commit(r.ctx); !fault.Is(err, fault.Conflict) {
			return affected, err
		}
		if r.end(); large || attempt >= optimisticAttempts {
			r.transaction = r.service.Store.BeginAlone(w.table.ID)
		} else {
			r.transaction = r.service.Store.Begin()
		}
		if bound, err = r.bind(); err != nil {
			return 0, err
		}
	}
}

// attempt writes row by row, and starts again as a load if the rows turn out to be too many.
func (r *run) attempt(w write) (affected int64, large bool, err error) {
	large = len(w.keep) > 0 && !r.transaction.CanGet(w.table) || plan.Any(w.source, func(files *plan.Files) bool {
		return files.Bytes*largeFileShare > r.service.Store.Limits.RecordBytes
	})
	if !large {
		err = r.transaction.Write(w.table.ID, func(writer *txn.Writer) (err error) {
			affected, err = r.writeRows(w, writer)
			return err
		})
		if large = errors.Is(err, errTooMany); !large {
			return affected, false, err
		}
	}
	err = r.transaction.Write(w.table.ID, func(writer *txn.Writer) (err error) {
		affected, err = r.load(w, writer)
		return err
	})
	return affected, true, err
}

func (r *run) writeRows(w write, writer *txn.Writer) (affected int64, err error) {
	source, err := r.choosePaths(w.source)
	if err != nil {
		return 0, err
	}
	width := len(w.table.Columns)
	err = r.runner().Each(r.ctx, source, func(row types.Row) error {
		switch affected++; {
		case writer.Full():
			return errTooMany
		case !w.chooses:
			return writer.Put(row, w.keep)
		case w.produces:
			writer.Replace(row[0].Int(), row[1:1+width], row[1+width:])
		default:
			writer.Replace(row[0].Int(), row[1:], nil)
		}
		return nil
	})
	return affected, err
}

func (r *run) load(w write, writer *txn.Writer) (int64, error) {
	source := w.source
	if len(w.keep) > 0 {
		var err error
		if source, err = keepingStored(w); err != nil {
			return 0, err
		}
	}
	columns := plan.Exprs(source.Columns())
	exprs := []plan.Expr{&plan.Literal{Of: types.Of(types.BigInt), Value: types.NewInt(0)}}
	if w.chooses {
		exprs[0] = columns[0]
	}
	// The paths are chosen only once the writer has staged its rows, which changes their ids.
	spell := func(inputs *engine.Inputs) (string, error) {
		root, err := r.choosePaths(plan.NewProject(source, exprs...))
		if err != nil {
			return "", err
		}
		return r.runner().SQL(r.ctx, inputs, root)
	}
	if !w.produces {
		return writer.Remove(r.ctx, spell)
	}
	exprs = append(exprs, columns[len(columns)-len(w.table.Columns):]...)
	return writer.Load(r.ctx, spell)
}

// keepingStored returns an INSERT's rows, in order, with the stored values in the columns that it does not name.
func keepingStored(w write) (plan.Node, error) {
	given := w.source.Columns()
	source := &plan.Ordered{Input: w.source, Number: &plan.Column{Of: types.Of(types.BigInt)}}
	stored := &plan.Scan{Table: w.table, Ordinals: slices.Concat(w.table.Key, w.keep)}
	exprs := plan.Exprs(given)
	var conditions []plan.Expr
	for i, ordinal := range stored.Ordinals {
		column := &plan.Column{Of: given[ordinal].Of}
		stored.Output = append(stored.Output, column)
		if i < len(w.table.Key) {
			conditions = append(conditions, function.Equal(given[ordinal], column))
			continue
		}
		var err error
		value := function.If(function.IsNull(stored.Output[0]), given[ordinal], column)
		if exprs[ordinal], err = function.Assign(value, &w.table.Columns[ordinal]); err != nil {
			return nil, err
		}
	}
	joined := &plan.Join{Kind: plan.LeftJoin, Left: source, Right: stored, On: function.And(conditions...)}
	rows := plan.NewProject(joined, append(exprs, source.Number)...)
	sorted := &plan.Sort{Input: rows, Keys: []plan.SortKey{{Expr: rows.Output[len(given)]}}}
	return plan.Pick(sorted, rows.Output[:len(given)]), nil
}
