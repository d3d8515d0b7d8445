package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/test/rig"
)

const (
	largeBytes               = 1 << 30
	smallBytes, smallObjects = 4 << 10, 1000
	// turns is how often each figure is taken. The median counts.
	turns = 3
)

// accessBench has one bucket in MinIO. Freshet has it as the mounts "near", "bucket", with storeDelay added, and "far", which is also paced.
type accessBench struct {
	*bench
	*pair
	dir                    string
	minio, slow, far, ours rig.Key
	web                    http.Client
}

// withAccess runs work once the store and the mounts are there.
func (b *bench) withAccess(p *pair, work func(*accessBench) error) (err error) {
	a := &accessBench{bench: b, pair: p, dir: filepath.Join(b.dir, "pair"), web: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}}
	minio, err := rig.StartMinIO(a.tools, a.dir+"/minio")
	if err != nil {
		return err
	}
	defer minio.Stop()
	slow := delayed(minio.URL, new(atomic.Int64))
	defer slow.Close()
	far := httptest.NewServer(paced(slow.Config.Handler))
	defer far.Close()
	a.minio, a.slow, a.far = rig.MinIO(minio.URL), rig.MinIO(slow.URL), rig.MinIO(far.URL)
	a.ours, err = rig.NewKey(p.ours, p.server.S3URL, "root")
	for name, key := range map[string]rig.Key{"near": a.minio, "bucket": a.slow, "far": a.far} {
		err = cmp.Or(err, rig.Exec(p.ours, "CREATE MOUNT "+name+" LOCATION 's3://bucket' PROPERTIES ("+key.Properties()+")"))
	}
	if err != nil {
		return err
	}
	return work(a)
}

// link is a network of 2 Gbit/s, which all answers share.
type link struct {
	http.ResponseWriter
	// free is when it has sent all that it was given, in nanoseconds since 1970.
	free *atomic.Int64
}

func (l link) Write(data []byte) (int, error) {
	const nanosecondsPerByte, burst = 4, int64(5 * time.Millisecond)
	if free, now := l.free.Load(), time.Now().UnixNano(); free < now-burst {
		l.free.CompareAndSwap(free, now-burst)
	}
	time.Sleep(time.Until(time.Unix(0, l.free.Add(nanosecondsPerByte*int64(len(data))))))
	return l.ResponseWriter.Write(data)
}

func paced(store http.Handler) http.HandlerFunc {
	free := new(atomic.Int64)
	return func(w http.ResponseWriter, r *http.Request) { store.ServeHTTP(link{w, free}, r) }
}

func put(key rig.Key, bucket, name string, content io.Reader) error {
	_, err := key.Client().PutObject(context.Background(), &s3.PutObjectInput{Bucket: &bucket, Key: &name, Body: content})
	return err
}

// putLarge also leaves the object as a local file.
func (a *accessBench) putLarge() error {
	file, err := os.Create(a.dir + "/large")
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyN(file, rand.NewChaCha8([32]byte{}), largeBytes)
	return cmp.Or(err, file.Sync(), put(a.minio, "bucket", "large", io.NewSectionReader(file, 0, largeBytes)))
}

func presign(key rig.Key, bucket, name string) string {
	signed, _ := s3.NewPresignClient(key.Client()).PresignGetObject(context.Background(), &s3.GetObjectInput{Bucket: &bucket, Key: &name}) // it makes no request
	return signed.URL
}

// consume reads so many bytes, and no more.
func consume(from io.Reader, buffer []byte, want int64) error {
	read, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{from}, buffer)
	if err == nil && read != want {
		err = fmt.Errorf("%d bytes came, and not %d", read, want)
	}
	return err
}

func (a *accessBench) get(url string, buffer []byte, want int64) error {
	response, err := a.web.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return consume(response.Body, buffer, want)
}

// contender is one way to do a job. prepare, if set, is not timed.
type contender struct {
	name          string
	prepare, work func() error
}

// race has the contenders take turns, after one round that does not count. It prints each one's amount in a second.
func race(title string, amount float64, contenders ...contender) error {
	times := make([]latencies, len(contenders))
	for round := range turns + 1 {
		for i, c := range contenders {
			var err error
			if c.prepare != nil {
				err = c.prepare()
			}
			took, failed := timed(c.work)
			if err = cmp.Or(err, failed); err != nil {
				return fmt.Errorf("%s, %s: %w", title, c.name, err)
			} else if round > 0 {
				times[i] = append(times[i], took)
			}
		}
	}
	var figures []string
	for i, c := range contenders {
		figures = append(figures, fmt.Sprintf("%s %.0f", c.name, amount/times[i].percentile(50).Seconds()))
	}
	fmt.Printf("%s: %s\n", title, strings.Join(figures, ", "))
	return nil
}

func (a *accessBench) rclone(cache, ready string, args ...string) (*rig.Service, error) {
	command := exec.Command(a.tools+"/s3/bin/rclone", append(args, "--vfs-cache-mode", "full", "--cache-dir", filepath.Join(a.dir, cache))...)
	command.Env = append(os.Environ(), a.minio.Rclone()...)
	return rig.StartService(a.dir, ready, command)
}

func (a *accessBench) free(mount string) error {
	reply, err := a.post("/api/cache/free?wait=true", `{"path": "/`+mount+`"}`)
	if err == nil && !strings.Contains(reply, "FINISHED") {
		err = errors.New(reply)
	}
	return err
}

func (a *accessBench) post(path, body string) (string, error) {
	request, _ := http.NewRequest(http.MethodPost, a.server.URL+path, strings.NewReader(body)) // it is an address
	request.SetBasicAuth("root", rig.Password)
	response, err := a.web.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return string(reply), err
}

// objects times the S3 API beside MinIO and rclone's.
func (a *accessBench) objects() error {
	err := a.putLarge()
	for i := 0; i < smallObjects && err == nil; i++ {
		err = put(a.minio, "bucket", fmt.Sprint("small/", i), bytes.NewReader(make([]byte, smallBytes)))
	}
	address, taken := rig.FreeAddress()
	if err = cmp.Or(err, taken); err != nil {
		return err
	}
	rclone, err := a.rclone("served", "Starting s3 server", "serve", "s3", "remote:", "--addr", address, "--auth-key", rig.MinIOKey+","+rig.MinIOSecret)
	if err != nil {
		return err
	}
	defer rclone.Stop()
	buffer := make([]byte, 1<<20)
	stream := func(name string, key rig.Key, bucket string, prepare func() error) contender {
		return contender{name, prepare, func() error { return a.get(presign(key, bucket, "large"), buffer, largeBytes) }}
	}
	served := rig.MinIO("http://" + address)
	err = race("one stream, warm, MB/s", largeBytes/1e6, stream("Freshet", a.ours, "near", nil), stream("MinIO", a.minio, "bucket", nil), stream("rclone", served, "bucket", nil))
	for _, clients := range []int{1, 8} {
		err = cmp.Or(err, race(fmt.Sprintf("4 KiB, warm, %d clients, GETs/s", clients), float64(8*smallObjects),
			a.small("Freshet", a.ours, "near", clients), a.small("MinIO", a.minio, "bucket", clients), a.small("rclone", served, "bucket", clients)))
	}
	return cmp.Or(err,
		race("first read, MB/s", largeBytes/1e6, stream("Freshet", a.ours, "near", func() error { return a.free("near") }), stream("MinIO", a.minio, "bucket", nil)),
		race("first read, far, MB/s", largeBytes/1e6, stream("Freshet", a.ours, "far", func() error { return a.free("far") }), stream("MinIO", a.far, "bucket", nil)))
}

func (a *accessBench) small(name string, key rig.Key, bucket string, clients int) contender {
	urls := make([]string, smallObjects)
	for i := range urls {
		urls[i] = presign(key, bucket, fmt.Sprint("small/", i))
	}
	return contender{name: name, work: func() error {
		var getting errgroup.Group
		for first := range clients {
			getting.Go(func() (err error) {
				buffer := make([]byte, 2*smallBytes)
				for i := first; i < 8*smallObjects && err == nil; i += clients {
					err = a.get(urls[i%smallObjects], buffer, smallBytes)
				}
				return err
			})
		}
		return getting.Wait()
	}}
}

// growth lists ever more keys and uploads ever more bytes, in a directory and in MinIO.
func (a *accessBench) growth() error {
	dir, err := os.MkdirTemp(a.files, "mounted")
	defer os.RemoveAll(dir)
	if err = cmp.Or(err, rig.Exec(a.pair.ours, "CREATE MOUNT files LOCATION '"+dir+"'")); err != nil {
		return err
	}
	for _, bucket := range []string{"files", "near"} {
		for _, size := range []int64{500e6, 5e9} {
			took, err := timed(func() error { return a.upload(bucket, size) })
			peak, unknown := a.server.PeakBytes()
			if err = cmp.Or(err, unknown); err != nil {
				return err
			}
			fmt.Printf("one PUT of %s to %s: %.1f s, peak memory %s\n", humanize.Bytes(uint64(size)), bucket, took.Seconds(), humanize.IBytes(uint64(peak)))
		}
	}
	for _, count := range []int{10_000, 100_000} {
		folder := fmt.Sprint(count, "/")
		err = os.Mkdir(filepath.Join(dir, folder), 0o700)
		for i := 0; i < count && err == nil; i++ {
			err = os.WriteFile(filepath.Join(dir, folder, fmt.Sprint(i)), nil, 0o600)
		}
		listed := 0
		took, failed := timed(func() error {
			for pages := s3.NewListObjectsV2Paginator(a.ours.Client(), &s3.ListObjectsV2Input{Bucket: new("files"), Prefix: &folder}); pages.HasMorePages(); {
				page, err := pages.NextPage(context.Background())
				if err != nil {
					return err
				}
				listed += len(page.Contents)
			}
			return nil
		})
		if err = cmp.Or(err, failed); err != nil {
			return err
		}
		fmt.Printf("listing %d of %d keys in one folder: %.2f s\n", listed, count, took.Seconds())
	}
	return nil
}

func (a *accessBench) upload(bucket string, size int64) error {
	client, name := a.ours.Client(), "upload"
	signed, err := s3.NewPresignClient(client).PresignPutObject(context.Background(), &s3.PutObjectInput{Bucket: &bucket, Key: &name})
	if err != nil {
		return err
	}
	request, _ := http.NewRequest(http.MethodPut, signed.URL, io.LimitReader(rand.NewChaCha8([32]byte{}), size)) // it is an address
	request.ContentLength = size
	response, err := a.web.Do(request)
	if err != nil {
		return err
	} else if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	_, err = client.DeleteObject(context.Background(), &s3.DeleteObjectInput{Bucket: &bucket, Key: &name})
	return err
}
