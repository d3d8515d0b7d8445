package syntax

import (
	"iter"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/fault"
)

func (p *parser) grant(at At, revoke bool) Statement {
	g, preposition := &Grant{At: at, Revoke: revoke}, "TO"
	if revoke {
		preposition = "FROM"
	}
	phrases := list(p, func() Who {
		phrase := p.role()
		for p.token.kind == tokenWord && !p.is("ON") && !p.is(preposition) {
			phrase.Name += " " + p.word()
		}
		return phrase
	})
	if !p.accept("ON") {
		g.Roles = phrases
	} else {
		for _, phrase := range phrases {
			g.Privileges |= privilegeOf(phrase)
		}
		p.objects(g)
	}
	p.expect(preposition)
	g.To = list(p, p.grantee)
	g.WithOption = g.Roles == nil && p.accept("WITH", "GRANT", "OPTION")
	return g
}

func privilegeOf(phrase Who) auth.Privileges {
	name := strings.ReplaceAll(strings.ToUpper(phrase.Name), "_", " ")
	if name == "ALL" || name == "ALL PRIVILEGES" {
		return auth.Any
	}
	privilege := auth.PrivilegeNamed(name)
	if privilege == 0 {
		panic(failure{fault.At(phrase.Offset(), fault.Unsupported, "the privilege %.40s is not supported; SHOW PRIVILEGES lists them", name)})
	}
	return privilege
}

// objects reads what follows ON.
func (p *parser) objects(g *Grant) {
	all := p.accept("ALL")
	for _, kind := range auth.Kinds {
		words := strings.Fields(string(kind))
		if all {
			words[len(words)-1] += "S"
		}
		if g.Kind == "" && !p.nextIs(".") && p.accept(words...) {
			g.Kind = kind
		}
	}
	switch everything := (Name{At: p.here()}); {
	case all && g.Kind == "":
		p.unexpected("a kind of object")
	case all && g.Kind.IsRelation() && !p.accept("IN", "ALL", "DATABASES"):
		p.expect("IN", "DATABASE")
		g.Names, g.Within = list(p, p.objectName), true
	case all, g.Kind == auth.System, p.accept("*", ".", "*"):
		g.Names = []Name{everything}
	case g.Kind == auth.User:
		g.Names = list(p, func() Name { user := p.user(); return Name{user.At, []string{user.Object().Name}} })
	default:
		p.namedObjects(g)
	}
}

func (p *parser) namedObjects(g *Grant) {
	g.Names = list(p, p.objectName)
	if g.Kind != "" && !g.Kind.IsRelation() {
		return
	}
	if g.Within = len(g.Names) == 1 && p.accept(".", "*"); !g.Within && p.accept("IN", "DATABASE") {
		database := p.objectName()
		for i := range g.Names {
			g.Names[i].Parts = slices.Concat(database.Parts, g.Names[i].Parts)
		}
	}
}

func (p *parser) objectName() Name {
	if p.token.kind == tokenString {
		return Name{p.here(), []string{p.label()}}
	}
	return p.name()
}

// PrintWho spells a user or a role.
func PrintWho(who auth.Identity) string {
	if who.IsRole() {
		return QuoteText(who.Name)
	}
	return QuoteText(who.Name) + "@" + QuoteText(who.Host)
}

func printObject(o auth.Object) string {
	kind, database := string(o.Kind), QuoteName(o.Database)
	if o.Catalog != "" {
		database = QuoteName(o.Catalog) + "." + database
	}
	switch {
	case o.Kind == auth.System:
		return kind
	case o.Kind.IsRelation() && o.Database == "":
		return "ALL " + kind + "S IN ALL DATABASES"
	case o.Kind.IsRelation() && o.Name == "":
		return "ALL " + kind + "S IN DATABASE " + database
	case o.Kind.IsRelation():
		return kind + " " + database + "." + QuoteName(o.Name)
	case o.Database+o.Name == "":
		return "ALL " + kind + "S"
	case o.Kind == auth.User:
		return kind + " " + PrintWho(o.User())
	}
	return kind + " " + QuoteName(o.Database+o.Name)
}

// PrintGrants yields the statements that give an account what it has, each with its object.
func PrintGrants(account *auth.Account) iter.Seq2[auth.Object, string] {
	to := " TO USER " + PrintWho(account.Identity)
	if account.IsRole() {
		to = " TO ROLE " + PrintWho(account.Identity)
	}
	return func(yield func(auth.Object, string) bool) {
		roles := make([]string, len(account.Roles))
		for i, role := range account.Roles {
			roles[i] = QuoteText(role)
		}
		more := len(roles) == 0 || yield(auth.Object{}, "GRANT "+strings.Join(roles, ", ")+to)
		for _, g := range account.Grants {
			say := func(privileges auth.Privileges, option string) {
				more = more && (privileges == 0 || yield(g.Object, "GRANT "+privileges.String()+" ON "+printObject(g.Object)+to+option))
			}
			say(g.Privileges&^g.Grantable, "")
			say(g.Grantable, " WITH GRANT OPTION")
		}
	}
}
