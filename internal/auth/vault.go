package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
)

// Vault seals the secrets that must be read back, and signs tokens. Both keys come from the server's secret key.
type Vault struct {
	sealer  cipher.AEAD
	signing []byte
}

// NewVault returns the vault of a secret key.
func NewVault(secret string) (*Vault, error) {
	const keyBytes = 32
	keys, err := hkdf.Key(sha256.New, []byte(secret), nil, "freshet vault", 2*keyBytes)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(keys[:keyBytes])
	if err != nil {
		return nil, err
	}
	sealer, err := cipher.NewGCMWithRandomNonce(block)
	return &Vault{sealer, keys[keyBytes:]}, err
}

// Seal encrypts a secret. It opens only for the same purpose.
func (v *Vault) Seal(secret, purpose string) []byte {
	return v.sealer.Seal(nil, nil, []byte(secret), []byte(purpose))
}

// Open undoes Seal.
func (v *Vault) Open(sealed []byte, purpose string) (string, error) {
	secret, err := v.sealer.Open(nil, nil, sealed, []byte(purpose))
	if err != nil {
		return "", fault.New(fault.Unavailable, "the secret of %s was stored under another FRESHET_SECRET_KEY", purpose)
	}
	return string(secret), nil
}

// keyPrefix starts the id of each access key, and no user's name.
const keyPrefix = "FRAK"

const keyIDBytes = 20

// IsKeyID reports whether a name has the form of an access key's id.
func IsKeyID(name string) bool { return len(name) == keyIDBytes && strings.HasPrefix(name, keyPrefix) }

// NewKey returns an access key and its secret.
func (v *Vault) NewKey() (AccessKey, string) {
	const secretBytes = 40
	id, secret := (keyPrefix + rand.Text())[:keyIDBytes], (rand.Text() + rand.Text())[:secretBytes]
	return AccessKey{id, v.Seal(secret, id), time.Now()}, secret
}

type claims struct {
	Identity
	Expires int64 `json:"expires"`
}

// signature covers the user's id and verifier, so that a token ends with the user or the password.
func (v *Vault) signature(body, scope string, user *Account) string {
	mac := hmac.New(sha256.New, v.signing)
	_, _ = fmt.Fprintf(mac, "%s%s %d %x %x", body, scope, user.ID, user.Verifier.Native, user.Verifier.SHA2) // a hash takes all
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// Token returns a bearer token that stands for a user until a time, in a scope that is empty or a path.
func (v *Vault) Token(user *Account, expires time.Time, scope string) string {
	content, _ := json.Marshal(claims{user.Identity, expires.UnixMilli()}) // strings and numbers cannot fail
	body := base64.RawURLEncoding.EncodeToString(content)
	return body + "." + v.signature(body, scope, user)
}

// Bearer returns the user that a token stands for now; nil if there is none.
func (v *Vault) Bearer(token, scope string, in *Directory) *Account {
	body, signature, _ := strings.Cut(token, ".")
	content, err := base64.RawURLEncoding.DecodeString(body)
	var claimed claims
	if err != nil || json.Unmarshal(content, &claimed) != nil || claimed.Expires <= time.Now().UnixMilli() {
		return nil
	}
	if user := in.Account(claimed.Identity); user != nil && hmac.Equal([]byte(signature), []byte(v.signature(body, scope, user))) {
		return user
	}
	return nil
}
