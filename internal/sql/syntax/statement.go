package syntax

import (
	"strings"

	"github.com/freshetdb/freshet/internal/types"
)

// otherStatements start statements of the dialect that are not implemented.
var otherStatements = wordSet(`admin alter analyze backup cache call cancel check deallocate do execute export flush grant
	install kill load lock merge optimize pause prepare recover refresh release rename replace restore resume revoke savepoint
	stop submit suspend sync truncate uninstall unlock`)

func (p *parser) statement() Statement {
	at := p.here()
	switch {
	case p.startsQuery() || p.is("("):
		return p.query()
	case p.accept("INSERT"):
		return p.insert(at)
	case p.accept("UPDATE"):
		return p.update(at)
	case p.accept("DELETE"):
		return p.delete(at)
	case p.accept("BEGIN"), p.accept("START", "TRANSACTION"):
		return p.transaction(at, "BEGIN")
	case p.accept("COMMIT"):
		return p.transaction(at, "COMMIT")
	case p.accept("ROLLBACK"):
		return p.transaction(at, "ROLLBACK")
	case p.accept("CREATE"):
		return p.create()
	case p.accept("DROP"):
		return p.drop()
	case p.accept("USE"):
		return &Use{p.name()}
	case p.accept("SET"):
		return &Set{at, list(p, p.setting)}
	case p.accept("SHOW"):
		return p.show(at)
	case p.acceptAny("EXPLAIN", "DESCRIBE", "DESC") != "":
		return p.explain(at)
	case p.token.kind == tokenWord && otherStatements[strings.ToLower(p.token.text)]:
		p.unsupported(strings.ToUpper(p.token.text))
	}
	p.unexpected("a statement")
	return nil
}

// refuseObject fails on a verb's object that is not implemented.
func (p *parser) refuseObject(verb string) {
	if p.token.kind != tokenWord {
		p.unexpected("what to " + verb)
	}
	p.unsupported(verb + " " + strings.ToUpper(p.token.text))
}

func (p *parser) transaction(at At, verb string) Statement {
	_ = p.accept("WORK") || verb == "BEGIN" && p.accept("WITH", "CONSISTENT", "SNAPSHOT")
	p.refuse("after "+verb, "TO SAVEPOINT", "TO", "READ ONLY", "READ WRITE", "AND", "WITH LABEL")
	return &Transaction{at, verb}
}

func (p *parser) explain(at At) Statement {
	p.refuse("after EXPLAIN", "ANALYZE")
	p.acceptAny("VERBOSE", "COSTS", "LOGICAL")
	if p.token.isName() {
		return &Describe{p.name()}
	}
	if !p.startsQuery() && !p.is("(") && !p.is("INSERT") && !p.is("UPDATE") && !p.is("DELETE") {
		p.unexpected("SELECT, INSERT, UPDATE or DELETE")
	}
	return &Explain{at, p.statement()}
}

func (p *parser) show(at At) Statement {
	show := &Show{At: at}
	switch {
	case p.acceptAny("DATABASES", "SCHEMAS") != "":
		show.Object = DatabaseObject
	case p.accept("TABLES"):
		show.Object = TableObject
	case p.accept("MATERIALIZED", "VIEWS"):
		show.Object = CubeObject
	case p.accept("COLUMNS", "FROM"):
		return &Describe{p.name()}
	default:
		p.refuseObject("SHOW")
	}
	if show.Object != DatabaseObject && p.acceptAny("FROM", "IN") != "" {
		show.Database = p.identifier()
	}
	if p.accept("LIKE") {
		show.Like = p.stringLiteral()
	}
	p.refuse("in SHOW", "WHERE")
	return show
}

func (p *parser) setting() Assignment {
	p.refuse("in SET", "GLOBAL", "@@ GLOBAL", "TRANSACTION", "SESSION TRANSACTION", "PASSWORD", "CATALOG", "WAREHOUSE", "ROLE")
	at := p.here()
	if p.accept("NAMES") {
		names := Assignment{Name{at, []string{"character_set_client"}}, p.settingValue()}
		if p.accept("COLLATE") {
			p.settingValue()
		}
		return names
	}
	p.acceptAny("SESSION", "LOCAL")
	name := p.variable().Name
	if p.acceptAny("=", ":=") == "" {
		p.unexpected("'='")
	}
	if name[0] == '@' {
		return Assignment{Name{at, []string{name}}, p.expr()}
	}
	return Assignment{Name{at, []string{name}}, p.settingValue()}
}

// settingValue reads an expression, or a bare word such as ON as a string.
func (p *parser) settingValue() Expr {
	if p.accept("DEFAULT") {
		return nil
	}
	if (p.is("ON") || p.token.isName()) && !p.nextIs("(") {
		return stringAt(p.here(), p.word())
	}
	return p.expr()
}

func (p *parser) variable() *Variable {
	at := p.here()
	if p.accept("@") {
		return &Variable{at, "@" + strings.ToLower(p.word())}
	}
	p.accept("@@")
	_ = p.accept("SESSION", ".") || p.accept("LOCAL", ".") || p.accept("GLOBAL", ".")
	return &Variable{at, strings.ToLower(p.word())}
}

func stringAt(at At, text string) *Literal {
	return &Literal{at, types.Constant{Type: types.Of(types.Varchar), Value: types.NewString(text)}}
}
