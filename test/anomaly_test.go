package test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

// observed is a transaction as its client saw it. Values are unique, and a key's first is 0.
type observed struct {
	// began and ended are ticks of one clock, before its first statement and after its last.
	began, ended int64
	outcome      outcome
	steps        []access
}

type outcome int

const (
	aborted outcome = iota
	committed
	// unanswered is a commit that a crash cut short.
	unanswered
)

type access struct {
	write      bool
	key, value int
}

// findAnomaly returns what a history shows that snapshot isolation forbids, or nil.
// orders has the values that each key had in turn, as read at the end.
//
// Each transaction is two events, its snapshot and its commit. What it read and overwrote puts those in an order with
// the events of others, and so does the clock. The history is allowed just if that order has no cycle.
func findAnomaly(history []*observed, orders map[int][]int) error {
	g := precedence{history: history, orders: orders, writer: map[int]int{}, place: map[int]int{}, later: map[event][]event{}}
	for key, values := range orders {
		for at, value := range values {
			g.place[value] = at + 1
			g.writer[value] = slices.IndexFunc(history, func(t *observed) bool { return slices.Contains(t.steps, access{true, key, value}) })
		}
	}
	for i := range history {
		if err := errors.Join(g.addWrites(i), g.addReads(i)); err != nil {
			return err
		}
	}
	var ticks int64
	for i, t := range history {
		ticks = max(ticks, t.ended)
		g.order(event{tick, int(t.began)}, event{snapshot, i})
		if g.order(event{snapshot, i}, event{commit, i}); t.outcome == committed {
			g.order(event{commit, i}, event{tick, int(t.ended)})
		}
	}
	for n := range int(ticks) {
		g.order(event{tick, n}, event{tick, n + 1})
	}
	return g.findCycle()
}

type event struct{ kind, number int }

const (
	tick = iota
	snapshot
	commit
)

type precedence struct {
	history []*observed
	orders  map[int][]int
	// writer has the transaction of each value that lasted, and place its place in its key's order, from 1.
	writer, place map[int]int
	later         map[event][]event
}

func (g *precedence) order(first, second event) { g.later[first] = append(g.later[first], second) }

func (g *precedence) addWrites(i int) error {
	t, kept, lost := g.history[i], 0, 0
	for _, step := range t.steps {
		if !step.write {
			continue
		}
		at := g.place[step.value]
		if at == 0 {
			lost++
			continue
		}
		if kept++; at > 1 && g.writer[g.orders[step.key][at-2]] != i {
			g.order(event{commit, g.writer[g.orders[step.key][at-2]]}, event{snapshot, i})
		}
	}
	switch {
	case lost > 0 && t.outcome == committed:
		return fmt.Errorf("lost update: %v", *t)
	case kept > 0 && (t.outcome == aborted || lost > 0):
		return fmt.Errorf("a transaction took effect that was aborted, or only in part: %v", *t)
	}
	return nil
}

func (g *precedence) addReads(i int) error {
	t, own := g.history[i], map[int]int{}
	for _, step := range t.steps {
		expected, known := own[step.key]
		switch own[step.key] = step.value; {
		case step.write:
		case known && expected != step.value:
			return fmt.Errorf("a read differs from the transaction's own earlier read or write: %v", *t)
		case step.value != 0 && !known && g.place[step.value] == 0:
			return fmt.Errorf("a read gave %d, which did not last: %v", step.value, *t)
		case !known:
			if step.value != 0 {
				g.order(event{commit, g.writer[step.value]}, event{snapshot, i})
			}
			if at := g.place[step.value]; at < len(g.orders[step.key]) {
				g.order(event{snapshot, i}, event{commit, g.writer[g.orders[step.key][at]]})
			}
		}
	}
	return nil
}

func (g *precedence) findCycle() error {
	waits := map[event]int{}
	for _, successors := range g.later {
		for _, e := range successors {
			waits[e]++
		}
	}
	for free := []event{{tick, 0}}; len(free) > 0; free = free[1:] {
		for _, e := range g.later[free[0]] {
			if waits[e]--; waits[e] == 0 {
				delete(waits, e)
				free = append(free, e)
			}
		}
	}
	for i, t := range g.history {
		if waits[event{commit, i}] > 0 {
			return fmt.Errorf("no order of snapshots and commits explains the history, from about %v", *t)
		}
	}
	return nil
}

func TestTheCheckerKnowsTheAnomalies(t *testing.T) {
	read := func(key, value int) access { return access{false, key, value} }
	write := func(key, value int) access { return access{true, key, value} }
	for name, c := range map[string]struct {
		steps   [][]access
		orders  map[int][]int
		allowed bool
	}{
		"write skew":        {[][]access{{read(1, 0), write(2, 1)}, {read(2, 0), write(1, 2)}}, map[int][]int{1: {2}, 2: {1}}, true},
		"lost update":       {[][]access{{read(1, 0), write(1, 1)}, {read(1, 0), write(1, 2)}}, map[int][]int{1: {1, 2}}, false},
		"read skew":         {[][]access{{write(1, 1), write(2, 2)}, {read(1, 1), read(2, 0)}}, map[int][]int{1: {1}, 2: {2}}, false},
		"write cycle":       {[][]access{{write(1, 1), write(2, 2)}, {write(1, 3), write(2, 4)}}, map[int][]int{1: {1, 3}, 2: {4, 2}}, false},
		"intermediate read": {[][]access{{write(1, 1), write(1, 2)}, {read(1, 1)}}, map[int][]int{1: {1, 2}}, false},
		"long fork":         {[][]access{{write(1, 1)}, {write(2, 2)}, {read(1, 1), read(2, 0)}, {read(1, 0), read(2, 2)}}, map[int][]int{1: {1}, 2: {2}}, false},
	} {
		var history []*observed
		for _, steps := range c.steps {
			history = append(history, &observed{1, 2, committed, steps})
		}
		if err := findAnomaly(history, c.orders); (err == nil) != c.allowed {
			t.Errorf("%s: %v", name, err)
		}
	}
	stale := []*observed{{1, 2, committed, []access{write(1, 1)}}, {3, 4, committed, []access{read(1, 0)}}}
	contains(t, fmt.Sprint(findAnomaly(stale, map[int][]int{1: {1}})), "no order")
}
