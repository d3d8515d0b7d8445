package split

import (
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

func (k *knowledge) domainOf(e plan.Expr, rows float64) (most float64) {
	for column := range k.used(e) {
		known, found := k.domain[column]
		if !found {
			known = rows
		}
		most = max(most, known)
	}
	return max(most, 1)
}

// passing guesses which part of the rows meets a condition.
func passing(test plan.Expr) float64 {
	call, ok := test.(*plan.Call)
	switch {
	case !ok:
	case call.Function.Name == plan.Equal, call.Function.Name == plan.IsNull, call.Function.Name == "like":
		return 0.1
	case call.Function.Name == plan.InList:
		return min(0.1*float64(len(call.Args)-1), 0.5)
	case call.Function.Name == "not", call.Function.Name == "<>":
		return 0.9
	}
	return 0.5
}

// passingAll is passing for several. Ranges of a column whose bounds are known are taken to be evenly filled.
func (k *knowledge) passingAll(tests []plan.Expr) float64 {
	part := 1.0
	for column := range k.used(tests...) {
		if bounds, known := k.bounds[column]; known {
			var ranges []plan.Expr
			ranges, tests = sift(tests, func(test plan.Expr) bool { e := plan.ExtentOf(column, test); return e.Bounded() && e.Values == nil })
			first, last, extent := bounds[0], bounds[1], plan.ExtentOf(column, ranges...)
			if extent.First.Valid {
				first = max(first, float64(extent.First.Int()))
			}
			if extent.Last.Valid {
				last = min(last, float64(extent.Last.Int()))
			}
			part *= max(last-first+1, 1) / (bounds[1] - bounds[0] + 1)
		}
	}
	for _, test := range tests {
		part *= passing(test)
	}
	return part
}

// learnBounds notes those of a scan's numbers and times in some files, which have most of its rows.
func (k *knowledge) learnBounds(n *plan.Scan, files []*catalog.LakeFile) {
	layout, row := n.Table.Layout(), make(types.Row, len(n.Table.Columns))
	for _, file := range files {
		for _, packed := range [][]byte{file.Least, file.Most} {
			layout.Unpack(types.Packed(packed), row)
			for i, column := range n.Output {
				if t, value := column.Of, row[n.Ordinals[i]]; value.Valid && (t.IsTemporal() || t.IsExact() && !t.Wide()) {
					bounds, known := k.bounds[column]
					if number := float64(value.Int()); known {
						k.bounds[column] = [2]float64{min(bounds[0], number), max(bounds[1], number)}
					} else {
						k.bounds[column] = [2]float64{number, number}
					}
				}
			}
		}
	}
}
