package replica

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
)

// Transport sends requests to whichever server leads, and waits for one.
type Transport struct {
	Replica *Replica
	Base    http.RoundTripper
	// URL gives the address of the API that they are for.
	URL func(Server) string
}

// RoundTrip implements http.RoundTripper. It sends a request again only if that has not left, or changes nothing.
func (t Transport) RoundTrip(request *http.Request) (response *http.Response, err error) {
	own := &Term{Server: t.Replica.Own(), Context: t.Replica.Life}
	refusal := t.Replica.WithLeader(request.Context(), func(term *Term) bool {
		response, err = t.try(request, cmp.Or(term, own)) //nolint:bodyclose // it is the caller's
		failure, _ := errors.AsType[*net.OpError](err)
		return err == nil || (failure == nil || failure.Op != "dial") && (request.Body != nil || request.Method != http.MethodGet && request.Method != http.MethodHead)
	})
	if refusal == nil && err != nil {
		refusal = ErrUnknown
	}
	return response, refusal
}

func (t Transport) try(request *http.Request, term *Term) (*http.Response, error) {
	to, err := url.Parse(t.URL(term.Server))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(request.Context())
	stop := context.AfterFunc(term, cancel)
	context.AfterFunc(ctx, func() { stop() })
	if request = request.Clone(ctx); request.Body != nil {
		request.Body = io.NopCloser(request.Body)
	}
	request.URL.Scheme, request.URL.Host = to.Scheme, to.Host
	return t.Base.RoundTrip(request)
}
