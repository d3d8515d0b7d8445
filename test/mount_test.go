package test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

// fs runs freshet fs, and returns what it printed.
func (s *server) fs(t *testing.T, args string) string {
	output, _ := command(t, "", []string{"FRESHET_SERVER=" + s.URL, "FRESHET_PASSWORD=" + rig.Password}, strings.Fields("fs "+args)...)
	return output
}

func TestMountsAreLoadedPinnedAndFreed(t *testing.T) {
	s, h, _ := withHive(t, "", cacheOf(8<<20))
	for i := range 40 {
		h.put(fmt.Sprintf("data/%c/%d", 'a'+i/4, i), bytes.Repeat([]byte{byte(i)}, 512<<10))
	}
	h.put("data/a.txt", []byte("beside"))
	steps := func(steps ...[2]string) {
		t.Helper()
		for _, step := range steps {
			if got := s.fs(t, step[0]); !strings.Contains(got, step[1]) || step[1] == "" && got != "" {
				t.Fatalf("%s gave %q, without %q", step[0], got, step[1])
			}
		}
	}
	mount := fmt.Sprintf("mount data s3://b/data --option aws.s3.endpoint=%s --option aws.s3.access_key=k --option aws.s3.secret_key=hush", h.url)
	steps([][2]string{
		{mount + " --read-only", ""},
		{mount, "the mount 'data' already exists"},
		{"mount No s3://b", "small letters"},
		{"ls", "/data  read-only  s3://b/data"},
		{"ls /data", "6 B  0% cached"},
		{"ls /none", "Unknown mount"},
		{"ls /data/../t", ". or .."},
		{"pin /data/a", "0 B of 2.0 MiB cached (0%), 0 of 4 files, 2.0 MiB pinned"},
		{"load /data/a", "(100%), 4 of 4 files"},
		{"load /data", "the cache has no room for all 20 MiB"},
		{"pin /data", "three quarters"},
		{"unpin /data/a/0", "pinned as a part of /data/a"},
	}...)
	s.Restart()
	s.Service.Keeper.Decide(t.Context())
	for _, folder := range "bcdefg" {
		steps([2]string{"load /data/" + string(folder), "(100%)"})
	}
	steps([][2]string{
		{"status /data/a", "(100%)"},
		{"status /data/b", "(0%)"},
		{"free /data", "4 files of /data are pinned"},
		{"status /data", "2.0 MiB of 20 MiB"},
		{"unpin /data/a", ""},
		{"free /data/a/1", ""},
		{"status /data/a", "(75%)"},
	}...)
	if listed := s.request("GET", "/api/mounts", rig.Password, ""); strings.Contains(listed, "hush") || !strings.Contains(listed, h.url) {
		t.Error(listed)
	}

	// Another's credentials find nothing of that in the cache.
	steps([2]string{strings.NewReplacer("mount data", "mount other", "hush", "guess").Replace(mount), ""}, [2]string{"status /other", "0 B of"})
	h.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Range") != "" {
			<-r.Context().Done()
		}
		return false
	}))
	job := "/api/cache/jobs/" + regexp.MustCompile(`"id":"(\w+)"`).FindStringSubmatch(s.request("POST", "/api/cache/load", rig.Password, `{"path": "/other/c"}`))[1]
	contains(t, s.request("GET", job, rig.Password, ""), "RUNNING")
	contains(t, s.request("DELETE", job, rig.Password, ""), "CANCELLED")
	h.intercept.Store(nil)

	steps([2]string{"unmount data", ""})
	equal(t, s.Service.Keeper.Cache.Used(), 0)
	equal(t, len(h.keys("")), 41)

	h.create("t", textTable, "n int", "p int")
	h.write("t", "p=1", "f", []byte("1"))
	h.write("t", "p=2", "f", []byte("22"))
	steps([][2]string{
		{"load --table lake.d.t --partition p=2", "2 B of 2 B"},
		{"pin --table lake.d.t --partition p=2", "2 B pinned"},
		{"load --table lake.d.t --partition p=3", "has no partition"},
		{"free --table lake.d.t", "1 files of lake.d.t are pinned"},
		{"unpin --table lake.d.t", ""},
		{"free --table lake.d.t", ""},
		{"status --table lake.d.t", "0 B of 3 B"},
		// A mount and a catalog that have the same credentials share their entries.
		{strings.Replace(mount, "s3://b/data", "s3://b", 1), ""},
		{"load /data/t", "3 B of 3 B"},
		{"status --table lake.d.t", "3 B of 3 B"},
	}...)
	contains(t, ask(t, connect(t, s.Address()), "SHOW MOUNTS"), "data s3://b false")
}

func TestAMountedDirectoryIsConfined(t *testing.T) {
	t.Parallel()
	s := start(t)
	inside := filepath.Join(s.ImportDir(), "inside")
	check(t, os.MkdirAll(inside+"/folder", 0o700))
	for path, content := range map[string]string{inside + "/folder/f": "four", s.ImportDir() + "/secret": "secret"} {
		check(t, os.WriteFile(path, []byte(content), 0o600))
	}
	check(t, os.Symlink("../secret", inside+"/link"))
	contains(t, s.fs(t, "mount out "+t.TempDir()), "outside the directory")
	contains(t, s.fs(t, "mount none "+inside+"/none"), "does not exist")
	equal(t, s.fs(t, "mount local "+inside), "")
	contains(t, s.fs(t, "load /local"), "4 B of 4 B")
	contains(t, s.fs(t, "load /local/link"), "outside the mount")
	check(t, os.WriteFile(inside+"/folder/f", []byte("fives"), 0o600))
	contains(t, s.fs(t, "status /local"), "0 B of 5 B")
}
