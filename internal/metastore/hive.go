// Package metastore asks a Hive Metastore or an Iceberg REST catalog what tables there are. Each call ends within a time, and gives all or nothing.
package metastore

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/thrift/lib/go/thrift"
	hms "github.com/beltran/gohive/hive_metastore"

	"github.com/freshetdb/freshet/internal/fault"
)

const (
	maxIdleConnections = 8
	// partitionsPerCall is how many are asked for at once, as Hive's own client does.
	partitionsPerCall = 300
	maxMessageBytes   = 256 << 20
)

// ErrNotFound is the answer about a database or a table that does not exist.
var ErrNotFound = errors.New("it does not exist")

// Hive is a Hive Metastore, which may have several addresses.
type Hive struct {
	addresses []string
	patience  time.Duration
	// preferred is the place of the address that answered last.
	preferred atomic.Int64
	idle      chan *connection
	// old is set once the server has turned out to be from before Hive 2.3.
	old atomic.Bool
}

type connection struct {
	net.Conn
	*hms.ThriftHiveMetastoreClient
}

// OpenHive takes thrift:// URLs with commas between them. It makes no request.
func OpenHive(urls string, patience time.Duration) (*Hive, error) {
	h := &Hive{patience: patience, idle: make(chan *connection, maxIdleConnections)}
	for text := range strings.SplitSeq(urls, ",") {
		address, err := url.Parse(strings.TrimSpace(text))
		if err != nil || address.Scheme != "thrift" || address.Port() == "" || address.User != nil {
			return nil, fault.New(fault.Invalid, "hive.metastore.uris must be like thrift://host:9083, or several with commas")
		}
		h.addresses = append(h.addresses, address.Host)
	}
	return h, nil
}

// Close ends the idle connections.
func (h *Hive) Close() {
	for {
		select {
		case c := <-h.idle:
			_ = c.Close() // nothing is under way
		default:
			return
		}
	}
}

// call tries a connection that was kept, and then a new one to each address in turn.
func (h *Hive) call(ctx context.Context, ask func(context.Context, *hms.ThriftHiveMetastoreClient) error) (err error) {
	select {
	case c := <-h.idle:
		if answered, err := h.try(ctx, c, "", ask); answered || fault.Is(err, fault.Timeout) && len(h.addresses) == 1 {
			return err
		}
		h.Close()
	default:
	}
	for i, first := 0, int(h.preferred.Load()); i < len(h.addresses); i++ {
		var answered bool
		at := (first + i) % len(h.addresses)
		if answered, err = h.try(ctx, nil, h.addresses[at], ask); answered {
			h.preferred.Store(int64(at))
			break
		}
	}
	return err
}

// try makes a call on a connection, or on a new one to an address.
func (h *Hive) try(parent context.Context, c *connection, address string, ask func(context.Context, *hms.ThriftHiveMetastoreClient) error) (answered bool, err error) {
	ctx, cancel := context.WithTimeout(parent, h.patience)
	defer cancel()
	if c == nil {
		c, err = dial(ctx, address)
	}
	if err == nil {
		unwatch := context.AfterFunc(ctx, func() { _ = c.Close() })
		err = ask(ctx, c.ThriftHiveMetastoreClient)
		refusal, isThrift := errors.AsType[thrift.TException](err)
		answered = err == nil || isThrift && (refusal.TExceptionType() == thrift.TExceptionTypeCompiled || refusal.TExceptionType() == thrift.TExceptionTypeApplication)
		h.keep(c, unwatch() && err == nil)
	}
	_, missing := errors.AsType[*hms.NoSuchObjectException](err)
	switch title := "the metastore " + strings.Join(h.addresses, ", "); {
	case err == nil || parent.Err() != nil:
		return true, parent.Err()
	case missing:
		return true, ErrNotFound
	case ctx.Err() != nil:
		return false, fault.New(fault.Timeout, "%s did not answer within %v", title, h.patience)
	default:
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return answered, fault.New(fault.Remote, "%s failed: %.500s", title, cause)
	}
}

func dial(ctx context.Context, address string) (*connection, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	protocol := thrift.NewTBinaryProtocolConf(thrift.NewStreamTransportRW(conn), &thrift.TConfiguration{MaxMessageSize: maxMessageBytes})
	return &connection{conn, hms.NewThriftHiveMetastoreClient(thrift.NewTStandardClient(protocol, protocol))}, nil
}

func (h *Hive) keep(c *connection, sound bool) {
	if sound {
		select {
		case h.idle <- c:
			return
		default:
		}
	}
	_ = c.Close() // nothing is under way
}

// Databases lists them all.
func (h *Hive) Databases(ctx context.Context) (names []string, err error) {
	err = h.call(ctx, func(ctx context.Context, c *hms.ThriftHiveMetastoreClient) (err error) {
		names, err = c.GetAllDatabases(ctx)
		return err
	})
	return names, err
}

// Tables lists those of a database.
func (h *Hive) Tables(ctx context.Context, database string) (names []string, err error) {
	err = h.call(ctx, func(ctx context.Context, c *hms.ThriftHiveMetastoreClient) (err error) {
		names, err = c.GetAllTables(ctx, database)
		return err
	})
	return names, err
}

// Table describes one.
func (h *Hive) Table(ctx context.Context, database, name string) (table *hms.Table, err error) {
	err = h.call(ctx, func(ctx context.Context, c *hms.ThriftHiveMetastoreClient) error {
		if !h.old.Load() {
			found, err := c.GetTableReq(ctx, &hms.GetTableRequest{DbName: database, TblName: name, ID: -1})
			if refusal, ok := errors.AsType[thrift.TApplicationException](err); !ok || refusal.TypeId() != thrift.UNKNOWN_METHOD {
				if err == nil {
					table = found.Table
				}
				return err
			}
			h.old.Store(true)
		}
		table, err = c.GetTable(ctx, database, name)
		return err
	})
	if err == nil && (table == nil || table.Sd == nil) {
		return nil, fault.New(fault.Unsupported, "the metastore has no columns for %s.%s", database, name)
	}
	return table, err
}

// PartitionNames lists all of a table's.
func (h *Hive) PartitionNames(ctx context.Context, database, table string) (names []string, err error) {
	err = h.call(ctx, func(ctx context.Context, c *hms.ThriftHiveMetastoreClient) (err error) {
		names, err = c.GetPartitionNames(ctx, database, table, -1)
		return err
	})
	return names, err
}

// Partitions describes some, in any order. It leaves out those that no longer exist.
func (h *Hive) Partitions(ctx context.Context, database, table string, names []string) (all []*hms.Partition, err error) {
	for some := range slices.Chunk(names, partitionsPerCall) {
		var found []*hms.Partition
		err = h.call(ctx, func(ctx context.Context, c *hms.ThriftHiveMetastoreClient) (err error) {
			found, err = c.GetPartitionsByNames(ctx, database, table, some)
			return err
		})
		if all = append(all, found...); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// ChangePartition changes the parameters of one, if it is there. The metastore can only replace all of a partition, so this reads it just before.
func (h *Hive) ChangePartition(ctx context.Context, database, table, name string, change func(parameters map[string]string)) error {
	err := h.call(ctx, func(ctx context.Context, c *hms.ThriftHiveMetastoreClient) error {
		found, err := c.GetPartitionsByNames(ctx, database, table, []string{name})
		if err != nil || len(found) == 0 {
			return err
		}
		parameters := map[string]string{}
		maps.Copy(parameters, found[0].Parameters)
		if change(parameters); maps.Equal(parameters, found[0].Parameters) {
			return nil
		}
		found[0].Parameters = parameters
		return c.AlterPartitionWithEnvironmentContext(ctx, database, table, found[0], &hms.EnvironmentContext{Properties: map[string]string{"DO_NOT_UPDATE_STATS": "true"}})
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
