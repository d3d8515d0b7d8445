package split

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/cluster/exchange"
	"github.com/freshetdb/freshet/internal/cluster/fragment"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// stage is a fragment of the plan, with a task for each process that runs it. Its output has a part for each compute node.
type stage struct {
	number  int
	node    plan.Node
	columns []*plan.Column
	shape   exchange.Shape
	division
	inOrder, onCache bool
	tasks            []*task
	// readers says for EXPLAIN how the output is taken.
	readers []string

	computing sync.WaitGroup
	// rows is a guess until counted is set.
	rows    float64
	bytes   int64
	counted bool
}

// task has no Lease if it is the server's own.
type task struct {
	cluster.Node
	// helps is set if it is another server's.
	helps bool
	fragment.Report
}

// wait returns the number of rows, once the stage has ended.
func (s *stage) wait() float64 {
	s.computing.Wait()
	if !s.counted && !slices.ContainsFunc(s.tasks, func(t *task) bool { return t.Rows == nil }) {
		s.counted, s.rows = true, 0
		for _, t := range s.tasks {
			s.rows, s.bytes = s.rows+float64(t.rows()), s.bytes+t.Bytes
		}
	}
	return s.rows
}

func (t *task) rows() (rows int64) {
	for _, count := range t.Rows {
		rows += count
	}
	return rows
}

// portion is how much of a stage a node takes.
type portion uint8

const (
	// ownPart gives each row to one node. The first also has the keys that are in the ranges of several.
	ownPart portion = iota
	// ownRanges gives those to all.
	ownRanges
	everything
)

// input is a leaf that reads a stage.
type input struct {
	stage  *stage
	output []*plan.Column
	takes  portion
}

func (n *input) Columns() []*plan.Column { return n.output }

func (n *input) String() string {
	if n.takes == everything {
		return fmt.Sprintf("all rows of fragment %d", n.stage.number)
	}
	return fmt.Sprintf("this node's part of fragment %d", n.stage.number)
}

// of returns what the node at a place reads, or for exchange.AllParts the server.
func (n *input) of(place int) *exchange.Input {
	s, parts := n.stage, []int{place}
	if n.takes == everything || place == exchange.AllParts {
		parts[0] = exchange.AllParts
	} else if s.ranges != nil && (place == 0 || n.takes == ownRanges) {
		parts = append(parts, s.shape.Parts-1)
	}
	read := &exchange.Input{Types: s.shape.Types, InOrder: s.inOrder}
	for _, t := range s.tasks {
		for _, part := range parts {
			rows := t.rows()
			if part != exchange.AllParts && rows > 0 {
				rows = t.Rows[part]
			}
			if rows > 0 {
				read.Sources, read.Rows = append(read.Sources, exchange.Source{Peer: t.Peer, Output: s.shape.ID, Part: part}), read.Rows+rows
			}
		}
	}
	return read
}

// start runs a piece once the stages that it reads have ended. hotOnly leaves out the nodes' shares.
func (p *planner) start(c piece, by division, hotOnly bool) *stage {
	s := &stage{number: len(p.stages) + 1, node: c.node, columns: c.node.Columns(), division: by, inOrder: c.inOrder && by.keys == nil, onCache: !hotOnly && p.pushesDown(c), rows: c.rows}
	p.stages = append(p.stages, s)
	exprs := plan.Exprs(s.columns)
	if len(exprs) == 0 {
		exprs = append(exprs, &plan.Literal{Of: types.Of(types.Boolean)})
	}
	s.shape = exchange.Shape{ID: fmt.Sprint(p.id, s.number), Types: plan.Types(plan.NewProject(nil, exprs...).Output), Parts: len(p.nodes), Part: exchange.AllParts, Keyed: by.keys != nil, Ranges: by.ranges}
	s.shape.InOrder = plan.Any(c.node, func(node plan.Node) bool {
		switch n := node.(type) {
		case *input:
			return n.stage.inOrder
		case *plan.Sort, *plan.Ordered, *plan.Series, *plan.Values:
			return true
		}
		return false
	})
	if by.ranges != nil {
		s.shape.Parts++
		exprs = append(exprs, function.Coerce(function.Coalesce(by.keys[0], function.Integer(0)), types.Of(types.BigInt)))
	} else if by.keys != nil {
		exprs = append(exprs, fragment.Hash(by.keys))
	}
	root, bytes := plan.NewProject(c.node, exprs...), int64(0)
	plan.Any(root, func(leaf plan.Node) bool {
		if n, ok := leaf.(*input); ok {
			n.stage.wait()
			n.stage.readBy(c.where == onAll, n.takes == everything)
			bytes += n.stage.bytes
		} else if n, ok := leaf.(*table); ok {
			bytes += n.bytes()
		}
		return false
	})
	if c.hot {
		p.check(cmp.Or(p.startHere(s, root), p.startHelpers(s, root)))
	}
	if !hotOnly {
		p.check(p.startThere(s, root, c.where == onAll, bytes))
	}
	return s
}

func (p *planner) check(err error) {
	if err != nil {
		p.fail(err)
	}
}

// pushesDown reports whether the cache nodes are to run a piece.
func (p *planner) pushesDown(c piece) bool { return p.caches != nil && c.near && hasFiles(c.node) }

// here returns the server's share of a plan, or if it is helped its part of that.
func (p *planner) here(root plan.Node, helped bool) plan.Node {
	return plan.Rewrite(root, func(leaf plan.Node) plan.Node {
		switch n := leaf.(type) {
		case *table:
			if helped && n.own != nil {
				return n.own
			}
			return n.here()
		case *input:
			return p.relation(p.ctx, n.output, *n.of(exchange.AllParts))
		}
		return nil
	})
}

// startHere runs the server's share.
func (p *planner) startHere(s *stage, root plan.Node) error {
	t, inputs := &task{Node: cluster.Node{Peer: p.Peers.Self}}, &engine.Inputs{}
	if s.tasks = append(s.tasks, t); p.isDry() {
		return nil
	}
	start := time.Now()
	sql, err := p.SQL(p.ctx, inputs, p.here(root, true))
	if err != nil {
		inputs.Release()
		return err
	}
	s.computing.Add(1)
	p.running.Go(func() {
		defer s.computing.Done()
		defer inputs.Release()
		output, err := p.Exchange.Fill(p.ctx, p.Engine, sql, s.shape)
		if p.check(err); err == nil {
			p.mutex.Lock()
			defer p.mutex.Unlock()
			p.made, t.Report = append(p.made, output), fragment.Report{Counts: output.Counts, Took: time.Since(start)}
		}
	})
	return nil
}

func (p *planner) relation(ctx context.Context, output []*plan.Column, read exchange.Input) plan.Node {
	return &query.Relation{Output: output, Origin: "the rows from the warehouse " + p.Warehouse, Source: func(_ context.Context, inputs *engine.Inputs) (string, error) {
		return p.Exchange.Table(ctx, inputs, read), nil
	}}
}

// startThere gives a task to the lead or, if the piece is divided, to each node that has a share. bytes is the size of what they read.
func (p *planner) startThere(s *stage, root plan.Node, divided bool, bytes int64) error {
	const sortFactor = 32 // how many times its input a sort may take of a node's memory, of which the executor has about half
	template, leaves, err := fragment.Spell(root, bytes*sortFactor > p.nodes[p.lead].MemoryBytes)
	nodes := p.nodes
	if s.onCache {
		nodes, divided = p.caches, true
	}
	for i := 0; i < len(nodes) && err == nil; i++ {
		if !divided && i != p.lead {
			continue
		}
		job, busy := fragment.Task{Template: template, Leaves: make([]fragment.Leaf, len(leaves)), Output: s.shape, MemoryBytes: p.MemoryBytes}, !divided
		for at, leaf := range leaves {
			if n, ok := leaf.(*input); ok {
				job.Leaves[at].Input = n.of(i)
				busy = busy || n.takes == ownPart && (job.Leaves[at].Input.Rows > 0 || !n.stage.counted)
			} else if err == nil {
				job.Leaves[at], err = leaf.(*table).share(nodes, i, s.onCache)
				busy = busy || job.Leaves[at].Input == nil
			}
		}
		// Rows that need not move stay with the node that has made them.
		if s.inOrder || divided && !s.onCache {
			job.Output.Part = i
		}
		if busy && err == nil {
			p.send(s, nodes[i], job)
		}
	}
	return err
}

func (p *planner) send(s *stage, node cluster.Node, job fragment.Task) {
	t := &task{Node: node, helps: node.ID == 0}
	if s.tasks = append(s.tasks, t); p.isDry() {
		return
	}
	visit := cache.VisitOf(p.ctx)
	job.Ahead = visit.Ahead
	s.computing.Add(1)
	p.running.Go(func() {
		computed := sync.OnceFunc(s.computing.Done)
		defer computed()
		ctx, end := node.While(p.ctx)
		defer end()
		err := p.Peers.Call(ctx, node.Peer, fragment.RunKind, job, func(message *flight.FlightData) error {
			defer computed()
			err := json.Unmarshal(message.AppMetadata, &t.Report)
			visit.Found.Add(t.Found)
			visit.Fetched.Add(t.Fetched)
			return err
		})
		if errors.As(err, new(cluster.Unreachable)) {
			p.Doubt(node)
		}
		p.check(err)
	})
}

// gather brings all of a piece to the server.
func (p *planner) gather(c piece) piece {
	if c.where == onServer {
		return c
	} else if c.hot && !hasFiles(c.node) && !plan.Any(c.node, func(*input) bool { return true }) {
		// The rows are there already, and keep their order.
		return piece{node: p.here(c.node, false), where: onServer, rows: c.rows}
	}
	c = p.copy(c)
	s, read := c.stored.stage, *c.stored.of(exchange.AllParts)
	if s.readers = append(s.readers, "sent to the server"); !p.isDry() {
		id := fmt.Sprint(p.id, "gathered", len(p.gathered))
		output, err := p.Exchange.Gather(p.ctx, id, read)
		if p.check(err); err == nil {
			p.gathered, read.Sources = append(p.gathered, output), []exchange.Source{{Peer: p.Peers.Self, Output: id}}
		}
	}
	return piece{node: p.relation(p.statement, c.stored.output, read), where: onServer, rows: c.rows}
}
