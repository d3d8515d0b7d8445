package session

import (
	"math"

	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Column is a column of a result.
type Column struct {
	Name string
	Type types.Type
}

// Result is what a statement gives: rows if it has Columns, and otherwise a count. It must be closed.
type Result struct {
	Columns []Column
	// Affected counts the rows that were written.
	Affected int64

	rows query.Rows
	run  *run
}

func columnsOf(q *plan.Query) []Column {
	columns := make([]Column, len(q.Names))
	for i, column := range q.Root.Columns() {
		columns[i] = Column{q.Names[i], column.Of}
	}
	return columns
}

// Next returns more rows, which are valid until the next call; none at the end.
func (r *Result) Next() ([]types.Row, error) {
	if r.rows == nil {
		return nil, nil
	}
	rows, err := r.rows.Next()
	// Floating-point overflow leaves an infinity, or what comes of one, which no client can take.
	for i, column := range r.Columns {
		for at := 0; column.Type.IsFloat() && at < len(rows); at++ {
			if f := rows[at][i].Float(); math.IsInf(f, 0) || math.IsNaN(f) {
				return nil, function.ErrOverflow
			}
		}
	}
	return rows, err
}

// Close ends the statement.
func (r *Result) Close() {
	if r.rows != nil {
		r.rows.Close()
		r.run.end()
		r.rows = nil
	}
}
