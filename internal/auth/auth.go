// Package auth checks passwords against verifiers, from which no password can be read back.
package auth

import (
	"crypto/subtle"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Root is the user that every installation starts with.
const Root = "root"

// Verifier is what is stored of a password: that of mysql_native_password.
// The nil verifier, that of a user who does not exist, accepts nothing.
type Verifier []byte

// NewVerifier returns a password's verifier.
func NewVerifier(password string) Verifier {
	if password == "" {
		return Verifier{0}
	}
	return mysql.NativePasswordHash([]byte(password))
}

// Accepts reports whether a password is the right one.
func (v Verifier) Accepts(password string) bool {
	return subtle.ConstantTimeCompare(v, NewVerifier(password)) == 1
}

// AcceptsReply reports whether a MySQL client's reply to a challenge proves the password.
func (v Verifier) AcceptsReply(challenge, reply []byte) bool {
	if len(reply) == 0 {
		return v.Accepts("")
	}
	return len(reply) == len(v) && len(v) > 1 && mysql.CompareNativePassword(reply, v, challenge)
}
