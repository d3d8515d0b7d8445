package engine

import (
	"fmt"
	"runtime/cgo"
	"slices"
	"strings"
	"sync"

	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/types"
)

// Inputs lends Go values to SQL. Each method returns the SQL that reaches its
// value, which is valid until Release. The zero value is ready to use.
type Inputs struct {
	handles  []cgo.Handle
	fed      []*relation
	deferred []func()
	sets     map[rowid.Identity]cgo.Handle

	// Tables has each stored one that the SQL reads.
	Tables []interface{ Bytes() int64 }
	// Meter, if set, is told how many rows each test of membership takes, by many threads.
	Meter func(rows int)
	// Optimistic lets SQL rest on assumptions, which Query checks once it has fixed its view.
	Optimistic  bool
	assumptions []func() bool
}

// Assume reports whether SQL may take for granted something that is true now and,
// once false, stays false.
func (in *Inputs) Assume(holds func() bool) bool {
	if !in.Optimistic || !holds() {
		return false
	}
	in.assumptions = append(in.assumptions, holds)
	return true
}

func (in *Inputs) held() bool {
	return in == nil || !slices.ContainsFunc(in.assumptions, func(holds func() bool) bool { return !holds() })
}

func (in *Inputs) lend(value any) cgo.Handle {
	handle := cgo.NewHandle(value)
	in.handles = append(in.handles, handle)
	return handle
}

// compression is how many times its stored size a table may take in a sort.
const compression = 16

// Outgrow reports whether the rows of the Tables may not fit the engine's memory.
func (in *Inputs) Outgrow(e *Engine) bool {
	var bytes int64
	for _, table := range in.Tables {
		bytes += table.Bytes()
	}
	return bytes*compression > e.memoryBytes
}

// Gathered returns a query's rows as a table expression that a large sort can take. A sort
// that is fed by a union cannot start to spill once one of the union's branches has ended.
func Gathered(query string) string {
	return "(WITH gathered AS MATERIALIZED (" + query + ") FROM gathered)"
}

// Defer has Release call a function.
func (in *Inputs) Defer(step func()) { in.deferred = append(in.deferred, step) }

// Release ends every loan. No statement may still use one.
func (in *Inputs) Release() {
	for _, handle := range in.handles {
		handle.Delete()
	}
	for _, source := range in.fed {
		for _, one := range source.passes {
			one.Close()
		}
	}
	for _, step := range in.deferred {
		step()
	}
	*in = Inputs{}
}

type relation struct {
	schema []types.Type
	rows   int
	// It has read or open.
	read func(i int, dst types.Row)
	open func() pass
	// parallel lets many threads fill chunks from one pass.
	parallel bool

	mutex  sync.Mutex
	passes []pass
}

// Relation returns a table of the given number of rows, in order, with columns
// c0, c1 and so on. read fills in row i, and may be called concurrently.
func (in *Inputs) Relation(schema []types.Type, rows int, read func(i int, dst types.Row)) string {
	return fmt.Sprintf("%s(%d)", relationFunction, in.lend(&relation{schema: schema, rows: rows, read: read}))
}

type membership struct {
	rowid.Set
	meter func(rows int)
}

// Member returns a test of whether a BIGINT expression is in a set.
func (in *Inputs) Member(set rowid.Set, id string) string {
	// One set gets one spelling, so that the planner can see that two scans are the same.
	if in.sets[set.Identity()] == 0 {
		if in.sets == nil {
			in.sets = map[rowid.Identity]cgo.Handle{}
		}
		in.sets[set.Identity()] = in.lend(&membership{set, in.Meter})
	}
	return fmt.Sprintf("%s(%d, %s)", memberFunction, in.sets[set.Identity()], id)
}

// Numberer gives new rows their ids.
type Numberer struct {
	// Take hands out consecutive ids and returns the first. Each new row replaces the row whose id is at its place in replaced. It is called concurrently.
	Take func(replaced []int64) int64
	// Tap, if set, gets the rows.
	Tap *Tap
}

// Number returns an expression that gives each row a new id. replaced is a BIGINT expression, and columns lists those for the tap.
func (in *Inputs) Number(numberer Numberer, replaced, columns string) string {
	if numberer.Tap != nil {
		replaced += ", " + columns
	}
	return fmt.Sprintf("%s(%d, %s)", numberFunction, in.lend(numberer), replaced)
}

// Call is a function in Go. The executor calls it concurrently.
type Call struct {
	Compute    func(types.Row) (types.Value, error)
	Parameters []types.Type
	Result     types.Type
	// Volatile is set if it may give another value each time.
	Volatile bool
	// maxBytes bounds one vector of results, which the executor does not always count.
	maxBytes int64
}

// Call returns an expression that calls Go.
func (e *Engine) Call(in *Inputs, call Call, args []string) (string, error) {
	call.maxBytes = e.memoryBytes / int64(2*e.threads)
	name, err := e.caller(call.Result, call.Volatile)
	return fmt.Sprintf("%s(%s)", name, strings.Join(append([]string{fmt.Sprint(in.lend(&call))}, args...), ", ")), err
}
