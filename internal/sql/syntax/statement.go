package syntax

import (
	"slices"
	"strings"
)

// otherStatements start statements of the dialect that are not implemented.
var otherStatements = wordSet(`admin backup call cancel check deallocate do export
	install merge optimize pause prepare restore resume stop submit suspend uninstall`)

func (p *parser) statement() Statement {
	at := p.here()
	if p.token.kind != tokenWord && !p.is("(") {
		p.unexpected("a statement")
	}
	with := p.with()
	switch {
	case p.accept("UPDATE"):
		return p.update(at, with)
	case p.accept("DELETE"):
		return p.delete(at, with)
	case with != nil || p.startsQuery() || p.is("("):
		return p.queryAfter(at, with)
	}
	start := *p
	verb := strings.ToUpper(p.advance().text)
	if slices.Contains([]string{"CREATE", "ALTER", "PAUSE", "RESUME", "STOP"}, verb) && p.accept("ROUTINE", "LOAD") {
		return p.routine(verb)
	}
	if slices.Contains([]string{"CREATE", "DROP", "SUSPEND", "RESUME"}, verb) && p.accept("WAREHOUSE") {
		return p.warehouse(verb)
	} else if verb == "SUBMIT" && p.accept("TASK") {
		return p.submitTask()
	} else if verb == "DROP" && p.accept("TASK") {
		return p.dropTask()
	}
	if verb == "CREATE" || verb == "ALTER" || verb == "DROP" {
		if connection := p.connection(verb); connection != nil {
			return connection
		}
		if account := p.account(verb); account != nil {
			return account
		}
	}
	switch verb {
	case "GRANT", "REVOKE":
		return p.grant(at, verb == "REVOKE")
	case "LOAD":
		return p.loadData(at)
	case "EXECUTE":
		return p.executeAs()
	case "FLUSH":
		if !p.accept("PRIVILEGES") {
			start.unsupported(verb)
		}
		return &Inert{At: at}
	case "INSERT", "REPLACE":
		return p.insert(at, verb)
	case "BEGIN", "START", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "LOCK", "UNLOCK":
		return p.transaction(&Transaction{At: at, Verb: verb})
	case "CREATE":
		return p.create()
	case "ALTER":
		return p.alter()
	case "DROP":
		return p.drop(at)
	case "TRUNCATE":
		p.accept("TABLE")
		return &Truncate{p.tableName()}
	case "CACHE":
		return p.cacheSelect()
	case "REFRESH":
		if p.accept("EXTERNAL", "TABLE") {
			return p.refreshTable()
		}
		return p.refreshView()
	case "RECOVER":
		return p.recover()
	case "RENAME":
		return p.rename(at)
	case "USE":
		return &Use{p.name()}
	case "SET":
		return p.set(at)
	case "SHOW":
		return p.show(at)
	case "EXPLAIN", "DESCRIBE", "DESC":
		return p.explain(at)
	case "KILL":
		return &Kill{At: at, QueryOnly: p.acceptAny("QUERY", "CONNECTION") == "QUERY", Connection: p.primary()}
	case "ANALYZE":
		return p.analyze(at)
	case "SYNC":
		return &Inert{At: at}
	default:
		if otherStatements[strings.ToLower(verb)] {
			start.unsupported(verb)
		}
	}
	start.unexpected("a statement")
	return nil
}

// refuseObject fails on a verb's object that is not implemented.
func (p *parser) refuseObject(verb string) {
	if p.token.kind != tokenWord {
		p.unexpected("what to " + verb)
	}
	p.unsupported(verb + " " + strings.ToUpper(p.token.text))
}

func (p *parser) transaction(t *Transaction) Statement {
	switch t.Verb {
	case "START":
		p.expect("TRANSACTION")
		t.Verb = "BEGIN"
		for more := true; more; more = p.accept(",") {
			_ = p.accept("WITH", "CONSISTENT", "SNAPSHOT") || p.accept("READ", "WRITE")
			t.ReadOnly = p.accept("READ", "ONLY") || t.ReadOnly
		}
	case "RELEASE":
		p.expect("SAVEPOINT")
		fallthrough
	case "SAVEPOINT":
		t.Savepoint = strings.ToLower(p.identifier())
	case "LOCK", "UNLOCK":
		if p.acceptAny("TABLES", "TABLE") == "" {
			p.refuseObject(t.Verb)
		}
		if t.ReadOnly = true; t.Verb == "LOCK" {
			list(p, func() bool { return p.tableLock(t) })
		}
	default:
		if p.accept("WORK"); t.Verb == "ROLLBACK" && p.accept("TO") {
			p.accept("SAVEPOINT")
			t.Verb, t.Savepoint = "ROLLBACK TO", strings.ToLower(p.identifier())
		}
	}
	p.refuse("after "+t.Verb, "AND", "WITH LABEL")
	return t
}

func (p *parser) tableLock(t *Transaction) bool {
	if p.name(); !p.is("READ") && !p.is("WRITE") {
		p.alias()
	}
	if p.accept("WRITE") {
		t.ReadOnly = false
		return true
	}
	p.expect("READ")
	return p.accept("LOCAL")
}

// analyze reads ANALYZE TABLE. The executor keeps its statistics current by itself.
func (p *parser) analyze(at At) Statement {
	if p.acceptAny("FULL", "SAMPLE"); !p.accept("TABLE") {
		p.refuseObject("ANALYZE")
	}
	inert := &Inert{at, list(p, p.name)}
	if p.is("(") {
		parenthesized(p, p.name)
	}
	_ = p.accept("WITH", "SYNC", "MODE") || p.accept("WITH", "ASYNC", "MODE")
	p.properties()
	return inert
}

func (p *parser) explain(at At) Statement {
	explain := &Explain{At: at, Analyze: p.acceptAny("ANALYZE", "VERBOSE", "COSTS", "LOGICAL") == "ANALYZE"}
	switch {
	case p.accept("STORAGE", "VOLUME"):
		return &Show{At: at, Topic: "VOLUME", Subject: new(p.name())}
	case p.is("FILES") && p.nextIs("("):
		return &Show{At: at, Topic: "FILES", Files: p.files()}
	case p.token.isName() && (!p.is("REPLACE") || !p.nextIs("INTO")):
		show := &Show{At: at, Topic: "COLUMNS", Subject: new(p.name())}
		if p.accept("ALL") {
			show.Topic = "ALL COLUMNS"
		}
		return show
	case !p.startsQuery() && !p.is("(") && !p.is("INSERT") && !p.is("REPLACE") && !p.is("UPDATE") && !p.is("DELETE"):
		p.unexpected("SELECT, INSERT, UPDATE or DELETE")
	}
	explain.Statement = p.statement()
	return explain
}
