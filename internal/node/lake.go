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
	options := lake.Options{Scanner: &scan.Scanner{Store: service.Store, CopyRows: config.Budget.Lake.CopyRows}, Vault: service.Vault, Dir: filepath.Join(dir, outgoingDir), HomeDir: filepath.Join(dir, homeDir), Limits: config.Budget.Lake}
	if options.URL, err = lakeURL(config.Lake, dir); err != nil {
		return err
	}
	if local, found := strings.CutPrefix(options.URL, "file://"); found && service.Imports != nil {
		service.Imports.Exclude(local)
	}
	disk, _ := service.Store.FS.GetDiskUsage(dir) // one that cannot tell gets a small cache
	capacity := cmp.Or(config.CacheBytes, max(int64(disk.TotalBytes/cacheShare), 16*MinCacheBytes))
	if options.Cache, err = cache.Open(filepath.Join(dir, cacheDir), capacity); err != nil {
		return fmt.Errorf("open the cache: %w", err)
	}
	options.Cache.CheckRoom = service.Store.CheckRoom
	if service.Lake, err = lake.Open(options); err != nil {
		return err
	}
	s.onClose(service.Lake.Close)
	return s.openExternal(config, options.Scanner)
}

func (s *Server) openExternal(config Config, scanner *scan.Scanner) (err error) {
	service := s.Service
	stores := mount.Open(scanner.Cache, service.Imports)
	catalogs := external.Open(external.Options{Scanner: scanner, Stores: stores, Vault: service.Vault, Footers: config.Budget.Lake.Footers})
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
