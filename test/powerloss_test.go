package test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

// crashPlaces are the parts of a data directory at whose writes the power is cut, in turn.
var crashPlaces = []struct {
	path string
	// most is how many writes there may pass first.
	most int
}{{"/log", 60}, {"/staged", 25}, {"/rows", 60}, {"/CHECKPOINT", 10}, {"/columns", 12}}

// machine is a disk that can lose power. DuckDB writes the column files to the
// real disk, so the machine keeps a copy of each as its last checkpoint left it.
type machine struct {
	t      *testing.T
	random *rand.Rand
	fs     *vfs.MemFS

	mutex        sync.Mutex
	checkpointed map[string][]byte
	place        string
	countdown    int
	crashed      atomic.Bool
	// What the disk holds when the power comes back.
	survivingFS      *vfs.MemFS
	survivingColumns map[string][]byte
}

// linking keeps a link and a loss of power apart. The library's Link takes its read lock twice, and would deadlock with a clone.
type linking struct {
	vfs.FS
	crashing *sync.Mutex
}

func (l linking) Link(oldName, newName string) error {
	l.crashing.Lock()
	defer l.crashing.Unlock()
	return l.FS.Link(oldName, newName)
}

func (m *machine) configure(config *node.Config) {
	config.FS = errorfs.Wrap(linking{m.fs, &m.mutex}, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			m.step(config.DataDir, op.Path)
		}
		return nil
	}))
	config.Checkpointed = func(path string) error {
		m.step(config.DataDir, path)
		content, err := os.ReadFile(path)
		m.mutex.Lock()
		m.checkpointed[path] = content
		m.mutex.Unlock()
		m.step(config.DataDir, path)
		return err
	}
}

// step cuts the power if its moment has come. The server runs on, but nothing that it does later counts.
func (m *machine) step(dir, path string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.place == "" || !strings.HasPrefix(path, dir+m.place) {
		return
	}
	if m.countdown--; m.countdown > 0 {
		return
	}
	m.place = ""
	m.crashed.Store(true)
	// Most losses drop all that was not synced. The others keep some of it, which tears files.
	m.survivingFS = m.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: pick(m.random, []int{0, 0, 0, 50}), RNG: m.random})
	m.survivingColumns = map[string][]byte{}
	paths, _ := filepath.Glob(filepath.Join(dir, "columns", "*"))
	for _, path := range paths {
		if m.survivingColumns[path] = m.checkpointed[path]; m.checkpointed[path] == nil {
			m.survivingColumns[path] = []byte("the start of a file that was never checkpointed")
		}
	}
}

func (m *machine) arm(place string, countdown int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.place, m.countdown = place, countdown
	m.crashed.Store(false)
}

func (m *machine) reboot(s *server) {
	check(m.t, s.Close())
	dir := filepath.Join(s.config.DataDir, "columns")
	check(m.t, os.RemoveAll(dir))
	check(m.t, os.Mkdir(dir, 0o700))
	for path, content := range m.survivingColumns {
		check(m.t, os.WriteFile(path, content, 0o600))
	}
	m.fs, m.checkpointed = m.survivingFS, m.survivingColumns
	m.configure(&s.config)
	s.open()
}

// Each seed loses power ten times, going on each time from what the last loss left.
func TestPowerLossKeepsEveryAcknowledgedWrite(t *testing.T) {
	seeds := effort[uint64](2, 8, 20)
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &machine{t: t, random: rand.New(rand.NewPCG(seed, 7)), fs: vfs.NewCrashableMem(), checkpointed: map[string][]byte{}}
			s := start(t, small, func(config *node.Config) {
				// Only the data directory itself is the store's to make durable.
				config.DataDir = filepath.Join(config.DataDir, "data")
				makeDurable(t, m.fs, filepath.Dir(config.DataDir))
			}, m.configure)
			db := connect(t, s.Address())
			check(t, rig.Exec(db, ledgerTables...))
			ledgers, acknowledged := newLedgers(3, 100, seed), atomic.Int64{}
			for round := range 10 {
				place := crashPlaces[round%len(crashPlaces)]
				m.arm(place.path, 1+m.random.IntN(place.most))
				var work errgroup.Group
				for _, l := range ledgers {
					connection := session(t, db)
					work.Go(func() error {
						count, err := l.write(connection, m.crashed.Load)
						acknowledged.Add(int64(count))
						return err
					})
				}
				checkpoints := place.path != "/log" && place.path != "/staged" || seed%2 == 0
				work.Go(func() (err error) {
					for checkpoints && err == nil && !m.crashed.Load() {
						err = s.Service.Store.Checkpoint()
					}
					return err
				})
				check(t, work.Wait())
				m.reboot(s)
				db = connect(t, s.Address())
				for _, l := range ledgers {
					l.audit(t, db)
				}
			}
			if acknowledged.Load() < 10 {
				t.Fatalf("only %d transactions were acknowledged", acknowledged.Load())
			}
		})
	}
}

func makeDurable(t *testing.T, fs vfs.FS, dir string) {
	check(t, fs.MkdirAll(dir, 0o700))
	for ; dir != "/"; dir = filepath.Dir(dir) {
		parent, err := fs.OpenDir(filepath.Dir(dir))
		check(t, err)
		check(t, parent.Sync())
		check(t, parent.Close())
	}
}
