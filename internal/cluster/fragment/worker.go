package fragment

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/cluster/exchange"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/lake"
	"github.com/freshetdb/freshet/internal/sql/emit"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// Worker runs the tasks of a node.
type Worker struct {
	Engine   *engine.Engine
	Exchange *exchange.Exchange
	Cold     *lake.Shares
	External *external.Shares
	// A server has Hot in the place of those two.
	Hot func(context.Context, *engine.Inputs, txn.Part) (string, error)
	// Started counts the tasks so far, and Running those whose outputs have not been let go.
	Started, Running atomic.Int64

	// computing has the context.CancelCauseFunc of each task that uses the executor.
	computing sync.Map
}

// Handle is the cluster.Handler of RunKind.
func (w *Worker) Handle(ctx context.Context, read func(any) error, send cluster.Send) error {
	w.Started.Add(1)
	w.Running.Add(1)
	defer w.Running.Add(-1)
	start, task := time.Now(), &Task{}
	if err := read(task); err != nil {
		return err
	}
	visit := &cache.Visit{Ahead: task.Ahead}
	output, err := w.run(cache.WithVisit(ctx, visit), task)
	if err != nil {
		return err
	}
	defer output.Close()
	report, _ := json.Marshal(Report{output.Counts, time.Since(start), visit.Found.Load(), visit.Fetched.Load()}) // numbers cannot fail
	if err := send(&flight.FlightData{AppMetadata: report}); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}

// Shed cancels the tasks that use the executor, and returns how many there were.
func (w *Worker) Shed(cause error) (count int) {
	for _, cancel := range w.computing.Range {
		cancel.(context.CancelCauseFunc)(cause)
		count++
	}
	return count
}

func (w *Worker) run(ctx context.Context, task *Task) (output *exchange.Output, err error) {
	// The executor's threads may be waiting for a feed, so the context ends before the inputs do.
	inputs := make([]engine.Inputs, len(task.Leaves)+1)
	for i := range inputs {
		defer inputs[i].Release()
	}
	ctx, cancel := context.WithCancelCause(engine.WithMemory(ctx, task.MemoryBytes))
	defer cancel(nil)
	w.computing.Store(task, cancel)
	defer w.computing.Delete(task)
	sql, err := w.complete(ctx, cancel, task, inputs)
	if err == nil {
		output, err = w.Exchange.Fill(ctx, w.Engine, sql, task.Output)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return output, err
}

// complete fills the gaps of a task's SQL. Each leaf has inputs of its own, and the calls have the last.
func (w *Worker) complete(ctx context.Context, cancel context.CancelCauseFunc, task *Task, inputs []engine.Inputs) (string, error) {
	fillings := map[byte][]string{'L': make([]string, len(task.Leaves))}
	var fetching errgroup.Group
	for i, leaf := range task.Leaves {
		fetching.Go(func() (err error) {
			if fillings['L'][i], err = w.leaf(ctx, &inputs[i], leaf); err != nil {
				cancel(err)
			}
			return err
		})
	}
	if err := fetching.Wait(); err != nil {
		return "", err
	}
	for _, named := range task.Calls {
		call := named.Call()
		if call == nil {
			return "", ErrUnsendable
		}
		compute, parameters := emit.InGo(call)
		sql, err := w.Engine.Call(&inputs[len(task.Leaves)], engine.Call{Compute: compute, Parameters: parameters, Result: call.Of, Volatile: call.Function.Volatile}, nil)
		if fillings['C'] = append(fillings['C'], strings.TrimSuffix(sql, ")")); err != nil {
			return "", err
		}
	}
	pieces := strings.Split(task.SQL, "\x00")
	for i := 1; i < len(pieces); i += 2 {
		number, _ := strconv.Atoi(pieces[i][1:]) // Spell has made it
		pieces[i] = fillings[pieces[i][0]][number]
	}
	return strings.Join(pieces, ""), nil
}

func (w *Worker) leaf(ctx context.Context, inputs *engine.Inputs, leaf Leaf) (_ string, err error) {
	defer fault.Recover(&err)
	switch {
	case leaf.Cold != nil:
		return w.Cold.Source(ctx, inputs, leaf.Cold)
	case leaf.Hot != nil:
		return w.Hot(ctx, inputs, *leaf.Hot)
	case leaf.External != nil:
		return w.External.Source(ctx, inputs, leaf.External)
	}
	return w.Exchange.Table(ctx, inputs, *leaf.Input), nil
}
