// Package load takes the records of a text to the rows of a table: it decodes, maps and checks them, and keeps count.
// It also holds a text until it is loaded, and the labels that keep it from being loaded twice.
package load

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	// blockBytes is how much of a text one worker takes at a time.
	blockBytes = 1 << 20
	// maxAhead blocks keep the workers busy while the executor compresses what it has taken.
	maxAhead = 48
	// A worker has nearRows in the making, which stay in its cache, or farRows if some step needs the executor.
	nearRows, farRows = 64, 4096
)

// Source is a text, which can be read any number of times.
type Source struct {
	Blocks iter.Seq2[format.Block, error]
	// Bytes is its size, as far as that is known.
	Bytes int64
}

// ErrDeletes ends a pass whose rows were to have no deletes among them.
var ErrDeletes = errors.New("the rows have deletes")

// Pipeline is one load's way from its text to rows.
type Pipeline struct {
	*plan.Load
	Format *format.Options
	Source Source
	// Lenient makes NULL of a field that does not convert. Exact rejects one that would lose something in a type that was guessed.
	Lenient, Exact bool
	// Tolerance is the share of the rows that may be rejected.
	Tolerance float64
	// Deletes gives the rows one more column, which says whether they are deletes.
	Deletes bool
	// AheadBytes is how much of the text may be made into rows before the executor asks.
	AheadBytes int64
	// Constants, if set, gives the values of the last places of the rows of a block.
	Constants func(*format.Block) types.Row
	// Execute computes an expression over some rows with the executor.
	Execute func(plan.Node) ([]types.Row, error)

	// Report is that of the last pass, and failure what ended it.
	Report  Report
	failure error
}

// Output returns new columns for the rows.
func (p *Pipeline) Output() (output []*plan.Column) {
	for _, column := range p.Working[:len(p.Table.Columns)] {
		output = append(output, plan.NewColumn(column))
	}
	if p.Deletes {
		output = append(output, &plan.Column{Name: plan.Operation, Of: types.Of(types.Boolean)})
	}
	return output
}

// Failure returns what ended the last pass early; nil if nothing did.
func (p *Pipeline) Failure() error { return p.failure }

// Rows makes all the rows at once, in memory. It sets Deletes if there are any.
func (p *Pipeline) Rows() (*plan.Rows, error) {
	p.Report, p.Deletes = Report{}, true
	w, err := p.newWorker()
	if err != nil {
		return nil, err
	}
	var all []types.Row
	w.keeps, w.emit = true, func(rows []types.Row) { all = append(all, rows...) }
	for block, err := range p.Source.Blocks {
		if err == nil {
			err = w.read(&block)
		}
		if err != nil {
			return nil, err
		}
	}
	err = w.flush()
	p.Report, p.Deletes = w.report, w.sawDelete
	rows := &plan.Rows{Output: p.Output(), Rows: all, Origin: "the loaded text"}
	for i, row := range all {
		all[i] = row[:len(rows.Output)]
	}
	return rows, cmp.Or(err, p.Report.check(p.Tolerance))
}

// Check makes a pass that keeps no row.
func (p *Pipeline) Check(ctx context.Context, workers int) error {
	p.Deletes = true
	f := p.open(ctx, workers, nil, nil)
	defer f.Close()
	_, err := f.Next()
	return err
}

// Spell returns a table expression of some places of the rows, which so many workers make while the executor reads it.
func (p *Pipeline) Spell(ctx context.Context, inputs *engine.Inputs, workers int, output []*plan.Column, places []int) string {
	const rowBytes = 100
	// A relation needs a column.
	schema := plan.Types(output)
	if len(output) == 0 {
		schema, places = []types.Type{p.Working[0].Of}, []int{0}
	}
	return inputs.Feed(schema, int(p.Source.Bytes/rowBytes)+1, func() engine.Feed { return p.open(ctx, workers, schema, places) })
}
