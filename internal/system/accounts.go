package system

import (
	"cmp"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

func accountTables() map[string]table {
	const authentication = "UserIdentity Password AuthPlugin UserForAuthPlugin"
	return map[string]table{
		"GRANTS":             {"UserIdentity Catalog Grants", grants},
		"ROLE GRANTS":        {"RoleName Catalog Grants", grants},
		"USERS":              {"User", eachUser(func(user *auth.Account, add emit) { add(syntax.PrintWho(user.Identity)) })},
		"ROLES":              {"Name Builtin Comment", roles},
		"AUTHENTICATION":     {authentication, eachUser(plugins)},
		"ALL AUTHENTICATION": {authentication, eachUser(plugins)},
		"PROPERTY":           {"Key Value", eachUser(userProperties)},
		"ACCESS KEYS":        {"AccessKeyId UserIdentity CreateTime@", eachUser(accessKeys)},
		"PRIVILEGES":         {"Privilege Context Comment", privileges},
	}
}

// accounts lists the one that the source is about, or else those that its reader may know of.
func (s *Source) accounts() []*auth.Account {
	directory, rights := &s.Access.Latest.Accounts, s.Access.Rights
	manages := rights.Allows(auth.Grant, auth.TheSystem)
	return slices.DeleteFunc(directory.Accounts(), func(a *auth.Account) bool {
		if s.Who.Name != "" {
			return a.Identity != s.Who
		}
		return !manages && a.Identity != rights.Identity && (!a.IsRole() || !rights.HasRole(a.Name) && !slices.Contains(rights.Roles, a.Name))
	})
}

func eachUser(rows func(user *auth.Account, add emit)) func(*Source, emit) error {
	return func(s *Source, add emit) error {
		for _, account := range s.accounts() {
			if !account.IsRole() {
				rows(account, add)
			}
		}
		return nil
	}
}

func grants(s *Source, add emit) error {
	for _, account := range s.accounts() {
		who := syntax.PrintWho(account.Identity)
		if account.IsRole() {
			who = account.Name
		}
		for o, statement := range syntax.PrintGrants(account) {
			if o.Kind == auth.Catalog {
				o.Catalog = o.Name
			}
			add(who, when(o.Kind == auth.Catalog || o.Kind == auth.Database || o.Kind.IsRelation(), cmp.Or(o.Catalog, catalog.BuiltIn)), statement)
		}
	}
	return nil
}

func roles(s *Source, add emit) error {
	for _, account := range s.accounts() {
		if account.IsRole() {
			add(account.Name, account.IsBuiltIn(), account.Comment)
		}
	}
	return nil
}

func plugins(user *auth.Account, add emit) {
	password, names := "Yes", slices.Compact([]string{user.Verifier.Plugin(auth.NativePlugin), user.Verifier.Plugin(auth.SHA2Plugin)})
	if user.Verifier.Accepts("") {
		password = "No"
	}
	add(syntax.PrintWho(user.Identity), password, strings.Join(names, ", "))
}

func accessKeys(user *auth.Account, add emit) {
	for _, key := range user.Keys {
		add(key.ID, syntax.PrintWho(user.Identity), key.Created)
	}
}

func userProperties(user *auth.Account, add emit) {
	if add("max_user_connections", uint(user.MaxConnections)); user.Warehouse != "" {
		add("session.warehouse", user.Warehouse)
	}
}

func privileges(_ *Source, add emit) error {
	for _, kind := range auth.Kinds {
		for _, name := range kind.Privileges().Names() {
			add(name, kind, "")
		}
	}
	return nil
}

func tablePrivileges(s *Source, add emit) error {
	for _, account := range s.accounts() {
		for _, g := range account.Grants {
			for _, name := range g.Privileges.Names() {
				if g.Kind.IsRelation() && g.Name != "" && g.Catalog == s.External {
					add(syntax.PrintWho(account.Identity), catalogName, g.Database, g.Name, name, yesOrNo(g.Grantable&auth.PrivilegeNamed(name) != 0))
				}
			}
		}
	}
	return nil
}

func (s *Source) reads(name catalog.Name) bool {
	return s.Access.Allows(auth.Select, s.Access.In.Object(name))
}

func (s *Source) columnPrivileges(name catalog.Name) string {
	if catalog.IsSystem(name.Database) || s.External != "" {
		return "select"
	}
	var held []string
	for _, privilege := range []auth.Privileges{auth.Select, auth.Insert, auth.Update} {
		if o := s.Access.In.Object(name); o.Kind.Privileges()&privilege != 0 && s.Access.Allows(privilege, o) {
			held = append(held, strings.ToLower(privilege.String()))
		}
	}
	return strings.Join(held, ",")
}

func auditEvents(s *Source, add emit) error {
	events, err := s.Audit.Events()
	for _, e := range events {
		if s.Access.Rights.Oversees(e.Account) {
			add(e.Time, e.Kind, e.User, given(e.Via), e.Host, when(e.Connection != 0, int64(e.Connection)), given(e.Database), e.Detail, int(e.Code), given(e.Error))
		}
	}
	return err
}
