package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/freshetdb/freshet/test/rig"
)

const randomReads = 20_000

// readFile opens the large file anew, and reads all of it in order or else some pages at random.
func readFile(path string, flags int, inOrder bool) error {
	// O_DIRECT takes only whole pages.
	buffer, err := syscall.Mmap(-1, 0, 1<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		return err
	}
	defer func() { _ = syscall.Munmap(buffer) }()
	file, err := os.OpenFile(path, os.O_RDONLY|flags, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if inOrder {
		return consume(file, buffer, largeBytes)
	}
	for i := 0; i < randomReads && err == nil; i++ {
		_, err = file.ReadAt(buffer[:smallBytes], rand.Int64N(largeBytes/smallBytes)*smallBytes)
	}
	return err
}

// mounts times the file system beside those of rclone and s3fs, each with a cache on the disk, and a local file.
func (a *accessBench) mounts() error {
	err := errors.Join(a.putLarge(), os.Mkdir(a.dir+"/rclone", 0o700), os.Mkdir(a.dir+"/s3fs", 0o700))
	if err != nil {
		return err
	}
	ours, err := rig.Mount(a.binary, a.server.URL, a.dir+"/freshet")
	if err != nil {
		return err
	}
	defer func() { _ = ours.Stop() }()
	rclone, err := a.rclone("rclone.cache", "vfs cache", "mount", "remote:bucket", a.dir+"/rclone", "-v")
	if err != nil {
		return err
	}
	defer rclone.Stop()
	s3fs := exec.Command("s3fs", "bucket", a.dir+"/s3fs", "-o", "use_path_request_style,url="+a.minio.Endpoint+",use_cache="+a.dir+"/s3fs.cache")
	s3fs.Env = append(os.Environ(), "AWSACCESSKEYID="+a.minio.ID, "AWSSECRETACCESSKEY="+a.minio.Secret)
	defer func() {
		for _, dir := range []string{"/s3fs", "/rclone"} {
			_ = exec.Command("fusermount3", "-u", "-z", a.dir+dir).Run()
		}
	}()
	if output, err := s3fs.CombinedOutput(); err != nil {
		return fmt.Errorf("s3fs: %w: %s", err, output)
	}
	time.Sleep(time.Second) // neither says when it is ready
	for _, job := range []struct {
		title   string
		flags   int
		inOrder bool
	}{{"in order", 0, true}, {"at random", 0, false}, {"in order, O_DIRECT", syscall.O_DIRECT, true}, {"at random, O_DIRECT", syscall.O_DIRECT, false}} {
		var contenders []contender
		for _, place := range [][2]string{{"Freshet", "/freshet/near"}, {"rclone", "/rclone"}, {"s3fs", "/s3fs"}, {"local", ""}} {
			contenders = append(contenders, contender{name: place[0], work: func() error { return readFile(a.dir+place[1]+"/large", job.flags, job.inOrder) }})
		}
		if job.inOrder {
			err = cmp.Or(err, race(job.title+", MB/s", largeBytes/1e6, contenders...))
		} else {
			err = cmp.Or(err, race(job.title+", reads/s", randomReads, contenders...))
		}
	}
	for _, store := range []struct {
		title, mount string
		key          rig.Key
	}{{"first read, MB/s", "near", a.minio}, {"first read, far, MB/s", "far", a.far}} {
		forget := func() (err error) {
			if err = cmp.Or(ours.Stop(), a.free(store.mount)); err == nil {
				ours, err = rig.Mount(a.binary, a.server.URL, a.dir+"/freshet")
			}
			return err
		}
		err = cmp.Or(err, race(store.title, largeBytes/1e6,
			contender{"Freshet", forget, func() error { return readFile(a.dir+"/freshet/"+store.mount+"/large", 0, true) }},
			contender{"MinIO", nil, func() error { return a.get(presign(store.key, "bucket", "large"), make([]byte, 1<<20), largeBytes) }}))
	}
	return err
}
