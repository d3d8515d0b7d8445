package test

import (
	"bytes"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

// objects is one user's view of one bucket.
type objects struct {
	*s3.Client
	t      *testing.T
	key    rig.Key
	bucket *string
}

func (s *server) objects(t *testing.T, user, bucket string) objects {
	key, err := rig.NewKey(connect(t, s.Address()), s.S3URL, user)
	check(t, err)
	return objects{key.Client(), t, key, &bucket}
}

// withDirectory returns a server whose mount "files" is a directory.
func withDirectory(t *testing.T, options ...func(*node.Config)) (*server, objects, string) {
	t.Parallel()
	s := start(t, options...)
	dir := filepath.Join(s.ImportDir(), "files")
	check(t, os.Mkdir(dir, 0o755))
	check(t, rig.Exec(connect(t, s.Address()), "CREATE MOUNT files LOCATION '"+dir+"'"))
	return s, s.objects(t, "root", "files"), dir
}

func (o objects) in(bucket string) objects { return objects{o.Client, o.t, o.key, &bucket} }

// codeOf returns S3's code of a failure; "" for none.
func codeOf(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	} else if err != nil {
		return err.Error()
	}
	return ""
}

func (o objects) put(key, content string) string {
	_, err := o.PutObject(o.t.Context(), &s3.PutObjectInput{Bucket: o.bucket, Key: &key, Body: strings.NewReader(content)})
	return codeOf(err)
}

// get returns an object's content, or else the code of the failure.
func (o objects) get(key, span string) string {
	got, err := o.GetObject(o.t.Context(), &s3.GetObjectInput{Bucket: o.bucket, Key: &key, Range: &span})
	if err != nil {
		return codeOf(err)
	}
	defer got.Body.Close()
	content, err := io.ReadAll(got.Body)
	if err != nil {
		return "cut off"
	}
	return string(content)
}

func (o objects) delete(key string) string {
	_, err := o.DeleteObject(o.t.Context(), &s3.DeleteObjectInput{Bucket: o.bucket, Key: &key})
	return codeOf(err)
}

// list goes through all pages, in either version, and calls between after each.
func (o objects) list(prefix, delimiter, after string, size int32, old bool, between func(page []string)) (all []string) {
	for token, more := (*string)(nil), true; more; {
		var page []string
		var contents []types.Object
		var prefixes []types.CommonPrefix
		if old {
			got, err := o.ListObjects(o.t.Context(), &s3.ListObjectsInput{Bucket: o.bucket, Prefix: &prefix, Delimiter: &delimiter, Marker: new(after), MaxKeys: &size})
			check(o.t, err)
			contents, prefixes, more, after = got.Contents, got.CommonPrefixes, *got.IsTruncated, aws.ToString(got.NextMarker)
			if more && delimiter == "" {
				after = *contents[len(contents)-1].Key
			}
		} else {
			got, err := o.ListObjectsV2(o.t.Context(), &s3.ListObjectsV2Input{Bucket: o.bucket, Prefix: &prefix, Delimiter: &delimiter, StartAfter: &after, ContinuationToken: token, MaxKeys: &size})
			check(o.t, err)
			contents, prefixes, more, token = got.Contents, got.CommonPrefixes, *got.IsTruncated, got.NextContinuationToken
		}
		for _, object := range contents {
			page = append(page, *object.Key)
		}
		for _, common := range prefixes {
			page = append(page, *common.Prefix)
		}
		if more && len(page) != int(size) || len(page) == 0 && all != nil {
			o.t.Fatalf("a page of %d has %q", size, page)
		}
		if all = append(all, slices.Sorted(slices.Values(page))...); between != nil {
			between(page)
		}
	}
	return all
}

func TestListingsPageExactly(t *testing.T) {
	s, o, _ := withDirectory(t)
	b := startBucket(t)
	check(t, rig.Exec(connect(t, s.Address()), "CREATE MOUNT remote LOCATION 's3://b/under' PROPERTIES ("+b.properties()+")"))
	b.put("under-another", []byte("x"))
	random, names, keys := rand.New(rand.NewPCG(1, 1)), []string{"a", "a-b", "a.b", "a0", "ab", "b", "b b", "é"}, map[string]bool{}
	pick := func(depth int) (key string) {
		for range random.IntN(depth + 1) {
			key += names[random.IntN(len(names))] + "/"
		}
		return key + names[random.IntN(len(names))]
	}
	for round := range 150 {
		for _, key := range []string{pick(3) + ".f", pick(1) + ".f"} {
			if keys[key] = !keys[key]; keys[key] {
				equal(t, o.put(key, "x")+o.in("remote").put(key, "x"), "")
			} else {
				equal(t, o.delete(key)+o.in("remote").delete(key), "")
			}
		}
		prefix, after := pick(1), pick(3)
		prefix, after = prefix[:random.IntN(len(prefix)+1)*random.IntN(2)], after[:len(after)*random.IntN(2)]
		prefix, delimiter := strings.ToValidUTF8(prefix, ""), []string{"", "/", "/", "b", "/a"}[random.IntN(5)]
		var want []string
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			rest, matches := strings.CutPrefix(key, prefix)
			if listed, at := key, strings.Index(rest, delimiter); matches && keys[key] {
				if at >= 0 && delimiter != "" {
					listed = prefix + rest[:at] + delimiter
				}
				if listed > after {
					want = append(want, listed)
				}
			}
		}
		want = slices.Compact(want)
		for _, bucket := range []string{"files", "remote"} {
			if got := o.in(bucket).list(prefix, delimiter, after, 1+random.Int32N(40), round%2 == 0, nil); !slices.Equal(got, want) {
				t.Fatalf("%s, prefix %q, delimiter %q, after %q:\n got %q\nwant %q", bucket, prefix, delimiter, after, got, want)
			}
		}
	}
}

func TestALargeFolderIsListedWhileItChanges(t *testing.T) {
	_, o, dir := withDirectory(t)
	var want []string
	for i := range 1500 {
		want = append(want, fmt.Sprintf("%04d", i))
		check(t, os.WriteFile(filepath.Join(dir, want[i]), nil, 0o644))
	}
	got := o.list("", "", "", 400, false, func(page []string) {
		if page[0] == "0000" {
			equal(t, o.delete("0001")+o.delete("0900")+o.put("0900x/y", "")+o.put("0002x", ""), "")
		}
	})
	want[900] = "0900x/y"
	equal(t, got, want)
	equal(t, o.delete("0900x/y"), "")
	equal(t, o.list("09", "/", "", 1000, true, nil), want[901:1000])
}

func TestTheS3APIRefuses(t *testing.T) {
	s, o, dir := withDirectory(t)
	db := connect(t, s.Address())
	check(t, os.WriteFile(filepath.Join(s.ImportDir(), "secret"), []byte("secret"), 0o644))
	check(t, errors.Join(os.Symlink("../secret", dir+"/link"), os.Symlink("..", dir+"/up"), os.Symlink("../new", dir+"/dangling"), os.Symlink("k", dir+"/alias")))
	check(t, rig.Exec(db, "CREATE MOUNT fixed LOCATION '"+dir+"' READ ONLY", "CREATE USER reader", "CREATE USER writer", "CREATE USER far@'10.%'",
		"GRANT READ ON MOUNT files TO reader", "GRANT WRITE ON MOUNT files TO writer", "GRANT READ ON MOUNT files TO far@'10.%'"))
	equal(t, o.put("k", "kept"), "")
	for key, want := range map[string]string{
		"../secret": "400", "a/../../secret": "400", "a/../k": "400", `a\..\k`: "InvalidArgument", "link": "AccessDenied", "up/secret": "AccessDenied", "dangling": "AccessDenied",
		".freshet-uploads/x": "AccessDenied", strings.Repeat("a/", 513): "KeyTooLongError",
	} {
		_, err := o.CopyObject(t.Context(), &s3.CopyObjectInput{Bucket: o.bucket, Key: new("copy"), CopySource: new("files/" + url.PathEscape(key))})
		got := []string{o.get(key, ""), o.put(key, "x"), o.delete(key)}
		if err == nil || !slices.Equal(got, []string{want, want, want}) {
			t.Errorf("%.20s gave %v, %v", key, got, err)
		}
	}
	equal(t, o.list("", "", "", 9, false, nil), []string{"alias", "k"})
	equal(t, o.list("../", "", "", 9, false, nil), nil)
	equal(t, o.put("k/under", "x")+" "+o.put("a//b", "x")+" "+o.put(strings.Repeat("n", 300), "x"), "ObjectNameConflict InvalidArgument KeyTooLongError")
	equal(t, o.get("alias", "")+o.delete("alias"), "kept")

	reader, writer, fixed := s.objects(t, "reader", "files"), s.objects(t, "writer", "files"), o.in("fixed")
	for _, denied := range []objects{reader, fixed} {
		_, begin := denied.CreateMultipartUpload(t.Context(), &s3.CreateMultipartUploadInput{Bucket: denied.bucket, Key: new("k")})
		_, untag := denied.DeleteObjectTagging(t.Context(), &s3.DeleteObjectTaggingInput{Bucket: denied.bucket, Key: new("k")})
		_, several := denied.DeleteObjects(t.Context(), &s3.DeleteObjectsInput{Bucket: denied.bucket, Delete: &types.Delete{Objects: []types.ObjectIdentifier{{Key: new("k")}}}})
		equal(t, slices.Compact([]string{denied.put("k", "x"), denied.delete("k"), codeOf(begin), codeOf(untag), codeOf(several)}), []string{"AccessDenied"})
		equal(t, denied.get("k", ""), "kept")
	}
	_, copied := writer.CopyObject(t.Context(), &s3.CopyObjectInput{Bucket: o.bucket, Key: new("copy"), CopySource: new("files/k")})
	_, listed := writer.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: o.bucket})
	equal(t, slices.Compact([]string{writer.get("k", ""), codeOf(copied), codeOf(listed), reader.in("fixed").get("k", ""), s.objects(t, "far@'10.%'", "files").get("k", "")}), []string{"AccessDenied"})
	buckets, err := reader.ListBuckets(t.Context(), nil)
	check(t, err)
	equal(t, fmt.Sprint(len(buckets.Buckets), *buckets.Buckets[0].Name, o.in("none").get("k", "")), "1filesNoSuchBucket")

	wrong := o.key
	wrong.Secret += "x"
	equal(t, objects{wrong.Client(), t, wrong, o.bucket}.get("k", ""), "SignatureDoesNotMatch")
	presigned := func(age time.Duration) string {
		request, _ := http.NewRequest(http.MethodGet, s.S3URL+"/files/k?X-Amz-Expires=60", nil)
		signed, _, err := v4.NewSigner().PresignHTTP(t.Context(), aws.Credentials{AccessKeyID: reader.key.ID, SecretAccessKey: reader.key.Secret}, request, "UNSIGNED-PAYLOAD", "s3", "eu-west-1", time.Now().Add(-age))
		check(t, err)
		return signed
	}
	fetch := func(address string) int {
		response, err := s.web.Get(address)
		check(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	equal(t, []int{fetch(presigned(0)), fetch(presigned(2 * time.Minute)), fetch(strings.Replace(presigned(0), "/k?", "/j?", 1)), fetch(s.S3URL + "/files/k")}, []int{200, 403, 403, 403})
	check(t, rig.Exec(db, "DROP USER reader"))
	equal(t, fetch(presigned(0)), 403)
	check(t, errors.Join(os.Remove(dir+"/link"), os.Remove(dir+"/up"), os.Remove(dir+"/dangling")))
	equal(t, contents(t, s.ImportDir()), map[string]string{dir + "/k": "kept", s.ImportDir() + "/secret": "secret"})
}

func TestAWriteIsWholeOrNothing(t *testing.T) {
	s, o, dir := withDirectory(t)
	equal(t, o.put("k", "old"), "")
	for _, bad := range []s3.PutObjectInput{{ContentMD5: new("1B2M2Y8AsgTpgAmY7PhCfg==")}, {ChecksumCRC32: new("AAAAAA==")}, {IfNoneMatch: new("*")}, {IfMatch: new(`"other"`)}} {
		bad.Bucket, bad.Key, bad.Body = o.bucket, new("k"), strings.NewReader(strings.Repeat("new", 1<<16))
		_, err := o.PutObject(t.Context(), &bad)
		if code := codeOf(err); code != "BadDigest" && code != "PreconditionFailed" {
			t.Fatal(code)
		}
	}
	signed, err := s3.NewPresignClient(o.Client).PresignPutObject(t.Context(), &s3.PutObjectInput{Bucket: o.bucket, Key: new("k")})
	check(t, err)
	host := strings.TrimPrefix(s.S3URL, "http://")
	connection, err := net.Dial("tcp", host)
	check(t, err)
	defer connection.Close()
	fmt.Fprintf(connection, "PUT %s HTTP/1.1\r\nHost: %s\r\nContent-Length: 300000\r\n\r\n%s", strings.TrimPrefix(signed.URL, s.S3URL), host, strings.Repeat("x", 200000))
	equal(t, o.get("k", ""), "old")
	check(t, connection.(*net.TCPConn).CloseWrite())
	answer, _ := io.ReadAll(io.LimitReader(connection, 12))
	equal(t, string(answer), "HTTP/1.1 400")
	equal(t, contents(t, dir), map[string]string{dir + "/k": "old"})

	var won atomic.Int64
	var racing sync.WaitGroup
	for i := range 8 {
		racing.Go(func() {
			if _, err := o.PutObject(t.Context(), &s3.PutObjectInput{Bucket: o.bucket, Key: new("a/b/lock"), Body: strings.NewReader(fmt.Sprint(i)), IfNoneMatch: new("*")}); err == nil {
				won.Add(1)
			}
			// Each removes the folder that the others are about to need.
			for range 20 {
				if key := fmt.Sprint("x/y/", i); o.put(key, "")+o.delete(key) != "" {
					t.Errorf("%s was not written and deleted", key)
				}
			}
		})
	}
	racing.Wait()
	equal(t, won.Load(), 1)
}

func TestUploadsAndETagsOutlastARestart(t *testing.T) {
	s, o, dir := withDirectory(t)
	check(t, os.WriteFile(dir+"/foreign", []byte("theirs"), 0o644))
	_, err := o.PutObject(t.Context(), &s3.PutObjectInput{Bucket: o.bucket, Key: new("own"), Body: strings.NewReader("ours"), ContentType: new("text/x"), Metadata: map[string]string{"a": "b"}})
	check(t, err)
	described := func() (all []string) {
		listed, err := o.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: o.bucket})
		check(t, err)
		for _, object := range listed.Contents {
			head, err := o.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: o.bucket, Key: object.Key, IfMatch: object.ETag})
			check(t, err)
			all = append(all, fmt.Sprint(*head.ETag, *head.ContentType, head.Metadata))
		}
		return all
	}
	upload, err := o.CreateMultipartUpload(t.Context(), &s3.CreateMultipartUploadInput{Bucket: o.bucket, Key: new("parts/whole")})
	check(t, err)
	complete := &s3.CompleteMultipartUploadInput{Bucket: o.bucket, Key: upload.Key, UploadId: upload.UploadId, MultipartUpload: &types.CompletedMultipartUpload{}}
	for i, content := range []string{strings.Repeat("a", 5<<20), "tail"} {
		part, err := o.UploadPart(t.Context(), &s3.UploadPartInput{Bucket: o.bucket, Key: upload.Key, UploadId: upload.UploadId, PartNumber: new(int32(i + 1)), Body: strings.NewReader(content)})
		check(t, err)
		complete.MultipartUpload.Parts = append(complete.MultipartUpload.Parts, types.CompletedPart{ETag: part.ETag, PartNumber: new(int32(i + 1))})
	}
	before := described()
	equal(t, before[1:], []string{fmt.Sprintf(`"%x"text/xmap[a:b]`, md5.Sum([]byte("ours")))})
	s.Restart()
	o = s.objects(t, "root", "files")
	equal(t, described(), before)
	for range 2 {
		_, err = o.CompleteMultipartUpload(t.Context(), complete)
		check(t, err)
	}
	equal(t, o.get("parts/whole", "bytes=-6"), "aatail")
	left, _ := filepath.Glob(dir + "/.*")
	equal(t, left, nil)

	check(t, os.WriteFile(dir+"/own", []byte("edited in place"), 0o644))
	eventually(t, "the change showed", func() bool { return o.get("own", "") == "edited in place" })
	contains(t, described()[1], `-1"binary/octet-streammap[]`)
}

// version is a content that tells which it is at every place.
func version(number, size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(number)}).Read(content)
	return string(content)
}

func TestReadersGetOneVersionUnderOverwritesAndEviction(t *testing.T) {
	for _, capacity := range []int64{node.MinCacheBytes, 24 << 20} {
		t.Run(fmt.Sprint(capacity), func(t *testing.T) {
			s, o, _ := withDirectory(t, func(config *node.Config) { config.CacheBytes = capacity })
			const size = 9<<20 + 77
			versions := []string{version(0, size), version(1, size)}
			for key := range 4 {
				equal(t, o.put(fmt.Sprint(key), versions[key%2]), "")
			}
			reading, stop := context.WithCancel(t.Context())
			var readers, writers sync.WaitGroup
			writers.Go(func() {
				for i := 0; reading.Err() == nil; i++ {
					if code := o.put("0", versions[i%2]); code != "" {
						t.Error(code)
					}
				}
			})
			for seed := range uint64(4) {
				readers.Go(func() {
					for i, random := 0, rand.New(rand.NewPCG(seed, 1)); i < 20; i++ {
						key, first := random.IntN(4), random.IntN(size)*random.IntN(2)
						last := first + random.IntN(size-first)>>(random.IntN(2)*8)
						got := o.get(fmt.Sprint(key), fmt.Sprintf("bytes=%d-%d", first, last))
						if got != versions[key%2][first:last+1] && (key != 0 || got != versions[1][first:last+1] && got != "cut off") {
							t.Errorf("%d gave %d bytes of %d: %.40q", key, len(got), last+1-first, got)
						}
					}
				})
			}
			readers.Wait()
			stop()
			writers.Wait()
			if used := s.Service.Keeper.Cache.Used(); used > capacity {
				t.Errorf("the cache has %d bytes", used)
			}
		})
	}
}

func TestTheS3APISharesTheCacheAndSeesOutsideChanges(t *testing.T) {
	t.Parallel()
	s, b := start(t), startBucket(t)
	b.put("p/k", []byte(version(0, 1<<20)))
	for name, seconds := range map[string]int{"lasting": 3600, "brief": 1} {
		check(t, rig.Exec(connect(t, s.Address()), fmt.Sprintf(`CREATE MOUNT %s LOCATION 's3://b/p' PROPERTIES (%s, "metadata_cache_ttl_sec" = "%d")`, name, b.properties(), seconds)))
	}
	o := s.objects(t, "root", "lasting")
	contains(t, s.request("POST", "/api/cache/load?wait=true", rig.Password, `{"path": "/lasting"}`), "FINISHED")
	eventually(t, "the store had counted the load", func() bool { return b.sent.Load() >= 1<<20 })
	sent := b.sent.Load()
	equal(t, o.get("k", "") == version(0, 1<<20), true)
	equal(t, b.sent.Load(), sent)

	b.fault.Store(new(func() bool { return true }))
	equal(t, o.get("k", "bytes=5-9"), version(0, 10)[5:])
	equal(t, o.put("k", "lost"), "AccessDenied")
	b.fault.Store(nil)

	b.put("p/k", []byte("theirs"))
	eventually(t, "the change showed", func() bool { return o.in("brief").get("k", "") == "theirs" })
	// What the cache lacks of a version that has gone is never taken from the next.
	b.put("p/k", bytes.Repeat([]byte("1"), 1<<20))
	eventually(t, "the change showed", func() bool { return o.in("brief").get("k", "bytes=0-0") == "1" })
	b.put("p/k", bytes.Repeat([]byte("2"), 1<<20))
	equal(t, o.get("k", "") == strings.Repeat("2", 1<<20), true)
}

func TestOwnTablesAreServedUnderTheirGrants(t *testing.T) {
	t.Parallel()
	s := start(t)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1), (2)", "ALTER TABLE t PUBLISH", "CREATE USER u IDENTIFIED BY 'p'", "GRANT SELECT ON t TO u"))
	o := s.objects(t, "u", "freshet-tables")
	check(t, rig.Exec(db, fmt.Sprintf(`CREATE EXTERNAL CATALOG served PROPERTIES ("type" = "iceberg", "iceberg.catalog.type" = "rest", "iceberg.catalog.uri" = "%s/iceberg/s3",
			"iceberg.catalog.oauth2.credential" = "u:p", %s)`, s.URL, o.key.Properties())))
	equal(t, ask(t, db, "SELECT sum(id) FROM served.test.t"), "3")
	files, _ := filepath.Glob(s.config.DataDir + "/lake/*/*/*.parquet")
	key := strings.TrimPrefix(files[0], s.config.DataDir+"/lake/")
	check(t, os.WriteFile(files[0]+".unpublished", nil, 0o600))
	equal(t, []string{o.get(key, "bytes=0-3"), o.put(key, "x"), o.delete(key), o.get(key+".unpublished", "")}, []string{"PAR1", "AccessDenied", "AccessDenied", "NoSuchKey"})
	check(t, rig.Exec(db, "REVOKE SELECT ON t FROM u"))
	equal(t, o.get(key, ""), "AccessDenied")
	check(t, rig.Exec(db, "DROP TABLE t", "CREATE TABLE t (id INT)", "GRANT SELECT ON t TO u"))
	equal(t, o.get(key, ""), "NoSuchKey")
}

func TestWhollyCachedPartitionsAreTagged(t *testing.T) {
	t.Parallel()
	s, h := start(t, func(config *node.Config) { config.PolicyInterval = 20 * time.Millisecond }), startHive(t)
	h.create("t", textTable, "a int", "day string")
	for _, day := range []string{"day=1", "day=2"} {
		h.write("t", day, "f", []byte("1\n"))
	}
	db := connect(t, s.Address())
	check(t, rig.Exec(db, h.catalog("c", `, "tag_cached_partitions" = "true", "metastore_cache_ttl_sec" = "0"`), "CREATE MOUNT warehouse LOCATION 's3://b/t' PROPERTIES ("+h.properties()+")"))
	await := func(days ...string) {
		t.Helper()
		want := map[string]string{}
		for _, day := range days {
			want[day] = fmt.Sprintf("map[freshet.cache.endpoint:%s freshet.cache.location:s3://warehouse/%s]", s.S3URL, day)
		}
		eventually(t, fmt.Sprint("the tags were ", want), func() bool { return maps.Equal(h.tagged(), want) })
	}
	act := func(action, partitions string) {
		contains(t, s.request("POST", "/api/cache/"+action+"?wait=true", rig.Password, `{"table": "c.d.t", "partitions": [`+partitions+`]}`), "FINISHED")
	}
	act("load", `"day=1"`)
	await("day=1")
	act("load", `"day=2"`)
	await("day=1", "day=2")
	equal(t, s.objects(t, "root", "warehouse").get("day=1/f", ""), "1\n")
	h.write("t", "day=2", "more", []byte("2\n"))
	await("day=1")
	act("free", `"day=1"`)
	await()
	act("load", `"day=1", "day=2"`)
	await("day=1", "day=2")
	check(t, s.Close())
	check(t, os.RemoveAll(s.config.DataDir+"/cache"))
	s.open()
	await()
	act("load", `"day=1"`)
	await("day=1")
	check(t, rig.Exec(connect(t, s.Address()), "DROP CATALOG c"))
	await()
}
