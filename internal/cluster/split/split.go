// Package split runs a plan on a warehouse. It cuts the plan into fragments as it goes, so that each choice rests on the sizes that earlier ones really gave.
//
// Planning walks the plan from the leaves up and builds pieces, which are plans that are yet to run. An operator joins
// the piece of its input wherever the rows already lie as it needs them. Otherwise that piece is stored, as a stage.
// No row reaches the statement before the server has them all, so after the loss of a node everything can run again.
package split

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/cluster/exchange"
	"github.com/freshetdb/freshet/internal/cluster/fragment"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/lake"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/wait"
)

const (
	// A statement runs up to maxAttempts times while it loses nodes, each time after a longer pause.
	maxAttempts, retryPause = 10, 10 * time.Millisecond
	// It waits for so long for a warehouse that has no node.
	nodePatience = 10 * time.Second
)

// Warehouses runs the statements of one server.
type Warehouses struct {
	*cluster.Registry
	Exchange *exchange.Exchange
	Lake     *lake.Lake
	// LeaseOf returns that of another server, for as long as a context lasts.
	LeaseOf func(context.Context, cluster.Peer) context.Context
}

// Request is a plan and where to run it.
type Request struct {
	query.Runner
	Root      plan.Node
	Warehouse string
	// Optional leaves the plan to the server while the warehouse has no node.
	Optional bool
	// BroadcastRows is the most that each node of a join gets a copy of, and MemoryBytes the statement's limit, if it has one.
	BroadcastRows, MemoryBytes int64
	// Pushdown has the cache nodes filter and aggregate the files that they hold.
	Pushdown bool
	// Helpers are other servers, which take parts of the scans of at least SplitRows hot rows.
	Helpers   []cluster.Peer
	SplitRows int64
	// Dry runs nothing, and plans by estimates.
	Dry bool
}

// Result is what is left of a plan for the server. It must be closed.
type Result struct {
	// Root is nil if nodes would have nothing to do.
	Root plan.Node
	// Bytes is the size of the rows that have come to the server.
	Bytes   int64
	planner *planner
	losses  []error
}

// OnNodes reports whether the warehouse has had a part in it.
func (r *Result) OnNodes() bool { return r.Root != nil && !r.planner.alone }

// Close frees those rows.
func (r *Result) Close() {
	if r.planner != nil {
		r.planner.free(r.planner.gathered)
	}
}

// Run does what nodes can do of a plan.
func (w *Warehouses) Run(ctx context.Context, request Request) (*Result, error) {
	var losses []error
	for narrow := !request.General; ; {
		result, err := w.attempt(ctx, request, narrow)
		switch {
		case err == nil:
			result.losses = losses
			return result, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, fragment.ErrUnsendable):
			return &Result{}, nil
		case fault.Is(err, fault.OutOfRange) && narrow:
			narrow = false
			continue
		case !fault.Is(err, fault.Lost):
			return nil, err
		}
		if losses, request.Helpers = append(losses, err), nil; len(losses) == maxAttempts {
			return nil, fmt.Errorf("the statement failed %d times; at last %w", maxAttempts, err)
		}
		wait.For(ctx, time.Duration(len(losses)*len(losses))*retryPause)
	}
}

func (w *Warehouses) claim(ctx context.Context, request Request) ([]cluster.Node, func(), error) {
	for start := time.Now(); ; wait.For(ctx, retryPause) {
		if nodes, release := w.Claim(request.Warehouse); nodes != nil || request.Optional {
			return nodes, release, nil
		} else if ctx.Err() != nil || time.Since(start) > nodePatience {
			return nil, nil, NoNodes(request.Warehouse)
		}
	}
}

// NoNodes is the failure of a statement whose warehouse has none.
func NoNodes(warehouse string) error {
	return fault.New(fault.Busy, "the warehouse %[1]s has no compute node; start one with freshet compute --warehouse %[1]s", warehouse)
}

func (w *Warehouses) attempt(ctx context.Context, request Request, narrow bool) (_ *Result, err error) {
	var admitted engine.Inputs
	if !request.Dry {
		if err := request.Starting.Start(&admitted); err != nil {
			return nil, err
		}
	}
	nodes, release, err := w.claim(ctx, request)
	alone := nodes == nil
	if alone && (err != nil || request.Helpers == nil) {
		return &Result{}, err
	} else if alone {
		nodes = []cluster.Node{{Peer: w.Peers.Self, MemoryBytes: math.MaxInt64, Lease: context.Background()}}
	}
	defer release()
	p := &planner{Warehouses: w, Request: request, nodes: nodes, alone: alone, lead: mathrand.IntN(len(nodes)), narrow: narrow, meter: admitted.Meter, id: rand.Text(), statement: ctx}
	if request.Pushdown && !alone {
		p.caches, release = w.Claim("")
		defer release()
	}
	p.ctx, p.fail = context.WithCancelCause(ctx)
	defer func() {
		p.fail(nil)
		p.running.Wait()
		if p.free(p.made); err != nil {
			p.free(p.gathered)
		}
	}()
	defer fault.Recover(&err)
	result := &Result{Root: p.finish(), planner: p}
	for _, output := range p.gathered {
		result.Bytes += output.Bytes
	}
	return result, context.Cause(p.ctx)
}

// planner is one attempt. After a failure it goes on as if it were dry, so its methods return no errors.
type planner struct {
	*Warehouses
	Request
	// lead is the place of the node that does what takes only one. caches is nil without pushdown.
	nodes, caches []cluster.Node
	lead          int
	narrow        bool
	// alone is set if the warehouse has no node, and the server stands in for one.
	alone bool
	meter func(rows int)
	id    string

	// ctx ends with the attempt, and so does all that nodes hold for it.
	ctx, statement context.Context
	fail           context.CancelCauseFunc
	running        sync.WaitGroup
	stages         []*stage
	// gathered has the outputs that outlast the attempt, and made the server's others. mutex guards that.
	gathered, made []*exchange.Output
	mutex          sync.Mutex

	knowledge
	// unsplit has the reasons for which something runs on one node.
	unsplit []string
}

func (p *planner) free(outputs []*exchange.Output) {
	for _, output := range outputs {
		output.Close()
	}
}

func (p *planner) isDry() bool { return p.Dry || p.ctx.Err() != nil }

// finish returns what is left for the server.
func (p *planner) finish() plan.Node {
	if p.knowledge = learn(p.Root); p.alone {
		return p.shareScans()
	}
	result := p.place(p.Root, nil, setOf(p.Root.Columns()))
	if p.stages == nil && result.where != onOne && !hasFiles(result.node) {
		return nil
	}
	return plan.Pick(p.gather(result).node, p.Root.Columns())
}

// manyNumbers is the length from which a series is work for a node.
const manyNumbers = 1 << 20

// Suits reports whether a plan has work for a warehouse: a read that satisfies match, files or a long series. One that updates or locks rows has none.
func Suits(root plan.Node, match func(plan.Read) bool) bool {
	var scans, others, locks bool
	plan.Any(root, func(node plan.Node) bool {
		switch n := node.(type) {
		case *plan.Scan:
			scans, locks = true, locks || slices.Contains(n.Ordinals, plan.RowID)
		case *plan.Series:
			others = others || (float64(n.Last)-float64(n.First))/float64(n.Step) >= manyNumbers
		case *plan.Past, *plan.External, *plan.Files:
			others = true
		}
		return locks
	})
	return !locks && (others || scans && slices.ContainsFunc(plan.ReadsOf(root), match))
}
