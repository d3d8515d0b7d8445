package session

import (
	"cmp"
	"crypto/hmac"
	"fmt"
	"math"
	"slices"

	"github.com/freshetdb/freshet/internal/audit"
	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/system"
)

// Client is who asks to log in.
type Client struct {
	// Name is empty for a token. Way names the protocol and the kind of proof, for the audit trail.
	Name, Host, Way string
	// Stateless is set if the protocol logs in with each request.
	Stateless bool
}

// ErrTooManyConnections refuses one past the service's MaxConnections.
var ErrTooManyConnections = fault.New(fault.TooManyConnections, "Too many connections")

// Accounts returns the users and roles as they are now.
func (s *Service) Accounts() *auth.Directory { return &s.Store.Catalog().Accounts }

// Admit is the last step of every login. user is the one that the client has proved to be; nil if none.
func (s *Service) Admit(client Client, user *auth.Account) error {
	// A token cannot be guessed, so one that is good need not wait for those who guess.
	if wait := s.Throttle.Wait(client.Name, client.Host); wait > 0 && (user == nil || client.Name != "") {
		return fault.New(fault.TooManyFailures, "too many failed logins from %s; try again in %.0f s", client.Host, math.Ceil(wait.Seconds()))
	}
	event := audit.Event{Kind: audit.Login, User: fmt.Sprintf("%.128s", client.Name), Host: client.Host, Detail: client.Way}
	if user == nil || !user.Admits(client.Host) {
		s.Throttle.Fail(client.Name, client.Host)
		err := fault.New(fault.Unauthenticated, "Access denied for user '%s'@'%s'", event.User, client.Host)
		s.audit(event, err)
		return err
	}
	if event.User, event.Account = user.Name, user.ID; client.Stateless {
		if _, seen := s.admitted.Load(event); seen {
			return nil
		}
		s.admitted.Store(event, nil)
	}
	s.audit(event, nil)
	return nil
}

// WithPassword returns the user that a name and its password, or an access key and its secret, prove; nil if none.
func (s *Service) WithPassword(name, password, host string) *auth.Account {
	if !auth.IsKeyID(name) {
		if user := s.Accounts().Match(name, host); cmp.Or(user, &auth.Account{}).Verifier.Accepts(password) {
			return user
		}
	} else if key, secret, user := s.Secret(name); key != nil && hmac.Equal([]byte(secret), []byte(password)) {
		return user
	}
	return nil
}

// Secret finds an access key, with its secret and its user; nothing if it cannot be used.
func (s *Service) Secret(id string) (*auth.AccessKey, string, *auth.Account) {
	key, user := s.Accounts().Key(id)
	if key == nil {
		return nil, "", nil
	}
	secret, err := s.Vault.Open(key.Sealed, key.ID)
	if err != nil {
		s.Store.Logger.Warn("an access key cannot be used", "cause", err)
		return nil, "", nil
	}
	return key, secret, user
}

// LogIn names the user, who has been admitted. disconnect, if not nil, is how KILL ends the session.
func (s *Session) LogIn(user *auth.Account, host string, disconnect func()) error {
	s.user, s.activity.Host, s.activity.disconnect = user, host, disconnect
	s.takeDefaults()
	s.activity.setUser(user)
	s.activity.set("", "", nil)
	s.service.sessions.Store(s.ID(), s)
	if most := user.MaxConnections; most > 0 && len(slices.DeleteFunc(s.service.Processes(), func(p system.Process) bool { return p.Account != user.ID || p.ID > s.ID() })) > most {
		s.service.sessions.Delete(s.ID())
		return fault.New(fault.Busy, "User '%s' has exceeded the 'max_user_connections' resource (current value: %d)", user.Name, most)
	}
	return nil
}

const activateAllRoles = "activate_all_roles_on_login"

// authorize brings the session's rights up to date, also inside a transaction. Unless a definition has changed, that is one atomic load.
func (s *Session) authorize() error {
	if latest := s.service.Store.Catalog(); latest != s.latest {
		if s.latest = latest; s.user != nil {
			s.rights = s.rightsIn(latest)
		}
	}
	if s.rights.Account == nil {
		return fault.New(fault.Unauthenticated, "Access denied for user '%s'@'%s'; the user was dropped, or may no longer be impersonated", s.user.Name, s.activity.Host)
	}
	return nil
}

func (s *Session) rightsIn(in *catalog.Catalog) *auth.Rights {
	accounts := &in.Accounts
	user := accounts.Same(s.user)
	if user == nil || s.via != nil && !s.via.In(accounts).Allows(auth.Impersonate, user.Object()) {
		return &auth.Rights{}
	}
	if s.roles == nil && globalSettings(in).allRoles {
		return accounts.RightsOf(user, auth.Selection{})
	}
	return accounts.RightsOf(user, *cmp.Or(s.roles, &user.DefaultRoles))
}

func (s *Session) access(in *catalog.Catalog) catalog.Access {
	return catalog.Access{Rights: s.rights, In: in, Latest: s.latest}
}

func (s *Session) setRoles(roles *auth.Selection) { s.roles, s.latest = roles, nil }

func (s *Session) become(user *auth.Account) error {
	if s.via != nil {
		return fault.New(fault.AccessDenied, "Access denied; a session can EXECUTE AS only once")
	}
	s.user, s.via = user, s.rights
	s.setRoles(nil)
	s.activity.setUser(user)
	return nil
}

// disconnectDropped ends the sessions of users who no longer exist, but for one.
func (s *Service) disconnectDropped(spared uint32) {
	exists := map[uint64]bool{}
	processes := s.Processes()
	for _, account := range s.Accounts().Accounts() {
		exists[account.ID] = true
	}
	for _, process := range processes {
		if !exists[process.Account] && process.ID != spared {
			_ = s.kill(int64(process.ID), false, auth.Unlimited) // it may have ended
		}
	}
}

// NewKey implements bind.Session.
func (r *run) NewKey() (auth.AccessKey, string) { return r.service.Vault.NewKey() }
