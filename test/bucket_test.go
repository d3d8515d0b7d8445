package test

import (
	"bytes"
	"fmt"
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
	return fmt.Sprintf(`CREATE STORAGE VOLUME %s TYPE = S3 LOCATIONS = ("s3://b/lake") PROPERTIES ("aws.s3.endpoint" = %q, "aws.s3.access_key" = "k", "aws.s3.secret_key" = "hush")`, name, b.url)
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
		listed := map[string]bool{}
		for key, content := range b.objects {
			if rest, inside := strings.CutPrefix(key, prefix); inside && strings.Contains(rest, "/") {
				listed["<CommonPrefixes><Prefix>"+prefix+rest[:strings.Index(rest, "/")+1]+"</Prefix></CommonPrefixes>"] = true
			} else if inside {
				listed[fmt.Sprintf("<Contents><Key>%s</Key><Size>%d</Size></Contents>", key, len(content))] = true
			}
		}
		fmt.Fprint(w, "<ListBucketResult>", strings.Join(slices.Sorted(maps.Keys(listed)), ""), "</ListBucketResult>")
	case found:
		http.ServeContent(w, r, key, time.Time{}, bytes.NewReader(content))
	default:
		http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
	}
	return false
}
