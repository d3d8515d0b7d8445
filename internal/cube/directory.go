package cube

import (
	"encoding/binary"
	"hash/maphash"
	"slices"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// directory finds a link's rows by its keys, in Go. It has only the columns that are needed
// after the join, and each distinct list of those once, so it is small beside its table.
type directory struct {
	*link
	keys, probes, rest []plan.Evaluator
	kinds              []types.Type
	// needed has the places in the base of a tuple's values.
	needed []int
	tuples []types.Row
	known  map[string]uint32
	// one has a tuple of each key, and more any others.
	one   map[joinKey]uint32
	more  map[joinKey][]uint32
	bytes int64
	// scratch is for the bytes of a key or a tuple.
	scratch []byte
}

// joinKey is a key that is one number, or else a hash that is too long ever to collide.
type joinKey = types.Int128

var joinSeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// newDirectory returns nil unless the join has a Go form. later has all expressions that are computed after it.
func newDirectory(l *link, base []*plan.Column, later []plan.Expr) *directory {
	d := &directory{
		link: l, keys: function.CompileAll(l.keys, base), probes: function.CompileAll(l.probes, base), rest: function.CompileAll(l.rest, base),
		known: map[string]uint32{}, one: map[joinKey]uint32{}, more: map[joinKey][]uint32{},
	}
	for _, key := range l.keys {
		d.kinds = append(d.kinds, key.Type())
	}
	if d.keys == nil || d.probes == nil || d.rest == nil || slices.ContainsFunc(d.kinds, func(t types.Type) bool { return !t.IsScalar() || t.IsFloat() }) {
		return nil
	}
	for i, column := range l.Output {
		if slices.ContainsFunc(later, func(e plan.Expr) bool { return uses(e, func(used *plan.Column) bool { return used == column }) }) {
			d.needed = append(d.needed, l.first+i)
		}
	}
	return d
}

// keyOf reports false for a key with a NULL, which matches nothing.
func (d *directory) keyOf(parts []plan.Evaluator, row types.Row) (joinKey, bool, error) {
	d.scratch = d.scratch[:0]
	for i, part := range parts {
		value, err := part(row)
		if err != nil || !value.Valid || len(parts) == 1 && !d.kinds[0].HasBytes() {
			return value.Num, value.Valid, err
		}
		d.scratch = types.AppendKey(d.scratch, &d.kinds[i], &value)
	}
	return joinKey{Lo: maphash.Bytes(joinSeeds[0], d.scratch), Hi: int64(maphash.Bytes(joinSeeds[1], d.scratch))}, true, nil
}

// tupleOf returns the number of a row's needed values.
func (d *directory) tupleOf(row types.Row) uint32 {
	d.scratch = d.scratch[:0]
	for _, at := range d.needed {
		value := &row[at]
		d.scratch = binary.AppendUvarint(binary.AppendUvarint(d.scratch, value.Num.Lo), uint64(value.Num.Hi))
		d.scratch = append(binary.AppendUvarint(d.scratch, uint64(len(value.Str))<<1|types.NewBool(value.Valid).Num.Lo), value.Str...)
	}
	tuple, known := d.known[string(d.scratch)]
	if !known {
		tuple = uint32(len(d.tuples))
		d.known[string(d.scratch)], d.tuples = tuple, append(d.tuples, types.CloneRow(chosen(row, d.needed)))
		d.bytes += int64(64 + 2*len(d.scratch) + valueBytes*len(d.needed))
	}
	return tuple
}

// change adds or removes the link's row that is in the base.
func (d *directory) change(row types.Row, remove bool) error {
	const entryBytes = 48
	key, valid, err := d.keyOf(d.keys, row)
	if !valid {
		return err
	}
	tuple := d.tupleOf(row)
	first, taken := d.one[key]
	switch more := d.more[key]; {
	case !remove && !taken:
		d.one[key] = tuple
	case !remove:
		d.more[key] = append(more, tuple)
	case len(more) == 0:
		delete(d.one, key)
	default:
		last := len(more) - 1
		if first == tuple {
			d.one[key] = more[last]
		} else {
			more[slices.Index(more, tuple)] = more[last]
		}
		if d.more[key] = more[:last]; last == 0 {
			delete(d.more, key)
		}
	}
	d.bytes += entryBytes - 2*entryBytes*types.NewBool(remove).Int()
	return err
}

// joiner makes the records of a fact's row in Go.
type joiner struct {
	directories []*directory
	filter      []plan.Evaluator
	values      []plan.Evaluator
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
	later := slices.Concat(rest, values)
	for _, l := range d.links {
		later = slices.Concat(later, l.probes, l.rest)
	}
	for _, l := range d.links[1:] {
		j.directories = append(j.directories, newDirectory(l, d.base, later))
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

// each joins the row with the directories from one on, and passes visit each record.
func (j *joiner) each(next int, visit func(record types.Row) error) error {
	if next == len(j.directories) {
		kept, err := j.meets(j.filter)
		for i := 0; kept && err == nil && i < len(j.values); i++ {
			j.record[i], err = j.values[i](j.row)
		}
		if !kept || err != nil {
			return err
		}
		return visit(j.record)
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
	if first, found := d.one[key]; valid && found && err == nil {
		err = try(first)
		for more := d.more[key]; len(more) > 0 && err == nil; more = more[1:] {
			err = try(more[0])
		}
	}
	if err != nil || matched || !d.left {
		return err
	}
	clear(own)
	return j.each(next+1, visit)
}
