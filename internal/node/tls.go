package node

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// certificate is a pair of files, which is read again when either has changed.
type certificate struct {
	certFile, keyFile string
	logger            *slog.Logger

	mutex   sync.Mutex
	changed [2]time.Time
	loaded  *tls.Certificate
}

// secureConfig returns what every port serves TLS with; nil if the configuration has no certificate.
func secureConfig(config Config) (*tls.Config, error) {
	switch {
	case (config.TLSCert == "") != (config.TLSKey == ""):
		return nil, errors.New("--tls-cert and --tls-key go together")
	case config.TLSCert == "" && config.RequireTLS:
		return nil, errors.New("--require-tls needs --tls-cert and --tls-key")
	case config.TLSCert == "":
		return nil, nil
	}
	c := &certificate{certFile: config.TLSCert, keyFile: config.TLSKey, logger: config.Logger}
	if _, err := c.current(nil); err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{GetCertificate: c.current, MinVersion: tls.VersionTLS12}, nil
}

// trustConfig returns what other nodes are called with; nil if the configuration has no certificate.
func trustConfig(config Config) (*tls.Config, error) {
	if config.TLSCert == "" {
		return nil, nil
	}
	roots, err := x509.SystemCertPool()
	for _, path := range []string{config.TLSCert, cmp.Or(config.TLSAuthority, config.TLSCert)} {
		certificates, unread := os.ReadFile(path)
		if err = cmp.Or(err, unread); err == nil && !roots.AppendCertsFromPEM(certificates) {
			err = fmt.Errorf("%s has no certificate in PEM form", path)
		}
	}
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, err
}

func (c *certificate) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	var changed [2]time.Time
	for i, path := range []string{c.certFile, c.keyFile} {
		if info, err := os.Stat(path); err == nil {
			changed[i] = info.ModTime()
		}
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.loaded == nil || changed != c.changed {
		switch pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile); {
		case err == nil:
			c.loaded = &pair
		case c.loaded == nil:
			return nil, err
		default:
			c.logger.Warn("the earlier certificate stays in use", "cause", err)
		}
		c.changed = changed
	}
	return c.loaded, nil
}
