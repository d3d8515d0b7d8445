package auth

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"hash"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// The MySQL protocol's ways to prove a password.
const (
	NativePlugin = mysql.AUTH_NATIVE_PASSWORD
	SHA2Plugin   = mysql.AUTH_CACHING_SHA2_PASSWORD
)

// Verifier is what is stored of a password: for each plugin that the user may use, the hash of its hash.
// Neither gives the password back or serves in its place. The zero Verifier accepts nothing.
type Verifier struct {
	Native []byte `json:"native,omitempty"`
	SHA2   []byte `json:"sha2,omitempty"`
}

// NewVerifier returns a password's verifier for a plugin or, without one, for both.
func NewVerifier(password, plugin string) (v Verifier) {
	if plugin != SHA2Plugin {
		v.Native = hashed(sha1.New, hashed(sha1.New, []byte(password)))
	}
	if plugin != NativePlugin {
		v.SHA2 = hashed(sha256.New, hashed(sha256.New, []byte(password)))
	}
	return v
}

// ParseVerifier reads one of mysql_native_password as MySQL and StarRocks print it, and reports whether the text is one.
func ParseVerifier(text string) (Verifier, bool) {
	digits, starred := strings.CutPrefix(text, "*")
	native, err := hex.DecodeString(digits)
	return Verifier{Native: native}, starred && err == nil && len(native) == sha1.Size
}

func hashed(algorithm func() hash.Hash, parts ...[]byte) []byte {
	h := algorithm()
	for _, part := range parts {
		h.Write(part)
	}
	return h.Sum(nil)
}

// Accepts reports whether a password is the right one.
func (v Verifier) Accepts(password string) bool {
	given := NewVerifier(password, "")
	return hmac.Equal(v.Native, given.Native) || hmac.Equal(v.SHA2, given.SHA2)
}

// Plugin returns the one that a client must use, which is the one that it offers if that will do.
func (v Verifier) Plugin(offered string) string {
	both := (v.Native == nil) == (v.SHA2 == nil) // a user who does not exist looks like most who do
	if both && offered == SHA2Plugin || !both && v.SHA2 != nil {
		return SHA2Plugin
	}
	return NativePlugin
}

// AcceptsReply reports whether a MySQL client's reply to a challenge proves the password.
func (v Verifier) AcceptsReply(plugin string, challenge, reply []byte) bool {
	// For an empty password some clients send nothing, and some a zero byte.
	if len(reply) <= 1 {
		return v.Accepts("")
	}
	algorithm, stored, mask := sha1.New, v.Native, hashed(sha1.New, challenge, v.Native)
	if plugin == SHA2Plugin {
		algorithm, stored, mask = sha256.New, v.SHA2, hashed(sha256.New, v.SHA2, challenge)
	}
	subtle.XORBytes(mask, mask, reply)
	return len(reply) == len(mask) && hmac.Equal(hashed(algorithm, mask), stored)
}
