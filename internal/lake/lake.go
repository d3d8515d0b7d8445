// Package lake is the cold tier. It publishes tables as Iceberg, and reads their cold partitions through the cache.
package lake

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// Limits are the sizes at which the lake acts.
type Limits struct {
	// FileBytes and GroupBytes are the most of a file and of a row group, before compression.
	FileBytes, GroupBytes int64
	// CopyRows is the fewest rows that are worth a copy in the executor's format.
	CopyRows int64
	// Footers is how many are kept in memory.
	Footers int
}

// Options configure a Lake.
type Options struct {
	*Reader
	Store *txn.Store
	// Relay, if set, is that of the volumes.
	Relay blob.Relay
	Vault *auth.Vault
	// URL is the built-in volume's. Dir takes files on their way there, and HomeDir keeps the name of the server's folder.
	URL, Dir, HomeDir string
	// Home, if set, is that name, as a cluster has it.
	Home   string
	Limits Limits
}

// Lake is the cold tier of one store.
type Lake struct {
	Options
	home home
	// ctx ends with the lake, and so do its connections.
	ctx  context.Context
	stop context.CancelFunc
	// littered is set if the lake may have files that nothing needs.
	littered atomic.Bool

	mutex   sync.Mutex
	volumes map[string]*volume
	tiers   map[catalog.ID]*tier
}

// tier is what the lake remembers of a table.
type tier struct {
	// turn is held to change the table's state in the lake or to delete its files. It guards the backlog.
	turn chan struct{}
	backlog
}

// Open starts the cold tier, and has the store read through it. It makes no request.
func Open(options Options) (*Lake, error) {
	l := &Lake{Options: options, volumes: map[string]*volume{}, tiers: map[catalog.ID]*tier{}}
	if err := errors.Join(os.RemoveAll(l.Dir), l.home.open(l.HomeDir, l.Home)); err != nil {
		return nil, err
	}
	l.ctx, l.stop = context.WithCancel(context.Background())
	l.littered.Store(true)
	l.Store.ReadCold(l)
	return l, os.MkdirAll(l.Dir, 0o700)
}

// Close ends the lake's connections.
func (l *Lake) Close() {
	l.stop()
	for _, v := range l.volumes {
		v.close()
	}
}

func (l *Lake) tier(id catalog.ID) *tier {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.tiers[id] == nil {
		l.tiers[id] = &tier{turn: make(chan struct{}, 1)}
	}
	return l.tiers[id]
}

func (t *tier) withTurn(ctx context.Context, work func() error) error {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}
