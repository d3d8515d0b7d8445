package test

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/thrift/lib/go/thrift"
	hms "github.com/beltran/gohive/hive_metastore"

	"github.com/freshetdb/freshet/test/rig"
)

// hive is as much of a metastore as a reader needs, with the one database d, and the bucket that has its files.
type hive struct {
	hms.ThriftHiveMetastore
	*bucket
	address string
	// before, if set, is called before partitions are described, and may change their names or fail.
	before atomic.Pointer[func(names []string) ([]string, error)]

	mutex      sync.Mutex
	tables     map[string]*hms.Table
	partitions map[string]map[string]bool
	// parameters has those of the partitions, by location.
	parameters map[string]map[string]string
}

var (
	parquetTable = [2]string{"org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat", "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"}
	textTable    = [2]string{"org.apache.hadoop.mapred.TextInputFormat", "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"}
)

func startHive(t *testing.T) *hive {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	h := &hive{bucket: startBucket(t), address: listener.Addr().String(), tables: map[string]*hms.Table{}, partitions: map[string]map[string]bool{}, parameters: map[string]map[string]string{}}
	processor := hms.NewThriftHiveMetastoreProcessor(h)
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go func() {
				defer connection.Close()
				protocol := thrift.NewTBinaryProtocolConf(thrift.NewStreamTransportRW(connection), nil)
				for more := true; more; {
					more, _ = processor.Process(context.Background(), protocol, protocol)
				}
			}()
		}
	}()
	return h
}

// catalog returns the statement that makes one of it. more starts with a comma.
func (h *hive) catalog(name, more string) string {
	return fmt.Sprintf(`CREATE EXTERNAL CATALOG %s PROPERTIES ("type" = "hive", "hive.metastore.uris" = "thrift://%s", %s %s)`, name, h.address, h.properties(), more)
}

// create takes columns like "a int; b string".
func (h *hive) create(name string, format [2]string, columns, keys string) *hms.Table {
	fields := func(text string) (list []*hms.FieldSchema) {
		for column := range strings.SplitSeq(text, "; ") {
			if name, kind, found := strings.Cut(column, " "); found {
				list = append(list, &hms.FieldSchema{Name: name, Type: kind})
			}
		}
		return list
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.partitions[name], h.tables[name] = map[string]bool{}, &hms.Table{DbName: "d", TableName: name, PartitionKeys: fields(keys), Parameters: map[string]string{}, Sd: &hms.StorageDescriptor{
		Cols: fields(columns), Location: "s3a://b/" + name, InputFormat: format[0], SerdeInfo: &hms.SerDeInfo{SerializationLib: format[1]},
	}}
	return h.tables[name]
}

// write puts a file into a partition, which it adds.
func (h *hive) write(table, partition, file string, content []byte) {
	h.put(filepath.Join(table, partition, file), content)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.partitions[table][partition] = true
}

func (*hive) GetAllDatabases(context.Context) ([]string, error) { return []string{"d"}, nil }

func (h *hive) GetAllTables(_ context.Context, database string) ([]string, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return slices.DeleteFunc(slices.AppendSeq([]string{}, maps.Keys(h.tables)), func(string) bool { return database != "d" }), nil
}

func (h *hive) GetTableReq(_ context.Context, request *hms.GetTableRequest) (*hms.GetTableResult_, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if table := h.tables[request.TblName]; table != nil && request.DbName == "d" {
		return &hms.GetTableResult_{Table: table}, nil
	}
	return nil, &hms.NoSuchObjectException{}
}

func (h *hive) GetPartitionNames(_ context.Context, _, table string, _ int16) ([]string, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return slices.AppendSeq([]string{}, maps.Keys(h.partitions[table])), nil
}

func (h *hive) GetPartitionsByNames(_ context.Context, _, table string, names []string) (_ []*hms.Partition, err error) {
	if before := h.before.Load(); before != nil {
		names, err = (*before)(names)
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	found := []*hms.Partition{}
	for _, name := range names {
		_, value, _ := strings.Cut(name, "=")
		partition := &hms.Partition{Values: []string{value}, Sd: new(*h.tables[table].Sd)}
		partition.Sd.Location += "/" + name
		partition.Parameters = h.parameters[partition.Sd.Location]
		found = append(found, partition)
	}
	return found, err
}

func (h *hive) AlterPartitionWithEnvironmentContext(_ context.Context, _, _ string, partition *hms.Partition, _ *hms.EnvironmentContext) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.parameters[partition.Sd.Location] = partition.Parameters
	return nil
}

// tagged spells the parameters of each partition that has any.
func (h *hive) tagged() map[string]string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	all := map[string]string{}
	for location, parameters := range h.parameters {
		if len(parameters) > 0 {
			all[filepath.Base(location)] = fmt.Sprint(parameters)
		}
	}
	return all
}

// parquetOf returns a file of the rows of one of the peer's queries. options starts with a comma.
func parquetOf(t *testing.T, query, options string) []byte {
	peer, err := rig.OpenPeer("")
	check(t, err)
	defer peer.Close()
	path := filepath.Join(t.TempDir(), "file")
	check(t, rig.Exec(peer, fmt.Sprintf("COPY (%s) TO '%s' (FORMAT parquet %s)", query, path, options)))
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}
