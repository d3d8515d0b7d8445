package syntax

import (
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/fault"
)

// Who names a user or a role. Without a name it is the session's user.
type Who struct {
	At
	auth.Identity
}

// Account is CREATE, ALTER or DROP of users or roles, or a SET that stands for ALTER USER. What is nil stays as it is.
type Account struct {
	At
	// Verb is CREATE, ALTER or DROP. Lenient is IF EXISTS or IF NOT EXISTS.
	Verb         string
	Lenient      bool
	Who          []Who
	Verifier     *auth.Verifier
	DefaultRoles *auth.Selection
	Properties   []Property
	Comment      *string
}

// AccessKey is CREATE ACCESS KEY or, with an ID, DROP ACCESS KEY.
type AccessKey struct {
	Who
	ID string
}

// Grant is GRANT or REVOKE, of some roles or else of privileges.
type Grant struct {
	At
	Revoke bool
	Roles  []Who
	// Privileges is auth.Any for ALL.
	Privileges auth.Privileges
	// Kind is empty where the names alone say it. Names has no parts for all objects of the kind.
	Kind  auth.Kind
	Names []Name
	// Within is set if Names are those of the databases whose relations are all meant.
	Within     bool
	To         []Who
	WithOption bool
}

// SetRole is SET ROLE. Roles is nil for DEFAULT.
type SetRole struct {
	At
	Roles *auth.Selection
}

// ExecuteAs is EXECUTE AS.
type ExecuteAs struct{ Who }

// label reads a name that may be in quotes of any kind.
func (p *parser) label() string {
	if p.token.kind == tokenString && p.token.text != "" {
		return p.text()
	}
	return p.word()
}

func (p *parser) role() Who { return Who{p.here(), auth.Identity{Name: p.label()}} }

func (p *parser) user() Who {
	if at := p.here(); p.accept("USER", "(", ")") || p.accept("CURRENT_USER", "(", ")") || p.accept("CURRENT_USER") {
		return Who{At: at}
	}
	who := p.role()
	if who.Host = auth.AnyHost; !p.accept("@") {
		return who
	}
	if p.is("[") {
		p.unsupported("a domain as a user's host")
	}
	if who.Host = strings.ToLower(p.label()); !auth.IsHost(who.Host) {
		panic(failure{fault.At(who.Offset(), fault.Invalid, "a user's host must be an address, a network such as 10.0.0.0/8, a pattern such as 10.0.%%, or localhost")})
	}
	return who
}

// acceptBeforeName consumes a keyword that a name follows, and not a name that is spelled like it.
func (p *parser) acceptBeforeName(keyword string) bool {
	next := p.peek()
	return next.kind != tokenSymbol && next.kind != tokenEnd && !next.is("WITH") && p.accept(keyword)
}

func (p *parser) grantee() Who {
	if p.acceptBeforeName("ROLE") {
		return p.role()
	}
	p.acceptBeforeName("USER")
	return p.user()
}

// account reads what follows a verb, if that is about users, roles or access keys.
func (p *parser) account(verb string) Statement {
	at, who := p.here(), p.user
	switch {
	case verb == "CREATE" && p.accept("ACCESS", "KEY"):
		return &AccessKey{Who: p.forUser()}
	case verb == "DROP" && p.accept("ACCESS", "KEY"):
		return &AccessKey{Who{At: at}, p.label()}
	case p.accept("ROLE"):
		who = p.role
	case !p.accept("USER"):
		return nil
	}
	s := &Account{At: at, Verb: verb, Lenient: verb == "CREATE" && p.accept("IF", "NOT", "EXISTS") || verb != "CREATE" && p.accept("IF", "EXISTS")}
	s.Who = list(p, who)
	switch isRole := s.Who[0].IsRole() && s.Who[0].Name != ""; {
	case verb == "DROP":
	case isRole && (p.is("COMMENT") || p.accept("SET")):
		s.Comment = new(p.comment())
	case !isRole && len(s.Who) == 1:
		p.userOptions(s)
	}
	return s
}

func (p *parser) forUser() Who {
	if p.accept("FOR") {
		return p.user()
	}
	return Who{At: p.here()}
}

func (p *parser) userOptions(s *Account) {
	if p.accept("IDENTIFIED") {
		s.Verifier = new(p.identification())
	}
	if p.accept("DEFAULT", "ROLE") {
		s.DefaultRoles = p.roleSelection()
	}
	p.refuse("on a user", "REQUIRE", "ACCOUNT", "PASSWORD")
	p.accept("SET")
	s.Properties = p.properties()
}

func (p *parser) identification() auth.Verifier {
	plugin := ""
	if p.accept("WITH") {
		if plugin = strings.ToLower(p.label()); plugin != auth.NativePlugin && plugin != auth.SHA2Plugin {
			p.unsupported("logging in with " + plugin)
		}
	}
	if plugin != auth.SHA2Plugin && (p.accept("AS") || p.accept("BY", "PASSWORD")) {
		at := p.token.start
		verifier, ok := auth.ParseVerifier(p.secret())
		if !ok {
			panic(failure{fault.At(at, fault.Invalid, "a hashed password must be * and 40 hexadecimal digits")})
		}
		return verifier
	}
	p.expect("BY")
	return auth.NewVerifier(p.secret(), plugin)
}

func (p *parser) roleSelection() *auth.Selection {
	switch {
	case p.accept("NONE"):
		return &auth.Selection{Only: true}
	case p.accept("ALL", "EXCEPT"):
		return &auth.Selection{Roles: list(p, p.label)}
	case p.accept("ALL"):
		return &auth.Selection{}
	}
	return &auth.Selection{Only: true, Roles: list(p, p.label)}
}

// setAccount reads what follows SET, if that is about a user.
func (p *parser) setAccount(at At) Statement {
	s := &Account{At: at, Verb: "ALTER"}
	switch {
	case p.accept("ROLE", "DEFAULT"):
		return &SetRole{At: at}
	case p.accept("ROLE"):
		return &SetRole{at, p.roleSelection()}
	case p.accept("DEFAULT", "ROLE"):
		s.DefaultRoles = p.roleSelection()
		p.expect("TO")
		s.Who = list(p, p.user)
	case p.accept("PROPERTY"):
		s.Who = []Who{p.forUser()}
		s.Properties = list(p, p.property)
	case p.accept("PASSWORD"):
		s.Who = []Who{p.forUser()}
		p.expect("=")
		s.Verifier = new(p.newPassword())
	default:
		return nil
	}
	return s
}

// newPassword takes a bare string as StarRocks does if it has the form of a hash, and otherwise as MySQL does.
func (p *parser) newPassword() auth.Verifier {
	wrapped, password := p.accept("PASSWORD", "("), p.secret()
	if wrapped {
		p.expect(")")
	} else if verifier, hashed := auth.ParseVerifier(password); hashed {
		return verifier
	}
	return auth.NewVerifier(password, "")
}

func (p *parser) executeAs() Statement {
	if !p.accept("AS") {
		p.unsupported("EXECUTE")
	}
	s := &ExecuteAs{p.user()}
	p.expect("WITH", "NO", "REVERT")
	return s
}
