package bind

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// Limits on accounts.
const (
	maxAccountName = 128
	maxAccessKeys  = 16
)

// accounts is a change to users and roles while it is bound.
type accounts struct {
	*binder
	*auth.Directory
	change auth.Change
}

func (b *binder) accounts() *accounts {
	return &accounts{binder: b, Directory: &b.Catalog.Accounts, change: auth.Change{Base: b.Catalog.Accounts.Version}}
}

func (a *accounts) define() *plan.Define {
	if a.change.Put == nil && a.change.Drop == nil {
		return &plan.Define{}
	}
	return (&plan.Define{}).Then(catalog.Change{Accounts: &a.change})
}

// identity takes a user without a name as the session's.
func (b *binder) identity(who syntax.Who) auth.Identity {
	return cmp.Or(who.Identity, b.Access.Rights.Identity)
}

func missing(who auth.Identity) error { return fault.New(fault.BadAccount, "%v does not exist", who) }

// existing finds an account as it was before the statement.
func (b *binder) existing(who syntax.Who) *auth.Account {
	account := b.Catalog.Accounts.Account(b.identity(who))
	if account == nil {
		check(who, missing(b.identity(who)))
	}
	return account
}

// edit returns an account's next state, for the statement to change.
func (a *accounts) edit(who syntax.Who) *auth.Account {
	old := a.existing(who)
	if old.IsBuiltIn() && old.Name != auth.Public {
		fail(who, fault.Invalid, "the built-in %v cannot be changed", old.Identity)
	}
	at := slices.IndexFunc(a.change.Put, func(next *auth.Account) bool { return next.Identity == old.Identity })
	if at < 0 {
		at, a.change.Put = len(a.change.Put), append(a.change.Put, old.Clone())
	}
	return a.change.Put[at]
}

// needRootFor keeps those who manage users from taking over one that has the role root, or making another.
func (b *binder) needRootFor(who syntax.Who) {
	directory := &b.Catalog.Accounts
	isRoot := who.Identity == auth.Identity{Name: auth.Root} || directory.RightsOf(directory.Account(b.identity(who)), auth.Selection{}).HasRole(auth.Root)
	if isRoot && !b.Access.Rights.HasRole(auth.Root) {
		fail(who, fault.AccessDenied, "Access denied; you need the role root for that")
	}
}

// needToManage lets users see to their own accounts, if own is set, and those with GRANT to any.
func (b *binder) needToManage(who syntax.Who, own bool) {
	if !own || b.Delegated || b.identity(who) != b.Access.Rights.Identity {
		b.need(who, auth.Grant, auth.TheSystem)
		b.needRootFor(who)
	}
}

func (b *binder) account(s *syntax.Account) *plan.Define {
	a := b.accounts()
	for _, who := range s.Who {
		b.needToManage(who, s.Verb == "ALTER" && s.Properties == nil)
		switch identity := b.identity(who); {
		case s.Verb == "CREATE" && a.Account(identity) != nil:
			b.excused(who, fault.New(fault.BadAccount, "%v already exists", identity), s.Lenient, fault.BadAccount)
		case s.Verb == "CREATE":
			a.alter(s, a.create(s, who))
		case a.Account(identity) == nil:
			b.excused(who, missing(identity), s.Lenient, fault.BadAccount)
		case s.Verb == "DROP":
			a.drop(who, identity)
		default:
			a.alter(s, a.edit(who))
		}
	}
	return a.define()
}

func (a *accounts) create(s *syntax.Account, who syntax.Who) *auth.Account {
	checkName(who, who.Name, maxAccountName)
	// Basic authentication cuts a name at its first colon. Another root could shut out the first.
	if !who.IsRole() && (strings.Contains(who.Name, ":") || auth.IsKeyID(who.Name) || who.Name == auth.Root) {
		fail(who, fault.Invalid, "a new user's name cannot be root, have a colon or look like an access key")
	}
	account := &auth.Account{Identity: who.Identity}
	if !who.IsRole() && s.Verifier == nil {
		account.Verifier = auth.NewVerifier("", "")
		a.Session.Warn(fault.New(fault.BadAccount, "%v has no password", who.Identity))
	}
	for i := 0; s.DefaultRoles != nil && s.DefaultRoles.Only && i < len(s.DefaultRoles.Roles); i++ {
		a.grantRole(syntax.Who{At: who.At, Name: s.DefaultRoles.Roles[i]}, account)
	}
	a.change.Put = append(a.change.Put, account)
	return account
}

func (a *accounts) alter(s *syntax.Account, account *auth.Account) {
	account.Verifier, account.Comment = *cmp.Or(s.Verifier, &account.Verifier), *cmp.Or(s.Comment, &account.Comment)
	if s.DefaultRoles != nil {
		checkHeld(s, s.DefaultRoles, account)
		if account.DefaultRoles = *s.DefaultRoles; account.Identity == auth.RootUser && !a.RightsOf(account, account.DefaultRoles).HasRole(auth.Root) {
			fail(s, fault.Invalid, "root must stay among the default roles of %v", account.Identity)
		}
	}
	for _, property := range s.Properties {
		if strings.TrimPrefix(strings.ToLower(property.Key), "session.") == "warehouse" {
			_, err := a.Catalog.Warehouse(cmp.Or(property.Value, catalog.DefaultWarehouse))
			check(property, err)
			account.Warehouse = property.Value
			continue
		} else if !strings.EqualFold(property.Key, "max_user_connections") {
			fail(property, fault.Unsupported, "the property %.40q of a user is not supported", property.Key)
		}
		count, err := strconv.ParseUint(property.Value, 10, 31)
		if account.MaxConnections = int(count); err != nil {
			fail(property, fault.Invalid, "max_user_connections must be a whole number, or 0 for no limit")
		}
	}
}

func checkHeld(at syntax.Node, selection *auth.Selection, user *auth.Account) {
	for _, role := range selection.Roles {
		if role != auth.Public && !slices.Contains(user.Roles, role) {
			fail(at, fault.AccessDenied, "the role '%s' is not granted to %v", role, user.Identity)
		}
	}
}

func (a *accounts) drop(at syntax.Who, who auth.Identity) {
	if who == auth.RootUser || who.IsBuiltIn() {
		fail(at, fault.Invalid, "%v cannot be dropped", who)
	}
	a.change.Drop = append(a.change.Drop, who)
	for _, holder := range a.Accounts() {
		if who.IsRole() && slices.Contains(holder.Roles, who.Name) {
			takeRole(who.Name, a.edit(syntax.Who{At: at.At, Identity: holder.Identity}))
		}
	}
	if slices.ContainsFunc(a.Catalog.Views(), func(view *catalog.View) bool { return view.Definer == who && !view.Invoker }) {
		a.Session.Warn(fault.New(fault.BadAccount, "the views that %v defined cannot be read until another user defines them again", who))
	}
}

func (b *binder) accessKey(s *syntax.AccessKey) *plan.Define {
	a, who := b.accounts(), s.Who
	if s.ID != "" {
		_, user := a.Key(s.ID)
		if user == nil || user.ID != b.Access.Rights.ID && !b.may(auth.Grant, auth.TheSystem) {
			fail(s, fault.BadAccount, "the access key %.40s does not exist", s.ID)
		}
		who.Identity = user.Identity
	}
	b.needToManage(who, true)
	user := a.edit(who)
	if s.ID != "" {
		user.Keys = slices.DeleteFunc(user.Keys, func(key auth.AccessKey) bool { return key.ID == s.ID })
		return a.define()
	}
	if len(user.Keys) >= maxAccessKeys {
		fail(s, fault.Limit, "a user may have at most %d access keys", maxAccessKeys)
	}
	key, secret := b.Session.NewKey()
	user.Keys = append(user.Keys, key)
	define := a.define()
	define.Answer = TextResult([]string{"AccessKeyId", "SecretAccessKey"}, []types.Row{{types.NewString(key.ID), types.NewString(secret)}})
	return define
}

func (b *binder) setRoles(s *syntax.SetRole) plan.Statement {
	if s.Roles != nil {
		checkHeld(s, s.Roles, b.Access.Rights.Account)
	}
	return &plan.SetRoles{Roles: s.Roles}
}

func (b *binder) become(s *syntax.ExecuteAs) plan.Statement {
	who := b.identity(s.Who)
	if who == b.Access.Rights.Identity {
		return &plan.Set{}
	}
	b.need(s, auth.Impersonate, who.Object())
	b.needRootFor(s.Who)
	user := b.Access.Latest.Accounts.Account(who)
	if user == nil {
		check(s, missing(who))
	}
	return &plan.Become{User: user}
}
