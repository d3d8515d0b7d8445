package session

import (
	"math"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// Column is a column of a result.
type Column struct {
	Name   string
	Type   types.Type
	Origin plan.Origin
}

// Result is what a statement gives: rows if it has Columns, and otherwise a count. It must be closed.
type Result struct {
	Columns []Column
	// Affected counts the rows that were written.
	Affected int64
	// Number is the first that AUTO_INCREMENT gave them, or else the last that they brought along.
	Number int64
	// Load is set after an INSERT into a table in StarRocks' style.
	Load *Load

	rows query.Rows
	run  *run
}

// Load is an INSERT as StarRocks reports it.
type Load struct {
	Label string
	// Commit is 0 inside a transaction.
	Commit uint64
}

func columnsOf(q *plan.Query) []Column {
	columns := make([]Column, len(q.Names))
	for i, column := range q.Root.Columns() {
		if columns[i] = (Column{Name: q.Names[i], Type: column.Of}); q.Origins != nil {
			columns[i].Origin = q.Origins[i]
		}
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
				rows, err = nil, errNotFinite
			}
		}
	}
	r.run.entry.Rows, r.run.failure = r.run.entry.Rows+int64(len(rows)), r.run.explainEnd(err)
	return rows, r.run.failure
}

// Close ends the statement.
func (r *Result) Close() {
	if r.rows != nil {
		r.rows.Close()
		r.run.finish()
		r.rows = nil
	}
}

var errNotFinite = fault.New(fault.OutOfRange, "a computed value is out of the range of its type, or a file has a NaN or an infinity")
