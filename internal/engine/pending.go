package engine

import (
	"context"
	"time"

	duckdb "github.com/duckdb/duckdb-go-bindings"
)

// While other threads have all of a statement's tasks, its own rests for a restShare of the time so far, up to longestRest.
const (
	restShare   = 32
	longestRest = 2 * time.Millisecond
)

// ExecLong is Exec for one statement that may take long. The executor's own wait spins, and would take a core from what feeds the statement.
func (e *Engine) ExecLong(ctx context.Context, sql string) error {
	c, err := e.connect(ctx)
	if err != nil {
		return err
	}
	defer c.release()
	e.work(func() { err = c.execResting(sql) })
	return err
}

func (c *connection) execResting(sql string) error {
	statement, result := new(duckdb.PreparedStatement), new(duckdb.Result)
	defer duckdb.DestroyPrepare(statement)
	if duckdb.Prepare(c.raw, sql, statement) == duckdb.StateError {
		return c.failure(duckdb.PrepareError(*statement))
	}
	defer duckdb.DestroyResult(result)
	return c.resting(duckdb.PendingPrepared, *statement, result)
}

// resting runs a statement until its result is ready.
func (c *connection) resting(begin func(duckdb.PreparedStatement, *duckdb.PendingResult) duckdb.State, statement duckdb.PreparedStatement, result *duckdb.Result) error {
	pending := new(duckdb.PendingResult)
	defer duckdb.DestroyPending(pending)
	if begin(statement, pending) == duckdb.StateError {
		return c.failure(duckdb.PendingError(*pending))
	}
	for start, state := time.Now(), duckdb.PendingStateResultNotReady; state != duckdb.PendingStateResultReady; {
		switch state = duckdb.PendingExecuteTask(*pending); state {
		case duckdb.PendingStateError:
			return c.failure(duckdb.PendingError(*pending))
		case duckdb.PendingStateNoTasksAvailable:
			time.Sleep(min(time.Since(start)/restShare, longestRest))
		}
	}
	if duckdb.ExecutePending(*pending, result) == duckdb.StateError {
		return c.failure(duckdb.ResultError(result))
	}
	return nil
}
