package syntax

import (
	"regexp"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
)

var (
	secretKey = regexp.MustCompile(`(?i)secret|password|token|credential|key$|key\.pem|keytab|jaas`)
	// A URL may have a password before its host, or a signature after its path.
	secretURL   = regexp.MustCompile(`://[^/]*@|://.*\?.*=`)
	secretWords = regexp.MustCompile(`(?i)identified|` + secretKey.String() + `|_key['"]|` + secretURL.String())
)

// MayHoldSecret reports whether a text, which need not parse, looks as if it had a password or a key in it.
func MayHoldSecret(text string) bool { return secretWords.MatchString(text) }

// secret reads a string that is never to be shown again.
func (p *parser) secret() string {
	if p.token.kind != tokenString {
		p.fail(fault.Syntax, "syntax error: expected a string")
	}
	p.secrets = append(p.secrets, p.token)
	return p.text()
}

// IsSecret reports whether a property's value is never to be shown.
func IsSecret(key, value string) bool {
	return secretKey.MatchString(key) || secretURL.MatchString(value)
}

func (p *parser) propertyValue(key string) string {
	if IsSecret(key, p.token.text) {
		return p.secret()
	}
	return p.text()
}

// redacted returns the statement without its secrets.
func (p *parser) redacted() string {
	if p.secrets == nil {
		return p.source
	}
	var text strings.Builder
	end := 0
	for _, secret := range p.secrets {
		text.WriteString(p.source[end:secret.start] + "'***'")
		end = secret.end
	}
	return text.String() + p.source[end:]
}
