package split

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/freshetdb/freshet/internal/sql/plan"
)

// readBy notes that a piece, which may be divided, takes all of the stage or its parts.
func (s *stage) readBy(divided, all bool) {
	how := "left where it is made"
	switch {
	case !divided:
		how = "gathered on one node"
	case all:
		how = "broadcast"
	case s.ranges != nil:
		how = "sent to the nodes that have the ranges of " + plan.Text(s.keys[0])
	case s.keys != nil:
		var keys []string
		for _, key := range s.keys {
			keys = append(keys, plan.Text(key))
		}
		how = "shuffled by (" + strings.Join(keys, ", ") + ")"
	case slices.ContainsFunc(s.tasks, (*task).isHere) || len(s.tasks) == 1 || s.onCache:
		how = "dealt to the nodes"
	}
	if !slices.Contains(s.readers, how) {
		s.readers = append(s.readers, how)
	}
}

func (t *task) isHere() bool { return t.Lease == nil }

// Explain describes the fragments and, if they have run, what each node has made of them.
func (r *Result) Explain() []string {
	p := r.planner
	if r.Root == nil {
		return []string{"runs on the server, as it only reads rows that are there"}
	}
	heading := fmt.Sprintf("split into %s on the warehouse %s, of %s", english.Plural(len(p.stages), "fragment", ""), p.Warehouse, english.Plural(len(p.nodes), "compute node", ""))
	if len(p.stages) == 1 && len(p.stages[0].tasks) == 1 && !p.stages[0].onCache {
		heading = "runs on one compute node of the warehouse " + p.Warehouse
	}
	if p.alone {
		heading = fmt.Sprintf("split among %d servers", 1+len(p.Helpers))
	}
	lines := []string{heading}
	for _, why := range p.unsplit {
		lines = append(lines, "cannot be split, and runs on one compute node: "+why)
	}
	for _, loss := range r.losses {
		lines = append(lines, "ran again, as "+loss.Error())
	}
	for _, s := range p.stages {
		lines = append(lines, s.explain()...)
	}
	return lines
}

func (s *stage) explain() []string {
	kind, runners := "compute node", []string(nil)
	if s.onCache {
		kind = "cache node"
	}
	count := len(slices.DeleteFunc(slices.Clone(s.tasks), func(t *task) bool { return t.isHere() || t.helps }))
	if servers := len(s.tasks) - count; servers == 1 {
		runners = []string{"the server"}
	} else if servers > 1 {
		runners = []string{fmt.Sprint(servers, " servers")}
	}
	if count > 0 || runners == nil {
		runners = append(runners, english.Plural(count, kind, ""))
	}
	lines := []string{fmt.Sprintf("fragment %d, on %s; %s", s.number, strings.Join(runners, " and "), strings.Join(s.readers, ", "))}
	for _, line := range plan.Describe(s.node) {
		lines = append(lines, "  "+line)
	}
	for _, t := range s.tasks {
		who := fmt.Sprintf("node %d (%s)", t.ID, t.Address)
		if t.isHere() {
			who = "server"
		} else if t.helps {
			who = "server (" + t.Address + ")"
		}
		if t.Rows != nil {
			lines = append(lines, fmt.Sprintf("  %s: %d rows, %s, %s spilled, %.2f ms", who, t.rows(),
				humanize.IBytes(uint64(t.Bytes)), humanize.IBytes(uint64(t.SpilledBytes)), float64(t.Took)/float64(time.Millisecond)))
		}
	}
	return lines
}
