package client

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
)

// preferred has, for each list of servers, the place of the one to ask first.
var preferred sync.Map

// Servers returns the addresses in Server.
func (c Client) Servers() (all []string) {
	for address := range strings.SplitSeq(c.Server, ",") {
		all = append(all, strings.TrimSuffix(strings.TrimSpace(address), "/"))
	}
	return all
}

// do sends a request to the first server that takes a connection. After any failure, the next is asked first.
func (c Client) do(build func(server string) (*http.Request, error)) (response *http.Response, err error) {
	all := c.Servers()
	known, _ := preferred.LoadOrStore(c.Server, 0)
	for i := range all {
		at := (known.(int) + i) % len(all)
		request, unbuilt := build(all[at])
		if unbuilt != nil {
			return nil, unbuilt
		} else if response, err = c.web.Do(request); err == nil || errors.Is(request.Context().Err(), context.Canceled) {
			break
		}
		preferred.CompareAndSwap(c.Server, at, (at+1)%len(all))
		if failure, _ := errors.AsType[*net.OpError](err); failure == nil || failure.Op != "dial" {
			break
		}
	}
	return response, err
}

// BackUp returns the stream of a backup.
func (c Client) BackUp(ctx context.Context, request any) (io.ReadCloser, error) {
	return c.call(ctx, http.MethodPost, "/api/backup", "application/x-tar", request)
}
