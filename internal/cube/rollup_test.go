package cube

import (
	"math/rand/v2"
	"testing"

	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

func BenchmarkRollUp(b *testing.B) {
	day, mode := &plan.Column{Of: types.Of(types.Date)}, &plan.Column{Of: types.Of(types.Int)}
	d := &definition{dimensions: []plan.Expr{day, mode}, terms: make([]plan.Expr, 6)}
	list := newCellList(d)
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(2500 * 12) {
		row := types.Row{types.NewInt(int64(8000 + i/12)), types.NewInt(int64(i % 12))}
		for range d.terms {
			row = append(row, types.NewInt(int64(i)))
		}
		list.add(row, false)
	}
	m := &match{dimensions: []*plan.Column{day, mode}}
	call := func(name string, args ...plan.Expr) plan.Expr {
		e, err := function.Call(name, args...)
		if err != nil {
			b.Fatal(err)
		}
		return e
	}
	from, to := call(">=", day, function.String("1995-01-01")), call("<", day, function.String("1995-03-01"))
	for name, query := range map[string][2][]plan.Expr{
		"all":    {nil, {mode}},
		"half":   {{from}, {mode}},
		"daily":  {{from, to}, {day}},
		"months": {{from, call("=", mode, function.Integer(3))}, {call("year", day), call("month", day)}},
	} {
		b.Run(name, func(b *testing.B) {
			r := rollUp{filters: m.derive(query[0]), groups: m.derive(query[1]), terms: []int{0, 1, 2, 3}}
			for b.Loop() {
				if _, err := r.run(list.cells); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
