package load

import (
	"cmp"
	"context"
	"sync"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/types"
)

// feed is one pass over a text. One goroutine cuts it into blocks, workers make batches of those, and Next takes the results in order.
type feed struct {
	*Pipeline
	ctx     context.Context
	stop    context.CancelFunc
	working sync.WaitGroup
	results chan *result
	current []*engine.Batch
	report  Report
}

// result is what has become of a block, once done is closed.
type result struct {
	block   format.Block
	done    chan struct{}
	batches []*engine.Batch
	report  Report
	err     error
}

// open starts a pass. Without a schema it makes no batches; without places they have the first of each row.
func (p *Pipeline) open(ctx context.Context, workers int, schema []types.Type, places []int) *feed {
	f := &feed{Pipeline: p, results: make(chan *result, max(2*workers, int(min(p.AheadBytes/blockBytes, maxAhead))))}
	f.ctx, f.stop = context.WithCancel(ctx)
	jobs := make(chan *result, workers)
	f.working.Go(func() { f.cut(jobs) })
	for range workers {
		f.working.Go(func() { f.work(jobs, schema, places) })
	}
	return f
}

func (f *feed) cut(jobs chan<- *result) {
	defer close(f.results)
	defer close(jobs)
	for block, err := range f.Source.Blocks {
		next := &result{block: block, done: make(chan struct{}), err: err}
		select {
		case f.results <- next:
			jobs <- next
		case <-f.ctx.Done():
			return
		}
	}
}

func (f *feed) work(jobs <-chan *result, schema []types.Type, places []int) {
	w, unmade := f.newWorker()
	for job := range jobs {
		if job.err = cmp.Or(job.err, unmade, f.ctx.Err()); job.err == nil {
			job.err = job.make(w, schema, places)
		}
		job.block = format.Block{}
		close(job.done)
	}
}

func (r *result) make(w *worker, schema []types.Type, places []int) (err error) {
	defer fault.Recover(&err)
	var picked []types.Row
	w.report, w.emit = Report{}, func(rows []types.Row) {
		if places != nil && len(rows) > 0 {
			if len(picked) < len(rows) {
				picked = types.NewRows(len(rows), len(places))
			}
			for i, row := range rows {
				for to, from := range places {
					picked[i][to] = row[from]
				}
			}
			rows = picked[:len(rows)]
		}
		if last := len(r.batches) - 1; last >= 0 {
			rows = r.batches[last].Append(rows)
		}
		for schema != nil && len(rows) > 0 {
			r.batches = append(r.batches, engine.NewBatch(schema))
			rows = r.batches[len(r.batches)-1].Append(rows)
		}
	}
	if err = w.read(&r.block); err == nil {
		err = w.flush()
	}
	r.report = w.report
	return err
}

// Next implements engine.Feed.
func (f *feed) Next() (*engine.Batch, error) {
	for len(f.current) == 0 {
		next, more := <-f.results
		if !more {
			return nil, f.end(cmp.Or(f.ctx.Err(), f.report.check(f.Tolerance)))
		}
		<-next.done
		f.report.add(&next.report)
		if f.current = next.batches; next.err != nil {
			return nil, f.end(next.err)
		}
		// Once the load is bound to fail, the rest is read only for its report. A query may never ask for more.
		if f.Tolerance == 0 && f.report.Rejected > 0 {
			if closeAll(f.current); f.Exact {
				f.current = nil
				return nil, f.end(f.report.check(0))
			}
			f.current = nil
		}
	}
	batch := f.current[0]
	f.current = f.current[1:]
	return batch, nil
}

func (f *feed) end(err error) error {
	// The passes of a query may run side by side, and nothing asks for their reports.
	if !f.Exact {
		f.Report, f.failure = f.report, err
	}
	return err
}

func closeAll(batches []*engine.Batch) {
	for _, batch := range batches {
		batch.Close()
	}
}

// Close implements engine.Feed.
func (f *feed) Close() {
	f.stop()
	f.working.Wait()
	closeAll(f.current)
	for unread := range f.results {
		closeAll(unread.batches)
	}
}
