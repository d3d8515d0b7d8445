//go:build clients

package clients

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/test/rig"
)

func TestEachStoreConforms(t *testing.T) {
	for name, start := range map[string]func(*testing.T) (string, map[string]string){
		"directory": func(t *testing.T) (string, map[string]string) { return "file://" + t.TempDir(), nil },
		"minio":     startMinIO,
		"hdfs":      func(t *testing.T) (string, map[string]string) { return startHDFS(t, freeAddress(t), false) },
		"kerberos":  func(t *testing.T) (string, map[string]string) { return startHDFS(t, freeAddress(t), true) },
	} {
		t.Run(name, func(t *testing.T) {
			url, properties := start(t)
			var store blob.Store
			var err error
			dir, local := strings.CutPrefix(url, "file://")
			if local {
				store, err = blob.OpenDirectory(dir)
			} else {
				dir = t.TempDir()
				store, _, err = blob.OpenRemote(t.Context(), url, properties, "tester")
			}
			check(t, err)
			defer store.Close()
			conform(t, store)
			exportAndRead(t, dir, url, properties)
			serveAsLake(t, store, url, properties)
			if name != "kerberos" {
				serveAsMount(t, dir, url, properties)
			}
		})
	}
}

// failing is a content that cannot be read.
type failing struct{}

func (failing) ReadAt([]byte, int64) (int, error) { return 0, io.ErrClosedPipe }

func conform(t *testing.T, store blob.Store) {
	put := func(key string, content []byte) {
		check(t, store.Put(t.Context(), key, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))))
	}
	glob := func(pattern, want string) []blob.Object {
		t.Helper()
		objects, err := blob.Glob(t.Context(), store, pattern)
		var keys []string
		for _, object := range objects {
			keys = append(keys, object.Key)
		}
		if got := strings.Join(keys, ","); got != want || err != nil {
			t.Fatalf("%s matches %q, %v; want %q", pattern, got, err, want)
		}
		return objects
	}
	read := func(object blob.Object) ([]byte, error) {
		file, err := blob.Open(t.Context(), store, object)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return io.ReadAll(file)
	}
	large := make([]byte, 65<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	for key, content := range map[string][]byte{"a/1.csv": []byte("1"), "a/2.csv": nil, "a/_SUCCESS": nil, "ab/é +%20#.csv": []byte("odd"), "c/d/large": large} {
		put(key, content)
		if got, err := read(glob(key, key)[0]); !bytes.Equal(got, content) || err != nil {
			t.Fatalf("%s has %d bytes, %v", key, len(got), err)
		}
	}
	part, _, err := store.Read(t.Context(), blob.Object{Key: "c/d/large"}, 64<<20-5, 1<<20)
	check(t, err)
	defer part.Close()
	if got, err := io.ReadAll(part); !bytes.Equal(got, large[64<<20-5:][:1<<20]) || err != nil {
		t.Fatalf("a range has %d bytes, %v", len(got), err)
	}
	for pattern, want := range map[string]string{
		"a": "a/1.csv,a/2.csv", "a/*": "a/1.csv,a/2.csv", "a*/*.csv": "a/1.csv,a/2.csv,ab/é +%20#.csv", "?/[2-9].csv": "a/2.csv", "*/*/l*": "c/d/large", "a/3.csv": "", "x/*": "",
	} {
		glob(pattern, want)
	}
	listed := glob("a/1.csv", "a/1.csv")[0]
	put("a/1.csv", []byte("replaced"))
	if _, err := read(listed); !strings.Contains(fmt.Sprint(err), "was changed") {
		t.Errorf("a replaced object was read: %v", err)
	}
	if store.Put(t.Context(), "a/3.csv", io.NewSectionReader(failing{}, 0, 9)) == nil {
		t.Error("a failed write succeeded")
	}
	check(t, errors.Join(store.Delete(t.Context(), "a/1.csv"), store.Delete(t.Context(), "a/1.csv")))
	glob("a/.*", "")
	glob("a", "a/2.csv")
}

func exportAndRead(t *testing.T, importDir, url string, properties map[string]string) {
	process, err := rig.Serve(binary, t.TempDir(), "--import-dir", importDir)
	check(t, err)
	defer process.Kill()
	db := rig.Connect(process.SQLAddress, "")
	defer db.Close()
	for _, format := range []string{"parquet", "csv", "json"} {
		files := func(path string) string {
			call := fmt.Sprintf(`FILES("path" = "%s/%s/%s", "format" = "%[2]s"`, url, format, path)
			for name, value := range properties {
				call += fmt.Sprintf(", %q = %q", name, value)
			}
			return call + ")"
		}
		for _, part := range []string{"x/", "y/"} {
			check(t, rig.Exec(db, "INSERT INTO "+files(part)+" SELECT n, lpad(n, 6, '0') s, nullif(n % 3, 0) v FROM TABLE(generate_series(1, 30000)) g (n)"))
		}
		rows, err := rig.Fetch(db, "WITH f (n, s, v) AS (SELECT * FROM "+files("*/*")+") SELECT count(*), sum(n), min(s), count(v) FROM f")
		if got := fmt.Sprint(rows); got != "[[60000 900030000 000001 40000]]" {
			t.Errorf("%s: %s, %v", format, got, err)
		}
	}
}

// serveAsLake moves tables to a store, as --lake and as a storage volume.
func serveAsLake(t *testing.T, store blob.Store, url string, properties map[string]string) {
	for name, value := range rig.MinIO(cmp.Or(properties["aws.s3.endpoint"], "http://127.0.0.1:1")).Environment() {
		t.Setenv(name, value)
	}
	keytab, err := base64.StdEncoding.DecodeString(properties["kerberos_keytab_content"])
	path := filepath.Join(t.TempDir(), "keytab")
	check(t, errors.Join(err, os.WriteFile(path, keytab, 0o600)))
	t.Setenv("KRB5_CLIENT_KTNAME", path)
	t.Setenv("HADOOP_USER_NAME", properties["kerberos_principal"])
	db, volumes := startAlone(t, "--lake", url+"/lake/own").db, []string{"builtin_storage_volume"}
	if kind, _, _ := strings.Cut(url, ":"); kind != "file" {
		given := []string{`"enabled" = "true"`}
		for name, value := range properties {
			given = append(given, fmt.Sprintf("%q = %q", name, value))
		}
		check(t, rig.Exec(db, fmt.Sprintf(`CREATE STORAGE VOLUME v TYPE = %s LOCATIONS = ("%s/lake/volume") PROPERTIES (%s)`, kind, url, strings.Join(given, ", "))))
		volumes = append(volumes, "v")
	}
	files := func() int {
		objects, err := blob.Glob(t.Context(), store, "lake/*/*/*/*.parquet")
		check(t, err)
		return len(objects)
	}
	for _, volume := range volumes {
		check(t, rig.Exec(db, `CREATE TABLE t (k INT, s STRING) PRIMARY KEY (k) PARTITION BY RANGE (k) (START ("0") END ("300000") EVERY (100000)) PROPERTIES ("storage_volume" = "`+volume+`")`,
			"INSERT INTO t SELECT n, md5(n) FROM TABLE(generate_series(0, 299999)) g (n)", "ALTER TABLE t MOVE PARTITION (*) TO COLD", "INSERT INTO t VALUES (7, 'late')"))
		rows, err := rig.Fetch(db, "SELECT count(*), count(DISTINCT k), sum(length(s)) FROM t")
		if got := fmt.Sprint(rows, files()); got != "[[300000 300000 9599972]] 3" {
			t.Errorf("%s: %s, %v", volume, got, err)
		}
		check(t, rig.Exec(db, "DROP TABLE t FORCE"))
		for start := time.Now(); files() > 0; time.Sleep(100 * time.Millisecond) {
			if time.Since(start) > time.Minute {
				t.Fatalf("%s: the files of a dropped table stay", volume)
			}
		}
	}
}
