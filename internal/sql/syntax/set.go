package syntax

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
)

func (p *parser) set(at At) Statement {
	if account := p.setAccount(at); account != nil {
		return account
	}
	if p.token.isName() && p.nextIs("AS") {
		volume := &Connection{At: at, Kind: auth.Volume, Verb: "DEFAULT", Name: p.identifier()}
		p.expect("AS", "DEFAULT", "STORAGE", "VOLUME")
		return volume
	}
	return &Set{at, slices.Concat(list(p, p.settings)...)}
}

// settings reads one item of SET, which may stand for several assignments.
func (p *parser) settings() []Setting {
	at, scope := p.here(), p.acceptAny("GLOBAL", "SESSION", "LOCAL")
	named := func(name string, value Expr) Setting { return Setting{&Variable{at, name, scope == "GLOBAL"}, value} }
	switch {
	case p.accept("NAMES"), p.accept("CHARACTER", "SET"), p.accept("CHARSET"):
		settings := []Setting{named("character_set_client", p.settingValue())}
		if p.accept("COLLATE") {
			settings = append(settings, named("collation_connection", p.settingValue()))
		}
		return settings
	case (p.is("CATALOG") || p.is("WAREHOUSE")) && !p.nextIs("="):
		name := strings.ToLower(p.advance().text)
		return []Setting{named(name, p.settingValue())}
	case p.accept("TRANSACTION"):
		return list(p, func() Setting {
			name, value := p.characteristic()
			if scope == "" && name == "transaction_read_only" {
				name = NextReadOnly
			}
			return named(name, stringAt(at, value))
		})
	}
	variable := p.variable()
	if variable.Global = variable.Global || scope == "GLOBAL"; p.acceptAny("=", ":=") == "" {
		p.unexpected("'='")
	}
	if variable.Name[0] == '@' {
		return []Setting{{variable, p.expr()}}
	}
	return []Setting{{variable, p.settingValue()}}
}

// NextReadOnly is the variable that SET TRANSACTION READ ONLY assigns. It holds for the next transaction alone.
const NextReadOnly = "next_transaction_read_only"

func (p *parser) characteristic() (variable, value string) {
	switch {
	case p.accept("READ", "ONLY"):
		return "transaction_read_only", "1"
	case p.accept("READ", "WRITE"):
		return "transaction_read_only", "0"
	}
	p.expect("ISOLATION", "LEVEL")
	if value = p.word(); !strings.EqualFold(value, "SERIALIZABLE") {
		value += "-" + p.word()
	}
	return "transaction_isolation", value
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
		return &Variable{At: at, Name: "@" + strings.ToLower(p.word())}
	}
	p.accept("@@")
	_ = p.accept("SESSION", ".") || p.accept("LOCAL", ".")
	return &Variable{At: at, Global: p.accept("GLOBAL", "."), Name: strings.ToLower(p.word())}
}
