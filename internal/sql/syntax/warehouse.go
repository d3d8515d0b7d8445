package syntax

import "strings"

// Warehouse is CREATE, DROP, SUSPEND or RESUME WAREHOUSE.
type Warehouse struct {
	At
	Verb, Name, Comment string
	// Lenient is IF EXISTS or IF NOT EXISTS.
	Lenient    bool
	Properties []Property
}

func (p *parser) warehouse(verb string) Statement {
	w := &Warehouse{At: p.here(), Verb: verb, Lenient: p.accept("IF", "NOT", "EXISTS") || p.accept("IF", "EXISTS")}
	if w.Name = p.objectName().Parts[0]; verb == "CREATE" {
		if p.accept("COMMENT") {
			w.Comment = p.text()
		}
		w.Properties = p.properties()
	}
	return w
}

// Schedule says when something is due. Each part may be missing.
type Schedule struct {
	Start, Every Expr
	Unit         string
}

func (p *parser) schedule() (s Schedule) {
	if p.accept("START") {
		s.Start = p.primary()
	}
	if p.accept("EVERY") {
		p.expect("(", "INTERVAL")
		s.Every, s.Unit = p.primary(), strings.ToUpper(p.word())
		p.expect(")")
	}
	return s
}

// SubmitTask is SUBMIT TASK. Its Name may be empty.
type SubmitTask struct {
	At
	Name string
	Schedule
	Properties []Property
	Statement  Statement
}

// DropTask is DROP TASK.
type DropTask struct {
	At
	Name    string
	Lenient bool
}

func (p *parser) submitTask() Statement {
	task := &SubmitTask{At: p.here()}
	if !p.is("AS") && !p.is("SCHEDULE") && !p.is("PROPERTIES") {
		parts := p.name().Parts
		task.Name = parts[len(parts)-1]
	}
	task.Properties = p.properties()
	if p.accept("SCHEDULE") {
		if task.Schedule = p.schedule(); task.Every == nil {
			p.unexpected("'EVERY'")
		}
	}
	task.Properties = append(task.Properties, p.properties()...)
	if p.expect("AS"); !p.is("INSERT") && !p.is("CACHE") && (!p.is("CREATE") || !p.nextIs("TABLE")) {
		p.unexpected("INSERT, CREATE TABLE ... AS or CACHE SELECT")
	}
	task.Statement = p.statement()
	return task
}

func (p *parser) dropTask() Statement {
	drop := &DropTask{At: p.here(), Lenient: p.accept("IF", "EXISTS")}
	parts := p.name().Parts
	drop.Name = parts[len(parts)-1]
	p.accept("FORCE")
	return drop
}
