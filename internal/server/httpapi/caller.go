package httpapi

import (
	"net/http"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/session"
)

// A token lasts for tokenLife, unless its caller asks for another time of up to longestTokenLife.
const (
	tokenLife        = time.Hour
	longestTokenLife = 30 * 24 * time.Hour
)

// The ways to log in.
const (
	byPassword     = "HTTP password"
	byKey          = "HTTP access key"
	byToken        = "HTTP token"
	byIcebergToken = "Iceberg token"
)

// caller is who has sent a request.
type caller struct {
	user      *auth.Account
	host, way string
}

func (a *API) authenticate(r *http.Request) (by caller, err error) {
	by.host = a.hostOf(r)
	name, password, basic := r.BasicAuth()
	switch scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); {
	case basic:
		if by.user, by.way = a.service.WithPassword(name, password, by.host), byPassword; auth.IsKeyID(name) {
			by.way = byKey
		}
	case strings.EqualFold(scheme, "Bearer"):
		by.user, by.way = a.service.Vault.Bearer(token, "", a.service.Accounts()), byToken
		if by.user == nil && isIceberg(r) {
			by.user, by.way = a.service.Vault.Bearer(token, icebergPath, a.service.Accounts()), byIcebergToken
		}
	default:
		return by, fault.New(fault.Unauthenticated, "this needs a user name and a password, or a bearer token")
	}
	client := session.Client{Name: name, Host: by.host, Way: by.way, Stateless: true}
	if r.TLS != nil {
		client.Way += " over TLS"
	}
	if err = a.service.Admit(client, by.user); fault.Is(err, fault.Unauthenticated) && !basic {
		err = fault.New(fault.Unauthenticated, "the token is wrong or has expired, or its user's password has changed")
	}
	return by, err
}

func (a *API) issueToken(w http.ResponseWriter, r *http.Request, by caller) error {
	// A token would otherwise outlive the token or the key that it was had for.
	if by.way != byPassword {
		return fault.New(fault.AccessDenied, "Access denied; a token is given only for a password")
	}
	request := struct{ ExpiresIn float64 }{tokenLife.Seconds()}
	if err := a.readJSON(w, r, `{"expiresIn": 3600}`, &request); err != nil {
		return err
	}
	if request.ExpiresIn <= 0 || request.ExpiresIn > longestTokenLife.Seconds() {
		return fault.New(fault.Invalid, "expiresIn must be above 0 and at most %.0f seconds", longestTokenLife.Seconds())
	}
	expires := time.Now().Add(seconds(request.ExpiresIn)).UTC()
	writeJSON(w, http.StatusCreated, map[string]any{"token": a.service.Vault.Token(by.user, expires, ""), "expiresAt": expires})
	return nil
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }
