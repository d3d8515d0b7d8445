package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/audit"
	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/backup"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/store/disk"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// PasswordFile returns where a data directory keeps root's password, if that was generated.
func PasswordFile(dataDir string) string { return filepath.Join(dataDir, "root-password") }

// keep saves a new random secret in a file. It is on disk before it counts, so that a crash cannot lock the owner out.
func keep(path string) (string, error) {
	secret := rand.Text()
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(secret + "\n")
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", err
	}
	return secret, errors.Join(os.Rename(path+".new", path), disk.SyncDir(vfs.Default, filepath.Dir(path)))
}

// setUpRoot gives root a password if it has none yet, or if reset is set. A generated one that root no longer has is deleted.
func setUpRoot(store *txn.Store, password *string, reset bool) (err error) {
	accounts, path := &store.Catalog().Accounts, PasswordFile(store.Dir)
	root := accounts.Account(auth.RootUser)
	if root == nil || reset {
		if password == nil {
			password = new("")
			if *password, err = keep(path); err != nil {
				return err
			}
		}
		root = cmp.Or(root, &auth.Account{Identity: auth.RootUser, Roles: []string{auth.Root}}).Clone()
		root.Verifier, root.Keys, root.MaxConnections = auth.NewVerifier(*password, ""), nil, 0
		if err := store.Define(&catalog.Change{Accounts: &auth.Change{Base: accounts.Version, Put: []*auth.Account{root}}}); err != nil {
			return err
		}
	}
	if saved, err := os.ReadFile(path); err == nil && !root.Verifier.Accepts(strings.TrimSpace(string(saved))) {
		return os.Remove(path)
	}
	return nil
}

// ResetRoot gives root the configured password, or a generated one, and drops its access keys. No server may be running on the directory, or in its cluster.
func ResetRoot(ctx context.Context, config Config) error {
	if _, err := os.Stat(filepath.Join(config.DataDir, auditDir)); err != nil {
		return fmt.Errorf("%s is not a data directory: %w", config.DataDir, err)
	}
	s := newServer(config)
	err := s.open(ctx, config)
	if own := s.Service.Replica; err == nil && own != nil {
		const leadPatience = 10 * time.Second
		waiting, cancel := context.WithTimeout(ctx, leadPatience)
		defer cancel()
		if err = s.takePart(own.Own()); err == nil && !own.AwaitLead(waiting) {
			err = errors.New("another server leads; stop all of them first")
		}
	}
	if err == nil {
		err = setUpRoot(s.Service.Store, config.RootPassword, true)
	}
	if err == nil {
		err = s.Service.Audit.Add(audit.Event{Kind: audit.Grant, User: auth.Root, Detail: "freshet reset-root"})
	}
	return errors.Join(err, s.Close())
}

// openVault uses the given key or, without one, that of the cluster or else of the data directory.
func (s *Server) openVault(dir, key string) (err error) {
	own := &s.Service.OwnKey
	if key == "" && *own == "" {
		path := filepath.Join(dir, backup.KeyFile)
		saved, err := os.ReadFile(path)
		if *own = strings.TrimSpace(string(saved)); errors.Is(err, fs.ErrNotExist) {
			*own, err = keep(path)
		}
		if *own == "" || err != nil {
			return cmp.Or(err, fmt.Errorf("%s is empty", backup.KeyFile))
		}
	}
	s.Service.Vault, err = auth.NewVault(cmp.Or(key, *own))
	return err
}
