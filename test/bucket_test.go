package test

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// bucket is as much of S3 as a lake needs, in memory. It counts what it is asked, and fails when it is told to.
type bucket struct {
	url string
	// requests counts them all, and sent the bytes that reads got.
	requests, sent atomic.Int64
	// fault, if set, is asked before each request is carried out and after. If it gives true the request is refused.
	fault atomic.Pointer[func() bool]
	// intercept, if set, may answer a request in its place.
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]

	mutex   sync.Mutex
	objects map[string][]byte
}

func startBucket(t *testing.T) *bucket {
	b := &bucket{objects: map[string][]byte{}}
	web := httptest.NewServer(b)
	t.Cleanup(web.Close)
	b.url = web.URL
	return b
}

// volume returns the statement that makes the bucket a storage volume.
func (b *bucket) volume(name string) string {
	return fmt.Sprintf(`CREATE STORAGE VOLUME %s TYPE = S3 LOCATIONS = ("s3://b/lake") PROPERTIES (%s)`, name, b.properties())
}

// asDefault returns those that make it the default one.
func (b *bucket) asDefault() []string {
	return []string{b.volume("v"), "SET v AS DEFAULT STORAGE VOLUME"}
}

func (b *bucket) keys(suffix string) []string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.objects)), func(key string) bool { return !strings.HasSuffix(key, suffix) })
}

func (b *bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.requests.Add(1)
	if intercept := b.intercept.Load(); intercept != nil && (*intercept)(w, r) {
		return
	}
	answer := httptest.NewRecorder()
	fails := func() bool { fault := b.fault.Load(); return fault != nil && (*fault)() }
	body, err := io.ReadAll(r.Body)
	if err != nil || fails() || b.carryOut(answer, r, body) && fails() {
		// The client would retry a status of 500, after a pause.
		http.Error(w, "<Error><Code>Down</Code><Message>the bucket is down</Message></Error>", http.StatusForbidden)
		return
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	sent, _ := answer.Body.WriteTo(w)
	b.sent.Add(sent)
}

// carryOut reports whether the request changed anything.
func (b *bucket) carryOut(w http.ResponseWriter, r *http.Request, body []byte) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	key, prefix := strings.TrimPrefix(r.URL.Path, "/b/"), r.URL.Query().Get("prefix")
	switch content, found := b.objects[key]; {
	case r.Method == http.MethodPut:
		b.objects[key] = body
		return true
	case r.Method == http.MethodDelete:
		delete(b.objects, key)
		return true
	case r.URL.Query().Has("list-type"):
		b.list(w, prefix, r.URL.Query().Get("delimiter"), max(r.URL.Query().Get("continuation-token"), r.URL.Query().Get("start-after")))
	case found:
		w.Header().Set("ETag", tagOf(content))
		http.ServeContent(w, r, key, time.Time{}, bytes.NewReader(content))
	default:
		http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
	}
	return false
}

func tagOf(content []byte) string { return fmt.Sprintf(`"%x"`, crc32.ChecksumIEEE(content)) }

// pageKeys is few, so that most listings have several pages.
const pageKeys = 5

func (b *bucket) list(w io.Writer, prefix, delimiter, after string) {
	listed := map[string]string{}
	for key, content := range b.objects {
		if rest, inside := strings.CutPrefix(key, prefix); inside && delimiter != "" && strings.Contains(rest, delimiter) {
			folder := prefix + rest[:strings.Index(rest, delimiter)] + delimiter
			listed[folder] = "<CommonPrefixes><Prefix>" + folder + "</Prefix></CommonPrefixes>"
		} else if inside && key > after {
			listed[key] = fmt.Sprintf("<Contents><Key>%s</Key><Size>%d</Size><ETag>%s</ETag></Contents>", key, len(content), tagOf(content))
		}
	}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(listed)), func(key string) bool { return key <= after })
	fmt.Fprint(w, "<ListBucketResult>")
	for _, key := range keys[:min(len(keys), pageKeys)] {
		fmt.Fprint(w, listed[key])
	}
	if len(keys) > pageKeys {
		fmt.Fprintf(w, "<IsTruncated>true</IsTruncated><NextContinuationToken>%s</NextContinuationToken>", keys[pageKeys-1])
	}
	fmt.Fprint(w, "</ListBucketResult>")
}

// put replaces an object, or deletes it for nil.
func (b *bucket) put(key string, content []byte) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.objects[key] = content; content == nil {
		delete(b.objects, key)
	}
}

// properties are those that reach the bucket.
func (b *bucket) properties() string {
	return fmt.Sprintf(`"aws.s3.endpoint" = %q, "aws.s3.access_key" = "k", "aws.s3.secret_key" = "hush"`, b.url)
}
