package syntax

import "slices"

func (p *parser) alter() Statement {
	if p.accept("RESOURCE", "GROUP") {
		return p.resourceGroup("ALTER")
	}
	if p.accept("VIEW") {
		return p.createView(&CreateView{Name: p.name(), OrReplace: true, Alter: true})
	}
	if !p.accept("TABLE") {
		p.refuseObject("ALTER")
	}
	return &AlterTable{p.name(), slices.Concat(list(p, func() []Action {
		actions := p.actions()
		// Those of a clause say how to run it, which there is no choice about.
		if p.is("PROPERTIES") {
			actions = append(actions, SetProperties{slices.DeleteFunc(p.properties(), func(property Property) bool { return property.Key == "timeout" }), true})
		}
		return actions
	})...)}
}

// actions reads one clause of ALTER TABLE. One that has no effect gives no action.
func (p *parser) actions() []Action {
	var action Action
	switch {
	case p.accept("ADD"):
		return p.additions()
	case p.accept("DROP"):
		action = p.removal()
	case p.accept("MODIFY", "PARTITION"):
		if !p.accept("(", "*", ")") {
			p.bareOrListed()
		}
		p.expect("SET")
		action = SetProperties{parenthesized(p, p.property), true}
	case p.is("MODIFY"), p.is("CHANGE"):
		action = p.modification()
	case p.accept("ALTER"):
		action = p.newDefault()
	case p.acceptAny("ALGORITHM", "LOCK") != "":
		p.option()
		return nil
	case p.accept("RENAME"):
		action = p.renaming()
	case p.accept("SWAP", "WITH"):
		action = RenameTable{p.name(), true}
	case p.accept("SET"):
		action = SetProperties{Properties: parenthesized(p, p.property)}
	case p.is("COMMENT"):
		action = SetComment{p.comment()}
	case p.accept("ORDER", "BY"):
		action = SetSortKey{parenthesized(p, p.name)}
	case p.accept("DISTRIBUTED", "BY"):
		action = p.distribution()
	case p.accept("REPLACE"):
		replace := ReplacePartitions{Old: p.partitions()}
		p.expect("WITH")
		if replace.New, replace.Properties = p.partitions(), p.properties(); replace.Old.Names == nil || !replace.New.Temporary {
			p.unexpected("PARTITION (...) WITH TEMPORARY PARTITION (...)")
		}
		action = replace
	case p.accept("MOVE"):
		action = p.move()
	case p.accept("PUBLISH"):
		action = Tiering{At: p.here()}
	case p.accept("COMPACT"):
		if p.is("(") || p.token.isName() {
			p.bareOrListed()
		}
		return nil
	case p.accept("DISABLE", "KEYS"), p.accept("ENABLE", "KEYS"):
		return nil
	default:
		p.refuseObject("ALTER TABLE ...")
	}
	return []Action{action}
}

func (p *parser) bareOrListed() []Name {
	if p.is("(") {
		return parenthesized(p, p.name)
	}
	return []Name{p.name()}
}

func (p *parser) additions() (actions []Action) {
	p.refuse("after ADD", "ROLLUP", "PRIMARY KEY", "CONSTRAINT")
	p.refuseConstraint()
	if p.startsIndex() {
		return []Action{p.index()}
	}
	add := AddPartitions{Temporary: p.accept("TEMPORARY")}
	switch {
	case p.accept("PARTITIONS"):
		add.PartitionDefinition = p.partitionBatch()
	case p.accept("PARTITION"):
		add.IfNotExists = p.accept("IF", "NOT", "EXISTS")
		add.PartitionDefinition = p.partition()
	default:
		if p.accept("COLUMN"); !p.is("(") {
			return []Action{AddColumn{p.columnDefinition()}}
		}
		return parenthesized(p, func() Action { return AddColumn{p.columnDefinition()} })
	}
	if actions = []Action{add}; p.is("(") {
		actions = append(actions, SetProperties{parenthesized(p, p.property), true})
	}
	if p.accept("DISTRIBUTED", "BY") {
		p.distribution()
	}
	return actions
}

func (p *parser) removal() Action {
	p.refuse("after DROP", "ROLLUP", "PRIMARY KEY", "FOREIGN KEY", "CONSTRAINT")
	temporary := p.accept("TEMPORARY")
	switch {
	case p.acceptAny("PARTITION", "PARTITIONS") != "":
		return DropPartitions{IfExists: p.accept("IF", "EXISTS"), Temporary: temporary, Names: p.bareOrListed(), Force: p.accept("FORCE")}
	case p.acceptAny("INDEX", "KEY") != "":
		return DropIndex{p.name()}
	}
	p.accept("COLUMN")
	return DropColumn{p.name()}
}

func (p *parser) modification() Action {
	renames := p.is("CHANGE")
	p.advance()
	p.accept("COLUMN")
	ahead := *p
	old := ahead.name()
	if renames {
		*p = ahead
	}
	return ModifyColumn{old, p.columnDefinition()}
}

func (p *parser) newDefault() Action {
	p.accept("COLUMN")
	action := SetDefault{Name: p.name()}
	if !p.accept("DROP", "DEFAULT") {
		if p.expect("SET"); !p.is("DEFAULT") || !p.columnValue(&action.Definition) {
			p.unexpected("'DEFAULT'")
		}
	}
	return action
}

func (p *parser) renaming() Action {
	p.refuse("after RENAME", "ROLLUP", "INDEX")
	kind := p.acceptAny("COLUMN", "PARTITION", "TO", "AS")
	name := p.name()
	if kind != "COLUMN" && kind != "PARTITION" {
		return RenameTable{Name: name}
	}
	if p.accept("TO"); kind == "COLUMN" {
		return RenameColumn{name, p.name()}
	}
	return RenamePartition{name, p.name()}
}
