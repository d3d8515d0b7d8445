package syntax

import "strings"

// synonyms maps the other spellings of what SHOW lists to the usual ones.
var synonyms = strings.NewReplacer("ACCESS KEYS", "ACCESS KEYS", "SCHEMAS", "DATABASES", "SCHEMA", "DATABASE", "FIELDS", "COLUMNS", "INDEXES", "INDEX", "KEYS", "INDEX",
	"CHARACTER SET", "CHARSET", "SESSION ", "", "STORAGE ", "", "FULL PROCESSLIST", "PROCESSLIST", "GROUPS ALL", "GROUPS")

// maxTopicWords is as many keywords as any topic has.
const maxTopicWords = 3

func (p *parser) show(at At) Statement {
	show := &Show{At: at}
	if p.accept("CREATE") {
		words := "CREATE " + strings.ToUpper(p.word())
		if p.accept("VIEW") {
			words += " VIEW"
		}
		p.accept("IF", "NOT", "EXISTS")
		show.Topic, show.Subject = synonyms.Replace(words), new(p.name())
		return show
	}
	if p.accept("RESOURCE", "GROUP") {
		show.Topic, show.Subject = "RESOURCE GROUP", new(p.name())
		return show
	}
	var words []string
	for len(words) < maxTopicWords && p.token.kind == tokenWord && !p.startsShowClause() {
		words = append(words, strings.ToUpper(p.word()))
	}
	if show.Topic = synonyms.Replace(strings.Join(words, " ")); words == nil {
		p.unexpected("what to SHOW")
	}
	if strings.HasSuffix(show.Topic, "ROUTINE LOAD") && p.accept("FOR") {
		show.Job = new(p.name())
	} else if p.accept("FOR") {
		show.For = new(p.grantee())
	}
	if p.acceptAny("FROM", "IN") != "" {
		show.Subject = new(p.name())
	}
	if p.acceptAny("FROM", "IN") != "" {
		show.Database = new(p.name())
	}
	if p.accept("LIKE") {
		show.Like = p.primary()
	}
	if p.accept("WHERE") {
		show.Where = p.expr()
	}
	show.OrderBy = p.orderBy()
	show.Limit, show.Skip = p.limit()
	return show
}

func (p *parser) startsShowClause() bool {
	return p.is("FOR") || p.is("FROM") || p.is("IN") || p.is("LIKE") || p.is("WHERE") || p.is("ORDER") || p.is("LIMIT")
}
