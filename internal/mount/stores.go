// Package mount reaches the files of mounts and external catalogs, through the cache.
package mount

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/fault"
)

// maxLinks bounds the stores that are open. Credentials that a catalog lends for a while make ever new ones.
const maxLinks = 256

// Stores has the connections to the stores.
type Stores struct {
	Cache *cache.Cache
	// Relay, if set before the first use, is that of each link.
	Relay blob.Relay
	// imports is the one local tree that may be reached; nil for none.
	imports *blob.Directory
	links   *lru.Cache[string, *blob.Link]
	memory  *memory
	turns   turns
	// ctx ends with the connections.
	ctx  context.Context
	stop context.CancelFunc
}

// Open makes no request.
func Open(c *cache.Cache, imports *blob.Directory) *Stores {
	s := &Stores{Cache: c, imports: imports, memory: newMemory(), turns: turns{taken: map[string]chan struct{}{}}}
	s.links, _ = lru.NewWithEvict(maxLinks, func(_ string, link *blob.Link) { link.Close() }) // the size is valid
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Close ends the connections.
func (s *Stores) Close() {
	s.stop()
	s.memory.renewing.Wait()
	s.links.Purge()
}

// Access is how stores are called.
type Access struct {
	// Properties may have those of several kinds of store, and others.
	Properties map[string]string
	// Lent are credentials that Lender has given for a while.
	Lent   map[string]string
	Lender string
	// Local allows the import directory.
	Local bool
}

var hdfsProperties = []string{"hadoop.", "kerberos_", "username", "password", "dfs."}

// IsFor reports whether a property is for the stores of a scheme.
func IsFor(scheme, property string) bool {
	if scheme == "hdfs" {
		return slices.ContainsFunc(hdfsProperties, func(prefix string) bool { return strings.HasPrefix(property, prefix) })
	}
	return scheme == "s3" && strings.HasPrefix(property, "aws.s3.")
}

func propertiesFor(scheme string, all map[string]string) map[string]string {
	properties := map[string]string{}
	maps.Copy(properties, all)
	maps.DeleteFunc(properties, func(name, _ string) bool { return !IsFor(scheme, name) })
	return properties
}

// Check fails on properties that S3 would refuse. It makes no request.
func Check(ctx context.Context, properties map[string]string) error {
	_, _, err := blob.OpenRemote(ctx, "s3://any", propertiesFor("s3", properties), "")
	return err
}

// IsProperty reports whether a property is for a store.
func IsProperty(name string) bool {
	return IsFor("s3", name) || IsFor("hdfs", name) || name == blob.Timeout
}

// Split returns a URL's store, in the one spelling that Freshet uses, and its key there. A path is a file:// URL.
func Split(url string) (store, key string) {
	scheme, rest, found := strings.Cut(url, ":")
	if scheme = strings.ToLower(scheme); !found || strings.Contains(scheme, "/") {
		scheme, rest = "file", url
	}
	host := ""
	if after, hasHost := strings.CutPrefix(rest, "//"); hasHost && scheme != "file" {
		host, rest, _ = strings.Cut(after, "/")
	}
	if scheme == "s3a" || scheme == "s3n" {
		scheme = "s3"
	}
	return scheme + "://" + host, strings.Trim(rest, "/")
}

// Clean returns a URL in that spelling.
func Clean(url string) string {
	store, key := Split(url)
	return strings.TrimSuffix(store+"/"+key, "/")
}

// IsWithin reports whether a clean URL, or a name, is another or is under it.
func IsWithin(url, folder string) bool {
	rest, found := strings.CutPrefix(url, folder)
	return found && (rest == "" || rest[0] == '/' || strings.HasSuffix(folder, "/"))
}

// Fingerprint returns letters and digits that differ wherever some values do.
func Fingerprint(values ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", values))
	return fmt.Sprintf("%x", sum[:12])
}

// Locate returns the place of a URL. It makes no request.
func (s *Stores) Locate(url string, access Access) (Place, error) {
	store, key := Split(url)
	scheme, _, _ := strings.Cut(store, ":")
	if scheme == "file" && !access.Local {
		return Place{}, fault.New(fault.AccessDenied, "Access denied; a table in a local directory needs a catalog that was defined with FILE on SYSTEM")
	} else if scheme == "file" {
		return s.local(key, false)
	} else if strings.Contains(store, "@") {
		return Place{}, fault.New(fault.Invalid, "credentials go in properties, not in the path")
	}
	properties := propertiesFor(scheme, access.Properties)
	// What one caller has cached is for no other, unless that has the same credentials.
	owner := Fingerprint(properties, access.Lender)
	if properties[blob.Timeout] = access.Properties[blob.Timeout]; scheme == "s3" {
		maps.Copy(properties, access.Lent)
	}
	return s.At(blob.AddressOf(store, properties, owner)).Sibling(key), nil
}

// At returns the root of a folder, whose address may come from another node.
func (s *Stores) At(address blob.Address) Place {
	return s.rootOf(address, func() (blob.Store, string, error) { return blob.OpenRemote(s.ctx, address.URL, address.Properties, "") })
}

func (s *Stores) rootOf(address blob.Address, open func() (blob.Store, string, error)) Place {
	link := &blob.Link{Title: address.URL, Open: open, Relay: s.Relay, Address: func(context.Context) (blob.Address, error) { return address, nil }}
	return Place{stores: s, link: s.link(Fingerprint(address), link), prefix: address.Owner + " " + address.URL + "/"}
}

func (s *Stores) link(id string, fresh *blob.Link) *blob.Link {
	if old, known := s.links.Get(id); known {
		return old
	} else if old, known, _ = s.links.PeekOrAdd(id, fresh); known {
		return old
	}
	return fresh
}

// local returns the place of an absolute path without its first slash. If it is confined, no link leads out of it.
func (s *Stores) local(path string, confined bool) (Place, error) {
	if s.imports == nil {
		return Place{}, fault.New(fault.AccessDenied, "local files cannot be reached unless the server is started with --import-dir")
	}
	dir := s.imports
	key, err := dir.Key("/" + path)
	if err == nil && confined {
		dir, err = dir.Inside(key)
		key = ""
	}
	if err != nil {
		return Place{}, err
	}
	address := blob.Address{URL: "file://" + strings.TrimSuffix(dir.Path(), "/"), Owner: "local"}
	return s.rootOf(address, func() (blob.Store, string, error) { return dir, "", nil }).Sibling(key), nil
}
