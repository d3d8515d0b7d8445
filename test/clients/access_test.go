//go:build clients

package clients

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/test/rig"
)

// mount returns the directory at which the server's namespace is, until the test ends.
func (s *server) mount(flags ...string) string {
	dir := filepath.Join(s.t.TempDir(), "mounted")
	mounted, err := rig.Mount(binary, s.url, dir, flags...)
	check(s.t, err)
	s.t.Cleanup(func() { check(s.t, mounted.Stop()) })
	return dir
}

// useKey gives the programs that the test runs a key of root's.
func (s *server) useKey() {
	key, err := rig.NewKey(s.db, s.s3URL, "root")
	check(s.t, err)
	path, err := filepath.Abs(tools + "s3/bin")
	check(s.t, err)
	s.t.Setenv("PATH", path+":"+os.Getenv("PATH"))
	for name, value := range key.Environment() {
		s.t.Setenv(name, value)
	}
	for _, variable := range key.Rclone() {
		name, value, _ := strings.Cut(variable, "=")
		s.t.Setenv(name, value)
	}
}

// serveAsMount has each client use a folder of a store, through the S3 API and the file system.
func serveAsMount(t *testing.T, importDir, url string, properties map[string]string) {
	s := startAlone(t, "--import-dir", importDir)
	define := func(name, url string) {
		check(t, rig.Exec(s.db, syntax.PrintMount(&catalog.Connection{Name: name, Location: url, Properties: properties})))
	}
	define("top", url)
	dir := s.mount()
	check(t, os.Mkdir(dir+"/top/served", 0o755))
	define("served", url+"/served")
	s.useKey()
	s.run("", tools+"s3/bin/python", "access.py", "served", dir+"/served")
	s.run("", "./access.sh", "served", dir+"/served", t.TempDir())
}

// Only over TLS do clients send their checksums after the body.
func TestChunkedBodiesOverTLS(t *testing.T) {
	dir := t.TempDir()
	_, err := rig.Certify(dir+"/cert", dir+"/key")
	check(t, err)
	s := startAlone(t, "--import-dir", dir, "--tls-cert", dir+"/cert", "--tls-key", dir+"/key")
	check(t, rig.Exec(s.db, "CREATE MOUNT files LOCATION '"+dir+"'"))
	s.useKey()
	t.Setenv("AWS_CA_BUNDLE", dir+"/cert")
	s.expect(s.run("", "bash", "-ec", `cd "$0"; head -c 20000000 /dev/urandom >large; aws s3 cp --quiet large s3://files/parts; aws s3 cp --quiet s3://files/parts back; cmp large parts; cmp large back
		echo 123456789 | head -c 9 >small; aws s3api put-object --bucket files --key one --body small --checksum-algorithm CRC32 --query ChecksumCRC32`, dir), `"y/Q5Jg=="`)
}
