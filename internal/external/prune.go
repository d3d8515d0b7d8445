package external

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// pruner tells what has no row that a scan wants.
type pruner struct {
	*Table
	query.Want
	tests []test
	// least and most are scratch space.
	least, most types.Row
}

// test is a condition that can be evaluated where some columns, which it names by their places in the scan, are constant.
type test struct {
	places []int
	holds  plan.Evaluator
}

func newPruner(t *Table, want query.Want) *pruner {
	p := &pruner{Table: t, Want: want, least: make(types.Row, len(t.fields)), most: make(types.Row, len(t.fields))}
	for _, condition := range want.Conditions {
		if holds := function.Compile(condition, want.Scan.Output); holds != nil && !plan.IsVolatile(condition) {
			next := test{holds: holds}
			for place, column := range want.Scan.Output {
				if plan.Contains(condition, func(e plan.Expr) bool { return e == plan.Expr(column) }) {
					next.places = append(next.places, place)
				}
			}
			p.tests = append(p.tests, next)
		}
	}
	return p
}

func (p *pruner) admitsPartition(partition *Partition) bool {
	row := make(types.Row, len(p.Scan.Output))
	for _, t := range p.tests {
		varies := slices.ContainsFunc(t.places, func(place int) (varies bool) {
			row[place], varies = partition.constant(p.fields[p.Scan.Ordinals[place]])
			return !varies
		})
		if varies {
			continue
		}
		// A condition that fails here fails again in the query, if a row comes to it.
		if holds, err := t.holds(row); err == nil && !holds.True() {
			return false
		}
	}
	for ordinal, extent := range p.Extents {
		f := p.fields[ordinal]
		if slices.ContainsFunc(partition.derived, func(d derived) bool { return d.field == f.id && !d.admits(f, extent) }) {
			return false
		}
	}
	return p.admits(func(f *field) (least, most types.Value) {
		if value, _ := partition.constant(f); !f.of.IsFloat() {
			return value, value
		}
		return least, most
	})
}

// admits reports whether the extents admit what has some bounds, in which NULL is no bound.
func (p *pruner) admits(bounds func(*field) (least, most types.Value)) bool {
	for ordinal := range p.Extents {
		p.least[ordinal], p.most[ordinal] = bounds(p.fields[ordinal])
	}
	return p.Extents.Admit(p.Schema, p.least, p.most)
}

func (p *pruner) admitsFile(file *File) bool {
	return p.admits(func(f *field) (least, most types.Value) {
		if low, high, bounded := file.boundsOf(f.id); bounded {
			return boundOf(f, low), boundOf(f, high)
		}
		return least, most
	})
}

func (d derived) admits(f *field, extent plan.Extent) bool {
	if !d.value.Valid {
		return false
	}
	// The result is false if the transform's result for a value is known, and is not what satisfies.
	may := func(value types.Value, satisfies func(result int64) bool) bool {
		literal := literalOf(f, value)
		if !value.Valid || literal == nil {
			return true
		}
		result, isInt := d.transform.Apply(iceberg.Optional[iceberg.Literal]{Val: literal, Valid: true}).Val.(iceberg.Int32Literal)
		return !isInt || satisfies(int64(result))
	}
	own, ordered := d.value.Int(), d.transform.PreservesOrder()
	// Early writers were off by one for times before 1970.
	if ordered && own <= 0 {
		return true
	}
	if extent.Values != nil && !slices.ContainsFunc(extent.Values, func(v types.Value) bool { return may(v, func(result int64) bool { return result == own }) }) {
		return false
	}
	return !ordered || may(extent.First, func(result int64) bool { return result <= own }) && may(extent.Last, func(result int64) bool { return result >= own })
}
