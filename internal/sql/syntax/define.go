package syntax

import (
	"github.com/freshetdb/freshet/internal/catalog"
)

func (p *parser) object(verb string) Object {
	switch {
	case p.acceptAny("DATABASE", "SCHEMA") != "":
		return DatabaseObject
	case p.accept("TABLE"):
		return TableObject
	case p.accept("VIEW"):
		return ViewObject
	case !p.accept("MATERIALIZED", "VIEW"):
		p.refuseObject(verb)
	}
	return CubeObject
}

func (p *parser) drop(at At) Statement {
	if p.accept("RESOURCE", "GROUP") {
		return p.resourceGroup("DROP")
	}
	if p.accept("INDEX") {
		index := DropIndex{p.name()}
		p.expect("ON")
		return &AlterTable{p.name(), []Action{index}}
	}
	return &Drop{At: at, Object: p.object("DROP"), IfExists: p.accept("IF", "EXISTS"), Names: list(p, p.name), Force: p.acceptAny("FORCE", "CASCADE", "RESTRICT") == "FORCE"}
}

func (p *parser) recover() Statement {
	if p.accept("PARTITION") {
		partition := RecoverPartition{p.name()}
		p.expect("FROM")
		return &AlterTable{p.name(), []Action{partition}}
	}
	p.refuse("after RECOVER", "VIEW", "MATERIALIZED VIEW")
	return &Recover{Object: p.object("RECOVER"), Name: p.name()}
}

func (p *parser) rename(at At) Statement {
	if !p.accept("TABLE") {
		p.refuseObject("RENAME")
	}
	return &Rename{at, list(p, func() [2]Name {
		old := p.name()
		p.expect("TO")
		return [2]Name{old, p.name()}
	})}
}

func (p *parser) create() Statement {
	orReplace := p.accept("OR", "REPLACE")
	if p.accept("RESOURCE", "GROUP") {
		return p.resourceGroup(map[bool]string{false: "CREATE", true: "REPLACE"}[orReplace])
	}
	if p.accept("ALGORITHM") {
		p.option()
	}
	if orReplace && !p.is("VIEW") {
		p.refuseObject("CREATE OR REPLACE")
	}
	p.refuse("", "UNIQUE INDEX")
	if p.is("INDEX") {
		index := IndexDefinition{
			At:   At(p.advance().start),
			Name: p.identifier(),
		}
		p.expect("ON")
		return &AlterTable{p.name(), []Action{p.indexColumns(index)}}
	}
	object, ifNotExists := p.object("CREATE"), p.accept("IF", "NOT", "EXISTS")
	switch name := p.name(); object {
	case TableObject:
		return p.createTable(&CreateTable{Name: name, IfNotExists: ifNotExists})
	case CubeObject, ViewObject:
		return p.createView(&CreateView{Name: name, Materialized: object == CubeObject, IfNotExists: ifNotExists, OrReplace: orReplace})
	default:
		p.textOptions()
		p.refuse("in CREATE DATABASE", "PROPERTIES")
		return &CreateDatabase{name, ifNotExists}
	}
}

func (p *parser) comment() string {
	if !p.accept("COMMENT") {
		return ""
	}
	p.accept("=")
	return p.text()
}

func (p *parser) createView(view *CreateView) Statement {
	if p.is("(") {
		view.Columns = parenthesized(p, func() string {
			name := p.identifier()
			p.comment()
			return name
		})
	}
	for !p.accept("AS") {
		switch {
		case !view.Materialized && p.accept("SECURITY"):
			if view.Security = p.acceptAny("NONE", "INVOKER"); view.Security == "" {
				p.unexpected("'NONE' or 'INVOKER'")
			}
		case p.is("COMMENT"):
			view.Comment = p.comment()
		case view.Materialized && p.accept("DISTRIBUTED", "BY"):
			p.distribution()
		case view.Materialized && p.accept("ORDER", "BY"):
			parenthesized(p, p.name)
		case view.Materialized && p.accept("PARTITION", "BY"):
			p.partitioning()
			view.Partitioned = true
		case view.Materialized && view.Refresh == nil && p.is("REFRESH"):
			p.refresh(view)
		case view.Materialized && p.is("PROPERTIES"):
			view.Properties = p.properties()
		default:
			p.unexpected("'AS'")
		}
	}
	start := p.token.start
	view.Query = p.query()
	view.Text, view.Mode = p.since(start), p.mode
	return view
}

func (p *parser) refresh(view *CreateView) {
	start := p.advance().start
	view.Refresh = &catalog.Refresh{Deferred: p.acceptAny("IMMEDIATE", "DEFERRED") == "DEFERRED"}
	if view.Refresh.Automatic = p.acceptAny("ASYNC", "SCHEDULE") != ""; !view.Refresh.Automatic {
		p.accept("MANUAL")
	} else {
		view.Schedule = p.schedule()
	}
	view.Refresh.Text = p.since(start)
}

// refreshView reads the rest of REFRESH MATERIALIZED VIEW. A refresh is always whole, and done when it returns.
func (p *parser) refreshView() Statement {
	if !p.accept("MATERIALIZED", "VIEW") {
		p.refuseObject("REFRESH")
	}
	refresh := &RefreshView{p.name()}
	if p.accept("PARTITION", "START") {
		p.primary()
		p.expect("END")
		p.primary()
	}
	p.accept("FORCE")
	_ = p.accept("WITH", "SYNC", "MODE") || p.accept("WITH", "ASYNC", "MODE")
	return refresh
}
