package syntax

// Tiering is PUBLISH or, if Moves is set, MOVE PARTITION. Names is nil for all partitions.
type Tiering struct {
	At
	Moves, Cold bool
	Names       []Name
}

func (p *parser) move() Action {
	move := Tiering{At: p.here(), Moves: true}
	if p.acceptAny("PARTITION", "PARTITIONS") == "" {
		p.unexpected("'PARTITION'")
	}
	if !p.accept("(", "*", ")") {
		move.Names = p.bareOrListed()
	}
	if move.Cold = p.accept("TO", "COLD"); !move.Cold && !p.accept("TO", "HOT") {
		p.unexpected("TO COLD or TO HOT")
	}
	return move
}
