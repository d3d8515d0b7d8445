package workload

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
)

// Gates hold each resource group to its concurrency. Statements pass in the order in which they came.
type Gates struct {
	// Concurrency is that of a group that sets none.
	Concurrency int64

	mutex sync.Mutex
	gates map[string]*gate
}

// gate exists while a statement of its group runs.
type gate struct {
	running, limit int64
	// waiting has a channel for each statement, which is closed once it counts as running.
	waiting []chan struct{}
}

// Load counts a group's statements that run and that wait.
func (g *Gates) Load(group string) (running, waiting int64) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if found := g.gates[group]; found != nil {
		return found.running, int64(len(found.waiting))
	}
	return 0, 0
}

// Enter returns once a statement may run, which must then Leave. It calls queued before it waits.
func (g *Gates) Enter(ctx context.Context, group *catalog.ResourceGroup, queued func()) error {
	turn, err := g.join(group)
	if turn == nil {
		return err
	}
	queued()
	if wait := group.Limits.QueueTime; wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, wait, fault.New(fault.Timeout, "the statement waited %v in the queue of the resource group %s", wait, group.Name))
		defer cancel()
	}
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
		g.leave(group.Name, turn)
		return context.Cause(ctx)
	}
}

// join returns no channel if the statement need not, or may not, wait.
func (g *Gates) join(group *catalog.ResourceGroup) (chan struct{}, error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.gates == nil {
		g.gates = map[string]*gate{}
	}
	if g.gates[group.Name] == nil {
		g.gates[group.Name] = &gate{}
	}
	at := g.gates[group.Name]
	at.limit = cmp.Or(group.Limits.Concurrency, g.Concurrency)
	switch at.admit(); {
	case at.running < at.limit:
		at.running++
		return nil, nil
	case int64(len(at.waiting)) >= group.Limits.Queue:
		return nil, fault.New(fault.Busy, "the resource group %s is at its concurrency_limit of %d, and its queue of %d is full; try again later",
			group.Name, at.limit, group.Limits.Queue)
	}
	turn := make(chan struct{})
	at.waiting = append(at.waiting, turn)
	return turn, nil
}

// Leave ends a statement that Enter let run.
func (g *Gates) Leave(group string) { g.leave(group, nil) }

func (g *Gates) leave(group string, turn chan struct{}) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	at := g.gates[group]
	if place := slices.Index(at.waiting, turn); place >= 0 {
		at.waiting = slices.Delete(at.waiting, place, place+1)
	} else {
		at.running--
	}
	if at.admit(); at.running == 0 {
		delete(g.gates, group)
	}
}

func (g *gate) admit() {
	for ; len(g.waiting) > 0 && g.running < g.limit; g.running++ {
		close(g.waiting[0])
		g.waiting = g.waiting[1:]
	}
}
