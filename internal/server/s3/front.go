package s3

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/valyala/fasthttp"
	"github.com/versity/versitygw/s3err"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/mount"
)

// A cache node passes each request on to the server, with its proof and the client's address. If it asks for that,
// the server answers a GET with all but the body, and with a sealed cluster.Fetch of that.
const fetchHeader = "X-Freshet-Fetch"

// Front is the S3 API of a cache node, or of a server that does not lead. The server checks signatures and grants and does all writes, so no key leaves it and no answer is older than its own.
type Front struct {
	Secret    *cluster.Secret
	Stores    *mount.Stores
	Transport http.RoundTripper
	IsServer  bool
	// Server returns the address of the server's S3 API; nil until that is known.
	Server func() *url.URL
}

var errUnread = errors.New("the cache cannot read the object")

// ServeHTTP implements http.Handler.
func (f *Front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	allow(w, r.ContentLength)
	reader, err := f.pass(w, r, r.Method == http.MethodGet && r.ContentLength == 0)
	// The server finds out what has become of the object.
	if errors.Is(err, errUnread) {
		reader, err = f.pass(w, r, false)
	}
	if err != nil {
		refusal := s3err.APIError{Code: "ServiceUnavailable", Description: "the node cannot reach the server that leads", HTTPStatusCode: http.StatusServiceUnavailable}
		w.Header().Set("Content-Type", "application/xml")
		w.WriteHeader(refusal.StatusCode())
		_, _ = w.Write(refusal.XMLBody("", "")) // the client has left
	} else if reader != nil {
		defer reader.Close()
		allow(w, reader.Size)
		if _, err := reader.WriteTo(w); err != nil {
			panic(http.ErrAbortHandler)
		}
	}
}

// allow gives a client an hour, which the server may need for a copy, and a minute for each 4 MiB.
func allow(w http.ResponseWriter, bytes int64) {
	control, deadline := http.NewResponseController(w), time.Now().Add(time.Hour+time.Duration(min(bytes>>22, 1<<20))*time.Minute)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline) // a connection that is gone needs none
}

// pass writes the server's answer, and returns the body if that is left to the cache. If it fails it has written nothing.
func (f *Front) pass(w http.ResponseWriter, r *http.Request, fetches bool) (reader *cache.Reader, failure error) {
	server := f.Server()
	if server == nil {
		return nil, net.ErrClosed
	}
	proxy := httputil.ReverseProxy{
		Transport: f.Transport, ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
		Rewrite: func(p *httputil.ProxyRequest) {
			host, _, _ := net.SplitHostPort(r.RemoteAddr)
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = server.Scheme, server.Host, r.URL.RawQuery
			if f.Secret.Check(r.Header.Get(cluster.ProofHeader)) != nil {
				f.Secret.Vouch(p.Out.Header, host)
			}
			p.Out.Header.Set(fetchHeader, strconv.FormatBool(fetches))
		},
		ModifyResponse: func(response *http.Response) (err error) {
			if ticket := response.Header.Get(fetchHeader); ticket != "" {
				response.Header.Del(fetchHeader)
				reader, err = f.open(r.Context(), ticket, response.Header)
			}
			return err
		},
	}
	proxy.ServeHTTP(w, r)
	return reader, failure
}

func (f *Front) open(ctx context.Context, ticket string, header http.Header) (*cache.Reader, error) {
	var fetch cluster.Fetch
	sealed, err := base64.StdEncoding.DecodeString(ticket)
	if cmp.Or(err, f.Secret.Open(fetchHeader, sealed, &fetch)) != nil {
		return nil, errUnread
	}
	if fetch.Store.IsLocal() && f.IsServer {
		return nil, errUnread
	}
	reader := f.Stores.At(fetch.Store).Version(fetch.Object()).Read(ctx, fetch.Span)
	if reader.Start() != nil {
		_ = reader.Close() // it was only read
		return nil, errUnread
	}
	header.Set("Content-Length", strconv.FormatInt(fetch.Span.Length, 10))
	return reader, nil
}

// isPassedOn reports whether a request has come by way of a cache node.
func (g *gateway) isPassedOn(request *fasthttp.RequestCtx) bool {
	proof := request.Request.Header.Peek(cluster.ProofHeader)
	return proof != nil && g.service.CheckNode(string(proof)) == nil
}

// leaveToFront answers a GET without its body; with nil if the server is to send that.
func (g *gateway) leaveToFront(ctx context.Context, tree mount.Tree, input *s3.GetObjectInput) (*s3.GetObjectOutput, error) {
	request := ctx.(*fasthttp.RequestCtx)
	if string(request.Request.Header.Peek(fetchHeader)) != "true" || !g.isPassedOn(request) {
		return nil, nil
	}
	file, err := tree.Look(g.ctx, *input.Key)
	if err != nil || file.Folder || file.Link().Address == nil {
		return nil, err
	}
	peers := g.service.Warehouses.Peers
	out, span, err := g.answer(ctx, tree, input, file.Object.Object)
	store, unlent := peers.Lend(g.ctx, file.Link())
	ticket, unsealed := peers.Secret.Seal(fetchHeader, cluster.Fetch{Store: store, Key: file.Key, Version: file.Version, Size: file.Size, Span: span})
	if cmp.Or(err, unlent, unsealed) != nil {
		return nil, err
	}
	request.Response.Header.Set(fetchHeader, base64.StdEncoding.EncodeToString(ticket))
	out.ContentLength, out.Body = new(int64(0)), io.NopCloser(http.NoBody)
	return out, nil
}
