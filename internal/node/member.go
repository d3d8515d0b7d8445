package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/cluster/exchange"
	"github.com/freshetdb/freshet/internal/cluster/fragment"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/lake"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/server/s3"
	"github.com/freshetdb/freshet/internal/store/disk"
)

const (
	nameFile = "name"
	// Unless its size is given, a node's cache has one part in memberCacheShare of the disk.
	memberCacheShare = 2
	copyInterval     = time.Second / 2
)

// MemberConfig describes a compute node or a cache node.
type MemberConfig struct {
	Config
	// Join has the HTTP addresses of servers, with commas between them.
	Join string
	// Warehouse is empty for a cache node.
	Warehouse string
	// SpillBytes, unless 0, bounds what queries put on the disk: half for the executor, and half for exchanges.
	SpillBytes int64
}

// Member is a running node.
type Member struct {
	*cluster.Agent
	// About is what it tells the server.
	About cluster.Beat
	closers

	worker *fragment.Worker
	stores *mount.Stores
}

// StartMember opens a node's directory and its ports. It takes no work until its Run.
func StartMember(config MemberConfig) (*Member, error) {
	m := &Member{}
	if err := m.start(config); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Member) start(config MemberConfig) error {
	secret, err := cluster.NewSecret(config.ClusterToken)
	if secret == nil {
		return cmp.Or(err, errors.New("a node needs the server's FRESHET_CLUSTER_TOKEN"))
	}
	servers, err := serversOf(config.Join)
	secure, insecure := secureConfig(config.Config)
	trust, untrusted := trustConfig(config.Config)
	if err = cmp.Or(err, insecure, untrusted); err != nil {
		return err
	}
	dir, name, err := m.claim(config.DataDir)
	if err != nil {
		return fmt.Errorf("--data: %w", err)
	}
	transport := m.webTransport(trust)
	m.About = cluster.Beat{Name: name, Instance: rand.Text(), Protocol: cluster.Protocol(), Warehouse: config.Warehouse, Secure: secure != nil, Cores: cores, Started: time.Now(), MemoryBytes: config.Budget.Bytes}
	m.Agent = &cluster.Agent{Peers: cluster.NewPeers(secret, m.About.Instance, trust), Servers: servers, Web: &http.Client{Transport: transport}, Beat: m.beat, Logger: config.Logger}
	m.onClose(m.Peers.Close)
	if err := m.open(config, dir); err != nil {
		return err
	}
	return m.listen(config, secure)
}

func serversOf(join string) (servers []*url.URL, _ error) {
	for address := range strings.SplitSeq(join, ",") {
		if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
			address = "http://" + address
		}
		server, err := url.Parse(address)
		if err != nil || server.Hostname() == "" || server.User != nil || server.Scheme != "http" && server.Scheme != "https" {
			return nil, errors.New("--join must be a server's HTTP address, like http://127.0.0.1:8030, or several with commas")
		}
		servers = append(servers, server)
	}
	return servers, nil
}

// claim locks the first free one of the node directories in a data directory, which others may use too. The name goes with it, and so with the cache in it.
func (m *Member) claim(dataDir string) (dir, name string, err error) {
	for number, free := 1, false; !free; number++ {
		if dir, err = filepath.Abs(filepath.Join(dataDir, fmt.Sprint("node-", number))); err == nil {
			err = os.MkdirAll(dir, 0o700)
		}
		lock, unopened := os.Open(dir)
		if err = cmp.Or(err, unopened); err != nil {
			return "", "", err
		}
		err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if m.closers, free = append(m.closers, lock.Close), err == nil; !free && !errors.Is(err, syscall.EWOULDBLOCK) {
			return "", "", err
		}
	}
	saved, err := os.ReadFile(filepath.Join(dir, nameFile))
	if name = strings.TrimSpace(string(saved)); errors.Is(err, fs.ErrNotExist) || err == nil && name == "" {
		name, err = keep(filepath.Join(dir, nameFile))
	}
	return dir, name, cmp.Or(err, os.RemoveAll(filepath.Join(dir, spillDir)))
}

func (m *Member) open(config MemberConfig, dir string) error {
	budget, space := config.Budget, disk.Space{FS: vfs.Default, Dir: dir}
	executor, err := engine.Open(engine.Options{MemoryBytes: budget.EngineBytes, Threads: cores, SpillDir: filepath.Join(dir, spillDir), Dirs: []string{dir}, KeepsJoins: true})
	if err != nil {
		return err
	}
	m.onClose(executor.Close)
	executor.LimitSpilling(cmp.Or(config.SpillBytes/2, space.Spillable()))
	scanner := &scan.Scanner{Engine: executor, Space: space, Logger: config.Logger, CopyRows: budget.Lake.CopyRows}
	if scanner.Cache, err = openCache(space, config.CacheBytes, memberCacheShare); err != nil {
		return err
	}
	m.stores = mount.Open(scanner.Cache, nil)
	m.stores.Relay = m.Peers.Relay
	m.onClose(m.stores.Close)
	m.worker = &fragment.Worker{
		Engine: executor, Exchange: &exchange.Exchange{Peers: m.Peers, MemoryBytes: budget.HeapBytes / 2, SpillBytes: config.SpillBytes / 2, Disk: space},
		Cold:     &lake.Shares{Reader: lake.NewReader(scanner, budget.Lake.Footers), Reach: m.reach},
		External: external.OpenShares(external.Options{Scanner: scanner, Stores: m.stores, Footers: budget.Lake.Footers}),
	}
	m.worker.Cold.Gapless = m.Peers.HasRing
	m.background(func(ctx context.Context) {
		for ticks := time.Tick(copyInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			if scanner.Cache.GiveWay() == nil {
				m.worker.Cold.Upkeep(ctx)
				m.worker.External.Upkeep(ctx)
			}
		}
	})
	if config.ProcessBytes > 0 {
		m.background(func(ctx context.Context) { watchMemory(ctx, m.worker.Shed, config.Logger, config.ProcessBytes) })
	}
	return nil
}

// reach returns the way to a store. That of a cache node leads through the blocks that it shares.
func (m *Member) reach(address blob.Address) cache.Source {
	if m.About.Warehouse == "" {
		return m.stores.At(address)
	}
	return m.stores.At(address).Link()
}

func (m *Member) beat() cluster.Beat {
	beat, c := m.About, m.stores.Cache
	beat.CacheBytes, beat.CachedBytes, beat.Fragments, beat.Running = c.Capacity(), c.Used(), m.worker.Started.Load(), m.worker.Running.Load()
	return beat
}

func (m *Member) listen(config MemberConfig, secure *tls.Config) (err error) {
	listener, address, err := m.bind(config.Host, config.RPCPort, "--rpc-port")
	if err != nil {
		return err
	}
	// Without a host, the server takes the one that the node calls from.
	host := config.Advertise
	if host == "" && !address.IP.IsUnspecified() {
		host = address.IP.String()
	}
	m.About.Address = net.JoinHostPort(host, strconv.Itoa(address.Port))
	m.serveFlight(listener, m.Peers, secure, map[string]cluster.Handler{
		fragment.RunKind: m.worker.Handle, exchange.ReadKind: m.worker.Exchange.Handle, cluster.FetchKind: cluster.FetchHandler(m.reach),
	}, nil)
	health := http.NewServeMux()
	health.HandleFunc("GET /api/health", m.health)
	if m.About.HTTPPort, err = m.serveWeb(config, secure, config.HTTPPort, "--http-port", health); err == nil && config.Warehouse == "" {
		m.About.S3Port, err = m.serveWeb(config, secure, config.S3Port, "--s3-port", &s3.Front{Secret: m.Peers.Secret, Stores: m.stores, Transport: m.Web.Transport, Server: m.S3})
	}
	return err
}

func (m *Member) health(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if m.Joined() {
		_, _ = fmt.Fprintln(w, `{"status":"OK"}`) // the client has left
		return
	}
	w.WriteHeader(http.StatusServiceUnavailable)
	_, _ = fmt.Fprintln(w, `{"error":{"code":1180,"message":"the node holds no lease, or is draining"}}`) // the client has left
}

func (m *Member) serveWeb(config MemberConfig, secure *tls.Config, port int, flag string, handler http.Handler) (int, error) {
	listener, address, err := m.bind(config.Host, port, flag)
	if err != nil {
		return 0, err
	} else if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	m.serveFront(listener, handler, config.Logger)
	return address.Port, nil
}
