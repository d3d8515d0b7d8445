package syntax

import (
	"slices"

	"github.com/freshetdb/freshet/internal/fault"
)

// maxGroupingSets bounds the sets of one GROUP BY.
const maxGroupingSets = 4096

// groupBy reads a list of items. Each stands for some sets, and the clause for every combination of one from each.
func (p *parser) groupBy(block *Select) {
	p.refuse("in GROUP BY", "ALL")
	sets := [][]int{nil}
	for more := true; more; more = p.accept(",") {
		choices := p.groupingItem(block)
		if len(sets)*len(choices) > maxGroupingSets {
			p.fail(fault.Limit, "GROUP BY has more than %d grouping sets", maxGroupingSets)
		}
		var combined [][]int
		for _, set := range sets {
			for _, choice := range choices {
				combined = append(combined, slices.Concat(set, choice))
			}
		}
		sets = combined
	}
	if len(sets) == 1 && p.accept("WITH", "ROLLUP") {
		sets = prefixes(sets[0])
	}
	if len(sets) > 1 || len(block.GroupBy) == 0 {
		block.Sets = sets
	}
}

func (p *parser) groupingItem(block *Select) [][]int {
	group := func() int {
		block.GroupBy = append(block.GroupBy, p.expr())
		return len(block.GroupBy) - 1
	}
	switch {
	case p.is("ROLLUP") && p.nextIs("("):
		p.advance()
		return prefixes(parenthesized(p, group))
	case p.is("CUBE") && p.nextIs("("):
		p.advance()
		sets := [][]int{nil}
		for _, place := range parenthesized(p, group) {
			// One doubling past the limit is enough to be refused.
			for _, set := range sets[:min(len(sets), maxGroupingSets)] {
				sets = append(sets, append(slices.Clip(set), place))
			}
		}
		return sets
	case p.accept("GROUPING", "SETS"):
		return parenthesized(p, func() []int {
			if p.accept("(", ")") {
				return nil
			}
			if p.is("(") {
				return parenthesized(p, group)
			}
			return []int{group()}
		})
	}
	return [][]int{{group()}}
}

func prefixes(places []int) (sets [][]int) {
	for n := len(places); n >= 0; n-- {
		sets = append(sets, places[:n])
	}
	return sets
}
