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
	one  map[joinKey]uint32
	more map[joinKey][]uint32
	// dense stands in for one, with one more than the tuple, for keys that are small numbers. Most are, and it is far quicker.
	dense []uint32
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
		if slices.ContainsFunc(later, func(e plan.Expr) bool { return mentions(e, column) }) {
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

// denseKeys is the end of the keys that are small.
const denseKeys = 1 << 25

func (d *directory) find(key joinKey) (tuple uint32, found bool) {
	if key.Hi == 0 && key.Lo < uint64(len(d.dense)) && d.dense[key.Lo] != 0 {
		return d.dense[key.Lo] - 1, true
	}
	tuple, found = d.one[key]
	return tuple, found
}

// set gives a key its one tuple, or none. A small key is kept densely unless that would take more room than the map.
func (d *directory) set(key joinKey, tuple uint32, present bool) {
	delete(d.one, key)
	if key.Hi == 0 && key.Lo < uint64(min(denseKeys, 1<<12+d.bytes/4)) && key.Lo >= uint64(len(d.dense)) {
		d.dense = append(d.dense, make([]uint32, int(key.Lo)+1-len(d.dense))...)
	}
	switch {
	case key.Hi == 0 && key.Lo < uint64(len(d.dense)):
		d.dense[key.Lo] = (tuple + 1) * uint32(types.NewBool(present).Int())
	case present:
		d.one[key] = tuple
	}
}

// change adds or removes the link's row that is in the base.
func (d *directory) change(row types.Row, remove bool) error {
	const entryBytes = 48
	key, valid, err := d.keyOf(d.keys, row)
	if !valid {
		return err
	}
	tuple := d.tupleOf(row)
	first, taken := d.find(key)
	switch more := d.more[key]; {
	case !remove && !taken:
		d.set(key, tuple, true)
	case !remove:
		d.more[key] = append(more, tuple)
	case len(more) == 0:
		d.set(key, 0, false)
	default:
		last := len(more) - 1
		if first == tuple {
			d.set(key, more[last], true)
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
