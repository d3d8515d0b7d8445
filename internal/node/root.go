package node

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/store/disk"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// PasswordFile returns where a data directory keeps root's password, if that was generated.
func PasswordFile(dataDir string) string { return filepath.Join(dataDir, "root-password") }

// createRoot adds root to a store that has no users yet. A generated password
// is on disk before it counts, so that a crash cannot lock the owner out.
func createRoot(store *txn.Store, password *string) error {
	snapshot := store.Snapshot()
	defer snapshot.Release()
	if len(snapshot.Catalog.Users) > 0 {
		return nil
	}
	path := PasswordFile(store.Dir)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if password == nil {
		password = new(rand.Text())
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = file.WriteString(*password + "\n")
		if err := errors.Join(err, file.Sync(), file.Close(), disk.SyncDir(vfs.Default, store.Dir)); err != nil {
			return err
		}
	}
	return store.Define(&catalog.Change{PutUser: &catalog.User{Name: auth.Root, Verifier: auth.NewVerifier(*password)}})
}
