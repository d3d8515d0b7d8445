//go:build clients

package clients

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/freshetdb/freshet/test/rig"
)

// withFiles returns a server whose mount "files" is a directory.
func withFiles(t *testing.T, flags ...string) (*server, string) {
	stored := t.TempDir()
	s := start(t, append(flags, "--import-dir", stored)...)
	check(t, rig.Exec(s.db, "CREATE MOUNT files LOCATION '"+stored+"'"))
	return s, stored
}

func expectContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Fatalf("%s has %.60q, %v; want %.60q", path, got, err, want)
	}
}

func expectErrno(t *testing.T, err error, want syscall.Errno) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.WriteFile(path, []byte(content), 0o644))
}

func opened(t *testing.T, path string, flags int, content string) *os.File {
	t.Helper()
	file, err := os.OpenFile(path, flags, 0o644)
	check(t, err)
	t.Cleanup(func() { file.Close() })
	if content != "" {
		_, err = file.WriteString(content)
		check(t, err)
	}
	return file
}

func TestAFileIsStoredWhenItIsClosed(t *testing.T) {
	s, stored := withFiles(t)
	here, there := s.mount()+"/files", s.mount()+"/files"
	file := opened(t, here+"/f", os.O_CREATE|os.O_WRONLY, "first")
	expectContent(t, here+"/f", "first")
	_, err := os.Stat(there + "/f")
	expectErrno(t, err, syscall.ENOENT)
	check(t, file.Close())
	expectContent(t, stored+"/f", "first")
	expectContent(t, there+"/f", "first")

	old, file := opened(t, here+"/f", os.O_RDONLY, ""), opened(t, here+"/f", os.O_WRONLY|os.O_TRUNC, "later")
	expectContent(t, here+"/f", "first")
	check(t, file.Close())
	_, err = os.ReadDir(there)
	check(t, err)
	expectContent(t, there+"/f", "later")
	write(t, here+"/f", "third")
	expectContent(t, there+"/f", "third")
	if content, err := io.ReadAll(old); string(content) != "first" {
		t.Errorf("an open file changed to %q, %v", content, err)
	}

	// Neither the shell's own close nor that of a child stores a part.
	s.expect(s.run("", "bash", "-ec", `exec 3>"$0/f"; /bin/echo one >&3; cat "$1/f" >&2; grep -qx third "$1/f"; echo two >&3; exec 3>&-; echo more >>"$0/f"; paste -s "$1/f"`, here, stored), "one\ttwo\tmore")
	check(t, os.Truncate(here+"/f", 3))
	file = opened(t, here+"/f", os.O_RDWR, "")
	mapped, err := unix.Mmap(int(file.Fd()), 0, 3, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	check(t, err)
	mapped[0] = 'O'
	check(t, errors.Join(unix.Msync(mapped, unix.MS_SYNC), unix.Munmap(mapped)))
	expectContent(t, there+"/f", "One")
	check(t, file.Close())

	check(t, os.Mkdir(here+"/d", 0o755))
	moved, deleted := opened(t, here+"/d/new", os.O_CREATE|os.O_EXCL|os.O_WRONLY, "moved"), opened(t, here+"/gone", os.O_CREATE|os.O_WRONLY, "deleted")
	expectErrno(t, syscall.Rmdir(here+"/d"), syscall.ENOTEMPTY)
	check(t, errors.Join(os.Rename(here+"/d/new", here+"/d/newer"), os.Rename(here+"/d", here+"/e"), os.Remove(here+"/gone"), moved.Close(), deleted.Close()))
	expectContent(t, stored+"/e/newer", "moved")
	if left, _ := filepath.Glob(stored + "/*"); len(left) != 2 {
		t.Errorf("the store has %v", left)
	}

	// What builds on one version, or on none, does not undo another writer's.
	appended, exclusive := opened(t, here+"/f", os.O_WRONLY|os.O_APPEND, "+"), opened(t, here+"/lock", os.O_CREATE|os.O_EXCL|os.O_WRONLY, "ours")
	write(t, there+"/f", "theirs")
	write(t, there+"/lock", "theirs")
	expectErrno(t, appended.Close(), syscall.ESTALE)
	expectErrno(t, exclusive.Close(), syscall.EEXIST)
	expectContent(t, here+"/f", "theirs")
	expectContent(t, here+"/lock", "theirs")
}

func TestTheFileSystemRefusesWithTheRightErrno(t *testing.T) {
	s, stored := withFiles(t)
	check(t, errors.Join(os.MkdirAll(stored+"/inner/d/e", 0o755), os.Symlink("../f", stored+"/inner/link")))
	check(t, rig.Exec(s.db, "CREATE MOUNT fixed LOCATION '"+stored+"/inner' READ ONLY", "CREATE MOUNT other LOCATION '"+stored+"/inner'",
		"CREATE USER u IDENTIFIED BY '"+rig.Password+"'", "GRANT READ, WRITE ON MOUNT files TO u"))
	top, limited := s.mount(), s.mount("--user", "u")
	dir := top + "/files"
	write(t, dir+"/f", "kept")
	_, outside := os.ReadFile(top + "/other/link")
	_, hidden := os.Stat(limited + "/other")
	for i, refusal := range []struct {
		err  error
		want syscall.Errno
	}{
		{os.Symlink("f", dir+"/s"), syscall.EPERM},
		{os.Link(dir+"/f", dir+"/h"), syscall.EPERM},
		{syscall.Mkfifo(dir+"/p", 0o644), syscall.EPERM},
		{unix.Setxattr(dir+"/f", "user.a", nil, 0), syscall.ENOTSUP},
		{unix.Renameat2(unix.AT_FDCWD, dir+"/f", unix.AT_FDCWD, dir+"/inner", unix.RENAME_EXCHANGE), syscall.EINVAL},
		{unix.Fallocate(int(opened(t, dir+"/allocated", os.O_CREATE|os.O_WRONLY, "").Fd()), 0, 0, 1), syscall.ENOTSUP},
		{os.Rename(dir+"/f", top+"/other/f"), syscall.EXDEV},
		{syscall.Rmdir(dir + "/inner/d"), syscall.ENOTEMPTY},
		{os.Mkdir(dir+"/inner", 0o755), syscall.EEXIST},
		{os.Mkdir(top+"/new", 0o755), syscall.EACCES},
		{syscall.Rmdir(top + "/other"), syscall.EACCES},
		{os.WriteFile(top+"/fixed/f", nil, 0o644), syscall.EROFS},
		{syscall.Rmdir(top + "/fixed/d/e"), syscall.EROFS},
		{os.WriteFile(dir+"/"+string(bytes.Repeat([]byte("n"), 300)), nil, 0o644), syscall.ENAMETOOLONG},
		{outside, syscall.EACCES},
		{hidden, syscall.ENOENT},
	} {
		if !errors.Is(refusal.err, refusal.want) {
			t.Errorf("%d: got %v, want %v", i, refusal.err, refusal.want)
		}
	}
	file := opened(t, limited+"/files/f", os.O_WRONLY|os.O_TRUNC, "lost")
	check(t, rig.Exec(s.db, "REVOKE WRITE ON MOUNT files FROM u"))
	expectErrno(t, file.Close(), syscall.EACCES)
	expectContent(t, limited+"/files/f", "kept")
}

func TestChecksumsHoldUnderReadersEvictionAndOverwrites(t *testing.T) {
	s, _ := withFiles(t, "--cache-size", "16MiB")
	dir := s.mount("--cache-size", "12MiB") + "/files/"
	const size = 6<<20 + 77
	versions := [2][]byte{make([]byte, size), make([]byte, size)}
	for i := range 5 {
		_, _ = rand.NewChaCha8([32]byte{byte(i % 2)}).Read(versions[i%2])
		write(t, fmt.Sprint(dir, i), string(versions[i%2]))
	}
	var done atomic.Bool
	var readers, writer sync.WaitGroup
	writer.Go(func() {
		for i := 0; !done.Load(); i++ {
			if err := os.WriteFile(dir+"0", versions[i%2], 0o644); err != nil {
				t.Error(err)
			}
		}
	})
	for seed := range uint64(4) {
		readers.Go(func() {
			for i, random := 0, rand.New(rand.NewPCG(seed, 1)); i < 40; i++ {
				name, first := random.IntN(5)*random.IntN(2), random.IntN(size)*random.IntN(2)
				got := make([]byte, (size-first)>>(random.IntN(2)*8))
				file, err := os.OpenFile(fmt.Sprint(dir, name), os.O_RDONLY|syscall.O_DIRECT*random.IntN(2), 0)
				if err == nil {
					_, err = file.ReadAt(got, int64(first))
					file.Close()
				}
				is := func(version int) bool { return err == nil && bytes.Equal(got, versions[version][first:][:len(got)]) }
				if !is(name%2) && (name != 0 || !is(1) && (file == nil || !errors.Is(err, syscall.ESTALE))) {
					t.Errorf("%d bytes at %d of %d are wrong: %v", len(got), first, name, err)
				}
			}
		})
	}
	readers.Wait()
	done.Store(true)
	writer.Wait()
}

func TestTheMountOutlivesItsServerAndItself(t *testing.T) {
	t.Parallel()
	data, stored, dir := t.TempDir(), t.TempDir(), t.TempDir()+"/mounted"
	process, err := rig.Serve(binary, data, "--import-dir", stored)
	check(t, err)
	defer func() { process.Kill() }()
	db := rig.Connect(process.SQLAddress, "")
	check(t, errors.Join(rig.Exec(db, "CREATE MOUNT files LOCATION '"+stored+"'"), db.Close()))
	write(t, stored+"/f", "stored")
	address, _ := url.Parse(process.URL)
	patient, err := rig.Mount(binary, process.URL, dir)
	check(t, err)
	hasty := (&server{t: t, url: process.URL}).mount("--timeout", "300ms")
	reading, writing := opened(t, dir+"/files/f", os.O_RDONLY, ""), opened(t, dir+"/files/new", os.O_CREATE|os.O_WRONLY, "new")

	check(t, process.Signal(syscall.SIGSTOP))
	_, err = os.Stat(hasty + "/files/f")
	expectErrno(t, err, syscall.ETIMEDOUT)
	process.Kill()
	closed := make(chan error)
	go func() { closed <- writing.Close() }()
	_, err = os.Stat(hasty + "/files/f")
	expectErrno(t, err, syscall.ETIMEDOUT)
	process, err = rig.Serve(binary, data, "--import-dir", stored, "--http-port", address.Port())
	check(t, errors.Join(err, <-closed))
	expectContent(t, hasty+"/files/new", "new")
	if content, err := io.ReadAll(reading); string(content) != "stored" {
		t.Errorf("an open file gave %q, %v", content, err)
	}

	if _, err := rig.Mount(binary, process.URL, dir); err == nil {
		t.Error("a directory was mounted twice")
	}
	_, _ = patient.Process.Kill(), patient.Wait()
	patient, err = rig.Mount(binary, process.URL, dir, "--timeout", time.Minute.String())
	check(t, err)
	expectContent(t, dir+"/files/f", "stored")
	check(t, patient.Stop())
	if left, _ := filepath.Glob(dir + "*/*"); left != nil {
		t.Errorf("%v is left", left)
	}
}
