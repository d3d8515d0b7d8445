package node

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/external"
	"github.com/freshetdb/freshet/internal/lake"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/store/disk"
	"github.com/freshetdb/freshet/internal/warm"
)

const (
	lakeDir, cacheDir, outgoingDir, homeDir = "lake", "cache", "outgoing", "home"
	// MinCacheBytes is the least that a cache can work in.
	MinCacheBytes = 4 << 20
	// Unless its size is given, the cache has one part in cacheShare of the disk.
	cacheShare = 5
	// policyInterval is the time between the decisions of the hot-table policy.
	policyInterval = 30 * time.Second
)

// lakeURL returns the URL of --lake, which may be a path.
func lakeURL(given, dataDir string) (string, error) {
	given = cmp.Or(strings.TrimPrefix(given, "file://"), filepath.Join(dataDir, lakeDir))
	if !strings.Contains(given, "://") {
		dir, err := filepath.Abs(given)
		return "file://" + dir, err
	}
	if parsed, err := url.Parse(given); err != nil || parsed.User != nil || parsed.Scheme != "hdfs" && (parsed.Scheme != "s3" || parsed.Host == "") {
		return "", fmt.Errorf("--lake must be a path, s3://bucket/prefix or hdfs://host:port/path, without credentials")
	}
	return given, nil
}

func (s *Server) openLake(config Config, dir string) (err error) {
	service := s.Service
	scanner := &scan.Scanner{Engine: service.Store.Engine, Space: service.Store.Space, Logger: config.Logger, CopyRows: config.Budget.Lake.CopyRows}
	options := lake.Options{
		Reader: lake.NewReader(scanner, config.Budget.Lake.Footers), Store: service.Store, Relay: s.relay(), Vault: service.Vault,
		Dir: filepath.Join(dir, outgoingDir), HomeDir: filepath.Join(dir, homeDir), Home: s.home, Limits: config.Budget.Lake,
	}
	if options.URL, err = lakeURL(config.Lake, dir); err != nil {
		return err
	}
	if local, found := strings.CutPrefix(options.URL, "file://"); found && service.Imports != nil {
		service.Imports.Exclude(local)
	}
	if scanner.Cache, err = openCache(scanner.Space, config.CacheBytes, cacheShare); err != nil {
		return err
	}
	if service.Lake, err = lake.Open(options); err != nil {
		return err
	}
	s.onClose(service.Lake.Close)
	return s.openExternal(config, scanner)
}

// openCache gives the cache one part in share of the disk, unless its size is given.
func openCache(space disk.Space, bytes int64, share uint64) (*cache.Cache, error) {
	usage, _ := space.FS.GetDiskUsage(space.Dir) // one that cannot tell gets a small cache
	opened, err := cache.Open(filepath.Join(space.Dir, cacheDir), cmp.Or(bytes, max(int64(usage.TotalBytes/share), 16*MinCacheBytes)))
	if err != nil {
		return nil, fmt.Errorf("open the cache: %w", err)
	}
	opened.CheckRoom = space.CheckRoom
	return opened, nil
}

func (s *Server) openExternal(config Config, scanner *scan.Scanner) (err error) {
	service := s.Service
	stores := mount.Open(scanner.Cache, service.Imports)
	stores.Relay = s.relay()
	catalogs := external.Open(external.Options{Scanner: scanner, Store: service.Store, Stores: stores, Vault: service.Vault, Footers: config.Budget.Lake.Footers})
	// Closing the stores is what ends a load that waits for HDFS.
	s.onClose(catalogs.Close)
	options := warm.Options{Catalogs: catalogs, Percent: service.HotPercent, Interval: cmp.Or(config.PolicyInterval, policyInterval), Now: config.Now}
	if options.Now == nil {
		options.Now = time.Now
	}
	service.Keeper, err = warm.Open(options)
	if err == nil {
		s.onClose(service.Keeper.Close)
	}
	s.onClose(stores.Close)
	return err
}
