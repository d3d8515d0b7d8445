package syntax

import "github.com/freshetdb/freshet/internal/catalog"

func (p *parser) partitioning() *Partitioning {
	p.refuse("partitioning", "HASH (", "KEY (")
	partitioning := &Partitioning{At: p.here()}
	if p.nextIs("(") || p.nextIs("COLUMNS") {
		partitioning.Kind = p.acceptAny(catalog.ByRange, catalog.ByList)
		p.accept("COLUMNS")
	}
	expression := func() string {
		_, text := p.keptExpr(p.unary)
		return text
	}
	if p.is("(") {
		partitioning.Expressions = parenthesized(p, expression)
	} else {
		partitioning.Expressions = list(p, expression)
	}
	if !p.accept("(", ")") && p.is("(") && !p.startsNestedQuery() {
		partitioning.Partitions = parenthesized(p, func() PartitionDefinition {
			if p.is("START") {
				return p.partitionBatch()
			}
			p.expect("PARTITION")
			p.accept("IF", "NOT", "EXISTS")
			return p.partition()
		})
	}
	return partitioning
}

func (p *parser) partition() PartitionDefinition {
	partition := PartitionDefinition{At: p.here(), Name: p.identifier()}
	switch p.expect("VALUES"); {
	case p.accept("LESS", "THAN", "MAXVALUE"):
		partition.Upper = []Expr{nil}
	case p.accept("LESS", "THAN"):
		partition.Upper = p.tuple()
	case p.accept("IN"):
		partition.Values = parenthesized(p, func() []Expr {
			if p.is("(") {
				return p.tuple()
			}
			return []Expr{p.expr()}
		})
	default:
		p.expect("[")
		partition.Lower = p.tuple()
		p.expect(",")
		partition.Upper = p.tuple()
		p.expect(")")
	}
	return partition
}

// tuple reads values in parentheses, of which there may be none.
func (p *parser) tuple() []Expr {
	if p.accept("(", ")") {
		return []Expr{}
	}
	return parenthesized(p, func() Expr {
		if p.accept("MAXVALUE") {
			return nil
		}
		return p.expr()
	})
}

func (p *parser) partitionBatch() PartitionDefinition {
	batch := PartitionDefinition{At: p.here()}
	p.expect("START")
	batch.Lower = parenthesized(p, p.expr)
	p.expect("END")
	batch.Upper = parenthesized(p, p.expr)
	if p.expect("EVERY", "("); p.is("INTERVAL") {
		batch.Every = p.interval()
	} else {
		batch.Every = []Expr{p.expr()}
	}
	p.expect(")")
	return batch
}
