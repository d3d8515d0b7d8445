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
	// rounds is how often each figure is taken. The median counts.
	rounds = 5
)

// accessBench has one bucket in MinIO. Freshet has it as the mount "bucket", with storeDelay added, and as "near", without.
type accessBench struct {
	*bench
	*pair
	tools, dir        string
	minio, slow, ours rig.Key
	web               http.Client
}

// withAccess runs work once the store and the mounts are there.
func (b *bench) withAccess(p *pair, work func(*accessBench) error) (err error) {
	a := &accessBench{bench: b, pair: p, dir: filepath.Join(b.dir, "pair"), web: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}}
	if a.tools, err = filepath.Abs(b.tools); err != nil {
		return err
	}
	minio, err := rig.StartMinIO(a.tools, a.dir+"/minio")
	if err != nil {
		return err
	}
	defer minio.Stop()
	slow := delayed(minio.URL, new(atomic.Int64))
	defer slow.Close()
	a.minio, a.slow = rig.MinIO(minio.URL), rig.MinIO(slow.URL)
	a.ours, err = rig.NewKey(p.ours, p.server.S3URL, "root")
	err = cmp.Or(err, rig.Exec(p.ours, "CREATE MOUNT near LOCATION 's3://bucket' PROPERTIES ("+a.minio.Properties()+")", "CREATE MOUNT bucket LOCATION 's3://bucket' PROPERTIES ("+a.slow.Properties()+")"))
	if err != nil {
		return err
	}
	return work(a)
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
	for round := range rounds + 1 {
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
	return rig.StartService(filepath.Join(a.dir, cache), ready, command)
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
		race("first read, delayed, MB/s", largeBytes/1e6, stream("Freshet", a.ours, "bucket", func() error { return a.free("bucket") }), stream("MinIO", a.slow, "bucket", nil)))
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

// engine times selective scans in Trino, of Parquet files in the delayed store: directly, and through the S3 API.
func (a *accessBench) engine() error {
	dir := a.dir + "/parquet"
	err := rig.Exec(a.peer, fmt.Sprintf(`COPY (SELECT *, strftime(l_shipdate, '%%Y%%m') AS month FROM '%s/lineitem.parquet' ORDER BY l_orderkey) TO '%s' (FORMAT parquet, PARTITION_BY (month))`, a.files, dir))
	files, _ := filepath.Glob(dir + "/*/*")
	for i := 0; i < len(files) && err == nil; i++ {
		var content []byte
		content, err = os.ReadFile(files[i])
		err = cmp.Or(err, put(a.minio, "bucket", "lineitem"+strings.TrimPrefix(files[i], dir), bytes.NewReader(content)))
	}
	if err != nil {
		return err
	}
	catalog := "connector.name=hive hive.metastore=file hive.allow-register-partition-procedure=true hive.metastore.catalog.dir=file://" + a.dir + "/metastore"
	return a.withTrino(a.tools, map[string]string{"catalog/lake": catalog + a.slow.Trino(), "catalog/served": catalog + a.ours.Trino()}, func(trino *rig.Service) error {
		for _, statement := range []string{"CREATE SCHEMA bench", `CREATE TABLE lineitem (l_orderkey bigint, l_partkey bigint, l_quantity decimal(15,2), l_extendedprice decimal(15,2),
			l_discount decimal(15,2), l_shipdate date, l_shipmode varchar, month varchar) WITH (format = 'PARQUET', partitioned_by = ARRAY['month'], external_location = 's3://bucket/lineitem')`,
			"CALL system.sync_partition_metadata('bench', 'lineitem', 'ADD')"} {
			if _, err := trino.AskTrino("bench", statement); err != nil {
				return err
			}
		}
		return selectiveScans(trino)
	})
}

func selectiveScans(trino *rig.Service) error {
	var totals [2]time.Duration
	for _, query := range []string{
		"SELECT count(*), sum(l_quantity) FROM %s WHERE l_orderkey = 3000001",
		"SELECT count(*), sum(l_extendedprice) FROM %s WHERE l_shipdate = DATE '1995-03-15'",
		"SELECT sum(l_extendedprice * l_discount) FROM %s WHERE month LIKE '1994%%' AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24",
		"SELECT l_shipmode, count(*) FROM %s WHERE month >= '1996' AND l_partkey < 100 GROUP BY 1 ORDER BY 1",
	} {
		var times [2]latencies
		for round := range 3 * rounds {
			var answers [2]string
			for i, table := range []string{"lake.bench.lineitem", "served.bench.lineitem"} {
				start := time.Now()
				rows, err := trino.AskTrino("bench", fmt.Sprintf(query, table))
				if answers[i] = fmt.Sprint(rows); err != nil || answers[i] != answers[0] {
					return fmt.Errorf("%s gave %v: %w", query, answers, err)
				} else if round >= 2*rounds {
					times[i] = append(times[i], time.Since(start))
				}
			}
		}
		direct, served := times[0].percentile(50), times[1].percentile(50)
		totals[0], totals[1] = totals[0]+direct, totals[1]+served
		fmt.Printf("%4.0f ms direct, %4.0f ms through Freshet: %s\n", milliseconds(direct), milliseconds(served), fmt.Sprintf(query, "lineitem"))
	}
	fmt.Printf("%.0f%% less time in all\n", 100-100*totals[1].Seconds()/totals[0].Seconds())
	return nil
}
