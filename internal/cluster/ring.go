package cluster

import (
	"context"
	"encoding/binary"
	"io"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/fault"
)

// FetchKind is that of a call for the bytes of a file.
const FetchKind = "fetch"

// A file has another owner for each stripeBytes.
const stripeBytes = 1 << 30

// Fetch names some bytes of one version of an object.
type Fetch struct {
	Store        blob.Address
	Key, Version string
	Size         int64
	Span         cache.Span
}

// Object returns the one that is meant.
func (f Fetch) Object() blob.Object { return blob.Object{Key: f.Key, Size: f.Size, Version: f.Version} }

// HasRing reports whether there are cache nodes.
func (p *Peers) HasRing() bool { return len(*p.ring.Load()) > 0 }

// Lend returns the address of a link, for nodes. They read one to the server's own disk through the server.
func (p *Peers) Lend(ctx context.Context, link *blob.Link) (blob.Address, error) {
	address, err := link.Address(ctx)
	if err == nil && address.IsLocal() {
		address.Server = p.Self.Address
		p.lent.Store(address.Owner+address.URL, link)
	}
	return address, err
}

// Lent returns the link of such an address.
func (p *Peers) Lent(address blob.Address) cache.Source {
	if link, known := p.lent.Load(address.Owner + address.URL); known {
		return link.(*blob.Link)
	}
	return &blob.Link{Title: "the server", Open: func() (blob.Store, string, error) { return nil, "", fault.New(fault.Lost, "it has started anew") }}
}

// Relay is the blob.Relay that asks the cache node which owns the bytes. If that fails, they come from the store.
func (p *Peers) Relay(ctx context.Context, link *blob.Link, object blob.Object, offset, length int64, into io.WriterAt, at int64) (string, error) {
	ring, isServer := *p.ring.Load(), p.IsServer
	if isServer && len(ring) == 0 {
		return "", blob.ErrDirect
	}
	address, err := link.Address(ctx)
	if err != nil || isServer && address.IsLocal() {
		return "", blob.ErrDirect
	}
	request, key := Fetch{address, object.Key, object.Version, object.Size, cache.Span{Offset: offset, Length: length}}, object.Key
	if offset >= stripeBytes {
		key += " " + strconv.FormatInt(offset/stripeBytes, 10)
	}
	if owner := Owner(key, ring); owner >= 0 && ring[owner].Instance != p.Self.Instance {
		leased, end := ring[owner].While(ctx)
		err := p.fetch(leased, ring[owner].Peer, request, into, at)
		if end(); err == nil || ctx.Err() != nil || fault.Is(err, fault.Stale) {
			return "", err
		}
	}
	if address.IsLocal() {
		return "", p.fetch(ctx, Peer{Address: address.Server}, request, into, at)
	}
	return "", blob.ErrDirect
}

func (p *Peers) fetch(ctx context.Context, from Peer, request Fetch, into io.WriterAt, at int64) error {
	return p.Call(ctx, from, FetchKind, request, func(message *flight.FlightData) error {
		offset, _ := binary.Varint(message.AppMetadata)
		_, err := into.WriteAt(message.DataBody, at+offset)
		return err
	})
}

// FetchHandler answers with what a source gives.
func FetchHandler(reach func(blob.Address) cache.Source) Handler {
	return func(ctx context.Context, read func(any) error, send Send) error {
		var request Fetch
		if err := read(&request); err != nil {
			return err
		}
		_, err := reach(request.Store).Fetch(ctx, request.Object(), request.Span.Offset, request.Span.Length, sender(send), 0)
		return err
	}
}

// sender gives each piece its offset, since a source that tries again starts anew.
type sender Send

func (send sender) WriteAt(data []byte, offset int64) (int, error) {
	return len(data), send(&flight.FlightData{AppMetadata: binary.AppendVarint(nil, offset), DataBody: data})
}
