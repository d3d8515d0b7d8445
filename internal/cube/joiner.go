package cube

import (
	"cmp"
	"slices"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/types"
)

// columnSet has a bit for each column. The last stands for all from there on.
type columnSet uint64

func columnBit(place int) columnSet { return 1 << min(place, 63) }

func (l *link) usedBy(exprs ...plan.Expr) (set columnSet) {
	for i, column := range l.Output {
		if slices.ContainsFunc(exprs, func(e plan.Expr) bool { return mentions(e, column) }) {
			set |= columnBit(i)
		}
	}
	return set
}

// changed unpacks the images of a change into two bases, and returns the link's columns in which they differ.
func (l *link) changed(change *commitlog.Change, before, after types.Row) (set columnSet) {
	if change.Before.Row != "" {
		l.layout.Unpack(change.Before.Row, before)
	}
	if change.After.Row != "" {
		l.layout.Unpack(change.After.Row, after)
	}
	if change.Before.Row == "" || change.After.Row == "" {
		return everyColumn
	}
	for i := range l.Output {
		if before[l.first+i] != after[l.first+i] {
			set |= columnBit(i)
		}
	}
	return set
}

const everyColumn = ^columnSet(0)

// joiner makes the records of a fact's row in Go.
type joiner struct {
	directories []*directory
	filter      []plan.Evaluator
	values      []plan.Evaluator
	facts       *link
	// needs has the facts' columns that each value is computed from, and steering those that decide which joined rows there are.
	needs    []columnSet
	steering columnSet
	// row is the base, which is filled in link by link. after has the fact that comes next.
	row, after, record types.Row
}

// newJoiner returns nil unless all of a definition has Go forms. Its directories are empty.
func newJoiner(d *definition) *joiner {
	rest := slices.DeleteFunc(slices.Clone(d.filter), func(condition plan.Expr) bool {
		return slices.ContainsFunc(d.links, func(l *link) bool { return !l.left && indexOf(l.equalities(), condition) >= 0 })
	})
	values := slices.Concat(d.dimensions, d.operands, d.terms)
	j := &joiner{
		filter: function.CompileAll(rest, d.base), values: function.CompileAll(values, d.base),
		row: make(types.Row, len(d.base)), after: make(types.Row, len(d.base)), record: make(types.Row, len(values)),
	}
	for _, l := range d.links {
		rest = slices.Concat(rest, l.probes, l.rest)
	}
	j.facts, j.steering = d.links[0], d.links[0].usedBy(rest...)
	for _, value := range values {
		j.needs = append(j.needs, j.facts.usedBy(value))
	}
	for _, l := range d.links[1:] {
		j.directories = append(j.directories, newDirectory(l, d.base, slices.Concat(rest, values)))
	}
	if j.filter == nil || j.values == nil || slices.Contains(j.directories, nil) {
		return nil
	}
	return j
}

func (j *joiner) bytes() (bytes int64) {
	for i := 0; j != nil && i < len(j.directories); i++ {
		bytes += j.directories[i].bytes
	}
	return bytes
}

func (j *joiner) meets(conditions []plan.Evaluator) (bool, error) {
	for _, condition := range conditions {
		if holds, err := condition(j.row); err != nil || !holds.True() {
			return false, err
		}
	}
	return true, nil
}

// relayRecords is how many records are worth handing to another goroutine.
const relayRecords = 512

// relay is apply. Where the changes are many, one goroutine joins them while another takes the records.
func (j *joiner) relay(changes []commitlog.Change, take func(record types.Row, retract bool)) (err error) {
	if len(changes) < 4*relayRecords {
		return j.apply(changes, take)
	}
	type block struct {
		values   types.Row
		retracts []bool
	}
	const blocks = 8
	full, empty := make(chan block, blocks), make(chan block, blocks)
	for range blocks {
		empty <- block{}
	}
	var failure error
	go func() {
		defer close(full)
		next := <-empty
		failure = j.apply(changes, func(record types.Row, retract bool) {
			if next.values, next.retracts = append(next.values, record...), append(next.retracts, retract); len(next.retracts) == relayRecords {
				full <- next
				next = <-empty
			}
		})
		full <- next
	}()
	takeAll := func(next block) {
		defer fault.Recover(&err)
		for i := 0; i < len(next.retracts) && err == nil; i++ {
			take(next.values[i*len(j.values):][:len(j.values)], next.retracts[i])
		}
	}
	for next := range full {
		takeAll(next)
		empty <- block{next.values[:0], next.retracts[:0]}
	}
	return cmp.Or(failure, err)
}

// apply passes take the records that some changes to the facts retract and add.
func (j *joiner) apply(changes []commitlog.Change, take func(record types.Row, retract bool)) (err error) {
	defer fault.Recover(&err)
	var changed columnSet
	swap := func() {
		for i := range j.facts.Output {
			j.row[i], j.after[i] = j.after[i], j.row[i]
		}
	}
	retract := func() error { take(j.record, true); return nil }
	add := func() error { take(j.record, false); return nil }
	// An update that joins as before is joined once, and only what it changes is computed again.
	both := func() (err error) {
		take(j.record, true)
		swap()
		defer swap()
		for i := 0; i < len(j.values) && err == nil; i++ {
			if j.needs[i]&changed != 0 {
				j.record[i], err = j.values[i](j.row)
			}
		}
		take(j.record, false)
		return err
	}
	for i := 0; i < len(changes) && err == nil; i++ {
		change := &changes[i]
		switch changed = j.facts.changed(change, j.row, j.after); {
		case changed == 0:
		case changed != everyColumn && changed&j.steering == 0:
			err = j.each(0, both)
		default:
			if change.Before.Row != "" {
				err = j.each(0, retract)
			}
			if swap(); change.After.Row != "" && err == nil {
				err = j.each(0, add)
			}
		}
	}
	return err
}

// each joins the row with the directories from one on, and calls visit with each record in place.
func (j *joiner) each(next int, visit func() error) error {
	if next == len(j.directories) {
		kept, err := j.meets(j.filter)
		for i := 0; kept && err == nil && i < len(j.values); i++ {
			j.record[i], err = j.values[i](j.row)
		}
		if !kept || err != nil {
			return err
		}
		return visit()
	}
	d, matched := j.directories[next], false
	own := j.row[d.first:][:len(d.Output)+1]
	try := func(tuple uint32) error {
		for i, at := range d.needed {
			j.row[at] = d.tuples[tuple][i]
		}
		own[len(d.Output)] = types.NewInt(1)
		if kept, err := j.meets(d.rest); !kept {
			return err
		}
		matched = true
		return j.each(next+1, visit)
	}
	key, valid, err := d.keyOf(d.probes, j.row)
	if first, found := d.find(key); valid && found && err == nil {
		err = try(first)
		for i := 0; len(d.more) > 0 && i < len(d.more[key]) && err == nil; i++ {
			err = try(d.more[key][i])
		}
	}
	if err != nil || matched || !d.left {
		return err
	}
	clear(own)
	return j.each(next+1, visit)
}
