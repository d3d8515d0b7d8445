package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/lake"
	"github.com/freshetdb/freshet/internal/replica"
	"github.com/freshetdb/freshet/internal/store/archive"
	"github.com/freshetdb/freshet/internal/store/disk"
	"github.com/freshetdb/freshet/internal/store/txn"
)

const (
	// archiveFolder is in a cluster's home in the lake. Its flagName shows that a server has the right lake.
	archiveFolder, flagName = "store", "CLUSTER"
	keyPurpose              = "the cluster's secret key"
)

// membership is what a data directory says of the cluster whose cache it is.
type membership struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
}

func readMembership(dir string) (m membership, err error) {
	content, err := os.ReadFile(filepath.Join(dir, txn.ClusterName))
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	return m, cmp.Or(err, json.Unmarshal(content, &m))
}

func enrol(dir, home string) (membership, error) {
	m := membership{home, strings.ToLower(rand.Text()[:12])}
	content, _ := json.Marshal(m) // strings cannot fail
	return m, cmp.Or(disk.MakeDir(vfs.Default, dir), disk.WriteFile(vfs.Default, filepath.Join(dir, txn.ClusterName), content))
}

// commons is what the servers of a cluster share.
type commons struct {
	replica.Database
	secret  *cluster.Secret
	lakeURL string
}

func (c *closers) openCommons(ctx context.Context, config Config) (shared commons, err error) {
	if shared.secret, err = cluster.NewSecret(config.ClusterToken); shared.secret == nil || config.Lake == "" {
		return shared, cmp.Or(err, errors.New("--metadata needs FRESHET_CLUSTER_TOKEN and a --lake, which are the same for all servers"))
	} else if shared.lakeURL, err = lakeURL(config.Lake, ""); err != nil {
		return shared, err
	}
	if shared.Database, err = replica.Connect(ctx, config.Metadata, config.Logger); err == nil {
		c.onClose(shared.Pool.Close)
	}
	return shared, err
}

func (c *closers) openArchive(url, title string) archive.Archive {
	ctx, stop := context.WithCancel(context.Background())
	opened := archive.At(ctx, url, title)
	c.onClose(func() { stop(); opened.Close() })
	return opened
}

func (shared commons) archiveOf(c *closers, home string) archive.Archive {
	return c.openArchive(strings.TrimSuffix(shared.lakeURL, "/")+"/"+home+"/"+archiveFolder, "the lake failed")
}

// charter returns that of a new cluster. key is empty if it is FRESHET_SECRET_KEY.
func (shared commons) charter(home, key string) (charter replica.Charter, err error) {
	if charter.Home = home; key != "" {
		charter.Key, err = shared.secret.Seal(keyPurpose, key)
	}
	return charter, err
}

// join makes the server one of the cluster in config.Metadata, which it founds if there is none.
func (s *Server) join(ctx context.Context, config Config, dir string) error {
	member, err := readMembership(dir)
	if _, unread := txn.CheckpointIn(dir); err != nil || member.Cluster == "" && !errors.Is(unread, fs.ErrNotExist) {
		return cmp.Or(err, fmt.Errorf("%s has an installation with its own log; move that with freshet migrate, or give an empty --data", dir))
	}
	shared, err := s.openCommons(ctx, config)
	if err != nil {
		return err
	}
	key := ""
	if config.SecretKey == "" {
		key = shared.secret.Key
	}
	charter, err := shared.charter(lake.NewHome(), key)
	if err != nil {
		return err
	}
	foreign := fmt.Errorf("%s belongs to another cluster than that of --metadata; check the URL, or give an empty --data", dir)
	charter, err = shared.Found(ctx, charter, replica.Checkpoint{}, func() error {
		if member.Cluster != "" {
			return foreign
		}
		return shared.archiveOf(&s.closers, charter.Home).Put(ctx, flagName, []byte(charter.Home))
	})
	if err != nil {
		return err
	} else if member.Cluster != "" && member.Cluster != charter.Home {
		return foreign
	}
	options := replica.Options{Database: shared.Database, Archive: shared.archiveOf(&s.closers, charter.Home), Dir: dir, Peers: s.peers, Logger: config.Logger, Absence: config.Absence}
	if flag, err := options.Archive.Get(ctx, flagName); flag == nil {
		return cmp.Or(err, fmt.Errorf("%s is not the cluster's lake, which has the folder %s", shared.lakeURL, charter.Home))
	} else if s.home = charter.Home; charter.Key == nil && config.SecretKey == "" {
		return errors.New("the cluster was founded with a FRESHET_SECRET_KEY, which each of its servers needs")
	} else if config.SecretKey == "" && shared.secret.Open(keyPurpose, charter.Key, &s.Service.OwnKey) != nil {
		return errors.New("FRESHET_CLUSTER_TOKEN is not the one that the cluster was founded with")
	}
	if member.Cluster == "" {
		if member, err = enrol(dir, charter.Home); err != nil {
			return err
		}
	}
	options.Name = member.Name
	if s.Service.Replica, err = replica.Join(ctx, options); err == nil {
		s.peers.Self = s.Service.Replica.Own().Peer
		s.onClose(s.Service.Replica.Leave)
	}
	return err
}

// Serve waits until ctx ends, and closes the server. Whenever that has lost its place in the cluster, it starts it anew, on the same ports.
func (s *Server) Serve(ctx context.Context) error {
	for s.Service.Replica != nil {
		life, config := s.Service.Replica.Life, s.config
		select {
		case <-ctx.Done():
			return s.Close()
		case <-life.Done():
		}
		config.Logger.Warn("the server starts anew", "cause", context.Cause(life))
		if err := s.Close(); err != nil {
			config.Logger.Warn("it did not close well", "cause", err)
		}
		next, err := Start(ctx, config)
		for ; fault.Is(err, fault.Remote) || fault.Is(err, fault.Timeout) || fault.Is(err, fault.Deposed); next, err = Start(ctx, config) {
			config.Logger.Warn("the server cannot start yet", "cause", err)
			if time.Sleep(time.Second); ctx.Err() != nil {
				break
			}
		}
		if s = next; err != nil {
			return err
		}
	}
	<-ctx.Done()
	return s.Close()
}
