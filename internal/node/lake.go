package node

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/lake"
)

const (
	lakeDir, cacheDir, outgoingDir, homeDir = "lake", "cache", "outgoing", "home"
	// MinCacheBytes is the least that a cache can work in.
	MinCacheBytes = 4 << 20
	// Unless its size is given, the cache has one part in cacheShare of the disk.
	cacheShare = 5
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
	options := lake.Options{Store: service.Store, Vault: service.Vault, Dir: filepath.Join(dir, outgoingDir), HomeDir: filepath.Join(dir, homeDir), Limits: config.Budget.Lake}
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
	if service.Lake, err = lake.Open(options); err == nil {
		s.onClose(service.Lake.Close)
	}
	return err
}
