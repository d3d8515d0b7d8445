package lake

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/freshetdb/freshet/internal/fault"
)

const homeLength = 16

// NewHome returns a name for one.
func NewHome() string { return strings.ToLower(rand.Text()[:homeLength]) }

// TakeHome returns the name of the server's folder.
func (l *Lake) TakeHome() (string, error) { return l.home.take() }

// home is the name of the folder, in any volume, in which alone the server writes and deletes.
//
// A copy of the data directory must not inherit it, or each server would delete the other's files. So it is kept
// under the inode number of its directory. Losing it only leaves the files that it has undeleted.
type home struct {
	mutex      sync.Mutex
	path, name string
}

func (h *home) open(dir, given string) error {
	if h.name = given; given != "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	h.path = filepath.Join(dir, strconv.FormatUint(info.Sys().(*syscall.Stat_t).Ino, 10))
	name, err := os.ReadFile(h.path)
	if len(name) == homeLength {
		h.name = string(name)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// taken returns the name; "" if the server has never needed one.
func (h *home) taken() string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.name
}

func (h *home) take() (string, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.name != "" {
		return h.name, nil
	}
	name := NewHome()
	file, err := os.OpenFile(h.path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_SYNC, 0o600)
	if err == nil {
		_, err = file.WriteString(name)
		err = cmp.Or(err, file.Close())
	}
	if err == nil {
		h.name = name
	}
	return h.name, fault.OfDisk(err)
}
